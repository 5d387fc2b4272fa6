"""Measures of two members at a time, from the rows where both (a), one (b, c) or neither (d) is right."""

from typing import Any

import numpy as np

from bnens._basics.arguments import check_choice
from bnens.diversity._docstrings import shared
from bnens.diversity._predictions import EncodedPredictions, association, mean_of_pairs

_MEASURES = ("q_statistic", "correlation", "disagreement", "double_fault", "kappa")


@shared
def pairwise_matrix(y_true: Any, predictions: Any, measure: str = "disagreement") -> np.ndarray:
    """A measure of diversity for every two members, to find those that repeat each other.

    Parameters
    ----------
    $y_true
    $predictions
    measure : {"q_statistic", "correlation", "disagreement", "double_fault", "kappa"}, default="disagreement"
        The first four are defined by the functions of those names. "kappa" is Cohen's agreement of the predicted labels
        themselves, as in a kappa-error diagram: (agreement - chance) / (1 - chance), where agreement is the share of
        rows with the same label, and chance is the share expected of independent members. It runs from -1 to 1, and
        lower is more diverse.

    Returns
    -------
    ndarray of shape (n_members, n_members)
        Symmetric. The diagonal compares a member with itself, so that of "double_fault" is each member's error.

    See Also
    --------
    bnens.plots.plot_diversity : Draws this matrix.
    structural_matrix : The distance between the members' graphs.

    References
    ----------
    Kuncheva and Whitaker (2003). Measures of diversity in classifier ensembles and their relationship with the
    ensemble accuracy. Machine Learning 51.

    Margineantu and Dietterich (1997). Pruning adaptive boosting. International Conference on Machine Learning.

    Examples
    --------
    >>> from bnens import diversity
    >>> y = ["a", "a", "b", "b"]
    >>> predictions = [["a", "a", "b"], ["a", "b", "a"], ["b", "b", "b"], ["a", "a", "b"]]  # 4 rows, 3 members
    >>> diversity.pairwise_matrix(y, predictions).tolist()
    [[0.0, 0.25, 0.5], [0.25, 0.0, 0.75], [0.5, 0.75, 0.0]]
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


@shared
def q_statistic(y_true: Any, predictions: Any) -> float:
    """The Q statistic of Yule, averaged over pairs of members. Lower is more diverse.

    Of two members, let a count the rows on which both are right, b and c those on which only the first or only the
    second is, and d those on which neither is. Then::

        Q = (a d - b c) / (a d + b c)

    Parameters
    ----------
    $y_true
    $predictions

    Returns
    -------
    float
        From -1 to 1. It is 0 for independent members, and negative if they tend to err on different rows.

    See Also
    --------
    pairwise_matrix : The value for each pair.

    References
    ----------
    Yule (1900). On the association of attributes in statistics. Philosophical Transactions of the Royal Society A 194.

    Kuncheva and Whitaker (2003). Measures of diversity in classifier ensembles and their relationship with the
    ensemble accuracy. Machine Learning 51.

    Examples
    --------
    >>> from bnens import diversity
    >>> y = ["a", "a", "b", "b"]
    >>> predictions = [["a", "a", "b"], ["a", "b", "a"], ["b", "b", "b"], ["a", "a", "b"]]  # 4 rows, 3 members
    >>> round(diversity.q_statistic(y, predictions), 2)
    -0.33
    """
    return mean_of_pairs(pairwise_matrix(y_true, predictions, "q_statistic"))


@shared
def correlation(y_true: Any, predictions: Any) -> float:
    """The correlation of being right, averaged over pairs of members. Lower is more diverse.

    Of two members, let a count the rows on which both are right, b and c those on which only the first or only the
    second is, and d those on which neither is. Then::

        rho = (a d - b c) / sqrt((a + b) (c + d) (a + c) (b + d))

    Parameters
    ----------
    $y_true
    $predictions

    Returns
    -------
    float
        From -1 to 1. It is 0 for independent members. For one pair it has the sign of Q, and is no larger in size.

    See Also
    --------
    pairwise_matrix : The value for each pair.
    margin_correlation : The correlation that enters Breiman's bound.

    References
    ----------
    Kuncheva and Whitaker (2003). Measures of diversity in classifier ensembles and their relationship with the
    ensemble accuracy. Machine Learning 51.

    Examples
    --------
    >>> from bnens import diversity
    >>> y = ["a", "a", "b", "b"]
    >>> predictions = [["a", "a", "b"], ["a", "b", "a"], ["b", "b", "b"], ["a", "a", "b"]]  # 4 rows, 3 members
    >>> round(diversity.correlation(y, predictions), 2)
    -0.11
    """
    return mean_of_pairs(pairwise_matrix(y_true, predictions, "correlation"))


@shared
def disagreement(y_true: Any, predictions: Any) -> float:
    """The share of rows on which just one of two members is right, averaged over pairs. Higher is more diverse.

    Of two members, let b and c count the rows on which only the first or only the second is right. Then::

        disagreement = (b + c) / n_rows

    Two members that give different wrong answers do not disagree in this sense.

    Parameters
    ----------
    $y_true
    $predictions

    Returns
    -------
    float
        From 0 to 1. It is 0 if the members are right on the same rows.

    See Also
    --------
    pairwise_matrix : The value for each pair.
    vote_entropy : Also counts the differences between wrong answers.

    References
    ----------
    Kuncheva and Whitaker (2003). Measures of diversity in classifier ensembles and their relationship with the
    ensemble accuracy. Machine Learning 51.

    Examples
    --------
    >>> from bnens import diversity
    >>> y = ["a", "a", "b", "b"]
    >>> predictions = [["a", "a", "b"], ["a", "b", "a"], ["b", "b", "b"], ["a", "a", "b"]]  # 4 rows, 3 members
    >>> round(diversity.disagreement(y, predictions), 2)
    0.5
    """
    return mean_of_pairs(pairwise_matrix(y_true, predictions, "disagreement"))


@shared
def double_fault(y_true: Any, predictions: Any) -> float:
    """The share of all rows on which two members are both wrong, averaged over pairs. Lower is more diverse.

    Of two members, let d count the rows on which neither is right. Then::

        double_fault = d / n_rows

    It also falls as the members get more accurate, so it does not measure diversity alone.

    Parameters
    ----------
    $y_true
    $predictions

    Returns
    -------
    float
        From 0 to 1. It is 0 if no two members err on the same row.

    See Also
    --------
    pairwise_matrix : The value for each pair.

    References
    ----------
    Giacinto and Roli (2001). Design of effective neural network ensembles for image classification purposes. Image and
    Vision Computing 19.

    Examples
    --------
    >>> from bnens import diversity
    >>> y = ["a", "a", "b", "b"]
    >>> predictions = [["a", "a", "b"], ["a", "b", "a"], ["b", "b", "b"], ["a", "a", "b"]]  # 4 rows, 3 members
    >>> round(diversity.double_fault(y, predictions), 2)
    0.08
    """
    return mean_of_pairs(pairwise_matrix(y_true, predictions, "double_fault"))
