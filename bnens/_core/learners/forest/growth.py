"""Growing one network greedily, by its exact leave-one-out Brier score.

A row's class posterior is proportional to P(y) times one *factor* P(x | y, parents) for each feature of the network. A
factor's *depth* d is its number of parents, and it is smoothed toward the factor of depth d - 1, as in `BackOff`::

    P_d = (n + a + strength * P_(d-1)) / (N + n_states * a + strength),    a = per_state * N / (M + half_rows)

Here n counts the rows with this class, these parents and this x (a *cell*), N those with any x (its *context*), and M
those of any class too. Leaving a row out only subtracts from those counts, so nothing is fitted again. What is left out
at one time is a sampling *unit*: see `Units`.

Every row of the sample is counted, but only the first `n_scored` are scored, since scoring takes memory and time for
each class and row. Arrays over rows have the row as their last, contiguous axis, so that the loops vectorize.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from bnens._basics.kernel import inner_kernel, kernel
from bnens._core.data.encoding import Batch
from bnens._core.data.weights import Weighting, independent_weights
from bnens._core.families.categorical.priors import HALF_ROWS_PER_STATE, USUAL_PER_STATE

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
# Rows that are alike are smoothed once, if that leaves at most one in so many.
_LEAST_ROWS_PER_PATTERN = 2


class Units(NamedTuple):
    """The sampling units: each is a group of rows, a row, or one of the observations that a row's frequency counts.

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

    def independent(self, weights: np.ndarray) -> np.ndarray:
        """The `weights` (n_rows,), less the evidence that the rows of a group only repeat."""
        has_groups = len(self.starts) <= len(weights)  # fewer units than rows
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


@dataclass(frozen=True)
class UnitBatch(Batch):
    """Rows that are ready to be left out: those of a group are neighbors, and it is known what their weights mean.

    If the weights `are_frequencies`, leaving a row out takes away one observation. Otherwise it takes the whole weight,
    as that is an importance, or a bootstrap's copies of a row, which must not predict each other.
    """

    are_frequencies: bool = False

    @classmethod
    def of(cls, batch: Batch, weighting: Weighting | None, random: np.random.Generator) -> "UnitBatch":
        """Only rows that have groups are put in another order."""
        are_frequencies = weighting is not None and weighting.are_frequencies
        rows = cls(batch.encoded, batch.labels, batch.weights, batch.groups, are_frequencies)
        return rows if batch.groups is None else rows.take(unit_order(batch, random))

    def take(self, rows: np.ndarray | slice) -> "UnitBatch":
        """The `rows` must keep each group together."""
        taken = super().take(rows)
        return UnitBatch(taken.encoded, taken.labels, taken.weights, taken.groups, self.are_frequencies)

    def units(self) -> Units:
        if self.groups is None:
            removed = np.minimum(self.weights, 1.0) if self.are_frequencies else self.weights
            return Units(self.labels, self.weights, removed, np.arange(len(self) + 1))
        changes = np.flatnonzero(self.groups[1:] != self.groups[:-1]) + 1
        return Units(self.labels, self.weights, self.weights, np.concatenate([[0], changes, [len(self)]]))


def unit_order(batch: Batch, random: np.random.Generator) -> np.ndarray:
    """The rows in a random order in which those of a group are neighbors."""
    if batch.groups is None:
        return random.permutation(len(batch))
    groups, distinct = pd.factorize(batch.groups)
    return np.argsort(random.permutation(len(distinct))[groups], kind="stable")


class Sample(NamedTuple):
    """The rows as kernels read them: `codes` (n_features, n_rows) of uint32, and each feature's number of states."""

    codes: np.ndarray
    sizes: np.ndarray
    units: Units


class Smoothing(NamedTuple):
    """The constants of the formula at the top of this module, for one table."""

    strength: float
    per_state: float
    n_states: int
    half_rows: float


class _Patterns(NamedTuple):
    """Room for the *patterns* of a family: the distinct combinations of its states and the class among the rows.

    Attributes
    ----------
    of_rows : (n_rows,) of uint32, each row's pattern
    examples, labels, weights : (most patterns,), a row of each, its class, and the weight of all its rows. They are
        empty if rows of one pattern can differ in what leaving them out takes away
    codes, factors : flat, for those of a `Sample` and a `_Workspace` that have a row for each pattern
    """

    of_rows: np.ndarray
    examples: np.ndarray
    labels: np.ndarray
    weights: np.ndarray
    codes: np.ndarray
    factors: np.ndarray


