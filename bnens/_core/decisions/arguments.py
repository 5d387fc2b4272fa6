# MOVED
# ruff: noqa
# fmt: off
from bnens._core.decisions import class_position, cost_matrix, need_positive, read_costs
