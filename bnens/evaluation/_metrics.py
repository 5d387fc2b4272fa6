"""The metrics of a set of predictions, and their intervals and paired tests.

Each metric comes with influence values, from which its standard error follows. A row's *influence value* is the
derivative of the metric by that row's weight. For a mean it is (x - mean) / sum(w).
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

from bnens._core.data.dataset import Dataset
from bnens.evaluation._calibration import UPPER_MARGIN, calibration_error, stated_events

PERCENTAGE_METRICS = ("error", "balanced_accuracy", "abstained", "answered_error", "coverage")
RANKING_METRICS = ("roc_auc", "average_precision")
METRICS = ("error", "balanced_accuracy", "log_loss", "brier", "calibration_error", *RANKING_METRICS, "cost")
# These describe a model that abstains or gives sets. Each can be had at the other's expense, so none chooses a model.
ABSTAINING_FIGURES = ("abstained", "answered_error")
SET_FIGURES = ("coverage", "set_size")
# The rates that are plain shares of all the rows.
_SHARES_OF_ROWS = ("error", "abstained", "coverage")
DEFAULT_METRIC = "log_loss"

# Figures that are this close differ only by rounding.
_ROUNDING = 1e-12
# Ten folds give less than this part of the variance between rows about once in a hundred times by chance.
_LEAST_PART_OF_ROW_VARIANCE = 0.25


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
    "calibration_error": Description("calibration error", False, 0.0, 1.0),
    "roc_auc": Description("ROC AUC", True, 0.0, 1.0),
    "average_precision": Description("average precision", True, 0.0, 1.0),
    "cost": Description("cost per row", False, -np.inf, np.inf),
    "abstained": Description("no answer", False, 0.0, 1.0),
    "answered_error": Description("error of the answers", False, 0.0, 1.0),
    "coverage": Description("coverage", True, 0.0, 1.0),
    "set_size": Description("classes in a set", False, 0.0, np.inf),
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
        It is the number of classes for a row on which the model abstained.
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
    sets : ndarray of shape (n_rows, n_classes), default=None
        Whether each class is in the row's prediction set, for a model that has `coverage`.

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
    sets: np.ndarray | None = None


class Score(NamedTuple):
    """A metric's value, or NaN, and the rows' influence values (n_rows,)."""

    value: float
    influence: np.ndarray


def score_rows(
    held_out: HeldOut, observations: "Observations", positive: int | None, costs: np.ndarray | None, clip: float
) -> dict[str, Score]:
    """Every metric. `costs` is true by answered class, with one more column if the model may abstain."""
    labels, weights, probabilities = held_out.labels, held_out.weights, held_out.probabilities
    is_right = held_out.answers == labels
    of_true_class = probabilities[np.arange(len(labels)), labels]
    scores = {
        "error": _mean(~is_right, weights),
        "balanced_accuracy": _mean_recall(is_right, labels, weights),
        "log_loss": _mean(-np.log(np.maximum(of_true_class, clip)), weights),
        "brier": _mean((probabilities**2).sum(axis=1) - 2 * of_true_class + 1, weights),
    }
    events = stated_events(probabilities, labels, positive)
    scores["calibration_error"] = Score(*calibration_error(*events, weights, observations.size, observations.variances))
    scores |= _ranking_scores(held_out, positive)
    if costs is not None:
        scores["cost"] = _mean(costs[labels, held_out.answers], weights)
    if costs is not None and costs.shape[1] > len(costs):
        is_answered = held_out.answers < len(costs)
        scores["abstained"] = _mean(~is_answered, weights)
        scores["answered_error"] = _mean_among(~is_right, weights, is_answered)
    if held_out.sets is not None:
        scores["coverage"] = _mean(held_out.sets[np.arange(len(labels)), labels], weights)
        scores["set_size"] = _mean(held_out.sets.sum(axis=1), weights)
    return scores


def coverage_by_class(held_out: HeldOut) -> pd.DataFrame:
    """For each true class that occurs: the weight of its `rows`, their `coverage`, and their mean `set_size`."""
    assert held_out.sets is not None
    labels, weights, sets = held_out.labels, held_out.weights, held_out.sets
    values = {"rows": 1.0, "coverage": sets[np.arange(len(labels)), labels], "set_size": sets.sum(axis=1)}
    sums = pd.DataFrame({name: weights * own for name, own in values.items()}).groupby(labels).sum()
    sums[["coverage", "set_size"]] = sums[["coverage", "set_size"]].div(sums["rows"], axis=0)
    return sums.set_axis(held_out.classes[sums.index].tolist())


def _mean(values: np.ndarray, weights: np.ndarray) -> Score:
    mean = float(np.average(values, weights=weights))
    return Score(mean, (values - mean) / weights.sum())


def _mean_among(values: np.ndarray, weights: np.ndarray, is_counted: np.ndarray) -> Score:
    if not is_counted.any():
        return Score(np.nan, np.zeros(len(values)))
    mean, influence = _mean(values, weights * is_counted)
    return Score(mean, influence * is_counted)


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


# Intervals and paired tests: from the spread between folds, or from the spread between rows


class Estimate(NamedTuple):
    """A mean over folds, its interval, and the two-sided p-value of its being zero."""

    mean: float
    low: float
    high: float
    p_value: float


@dataclass(frozen=True, eq=False)
class Observations:
    """What counts as one independent observation among some rows.

    Attributes
    ----------
    labels, weights : (n_rows,)
    groups : (n_rows,) codes from 0 of the groups, each of which is one observation; or None
    are_frequencies : whether a row is as many observations as it weighs
    """

    labels: np.ndarray
    weights: np.ndarray
    groups: np.ndarray | None
    are_frequencies: bool

    @classmethod
    def of(cls, data: Dataset, weight_kind: str) -> "Observations":
        """A group is one observation, and so are the copies of a row."""
        groups = data.fold_groups(weight_kind)
        codes = None if groups is None else pd.factorize(groups)[0]
        return cls(data.labels, data.weights, codes, data.has_frequencies(weight_kind))

    def take(self, rows: np.ndarray) -> "Observations":
        groups = None if self.groups is None else self.groups[rows]
        return Observations(self.labels[rows], self.weights[rows], groups, self.are_frequencies)

    @cached_property
    def size(self) -> float:
        """For uneven rows or groups it is Kish's effective number."""
        if self.groups is None and self.are_frequencies:
            return float(self.weights.sum())
        weights = self.weights if self.groups is None else np.bincount(self.groups, self.weights)
        fractions = weights / weights.sum()
        return float(1 / (fractions @ fractions))

    def variances(self, of_rows: np.ndarray, residuals: np.ndarray, bins: np.ndarray) -> np.ndarray:
        """(n_bins,): that of each bin's weighted sum of `residuals`, whose own variances are `of_rows` (n_rows,)."""
        if self.groups is None:
            return np.bincount(bins, self.weights ** (1 if self.are_frequencies else 2) * of_rows)
        weighted = self.weights * residuals
        sums = pd.Series(weighted).groupby([bins, self.groups]).sum()
        of_groups, of_singles = np.bincount(sums.index.get_level_values(0), sums**2), np.bincount(bins, weighted**2)
        # The design effect: 1 for unrelated rows, and k for groups of k copies.
        effects = np.divide(of_groups, of_singles, out=np.ones(len(of_singles)), where=of_groups > of_singles)
        return np.bincount(bins, self.weights**2 * of_rows) * effects

    @cached_property
    def class_sizes(self) -> np.ndarray:
        """The `size` of each class that occurs."""
        return np.array([self.take(np.flatnonzero(self.labels == label)).size for label in np.unique(self.labels)])


