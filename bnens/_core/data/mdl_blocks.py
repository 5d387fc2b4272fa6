"""Ruling out most of a long column's cuts without scoring them.

A *block* is the rows whose values lie in an interval. It is held as (2, n_classes): each class's first position in a
`SortedByClass`, and the one past its last. The class counts on either side of a block give a bound on the bits of any
cut inside it. Blocks that cannot hold the best cut are dropped and the rest are halved, until all are short.
"""

import math

import numpy as np

from bnens._basics.kernel import inline_kernel, kernel
from bnens._core.data.sorting import SortedByClass

# A block is dropped only if it is worse by this share of the total weight, which is far more than any rounding.
_MARGIN = 1e-8
# With no more rows than this for each class, a block's cuts take less time to score than its halves take to bound.
_ROWS_A_CLASS = 2
# What is known of each block: the bits of the rows below it and of those above it, and the bound on its cuts.
_BELOW, _ABOVE, _BOUND = range(3)


def promising_blocks(column: SortedByClass, span: np.ndarray, most_bits: float) -> np.ndarray:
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

    A side's bits are concave in its class counts. So a row that joins a side adds at least -log2 of the share that
    its class ends up with there. That share is largest if the side gets the block's rows of that class and no others.
    """
    total_below, total_above = 0.0, 0.0
    for k in range(span.shape[1]):
        total_below += _weight(cumulative, span[0, k], block[0, k])
        total_above += _weight(cumulative, block[1, k], span[1, k])
    bits = 0.0
    for k in range(span.shape[1]):
        inside = _weight(cumulative, block[0, k], block[1, k])
        if inside > 0:
            share_below = _weight(cumulative, span[0, k], block[1, k]) / (total_below + inside)
            share_above = _weight(cumulative, block[0, k], span[1, k]) / (total_above + inside)
            bits -= inside * math.log2(share_below if share_below > share_above else share_above)
    return bits
