"""Training rows as the pipeline sees them: something over which statistics can be summed."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import reduce
from operator import add
from typing import Protocol, TypeVar

import numpy as np

from bnens._core.encoding import Batch, Encoded
from bnens._core.table import sample_rows
from bnens._core.threads import BLOCK_ROWS, map_threads, split_rows
from bnens._progress import track

Total = TypeVar("Total")

# Rows summed by one thread. It does not depend on the number of threads, so neither does the rounding.
_SPAN_ROWS = 8 * BLOCK_ROWS
# Counting pairs has a cost for each batch, so its batches are longer than those of prediction.
_BATCH_ROWS = 3 * BLOCK_ROWS


class Rows(Protocol):
    def total(self, tally: Callable[[Iterable[Batch]], Total]) -> Total:
        """The sum of `tally` over parts that together hold every row once."""

    def sample(self, size: int, seed: int) -> Batch:
        """A uniform sample of the rows, or all of them if there are no more than `size`."""

    def gather(self) -> Batch:
        """Every row at once, for the models that cannot work from sums."""


@dataclass(frozen=True)
class MemoryRows:
    """Rows in memory, encoded a block at a time by `encode`."""

    encode: Callable[[np.ndarray | slice], Encoded]
    labels: np.ndarray
    weights: np.ndarray
    n_jobs: int | None = None

    @classmethod
    def of(cls, batch: Batch, n_jobs: int | None = None) -> "MemoryRows":
        return cls(batch.encoded.take, batch.labels, batch.weights, n_jobs)

    def total(self, tally: Callable[[Iterable[Batch]], Total]) -> Total:
        spans = split_rows(slice(0, len(self.labels)), _SPAN_ROWS)
        parts = map_threads(lambda span: tally(map(self._take, split_rows(span, _BATCH_ROWS))), spans, self.n_jobs)
        return reduce(add, track(parts, "Counting", len(spans)))

    def sample(self, size: int, seed: int) -> Batch:
        return self._take(sample_rows(len(self.labels), size, seed))

    def gather(self) -> Batch:
        return self._take(slice(None))

    def _take(self, rows: np.ndarray | slice) -> Batch:
        return Batch(self.encode(rows), self.labels[rows], self.weights[rows])
