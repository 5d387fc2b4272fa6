"""Tables for acting on a ranking: what the top rows hold, and what each threshold would do.

They and the plots of a ranking take an Evaluation, a fitted model with rows, or labels and probabilities.
`ranked_rows` turns each of those into one `Ranked`.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import logit

from bnens._basics.arguments import ColumnLike, check_choice, check_number, listing
from bnens._basics.labels import (
    TIE_TOLERANCE,
    Label,
    as_column,
    class_positions,
    factorize,
    plain,
    rarer_class,
    sorted_labels,
)
from bnens._core.data.dataset import check_weights
from bnens._core.rule_arguments import class_position, cost_matrix, read_costs
from bnens._estimators.any_classifier import log_odds_of_probabilities
from bnens.evaluation._arguments import shared
from bnens.evaluation._fitted import score_fitted
from bnens.evaluation._metrics import Curve
from bnens.evaluation._result import Evaluation
from bnens.exceptions import DataError, ParameterError

_SHARES = (0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.75, 1.0)
_THRESHOLDS = (0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)

_FORMS = "Give an Evaluation alone; a fitted model, X and y; or the labels and their probabilities."


@shared
def gains_table(
    source: Any,
    X: Any = None,
    y: ColumnLike = None,
    *,
    shares: Iterable[float] = _SHARES,
    model: str | None = None,
    positive: Any = None,
    classes: Any = None,
    sample_weight: ColumnLike = None,
) -> pd.DataFrame:
    """Tabulate the cumulative gains and the lift: what is caught by taking the rows that are most probably positive.

    Where a share ends among rows of equal probability, it takes them at random, and the figures are the expected ones.
    After a split by time the same share is taken of each period, and the threshold is that of the latest.

    Parameters
    ----------
    $source
    $X
    $y
    shares : iterable of float, default=(0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.75, 1.0)
        The shares of the rows to take, each above 0 and up to 1.
    $model
    $positive
    $classes
    $sample_weight

    Returns
    -------
    DataFrame
        A row for each `share`.

        - `rows`, `positives`: the rows taken and the positives among them, by weight
        - `threshold`: the least probability taken
        - `recall`: the share of all positives that is caught
        - `precision`: the share of the rows taken that is positive
        - `lift`: the precision over the base rate

    See Also
    --------
    threshold_table : The same by threshold, with costs.
    bnens.plots.plot_gains : Draws the gains at every share.

    Examples
    --------
    >>> from bnens.evaluation import gains_table
    >>> labels = ["yes", "no", "yes", "no", "no", "no", "no", "no"]
    >>> probabilities = [0.9, 0.8, 0.7, 0.4, 0.3, 0.2, 0.1, 0.1]
    >>> gains_table(labels, probabilities, shares=[0.25, 0.5], positive="yes")
       share  rows  positives  threshold  recall  precision  lift
    0   0.25   2.0        1.0        0.8     0.5        0.5   2.0
    1   0.50   4.0        2.0        0.4     1.0        0.5   2.0
    """
    ranked = ranked_rows(source, X, y, positive, classes, sample_weight)
    curve = ranked.ranking(_chosen_name(ranked, model))
    wanted = _check_shares("shares", shares)
    if not wanted.all():
        raise ParameterError("`shares` must be above 0: a share of 0 takes no row.")
    rows = wanted * curve.taken[-1]
    positives = np.interp(rows, curve.taken, curve.caught)
    # Rounding must not carry a share that ends with a step into the next.
    last_steps = np.searchsorted(curve.taken[1:], rows * (1 - 1e-12))
    return pd.DataFrame(
        {
            "share": wanted,
            "rows": rows,
            "positives": positives,
            "threshold": curve.thresholds[last_steps],
            "recall": positives / curve.caught[-1],
            "precision": positives / rows,
            "lift": positives / rows / curve.base_rate,
        }
    )


@shared
def threshold_table(
    source: Any,
    X: Any = None,
    y: ColumnLike = None,
    *,
    thresholds: Iterable[float] | None = None,
    costs: Any = None,
    model: str | None = None,
    positive: Any = None,
    classes: Any = None,
    sample_weight: ColumnLike = None,
) -> pd.DataFrame:
    """Tabulate what happens if one acts on each row whose probability of the positive class is at least a threshold.

    Parameters
    ----------
    $source
    $X
    $y
    thresholds : iterable of float, default=None
        Each from 0 to 1. By default twelve from 0.01 to 0.9, and the one that the costs imply.
    costs : dict, DataFrame, square array or str, default=None
        As for `bnens.DecisionClassifier`, and by default those of the source. They need two classes.
    $model
    $positive
    $classes
    $sample_weight

    Returns
    -------
    DataFrame
        A row for each `threshold`, with `share`, `rows`, `positives`, `recall`, `precision` and `lift` as in
        `gains_table`, and the `false_positive_rate`. Precision and lift are NaN where no row is taken. With costs it
        has the mean `cost` per row of the table, the `gain` per row over acting on no one, and `implied`, which marks
        the threshold of least expected cost.

    See Also
    --------
    gains_table : The same by the share of the rows that is taken.
    bnens.DecisionClassifier : A classifier that answers by a threshold or by costs.

    References
    ----------
    Elkan (2001). The foundations of cost-sensitive learning. International Joint Conference on Artificial Intelligence.

    Examples
    --------
    >>> from bnens.evaluation import threshold_table
    >>> labels = ["yes", "no", "yes", "no", "no", "no", "no", "no"]
    >>> probabilities = [0.9, 0.8, 0.7, 0.4, 0.3, 0.2, 0.1, 0.1]
    >>> costs = {"gain": 100, "cost": 50}
    >>> table = threshold_table(labels, probabilities, thresholds=[0.25, 0.5, 0.75], costs=costs, positive="yes")
    >>> table[["threshold", "rows", "recall", "gain", "implied"]]
       threshold  rows  recall  gain  implied
    0       0.25   5.0     1.0 -6.25    False
    1       0.50   3.0     1.0  6.25     True
    2       0.75   2.0     0.5  0.00    False
    """
    ranked = ranked_rows(source, X, y, positive, classes, sample_weight)
    curve = ranked.curve(_chosen_name(ranked, model))
    matrix = ranked.cost_matrix(costs)
    (hit, miss), (false_alarm, rejection) = np.zeros((2, 2)) if matrix is None else matrix
    gain_of_hit, loss_of_false_alarm = miss - hit, false_alarm - rejection
    implied = None  # the probability from which acting costs less; there is none if one choice is always the better
    if gain_of_hit > 0 and loss_of_false_alarm > 0:
        implied = float(loss_of_false_alarm / (loss_of_false_alarm + gain_of_hit))
    if thresholds is None:
        thresholds = _THRESHOLDS if implied is None else sorted({*_THRESHOLDS, implied})
    cuts = _check_shares("thresholds", thresholds)
    n_steps = np.searchsorted(-curve.thresholds, -cuts * (1 - TIE_TOLERANCE), side="right")
    rows, positives, negatives = curve.taken[n_steps], curve.caught[n_steps], curve.false_alarms[n_steps]
    precision = np.divide(positives, rows, out=np.full(len(cuts), np.nan), where=rows > 0)
    table = pd.DataFrame(
        {
            "threshold": cuts,
            "share": rows / curve.taken[-1],
            "rows": rows,
            "positives": positives,
            "recall": positives / curve.caught[-1],
            "precision": precision,
            "lift": precision / curve.base_rate,
            "false_positive_rate": negatives / curve.false_alarms[-1],
        }
    )
    if matrix is not None:
        gain = (positives * gain_of_hit - negatives * loss_of_false_alarm) / curve.taken[-1]
        cost_of_not_acting = curve.base_rate * miss + (1 - curve.base_rate) * rejection
        table["cost"] = cost_of_not_acting - gain
        table["gain"] = gain
        table["implied"] = cuts == implied
    return table


def _chosen_name(ranked: "Ranked", model: str | None) -> str:
    return ranked.names[0] if model is None else check_choice("model", model, ranked.names)


def _check_shares(argument: str, values: Any) -> np.ndarray:
    if not isinstance(values, Iterable) or isinstance(values, str):
        values = [values]
    return np.array([check_number(f"Each of `{argument}`", value, 0, 1, closed=True) for value in values])


# What they take


@dataclass(frozen=True, eq=False)
class Ranked:
    """Some models' predictions of the positive class for the same rows, the best model first.

    Attributes
    ----------
    predictions : by model, (2, n_rows): the log odds and the probabilities
    costs : true by predicted, or None
    periods : (n_rows,), if the rows were split by time
    summary : that of an Evaluation whose ranking metrics are about this class, or None
    """

    predictions: Mapping[str, np.ndarray]
    labels: np.ndarray
    weights: np.ndarray
    classes: tuple[Label, ...]
    positive: int
    costs: np.ndarray | None = None
    periods: np.ndarray | None = None
    summary: pd.DataFrame | None = None

    @property
    def names(self) -> list[str]:
        return list(self.predictions)

    @property
    def label(self) -> Label:
        return self.classes[self.positive]

    @property
    def base_rate(self) -> float:
        return float(np.average(self.labels == self.positive, weights=self.weights))

    def curve(self, name: str) -> Curve:
        """All the rows in one order of probability."""
        log_odds, probabilities = self.predictions[name]
        curve = Curve.of(log_odds, probabilities, self.labels == self.positive, self.weights)
        if not curve.has_both_classes:
            raise DataError(f"A ranking needs rows of the class {self.label!r} and rows of another. These lack one.")
        return curve

    def ranking(self, name: str) -> Curve:
        """As `curve`, but periods are ranked apart, lest a drift of the base rate pass for a good ranking."""
        whole = self.curve(name)
        if self.periods is None:
            return whole
        curves = []
        for period in np.unique(self.periods):
            rows = self.periods == period
            log_odds, probabilities = self.predictions[name][:, rows]
            curves.append(Curve.of(log_odds, probabilities, whole.is_positive[rows], self.weights[rows]))
        return Curve.in_step(curves)

    def cost_matrix(self, costs: Any) -> np.ndarray | None:
        """(2, 2), true by predicted with the positive class first: the costs that are given, or else the source's."""
        if len(self.classes) > 2:
            if costs is not None:
                raise ParameterError("With more than two classes no threshold follows from `costs`. Leave them out.")
            return None
        matrix = self.costs
        if costs is not None:
            matrix = cost_matrix(read_costs(costs, self.classes, self.positive), len(self.classes))
        if matrix is None:
            return None
        order = [self.positive, 1 - self.positive]
        return matrix[np.ix_(order, order)].astype(float)


