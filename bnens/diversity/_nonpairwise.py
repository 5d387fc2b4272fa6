"""Measures of the whole ensemble at once. L is the number of members, and p the share of them right on a row."""

import math
from typing import Any

import numpy as np
from scipy.special import entr

from bnens._basics.arguments import check_number
from bnens.diversity._docstrings import shared
from bnens.diversity._predictions import EncodedPredictions


@shared
def kohavi_wolpert_variance(y_true: Any, predictions: Any) -> float:
    """The variance of being right within a row, averaged over the rows. Higher is more diverse.

    With p the share of the members that are right on a row::

        KW = mean(p (1 - p))

    For L members it equals (L - 1) / (2 L) times `disagreement`.

    Parameters
    ----------
    $y_true
    $predictions

    Returns
    -------
    float
        From 0 to 1/4. It is 0 if the members are right on the same rows.

    References
    ----------
    Kohavi and Wolpert (1996). Bias plus variance decomposition for zero-one loss functions. International Conference
    on Machine Learning.

    Kuncheva and Whitaker (2003). Measures of diversity in classifier ensembles and their relationship with the
    ensemble accuracy. Machine Learning 51.

    Examples
    --------
    >>> from bnens import diversity
    >>> y = ["a", "a", "b", "b"]
    >>> predictions = [["a", "a", "b"], ["a", "b", "a"], ["b", "b", "b"], ["a", "a", "b"]]  # 4 rows, 3 members
    >>> round(diversity.kohavi_wolpert_variance(y, predictions), 2)
    0.17
    """
    share_right = EncodedPredictions.of(y_true, predictions).share_right
    return float((share_right * (1 - share_right)).mean())


@shared
def interrater_kappa(y_true: Any, predictions: Any) -> float:
    """The members' agreement on being right, corrected for chance: Fleiss's kappa. Lower is more diverse.

    With L members, p the share of them that are right on a row, and m the mean of p, which is their mean accuracy::

        kappa = 1 - L mean(p (1 - p)) / ((L - 1) m (1 - m))

    Parameters
    ----------
    $y_true
    $predictions

    Returns
    -------
    float
        From -1 / (L - 1) to 1. It is 1 if the members are right on the same rows, and 0 if they agree as by chance.

    See Also
    --------
    pairwise_matrix : Its "kappa" is Cohen's, of two members' predicted labels.

    References
    ----------
    Fleiss (1971). Measuring nominal scale agreement among many raters. Psychological Bulletin 76.

    Kuncheva and Whitaker (2003). Measures of diversity in classifier ensembles and their relationship with the
    ensemble accuracy. Machine Learning 51.

    Examples
    --------
    >>> from bnens import diversity
    >>> y = ["a", "a", "b", "b"]
    >>> predictions = [["a", "a", "b"], ["a", "b", "a"], ["b", "b", "b"], ["a", "a", "b"]]  # 4 rows, 3 members
    >>> round(diversity.interrater_kappa(y, predictions), 3)
    -0.125
    """
    encoded = EncodedPredictions.of(y_true, predictions)
    variance = kohavi_wolpert_variance(y_true, encoded)
    if variance == 0:
        return 1.0
    accuracy = encoded.share_right.mean()
    n_members = encoded.n_members
    return float(1 - n_members * variance / ((n_members - 1) * accuracy * (1 - accuracy)))


