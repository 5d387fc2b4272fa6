"""The rule that turns a row's probabilities into an answer."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from bnens._basics.arguments import check_number
from bnens._basics.labels import TIE_TOLERANCE, Label, most_probable, rarer_class
from bnens._core.decisions.arguments import (
    NamedCosts,
    class_position,
    cost_matrix,
    is_bare_share,
    need_positive,
    payoff_of,
    read_costs,
    read_shares,
)
from bnens.exceptions import FittingWarning, ParameterError

# Of two classes, one with more than this share is not clearly the rarer: another sample could have it otherwise.
_NEARLY_HALF = 0.48


@dataclass(frozen=True, eq=False)
class DecisionRule:
    """Classes are named by their positions.

    Attributes
    ----------
    positive : the class of interest; None if there are many and none was named
    named_costs : the costs that the user gave, or None
    threshold : the probability from which it answers the positive class, as given or as two classes' costs imply
    shares : (n_classes,), those of the classes where the model is used; None if they are as in training
    """

    classes: tuple[Label, ...]
    positive: int | None
    named_costs: NamedCosts | None
    threshold: float | None
    shares: np.ndarray | None

    @cached_property
    def costs(self) -> np.ndarray | None:
        """(n_classes, n_classes), true by predicted."""
        return None if self.named_costs is None else cost_matrix(self.named_costs, len(self.classes))

    @cached_property
    def merits(self) -> np.ndarray:
        """True by predicted, from 0 to 1. Short of the threshold, the answer is that of the largest expected merit."""
        if self.threshold is not None:
            return np.diag(np.arange(len(self.classes)) != self.positive).astype(np.float64)
        if self.costs is None:
            return np.eye(len(self.classes))
        savings = self.costs.max(axis=1, keepdims=True) - self.costs
        return savings / savings.max()

    def decide(self, probabilities: np.ndarray) -> np.ndarray:
        """The position of the answer, for probabilities (..., n_classes)."""
        answers = most_probable(probabilities @ self.merits)
        if self.threshold is None or self.positive is None:
            return answers
        return np.where(probabilities[..., self.positive] >= self.least_probability, self.positive, answers)

    @property
    def least_probability(self) -> float:
        """The threshold, less what rounding may have taken from a probability that equals it."""
        return (self.threshold or 0.0) * (1 - TIE_TOLERANCE)

    def as_arguments(self) -> dict[str, Any]:
        """Plain arguments from which `make_rule` makes this rule again."""
        arguments: dict[str, Any] = {"costs": None, "threshold": self.threshold, "positive": None, "class_prior": None}
        if self.named_costs is not None:
            by_true_class: dict[Label, dict[Label, float]] = {}
            for (true, predicted), cost in sorted(self.named_costs.items()):
                by_true_class.setdefault(self.classes[true], {})[self.classes[predicted]] = cost
            arguments |= {"costs": by_true_class, "threshold": None}
        if self.positive is not None:
            arguments["positive"] = self.classes[self.positive]
        if self.shares is not None:
            arguments["class_prior"] = dict(zip(self.classes, self.shares.tolist(), strict=True))
        return arguments


def make_rule(
    classes: Sequence[Label], seen: np.ndarray | None, *, costs: Any, threshold: Any, positive: Any, class_prior: Any
) -> DecisionRule:
    """Check the user's arguments. `seen` has the classes' shares of the training rows, if those are known."""
    if costs is not None and threshold is not None:
        raise ParameterError("`costs` and `threshold` each settle the answer. Give one of them.")
    position = _positive_position(classes, seen, positive, class_prior)
    shares = None if class_prior is None else read_shares(class_prior, classes, position)
    named_costs = None
    if threshold is not None:
        threshold = check_number("`threshold`", threshold, 0, 1, closed=True)
        need_positive("`threshold`", position, classes)
    if costs is not None:
        named_costs = read_costs(costs, classes, position)
        matrix = cost_matrix(named_costs, len(classes))
        _check_decides(matrix, classes)
        if len(classes) == 2 and position is not None:
            threshold = _implied_threshold(matrix, position)
    return DecisionRule(tuple(classes), position, named_costs, threshold, shares)


def warn_of_doubts(
    rule: DecisionRule, seen: np.ndarray | None, *, costs: Any, threshold: Any, positive: Any, class_prior: Any
) -> None:
    """Warn where the arguments from which the rule was made may not say what the user means."""
    rests_on_positive = threshold is not None or payoff_of(costs) is not None or is_bare_share(class_prior)
    is_guess = positive is None and _is_nearly_even(seen) and not _prior_settles_positive(rule.classes, class_prior)
    if rests_on_positive and is_guess and rule.positive is not None:
        warnings.warn(
            f"The two classes are about equally common, and {rule.classes[rule.positive]!r} is taken as the positive "
            "one. Other rows could give the other. Name it with `positive`.",
            FittingWarning,
            stacklevel=4,
        )
    if rule.named_costs is None or min(rule.named_costs.values(), default=0) >= 0:
        return
    for true, predicted in np.ndindex(len(rule.classes), len(rule.classes)):
        if true != predicted and (true, predicted) not in rule.named_costs:
            warnings.warn(
                f"`costs` has a gain, but answering {rule.classes[predicted]!r} for {rule.classes[true]!r} is left at "
                "the default cost of 1, which is hardly in the gain's unit. Give every mistake a cost, even 0.",
                FittingWarning,
                stacklevel=4,
            )
            return


def _positive_position(classes: Sequence[Label], seen: np.ndarray | None, positive: Any, prior: Any) -> int | None:
    """The class that is named, or else the rarer of two: in training, or if that was balanced, in use."""
    if positive is not None:
        return class_position("positive", positive, classes)
    if len(classes) != 2:
        return None
    if (seen is None or _is_nearly_even(seen)) and _prior_settles_positive(classes, prior):
        return rarer_class(read_shares(prior, classes, None))
    return None if seen is None else rarer_class(seen)


def _is_nearly_even(shares: np.ndarray | None) -> bool:
    return shares is not None and len(shares) == 2 and shares.min() > _NEARLY_HALF


def _prior_settles_positive(classes: Sequence[Label], class_prior: Any) -> bool:
    if class_prior is None or is_bare_share(class_prior):
        return False
    return not _is_nearly_even(read_shares(class_prior, classes, None))


def _check_decides(costs: np.ndarray, classes: Sequence[Label]) -> None:
    """An answer that is among the cheapest for every true class is so for every mixture of them."""
    is_cheapest = costs == costs.min(axis=1, keepdims=True)
    if is_cheapest.all():
        raise ParameterError("Under `costs` all answers cost the same, so nothing is decided. Give mistakes a cost.")
    always_cheapest = np.flatnonzero(is_cheapest.all(axis=0))
    if len(always_cheapest):
        raise ParameterError(
            f"Under `costs` no answer is ever cheaper than {classes[always_cheapest[0]]!r}, whatever the row, so "
            "nothing is decided. Make that answer cost more than the right one for some other class."
        )
    if not is_cheapest.diagonal().any():
        raise ParameterError(
            "Under `costs` a mistake is cheaper than the right answer for every class. Write a gain as a negative cost."
        )


def _implied_threshold(costs: np.ndarray, positive: int) -> float:
    """The probability of the positive class at which both answers have the same expected cost."""
    negative = 1 - positive
    false_alarm = costs[negative, positive] - costs[negative, negative]
    miss = costs[positive, negative] - costs[positive, positive]
    return float(false_alarm / (false_alarm + miss))
