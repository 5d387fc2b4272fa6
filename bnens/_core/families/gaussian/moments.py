"""The sufficient statistics of Gaussian features, and the information measures that follow from them, in nats."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from operator import add

import numpy as np

from bnens._basics.kernel import kernel
from bnens._core.counts.counts import Scope, context_shape, split_by_states
from bnens._core.data.schema import Schema

# The least share of a variance that counts as unexplained, so that copies of a column have finite information.
_FLOOR = 1e-9


@dataclass(frozen=True)
class Moments:
    """The `weight` (n_contexts,), `mean` (n_contexts, d) and `scatter` (n_contexts, d, d) of d features.

    A context is a class, together with a state of each of some discrete features. The class changes slowest. The
    scatter is the weighted sum of (x - mean)(x - mean)', which loses no digits if the values are large.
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

    def narrowed(self, schema: Schema, held: Scope, wanted: Scope) -> "Moments":
        """From these moments of the features `held`, those of the ones `wanted`, in that order and on the same rows."""
        held_discrete, held_gaussian = split_by_states(schema, held)
        discrete, gaussian = split_by_states(schema, wanted)
        moments = self
        if discrete != held_discrete:
            axes = [0, *(1 + held_discrete.index(name) for name in discrete)]
            moments = self.regrouped(context_shape(schema, held), axes)
        index = [held_gaussian.index(name) for name in gaussian]
        return Moments(moments.weight, moments.mean[:, index], moments.scatter[:, index][:, :, index])

    def arrays(self) -> tuple[np.ndarray, ...]:
        return self.weight, self.mean, self.scatter

    def is_sound(self) -> bool:
        return bool((self.weight >= 0).all() and (self.scatter.diagonal(axis1=1, axis2=2) >= 0).all())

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
    """Add each complete row of `rows` (n_rows, d) to its context's moments, by West's weighted update.

    With gap = row - mean and share = the row's weight over the new total, the mean gains share * gap, and the scatter
    gains the old total times share * gap gap'.
    """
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
    """The moments of one feature: its means in a first pass, and the squares around them in a second.

    The sums are of the distance from each context's first value, so that a constant's scatter is exactly zero.
    """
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


# Information


def gaussian_relevance(moments: Moments) -> float:
    """Half the log of one feature's overall variance against its variances within the classes."""
    weight, scatter = moments.weight.sum(), moments.pooled().scatter[0, 0, 0]
    if scatter == 0:
        return 0.0
    # One row's worth of the overall variance keeps a class with a single row from seeming certain.
    ratios = (moments.scatter[:, 0, 0] * weight / scatter + 1) / (moments.weight + 1)
    return float(-(moments.weight * np.log(ratios)).sum() / (2 * weight))


def gaussian_information(moments: Moments) -> float:
    """-log(1 - r^2) / 2, for the partial correlation r of the last two variables, averaged over the contexts."""
    scatter = moments.scatter
    if scatter.shape[1] > 2:  # what regressing on the others leaves
        others, across = scatter[:, :-2, :-2], scatter[:, :-2, -2:]
        scatter = scatter[:, -2:, -2:] - across.transpose(0, 2, 1) @ np.linalg.pinv(others, hermitian=True) @ across
    spreads = scatter[:, 0, 0] * scatter[:, 1, 1]
    explained = np.divide(scatter[:, 0, 1] ** 2, spreads, out=np.zeros_like(spreads), where=spreads > 0)
    information = -np.log(np.maximum(1 - explained, _FLOOR)) / 2
    return float(np.average(information, weights=moments.weight)) if moments.weight.any() else 0.0


def switch_information(moments: Moments, shape: Sequence[int], axis: int) -> float:
    """The information between one `axis` of the contexts and the last variable, given the other axes and variables.

    It is half the mean log ratio of the variable's residual variances, without that axis and with it.
    """
    others = [other for other in range(len(shape)) if other != axis]
    coarse, fine = moments.regrouped(shape, others), moments.regrouped(shape, [*others, axis])
    if not fine.weight.any():
        return 0.0
    coarse_squares, coarse_freedom = (np.repeat(part, shape[axis]) for part in _residual_squares(coarse))
    squares, freedom = _residual_squares(fine)
    varies = (coarse_squares > 0) & (coarse_freedom > 0)
    in_coarse_variances = squares[varies] * coarse_freedom[varies] / coarse_squares[varies]
    # One row's worth of the coarse variance keeps a state with a row or two from seeming certain.
    ratios = (in_coarse_variances + 1) / (freedom[varies] + 1)
    return max(0.0, float(-(fine.weight[varies] * np.log(ratios)).sum() / (2 * fine.weight.sum())))


def _residual_squares(moments: Moments) -> tuple[np.ndarray, np.ndarray]:
    """What regressing the last variable on the others leaves in each context, and its degrees of freedom."""
    scatter = moments.scatter
    squares = scatter[:, -1, -1]
    if scatter.shape[1] > 1:
        spread = np.sqrt(np.diagonal(scatter, axis1=1, axis2=2))
        spread = np.where(spread > 0, spread, 1.0)
        correlation = scatter / (spread[:, :, None] * spread[:, None, :])
        inverse, across = np.linalg.pinv(correlation[:, :-1, :-1], hermitian=True), correlation[:, :-1, -1]
        squares = squares * np.maximum(1 - np.einsum("ki,kij,kj->k", across, inverse, across), _FLOOR)
    return squares, np.maximum(moments.weight - scatter.shape[1], 0)


def pair_information_of_moments(schema: Schema, moments: Moments, features: Scope, *, given_class: bool) -> float:
    """The information between the last two `features` given the others. One of the two at least is Gaussian."""
    discrete, _ = split_by_states(schema, features)
    shape = context_shape(schema, features)
    if not given_class:
        moments = moments.regrouped(shape, range(1, len(shape)))
        shape = (1, *shape[1:])
    if discrete and discrete[-1] in features[-2:]:
        return switch_information(moments, shape, len(shape) - 1)
    return gaussian_information(moments)


def gaussian_interaction(scatter: np.ndarray) -> float:
    """I(a; b | c) - I(a; b) from the scatter (3, 3), written with determinants so that it is symmetric in the three."""
    spread = np.sqrt(np.diag(scatter))
    if not spread.all():
        return 0.0
    correlation = scatter / np.outer(spread, spread)
    if np.linalg.eigvalsh(correlation)[0] < _FLOOR:
        correlation = (correlation + _FLOOR * np.eye(3)) / (1 + _FLOOR)
    pairs = np.log1p(-(correlation[np.triu_indices(3, 1)] ** 2)).sum()
    return float(pairs - np.linalg.slogdet(correlation)[1]) / 2
