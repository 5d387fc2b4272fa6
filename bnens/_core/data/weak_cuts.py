"""What numeric="auto" adds to MDL: cuts for the numbers that MDL left whole, where the table shows that they matter.

MDL judges each column alone, at a high price. So it misses many columns that each say a little, and a column that
matters only beside another. Both are found here by chi-square tests, whose statistic is about twice the log likelihood
that a column adds. Noise passes about once in a hundred tables, and a table whose other columns say far more keeps
exactly MDL's cuts. Whole numbers that have no order become a category by the same measure.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp
from scipy.stats import chi2

from bnens._core.data.columns import Column, as_numbers, encode_discrete, find_levels
from bnens._core.data.cuts import cuts_between
from bnens._core.data.dataset import UNLABELED, Dataset
from bnens._core.data.learning import SchemaOptions
from bnens._core.data.sampling import sample_keeping_rare_classes
from bnens._core.data.weights import evidence, independent_weights, selection_weights

# The sample has about this many values, within these numbers of rows.
_SAMPLE_VALUES = 200_000
_SAMPLE_ROWS = 2000, 10_000
# The Bayes factor for "some of these columns matter", and the chance that any pair of noise columns passes.
_LEAST_BAYES_FACTOR = 10.0
_FALSE_PAIR_RATE = 0.002
# The chance that an independent column is taken to repeat another.
_FALSE_REPEAT_RATE = 0.05
# New cuts must say at least this share of what the columns that have states say already.
_LEAST_SHARE = 0.2
# Codes that say this much for each row and class beyond the first need no such share.
_STRONG_CODES = 0.1
# Fine bins can keep so few codes apart, and still place a new number.
_FEW_CODES = 8
# The grid of the pooled test: the share of the columns that matter, and their signal's variance over the noise's.
_SHARES = np.array([1.0, 0.5, 0.2, 0.05])
_SIGNALS = 2.0 ** np.arange(-2, 5)
# Pairs are sought with columns of at most so many states, and in a table of so many entries.
_MOST_PARTNER_STATES = 64
_MOST_PAIR_ENTRIES = 2_000_000
_N_CANDIDATE_CUTS = 256


@dataclass(frozen=True)
class _Sample:
    """The `labels` (n_rows,) of some labeled rows, counted from 0 without gaps, and their `weights` as evidence."""

    labels: np.ndarray
    weights: np.ndarray

    @property
    def n_classes(self) -> int:
        return int(self.labels.max()) + 1

    def table(self, codes: np.ndarray) -> np.ndarray:
        """The weight of each state and class: (n_states, n_classes). The code -1 is for a missing value."""
        size = (int(codes.max()) + 2) * self.n_classes
        counts = np.bincount((codes + 1) * self.n_classes + self.labels, self.weights, size)
        return counts.reshape(-1, self.n_classes)[1:]


class _Test(NamedTuple):
    """Chi-square statistics, and their degrees of freedom."""

    statistic: np.ndarray
    freedom: np.ndarray

    @property
    def excess(self) -> np.ndarray:
        return self.statistic - self.freedom


def with_codes_and_weak_cuts(columns: Sequence[Column], data: Dataset, options: SchemaOptions) -> tuple[Column, ...]:
    """The `columns`, with codes as categories, and cuts for those under "auto" that have none but do matter."""
    if not options.keeps_codes and any(column.is_nominal for column in columns):
        columns = _with_codes(columns, data, options)
    table = data.table
    rules, given = options.number_rules(table.names, table.naming), {column.name for column in options.given}
    uncut = [
        position
        for position, column in enumerate(columns)
        if column.kind == "binned" and not column.cuts and column.name not in given
        if (rules[column.name].strategy if column.name in rules else options.strategy) == "auto"
    ]
    if not uncut:
        return tuple(columns)
    rows, sample = _draw_sample(data, options.weight_kind)
    if sample.n_classes < 2:
        return tuple(columns)
    numbers = [as_numbers(columns[position].name, table.columns[position][rows]) for position in uncut]
    others = [
        _states(column, table.columns[position][rows])
        for position, column in enumerate(columns)
        if column.cuts or len(column.levels) > 1
    ]
    known = sum(_dependence(codes, sample) for codes in others)
    least_excess = _LEAST_SHARE * known
    ranked = [_Ranked(values, sample.weights) for values in numbers]
    partners = [codes for codes in others if codes.max() < _MOST_PARTNER_STATES]
    paired = _paired_cuts(ranked, partners, sample, least_excess)
    partners += [ranked[index].binned(cuts) for index, cuts in paired.items()]
    alone = {index: own for index, own in enumerate(ranked) if index not in paired and len(own.values) > 1}
    result = list(columns)
    for index, cuts in (paired | _pooled_cuts(alone, partners, sample, least_excess)).items():
        result[uncut[index]] = replace(columns[uncut[index]], cuts=cuts, is_weak=index not in paired)
    return tuple(result)


def _with_codes(columns: Sequence[Column], data: Dataset, options: SchemaOptions) -> list[Column]:
    """Codes become a category, unless that adds little to their cuts: many levels make TAN's tables noisy.

    The models that take fine bins shrink each level by its rows, and so lose nothing.
    """
    rows, sample = _draw_sample(data, options.weight_kind)
    cells = data.table.columns
    said = [
        _dependence(_states(column, cells[position][rows]), sample) if column.is_discrete else 0.0
        for position, column in enumerate(columns)
    ]
    least_excess = min(_LEAST_SHARE * sum(said), _STRONG_CODES * sample.weights.sum() * (sample.n_classes - 1))
    result = list(columns)
    for position, column in enumerate(columns):
        if column.is_nominal:
            # Blanks turn a column of integers into floats.
            found = find_levels(column.name, cells[position][:])
            levels = tuple(int(level) if float(level).is_integer() else level for level in found)
            category = Column(column.name, "categorical", levels, missing_level=column.missing_level)
            added = _dependence(_states(category, cells[position][rows]), sample) - said[position]
            if len(levels) > _FEW_CODES if options.strategy == "fine" else added > least_excess:
                result[position] = category
    return result


def _dependence(codes: np.ndarray, sample: _Sample) -> float:
    """What a column says of the class: its chi-square statistic beyond the degrees of freedom, or zero."""
    return max(0.0, float(_independence(sample.table(codes)).excess))


def _draw_sample(data: Dataset, weight_kind: str) -> tuple[np.ndarray, _Sample]:
    """The positions of some labeled rows, and their labels and weights."""
    size = int(np.clip(_SAMPLE_VALUES // len(data.table.names), *_SAMPLE_ROWS))
    rows = np.flatnonzero(data.labels != UNLABELED)
    rows = rows[sample_keeping_rare_classes(data.labels[rows], size, seed=0)]
    weighting, labels = data.weighting(weight_kind), data.labels[rows]
    weights = selection_weights(weighting, labels, evidence(weighting, labels, data.weights[rows]))
    weights = independent_weights(labels, weights, None if data.groups is None else data.groups[rows])
    return rows, _Sample(np.unique(labels, return_inverse=True)[1], weights)


def _states(column: Column, values: np.ndarray) -> np.ndarray:
    """The column's codes for these raw values, with -1 for an unobserved one."""
    codes = np.empty(len(values), dtype=np.int64)
    encode_discrete(column, values, codes)
    return np.where(codes == column.n_states, -1, codes)


