"""Counting every pair of features in a quarter of the steps, by packing two features into one code."""

from collections.abc import Mapping
from itertools import combinations

import numpy as np

from bnens._basics.kernel import kernel
from bnens._core.counts.counts import Key
from bnens._core.data.encoding import Batch
from bnens._core.data.schema import Schema, slot_of

# Cells of the table that joins two couples and the class. Larger ones leave the cache, and cost more to fold.
_MOST_CELLS = 10_000


class PairCounter:
    """Features with few states form couples. One pass over two couples gives the four tables that join them."""

    def __init__(self, schema: Schema, offsets: Mapping[Key, int]) -> None:
        """`offsets` says where each wanted table starts. `keys` are those that this counts, which may be none."""
        self._n_classes = len(schema.classes)
        discrete = (column for column in schema.columns if column.kind != "gaussian")
        small = [column for column in discrete if (column.n_states + 1) ** 4 * self._n_classes <= _MOST_CELLS]
        names = [column.name for column in small[: len(small) // 2 * 2]]
        self.keys: set[Key] = set()
        pairs = combinations(range(len(names)), 2)
        if len(names) < 4 or not all((names[i], names[j]) in offsets for i, j in pairs):
            return
        self._slots = np.array([slot_of(schema, name) for name in names])
        self._sizes = np.array([schema[name].n_states + 1 for name in names])
        self._places = np.zeros((len(names), len(names)), dtype=np.int64)
        for i, j in combinations(range(len(names)), 2):
            if i // 2 != j // 2:
                self.keys.add(key := (names[i], names[j]))
                self._places[i, j] = offsets[key]

    def add(self, batch: Batch, flat: np.ndarray) -> None:
        if self.keys:
            packed = _pack(batch.encoded.codes, self._slots, self._sizes, self._n_classes)
            _count(packed, batch.labels, batch.weights, self._sizes, self._n_classes, self._places, flat)


@kernel
def _pack(codes: np.ndarray, slots: np.ndarray, sizes: np.ndarray, n_classes: int) -> np.ndarray:
    """(n_couples, n_rows): where each row starts in a table (first, second, class) of each couple."""
    packed = np.empty((len(slots) // 2, codes.shape[1]), dtype=np.uint16)
    for couple in range(len(packed)):
        first, second, out = codes[slots[2 * couple]], codes[slots[2 * couple + 1]], packed[couple]
        stride, width = np.uint16(sizes[2 * couple + 1]), np.uint16(n_classes)
        for row in range(len(out)):
            out[row] = (first[row] * stride + second[row]) * width
    return packed


@kernel
def _count(
    packed: np.ndarray,
    labels: np.ndarray,
    weights: np.ndarray,
    sizes: np.ndarray,
    n_classes: int,
    places: np.ndarray,
    flat: np.ndarray,
) -> None:
    """Couples (a, b) and (c, d) are counted in `joint`, laid out as (a, b, c, d, class), and folded into `flat`."""
    joint, margin = np.empty(_MOST_CELLS), np.empty(_MOST_CELLS)
    cells = np.empty(len(labels), dtype=np.uint16)
    for left in range(len(packed)):
        for right in range(left + 1, len(packed)):
            a, c, outer, inner = 2 * left, 2 * right, packed[left], packed[right]
            stride, width = np.uint16(sizes[c] * sizes[c + 1]), sizes[c] * sizes[c + 1] * n_classes
            for row in range(len(cells)):
                cells[row] = outer[row] * stride + inner[row] + labels[row]
            joint[: sizes[a] * sizes[a + 1] * width] = 0.0
            for row in range(len(cells)):
                joint[cells[row]] += weights[row]
            for kept in (a, a + 1):
                margin[: sizes[kept] * width] = 0.0
                _add_margin(joint, 1, sizes[a], sizes[a + 1], width, kept == a, margin, 0)
                for other in (c, c + 1):
                    place = places[kept, other]
                    _add_margin(margin, sizes[kept], sizes[c], sizes[c + 1], n_classes, other == c, flat, place)


@kernel
def _add_margin(
    table: np.ndarray, before: int, first: int, second: int, after: int, keep_first: bool, out: np.ndarray, place: int
) -> None:
    """Sum one middle axis out of a flat `table` (before, first, second, after), adding to `out` from `place` on."""
    source, kept = np.uint64(0), first if keep_first else second
    for block in range(before):
        for i in range(first):
            for j in range(second):
                target = np.uint64(place + (block * kept + (i if keep_first else j)) * after)
                for k in range(np.uint64(after)):
                    out[target + k] += table[source + k]
                source += np.uint64(after)
