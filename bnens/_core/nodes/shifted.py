# MOVED
# ruff: noqa
# fmt: off
from bnens._core.nodes.wrappers import Shift
