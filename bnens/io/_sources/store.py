"""Keeping the chunks of a first pass, so that later passes need not parse the files again."""

import pickle
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import suppress
from threading import Lock

import numpy as np

from bnens.io._sources.source import Chunk, Source

# Past this, the chunks move from memory to a temporary file.
_MEMORY_BYTES = 2**26
# Past this no more are kept, and the remaining sources are read again in each pass.
_MOST_BYTES = 2**30


class ChunkStore:
    """The pickled chunks of the first sources, as many as fit whole. It is for one process, and one list of sources."""

    def __init__(self, memory_bytes: int | None = None, most_bytes: int | None = None) -> None:
        self._file = tempfile.SpooledTemporaryFile(memory_bytes or _MEMORY_BYTES)  # noqa: SIM115, as `close` closes it
        self._most_bytes = most_bytes or _MOST_BYTES
        self._lock = Lock()
        # For each source's position, where each of its chunks starts in the file.
        self._starts: dict[int, list[int]] = {}
        self._is_full = False

    def keep(self, chunk: Chunk) -> None:
        """Add the next chunk of the first pass. If there is no room for it, forget the rest of its source too."""
        if self._is_full:
            return
        rows: np.ndarray | range = chunk.rows
        if len(rows) and rows[-1] - rows[0] + 1 == len(rows):  # as an array they can outweigh the columns
            rows = range(rows[0], rows[-1] + 1)
        start = self._file.tell()
        pickled = pickle.dumps((chunk.stored, rows), pickle.HIGHEST_PROTOCOL)
        if start + len(pickled) > self._most_bytes:
            self._is_full = True
            self._starts.pop(chunk.source.position, None)
            if not self._starts:
                self.close()
            return
        try:
            self._file.write(pickled)
            self._file.flush()
            self._starts.setdefault(chunk.source.position, []).append(start)
        except OSError:  # the temporary folder is full or cannot be written
            self.close()

    def chunks(self, sources: Sequence[Source]) -> Iterator[Chunk]:
        """Every chunk in order: from here if its source was kept, and otherwise from its file."""
        for source in sources:
            if source.position in self._starts:
                for start in self._starts[source.position]:
                    yield self._load(source, start)
            else:
                for piece in source.pieces():
                    yield from piece.chunks()

    def close(self) -> None:
        """Forget every chunk, and keep no more."""
        self._is_full = True
        self._starts.clear()
        with suppress(OSError):  # closing tries again a write that failed
            self._file.close()

    def _load(self, source: Source, start: int) -> Chunk:
        with self._lock:
            self._file.seek(start)
            stored, rows = pickle.load(self._file)
        if isinstance(rows, range):
            rows = np.arange(rows.start, rows.stop)
        return Chunk(source, stored, source.text_names, rows)
