# MOVED
# ruff: noqa
# fmt: off
from bnens._core.learners.forest.leaf import SparseNetwork, SparseLeaf
