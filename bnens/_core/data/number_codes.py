"""A fast path that finds the levels and the codes of long columns of plain numbers.

It handles two kinds of column: a binned one, and a categorical one whose levels are whole numbers from 0 to about
10,000. A column with any other value is left to `columns`, which gives the same answers more slowly.

A row-major array is read once for all its columns, a chunk of rows at a time, so that the chunk stays in cache.
A value's *entry* is its place among a column's flags or in its lookup table: 0 for NaN, then one for each whole number
up to a limit, and last one for any other number. Indices in the kernels are unsigned, which spares Numba's check for
negative ones.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from bnens._basics.kernel import inline_kernel, inner_kernel, kernel
from bnens._core.data.columns import Column
from bnens._core.data.table import Table
from bnens._core.data.threads import BLOCK_ROWS, map_threads, split_rows

# Fewer rows than this are not worth compiling a kernel for.
LONG = 4096
# Levels run from 0 to below this. It is no power of two, so that the columns' flags do not collide in cache.
_LEVEL_LIMIT = 10_048
# The cells in which one thread looks for levels.
_THREAD_CELLS = 4_000_000
# Levels below this are flagged in the bits of one integer, beside NaN and any other number.
_SMALL_LEVEL_LIMIT = 62
# About this many cells have a mask each, so that even a narrow array fills vector instructions.
_MASK_CELLS = 512
# About this many cells are coded at a time.
_CHUNK_CELLS = 6144
# Up to this many cuts, comparing a value with them all is quicker than a binary search.
_FEW_CUTS = 32
# Added to the code of a number that is no level. It lies above the bits of any code.
_STRAY = 2**31


class _Source(NamedTuple):
    """An `array` (n_rows, m) of plain numbers. Its columns at `indices` are those of the table at `positions`."""

    array: np.ndarray
    indices: np.ndarray
    positions: list[int]


class _Coding(NamedTuple):
    """How to code some columns of an array. Each field but `tables` has an item for each column.

    Attributes
    ----------
    indices : where it is in the array
    slots : its line of the codes
    missing_codes : the code of NaN
    tables : every column's lookup table or padded cuts, end to end
    starts, lengths : where its own are in `tables`
    """

    indices: np.ndarray
    slots: np.ndarray
    missing_codes: np.ndarray
    tables: np.ndarray
    starts: np.ndarray
    lengths: np.ndarray


def _sources(table: Table, positions: Sequence[int]) -> list[_Source]:
    """The arrays that hold those of these columns that are plain numbers."""
    plain = [position for position in positions if _is_plain(table.columns[position])]
    if not plain:
        return []
    if table.matrix is not None:
        return [_Source(table.matrix, np.array(plain), plain)]
    return [_Source(table.columns[position][:, None], np.array([0]), [position]) for position in plain]


def _is_plain(values: object) -> bool:
    """Whether this is a NumPy array that 64-bit floats or integers hold exactly."""
    if not isinstance(values, np.ndarray) or values.dtype.kind not in "iufb":
        return False
    return np.can_cast(values.dtype, _wide_type(values))


def _wide_type(array: np.ndarray) -> type:
    return np.float64 if array.dtype.kind == "f" else np.int64


def _block(array: np.ndarray, rows: np.ndarray | slice) -> np.ndarray:
    """Always read-only, contiguous and 64 bits wide, so that a kernel is compiled only twice."""
    block: np.ndarray = np.ascontiguousarray(array[rows], dtype=_wide_type(array)).view()
    block.flags.writeable = False
    return block


def whole_levels(table: Table, positions: Sequence[int], n_jobs: int | None) -> dict[int, np.ndarray]:
    """The values that occur, in order, in those of these columns that hold only small whole numbers and NaN."""
    if table.n_rows < LONG:
        return {}
    levels = {}
    for source in _sources(table, positions):
        spans = split_rows(slice(0, table.n_rows), max(BLOCK_ROWS, _THREAD_CELLS // len(source.positions)))
        seen = np.zeros((len(source.positions), _LEVEL_LIMIT + 2), dtype=np.bool_)
        for seen_in_span in map_threads(partial(_values_seen, source), spans, n_jobs):
            seen |= seen_in_span
        for position, flags in zip(source.positions, seen, strict=True):
            has_other_numbers = flags[-1]
            if not has_other_numbers:
                levels[position] = np.flatnonzero(flags[1:-1]).astype(source.array.dtype)
    return levels


def _values_seen(source: _Source, span: slice) -> np.ndarray:
    """For each column, a flag for each entry. Bits are the quicker, and serve until it shows a larger number."""
    n_columns = source.array.shape[1]
    masks = np.zeros((1 + _MASK_CELLS // n_columns, n_columns), dtype=np.uint64)
    seen = np.zeros((len(source.positions), _LEVEL_LIMIT + 2), dtype=np.bool_)
    large = np.empty(0, dtype=np.int64)
    for rows in split_rows(span, BLOCK_ROWS):
        block = _block(source.array, rows)
        if len(large) < len(seen):
            _mark_small(block.ravel(), masks.ravel())
            bits = np.bitwise_or.reduce(masks)[source.indices]
            large = np.flatnonzero(bits >> (_SMALL_LEVEL_LIMIT + 1))
        if len(large):
            _mark_large(block, source.indices, large, seen)
    entries = np.arange(_SMALL_LEVEL_LIMIT + 1, dtype=np.uint64)
    seen[:, : len(entries)] |= (bits[:, None] >> entries) & 1 == 1
    return seen


class NumberCoder:
    """Codes the discrete columns of a table that it can. `slots` gives the line of codes for each column's position."""

    def __init__(self, columns: Sequence[Column], table: Table, slots: Mapping[int, int]) -> None:
        lookups = {i: _lookup_table(columns[i]) for i in slots if _has_whole_levels(columns[i])}
        cuts = {i: _padded_cuts(columns[i]) for i in slots if columns[i].kind == "binned"}
        self._steps: list[tuple[Callable[..., None], np.ndarray, _Coding]] = []
        for function, tables in ((_code_levels, lookups), (_code_bins, cuts)):
            for source in _sources(table, list(tables)):
                self._steps.append((function, source.array, _coding(source, columns, slots, tables)))

    def fill(self, rows: np.ndarray | slice, codes: np.ndarray) -> np.ndarray:
        """Write what it can into `codes` (n_discrete, n_rows), and flag the slots that are done."""
        done = np.zeros(len(codes), dtype=np.bool_)
        for function, array, coding in self._steps:
            done[coding.slots] = True
            function(_block(array, rows), coding, codes, done)
        return done


