"""How probable a row's features are."""

import warnings
from collections.abc import Collection

import numpy as np
import pandas as pd

from bnens._basics.arguments import TableLike, listing
from bnens._core.data.encoding import Encoded
from bnens._core.data.schema import Schema, align, feature_cells, hide
from bnens._core.data.table import Table
from bnens._core.families.categorical.states import sum_out_class
from bnens._estimators.access import Model, apply_to_rows
from bnens.exceptions import UnseenCategoryWarning
from bnens.queries._joint import joint_of


def log_density(model: Model, X: TableLike) -> np.ndarray:
    """How probable each row's features are under the model. Unusual rows get low values.

    It is the natural logarithm of P(features), with the class summed out. A binned number contributes the probability
    of its bin, so an extreme number is no rarer than the rest of its end bin. A Gaussian number contributes its
    density, in its own unit.

    An empty cell that is no state of its own is summed out, with a warning: its row cannot be compared with rows that
    have the cell. A row with a level that the model has never seen gets minus infinity, with a warning.

    Parameters
    ----------
    model : fitted classifier or Network
        It must define one joint distribution, as naive Bayes, TAN, KDB and AODE do.
    X : table of shape (n_rows, n_features)
        The rows to score. They need no labels.

    Returns
    -------
    ndarray of shape (n_rows,)
        The log density of each row, in nats.

    Examples
    --------
    The second flower is given a slipped decimal point.

    >>> import bnens
    >>> X = bnens.datasets.load_sample("iris")
    >>> y = X.pop("class")
    >>> model = bnens.TANClassifier(numeric="gaussian").fit(X, y)
    >>> rows = X[:3].copy()
    >>> rows.loc[1, "petal width (cm)"] *= 10
    >>> bnens.queries.log_density(model, rows).round().tolist()
    [1.0, -63.0, 1.0]
    """
    return log_density_without(model, X, ())


def log_density_without(model: Model, X: TableLike, unknown: Collection[str]) -> np.ndarray:
    """As `log_density`, with the features in `unknown` summed out of every row."""
    joint = joint_of(model, "give the density of a row")
    schema = joint.schema
    table = align(X, schema.features, schema.naming, type(model).__name__)
    asked = [name for name in joint.features if name not in unknown]

    def score(encoded: Encoded) -> np.ndarray:
        if unknown:
            encoded = hide(schema, encoded, unknown)
        n_hidden = np.zeros(len(encoded), dtype=np.int32)
        for name in asked:
            n_hidden += schema[name].is_unobserved(feature_cells(schema, encoded, name))
        return np.column_stack([sum_out_class(joint.log_joint(encoded)), n_hidden])

    with warnings.catch_warnings(action="ignore", category=UnseenCategoryWarning):  # here they are not "unknown"
        densities, n_hidden = apply_to_rows(model, score, table, (2,)).T.copy()
    incomplete = np.flatnonzero(n_hidden)
    if len(incomplete):
        densities[incomplete[_has_unseen_level(schema, table.take(incomplete), asked, n_hidden[incomplete])]] = -np.inf
    if np.isfinite(densities[incomplete]).any():
        warnings.warn(
            "Some rows have empty cells, which were summed out of their density. That can make an unusual row look "
            "ordinary, so compare only rows that lack the same cells.",
            stacklevel=3,
        )
    return densities


def _has_unseen_level(schema: Schema, table: Table, names: list[str], n_hidden: np.ndarray) -> np.ndarray:
    """A row has an unseen level if more of its cells are hidden than its empty cells account for."""
    cells = dict(zip(table.names, table.columns, strict=True))
    n_empty = np.zeros(table.n_rows, dtype=np.int32)
    for name in names:
        if not schema[name].missing_level:
            n_empty += pd.isna(cells[name][:])
    has_unseen = n_hidden > n_empty
    if not has_unseen.any():
        return has_unseen
    odd = table.take(np.flatnonzero(has_unseen))
    with warnings.catch_warnings(action="ignore", category=UnseenCategoryWarning):
        encoded = schema.encode(odd)
    columns = []
    for name, own in zip(odd.names, odd.columns, strict=True):
        is_unobserved = schema[name].is_unobserved(feature_cells(schema, encoded, name))
        if name in names and (is_unobserved & pd.notna(own[:])).any():
            columns.append(name)
    warnings.warn(
        f"Some rows hold levels of {listing(columns)} that the model has never seen. Their log density is -inf.",
        UnseenCategoryWarning,
        stacklevel=4,
    )
    return has_unseen
