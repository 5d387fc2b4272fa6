# MOVED
# ruff: noqa
# fmt: off
from bnens._basics.arguments import TableLike, ColumnLike, Seed, Classifier