def _coding(
    source: _Source, columns: Sequence[Column], slots: Mapping[int, int], tables: Mapping[int, np.ndarray]
) -> _Coding:
    positions = source.positions
    lengths = np.array([len(tables[i]) for i in positions])
    return _Coding(
        indices=source.indices.astype(np.uint64),
        slots=np.array([slots[i] for i in positions], dtype=np.uint64),
        missing_codes=np.array([_missing_code(columns[i]) for i in positions]),
        tables=np.concatenate([tables[i] for i in positions]),
        starts=(np.cumsum(lengths) - lengths).astype(np.uint64),
        lengths=lengths,
    )


def _missing_code(column: Column) -> int:
    return column.n_states - 1 if column.missing_level else column.n_states


def _has_whole_levels(column: Column) -> bool:
    for level in column.levels:
        if isinstance(level, str) or not 0 <= level < _LEVEL_LIMIT or level != int(level):
            return False
    return len(column.levels) > 0


def _lookup_table(column: Column) -> np.ndarray:
    """The code of each entry, with the largest level as the last whole number."""
    entries = [int(level) + 1 for level in column.levels]
    lookup = np.full(max(entries) + 2, _STRAY + column.n_states, dtype=np.uint32)
    lookup[entries] = np.arange(len(entries))
    lookup[0] = _missing_code(column)
    return lookup


def _padded_cuts(column: Column) -> np.ndarray:
    """The cuts, padded with infinities to a power of two, and to four at least."""
    padded = np.full(max(4, 2 ** len(column.cuts).bit_length()), np.inf)
    padded[: len(column.cuts)] = column.cuts
    return padded


