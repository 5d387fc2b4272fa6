"""Measures of two members at a time, from the rows where both (a), one (b, c) or neither (d) is right."""

from typing import Any

import numpy as np

from bnens._basics.arguments import check_choice
from bnens.diversity._predictions import EncodedPredictions, association, mean_of_pairs

_MEASURES = ("q_statistic", "correlation", "disagreement", "double_fault", "kappa")


def pairwise_matrix(y_true: Any, predictions: Any, measure: str = "disagreement") -> np.ndarray:
    """A measure for every two members: (n_members, n_members).

    Parameters
    ----------
    y_true : the labels, (n_rows,)
    predictions : each member's predicted labels, (n_rows, n_members)
    measure : "q_statistic", "correlation", "disagreement", "double_fault" or "kappa", default="disagreement"
        "kappa" is Cohen's agreement of the predicted labels themselves, as in a kappa-error diagram.

    Returns
    -------
    ndarray, (n_members, n_members)
    """
    encoded = EncodedPredictions.of(y_true, predictions)
    measure = check_choice("measure", measure, _MEASURES)
    if measure == "kappa":
        return _cohen_kappa(encoded)
    a = encoded.both_right
    b = np.diag(a)[:, None] - a
    c = b.T
    d = encoded.n_rows - a - b - c
    if measure == "disagreement":
        return (b + c) / encoded.n_rows
    if measure == "double_fault":
        return d / encoded.n_rows
    are_identical = b + c == 0
    if measure == "q_statistic":
        return association(a * d - b * c, a * d + b * c, are_identical)
    return association(a * d - b * c, np.sqrt((a + b) * (c + d) * (a + c) * (b + d)), are_identical)


def _cohen_kappa(encoded: EncodedPredictions) -> np.ndarray:
    agreements = np.zeros((encoded.n_members, encoded.n_members))
    by_chance = np.zeros_like(agreements)
    for label in range(encoded.n_labels):
        both = encoded.both_predict(label)
        agreements += both
        by_chance += np.outer(np.diag(both), np.diag(both)) / encoded.n_rows
    return association(agreements - by_chance, encoded.n_rows - by_chance, agreements == encoded.n_rows)


def q_statistic(y_true: Any, predictions: Any) -> float:
    """Yule's Q, (ad - bc) / (ad + bc), averaged over pairs. Lower is more diverse.

    Parameters
    ----------
    y_true : the labels, (n_rows,)
    predictions : each member's predicted labels, (n_rows, n_members)

    Returns
    -------
    float
        From -1 to 1.
    """
    return mean_of_pairs(pairwise_matrix(y_true, predictions, "q_statistic"))


def correlation(y_true: Any, predictions: Any) -> float:
    """The correlation of being right, averaged over pairs. Lower is more diverse.

    Parameters
    ----------
    y_true : the labels, (n_rows,)
    predictions : each member's predicted labels, (n_rows, n_members)

    Returns
    -------
    float
        From -1 to 1.
    """
    return mean_of_pairs(pairwise_matrix(y_true, predictions, "correlation"))


def disagreement(y_true: Any, predictions: Any) -> float:
    """The share of rows on which just one of two members is right, averaged over pairs. Higher is more diverse.

    Parameters
    ----------
    y_true : the labels, (n_rows,)
    predictions : each member's predicted labels, (n_rows, n_members)

    Returns
    -------
    float
        From 0 to 1.
    """
    return mean_of_pairs(pairwise_matrix(y_true, predictions, "disagreement"))


def double_fault(y_true: Any, predictions: Any) -> float:
    """The share of all rows on which two members are both wrong, averaged over pairs. Lower is more diverse.

    Parameters
    ----------
    y_true : the labels, (n_rows,)
    predictions : each member's predicted labels, (n_rows, n_members)

    Returns
    -------
    float
        From 0 to 1.
    """
    return mean_of_pairs(pairwise_matrix(y_true, predictions, "double_fault"))
