"""What a family without states gives the E-step, which itself sums only over tables."""

from collections.abc import Mapping
from typing import NamedTuple, Protocol

import numpy as np

from bnens._core.counts.counts import Summary
from bnens._core.data.encoding import Batch


class RowFactors(NamedTuple):
    """For each row, the log density of its numbers as some small tables over its missing discrete features.

    Row r has the factors f in range(starts[r], starts[r + 1]). Factor f is logs[offsets[f]:offsets[f + 1]], over the
    lines slots[slot_starts[f]:slot_starts[f + 1]] of the codes, of which the first is the fastest axis.

    Attributes
    ----------
    is_too_large : (n_rows,), whether a factor of the row had too many entries, so that it has none
    """

    starts: np.ndarray
    offsets: np.ndarray
    slot_starts: np.ndarray
    slots: np.ndarray
    logs: np.ndarray
    is_too_large: np.ndarray

    @classmethod
    def none(cls, n_rows: int) -> "RowFactors":
        starts, zero = np.zeros(n_rows + 1, np.int64), np.zeros(1, np.int64)
        return cls(starts, zero, zero, zero, np.zeros(0), np.zeros(n_rows, np.bool_))


class Completion(Protocol):
    """One family's part of the E-step, for one batch of labeled rows."""

    factors: RowFactors

    def summaries(self, weights: np.ndarray, random: np.random.Generator | None) -> Mapping[str, Summary]:
        """What the rows that lack part of a feature's scope add to that scope's summary, in the schema's order.

        `weights` has the weight of rows in each entry of `factors.logs`. Missing numbers are drawn if `random` is
        given, and else the summaries are expected ones.
        """


class Completer(Protocol):
    def __call__(self, batch: Batch) -> Completion: ...
