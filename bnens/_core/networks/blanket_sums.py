"""Summing one feature out of a discrete network, from the tables that mention it and no others.

That is exact in a row which has every other feature of those tables: the feature's Markov blanket.
"""

from collections.abc import Sequence

import numpy as np

from bnens._basics.kernel import kernel
from bnens._core.counts.layout import Layout
from bnens._core.data.schema import Schema, slot_of
from bnens._core.networks.factors import Factors
from bnens._core.networks.tree_sums import SAFE_PRODUCT


class BlanketSums:
    def __init__(self, schema: Schema, families: Sequence[Sequence[str]], factors: Factors) -> None:
        """`factors` holds the log table of each family."""
        self._schema, self._families, self._factors = schema, families, factors
        self._tables = np.exp(factors.flat)

    def change(self, codes: np.ndarray, name: str) -> np.ndarray:
        """What hiding a feature adds to the log joint: (n_rows, width). It is NaN where these sums cannot tell."""
        schema, factors = self._schema, self._factors
        slot, size = slot_of(schema, name), schema[name].n_states
        mentions = factors.mentions[name]
        if len(mentions.tables) == 1:  # a leaf, whose own factor sums to one
            change = factors.change(codes, name)
        else:
            change = np.empty((codes.shape[1], factors.width))
            _sum_states(codes, slot, size, mentions.without, mentions.strides, self._tables, change)
            np.log(change, out=change)
        for other in {other for table in mentions.tables for other in self._families[table]} - {name}:
            change[np.flatnonzero(codes[slot_of(schema, other)] == schema[other].n_states)] = np.nan
        change[np.flatnonzero(codes[slot] == size)] = 0.0
        return change


@kernel
def _sum_states(
    codes: np.ndarray, slot: int, size: int, layout: Layout, own_strides: np.ndarray, flat: np.ndarray, out: np.ndarray
) -> None:
    """The tables' product summed over a feature's states, over the same at its own state. The class is fastest.

    `layout` addresses each table at the feature's last slot, and `own_strides` lead from there to its states.
    """
    offsets, starts, slots, strides = layout
    n_tables = len(own_strides)
    cells = np.empty(n_tables, np.int64)
    for row in range(len(out)):
        for table in range(n_tables):
            cells[table] = offsets[table] - size * own_strides[table]
            for variable in range(starts[table], starts[table + 1]):
                cells[table] += codes[slots[variable], row] * strides[variable]
        for k in range(out.shape[1]):
            total, own = 0.0, 0.0
            for state in range(size):
                product = 1.0
                for table in range(n_tables):
                    product *= flat[np.uint64(cells[table] + state * own_strides[table] + k)]
                total += product
                own += product * (state == codes[slot, row])
            out[row, k] = total / own if own > SAFE_PRODUCT else np.nan
