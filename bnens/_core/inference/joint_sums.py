"""AODE's sum of joints as plain products, which spares an exponential for each parent and class."""

from collections.abc import Iterable

import numpy as np

from bnens._basics.kernel import kernel
from bnens._core.data.schema import Schema
from bnens._core.inference.lanes import LANES, add_to, load, multiply
from bnens._core.parameters.posteriors import Parameters

_CHUNK = 1024


class JointSums:
    """Every state of every feature, the hidden one included, has a position; feature j's run from `starts[j]`.

    Parent i has a slab (its states, the other features' positions, lanes) of P(child's state | class, its state).
    A hidden child's factor is one. Each factor is divided by the largest that its state has anywhere, so a product
    shrinks slowly and never grows: a sum that is far from underflow has lost nothing on the way.
    """

    def __init__(self, schema: Schema, networks: Iterable[Parameters], usable: np.ndarray) -> None:
        """Network j has feature j as its parent. `usable` flags the positions at which a feature may be one."""
        self._n_classes = n_classes = len(schema.classes)
        self._starts = starts = np.cumsum([0, *(column.n_states + 1 for column in schema.columns)])
        sizes, width = np.diff(starts), -(-n_classes // LANES) * LANES
        heads, largest, slabs = np.zeros((starts[-1], width)), np.zeros(starts[-1]), []
        others = [np.r_[: starts[i], starts[i + 1] : starts[-1]] for i in range(len(sizes))]
        for i, parameters in enumerate(networks):
            slab = np.zeros((sizes[i], len(others[i]), width))
            for j, name in enumerate(schema.features):
                table = parameters.tables[name]
                if j == i:
                    heads[starts[i] : starts[i + 1] - 1, :n_classes] = table.T * parameters.classes
                    continue
                start = starts[j] - sizes[i] * (j > i)
                slab[:-1, start : start + sizes[j] - 1, :n_classes] = table.transpose(1, 2, 0)
                slab[:, start + sizes[j] - 1] = 1.0
            largest[others[i]] = np.maximum(largest[others[i]], slab.max(axis=(0, 2)))
            slabs.append(slab)
        largest = np.maximum(largest, heads.max(axis=1))
        largest[largest == 0] = 1.0
        self._offsets = np.cumsum([0, *(slab.size // width * LANES for slab in slabs)])
        self._factors = np.empty((width // LANES, self._offsets[-1]))
        for i, slab in enumerate(slabs):
            self._factors[:, self._offsets[i] : self._offsets[i + 1]] = _by_lanes(slab / largest[others[i], None])
        self._heads = _by_lanes(heads * (usable / largest)[:, None])

    def __call__(self, codes: np.ndarray) -> np.ndarray:
        """(n_rows, n_classes), but for a factor that all classes share. A row with no usable parent has zeros."""
        sums = np.zeros((len(self._heads), codes.shape[1], LANES))
        for heads, factors, out in zip(self._heads, self._factors, sums, strict=True):
            _sum_products(codes, self._starts, self._offsets, heads, factors, out.ravel())
        return sums.transpose(1, 0, 2).reshape(codes.shape[1], -1)[:, : self._n_classes]


def _by_lanes(table: np.ndarray) -> np.ndarray:
    """(..., width) as one flat row for each group of classes."""
    groups = table.shape[-1] // LANES
    return np.ascontiguousarray(table.reshape(-1, groups, LANES).transpose(1, 0, 2)).reshape(groups, -1)


@kernel
def _sum_products(
    codes: np.ndarray, starts: np.ndarray, offsets: np.ndarray, heads: np.ndarray, factors: np.ndarray, sums: np.ndarray
) -> None:
    """One parent at a time over a chunk of rows, so that its slab stays in cache. Unsigned indices skip a check."""
    n_features, n_rows = codes.shape
    places = np.empty((_CHUNK, n_features), dtype=np.uint32)
    others = np.empty((_CHUNK, n_features - 1), dtype=np.uint32)
    for first in range(0, n_rows, _CHUNK):
        size = min(_CHUNK, n_rows - first)
        for j in range(n_features):
            for row in range(size):
                places[row, j] = (starts[j] + codes[j, first + row]) * LANES
        for parent in range(n_features):
            own = starts[parent + 1] - starts[parent]
            # The slab lacks the parent's positions, so those of later features move down.
            same = parent > 0 and own == starts[parent] - starts[parent - 1]
            for j in range(max(parent - 1, 0), parent if same else n_features - 1):
                for row in range(size):
                    others[row, j] = places[row, j] if j < parent else places[row, j + 1] - own * LANES
            for row in range(size):
                base = np.uint64(offsets[parent] + codes[parent, first + row] * (starts[-1] - own) * LANES)
                product = load(heads, places[row, parent])
                for j in range(np.uint64(n_features - 1)):
                    product = multiply(product, load(factors, base + others[row, j]))
                add_to(sums, (first + row) * LANES, product)
