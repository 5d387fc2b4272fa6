"""Splitting rows into those that train and those that test: at random, by group, by time, or as the user says."""

import warnings
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.model_selection import PredefinedSplit

from bnens._basics.arguments import ColumnLike, TableLike, counted
from bnens._basics.labels import as_column
from bnens._core.data.dataset import UNLABELED
from bnens._core.data.folds import assign_folds
from bnens.evaluation._intervals import Observations
from bnens.exceptions import DataError, FittingWarning, ParameterError

# A split with fewer leaked test rows than this stays as it is: they cannot move an error by a point.
_MOST_LEAKED_SHARE = 0.01


class Split(NamedTuple):
    """The positions of one fold's training and test rows, among the rows of weight above zero.

    If frequencies were split, a row can be on both sides, and `parts` has the weights of each side's rows.
    """

    train: np.ndarray
    test: np.ndarray
    repeat: int
    fold: int
    parts: tuple[np.ndarray, np.ndarray] | None = None

    def weights(self, whole: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Those of the training rows and of the test rows, given the rows' `whole` weights."""
        return (whole[self.train], whole[self.test]) if self.parts is None else self.parts

    @property
    def sizes(self) -> tuple[int, int]:
        """The numbers of training and test rows. Where frequencies were split, they count."""
        if self.parts is None:
            return len(self.train), len(self.test)
        return round(self.parts[0].sum()), round(self.parts[1].sum())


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


def random_splits(rows: Observations, n_folds: int, n_repeats: int, random: np.random.RandomState) -> list[Split]:
    """Stratified folds that keep groups together and split frequencies."""
    _check_enough(rows, n_folds)
    frequencies = rows.weights if rows.are_frequencies else None
    partitions = {}
    for repeat in range(n_repeats):
        pieces = assign_folds(rows.labels, n_folds, random, groups=rows.groups, frequencies=frequencies)
        # With few groups a partition comes up again, and would pass for new evidence.
        partitions[repeat if rows.groups is None else pd.factorize(pieces.folds)[0].tobytes()] = pieces
    splits = []
    for repeat, pieces in enumerate(partitions.values()):
        weights = pieces.weights if rows.are_frequencies else rows.weights
        for fold in range(n_folds):
            in_fold = pieces.folds == fold
            trained = np.bincount(pieces.rows[~in_fold], weights[~in_fold])
            train, test = np.flatnonzero(trained), pieces.rows[in_fold]
            parts = (trained[train], weights[in_fold]) if len(pieces.rows) > len(rows.labels) else None
            splits.append(Split(train, test, repeat, fold, parts))
    return splits


def _check_enough(rows: Observations, n_folds: int) -> None:
    rows = rows.take(np.flatnonzero(rows.labels != UNLABELED))
    if rows.groups is not None:
        n_groups = len(np.unique(rows.groups))
        if n_groups < n_folds:
            raise DataError(f"The rows form {counted(n_groups, 'group')}, too few for {n_folds} folds.")
        return
    sizes = np.bincount(rows.labels, np.maximum(np.floor(rows.weights), 1) if rows.are_frequencies else None)
    second_largest, largest = np.sort(sizes)[-2:]
    if largest < n_folds or second_largest < 2:
        raise DataError(
            f"The two largest classes have {largest:,.0f} and {second_largest:,.0f} rows, too few for {n_folds} folds. "
            "Give more rows, or check that the target is a column of classes."
        )


def labeled_tests(splits: list[Split], rows: Observations) -> list[Split]:
    """The splits with no unlabeled row to test, and none to train on from a group that is tested."""
    is_labeled = rows.labels != UNLABELED
    if is_labeled.all():
        return splits
    kept = []
    for split in splits:
        tests, trains = is_labeled[split.test], np.ones(len(split.train), dtype=bool)
        if not tests.any():
            raise DataError("The test rows of a fold are all unlabeled. Give fewer folds, or split them another way.")
        if rows.groups is not None:
            trains = is_labeled[split.train] | ~np.isin(rows.groups[split.train], rows.groups[split.test[tests]])
        parts = None if split.parts is None else (split.parts[0][trains], split.parts[1][tests])
        kept.append(split._replace(train=split.train[trains], test=split.test[tests], parts=parts))
    return kept


def copies_together(splits: list[Split], copies: np.ndarray | None) -> list[Split]:
    """The user's splits, with all the copies of a row on the side of one of them. `copies` is (n_rows,), from 0."""
    if copies is None or not _parts_copies(splits, copies, "all the copies of a row were put on one side"):
        return splits
    # The same copy leads in every split, so folds that tested each row once still do. It is drawn at random, as the
    # first copies of a table that was appended to itself are all in its first folds.
    order = np.random.default_rng(0).permutation(len(copies))
    moved = []
    for split in splits:
        rows = order[np.isin(order, split.train) | np.isin(order, split.test)]
        leaders = rows[np.unique(copies[rows], return_index=True)[1]]
        is_tested = np.isin(copies[rows], copies[leaders[np.isin(leaders, split.test)]])
        if is_tested.any() and not is_tested.all():
            moved.append(split._replace(train=np.sort(rows[~is_tested]), test=np.sort(rows[is_tested])))
    if not moved:
        raise DataError("`cv` only tests copies of its training rows. Give a number of folds instead.")
    return moved


def leaked_share(splits: list[Split], groups: np.ndarray) -> float:
    """The share of the test rows whose group also trains; zero if they are too few to matter."""
    share = float(np.concatenate([np.isin(groups[split.test], groups[split.train]) for split in splits]).mean())
    return share if share >= _MOST_LEAKED_SHARE else 0.0


def _parts_copies(splits: list[Split], copies: np.ndarray, remedy: str) -> bool:
    """Whether many test rows have a copy among their training rows. A warning then tells of the `remedy`."""
    share = leaked_share(splits, copies)
    if not share:
        return False
    warnings.warn(
        f"{share:.0%} of the test rows were copies of training rows, so {remedy}. If equal rows are separate "
        "observations, set `weight_kind` to 'frequency'.",
        FittingWarning,
        stacklevel=4,
    )
    return True


def time_splits(times: np.ndarray, n_folds: int, copies: np.ndarray | None = None) -> list[Split]:
    """Periods of about equally many rows. Each but the first is tested by a model of all the periods before it."""
    splits = _split_periods(times, n_folds)
    if copies is None or not _parts_copies(splits, copies, "each copy was given the time of the earliest"):
        return splits
    earliest = pd.Series(times).groupby(copies).transform("min")
    return _split_periods(pd.factorize(earliest, sort=True)[0], n_folds)


def _split_periods(times: np.ndarray, n_folds: int) -> list[Split]:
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
