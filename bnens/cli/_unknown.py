"""Predicting when some columns were not asked."""

from argparse import Namespace
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bnens._core.data.cells import hide, narrow_schema
from bnens._core.data.encoding import Encoded
from bnens._core.data.schema import Schema, resolve_feature
from bnens._estimators.access import apply_to_rows, ensemble_of
from bnens.exceptions import ParameterError


def unknown_features(model: Any, arguments: Namespace) -> tuple[str, ...]:
    """The features that --unknown names."""
    if not arguments.unknown:
        return ()
    if arguments.interval is not None:
        raise ParameterError("--unknown cannot be combined with --interval. Leave one of them out.")
    schema = ensemble_of(model).schema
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


@dataclass(frozen=True)
class WithUnknown:
    """A model's predictions with the features in `unknown` hidden in every row."""

    model: Any
    unknown: tuple[str, ...]

    @property
    def classes_(self) -> np.ndarray:
        return self.model.classes_

    def predict_proba(self, X: pd.DataFrame) -> np.ndarray:
        ensemble = ensemble_of(self.model)

        def proba(encoded: Encoded) -> np.ndarray:
            return ensemble.proba(hide(ensemble.schema, encoded, self.unknown))

        return apply_to_rows(self.model, proba, X, self.classes_.shape)
