"""Breiman's margin, strength, correlation and bound on the error of a vote."""

import math
from typing import Any

import numpy as np

from bnens.diversity._predictions import EncodedPredictions, association, mean_of_pairs, shared

_NO_RIVAL = -1


@shared
def margin(y_true: Any, predictions: Any) -> np.ndarray:
    """How clearly the members' vote is right on each row.

    With v the share of the members that vote for a class::

        margin = v(the true class) - the largest v(another class)

    It measures the accuracy of the vote, not diversity.

    Parameters
    ----------
    $y_true
    $predictions

    Returns
    -------
    ndarray of shape (n_rows,)
        From -1 to 1. It is positive where the vote is right, and 0 where the true class ties for the most votes.

    See Also
    --------
    strength : The mean margin.

    References
    ----------
    Breiman (2001). Random forests. Machine Learning 45.

    Examples
    --------
    >>> from bnens import diversity
    >>> y = ["a", "a", "b", "b"]
    >>> predictions = [["a", "a", "b"], ["a", "b", "a"], ["b", "b", "b"], ["a", "a", "b"]]  # 4 rows, 3 members
    >>> diversity.margin(y, predictions).round(2).tolist()
    [0.33, 0.33, 1.0, -0.33]
    """
    encoded = EncodedPredictions.of(y_true, predictions)
    return encoded.share_right - _wrong_vote_shares(encoded).max(axis=1)


@shared
def strength(y_true: Any, predictions: Any) -> float:
    """The mean margin of the members' vote. Higher is more accurate, and neither more nor less diverse.

    With the `margin` of each row::

        s = mean(margin)

    Parameters
    ----------
    $y_true
    $predictions

    Returns
    -------
    float
        From -1 to 1. It is 1 if every member is right on every row.

    See Also
    --------
    breiman_bound : The bound on the vote's error that the strength and the correlation give.

    References
    ----------
    Breiman (2001). Random forests. Machine Learning 45.

    Examples
    --------
    >>> from bnens import diversity
    >>> y = ["a", "a", "b", "b"]
    >>> predictions = [["a", "a", "b"], ["a", "b", "a"], ["b", "b", "b"], ["a", "a", "b"]]  # 4 rows, 3 members
    >>> round(diversity.strength(y, predictions), 2)
    0.33
    """
    return float(margin(y_true, predictions).mean())


@shared
def margin_correlation(y_true: Any, predictions: Any, *, weighted: bool = False) -> float:
    """The correlation of two members' raw margins, averaged over pairs. Lower is more diverse.

    A member's raw margin on a row is 1 if it answers the true class, -1 if it answers the wrong class that has the most
    votes on that row, and else 0. With r and t the raw margins of two members over the rows::

        rho = mean(cov(r, t) / (sd(r) sd(t)))        by default
        rho = sum(cov(r, t)) / sum(sd(r) sd(t))      if weighted

    Parameters
    ----------
    $y_true
    $predictions
    weighted : bool, default=False
        Take Breiman's own mean: over all pairs, a member with itself included, weighted by their standard deviations.

    Returns
    -------
    float
        From -1 to 1, or from 0 to 1 if `weighted`.

    See Also
    --------
    correlation : The correlation of being right, which is the same for two classes unless `weighted`.

    References
    ----------
    Breiman (2001). Random forests. Machine Learning 45.

    Examples
    --------
    >>> from bnens import diversity
    >>> y = ["a", "a", "b", "b"]
    >>> predictions = [["a", "a", "b"], ["a", "b", "a"], ["b", "b", "b"], ["a", "a", "b"]]  # 4 rows, 3 members
    >>> round(diversity.margin_correlation(y, predictions), 2)
    -0.11
    >>> round(diversity.margin_correlation(y, predictions, weighted=True), 2)
    0.27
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


@shared
def breiman_bound(y_true: Any, predictions: Any, *, weighted: bool = False) -> float:
    """An upper bound on the error of the members' vote, from their strength and correlation. Lower is better.

    With rho the `margin_correlation` and s the `strength`::

        bound = rho (1 - s^2) / s^2

    At a given strength, a lower bound means more diverse members. The bound is usually loose.

    Parameters
    ----------
    $y_true
    $predictions
    weighted : bool, default=False
        Only with it is the result sure to bound the vote's error for a small ensemble. Without, rho is Kuncheva's plain
        mean over pairs, which comes close for a large one.

    Returns
    -------
    float
        From 0 up, and infinite unless the strength is positive. Above 1 it says nothing. Without `weighted` it is
        negative if rho is.

    References
    ----------
    Breiman (2001). Random forests. Machine Learning 45.

    Examples
    --------
    Each of three members errs on a different one of ten rows, so the vote never errs.

    >>> from bnens import diversity
    >>> y = list("aaaaabbbbb")
    >>> predictions = list(zip("baaaabbbbb", "abaaabbbbb", "aaaaabbbba"))
    >>> round(diversity.breiman_bound(y, predictions, weighted=True), 2)
    0.15
    """
    encoded = EncodedPredictions.of(y_true, predictions)
    mean_margin = strength(y_true, encoded)
    if mean_margin <= 0:
        return math.inf
    return margin_correlation(y_true, encoded, weighted=weighted) * (1 - mean_margin**2) / mean_margin**2


def _wrong_vote_shares(encoded: EncodedPredictions) -> np.ndarray:
    """The vote shares (n_rows, n_labels), with zero for each row's true class."""
    shares = encoded.vote_shares.copy()
    shares[np.arange(encoded.n_rows), encoded.truth] = 0
    return shares
