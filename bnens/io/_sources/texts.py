# MOVED
# ruff: noqa
# fmt: off
from bnens.io._sources.source import ArrowColumn, Texts, as_one_array
