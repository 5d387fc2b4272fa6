"""Work handed to Dask. Every task is a pure function of its input, so Dask can repeat those of a lost worker."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial, reduce
from importlib.util import find_spec
from typing import Any, TypeVar

from bnens._basics.progress import track
from bnens._core.data.threads import in_order
from bnens.exceptions import ParameterError
from bnens.io._reader import add_parts
from bnens.io._sources.source import Chunk, Source

Item = TypeVar("Item")
Total = TypeVar("Total")
_FAN_IN = 4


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

    def __post_init__(self) -> None:
        if not hasattr(self.client, "compute"):
            raise ParameterError(f"client must be a dask.distributed.Client, not {self.client!r}.")

    def __call__(self, sources: Sequence[Source], function: Callable[[Chunk], Total], description: str) -> Total | None:
        import dask

        shared = as_task(function)
        parts = [dask.delayed(_sum_chunks)(shared, as_task(piece)) for source in sources for piece in source.pieces()]
        return sum_tasks(parts, self.client, description)


def _sum_chunks(function: Callable[[Chunk], Total], source: Source) -> Total | None:
    return reduce(add_parts, map(function, source.chunks()), None)


def map_cluster(client: Any, function: Callable[[Item], Total], items: Iterable[Item]) -> Iterator[Total]:
    """Results in the items' order, with few under way at a time."""
    shared = client.compute(as_task(function))
    n_threads = max(1, sum(client.nthreads().values()))
    futures = (client.submit(partial(_call, item), shared, pure=False) for item in items)
    yield from in_order(futures, 2 * n_threads)


def _call(item: Item, function: Callable[[Item], Total]) -> Total:
    return function(item)
