"""Tables in which each row looks up a vector, such as a log probability for each class, and the sum of those vectors.

The sums that need only the tables of one feature are here too: what hiding that feature changes.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bnens._basics.kernel import inline_kernel, kernel
from bnens._core.counts.flat_tables import Layout, lay_out, padded_shape
from bnens._core.data.schema import Schema, slot_of
from bnens._core.networks.lanes import LANES, add_to, load

_CHUNK = 512
# From this width on, the loop over a vector is long enough to be the inner one.
_WIDE = 8
# Products only shrink, so one above this never passed through underflow.
SAFE_PRODUCT = 1e-280


class Mentions(NamedTuple):
    """The `tables` that have one feature, and its `strides` in them.

    `known` is their layout, and `without` reads them at that feature's slot for a missing value, whatever its code.
    """

    tables: list[int]
    strides: np.ndarray
    known: Layout
    without: Layout


class Factors:
    """Each table is (width, *states) over its scope. One without slots for missing values gives zeros there."""

    def __init__(
        self, schema: Schema, scopes: Sequence[Sequence[str]], tables: Sequence[np.ndarray], width: int
    ) -> None:
        self.width = width
        self._schema, self.scopes = schema, scopes
        self.layout = lay_out(schema, scopes, width)
        self.flat = np.zeros(self.layout.offsets[-1])
        offsets = self.layout.offsets
        for scope, table, start, stop in zip(scopes, tables, offsets[:-1], offsets[1:], strict=True):
            padded = self.flat[start:stop].reshape(*padded_shape(schema, scope), width)
            filled = tuple(slice(n_states) for n_states in table.shape[1:])
            padded[filled] = table.transpose(*range(1, table.ndim), 0)

    def total(self, codes: np.ndarray) -> np.ndarray:
        """The sum over the tables, (n_rows, width), for `codes` (n_discrete, n_rows)."""
        return self._total(codes, self.layout)

    def change(self, codes: np.ndarray, name: str) -> np.ndarray:
        """What hiding a feature adds to `total`, from only the tables that have it."""
        mentions = self.mentions[name]
        change = self._total(codes, mentions.without)
        change -= self._total(codes, mentions.known)
        return change

    @cached_property
    def mentions(self) -> dict[str, Mentions]:
        """For each feature that some table has."""
        tables: dict[str, list[int]] = {}
        for table, scope in enumerate(self.scopes):
            for name in scope:
                tables.setdefault(name, []).append(table)
        return {name: self._mentions_of(name, own) for name, own in tables.items()}

    def _mentions_of(self, name: str, tables: list[int]) -> Mentions:
        known = lay_out(self._schema, [self.scopes[table] for table in tables], self.width)
        known.offsets[:-1] = self.layout.offsets[tables]
        is_own = known.slots == slot_of(self._schema, name)
        strides = known.strides[is_own]
        offsets = known.offsets + np.append(strides * self._schema[name].n_states, 0)
        starts = known.starts - np.arange(len(known.starts))
        return Mentions(tables, strides, known, Layout(offsets, starts, known.slots[~is_own], known.strides[~is_own]))

    def _total(self, codes: np.ndarray, layout: Layout) -> np.ndarray:
        totals = np.zeros((codes.shape[1], self.width))
        _add(codes, layout, self.flat, np.empty(_CHUNK, np.uint64), totals)
        return totals


@kernel
def _add(codes: np.ndarray, layout: Layout, flat: np.ndarray, cells: np.ndarray, totals: np.ndarray) -> None:
    """totals[row] += the vector of `flat` at the row's entry, for each table of `layout`.

    `cells` is workspace for the entries of a chunk of rows. They are found one feature at a time, which vectorizes.
    """
    offsets, starts, slots, strides = layout
    for first in range(0, len(totals), _CHUNK):
        chunk = totals[first : first + _CHUNK]
        size = len(chunk)
        for table in range(len(offsets) - 1):
            offset = offsets[table]
            for row in range(size):
                cells[row] = offset
            for variable in range(starts[table], starts[table + 1]):
                column = codes[slots[variable], first : first + size]
                stride = np.uint64(strides[variable])
                for row in range(size):
                    cells[row] += column[row] * stride
            _add_vectors(flat, cells, chunk)


@inline_kernel
def _add_vectors(flat: np.ndarray, cells: np.ndarray, chunk: np.ndarray) -> None:
    """Add to each row of `chunk` the vector of `flat` that starts at its cell."""
    size, width = chunk.shape
    if width >= _WIDE:
        for row in range(size):
            vector = flat[cells[row] :]
            for k in range(width):
                chunk[row, k] += vector[k]
        return
    done = 0
    if width >= LANES:
        for row in range(size):
            add_to(chunk[row], 0, load(flat, cells[row]))
        done = LANES
    for k in range(done, width):
        shifted = flat[k:]
        for row in range(size):
            chunk[row, k] += shifted[cells[row]]


class BlanketSums:
    """Sums one feature out of a network's log tables, from only the tables that have it.

    That is exact in a row that has every other feature of those tables, which are the feature's Markov blanket.
    """

    def __init__(self, schema: Schema, factors: Factors) -> None:
        self._schema, self._factors = schema, factors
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
        for other in {other for table in mentions.tables for other in factors.scopes[table]} - {name}:
            change[np.flatnonzero(codes[slot_of(schema, other)] == schema[other].n_states)] = np.nan
        change[np.flatnonzero(codes[slot] == size)] = 0.0
        return change


@kernel
def _sum_states(
    codes: np.ndarray, slot: int, size: int, layout: Layout, own_strides: np.ndarray, flat: np.ndarray, out: np.ndarray
) -> None:
    """out[row, k] = (sum over a feature's states of the product of its tables) / (that product at the row's own state).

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
