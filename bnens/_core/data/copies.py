"""Telling the repeats that chance made from copies.

A repeated row is new evidence only where chance could have repeated it. In a table of 24 combinations it could. In
rows of six measurements it could not: a third copy, or a weight of 3, is then one observation that matters more.

Chance repeats the common rows and spares the rare ones, while copying takes both alike. So the test looks at the
rarest rows of each class. If they come m times each, and the table is sampled so thinly that even N / m observations
would seldom meet in one of them, then m is the number of copies of an observation.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from bnens._basics.labels import factorize
from bnens._core.data.columns import holds_dates, holds_numbers
from bnens._core.data.sampling import rank_in_group, sample_keeping_rare_classes
from bnens._core.data.table import Table

_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
# Looking for repeats costs more than hashing a column.
_COLUMNS_PER_LOOK = 4
_FEW_COLUMNS = 3
# The rows fill a grid that has fewer cells than this for each distinct one.
_GRID_PER_ROW = 2

# The rarest rows of a class are this proportion of its distinct rows, or this many if that is more.
_RAREST_PROPORTION, _FEWEST_RAREST = 0.25, 20
_FEWEST_REPEATED = 3
# Under copying, rows with few neighbors have at least this part of the repeats that the others have.
_LONELY_EXCESS = 0.7
# Equal counts may be the replicates of a designed experiment, if a class has fewer distinct rows than this, or if
# nearly all of them come with several classes.
_FEWEST_MULTIPLES, _MOST_CONTESTED = 50, 0.75
# Columns depend on each other in ways that the estimates of chance miss, so repeats must exceed those by this factor.
_TIMES_CHANCE = 3.0
# A row that is this many times as frequent as the 99th percentile of its class is a point mass, such as all zeros.
_TIMES_USUAL = 4.0
# A row that other observations would meet less often than this is one observation, however often it comes.
_SELDOM = 0.05
# With fewer copies of an observation than this, they bias no count, and need only share a fold.
_MANY_COPIES = 1.5
# A table of counts may have a few weights that the test cannot explain, but not so many over all its classes.
_MANY_WEIGHTS = 1.1
# A survey lists equal rows apart, and has large weights. A table of counts lists each combination once.
_SURVEY_ROWS, _SURVEY_MEAN_WEIGHT, _SURVEY_DISTINCT_PROPORTION = 100, 3.0, 0.9
# A sample of 12 sqrt(n) rows holds 72 (m - 1) pairs of copies, whatever n is.
_SCREENED_ROWS_PER_ROOT, _FEWEST_SCREENED = 12, 10_000


# The distinct rows of a table, and how likely chance is to repeat each


def value_codes(values: Any) -> np.ndarray:
    """(n_rows,): a number from 1 for each distinct value of a column, and 0 for a missing one."""
    values = values[:]  # a sparse column becomes dense
    if isinstance(values, pd.Categorical):
        return values.codes.astype(np.int64) + 1
    if isinstance(values, np.ndarray) and values.dtype.kind in "fiu":
        return pd.factorize(values)[0] + 1  # `factorize` would also list a million values
    return factorize(values)[0] + 1


def _hashes(codes: np.ndarray, position: int) -> np.ndarray:
    """A column's term in the hash of each row. A row's hash is their sum, so a column can be taken out again."""
    return pd.util.hash_array(codes.astype(np.uint64) * _MULTIPLIER + np.uint64(position))


def first_rows(ids: np.ndarray) -> np.ndarray:
    """The first row of each of the `ids` (n_rows,), which run from 0 with no gaps."""
    first = np.empty(int(ids.max()) + 1, dtype=np.intp)
    first[ids[::-1]] = np.arange(len(ids))[::-1]
    return first


def distinct_rows(table: Table, labels: np.ndarray) -> np.ndarray:
    """The first of each set of rows that agree in every column and in the class."""
    return first_rows(DistinctRows.of(table, labels + 1).of_row)


def has_equal_rows(table: Table, rows: np.ndarray) -> bool:
    """Whether two of these rows agree in every column. A few columns are mostly enough to say no."""
    hashes = np.zeros(len(rows), dtype=np.uint64)
    for n_read, column in enumerate(table.columns, 1):
        hashes = (hashes + value_codes(column[rows]).astype(np.uint64)) * _MULTIPLIER
        hashes ^= hashes >> np.uint64(32)
        if n_read % _COLUMNS_PER_LOOK == 1 or n_read == len(table.columns):
            is_repeated = pd.Index(hashes).duplicated(keep=False)
            rows, hashes = rows[is_repeated], hashes[is_repeated]
            if not len(rows):
                return False
    return True


@dataclass(frozen=True, eq=False)
class DistinctRows:
    """Rows are equal if they agree in every column and in the class.

    Attributes
    ----------
    of_row : (n_rows,), which distinct row each row of the table is
    labels : (n_distinct,)
    probabilities : (n_distinct,), of each one's values, if the columns were independent. The columns' distributions
        are those of the distinct rows, so that neither copies nor weights move them
    """

    of_row: np.ndarray
    labels: np.ndarray
    probabilities: np.ndarray
    _table: Table
    _codes: list[np.ndarray]
    _feature_hashes: np.ndarray

    @classmethod
    def of(cls, table: Table, labels: np.ndarray) -> "DistinctRows":
        hashes, codes = np.zeros(table.n_rows, dtype=np.uint64), []
        for position, column in enumerate(table.columns):
            own = value_codes(column)
            hashes += _hashes(own, position)
            codes.append(own.astype(np.min_scalar_type(own.max())))
        of_row = pd.factorize(hashes + _hashes(labels, len(codes)))[0]
        first = first_rows(of_row)
        probabilities = np.ones(len(first))
        for position, own in enumerate(codes):
            codes[position] = own[first]
            probabilities *= _proportions(codes[position])
        return cls(of_row, labels[first], probabilities, table, codes, hashes[first])

    @cached_property
    def are_contested(self) -> np.ndarray:
        """(n_distinct,): whether a row's values also come with another class."""
        return pd.Index(self._feature_hashes).duplicated(keep=False)

    @cached_property
    def are_levels(self) -> bool:
        """Whether the rows are just the levels of one among a few discrete columns, which determines the others."""
        varying = [column for size, column in zip(self._sizes, self._table.columns, strict=True) if size > 1]
        if len(varying) > _FEW_COLUMNS or max(self._sizes) < self._n_combinations:
            return False
        # One of several whole measurements may well differ in every row.
        has_measurements = len(varying) > 2 and sum(holds_numbers(column[:]) for column in varying) > 1
        return not has_measurements and self._is_discrete

    def are_bound_to_repeat(self) -> np.ndarray:
        """(n_distinct,): whether a row repeats only because discrete columns leave its class little else.

        `probabilities` miss this, as the columns then determine each other or the class. That is so if the rows are
        levels, if they fill the grid of all the columns' levels, or if most classes are a single row.
        """
        fills_grid = np.log(self._sizes).sum() < np.log(_GRID_PER_ROW * self._n_combinations)
        class_sizes = np.bincount(self.labels)
        if not self.are_levels and (fills_grid or np.median(class_sizes[class_sizes > 0]) == 1) and self._is_discrete:
            return ~self.are_contested
        return np.full(len(self.labels), self.are_levels)

    @cached_property
    def _sizes(self) -> list[int]:
        """The number of distinct values in each column."""
        return [int(np.count_nonzero(np.bincount(codes))) for codes in self._codes]

    @cached_property
    def _n_combinations(self) -> int:
        """The number of distinct rows if the class is ignored."""
        return len(pd.unique(self._feature_hashes))

    @cached_property
    def _is_discrete(self) -> bool:
        """Whether no column of fractions, dates or free text tells most rows apart."""
        sizes = dict(zip(self._table.names, self._sizes, strict=True))
        if any(2 * sizes.get(name, 0) > self._n_combinations for name in self._table.texts):
            return False
        columns = zip(self._sizes, self._table.columns, strict=True)
        for values in (column[:] for size, column in columns if 2 * size > self._n_combinations):
            if holds_dates(values) or (holds_numbers(values) and (pd.Series(values).dropna() % 1 != 0).any()):
                return False
        return True

    def neighbor_estimates(self, counts: np.ndarray) -> Iterator[np.ndarray]:
        """For each column and then the class, the count (n_distinct,) that each row's neighbors predict for it.

        A neighbor differs in that column alone. If the neighbors were seen s times, and the row's own value has the
        proportion p, the row should be seen s p / (1 - p) times. This holds however the other columns depend on each
        other.
        """
        hashes = self._feature_hashes + _hashes(self.labels, len(self._codes))
        for position, codes in enumerate([*self._codes, self.labels]):
            is_class = position == len(self._codes)
            rest = pd.factorize(hashes - _hashes(codes, position))[0]
            seen = np.bincount(rest, counts)[rest] - counts
            proportions = _proportions(codes, counts if is_class else None)
            yield seen * proportions / np.maximum(1 - proportions, 1e-12)