class _Workspace(NamedTuple):
    """The arrays in which a family's factors are worked out.

    Attributes
    ----------
    factors : (n_depths, n_classes, n_scored), the result
    scratch : the counts of one table, dense and flat, which are zero between uses
    overall : (most states of a feature,), the weight of each of the child's states
    base : (1, n_scored), P(x) as counted without each row's unit, toward which depth 0 is smoothed
    is_new : (n_scored,), whether only the row's own unit has its value
    contexts, cells : (n_rows,) of uint32, where each row's context and cell start in `scratch`
    per_state, half_rows_per_state : of the prior. They are passed in, as a cached kernel would keep an outdated value
    """

    factors: np.ndarray
    scratch: np.ndarray
    overall: np.ndarray
    base: np.ndarray
    is_new: np.ndarray
    contexts: np.ndarray
    cells: np.ndarray
    patterns: _Patterns
    per_state: float = USUAL_PER_STATE
    half_rows_per_state: float = HALF_ROWS_PER_STATE


class _Network(NamedTuple):
    """A growing network. It has the class `posterior` (n_classes, n_scored), and the rest for each feature."""

    posterior: np.ndarray
    kept: np.ndarray
    depths: np.ndarray
    factors: np.ndarray


def grow(
    sample: Sample, proposals: np.ndarray, strengths: np.ndarray, n_classes: int, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Try each of `proposals` (n_proposals, 1 + max_parents) in turn: a child, its candidate parents, then -1s.

    A proposal may replace the child's factor by one with any number of the first parents, or remove it. `weights`
    (n_scored,) weigh the rows' Brier scores.

    Returns for each feature the index of the proposal that it kept, and the depth of its factor.
    """
    n_features, prior = len(sample.codes), held_out_prior(sample.units, n_classes, len(weights))
    kept, depths = np.full(n_features, -1), np.full(n_features, NO_FACTOR)
    network = _Network(prior, kept, depths, np.empty((n_features, *prior.shape)))
    factors = np.ones((proposals.shape[1] + 1, *prior.shape))  # the last, factors[NO_FACTOR], stays all ones
    workspace = _make_workspace(sample, proposals, factors)
    _try_proposals(sample, proposals, strengths, weights, workspace, np.empty((3, len(weights))), network)
    return kept, depths


def held_out_prior(units: Units, n_classes: int, n_scored: int) -> np.ndarray:
    """(n_classes, n_scored): the Laplace-smoothed class prior, as counted without each row."""
    smoothed = units.class_totals(n_classes, n_scored) + 1
    return smoothed / smoothed.sum(axis=0)


def held_out_factors(sample: Sample, family: np.ndarray, strength: float, n_classes: int, n_scored: int) -> np.ndarray:
    """P_d for each depth, as counted without each row: (len(family), n_classes, n_scored). The child is family[0]."""
    workspace = _make_workspace(sample, family[None], np.empty((len(family), n_classes, n_scored)))
    _fill_factors(sample, family, strength, workspace)
    return workspace.factors


def _make_workspace(sample: Sample, families: np.ndarray, factors: np.ndarray) -> _Workspace:
    """One with room for the table of any of the `families`, which are padded with -1s."""
    n_depths, n_classes, n_scored = factors.shape
    scratch = np.zeros(np.where(families >= 0, sample.sizes[families] + 1, 1).prod(axis=1).max() * n_classes)
    overall, base, is_new = np.empty(sample.sizes.max()), np.empty((1, n_scored)), np.empty(n_scored, bool)
    units = sample.units
    contexts, cells, of_rows = np.empty((3, len(units.labels)), np.uint32)
    are_alike = len(units.starts) > len(units.labels) and (units.removed == units.removed[:1]).all()
    most = n_scored // _LEAST_ROWS_PER_PATTERN if are_alike else 0
    patterns = _Patterns(
        of_rows,
        examples=np.empty(most, np.uint32),
        labels=np.empty(most, units.labels.dtype),
        weights=np.empty(most, units.weights.dtype),
        codes=np.empty(n_depths * most, np.uint32),
        factors=np.empty(n_depths * n_classes * most),
    )
    return _Workspace(factors, scratch, overall, base, is_new, contexts, cells, patterns)


@kernel
def _fill_factors(sample: Sample, family: np.ndarray, strength: float, workspace: _Workspace) -> None:
    """Fill the workspace's factors. Rows of one pattern have the same, so if patterns are few, one stands for all."""
    factors, patterns, n_depths = workspace.factors, workspace.patterns, len(family)
    _, n_classes, n_scored = factors.shape
    n_patterns = _find_patterns(sample, family, n_classes, workspace.scratch, workspace.cells, patterns)
    if n_patterns == 0:
        _smooth_depths(sample, family, strength, workspace, factors)
        return
    # A sample with a row for each pattern, and a column for each feature of the family.
    codes = patterns.codes[: n_depths * n_patterns].reshape(n_depths, n_patterns)
    sizes, in_order = np.empty(n_depths, sample.sizes.dtype), np.empty(n_depths, family.dtype)
    for depth in range(n_depths):
        sizes[depth], in_order[depth] = sample.sizes[family[depth]], depth
        for pattern in range(n_patterns):
            codes[depth, pattern] = sample.codes[family[depth], patterns.examples[pattern]]
    labels, weights = patterns.labels[:n_patterns], patterns.weights[:n_patterns]
    units = Units(labels, weights, sample.units.removed[:n_patterns], sample.units.starts[: n_patterns + 1])
    shared = patterns.factors[: n_depths * n_classes * n_patterns].reshape(n_depths, n_classes, n_patterns)
    _smooth_depths(Sample(codes, sizes, units), in_order, strength, workspace, shared)
    of_rows = patterns.of_rows
    for depth in range(n_depths):
        for k in range(n_classes):
            source, target = shared[depth, k], factors[depth, k]
            for row in range(n_scored):
                target[row] = source[of_rows[row]]


@inner_kernel
def _find_patterns(
    sample: Sample, family: np.ndarray, n_classes: int, scratch: np.ndarray, keys: np.ndarray, patterns: _Patterns
) -> int:
    """Fill `patterns` but for its flat arrays, and return their number, or zero if there is no room for them all."""
    of_rows, examples, pattern_labels, pattern_weights, _, _ = patterns
    labels, weights = sample.units.labels, sample.units.weights
    if len(examples) == 0:
        return 0
    # A row's key has a digit for its class and for each of its states. `scratch` holds each key's pattern, plus one.
    stride = np.uint32(n_classes)
    for row in range(len(keys)):
        keys[row] = labels[row]
    for feature in family:
        codes = sample.codes[feature]
        for row in range(len(keys)):
            keys[row] += codes[row] * stride
        stride = np.uint32(stride * sample.sizes[feature])
    n_patterns, has_room = 0, True
    for row in range(len(keys)):
        if scratch[keys[row]] == 0:
            has_room = n_patterns < len(examples)
            if not has_room:
                break
            examples[n_patterns], pattern_labels[n_patterns], pattern_weights[n_patterns] = row, labels[row], 0.0
            n_patterns += 1
            scratch[keys[row]] = n_patterns
        pattern = of_rows[row] = np.uint32(scratch[keys[row]] - 1)
        pattern_weights[pattern] += weights[row]
    for earlier in range(n_patterns):
        scratch[keys[examples[earlier]]] = 0.0
    return n_patterns if has_room else 0


@inner_kernel
def _smooth_depths(
    sample: Sample, family: np.ndarray, strength: float, workspace: _Workspace, factors: np.ndarray
) -> None:
    """Fill `factors`: first find P(x), and then a table of each depth, smoothed toward the one before."""
    codes, sizes, units = sample
    _, scratch, overall, base, is_new, contexts, cells, _, per_state, half_rows_per_state = workspace
    _, n_classes, n_scored = factors.shape
    child, size = codes[family[0]], sizes[family[0]]
    _fill_base(units, child, overall[:size], base[0][:n_scored], is_new)
    for row in range(len(child)):
        contexts[row] = 0

    smoothing = Smoothing(strength, per_state, size, half_rows_per_state * size)
    # `scratch` is laid out as (last parent, ..., first parent, 1 + the child's state, class). Slot 0 holds the total.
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
    """The Laplace-smoothed proportion of each scored row's value among the other units, and whether those have none."""
    _, weights, removed, starts = units
    for state in range(len(overall)):
        overall[state] = 0.0
    total = 0.0
    for row in range(len(child)):
        overall[child[row]] += weights[row]
        total += weights[row]
    # Take each unit out of the counts, read its rows' values, and put it back.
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

    `contexts` and `cells` (n_rows,) of uint32 say where each row's counts N and n start in `scratch`, as runs of one
    count for each class. `scratch` is zero before and after. `lower` is P_(d-1): (n_classes or 1, n_scored).
    """
    labels, weights, removed, starts = units
    n_scored, floors = factor.shape[1], np.empty(_TILE_ROWS)
    _add_rows(labels, contexts, cells, weights, 1.0, 0, len(labels), scratch)
    # One row's weight is quickest to subtract as its counts are read. That is wrong for a unit of several rows, so any
    # such unit is then taken out of the table, smoothed again, and put back.
    _smooth_rows(units, 1.0, contexts, cells, smoothing, lower, scratch, 0, n_scored, floors, factor)
    for unit in range(len(starts) - 1 if len(starts) <= len(labels) else 0):
        first, stop = starts[unit], starts[unit + 1]
        if stop - first > 1 and first < n_scored:
            _add_rows(labels, contexts, cells, removed, -1.0, first, stop, scratch)
            last = min(stop, n_scored)
            _smooth_rows(units, 0.0, contexts, cells, smoothing, lower, scratch, first, last, floors, factor)
            _add_rows(labels, contexts, cells, removed, 1.0, first, stop, scratch)
    # Clear only what was touched, which is far less than the whole table.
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
    """Add `sign` times the weight of each row from `first` to `stop` to its cell and its context."""
    for row in range(np.uint64(first), np.uint64(stop)):
        scratch[cells[row] + np.uint32(labels[row])] += sign * weights[row]
        scratch[contexts[row] + np.uint32(labels[row])] += sign * weights[row]


@inner_kernel
def _smooth_rows(
    units: Units,
    own_fraction: float,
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
    """P_d for the rows from `first` to `stop`. `own_fraction` of a row's removed weight is taken from its counts."""
    labels, removed = units.labels, units.removed
    strength, per_state, n_states, half_rows = smoothing
    for tile in range(first, stop, _TILE_ROWS):
        # Unsigned indices spare Numba's check for negative ones. First floors = per_state / (M + half_rows), then P_d.
        start, end = np.uint64(tile), np.uint64(min(tile + _TILE_ROWS, stop))
        for row in range(start, end):
            floors[row - start] = half_rows - own_fraction * removed[row]
        for k in range(len(factor)):
            counts = scratch[k:]
            for row in range(start, end):
                floors[row - start] += counts[contexts[row]]
        for row in range(end - start):
            floors[row] = per_state / floors[row]
        for k in range(len(factor)):
            prior, smoothed, counts = lower[k % len(lower)], factor[k], scratch[k:]
            for row in range(start, end):
                own = own_fraction * removed[row] * (labels[row] == k)
                total = counts[contexts[row]] - own
                added = floors[row - start] * total
                count = counts[cells[row]] - own + added + strength * prior[row]
                smoothed[row] = count / (total + n_states * added + strength)


@inner_kernel
def _brier(
    posterior: np.ndarray, factor: np.ndarray, labels: np.ndarray, weights: np.ndarray, sums: np.ndarray
) -> float:
    """The weighted sum over rows of sum_k p_k^2 - 2 p_label, which is the Brier score less one.

    p is `posterior` times `factor`, normalized. `sums` is (3, n_scored) of scratch.
    """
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
def _try_proposals(
    sample: Sample,
    proposals: np.ndarray,
    strengths: np.ndarray,
    weights: np.ndarray,
    workspace: _Workspace,
    sums: np.ndarray,
    network: _Network,
) -> None:
    """The loop of `grow`, which fills `network`. `sums` is (3, n_scored) of scratch."""
    posterior, kept, depths, kept_factors = network
    labels, factors = sample.units.labels, workspace.factors
    loss = _brier(posterior, factors[NO_FACTOR], labels, weights, sums)
    for proposal in range(len(proposals)):
        family_size = 0
        for position in range(proposals.shape[1]):
            family_size += proposals[proposal, position] >= 0
        family, child = proposals[proposal, :family_size], proposals[proposal, 0]
        _fill_factors(sample, family, strengths[child], workspace)
        # Divide the child's present factor out of the posterior, so that others can be tried in its place.
        has_factor = depths[child] != NO_FACTOR
        if has_factor:
            _update(posterior, kept_factors[child], True, sums[0])

        # Find the depth that gains most. A tie goes to fewer parents.
        best, best_gain, best_loss = _NO_CHANGE, _LEAST_GAIN, loss
        for depth in range(NO_FACTOR if has_factor else 0, len(family)):
            tried = _brier(posterior, factors[depth], labels, weights, sums)
            added_factors = int(depth != NO_FACTOR) - int(has_factor)
            gain = loss - tried - _ENTRY_PRICE * added_factors
            if gain > best_gain:
                best, best_gain, best_loss = depth, gain + _LEAST_GAIN, tried

        # Accept it, and multiply in whichever factor the child now has.
        if best != _NO_CHANGE:
            kept[child], depths[child], loss = proposal, best, best_loss
            _copy(factors[best], kept_factors[child])
        if depths[child] != NO_FACTOR:
            _update(posterior, kept_factors[child], False, sums[0])
