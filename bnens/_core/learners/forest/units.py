"""What a leave-one-out score leaves out at one time."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from bnens._core.data.encoding import Batch
from bnens._core.data.weights import Weighting, independent_weights


class Units(NamedTuple):
    """What is left out at one time: a group of rows, a row, or one of the observations that a frequency counts.

    Attributes
    ----------
    labels, weights : (n_rows,)
    removed : (n_rows,), the weight that leaving a row out takes away
    starts : (n_units + 1,), the first row of each unit, and then the number of rows
    """

    labels: np.ndarray
    weights: np.ndarray
    removed: np.ndarray
    starts: np.ndarray

    @classmethod
    def of(cls, batch: Batch, are_frequencies: bool) -> "Units":
        """The rows of a group must be neighbors, as `unit_order` makes them."""
        if batch.groups is None:
            removed = np.minimum(batch.weights, 1.0) if are_frequencies else batch.weights
            return cls(batch.labels, batch.weights, removed, np.arange(len(batch) + 1))
        changes = np.flatnonzero(batch.groups[1:] != batch.groups[:-1]) + 1
        return cls(batch.labels, batch.weights, batch.weights, np.concatenate([[0], changes, [len(batch)]]))

    def independent(self, weights: np.ndarray) -> np.ndarray:
        """The `weights` (n_rows,), less the evidence that the rows of a group only repeat."""
        has_groups = len(self.starts) <= len(weights)
        return independent_weights(self.labels, weights, self._unit_of_rows() if has_groups else None)

    def _unit_of_rows(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.starts) - 1), np.diff(self.starts))

    def class_totals(self, n_classes: int, n_scored: int) -> np.ndarray:
        """(n_classes, n_scored): the weight of each class, without the unit of each of the first rows."""
        unit_of = self._unit_of_rows()
        n_units = unit_of[n_scored - 1] + 1
        rows = slice(self.starts[n_units])
        own = np.bincount(self.labels[rows] * n_units + unit_of[rows], self.removed[rows], n_classes * n_units)
        totals = np.bincount(self.labels, self.weights, n_classes)
        return totals[:, None] - own.reshape(n_classes, n_units).take(unit_of[:n_scored], axis=1)


def has_frequencies(weighting: Weighting | None) -> bool:
    """Otherwise a weight is an importance, or a bootstrap's copies of a row, which must not predict each other."""
    return weighting is not None and weighting.are_frequencies


def unit_order(batch: Batch, random: np.random.Generator) -> np.ndarray:
    """The rows in a random order in which those of a group are neighbors."""
    if batch.groups is None:
        return random.permutation(len(batch))
    groups, distinct = pd.factorize(batch.groups)
    return np.argsort(random.permutation(len(distinct))[groups], kind="stable")
