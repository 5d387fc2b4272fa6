"""A user's table, labels and weights, in the form from which folds are taken."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from bnens._basics.arguments import Classifier, ColumnLike, TableLike, listing
from bnens._basics.labels import Label, as_column, factorize, plain
from bnens._core.data.columns import holds_numbers
from bnens._core.data.dataset import UNLABELED, Dataset, check_weights, without_minus_one
from bnens._core.data.identifiers import without_identifiers
from bnens._core.data.table import Table, as_frame, declare
from bnens._core.data.weights import evidence
from bnens._estimators.base import TableClassifier, has_own_fit
from bnens._estimators.preparing import named_columns
from bnens._estimators.training import read_labeled
from bnens.evaluation._intervals import Observations
from bnens.exceptions import DataError


@dataclass(frozen=True, eq=False)
class KeptRows:
    """The rows of weight above zero. `is_kept` has an entry for each row of the table as it was given."""

    X: Any
    labeled: Dataset
    is_kept: np.ndarray

    @classmethod
    def of(
        cls,
        X: TableLike,
        y: ColumnLike,
        sample_weight: ColumnLike = None,
        *,
        classes: tuple[Label, ...] | None = None,
        groups: ColumnLike = None,
        unlabeled: bool = False,
    ) -> "KeptRows":
        """`classes` are those of the model that is to be tested on these rows.

        With `unlabeled`, rows may lack a label. They can train a model, but are not kept among the rows of a test.
        """
        if classes is not None:
            if unlabeled and np.ndim(y) == 1:
                y = without_minus_one(y, classes)
                has_label = np.asarray(pd.notna(as_column(y, "y")))
                if not has_label.any():
                    raise DataError("No test row has a label, so none can be scored. Give labeled rows.")
                sample_weight = check_weights(sample_weight, len(has_label)) * has_label
            _check_labels(y, sample_weight, classes)
        labeled = read_labeled(X, y, sample_weight, classes=classes, groups=groups, unlabeled=unlabeled)
        X = _indexable(X)
        is_kept = check_weights(sample_weight, X.shape[0]) > 0
        if not is_kept.all():
            X = _take_rows(X, np.flatnonzero(is_kept))
        return cls(X, labeled, is_kept)

    def __len__(self) -> int:
        return len(self.labeled.labels)

    @property
    def y(self) -> np.ndarray:
        return self.labeled.labels_for_fit()

    @property
    def is_labeled(self) -> np.ndarray:
        return self.labeled.labels != UNLABELED

    def classes_among(self, rows: np.ndarray) -> list[Label]:
        return [self.labeled.classes[code] for code in pd.unique(self.labeled.labels[rows]) if code != UNLABELED]

    @property
    def class_totals(self) -> np.ndarray:
        return np.bincount(self.labeled.labels, self.labeled.weights, len(self.labeled.classes))

    def seen_shares(self, weight_kind: str) -> np.ndarray:
        """The classes' shares of the evidence, which class weights do not change. They tell which is the rarer."""
        labeled = self.labeled
        weights = evidence(labeled.weighting(weight_kind), labeled.labels, labeled.weights)
        totals = np.bincount(labeled.labels[self.is_labeled], weights[self.is_labeled], len(labeled.classes))
        return totals / totals.sum()

    def table(self, rows: np.ndarray) -> Any:
        return _take_rows(self.X, rows)

    def training_table(self, rows: np.ndarray, model: Classifier) -> Any:
        """As `table`, with a mark on the columns that the whole table showed to be no identifiers."""
        X, features = self.table(rows), self.labeled.table.declared
        if isinstance(model, TableClassifier) and not has_own_fit(model):
            return replace(Table.of(X), declared=features)
        return declare(X, features) if isinstance(X, pd.DataFrame) else X

    def observations(self, weight_kind: str) -> Observations:
        """A group is one observation, and so are the copies of a row."""
        labeled = self.labeled
        groups, weighting = labeled.fold_groups(weight_kind), labeled.weighting(weight_kind)
        codes = None if groups is None else pd.factorize(groups)[0]
        return Observations(labeled.labels, labeled.weights, codes, weighting is not None and weighting.are_frequencies)

    def grouped(self, groups: np.ndarray) -> "KeptRows":
        return replace(self, labeled=replace(self.labeled, groups=groups))

    def without_identifiers(self, models: Iterable[Classifier], weight_kind: str) -> tuple["KeptRows", dict[str, str]]:
        """The rows without their identifiers and counters, and the reason for each. A model may ask to keep one.

        They are judged on the whole table: in a fold a counter has gaps, and a key has fewer rows. Text stays in X, as
        a pipeline may make features of it, and none of its values is on both sides of a split.
        """
        table = self.labeled.table
        asked = {name for model in models if hasattr(model, "get_params") for name in named_columns(model, table)}
        labeled, reasons = without_identifiers(self.labeled, asked, weight_kind)
        numeric = [name for name in reasons if holds_numbers(table.columns[table.names.index(name)])]
        features = frozenset(table.names).difference(reasons)
        labeled = replace(labeled, table=replace(labeled.table, declared=features))
        return replace(self.with_constant(numeric), labeled=labeled), reasons

    def with_constant(self, names: Collection[str]) -> "KeptRows":
        """With one value in these columns of X. A model may ask for them by name, or take no missing values."""
        if not names:
            return self
        table = self.labeled.table
        X = self.X.copy()
        for position in map(table.names.index, names):
            first = int(np.argmax(pd.notna(table.columns[position][:])))
            if isinstance(X, pd.DataFrame):
                X.isetitem(position, X.iloc[:, position].array.take(np.full(len(X), first)))
            else:
                X[:, position] = X[first, position]
        return replace(self, X=X)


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
