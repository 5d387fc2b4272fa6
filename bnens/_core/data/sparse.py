"""The names and columns of a sparse matrix. It may have a million, so each is made only when it is asked for."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse


@dataclass(frozen=True, eq=False)
class PositionalNames(Sequence[str]):
    """Stands for the tuple ("x0", "x1", ...) of this `size`."""

    size: int

    def __len__(self) -> int:
        return self.size

    def __getitem__(self, wanted: Any) -> Any:
        positions = range(self.size)[wanted]
        return tuple(map("x{}".format, positions)) if isinstance(positions, range) else f"x{positions}"

    def __iter__(self) -> Iterator[str]:
        return map("x{}".format, range(self.size))

    def __contains__(self, name: object) -> bool:
        digits = str(name)[1:]
        return digits.isdecimal() and int(digits) < self.size and name == f"x{int(digits)}"

    def __eq__(self, other: object) -> bool:
        return self.size == other.size if isinstance(other, PositionalNames) else tuple(self) == other

    def __hash__(self) -> int:
        return hash(self.size)

    def __add__(self, more: tuple[str, ...]) -> tuple[str, ...]:
        return (*self, *more)


@dataclass(frozen=True)
class SparseColumn:
    """A column of a sparse matrix: the `values` of increasing `rows`, and zero elsewhere. Indexing gives an array."""

    rows: np.ndarray
    values: np.ndarray
    n_rows: int

    @property
    def dtype(self) -> np.dtype:
        return self.values.dtype

    def __len__(self) -> int:
        return self.n_rows

    def __getitem__(self, wanted: np.ndarray | slice) -> np.ndarray:
        if not isinstance(wanted, slice):
            return self[:][wanted]
        start, stop, step = wanted.indices(self.n_rows)
        first, last = np.searchsorted(self.rows, [start, stop])
        dense = np.zeros(stop - start, self.dtype)
        dense[self.rows[first:last] - start] = self.values[first:last]
        return dense[::step]

    def take(self, wanted: np.ndarray) -> "SparseColumn":
        dense = self[wanted]
        rows = np.flatnonzero(dense)
        return SparseColumn(rows, dense[rows], len(dense))


@dataclass(frozen=True, eq=False)
class SparseColumns(Sequence[SparseColumn]):
    """Stands for the tuple of the columns of a `matrix`, which a model of counts reads by its rows instead."""

    matrix: sparse.csr_array

    def __len__(self) -> int:
        return int(self.matrix.shape[1])

    def __getitem__(self, wanted: Any) -> Any:
        return self._columns[wanted]

    def __iter__(self) -> Iterator[SparseColumn]:
        return iter(self._columns)

    def __add__(self, more: tuple[Any, ...]) -> tuple[Any, ...]:
        return (*self, *more)

    @cached_property
    def _columns(self) -> tuple[SparseColumn, ...]:
        matrix = self.matrix.tocsc()
        matrix.sum_duplicates()
        spans = (slice(*ends) for ends in pairwise(matrix.indptr))
        return tuple(SparseColumn(matrix.indices[span], matrix.data[span], matrix.shape[0]) for span in spans)


@dataclass(frozen=True, eq=False)
class CountRows:
    """A column of a `Table` whose cells are the rows of a `matrix` of these `names`. Indexing gives a matrix."""

    matrix: sparse.csr_array
    names: Sequence[str]

    @property
    def dtype(self) -> np.dtype:
        return self.matrix.dtype

    def __len__(self) -> int:
        return int(self.matrix.shape[0])

    def __getitem__(self, rows: np.ndarray | slice) -> sparse.csr_array:
        if not isinstance(rows, slice) or rows.step is not None:
            return self.matrix[rows]
        # A view. SciPy's slicing and its constructor would both copy the entries.
        start, stop, _ = rows.indices(len(self))
        starts = self.matrix.indptr[start : stop + 1]
        entries, part = slice(starts[0], starts[-1]), sparse.csr_array((stop - start, self.matrix.shape[1]))
        part.data, part.indices, part.indptr = (
            self.matrix.data[entries],
            self.matrix.indices[entries],
            starts - starts[0],
        )
        return part

    def take(self, rows: np.ndarray) -> "CountRows":
        return CountRows(self[rows], self.names)


def canonical(matrix: sparse.csr_array) -> sparse.csr_array:
    """With each cell stored once. Sums need no such thing, so a user's matrix is not sorted until this is called."""
    if matrix.has_canonical_format:
        return matrix
    matrix = matrix.copy()
    matrix.sum_duplicates()
    return matrix


def row_hashes(matrix: sparse.csr_array) -> np.ndarray:
    """64 bits for each row, which depend on its numbers in single precision, and not on how they are stored."""
    matrix = canonical(matrix)
    bits = matrix.data.astype(np.float32).view(np.uint32)
    terms = pd.util.hash_array(matrix.indices.astype(np.uint64) << np.uint64(32) | bits) * (matrix.data != 0)
    sums = np.concatenate([np.zeros(1, np.uint64), terms.cumsum()])
    return np.diff(sums[matrix.indptr])
