# MOVED
# ruff: noqa
# fmt: off
from bnens.io._columns.rules import AsLevels, _spelling, _differ_as_words
