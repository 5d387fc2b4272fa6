"""Turning batches of encoded rows into counts."""

import math
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import pairwise

import numpy as np

from bnens._basics.kernel import kernel
from bnens._basics.limits import MAX_CELLS
from bnens._core.counts.counts import (
    Counts,
    Key,
    context_shape,
    has_moments,
    key_of,
    split_kinds,
    stored_keys,
    weighting_of,
    with_weighting,
)
from bnens._core.counts.joint_counting import JointTables
from bnens._core.counts.layout import Layout, lay_out, padded_shape, table_cells
from bnens._core.counts.moments import Moments, measure
from bnens._core.counts.pair_counting import PairCounter
from bnens._core.data.encoding import Batch
from bnens._core.data.schema import Schema, slot_of
from bnens.exceptions import StructureError

_CHUNK = 4096
# With fewer rows in a batch, folding joint tables takes longer than they save.
_ROWS_FOR_JOINT_TABLES = 25_000


class Tally:
    """Counts a fixed set of tables in any rows. It refuses tables that would not fit, before allocating."""

    def __init__(self, schema: Schema, scopes: Iterable[Sequence[str]]) -> None:
        keys = dict.fromkeys(key_of(schema, scope) for scope in scopes)
        self._schema = schema
        self._continuous = [key for key in keys if has_moments(schema, key)]
        self._discrete = [key for key in keys if not has_moments(schema, key)]
        check_cells(schema, [*self._discrete, *(split_kinds(schema, key)[0] for key in self._continuous)])
        layout = lay_out(schema, self._discrete, len(schema.classes))
        offsets = dict(zip(self._discrete, layout.offsets.tolist(), strict=False))
        self._pairs = PairCounter(schema, offsets)
        self._unpaired = {key: offset for key, offset in offsets.items() if key not in self._pairs.keys}
        self._layout = layout
        self._spans = list(pairwise(layout.offsets.tolist()))
        self._shapes = [(*padded_shape(schema, key), len(schema.classes)) for key in self._discrete]
        self._rest = np.flatnonzero([key in self._unpaired for key in self._discrete])

    def __call__(self, batches: Iterable[Batch]) -> Counts:
        schema = self._schema
        flat = np.zeros(self._layout.offsets[-1])
        moments = {key: zero_moments(schema, key) for key in self._continuous}
        for batch in batches:
            self._pairs.add(batch, flat)
            self._add_unpaired(batch, flat)
            for key in moments:
                moments[key] += _measure(schema, key, batch)
        tables = {}
        for key, shape, (first, stop) in zip(self._discrete, self._shapes, self._spans, strict=True):
            tables[key] = flat[first:stop].reshape(shape).transpose(-1, *range(len(key)))
        return Counts(schema, tables, moments)

    def _add_unpaired(self, batch: Batch, flat: np.ndarray) -> None:
        rows = (batch.encoded.codes, batch.labels, batch.weights)
        if len(batch) < _ROWS_FOR_JOINT_TABLES or not self._joint.keys:
            _count(*rows, self._layout, self._rest, flat)
            return
        layout = self._joint.layout
        joint_flat = np.zeros(layout.offsets[-1])
        _count(*rows, layout, np.arange(len(layout.offsets) - 1), joint_flat)
        self._joint.add_margins(joint_flat, flat)
        _count(*rows, self._layout, self._unjoined, flat)

    @cached_property
    def _joint(self) -> JointTables:
        return JointTables(self._schema, self._unpaired)

    @cached_property
    def _unjoined(self) -> np.ndarray:
        return self._rest[np.flatnonzero([key not in self._joint.keys for key in self._unpaired])]


def zero_moments(schema: Schema, key: Key) -> Moments:
    _, gaussian = split_kinds(schema, key)
    return Moments.zeros(math.prod(context_shape(schema, key)), len(gaussian))


def _measure(schema: Schema, key: Key, batch: Batch) -> Moments:
    """A row that lacks one of the discrete features gets no weight."""
    discrete, gaussian = split_kinds(schema, key)
    contexts, weights = batch.labels, batch.weights
    for name in discrete:
        codes, n_states = batch.encoded.codes[slot_of(schema, name)], schema[name].n_states
        is_present = codes < n_states
        contexts = contexts * np.int32(n_states) + np.where(is_present, codes, 0).astype(np.int32)
        weights = weights * is_present
    values = batch.encoded.values[[slot_of(schema, name) for name in gaussian]]
    return measure(values, contexts, weights, math.prod(context_shape(schema, key)))


def recount(counts: Counts, batch: Batch) -> Counts:
    """The same tables, counted on other rows under the same reading of their weights."""
    return with_weighting(Tally(counts.schema, stored_keys(counts))([batch]), weighting_of(counts))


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


@kernel
def _count(
    codes: np.ndarray, labels: np.ndarray, weights: np.ndarray, layout: Layout, tables: np.ndarray, flat: np.ndarray
) -> None:
    """Add each row's weight to its cell of each of these tables. Each feature of `codes` is contiguous."""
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
