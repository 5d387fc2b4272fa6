# MOVED
# ruff: noqa
# fmt: off
from bnens._core.counts.flat_tables import padded_shape
from bnens._core.counts.flat_tables import table_cells
