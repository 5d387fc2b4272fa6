"""Training rows as the pipeline sees them: something over which statistics can be summed."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import reduce
from operator import add
from typing import Protocol, TypeVar

import numpy as np

from bnens._core.encoding import Batch, Encoded
from bnens._core.threads import BLOCK_ROWS, map_threads, split_rows
from bnens._progress import track

Total = TypeVar("Total")

# Rows summed by one thread. It does not depend on the number of threads, so neither does the rounding.
_SPAN_ROWS = 8 * BLOCK_ROWS


class Rows(Protocol):
    def total(self, tally: Callable[[Iterable[Batch]], Total]) -> Total:
        """The sum of `tally` over parts that together hold every row once."""

    def gather(self) -> Batch:
        """Every row at once, for the models that cannot work from sums."""


@dataclass(frozen=True)
class MemoryRows:
    """Rows in memory, encoded a block at a time by `encode`."""

    encode: Callable[[slice], Encoded]
    labels: np.ndarray
    weights: np.ndarray
    n_jobs: int | None = None

    @classmethod
    def of(cls, batch: Batch, n_jobs: int | None = None) -> "MemoryRows":
        return cls(batch.encoded.take, batch.labels, batch.weights, n_jobs)

    def total(self, tally: Callable[[Iterable[Batch]], Total]) -> Total:
        spans = split_rows(slice(0, len(self.labels)), _SPAN_ROWS)
        parts = map_threads(lambda span: tally(self._batches(span)), spans, self.n_jobs)
        return reduce(add, track(parts, "Counting", len(spans)))

    def gather(self) -> Batch:
        return Batch(self.encode(slice(None)), self.labels, self.weights)

    def _batches(self, span: slice) -> Iterator[Batch]:
        for block in split_rows(span, BLOCK_ROWS):
            yield Batch(self.encode(block), self.labels[block], self.weights[block])
