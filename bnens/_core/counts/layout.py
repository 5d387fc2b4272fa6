"""Many small tables in one flat array, as the counting and scoring kernels address them."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bnens._core.data.schema import Schema, slot_of


class Layout(NamedTuple):
    """Table t is flat[offsets[t]:offsets[t + 1]], over the variables at starts[t]:starts[t + 1].

    Each axis has one slot after its states, for a hidden cell, and the class is the last, fastest axis. The
    cell of a row and class k is offsets[t] + sum(codes[slots[v], row] * strides[v]) + k.
    """

    offsets: np.ndarray
    starts: np.ndarray
    slots: np.ndarray
    strides: np.ndarray


def padded_shape(schema: Schema, features: Sequence[str]) -> tuple[int, ...]:
    return tuple(schema[name].n_states + 1 for name in features)


def table_cells(schema: Schema, features: Sequence[str]) -> int:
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
