"""Breiman's margin, strength, correlation and bound on the error of a vote."""

import math
from typing import Any

import numpy as np

from bnens.diversity._predictions import EncodedPredictions, association, mean_of_pairs

_NO_RIVAL = -1


def _wrong_vote_shares(encoded: EncodedPredictions) -> np.ndarray:
    """The vote shares (n_rows, n_labels), with zero for each row's true class."""
    shares = encoded.vote_shares.copy()
    shares[np.arange(encoded.n_rows), encoded.truth] = 0
    return shares


def margin(y_true: Any, predictions: Any) -> np.ndarray:
    """For each row, the share of votes for its class minus the largest share for another: (n_rows,).

    Parameters
    ----------
    y_true : the labels, (n_rows,)
    predictions : each member's predicted labels, (n_rows, n_members)

    Returns
    -------
    ndarray, (n_rows,)
        From -1 to 1.
    """
    encoded = EncodedPredictions.of(y_true, predictions)
    return encoded.share_right - _wrong_vote_shares(encoded).max(axis=1)


def strength(y_true: Any, predictions: Any) -> float:
    """The mean margin.

    Parameters
    ----------
    y_true : the labels, (n_rows,)
    predictions : each member's predicted labels, (n_rows, n_members)

    Returns
    -------
    float
        From -1 to 1.
    """
    return float(margin(y_true, predictions).mean())


def margin_correlation(y_true: Any, predictions: Any, *, weighted: bool = False) -> float:
    """The correlation of two members' raw margins, averaged over pairs. Lower is more diverse.

    A raw margin is 1 for the true class, -1 for the wrong class that has the most votes on that row, and else 0.

    Parameters
    ----------
    y_true : the labels, (n_rows,)
    predictions : each member's predicted labels, (n_rows, n_members)
    weighted : bool, default=False
        Take Breiman's own mean: over all pairs, a member with itself included, weighted by their standard deviations.

    Returns
    -------
    float
        From -1 to 1.
    """
    encoded = EncodedPredictions.of(y_true, predictions)
    wrong_shares = _wrong_vote_shares(encoded)
    rivals = np.where(wrong_shares.any(axis=1), wrong_shares.argmax(axis=1), _NO_RIVAL)

    def raw_margins(rows: slice) -> np.ndarray:
        is_right = encoded.predicted[:, rows] == encoded.truth[rows]
        is_rival = encoded.predicted[:, rows] == rivals[rows]
        return is_right.astype(np.int8) - is_rival

    products = encoded.gram_matrix(raw_margins)
    sums = raw_margins(slice(None)).sum(axis=1, dtype=np.float64)
    # Both carry a factor of n_rows squared, which cancels.
    covariances = encoded.n_rows * products - np.outer(sums, sums)
    deviation_products = np.sqrt(np.outer(np.diag(covariances), np.diag(covariances)))
    if not weighted:
        squared_distances = np.add.outer(np.diag(products), np.diag(products)) - 2 * products
        return mean_of_pairs(association(covariances, deviation_products, squared_distances == 0))
    if not deviation_products.any():
        return 1.0
    return float(covariances.sum() / deviation_products.sum())


def breiman_bound(y_true: Any, predictions: Any, *, weighted: bool = False) -> float:
    """rho (1 - s^2) / s^2, from the margin correlation and the strength; infinite unless the strength is positive.

    Parameters
    ----------
    y_true : the labels, (n_rows,)
    predictions : each member's predicted labels, (n_rows, n_members)
    weighted : bool, default=False
        Only with it is the result sure to bound the vote's error for a small ensemble. Without, rho is Kuncheva's plain
        mean over pairs, which comes close for a large one.

    Returns
    -------
    float
        The bound on the error of the vote.
    """
    encoded = EncodedPredictions.of(y_true, predictions)
    mean_margin = strength(y_true, encoded)
    if mean_margin <= 0:
        return math.inf
    return margin_correlation(y_true, encoded, weighted=weighted) * (1 - mean_margin**2) / mean_margin**2
