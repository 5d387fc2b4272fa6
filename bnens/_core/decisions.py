"""From probabilities to answers: the rule that the arguments of `DecisionClassifier` make."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from bnens._basics.arguments import check_number
from bnens._basics.labels import TIE_TOLERANCE, Label, format_number, most_probable, rarer_class
from bnens._core.rule_arguments import (
    NamedCosts,
    class_position,
    cost_matrix,
    is_one_number,
    need_positive,
    payoff_of,
    read_costs,
    read_priors,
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
    threshold : the probability from which it answers the positive class, as given or as two classes' costs imply.
        A rule that abstains has none
    priors : (n_classes,), the class priors where the model is used; None if they are as in training
    abstain : the cost of giving no answer, or None. With it there are always costs
    coverage, by_class : the probability that a prediction set holds the true class, and whether that is for each class
    """

    classes: tuple[Label, ...]
    positive: int | None
    named_costs: NamedCosts | None
    threshold: float | None
    priors: np.ndarray | None
    abstain: float | None = None
    coverage: float | None = None
    by_class: bool = False

    @cached_property
    def costs(self) -> np.ndarray | None:
        """(n_classes, n_classes), true by predicted."""
        return None if self.named_costs is None else cost_matrix(self.named_costs, len(self.classes))

    @cached_property
    def merits(self) -> np.ndarray:
        """What each answer saves against the dearest one, true by predicted, scaled to run from 0 to 1.

        The answer is that of the largest expected merit. Under a threshold the positive class has none, as only
        reaching the threshold can choose it.
        """
        if self.threshold is not None:
            return np.diag(np.arange(len(self.classes)) != self.positive).astype(np.float64)
        return np.eye(len(self.classes)) if self.costs is None else self.merits_of(self.costs)

    def merits_of(self, costs: np.ndarray) -> np.ndarray:
        """Any costs (n_classes, n_answers) on the scale of `merits`."""
        assert self.costs is not None
        dearest = self.costs.max(axis=1, keepdims=True)
        return (dearest - costs) / (dearest - self.costs).max()

    def decide(self, probabilities: np.ndarray) -> np.ndarray:
        """The position of the best class to answer, for probabilities (..., n_classes). It may yet be withheld."""
        answers = most_probable(probabilities @ self.merits)
        if self.threshold is None or self.positive is None:
            return answers
        return np.where(probabilities[..., self.positive] >= self.least_probability, self.positive, answers)

    def abstains(self, probabilities: np.ndarray) -> np.ndarray:
        """(n_rows,): whether every answer is expected to cost more than giving none."""
        if self.abstain is None or self.costs is None:
            return np.zeros(len(probabilities), dtype=bool)
        return (probabilities @ self.costs).min(axis=1) > self.most_cost

    @property
    def most_cost(self) -> float:
        """The cost of abstaining, plus what rounding may have added to an expected cost that equals it."""
        assert self.abstain is not None and self.costs is not None
        return self.abstain + TIE_TOLERANCE * float(np.abs(self.costs).max())

    @property
    def least_probability(self) -> float:
        """The threshold, less what rounding may have taken from a probability that equals it."""
        return (self.threshold or 0.0) * (1 - TIE_TOLERANCE)

    def as_arguments(self) -> dict[str, Any]:
        """Plain arguments from which `make_rule` makes this rule again."""
        arguments: dict[str, Any] = {"costs": None, "threshold": self.threshold, "positive": None, "class_prior": None}
        arguments |= {"abstain": self.abstain, "coverage": self.coverage, "by_class": self.by_class}
        if self.named_costs is not None and (self.named_costs or self.abstain is None):
            by_true_class: dict[Label, dict[Label, float]] = {}
            for (true, predicted), cost in sorted(self.named_costs.items()):
                by_true_class.setdefault(self.classes[true], {})[self.classes[predicted]] = cost
            arguments |= {"costs": by_true_class, "threshold": None}
        if self.positive is not None:
            arguments["positive"] = self.classes[self.positive]
        if self.priors is not None:
            arguments["class_prior"] = dict(zip(self.classes, self.priors.tolist(), strict=True))
        return arguments