def _chunk_rows(n_columns: int) -> int:
    """An odd multiple of 32, which suits vector instructions, and keeps a chunk's columns from colliding in cache."""
    return 32 * (max(_CHUNK_CELLS // (32 * n_columns), 2) | 1)


@inline_kernel
def _entry(value: float, limit: int) -> np.uint64:
    """0 for NaN, one more than a whole number from 0 to below `limit`, and `limit` + 1 for any other number."""
    in_range = (value >= 0) & (value < limit)
    whole = np.int32(value if in_range else limit)  # unlike 64 bits, 32 convert in vector instructions
    entry = whole + 1 if whole == value else limit + 1
    is_nan = value != value
    return np.uint64(0 if is_nan else entry)


@kernel
def _mark_small(cells: np.ndarray, masks: np.ndarray) -> None:
    """Set the bit of each cell's entry. Both arrays are whole rows end to end, so `masks` has several for a column."""
    for first in range(0, len(cells), len(masks)):
        stretch = cells[first : first + len(masks)]
        for i in range(len(stretch)):
            masks[i] |= np.uint64(1) << _entry(stretch[i], _SMALL_LEVEL_LIMIT)


@kernel
def _mark_large(block: np.ndarray, indices: np.ndarray, chosen: np.ndarray, seen: np.ndarray) -> None:
    """Flag the entries of the `chosen` ones among the columns at `indices`."""
    for row in range(len(block)):
        for i in range(len(chosen)):
            column = np.uint64(chosen[i])
            seen[column, _entry(block[row, np.uint64(indices[column])], _LEVEL_LIMIT)] = True


def _code_levels(block: np.ndarray, coding: _Coding, codes: np.ndarray, done: np.ndarray) -> None:
    """Look up the cells of a row-major `block`. A column with a number that is no level is not `done`."""
    n_columns = block.shape[1]
    chunk = np.empty(_chunk_rows(n_columns) * n_columns, dtype=np.uint16)
    _look_up(block.ravel(), chunk, n_columns, coding, codes, done)


@kernel
def _look_up(
    cells: np.ndarray, chunk: np.ndarray, n_columns: int, coding: _Coding, codes: np.ndarray, done: np.ndarray
) -> None:
    """Write the code of each value. Memory is quickest when read straight through, so entries go into `chunk` first."""
    # codes[slot, row] = lookup[entry of the value], column by column within each chunk.
    lookups = coding.tables
    for first in range(0, len(cells), len(chunk)):
        stretch = cells[first : first + len(chunk)]
        for i in range(len(stretch)):
            chunk[i] = _entry(stretch[i], _LEVEL_LIMIT)
        first_row, n_rows = np.uint64(first // n_columns), np.uint64(len(stretch) // n_columns)
        for i in range(len(coding.slots)):
            cell, slot, start = coding.indices[i], coding.slots[i], coding.starts[i]
            last_entry = np.uint64(coding.lengths[i] - 1)
            all_bits = np.uint32(0)
            for row in range(first_row, first_row + n_rows):
                entry = np.uint64(chunk[cell])
                code = lookups[start + (entry if entry < last_entry else last_entry)]
                codes[slot, row] = code  # which drops the bit of a stray
                all_bits |= code
                cell += np.uint64(n_columns)
            done[slot] &= all_bits < _STRAY


def _code_bins(block: np.ndarray, coding: _Coding, codes: np.ndarray, done: np.ndarray) -> None:
    """Bin the cells of a row-major `block`. A column with an infinity is not `done`."""
    chunk = np.empty((len(coding.slots), _chunk_rows(len(coding.slots))))
    _bin(block, chunk, np.empty(chunk.shape[1], dtype=np.uint64), coding, codes, done)


@kernel
def _bin(
    block: np.ndarray, chunk: np.ndarray, bins: np.ndarray, coding: _Coding, codes: np.ndarray, done: np.ndarray
) -> None:
    """Write each value's bin, which is the number of its column's cuts below it, or the code of NaN.

    Some rows are transposed into `chunk` (n_columns, chunk_rows), and each column of it is counted into `bins`.
    """
    for first in range(0, len(block), len(bins)):
        rows = block[first : first + len(bins)]
        for row in range(len(rows)):
            for i in range(len(chunk)):
                chunk[i, row] = rows[row, coding.indices[i]]
        for i in range(len(chunk)):
            values, slot, missing = chunk[i, : len(rows)], coding.slots[i], coding.missing_codes[i]
            start = np.int64(coding.starts[i])
            _count_cuts_below(values, coding.tables[start : start + coding.lengths[i]], bins)
            all_finite = True
            for row in range(len(values)):
                value = values[row]
                codes[slot, np.uint64(first + row)] = missing if value != value else np.int64(bins[row])
                all_finite &= (value != np.inf) & (value != -np.inf)
            done[slot] &= all_finite


@inner_kernel
def _count_cuts_below(values: np.ndarray, cuts: np.ndarray, bins: np.ndarray) -> None:
    """bins[row] = the number of `cuts` below values[row].

    Few cuts are each compared with every value, which vector instructions do quickly. Among more, the values' binary
    searches advance together, so that none waits for its own last step.
    """
    for row in range(len(values)):
        bins[row] = 0
    if len(cuts) <= _FEW_CUTS:
        for i in range(0, len(cuts), 4):
            first, second, third, fourth = cuts[i], cuts[i + 1], cuts[i + 2], cuts[i + 3]
            for row in range(len(values)):
                value = values[row]
                bins[row] += np.uint64((first < value) + (second < value) + (third < value) + (fourth < value))
        return
    step = np.uint64(len(cuts) // 2)
    while step:
        probe = step - np.uint64(1)
        for row in range(len(values)):
            is_above = cuts[probe + bins[row]] < values[row]
            bins[row] += step * np.uint64(is_above)
        step //= np.uint64(2)
