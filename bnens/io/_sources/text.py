"""The bytes of a file as lines of text. Arrow decompresses them, and chardet finds their encoding."""

import codecs
import copy
import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import chardet
import pyarrow as pa

from bnens._basics.limits import MAX_LINE_LENGTH
from bnens.exceptions import DataError

# Arrow tells compression from a file's name, and a pipe has none.
_SIGNATURES = {"gzip": rb"\x1f\x8b", "bz2": rb"BZh[1-9]1AY"}
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
_BLOCK_BYTES = 2**16
_SAMPLE_BYTES = 2**20
# chardet expects prose: digits mislead it on the byte order of UTF-16, and it takes a control character, such as
# Hive's delimiter, for binary data. ASCII is the same in all these encodings, so the sample has a letter in its place.
_ASCII_AS_LETTER = bytes.maketrans(bytes(range(1, 128)), b"e" * 127)


class TextFile:
    """A text file that can be read any number of times.

    Attributes
    ----------
    compression : "gzip", "bz2" or None
    encoding : the name of a Python codec
    is_ascii : whether the search for the encoding read the whole file, and found only ASCII
    refuses_nul : whether a NUL character shows that this is no text; not if the user gave the encoding
    span : the bytes that are read, if this is only a part of the file
    notices : what was assumed in opening it
    """

    def __init__(self, path: Path, label: str, encoding: str | None) -> None:
        self.path = path
        self.label = label
        self.span: range | None = None
        with path.open("rb") as stream:
            start = stream.read(8)
        self.compression = next((name for name, signature in _SIGNATURES.items() if re.match(signature, start)), None)
        self.is_ascii = False
        if encoding:
            self.encoding = encoding.removesuffix("-sig")
        else:
            sample = self._sample()
            self.encoding = self._detect_encoding(sample).removesuffix("-sig")
            self.is_ascii = not sample
        self.refuses_nul = encoding is None
        self.notices: list[str] = []
        if encoding is None and self.encoding == "cp1252":
            self.notices.append(
                f"{label} is not UTF-8, so it was read as Windows-1252. If letters look wrong, give `encoding`."
            )

    def between(self, start: int, stop: int) -> "TextFile":
        """Some bytes of a file that is not compressed, few enough to hold in memory."""
        part = copy.copy(self)
        part.span = range(start, stop)
        return part

    @property
    def is_later_part(self) -> bool:
        return self.span is not None and self.span.start > 0

    def open_bytes(self) -> pa.NativeFile:
        """A stream of the decompressed bytes."""
        if self.span is not None:
            with pa.OSFile(str(self.path)) as stream:
                return pa.BufferReader(stream.read_at(len(self.span), self.span.start))
        return pa.input_stream(str(self.path), compression=self.compression)

    def lines(self) -> Iterator[str]:
        """Each line with its ending, whichever that is."""
        encoding = "utf-8-sig" if self.encoding == "utf-8" else self.encoding
        with self._reading() as stream, io.TextIOWrapper(stream, encoding, newline="") as text:
            number = 0
            while line := text.readline(MAX_LINE_LENGTH + 1):
                number += 1
                if len(line) > MAX_LINE_LENGTH:
                    raise self._long_line_error(f"line {number:,}")
                if self.refuses_nul and "\0" in line:
                    raise self.binary_error()
                yield line

    def binary_error(self) -> DataError:
        return DataError(
            f"{self.label} holds NUL bytes, as binary data does. Remove them, or give a CSV, Excel (.xlsx), "
            "JSON Lines, ARFF or Parquet file. If it is text in UTF-16 or UTF-32, give its `encoding`."
        )

    def _detect_encoding(self, sample: bytes) -> str:
        sample = sample.translate(_ASCII_AS_LETTER)
        found = chardet.detect(sample, include_encodings=_ENCODINGS, max_bytes=_SAMPLE_BYTES)["encoding"]
        if found is None:
            raise self.binary_error()
        return codecs.lookup(found).name

    def _sample(self) -> bytes:
        """The first blocks that hold more than plain ASCII, since a file's first accent may come at any point."""
        sample = b""
        line_length = 0
        with self._reading() as stream:
            while len(sample) <= _SAMPLE_BYTES and (block := stream.read(_BLOCK_BYTES)):
                if not block.isascii() or b"\0" in block:
                    sample += block
                line_length = 0 if b"\n" in block or b"\r" in block else line_length + len(block)
                if line_length > MAX_LINE_LENGTH:
                    raise self._long_line_error("a line")
        return sample

    @contextmanager
    def _reading(self) -> Iterator[pa.NativeFile]:
        """`open_bytes`, with a failure to decompress or to decode turned into a DataError."""
        try:
            with self.open_bytes() as stream:
                yield stream
        except UnicodeError as error:
            raise DataError(
                f"{self.label} is not {self.encoding} text throughout: {error}. Give its `encoding`; "
                "or, if it mixes UTF-8 with another, save it again as UTF-8."
            ) from None
        except OSError as error:
            if self.compression is None:
                raise
            raise DataError(f"{self.label} is compressed, and damaged or cut short: {error}. Copy it again.") from None

    def _long_line_error(self, place: str) -> DataError:
        return DataError(
            f"{self.label}: {place} is longer than the limit of {MAX_LINE_LENGTH:,} characters. "
            "Check that it is a table with one row a line."
        )