def _independence(counts: np.ndarray) -> _Test:
    """Pearson's test of each table (..., n_states, n_classes). States and classes with no rows are left out."""
    of_states, of_classes = counts.sum(axis=-1, keepdims=True), counts.sum(axis=-2, keepdims=True)
    expected = of_states * of_classes / np.maximum(of_states.sum(axis=-2, keepdims=True), 1e-12)
    statistic = (np.square(counts - expected) / np.maximum(expected, 1e-12)).sum(axis=(-2, -1))
    n_states, n_classes = (np.count_nonzero(totals > 1e-9, axis=(-2, -1)) for totals in (of_states, of_classes))
    return _Test(statistic, np.maximum(n_states - 1, 0) * np.maximum(n_classes - 1, 0))


class _Ranked:
    """A column's distinct `values`, the `codes` (n_rows,) that index them, and the share of the weight up to each."""

    def __init__(self, numbers: np.ndarray, weights: np.ndarray) -> None:
        is_present = ~np.isnan(numbers)
        self.codes = np.full(len(numbers), -1)
        self.values, self.codes[is_present] = np.unique(numbers[is_present], return_inverse=True)
        totals = np.bincount(self.codes[is_present], weights[is_present])
        self.shares = np.cumsum(totals) / max(totals.sum(), 1e-12)

    def quantile_cuts(self, shares: Sequence[float] | np.ndarray) -> tuple[float, ...]:
        """The cuts that leave nearest to these shares of the weight below them."""
        if len(self.values) < 2:
            return ()
        below = np.unique(np.searchsorted((self.shares[:-2] + self.shares[1:-1]) / 2, shares))
        return cuts_between(self.values[below], self.values[below + 1])

    def binned(self, cuts: Sequence[float]) -> np.ndarray:
        return np.append(np.searchsorted(cuts, self.values), -1)[self.codes]

    @cached_property
    def halves(self) -> np.ndarray:
        return self.binned(self.quantile_cuts([0.5]))