def ranked_rows(source: Any, X: Any, y: ColumnLike, positive: Any, classes: Any, sample_weight: ColumnLike) -> Ranked:
    if isinstance(source, Evaluation):
        if any(argument is not None for argument in (X, y, classes, sample_weight)):
            raise ParameterError("An Evaluation has its own rows. Leave out X, y, `classes` and `sample_weight`.")
        return _of_evaluation(source, positive)
    if X is None:
        raise ParameterError(_FORMS)
    if y is not None:
        if classes is not None:
            raise ParameterError("A fitted model knows its classes. Leave `classes` out.")
        return _of_evaluation(score_fitted(source, X, y, sample_weight, positive=positive), positive)
    if hasattr(source, "predict_proba"):
        raise ParameterError(f"The labels y are missing. {_FORMS}")
    return _of_probabilities(source, X, positive, classes, sample_weight)


def _of_evaluation(result: Evaluation, positive: Any) -> Ranked:
    classes = tuple(plain(label) for label in result.classes)
    label = result.positive if positive is None else positive
    if label is None:
        raise _unnamed_error(classes)
    position = class_position("positive", label, classes)
    predictions = {}
    for name in result.ranking:
        own = result.held_out(name)
        predictions[name] = np.stack([own.log_odds[:, position], own.probabilities[:, position]])
    rows = result.held_out()
    costs = None if result.costs is None else result.costs.to_numpy()
    periods = rows.folds if result.splitting == "times" else None
    summary = result.summary if classes[position] == result.positive else None
    return Ranked(predictions, rows.labels, rows.weights, classes, position, costs, periods, summary)


