"""Growing one network by its exact leave-one-out Brier score.

Every row of the sample is counted, and its first rows are scored. Scoring takes memory and time for each class and
row, so with many classes only some rows are scored, while the tables still rest on all of them.

Arrays over rows have the row as their last, contiguous axis, so that the loops over rows vectorize.
"""

from typing import NamedTuple

import numpy as np

from bnens._basics.kernel import inner_kernel, kernel

# What a feature must gain to be in a network, in units of one row's Brier score.
_ENTRY_PRICE = 0.3
# A smaller gain is rounding.
_LEAST_GAIN = 1e-7
# Added to each posterior, to leave a way back for a class that seems impossible.
_FLOOR = 1e-200
# The depth of a factor is its number of parents. These two stand for having no factor, and for keeping the present one.
NO_FACTOR = -1
_NO_CHANGE = -2
# The rows that are smoothed together: few enough that their cells stay in cache from one class to the next.
_TILE_ROWS = 128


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


class _Room(NamedTuple):
    """The arrays in which a family's factors are worked out.

    Attributes
    ----------
    scratch : as in `held_out_factors`
    overall : (most states of a feature,), the weight of each of the child's states
    base : (1, n_scored), P(x) as counted without each row
    contexts, cells : (n_rows,) of uint32, where each row's context and cell start in `scratch`
    """

    scratch: np.ndarray
    overall: np.ndarray
    base: np.ndarray
    contexts: np.ndarray
    cells: np.ndarray


class _Network(NamedTuple):
    """For each feature: the offer that it `kept`, its factor's depth and values, and its share of the gain."""

    kept: np.ndarray
    depths: np.ndarray
    factors: np.ndarray
    credit: np.ndarray


def held_out_prior(sample: Sample, n_classes: int, n_scored: int) -> np.ndarray:
    """(n_classes, n_scored): the Laplace-smoothed class prior, as counted without each row."""
    is_own_class = sample.labels[:n_scored] == np.arange(n_classes)[:, None]
    totals = np.bincount(sample.labels, sample.weights, n_classes)
    smoothed = totals[:, None] - is_own_class * sample.removed[:n_scored] + 1
    return smoothed / smoothed.sum(axis=0)


def held_out_factors(
    sample: Sample, family: np.ndarray, strength: float, scratch: np.ndarray, factors: np.ndarray
) -> None:
    """Fill factors[d], (n_classes, n_scored), with P(x | class, first d parents) as counted without each row.

    `family` lists the child and then its parents. `scratch` is zero before and after. It holds the dense table with
    the class fastest, and each context's total before the child's states.
    """
    _fill_factors(sample, family, strength, _make_room(sample, factors.shape[2], scratch), factors)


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
    n_features = len(sample.codes)
    network = _Network(
        kept=np.full(n_features, -1),
        depths=np.full(n_features, NO_FACTOR),
        factors=np.empty((n_features, *posterior.shape)),
        credit=np.zeros(n_features),
    )
    factors = np.ones((offers.shape[1] + 1, *posterior.shape))  # the last, factors[NO_FACTOR], stays all ones
    family_sizes = (offers >= 0).sum(axis=1)
    room, sums = _make_room(sample, len(shares), scratch), np.empty((3, len(shares)))
    _try_offers(sample, offers, family_sizes, strengths, posterior, shares, room, factors, sums, network)
    return network.kept, network.depths, network.credit


def _make_room(sample: Sample, n_scored: int, scratch: np.ndarray) -> _Room:
    contexts, cells = np.empty((2, len(sample.labels)), np.uint32)
    return _Room(scratch, np.empty(sample.sizes.max()), np.empty((1, n_scored)), contexts, cells)


