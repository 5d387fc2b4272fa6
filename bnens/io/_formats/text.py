"""The bytes of a file as lines of text: compression and encoding."""

import bz2
import codecs
import gzip
import io
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

from bnens._basics.limits import MAX_LINE_LENGTH
from bnens.exceptions import DataError

_PACKINGS: dict[bytes, tuple[str, Any]] = {
    b"\x1f\x8b": ("gzip", gzip.open),
    **{f"BZh{level}1AY".encode(): ("bz2", bz2.open) for level in range(1, 10)},
}
_MARKS = {
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_BLOCK = 2**20


@dataclass(frozen=True)
class TextFile:
    """`compression` is as Arrow names it. `guessed` says that the encoding is only the likeliest."""

    path: Path
    label: str
    compression: str | None
    encoding: str = "utf-8"
    guessed: bool = False

    @classmethod
    def open(cls, path: Path, label: str, encoding: str | None) -> "TextFile":
        with path.open("rb") as stream:
            start = stream.read(8)
        file = cls(path, label, next((name for magic, (name, _) in _PACKINGS.items() if start.startswith(magic)), None))
        return cls(path, label, file.compression, *((encoding, False) if encoding else file._find_encoding()))

    @property
    def notices(self) -> list[str]:
        notice = f"{self.label} is not UTF-8, so it was read as Windows-1252. If letters look wrong, give --encoding."
        return [notice] * self.guessed

    @contextmanager
    def _bytes(self) -> Iterator[BinaryIO]:
        opener = next((opener for name, opener in _PACKINGS.values() if name == self.compression), io.open)
        try:
            with opener(self.path, "rb") as stream:
                yield stream
        except (EOFError, zlib.error, OSError) as error:
            if self.compression is None:
                raise
            raise DataError(f"{self.label} is compressed, and damaged or cut short: {error}. Copy it again.") from None

    def lines(self) -> Iterator[str]:
        """Each line with its ending, whichever that is."""
        encoding = "utf-8-sig" if self.encoding == "utf-8" else self.encoding
        with self._bytes() as stream, io.TextIOWrapper(stream, encoding, newline="") as text:
            try:
                for number, line in enumerate(iter(lambda: text.readline(MAX_LINE_LENGTH + 1), ""), start=1):
                    if len(line) > MAX_LINE_LENGTH:
                        raise self._long_line(f"line {number:,}")
                    yield line
            except UnicodeError as error:
                raise DataError(f"{self.label} is not {self.encoding} text: {error}. Give its --encoding.") from None

    def _long_line(self, place: str) -> DataError:
        return DataError(
            f"{self.label}: {place} is longer than the limit of {MAX_LINE_LENGTH:,} characters. "
            "Check that it is a table with one row a line."
        )

    def _find_encoding(self) -> tuple[str, bool]:
        with self._bytes() as stream:
            block = stream.read(_BLOCK)
            if marked := next((name for mark, name in _MARKS.items() if block.startswith(mark)), None):
                return marked, False
            even, odd = block[::2].count(0), block[1::2].count(0)
            if max(even, odd) > len(block) / 4 > 10 * min(even, odd):
                return "utf-16-be" if even > odd else "utf-16-le", False
            decoder, accents, faults, unbroken = codecs.getincrementaldecoder("utf-8")("replace"), 0, 0, 0
            while block:
                if b"\0" in block:
                    raise DataError(
                        f"{self.label} holds NUL bytes, as binary data does. Remove them, or give a CSV, "
                        "Excel (.xlsx), JSON Lines, ARFF or Parquet file."
                    )
                unbroken = 0 if b"\n" in block or b"\r" in block else unbroken + len(block)
                if unbroken > MAX_LINE_LENGTH:
                    raise self._long_line("a line")
                if not block.isascii():
                    text = decoder.decode(block)
                    faults += (faulty := text.count("\ufffd") - block.count("\ufffd".encode()))
                    accents += len(text) - len(text.encode("ascii", "ignore")) - faulty
                block = stream.read(_BLOCK)
        faults += len(decoder.decode(b"", final=True))
        if faults > 0 and accents >= faults:
            raise DataError(
                f"{self.label} mixes UTF-8 with another encoding. Save it again as UTF-8, or give --encoding."
            )
        return ("cp1252", True) if faults > 0 else ("utf-8", False)
