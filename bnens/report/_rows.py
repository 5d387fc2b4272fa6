"""The rows that a report describes."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from bnens._basics.arguments import Classifier, ColumnLike
from bnens._basics.labels import Label, label_array
from bnens._core.data.dataset import check_weights
from bnens._core.data.table import declare
from bnens._estimators.any_classifier import fit_classifier
from bnens._estimators.randomness import seeded
from bnens.evaluation._rows import KeptRows

_LEAST_RESAMPLED_ROWS = 10_000


@dataclass(frozen=True)
class LabeledRows:
    """A table, its labels and its positive weights, which are None if none were given.

    The index of X and y holds each row's position in the table that was given.
    """

    X: pd.DataFrame
    y: pd.Series
    sample_weight: np.ndarray | None
    n_observations: float | None = None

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
        """The number of independent rows whose mean would be as precise. Unless it is known, it is Kish's."""
        shares = self.weights / self.weights.sum()
        return round(self.n_observations or 1 / (shares @ shares))

    def take(self, positions: np.ndarray | slice, weights: np.ndarray | None = None) -> "LabeledRows":
        """`weights` take the place of the rows' own, if they have any."""
        if self.sample_weight is None or weights is None:
            weights = None if self.sample_weight is None else self.sample_weight[positions]
        return LabeledRows(self.X.iloc[positions], self.y.iloc[positions], weights)

    def of_classes(self, classes: Any) -> "LabeledRows":
        return self.take(np.flatnonzero(self.y.isin(classes)))

    def mean(self, values: Any) -> float:
        """The weighted mean of one value for each row."""
        return float(np.average(values, weights=self.sample_weight))

    def fit(self, model: Classifier, seed: int, groups: np.ndarray | None = None) -> Any:
        """A copy of the model, fitted on these rows."""
        fitted = seeded(clone(model), seed)
        fit_classifier(fitted, self.X, self.y, self.sample_weight, groups)
        return fitted

    def without(self, identifiers: Collection[str]) -> "LabeledRows":
        """The other columns are marked as features, so that no part of the rows is judged again."""
        X = self.X.drop(columns=list(identifiers))
        return replace(self, X=declare(X, list(X.columns)))

    def kept(self, groups: ColumnLike = None, classes: tuple[Label, ...] | None = None) -> KeptRows:
        """As an evaluation holds them."""
        return KeptRows.of(self.X, self.y, self.sample_weight, classes=classes, groups=groups)

    def resampled(self) -> "LabeledRows":
        """Unweighted rows in which each of these occurs in proportion to its weight, by systematic resampling."""
        if self.sample_weight is None:
            return self
        size = max(len(self), _LEAST_RESAMPLED_ROWS)
        ends = np.round(size * np.cumsum(self.weights) / self.weights.sum()).astype(int)
        positions = np.repeat(np.arange(len(self)), np.diff(ends, prepend=0))
        return LabeledRows(self.X.iloc[positions], self.y.iloc[positions], None)
