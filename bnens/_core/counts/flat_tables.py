"""Many small tables in one flat array: how the kernels address them, and how rows are counted into them."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from bnens._basics.kernel import kernel
from bnens._basics.limits import MAX_CELLS
from bnens._core.counts.counts import Key
from bnens._core.counts.pair_counting import PairCounter
from bnens._core.data.encoding import Batch
from bnens._core.data.schema import Schema, slot_of
from bnens.exceptions import StructureError

_CHUNK = 4096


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
