"""Work split over threads in a way that cannot change its result."""

import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence, Sized
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from typing import Any, TypeVar

from joblib import effective_n_jobs

from bnens.exceptions import ParameterError

Item = TypeVar("Item")
Result = TypeVar("Result")

# Rows encoded at a time: enough to hide Python's overhead, few enough to stay in cache.
BLOCK_ROWS = 16_384


def split_rows(rows: slice, most: int) -> list[slice]:
    """Nearly equal consecutive slices of at most `most` rows."""
    size = rows.stop - rows.start
    n_parts = max(1, math.ceil(size / most))
    edges = [rows.start + size * part // n_parts for part in range(n_parts + 1)]
    return [slice(start, stop) for start, stop in pairwise(edges)]


def count_threads(n_jobs: Any) -> int:
    if n_jobs is not None and (not hasattr(n_jobs, "__index__") or n_jobs == 0):
        raise ParameterError(f"n_jobs must be None, a number of threads, or -1 for every core, not {n_jobs!r}.")
    return int(effective_n_jobs(n_jobs))


def map_threads(function: Callable[[Item], Result], items: Iterable[Item], n_jobs: int | None) -> Iterator[Result]:
    """Results in the items' order, with few held at a time."""
    n_threads = min(count_threads(n_jobs), len(items)) if isinstance(items, Sized) else count_threads(n_jobs)
    if n_threads <= 1:
        yield from map(function, items)
        return
    with ThreadPoolExecutor(n_threads) as pool:
        yield from in_order((pool.submit(function, item) for item in items), 2 * n_threads)


class Crew(ThreadPoolExecutor):
    """Threads that stay for many short jobs, for which `map_threads` would take too long to start its own."""

    def __init__(self, n_threads: int) -> None:
        super().__init__(n_threads)
        self.n_threads = n_threads

    def run(self, function: Callable[..., Result], *arguments: Sequence[Any]) -> list[Result]:
        """The results of `map`, in order. One call, or one thread, needs no thread but the caller's."""
        is_alone = min(self.n_threads, len(arguments[0])) <= 1
        return list(map(function, *arguments) if is_alone else self.map(function, *arguments))


def in_order(futures: Iterable[Any], most: int) -> Iterator[Any]:
    """The results of futures that start as they are drawn, with at most `most` waiting behind the oldest."""
    running: deque[Any] = deque()
    for future in futures:
        running.append(future)
        if len(running) > most:
            yield running.popleft().result()
    while running:
        yield running.popleft().result()
