"""Encoded rows, which are all that the kernels read, and the `Encoder` that makes them from a table.

A discrete feature's value becomes a *code*, the position of its state. A Gaussian feature's stays a number. Free text
becomes a *bag*, the counts of its words.
"""

import warnings
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np
import pandas as pd
from scipy import sparse

from bnens._basics.arguments import listing
from bnens._basics.hooks import track
from bnens._basics.labels import Label
from bnens._core.data.columns import Column, as_numbers, encode_discrete
from bnens._core.data.number_codes import LONG, NumberCoder
from bnens._core.data.table import Table
from bnens._core.data.threads import BLOCK_ROWS, map_threads, split_rows
from bnens.exceptions import DataError, UnseenCategoryWarning

Converted = TypeVar("Converted")

_EXAMPLES = 3
LARGEST_GAUSSIAN = 1e140
_BLOCK_CELLS, _BLOCK_SCORES = 32_000_000, 1_000_000

_LARGEST_KEY = 2**62


@dataclass(frozen=True, eq=False)
class RawCells:
    """Rows as the user gave them, for members that each read a table in their own way.

    The features in `hidden` are to count as unobserved.
    """

    table: Table
    hidden: frozenset[str] = frozenset()
    _conversions: dict[Hashable, Any] = field(default_factory=dict)

    def converted(self, key: Hashable, convert: Callable[[Table], Converted]) -> Converted:
        """The result of `convert`, which members with the same `key` share."""
        if key not in self._conversions:
            self._conversions[key] = convert(self.table)
        return self._conversions[key]


@dataclass(frozen=True)
class Encoded:
    """A block of rows.

    Attributes
    ----------
    codes : (n_discrete, n_rows), each feature contiguous
    values : (n_gaussian, n_rows), each feature contiguous
    bags : for each column of words, its counts (n_rows, len(vocabulary)). An empty row is an unobserved value
    columns : the columns that give the codes their meaning, in rows that a user encoded
    raw : in the place of codes and values, the cells themselves
    """

    codes: np.ndarray
    values: np.ndarray
    bags: tuple[sparse.csr_array, ...] = ()
    columns: tuple[Column, ...] | None = field(default=None, repr=False)
    raw: RawCells | None = field(default=None, repr=False)

    @classmethod
    def of_raw(cls, table: Table) -> "Encoded":
        nothing = np.empty((0, table.n_rows), dtype=np.uint8)
        return cls(nothing, nothing.astype(np.float64), raw=RawCells(table))

    @classmethod
    def concatenate(cls, blocks: Sequence["Encoded"]) -> "Encoded":
        """The rows of some blocks, end to end."""
        bags = (sparse.vstack(own, format="csr") for own in zip(*(block.bags for block in blocks), strict=True))
        return cls(np.hstack([own.codes for own in blocks]), np.hstack([own.values for own in blocks]), tuple(bags))

    @property
    def n_bytes(self) -> int:
        return self.codes.nbytes + self.values.nbytes + sum(bag.data.nbytes + bag.indices.nbytes for bag in self.bags)

    def __len__(self) -> int:
        return self.codes.shape[1]

    @property
    def raw_cells(self) -> RawCells:
        if self.raw is None:
            raise DataError("This model's members read the cells themselves. Give it the table, and no encoded rows.")
        return self.raw

    def take(self, rows: np.ndarray | slice) -> Self:
        codes, values = np.ascontiguousarray(self.codes[:, rows]), np.ascontiguousarray(self.values[:, rows])
        raw = None if self.raw is None else RawCells(self.raw.table.take(rows), self.raw.hidden)
        return replace(self, codes=codes, values=values, bags=tuple(bag[rows] for bag in self.bags), raw=raw)


@dataclass(frozen=True)
class Batch:
    """A `Dataset` encoded: the rows, their `labels` and `weights` (n_rows,), and any `groups` (n_rows,)."""

    encoded: Encoded
    labels: np.ndarray
    weights: np.ndarray
    groups: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.labels)

    def take(self, rows: np.ndarray | slice) -> "Batch":
        return Batch(self.encoded.take(rows), self.labels[rows], self.weights[rows], take_groups(self.groups, rows))


def take_groups(groups: np.ndarray | None, rows: np.ndarray | slice) -> np.ndarray | None:
    return None if groups is None else groups[rows]


class RowGroups(NamedTuple):
    """Each row's group, and the `merged` rows: one for each group, with the sum of its weights."""

    of_row: np.ndarray
    merged: Batch


