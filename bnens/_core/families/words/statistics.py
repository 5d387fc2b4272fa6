"""The sufficient statistics of a bag of words: how often each class has each word."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from bnens._basics.kernel import kernel
from bnens._core.counts.counts import Scope
from bnens._core.data.schema import Schema


@dataclass(frozen=True)
class WordCounts:
    """The `weight` (n_classes,) of the rows that have any word, and their weighted `counts` (n_classes, n_words)."""

    weight: np.ndarray
    counts: np.ndarray

    @classmethod
    def of(cls, bag: sparse.csr_array, labels: np.ndarray, weights: np.ndarray, n_classes: int) -> "WordCounts":
        """Of a `bag` (n_rows, n_words), whose rows all have a label."""
        total = cls(np.zeros(n_classes), np.zeros((n_classes, bag.shape[1])))
        _add_rows(bag.indptr, bag.indices, bag.data, labels, weights, total.weight, total.counts)
        return total

    def __add__(self, other: "WordCounts") -> "WordCounts":
        return WordCounts(self.weight + other.weight, self.counts + other.counts)

    def __iadd__(self, other: "WordCounts") -> "WordCounts":
        """In place, as a running total of a million words would take longer to copy than its rows take to count."""
        np.add(self.weight, other.weight, out=self.weight)
        np.add(self.counts, other.counts, out=self.counts)
        return self

    def scaled(self, factors: np.ndarray) -> "WordCounts":
        """With each class's weights multiplied by its entry of `factors` (n_classes,)."""
        return WordCounts(self.weight * factors, self.counts * factors[:, None])

    def narrowed(self, schema: Schema, held: Scope, wanted: Scope) -> "WordCounts":
        """Words have no parent but the class, so they are never counted together with another feature."""
        return self

    def arrays(self) -> tuple[np.ndarray, ...]:
        return self.weight, self.counts

    def is_sound(self) -> bool:
        return bool((self.weight >= 0).all() and (self.counts >= 0).all())


@kernel
def _add_rows(
    starts: np.ndarray,
    words: np.ndarray,
    times: np.ndarray,
    labels: np.ndarray,
    weights: np.ndarray,
    weight: np.ndarray,
    counts: np.ndarray,
) -> None:
    """counts[class, word] += the row's weight * times, for each entry of a CSR matrix."""
    for row in range(len(labels)):
        if starts[row] < starts[row + 1]:
            own, share = counts[labels[row]], weights[row]
            weight[labels[row]] += share
            for entry in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
                own[np.uint64(words[entry])] += share * times[entry]
