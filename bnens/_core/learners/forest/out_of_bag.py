# MOVED
# ruff: noqa
# fmt: off
from bnens._core.learners.boosting.start import N_FOLDS
