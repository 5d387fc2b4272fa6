# MOVED
# ruff: noqa
# fmt: off
from bnens._core.families.gaussian.moments import measure
