"""Losses split into terms. Each result gives the whole first, and then its parts, as means over the rows."""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import log_softmax

from bnens._basics.arguments import check_integer, check_number
from bnens._basics.labels import as_column, class_positions, factorize, plain, sorted_labels
from bnens.exceptions import DataError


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


def _check_distributions(true: Any, guessed: Any) -> tuple[np.ndarray, np.ndarray]:
    true = np.atleast_2d(np.asarray(true, dtype=np.float64))
    guessed = np.atleast_2d(np.asarray(guessed, dtype=np.float64))
    have_one_shape = true.shape == guessed.shape and true.ndim == 2
    if not (have_one_shape and _is_distribution(true) and _is_distribution(guessed)):
        raise DataError("Give two arrays of one shape, (n_rows, n_classes) or (n_classes,), whose rows sum to one.")
    return true, guessed


def _is_distribution(values: np.ndarray) -> bool:
    return bool((values >= 0).all()) and np.allclose(values.sum(axis=-1), 1, atol=1e-4)


def _mean_of_class_sums(terms: np.ndarray) -> float:
    """Sum over the classes, which are the last axis, and average over every other axis."""
    return float(terms.sum(axis=-1).mean())


def breiman_decomposition(true: Any, guessed: Any) -> BreimanDecomposition:
    """The error of a member drawn at random, from the true class probabilities and the shares of members' votes.

    Parameters
    ----------
    true : the true class probabilities, (n_rows, n_classes) or (n_classes,)
    guessed : the share of the members that vote for each class, of the same shape

    Returns
    -------
    BreimanDecomposition
        The bias is the loss from the most voted class, and the spread that from the others.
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


def kohavi_wolpert_decomposition(true: Any, guessed: Any) -> KohaviWolpertDecomposition:
    """The same error as `breiman_decomposition` splits, in Kohavi and Wolpert's terms.

    Parameters
    ----------
    true : the true class probabilities, (n_rows, n_classes) or (n_classes,)
    guessed : the share of the members that vote for each class, of the same shape

    Returns
    -------
    KohaviWolpertDecomposition
    """
    true, guessed = _check_distributions(true, guessed)
    return KohaviWolpertDecomposition(
        error=_mean_of_class_sums(true * (1 - guessed)),
        bias=_mean_of_class_sums((true - guessed) ** 2 / 2),
        variance=_mean_of_class_sums(guessed * (1 - guessed) / 2),
        noise=_mean_of_class_sums(true * (1 - true) / 2),
    )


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


def ambiguity_decomposition(y_true: Any, outputs: Any, *, classes: Any = None) -> AmbiguityDecomposition:
    """Krogh and Vedelsby's split of the squared error of the members' mean.

    Parameters
    ----------
    y_true : numbers or labels, (n_rows,)
    outputs : (n_rows, n_members) or (n_rows, n_members, n_classes)
        Numbers, or class probabilities, whose squared error is the Brier score.
    classes : the labels of the last axis, by default those of `y_true`, sorted

    Returns
    -------
    AmbiguityDecomposition
    """
    targets, outputs = _targets_and_outputs(y_true, outputs, classes)
    targets = targets[:, None]
    mean = outputs.mean(axis=1, keepdims=True)
    return AmbiguityDecomposition(
        ensemble_loss=_mean_of_class_sums((mean - targets) ** 2),
        member_loss=_mean_of_class_sums((outputs - targets) ** 2),
        ambiguity=_mean_of_class_sums((outputs - mean) ** 2),
    )


def bias_variance_covariance(y_true: Any, outputs: Any, *, classes: Any = None) -> BiasVarianceCovariance:
    """Ueda and Nakano's split of the squared error of the members' mean, over several training runs.

    Parameters
    ----------
    y_true : numbers or labels, (n_rows,)
    outputs : (n_runs, n_rows, n_members) or (n_runs, n_rows, n_members, n_classes)
        Numbers, or class probabilities.
    classes : the labels of the last axis, by default those of `y_true`, sorted

    Returns
    -------
    BiasVarianceCovariance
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


def log_loss_decomposition(
    y_true: Any, probabilities: Any, *, classes: Any = None, clip: float = 1e-15
) -> AmbiguityDecomposition:
    """The log loss, in nats, of the members' normalized geometric mean (Wood and others, 2023).

    Parameters
    ----------
    y_true : the labels, (n_rows,)
    probabilities : (n_rows, n_members, n_classes)
    classes : the labels of the last axis, by default those of `y_true`, sorted
    clip : float, default=1e-15
        Probabilities are raised to at least this.

    Returns
    -------
    AmbiguityDecomposition
        The ambiguity is the mean KL divergence from that mean to each member.
    """
    if np.ndim(probabilities) != 3:
        raise DataError(f"probabilities must be (n_rows, n_members, n_classes), not {np.shape(probabilities)}.")
    targets, probabilities = _targets_and_outputs(y_true, probabilities, classes)
    targets = targets[:, None]
    member_logs = np.log(np.maximum(probabilities, check_number("clip", clip, 0, 1)))
    ensemble_logs = log_softmax(member_logs.mean(axis=1, keepdims=True), axis=-1)
    return AmbiguityDecomposition(
        ensemble_loss=_mean_of_class_sums(-targets * ensemble_logs),
        member_loss=_mean_of_class_sums(-targets * member_logs),
        ambiguity=_mean_of_class_sums(np.exp(ensemble_logs) * (ensemble_logs - member_logs)),
    )


def tumer_ghosh_factor(n_members: int, correlation: float) -> float:
    """(1 + (M - 1) delta) / M: the share of one member's added error that the mean of M unbiased ones keeps.

    Parameters
    ----------
    n_members : int
        M.
    correlation : float
        delta, the mean correlation of two members' errors.

    Returns
    -------
    float
    """
    n_members = check_integer("n_members", n_members, 1)
    correlation = check_number("correlation", correlation, -1, 1, closed=True)
    return (1 + (n_members - 1) * correlation) / n_members
