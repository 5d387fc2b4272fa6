"""Draws of the interaction information of three discrete features, in nats: from its posterior, and by chance.

The posterior of their joint table is Dirichlet. Chance is simulated by shuffling one feature against the other two.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import entr
from scipy.stats import random_table

from bnens._core.counts.counts import Counts, Scope, present

# A shuffle's memory grows with its rows, so a larger table is shuffled at this size.
MOST_SHUFFLED_ROWS = 1_000_000


@dataclass(frozen=True)
class DiscreteTriple:
    """A `Triple` whose `table` counts the levels that occur, in all classes together."""

    table: np.ndarray

    @classmethod
    def of(cls, counts: Counts, features: Scope) -> "DiscreteTriple":
        table = present(counts.table(*features)).sum(axis=0)
        seen = [np.flatnonzero(table.sum(axis=others)) for others in ((1, 2), (0, 2), (0, 1))]
        return cls(table[np.ix_(*seen)])

    @property
    def size_of_a_draw(self) -> int:
        return self.table.size

    @property
    def varies(self) -> bool:
        return min(self.table.shape) > 1

    def draw_posterior(self, size: int, random: np.random.Generator) -> np.ndarray:
        concentration = self.table + 1 / self.table.size
        return interaction_of_tables(random.standard_gamma(concentration, (size, *self.table.shape)))

    def draw_chance(self, unrelated: int, size: int, random: np.random.Generator) -> np.ndarray:
        table = np.moveaxis(self.table, unrelated, -1)
        n_rows = table.sum()
        share = min(1.0, MOST_SHUFFLED_ROWS / n_rows)
        shuffled = shuffle(share * table.reshape(-1, table.shape[-1]), size, random)
        # What chance gives falls in proportion to the number of rows.
        return share * interaction_of_tables(shuffled.reshape(size, *table.shape))


def interaction_of_tables(tables: np.ndarray) -> np.ndarray:
    """H(ab) + H(ac) + H(bc) - H(a) - H(b) - H(c) - H(abc) of each table in (n_draws, a's states, b's, c's)."""
    probabilities = ratio(tables, tables.sum(axis=(1, 2, 3), keepdims=True))
    pairs = [np.einsum(f"dabc->d{kept}", probabilities) for kept in ("ab", "ac", "bc")]
    singles = [pairs[0].sum(axis=2), pairs[0].sum(axis=1), pairs[1].sum(axis=1)]
    return sum(map(_entropies, pairs)) - sum(map(_entropies, singles)) - _entropies(probabilities)


def _entropies(probabilities: np.ndarray) -> np.ndarray:
    return entr(probabilities).reshape(len(probabilities), -1).sum(axis=1)


def shuffle(table: np.ndarray, size: int, random: np.random.Generator) -> np.ndarray:
    """Tables (size, *table.shape) with the same two margins, in whole rows that are paired at random."""
    # Weighted counts are rounded along their running total, so that the rounding errors do not add up.
    running_totals = np.round(np.cumsum(table))
    whole = np.diff(running_totals, prepend=0).astype(np.int64).reshape(table.shape)
    row_totals, column_totals = whole.sum(axis=1), whole.sum(axis=0)
    rows, columns = np.flatnonzero(row_totals), np.flatnonzero(column_totals)
    tables = np.tile(whole.astype(float), (size, 1, 1))
    if len(rows) > 1 and len(columns) > 1:
        distribution = random_table(row_totals[rows], column_totals[columns])
        tables[:, rows[:, None], columns] = distribution.rvs(size=size, random_state=random)
    return tables


def ratio(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    """Zero where the denominator is not positive."""
    return numerator / np.where(denominator > 0, denominator, np.inf)
