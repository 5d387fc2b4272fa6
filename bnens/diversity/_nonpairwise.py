"""Measures of the whole ensemble at once. L is the number of members, and p the share of them right on a row."""

import math
from typing import Any

import numpy as np
from scipy.special import entr

from bnens._basics.arguments import check_number
from bnens.diversity._predictions import EncodedPredictions


def kohavi_wolpert_variance(y_true: Any, predictions: Any) -> float:
    """The mean of p (1 - p). Higher is more diverse.

    Parameters
    ----------
    y_true : the labels, (n_rows,)
    predictions : each member's predicted labels, (n_rows, n_members)

    Returns
    -------
    float
        From 0 to 1/4. Here p is the share of the members that are right on a row.
    """
    share_right = EncodedPredictions.of(y_true, predictions).share_right
    return float((share_right * (1 - share_right)).mean())


def interrater_kappa(y_true: Any, predictions: Any) -> float:
    """Fleiss's agreement on who is right, corrected for chance. Lower is more diverse.

    Parameters
    ----------
    y_true : the labels, (n_rows,)
    predictions : each member's predicted labels, (n_rows, n_members)

    Returns
    -------
    float
        At most 1.
    """
    encoded = EncodedPredictions.of(y_true, predictions)
    variance = kohavi_wolpert_variance(y_true, encoded)
    if variance == 0:
        return 1.0
    accuracy = encoded.share_right.mean()
    n_members = encoded.n_members
    return float(1 - n_members * variance / ((n_members - 1) * accuracy * (1 - accuracy)))


def oracle_entropy(y_true: Any, predictions: Any) -> float:
    """The mean size of the smaller group, right or wrong, over floor(L / 2). Higher is more diverse.

    Parameters
    ----------
    y_true : the labels, (n_rows,)
    predictions : each member's predicted labels, (n_rows, n_members)

    Returns
    -------
    float
        From 0 to 1. Here L is the number of members.
    """
    encoded = EncodedPredictions.of(y_true, predictions)
    minority_sizes = np.minimum(encoded.share_right, 1 - encoded.share_right) * encoded.n_members
    return float(minority_sizes.mean() / max(encoded.n_members // 2, 1))


def vote_entropy(y_true: Any, predictions: Any, *, base: float = 2) -> float:
    """The mean entropy of the members' votes over the labels. Higher is more diverse.

    Parameters
    ----------
    y_true : the labels, (n_rows,)
    predictions : each member's predicted labels, (n_rows, n_members)
    base : float, default=2
        Of the logarithm; 2 gives bits.

    Returns
    -------
    float
        Zero if the members always agree.
    """
    vote_shares = EncodedPredictions.of(y_true, predictions).vote_shares
    nats = entr(vote_shares).sum(axis=1).mean()
    return float(nats / math.log(check_number("base", base, 1)))


def difficulty(y_true: Any, predictions: Any) -> float:
    """Hansen and Salamon's theta, the variance of p over the rows. Lower is more diverse.

    Parameters
    ----------
    y_true : the labels, (n_rows,)
    predictions : each member's predicted labels, (n_rows, n_members)

    Returns
    -------
    float
        From 0 to 1/4. Here p is the share of the members that are right on a row.
    """
    return float(EncodedPredictions.of(y_true, predictions).share_right.var())


def generalized_diversity(y_true: Any, predictions: Any) -> float:
    """1 - P(two members both fail) / P(one fails). Higher is more diverse.

    Parameters
    ----------
    y_true : the labels, (n_rows,)
    predictions : each member's predicted labels, (n_rows, n_members)

    Returns
    -------
    float
        From 0 to 1.
    """
    encoded = EncodedPredictions.of(y_true, predictions)
    share_wrong = 1 - encoded.share_right
    n_members = encoded.n_members
    if n_members == 1 or not share_wrong.any():
        return 0.0
    both_fail = (share_wrong * (share_wrong * n_members - 1)).mean() / (n_members - 1)
    return float(1 - both_fail / share_wrong.mean())


def coincident_failure_diversity(y_true: Any, predictions: Any) -> float:
    """On the rows where some member fails, the mean share of the others that are right. Higher is more diverse.

    Parameters
    ----------
    y_true : the labels, (n_rows,)
    predictions : each member's predicted labels, (n_rows, n_members)

    Returns
    -------
    float
        From 0 to 1.
    """
    encoded = EncodedPredictions.of(y_true, predictions)
    has_failure = encoded.share_right < 1
    n_members = encoded.n_members
    if n_members == 1 or not has_failure.any():
        return 0.0
    return float(encoded.share_right[has_failure].mean() * n_members / (n_members - 1))
