"""Calling any library's classifier: fitting it with weights and groups, opening it, and getting exact log odds."""

import inspect
from typing import Any

import numpy as np
from scipy.special import log_expit, logsumexp
from sklearn import config_context, get_config
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted, has_fit_parameter

from bnens._basics.arguments import Classifier, ColumnLike, TableLike
from bnens.exceptions import ParameterError

# Above this probability, the sum of the other classes' is more precise than one minus it.
_NEARLY_SURE = 1 - 1e-6
# Below this probability, floats lose digits and then become zero.
_UNDERFLOW = 1e-300


def fit_classifier(
    model: Classifier, X: TableLike, y: ColumnLike, weights: np.ndarray | None = None, groups: np.ndarray | None = None
) -> None:
    """Call the model's public `fit`. In a pipeline the weights and the groups go to the last step.

    Weights that it cannot take are refused. Groups matter only to a model that holds rows out, so others get none.
    """
    options: dict[str, Any] = {}
    if weights is not None and (weights != 1).any():
        options[_weight_keyword(model)] = weights
    if groups is not None:
        options |= dict.fromkeys(_group_keywords(model), groups)
    # Keywords that name a step are an error under scikit-learn's metadata routing.
    names_a_step = any("__" in keyword for keyword in options)
    with config_context(enable_metadata_routing=get_config()["enable_metadata_routing"] and not names_a_step):
        model.fit(X, y, **options)


def last_step(model: Any) -> Any:
    """The classifier that gives the answers of a pipeline or a fitted search; any other is its own."""
    if isinstance(model, Pipeline):
        return last_step(model[-1])
    if hasattr(model, "best_estimator_"):
        return last_step(model.best_estimator_)
    return model


def unwrap(model: Any, X: TableLike) -> tuple[Any, TableLike]:
    """The last step of a pipeline or the winner of a search, and X as that gets it."""
    if not hasattr(model, "fit"):
        raise ParameterError(f"Expected a fitted ensemble, not {type(model).__name__}.")
    check_is_fitted(model)
    if isinstance(model, Pipeline):
        return unwrap(model[-1], model[:-1].transform(X) if len(model) > 1 else X)
    if hasattr(model, "best_estimator_"):
        return unwrap(model.best_estimator_, X)
    return model, X


def _weight_keyword(model: Any) -> str:
    if isinstance(model, Pipeline):
        name, step = model.steps[-1]
        return f"{name}__{_weight_keyword(step)}"
    if _is_search(model):
        return _weight_keyword(model.estimator)
    parameters = inspect.signature(model.fit).parameters.values()
    if any(one.name == "sample_weight" or one.kind is one.VAR_KEYWORD for one in parameters):
        return "sample_weight"
    raise ParameterError(f"{type(model).__name__} takes no sample_weight. Leave the weights out, or repeat the rows.")


def _group_keywords(model: Any) -> list[str]:
    if isinstance(model, Pipeline):
        name, step = model.steps[-1]
        return [f"{name}__{keyword}" for keyword in _group_keywords(step)]
    if _is_search(model):
        # A search keeps the bare keyword for its splitter, and hands the others on.
        inner = [keyword for keyword in _group_keywords(model.estimator) if keyword != "groups"]
        routing = getattr(model.cv, "get_metadata_routing", None)
        return [*inner, "groups"] if routing and routing().consumes("split", ["groups"]) else inner
    return ["groups"] if has_fit_parameter(model, "groups") else []


def _is_search(model: Any) -> bool:
    return hasattr(model, "param_grid") or hasattr(model, "param_distributions")


# Log odds, by which rows are ranked. Past odds of 1e16 a probability rounds to 1, and such rows would all tie.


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
