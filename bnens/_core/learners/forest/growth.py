"""Growing one network by its exact leave-one-out Brier score.

A row is left out together with the rest of its group, if it has one. Every row of the sample is counted, and its first
rows are scored. Scoring takes memory and time for each class and row, so with many classes only some rows are scored,
while the tables still rest on all of them.

Arrays over rows have the row as their last, contiguous axis, so that the loops over rows vectorize.
"""

from typing import NamedTuple

import numpy as np

from bnens._basics.kernel import inner_kernel, kernel
from bnens._core.families.priors import HALF_ROWS_PER_STATE, USUAL_PER_STATE
from bnens._core.learners.forest.units import Units

# What a feature must gain to be in a network, in units of one row's Brier score.
_ENTRY_PRICE = 0.3
# A smaller gain is rounding.
_LEAST_GAIN = 1e-7
# A smaller weight is what rounding leaves of a count that was taken away.
_ROUNDING = 1e-9
# Added to each posterior, to leave a way back for a class that seems impossible.
_FLOOR = 1e-200
# The depth of a factor is its number of parents. These two stand for having no factor, and for keeping the present one.
NO_FACTOR = -1
_NO_CHANGE = -2
# The rows that are smoothed together: few enough that their cells stay in cache from one class to the next.
_TILE_ROWS = 128


class Sample(NamedTuple):
    """The rows on which a network is grown: `codes` (n_features, n_rows) of uint32, and each feature's `sizes`."""

    codes: np.ndarray
    sizes: np.ndarray
    units: Units


class Smoothing(NamedTuple):
    """A table's `BackOff` prior, for a child of `n_states`. `half_rows` is in the denominator of `state_floor`."""

    strength: float
    per_state: float
    n_states: int
    half_rows: float


class _Room(NamedTuple):
    """The arrays in which a family's factors are worked out.

    Attributes
    ----------
    scratch : as in `held_out_factors`
    overall : (most states of a feature,), the weight of each of the child's states
    base : (1, n_scored), P(x) as counted without each row
    is_new : (n_scored,), whether only the row's own unit has its value
    contexts, cells : (n_rows,) of uint32, where each row's context and cell start in `scratch`
    per_state, half_rows_per_state : of the prior. They are passed in, as a cached kernel would keep an outdated value
    """

    scratch: np.ndarray
    overall: np.ndarray
    base: np.ndarray
    is_new: np.ndarray
    contexts: np.ndarray
    cells: np.ndarray
    per_state: float = USUAL_PER_STATE
    half_rows_per_state: float = HALF_ROWS_PER_STATE


class _Network(NamedTuple):
    """For each feature: the offer that it `kept`, its factor's depth and values, and its share of the gain."""

    kept: np.ndarray
    depths: np.ndarray
    factors: np.ndarray
    credit: np.ndarray


def held_out_prior(units: Units, n_classes: int, n_scored: int) -> np.ndarray:
    """(n_classes, n_scored): the Laplace-smoothed class prior, as counted without each row."""
    smoothed = units.class_totals(n_classes, n_scored) + 1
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
    contexts, cells = np.empty((2, sample.codes.shape[1]), np.uint32)
    return _Room(
        scratch, np.empty(sample.sizes.max()), np.empty((1, n_scored)), np.empty(n_scored, bool), contexts, cells
    )


@kernel
def _fill_factors(sample: Sample, family: np.ndarray, strength: float, room: _Room, factors: np.ndarray) -> None:
    """The loops of `held_out_factors`: first P(x), and then one table for each number of parents."""
    codes, sizes, units = sample
    scratch, overall, base, is_new, contexts, cells, per_state, half_rows_per_state = room
    _, n_classes, n_scored = factors.shape
    child, size = codes[family[0]], sizes[family[0]]
    _fill_base(units, child, overall[:size], base[0], is_new)
    for row in range(len(child)):
        contexts[row] = 0

    smoothing = Smoothing(strength, per_state, size, half_rows_per_state * size)
    stride = (size + 1) * n_classes
    for depth in range(len(family)):
        if depth > 0:
            parent = codes[family[depth]]
            for row in range(len(child)):
                contexts[row] += parent[row] * stride
            stride *= sizes[family[depth]]
        for row in range(len(child)):
            cells[row] = contexts[row] + (child[row] + 1) * n_classes
        lower = factors[depth - 1] if depth > 0 else base
        smooth_held_out(units, contexts, cells, smoothing, lower, scratch, factors[depth])

    for row in range(n_scored):
        if is_new[row]:  # a value that training never met adds no factor
            for depth in range(len(family)):
                for k in range(n_classes):
                    factors[depth, k, row] = 1.0


