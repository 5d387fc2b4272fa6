"""How a report holds rows out. Every part of the page follows the one way that the user chose."""

import numbers
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from bnens._basics.arguments import Classifier, ColumnLike
from bnens._core.data.sampling import uniform_sample
from bnens.evaluation._models import N_FOLDS
from bnens.evaluation._splits import (
    Split,
    copies_together,
    given_splits,
    group_codes,
    random_splits,
    time_codes,
    time_splits,
)
from bnens.exceptions import DataError
from bnens.report._rows import LabeledRows

MOST_ROWS = 50_000
# Past this many rows a score varies little from one split to the next, and each split takes long.
_MOST_ROWS_FOR_ALL_REPEATS = 20_000
_FEWER_REPEATS = 3


@dataclass(frozen=True, eq=False)
class Splitting:
    """The arguments of `compare_models` that split rows.

    Attributes
    ----------
    cv : None, a number of folds, or pairs of positions among the rows
    groups, times : codes, with the index of the rows
    """

    seed: int
    cv: Any = None
    groups: pd.Series | None = None
    times: pd.Series | None = None
    test: LabeledRows | None = None

    @classmethod
    def of(
        cls,
        rows: LabeledRows,
        n_given: int,
        seed: int,
        *,
        cv: Any = None,
        groups: ColumnLike = None,
        times: ColumnLike = None,
        test: LabeledRows | None = None,
    ) -> "Splitting":
        """The keywords are for the `n_given` rows that the user gave, of which `rows` have any weight."""
        is_kept = np.isin(np.arange(n_given), rows.X.index)
        codes = None if groups is None else group_codes(groups, is_kept)
        if cv is not None and not isinstance(cv, numbers.Integral):
            splits = given_splits(cv, rows.X, rows.y.to_numpy(), codes, is_kept)
            cv = [(split.train, split.test) for split in splits]
        group_series = None if codes is None else pd.Series(codes, rows.X.index)
        time_series = None if times is None else pd.Series(time_codes(times, is_kept), rows.X.index)
        return cls(seed, cv, group_series, time_series, test)

    @property
    def has_later_rows(self) -> bool:
        """Whether the rows that are tested may come from another population than those that train."""
        return self.times is not None or self.test is not None

    def bounded(self, rows: LabeledRows) -> tuple[LabeledRows, str | None]:
        """At most about `MOST_ROWS` of the rows, and a remark if some are left out. Given splits need them all."""
        if len(rows) <= MOST_ROWS or isinstance(self.cv, list):
            return rows, None
        positions: np.ndarray | slice
        if self.times is not None:
            positions = np.sort(np.argsort(self.times.to_numpy(), kind="stable")[-MOST_ROWS:])
            which = f"the latest {MOST_ROWS:,}"
        elif self.groups is not None:
            positions = self._rows_of_random_groups(self.groups.to_numpy())
            which = f"randomly chosen whole groups, with {len(positions):,}"
        else:
            positions = uniform_sample(len(rows), MOST_ROWS, self.seed)
            which = f"a random {MOST_ROWS:,}"
        sample = rows.take(positions)
        return sample, f"This report uses {which} of the {len(rows):,} rows." if len(sample) < len(rows) else None

    def _rows_of_random_groups(self, groups: np.ndarray) -> np.ndarray:
        """Enough groups to reach the bound, and never so few that they cannot fill the folds."""
        sizes = np.bincount(groups)
        order = np.random.default_rng(self.seed).permutation(len(sizes))
        n_groups = max(np.searchsorted(np.cumsum(sizes[order]), MOST_ROWS) + 1, 5 * (self.cv or N_FOLDS))
        return np.flatnonzero(np.isin(groups, order[:n_groups]))

    def within(self, rows: LabeledRows) -> "Splitting":
        """The same for some of the rows."""
        groups, times = (_recoded(codes, rows) for codes in (self.groups, self.times))
        return replace(self, groups=groups, times=times)

    def keywords(self, n_rows: int) -> dict[str, Any]:
        """For `compare_models`."""
        keywords = {"cv": self.cv, "groups": self.groups, "times": self.times, "random_state": self.seed}
        if self.test is not None:
            keywords["test"] = (self.test.X, self.test.y, self.test.sample_weight)
        if n_rows > _MOST_ROWS_FOR_ALL_REPEATS and self.cv is None and not self.has_later_rows:
            keywords["n_repeats"] = _FEWER_REPEATS
        return keywords

    def fit(self, rows: LabeledRows, model: Classifier) -> Any:
        """A copy of the model, fitted on some of the rows with their groups."""
        return rows.fit(model, self.seed, None if self.groups is None else self.groups.loc[rows.X.index].to_numpy())

    def one_split(self, rows: LabeledRows, weight_kind: str) -> tuple[LabeledRows, LabeledRows]:
        """Rows to train on and rows to test. By time, the test is the last period."""
        if self.test is not None:
            return rows, self.test
        try:
            observations = rows.kept(self.groups).observations(weight_kind)
        except DataError:  # a saved model may be scored on a single class
            return rows, rows.take(slice(0))
        if isinstance(self.cv, list):
            given = [Split(train, test, repeat=0, fold=0) for train, test in self.cv]
            split = copies_together(given, observations.groups)[-1]
        elif self.times is not None:
            split = time_splits(self.times.to_numpy(), self.cv or N_FOLDS, observations.groups)[-1]
        else:
            try:
                splits = random_splits(observations, self.cv or N_FOLDS, 1, np.random.RandomState(self.seed))
            except DataError:  # or on a single site
                return rows, rows.take(slice(0))
            split = max(splits, key=lambda split: len(np.unique(observations.labels[split.train])))
        train_weights, test_weights = split.weights(rows.weights)
        return rows.take(split.train, train_weights), rows.take(split.test, test_weights)


def _recoded(codes: pd.Series | None, rows: LabeledRows) -> pd.Series | None:
    """The codes of these rows, in the same order and with no gaps."""
    if codes is None:
        return None
    return pd.Series(pd.factorize(codes.loc[rows.X.index], sort=True)[0], rows.X.index)
