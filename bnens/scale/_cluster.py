"""Work handed to Dask. Every task is a pure function of its input, so Dask can repeat those of a lost worker."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial, reduce
from importlib.util import find_spec
from typing import Any, TypeVar

from bnens._basics.progress import track
from bnens._core.data.threads import in_order
from bnens.exceptions import ParameterError
from bnens.io._reader import add_parts
from bnens.io._sources.ranges import TextBlock, text_pieces
from bnens.io._sources.source import Chunk, Source
from bnens.scale._allocator import reusing_memory

Item = TypeVar("Item")
Total = TypeVar("Total")
_FAN_IN = 4
_BLOCKS_IN_A_TASK = 4
# A text file is split if it is more than this many times a thread's even share of all the bytes.
_MOST_SHARES = 1.5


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
            f"No Dask scheduler answers at {address}: {error}. Start one with `dask scheduler`."
        ) from None
    with client:
        yield client


def as_task(value: Any) -> Any:
    """One task that holds the value, so that Dask neither searches nor hashes it."""
    import dask

    return dask.delayed(partial(_same, value), pure=False, name="bnens-value")()


def _same(value: Item) -> Item:
    return value


def delayed_sum(parts: Sequence[Any]) -> Any:
    """A task for the sum of one or more delayed parts, in order, added on the workers a few at a time."""
    import dask

    level = list(parts)
    while len(level) > 1:
        level = [dask.delayed(_sum)(*level[start : start + _FAN_IN]) for start in range(0, len(level), _FAN_IN)]
    return level[0]


def sum_tasks(parts: Sequence[Any], client: Any, description: str) -> Any:
    """Compute the sum of delayed parts; None if there are none. With a client, show the progress."""
    if not parts:
        return None
    if client is None:
        return delayed_sum(parts).compute()
    import dask
    from distributed import as_completed

    total, *steps = client.compute([delayed_sum(parts), *(dask.delayed(_forget)(part) for part in parts)])
    for step in track(as_completed(steps, loop=client.loop), description, len(steps)):
        step.result()
    return total.result()


def _sum(*parts: Any) -> Any:
    return reduce(add_parts, parts, None)


def _forget(part: Any) -> None:
    """Marks progress without keeping the part alive."""


@dataclass(frozen=True)
class ClusterSums:
    """Sums over chunks on a cluster, with a task for each piece of each file."""

    client: Any
    _pieces: dict[Source, Sequence[Source]] = field(default_factory=dict, init=False)

    def __post_init__(self) -> None:
        if not hasattr(self.client, "compute"):
            raise ParameterError(f"client must be a dask.distributed.Client, not {self.client!r}.")

    def __call__(self, sources: Sequence[Source], function: Callable[[Chunk], Total], description: str) -> Total | None:
        import dask

        if not self._pieces.keys() >= set(sources):
            self._find_pieces(sources)
        shared = as_task(function)
        pieces = [piece for source in sources for piece in self._pieces[source]]
        parts = [dask.delayed(_sum_chunks)(shared, as_task(piece)) for piece in pieces]
        return sum_tasks(parts, self.client, description)

    def _find_pieces(self, sources: Sequence[Source]) -> None:
        """Splitting text takes a pass of its own, so it is only for a file that would keep other threads waiting."""
        sizes = [source.path.stat().st_size if source.path.is_file() else 0 for source in sources]
        most_bytes = _MOST_SHARES * sum(sizes) / _count_threads(self.client)
        for source, size in zip(sources, sizes, strict=True):
            self._pieces[source] = self._split(source) if size > most_bytes else source.pieces()

    def _split(self, source: Source) -> Sequence[Source]:
        blocks = source.blocks()
        if not blocks:
            return source.pieces()
        groups = [blocks[start : start + _BLOCKS_IN_A_TASK] for start in range(0, len(blocks), _BLOCKS_IN_A_TASK)]
        counts: list[int] = []
        for found in track(map_cluster(self.client, _count_rows, groups), "Splitting the file", len(groups)):
            if found is None:
                return source.pieces()
            counts += found
        return text_pieces(source, blocks, counts)


def _count_rows(blocks: Sequence[TextBlock]) -> list[int] | None:
    """The rows of each block; None if one of them cannot be read by itself."""
    counts = []
    for block in blocks:
        count = block.count_rows()
        if count is None:
            return None
        counts.append(count)
    return counts


def _count_threads(client: Any) -> int:
    return max(1, sum(client.nthreads().values()))


def _sum_chunks(function: Callable[[Chunk], Total], source: Source) -> Total | None:
    with reusing_memory():
        return reduce(add_parts, map(function, source.chunks()), None)


def map_cluster(client: Any, function: Callable[[Item], Total], items: Iterable[Item]) -> Iterator[Total]:
    """Results in the items' order, with few under way at a time."""
    shared = client.compute(as_task(function))
    futures = (client.submit(partial(_call, item), shared, pure=False) for item in items)
    yield from in_order(futures, 2 * _count_threads(client))


def _call(item: Item, function: Callable[[Item], Total]) -> Total:
    with reusing_memory():
        return function(item)
