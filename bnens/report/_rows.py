"""The rows that a report describes."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from bnens._basics.labels import label_array
from bnens._basics.types import Classifier, ColumnLike
from bnens._core.data.targets import check_weights
from bnens._estimators.randomness import seeded

_LEAST_RESAMPLED_ROWS = 10_000


@dataclass(frozen=True)
class LabeledRows:
    """A table, its labels and its positive weights, which are None if none were given.

    The index of X and y holds each row's position in the table that was given.
    """

    X: pd.DataFrame
    y: pd.Series
    sample_weight: np.ndarray | None

    @classmethod
    def of(cls, X: pd.DataFrame, y: pd.Series, sample_weight: ColumnLike) -> "LabeledRows":
        """Rows of weight zero are left out."""
        weights = check_weights(sample_weight, len(y))
        X, y = X.reset_index(drop=True), y.reset_index(drop=True)
        if not weights.all():
            is_counted = weights > 0
            X, y, weights = X[is_counted], y[is_counted], weights[is_counted]
        if y.dtype == object:
            y = pd.Series(label_array(list(y)), y.index, name=y.name)
        is_weighted = (weights != 1).any()
        return cls(X, y, weights if is_weighted else None)

    def __len__(self) -> int:
        return len(self.y)

    @property
    def weights(self) -> np.ndarray:
        """Each row's weight; ones if none were given."""
        return np.ones(len(self)) if self.sample_weight is None else self.sample_weight

    @property
    def effective_size(self) -> int:
        """Kish's effective sample size: the number of unweighted rows whose mean would be as precise."""
        shares = self.weights / self.weights.sum()
        return round(1 / (shares @ shares))

    def take(self, positions: np.ndarray | slice) -> "LabeledRows":
        sample_weight = None if self.sample_weight is None else self.sample_weight[positions]
        return LabeledRows(self.X.iloc[positions], self.y.iloc[positions], sample_weight)

    def of_classes(self, classes: Any) -> "LabeledRows":
        return self.take(np.flatnonzero(self.y.isin(classes)))

    def mean(self, values: Any) -> float:
        """The weighted mean of one value for each row."""
        return float(np.average(values, weights=self.sample_weight))

    def fit(self, model: Classifier, seed: int) -> Any:
        """A copy of the model, fitted on these rows."""
        return seeded(clone(model), seed).fit(self.X, self.y, self.sample_weight)

    def resampled(self) -> "LabeledRows":
        """Unweighted rows in which each of these occurs in proportion to its weight, by systematic resampling."""
        if self.sample_weight is None:
            return self
        size = max(len(self), _LEAST_RESAMPLED_ROWS)
        ends = np.round(size * np.cumsum(self.weights) / self.weights.sum()).astype(int)
        positions = np.repeat(np.arange(len(self)), np.diff(ends, prepend=0))
        return LabeledRows(self.X.iloc[positions], self.y.iloc[positions], None)

    def halves(self, seed: int) -> tuple["LabeledRows", "LabeledRows"]:
        """Two random halves with the classes in like shares. The first has every class."""
        shuffled = np.random.default_rng(seed).permutation(len(self))
        codes = pd.Series(pd.factorize(self.y)[0][shuffled])
        rank_in_class = codes.groupby(codes).cumcount().to_numpy()
        in_first = rank_in_class % 2 == 0
        return self.take(np.sort(shuffled[in_first])), self.take(np.sort(shuffled[~in_first]))
