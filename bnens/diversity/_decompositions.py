"""An ensemble's loss split into terms, and its information about the class split by order of interaction.

A split of a loss gives the whole first, and then its parts, as means over the rows.
"""

import math
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bnens._basics.arguments import check_choice, check_integer, check_number
from bnens._basics.entropy import table_entropy
from bnens._basics.labels import as_column, class_positions, factorize, plain, sorted_labels
from bnens._basics.log_loss import split_log_loss
from bnens._core.learners.selection import CRITERIA, most_informative_members
from bnens.diversity._predictions import EncodedPredictions, shared
from bnens.exceptions import DataError, ParameterError

_MOST_SUBSETS = 200_000


class BreimanDecomposition(NamedTuple):
    """error = bayes_error + bias + spread."""

    error: float
    bayes_error: float
    bias: float
    spread: float


class KohaviWolpertDecomposition(NamedTuple):
    """error = bias + variance + noise, where the bias is the squared one."""

    error: float
    bias: float
    variance: float
    noise: float


class AmbiguityDecomposition(NamedTuple):
    """ensemble_loss = member_loss - ambiguity."""

    ensemble_loss: float
    member_loss: float
    ambiguity: float


class BiasVarianceCovariance(NamedTuple):
    """error = bias + variance + covariance. The bias is squared, and the others carry 1/M and 1 - 1/M."""

    error: float
    bias: float
    variance: float
    covariance: float


@shared
def breiman_decomposition(true: Any, guessed: Any) -> BreimanDecomposition:
    """Split the error of a member drawn at random into the Bayes error, bias and spread.

    It needs the true class probabilities, so it serves simulations. With t the true probability of a class, g its share
    of the votes, and sums taken over the classes::

        error       = 1 - sum(t g) = bayes_error + bias + spread
        bayes_error = 1 - max(t)
        bias        = (max(t) - t) g, of the most voted class
        spread      = sum((max(t) - t) g), over the other classes

    Each lies between 0 and 1. The spread is the loss from members that leave the majority, and is 0 if all agree.

    Parameters
    ----------
    $true
    $guessed

    Returns
    -------
    BreimanDecomposition
        A named tuple of the floats `error`, `bayes_error`, `bias` and `spread`, each a mean over the rows.

    See Also
    --------
    kohavi_wolpert_decomposition : Another split of the same error.

    References
    ----------
    Breiman (2000). Randomizing outputs to increase prediction accuracy. Machine Learning 40.

    Examples
    --------
    >>> from bnens import diversity
    >>> parts = diversity.breiman_decomposition([0.3, 0.1, 0.2, 0.4], [0.2, 0.1, 0.4, 0.3])
    >>> {name: round(value, 2) for name, value in parts._asdict().items()}
    {'error': 0.73, 'bayes_error': 0.6, 'bias': 0.08, 'spread': 0.05}
    """
    true, guessed = _check_distributions(true, guessed)
    regret = (true.max(axis=1, keepdims=True) - true) * guessed
    bias = regret[np.arange(len(true)), guessed.argmax(axis=1)]
    return BreimanDecomposition(
        error=float(np.mean(1 - (true * guessed).sum(axis=1))),
        bayes_error=float(np.mean(1 - true.max(axis=1))),
        bias=float(bias.mean()),
        spread=float(np.mean(regret.sum(axis=1) - bias)),
    )


@shared
def kohavi_wolpert_decomposition(true: Any, guessed: Any) -> KohaviWolpertDecomposition:
    """Split the error of a member drawn at random into squared bias, variance and noise.

    It needs the true class probabilities, so it serves simulations. With t the true probability of a class, g its share
    of the votes, and sums taken over the classes::

        error    = 1 - sum(t g) = bias + variance + noise
        bias     = sum((t - g)^2) / 2
        variance = (1 - sum(g^2)) / 2
        noise    = (1 - sum(t^2)) / 2

    The variance runs from 0, if all members agree, to under 1/2. Higher is more diverse.

    Parameters
    ----------
    $true
    $guessed

    Returns
    -------
    KohaviWolpertDecomposition
        A named tuple of the floats `error`, `bias`, `variance` and `noise`, each a mean over the rows.

    See Also
    --------
    breiman_decomposition : Another split of the same error.

    References
    ----------
    Kohavi and Wolpert (1996). Bias plus variance decomposition for zero-one loss functions. International Conference
    on Machine Learning.

    Examples
    --------
    >>> from bnens import diversity
    >>> parts = diversity.kohavi_wolpert_decomposition([0.3, 0.1, 0.2, 0.4], [0.2, 0.1, 0.4, 0.3])
    >>> {name: round(value, 2) for name, value in parts._asdict().items()}
    {'error': 0.73, 'bias': 0.03, 'variance': 0.35, 'noise': 0.35}
    """
    true, guessed = _check_distributions(true, guessed)
    return KohaviWolpertDecomposition(
        error=_mean_of_class_sums(true * (1 - guessed)),
        bias=_mean_of_class_sums((true - guessed) ** 2 / 2),
        variance=_mean_of_class_sums(guessed * (1 - guessed) / 2),
        noise=_mean_of_class_sums(true * (1 - true) / 2),
    )


