"""Many small tables in one flat array: how the kernels address them, and how rows are counted into them."""

import math
from collections.abc import Mapping, Sequence
from itertools import combinations, pairwise
from typing import NamedTuple

import numpy as np

from bnens._basics.kernel import inner_kernel, kernel
from bnens._basics.limits import MAX_CELLS
from bnens._core.counts.counts import Key, split_by_states
from bnens._core.data.encoding import Batch
from bnens._core.data.schema import Schema, slot_of
from bnens.exceptions import StructureError

_CHUNK = 4096
# Cells of the table that joins two couples and the class. Larger ones leave the cache, and their margins cost more.
_COUPLES_CELLS = 10_000


class Layout(NamedTuple):
    """Table t is flat[offsets[t]:offsets[t + 1]], over the variables v in range(starts[t], starts[t + 1]).

    Variable v is line slots[v] of the codes. Each axis has one slot after its states, for a missing value, and the
    class is the last, fastest axis. The entry of a row and class k is at::

        offsets[t] + sum(codes[slots[v], row] * strides[v]) + k
    """

    offsets: np.ndarray
    starts: np.ndarray
    slots: np.ndarray
    strides: np.ndarray


def padded_shape(schema: Schema, features: Sequence[str]) -> tuple[int, ...]:
    """The axes of a table of these features: each has its states, and then a slot for a missing value."""
    return tuple(schema[name].n_states + 1 for name in features)


def table_cells(schema: Schema, features: Sequence[str]) -> int:
    """The number of entries in the table of the class and these features."""
    return len(schema.classes) * math.prod(padded_shape(schema, features))


def lay_out(schema: Schema, scopes: Sequence[Sequence[str]], width: int) -> Layout:
    """The layout of one table for each scope of features, with a last axis of `width`."""
    offsets, starts, slots, strides = [0], [0], [], []
    for scope in scopes:
        stride = width
        for name in reversed(scope):
            slots.append(slot_of(schema, name))
            strides.append(stride)
            stride *= schema[name].n_states + 1
        offsets.append(offsets[-1] + stride)
        starts.append(len(slots))
    return Layout(*(np.array(part, dtype=np.int64) for part in (offsets, starts, slots, strides)))


def check_single_features(schema: Schema) -> None:
    """Refuse a schema whose tables of one feature each are too large already."""
    advice = "Drop identifier columns, or merge rare levels or classes."
    check_cells(schema, [[name] for name in schema.features], advice)


def check_cells(schema: Schema, scopes: Sequence[Sequence[str]], advice: str = "") -> None:
    """Refuse tables that are too large together, naming the columns of the largest."""
    cells = [table_cells(schema, scope) for scope in scopes]
    if sum(cells) > MAX_CELLS:
        largest = sorted(scopes[cells.index(max(cells))], key=lambda name: -schema[name].n_states)
        culprits = ", ".join(f"{name!r} ({schema[name].n_states:,} levels)" for name in largest[:6])
        raise StructureError(
            f"The model needs {sum(cells):,} table cells, past the limit of {MAX_CELLS:,}. The largest of its "
            f"{len(scopes):,} tables joins {len(schema.classes)} classes with {culprits}. "
            + (advice or "Drop identifier columns, merge rare levels, or choose a model with fewer parents.")
        )


class TableCounter:
    """Counts the tables of `keys` in one flat array: start with `zeros`, `add` each batch, and then take `tables`."""

    def __init__(self, schema: Schema, keys: Sequence[Key]) -> None:
        self._keys, self._layout = keys, lay_out(schema, keys, len(schema.classes))
        self._shapes = [(*padded_shape(schema, key), len(schema.classes)) for key in keys]
        self._offsets = self._layout.offsets.tolist()
        self._pairs = PairCounter(schema, dict(zip(keys, self._offsets, strict=False)))
        self._unpaired = np.flatnonzero([key not in self._pairs.keys for key in keys])

    def zeros(self) -> np.ndarray:
        return np.zeros(self._offsets[-1])

    def add(self, batch: Batch, flat: np.ndarray) -> None:
        self._pairs.add(batch, flat)
        _count(batch.encoded.codes, batch.labels, batch.weights, self._layout, self._unpaired, flat)

    def tables(self, flat: np.ndarray) -> dict[Key, np.ndarray]:
        """Views of `flat`, with the class as their first axis."""
        parts = zip(self._keys, self._shapes, pairwise(self._offsets), strict=True)
        return {
            key: flat[start:stop].reshape(shape).transpose(-1, *range(len(key))) for key, shape, (start, stop) in parts
        }


@kernel
def _count(
    codes: np.ndarray, labels: np.ndarray, weights: np.ndarray, layout: Layout, tables: np.ndarray, flat: np.ndarray
) -> None:
    """flat[the row's entry in table t] += the row's weight, for each row and each t of `tables`.

    The entries of a chunk of rows are found one feature at a time, in loops that vectorize.
    """
    offsets, starts, slots, strides = layout
    cells = np.empty(_CHUNK, dtype=np.uint32)
    for first in range(0, len(labels), _CHUNK):
        chunk_labels, chunk_weights = labels[first : first + _CHUNK], weights[first : first + _CHUNK]
        size = len(chunk_labels)
        for table in tables:
            for row in range(size):
                cells[row] = offsets[table] + chunk_labels[row]
            for variable in range(starts[table], starts[table + 1]):
                column, stride = codes[slots[variable], first : first + size], np.uint32(strides[variable])
                for row in range(size):
                    cells[row] += column[row] * stride
            for row in range(size):
                flat[cells[row]] += chunk_weights[row]


class PairCounter:
    """Counts the tables of pairs in a quarter of the steps, if every pair of the features with few states is wanted.

    Those features are joined in *couples* (a, b), (c, d), ..., each packed into one code. One pass over two couples
    counts the table (a, b, c, d, class), whose margins are the tables of ac, ad, bc and bd.
    """

    def __init__(self, schema: Schema, offsets: Mapping[Key, int]) -> None:
        """`offsets` says where each wanted table starts. `keys` are those that this counts, which may be none."""
        self._n_classes = len(schema.classes)
        discrete = (schema[name] for name in split_by_states(schema, schema.features)[0])
        small = [column for column in discrete if (column.n_states + 1) ** 4 * self._n_classes <= _COUPLES_CELLS]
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
            _count_couples(
                packed, batch.labels.astype(np.uint16), weights, self._sizes, self._n_classes, self._offsets, flat
            )


@kernel
def _pack(codes: np.ndarray, slots: np.ndarray, sizes: np.ndarray, n_classes: int, packed: np.ndarray) -> None:
    """Fill `packed` (n_couples, n_rows) with where each row starts in a table (first, second, class) of each couple."""
    for couple in range(len(packed)):
        first, second, out = codes[slots[2 * couple]], codes[slots[2 * couple + 1]], packed[couple]
        stride, width = np.uint16(sizes[2 * couple + 1]), np.uint16(n_classes)
        for row in range(len(out)):
            out[row] = (first[row] * stride + second[row]) * width


@kernel
def _count_couples(
    packed: np.ndarray,
    labels: np.ndarray,
    weights: np.ndarray,
    sizes: np.ndarray,
    n_classes: int,
    offsets: np.ndarray,
    flat: np.ndarray,
) -> None:
    """Count each two couples in `joint`, laid out as (a, b, c, d, class), and add its margins to `flat`."""
    joint, margin = np.empty(_COUPLES_CELLS), np.empty(_COUPLES_CELLS)
    cells, whole_counts = np.empty(len(labels), dtype=np.uint16), np.empty(_COUPLES_CELLS, dtype=np.uint32)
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
