"""The metrics of one set of predictions, each with the influence values from which its standard error comes.

A row's *influence value* is the derivative of the metric by that row's weight. For a mean it is (x - mean) / sum(w).
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

RANKING_METRICS = ("roc_auc", "average_precision")
METRICS = ("error", "balanced_accuracy", "log_loss", "brier", *RANKING_METRICS, "cost")
DEFAULT_METRIC = "log_loss"


class Description(NamedTuple):
    """A metric's name in a sentence, its direction and its range."""

    words: str
    higher_is_better: bool
    least: float
    most: float


DESCRIPTIONS = {
    "error": Description("error", False, 0.0, 1.0),
    "balanced_accuracy": Description("balanced accuracy", True, 0.0, 1.0),
    "log_loss": Description("log loss", False, 0.0, np.inf),
    "brier": Description("Brier score", False, 0.0, 2.0),
    "roc_auc": Description("ROC AUC", True, 0.0, 1.0),
    "average_precision": Description("average precision", True, 0.0, 1.0),
    "cost": Description("cost per row", False, -np.inf, np.inf),
}


@dataclass(frozen=True, eq=False)
class HeldOut:
    """One model's predictions for rows that it did not learn from, as `Evaluation.held_out` gives them.

    Each parameter is an attribute of the same name. Labels and answers are positions in `classes`. A row whose
    frequency was split comes once for each fold that tested it, with that fold's part of its weight.

    Parameters
    ----------
    labels : ndarray of shape (n_rows,)
        The position of each row's true class.
    probabilities : ndarray of shape (n_rows, n_classes)
        The predicted probabilities.
    answers : ndarray of shape (n_rows,)
        The position of the class that the model answered. Under costs or a threshold it need not be the most probable.
    weights : ndarray of shape (n_rows,)
        The rows' weights, all above zero.
    rows : ndarray of shape (n_rows,)
        The rows' positions in the table as it was given, for `X.iloc`.
    folds : ndarray of shape (n_rows,)
        The fold that tested each row.
    classes : ndarray of shape (n_classes,)
        The labels.
    log_odds : ndarray of shape (n_rows, n_classes)
        Of each class against the rest. They order the rows whose probabilities round to 0 or 1.

    Examples
    --------
    Find the classes of the rows that the model got wrong.

    >>> import bnens
    >>> X = bnens.datasets.load_sample("iris")
    >>> y = X.pop("class")
    >>> held_out = bnens.evaluation.cross_validate("nb", X, y, cv=2).held_out()
    >>> held_out.probabilities.shape
    (150, 3)
    >>> mistakes = held_out.rows[held_out.answers != held_out.labels]
    >>> sorted(set(y.iloc[mistakes]))
    ['versicolor', 'virginica']
    """

    labels: np.ndarray
    probabilities: np.ndarray
    answers: np.ndarray
    weights: np.ndarray
    rows: np.ndarray
    folds: np.ndarray
    classes: np.ndarray
    log_odds: np.ndarray


class Score(NamedTuple):
    """A metric's value, or NaN, and the rows' influence values (n_rows,)."""

    value: float
    influence: np.ndarray


def score_rows(held_out: HeldOut, positive: int | None, costs: np.ndarray | None, clip: float) -> dict[str, Score]:
    """Every metric. `costs` is true by answered class, and without it there is no "cost"."""
    labels, weights = held_out.labels, held_out.weights
    scores = _basic_scores(held_out.probabilities, held_out.answers, labels, weights, clip)
    scores |= _ranking_scores(held_out, positive)
    if costs is not None:
        scores["cost"] = _mean(costs[labels, held_out.answers], weights)
    return scores


def _basic_scores(
    probabilities: np.ndarray, answers: np.ndarray, labels: np.ndarray, weights: np.ndarray, clip: float
) -> dict[str, Score]:
    is_right = answers == labels
    of_true_class = probabilities[np.arange(len(labels)), labels]
    return {
        "error": _mean(~is_right, weights),
        "balanced_accuracy": _mean_recall(is_right, labels, weights),
        "log_loss": _mean(-np.log(np.maximum(of_true_class, clip)), weights),
        "brier": _mean((probabilities**2).sum(axis=1) - 2 * of_true_class + 1, weights),
    }


def _mean(values: np.ndarray, weights: np.ndarray) -> Score:
    mean = float(np.average(values, weights=weights))
    return Score(mean, (values - mean) / weights.sum())


