"""Intervals and paired tests: from the spread between folds, or from the spread between rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

from bnens._core.data.dataset import Dataset
from bnens.evaluation._metrics import DESCRIPTIONS, Score

# Figures that are this close differ only by rounding.
_ROUNDING = 1e-12
# Ten folds give less than this part of the variance between rows about once in a hundred times by chance.
_LEAST_PART_OF_ROW_VARIANCE = 0.25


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
        if DESCRIPTIONS[metric].most != 1 or np.isnan(estimate.low):
            return estimate
        rate = min(max(estimate.mean, 0.0), 1.0)
        if metric == "error":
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
        if DESCRIPTIONS[metric].most != 1 or np.isnan(estimate.low):
            return estimate
        rate = min(max(estimate.mean, 0.0), 1.0)
        variance, size = self.variance(scores)
        if min(rate, 1 - rate) < _ROUNDING:
            tested = self.observations
            n_rows = tested.size if metric == "error" else tested.class_sizes.min()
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


def differences(scores: Sequence[Score], others: Sequence[Score]) -> list[Score]:
    """One model's score minus another's, fold by fold."""
    pairs = zip(scores, others, strict=True)
    return [Score(score.value - other.value, score.influence - other.influence) for score, other in pairs]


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