@shared
def ambiguity_decomposition(y_true: Any, outputs: Any, *, classes: Any = None) -> AmbiguityDecomposition:
    """Split the squared error of the members' mean into their own error, less their spread around that mean.

    With f a member's output, m the members' mean output, and means taken over the members and the rows::

        mean((m - y)^2) = mean((f - y)^2) - mean((f - m)^2)
        ensemble_loss   = member_loss     - ambiguity

    The ambiguity is what averaging gains. It runs from 0, for identical members, to `member_loss`, and higher is more
    diverse.

    Parameters
    ----------
    y_true : array-like of shape (n_rows,)
        The true numbers, or the true labels if `outputs` holds class probabilities.
    outputs : array-like of shape (n_rows, n_members) or (n_rows, n_members, n_classes)
        Numbers, or class probabilities as `bnens.members.member_probabilities` gives them. The squared error of
        probabilities is summed over the classes, which gives the Brier score.
    $classes

    Returns
    -------
    AmbiguityDecomposition
        A named tuple of the floats `ensemble_loss`, `member_loss` and `ambiguity`.

    See Also
    --------
    log_loss_decomposition : The same for log loss.
    bias_variance_covariance : A split of the same error over several training runs.

    References
    ----------
    Krogh and Vedelsby (1995). Neural network ensembles, cross validation, and active learning. Advances in Neural
    Information Processing Systems 7.

    Examples
    --------
    >>> from bnens import diversity
    >>> diversity.ambiguity_decomposition([1.0, 2.0], [[0.0, 2.0], [2.0, 4.0]])
    AmbiguityDecomposition(ensemble_loss=0.5, member_loss=1.5, ambiguity=1.0)
    """
    targets, outputs = _targets_and_outputs(y_true, outputs, classes)
    targets = targets[:, None]
    mean = outputs.mean(axis=1, keepdims=True)
    return AmbiguityDecomposition(
        ensemble_loss=_mean_of_class_sums((mean - targets) ** 2),
        member_loss=_mean_of_class_sums((outputs - targets) ** 2),
        ambiguity=_mean_of_class_sums((outputs - mean) ** 2),
    )


@shared
def bias_variance_covariance(y_true: Any, outputs: Any, *, classes: Any = None) -> BiasVarianceCovariance:
    """Split the squared error of the members' mean, over several training runs, into bias, variance and covariance.

    With M members, and variances and covariances of their outputs taken over the runs::

        error      = bias + variance + covariance
        bias       = (the mean output over runs and members - y)^2
        variance   = (1 / M) (the mean variance of a member)
        covariance = (1 - 1 / M) (the mean covariance of two members)

    The covariance runs from -variance to (M - 1) variance, and lower is more diverse.

    Parameters
    ----------
    y_true : array-like of shape (n_rows,)
        The true numbers, or the true labels if `outputs` holds class probabilities.
    outputs : array-like of shape (n_runs, n_rows, n_members) or (n_runs, n_rows, n_members, n_classes)
        Numbers or class probabilities, for the same rows from each run's ensemble. Terms are summed over the classes.
    $classes

    Returns
    -------
    BiasVarianceCovariance
        A named tuple of the floats `error`, `bias`, `variance` and `covariance`, each a mean over the rows.

    See Also
    --------
    ambiguity_decomposition : A split that needs only one fitted ensemble.

    References
    ----------
    Ueda and Nakano (1996). Generalization error of ensemble estimators. International Conference on Neural Networks.

    Examples
    --------
    Two members move in opposite directions from run to run, so their covariance cancels their variance.

    >>> from bnens import diversity
    >>> outputs = [[[1.0, 3.0]], [[3.0, 1.0]]]  # 2 runs, 1 row, 2 members
    >>> diversity.bias_variance_covariance([1.0], outputs)
    BiasVarianceCovariance(error=1.0, bias=1.0, variance=0.5, covariance=-0.5)
    """
    targets, outputs = _targets_and_outputs(y_true, outputs, classes, has_runs=True)
    n_members = outputs.shape[2]
    deviations = outputs - outputs.mean(axis=0)
    sum_of_squares = (deviations**2).sum(axis=2)
    square_of_sum = deviations.sum(axis=2) ** 2
    return BiasVarianceCovariance(
        error=_mean_of_class_sums((outputs.mean(axis=2) - targets) ** 2),
        bias=_mean_of_class_sums((outputs.mean(axis=(0, 2)) - targets) ** 2),
        variance=_mean_of_class_sums(sum_of_squares / n_members**2),
        covariance=_mean_of_class_sums((square_of_sum - sum_of_squares) / n_members**2),
    )


