# MOVED
# ruff: noqa
# fmt: off
from bnens._core.graphs.structure import Structure
