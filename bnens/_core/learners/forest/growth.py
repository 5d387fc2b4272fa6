"""Growing one network by its exact leave-one-out Brier score.

Every row of the sample is counted, and its first rows are scored. Scoring takes memory and time for each class and
row, so with many classes only some rows are scored, while the tables still rest on all of them.

Arrays over rows have the row as their last, contiguous axis, so that the loops over rows vectorize.
"""

from typing import NamedTuple

import numpy as np

from bnens._basics.kernel import kernel

# What a feature must gain to be in a network, in units of one row's Brier score.
_ENTRY_PRICE = 0.3
# A smaller gain is rounding.
_LEAST_GAIN = 1e-7
# Added to each posterior, to leave a way back for a class that seems impossible.
_FLOOR = 1e-200
# The depth of a factor is its number of parents. These two stand for having no factor, and for keeping the present one.
NO_FACTOR = -1
_NO_CHANGE = -2


class Sample(NamedTuple):
    """The rows on which a network is grown.

    Attributes
    ----------
    codes : (n_features, n_rows) of uint32
    sizes : (n_features,), each feature's number of states
    labels, weights : (n_rows,)
    removed : (n_rows,), the weight that leaving a row out takes away
    """

    codes: np.ndarray
    sizes: np.ndarray
    labels: np.ndarray
    weights: np.ndarray
    removed: np.ndarray


def held_out_prior(sample: Sample, n_classes: int, n_scored: int) -> np.ndarray:
    """(n_classes, n_scored): the Laplace-smoothed class prior, as counted without each row."""
    is_own_class = sample.labels[:n_scored] == np.arange(n_classes)[:, None]
    totals = np.bincount(sample.labels, sample.weights, n_classes)
    smoothed = totals[:, None] - is_own_class * sample.removed[:n_scored] + 1
    return smoothed / smoothed.sum(axis=0)


@kernel
def held_out_factors(
    sample: Sample, family: np.ndarray, strength: float, scratch: np.ndarray, factors: np.ndarray
) -> None:
    """Fill factors[d], (n_classes, n_scored), with P(x | class, first d parents) as counted without each row.

    `family` lists the child and then its parents. `scratch` is zero before and after. It holds the dense table with
    the class fastest, and each context's total before the child's states.
    """
    codes, sizes, labels, weights, removed = sample
    n_classes, n_scored = factors.shape[1:]
    n_rows = len(labels)
    child, size = codes[family[0]], sizes[family[0]]
    overall = np.zeros(size)
    for row in range(n_rows):
        overall[child[row]] += weights[row]
    weight = overall.sum()
    base = np.empty(n_scored)
    for row in range(n_scored):
        base[row] = (overall[child[row]] - removed[row] + 1) / (weight - removed[row] + size)

    # Where each row's context and cell start in `scratch`.
    contexts, cells = np.zeros(n_rows, np.uint32), np.empty(n_rows, np.uint32)
    stride = (size + 1) * n_classes
    for depth in range(len(family)):
        if depth > 0:
            parent = codes[family[depth]]
            for row in range(n_rows):
                contexts[row] += parent[row] * stride
            stride *= sizes[family[depth]]
        for row in range(n_rows):
            cells[row] = contexts[row] + (child[row] + 1) * n_classes
        lower = factors[depth - 1] if depth > 0 else base.reshape(1, -1)
        _back_off(sample, contexts, cells, strength, lower, scratch, factors[depth])

    for row in range(n_scored):
        if overall[child[row]] == removed[row]:  # without this row, training never met the value
            factors[: len(family), :, row] = 1.0


@kernel
def _back_off(
    sample: Sample,
    contexts: np.ndarray,
    cells: np.ndarray,
    strength: float,
    lower: np.ndarray,
    scratch: np.ndarray,
    factor: np.ndarray,
) -> None:
    """Count one table, and smooth it toward the `lower` factor, which has a line for each class or one for all."""
    labels, weights, removed = sample.labels, sample.weights, sample.removed
    for row in range(len(labels)):
        scratch[cells[row] + labels[row]] += weights[row]
        scratch[contexts[row] + labels[row]] += weights[row]
    for k in range(len(factor)):
        prior, smoothed, counts = lower[k % len(lower)], factor[k], scratch[k:]
        for row in range(len(smoothed)):
            own = removed[row] * (labels[row] == k)
            count = counts[cells[row]] - own
            total = counts[contexts[row]] - own
            smoothed[row] = (count + strength * prior[row]) / (total + strength)
    for row in range(len(labels)):
        scratch[cells[row] + labels[row]] = 0.0
        scratch[contexts[row] + labels[row]] = 0.0


