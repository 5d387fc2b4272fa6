"""Tables that give each row a vector, and the kernel that sums those vectors."""

from collections.abc import Sequence

import numpy as np

from bnens._basics.kernel import inline_kernel, kernel
from bnens._core.counts.layout import Layout, lay_out, padded_shape
from bnens._core.data.schema import Schema
from bnens._core.inference.lanes import LANES, add_to, load

_CHUNK = 512
# From this width on, the loop over a vector is long enough to be the inner one.
_WIDE = 8


class Factors:
    """Each table is (width, *states) over its scope. One without slots for hidden cells gives zeros there."""

    def __init__(
        self, schema: Schema, scopes: Sequence[Sequence[str]], tables: Sequence[np.ndarray], width: int
    ) -> None:
        self.width = width
        self.layout = lay_out(schema, scopes, width)
        self.flat = np.zeros(self.layout.offsets[-1])
        offsets = self.layout.offsets
        for scope, table, start, stop in zip(scopes, tables, offsets[:-1], offsets[1:], strict=True):
            padded = self.flat[start:stop].reshape(*padded_shape(schema, scope), width)
            filled = tuple(slice(n_states) for n_states in table.shape[1:])
            padded[filled] = table.transpose(*range(1, table.ndim), 0)

    def total(self, codes: np.ndarray) -> np.ndarray:
        """The sum over the tables, (n_rows, width), for `codes` (n_discrete, n_rows)."""
        totals = np.zeros((codes.shape[1], self.width))
        _add(codes, self.layout, self.flat, np.empty(_CHUNK, np.uint64), totals)
        return totals


@kernel
def _add(codes: np.ndarray, layout: Layout, flat: np.ndarray, cells: np.ndarray, totals: np.ndarray) -> None:
    """Each feature of `codes` is contiguous, and so is each vector of `flat` and of `totals`. `cells` is scratch."""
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