@kernel
def _fill_factors(sample: Sample, family: np.ndarray, strength: float, room: _Room, factors: np.ndarray) -> None:
    codes, sizes, labels, weights, removed = sample
    scratch, overall, base, contexts, cells = room
    _, n_classes, n_scored = factors.shape
    n_rows = len(labels)
    child, size = codes[family[0]], sizes[family[0]]
    for state in range(size):
        overall[state] = 0.0
    for row in range(n_rows):
        contexts[row] = 0
    for row in range(n_rows):
        overall[child[row]] += weights[row]
    weight = 0.0
    for state in range(size):
        weight += overall[state]
    for row in range(n_scored):
        base[0, row] = (overall[child[row]] - removed[row] + 1) / (weight - removed[row] + size)

    stride = (size + 1) * n_classes
    for depth in range(len(family)):
        if depth > 0:
            parent = codes[family[depth]]
            for row in range(n_rows):
                contexts[row] += parent[row] * stride
            stride *= sizes[family[depth]]
        for row in range(n_rows):
            cells[row] = contexts[row] + (child[row] + 1) * n_classes
        lower = factors[depth - 1] if depth > 0 else base
        _back_off(sample, contexts, cells, strength, lower, scratch, factors[depth])

    for row in range(n_scored):
        if overall[child[row]] == removed[row]:  # without this row, training never met the value
            for depth in range(len(family)):
                for k in range(n_classes):
                    factors[depth, k, row] = 1.0


@inner_kernel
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
    for first in range(0, factor.shape[1], _TILE_ROWS):
        stop = min(first + _TILE_ROWS, factor.shape[1])
        for k in range(len(factor)):
            prior, smoothed, counts = lower[k % len(lower)], factor[k], scratch[k:]
            for row in range(np.uint64(first), np.uint64(stop)):
                own = removed[row] * (labels[row] == k)
                count = counts[cells[row]] - own
                total = counts[contexts[row]] - own
                smoothed[row] = (count + strength * prior[row]) / (total + strength)
    for row in range(len(labels)):
        scratch[cells[row] + labels[row]] = 0.0
        scratch[contexts[row] + labels[row]] = 0.0


@inner_kernel
def _brier(
    posterior: np.ndarray, factor: np.ndarray, labels: np.ndarray, weights: np.ndarray, sums: np.ndarray
) -> float:
    """The weighted Brier score, less a constant, of `posterior` times `factor`. `sums` is (3, n_scored) of scratch."""
    total, squares, right = sums[0], sums[1], sums[2]
    for row in range(len(total)):
        total[row] = squares[row] = right[row] = 0.0
    for k in range(len(posterior)):
        first, second = posterior[k], factor[k]
        for row in range(len(total)):
            joint = first[row] * second[row]
            total[row] += joint
            squares[row] += joint * joint
            right[row] += joint * (labels[row] == k)
    for row in range(len(total)):
        total[row] = weights[row] * (squares[row] - 2 * right[row] * total[row]) / (total[row] * total[row])
    score = 0.0
    for row in range(len(total)):
        score += total[row]
    return score


@inner_kernel
def _update(posterior: np.ndarray, factor: np.ndarray, divide: bool, total: np.ndarray) -> None:
    """Multiply or divide `posterior` by a factor, and normalize it. `total` is (n_scored,) of scratch."""
    for row in range(len(total)):
        total[row] = 0.0
    for k in range(len(posterior)):
        own, other = posterior[k], factor[k]
        for row in range(len(total)):
            own[row] = own[row] / other[row] if divide else own[row] * other[row]
            total[row] += own[row]
    for k in range(len(posterior)):
        own = posterior[k]
        for row in range(len(total)):
            own[row] = own[row] / total[row] + _FLOOR


@inner_kernel
def _copy(source: np.ndarray, target: np.ndarray) -> None:
    """target[:] = source, which Numba compiles and runs much more slowly."""
    for k in range(len(source)):
        for row in range(source.shape[1]):
            target[k, row] = source[k, row]


@kernel
def _try_offers(
    sample: Sample,
    offers: np.ndarray,
    family_sizes: np.ndarray,
    strengths: np.ndarray,
    posterior: np.ndarray,
    shares: np.ndarray,
    room: _Room,
    factors: np.ndarray,
    sums: np.ndarray,
    network: _Network,
) -> None:
    """The loop of `grow`, which changes `network`. `factors` holds those of one offer at a time."""
    kept, depths, kept_factors, credit = network
    labels = sample.labels
    loss = _brier(posterior, factors[NO_FACTOR], labels, shares, sums)
    for offer in range(len(offers)):
        family = offers[offer, : family_sizes[offer]]
        child = family[0]
        _fill_factors(sample, family, strengths[child], room, factors)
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
            for position in range(best + 1):
                credit[family[position]] += (loss - best_loss) / (best + 1)
            kept[child], depths[child], loss = offer, best, best_loss
            _copy(factors[best], kept_factors[child])
        if depths[child] != NO_FACTOR:
            _update(posterior, kept_factors[child], False, sums[0])
