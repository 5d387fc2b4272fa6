"""The conjugate posterior of a bag of words. In each class, a row's words are independent draws from one distribution::

    rates ~ Dirichlet(alpha)
    log p(words | their number, class) = sum over words of count * log(rate)
    rates | rows ~ Dirichlet(alpha + counts)

That is the probability of the words in their order. It lacks the multinomial coefficient, which no class or parameter
changes, and so it is also defined for fractions such as TF-IDF. `Posterior` says what the methods give.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse
from scipy.special import gammaln, softmax, xlogy

from bnens._core.data.encoding import Batch
from bnens._core.data.schema import Schema, feature_cells
from bnens._core.data.sparse import canonical
from bnens._core.families.draws import SharedDraw, log_gamma
from bnens._core.families.words.statistics import WordCounts
from bnens.exceptions import ParameterError

# The mode keeps this pseudo-count. With none, two words that each lack a class would make a row impossible in both.
_LEAST_PSEUDO_COUNT = 1e-10


class WordRates(NamedTuple):
    """`rates` (n_classes, n_words) is the probability that a word of a class's text is each word of the vocabulary."""

    rates: np.ndarray


def log_rates(rates: np.ndarray) -> np.ndarray:
    """Under a tiny pseudo-count a drawn rate can round to zero, which must not rule its class out."""
    return np.log(np.maximum(rates, np.finfo(float).tiny))


def entry_rows(bag: sparse.csr_array) -> np.ndarray:
    """The row of each stored entry."""
    return np.repeat(np.arange(bag.shape[0]), np.diff(bag.indptr))


@dataclass(frozen=True)
class WordsPosterior:
    """Dirichlet(alpha + counts) in each class, or in all as one if the feature has no arc from the class.

    Attributes
    ----------
    seen : the training rows' statistics
    alpha : (n_classes or 1, n_words), the prior's pseudo-counts
    """

    schema: Schema
    feature: str
    seen: WordCounts
    alpha: np.ndarray

    @property
    def size(self) -> int:
        return self.alpha.size

    @property
    def depends_on_class(self) -> bool:
        return len(self.alpha) > 1

    @property
    def weight(self) -> np.ndarray:
        return self.seen.weight

    def _pseudo_counts(self, estimate: str) -> np.ndarray:
        if estimate != "map":
            return self.alpha
        if self.alpha.min() < 1:
            raise ParameterError(
                f'With pseudo-counts below 1, the words of {self.feature!r} have no mode. Use estimate="mean".'
            )
        return np.maximum(self.alpha - 1, _LEAST_PSEUDO_COUNT)

    def point(self, estimate: str) -> WordRates:
        smoothed = self.seen.counts + self._pseudo_counts(estimate)
        return WordRates(smoothed / smoothed.sum(axis=1, keepdims=True))

    def log_penalty(self, estimate: str) -> float:
        return float(xlogy(self._pseudo_counts(estimate), self.point(estimate).rates).sum())

    def penalty_drift(self, later: Self, estimate: str) -> float:
        return 0.0

    def log_evidence(self) -> float:
        alpha, counts = self.alpha, self.seen.counts
        return float(_log_rising(alpha, counts).sum() - _log_rising(alpha.sum(axis=1), counts.sum(axis=1)).sum())

    def log_likelihood(self, conditional: WordRates) -> float:
        return float(xlogy(self.seen.counts, conditional.rates).sum())

    def without_rows(self) -> Self:
        return self.scaled(np.zeros(len(self.alpha)))

    def scaled(self, shares: np.ndarray) -> Self:
        return replace(self, seen=self.seen.scaled(shares))

    def share_of(self, completed: Self) -> np.ndarray:
        """EM completes missing parents, and the only parent of words is the class, so it leaves them as they are."""
        return np.ones(len(self.alpha))

    def moved(self, draws: WordRates, completed: Self) -> WordRates:
        return draws

    def draw(self, size: int, random: np.random.Generator) -> WordRates:
        shape = np.broadcast_to(self.seen.counts + self.alpha, (size, *self.alpha.shape))
        return WordRates(softmax(log_gamma(random, shape), axis=-1))

    def draw_shared(self, shared: SharedDraw) -> WordRates:
        """Every network of the same rows has this very posterior, so all get the same draws."""
        return self.draw(shared.size, shared.random("words", self.feature))

    def log_predictive(self, bag: sparse.csr_array) -> np.ndarray:
        """(n_rows, n_classes or 1), with the rates integrated out: each word makes its own repeat more likely."""
        bag = canonical(bag)
        rows, lengths = entry_rows(bag), bag.sum(axis=1, dtype=np.float64)
        logs = [
            np.bincount(rows, _log_rising(own[bag.indices], bag.data), len(lengths)) - _log_rising(own.sum(), lengths)
            for own in self.seen.counts + self.alpha
        ]
        return np.column_stack(logs)

    def add_held_out_change(self, estimate: str, held: Batch, scores: np.ndarray) -> None:
        """A row's words leave the counts of its own class, so only that class's score changes."""
        if not self.depends_on_class:
            return
        bag = canonical(feature_cells(self.schema, held.encoded, self.feature))
        rows, lengths, pseudo = entry_rows(bag), bag.sum(axis=1, dtype=np.float64), self._pseudo_counts(estimate)

        def change(counts: np.ndarray, prior: np.ndarray, times: np.ndarray, weights: np.ndarray) -> np.ndarray:
            before, after = counts + prior, np.maximum(counts - weights * times, 0) + prior
            if estimate == "predictive":
                return _log_rising(after, times) - _log_rising(before, times)
            return times * np.log(after / before)

        cells, counts = (held.labels[rows], bag.indices), self.seen.counts
        of_words = change(counts[cells], pseudo[cells], bag.data, held.weights[rows])
        of_totals = change(counts.sum(axis=1)[held.labels], pseudo.sum(axis=1)[held.labels], lengths, held.weights)
        scores[np.arange(len(held)), held.labels] += np.bincount(rows, of_words, len(held)) - of_totals


def _log_rising(start: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """log(start * (start + 1) * ...), with so many factors."""
    return gammaln(start + steps) - gammaln(start)
