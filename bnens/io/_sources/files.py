"""A file as bytes (`StoredFile`), as lines of text (`TextFile`), and as a source that workers read in pieces.

For pieces, a large text file is cut into blocks at line ends, and the format's own parser counts the rows of each. With
the counts, a piece knows the numbers of its rows, which seed the sample and lead an error to its line. So the pieces
give the very chunks that the whole file gives. If any block has a fault or a quoted newline, the file is not split.
"""

import codecs
import copy
import io
import re
import zipfile
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import accumulate, pairwise
from pathlib import Path, PurePath
from typing import IO, Self, TextIO

import chardet
import pyarrow as pa
import pyarrow.compute as pc
from fsspec.compression import compr
from fsspec.utils import infer_compression

from bnens._basics.arguments import listing
from bnens._basics.limits import MAX_LINE_LENGTH, MAX_WORKBOOK_BYTES
from bnens.exceptions import BnensError, DataError
from bnens.io._sources.source import Source

PARQUET_SIGNATURE = b"PAR1\x15"
FEATHER_SIGNATURE = b"ARROW1\0\0"

# How much of a file chardet sees.
_SAMPLE_BYTES = 2**24

_BLOCK_BYTES = 2**22
_LEAST_BLOCKS = 8
_CHUNKS_IN_A_PIECE = 4
# In these encodings the byte 10 is always a line feed, and what follows it does not depend on what came before.
_CAN_BE_CUT = re.compile(r"utf-8|ascii|cp125\d|iso8859-\d+")


class StoredFile:
    """A file's bytes, unpacked if its name says so. It can be opened any number of times, and in another process.

    Attributes
    ----------
    label : what messages call it
    compression : fsspec's name for it, or None
    suffix : that of what it holds, such as ".csv" for a.csv.gz
    """

    def __init__(self, path: Path, label: str) -> None:
        self.path = path
        self.label = label
        # In a.parquet.gz the suffix often names the codec of the pages, and the file itself is plain.
        self.compression = None if is_columnar(path) else infer_compression(path.name)
        self._member = self._only_member() if self.compression == "zip" else None
        self.suffix = unpacked_name(self._member or path.name).suffix.lower()

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        """A stream of the unpacked bytes."""
        if self.compression is None:
            # It closes itself when its last user is done, which may be a thread of Arrow's that reads ahead.
            yield pa.OSFile(str(self.path))
            return
        member = {"filename": self._member} if self._member else {}
        with self.path.open("rb") as packed, self._unpacking(), compr[self.compression](packed, **member) as stream:
            yield stream

    def start(self, n_bytes: int) -> bytes:
        with self.open() as stream:
            return stream.read(n_bytes)

    def open_seekable(self) -> pa.NativeFile:
        """For the formats that are read out of order. A compressed one is unpacked into memory."""
        if self.compression is None:
            return pa.OSFile(str(self.path))
        content = self.start(MAX_WORKBOOK_BYTES + 1)
        if len(content) > MAX_WORKBOOK_BYTES:
            raise DataError(f"{self.label} unpacks past the limit of {MAX_WORKBOOK_BYTES:,} bytes. Unpack it first.")
        return pa.BufferReader(content)

    def _only_member(self) -> str:
        """The one file of a zip archive. fsspec would take the first of several, and lose the others' rows."""
        with self.path.open("rb") as packed, self._unpacking(), zipfile.ZipFile(packed) as archive:
            names = [entry.filename for entry in archive.infolist() if not entry.is_dir()]
        names = [name for name in names if not PurePath(name).name.startswith(".")]  # macOS adds ._name
        if len(names) != 1:
            raise DataError(f"{self.label} holds {listing(names) or 'nothing'}, and not one table. Unpack it first.")
        return names[0]

    @contextmanager
    def _unpacking(self) -> Iterator[None]:
        try:
            yield
        except (BnensError, UnicodeError, pa.ArrowException, MemoryError):
            raise
        except Exception as error:  # each codec has errors of its own
            raise DataError(
                f"{self.label} is named as {self.compression}, but is something else, damaged or cut short: {error}. "
                "Copy it again, or correct its name."
            ) from None


def unpacked_name(name: str) -> PurePath:
    """The name without the suffix of its compression."""
    return PurePath(name).with_suffix("") if infer_compression(name) else PurePath(name)


def is_columnar(path: Path) -> bool:
    """Whether a file is Parquet or Feather, whatever its name."""
    with path.open("rb") as stream:
        return stream.read(8).startswith((PARQUET_SIGNATURE, FEATHER_SIGNATURE))


