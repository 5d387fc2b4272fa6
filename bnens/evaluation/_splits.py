"""Splitting rows into those that train and those that test: at random, by group, by time, or as the user says."""

import warnings
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.model_selection import PredefinedSplit, RepeatedStratifiedKFold

from bnens._basics.arguments import counted
from bnens._basics.labels import as_column
from bnens._basics.types import ColumnLike, TableLike
from bnens.exceptions import DataError, ParameterError


class Split(NamedTuple):
    """The positions of one fold's training and test rows, among the rows of weight above zero."""

    train: np.ndarray
    test: np.ndarray
    repeat: int
    fold: int


def group_codes(groups: ColumnLike, is_kept: np.ndarray, *, sort: bool = False) -> np.ndarray:
    """A number from 0 for each kept row's group. Sorted, they give a splitter the folds that the groups would."""
    values = np.asarray(_kept_values("groups", groups, is_kept))
    return pd.factorize(values, sort=sort)[0]


def time_codes(times: ColumnLike, is_kept: np.ndarray) -> np.ndarray:
    """The rank from 0 of each kept row's time. Equal times have the same rank."""
    values = pd.Series(_kept_values("times", times, is_kept)).infer_objects()
    if isinstance(values.dtype, pd.CategoricalDtype):
        values = values.cat.codes if values.cat.ordered else values.astype(object).infer_objects()
    held = pd.api.types.infer_dtype(values)
    if held in ("string", "bytes", "mixed", "mixed-integer"):
        raise DataError(
            f"`times` holds text, such as {values.iloc[0]!r}, whose order in time is not known. Give numbers, dates "
            "(pandas.to_datetime makes them) or an ordered Categorical."
        )
    return pd.factorize(values, sort=True)[0]


def _kept_values(argument: str, values: ColumnLike, is_kept: np.ndarray) -> Any:
    if isinstance(values, str):
        raise ParameterError(f"`{argument}` takes a value for each row, not a name. Give X.pop({values!r}).")
    column = as_column(values, argument)
    if len(column) != len(is_kept):
        raise DataError(f"X has {len(is_kept):,} rows but `{argument}` has {len(column):,}. They must match.")
    absent = np.flatnonzero(np.asarray(pd.isna(column)) & is_kept)
    if absent.size:
        raise DataError(
            f"`{argument}` is missing in {counted(absent.size, 'row')}, first at position {absent[0]}. "
            "Fill it in, or drop those rows."
        )
    return column[is_kept]


def stratified_splits(labels: np.ndarray, n_folds: int, n_repeats: int, random: np.random.RandomState) -> list[Split]:
    second_largest, largest = np.sort(np.bincount(labels))[-2:]
    if largest < n_folds or second_largest < 2:
        raise DataError(
            f"The two largest classes have {largest} and {second_largest} rows, too few for {n_folds} folds. "
            "Give more rows, or check that the target is a column of classes."
        )
    splitter = RepeatedStratifiedKFold(n_splits=n_folds, n_repeats=n_repeats, random_state=random)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # a class with fewer rows than folds is simply scored
        pairs = list(splitter.split(labels, labels))
    return [Split(train, test, *divmod(number, n_folds)) for number, (train, test) in enumerate(pairs)]


