"""A column of strings as its distinct values and a code for each row, so that each value is looked at once."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

ArrowColumn: TypeAlias = pa.Array | pa.ChunkedArray


@dataclass(frozen=True)
class Texts:
    """A column of strings.

    Attributes
    ----------
    values : the distinct strings, in order of appearance; one of them may be null
    codes : (n_rows,) each row's position among the values
    counts : (n_values,) how many rows have each value
    findings : what has been worked out from the values, which a later pass need not repeat
    """

    values: pa.Array
    codes: np.ndarray
    counts: np.ndarray
    findings: dict[Hashable, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, cells: ArrowColumn) -> "Texts":
        encoded = pc.dictionary_encode(as_one_array(cells), null_encoding="encode")
        codes = encoded.indices.to_numpy()
        return cls(encoded.dictionary, _narrowed(codes, len(encoded.dictionary)), np.bincount(codes))

    def __len__(self) -> int:
        return len(self.codes)

    @property
    def type(self) -> pa.DataType:
        return self.values.type

    def to_arrow(self) -> pa.Array:
        """Each row's string."""
        return self.values.take(self.codes)

    def take(self, rows: np.ndarray) -> "Texts":
        """These rows, without the values that only the others have."""
        used = pc.dictionary_encode(self.codes[rows])
        codes = used.indices.to_numpy()
        return Texts(self.values.take(used.dictionary), codes.astype(self.codes.dtype), np.bincount(codes))

    def respelled(self, values: pa.Array) -> "Texts":
        """The same rows with a new spelling for each value. Those that are now alike become one."""
        merged = Texts.of(values)
        counts = np.bincount(merged.codes, self.counts).astype(np.int64)
        return Texts(merged.values, merged.codes.take(self.codes), counts)


def as_one_array(cells: ArrowColumn) -> pa.Array:
    return cells.combine_chunks() if isinstance(cells, pa.ChunkedArray) else cells


def look_up(numbers: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """`numbers.take(codes)`, for which NumPy would first copy the narrow codes as 64-bit integers."""
    taken = pc.take(pa.array(numbers), codes, boundscheck=False)
    return np.frombuffer(taken.buffers()[1], numbers.dtype, len(codes))  # unlike `to_numpy`, this can be written to


def _narrowed(codes: np.ndarray, n_values: int) -> np.ndarray:
    return codes.astype(np.min_scalar_type(n_values), copy=False)
