# MOVED
# ruff: noqa
# fmt: off
from bnens._core.learners.scorecard.learner import best_starts
