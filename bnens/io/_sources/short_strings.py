"""Fast paths between a long column of short strings and its codes. Arrow gives the same answers more slowly.

Both kernels move a string as two 64-bit words, its head and its tail, in the place of a loop over its bytes.
Their indices are unsigned, which spares Numba's check for negative ones.
"""

import sys

import numpy as np
import pyarrow as pa

from bnens._basics.kernel import kernel

# A short string fits in two 64-bit words along with its length.
_SHORT_BYTES = 15
_LENGTH_SHIFT = 56 if sys.byteorder == "little" else 0  # to the sixteenth byte
# The last string's two words must lie inside the buffer.
_PADDING_BYTES = 16
_SLOT_BITS = 16
# With more distinct strings than this, the hash table is crowded.
_MOST_DISTINCT = 2 ** (_SLOT_BITS - 1)
# For each length, the bits of the first word and of the second that belong to the string.
_BYTE_MASKS = 255 * np.tri(_SHORT_BYTES + 1, 16, -1, dtype=np.uint8)
_HEAD_MASKS, _TAIL_MASKS = _BYTE_MASKS.view(np.uint64).T.copy()


def encode(cells: pa.Array | pa.ChunkedArray) -> tuple[pa.Array, np.ndarray, np.ndarray] | None:
    """The distinct strings in order of appearance, each row's code, and each string's count.

    None if there is a null, or if the strings are long or too many.
    """
    if cells.null_count or cells.nbytes > (_SHORT_BYTES + 8) * len(cells):  # an offset takes up to 8 bytes
        return None
    padded = _padded(cells)
    words, offsets = _words_and_offsets(padded)
    codes = np.empty(len(cells), np.uint16)
    slots = np.zeros(2**_SLOT_BITS, np.uint16)
    heads, tails = np.empty((2, _MOST_DISTINCT + 1), np.uint64)
    first_rows, counts = np.empty((2, _MOST_DISTINCT + 1), np.int64)
    n_values = _find_codes(words, offsets, slots, heads, tails, first_rows, counts, codes)
    if n_values < 0:
        return None
    entries = slice(1, n_values + 1)
    return padded.take(first_rows[entries]).cast(cells.type), codes, counts[entries].copy()


def decode(values: pa.Array, codes: np.ndarray, counts: np.ndarray) -> pa.Array | None:
    """`values.take(codes)` as large strings, where `counts` says how often each code occurs.

    None if the strings are long or too many.
    """
    if len(values) > _MOST_DISTINCT or values.nbytes > (_SHORT_BYTES + 9) * len(values):
        return None
    words, offsets = _words_and_offsets(_padded(values))
    lengths = np.diff(offsets)
    if lengths.max() > _SHORT_BYTES:
        return None
    content = pa.allocate_buffer(int(lengths @ counts) + _PADDING_BYTES)
    row_offsets = pa.allocate_buffer(8 * (len(codes) + 1))
    _copy_strings(words, offsets, codes.astype(np.uint16), _as_words(content), np.frombuffer(row_offsets, np.uint64))
    validity = values.is_valid().take(codes).buffers()[1] if values.null_count else None
    return pa.Array.from_buffers(pa.large_string(), len(codes), [validity, row_offsets, content])


def _padded(strings: pa.Array | pa.ChunkedArray) -> pa.Array:
    """A copy in one piece, with one more string, which is the padding."""
    narrow = strings.cast(pa.string())
    pieces = narrow.chunks if isinstance(narrow, pa.ChunkedArray) else [narrow]
    return pa.concat_arrays([*pieces, pa.array([bytes(_PADDING_BYTES)], pa.string())])


def _words_and_offsets(padded: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """The strings' bytes as words, and where each string starts in them, and then where the last ends."""
    _, offsets, content = padded.buffers()
    starts = np.frombuffer(offsets, np.uint32, len(padded))
    return _as_words(content), starts


def _as_words(content: pa.Buffer) -> np.ndarray:
    """A view whose item i is the eight bytes that start at byte i, so that neighbors overlap."""
    return np.ndarray(len(content) - 7, np.uint64, content, strides=(1,))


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

    `slots` is a hash table with linear probing. It holds 0, or a value's entry in the next four arrays,
    which is its code plus one.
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


@kernel
def _copy_strings(
    words: np.ndarray, offsets: np.ndarray, codes: np.ndarray, row_words: np.ndarray, row_offsets: np.ndarray
) -> None:
    """Write each row's string and offset. Sixteen bytes are always copied, and the next row overwrites the excess."""
    end = np.uint64(0)
    row_offsets[0] = end
    for row in range(len(codes)):
        code = np.uint64(codes[row])
        start = np.uint64(offsets[code])
        row_words[end] = words[start]
        row_words[end + np.uint64(8)] = words[start + np.uint64(8)]
        end += np.uint64(offsets[code + np.uint64(1)]) - start
        row_offsets[row + 1] = end
