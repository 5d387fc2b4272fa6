# MOVED
# ruff: noqa
# fmt: off
from bnens._core.data.weights import independent_weights
