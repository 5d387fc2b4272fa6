"""The bytes of a file as lines of text, in the encoding that the user gives or chardet finds."""

import codecs
import copy
import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, TextIO

import chardet
import pyarrow as pa

from bnens._basics.limits import MAX_LINE_LENGTH
from bnens.exceptions import DataError
from bnens.io._sources.stored import StoredFile

_SAMPLE_BYTES = 2**24


class TextFile:
    """A text file that can be read any number of times.

    Attributes
    ----------
    encoding : the name of a Python codec
    refuses_nul : whether a NUL character shows that this is no text; not if the user gave the encoding
    span : the bytes that are read, if this is only a part of the file
    notices : what was assumed in opening it
    """

    def __init__(self, stored: StoredFile, encoding: str | None) -> None:
        self.stored = stored
        self.path = stored.path
        self.label = stored.label
        self.span: range | None = None
        self.refuses_nul = encoding is None
        self.notices: list[str] = []
        self.encoding = (encoding or self._guess_encoding()).removesuffix("-sig")

    def between(self, start: int, stop: int) -> "TextFile":
        """Some bytes of a file that is not compressed, few enough to hold in memory."""
        part = copy.copy(self)
        part.span = range(start, stop)
        return part

    @property
    def is_later_part(self) -> bool:
        return self.span is not None and self.span.start > 0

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
