"""Fitting any library's classifier with weights and groups, also inside a pipeline or a search."""

import inspect
from typing import Any

import numpy as np
from sklearn import config_context, get_config
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

from bnens._basics.types import Classifier, ColumnLike, TableLike
from bnens.exceptions import ParameterError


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


def reading_frequencies(model: Classifier) -> Classifier:
    """A copy that takes weights for frequencies. A fold's part of them must not be judged again on its own."""
    parameters = model.get_params()
    keys = [key for key, value in parameters.items() if key.endswith("weight_kind") and value == "auto"]
    return clone(model).set_params(**dict.fromkeys(keys, "frequency"))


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
