"""Measures of how the members' answers differ: of two members, of all at once, of their vote, and all in one table.

Most look only at who is right on each row, and not at which wrong answer a member gives.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import entr

from bnens._basics.arguments import check_choice, check_number
from bnens.diversity._predictions import EncodedPredictions, association, mean_of_pairs, shared

_MEASURES = ("q_statistic", "correlation", "disagreement", "double_fault", "kappa")

_NO_RIVAL = -1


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
    $kuncheva_whitaker_2003

    Margineantu and Dietterich (1997). Pruning adaptive boosting. International Conference on Machine Learning.

    Examples
    --------
    $example_of_three_members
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

    $kuncheva_whitaker_2003

    Examples
    --------
    $example_of_three_members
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
    $kuncheva_whitaker_2003

    Examples
    --------
    $example_of_three_members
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
    $kuncheva_whitaker_2003

    Examples
    --------
    $example_of_three_members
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
    $example_of_three_members
    >>> round(diversity.double_fault(y, predictions), 2)
    0.08
    """
    return mean_of_pairs(pairwise_matrix(y_true, predictions, "double_fault"))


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

    $kuncheva_whitaker_2003

    Examples
    --------
    $example_of_three_members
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

    $kuncheva_whitaker_2003

    Examples
    --------
    $example_of_three_members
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
    $kuncheva_whitaker_2003

    Examples
    --------
    $example_of_three_members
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
    $example_of_three_members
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

    $kuncheva_whitaker_2003

    Examples
    --------
    $example_of_three_members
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
    $example_of_three_members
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
    $example_of_three_members
    >>> round(diversity.coincident_failure_diversity(y, predictions), 2)
    0.83
    """
    encoded = EncodedPredictions.of(y_true, predictions)
    has_failure = encoded.share_right < 1
    n_members = encoded.n_members
    if n_members == 1 or not has_failure.any():
        return 0.0
    return float(encoded.share_right[has_failure].mean() * n_members / (n_members - 1))


# Breiman's margin, strength, correlation and bound on the error of a vote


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
    $example_of_three_members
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
    $example_of_three_members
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
    $example_of_three_members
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


# Each measure, whether a higher or a lower value is more diverse, and what it means.
_SUMMARIZED: list[tuple[Callable[..., float], str, str]] = [
    (q_statistic, "lower", "association of two members' being right"),
    (correlation, "lower", "correlation of two members' being right"),
    (disagreement, "higher", "just one of two members is right"),
    (double_fault, "lower", "two members are both wrong"),
    (interrater_kappa, "lower", "agreement on who is right, beyond chance"),
    (oracle_entropy, "higher", "how evenly members split into right and wrong"),
    (vote_entropy, "higher", "entropy of the votes, in bits"),
    (kohavi_wolpert_variance, "higher", "variance of being right, within a row"),
    (difficulty, "lower", "variance of the share that is right, between rows"),
    (generalized_diversity, "higher", "a second member is right when one fails"),
    (coincident_failure_diversity, "higher", "failures are a member's own"),
    (margin_correlation, "lower", "correlation of two members' raw margins"),
    (strength, "neither", "mean margin of the vote; higher is more accurate"),
    (breiman_bound, "lower", "Breiman's bound on the vote's error"),
]


@shared
def summary(y_true: Any, predictions: Any) -> pd.DataFrame:
    """Every measure of how the members' answers differ, in one table.

    Parameters
    ----------
    $y_true
    $predictions

    Returns
    -------
    DataFrame
        A row for each measure, indexed by the name of its function, which gives its formula and range. The columns are
        its `value`; `more_diverse`, which is "higher", "lower" or "neither"; and its `meaning` in words.

    See Also
    --------
    structural_matrix : How the members' graphs differ.
    bnens.plots.plot_diversity : Pictures of how the members differ.

    References
    ----------
    $kuncheva_whitaker_2003

    Examples
    --------
    >>> import bnens
    >>> X = bnens.datasets.load_sample("wine")
    >>> y = X.pop("class")
    >>> model = bnens.SubspaceADEClassifier(5, random_state=0).fit(X[::2], y[::2])
    >>> predictions = bnens.members.member_predictions(model, X[1::2])
    >>> table = bnens.diversity.summary(y[1::2], predictions)
    >>> table[["value", "more_diverse"]].head(4).round(2)
                  value more_diverse
    measure
    q_statistic    0.51        lower
    correlation    0.25        lower
    disagreement   0.28       higher
    double_fault   0.10        lower
    """
    encoded = EncodedPredictions(y_true, predictions)
    rows = {}
    for measure, more_diverse, meaning in _SUMMARIZED:
        rows[measure.__name__] = (measure(y_true, encoded), more_diverse, meaning)
    table = pd.DataFrame.from_dict(rows, orient="index", columns=["value", "more_diverse", "meaning"])
    return table.rename_axis("measure")
