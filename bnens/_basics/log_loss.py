"""The log loss of an ensemble's normalized geometric mean, as bias + variance - diversity (Wood and others, 2023)."""

from typing import NamedTuple

import numpy as np
from scipy.special import log_softmax

# The least probability that a geometric mean reads from a member. A zero would veto a class, whatever the others say.
LEAST_PROBABILITY = 1e-15


class LogLossTerms(NamedTuple):
    """log_loss = bias + variance - diversity, in nats."""

    bias: float
    variance: float
    diversity: float
    log_loss: float


def split_log_loss(
    probabilities: np.ndarray,
    labels: np.ndarray,
    weights: np.ndarray | None = None,
    member_weights: np.ndarray | None = None,
    *,
    floor: float = LEAST_PROBABILITY,
) -> LogLossTerms:
    """Split the loss on some test rows of an ensemble that was fitted several times, to different training rows.

    With p one member's probabilities in one fit, c their normalized geometric mean over the fits, q that over the
    members of one fit, and means over the fits, the rows and the members::

        bias = mean(-log c(y))    variance = mean(KL(c, p))    diversity = mean(KL(q, p))    log_loss = mean(-log q(y))

    Parameters
    ----------
    probabilities : (n_fits, n_rows, n_members, n_classes). They are raised to at least `floor`, and normalized
    labels : (n_rows,), each row's class as a position; or (n_rows, n_classes), a distribution over the classes
    weights : (n_rows,), the rows' weights
    member_weights : (n_fits, n_members), each member's share of its fit's mean. Zero stands for an absent member
    """
    n_fits, _, n_members, n_classes = probabilities.shape
    truth = np.eye(n_classes)[labels] if np.ndim(labels) == 1 else labels
    shares = np.ones((n_fits, n_members)) if member_weights is None else member_weights
    shares = shares / shares.sum(axis=1, keepdims=True)
    of_member = shares.mean(axis=0)
    over_fits = shares / np.where(of_member > 0, n_fits * of_member, 1.0)

    logs = log_softmax(np.log(np.maximum(probabilities, floor)), axis=-1)
    centroids = log_softmax(np.einsum("fm,fnmk->nmk", over_fits, logs), axis=-1)
    ensembles = log_softmax(np.einsum("fm,fnmk->fnk", shares, logs), axis=-1)

    def mean_divergence(centers: np.ndarray) -> np.ndarray:
        divergences = (np.exp(centers) * (centers - logs)).sum(axis=-1)
        return np.maximum(np.einsum("fm,fnm->n", shares, divergences) / n_fits, 0.0)  # rounding can leave -1e-17

    of_rows = (
        -np.einsum("m,nmk,nk->n", of_member, centroids, truth),
        mean_divergence(centroids),
        mean_divergence(ensembles[:, :, None]),
        -(ensembles.mean(axis=0) * truth).sum(axis=1),
    )
    return LogLossTerms(*(float(np.average(term, weights=weights)) for term in of_rows))
