# MOVED
# ruff: noqa
# fmt: off
from bnens.explanation._effects import _FEW_ROWS, _DRAWS, _SHARED_DRAWS, effects, Effect, joined, why_shortened, find_effects, _feature_names, _weighted_rows, why_no_intervals, _drawing, _feature_frame, _without_rounding, _as_factors, _fill_intervals
