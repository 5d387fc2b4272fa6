"""Pearson's chi-square tests for each pair of features and the class.

A test of two variables given a third adds up, over the third's states, (total - 1) * (the sum over cells of
count**2 / (row total * column total) - 1). Under independence its mean is exactly its degrees of freedom. Every such
row or column total is a margin of the pair's one table, so two passes over that table serve all three tests.
"""

from typing import NamedTuple

import numpy as np
from scipy import stats

from bnens._basics.kernel import inline_kernel, inner_kernel, kernel

# Statistics are rounded to so many decimals, so that rounding errors break no ties.
DECIMALS = 6


class ChiSquares(NamedTuple):
    """Chi-square statistics and their degrees of freedom, in arrays of one shape."""

    statistic: np.ndarray
    freedom: np.ndarray

    def p_values(self) -> np.ndarray:
        return np.where(self.freedom > 0, stats.chi2.sf(self.statistic, np.maximum(self.freedom, 1)), 1.0)

    def excess(self) -> np.ndarray:
        return np.round(self.statistic - self.freedom, DECIMALS)


class _Strata(NamedTuple):
    """For each state of the variable that is given, what its test needs. All are zero between pairs.

    Attributes
    ----------
    totals : its weight
    ratios : the sum over its cells of count**2 / (row total * column total)
    n_rows, n_columns : how many of its rows and columns are not empty
    """

    totals: np.ndarray
    ratios: np.ndarray
    n_rows: np.ndarray
    n_columns: np.ndarray


class _Room(NamedTuple):
    """A pair's `table` as (a, b, class), its margins (states, n_classes), and its strata. Zero between pairs."""

    table: np.ndarray
    a_by_class: np.ndarray
    b_by_class: np.ndarray
    of_a: _Strata
    of_b: _Strata
    of_class: _Strata


def pair_tests(
    codes: np.ndarray, labels: np.ndarray, weights: np.ndarray, sizes: np.ndarray, n_classes: int, allowed: np.ndarray
) -> tuple[ChiSquares, ChiSquares]:
    """For each `allowed` pair [a, b], the tests of a and b given the class, and of a and the class given b."""
    together = ChiSquares(np.zeros(allowed.shape), np.zeros(allowed.shape))
    given = ChiSquares(np.zeros(allowed.shape), np.zeros(allowed.shape))
    a_sizes, b_sizes = (sizes[side] for side in np.nonzero(np.triu(allowed, 1)))
    most_a, most_b = a_sizes.max(initial=0), b_sizes.max(initial=0)
    room = _Room(
        np.zeros((a_sizes * b_sizes).max(initial=0) * n_classes),
        np.zeros((most_a, n_classes)),
        np.zeros((most_b, n_classes)),
        *(_Strata(*np.zeros((4, size))) for size in (most_a, most_b, n_classes)),
    )
    _fill_tests(codes, labels, weights, sizes, allowed, room, together, given)
    return together, given


@kernel
def _fill_tests(
    codes: np.ndarray,
    labels: np.ndarray,
    weights: np.ndarray,
    sizes: np.ndarray,
    allowed: np.ndarray,
    room: _Room,
    together: ChiSquares,
    given: ChiSquares,
) -> None:
    table, a_by_class, b_by_class, of_a, of_b, of_class = room
    n_classes = a_by_class.shape[1]
    for a in range(len(codes)):
        for b in range(a + 1, len(codes)):
            if not allowed[a, b]:
                continue
            for row in range(len(weights)):
                cell = (codes[a, row] * sizes[b] + codes[b, row]) * n_classes + labels[row]
                table[np.uint64(cell)] += weights[row]
            _sum_margins(room, sizes[a], sizes[b])
            _invert_margin(a_by_class, sizes[a], of_a, of_class.n_rows)
            _invert_margin(b_by_class, sizes[b], of_b, of_class.n_columns)
            _sum_ratios(room, sizes[a], sizes[b])
            given.statistic[b, a], given.freedom[b, a] = _take_test(of_a, sizes[a])
            given.statistic[a, b], given.freedom[a, b] = _take_test(of_b, sizes[b])
            statistic, freedom = _take_test(of_class, n_classes)
            together.statistic[a, b] = together.statistic[b, a] = statistic
            together.freedom[a, b] = together.freedom[b, a] = max(freedom, 1.0)


@inner_kernel
def _sum_margins(room: _Room, a_size: int, b_size: int) -> None:
    """Each feature's counts by class, and the classes' totals."""
    table, a_by_class, b_by_class, _, _, of_class = room
    n_classes = a_by_class.shape[1]
    for i in range(a_size):
        for j in range(b_size):
            start = (i * b_size + j) * n_classes
            for k in range(n_classes):
                count = table[np.uint64(start + k)]
                a_by_class[i, k] += count
                b_by_class[j, k] += count
        for k in range(n_classes):
            of_class.totals[k] += a_by_class[i, k]


@inner_kernel
def _invert_margin(by_class: np.ndarray, size: int, strata: _Strata, n_states: np.ndarray) -> None:
    """Invert the counts of a feature, and count the classes that each state has and the states of each class."""
    for i in range(size):
        total, n_classes = 0.0, 0
        for k in range(by_class.shape[1]):
            count = by_class[i, k]
            total += count
            n_classes += count > 0
            n_states[k] += count > 0
            by_class[i, k] = _inverse(count)
        strata.totals[i], strata.n_columns[i] = total, n_classes


@inner_kernel
def _sum_ratios(room: _Room, a_size: int, b_size: int) -> None:
    """The ratios of all three tests, from the table and the inverses of its margins. It clears those."""
    table, a_inverses, b_inverses, of_a, of_b, of_class = room
    n_classes = a_inverses.shape[1]
    for i in range(a_size):
        for j in range(b_size):
            start = (i * b_size + j) * n_classes
            total, given_a, given_b = 0.0, 0.0, 0.0
            for k in range(n_classes):
                count = table[np.uint64(start + k)]
                table[np.uint64(start + k)] = 0.0
                a_share, b_share = count * a_inverses[i, k], count * b_inverses[j, k]
                total += count
                given_a += count * a_share
                given_b += count * b_share
                of_class.ratios[k] += a_share * b_share
            of_a.ratios[i] += given_a * _inverse(total)
            of_b.ratios[j] += given_b * _inverse(total)
            of_a.n_rows[i] += total > 0
            of_b.n_rows[j] += total > 0
        for k in range(n_classes):
            a_inverses[i, k] = 0.0
    for j in range(b_size):
        for k in range(n_classes):
            b_inverses[j, k] = 0.0


@inner_kernel
def _take_test(strata: _Strata, size: int) -> tuple[float, float]:
    """The statistic and its degrees of freedom. It clears the strata."""
    totals, ratios, n_rows, n_columns = strata
    statistic, freedom = 0.0, 0.0
    for i in range(size):
        if totals[i] > 1:
            statistic += (totals[i] - 1) * (ratios[i] - 1)
            freedom += (n_rows[i] - 1) * (n_columns[i] - 1)
        totals[i] = ratios[i] = n_rows[i] = n_columns[i] = 0.0
    return statistic, freedom


@inline_kernel
def _inverse(count: float) -> float:
    """Zero for an empty cell. It has no branch, which a sparse table would keep mispredicting."""
    return (count > 0) / max(count, 1e-300)
