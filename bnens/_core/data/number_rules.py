# MOVED
# ruff: noqa
# fmt: off
from bnens._core.data.cuts import DEFAULT_BINS, CutRule, NumberRule, table_rule, column_rule, _read_cut