class TextFile:
    """A file as text, in the encoding that the user gives or chardet finds.

    Attributes
    ----------
    encoding : the name of a Python codec
    refuses_nul : whether a NUL character shows that this is no text; not if the user gave the encoding
    span : the bytes that are read, if this is only a part of the file
    notices : what was assumed in opening it
    """

    def __init__(self, stored: StoredFile, encoding: str | None) -> None:
        self.stored = stored
        self.label = stored.label
        self.span: range | None = None
        self.refuses_nul = encoding is None
        self.notices: list[str] = []
        self.encoding = (encoding or self._guess_encoding()).removesuffix("-sig")

    @contextmanager
    def open_bytes(self) -> Iterator[IO[bytes]]:
        with self.stored.open() as stream:
            if self.span is None:
                yield stream
            else:
                stream.seek(self.span.start)
                yield pa.BufferReader(stream.read(len(self.span)))

    @contextmanager
    def open_text(self) -> Iterator[TextIO]:
        """The text, with its line endings as they are."""
        encoding = "utf-8-sig" if self.encoding == "utf-8" else self.encoding
        try:
            with self.open_bytes() as stream, io.TextIOWrapper(stream, encoding, newline="") as text:
                yield text
        except UnicodeError as error:
            raise self.unreadable_error(f"is not {self.encoding} text throughout: {error}") from None

    def lines(self) -> Iterator[str]:
        """Each line with its ending, whichever that is."""
        with self.open_text() as text:
            number = 0
            while line := text.readline(MAX_LINE_LENGTH + 1):
                number += 1
                if len(line) > MAX_LINE_LENGTH:
                    raise DataError(
                        f"{self.label}: line {number:,} is longer than the limit of {MAX_LINE_LENGTH:,} characters. "
                        "Check that it is a table with one row a line."
                    )
                if self.refuses_nul and "\0" in line:
                    raise self.unreadable_error("holds NUL bytes")
                yield line

    def unreadable_error(self, problem: str) -> DataError:
        return DataError(
            f"{self.label} {problem}. If it is text, give its `encoding`, such as cp1252. If it is compressed, "
            "decompress it, or end its name in .gz, .bz2, .xz, .zst or .zip. Of other binary files, only workbooks, "
            "Parquet and Feather are read."
        )

    def _guess_encoding(self) -> str:
        sample = self.stored.start(_SAMPLE_BYTES + 1)
        guess = chardet.detect(sample, max_bytes=_SAMPLE_BYTES, prefer_superset=False)["encoding"]
        # ASCII is a part of UTF-8. chardet has no guess for text with control characters, such as Hive's delimiter.
        encoding = "utf-8" if guess in (None, "ascii") else codecs.lookup(guess).name
        if not encoding.startswith("utf-8"):
            word = re.search(r"\w{0,20}[^\0-\x7f\ufeff]\w{0,20}", sample[: 2**16].decode(encoding, "ignore"))
            example = f", which gives {word[0]!r}" if word else ""
            self.notices.append(f"Read {self.label} as {guess}{example}. If letters look wrong, give `encoding`.")
        return encoding


class TextSource(Source):
    """A source in a text `file`, whose rows start after `n_head_lines`."""

    # Whether a run of whole lines can be parsed alone, and what opens a field that may span lines.
    _HAS_BLOCKS = True
    _QUOTE: bytes | None = None

    def __init__(self, file: TextFile) -> None:
        super().__init__(file.stored.path, file.label)
        self.file = file
        self.n_head_lines = 0
        self.notices += file.notices

    def blocks(self) -> list[Self]:
        """Runs of whole lines, the first with all the head; none if the file is small, or cannot be cut."""
        size = self.path.stat().st_size
        can_be_cut = self.file.stored.compression is None and _CAN_BE_CUT.fullmatch(self.file.encoding)
        if not self._HAS_BLOCKS or not can_be_cut or size < _LEAST_BLOCKS * _BLOCK_BYTES:
            return []
        edges = [0]
        with self.path.open("rb") as stream:
            for _ in range(self.n_head_lines):
                if not stream.readline(MAX_LINE_LENGTH).endswith(b"\n"):
                    return []
            while stream.tell() + 2 * _BLOCK_BYTES <= size:
                stream.seek(stream.tell() + _BLOCK_BYTES)
                if not stream.readline(MAX_LINE_LENGTH).endswith(b"\n"):
                    return []
                edges.append(stream.tell())
        if edges[-1] < size:
            edges.append(size)
        return [self.block(start, stop) for start, stop in pairwise(edges)]

    def block(self, start: int, stop: int) -> Self:
        """A copy of this source that parses only these bytes, which are few enough to hold in memory."""
        block = copy.copy(self)
        block.file = copy.copy(self.file)
        block.file.span = range(start, stop)
        block.n_head_lines = 0 if start else self.n_head_lines
        return block

    def count_rows(self) -> int | None:
        """The rows of a block; None if its lines cannot be read apart from the others."""
        with self.file.open_bytes() as stream:
            content = stream.read()
        # A parser would drop a byte order mark at the start of its block, though it is in the middle of the file.
        if b"\0" in content or (self.file.span and self.file.span.start and content.startswith(codecs.BOM_UTF8)):
            return None
        has_quotes = self._QUOTE is not None and self._QUOTE in content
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


def text_pieces(source: Source, blocks: Sequence[Source], counts: Sequence[int]) -> list[Source]:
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

    def __init__(self, whole: Source, blocks: Sequence[Source], first_block_row: int, rows: range) -> None:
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
