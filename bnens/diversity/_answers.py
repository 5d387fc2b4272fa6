"""Labels and members' predictions as small integer codes, and the tallies that the measures share."""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bnens._basics.arguments import listing
from bnens._basics.labels import Label, as_column, factorize, plain, sorted_labels
from bnens._basics.limits import MAX_CLASSES
from bnens.exceptions import DataError

# Rows at a time: few enough that single precision counts them exactly and the copies stay small.
_ROWS = 8192


class Answers:
    """`truth` (n_rows,) and `given` (n_members, n_rows), both indexing the sorted labels."""

    def __init__(self, y_true: Any, predictions: Any) -> None:
        truth, columns = as_column(y_true, "y_true"), _columns(predictions)
        if not len(truth) or not columns or len(columns[0]) != len(truth):
            shape = (len(columns[0]) if columns else 0, len(columns))
            raise DataError(f"predictions must be (n_rows, n_members) for the {len(truth):,} labels, not {shape}.")
        codes, found = np.empty((1 + len(columns), len(truth)), dtype=np.int16), []
        for out, column in zip(codes, (truth, *columns), strict=True):
            positions, distinct = factorize(column)
            if positions.min() < 0 or len(distinct) > MAX_CLASSES:
                raise DataError("y_true and predictions must hold a class label in every cell, and not a probability.")
            out[:] = positions
            found.append([plain(label) for label in distinct])
        _check_labels(set(found[0]), set().union(*found[1:]))
        labels = {label: code for code, label in enumerate(sorted_labels(set().union(*found)))}
        for out, own in zip(codes, found, strict=True):
            out[:] = np.array([labels[label] for label in own])[out]
        self.truth, self.given, self.n_labels = codes[0], codes[1:], len(labels)
        self.n_members, self.n_rows = self.given.shape

    @classmethod
    def of(cls, y_true: Any, predictions: Any) -> "Answers":
        """`summary` encodes once, and hands the result to each measure as its predictions."""
        return predictions if isinstance(predictions, Answers) else cls(y_true, predictions)

    @cached_property
    def votes(self) -> np.ndarray:
        """The share of members for each label: (n_rows, n_labels)."""
        votes, rows = np.zeros((self.n_rows, self.n_labels)), np.arange(self.n_rows)
        for given in self.given:
            votes[rows, given] += 1
        return votes / self.n_members

    @cached_property
    def right(self) -> np.ndarray:
        """The share of members that are right: (n_rows,)."""
        return self.votes[np.arange(self.n_rows), self.truth]

    @cached_property
    def both_right(self) -> np.ndarray:
        """The number of rows on which each two members are both right: (n_members, n_members)."""
        return self.products(lambda rows: self.given[:, rows] == self.truth[rows])

    def products(self, values: Callable[[slice], np.ndarray]) -> np.ndarray:
        """The sum over rows of each two members' `values` (n_members, some rows), which are -1, 0 or 1, multiplied."""
        total = np.zeros((self.n_members, self.n_members))
        for rows in self._chunks():
            chunk = values(rows).astype(np.float32)
            total += chunk @ chunk.T
        return total

    def _chunks(self) -> Iterator[slice]:
        return (slice(start, start + _ROWS) for start in range(0, self.n_rows, _ROWS))


def _columns(predictions: Any) -> list[Any]:
    if hasattr(predictions, "to_pandas"):
        predictions = predictions.to_pandas()
    if isinstance(predictions, pd.DataFrame):
        return [as_column(column, "predictions") for _, column in predictions.items()]
    array = np.array(predictions, dtype=object) if isinstance(predictions, list | tuple) else np.asarray(predictions)
    if array.ndim != 2:
        raise DataError(f"predictions must hold labels, (n_rows, n_members), but its shape is {array.shape}.")
    return list(array.T)


def _check_labels(true: set[Label], predicted: set[Label]) -> None:
    def kinds(labels: set[Label]) -> set[type]:
        return {type(label) if isinstance(label, bool | str) else float for label in labels}

    fractions = any(isinstance(label, float) and not label.is_integer() for label in predicted - true)
    if (
        fractions
        or len(true | predicted) > MAX_CLASSES
        or not kinds(true) & kinds(predicted)
        or (len(true) > 1 and not true & predicted)
    ):
        raise DataError(
            f"predictions holds {listing(sorted_labels(predicted), 4)}, "
            f"but y_true holds {listing(sorted_labels(true), 4)}. "
            "Give each member's predicted labels, not right/wrong flags, class numbers or probabilities."
        )


def mean_of_pairs(matrix: np.ndarray) -> float:
    """The mean over distinct pairs; for a lone member, its value with itself."""
    return float(matrix[np.triu_indices(len(matrix), 1)].mean() if len(matrix) > 1 else matrix[0, 0])


def ratio(above: np.ndarray, below: np.ndarray, identical: np.ndarray) -> np.ndarray:
    """An association of each pair. Where it is 0/0 it is 1 for `identical` members, and 0 for others."""
    return np.divide(above, below, out=identical.astype(np.float64), where=below != 0)