def group_rows(batch: Batch, columns: Iterable[np.ndarray]) -> RowGroups:
    """Rows are in one group if they have the same class, and the same code in each of `columns`.

    Whatever else a merged row holds, its values and bags included, is that of one of the group's rows.
    """
    # A row's key has its codes as the digits of one number. Keys are renumbered before they would overflow.
    keys = batch.labels.astype(np.int64)
    n_keys = int(keys.max()) + 1
    for codes in columns:
        n_codes = int(codes.max()) + 1
        if n_keys * n_codes > _LARGEST_KEY:
            keys, distinct = pd.factorize(keys)
            n_keys = len(distinct)
        keys *= n_codes
        keys += codes
        n_keys *= n_codes
    of_row, distinct = pd.factorize(keys)
    examples = np.empty(len(distinct), dtype=np.intp)
    examples[of_row] = np.arange(len(batch))
    merged = Batch(batch.encoded.take(examples), batch.labels[examples], np.bincount(of_row, batch.weights))
    return RowGroups(of_row.astype(np.uint32), merged)


def code_type(columns: Sequence[Column]) -> np.dtype:
    """The smallest unsigned type that holds every code, that of an unobserved value included."""
    return np.min_scalar_type(max(column.n_states for column in columns))


class Encoder:
    """Encodes a table block by block. Leaving its `with` block warns once of every unseen value."""

    def __init__(self, columns: Sequence[Column], table: Table, *, raw: bool = False, n_classes: int = 1) -> None:
        """`table` holds exactly `columns`, in their order. With `raw` the blocks hold its cells, and no codes."""
        self.n_rows = table.n_rows
        # How many rows to encode at a time, to count and to score. A sparse table can be far wider than any dense
        # one, and each network that scores a block makes an array with a column for each class.
        self.counted_rows = max(1, min(BLOCK_ROWS, _BLOCK_CELLS // len(columns)))
        self.block_rows = max(1, min(self.counted_rows, _BLOCK_SCORES // n_classes))
        self._table, self._columns, self._raw = table, columns, raw
        self._discrete = [position for position, column in enumerate(columns) if column.is_discrete]
        self._continuous = [position for position, column in enumerate(columns) if column.block == "values"]
        self._texts = [position for position, column in enumerate(columns) if column.block == "bags"]
        self._type = code_type(columns)
        slots = {position: slot for slot, position in enumerate(self._discrete)}
        self._numbers = NumberCoder(columns, table, slots if table.n_rows >= LONG else {})
        self._unseen: dict[str, list[Label]] = {}

    def encode(self, rows: np.ndarray | slice = slice(None)) -> Encoded:
        if self._raw:
            return Encoded.of_raw(self._table.take(rows))
        size = len(range(self.n_rows)[rows] if isinstance(rows, slice) else rows)
        codes = np.empty((len(self._discrete), size), dtype=self._type)
        done = self._numbers.fill(rows, codes)
        for slot in np.flatnonzero(~done).tolist():
            position = self._discrete[slot]
            column = self._columns[position]
            if unseen := encode_discrete(column, self._table.columns[position][rows], codes[slot]):
                self._unseen.setdefault(column.name, unseen[:_EXAMPLES])
        values = np.empty((len(self._continuous), size))
        for slot, position in enumerate(self._continuous):
            column = self._columns[position]
            name, numbers = column.name, as_numbers(column.name, self._table.columns[position][rows])
            if column.bin_values:
                numbers = np.where(
                    np.isnan(numbers), np.nan, np.take(column.bin_values, np.searchsorted(column.cuts, numbers))
                )
            values[slot] = numbers
            if (np.abs(values[slot]) > LARGEST_GAUSSIAN).any():
                raise DataError(
                    f"Column {name!r} holds numbers beyond {LARGEST_GAUSSIAN:g}, too large to square. Rescale it."
                )
        bags = (self._columns[position].bag_of(self._table.columns[position][rows]) for position in self._texts)
        return Encoded(codes, values, tuple(bags))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: type | None, *details: object) -> None:
        if self._unseen and error_type is None:
            warn_of_unseen(self._unseen, stacklevel=5)


def warn_of_unseen(unseen: Mapping[str, Sequence[Label]], stacklevel: int) -> None:
    """`unseen` has, for each column that had any, some values that are not among its levels."""
    found = [f"{listing(values)} in {name!r}" for name, values in unseen.items()]
    more = f"; and more in {len(found) - _EXAMPLES} other columns" if len(found) > _EXAMPLES else ""
    warnings.warn(
        "Some values are not among the model's levels and were treated as unknown, such as "
        f"{'; '.join(found[:_EXAMPLES])}{more}.",
        UnseenCategoryWarning,
        stacklevel=stacklevel,
    )


def apply_blocks(
    function: Callable[[Encoded], np.ndarray], encoder: Encoder, shape: tuple[int, ...], n_jobs: int | None = None
) -> np.ndarray:
    """The function's results for a whole table, (n_rows, *shape), computed a block of rows at a time."""
    results = np.empty((encoder.n_rows, *shape))

    def fill(block: slice) -> None:
        results[block] = function(encoder.encode(block))

    blocks = split_rows(slice(0, encoder.n_rows), encoder.block_rows)
    with encoder:
        for _ in track(map_threads(fill, blocks, n_jobs), "Predicting", len(blocks)):
            pass
    return results
