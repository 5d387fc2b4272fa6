# MOVED
# ruff: noqa
# fmt: off
from bnens._core.data.dataset import _MARKS, without_minus_one