@shared
def log_loss_decomposition(
    y_true: Any, probabilities: Any, *, classes: Any = None, clip: float = 1e-15
) -> AmbiguityDecomposition:
    """Split the log loss of the members' normalized geometric mean into their own loss, less their spread around it.

    With p a member's probabilities, q their normalized geometric mean, and means over the members and the rows::

        mean(-log q(y)) = mean(-log p(y)) - mean(KL(q, p))
        ensemble_loss   = member_loss     - ambiguity

    KL(q, p) is the Kullback-Leibler divergence, sum(q log(q / p)). The ambiguity runs from 0, for identical members,
    to `member_loss`, and higher is more diverse. An ensemble that takes the arithmetic mean has another loss.

    Parameters
    ----------
    $y_true
    probabilities : array-like of shape (n_rows, n_members, n_classes)
        Each member's class probabilities, as `bnens.members.member_probabilities` gives them.
    $classes
    clip : float, default=1e-15
        Probabilities are raised to at least this.

    Returns
    -------
    AmbiguityDecomposition
        A named tuple of the floats `ensemble_loss`, `member_loss` and `ambiguity`, in nats.

    See Also
    --------
    ambiguity_decomposition : The same for squared error and the arithmetic mean.

    References
    ----------
    Wood, Mu, Webb, Reeve, Luján and Brown (2023). A unified theory of diversity in ensemble learning. Journal of
    Machine Learning Research 24.

    Examples
    --------
    >>> from bnens import diversity
    >>> probabilities = [[[0.9, 0.1], [0.5, 0.5]], [[0.2, 0.8], [0.6, 0.4]]]  # 2 rows, 2 members, 2 classes
    >>> parts = diversity.log_loss_decomposition(["a", "b"], probabilities)
    >>> {name: round(value, 2) for name, value in parts._asdict().items()}
    {'ensemble_loss': 0.38, 'member_loss': 0.48, 'ambiguity': 0.1}
    """
    if np.ndim(probabilities) != 3:
        raise DataError(f"probabilities must be (n_rows, n_members, n_classes), not {np.shape(probabilities)}.")
    targets, probabilities = _targets_and_outputs(y_true, probabilities, classes)
    # With one fit there is no variance, and the bias is the members' own loss.
    terms = split_log_loss(probabilities[None], targets, floor=check_number("clip", clip, 0, 1))
    return AmbiguityDecomposition(ensemble_loss=terms.log_loss, member_loss=terms.bias, ambiguity=terms.diversity)


def tumer_ghosh_factor(n_members: int, correlation: float) -> float:
    """The share of one member's added error that the mean of several unbiased members keeps.

    The added error is that above the Bayes error. With M members whose errors have the mean correlation delta::

        factor = (1 + (M - 1) delta) / M

    Parameters
    ----------
    n_members : int
        M, the number of members.
    correlation : float
        The mean correlation delta of two members' errors, from -1 to 1. Real members have at least -1 / (M - 1).

    Returns
    -------
    float
        It is 1 for identical members, 1 / M for independent ones, and 0 at the least real correlation. Lower is more
        diverse.

    References
    ----------
    Tumer and Ghosh (1999). Linear and order statistics combiners for pattern classification. In Sharkey (editor),
    Combining Artificial Neural Nets. Springer.

    Examples
    --------
    >>> from bnens import diversity
    >>> diversity.tumer_ghosh_factor(10, 0.0)
    0.1
    >>> diversity.tumer_ghosh_factor(10, 0.5)
    0.55
    """
    n_members = check_integer("n_members", n_members, 1)
    correlation = check_number("correlation", correlation, -1, 1, closed=True)
    return (1 + (n_members - 1) * correlation) / n_members


