"""Weighing the terms of the boosted forest's start by their held-out scores, which is stacking.

A row's scores are those of the class prior, plus a non-negative weight times each term's.
"""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from bnens._core.data.encoding import Batch
from bnens._core.data.sampling import uniform_sample
from bnens._core.learners.boosting.loss import derivatives, log_loss

# The networks are scored out of fold in so many folds.
N_FOLDS = 5
# The weights have a Gaussian prior of this precision, which matters on few rows.
_PRECISION = 4.0
# A few weights need no more rows times classes than this.
_WEIGHED_SCORES = 500_000
# A term that must earn its place gains so many nats, which chance seldom does, or this share of a small loss.
_LEAST_NATS, _AMPLE_SHARE = 3.0, 0.15


def is_clear_gain(gain: float, loss: float) -> bool:
    return gain >= min(_LEAST_NATS, _AMPLE_SHARE * loss)


class Term(NamedTuple):
    """The `scores` (n_rows, width) of a part of some `family`, out of fold. Its weight's prior mean is `usual`."""

    family: str
    scores: np.ndarray
    usual: float


class Weigher:
    """Holds the `terms` so far, and their most probable `weights`, which the rows of `batch` decide."""

    def __init__(self, batch: Batch, prior_scores: np.ndarray) -> None:
        self._batch, self._prior_scores = batch, prior_scores
        self.shape = (len(batch), len(prior_scores))
        self.terms: list[Term] = []
        self.weights = np.zeros(0)

    def add(self, *terms: Term) -> None:
        self.terms += terms
        rows, usual = self._some(np.arange(len(self._batch))), np.array([term.usual for term in self.terms])
        self.weights, _ = self._fit(np.array([term.scores[rows] for term in self.terms]), usual, rows)

    def gain(self, scores: np.ndarray, rows: np.ndarray) -> tuple[float, float]:
        """By how many nats one more term would lower the loss of these rows, and that loss without it."""
        rows = self._some(rows)
        # The terms so far may be scaled together, with the new one or without.
        terms, usual = np.array([self.total(self.weights, rows), scores[rows]]), np.array([1.0, 0.0])
        loss, lower = (self._fit(terms[:size], usual[:size], rows)[1] for size in (1, 2))
        return loss - lower, loss

    def scores(self) -> np.ndarray:
        """Each row's scores (n_rows, width) under the terms so far."""
        return self._prior_scores + self.total(self.weights)

    def total(self, weights: np.ndarray, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        """The weighted sum of the terms, without the prior's scores."""
        nothing = np.zeros((len(self._batch.labels[rows]), self.shape[1]))
        return sum((weight * term.scores[rows] for weight, term in zip(weights, self.terms, strict=True)), nothing)

    def _some(self, rows: np.ndarray) -> np.ndarray:
        return rows[uniform_sample(len(rows), _WEIGHED_SCORES // self.shape[1], seed=0)]

    def _fit(self, terms: np.ndarray, usual: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, float]:
        """The most probable weights of `terms` (n_terms, len(rows), width), and the loss with its penalty there."""
        labels, row_weights = self._batch.labels[rows], self._batch.weights[rows]
        total = max(float(row_weights.sum()), 1.0)

        def objective(weights: np.ndarray) -> tuple[float, np.ndarray]:
            scores, excess = self._prior_scores + np.tensordot(weights, terms, axes=1), weights - usual
            residuals = derivatives(scores, labels, row_weights)[:, : scores.shape[1]]
            loss = log_loss(scores, labels, row_weights) + _PRECISION * (excess @ excess) / 2
            return loss / total, (_PRECISION * excess - np.tensordot(terms, residuals, axes=2)) / total

        found = minimize(objective, usual, jac=True, bounds=[(0, None)] * len(terms))
        return found.x, found.fun * total