def _mean_recall(is_right: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> Score:
    totals = np.bincount(labels, weights)
    occurs = totals > 0
    divisors = np.where(occurs, totals, 1.0)
    recalls = np.bincount(labels, weights * is_right) / divisors
    influence = (is_right - recalls[labels]) / divisors[labels] / occurs.sum()
    return Score(float(recalls[occurs].mean()), influence)


def _ranking_scores(held_out: HeldOut, positive: int | None) -> dict[str, Score]:
    """Of the positive class against the rest. With none, the mean of that over the classes which these rows have."""
    n_rows = len(held_out.labels)
    present = np.flatnonzero(np.bincount(held_out.labels)).tolist()
    ranked = present if positive is None else [positive]
    if len(present) < 2 or ranked[0] not in present:
        return dict.fromkeys(RANKING_METRICS, Score(np.nan, np.zeros(n_rows)))
    areas, precisions = [], []
    area_influence, precision_influence = np.zeros((2, n_rows))
    for position in ranked:
        log_odds, probabilities = held_out.log_odds[:, position], held_out.probabilities[:, position]
        curve = Curve.of(log_odds, probabilities, held_out.labels == position, held_out.weights)
        areas.append(curve.roc_auc())
        precisions.append(curve.average_precision())
        area_influence += curve.roc_auc_influence()
        precision_influence += curve.average_precision_influence()
    return {
        "roc_auc": Score(float(np.mean(areas)), area_influence / len(ranked)),
        "average_precision": Score(float(np.mean(precisions)), precision_influence / len(ranked)),
    }


# Rows in order of one class's log odds: what ROC AUC, average precision, gains and thresholds all come from


@dataclass(frozen=True, eq=False)
class Curve:
    """Rows grouped into steps of equal log odds, the highest first.

    Attributes
    ----------
    thresholds : (n_steps,), each step's probability
    positives, negatives : (n_steps,), the weight of its rows that are of the class, and of those that are not
    steps : (n_rows,), each row's step
    is_positive : (n_rows,)
    """

    thresholds: np.ndarray
    positives: np.ndarray
    negatives: np.ndarray
    steps: np.ndarray
    is_positive: np.ndarray

    @classmethod
    def of(
        cls, log_odds: np.ndarray, probabilities: np.ndarray, is_positive: np.ndarray, weights: np.ndarray
    ) -> "Curve":
        """From four arrays (n_rows,). The weights are above zero."""
        distinct, steps = np.unique(-log_odds, return_inverse=True)
        thresholds = np.empty(len(distinct))
        thresholds[steps] = probabilities
        positives = np.bincount(steps, weights * is_positive)
        negatives = np.bincount(steps, weights * ~is_positive)
        return cls(np.minimum.accumulate(thresholds), positives, negatives, steps, is_positive)

    @classmethod
    def in_step(cls, curves: Sequence["Curve"]) -> "Curve":
        """Taking the same share of each of several rankings. The thresholds are the last one's, and it has no rows."""
        ends = [curve.taken / curve.taken[-1] for curve in curves]
        shares = np.unique(np.concatenate(ends))
        caught, false_alarms = np.zeros((2, len(shares)))
        for curve, own in zip(curves, ends, strict=True):
            caught += np.interp(shares, own, curve.caught)
            false_alarms += np.interp(shares, own, curve.false_alarms)
        thresholds = curves[-1].thresholds[np.searchsorted(ends[-1][1:], shares[1:])]
        return cls(thresholds, np.diff(caught), np.diff(false_alarms), np.empty(0, int), np.empty(0, bool))

    @property
    def has_both_classes(self) -> bool:
        return bool(self.positives.any() and self.negatives.any())

    @cached_property
    def caught(self) -> np.ndarray:
        """(n_steps + 1,): the weight of the positives in the first 0, 1, ... steps."""
        return np.concatenate([[0.0], np.cumsum(self.positives)])

    @cached_property
    def false_alarms(self) -> np.ndarray:
        """As `caught`, of the negatives."""
        return np.concatenate([[0.0], np.cumsum(self.negatives)])

    @cached_property
    def taken(self) -> np.ndarray:
        """As `caught`, of all rows."""
        return self.caught + self.false_alarms

    @property
    def base_rate(self) -> float:
        return float(self.caught[-1] / self.taken[-1])

    @property
    def precisions(self) -> np.ndarray:
        """(n_steps,): the share of positives in each step and those before it."""
        return self.caught[1:] / self.taken[1:]

    def roc_auc(self) -> float:
        """The chance that a positive row stands above a negative one. A tie counts half."""
        return float(self.positives @ self._negatives_below() / self.caught[-1])

    def roc_auc_influence(self) -> np.ndarray:
        """(n_rows,): its derivative by each row's weight, from DeLong's placements."""
        area = self.roc_auc()
        positives_above = (self.caught[1:] - self.positives / 2) / self.caught[-1]
        of_positive = (self._negatives_below() - area) / self.caught[-1]
        of_negative = (positives_above - area) / self.false_alarms[-1]
        return np.where(self.is_positive, of_positive[self.steps], of_negative[self.steps])

    def average_precision(self) -> float:
        """The mean, over the positive rows, of the precision at that row's probability."""
        return float(self.positives @ self.precisions / self.caught[-1])

    def average_precision_influence(self) -> np.ndarray:
        """(n_rows,): its derivative by each row's weight."""
        precisions = self.precisions
        # A row moves the precision of its own step and of every later one.
        leverage = self.positives / self.taken[1:]
        raised = _sums_from(leverage * (1 - precisions))
        lowered = _sums_from(leverage * precisions)
        of_positive = precisions - self.average_precision() + raised
        return np.where(self.is_positive, of_positive[self.steps], -lowered[self.steps]) / self.caught[-1]

    def _negatives_below(self) -> np.ndarray:
        return 1 - (self.false_alarms[1:] - self.negatives / 2) / self.false_alarms[-1]


def _sums_from(values: np.ndarray) -> np.ndarray:
    """The sum of each value and all that follow it."""
    return np.cumsum(values[::-1])[::-1]
