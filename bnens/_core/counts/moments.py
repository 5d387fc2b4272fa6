"""Sufficient statistics of Gaussian features, kept centered so that large values lose no precision."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from operator import add

import numpy as np

from bnens._basics.kernel import kernel


@dataclass(frozen=True)
class Moments:
    """The `weight` (n_contexts,), `mean` (n_contexts, d) and centered `scatter` (n_contexts, d, d) in each context.

    A context is a class, together with a state of each of some discrete features. The class changes slowest.
    """

    weight: np.ndarray
    mean: np.ndarray
    scatter: np.ndarray

    @classmethod
    def zeros(cls, n_contexts: int, size: int) -> "Moments":
        return cls(np.zeros(n_contexts), np.zeros((n_contexts, size)), np.zeros((n_contexts, size, size)))

    def __add__(self, other: "Moments") -> "Moments":
        weight = self.weight + other.weight
        share = np.divide(other.weight, weight, out=np.zeros_like(weight), where=weight > 0)
        gap = other.mean - self.mean
        between = (self.weight * share)[:, None, None] * gap[:, :, None] * gap[:, None, :]
        return Moments(weight, self.mean + share[:, None] * gap, self.scatter + other.scatter + between)

    def scaled(self, factors: np.ndarray) -> "Moments":
        """With each class's weights multiplied by its entry of `factors` (n_classes,)."""
        factors = np.repeat(factors, len(self.weight) // len(factors))
        return Moments(self.weight * factors, self.mean, self.scatter * factors[:, None, None])

    def select(self, positions: Sequence[int]) -> "Moments":
        """The variables at these positions, in that order."""
        index = list(positions)
        return Moments(self.weight, self.mean[:, index], self.scatter[:, index][:, :, index])

    def pooled(self) -> "Moments":
        """All contexts as one."""
        return self.regrouped(self.weight.shape, [])

    def shared_by(self, n_contexts: int) -> "Moments":
        """One context's rows, split evenly among several."""
        copies = np.zeros(n_contexts, dtype=np.intp)
        return Moments(self.weight[copies] / n_contexts, self.mean[copies], self.scatter[copies] / n_contexts)

    def regrouped(self, shape: Sequence[int], axes: Sequence[int]) -> "Moments":
        """Of contexts that form a table of `shape`, keep these `axes` in this order, and pool over the others."""
        others = [axis for axis in range(len(shape)) if axis not in axes]
        contexts = np.arange(len(self.weight)).reshape(shape).transpose(*others, *axes)
        slices = contexts.reshape(-1, math.prod(shape[axis] for axis in axes))
        return reduce(add, (Moments(self.weight[part], self.mean[part], self.scatter[part]) for part in slices))


def measure(values: np.ndarray, labels: np.ndarray, weights: np.ndarray, n_contexts: int) -> Moments:
    """The moments of `values` (d, n_rows) over the rows where all are present. `labels` has each row's context."""
    moments = Moments.zeros(n_contexts, len(values))
    if len(values) == 1:
        _accumulate_one(values[0], labels, weights, moments.weight, moments.mean[:, 0], moments.scatter[:, 0, 0])
    else:
        _accumulate(np.ascontiguousarray(values.T), labels, weights, moments.weight, moments.mean, moments.scatter)
    return moments


@kernel
def _accumulate(
    rows: np.ndarray, labels: np.ndarray, weights: np.ndarray, weight: np.ndarray, mean: np.ndarray, scatter: np.ndarray
) -> None:
    """West's weighted update. `rows` is (n_rows, d), each row contiguous."""
    size = rows.shape[1]
    gap = np.empty(size)
    for row in range(len(rows)):
        label, complete = labels[row], weights[row] > 0
        for i in range(size):
            gap[i] = rows[row, i] - mean[label, i]
            complete &= not np.isnan(gap[i])
        if not complete:
            continue
        share = weights[row] / (weight[label] + weights[row])
        for i in range(size):
            mean[label, i] += share * gap[i]
            for j in range(size):
                scatter[label, i, j] += weight[label] * share * gap[i] * gap[j]
        weight[label] += weights[row]


@kernel
def _accumulate_one(
    values: np.ndarray,
    labels: np.ndarray,
    weights: np.ndarray,
    weight: np.ndarray,
    mean: np.ndarray,
    scatter: np.ndarray,
) -> None:
    """Two passes, with no division. Sums start from a value of the class, so a constant's scatter is zero."""
    origin, sums = np.full(len(weight), np.nan), np.zeros(len(weight))
    for row in range(len(values)):
        label = np.uint32(labels[row])
        if weights[row] > 0 and not np.isnan(values[row]):
            if np.isnan(origin[label]):
                origin[label] = values[row]
            weight[label] += weights[row]
            sums[label] += weights[row] * (values[row] - origin[label])
    for k in range(len(weight)):
        mean[k] = origin[k] + sums[k] / weight[k] if weight[k] > 0 else 0.0
    for row in range(len(values)):
        label = np.uint32(labels[row])
        if not np.isnan(values[row]):
            scatter[label] += weights[row] * (values[row] - mean[label]) ** 2
