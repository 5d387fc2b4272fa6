"""The tests of dependence by which the forest screens its features: of pairs, and of larger groups.

**Pairs** get Pearson's chi-square tests. The statistic of two variables given a third is a sum over *strata*, the
third's states. A stratum is a two-way table with n rows of data, and adds::

    (n - 1) * (the sum over its cells of count^2 / (row total * column total) - 1)

Under independence the mean of that is exactly its degrees of freedom. Every such total is a margin of the one table of
the pair and the class, so two passes over that table serve all three tests.

**Groups** of features may bear on the class only together, as the bits of a parity do. The *evidence* for a group is
the log marginal likelihood of the labels, when each joint state of the group has class probabilities of its own.
"""

import math
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy import stats

from bnens._basics.kernel import inline_kernel, inner_kernel, kernel
from bnens._core.data.encoding import Batch

# Statistics are rounded to so many decimals, so that rounding errors break no ties.
DECIMALS = 6

# The most groups of one size that are tried: of up to three features, which allows 67 features, and of more.
_MOST_SMALL_GROUPS = 50_000
_MOST_LARGE_GROUPS = 5_000
# A feature with more states is in no group.
_MOST_STATES = 30
# The Bayes factor that a group needs, for each group tried. Noise reaches it about once in so many tables.
_LEAST_BAYES_FACTOR = 1000


class ChiSquares(NamedTuple):
    """Chi-square statistics and their degrees of freedom, in arrays of one shape."""

    statistic: np.ndarray
    freedom: np.ndarray

    def p_values(self) -> np.ndarray:
        return np.where(self.freedom > 0, stats.chi2.sf(self.statistic, np.maximum(self.freedom, 1)), 1.0)

    def excess(self) -> np.ndarray:
        """The statistic less its mean under independence, so that many levels earn nothing."""
        return np.round(self.statistic - self.freedom, DECIMALS)


class _Strata(NamedTuple):
    """What one test needs of each stratum. Each array is (n_strata,), and is zero between pairs.

    Attributes
    ----------
    totals : the stratum's weight
    ratios : the sum over its cells of count^2 / (row total * column total)
    n_rows, n_columns : how many rows and columns of its table are not empty
    """

    totals: np.ndarray
    ratios: np.ndarray
    n_rows: np.ndarray
    n_columns: np.ndarray


class _Workspace(NamedTuple):
    """The flat `table` (a, b, class) of a pair, its two margins, and the strata of the test given each variable."""

    table: np.ndarray
    a_by_class: np.ndarray
    b_by_class: np.ndarray
    of_a: _Strata
    of_b: _Strata
    of_class: _Strata


def pair_tests(
    codes: np.ndarray, labels: np.ndarray, weights: np.ndarray, sizes: np.ndarray, n_classes: int, allowed: np.ndarray
) -> tuple[ChiSquares, ChiSquares]:
    """For each `allowed` pair [a, b], the tests of a and b given the class, and of a and the class given b.

    `codes` is (n_features, n_rows), and `sizes` has each feature's number of states.
    """
    together = ChiSquares(np.zeros(allowed.shape), np.zeros(allowed.shape))
    given = ChiSquares(np.zeros(allowed.shape), np.zeros(allowed.shape))
    a_sizes, b_sizes = (sizes[side] for side in np.nonzero(np.triu(allowed, 1)))
    most_a, most_b = a_sizes.max(initial=0), b_sizes.max(initial=0)
    workspace = _Workspace(
        np.zeros((a_sizes * b_sizes).max(initial=0) * n_classes),
        np.zeros((most_a, n_classes)),
        np.zeros((most_b, n_classes)),
        *(_Strata(*np.zeros((4, size))) for size in (most_a, most_b, n_classes)),
    )
    _fill_tests(codes, labels, weights, sizes, allowed, workspace, together, given)
    return together, given


@kernel
def _fill_tests(
    codes: np.ndarray,
    labels: np.ndarray,
    weights: np.ndarray,
    sizes: np.ndarray,
    allowed: np.ndarray,
    workspace: _Workspace,
    together: ChiSquares,
    given: ChiSquares,
) -> None:
    """For each pair, count its table and make its three tests. The steps leave the workspace zero for the next."""
    table, a_by_class, b_by_class, of_a, of_b, of_class = workspace
    n_classes = a_by_class.shape[1]
    for a in range(len(codes)):
        for b in range(a + 1, len(codes)):
            if not allowed[a, b]:
                continue
            for row in range(len(weights)):
                cell = (codes[a, row] * sizes[b] + codes[b, row]) * n_classes + labels[row]
                table[np.uint64(cell)] += weights[row]
            _sum_margins(workspace, sizes[a], sizes[b])
            _invert_margin(a_by_class, sizes[a], of_a, of_class.n_rows)
            _invert_margin(b_by_class, sizes[b], of_b, of_class.n_columns)
            _sum_ratios(workspace, sizes[a], sizes[b])
            given.statistic[b, a], given.freedom[b, a] = _take_test(of_a, sizes[a])
            given.statistic[a, b], given.freedom[a, b] = _take_test(of_b, sizes[b])
            statistic, freedom = _take_test(of_class, n_classes)
            together.statistic[a, b] = together.statistic[b, a] = statistic
            together.freedom[a, b] = together.freedom[b, a] = max(freedom, 1.0)