@dataclass(frozen=True)
class BetweenFolds:
    """Nadeau and Bengio's corrected resampled t, which allows for the training rows that folds share.

    `tested` describes the rows that any fold tests, and `first_repeat` the folds of the first repeat.
    """

    test_to_train_ratio: float
    tested: Observations
    first_repeat: "BetweenRows"
    confidence: float

    def keep(self, score: Score, repeat: int) -> Score:
        """What is needed of one fold's score: its value, and in the first repeat its influence values."""
        return score if repeat == 0 else Score(score.value, np.empty(0))

    def of_metric(self, metric: str, scores: Sequence[Score]) -> Estimate:
        """Folds can agree by luck, as when none has a mistake. So a rate's interval holds Wilson's for the rows."""
        estimate = self.of_mean(scores)
        if metric == "calibration_error":
            return _of_calibration(estimate)
        if DESCRIPTIONS[metric].most != 1 or np.isnan(estimate.low):
            return estimate
        rate = min(max(estimate.mean, 0.0), 1.0)
        if metric in _SHARES_OF_ROWS:
            n_rows = self.tested.size
        elif estimate.high - estimate.low < _ROUNDING < min(rate, 1 - rate):
            return estimate  # a constant answer has an AUC of exactly a half
        else:
            # A mean over classes is as precise as one over this many rows.
            sizes = self.tested.class_sizes
            n_rows = len(sizes) ** 2 / (1 / sizes).sum()
        low, high = _wilson(rate, n_rows, float(stats.norm.ppf((1 + self.confidence) / 2)))
        return estimate._replace(low=min(low, estimate.low), high=max(high, estimate.high))

    def of_mean(self, scores: Sequence[Score]) -> Estimate:
        """The mean of k folds, with the variance s^2 (1 / k + n_test / n_train), where s^2 is that between them."""
        values = np.array([score.value for score in scores])
        values = values[~np.isnan(values)]
        if len(values) < 2:
            return _without_interval(values)
        variance = values.var(ddof=1) * (1 / len(values) + self.test_to_train_ratio)
        # Stratified folds agree almost exactly on a model that is nearly constant, and would prove any tiny lead.
        first = scores[: len(self.first_repeat.tests)]
        if not all(np.isnan(score.value) for score in first):
            between_rows = self.first_repeat.variance(first)[0] * self.first_repeat.observations.size / self.tested.size
            variance = between_rows if variance < _LEAST_PART_OF_ROW_VARIANCE * between_rows else variance
        return _student(float(values.mean()), float(variance), len(values) - 1, self.confidence)