def make_rule(
    classes: Sequence[Label],
    seen: np.ndarray | None,
    *,
    costs: Any,
    threshold: Any,
    positive: Any,
    class_prior: Any,
    abstain: Any,
    coverage: Any,
    by_class: Any,
) -> DecisionRule:
    """Check the user's arguments. `seen` has the class proportions of the training rows, if those are known."""
    if costs is not None and threshold is not None:
        raise ParameterError("`costs` and `threshold` each settle the answer. Give one of them.")
    if abstain is not None and threshold is not None:
        raise ParameterError("`abstain` is weighed against costs, and a `threshold` has none. Give `costs` instead.")
    if abstain is not None and costs is None:
        costs = {}  # each mistake then costs 1
    position = _positive_position(classes, seen, positive, class_prior)
    priors = None if class_prior is None else read_priors(class_prior, classes, position)
    named_costs = None
    if threshold is not None:
        threshold = check_number("`threshold`", threshold, 0, 1, closed=True)
        need_positive("`threshold`", position, classes)
    if costs is not None:
        named_costs = read_costs(costs, classes, position)
        matrix = cost_matrix(named_costs, len(classes))
        _check_decides(matrix, classes)
        if abstain is not None:
            abstain = _checked_abstain(abstain, matrix)
        elif len(classes) == 2 and position is not None:
            # The probability of the positive class at which both answers have the same expected cost.
            false_alarm = matrix[1 - position, position] - matrix[1 - position, 1 - position]
            miss = matrix[position, 1 - position] - matrix[position, position]
            threshold = float(false_alarm / (false_alarm + miss))
    if not isinstance(by_class, bool | np.bool_):
        raise ParameterError(f"`by_class` must be True or False, not {by_class!r}.")
    if coverage is not None:
        coverage = check_number("`coverage`", coverage, 0, 1)
    elif by_class:
        raise ParameterError("`by_class` is about prediction sets. Give their level too, such as `coverage=0.9`.")
    return DecisionRule(tuple(classes), position, named_costs, threshold, priors, abstain, coverage, bool(by_class))


def warn_of_doubts(
    rule: DecisionRule,
    seen: np.ndarray | None,
    *,
    costs: Any,
    threshold: Any,
    positive: Any,
    class_prior: Any,
    **_: Any,
) -> None:
    """Warn where the arguments from which the rule was made may not say what the user means."""
    rests_on_positive = threshold is not None or payoff_of(costs) is not None or is_one_number(class_prior)
    is_guess = positive is None and _is_nearly_even(seen) and not _prior_settles_positive(rule.classes, class_prior)
    if rests_on_positive and is_guess and rule.positive is not None:
        warnings.warn(
            f"The two classes are about equally common, and {rule.classes[rule.positive]!r} is taken as the positive "
            "one. Other rows could give the other. Name it with `positive`.",
            FittingWarning,
            stacklevel=4,
        )
    if rule.abstain is not None and (dearest := _dearest_best_answer(rule)) <= rule.most_cost:
        warnings.warn(
            f"With `abstain={rule.abstain:g}` the model always answers, as its best answer is never expected to cost "
            f"more than {dearest:.3g}. To leave the unsure rows out, give less than that.",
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


def abstain_sentence(rule: DecisionRule) -> str:
    """What a rule that abstains does, for a reader."""
    cost = rule.abstain or 0.0
    if rule.named_costs:
        return f"It gives the answer of the least expected cost, or none if that cost is above {format_number(cost)}."
    return f"It answers only if it is at least {format_number(100 * max(1 - cost, 0))}% sure of a class."


def coverage_sentence(rule: DecisionRule) -> str:
    """What a rule's prediction sets promise, for a reader."""
    rows = "the new rows of each class" if rule.by_class else "new rows"
    return f"Its prediction sets hold the true class for {format_number(100 * (rule.coverage or 0))}% of {rows}."


def _checked_abstain(abstain: Any, costs: np.ndarray) -> float:
    cost = check_number("`abstain`", abstain)
    if cost <= costs.min():
        raise ParameterError(
            f"With `abstain={cost:g}` no answer is ever cheaper than giving none. It must cost more than "
            f"{costs.min():g}, as the cheapest answer does."
        )
    return cost


def _dearest_best_answer(rule: DecisionRule) -> float:
    """The most that a row's best answer can be expected to cost: the value of the game whose payoffs are the costs."""
    n_classes = len(rule.classes)
    if not rule.named_costs or rule.costs is None:
        return 1 - 1 / n_classes
    from scipy.optimize import linprog

    # The unknowns are the probabilities, and a value that is at most each answer's expected cost.
    is_value = np.arange(n_classes + 1) == n_classes
    answers = np.column_stack([-rule.costs.T, np.ones(n_classes)])
    bounds = [(0, 1)] * n_classes + [(None, None)]
    return -float(linprog(-1.0 * is_value, answers, np.zeros(n_classes), [1.0 * ~is_value], [1], bounds).fun) + 0.0


def _positive_position(classes: Sequence[Label], seen: np.ndarray | None, positive: Any, prior: Any) -> int | None:
    """The class that is named, or else the rarer of two: in training, or if that was balanced, in use."""
    if positive is not None:
        return class_position("positive", positive, classes)
    if len(classes) != 2:
        return None
    if (seen is None or _is_nearly_even(seen)) and _prior_settles_positive(classes, prior):
        return rarer_class(read_priors(prior, classes, None))
    return None if seen is None else rarer_class(seen)


def _is_nearly_even(priors: np.ndarray | None) -> bool:
    return priors is not None and len(priors) == 2 and priors.min() > _NEARLY_HALF


def _prior_settles_positive(classes: Sequence[Label], class_prior: Any) -> bool:
    if class_prior is None or is_one_number(class_prior):
        return False
    return not _is_nearly_even(read_priors(class_prior, classes, None))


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