def _check_distributions(true: Any, guessed: Any) -> tuple[np.ndarray, np.ndarray]:
    true = np.atleast_2d(np.asarray(true, dtype=np.float64))
    guessed = np.atleast_2d(np.asarray(guessed, dtype=np.float64))
    have_one_shape = true.shape == guessed.shape and true.ndim == 2
    if not (have_one_shape and _is_distribution(true) and _is_distribution(guessed)):
        raise DataError("Give two arrays of one shape, (n_rows, n_classes) or (n_classes,), whose rows sum to one.")
    return true, guessed


def _is_distribution(values: np.ndarray) -> bool:
    return bool((values >= 0).all()) and np.allclose(values.sum(axis=-1), 1, atol=1e-4)


def _targets_and_outputs(
    y_true: Any, outputs: Any, classes: Any, *, has_runs: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """Targets (n_rows, width) and outputs ([n_runs,] n_rows, n_members, width). Labels become one-hot rows."""
    outputs = np.asarray(outputs, dtype=np.float64)
    axes = ["n_runs", "n_rows", "n_members"] if has_runs else ["n_rows", "n_members"]
    is_numeric = outputs.ndim == len(axes)
    has_classes = outputs.ndim == len(axes) + 1
    has_right_shape = (is_numeric or has_classes) and outputs.shape[axes.index("n_rows")] == len(y_true)
    if not has_right_shape or not np.isfinite(outputs).all():
        shape = ", ".join(axes)
        raise DataError(
            f"Expected finite outputs ({shape}) or ({shape}, n_classes) for {len(y_true):,} rows, not {outputs.shape}."
        )
    if is_numeric:
        return np.asarray(y_true, dtype=np.float64).reshape(-1, 1), outputs[..., None]
    if np.ndim(y_true) == 2:
        return np.asarray(y_true, dtype=np.float64), outputs
    labels = as_column(y_true, "y_true")
    if classes is None:
        classes = sorted_labels(plain(label) for label in factorize(labels)[1])
    classes = list(classes)
    if len(classes) != outputs.shape[-1]:
        raise DataError(
            f"The outputs have {outputs.shape[-1]} classes, not {len(classes)}. Pass classes=model.classes_."
        )
    return np.eye(len(classes))[class_positions(labels, classes)], outputs


def _mean_of_class_sums(terms: np.ndarray) -> float:
    """Sum over the classes, which are the last axis, and average over every other axis."""
    return float(terms.sum(axis=-1).mean())


# Information by order of interaction, and pruning by its first two orders


@shared
def information_decomposition(
    y_true: Any, predictions: Any, *, max_order: int | None = None, base: float = 2
) -> pd.DataFrame:
    """Split what the members together say about the class by order of interaction.

    The mutual information I(members; class) is a sum over all sets of members. A single member adds its relevancy, and
    a larger set S adds the difference of two terms of interaction information::

        I(members; class) = sum(I(member; class)) - sum(I(S)) + sum(I(S | class))
                          = relevancy - redundancy + conditional_redundancy

    At order 2 both terms are at least 0, and less redundancy or more conditional redundancy is more diverse. At higher
    orders they can have either sign.

    Parameters
    ----------
    $y_true
    $predictions
    max_order : int, default=None
        The largest size of set; None takes all. All orders take 2^n_members terms, so give it for more than 17 members.
    $base

    Returns
    -------
    DataFrame
        A row for each `order`, which is the size of the sets, with the columns `relevancy`, `redundancy`,
        `conditional_redundancy` and `total`. Only order 1 has relevancy, and only higher orders have the other two.
        Over all orders `total` sums to I(members; class), which lies between 0 and the entropy of the class.

    Raises
    ------
    ParameterError
        If there are more than 200,000 sets up to `max_order`.

    See Also
    --------
    select_members : Chooses members by the first two orders.
    bnens.information.interaction_information : The term of one set.

    References
    ----------
    Brown (2009). An information theoretic perspective on multiple classifier systems. Multiple Classifier Systems.

    Zanda (2010). A Probabilistic Perspective on Ensemble Diversity. PhD thesis, University of Manchester.
    Chapter 5.

    Examples
    --------
    Together these three members tell half a bit of the class, which is less than their relevancies add up to.

    $example_of_three_members
    >>> table = diversity.information_decomposition(y, predictions)
    >>> table["total"].round(2).to_dict()
    {1: 0.62, 2: 0.25, 3: -0.38}
    >>> round(float(table["total"].sum()), 2)
    0.5
    """
    encoded = EncodedPredictions.of(y_true, predictions)
    n_members = encoded.n_members
    if max_order is None:
        max_order = n_members
    max_order = min(n_members, check_integer("max_order", max_order, 1))
    if sum(math.comb(n_members, order) for order in range(max_order + 1)) > _MOST_SUBSETS:
        raise ParameterError(
            f"{n_members} members have more than {_MOST_SUBSETS:,} sets up to order {max_order}. Lower max_order."
        )
    entropy_sums = _entropy_sums(encoded, max_order) / math.log(check_number("base", base, 1))
    rows = []
    for order in range(1, max_order + 1):
        alone, given_class = _interaction_coefficients(n_members, order) @ entropy_sums[: order + 1]
        total = given_class - alone
        rows.append((total, 0.0, 0.0, total) if order == 1 else (0.0, alone, given_class, total))
    columns = ["relevancy", "redundancy", "conditional_redundancy", "total"]
    return pd.DataFrame(rows, index=pd.RangeIndex(1, max_order + 1, name="order"), columns=columns)


def _interaction_coefficients(n_members: int, order: int) -> np.ndarray:
    """For each size up to `order`, how often a set's entropy enters the interaction information of that order."""
    coefficients = np.zeros(order + 1)
    for size in range(order + 1):
        n_supersets = math.comb(n_members - size, order - size)
        sign = 1 if (order - size) % 2 else -1
        coefficients[size] = sign * n_supersets
    return coefficients


def _entropy_sums(encoded: EncodedPredictions, max_order: int) -> np.ndarray:
    """For each size, the sums over sets of members of H(set) and of H(set | class): (max_order + 1, 2)."""
    sums = np.zeros((max_order + 1, 2))
    class_entropy = table_entropy(np.bincount(encoded.truth))

    def add_supersets(subset_codes: np.ndarray, first_member: int, size: int) -> None:
        for member in range(first_member, encoded.n_members):
            # One code for each combination of the set's predictions, renumbered before the codes grow too large.
            codes = subset_codes * encoded.n_labels + encoded.predicted[member]
            if codes.max() > encoded.n_rows:
                codes, _ = pd.factorize(codes)
            entropy_with_class = table_entropy(np.bincount(codes * encoded.n_labels + encoded.truth))
            sums[size, 0] += table_entropy(np.bincount(codes))
            sums[size, 1] += entropy_with_class - class_entropy
            if size < max_order:
                add_supersets(codes, member + 1, size + 1)

    add_supersets(np.zeros(encoded.n_rows, dtype=np.int64), first_member=0, size=1)
    return sums


@shared
def select_members(
    y_true: Any, predictions: Any, n_keep: int, *, criterion: str = "jmi", sample_weight: Any = None
) -> np.ndarray:
    """Choose members that say much about the class and repeat each other little, to prune an ensemble.

    They are chosen one at a time, by `information_decomposition` cut at the second order. A member's relevancy is
    I(member; class). Its redundancy with another is I(member; other), and the conditional one I(member; other | class).

    Parameters
    ----------
    $y_true
    $predictions
    n_keep : int
        The number of members to choose.
    criterion : {"jmi", "cife", "mrmr", "relevancy"}, default="jmi"
        Each next member has the most relevancy, less what it shares with those already chosen:

        - "jmi": less the mean of redundancy minus conditional redundancy
        - "cife": less the sum of the same
        - "mrmr": less the mean redundancy
        - "relevancy": less nothing
    sample_weight : array-like of shape (n_rows,), default=None
        How much each row counts. By default each counts once.

    Returns
    -------
    ndarray of shape (n_keep,)
        The members' positions, in the order chosen. It is shorter if there are fewer members.

    See Also
    --------
    bnens.PrunedEnsembleClassifier : A classifier that prunes its ensemble this way.

    References
    ----------
    Brown, Pocock, Zhao and Luján (2012). Conditional likelihood maximisation: a unifying framework for information
    theoretic feature selection. Journal of Machine Learning Research 13.

    Zanda (2010). A Probabilistic Perspective on Ensemble Diversity. PhD thesis, University of Manchester.
    Section 7.2.2.

    Examples
    --------
    The second member is a copy of the first, so the weaker third adds more.

    >>> from bnens import diversity
    >>> y = list("aaaabbbb")
    >>> predictions = list(zip("aaabbbbb", "aaabbbbb", "aaaaaabb"))
    >>> diversity.select_members(y, predictions, 2).tolist()
    [0, 2]
    >>> diversity.select_members(y, predictions, 2, criterion="relevancy").tolist()
    [0, 1]
    """
    encoded = EncodedPredictions.of(y_true, predictions)
    criterion = check_choice("criterion", criterion, CRITERIA)
    n_keep = check_integer("n_keep", n_keep, 1)
    return most_informative_members(encoded.truth, encoded.predicted, n_keep, criterion, sample_weight)