@shared
def oracle_entropy(y_true: Any, predictions: Any) -> float:
    """How evenly the members split into right and wrong: the entropy measure E. Higher is more diverse.

    With L members, of which r are right on a row::

        E = mean(min(r, L - r)) / floor(L / 2)

    Despite its name it has no logarithm.

    Parameters
    ----------
    $y_true
    $predictions

    Returns
    -------
    float
        From 0, if the members are right on the same rows, to 1, if every row splits them as evenly as it can.

    See Also
    --------
    vote_entropy : Shannon's entropy of the votes.

    References
    ----------
    Kuncheva and Whitaker (2003). Measures of diversity in classifier ensembles and their relationship with the
    ensemble accuracy. Machine Learning 51.

    Examples
    --------
    >>> from bnens import diversity
    >>> y = ["a", "a", "b", "b"]
    >>> predictions = [["a", "a", "b"], ["a", "b", "a"], ["b", "b", "b"], ["a", "a", "b"]]  # 4 rows, 3 members
    >>> diversity.oracle_entropy(y, predictions)
    0.75
    """
    encoded = EncodedPredictions.of(y_true, predictions)
    minority_sizes = np.minimum(encoded.share_right, 1 - encoded.share_right) * encoded.n_members
    return float(minority_sizes.mean() / max(encoded.n_members // 2, 1))


@shared
def vote_entropy(y_true: Any, predictions: Any, *, base: float = 2) -> float:
    """The entropy of the members' votes over the labels, averaged over the rows. Higher is more diverse.

    With v the share of the members that vote for a label on a row, and the sum taken over the labels::

        H = mean(-sum(v log(v)))

    It does not depend on which label is the true one.

    Parameters
    ----------
    $y_true
    $predictions
    $base

    Returns
    -------
    float
        From 0, if the members always agree, to the logarithm of the number of labels or of members, whichever is less.

    References
    ----------
    Cunningham and Carney (2000). Diversity versus quality in classification ensembles based on feature selection.
    European Conference on Machine Learning.

    Examples
    --------
    >>> from bnens import diversity
    >>> y = ["a", "a", "b", "b"]
    >>> predictions = [["a", "a", "b"], ["a", "b", "a"], ["b", "b", "b"], ["a", "a", "b"]]  # 4 rows, 3 members
    >>> round(diversity.vote_entropy(y, predictions), 2)
    0.69
    """
    vote_shares = EncodedPredictions.of(y_true, predictions).vote_shares
    nats = entr(vote_shares).sum(axis=1).mean()
    return float(nats / math.log(check_number("base", base, 1)))


@shared
def difficulty(y_true: Any, predictions: Any) -> float:
    """How much the rows differ in difficulty: Hansen and Salamon's theta. Lower is more diverse.

    With p the share of the members that are right on a row, and the variance taken over the rows::

        theta = variance(p)

    Members that are alike find the same rows hard. Seven members of accuracy 0.6 have 0.034 if they are independent,
    and 0.24 if they are identical.

    Parameters
    ----------
    $y_true
    $predictions

    Returns
    -------
    float
        From 0 to 1/4.

    See Also
    --------
    bnens.plots.plot_diversity : With `kind="difficulty"` it draws how many members are right on each row.

    References
    ----------
    Hansen and Salamon (1990). Neural network ensembles. IEEE Transactions on Pattern Analysis and Machine
    Intelligence 12.

    Kuncheva and Whitaker (2003). Measures of diversity in classifier ensembles and their relationship with the
    ensemble accuracy. Machine Learning 51.

    Examples
    --------
    >>> from bnens import diversity
    >>> y = ["a", "a", "b", "b"]
    >>> predictions = [["a", "a", "b"], ["a", "b", "a"], ["b", "b", "b"], ["a", "a", "b"]]  # 4 rows, 3 members
    >>> round(diversity.difficulty(y, predictions), 3)
    0.056
    """
    return float(EncodedPredictions.of(y_true, predictions).share_right.var())


@shared
def generalized_diversity(y_true: Any, predictions: Any) -> float:
    """The chance that a second member is right when one member fails. Higher is more diverse.

    For a row and two different members, all picked at random::

        GD = 1 - P(both members fail) / P(the first fails)

    Parameters
    ----------
    $y_true
    $predictions

    Returns
    -------
    float
        From 0, if the members always fail together or never fail, to 1, if no two fail on the same row.

    References
    ----------
    Partridge and Krzanowski (1997). Software diversity: practical statistics for its measurement and exploitation.
    Information and Software Technology 39.

    Examples
    --------
    >>> from bnens import diversity
    >>> y = ["a", "a", "b", "b"]
    >>> predictions = [["a", "a", "b"], ["a", "b", "a"], ["b", "b", "b"], ["a", "a", "b"]]  # 4 rows, 3 members
    >>> round(diversity.generalized_diversity(y, predictions), 2)
    0.75
    """
    encoded = EncodedPredictions.of(y_true, predictions)
    share_wrong = 1 - encoded.share_right
    n_members = encoded.n_members
    if n_members == 1 or not share_wrong.any():
        return 0.0
    both_fail = (share_wrong * (share_wrong * n_members - 1)).mean() / (n_members - 1)
    return float(1 - both_fail / share_wrong.mean())


@shared
def coincident_failure_diversity(y_true: Any, predictions: Any) -> float:
    """On the rows where some member fails, the mean share of the others that are right. Higher is more diverse.

    With L members, of which f fail on a row, and the mean taken over the rows where f is at least 1::

        CFD = mean((L - f) / (L - 1))

    Parameters
    ----------
    $y_true
    $predictions

    Returns
    -------
    float
        From 0, if the members always fail together or never fail, to 1, if no two fail on the same row.

    References
    ----------
    Partridge and Krzanowski (1997). Software diversity: practical statistics for its measurement and exploitation.
    Information and Software Technology 39.

    Examples
    --------
    >>> from bnens import diversity
    >>> y = ["a", "a", "b", "b"]
    >>> predictions = [["a", "a", "b"], ["a", "b", "a"], ["b", "b", "b"], ["a", "a", "b"]]  # 4 rows, 3 members
    >>> round(diversity.coincident_failure_diversity(y, predictions), 2)
    0.83
    """
    encoded = EncodedPredictions.of(y_true, predictions)
    has_failure = encoded.share_right < 1
    n_members = encoded.n_members
    if n_members == 1 or not has_failure.any():
        return 0.0
    return float(encoded.share_right[has_failure].mean() * n_members / (n_members - 1))
