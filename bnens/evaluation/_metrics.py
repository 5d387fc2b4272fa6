"""The metrics of one set of predictions."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bnens.evaluation._curves import Curve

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
    """A metric's value, or NaN, and its derivative by each row's weight (n_rows,), which gives its standard error."""

    value: float
    slopes: np.ndarray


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
    slopes = (is_right - recalls[labels]) / divisors[labels] / occurs.sum()
    return Score(float(recalls[occurs].mean()), slopes)


def _ranking_scores(held_out: HeldOut, positive: int | None) -> dict[str, Score]:
    """Of the positive class against the rest. With none, the mean of that over the classes which these rows have."""
    n_rows = len(held_out.labels)
    present = np.flatnonzero(np.bincount(held_out.labels)).tolist()
    ranked = present if positive is None else [positive]
    if len(present) < 2 or ranked[0] not in present:
        return dict.fromkeys(RANKING_METRICS, Score(np.nan, np.zeros(n_rows)))
    areas, precisions = [], []
    area_slopes, precision_slopes = np.zeros((2, n_rows))
    for position in ranked:
        log_odds, probabilities = held_out.log_odds[:, position], held_out.probabilities[:, position]
        curve = Curve.of(log_odds, probabilities, held_out.labels == position, held_out.weights)
        areas.append(curve.roc_auc())
        precisions.append(curve.average_precision())
        area_slopes += curve.roc_auc_slopes()
        precision_slopes += curve.average_precision_slopes()
    return {
        "roc_auc": Score(float(np.mean(areas)), area_slopes / len(ranked)),
        "average_precision": Score(float(np.mean(precisions)), precision_slopes / len(ranked)),
    }
