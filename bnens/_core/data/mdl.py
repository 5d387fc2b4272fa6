"""Fayyad and Irani's recursive splitting of a column, by minimum description length (MDL).

The *bits* of a cut are the class entropy on each side of it, times that side's weight. The best cut has the fewest,
and is taken if it saves more bits than it costs to describe. A cut is given as its *gap*: the value just below it and
the value just above it.

A short column is sorted, and every cut is scored. In a long one most cuts are ruled out unscored. A *block* is the
rows whose values lie in an interval. It is held as (2, n_classes): each class's first position in a `SortedByClass`,
and the one past its last. The class counts on either side of a block give a bound on the bits of any cut inside it.
Blocks that cannot hold the best cut are dropped and the rest are halved, until all are short.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from bnens._basics.kernel import inline_kernel, inner_kernel, kernel

# Floats add whole numbers exactly up to this sum.
_LARGEST_EXACT_SUM = 2.0**53

Gap = tuple[float, float]

# What subtracting fractional weights leaves of an empty class.
_DUST = 1e-10
# Cuts whose bits differ by less than this fraction of the total weight are tied, and the lowest is taken.
_TIE = 1e-12
# With fewer rows than this, or than this for each class, scoring every cut is quicker than ruling some out.
_MANY_ROWS = 4096
_MANY_ROWS_A_CLASS = 32
# Sorting by class pays only for a column that is this many times as long. It gains less with weights.
_TO_SORT_BY_CLASS = 8
_TO_SORT_BY_CLASS_WITH_WEIGHTS = 48

# A block is dropped only if it is worse by this fraction of the total weight, which is far more than any rounding.
_MARGIN = 1e-8
# With no more rows than this for each class, a block's cuts take less time to score than its halves take to bound.
_ROWS_A_CLASS = 2
# What is known of each block: the bits of the rows below it and of those above it, and the bound on its cuts.
_BELOW, _ABOVE, _BOUND = range(3)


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
    """A long column's labeled values, sorted within each class, for weights that add exactly.

    NumPy sorts values several times as fast as it finds their order. A *position* is an index of `values`.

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


class _Pending(NamedTuple):
    """A stack of `spans` (depth, 2), each a first row and a stop, with their class `counts` (depth, n_classes).

    The shorter side of a cut goes on top, so the depth is at most the logarithm of the rows.
    """

    spans: np.ndarray
    counts: np.ndarray


class _Workspace(NamedTuple):
    """Where kernels keep each class's weight `left` and `right` of a cut, and its `terms` in the cut's bits."""

    left: np.ndarray
    right: np.ndarray
    terms: np.ndarray


def _workspace(n_classes: int) -> _Workspace:
    return _Workspace(np.empty(n_classes), np.empty(n_classes), np.empty(n_classes))


