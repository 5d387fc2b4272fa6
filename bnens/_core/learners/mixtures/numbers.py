"""Binned columns read as numbers again: each bin stands for a *standard value*, with mean zero and variance one.

The bins are fine, so little is lost, and no outlier lies further out than the last bin.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.special import ndtri

from bnens._core.data.columns import Column
from bnens._core.data.encoding import Batch, Encoded
from bnens._core.data.schema import Schema
from bnens._core.families.gaussian.moments import measure

# A number more skewed than this is replaced by its normal scores, so that its tail does not decide a slope.
_MOST_SKEWNESS = 2.0
_FARTHEST = 30.0
_FILLING_ROUNDS = 4


def standard_values(column: Column, codes: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """A value for each bin, with mean zero and variance one over these rows."""
    cuts = column.cuts
    counts = np.bincount(codes, weights, len(cuts) + 1)[: len(cuts) + 1]
    proportions = (counts + 1e-9) / (counts + 1e-9).sum()

    def standardized(values: np.ndarray) -> np.ndarray:
        centered = values / max(np.abs(values).max(), 1e-300)
        centered -= proportions @ centered
        return centered / max(np.sqrt(proportions @ centered**2), 1e-9)

    scores = standardized(ndtri(np.clip(np.cumsum(proportions) - proportions / 2, 1e-4, 1 - 1e-4)))
    if len(cuts) < 2 or not np.isfinite(cuts).all():
        return scores
    # Half of each cut, so that the sum of two is a bin's middle and cannot overflow.
    halves = np.divide(cuts, 2)
    # The outer bins have no middle, and are taken to be as wide as their neighbors.
    middles = standardized(
        np.array([3 * halves[0] - halves[1], *(halves[1:] + halves[:-1]), 3 * halves[-1] - halves[-2]])
    )
    return middles if abs(proportions @ middles**3) <= _MOST_SKEWNESS else scores


@dataclass(frozen=True, eq=False)
class Numbers:
    """Some binned columns, by their `positions` in a discrete schema, and the standard `values` of their bins."""

    positions: tuple[int, ...]
    values: tuple[np.ndarray, ...]

    @classmethod
    def of(cls, schema: Schema, batch: Batch, excluded: Sequence[int]) -> "Numbers":
        """The binned columns that are not `excluded`. Whole numbers that look like codes may be measurements too."""
        columns = {
            position: column
            for position, column in enumerate(schema.columns)
            if column.cuts and position not in excluded
        }
        values = (standard_values(own, batch.encoded.codes[j], batch.weights) for j, own in columns.items())
        # A bin that these rows lack could lie any distance out.
        return cls(tuple(columns), tuple(np.clip(own, -_FARTHEST, _FARTHEST) for own in values))

    def take(self, chosen: np.ndarray) -> "Numbers":
        return Numbers(tuple(self.positions[i] for i in chosen), tuple(self.values[i] for i in chosen))

    def read(self, encoded: Encoded) -> np.ndarray:
        """(n_rows, n_numbers), with NaN for a missing or unobserved value, whose codes follow the bins'."""
        positions, starts, n_bins, values = self._lookup
        return values.take(np.minimum(encoded.codes.take(positions, axis=0).T, n_bins) + starts)

    @cached_property
    def _lookup(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """Each number's position, start and number of bins, and then all their values, with a NaN after each one's."""
        n_bins = np.array([len(own) for own in self.values], np.intp)
        values = np.concatenate([[], *(np.append(own, np.nan) for own in self.values)])
        return np.array(self.positions, np.intp), np.cumsum(n_bins + 1) - n_bins - 1, n_bins, values


def sums_by(groups: np.ndarray, weights: np.ndarray, values: np.ndarray, n_groups: int) -> np.ndarray:
    """The weighted sum of the rows of `values` in each group: (n_groups, n_numbers)."""
    return sparse.csc_array((weights, groups, np.arange(len(groups) + 1)), (n_groups, len(groups))) @ values


def relevances(values: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """For each number, the information that a normal distribution in each class gives, in nats a row."""
    is_known, n_classes = ~np.isnan(values), labels.max() + 1
    values = np.where(is_known, values, 0.0)
    count, total, squares = (sums_by(labels, weights, own, n_classes) for own in (1.0 * is_known, values, values**2))

    def scatter(count: np.ndarray, total: np.ndarray, squares: np.ndarray) -> np.ndarray:
        return np.maximum(squares - total**2 / np.maximum(count, 1e-9), 0.0)

    overall = (scatter(count.sum(axis=0), total.sum(axis=0), squares.sum(axis=0)) + 1e-9) / (count.sum(axis=0) + 1e-9)
    # One row's worth of the overall variance keeps a class with a single row from seeming certain.
    ratios = (scatter(count, total, squares) / overall + 1) / (count + 1)
    information = -(count * np.log(ratios)).sum(axis=0) / (2 * weights.sum())
    return np.where(overall > 1e-6, np.maximum(information, 0.0), 0.0)


def filled(values: np.ndarray, labels: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Training rows with a draw for each missing value, given the row's class and its other values.

    This is stochastic EM for a normal distribution in each class, whose covariance is drawn toward the pooled one.
    """
    is_missing, size = np.isnan(values), values.shape[1]
    if not is_missing.any():
        return values
    values = np.where(is_missing, random.standard_normal(values.shape), values)
    for _ in range(_FILLING_ROUNDS):
        counts, means, scatters = measure(values.T, labels, np.ones(len(labels)), labels.max() + 1).arrays()
        pooled = (scatters.sum(axis=0) + np.eye(size)) / (len(values) + 1)
        precisions = np.linalg.inv((scatters + size * pooled) / (counts + size)[:, None, None])
        residuals = values - means[labels]
        for j in np.flatnonzero(is_missing.any(axis=0)):
            rows = np.flatnonzero(is_missing[:, j])
            lines = precisions[labels[rows], j]
            to_mean = -(residuals[rows] * lines).sum(axis=1) / lines[:, j]
            residuals[rows, j] += random.normal(to_mean, lines[:, j] ** -0.5)
        values = np.where(is_missing, means[labels] + residuals, values)
    return values
