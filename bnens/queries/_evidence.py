"""What every query starts from: the model's joint distribution, and what is known of a case as an encoded row."""

from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from bnens._basics.arguments import suggestion
from bnens._basics.labels import as_column, plain
from bnens._core.data.columns import Column, encode_discrete
from bnens._core.data.encoding import Encoded, Encoder
from bnens._core.data.schema import Schema, feature_cells, unknown_rows
from bnens._core.data.table import Table
from bnens._core.networks.network import JointMixture
from bnens._estimators.access import Model, fitted_network_model, kind_of
from bnens.exceptions import DataError, ParameterError

# Raw values by the name of their variable. A Series, such as a row of a frame, serves too.
Given: TypeAlias = Mapping[Any, Any] | pd.Series | None


def joint_of(model: Model, purpose: str) -> JointMixture:
    """`purpose` ends the sentence "so it cannot ...", as in "simulate rows"."""
    joint = fitted_network_model(model).joint()
    if joint is None:
        raise ParameterError(
            f"This {kind_of(model)} only gives probabilities of the class. It defines no one joint distribution "
            f"of the features, so it cannot {purpose}. Fit a model that does, such as tan, kdb, aode or gaussian_tan."
        )
    return joint


def read_given(schema: Schema, given: Given) -> tuple[Encoded, int | None]:
    """One row in which whatever is not given is missing, and the position of the class if that is given.

    None or NaN is an empty cell: a state of its own where the model has one, and otherwise unknown.
    """
    values = named_values(schema, given)
    label = _class_position(schema, values.pop(schema.target, None))
    row = unknown_rows(schema, 1)
    for name, value in values.items():
        feature_cells(schema, row, name)[0] = _encode(schema[name], value)
    return row, label


def named_values(schema: Schema, given: Given) -> dict[str, Any]:
    """The given values, each a single one, by the schema's names."""
    if given is None:
        return {}
    if not isinstance(given, Mapping | pd.Series):
        raise ParameterError(f"`given` must be a dict of values by column, not a {type(given).__name__}.")
    values = {}
    for reference, value in given.items():
        name = variable_name(schema, reference, "`given`")
        if name in values:
            raise ParameterError(f"`given` names {name!r} twice. Give it one value.")
        if pd.api.types.is_list_like(value):
            raise ParameterError(f"`given` must have one value for {name!r}, not a {type(value).__name__}.")
        values[name] = value
    return values


def variable_name(schema: Schema, reference: Any, argument: str) -> str:
    """The feature or the class that a user's name stands for. An array's columns also go by their positions."""
    name = str(reference)
    if schema.naming == "positions" and name.isdecimal():
        name = f"x{name}"
    if name != schema.target and name not in schema.features:
        hint = suggestion(reference, (schema.target, *schema.features))
        raise DataError(f"{argument} names {reference!r}, which is not a column of the model. {hint}")
    return name


def check_possible(log_joint: np.ndarray) -> None:
    """Refuse evidence whose log probability is minus infinity together with every class."""
    if np.isneginf(log_joint).all():
        raise DataError(
            "The given values have probability zero under this model, so nothing follows from them. "
            "Check them, or leave one of them out."
        )


def _class_position(schema: Schema, value: Any) -> int | None:
    if pd.isna(value):
        return None
    if plain(value) not in schema.classes:
        raise _unknown_level(schema.target, value, schema.classes)
    return schema.classes.index(plain(value))


def _encode(column: Column, value: Any) -> float:
    """A state's label, as a query shows it, stands for that state."""
    if isinstance(value, str) and value in column.states:
        return column.states.index(value)
    if pd.isna(value):
        return column.n_states - 1 if column.missing_level else column.unobserved_value
    cells = np.array([value]) if isinstance(value, float) else as_column([value], column.name)
    if not column.n_states:
        return float(Encoder([column], Table((column.name,), (cells,), "headers", 1)).encode().values[0, 0])
    code = np.empty(1, dtype=np.int64)
    if encode_discrete(column, cells, code):
        raise _unknown_level(column.name, value, column.levels)
    return int(code[0])


def _unknown_level(name: str, value: Any, levels: tuple[Any, ...]) -> DataError:
    texts = [str(level) for level in levels]
    if str(value) in texts:
        level = levels[texts.index(str(value))]
        hint = f"Did you mean {level!r}, of type {type(level).__name__}?"
    else:
        hint = suggestion(value, texts)
    return DataError(f"The model knows no level {plain(value)!r} of {name!r}. {hint}")
