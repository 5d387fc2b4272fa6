"""Work handed to Dask: sums of tasks, and passes over files with a task for each piece of each file.

Every task is a pure function of its input, so Dask can repeat those of a lost worker. Dask is an extra, so each
function imports it when it is called.
"""

import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial, reduce
from importlib.util import find_spec
from typing import Any, TypeVar

from bnens._basics.hooks import track
from bnens._core.data.threads import in_order
from bnens.exceptions import ParameterError
from bnens.io._reader import add_parts
from bnens.io._sources.files import TextSource, text_pieces
from bnens.io._sources.source import Chunk, ChunkStore, Source

Item = TypeVar("Item")
Total = TypeVar("Total")
# How many parts one task adds up.
_FAN_IN = 4

_BLOCKS_IN_A_TASK = 4
# A text file is split if it is more than this many times a thread's even share of all the bytes.
_MOST_SHARES = 1.5
# This bounds the workers' temporary files, in number and so in size.
_KEPT_PIECES_A_THREAD = 32

_MOST_KEPT_BYTES = 2**26


@contextmanager
def connect(address: str | None) -> Iterator[Any]:
    """A client of the scheduler at this address, or None."""
    if address is None:
        yield None
        return
    if find_spec("distributed") is None:
        raise ParameterError("`scheduler` needs Dask. Install it with: pip install 'bnens[dask]'")
    from distributed import Client

    try:
        client = Client(address, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise ParameterError(
            f"No Dask scheduler answers at {address}: {error}. For one on this machine alone, start "
            "'dask scheduler --host 127.0.0.1 --dashboard-address 127.0.0.1:8787' and "
            "'dask worker 127.0.0.1:8786 --host 127.0.0.1 --dashboard-address 127.0.0.1:0'. "
            "A cluster runs the code of anyone who can reach its ports."
        ) from None
    with client:
        yield client


def as_task(value: Any) -> Any:
    """One task that holds the value, so that Dask neither searches nor hashes it."""
    import dask

    return dask.delayed(lambda: value, pure=False, name="bnens-value")()


def delayed_sum(parts: Sequence[Any]) -> Any:
    """A task for the sum of one or more delayed parts, in order, added on the workers a few at a time."""
    import dask

    level = list(parts)
    while len(level) > 1:
        level = [dask.delayed(_sum)(level[start : start + _FAN_IN]) for start in range(0, len(level), _FAN_IN)]
    return level[0]


def _sum(parts: Iterable[Any]) -> Any:
    return reduce(add_parts, parts, None)


def _forget(part: Any) -> None:
    """Marks progress without keeping the part alive."""


def count_worker_threads(client: Any) -> int:
    return max(1, sum(client.nthreads().values()))


def map_cluster(client: Any, function: Callable[[Item], Total], items: Iterable[Item]) -> Iterator[Total]:
    """Results in the items' order, with few under way at a time."""
    shared = client.compute(as_task(function))
    futures = (client.submit(partial(_call, item), shared, pure=False) for item in items)
    yield from in_order(futures, 2 * count_worker_threads(client))


def _call(item: Item, function: Callable[[Item], Total]) -> Total:
    return function(item)


class KeptPiece:
    """A piece of a file whose chunks wait on the worker that first read it, so that it is parsed only once.

    They are in a temporary file, which goes when this does. A piece that does not fit is read again.
    """

    def __init__(self, piece: Source) -> None:
        self._piece = piece
        self._store = ChunkStore(memory_bytes=1, most_bytes=_MOST_KEPT_BYTES)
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
        from distributed import as_completed

        shared = as_task(function)
        parts = [dask.delayed(_sum_piece)(shared, piece) for piece in self._kept]
        to_keep = []
        if not self._kept:  # the first pass
            pieces = self._find_pieces(sources)
            n_kept = _KEPT_PIECES_A_THREAD * count_worker_threads(self._client)
            self._others = pieces[n_kept:]
            for piece in pieces[:n_kept]:
                part, kept = dask.delayed(_sum_and_keep_piece, nout=2)(shared, as_task(piece))
                parts.append(part)
                to_keep.append(kept)
        parts += [dask.delayed(_sum_piece)(shared, as_task(piece)) for piece in self._others]
        if not parts:
            return None

        total, *futures = self._client.compute([delayed_sum(parts), *map(dask.delayed(_forget), parts), *to_keep])
        for step in track(as_completed(futures[: len(parts)], loop=self._client.loop), description, len(parts)):
            step.result()
        self._kept += futures[len(parts) :]
        return total.result()

    def _find_pieces(self, sources: Sequence[Source]) -> list[Source]:
        """Splitting text takes a pass of its own, so it is only for a file that would keep other threads waiting."""
        sizes = [source.path.stat().st_size if source.path.is_file() else 0 for source in sources]
        most_bytes = _MOST_SHARES * sum(sizes) / count_worker_threads(self._client)
        pieces: list[Source] = []
        for source, size in zip(sources, sizes, strict=True):
            pieces += self._split(source) if size > most_bytes else source.pieces()
        return pieces

    def _split(self, source: Source) -> Sequence[Source]:
        """The pieces of a text file, once the workers have counted the rows of its blocks."""
        blocks = source.blocks() if isinstance(source, TextSource) else []
        if not blocks:
            return source.pieces()
        groups = [blocks[start : start + _BLOCKS_IN_A_TASK] for start in range(0, len(blocks), _BLOCKS_IN_A_TASK)]
        counts: list[int] = []
        counted: Iterator[Any] = map_cluster(self._client, lambda group: [own.count_rows() for own in group], groups)
        for found in track(counted, "Splitting the file", len(groups)):
            if None in found:  # a block cannot be read by itself
                return source.pieces()
            counts += found
        return text_pieces(source, blocks, counts)


def _sum_and_keep_piece(function: Callable[[Chunk], Total], piece: Source) -> tuple[Total | None, KeptPiece]:
    kept = KeptPiece(piece)
    return _sum(map(function, kept.keep_chunks())), kept


def _sum_piece(function: Callable[[Chunk], Total], piece: Source | KeptPiece) -> Total | None:
    return _sum(map(function, piece.chunks()))
