"""Breiman's margin, strength, correlation and bound on the error of a vote."""

import math
from typing import Any

import numpy as np

from bnens.diversity._answers import Answers, mean_of_pairs, ratio


def _rivals(answers: Answers) -> tuple[np.ndarray, np.ndarray]:
    """Each row's wrong label with the most votes, the first of any tied, and its share."""
    wrong = np.where(answers.truth[:, None] == np.arange(answers.n_labels), -1.0, answers.votes)
    return np.where(wrong.max(axis=1) > 0, wrong.argmax(axis=1), -1), wrong.max(axis=1, initial=0.0)


def margin(y_true: Any, predictions: Any) -> np.ndarray:
    """For each row, the share of votes for its class minus the largest share for another: (n_rows,)."""
    answers = Answers.of(y_true, predictions)
    return answers.right - _rivals(answers)[1]


def strength(y_true: Any, predictions: Any) -> float:
    """The mean margin."""
    return float(margin(y_true, predictions).mean())


def margin_correlation(y_true: Any, predictions: Any, *, weighted: bool = False) -> float:
    """The correlation of two members' raw margins, averaged over pairs. Lower is more diverse.

    A raw margin is 1 for the true class, -1 for the row's main rival, and else 0. With `weighted` this is Breiman's own
    mean: over all pairs, a member with itself included, weighted by their standard deviations.
    """
    answers = Answers.of(y_true, predictions)
    rivals = _rivals(answers)[0]

    def raw(rows: slice) -> np.ndarray:
        return (answers.given[:, rows] == answers.truth[rows]).astype(np.int8) - (
            answers.given[:, rows] == rivals[rows]
        )

    products, sums = answers.products(raw), raw(slice(None)).sum(axis=1, dtype=np.float64)
    covariance = answers.n_rows * products - np.outer(sums, sums)
    spreads = np.sqrt(np.outer(np.diag(covariance), np.diag(covariance)))
    if weighted:
        return float(covariance.sum() / spreads.sum()) if spreads.any() else 1.0
    return mean_of_pairs(ratio(covariance, spreads, np.add.outer(np.diag(products), np.diag(products)) == 2 * products))


def breiman_bound(y_true: Any, predictions: Any, *, weighted: bool = False) -> float:
    """rho (1 - s^2) / s^2, from the margin correlation and the strength; infinite unless the strength is positive.

    Only with `weighted` is it sure to bound the vote's error for a small ensemble. Without, rho is Kuncheva's plain
    mean over pairs, which comes close for a large one.
    """
    answers = Answers.of(y_true, predictions)
    if (mean := strength(y_true, answers)) <= 0:
        return math.inf
    return margin_correlation(y_true, answers, weighted=weighted) * (1 - mean**2) / mean**2