@dataclass(frozen=True, eq=False)
class BetweenRows:
    """The delta method, for folds that test no row twice. It gives DeLong's variance for ROC AUC.

    `tests` has the positions of each fold's rows among the `observations`.
    """

    tests: Sequence[np.ndarray]
    observations: Observations
    confidence: float

    def keep(self, score: Score, repeat: int) -> Score:
        return score

    def of_metric(self, metric: str, scores: Sequence[Score]) -> Estimate:
        """A rate gets Wilson's interval, which stays honest near 0 and 1, for the rows that its variance implies."""
        estimate = self.of_mean(scores)
        if metric == "calibration_error":
            return _of_calibration(estimate)
        if DESCRIPTIONS[metric].most != 1 or np.isnan(estimate.low):
            return estimate
        rate = min(max(estimate.mean, 0.0), 1.0)
        variance, size = self.variance(scores)
        if min(rate, 1 - rate) < _ROUNDING:
            tested = self.observations
            n_rows = tested.size if metric in _SHARES_OF_ROWS else tested.class_sizes.min()
        elif variance > _ROUNDING**2:
            n_rows = rate * (1 - rate) / variance
        else:
            return estimate
        quantile = float(stats.t.ppf((1 + self.confidence) / 2, size - 1))
        low, high = _wilson(rate, n_rows, quantile)
        return estimate._replace(low=min(low, estimate.mean), high=max(high, estimate.mean))

    def of_mean(self, scores: Sequence[Score]) -> Estimate:
        values = np.array([score.value for score in scores if not np.isnan(score.value)])
        if not len(values):
            return _without_interval(values)
        variance, size = self.variance(scores)
        if size < 2:
            return _without_interval(values)
        return _student(float(values.mean()), variance * size / (size - 1), size - 1, self.confidence)

    def variance(self, scores: Sequence[Score]) -> tuple[float, float]:
        """The variance of the mean over the folds that have a value, and the number of observations in them."""
        scored = [(test, score) for test, score in zip(self.tests, scores, strict=True) if not np.isnan(score.value)]
        rows = self.observations.take(np.concatenate([test for test, _ in scored]))
        influence = np.concatenate([score.influence for _, score in scored]) / len(scored)
        weights, groups = rows.weights, rows.groups
        if groups is not None:
            by_group = np.bincount(groups, weights * influence)
            return float(by_group @ by_group), float(np.count_nonzero(np.bincount(groups)))
        if rows.are_frequencies:
            return float(weights @ influence**2), float(weights.sum())
        return float(((weights * influence) ** 2).sum()), len(weights)


def differences(metric: str, scores: Sequence[Score], others: Sequence[Score]) -> list[Score]:
    """One model's score minus another's, fold by fold."""
    if metric == "calibration_error":
        scores, others = _raised_to_zero(scores), _raised_to_zero(others)
    pairs = zip(scores, others, strict=True)
    return [Score(score.value - other.value, score.influence - other.influence) for score, other in pairs]


def _raised_to_zero(scores: Sequence[Score]) -> list[Score]:
    """The folds' calibration errors, moved up together if their mean is below zero, as the summary's is.

    Stratified folds give a constant model none of the noise that the estimate allows for. Its error would be far below
    zero, and a model with perfect probabilities would be found worse.
    """
    shortfall = max(-float(np.mean([score.value for score in scores])), 0.0)
    return [score._replace(value=score.value + shortfall) for score in scores]


def _of_calibration(estimate: Estimate) -> Estimate:
    """The estimate can be below zero, which the truth cannot. It runs low if gaps are about as large as their noise."""
    mean = max(estimate.mean, 0.0)
    return estimate._replace(mean=mean, high=mean + UPPER_MARGIN * (estimate.high - estimate.mean))


def _without_interval(values: np.ndarray) -> Estimate:
    mean = float(values.mean()) if len(values) else np.nan
    return Estimate(mean, np.nan, np.nan, np.nan)


def _student(mean: float, variance: float, degrees_of_freedom: float, confidence: float) -> Estimate:
    """The interval and the test by Student's t."""
    standard_error = float(np.sqrt(variance))
    margin = standard_error * float(stats.t.ppf((1 + confidence) / 2, degrees_of_freedom))
    if abs(mean) < _ROUNDING:
        p_value = 1.0
    elif standard_error == 0:
        p_value = 0.0
    else:
        p_value = 2 * float(stats.t.sf(abs(mean) / standard_error, degrees_of_freedom))
    return Estimate(mean, mean - margin, mean + margin, p_value)


def _wilson(rate: float, n_rows: float, quantile: float) -> tuple[float, float]:
    """Wilson's score interval for a proportion that was seen in `n_rows` rows."""
    added = quantile**2
    center = (rate * n_rows + added / 2) / (n_rows + added)
    margin = quantile * float(np.sqrt(rate * (1 - rate) * n_rows + added / 4)) / (n_rows + added)
    return center - margin, center + margin
