"""Rows in order of one class's log odds: what ROC AUC, average precision, gains and thresholds all come from."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np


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

    def roc_auc_slopes(self) -> np.ndarray:
        """(n_rows,): its derivative by each row's weight, from DeLong's placements."""
        area = self.roc_auc()
        positives_above = (self.caught[1:] - self.positives / 2) / self.caught[-1]
        of_positive = (self._negatives_below() - area) / self.caught[-1]
        of_negative = (positives_above - area) / self.false_alarms[-1]
        return np.where(self.is_positive, of_positive[self.steps], of_negative[self.steps])

    def average_precision(self) -> float:
        """The mean, over the positive rows, of the precision at that row's probability."""
        return float(self.positives @ self.precisions / self.caught[-1])

    def average_precision_slopes(self) -> np.ndarray:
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