def mdl_gaps(values: np.ndarray, rows: CutRows) -> list[Gap]:
    """The cuts of `values` (n_rows,) in increasing order. Missing values and unlabeled rows are left out."""
    factor = _TO_SORT_BY_CLASS if rows.weigh_one else _TO_SORT_BY_CLASS_WITH_WEIGHTS
    # Fractional weights are added in the order of the values, since their rounding can decide a tie.
    if _is_long(len(values) // factor, rows.n_classes) and rows.add_exactly:
        return sorted(_split_long(SortedByClass(values, rows)))
    usable = np.flatnonzero(~np.isnan(values) & (rows.labels >= 0))
    usable = usable[np.argsort(values[usable])]
    return _split_sorted(values[usable], rows.labels[usable], rows.weights[usable], rows.n_classes)


def _is_long(n_rows: int, n_classes: int) -> bool:
    return n_classes > 1 and n_rows >= max(_MANY_ROWS, _MANY_ROWS_A_CLASS * n_classes)


def _split_sorted(ordered: np.ndarray, labels: np.ndarray, weights: np.ndarray, n_classes: int) -> list[Gap]:
    """The cuts of rows that are sorted by value, found by scoring every one."""
    if not len(ordered) or ordered[0] == ordered[-1]:
        return []
    depth = len(ordered).bit_length() + 1
    pending = _Pending(np.zeros((depth, 2), dtype=np.int64), np.zeros((depth, n_classes)))
    pending.spans[0, 1], pending.counts[0] = len(ordered), np.bincount(labels, weights, n_classes)
    is_start = np.zeros(len(ordered), dtype=np.bool_)
    nothing_before, whole_logs = np.zeros((1, n_classes)), np.zeros(len(ordered) + 1)
    _flag_starts(ordered, labels, weights, pending, nothing_before, _workspace(n_classes), whole_logs, is_start)
    starts = np.flatnonzero(is_start)
    return list(zip(ordered[starts - 1].tolist(), ordered[starts].tolist(), strict=True))


def _split_long(column: SortedByClass) -> list[Gap]:
    """The same cuts in any order, found by scoring only those of promising blocks."""
    gaps = []
    pending = [column.present]
    while pending:
        span = pending.pop()
        firsts, stops = span
        counts = column.weight(firsts, stops)
        if np.count_nonzero(counts) < 2:
            continue
        if not _is_long((stops - firsts).sum(), len(counts)):
            gaps += _split_sorted(*column.merge(firsts, stops), len(counts))
            continue
        middles = _accepted_cut(column, span, counts)
        if middles is not None:
            below = column.values[middles[middles > firsts] - 1].max()
            above = column.values[middles[middles < stops]].min()
            gaps.append((below, above))
            pending += [np.array([firsts, middles]), np.array([middles, stops])]
    return gaps


def _accepted_cut(column: SortedByClass, span: np.ndarray, counts: np.ndarray) -> np.ndarray | None:
    """Each class's first position past the best cut of a block, if that cut pays its price."""
    blocks = _promising_blocks(column, span, _most_bits(counts))
    if not len(blocks):
        return None
    firsts, stops = blocks[:, 0], blocks[:, 1]
    ordered, labels, weights = column.merge(firsts, stops)
    starts = np.append(0, np.cumsum((stops - firsts).sum(axis=1)))
    before, no_whole_logs = column.weight(span[0], firsts), np.empty(0)
    cut = _best_cut(ordered, labels, weights, counts, starts, before, no_whole_logs, _workspace(len(counts)))
    if cut < 0:
        return None
    block = starts.searchsorted(cut, side="right") - 1
    middles = firsts[block] + np.bincount(labels[starts[block] : cut], minlength=len(counts))
    left = column.weight(span[0], middles)
    return middles if _pays_its_price(counts, left, counts - left) else None


def _most_bits(counts: np.ndarray) -> float:
    """No cut with more bits than this pays its price, whatever the entropy of its sides."""
    total, entropy, present = _class_entropy(counts)
    least_delta = -present * entropy
    return total * entropy - _fixed_price(total, present) - least_delta


# Scoring every cut


@kernel
def _flag_starts(
    ordered: np.ndarray,
    labels: np.ndarray,
    weights: np.ndarray,
    pending: _Pending,
    nothing_before: np.ndarray,
    workspace: _Workspace,
    whole_logs: np.ndarray,
    is_start: np.ndarray,
) -> None:
    """Split the one `pending` span of rows sorted by value again and again, and flag the first row of each new bin."""
    for count in range(2, len(whole_logs)):
        whole_logs[count] = count * math.log2(count)
    # Each turn takes the top span. If its best cut pays, its two sides take its place, and else it is done.
    top = 0
    while top >= 0:
        span, counts = pending.spans[top], pending.counts[top]
        first, stop = span[0], span[1]
        total, _, present = _class_entropy(counts)
        cut = -1
        if present >= 2 and total > 1:
            cut = _best_cut(ordered, labels, weights, counts, span, nothing_before, whole_logs, workspace)
        if cut < 0:
            top -= 1
            continue
        for k in range(len(counts)):
            workspace.left[k] = 0.0
        for row in range(first, cut):
            workspace.left[labels[row]] += weights[row]
        for k in range(len(counts)):
            workspace.right[k] = counts[k] - workspace.left[k]
        if not _pays_its_price(counts, workspace.left, workspace.right):
            top -= 1
            continue
        is_start[cut] = True
        lower, upper = (top + 1, top) if cut - first < stop - cut else (top, top + 1)
        pending.spans[lower, 0], pending.spans[lower, 1] = first, cut
        pending.spans[upper, 0], pending.spans[upper, 1] = cut, stop
        for k in range(len(counts)):
            pending.counts[lower, k], pending.counts[upper, k] = workspace.left[k], workspace.right[k]
        top += 1


@kernel
def _best_cut(
    ordered: np.ndarray,
    labels: np.ndarray,
    weights: np.ndarray,
    counts: np.ndarray,
    starts: np.ndarray,
    before: np.ndarray,
    whole_logs: np.ndarray,
    workspace: _Workspace,
) -> int:
    """The first row past the lowest of the cuts that have the fewest bits, or -1.

    The rows are sorted by value. Block b has those from `starts[b]` to before the next start, and the class counts
    `before[b]` below it. `counts` (n_classes,) also covers the rows that are in no block.
    """
    # With f(n) = n log2 n, a cut's bits are f(left total) + f(right total) - sum over k of terms[k], where
    # terms[k] = f(left[k]) + f(right[k]). The loop moves the cut past one row at a time.
    left, terms = workspace.left, workspace.terms
    total, count_logs = 0.0, 0.0
    for count in counts:
        total += count
        count_logs += _count_log(count, whole_logs)
    best, least = -1, _count_log(total, whole_logs) - count_logs
    for block in range(len(before)):
        left_total = 0.0
        for k in range(len(counts)):
            left[k] = before[block, k]
            left_total += left[k]
            terms[k] = _count_log(left[k], whole_logs) + _count_log(counts[k] - left[k], whole_logs)
        first = starts[block]
        for row in range(first, starts[block + 1]):
            is_a_cut = left_total > 0 if row == first else ordered[row] != ordered[row - 1]
            if is_a_cut:
                bits = _count_log(left_total, whole_logs) + _count_log(total - left_total, whole_logs)
                for k in range(len(terms)):
                    bits -= terms[k]
                if bits < least - _TIE * total:
                    best, least = row, bits
            label = labels[row]  # moving the cut past a row changes only that class's term
            left[label] += weights[row]
            left_total += weights[row]
            terms[label] = _count_log(left[label], whole_logs) + _count_log(counts[label] - left[label], whole_logs)
    return best


@inner_kernel
def _pays_its_price(counts: np.ndarray, left: np.ndarray, right: np.ndarray) -> bool:
    """Fayyad and Irani's test of a cut that parts the class `counts` into `left` and `right`."""
    total, entropy, present = _class_entropy(counts)
    left_total, left_entropy, left_present = _class_entropy(left)
    right_total, right_entropy, right_present = _class_entropy(right)
    gain = entropy - (left_total * left_entropy + right_total * right_entropy) / total
    delta = left_present * left_entropy + right_present * right_entropy - present * entropy
    return gain > (_fixed_price(total, present) + delta) / total


@inner_kernel
def _fixed_price(total: float, present: int) -> float:
    """The bits that name a cut and the classes on its sides."""
    # log2(3^k - 2), in a form that cannot overflow
    codebook = present * math.log2(3.0) + math.log2(1 - 2 * 3.0**-present)
    return math.log2(total - 1) + codebook


@inner_kernel
def _class_entropy(counts: np.ndarray) -> tuple[float, float, int]:
    """The total weight, the class entropy in bits and the number of classes present."""
    total, count_logs, present = 0.0, 0.0, 0
    for count in counts:
        if count > _DUST:
            total += count
            count_logs += count * math.log2(count)
            present += 1
    if present < 2:
        return total, 0.0, present
    return total, math.log2(total) - count_logs / total, present


@inner_kernel
def _count_log(count: float, whole_logs: np.ndarray) -> float:
    """count * log2(count), which `whole_logs` lists for whole numbers."""
    if count < len(whole_logs) and count == int(count) and count >= 0:
        return whole_logs[int(count)]
    return count * math.log2(count) if count > _DUST else 0.0


# Ruling out blocks


def _promising_blocks(column: SortedByClass, span: np.ndarray, most_bits: float) -> np.ndarray:
    """The parts of the block `span` that may hold its best cut, unless that has more than `most_bits`.

    They are (n_blocks, 2, n_classes), in increasing order. A long run of equal values has no cut inside it, so only
    its first row of each class is kept.
    """
    margin = _MARGIN * column.weight(*span).sum()
    blocks, bits = span[None], np.zeros((1, 3))
    is_settled = False
    while not is_settled:
        halves = np.empty((2 * len(blocks), *span.shape), dtype=np.int64)
        half_bits = np.empty((len(halves), 3))
        n_halves, most_bits, is_settled = _halve(
            column.values, column.cumulative, span, blocks, bits, most_bits, margin, halves, half_bits
        )
        blocks, bits = halves[:n_halves], half_bits[:n_halves]
    return blocks


@kernel
def _halve(
    values: np.ndarray,
    cumulative: np.ndarray,
    span: np.ndarray,
    blocks: np.ndarray,
    bits: np.ndarray,
    most_bits: float,
    margin: float,
    halves: np.ndarray,
    half_bits: np.ndarray,
) -> tuple[int, float, bool]:
    """Write the halves of the promising `blocks`, and the short ones whole.

    Returns how many were written, `most_bits` as lowered by the cuts between halves, and whether none was halved.
    """
    n_classes = span.shape[1]
    # A half's bound is the bits of the rows below it, plus those of the rows above it, plus the least that its own
    # rows can add. The cut between two halves is a real one, so the best cut has no more bits than it.
    n_halves, is_settled = 0, True
    for block in range(len(blocks)):
        if bits[block, _BOUND] > most_bits + margin:
            continue
        lower, upper = n_halves, n_halves + 1
        for k in range(n_classes):
            halves[lower, 0, k] = blocks[block, 0, k]
            halves[lower, 1, k] = halves[upper, 1, k] = blocks[block, 1, k]
        half_bits[lower, _BELOW] = bits[block, _BELOW]
        if not _shorten(values, halves[lower]):
            half_bits[lower, _BOUND] = bits[block, _BOUND]
            n_halves += 1
            continue
        for k in range(n_classes):
            halves[upper, 0, k] = halves[lower, 1, k]
        half_bits[upper, _BELOW] = _bits(cumulative, span[0], halves[upper, 0])
        half_bits[lower, _ABOVE] = _bits(cumulative, halves[upper, 0], span[1])
        half_bits[upper, _ABOVE] = bits[block, _ABOVE]
        bits_between = half_bits[upper, _BELOW] + half_bits[lower, _ABOVE]
        if bits_between < most_bits:
            most_bits = bits_between
        for half in range(lower, upper + 1):
            outside = half_bits[half, _BELOW] + half_bits[half, _ABOVE]
            half_bits[half, _BOUND] = outside + _least_bits_inside(cumulative, span, halves[half])
        n_halves += 2
        is_settled = False
    return n_halves, most_bits, is_settled


@inline_kernel
def _shorten(values: np.ndarray, block: np.ndarray) -> bool:
    """Reduce a block to its lower half, and say whether it has an upper one."""
    n_classes = block.shape[1]
    # The pivot is the median of the class that has most rows in the block.
    n_rows, longest, pivot = 0, 0, 0.0
    least, greatest = np.inf, -np.inf
    for k in range(n_classes):
        first, stop = block[0, k], block[1, k]
        n_rows += stop - first
        if stop - first > longest:
            longest, pivot = stop - first, values[(first + stop) // 2]
        if stop > first and values[first] < least:
            least = values[first]
        if stop > first and values[stop - 1] > greatest:
            greatest = values[stop - 1]
    if n_rows <= _ROWS_A_CLASS * n_classes:
        return False
    if least == greatest:
        for k in range(n_classes):
            if block[1, k] > block[0, k]:
                block[1, k] = block[0, k] + 1
        return False
    if pivot == least:  # no row is below it, so it goes to the lower half
        pivot = math.nextafter(pivot, np.inf)
    for k in range(n_classes):
        # A binary search without branches, for the first value of the upper half.
        position, length = block[0, k], block[1, k] - block[0, k]
        while length > 0:
            is_below = values[np.uint64(position + length // 2)] < pivot
            position += is_below * (length - length // 2)
            length //= 2
        block[1, k] = position
    return True


@inline_kernel
def _weight(cumulative: np.ndarray, first: int, stop: int) -> float:
    """The weight of the rows from `first` to before `stop`, as in `SortedByClass.weight`."""
    return cumulative[stop] - cumulative[first] if len(cumulative) else stop - first


@inline_kernel
def _bits(cumulative: np.ndarray, firsts: np.ndarray, stops: np.ndarray) -> float:
    """The weight of some rows, which are one at least, times their class entropy."""
    total, count_logs = 0.0, 0.0
    for k in range(len(firsts)):
        count = _weight(cumulative, firsts[k], stops[k])
        if count > 0:
            total += count
            count_logs += count * math.log2(count)
    return total * math.log2(total) - count_logs


@inline_kernel
def _least_bits_inside(cumulative: np.ndarray, span: np.ndarray, block: np.ndarray) -> float:
    """A bound on the bits that a block's rows add to those of the rows below and above it, wherever the cut is.

    A side's bits are concave in its class counts. So a row that joins a side adds at least -log2 of the proportion
    that its class ends up with there. That is largest if the side gets the block's rows of that class and no others.
    """
    total_below, total_above = 0.0, 0.0
    for k in range(span.shape[1]):
        total_below += _weight(cumulative, span[0, k], block[0, k])
        total_above += _weight(cumulative, block[1, k], span[1, k])
    bits = 0.0
    for k in range(span.shape[1]):
        inside = _weight(cumulative, block[0, k], block[1, k])
        if inside > 0:
            rate_below = _weight(cumulative, span[0, k], block[1, k]) / (total_below + inside)
            rate_above = _weight(cumulative, block[0, k], span[1, k]) / (total_above + inside)
            bits -= inside * math.log2(rate_below if rate_below > rate_above else rate_above)
    return bits
