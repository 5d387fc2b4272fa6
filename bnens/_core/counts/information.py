# MOVED
# ruff: noqa
# fmt: off
from bnens._core.families.registry import triple_interaction
