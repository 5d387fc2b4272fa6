"""Fayyad and Irani's recursive splitting of a column, by minimum description length (MDL).

The *bits* of a cut are the class entropy on each side of it, times that side's weight. The best cut has the fewest.
A cut is given as its *gap*: the value just below it and the value just above it.
"""

import math
from typing import NamedTuple

import numpy as np

from bnens._basics.kernel import inner_kernel, kernel
from bnens._core.data.mdl_blocks import promising_blocks
from bnens._core.data.sorting import CutRows, SortedByClass

Gap = tuple[float, float]

# What subtracting fractional weights leaves of an empty class.
_DUST = 1e-10
# Cuts whose bits differ by less than this share of the total weight are tied, and the lowest is taken.
_TIE = 1e-12
# With fewer rows than this, or than this for each class, scoring every cut is quicker than ruling some out.
_MANY_ROWS = 4096
_MANY_ROWS_A_CLASS = 32
# Sorting by class pays only for a column that is this many times as long. It gains less with weights.
_TO_SORT_BY_CLASS = 8
_TO_SORT_BY_CLASS_WITH_WEIGHTS = 48


class _Pending(NamedTuple):
    """A stack of `spans` (depth, 2), each a first row and a stop, with their class `counts` (depth, n_classes).

    The shorter side of a cut goes on top, so the depth is at most the logarithm of the rows.
    """

    spans: np.ndarray
    counts: np.ndarray


class _Room(NamedTuple):
    """Where kernels keep each class's weight `left` and `right` of a cut, and its `terms` in the cut's bits."""

    left: np.ndarray
    right: np.ndarray
    terms: np.ndarray


def _room(n_classes: int) -> _Room:
    return _Room(np.empty(n_classes), np.empty(n_classes), np.empty(n_classes))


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
    _flag_starts(ordered, labels, weights, pending, nothing_before, _room(n_classes), whole_logs, is_start)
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
    blocks = promising_blocks(column, span, _most_bits(counts))
    if not len(blocks):
        return None
    firsts, stops = blocks[:, 0], blocks[:, 1]
    ordered, labels, weights = column.merge(firsts, stops)
    starts = np.append(0, np.cumsum((stops - firsts).sum(axis=1)))
    before, no_whole_logs = column.weight(span[0], firsts), np.empty(0)
    cut = _best_cut(ordered, labels, weights, counts, starts, before, no_whole_logs, _room(len(counts)))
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


@kernel
def _flag_starts(
    ordered: np.ndarray,
    labels: np.ndarray,
    weights: np.ndarray,
    pending: _Pending,
    nothing_before: np.ndarray,
    room: _Room,
    whole_logs: np.ndarray,
    is_start: np.ndarray,
) -> None:
    """Split the one `pending` span of rows sorted by value again and again, and flag the first row of each new bin."""
    for count in range(2, len(whole_logs)):
        whole_logs[count] = count * math.log2(count)
    top = 0
    while top >= 0:
        span, counts = pending.spans[top], pending.counts[top]
        first, stop = span[0], span[1]
        total, _, present = _class_entropy(counts)
        cut = -1
        if present >= 2 and total > 1:
            cut = _best_cut(ordered, labels, weights, counts, span, nothing_before, whole_logs, room)
        if cut < 0:
            top -= 1
            continue
        for k in range(len(counts)):
            room.left[k] = 0.0
        for row in range(first, cut):
            room.left[labels[row]] += weights[row]
        for k in range(len(counts)):
            room.right[k] = counts[k] - room.left[k]
        if not _pays_its_price(counts, room.left, room.right):
            top -= 1
            continue
        is_start[cut] = True
        lower, upper = (top + 1, top) if cut - first < stop - cut else (top, top + 1)
        pending.spans[lower, 0], pending.spans[lower, 1] = first, cut
        pending.spans[upper, 0], pending.spans[upper, 1] = cut, stop
        for k in range(len(counts)):
            pending.counts[lower, k], pending.counts[upper, k] = room.left[k], room.right[k]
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
    room: _Room,
) -> int:
    """The first row past the lowest of the cuts that have the fewest bits, or -1.

    The rows are sorted by value. Block b has those from `starts[b]` to before the next start, and the class counts
    `before[b]` below it. `counts` (n_classes,) also covers the rows that are in no block.
    """
    left, terms = room.left, room.terms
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