def _pair_counts(
    halves: Sequence[np.ndarray], partners: Sequence[np.ndarray], sample: _Sample
) -> tuple[np.ndarray, np.ndarray]:
    """The counts (n_halves, 2, all the partners' states, n_classes), and where each partner's states start."""
    sizes = [max(int(codes.max()), 0) + 1 for codes in partners]
    of_states = np.concatenate([codes == np.arange(size)[:, None] for codes, size in zip(partners, sizes, strict=True)])
    of_halves = np.concatenate([codes == np.arange(2)[:, None] for codes in halves])
    counts = np.empty((len(of_halves), len(of_states), sample.n_classes))
    for label in range(sample.n_classes):
        rows = np.flatnonzero(sample.labels == label)
        weighted = of_halves[:, rows] * sample.weights[rows].astype(np.float32)
        counts[..., label] = weighted @ of_states[:, rows].astype(np.float32).T
    return counts.reshape(len(halves), 2, -1, sample.n_classes), np.cumsum([0, *sizes[:-1]])


def _within_budget(
    halves: Sequence[np.ndarray], partners: Sequence[np.ndarray], n_classes: int
) -> tuple[Sequence[np.ndarray], Sequence[np.ndarray]]:
    """The first of each, if the table is too wide for every pair."""
    n_halves = int(np.sqrt(_MOST_PAIR_ENTRIES / (4 * n_classes)))
    n_states = np.cumsum([max(codes.max(), 0) + 1 for codes in partners])
    return halves[:n_halves], partners[: 1 + int(np.searchsorted(n_states, 2 * n_halves))]


# Many weak columns


def _pooled_cuts(
    ranked: dict[int, _Ranked], partners: Sequence[np.ndarray], sample: _Sample, least_excess: float
) -> dict[int, tuple[float, ...]]:
    """A cut at the median where the classes differ in location, and two at the quartiles where they do in spread.

    More bins would add more noise than signal to a column that MDL found too weak for any.
    """
    if not ranked:
        return {}
    indices = np.array(list(ranked))
    test = _Test(*np.transpose([_rank_tests(column, sample) for column in ranked.values()]))
    excess = test.excess.max(axis=0)
    chosen = _supported(test, least_excess)
    if chosen.any():
        order = [i for i in np.argsort(-excess, kind="stable") if chosen[:, i].any()]
        repeats = np.array(order)[_repeat_others([ranked[indices[i]].halves for i in order], partners, sample)]
        indices = np.delete(indices, repeats)
        kept = np.delete(chosen, repeats, axis=1)
        chosen = kept & _supported(_Test(*(np.delete(part, repeats, axis=1) for part in test)), least_excess)
    return {
        index: ranked[index].quantile_cuts([0.5] * is_shifted + [0.25, 0.75] * is_spread)
        for index, (is_shifted, is_spread) in zip(indices.tolist(), chosen.T.tolist(), strict=True)
        if is_shifted or is_spread
    }


def _repeat_others(halves: Sequence[np.ndarray], partners: Sequence[np.ndarray], sample: _Sample) -> np.ndarray:
    """Flags the columns that depend, within the classes, on a partner or on an earlier column that is not flagged.

    What such a column says of the class has been said already, and naive Bayes would count it again.
    """
    tested, every = _within_budget(halves, [*partners, *halves], sample.n_classes)
    counts, starts = _pair_counts(tested, every, sample)
    is_dependent = np.empty((len(tested), len(every)), dtype=bool)
    for partner, own in enumerate(np.split(counts, starts[1:], axis=2)):
        statistic, freedom = (part.sum(axis=1) for part in _independence(own.transpose(0, 3, 1, 2)))
        is_dependent[:, partner] = chi2.sf(statistic, np.maximum(freedom, 1)) < _FALSE_REPEAT_RATE / len(every)
    is_used, flags = np.arange(len(partners) + len(halves)) < len(partners), np.zeros(len(halves), dtype=bool)
    for index, own in enumerate(is_dependent):
        flags[index] = (own & is_used[: len(every)]).any()
        is_used[len(partners) + index] = not flags[index]
    return flags


