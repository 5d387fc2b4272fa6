# MOVED
# ruff: noqa
# fmt: off
from bnens.io._tables import read_row
