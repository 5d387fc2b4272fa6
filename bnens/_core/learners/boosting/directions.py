# MOVED
# ruff: noqa
# fmt: off
from bnens._core.learners.boosting.monotone import _CHECKED_ROWS, _CLEAR_TREND, _KEPT_SHARE, n_ordered_states, read_directions, warn_of_erased_features, _centered
