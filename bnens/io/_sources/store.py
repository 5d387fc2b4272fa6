"""Keeping the chunks of a first pass, so that later passes need not parse the files again."""

import pickle
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import suppress
from threading import Lock
from typing import IO, NamedTuple

import numpy as np

from bnens.io._sources.source import Chunk, Source

# Past this, the chunks go to a temporary file.
_MEMORY_BYTES = 2**26
# Past this no more are kept, and the remaining sources are read again in each pass.
_MOST_BYTES = 2**30


class _Pickled(NamedTuple):
    """A chunk's columns and rows, whose arrays stay where they are, in `buffers`."""

    outline: bytes
    buffers: list[pickle.PickleBuffer]

    @classmethod
    def of(cls, chunk: Chunk) -> "_Pickled":
        buffers: list[pickle.PickleBuffer] = []
        outline = pickle.dumps(_contents(chunk), pickle.HIGHEST_PROTOCOL, buffer_callback=buffers.append)
        return cls(outline, buffers)

    @property
    def n_bytes(self) -> int:
        return len(self.outline) + sum(buffer.raw().nbytes for buffer in self.buffers)


class ChunkStore:
    """The chunks of the first sources, as many as fit whole. It is for one process, and one list of sources."""

    def __init__(self, memory_bytes: int | None = None, most_bytes: int | None = None) -> None:
        self._file: IO[bytes] | None = None
        self._memory_bytes = _MEMORY_BYTES if memory_bytes is None else memory_bytes
        self._most_bytes = _MOST_BYTES if most_bytes is None else most_bytes
        self._n_bytes = 0
        self._lock = Lock()
        # For each source's position, each of its chunks, or where that starts in the file.
        self._kept: dict[int, list[_Pickled | int]] = {}
        self._is_full = False

    def keep(self, chunk: Chunk) -> None:
        """Add the next chunk of the first pass. If there is no room for it, forget the rest of its source too."""
        if self._is_full:
            return
        pickled = _Pickled.of(chunk)
        self._n_bytes += pickled.n_bytes
        self._is_full = self._n_bytes > self._most_bytes
        if not self._is_full:
            try:
                kept = pickled if self._n_bytes <= self._memory_bytes else self._write(chunk)
                self._kept.setdefault(chunk.source.position, []).append(kept)
            except OSError:  # the temporary folder is full or cannot be written
                self._is_full = True
                self._kept.clear()
        if self._is_full:
            self._kept.pop(chunk.source.position, None)
            if not self._kept:
                self.close()

    def chunks(self, sources: Sequence[Source]) -> Iterator[Chunk]:
        """Every chunk in order: from here if its source was kept, and otherwise from its file."""
        for source in sources:
            if source.position in self._kept:
                for kept in self._kept[source.position]:
                    yield self._load(source, kept)
            else:
                for piece in source.pieces():
                    yield from piece.chunks()

    def close(self) -> None:
        self._kept.clear()
        if self._file is not None:
            with suppress(OSError):  # closing tries again a write that failed
                self._file.close()

    @property
    def _spill(self) -> IO[bytes]:
        if self._file is None:
            self._file = tempfile.TemporaryFile()  # noqa: SIM115, as `close` closes it
        return self._file

    def _write(self, chunk: Chunk) -> int:
        start = self._spill.tell()
        pickle.dump(_contents(chunk), self._spill, pickle.HIGHEST_PROTOCOL)
        self._spill.flush()
        return start

    def _load(self, source: Source, kept: _Pickled | int) -> Chunk:
        if isinstance(kept, _Pickled):
            stored, rows = pickle.loads(kept.outline, buffers=kept.buffers)
        else:
            with self._lock:
                self._spill.seek(kept)
                stored, rows = pickle.load(self._spill)
        if isinstance(rows, range):
            rows = np.arange(rows.start, rows.stop)
        return Chunk(source, stored, source.text_names, rows)


def _contents(chunk: Chunk) -> tuple[object, np.ndarray | range]:
    return chunk.stored, _compact(chunk.rows)


def _compact(rows: np.ndarray) -> np.ndarray | range:
    """Increasing row numbers, as a range if they have no gap."""
    if len(rows) and rows[-1] - rows[0] + 1 == len(rows):
        return range(rows[0], rows[-1] + 1)
    return rows
