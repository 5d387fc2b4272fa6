"""One large text file as pieces that can be read independently, and give the very chunks that the whole file gives.

The file is cut into blocks at line ends, and the format's own parser counts the rows of each. With the counts, a piece
knows the numbers of its rows, which seed the sample and lead an error to its line. If any block has a fault or a quoted
newline, the file is not split: read in order, it gives its rows or its error as ever.
"""

import codecs
import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise

import pyarrow as pa
import pyarrow.compute as pc

from bnens._basics.limits import MAX_LINE_LENGTH
from bnens.exceptions import DataError
from bnens.io._sources.source import Block, Source
from bnens.io._sources.text import TextFile

_BLOCK_BYTES = 2**22
_LEAST_BLOCKS = 8
_CHUNKS_IN_A_PIECE = 4
# In these encodings the byte 10 is always a line feed, and what follows it does not depend on what came before.
_CAN_BE_CUT = re.compile(r"utf-8|ascii|cp125\d|iso8859-\d+")


@dataclass(frozen=True)
class TextBlock:
    """Whole lines of a file. `source` parses `file` alone, and `quote` opens a field that may span lines."""

    source: Source
    file: TextFile
    quote: bytes | None

    def tables(self) -> Iterator[pa.Table]:
        return self.source.tables()

    def count_rows(self) -> int | None:
        with self.file.open_bytes() as stream:
            content = stream.read()
        if b"\0" in content or (self.file.is_later_part and content.startswith(codecs.BOM_UTF8)):
            return None
        has_quotes = self.quote is not None and self.quote in content
        n_rows = 0
        try:
            for table in self.tables():
                # A field that is open at the end of the block holds that line's end, so it is found too.
                if has_quotes and any(map(_holds_line_end, table.columns)):
                    return None
                n_rows += len(table)
        except DataError:
            return None
        return n_rows


def _holds_line_end(column: pa.ChunkedArray) -> bool:
    cells = column.combine_chunks()
    content = pc.binary_join(pa.ListArray.from_arrays([0, len(cells)], cells), "")[0].as_buffer().to_pybytes()
    return b"\n" in content or b"\r" in content


def cut_blocks(
    file: TextFile, reading: Callable[[TextFile], Source], n_head_lines: int = 0, quote: bytes | None = None
) -> list[TextBlock]:
    """The blocks of a file, the first with all of its head; none if it is small, or cannot be cut."""
    size = file.path.stat().st_size
    can_be_cut = file.stored.compression is None and _CAN_BE_CUT.fullmatch(codecs.lookup(file.encoding).name)
    if not can_be_cut or size < _LEAST_BLOCKS * _BLOCK_BYTES:
        return []
    edges = [0]
    with file.path.open("rb") as stream:
        for _ in range(n_head_lines):
            if not stream.readline(MAX_LINE_LENGTH).endswith(b"\n"):
                return []
        while stream.tell() + 2 * _BLOCK_BYTES <= size:
            stream.seek(stream.tell() + _BLOCK_BYTES)
            if not stream.readline(MAX_LINE_LENGTH).endswith(b"\n"):
                return []
            edges.append(stream.tell())
    if edges[-1] < size:
        edges.append(size)
    parts = [file.between(start, stop) for start, stop in pairwise(edges)]
    return [TextBlock(reading(part), part, quote) for part in parts]


def text_pieces(source: Source, blocks: Sequence[Block], counts: Sequence[int]) -> list[Source]:
    """Runs of whole chunks, given the number of rows in each block."""
    first_rows = list(accumulate(counts, initial=0))
    piece_rows = _CHUNKS_IN_A_PIECE * source.chunk_rows
    pieces: list[Source] = []
    for start in range(0, first_rows[-1], piece_rows):
        stop = min(start + piece_rows, first_rows[-1])
        first, last = bisect_right(first_rows, start) - 1, bisect_left(first_rows, stop)
        pieces.append(_TextPiece(source, blocks[first:last], first_rows[first], range(start, stop)))
    return pieces


class _TextPiece(Source):
    """The `rows` of a source, out of blocks that hold them and start with the row `first_block_row`."""

    def __init__(self, whole: Source, blocks: Sequence[Block], first_block_row: int, rows: range) -> None:
        super().__init__(whole.path, whole.label)
        self.names = whole.names
        self.text_positions = whole.text_positions
        self.header = whole.header
        self.nameless = whole.nameless
        self.delimiter = whole.delimiter
        self.position = whole.position
        self.first_row = rows.start
        self._whole = whole
        self._blocks = blocks
        self._first_block_row = first_block_row
        self._rows = rows

    def tables(self) -> Iterator[pa.Table]:
        row = self._first_block_row
        for block in self._blocks:
            for table in block.tables():
                start, stop = max(row, self._rows.start), min(row + len(table), self._rows.stop)
                if start < stop:
                    yield table.slice(start - row, stop - start)
                row += len(table)

    def locate(self, rows: Sequence[int]) -> list[str]:
        return self._whole.locate(rows)
