"""Tables of counts that keep only the cells that occur."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bnens._basics.kernel import kernel


@dataclass(frozen=True, eq=False)
class SparseTable:
    """The `weights` of increasing `cells`, which number a table of `shape` (n_classes, ...) with the class fastest."""

    shape: tuple[int, ...]
    cells: np.ndarray
    weights: np.ndarray

    @classmethod
    def of(cls, table: np.ndarray) -> "SparseTable":
        flat = table.transpose(*range(1, table.ndim), 0).ravel()
        cells = np.flatnonzero(flat > 0)
        return cls(table.shape, cells.astype(np.uint32), flat[cells])

    def __add__(self, other: "SparseTable") -> "SparseTable":
        return SparseTable(self.shape, *_merge(self.cells, self.weights, other.cells, other.weights))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        table = np.zeros((*self.shape[1:], self.shape[0]))
        table.reshape(-1)[self.cells] = self.weights
        return np.moveaxis(table, -1, 0)


@kernel
def _merge(
    first: np.ndarray, first_weights: np.ndarray, second: np.ndarray, second_weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    cells, weights = np.empty(len(first) + len(second), np.uint32), np.zeros(len(first) + len(second))
    i = j = size = 0
    while i < len(first) or j < len(second):
        cells[size] = first[i] if j == len(second) or (i < len(first) and first[i] < second[j]) else second[j]
        if i < len(first) and first[i] == cells[size]:
            weights[size] += first_weights[i]
            i += 1
        if j < len(second) and second[j] == cells[size]:
            weights[size] += second_weights[j]
            j += 1
        size += 1
    return cells[:size].copy(), weights[:size].copy()