def _of_probabilities(y_true: ColumnLike, given: Any, positive: Any, classes: Any, sample_weight: ColumnLike) -> Ranked:
    y_true = as_column(y_true, "The labels")
    if classes is None:
        classes = sorted_labels(plain(label) for label in factorize(y_true)[1])
    classes = tuple(plain(label) for label in classes)
    labels = class_positions(y_true, classes)
    weights = check_weights(sample_weight, len(labels))
    by_name = given if isinstance(given, Mapping) else {"": given}
    if not by_name:
        raise ParameterError(_FORMS)
    if positive is not None:
        position = class_position("positive", positive, classes)
    elif len(classes) > 2:
        raise _unnamed_error(classes)
    else:
        position = rarer_class(np.bincount(labels, weights, len(classes)))
    # Whose probability a single column is cannot be told from it, and other libraries take it for the last class's.
    if positive is None and position == 0 and any(np.ndim(values) == 1 for values in by_name.values()):
        raise ParameterError(f"Name the class that the probabilities are of with `positive`: {listing(classes)}.")
    is_kept = weights > 0
    shape = (len(labels), len(classes))
    columns = {str(name): _predictions(values, shape, position)[:, is_kept] for name, values in by_name.items()}
    return Ranked(columns, labels[is_kept], weights[is_kept], classes, position)


def _predictions(values: Any, shape: tuple[int, int], position: int) -> np.ndarray:
    """The log odds and the probabilities of the positive class, (2, n_rows), from a user's probabilities."""
    probabilities = np.asarray(values, dtype=float)
    in_range = (probabilities >= 0) & (probabilities <= 1 + 1e-9)
    if probabilities.shape not in (shape, shape[:1]) or not in_range.all():
        raise DataError(
            f"The probabilities must be from 0 to 1, with the shape {shape}, or {shape[:1]} for the positive class "
            "alone. Pass `classes` too if the labels lack some."
        )
    if probabilities.ndim == 1:
        return np.stack([logit(np.minimum(probabilities, 1.0)), probabilities])
    return np.stack([log_odds_of_probabilities(probabilities), probabilities])[..., position]


def _unnamed_error(classes: tuple[Label, ...]) -> ParameterError:
    return ParameterError(f"Name the class to rank the rows by with `positive`. The classes are {listing(classes)}.")