@kernel
def _brier(
    posterior: np.ndarray, factor: np.ndarray, labels: np.ndarray, weights: np.ndarray, sums: np.ndarray
) -> float:
    """The weighted Brier score, less a constant, of `posterior` times `factor`. `sums` is (3, n_scored) of scratch."""
    total, squares, right = sums[0], sums[1], sums[2]
    sums[:] = 0.0
    for k in range(len(posterior)):
        first, second = posterior[k], factor[k]
        for row in range(len(total)):
            joint = first[row] * second[row]
            total[row] += joint
            squares[row] += joint * joint
            right[row] += joint * (labels[row] == k)
    for row in range(len(total)):
        total[row] = weights[row] * (squares[row] - 2 * right[row] * total[row]) / (total[row] * total[row])
    return total.sum()


@kernel
def _update(posterior: np.ndarray, factor: np.ndarray, divide: bool, total: np.ndarray) -> None:
    """Multiply or divide `posterior` by a factor, and normalize it. `total` is (n_scored,) of scratch."""
    total[:] = 0.0
    for k in range(len(posterior)):
        own, other = posterior[k], factor[k]
        for row in range(len(total)):
            own[row] = own[row] / other[row] if divide else own[row] * other[row]
            total[row] += own[row]
    for k in range(len(posterior)):
        own = posterior[k]
        for row in range(len(total)):
            own[row] = own[row] / total[row] + _FLOOR


@kernel
def _copy(source: np.ndarray, target: np.ndarray) -> None:
    """target[:] = source, which Numba compiles and runs much more slowly."""
    for k in range(len(source)):
        for row in range(source.shape[1]):
            target[k, row] = source[k, row]


@kernel
def grow(
    sample: Sample,
    offers: np.ndarray,
    strengths: np.ndarray,
    posterior: np.ndarray,
    shares: np.ndarray,
    scratch: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Try each of `offers` in turn: a child, then its candidate parents, then -1s.

    An offer may replace the child's factor by one with any number of the first parents, or remove it. `posterior`
    (n_classes, n_scored) starts as the class prior, and `shares` (n_scored,) weigh the rows' scores. Returns for each
    feature the offer that it kept, the depth of its factor, and its share of the gain.
    """
    n_features, labels = len(sample.codes), sample.labels
    kept, depths, credit = np.full(n_features, -1), np.full(n_features, NO_FACTOR), np.zeros(n_features)
    kept_factors = np.empty((n_features, *posterior.shape))
    factors = np.ones((offers.shape[1] + 1, *posterior.shape))  # the last, factors[NO_FACTOR], stays all ones
    sums = np.empty((3, len(shares)))
    loss = _brier(posterior, factors[NO_FACTOR], labels, shares, sums)
    for offer in range(len(offers)):
        family = offers[offer, : (offers[offer] >= 0).sum()]
        child = family[0]
        held_out_factors(sample, family, strengths[child], scratch, factors)
        has_factor = depths[child] != NO_FACTOR
        if has_factor:
            _update(posterior, kept_factors[child], True, sums[0])

        best, best_gain, best_loss = _NO_CHANGE, _LEAST_GAIN, loss
        for depth in range(NO_FACTOR if has_factor else 0, len(family)):
            tried = _brier(posterior, factors[depth], labels, shares, sums)
            added_factors = int(depth != NO_FACTOR) - int(has_factor)
            gain = loss - tried - _ENTRY_PRICE * added_factors
            if gain > best_gain:
                best, best_gain, best_loss = depth, gain + _LEAST_GAIN, tried

        if best != _NO_CHANGE:
            for feature in family[: best + 1]:
                credit[feature] += (loss - best_loss) / (best + 1)
            kept[child], depths[child], loss = offer, best, best_loss
            _copy(factors[best], kept_factors[child])
        if depths[child] != NO_FACTOR:
            _update(posterior, kept_factors[child], False, sums[0])
    return kept, depths, credit
