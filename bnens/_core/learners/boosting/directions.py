# MOVED
# ruff: noqa
# fmt: off
from bnens._core.learners.boosting.monotone import read_directions
