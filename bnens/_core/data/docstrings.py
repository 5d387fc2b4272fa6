# MOVED
# ruff: noqa
# fmt: off
from bnens._core.data.schema import shared
