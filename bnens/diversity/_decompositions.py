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


def _distributions(true: Any, guessed: Any) -> tuple[np.ndarray, np.ndarray]:
    true, guessed = (np.atleast_2d(np.asarray(part, dtype=np.float64)) for part in (true, guessed))
    proper = all((part >= 0).all() and np.allclose(part.sum(axis=-1), 1, atol=1e-4) for part in (true, guessed))
    if true.shape != guessed.shape or true.ndim != 2 or not proper:
        raise DataError("Give two arrays of one shape, (n_rows, n_classes) or (n_classes,), whose rows sum to one.")
    return true, guessed


def breiman_decomposition(true: Any, guessed: Any) -> BreimanDecomposition:
    """The error of a member drawn at random, from the true class probabilities and the shares of members' votes.

    The bias is the loss from the most voted class, and the spread that from the others.
    """
    true, guessed = _distributions(true, guessed)
    regret = (true.max(axis=1, keepdims=True) - true) * guessed
    bias = regret[np.arange(len(true)), guessed.argmax(axis=1)]
    terms = (1 - (true * guessed).sum(axis=1), 1 - true.max(axis=1), bias, regret.sum(axis=1) - bias)
    return BreimanDecomposition(*(float(term.mean()) for term in terms))


def kohavi_wolpert_decomposition(true: Any, guessed: Any) -> KohaviWolpertDecomposition:
    """The same error as `breiman_decomposition` splits, in Kohavi and Wolpert's terms."""
    true, guessed = _distributions(true, guessed)
    terms = (true * (1 - guessed), (true - guessed) ** 2 / 2, guessed * (1 - guessed) / 2, true * (1 - true) / 2)
    return KohaviWolpertDecomposition(*(float(term.sum(axis=1).mean()) for term in terms))


def _targets(y_true: Any, outputs: Any, leading: int, classes: Any) -> tuple[np.ndarray, np.ndarray]:
    """Targets (n_rows, width) and outputs (..., n_rows, n_members, width). Labels become one-hot rows."""
    outputs = np.asarray(outputs, dtype=np.float64)
    if (
        outputs.ndim not in (leading + 2, leading + 3)
        or outputs.shape[leading] != len(y_true)
        or not np.isfinite(outputs).all()
    ):
        axes = "n_runs, " * leading + "n_rows, n_members"
        raise DataError(
            f"Expected finite outputs ({axes}) or ({axes}, n_classes) for {len(y_true):,} rows, not {outputs.shape}."
        )
    if outputs.ndim == leading + 2:
        return np.asarray(y_true, dtype=np.float64).reshape(-1, 1), outputs[..., None]
    if np.ndim(y_true) == 2:
        return np.asarray(y_true, dtype=np.float64), outputs
    labels = as_column(y_true, "y_true")
    classes = sorted_labels(map(plain, factorize(labels)[1])) if classes is None else list(classes)
    if len(classes) != outputs.shape[-1]:
        raise DataError(
            f"The outputs have {outputs.shape[-1]} classes, not {len(classes)}. Pass classes=model.classes_."
        )
    return np.eye(len(classes))[class_positions(labels, classes)], outputs


def ambiguity_decomposition(y_true: Any, outputs: Any, *, classes: Any = None) -> AmbiguityDecomposition:
    """Krogh and Vedelsby's split of the squared error of the members' mean.

    `outputs` is (n_rows, n_members) for a numeric target, or class probabilities (n_rows, n_members, n_classes), whose
    squared error is the Brier score. `classes` orders their last axis; by default, the sorted labels of `y_true`.
    """
    target, outputs = _targets(y_true, outputs, 0, classes)
    mean = outputs.mean(axis=1, keepdims=True)
    gaps = (mean - target[:, None], outputs - target[:, None], outputs - mean)
    return AmbiguityDecomposition(*(float((gap**2).sum(axis=-1).mean()) for gap in gaps))


def bias_variance_covariance(y_true: Any, outputs: Any, *, classes: Any = None) -> BiasVarianceCovariance:
    """Ueda and Nakano's split of the squared error of the members' mean, over several training runs.

    `outputs` is as for `ambiguity_decomposition`, with the run as a new first axis.
    """
    target, outputs = _targets(y_true, outputs, 1, classes)
    size, deviations = outputs.shape[2], outputs - outputs.mean(axis=0)
    squares, of_sum = (deviations**2).sum(axis=2), deviations.sum(axis=2) ** 2
    terms = (
        (outputs.mean(axis=2) - target) ** 2,
        (outputs.mean(axis=(0, 2)) - target) ** 2,
        squares / size**2,
        (of_sum - squares) / size**2,
    )
    return BiasVarianceCovariance(*(float(term.sum(axis=-1).mean()) for term in terms))


def log_loss_decomposition(
    y_true: Any, probabilities: Any, *, classes: Any = None, clip: float = 1e-15
) -> AmbiguityDecomposition:
    """The log loss, in nats, of the members' normalized geometric mean (Wood and others, 2023).

    The ambiguity is the mean KL divergence from that mean to each member. Probabilities are raised to at least `clip`.
    """
    if np.ndim(probabilities) != 3:
        raise DataError(f"probabilities must be (n_rows, n_members, n_classes), not {np.shape(probabilities)}.")
    target, probabilities = _targets(y_true, probabilities, 0, classes)
    logs = np.log(np.maximum(probabilities, check_number("clip", clip, 0, 1)))
    mean = log_softmax(logs.mean(axis=1, keepdims=True), axis=-1)
    terms = (-target[:, None] * mean, -target[:, None] * logs, np.exp(mean) * (mean - logs))
    return AmbiguityDecomposition(*(float(term.sum(axis=-1).mean()) for term in terms))


def tumer_ghosh_factor(n_members: int, correlation: float) -> float:
    """(1 + (M - 1) delta) / M: the share of one member's added error that the mean of M unbiased ones keeps."""
    size = check_integer("n_members", n_members, 1)
    return (1 + (size - 1) * check_number("correlation", correlation, -1, 1, closed=True)) / size
