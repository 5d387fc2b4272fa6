"""The stacked rule while it grows: which candidates would help it, and the weights of its members.

Its scores are log P(y) + sum over the members m of w_m e_m, where the *evidence* e_m is log P_m(y | x) - log P(y) on
held-out rows. The weights give the least log loss plus a ridge penalty. They may be negative: two members that share
a feature count it twice, and a third member over that feature takes the excess back.
"""

import numpy as np
from scipy.special import log_softmax

from bnens._core.learners.greedy.proposals import Residuals

# The loss has this much of half the squared weights. It spreads the weight over members that differ only in their cuts.
_RIDGE = 20.0
_MOST_HALVINGS = 20
_MOST_STEPS = 20
# Newton's method stops once a step gains less than this share of the loss.
_CONVERGED = 0.01


class Stack:
    """Holds the members' `evidence` (n_members, n_classes, n_rows), their `weights`, and the penalized `loss`."""

    def __init__(self, labels: np.ndarray, row_weights: np.ndarray, prior: np.ndarray) -> None:
        self._labels = labels
        self._row_weights = row_weights.astype(np.float32)
        self._truth = (labels == np.arange(len(prior))[:, None]) * self._row_weights
        self._log_prior = np.log(prior, dtype=np.float32)[:, None]
        self.evidence = np.zeros((0, *self._truth.shape), dtype=np.float32)
        self.weights = np.zeros(0)
        self.loss = self._loss(self.weights)

    def residuals(self) -> Residuals:
        probabilities = np.exp(self._logs(self.weights))
        expected = self._row_weights * probabilities
        return Residuals(self._truth - expected, expected * (1 - probabilities))

    def loss_on(self, row_weights: np.ndarray) -> float:
        """The log loss, with no penalty, of the same rows under other weights."""
        return float(-row_weights @ self._logs(self.weights)[self._labels, np.arange(len(self._labels))])

    def helpful(self, candidates: np.ndarray, most: int, least_gain: float) -> list[int]:
        """The positions of the best candidates in turn, each given those before, while they gain so many nats.

        A gain is that of a Newton step in which all the weights move, so it is for what a candidate alone can add.
        """
        n_members = len(self.weights)
        slopes, curvature = self._derivatives(np.concatenate([self.evidence, candidates]))
        chosen: list[int] = []
        for step in range(n_members + most):
            pivot = step
            if step >= n_members:
                gains = slopes**2 / (2 * np.maximum(curvature.diagonal(), _RIDGE))
                pivot = int(gains.argmax())
                if gains[pivot] <= least_gain:
                    break
                chosen.append(pivot - n_members)
            # Gaussian elimination leaves of the others what the pivot does not explain.
            shares = curvature[pivot] / curvature[pivot, pivot]
            slopes, curvature = slopes - shares * slopes[pivot], curvature - np.outer(shares, curvature[pivot])
        return chosen

    def add(self, evidence: np.ndarray) -> None:
        """Add members, and weigh all of them again by Newton's method."""
        self.evidence = np.concatenate([self.evidence, evidence])
        self.weights = np.append(self.weights, np.zeros(len(evidence)))
        for _ in range(_MOST_STEPS):
            slopes, curvature = self._derivatives(self.evidence)
            step, earlier = np.linalg.solve(curvature, slopes), self.loss
            for _ in range(_MOST_HALVINGS):
                if (tried := self._loss(self.weights + step)) <= earlier:
                    self.weights, self.loss = self.weights + step, tried
                    break
                step /= 2
            if earlier - self.loss < _CONVERGED * self.loss:
                break

    def _logs(self, weights: np.ndarray) -> np.ndarray:
        return log_softmax(self._log_prior + np.tensordot(weights.astype(np.float32), self.evidence, 1), axis=0)

    def _loss(self, weights: np.ndarray) -> float:
        return float(_RIDGE * weights @ weights / 2 - (self._truth * self._logs(weights)).sum(dtype=np.float64))

    def _derivatives(self, evidence: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The loss's negative gradient and its Hessian, for the members and then any candidates, at weight zero."""
        probabilities = np.exp(self._logs(self.weights))
        expected = self._row_weights * probabilities
        slopes = (evidence.reshape(len(evidence), -1) @ (self._truth - expected).ravel()).astype(np.float64)
        slopes[: len(self.weights)] -= _RIDGE * self.weights
        # The Hessian is the covariance of the evidence under each row's probabilities.
        centered = evidence - np.einsum("mkn,kn->mn", evidence, probabilities)[:, None]
        centered *= np.sqrt(expected)
        flat = centered.reshape(len(evidence), -1)
        return slopes, flat @ flat.T + _RIDGE * np.eye(len(evidence))
