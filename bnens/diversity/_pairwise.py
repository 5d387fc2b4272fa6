"""Measures of two members at a time, from the rows where both (a), one (b, c) or neither (d) is right."""

from typing import Any

import numpy as np

from bnens._basics.arguments import check_choice
from bnens.diversity._answers import Answers, mean_of_pairs, ratio

_MEASURES = ("q_statistic", "correlation", "disagreement", "double_fault", "kappa")


def pairwise_matrix(y_true: Any, predictions: Any, measure: str = "disagreement") -> np.ndarray:
    """A measure for every two members: (n_members, n_members).

    `measure` is "q_statistic", "correlation", "disagreement", "double_fault", or "kappa": Cohen's agreement of the
    predicted labels themselves, as in a kappa-error diagram.
    """
    answers, measure = Answers.of(y_true, predictions), check_choice("measure", measure, _MEASURES)
    if measure == "kappa":
        return _cohen_kappa(answers)
    a = answers.both_right
    b = np.diag(a)[:, None] - a
    c = b.T
    d = answers.n_rows - a - b - c
    if measure in ("disagreement", "double_fault"):
        return (b + c if measure == "disagreement" else d) / answers.n_rows
    below = a * d + b * c if measure == "q_statistic" else np.sqrt((a + b) * (c + d) * (a + c) * (b + d))
    return ratio(a * d - b * c, below, b + c == 0)


def _cohen_kappa(answers: Answers) -> np.ndarray:
    alike, by_chance = np.zeros((2, answers.n_members, answers.n_members))
    for label in range(answers.n_labels):
        both = answers.products(lambda rows, label=label: answers.given[:, rows] == label)  # type: ignore[misc]
        alike += both
        by_chance += np.outer(np.diag(both), np.diag(both)) / answers.n_rows
    return ratio(alike - by_chance, answers.n_rows - by_chance, alike == answers.n_rows)


def q_statistic(y_true: Any, predictions: Any) -> float:
    """Yule's Q, (ad - bc) / (ad + bc), averaged over pairs. Lower is more diverse."""
    return mean_of_pairs(pairwise_matrix(y_true, predictions, "q_statistic"))


def correlation(y_true: Any, predictions: Any) -> float:
    """The correlation of being right, averaged over pairs. Lower is more diverse."""
    return mean_of_pairs(pairwise_matrix(y_true, predictions, "correlation"))


def disagreement(y_true: Any, predictions: Any) -> float:
    """The share of rows on which just one of two members is right, averaged over pairs. Higher is more diverse."""
    return mean_of_pairs(pairwise_matrix(y_true, predictions, "disagreement"))


def double_fault(y_true: Any, predictions: Any) -> float:
    """The share of all rows on which two members are both wrong, averaged over pairs. Lower is more diverse."""
    return mean_of_pairs(pairwise_matrix(y_true, predictions, "double_fault"))
