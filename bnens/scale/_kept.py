"""A piece of a file whose chunks wait on the worker that first read it, so that it is parsed only once."""

import weakref
from collections.abc import Iterator
from typing import Any

from bnens.io._sources.source import Chunk, Source
from bnens.io._sources.store import ChunkStore

_MOST_BYTES = 2**26


class KeptPiece:
    """The chunks are in a temporary file, which goes when this does. A piece that does not fit is read again."""

    def __init__(self, piece: Source) -> None:
        self._piece = piece
        self._store = ChunkStore(memory_bytes=0, most_bytes=_MOST_BYTES)
        weakref.finalize(self, self._store.close)

    def keep_chunks(self) -> Iterator[Chunk]:
        """The first pass."""
        for chunk in self._piece.chunks():
            self._store.keep(chunk)
            yield chunk

    def chunks(self) -> Iterator[Chunk]:
        return self._store.chunks([self._piece])

    def __reduce__(self) -> tuple[Any, ...]:
        """If Dask moves it to another worker, the chunks stay behind, and that worker reads the file."""
        return KeptPiece, (self._piece,)
