"""The distinct rows of a table, and how likely chance is to repeat each."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bnens._basics.labels import factorize
from bnens._core.data.columns import holds_dates, holds_numbers
from bnens._core.data.table import Table

_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
# Looking for repeats costs more than hashing a column.
_COLUMNS_PER_LOOK = 4
_FEW_COLUMNS = 3
# The rows fill a grid that has fewer cells than this for each distinct one.
_GRID_PER_ROW = 2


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
        return [int(np.count_nonzero(np.bincount(codes))) for codes in self._codes]

    @cached_property
    def _n_combinations(self) -> int:
        return len(pd.unique(self._feature_hashes))

    @cached_property
    def _is_discrete(self) -> bool:
        """Whether no column of fractions or dates tells most rows apart."""
        columns = zip(self._sizes, self._table.columns, strict=True)
        return not any(2 * size > self._n_combinations and _is_continuous(column[:]) for size, column in columns)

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


def _is_continuous(values: Any) -> bool:
    return holds_dates(values) or (holds_numbers(values) and bool((pd.Series(values).dropna() % 1 != 0).any()))


def _proportions(codes: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    totals = np.bincount(codes, weights)
    return (totals / totals.sum())[codes]
