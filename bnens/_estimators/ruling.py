# MOVED
# ruff: noqa
# fmt: off
from bnens._estimators.decision import under_rule, _fitted_under_rule
