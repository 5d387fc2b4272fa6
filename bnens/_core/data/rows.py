"""Training rows as the pipeline sees them: something over which statistics can be summed."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import reduce
from operator import add
from typing import Protocol, TypeVar

import numpy as np

from bnens._basics.hooks import track
from bnens._core.data.dataset import Dataset
from bnens._core.data.encoding import Batch, Encoded, Encoder, take_groups
from bnens._core.data.sampling import sample_keeping_rare_classes, uniform_sample
from bnens._core.data.threads import BLOCK_ROWS, map_threads, split_rows
from bnens._core.data.weights import Weighting, evidence, selection_weights

Total = TypeVar("Total")

# Rows summed by one thread. It does not depend on the number of threads, so neither does the rounding.
_SPAN_ROWS = 8 * BLOCK_ROWS
# Counting pairs has a cost for each batch, so its batches are longer than the blocks of prediction.
_BLOCKS_IN_A_BATCH = 3


class Rows(Protocol):
    """Rows in memory, in files or on a cluster. The weights of its batches count rows, as `evidence` gives them."""

    @property
    def weighting(self) -> Weighting | None:
        """How the user's weights became that evidence."""

    def total(self, tally: Callable[[Iterable[Batch]], Total]) -> Total:
        """The sum of `tally` over parts that together hold every row once."""

    def sample(self, size: int, seed: int) -> Batch:
        """A uniform sample of the rows, or all of them if there are no more than `size`."""

    def selection_sample(self, size: int, seed: int) -> Batch:
        """A sample for choosing structures: it keeps rare classes, and no single important row dominates it."""

    def gather(self) -> Batch:
        """Every row at once, for the models that cannot work from sums."""


@dataclass(frozen=True)
class MemoryRows:
    """Rows in memory, encoded a block at a time by `encode`."""

    encode: Callable[[np.ndarray | slice], Encoded]
    labels: np.ndarray
    weights: np.ndarray
    n_jobs: int | None = None
    weighting: Weighting | None = None
    block_rows: int = BLOCK_ROWS
    groups: np.ndarray | None = None

    @classmethod
    def of(cls, batch: Batch, n_jobs: int | None = None, weighting: Weighting | None = None) -> "MemoryRows":
        """From a batch whose weights are evidence already."""
        return cls(batch.encoded.take, batch.labels, batch.weights, n_jobs, weighting, groups=batch.groups)

    @classmethod
    def weighted(
        cls, encoder: Encoder, data: Dataset, weighting: Weighting | None, n_jobs: int | None = None
    ) -> "MemoryRows":
        """From a table with the user's own weights."""
        weights = evidence(weighting, data.labels, data.weights)
        groups = data.fold_groups("auto") if data.is_screened else data.groups
        return cls(encoder.encode, data.labels, weights, n_jobs, weighting, encoder.counted_rows, groups)

    def total(self, tally: Callable[[Iterable[Batch]], Total]) -> Total:
        def count(span: slice) -> Total:
            return tally(map(self.batch, split_rows(span, _BLOCKS_IN_A_BATCH * self.block_rows)))

        spans = split_rows(slice(0, len(self.labels)), _SPAN_ROWS)
        return reduce(add, track(map_threads(count, spans, self.n_jobs), "Counting", len(spans)))

    def sample(self, size: int, seed: int) -> Batch:
        return self.batch(uniform_sample(len(self.labels), size, seed))

    def selection_sample(self, size: int, seed: int) -> Batch:
        sample = self.batch(sample_keeping_rare_classes(self.labels, size, seed))
        return replace(sample, weights=selection_weights(self.weighting, sample.labels, sample.weights))

    def gather(self) -> Batch:
        return self.batch(slice(None))

    def subset(self, positions: np.ndarray) -> "MemoryRows":
        """The rows at these positions, which are encoded only when they are read."""

        def encode(rows: np.ndarray | slice) -> Encoded:
            return self.encode(positions[rows])

        labels, weights, groups = self.labels[positions], self.weights[positions], take_groups(self.groups, positions)
        return replace(self, encode=encode, labels=labels, weights=weights, groups=groups)

    def batch(self, rows: np.ndarray | slice) -> Batch:
        return Batch(self.encode(rows), self.labels[rows], self.weights[rows], take_groups(self.groups, rows))


@dataclass(frozen=True)
class PartlyHeldRows:
    """Rows that are all counted, but of which those `held` take no part in choosing structures."""

    rows: MemoryRows
    held: np.ndarray

    @property
    def weighting(self) -> Weighting | None:
        return self.rows.weighting

    def total(self, tally: Callable[[Iterable[Batch]], Total]) -> Total:
        return self.rows.total(tally)

    def sample(self, size: int, seed: int) -> Batch:
        """A uniform sample of the held rows."""
        return self.rows.subset(np.flatnonzero(self.held)).sample(size, seed)

    def selection_sample(self, size: int, seed: int) -> Batch:
        return self.rows.subset(np.flatnonzero(~self.held)).selection_sample(size, seed)

    def gather(self) -> Batch:
        return self.rows.gather()
