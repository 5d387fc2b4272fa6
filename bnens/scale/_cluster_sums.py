"""Passes over files on a cluster, with a task for each piece of each file."""

from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from typing import Any, TypeVar

from bnens._basics.progress import track
from bnens.exceptions import ParameterError
from bnens.io._reader import add_parts
from bnens.io._sources.ranges import text_pieces
from bnens.io._sources.source import Block, Chunk, Source
from bnens.scale._cluster import as_task, count_worker_threads, map_cluster, sum_and_keep, sum_tasks
from bnens.scale._kept import KeptPiece

Total = TypeVar("Total")
_BLOCKS_IN_A_TASK = 4
# A text file is split if it is more than this many times a thread's even share of all the bytes.
_MOST_SHARES = 1.5
# This bounds the workers' temporary files, in number and so in size.
_KEPT_PIECES_A_THREAD = 32


class ClusterSums:
    """Sums over the chunks of one list of sources. The first pass finds their pieces, and the workers keep some."""

    def __init__(self, client: Any) -> None:
        if not hasattr(client, "compute"):
            raise ParameterError(f"client must be a dask.distributed.Client, not {client!r}.")
        self._client = client
        # After the first pass: a future of a KeptPiece for each of the first pieces, and then the other pieces.
        self._kept: list[Any] = []
        self._others: list[Source] = []

    def __call__(self, sources: Sequence[Source], function: Callable[[Chunk], Total], description: str) -> Total | None:
        import dask

        shared = as_task(function)
        if not self._kept:
            return self._first_pass(sources, shared, description)
        parts = [dask.delayed(_sum_piece)(shared, piece) for piece in [*self._kept, *map(as_task, self._others)]]
        return sum_tasks(parts, self._client, description)

    def _first_pass(self, sources: Sequence[Source], shared: Any, description: str) -> Any:
        import dask

        pieces = self._find_pieces(sources)
        if not pieces:
            return None
        n_kept = _KEPT_PIECES_A_THREAD * count_worker_threads(self._client)
        self._others = pieces[n_kept:]
        pairs = [dask.delayed(_sum_and_keep_piece, nout=2)(shared, as_task(piece)) for piece in pieces[:n_kept]]
        parts, kept = zip(*pairs, strict=True)
        other_parts = [dask.delayed(_sum_piece)(shared, as_task(piece)) for piece in self._others]
        total, self._kept = sum_and_keep([*parts, *other_parts], kept, self._client, description)
        return total

    def _find_pieces(self, sources: Sequence[Source]) -> list[Source]:
        """Splitting text takes a pass of its own, so it is only for a file that would keep other threads waiting."""
        sizes = [source.path.stat().st_size if source.path.is_file() else 0 for source in sources]
        most_bytes = _MOST_SHARES * sum(sizes) / count_worker_threads(self._client)
        pieces: list[Source] = []
        for source, size in zip(sources, sizes, strict=True):
            pieces += self._split(source) if size > most_bytes else source.pieces()
        return pieces

    def _split(self, source: Source) -> Sequence[Source]:
        blocks = source.blocks()
        if not blocks:
            return source.pieces()
        groups = [blocks[start : start + _BLOCKS_IN_A_TASK] for start in range(0, len(blocks), _BLOCKS_IN_A_TASK)]
        counts: list[int] = []
        for found in track(map_cluster(self._client, _count_rows, groups), "Splitting the file", len(groups)):
            if found is None:
                return source.pieces()
            counts += found
        return text_pieces(source, blocks, counts)


def _count_rows(blocks: Sequence[Block]) -> list[int] | None:
    """The rows of each block; None if one of them cannot be read by itself."""
    counts = []
    for block in blocks:
        count = block.count_rows()
        if count is None:
            return None
        counts.append(count)
    return counts


def _sum_and_keep_piece(function: Callable[[Chunk], Total], piece: Source) -> tuple[Total | None, KeptPiece]:
    kept = KeptPiece(piece)
    return _sum_chunks(function, kept.keep_chunks()), kept


def _sum_piece(function: Callable[[Chunk], Total], piece: Source | KeptPiece) -> Total | None:
    return _sum_chunks(function, piece.chunks())


def _sum_chunks(function: Callable[[Chunk], Total], chunks: Iterable[Chunk]) -> Total | None:
    return reduce(add_parts, map(function, chunks), None)