@inner_kernel
def _sum_margins(workspace: _Workspace, a_size: int, b_size: int) -> None:
    """Each feature's counts by class, and the classes' totals."""
    table, a_by_class, b_by_class, _, _, of_class = workspace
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
    """Replace a feature's counts by their inverses, and note the totals and the non-empty rows and columns."""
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
def _sum_ratios(workspace: _Workspace, a_size: int, b_size: int) -> None:
    """The ratios of all three tests, from the table and the inverses of its margins. It clears those."""
    table, a_inverses, b_inverses, of_a, of_b, of_class = workspace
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


class Interaction(NamedTuple):
    """The `features` of a group, and the log Bayes factor that one of them, otherwise of no use, adds to the rest."""

    features: np.ndarray
    evidence: float


def find_interactions(
    rows: Batch, sizes: np.ndarray, n_classes: int, relevant: np.ndarray, largest: int
) -> list[Interaction]:
    """For each feature that is not known to be `relevant` (n_features,), the best small group in which it is, if any.

    `sizes` (n_features,) are the features' numbers of states. Groups are tried in order of size, up to `largest`, for
    as long as they are few enough to try them all.
    """
    candidates = np.flatnonzero(sizes <= _MOST_STATES).tolist()
    relevant = relevant.copy()
    found: list[Interaction] = []
    for size in range(2, min(largest, len(candidates)) + 1):
        most_groups = _MOST_SMALL_GROUPS if size <= 3 else _MOST_LARGE_GROUPS
        if relevant[candidates].all() or math.comb(len(candidates), size) > most_groups:
            break
        groups = np.array(list(combinations(candidates, size)))
        has_unknown = ~relevant[groups].all(axis=1)
        has_enough_rows = sizes[groups].prod(axis=1, dtype=float) * n_classes <= min(rows.weights.sum(), 2**16)
        for interaction in _significant(rows, sizes, n_classes, relevant, groups[has_unknown & has_enough_rows]):
            if not relevant[interaction.features].all():
                relevant[interaction.features] = True
                found.append(interaction)
    return found


def _significant(
    rows: Batch, sizes: np.ndarray, n_classes: int, relevant: np.ndarray, groups: np.ndarray
) -> list[Interaction]:
    """Those of `groups` (n_groups, size) that need a feature not known to be relevant, the strongest first."""
    if not len(groups):
        return []
    totals = np.bincount(rows.labels, rows.weights, n_classes) + 1
    pseudo_counts = totals / totals.sum()

    def evidence(of: np.ndarray) -> np.ndarray:
        return _log_evidence(rows.encoded.codes, sizes, rows.labels, rows.weights, pseudo_counts, of)

    threshold = math.log(_LEAST_BAYES_FACTOR * groups.size)
    of_nothing = evidence(np.empty((1, 0), dtype=groups.dtype))[0]
    of_groups = evidence(groups)
    promising = of_groups - of_nothing > threshold
    groups, of_groups = groups[promising], of_groups[promising]

    # A group's gain is the most evidence that it loses without one of its features that are not yet relevant.
    gains = np.zeros(len(groups))
    for position in range(groups.shape[1]):
        unknown = ~relevant[groups[:, position]]
        of_the_rest = evidence(np.ascontiguousarray(np.delete(groups[unknown], position, axis=1)))
        gain = of_groups[unknown] - np.maximum(of_the_rest, of_nothing)
        gains[unknown] = np.maximum(gains[unknown], gain)
    strongest_first = np.argsort(-gains, kind="stable")
    return [Interaction(groups[i], float(gains[i])) for i in strongest_first if gains[i] > threshold]


@kernel
def _log_evidence(
    codes: np.ndarray,
    sizes: np.ndarray,
    labels: np.ndarray,
    weights: np.ndarray,
    pseudo_counts: np.ndarray,
    groups: np.ndarray,
) -> np.ndarray:
    """The evidence (n_groups,) for each of `groups` (n_groups, size), under Dirichlet `pseudo_counts` a that sum to 1.

    A joint state with n rows, n_k of them of class k, adds sum_k (lgamma(n_k + a_k) - lgamma(a_k)) - lgamma(n + 1).
    """
    n_classes = len(pseudo_counts)
    log_gammas = np.zeros(n_classes)
    for k in range(n_classes):
        log_gammas[k] = math.lgamma(pseudo_counts[k])
    evidence = np.zeros(len(groups))
    cells = np.empty(len(labels), np.uint32)
    for group in range(len(groups)):
        for row in range(len(cells)):
            cells[row] = labels[row]
        # Each row's flat index in the group's table, in which the class is fastest.
        n_cells = n_classes
        for feature in groups[group]:
            column, stride = codes[feature], np.uint32(n_cells)
            for row in range(len(cells)):
                cells[row] += column[row] * stride
            n_cells *= sizes[feature]
        table = np.zeros(n_cells)
        for row in range(len(cells)):
            table[cells[row]] += weights[row]
        for start in range(0, n_cells, n_classes):
            total = 0.0
            for k in range(n_classes):
                if table[start + k] > 0:
                    total += table[start + k]
                    evidence[group] += math.lgamma(table[start + k] + pseudo_counts[k]) - log_gammas[k]
            evidence[group] -= math.lgamma(total + 1)
    return evidence
