"""Log odds, by which rows are ranked. Past odds of 1e16 a probability rounds to 1, and such rows would all tie."""

import numpy as np
from scipy.special import log_expit, logsumexp

from bnens._basics.types import Classifier, TableLike

# Above this probability, the sum of the other classes' is more precise than one minus it.
_NEARLY_SURE = 1 - 1e-6
# Below this probability, floats lose digits and then become zero.
_UNDERFLOW = 1e-300


def log_odds_of_probabilities(probabilities: np.ndarray) -> np.ndarray:
    """Each class's log odds against the rest. Both arrays are (n_rows, n_classes)."""
    is_sure = probabilities > _NEARLY_SURE
    others = np.where(is_sure, 0.0, probabilities).sum(axis=1, keepdims=True)
    with np.errstate(divide="ignore"):
        return np.log(probabilities) - np.log(np.where(is_sure, others, 1 - probabilities))


def log_odds_of_logs(logs: np.ndarray) -> np.ndarray:
    """As `log_odds_of_probabilities`, from log probabilities, which do not underflow."""
    is_sure = logs > np.log(_NEARLY_SURE)
    with np.errstate(divide="ignore"):
        others = logsumexp(np.where(is_sure, -np.inf, logs), axis=1, keepdims=True)
        return logs - np.where(is_sure, others, np.log1p(-np.exp(np.minimum(logs, 0.0))))


def predict_log_odds(model: Classifier, X: TableLike, probabilities: np.ndarray) -> np.ndarray:
    """The log odds (n_rows, n_classes) of any classifier, given its `probabilities` for X.

    The model is asked again only if some probability has underflowed.
    """
    log_odds = log_odds_of_probabilities(probabilities)
    has_underflow = (probabilities < _UNDERFLOW).any(axis=1)
    logs = _log_probabilities(model, X) if has_underflow.any() else None
    if logs is not None:
        # A subclass may change its probabilities and not their logs, and a margin need not be log odds.
        agrees = np.isclose(np.exp(logs), probabilities, rtol=1e-6, atol=1e-12).all(axis=1)
        rows = has_underflow & agrees
        log_odds[rows] = log_odds_of_logs(logs[rows])
    return log_odds


def _log_probabilities(model: Classifier, X: TableLike) -> np.ndarray | None:
    # The `predict_log_proba` of scikit-learn's linear and boosted models is only the log of rounded probabilities.
    if len(model.classes_) == 2 and hasattr(model, "decision_function"):
        return log_expit(np.outer(model.decision_function(X), [-1.0, 1.0]))
    if not hasattr(model, "predict_log_proba"):
        return None
    with np.errstate(divide="ignore"):
        return np.asarray(model.predict_log_proba(X), dtype=np.float64)
