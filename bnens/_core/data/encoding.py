"""Tables as blocks of codes and values, which is all that the kernels read."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from bnens._basics.arguments import listing
from bnens._basics.labels import Label
from bnens._core.data.columns import Column, as_numbers, encode_discrete
from bnens._core.data.number_codes import LONG, NumberCoder
from bnens._core.data.table import Table
from bnens._core.data.threads import BLOCK_ROWS
from bnens.exceptions import DataError, UnseenCategoryWarning

_EXAMPLES = 3
_LARGEST = 1e140
_BLOCK_CELLS = 32_000_000


@dataclass(frozen=True)
class Encoded:
    """`codes` (n_discrete, n_rows) and `values` (n_gaussian, n_rows), each feature contiguous.

    Rows that a user encoded also record the `columns` that gave their codes a meaning.
    """

    codes: np.ndarray
    values: np.ndarray
    columns: tuple[Column, ...] | None = field(default=None, repr=False)

    def __len__(self) -> int:
        return self.codes.shape[1]

    def take(self, rows: np.ndarray | slice) -> Self:
        return replace(
            self, codes=np.ascontiguousarray(self.codes[:, rows]), values=np.ascontiguousarray(self.values[:, rows])
        )


@dataclass(frozen=True)
class Batch:
    """Encoded rows with their `labels` (n_rows,) and `weights` (n_rows,)."""

    encoded: Encoded
    labels: np.ndarray
    weights: np.ndarray

    def __len__(self) -> int:
        return len(self.labels)

    def take(self, rows: np.ndarray | slice) -> "Batch":
        return Batch(self.encoded.take(rows), self.labels[rows], self.weights[rows])


def code_type(columns: Sequence[Column]) -> np.dtype:
    """The smallest unsigned type that holds every code, the hidden one included."""
    return np.min_scalar_type(max(column.n_states for column in columns))


class Encoder:
    """Encodes a table block by block. Leaving its `with` block warns once of every unseen value."""

    def __init__(self, columns: Sequence[Column], table: Table) -> None:
        """`table` holds exactly `columns`, in their order."""
        pairs = list(zip(columns, table.columns, strict=True))
        self.n_rows = table.n_rows
        # How many rows to encode at a time. A sparse table can be far wider than any dense one.
        self.block_rows = max(1, min(BLOCK_ROWS, _BLOCK_CELLS // len(columns)))
        self._discrete = [pair for pair in pairs if pair[0].kind != "gaussian"]
        self._gaussian = [pair for pair in pairs if pair[0].kind == "gaussian"]
        self._type = code_type(columns)
        discrete = (position for position, column in enumerate(columns) if column.kind != "gaussian")
        slots = {position: slot for slot, position in enumerate(discrete)}
        self._numbers = NumberCoder(columns, table, slots if table.n_rows >= LONG else {})
        self._unseen: dict[str, list[Label]] = {}

    def encode(self, rows: np.ndarray | slice = slice(None)) -> Encoded:
        size = len(range(self.n_rows)[rows] if isinstance(rows, slice) else rows)
        codes = np.empty((len(self._discrete), size), dtype=self._type)
        for slot in np.flatnonzero(~self._numbers.fill(rows, codes)):
            column, raw = self._discrete[slot]
            if unseen := encode_discrete(column, raw[rows], codes[slot]):
                self._unseen.setdefault(column.name, unseen[:_EXAMPLES])
        values = np.empty((len(self._gaussian), size))
        for (column, raw), out in zip(self._gaussian, values, strict=True):
            out[:] = as_numbers(column.name, raw[rows])
            if (np.abs(out) > _LARGEST).any():
                raise DataError(
                    f"Column {column.name!r} holds numbers beyond {_LARGEST:g}, too large to square. Rescale it."
                )
        return Encoded(codes, values)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: type | None, *details: object) -> None:
        if self._unseen and error_type is None:
            found = [f"{listing(values)} in {name!r}" for name, values in self._unseen.items()]
            more = f"; and more in {len(found) - _EXAMPLES} other columns" if len(found) > _EXAMPLES else ""
            warnings.warn(
                "Some values are not among the model's levels and were treated as unknown, such as "
                f"{'; '.join(found[:_EXAMPLES])}{more}.",
                UnseenCategoryWarning,
                stacklevel=4,
            )
