"""A column of strings as its distinct values and a code for each row, so that each value is looked at once."""

import sys
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bnens._basics.kernel import kernel

# The kernel takes a text that fits in two 64-bit words along with its length.
_SHORT_BYTES = 15
_LENGTH_SHIFT = 56 if sys.byteorder == "little" else 0  # to the sixteenth byte
_SLOT_BITS = 16
# With more distinct texts than this, the kernel's hash table is crowded, and it gives up.
_MOST_DISTINCT = 2 ** (_SLOT_BITS - 1)
# For each length, the bits of the first word and of the second that belong to the text.
_BYTE_MASKS = 255 * np.tri(_SHORT_BYTES + 1, 16, -1, dtype=np.uint8)
_HEAD_MASKS, _TAIL_MASKS = _BYTE_MASKS.view(np.uint64).T.copy()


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
    def of(cls, cells: pa.Array, *, is_long: bool = False) -> "Texts":
        """`is_long` says that the table is long enough to repay the compiling of a kernel."""
        if is_long and not cells.null_count:
            texts = _of_short_strings(cells)
            if texts is not None:
                return texts
        encoded = pc.dictionary_encode(cells, null_encoding="encode")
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


def _narrowed(codes: np.ndarray, n_values: int) -> np.ndarray:
    return codes.astype(np.min_scalar_type(n_values), copy=False)


def _of_short_strings(cells: pa.Array) -> Texts | None:
    """What Arrow's `dictionary_encode` gives, about three times as fast. None if the strings are long or too many."""
    if cells.nbytes > (_SHORT_BYTES + 8) * len(cells):  # an offset takes up to 8 bytes
        return None
    narrow = cells.cast(pa.string())
    _, offset_buffer, content = narrow.buffers()
    if content is None:
        return None
    offsets = np.frombuffer(offset_buffer, np.uint32, len(narrow) + 1, 4 * narrow.offset)
    padded = np.concatenate([np.frombuffer(content, np.uint8), np.zeros(16, np.uint8)])
    words = np.ndarray(len(padded) - 7, np.uint64, padded, strides=1)
    codes = np.empty(len(cells), np.uint16)
    slots = np.zeros(2**_SLOT_BITS, np.uint16)
    heads, tails = np.empty((2, _MOST_DISTINCT + 1), np.uint64)
    first_rows, counts = np.empty((2, _MOST_DISTINCT + 1), np.int64)
    n_values = _find_codes(words, offsets, slots, heads, tails, first_rows, counts, codes)
    if n_values < 0:
        return None
    entries = slice(1, n_values + 1)
    return Texts(cells.take(first_rows[entries]), _narrowed(codes, n_values), counts[entries].copy())


@kernel
def _find_codes(
    words: np.ndarray,
    offsets: np.ndarray,
    slots: np.ndarray,
    heads: np.ndarray,
    tails: np.ndarray,
    first_rows: np.ndarray,
    counts: np.ndarray,
    codes: np.ndarray,
) -> int:
    """Fill `codes`, and return the number of distinct values, or -1 to give up.

    `words[i]` is the eight bytes that start at byte i, so neighbors overlap. `slots` is a hash table with linear
    probing. It holds 0, or a value's entry in the next four arrays, which is its code plus one.
    Indices are unsigned, which spares Numba's check for negative ones.
    """
    n_values = 0
    for row in range(len(codes)):
        start = np.uint64(offsets[row])
        length = np.uint64(offsets[row + 1]) - start
        if length > np.uint64(_SHORT_BYTES):
            return -1
        head = words[start] & _HEAD_MASKS[length]
        tail = words[start + np.uint64(8)] & _TAIL_MASKS[length]
        tail |= length << np.uint64(_LENGTH_SHIFT)
        mixed = (head ^ (tail * np.uint64(0xC2B2AE3D27D4EB4F))) * np.uint64(0x9E3779B97F4A7C15)
        slot = np.uint16(mixed >> np.uint64(64 - _SLOT_BITS))
        entry = slots[slot]
        while entry and (heads[entry] != head or tails[entry] != tail):
            slot = np.uint16(slot + 1)  # wraps around, as the table has 2**16 slots
            entry = slots[slot]
        if not entry:
            if n_values == _MOST_DISTINCT:
                return -1
            n_values += 1
            entry = np.uint16(n_values)
            slots[slot] = entry
            heads[entry] = head
            tails[entry] = tail
            first_rows[entry] = row
            counts[entry] = 0
        codes[row] = entry - 1
        counts[entry] += 1
    return n_values
