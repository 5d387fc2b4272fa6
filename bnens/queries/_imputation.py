"""Filling the empty cells of a table."""

import warnings
from typing import Any

import numpy as np
import pandas as pd

from bnens._basics.arguments import TableLike, listing
from bnens._basics.labels import plain
from bnens._core.data.columns import Column, as_numbers
from bnens._core.data.encoding import Encoded
from bnens._core.data.schema import align, feature_cells, position_of
from bnens._core.data.table import Table, as_frame
from bnens._core.families.categorical.states import runs_of
from bnens._core.families.registry import check_single_values, family_of
from bnens._core.networks.most_probable import fill_states
from bnens._core.networks.network import JointMixture
from bnens._estimators.access import Model
from bnens.exceptions import DataError
from bnens.queries._evidence import joint_of
from bnens.queries._raw_values import as_numbers_or_dates, as_raw_values, numbers_in_bins


def impute(model: Model, X: TableLike) -> pd.DataFrame:
    """Fill the empty cells of a table's features, those of a row together, given the rest of that row.

    A row's categorical and binned cells get the levels and bins that are most probable together. A bin is written as
    the median of the values that X has in it, or about that of the training values if X has none. A Gaussian cell then
    gets its expected value. With many empty cells in a row, the levels may be only the most probable within a class.

    The classifiers take missing values as they are, so there is no need to fill them before predicting.

    Parameters
    ----------
    model : fitted classifier or Network
        It must define one joint distribution, as naive Bayes, TAN, KDB and AODE do.
    X : table of shape (n_rows, n_features)
        It is not changed. Other columns, the class among them, are kept and not read.

    Returns
    -------
    DataFrame
        A copy of X, with its index and columns. A warning names any feature that the model cannot fill.

    Raises
    ------
    DataError
        If a row with an empty cell has probability zero in the model.

    See Also
    --------
    most_probable : The most probable values of one case, the class among them.
    query : The whole distribution of one missing value.

    Examples
    --------
    >>> import bnens
    >>> X = bnens.datasets.load_sample("iris")
    >>> y = X.pop("class")
    >>> model = bnens.TANClassifier(numeric="gaussian").fit(X, y)
    >>> rows = X.iloc[[0, 50, 100]]
    >>> rows["petal length (cm)"].tolist()
    [1.4, 4.7, 6.0]
    >>> rows = rows.assign(**{"petal length (cm)": float("nan")})
    >>> bnens.queries.impute(model, rows)["petal length (cm)"].round(1).tolist()
    [1.5, 5.0, 5.4]
    """
    joint = joint_of(model, "fill empty cells")
    schema = joint.schema
    check_single_values(schema, joint.features, "fill empty cells")
    X = as_frame(X)
    original = Table.of(X)
    columns = [column for column in schema.columns if not column.is_latent]
    table = align(original, tuple(column.name for column in columns), schema.naming, type(model).__name__)
    filled = X.copy() if isinstance(X, pd.DataFrame) else original.to_pandas()
    rows = schema.encode(table)
    empty = {name: np.asarray(pd.isna(cells[:])) for name, cells in zip(table.names, table.columns, strict=True)}
    for name, is_empty in empty.items():
        feature_cells(schema, rows, name)[is_empty] = schema[name].unobserved_value
    _check_possible(joint, rows, np.flatnonzero(np.any(list(empty.values()), axis=0)))
    rows = fill_states(joint, rows)

    by_position = "positions" in (schema.naming, original.naming)
    unfilled = []
    for column, cells in zip(columns, table.columns, strict=True):
        is_empty = empty[column.name]
        if not is_empty.any():
            continue
        has_no_value = not (column.levels or column.cuts) and (column.kind == "categorical" or is_empty.all())
        if column.name not in joint.features or (column.n_states and has_no_value):
            unfilled.append(column.name)
            continue
        values = _best_values(joint, rows.take(np.flatnonzero(is_empty)), column, cells[:])
        position = position_of(schema, column.name) if by_position else original.names.index(column.name)
        whole = _with_values(filled.iloc[:, position], is_empty, values)
        filled.isetitem(position, whole.set_axis(filled.index))
    if unfilled:
        warnings.warn(f"The model knows no values of {listing(unfilled)}, so those cells stay empty.", stacklevel=2)
    return filled


def _check_possible(joint: JointMixture, rows: Encoded, incomplete: np.ndarray) -> None:
    if not len(incomplete):
        return
    for run in runs_of(joint.schema, len(incomplete), []):
        is_impossible = np.isneginf(joint.log_joint(rows.take(incomplete[run]))).all(axis=1)
        if is_impossible.any():
            raise DataError(
                f"The row at position {incomplete[run][is_impossible][0]} has probability zero in this model, so its "
                "empty cells cannot be filled. Correct the row, or leave it out."
            )


def _best_values(joint: JointMixture, rows: Encoded, column: Column, cells: Any) -> pd.Series:
    """A value of this column for each of `rows`, whose states are filled. `cells` is the column as the user gave it."""
    best = feature_cells(joint.schema, rows, column.name)
    if not column.n_states:
        best = family_of(joint.schema, column.name).best_values(joint, rows, column.name)
    if column.kind != "binned":
        return as_raw_values(column, best)
    present = pd.Series(as_numbers(column.name, cells)).dropna()
    medians = present.groupby(np.searchsorted(column.cuts, present)).quantile(0.5, interpolation="lower")
    numbers = medians.reindex(best).to_numpy()
    return as_numbers_or_dates(column, np.where(np.isnan(numbers), numbers_in_bins(column, best, 0.5), numbers))


def _with_values(cells: pd.Series, is_empty: np.ndarray, values: pd.Series) -> pd.Series:
    """The column with `values` in its empty cells. Its type stays, unless that cannot hold them."""
    if is_empty.all() and not isinstance(cells.dtype, pd.CategoricalDtype):
        return values
    cells = cells.copy()
    if isinstance(cells.dtype, pd.CategoricalDtype):
        own = {plain(category): category for category in cells.cat.categories}
        levels = [own.get(plain(value), value) for value in values]
        cells = cells.cat.add_categories([level for level in dict.fromkeys(levels) if plain(level) not in own])
        cells[is_empty] = levels
        return cells
    if cells.dtype.kind == "M":
        values = pd.to_datetime(values, utc=True, format="ISO8601").dt.tz_convert(cells.dt.tz)
    elif cells.dtype.kind == "m":
        values = pd.to_timedelta(values, unit="s" if values.dtype.kind == "f" else None)
    elif cells.dtype.kind in "iu" and values.dtype.kind == "f":
        values = values.round()
    if cells.dtype.kind in "Mmiuf" and values.dtype.kind in "Mmiuf":
        values = values.astype(cells.dtype)
    try:
        cells[is_empty] = values.array
    except (TypeError, ValueError):
        cells = cells.astype(object)
        cells[is_empty] = values.array
    return cells
