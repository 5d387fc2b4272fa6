"""The ways in which splits read the columns: in their order, as unordered levels, or both."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bnens._core.data.encoding import Batch
from bnens._core.data.schema import Schema
from bnens._core.learners.boosting.directions import n_ordered_states

# A split puts each state wholly on one side, on which a level or a blank with fewer rows than this would land by
# chance. So splits take such a state for unknown. Its own effect is left to the tables that shrink it.
LEAST_ROWS = 5


class Readings(NamedTuple):
    """What a split may use. All arrays but `codes` and `ranks` have an entry for each reading.

    Attributes
    ----------
    codes : (n_columns, n_rows), each column contiguous
    columns : the position of the column that it reads
    n_ordered : how many of the states, the first ones, it takes in order; zero if it takes them as levels
    n_states : with the missing state, if there is one
    directions : 1 or -1 if the last class's log odds may only rise or fall along it, and else 0
    n_known : the states that have enough rows, or are ordered
    ranks, starts : from a reading's start on, each state's rank among those; `n_known` for any other, and last for
        a hidden value
    """

    codes: np.ndarray
    columns: np.ndarray
    n_ordered: np.ndarray
    n_states: np.ndarray
    directions: np.ndarray
    n_known: np.ndarray
    ranks: np.ndarray
    starts: np.ndarray

    @classmethod
    def of(cls, schema: Schema, batch: Batch, directions: np.ndarray) -> "Readings":
        """`directions` has one for each column."""
        found, all_ranks = [], []
        for position, column in enumerate(schema.columns):
            counts = np.bincount(batch.encoded.codes[position], batch.weights, column.n_states + 1)[:-1]
            for n_ordered in _orders(schema, position, directions):
                is_known = (counts >= LEAST_ROWS) | (np.arange(column.n_states) < n_ordered)
                n_known = int(is_known.sum())
                if n_known > 1:
                    found.append((position, n_ordered, column.n_states, directions[position], n_known))
                    all_ranks.append(np.append(np.where(is_known, np.cumsum(is_known) - 1, n_known), n_known))
        columns, orders, sizes, own_directions, known = np.array(found, np.int64).reshape(-1, 5).T.copy()
        ranks = np.concatenate([np.empty(0, np.int64), *all_ranks]).astype(np.uint32)
        starts = np.cumsum(sizes + 1) - (sizes + 1)
        return cls(batch.encoded.codes, columns, orders, sizes, own_directions, known, ranks, starts)

    def is_unknown(self, reading: int) -> np.ndarray:
        """(n_states,): the states that have too few rows."""
        start = self.starts[reading]
        return self.ranks[start : start + self.n_states[reading]] == self.n_known[reading]


def has_levels(schema: Schema, position: int, directions: np.ndarray) -> bool:
    """Whether each state of a column may have an effect of its own: a category, or whole numbers that may be codes."""
    column = schema.columns[position]
    is_nominal = column.kind == "categorical" or bool(column.values)
    return is_nominal and column.n_states > 2 and not directions[position]


def _orders(schema: Schema, position: int, directions: np.ndarray) -> Sequence[int]:
    """The `n_ordered` of each reading of a column."""
    n_ordered = n_ordered_states(schema.columns[position])
    return [n_ordered, 0] if n_ordered and has_levels(schema, position, directions) else [n_ordered]