def group_splits(
    labels: np.ndarray, groups: np.ndarray, n_folds: int, n_repeats: int, random: np.random.RandomState
) -> list[Split]:
    """Whole groups are dealt to the folds, in order of their rarest class and then their size, to spread both."""
    sizes = np.bincount(groups)
    if len(sizes) < n_folds:
        raise DataError(f"The rows form {counted(len(sizes), 'group')}, too few for {n_folds} folds.")
    rarity = np.argsort(np.argsort(np.bincount(labels), kind="stable"))
    rarest = pd.Series(rarity[labels]).groupby(groups).min().to_numpy()
    n_rounds = -(-len(sizes) // n_folds)
    partitions = {}
    for _ in range(n_repeats):
        order = np.lexsort((random.permutation(len(sizes)), -sizes, rarest))
        dealt = random.random_sample((n_rounds, n_folds)).argsort(axis=1).ravel()
        folds = np.empty(len(sizes), dtype=np.int64)
        folds[order] = dealt[: len(sizes)]
        # With few groups a partition comes up again, and would pass for new evidence.
        folds = pd.factorize(folds)[0]
        partitions[folds.tobytes()] = folds
    splits = []
    for repeat, folds in enumerate(partitions.values()):
        for fold in range(n_folds):
            is_tested = folds[groups] == fold
            splits.append(Split(np.flatnonzero(~is_tested), np.flatnonzero(is_tested), repeat, fold))
    return splits


def time_splits(times: np.ndarray, n_folds: int) -> list[Split]:
    """Periods of about equally many rows. Each but the first is tested by a model of all the periods before it."""
    rows_before = np.concatenate([[0], np.cumsum(np.bincount(times))])
    n_times = len(rows_before) - 1
    if n_times <= n_folds:
        raise DataError(
            f"The rows have {counted(n_times, 'distinct time')}, and {counted(n_folds, 'fold')} by time would need "
            f"{n_folds + 1}. Give finer times, or fewer folds."
        )
    starts = [0]
    for n_periods_left in range(n_folds + 1, 1, -1):
        done = rows_before[starts[-1]]
        wanted = done + (len(times) - done) / n_periods_left
        nearest = int(np.abs(rows_before - wanted).argmin())
        latest = n_times - (n_periods_left - 1)
        starts.append(min(max(nearest, starts[-1] + 1), latest))
    periods = np.searchsorted(starts, times, side="right") - 1
    return [
        Split(np.flatnonzero(periods <= fold), np.flatnonzero(periods == fold + 1), 0, fold) for fold in range(n_folds)
    ]


def given_splits(cv: Any, X: TableLike, y: np.ndarray, groups: np.ndarray | None, is_kept: np.ndarray) -> list[Split]:
    """From a splitter, which sees the kept rows, or from pairs of positions in the table as it was given."""
    if isinstance(cv, PredefinedSplit):  # it holds positions, and does not look at the table
        cv = cv.split()
    if isinstance(cv, str) or not (hasattr(cv, "split") or isinstance(cv, Iterable)):
        raise ParameterError(
            f"`cv` must be a number of folds, a scikit-learn splitter, or pairs of training and test rows, not {cv!r}."
        )
    if hasattr(cv, "split"):
        cv = cv.split(X, y) if groups is None else cv.split(X, y, groups)
        is_kept = np.ones(len(y), dtype=bool)
    splits: list[Split] = []
    repeat = fold = 0
    is_tested = np.zeros(len(y), dtype=bool)
    for pair in cv:
        train, test = _check_pair(pair, is_kept, groups)
        if is_tested[test].any():  # a repeat tests no row twice
            repeat, fold = repeat + 1, 0
            is_tested[:] = False
        is_tested[test] = True
        splits.append(Split(train, test, repeat, fold))
        fold += 1
    if not splits:
        raise ParameterError("`cv` gave no split. A generator can be used only once: make it a list.")
    return splits


def _check_pair(pair: Any, is_kept: np.ndarray, groups: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    if not isinstance(pair, tuple | list) or len(pair) != 2:
        raise ParameterError("Each item of `cv` must be a pair: the training rows, and the test rows.")
    train, test = (_kept_positions(side, is_kept) for side in pair)
    if np.isin(test, train).any() or len(np.unique(test)) < len(test):
        raise ParameterError("A split of `cv` tests a row that it also trains on, or tests a row twice.")
    if groups is not None and np.isin(groups[test], groups[train]).any():
        raise ParameterError(
            "A split of `cv` has a group on both sides. Use a splitter of groups, such as GroupKFold, "
            "or leave `cv` out."
        )
    return train, test


def _kept_positions(side: Any, is_kept: np.ndarray) -> np.ndarray:
    rows = np.asarray(side)
    if rows.dtype == bool and rows.shape == is_kept.shape:
        rows = np.flatnonzero(rows)
    if rows.size:
        if rows.ndim != 1 or rows.dtype.kind not in "iu" or rows.min() < 0 or rows.max() >= len(is_kept):
            raise ParameterError(f"`cv` must give rows by position, from 0 to {len(is_kept) - 1:,}, or by a mask.")
        rows = rows[is_kept[rows]]
    if not rows.size:
        raise ParameterError("A split of `cv` has no training rows or no test rows of weight above zero.")
    return (np.cumsum(is_kept) - 1)[rows]
