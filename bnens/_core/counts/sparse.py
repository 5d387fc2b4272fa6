# MOVED
# ruff: noqa
# fmt: off
from bnens._core.counts.counts import SparseTable
