"""How rows are split into those that train and those that test: at random, by group, by time, or as the user says.

Evaluation, the report, the command line and `bayes.compare` each describe their split as a `Splitting`.
"""

import numbers
import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bnens._basics.arguments import ColumnLike, check_integer, counted
from bnens._basics.labels import as_column
from bnens._core.data.dataset import Dataset
from bnens._core.data.folds import Random, table_folds
from bnens.exceptions import DataError, FittingWarning, ParameterError

N_FOLDS, N_REPEATS = 2, 5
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


@dataclass(frozen=True, eq=False)
class Splitting:
    """How to hold out the rows of a `Dataset`, which has any groups and times. `of` checks a user's arguments.

    Attributes
    ----------
    kind : "stratified", "groups" or "times"; "cv" for the user's own splits, unless they are of groups; "test" for a
        test table; "fitted" if a fitted model is scored on all the rows
    n_folds : the folds in each repeat, or the periods that are tested
    seed : the user's `random_state`, for the folds and for any model that has no seed
    given : the user's own splits
    test : the test table
    allows_empty_folds : whether rows or groups may be fewer than the folds, which is otherwise an error
    """

    kind: str = "stratified"
    n_folds: int = N_FOLDS
    n_repeats: int = N_REPEATS
    seed: Any = 0
    given: list[Split] | None = None
    test: Dataset | None = None
    allows_empty_folds: bool = False

    @classmethod
    def of(
        cls,
        data: Dataset,
        seed: Any,
        *,
        cv: Any = None,
        n_folds: int = N_FOLDS,
        n_repeats: int = N_REPEATS,
        test: Dataset | None = None,
        groups: ColumnLike = None,
    ) -> "Splitting":
        """From the arguments of `compare_models`. Those that contradict each other are refused.

        A splitter's folds depend on the order of the groups: that of the values in `groups`, or else of appearance.
        """
        ways = {"test": test, "times": data.times, "groups": data.groups, "cv": cv}
        named = [name for name, value in ways.items() if value is not None]
        is_count = isinstance(cv, numbers.Integral)
        if len(named) > 1 and named != ["groups", "cv"] and not (named == ["times", "cv"] and is_count):
            raise ParameterError(f"`{named[0]}` and `{named[1]}` each say how to split the rows. Give one of them.")
        is_repeated = named in ([], ["groups"])
        if not is_repeated and n_repeats not in (1, N_REPEATS):
            raise ParameterError(f"With `{named[-1]}` nothing is repeated. Leave `n_repeats` out.")
        if (cv is not None or test is not None) and n_folds != N_FOLDS:
            raise ParameterError(f"`{named[-1]}` settles the folds. Leave `n_folds` out.")

        kind = "stratified" if not named or (named == ["cv"] and is_count) else named[0]
        fewest = 1 if kind == "times" else 2
        n_folds = check_integer("cv", cv, fewest) if is_count else check_integer("n_folds", n_folds, fewest)
        n_repeats = check_integer("n_repeats", n_repeats, 1) if is_repeated else 1
        given = None if cv is None or is_count else _given_splits(cv, data, groups)
        return cls(kind, n_folds, n_repeats, seed, given, test)

    def splits(self, data: Dataset, weight_kind: str, random: Random) -> list[Split]:
        """The splits of these rows, repeat after repeat. No group is on both sides, nor are the copies of a row."""
        together = data.fold_groups(weight_kind)
        if self.given is not None:
            splits = _copies_together(self.given, together)
        elif data.times is not None:
            splits = _time_splits(data.times, self.n_folds, together)
        else:
            if not self.allows_empty_folds:
                _check_enough(data, weight_kind, together, self.n_folds)
            splits = _random_splits(data, weight_kind, self.n_folds, self.n_repeats, random)
        return _with_labeled_tests(splits, data.is_labeled, together)

    # In words

    @property
    def tested_phrase(self) -> str:
        """What may truly be said of the rows on which a model is scored."""
        return {
            "fitted": "these rows",
            "test": "the test rows",
            "times": "rows later than those that it learned from",
            "groups": "groups that it had not seen",
        }.get(self.kind, "rows that it had not seen")

    def title(self, n_tested: int, group_column: str = "") -> str:
        """For a table of scores."""
        folds = f"{self.n_repeats}x{self.n_folds} cross-validation"
        return {
            "fitted": "The saved model on these rows" + (f", in groups of {group_column}" if group_column else ""),
            "test": f"Scores on {counted(n_tested, 'test row')}",
            "times": f"Trained on earlier rows, tested on {counted(self.n_folds, 'later period')}: mean",
            "groups": f"{folds} by groups of {group_column}: mean",
        }.get(self.kind, f"{folds}: mean")

    def explanation(self, n_tested: int, n_splits: int, has_copies: bool) -> str:
        """A few sentences, for a reader who does not know cross-validation."""
        how = "at random" if self.kind == "stratified" else "by group, with no group in two parts"
        if has_copies:
            how += ", with the copies of a row in one part"
        folds = f"The rows were split into {self.n_folds} parts {how}, "
        folds += "and each part was predicted by a model of the rest."
        if self.n_repeats > 1:
            folds += f" This was done {self.n_repeats} times, and the intervals allow for the overlap."
        return {
            "fitted": "The saved model was scored on these rows as it is. "
            "A few training rows among them would go unnoticed.",
            "test": f"Each model learned from the training rows, and was scored on {counted(n_tested, 'test row')}.",
            "cv": f"Each model was fitted and scored on the {counted(n_splits, 'split')} that you gave.",
            "times": f"The rows were cut into {self.n_folds + 1} periods in order of time. Each period but the first "
            "was predicted by a model of the periods before it. A score is the mean over those periods.",
        }.get(self.kind, f"{folds} A model fitted on all the rows usually does a little better.")


