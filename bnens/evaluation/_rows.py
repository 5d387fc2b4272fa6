"""A user's table, labels and weights, in the form from which folds are taken."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from bnens._basics.arguments import listing
from bnens._basics.labels import Label, as_column, factorize, label_array, plain
from bnens._basics.types import ColumnLike, TableLike
from bnens._core.data.table import as_frame
from bnens._core.data.targets import LabeledTable, check_weights
from bnens._core.data.weights import evidence
from bnens._estimators.training import read_labeled
from bnens.exceptions import DataError


@dataclass(frozen=True, eq=False)
class KeptRows:
    """The rows of weight above zero. `is_kept` has an entry for each row of the table as it was given."""

    X: Any
    labeled: LabeledTable
    is_kept: np.ndarray
    is_weighted: bool

    @classmethod
    def of(
        cls, X: TableLike, y: ColumnLike, sample_weight: ColumnLike = None, *, classes: tuple[Label, ...] | None = None
    ) -> "KeptRows":
        """`classes` are those of the model that is to be tested on these rows."""
        if classes is not None:
            _check_labels(y, sample_weight, classes)
        labeled = read_labeled(X, y, sample_weight, classes=classes)
        X = _indexable(X)
        is_kept = check_weights(sample_weight, X.shape[0]) > 0
        if not is_kept.all():
            X = _take_rows(X, np.flatnonzero(is_kept))
        return cls(X, labeled, is_kept, sample_weight is not None)

    def __len__(self) -> int:
        return len(self.labeled.labels)

    @property
    def y(self) -> np.ndarray:
        return label_array(self.labeled.classes)[self.labeled.labels]

    @property
    def class_totals(self) -> np.ndarray:
        return np.bincount(self.labeled.labels, self.labeled.weights, len(self.labeled.classes))

    def seen_shares(self, weight_kind: str) -> np.ndarray:
        """The classes' shares of the evidence, which class weights do not change. They tell which is the rarer."""
        labeled = self.labeled
        weights = evidence(labeled.weighting(weight_kind), labeled.labels, labeled.weights)
        return np.bincount(labeled.labels, weights, len(labeled.classes)) / weights.sum()

    def table(self, rows: np.ndarray) -> Any:
        return _take_rows(self.X, rows)

    def are_frequencies(self, weight_kind: str) -> bool:
        weighting = self.labeled.weighting(weight_kind)
        return weighting is not None and weighting.are_frequencies


def _check_labels(y: ColumnLike, sample_weight: ColumnLike, classes: tuple[Label, ...]) -> None:
    if y is None or len(getattr(y, "shape", ())) > 1:
        return  # `read_labeled` deals with these
    column = as_column(y, "y")
    _, found = factorize(column[check_weights(sample_weight, len(column)) > 0])
    unknown = [plain(label) for label in found if plain(label) not in classes]
    if unknown:
        raise DataError(
            f"The test rows have the labels {listing(unknown)}, but the training rows had only {listing(classes)}. "
            "Spell the labels as in training, or leave those rows out."
        )


def _indexable(X: TableLike) -> Any:
    """The table in a form from which `_take_rows` can pick."""
    if sparse.issparse(X):
        return X.tocsr()
    X = as_frame(X)
    if isinstance(X, pd.DataFrame):
        return X
    if isinstance(X, list | tuple):
        return np.array(X, dtype=object)
    return np.asanyarray(X)


def _take_rows(X: TableLike, rows: np.ndarray) -> Any:
    return X.iloc[rows] if isinstance(X, pd.DataFrame) else X[rows]
