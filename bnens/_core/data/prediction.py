# MOVED
# ruff: noqa
# fmt: off
from bnens._core.data.encoding import apply_blocks
