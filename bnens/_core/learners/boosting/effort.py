# MOVED
# ruff: noqa
# fmt: off
from bnens._core.learners.boosting.rounds import _FULL_ROWS