@inner_kernel
def _fill_base(units: Units, child: np.ndarray, overall: np.ndarray, base: np.ndarray, is_new: np.ndarray) -> None:
    """The Laplace-smoothed share of each scored row's value among the other units, and whether those have none."""
    _, weights, removed, starts = units
    for state in range(len(overall)):
        overall[state] = 0.0
    total = 0.0
    for row in range(len(child)):
        overall[child[row]] += weights[row]
        total += weights[row]
    for unit in range(len(starts) - 1):
        first, stop, rest = starts[unit], starts[unit + 1], total
        if first >= len(base):
            break
        for row in range(first, stop):
            overall[child[row]] -= removed[row]
            rest -= removed[row]
        for row in range(first, min(stop, len(base))):
            base[row] = (overall[child[row]] + 1) / (rest + len(overall))
            is_new[row] = overall[child[row]] < _ROUNDING
        for row in range(first, stop):
            overall[child[row]] += removed[row]


@kernel
def smooth_held_out(
    units: Units,
    contexts: np.ndarray,
    cells: np.ndarray,
    smoothing: Smoothing,
    lower: np.ndarray,
    scratch: np.ndarray,
    factor: np.ndarray,
) -> None:
    """Count one table, and fill `factor` (n_classes, n_scored) with each row's entry as counted without its unit.

    `contexts` and `cells` (n_rows,) of uint32 say where a row's two runs of counts by class start in `scratch`, which
    is zero before and after. The table is smoothed toward `lower`, which has a line for each class or one for all.
    """
    labels, weights, removed, starts = units
    n_scored, floors = factor.shape[1], np.empty(_TILE_ROWS)
    _add_rows(labels, contexts, cells, weights, 1.0, 0, len(labels), scratch)
    # One row's weight is quickest to take out as it is read. A unit of several is then done again.
    _smooth_rows(units, 1.0, contexts, cells, smoothing, lower, scratch, 0, n_scored, floors, factor)
    for unit in range(len(starts) - 1 if len(starts) <= len(labels) else 0):
        first, stop = starts[unit], starts[unit + 1]
        if stop - first > 1 and first < n_scored:
            _add_rows(labels, contexts, cells, removed, -1.0, first, stop, scratch)
            last = min(stop, n_scored)
            _smooth_rows(units, 0.0, contexts, cells, smoothing, lower, scratch, first, last, floors, factor)
            _add_rows(labels, contexts, cells, removed, 1.0, first, stop, scratch)
    for row in range(len(labels)):
        scratch[cells[row] + np.uint32(labels[row])] = 0.0
        scratch[contexts[row] + np.uint32(labels[row])] = 0.0


@inner_kernel
def _add_rows(
    labels: np.ndarray,
    contexts: np.ndarray,
    cells: np.ndarray,
    weights: np.ndarray,
    sign: float,
    first: int,
    stop: int,
    scratch: np.ndarray,
) -> None:
    for row in range(np.uint64(first), np.uint64(stop)):
        scratch[cells[row] + np.uint32(labels[row])] += sign * weights[row]
        scratch[contexts[row] + np.uint32(labels[row])] += sign * weights[row]


@inner_kernel
def _smooth_rows(
    units: Units,
    own_share: float,
    contexts: np.ndarray,
    cells: np.ndarray,
    smoothing: Smoothing,
    lower: np.ndarray,
    scratch: np.ndarray,
    first: int,
    stop: int,
    floors: np.ndarray,
    factor: np.ndarray,
) -> None:
    """The `BackOff` estimate for the rows from `first` to `stop`, each less `own_share` of its removed weight."""
    labels, removed = units.labels, units.removed
    strength, per_state, n_states, half_rows = smoothing
    for tile in range(first, stop, _TILE_ROWS):
        start, end = np.uint64(tile), np.uint64(min(tile + _TILE_ROWS, stop))
        for row in range(start, end):
            floors[row - start] = half_rows - own_share * removed[row]
        for k in range(len(factor)):
            counts = scratch[k:]
            for row in range(start, end):
                floors[row - start] += counts[contexts[row]]
        for row in range(end - start):
            floors[row] = per_state / floors[row]
        for k in range(len(factor)):
            prior, smoothed, counts = lower[k % len(lower)], factor[k], scratch[k:]
            for row in range(start, end):
                own = own_share * removed[row] * (labels[row] == k)
                total = counts[contexts[row]] - own
                added = floors[row - start] * total
                count = counts[cells[row]] - own + added + strength * prior[row]
                smoothed[row] = count / (total + n_states * added + strength)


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
    labels = sample.units.labels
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
