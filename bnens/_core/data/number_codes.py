"""A shortcut to the levels and codes of long columns of plain numbers.

It takes bins, and levels that are small whole numbers. A column with any other cell is left to `columns`, which
gives the same answers. A row-major array is read once for all its columns.
"""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from bnens._basics.kernel import kernel
from bnens._core.data.columns import Column
from bnens._core.data.table import Table
from bnens._core.data.threads import BLOCK_ROWS, map_threads, split_rows

# Fewer rows than this are not worth compiling a kernel for.
LONG = 4096
# Levels run from 0 to below this. It is no power of two, so that the columns' flags do not collide in cache.
_SPAN = 10_048
_CHUNK = 64


def _arrays(table: Table, positions: Sequence[int]) -> Iterator[tuple[np.ndarray, np.ndarray, list[int]]]:
    """The arrays (n_rows, m) that hold those of these columns that are plain numbers: each, where in it, and which."""
    plain = [i for i in positions if isinstance(table.columns[i], np.ndarray) and _is_plain(table.columns[i].dtype)]
    if table.matrix is None:
        yield from ((table.columns[i][:, None], np.zeros(1, dtype=np.int64), [i]) for i in plain)
    elif plain:
        yield table.matrix, np.array(plain), plain


def _is_plain(dtype: np.dtype) -> bool:
    return dtype.kind in "iufb" and np.can_cast(dtype, np.float64 if dtype.kind == "f" else np.int64)


def _block(array: np.ndarray, rows: np.ndarray | slice) -> np.ndarray:
    """Always read-only, contiguous and 64 bits wide, so that a kernel is compiled only twice."""
    block = np.ascontiguousarray(array[rows], dtype=np.float64 if array.dtype.kind == "f" else np.int64).view()
    block.flags.writeable = False
    return block


def whole_levels(table: Table, positions: Sequence[int], n_jobs: int | None) -> dict[int, np.ndarray]:
    """The values that occur, in order, in those of these columns that hold only small whole numbers and NaN."""
    found = {}
    for array, within, members in _arrays(table, positions) if table.n_rows >= LONG else ():

        def mark(span: slice, array: np.ndarray = array, within: np.ndarray = within) -> np.ndarray:
            seen = np.zeros((len(within), _SPAN + 2), dtype=np.bool_)
            for rows in split_rows(span, BLOCK_ROWS):
                _mark(_block(array, rows), within, seen)
            return seen

        spans = split_rows(slice(0, table.n_rows), max(BLOCK_ROWS, 4_000_000 // len(within)))
        seen = np.zeros((len(within), _SPAN + 2), dtype=np.bool_)
        for part in map_threads(mark, spans, n_jobs):
            seen |= part
        for position, flags in zip(members, seen, strict=True):
            if not flags[_SPAN]:
                found[position] = np.flatnonzero(flags[:_SPAN]).astype(array.dtype)
    return found


class NumberCoder:
    """Codes the discrete columns of a table that it can. `slots` gives the row of codes for each column's position."""

    def __init__(self, columns: Sequence[Column], table: Table, slots: Mapping[int, int]) -> None:
        self._calls = []
        for function, make in ((_look_up, _lookup), (_bin, _edges)):
            made = {i: entries for i in slots if (entries := make(columns[i])) is not None}
            for array, within, members in _arrays(table, list(made)):
                starts = np.cumsum([0, *(len(made[i]) for i in members)])
                states = [(columns[i].n_states, columns[i].n_states - columns[i].missing_level) for i in members]
                plan = np.column_stack([within, [slots[i] for i in members], starts[:-1], np.diff(starts), states])
                self._calls.append((function, array, plan, np.concatenate([made[i] for i in members])))

    def fill(self, rows: np.ndarray | slice, codes: np.ndarray) -> np.ndarray:
        """Write what it can into `codes` (n_discrete, n_rows), and flag the slots that are done."""
        done = np.zeros(len(codes), dtype=np.bool_)
        for function, array, plan, entries in self._calls:
            done[plan[:, 1]] = True
            function(_block(array, rows), plan, entries, codes, done)
        return done


def _lookup(column: Column) -> np.ndarray | None:
    """The code of each whole number up to the largest level, then of any other number, then of NaN."""
    wholes = [int(level) for level in column.levels if not isinstance(level, str) and 0 <= level < _SPAN]
    if not wholes or wholes != list(column.levels):
        return None
    lookup = np.full(max(wholes) + 3, column.n_states, dtype=np.uint32)
    lookup[wholes] = np.arange(len(wholes))
    lookup[-1] -= column.missing_level
    return lookup


def _edges(column: Column) -> np.ndarray | None:
    """The cuts, padded to a power of two for a search without branches."""
    padding = 2 ** len(column.cuts).bit_length() - len(column.cuts)
    return np.array([*column.cuts, *[np.inf] * padding]) if column.kind == "binned" else None


@kernel
def _index(value: float, size: int) -> np.uint64:
    """A whole number below `size` is itself, any other number is `size`, and NaN is one more."""
    whole = int(value if (value >= 0) & (value < size) else size)
    return np.uint64((whole if whole == value else size) + (value != value))


@kernel
def _mark(block: np.ndarray, within: np.ndarray, seen: np.ndarray) -> None:
    for row in range(len(block)):
        for i in range(len(within)):
            seen[i, _index(block[row, np.uint64(within[i])], _SPAN)] = True


@kernel
def _look_up(block: np.ndarray, plan: np.ndarray, lookups: np.ndarray, codes: np.ndarray, done: np.ndarray) -> None:
    """A chunk of the row-major `block` stays in cache while each of its columns is read."""
    for first in range(0, len(block), _CHUNK):
        for i in range(len(plan)):
            column, slot, start = np.uint64(plan[i, 0]), np.uint64(plan[i, 1]), np.uint64(plan[i, 2])
            size, hidden, known = plan[i, 3] - 2, plan[i, 4], True
            for row in range(np.uint64(first), np.uint64(min(first + _CHUNK, len(block)))):
                value = block[row, column]
                codes[slot, row] = code = lookups[start + _index(value, size)]
                known &= (code != hidden) | (value != value)
            done[slot] &= known


@kernel
def _bin(block: np.ndarray, plan: np.ndarray, edges: np.ndarray, codes: np.ndarray, done: np.ndarray) -> None:
    """As `_look_up`. The searches of a chunk advance together, so that none waits for its own last step."""
    values, below = np.empty(_CHUNK), np.empty(_CHUNK, dtype=np.uint64)
    for first in range(0, len(block), _CHUNK):
        size = min(_CHUNK, len(block) - first)
        for i in range(len(plan)):
            column, slot, start, step, missing = plan[i, 0], plan[i, 1], plan[i, 2], plan[i, 3] // 2, plan[i, 5]
            for row in range(size):
                values[row], below[row] = block[first + row, column], 0
            while step:
                probe, jump = np.uint64(start + step - 1), np.uint64(step)
                for row in range(size):
                    below[row] += jump * np.uint64(edges[probe + below[row]] < values[row])
                step //= 2
            finite = True
            for row in range(size):
                codes[slot, first + row] = missing if np.isnan(values[row]) else np.int64(below[row])
                finite &= not np.isinf(values[row])
            done[slot] &= finite
