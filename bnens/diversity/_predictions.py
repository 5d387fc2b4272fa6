"""What the measures of diversity share: their arguments, those as small integer codes, and counts of the codes."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bnens._basics.arguments import listing
from bnens._basics.docstrings import sharing
from bnens._basics.labels import Label, as_column, factorize, plain, sorted_labels
from bnens._basics.limits import MAX_CLASSES
from bnens.exceptions import DataError

_ENTRIES = """
y_true : array-like of shape (n_rows,)
    The true labels, best of rows that the members did not learn from.
predictions : array-like of shape (n_rows, n_members)
    Each member's predicted labels, as `bnens.members.member_predictions` gives them. Probabilities and right/wrong
    flags are not taken.
base : float, default=2
    The base of the logarithm: 2 gives bits, and `math.e` nats.
classes : array-like of shape (n_classes,), default=None
    The labels along the last axis, such as ``model.classes_``. By default they are those of `y_true`, sorted.
true : array-like of shape (n_rows, n_classes) or (n_classes,)
    The true class probabilities. Each row sums to one.
guessed : array-like of shape (n_rows, n_classes) or (n_classes,)
    The share of the members that vote for each class. Each row sums to one.
"""
_THREE_MEMBERS = """
>>> from bnens import diversity
>>> y = ["a", "a", "b", "b"]
>>> predictions = [["a", "a", "b"], ["a", "b", "a"], ["b", "b", "b"], ["a", "a", "b"]]  # 4 rows, 3 members
"""
_KUNCHEVA_WHITAKER = """
Kuncheva and Whitaker (2003). Measures of diversity in classifier ensembles and their relationship with the
ensemble accuracy. Machine Learning 51.
"""
shared = sharing(_ENTRIES, example_of_three_members=_THREE_MEMBERS, kuncheva_whitaker_2003=_KUNCHEVA_WHITAKER)

# Few enough rows that single precision counts them exactly and the copies stay small.
_CHUNK_ROWS = 8192


class EncodedPredictions:
    """The true and the predicted labels, as positions among all the labels sorted.

    Attributes
    ----------
    truth : (n_rows,)
    predicted : (n_members, n_rows)
    n_labels, n_members, n_rows : int
    """

    def __init__(self, y_true: Any, predictions: Any) -> None:
        truth = as_column(y_true, "y_true")
        members = _member_columns(predictions)
        n_rows = len(members[0]) if members else 0
        if not n_rows or n_rows != len(truth):
            shape = (n_rows, len(members))
            raise DataError(f"predictions must be (n_rows, n_members) for the {len(truth):,} labels, not {shape}.")

        codes = np.empty((1 + len(members), n_rows), dtype=np.int16)
        labels_by_column = []
        for i, column in enumerate((truth, *members)):
            positions, distinct = factorize(column)
            if positions.min() < 0 or len(distinct) > MAX_CLASSES:
                raise DataError("y_true and predictions must hold a class label in every cell, and not a probability.")
            codes[i] = positions
            labels_by_column.append([plain(label) for label in distinct])
        true_labels = set(labels_by_column[0])
        predicted_labels = set().union(*labels_by_column[1:])
        _check_labels(true_labels, predicted_labels)

        shared_code = {label: code for code, label in enumerate(sorted_labels(true_labels | predicted_labels))}
        for i, labels in enumerate(labels_by_column):
            recode = np.array([shared_code[label] for label in labels])
            codes[i] = recode[codes[i]]
        self.truth = codes[0]
        self.predicted = codes[1:]
        self.n_labels = len(shared_code)
        self.n_members, self.n_rows = self.predicted.shape

    @classmethod
    def of(cls, y_true: Any, predictions: Any) -> "EncodedPredictions":
        """Encode the predictions unless they are encoded already, so that many measures can share the work."""
        if isinstance(predictions, EncodedPredictions):
            return predictions
        return cls(y_true, predictions)

    @cached_property
    def vote_shares(self) -> np.ndarray:
        """The share of members for each label: (n_rows, n_labels)."""
        votes = np.zeros((self.n_rows, self.n_labels))
        rows = np.arange(self.n_rows)
        for predicted in self.predicted:
            votes[rows, predicted] += 1
        return votes / self.n_members

    @cached_property
    def share_right(self) -> np.ndarray:
        """The share of members that are right: (n_rows,)."""
        return self.vote_shares[np.arange(self.n_rows), self.truth]

    @cached_property
    def both_right(self) -> np.ndarray:
        """The number of rows on which each two members are both right: (n_members, n_members)."""
        return self.gram_matrix(lambda rows: self.predicted[:, rows] == self.truth[rows])

    def both_predict(self, label: int) -> np.ndarray:
        """The number of rows on which each two members both predict a label: (n_members, n_members)."""
        return self.gram_matrix(lambda rows: self.predicted[:, rows] == label)

    def gram_matrix(self, values: Callable[[slice], np.ndarray]) -> np.ndarray:
        """The dot product over all rows of each two members' values: (n_members, n_members).

        `values` takes a slice of the rows and gives -1, 0 or 1 for each member and row.
        """
        total = np.zeros((self.n_members, self.n_members))
        for start in range(0, self.n_rows, _CHUNK_ROWS):
            chunk = values(slice(start, start + _CHUNK_ROWS)).astype(np.float32)
            total += chunk @ chunk.T
        return total


def _member_columns(predictions: Any) -> list[Any]:
    if hasattr(predictions, "to_pandas"):
        predictions = predictions.to_pandas()
    if isinstance(predictions, pd.DataFrame):
        return [as_column(column, "predictions") for _, column in predictions.items()]
    # As objects, a list's numbers stay numbers beside its strings.
    array = np.array(predictions, dtype=object) if isinstance(predictions, list | tuple) else np.asarray(predictions)
    if array.ndim != 2:
        raise DataError(f"predictions must hold labels, (n_rows, n_members), but its shape is {array.shape}.")
    return list(array.T)


def _check_labels(true: set[Label], predicted: set[Label]) -> None:
    """Refuse predictions that cannot be labels of the same classes."""
    has_fractions = any(isinstance(label, float) and not label.is_integer() for label in predicted - true)
    are_too_many = len(true | predicted) > MAX_CLASSES
    differ_in_type = _label_types(true).isdisjoint(_label_types(predicted))
    share_no_label = len(true) > 1 and true.isdisjoint(predicted)
    if has_fractions or are_too_many or differ_in_type or share_no_label:
        raise DataError(
            f"predictions holds {listing(sorted_labels(predicted), 4)}, "
            f"but y_true holds {listing(sorted_labels(true), 4)}. "
            "Give each member's predicted labels, not right/wrong flags, class numbers or probabilities."
        )


def _label_types(labels: set[Label]) -> set[type]:
    """The types among the labels, with all numbers as one type."""
    return {type(label) if isinstance(label, bool | str) else float for label in labels}


def mean_of_pairs(matrix: np.ndarray) -> float:
    """The mean over distinct pairs; for a lone member, its value with itself."""
    if len(matrix) == 1:
        return float(matrix[0, 0])
    return float(matrix[np.triu_indices(len(matrix), 1)].mean())


def association(numerator: np.ndarray, denominator: np.ndarray, are_identical: np.ndarray) -> np.ndarray:
    """A ratio for each pair of members. Where it is 0/0 it is 1 for identical members, and 0 for others."""
    return np.divide(numerator, denominator, out=are_identical.astype(np.float64), where=denominator != 0)
