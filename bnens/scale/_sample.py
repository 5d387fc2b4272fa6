# MOVED
# ruff: noqa
# fmt: off
from bnens.scale._survey import _SAMPLE_ROWS, _SAMPLE_CELLS, _LEAST_ROWS, _FEW_CATEGORIES, sample_size, RowSample, _without_spare_categories, _reserved
