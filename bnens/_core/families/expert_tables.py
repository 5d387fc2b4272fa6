# MOVED
# ruff: noqa
# fmt: off
from bnens._core.families.categorical.expert_tables import ExpertTable
