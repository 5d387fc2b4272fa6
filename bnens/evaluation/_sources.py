"""What the tables and plots of a ranking take: an Evaluation, a fitted model with rows, or labels and probabilities."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import logit

from bnens._basics.arguments import ColumnLike, listing
from bnens._basics.labels import (
    Label,
    as_column,
    class_positions,
    factorize,
    plain,
    rarer_class,
    sorted_labels,
)
from bnens._core.data.dataset import check_weights
from bnens._core.decisions import class_position, cost_matrix, read_costs
from bnens._estimators.log_odds import log_odds_of_probabilities
from bnens.evaluation._curves import Curve
from bnens.evaluation._fitted import score_fitted
from bnens.evaluation._result import Evaluation
from bnens.exceptions import DataError, ParameterError

_FORMS = "Give an Evaluation alone; a fitted model, X and y; or the labels and their probabilities."


class Stakes(NamedTuple):
    """The cost of each of the four outcomes, where to act is to answer the positive class."""

    hit: float
    miss: float
    false_alarm: float
    rejection: float

    @property
    def gain_of_hit(self) -> float:
        return self.miss - self.hit

    @property
    def loss_of_false_alarm(self) -> float:
        return self.false_alarm - self.rejection

    @property
    def threshold(self) -> float | None:
        """The probability from which acting has the smaller expected cost; None if one choice is always the better."""
        if self.gain_of_hit <= 0 or self.loss_of_false_alarm <= 0:
            return None
        return self.loss_of_false_alarm / (self.loss_of_false_alarm + self.gain_of_hit)

    def cost_of_not_acting(self, base_rate: float) -> float:
        return base_rate * self.miss + (1 - base_rate) * self.rejection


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

    def stakes(self, costs: Any = None) -> Stakes | None:
        """From the costs that are given, or else the source's own."""
        if len(self.classes) > 2:
            if costs is not None:
                raise ParameterError("With more than two classes no threshold follows from `costs`. Leave them out.")
            return None
        matrix = self.costs
        if costs is not None:
            matrix = cost_matrix(read_costs(costs, self.classes, self.positive), len(self.classes))
        if matrix is None:
            return None
        yes, no = self.positive, 1 - self.positive
        return Stakes(*map(float, (matrix[yes, yes], matrix[yes, no], matrix[no, yes], matrix[no, no])))


def ranked_rows(
    source: Any,
    X: Any = None,
    y: ColumnLike = None,
    positive: Any = None,
    classes: Any = None,
    sample_weight: ColumnLike = None,
) -> Ranked:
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
