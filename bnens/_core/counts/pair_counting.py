"""Counting every pair of features in a quarter of the steps.

Features with few states are joined in *couples* (a, b), (c, d), ..., each packed into one code. One pass over two
couples counts the table (a, b, c, d, class), whose margins are the tables of ac, ad, bc and bd.
"""

from collections.abc import Mapping
from itertools import combinations

import numpy as np

from bnens._basics.kernel import inner_kernel, kernel
from bnens._core.counts.counts import Key, split_by_states
from bnens._core.data.encoding import Batch
from bnens._core.data.schema import Schema, slot_of

# Cells of the table that joins two couples and the class. Larger ones leave the cache, and their margins cost more.
_MOST_CELLS = 10_000


class PairCounter:
    """Counts the tables of pairs of features with few states, if all such pairs are wanted."""

    def __init__(self, schema: Schema, offsets: Mapping[Key, int]) -> None:
        """`offsets` says where each wanted table starts. `keys` are those that this counts, which may be none."""
        self._n_classes = len(schema.classes)
        discrete = (schema[name] for name in split_by_states(schema, schema.features)[0])
        small = [column for column in discrete if (column.n_states + 1) ** 4 * self._n_classes <= _MOST_CELLS]
        n_couples = len(small) // 2
        names = [column.name for column in small[: 2 * n_couples]]
        self.keys: set[Key] = set()
        if n_couples < 2 or not all(pair in offsets for pair in combinations(names, 2)):
            return
        self._slots = np.array([slot_of(schema, name) for name in names])
        self._sizes = np.array([schema[name].n_states + 1 for name in names])
        self._offsets = np.zeros((len(names), len(names)), dtype=np.int64)
        for i, j in combinations(range(len(names)), 2):
            key = (names[i], names[j])
            self.keys.add(key)
            self._offsets[i, j] = offsets[key]

    def add(self, batch: Batch, flat: np.ndarray) -> None:
        """Add the batch's weights to the tables of `keys` in `flat`."""
        if self.keys:
            packed = np.empty((len(self._slots) // 2, len(batch)), dtype=np.uint16)
            _pack(batch.encoded.codes, self._slots, self._sizes, self._n_classes, packed)
            weights = np.empty(0) if (batch.weights == 1).all() else batch.weights
            _count(packed, batch.labels.astype(np.uint16), weights, self._sizes, self._n_classes, self._offsets, flat)


@kernel
def _pack(codes: np.ndarray, slots: np.ndarray, sizes: np.ndarray, n_classes: int, packed: np.ndarray) -> None:
    """Fill `packed` (n_couples, n_rows) with where each row starts in a table (first, second, class) of each couple."""
    for couple in range(len(packed)):
        first, second, out = codes[slots[2 * couple]], codes[slots[2 * couple + 1]], packed[couple]
        stride, width = np.uint16(sizes[2 * couple + 1]), np.uint16(n_classes)
        for row in range(len(out)):
            out[row] = (first[row] * stride + second[row]) * width


@kernel
def _count(
    packed: np.ndarray,
    labels: np.ndarray,
    weights: np.ndarray,
    sizes: np.ndarray,
    n_classes: int,
    offsets: np.ndarray,
    flat: np.ndarray,
) -> None:
    """Count each two couples in `joint`, laid out as (a, b, c, d, class), and add its margins to `flat`."""
    joint, margin = np.empty(_MOST_CELLS), np.empty(_MOST_CELLS)
    cells, whole_counts = np.empty(len(labels), dtype=np.uint16), np.empty(_MOST_CELLS, dtype=np.uint32)
    for right in range(1, len(packed)):
        for left in range(right):
            a, b, c, d = 2 * left, 2 * left + 1, 2 * right, 2 * right + 1
            left_size, right_size = sizes[a] * sizes[b], sizes[c] * sizes[d]
            width = right_size * n_classes
            left_cells, right_cells, stride = packed[left], packed[right], np.uint16(right_size)
            for row in range(len(cells)):
                cells[row] = np.uint16(left_cells[row] * stride) + right_cells[row] + labels[row]
            _count_cells(cells, weights, whole_counts, joint[: left_size * width])

            # A couple's own table is added just once, from its joint table with the first couple or the second.
            by_couple = (1, left_size, right_size, n_classes)
            if left == 0:
                _add_margin(joint, by_couple, False, flat, offsets[c, d])
            if right == 1:
                _add_margin(joint, by_couple, True, flat, offsets[a, b])
            for first in (a, b):
                for cell in range(sizes[first] * width):
                    margin[cell] = 0.0
                _add_margin(joint, (1, sizes[a], sizes[b], width), first == a, margin, 0)
                margin_shape = (sizes[first], sizes[c], sizes[d], n_classes)
                for second in (c, d):
                    _add_margin(margin, margin_shape, second == c, flat, offsets[first, second])


@inner_kernel
def _count_cells(cells: np.ndarray, weights: np.ndarray, whole_counts: np.ndarray, table: np.ndarray) -> None:
    """Set each cell of `table` to the weight of its rows.

    With no `weights` each row weighs one, and is counted in the 32 bits of `whole_counts`, which add faster.
    """
    for cell in range(len(table)):
        table[cell] = whole_counts[cell] = 0
    if len(weights):
        for row in range(len(cells)):
            table[cells[row]] += weights[row]
        return
    for row in range(len(cells)):
        whole_counts[cells[row]] += 1
    for cell in range(len(table)):
        table[cell] = whole_counts[cell]


@inner_kernel
def _add_margin(
    table: np.ndarray, shape: tuple[int, int, int, int], keep_first: bool, out: np.ndarray, offset: int
) -> None:
    """Sum one of the two middle axes out of a flat `table` of this `shape`, adding to `out` from `offset` on."""
    n_before, n_first, n_second, n_after = shape
    n_kept = n_first if keep_first else n_second
    source = np.uint64(0)
    for before in range(n_before):
        for i in range(n_first):
            for j in range(n_second):
                kept = i if keep_first else j
                target = np.uint64(offset + (before * n_kept + kept) * n_after)
                for k in range(np.uint64(n_after)):
                    out[target + k] += table[source + k]
                source += np.uint64(n_after)
