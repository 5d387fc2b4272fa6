"""Measures of the whole ensemble at once. L is the number of members, and p the share of them right on a row."""

import math
from typing import Any

import numpy as np
from scipy.special import entr

from bnens._basics.arguments import check_number
from bnens.diversity._answers import Answers


def kohavi_wolpert_variance(y_true: Any, predictions: Any) -> float:
    """The mean of p (1 - p). Higher is more diverse."""
    right = Answers.of(y_true, predictions).right
    return float((right * (1 - right)).mean())


def interrater_kappa(y_true: Any, predictions: Any) -> float:
    """Fleiss's agreement on who is right, corrected for chance. Lower is more diverse."""
    answers = Answers.of(y_true, predictions)
    if (variance := kohavi_wolpert_variance(y_true, answers)) == 0:
        return 1.0
    accuracy, size = answers.right.mean(), answers.n_members
    return float(1 - size * variance / ((size - 1) * accuracy * (1 - accuracy)))


def oracle_entropy(y_true: Any, predictions: Any) -> float:
    """The mean size of the smaller camp, right or wrong, over floor(L / 2). Higher is more diverse."""
    answers = Answers.of(y_true, predictions)
    smaller = np.minimum(answers.right, 1 - answers.right) * answers.n_members
    return float(smaller.mean() / max(answers.n_members // 2, 1))


def vote_entropy(y_true: Any, predictions: Any, *, base: float = 2) -> float:
    """The mean entropy of the members' votes over the labels. Higher is more diverse."""
    return float(
        entr(Answers.of(y_true, predictions).votes).sum(axis=1).mean() / math.log(check_number("base", base, 1))
    )


def difficulty(y_true: Any, predictions: Any) -> float:
    """Hansen and Salamon's theta, the variance of p over the rows. Lower is more diverse."""
    return float(Answers.of(y_true, predictions).right.var())


def generalized_diversity(y_true: Any, predictions: Any) -> float:
    """1 - P(two members both fail) / P(one fails). Higher is more diverse."""
    answers = Answers.of(y_true, predictions)
    wrong, size = 1 - answers.right, answers.n_members
    if size == 1 or not wrong.any():
        return 0.0
    return float(1 - (wrong * (wrong * size - 1)).mean() / (size - 1) / wrong.mean())


def coincident_failure_diversity(y_true: Any, predictions: Any) -> float:
    """On the rows where some member fails, the mean share of the others that are right. Higher is more diverse."""
    answers = Answers.of(y_true, predictions)
    right, size = answers.right[answers.right < 1], answers.n_members
    return float(right.mean() * size / (size - 1)) if size > 1 and right.size else 0.0
