"""Work handed to Dask. Every task is a pure function of its input, so Dask can repeat those of a lost worker."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial, reduce
from importlib.util import find_spec
from typing import Any, TypeVar

from bnens._basics.progress import track
from bnens._core.data.threads import in_order
from bnens.exceptions import ParameterError
from bnens.io._reader import add_parts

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
    return sum_and_keep(parts, [], client, description)[0]


def sum_and_keep(parts: Sequence[Any], kept: Sequence[Any], client: Any, description: str) -> tuple[Any, list[Any]]:
    """The sum of one or more delayed parts, and futures of the delayed `kept`, which are computed along with them."""
    import dask
    from distributed import as_completed

    total, *futures = client.compute([delayed_sum(parts), *(dask.delayed(_forget)(part) for part in parts), *kept])
    steps = futures[: len(parts)]
    for step in track(as_completed(steps, loop=client.loop), description, len(steps)):
        step.result()
    return total.result(), futures[len(parts) :]


def _sum(*parts: Any) -> Any:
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