def _rank_tests(column: _Ranked, sample: _Sample) -> list[tuple[float, int]]:
    """Kruskal and Wallis's test of location and Mood's of spread: each a statistic and its degrees of freedom."""
    is_present = column.codes >= 0
    labels, weights = sample.labels[is_present], sample.weights[is_present]
    ranks = (column.shares - np.diff(column.shares, prepend=0) / 2 - 0.5)[column.codes[is_present]]
    totals = np.bincount(labels, weights)
    # Ties can make the squares follow the ranks, and the second test is only of what is new in them.
    squares = ranks**2 - ranks * (weights @ ranks**3) / (weights @ ranks**2)
    tests = []
    for scores in (ranks, squares):
        centered = scores - weights @ scores / totals.sum()
        variance = weights @ centered**2 / totals.sum()
        between = (np.bincount(labels, weights * centered) ** 2 / np.maximum(totals, 1e-12)).sum()
        tests.append((between / variance, int(np.count_nonzero(totals)) - 1) if variance > 1e-12 else (0.0, 0))
    return tests


def _supported(test: _Test, least_excess: float) -> np.ndarray:
    """For tests (n_kinds, n_columns), flags the columns that more likely matter than not, if together they beat chance.

    A share of the columns have a statistic that is 1 + signal times a chi-square variable, and the others are noise.
    Both numbers are averaged over a grid, so one column's evidence is judged by that of all.
    """
    signals, shares = _SIGNALS[:, None], _SHARES[:, None, None]
    chosen = np.zeros(test.statistic.shape, dtype=bool)
    for kind, (statistic, freedom) in enumerate(zip(*test, strict=True)):
        if_it_matters = np.log(shares) + (statistic * signals / (1 + signals) - freedom * np.log1p(signals)) / 2
        mixed = np.logaddexp(if_it_matters, np.log(np.maximum(1 - shares, 1e-300)))
        log_factors = mixed.sum(axis=-1)
        total = logsumexp(log_factors)
        chances = np.tensordot(np.exp(log_factors - total), np.exp(if_it_matters - mixed), axes=2)
        likely = (chances > 0.5) & (freedom > 0)
        beats_chance = total - np.log(log_factors.size) > np.log(_LEAST_BAYES_FACTOR)
        chosen[kind] = likely & beats_chance & ((statistic - freedom)[likely].sum() > least_excess)
    return chosen


# Columns that matter beside another


def _paired_cuts(
    ranked: Sequence[_Ranked], with_states: Sequence[np.ndarray], sample: _Sample, least_excess: float
) -> dict[int, tuple[float, ...]]:
    """A cut for each column whose halves say more of the class within the states of some partner than alone."""
    every = [column.halves for column in ranked]
    halves, partners = _within_budget(every, [*with_states, *every], sample.n_classes)
    counts, starts = _pair_counts(halves, partners, sample)
    statistic, freedom = (np.add.reduceat(part, starts, axis=1) for part in _independence(counts.swapaxes(1, 2)))
    alone = np.array([_independence(sample.table(codes)).statistic for codes in halves])
    added = statistic - alone[:, None]
    needed = chi2.isf(_FALSE_PAIR_RATE / added.size, np.maximum(np.arange(freedom.max() + 1), 1))
    excess = np.where(added > needed[freedom], added - freedom, 0.0)
    cuts = {}
    for index in np.flatnonzero(excess.max(axis=1) > least_excess).tolist():
        best = int(excess[index].argmax())
        strata = partners[best]
        if best >= len(with_states):  # the partner's median is only a guess too
            other = ranked[best - len(with_states)]
            strata = other.binned(_best_cut(other, halves[index], sample))
        cuts[index] = _best_cut(ranked[index], strata, sample)
        if best >= len(with_states):
            cuts.setdefault(best - len(with_states), _best_cut(other, ranked[index].binned(cuts[index]), sample))
    return cuts


def _best_cut(column: _Ranked, strata: np.ndarray, sample: _Sample) -> tuple[float, ...]:
    """The one cut that best tells the classes apart within the `strata` (n_rows,)."""
    cuts = column.quantile_cuts(np.arange(1, _N_CANDIDATE_CUTS) / _N_CANDIDATE_CUTS)
    if not cuts:  # a partner may have one value, and matter by its blanks
        return ()
    bins = column.binned(cuts)
    usable = (bins >= 0) & (strata >= 0)
    counts = np.zeros((len(cuts) + 1, strata.max() + 1, sample.n_classes))
    np.add.at(counts, (bins[usable], strata[usable], sample.labels[usable]), sample.weights[usable])
    below = np.cumsum(counts, axis=0)
    sides = np.stack([below[:-1], np.maximum(below[-1] - below[:-1], 0)], axis=-2)
    return (cuts[int(_independence(sides).statistic.sum(axis=1).argmax())],)
