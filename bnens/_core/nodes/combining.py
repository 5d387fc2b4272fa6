"""The argument `combiner`: one of our rules by name, or the user's function."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from bnens._basics.arguments import check_choice
from bnens.combiners import COMBINERS, TRAINED, Combiner, fit_combiner
from bnens.exceptions import ParameterError

Rule = str | Callable[[np.ndarray], np.ndarray]
# The rules that take the user's own weight for each member.
WEIGHABLE = ("mean", "product", "vote")


@dataclass(frozen=True, eq=False)
class FunctionCombiner(Combiner):
    """The user's `function` from (n_rows, n_members, n_classes) to (n_rows, n_classes). Its rows are normalized."""

    name: str = "function"
    function: Callable[[np.ndarray], np.ndarray] = field(kw_only=True)

    def __call__(self, outputs: np.ndarray) -> np.ndarray:
        support = np.asarray(self.function(outputs), dtype=np.float64)
        expected = (len(outputs), outputs.shape[2])
        if support.shape != expected:
            raise ParameterError(
                f"The combiner function returned the shape {support.shape} for members' probabilities of shape "
                f"{outputs.shape}. It must return {expected}: a row for each row, and a column for each class."
            )
        totals = support.sum(axis=1, keepdims=True)
        if not np.isfinite(support).all() or (support < 0).any() or not totals.all():
            raise ParameterError(
                "The combiner function returned a negative number, a NaN or a row of zeros. It must return "
                "probabilities, or numbers in proportion to them."
            )
        return support / totals


def check_rule(rule: Any) -> Rule:
    return rule if callable(rule) else check_choice("combiner", rule, COMBINERS)


def is_trained(rule: Any) -> bool:
    """Whether the rule learns from the members' held-out outputs."""
    return isinstance(rule, str) and rule in TRAINED


def make_combiner(
    rule: Rule, outputs: np.ndarray | None = None, labels: np.ndarray | None = None, weights: np.ndarray | None = None
) -> Combiner:
    """Only a trained rule needs the other arguments, which are those of `fit_combiner`."""
    if callable(rule):
        return FunctionCombiner(function=rule)
    return fit_combiner(rule, outputs, labels, weights)
