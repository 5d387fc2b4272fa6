# MOVED
# ruff: noqa
# fmt: off
from bnens._core.families.categorical.states import pick_states
