# MOVED
# ruff: noqa
# fmt: off
from bnens._estimators.any_classifier import _NEARLY_SURE, _UNDERFLOW, log_odds_of_probabilities, log_odds_of_logs, predict_log_odds, _log_probabilities
