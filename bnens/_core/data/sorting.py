"""Sorting a long column class by class. NumPy sorts values several times as fast as it finds their order."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

# Floats add whole numbers exactly up to this sum.
_LARGEST_EXACT_SUM = 2.0**53


@dataclass(frozen=True, eq=False)
class CutRows:
    """The `labels` and `weights` (n_rows,) from which cuts are learned, and what every column needs to know of them."""

    labels: np.ndarray
    weights: np.ndarray

    @cached_property
    def n_classes(self) -> int:
        return int(self.labels.max()) + 1

    @cached_property
    def weigh_one(self) -> bool:
        return bool((self.weights == 1).all())

    @cached_property
    def add_exactly(self) -> bool:
        """Whether sums of the weights are the same in any order."""
        if self.weigh_one:
            return True
        return bool((self.weights == np.floor(self.weights)).all() and self.weights.sum() < _LARGEST_EXACT_SUM)

    @cached_property
    def by_class(self) -> tuple[np.ndarray, np.ndarray]:
        """The labeled rows, class after class, and (n_classes + 1,) the places between which each class lies."""
        groups = (self.labels + 1).astype(np.min_scalar_type(self.n_classes))  # unlabeled rows come first
        ends = np.cumsum(np.bincount(groups))
        return np.argsort(groups, kind="stable")[ends[0] :], ends - ends[0]


class SortedByClass:
    """A column's labeled values, for weights that add exactly. A *position* is an index of `values`.

    Attributes
    ----------
    values : class after class, and increasing within each class, with NaN last
    cumulative : the weight before each position; empty if every row weighs one, as that is then the position itself
    present : (2, n_classes), the first position of each class, and the one past its last number
    """

    def __init__(self, values: np.ndarray, rows: CutRows) -> None:
        order, self._class_edges = rows.by_class
        self.values = values.take(order)
        self.cumulative = np.zeros(0 if rows.weigh_one else len(order) + 1)
        self.present = np.array([self._class_edges[:-1], self._class_edges[1:]])
        for k, (first, stop) in enumerate(pairwise(self._class_edges)):
            own = self.values[first:stop]
            if rows.weigh_one:
                own.sort()
            else:
                own_order = _argsort(own)
                own[:] = own[own_order]
                own_rows = order[first:stop][own_order]
                self.cumulative[first + 1 : stop + 1] = self.cumulative[first] + np.cumsum(rows.weights[own_rows])
            self.present[1, k] = first + own.searchsorted(np.nan)

    def weight(self, firsts: np.ndarray, stops: np.ndarray) -> np.ndarray:
        """The weight from each first position to before its stop."""
        if len(self.cumulative):
            return self.cumulative[stops] - self.cumulative[firsts]
        return (stops - firsts).astype(np.float64)

    def merge(self, firsts: np.ndarray, stops: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The values, labels and weights from each first position to before its stop, sorted by value.

        The last axis of `firsts` and `stops` is the class.
        """
        lengths = (stops - firsts).ravel()
        positions = np.arange(lengths.sum()) + np.repeat(stops.ravel() - np.cumsum(lengths), lengths)
        labels = np.repeat(np.arange(len(lengths), dtype=np.int32) % firsts.shape[-1], lengths)
        order = np.argsort(self.values[positions])
        positions = positions[order]
        return self.values[positions], labels[order], self.weight(positions, positions + 1)


def _argsort(values: np.ndarray) -> np.ndarray:
    """`np.argsort`, which a single NaN would slow down severalfold."""
    is_missing = np.isnan(values)
    present = np.flatnonzero(~is_missing)
    return np.concatenate([present[np.argsort(values[present])], np.flatnonzero(is_missing)])
