# MOVED
# ruff: noqa
# fmt: off
from bnens._core.decisions import _NEARLY_HALF, DecisionRule, make_rule, warn_of_doubts, _positive_position, _is_nearly_even, _prior_settles_positive, _check_decides, _implied_threshold