# At random


def _random_splits(data: Dataset, weight_kind: str, n_folds: int, n_repeats: int, random: Random) -> list[Split]:
    """Each fold of each repeat against the rest."""
    has_groups = data.fold_groups(weight_kind) is not None
    partitions = {}
    for repeat in range(n_repeats):
        pieces = table_folds(data, n_folds, random, weight_kind)
        # With few groups a partition comes up again, and would pass for new evidence.
        partitions[pd.factorize(pieces.folds)[0].tobytes() if has_groups else repeat] = pieces
    splits = []
    for repeat, (rows, folds, weights) in enumerate(partitions.values()):
        for fold in range(n_folds):
            in_fold = folds == fold
            trained = np.bincount(rows[~in_fold], weights[~in_fold])
            train = np.flatnonzero(trained)
            parts = (trained[train], weights[in_fold]) if len(rows) > len(data) else None
            splits.append(Split(train, rows[in_fold], repeat, fold, parts))
    return splits


def _check_enough(data: Dataset, weight_kind: str, groups: np.ndarray | None, n_folds: int) -> None:
    known = data.is_labeled
    if groups is not None:
        n_groups = len(np.unique(groups[known]))
        if n_groups < n_folds:
            raise DataError(f"The rows form {counted(n_groups, 'group')}, too few for {n_folds} folds.")
        return
    n_observations = np.maximum(np.floor(data.weights[known]), 1) if data.has_frequencies(weight_kind) else None
    sizes = np.bincount(data.labels[known], n_observations)
    second_largest, largest = np.sort(sizes)[-2:]
    if largest < n_folds or second_largest < 2:
        raise DataError(
            f"The two largest classes have {largest:,.0f} and {second_largest:,.0f} rows, too few for {n_folds} folds. "
            "Give more rows, or check that the target is a column of classes."
        )


# By time


def _time_splits(times: np.ndarray, n_folds: int, copies: np.ndarray | None) -> list[Split]:
    """Periods of about equally many rows. Each but the first is tested by a model of all the periods before it."""
    splits = _split_periods(times, n_folds)
    if copies is None or not _parts_copies(splits, copies, "each copy was given the time of the earliest"):
        return splits
    earliest = pd.Series(times).groupby(copies).transform("min")
    return _split_periods(earliest.to_numpy(), n_folds)


def _split_periods(times: np.ndarray, n_folds: int) -> list[Split]:
    times = pd.factorize(times, sort=True)[0]
    rows_before = np.concatenate([[0], np.cumsum(np.bincount(times))])
    n_times = len(rows_before) - 1
    if n_times <= n_folds:
        raise DataError(
            f"The rows have {counted(n_times, 'distinct time')}, and {counted(n_folds, 'fold')} by time would need "
            f"{n_folds + 1}. Give finer times, or fewer folds."
        )
    # Each period starts at the time that gives it nearest to an equal part of the rows that are left.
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


# As the user says


def _given_splits(cv: Any, data: Dataset, user_groups: ColumnLike) -> list[Split]:
    """From a splitter, which sees the kept rows, or from pairs of positions in the table as it was given."""
    if hasattr(cv, "test_fold"):  # scikit-learn's PredefinedSplit holds positions, and does not look at the table
        cv = cv.split()
    if isinstance(cv, str) or not (hasattr(cv, "split") or isinstance(cv, Iterable)):
        raise ParameterError(
            f"`cv` must be a number of folds, a scikit-learn splitter, or pairs of training and test rows, not {cv!r}."
        )
    groups = None if data.groups is None else pd.factorize(data.groups)[0]
    if user_groups is not None:
        groups = pd.factorize(np.asarray(as_column(user_groups, "groups")[data.given.positions]), sort=True)[0]
    if hasattr(cv, "split"):
        y = data.labels_for_fit() if data.is_labeled.all() else data.labels
        cv = cv.split(data.X, y) if groups is None else cv.split(data.X, y, groups)
        is_kept = np.ones(len(data), dtype=bool)
    else:
        is_kept = np.isin(np.arange(data.given.n_given), data.given.positions)
    splits: list[Split] = []
    repeat = fold = 0
    is_tested = np.zeros(len(data), dtype=bool)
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
    """One side of a pair, as positions among the rows of weight above zero."""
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


def _copies_together(splits: list[Split], copies: np.ndarray | None) -> list[Split]:
    """The user's splits, with all the copies of a row on the side of one of them. `copies` (n_rows,) names them."""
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


# For any kind of split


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
        stacklevel=6,
    )
    return True


def _with_labeled_tests(splits: list[Split], is_labeled: np.ndarray, groups: np.ndarray | None) -> list[Split]:
    """The splits with no unlabeled row to test, and none to train on from a group that is tested."""
    if is_labeled.all():
        return splits
    kept = []
    for split in splits:
        tests, trains = is_labeled[split.test], np.ones(len(split.train), dtype=bool)
        if not tests.any():
            raise DataError("The test rows of a fold are all unlabeled. Give fewer folds, or split them another way.")
        if groups is not None:
            trains = is_labeled[split.train] | ~np.isin(groups[split.train], groups[split.test[tests]])
        parts = None if split.parts is None else (split.parts[0][trains], split.parts[1][tests])
        kept.append(split._replace(train=split.train[trains], test=split.test[tests], parts=parts))
    return kept
