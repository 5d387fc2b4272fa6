"""Predicting when some columns were not asked."""

from argparse import Namespace
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from bnens._core.data.encoding import Encoded
from bnens._core.data.schema import Schema, hide, narrow_schema, resolve_feature
from bnens._estimators.access import apply_to_rows, fitted_network_model
from bnens._estimators.log_odds import log_odds_of_logs, predict_log_odds
from bnens.exceptions import ParameterError


def unknown_features(model: Any, arguments: Namespace) -> tuple[str, ...]:
    """The features that --unknown names."""
    if not arguments.unknown:
        return ()
    if arguments.interval is not None:
        raise ParameterError("--unknown cannot be combined with --interval. Leave one of them out.")
    schema = fitted_network_model(model).schema
    return tuple(resolve_feature(schema, name, "--unknown") for name in arguments.unknown)


def asked_schema(schema: Schema, unknown: tuple[str, ...]) -> Schema:
    """The columns that a file must have. One whose columns are matched by position needs them all."""
    if not unknown or schema.naming == "positions":
        return schema
    return narrow_schema(schema, (position for position, name in enumerate(schema.features) if name not in unknown))


def with_empty_columns(X: pd.DataFrame, schema: Schema, unknown: tuple[str, ...]) -> pd.DataFrame:
    """The rows with every column that the model reads. Whatever the file holds in an unknown column is set aside."""
    if schema.naming == "positions":
        return X
    filled = X.copy(deep=False)
    for name in unknown:
        filled[name] = np.nan
    return filled


def proba_without(model: Any, X: pd.DataFrame, unknown: tuple[str, ...]) -> np.ndarray:
    """A model's probabilities with the features in `unknown` hidden in every row."""
    if not unknown:
        return model.predict_proba(X)
    return _apply_without(model, fitted_network_model(model).proba, X, unknown)


def log_odds_without(model: Any, X: pd.DataFrame, unknown: tuple[str, ...]) -> np.ndarray:
    """As `proba_without`, for each class's log odds against the rest."""
    if not unknown:
        return predict_log_odds(model, X, model.predict_proba(X))
    return log_odds_of_logs(_apply_without(model, fitted_network_model(model).log_proba, X, unknown))


def _apply_without(
    model: Any, answer: Callable[[Encoded], np.ndarray], X: pd.DataFrame, unknown: tuple[str, ...]
) -> np.ndarray:
    schema = fitted_network_model(model).schema
    filled = with_empty_columns(X, schema, unknown)
    return apply_to_rows(model, lambda encoded: answer(hide(schema, encoded, unknown)), filled, model.classes_.shape)