def _proportions(codes: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    """For each entry of `codes`, the proportion of all that have its code."""
    totals = np.bincount(codes, weights)
    return (totals / totals.sum())[codes]


# The test


@dataclass(frozen=True, eq=False)
class Copies:
    """The repeated rows of a table that chance did not make.

    Attributes
    ----------
    ids : (n_rows,), an integer that the copies of one observation share
    are_many : whether they are enough to mislead counts and cuts
    """

    ids: np.ndarray
    are_many: bool


def find_copies(
    table: Table, labels: np.ndarray, groups: np.ndarray | None = None, coverage: np.ndarray | None = None
) -> Copies | None:
    """None if chance could have made every repeat.

    Parameters
    ----------
    labels : (n_rows,), where -1 marks an unlabeled row
    groups : (n_rows,). Rows of different groups are no copies, if chance could have made them equal
    coverage : (n_classes,), if the table is a sample: the proportion of each class's rows that it holds
    """
    rows = _screening_rows(labels, coverage)
    if not has_equal_rows(table, rows):
        return None
    if len(rows) < len(labels):
        sample = DistinctRows.of(table.take(rows), labels[rows] + 1)
        if not _Repeats(sample, None, _coverage_of(rows, labels, coverage)).are_copies.any():
            return None
    distinct = DistinctRows.of(table, labels + 1)
    repeats = _Repeats(distinct, None, _by_class(labels, coverage))
    if not repeats.are_copies.any():
        return None
    return Copies(repeats.observations(groups), repeats.most_copies() >= _MANY_COPIES)


def join_groups(groups: np.ndarray | None, others: np.ndarray | None) -> np.ndarray | None:
    """(n_rows,): the smallest groups that split none of either kind. Each has the integer of one of its `groups`."""
    if groups is None or others is None:
        return others if groups is None else groups
    codes, ids = pd.factorize(groups)
    others = pd.factorize(others)[0]
    links = coo_array((np.ones(len(codes), dtype=bool), (codes, codes[first_rows(others)][others])), (len(ids),) * 2)
    joined = connected_components(links, directed=False)[1]
    return ids[first_rows(joined)][joined][codes]


def weights_exceed_chance(
    table: Table, labels: np.ndarray, weights: np.ndarray, coverage: np.ndarray | None = None
) -> bool:
    """Whether whole `weights` (n_rows,) cannot be numbers of observations. The rest is as for `find_copies`."""
    rows = _screening_rows(labels, coverage)
    distinct = DistinctRows.of(table.take(rows), labels[rows] + 1)
    lists_equal_rows = len(distinct.labels) <= _SURVEY_DISTINCT_PROPORTION * len(rows)
    if lists_equal_rows and len(rows) >= _SURVEY_ROWS and weights.mean() > _SURVEY_MEAN_WEIGHT:
        return True
    repeats = _Repeats(distinct, weights[rows], _coverage_of(rows, labels, coverage))
    return repeats.most_copies() >= _MANY_COPIES or repeats.overall_copies >= _MANY_WEIGHTS


def _by_class(labels: np.ndarray, coverage: np.ndarray | None) -> np.ndarray:
    """The coverage with a first entry for unlabeled rows, so that `labels + 1` indexes it."""
    size = int(labels.max()) + 2
    return np.ones(size) if coverage is None else np.append(1.0, coverage)[:size]


def _screening_rows(labels: np.ndarray, coverage: np.ndarray | None) -> np.ndarray:
    """Enough rows to show copies."""
    n_rows = len(labels) / (1.0 if coverage is None else coverage.min())
    size = max(_FEWEST_SCREENED, int(_SCREENED_ROWS_PER_ROOT * np.sqrt(n_rows)))
    rows = sample_keeping_rare_classes(labels, size, seed=0)
    return np.arange(len(labels)) if isinstance(rows, slice) else rows


def _coverage_of(rows: np.ndarray, labels: np.ndarray, coverage: np.ndarray | None) -> np.ndarray:
    """The proportion of each class that these rows are, as in `_by_class`."""
    whole = _by_class(labels, coverage)
    taken, present = (np.maximum(np.bincount(own + 1, minlength=len(whole)), 1) for own in (labels[rows], labels))
    return whole * taken / present


class _Repeats:
    """The test, class by class.

    Attributes
    ----------
    multiplicities : (n_classes,), how often the rarest rows come: sum(c^2) / sum(c) over their counts c
    are_copies : (n_classes,), whether that is more than chance could do
    overall_copies : the multiplicity over all the classes if that is more than chance could do, and else 1
    """

    def __init__(self, distinct: DistinctRows, weights: np.ndarray | None, coverage: np.ndarray) -> None:
        self._distinct, self._coverage, labels = distinct, coverage, distinct.labels
        counts = self._counts = np.bincount(distinct.of_row, weights).astype(np.float64)
        # The usual count is one that only a hundredth of the class's rows exceed. In a small class, up to a tenth may.
        sizes = np.bincount(labels)
        n_above = np.maximum(sizes // 100, np.minimum(sizes // 10, 12))
        self._is_point_mass = counts > _TIMES_USUAL * _ranked(labels, counts, sizes - 1 - n_above)
        # The rarest are the least probable quarter of each class's distinct rows, or more of a small class.
        n_rarest = np.maximum(_RAREST_PROPORTION * sizes, np.minimum(sizes, _FEWEST_RAREST)).astype(np.int64)
        is_rare = distinct.probabilities <= _ranked(labels, distinct.probabilities, n_rarest - 1) * (1 + 1e-9)
        self._rarest = np.flatnonzero(is_rare & ~self._is_point_mass)

        # A sample keeps a row's own weight, but only some of the rows that equal it.
        own_squares = counts if weights is None else np.bincount(distinct.of_row, weights**2)
        self._squares = own_squares + (counts**2 - own_squares) / coverage[labels]
        totals = self._sums(counts)
        multiplicities = np.maximum(self._sums(self._squares) / np.maximum(totals, 1), 1)
        self.multiplicities = multiplicities[:-1]

        # If these were copies, how many other observations would be expected to equal each row? Chance leaves many
        # single rows beside a few very frequent ones, so the geometric mean is the safer number of copies here.
        typical = np.exp(self._sums(np.log(counts)) / np.maximum(self._sums(np.ones(len(counts))), 1))[:-1]
        per_observation = 1 / (coverage * typical if weights is not None else coverage + typical - 1)[labels]
        self._meetings = np.bincount(labels, counts)[labels] * distinct.probabilities * per_observation
        self._meetings = np.maximum(self._meetings, distinct.are_bound_to_repeat())
        # The excess is the proportion of the rarest rows that repeat an earlier one.
        excess, n_repeated = 1 - 1 / multiplicities, self._sums(counts > 1)
        passes = (n_repeated >= _FEWEST_REPEATED) & (excess > _TIMES_CHANCE * self._means(self._meetings))
        if passes.any():
            for estimates in distinct.neighbor_estimates(counts):
                passes &= excess > _TIMES_CHANCE * self._means(estimates * per_observation)
                self._meetings = np.maximum(self._meetings, estimates * per_observation)
            passes &= self._loneliest_repeat_too(excess)
        # Classes that are too small to be judged alone follow the whole table.
        self.are_copies = passes[:-1] | passes[-1]
        self.overall_copies = float(multiplicities[-1]) if passes[-1] else 1.0
        self._judged_multiplicities = multiplicities[passes]
        if weights is None and distinct.are_contested.mean() < _MOST_CONTESTED and not distinct.are_levels:
            self._add_exact_multiples()

    def _loneliest_repeat_too(self, excess: np.ndarray) -> np.ndarray:
        """Chance repeats the rows that have neighbors. Copying repeats the half with the fewest as much as any."""
        labels, meetings = self._distinct.labels[self._rarest], self._meetings[self._rarest]
        is_lonely = np.zeros(len(self._counts), dtype=bool)
        is_lonely[self._rarest] = meetings <= np.maximum(_ranked(labels, meetings, np.bincount(labels) // 2), _SELDOM)
        own_excess = 1 - self._sums(self._counts * is_lonely) / np.maximum(self._sums(self._squares * is_lonely), 1)
        are_repeated = self._sums((self._counts > 1) & is_lonely) >= _FEWEST_REPEATED
        return are_repeated & (own_excess > np.maximum(_LONELY_EXCESS * excess, self._means(self._meetings)))

    def _add_exact_multiples(self) -> None:
        """However coarse the columns are, chance does not make every count of a class a multiple of one number."""
        labels = self._distinct.labels
        divisors = np.zeros(len(self._coverage), dtype=np.int64)
        np.gcd.at(divisors, labels, self._counts.astype(np.int64))
        are_many = np.bincount(labels, minlength=len(divisors)) >= _FEWEST_MULTIPLES
        are_multiples = are_many & (divisors > 1) & ~self.are_copies
        self.multiplicities = np.where(are_multiples, divisors, self.multiplicities)
        self.are_copies |= are_multiples
        self._judged_multiplicities = np.append(self._judged_multiplicities, divisors[are_multiples])

    def most_copies(self) -> float:
        """The largest multiplicity that passed the test, in a class or in the whole table."""
        return float(self._judged_multiplicities.max(initial=1))

    def observations(self, groups: np.ndarray | None) -> np.ndarray:
        """(n_rows,): a number from 0 for each row's observation. A common row is shared out among several."""
        of_row, labels = self._distinct.of_row, self._distinct.labels
        in_sample = np.where(self.multiplicities < _MANY_COPIES, 1, 1 + (self.multiplicities - 1) * self._coverage)
        n_observations = np.maximum(np.round(self._counts / in_sample[labels]), 1)
        is_one = (self._meetings < _SELDOM) & ~self._is_point_mass
        n_observations[is_one] = 1
        n_observations = np.where(self.are_copies[labels], n_observations, self._counts).astype(np.int64)
        ids = (np.cumsum(n_observations) - n_observations)[of_row] + rank_in_group(of_row) % n_observations[of_row]
        if groups is not None:
            apart = np.where(is_one[of_row], 0, pd.factorize(groups)[0] + 1)
            ids = ids * (apart.max() + 1) + apart
        return pd.factorize(ids)[0]

    def _sums(self, figures: np.ndarray) -> np.ndarray:
        """(n_classes + 1,): over the rarest rows of each class, and last over those of all."""
        sums = np.bincount(self._distinct.labels[self._rarest], figures[self._rarest], len(self._coverage))
        return np.append(sums, sums.sum())

    def _means(self, meetings: np.ndarray) -> np.ndarray:
        """As `_sums`, the mean of `meetings` (n_distinct,), each capped at one and weighted by its row's count."""
        return self._sums(np.minimum(meetings, 1) * self._counts) / np.maximum(self._sums(self._counts), 1)


def _ranked(labels: np.ndarray, values: np.ndarray, ranks: np.ndarray) -> np.ndarray:
    """For each row, the value that has the rank `ranks[label]` in its class, from the smallest."""
    sizes = np.bincount(labels)
    return values[np.lexsort((values, labels))][(np.cumsum(sizes) - sizes + ranks)[labels]]
