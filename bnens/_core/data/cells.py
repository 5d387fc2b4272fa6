# MOVED
# ruff: noqa
# fmt: off
from bnens._core.data.schema import feature_cells, family_cells, hide, unknown_rows, narrow_schema, narrow_rows, with_cuts, coarse_codes, Coarsener, read_raw_cells, check_encoded
