"""Tables of rows drawn from a model."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from bnens._basics.arguments import Seed, check_integer, listing
from bnens._basics.limits import MAX_SIMULATED_CELLS
from bnens._core.data.columns import Column, as_numbers
from bnens._core.data.schema import feature_cells
from bnens._core.networks.network import JointMixture
from bnens._estimators.access import Model
from bnens._estimators.training import random_generator
from bnens.exceptions import ParameterError
from bnens.queries._drawing import draw_rows
from bnens.queries._evidence import Given, named_values, read_given
from bnens.queries._joint import joint_of
from bnens.queries._raw_values import as_levels, as_numbers_or_dates, as_raw_values, numbers_in_bins


def simulate(model: Model, n_rows: int, *, given: Given = None, random_state: Seed = None) -> pd.DataFrame:
    """Draw independent rows from the model's joint distribution, or from its distribution given some values.

    Parameters
    ----------
    model : fitted classifier or Network
        It must define one joint distribution, as naive Bayes, TAN, KDB and AODE do.
    n_rows : int
        The number of rows to draw.
    given : dict, default=None
        Raw values of any features, or of the class, that every row is to have. They are conditioned on, so they inform
        their parents as well as their children.
    random_state : int, RandomState or None, default=None
        Seeds the draws. An int gives the same rows on every call.

    Returns
    -------
    DataFrame of shape (n_rows, n_features + 1)
        The features and then the class. A binned number is uniform in its bin, within the range of the training
        numbers, and whole if they were. The missing state is an empty cell.

    See Also
    --------
    query : The exact distribution of one variable.

    Examples
    --------
    >>> import pandas as pd
    >>> import bnens
    >>> X = pd.DataFrame({"fever": ["yes"] * 3 + ["no"] * 5, "cough": ["dry", "dry", "wet", "wet"] * 2})
    >>> y = pd.Series(["flu"] * 3 + ["cold"] * 5, name="illness")
    >>> model = bnens.NaiveBayesClassifier().fit(X, y)
    >>> rows = bnens.queries.simulate(model, 5000, given={"illness": "flu"}, random_state=0)
    >>> rows.columns.tolist()
    ['fever', 'cough', 'illness']
    >>> round(float((rows["fever"] == "yes").mean()), 1)
    0.8
    """
    joint = joint_of(model, "simulate rows")
    schema = joint.schema
    n_rows = check_integer("`n_rows`", n_rows, 1)
    most_rows = MAX_SIMULATED_CELLS // (len(schema.columns) + 1)
    if n_rows > most_rows:
        raise ParameterError(
            f"`n_rows` is {n_rows:,}, past the limit of {most_rows:,} for this many columns. "
            "Simulate several tables, each with its own seed."
        )
    random = np.random.default_rng(random_generator(random_state).randint(2**32, size=4, dtype=np.uint32))
    evidence, label = read_given(schema, given)
    rows, labels = draw_rows(joint, evidence, label, n_rows, random)
    fixed = named_values(schema, given)
    table: dict[Any, pd.Series] = {}
    for column in schema.columns:
        header = int(column.name) if schema.naming == "integers" else column.name
        table[header] = _raw_column(column, feature_cells(schema, rows, column.name), fixed.get(column.name), random)
    table[schema.target] = as_levels(schema.classes, labels)
    _warn_of_unmodeled(joint, fixed)
    return pd.DataFrame(table)


def _raw_column(column: Column, cells: np.ndarray, given: Any, random: np.random.Generator) -> pd.Series:
    """A number that was given stays as it is. A bin that was given, by its label, is filled as any other."""
    if column.kind != "binned":
        return as_raw_values(column, cells)
    if pd.isna(given) or given in column.states:
        return as_numbers_or_dates(column, numbers_in_bins(column, cells, random.random(len(cells))))
    if column.is_date:
        given = pd.Timestamp(given)
    return as_numbers_or_dates(column, as_numbers(column.name, np.array([given], dtype=object)).repeat(len(cells)))


def _warn_of_unmodeled(joint: JointMixture, fixed: Mapping[str, Any]) -> None:
    described = set(joint.features)
    drawn = [column for column in joint.schema.columns if column.name not in fixed]
    if left_out := [column.name for column in drawn if column.name not in described]:
        warnings.warn(f"The model does not use {listing(left_out)}, so those cells are empty.", stacklevel=3)
    binned = [column for column in drawn if column.name in described and column.kind == "binned"]
    if one_bin := [column.name for column in binned if not column.cuts]:
        warnings.warn(
            f"The model has only one bin for {listing(one_bin)}, and so knows at most the range of the values "
            'there. To simulate their distribution, fit with numeric="quantile" or "gaussian".',
            stacklevel=3,
        )
