"""Filling the empty cells of a table."""

import warnings
from collections import defaultdict
from typing import Any

import numpy as np
import pandas as pd

from bnens._basics.arguments import TableLike, listing
from bnens._basics.labels import plain
from bnens._core.counts.counts import split_kinds
from bnens._core.data.columns import Column, as_numbers
from bnens._core.data.encoding import Encoded
from bnens._core.data.schema import align, feature_cells, position_of
from bnens._core.data.table import Table, as_frame
from bnens._core.networks.mixture import JointMixture
from bnens._core.networks.network import FittedNetwork
from bnens._estimators.access import Model
from bnens.exceptions import DataError
from bnens.queries._completing import conditional_normal, families_with, in_every_state, runs_of, state_log_joints
from bnens.queries._density import sum_out_class
from bnens.queries._joint import joint_of
from bnens.queries._raw_values import as_levels, as_numbers_or_dates, numbers_in_bins


def impute(model: Model, X: TableLike) -> pd.DataFrame:
    """Fill each empty cell of a table's features, given the other features of its row.

    A categorical cell gets its most probable level, and a Gaussian one its expected value. A binned cell gets its most
    probable bin, written as the median of the values that X has in that bin, or as the bin's middle if X has none.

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
    X = as_frame(X)
    original = Table.of(X)
    table = align(original, schema.features, schema.naming, type(model).__name__)
    filled = X.copy() if isinstance(X, pd.DataFrame) else original.to_pandas()
    rows = schema.encode(table)
    empty = {name: np.asarray(pd.isna(cells[:])) for name, cells in zip(table.names, table.columns, strict=True)}
    for name, is_empty in empty.items():
        feature_cells(schema, rows, name)[is_empty] = schema[name].unobserved_value
    _check_possible(joint, rows, np.flatnonzero(np.any(list(empty.values()), axis=0)))

    by_position = "positions" in (schema.naming, original.naming)
    unfilled = []
    for column, cells in zip(schema.columns, table.columns, strict=True):
        is_empty = empty[column.name]
        if not is_empty.any():
            continue
        has_no_value = not (column.levels or column.cuts) and (column.kind == "categorical" or is_empty.all())
        if column.name not in joint.features or (column.is_discrete and has_no_value):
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
    """A value for each of `rows`, which lack this column. `cells` is the whole column, as the user gave it."""
    if not column.is_discrete:
        return as_numbers_or_dates(column, _expected_values(joint, rows, column.name))
    states = np.empty(len(rows), dtype=np.int64)
    for run in runs_of(joint.schema, len(rows), [column.name]):
        scores = state_log_joints(joint.schema, joint.log_joint, rows.take(run), column.name)
        by_state = sum_out_class(scores.reshape(-1, scores.shape[2])).reshape(scores.shape[:2])
        states[run] = by_state[:, : column.n_states - column.missing_level].argmax(axis=1)
    if column.kind == "categorical":
        return as_levels(column.levels, states)
    present = pd.Series(as_numbers(column.name, cells)).dropna()
    medians = present.groupby(np.searchsorted(column.cuts, present)).quantile(0.5, interpolation="lower")
    numbers = medians.reindex(states).to_numpy()
    return as_numbers_or_dates(column, np.where(np.isnan(numbers), numbers_in_bins(column, states, 0.5), numbers))


def _expected_values(joint: JointMixture, rows: Encoded, name: str) -> np.ndarray:
    """The mean of a Gaussian feature, over the networks, the classes and the hidden discrete parents."""
    schema = joint.schema
    log_evidence = sum_out_class(joint.log_joint(rows))
    total = np.zeros(len(rows))
    for network, weight in zip(joint.networks, joint.weights, strict=True):
        for (discrete, numbers), members in _rows_by_ties(network, rows, name).items():
            children = families_with(network, numbers, network.structure.features)
            for run in runs_of(schema, len(members), discrete, len(children) * len(numbers)):
                own = np.array(members[run])
                copies = in_every_state(schema, rows.take(own), discrete)
                scores = network.log_joint(copies).reshape(len(own), -1, len(schema.classes))
                shares = weight * np.exp(scores - log_evidence[own, None, None])
                total[own] += _weighted_mean(network, copies, shares, numbers, children)
    return total


def _weighted_mean(
    network: FittedNetwork, copies: Encoded, shares: np.ndarray, numbers: tuple[str, ...], children: list[str]
) -> np.ndarray:
    """Of the first of `numbers`, for each row. `shares` is (n_rows, copies of a row, n_classes)."""
    means = np.empty(shares.shape)
    for label in range(shares.shape[2]):
        mean, _ = conditional_normal(network, copies, np.full(len(copies), label), numbers, children)
        means[..., label] = mean[:, 0].reshape(shares.shape[:2])
    return (shares * means).sum(axis=(1, 2))


def _rows_by_ties(
    network: FittedNetwork, rows: Encoded, name: str
) -> dict[tuple[tuple[str, ...], tuple[str, ...]], list[int]]:
    """The rows by the hidden features, discrete and Gaussian, that regressions tie to `name`, which comes first."""
    schema, structure = network.schema, network.structure
    families = [structure.family(child) for child in network.parameters.regressions]
    is_unobserved = {
        other: schema[other].is_unobserved(feature_cells(schema, rows, other)) for other in structure.features
    }
    found = defaultdict(list)
    for row in range(len(rows)):
        tied = [name]
        for number in tied:  # the list grows as it is read
            if schema[number].is_discrete:
                continue
            for family in families:
                if number in family:
                    tied += [other for other in family if is_unobserved[other][row] and other not in tied]
        discrete, numbers = split_kinds(schema, tuple(tied))
        found[tuple(discrete), tuple(numbers)].append(row)
    return found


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
