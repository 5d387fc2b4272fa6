"""A file's bytes, unpacked if its name says that it is compressed or a zip archive."""

import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePath
from typing import IO

import pyarrow as pa
from fsspec.compression import compr
from fsspec.utils import infer_compression

from bnens._basics.arguments import listing
from bnens._basics.limits import MAX_WORKBOOK_BYTES
from bnens.exceptions import BnensError, DataError

PARQUET_SIGNATURE = b"PAR1\x15"
FEATHER_SIGNATURE = b"ARROW1\0\0"


class StoredFile:
    """A file that can be opened any number of times, and in another process.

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
