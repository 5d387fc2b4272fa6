"""The pool that combines its children by a rule, and the argument `combiner` that names the rule."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from bnens._basics.arguments import check_choice
from bnens._basics.caching import cached_property
from bnens._core.counts.counts import Counts
from bnens._core.data.encoding import Encoded
from bnens._core.networks.scores import Scores, WithoutEach
from bnens._core.nodes.model_average import ModelAverage
from bnens._core.nodes.node import MemberWeights, Node, Pool, require
from bnens._core.nodes.pools import Mean
from bnens.combiners import COMBINERS, TRAINED, Combiner, fit_combiner
from bnens.exceptions import ParameterError

# One of `COMBINERS`, `EVIDENCE`, or the user's function.
Rule = str | Callable[[np.ndarray], np.ndarray]
# The rule that needs the members' networks, where those of `COMBINERS` need only their probabilities.
EVIDENCE = "evidence"
# The rules that take the user's own weight for each member.
WEIGHABLE = ("mean", "geometric", "product", "vote", EVIDENCE)
# The rules that have a weight for each member, and what that is.
_WEIGHT_IS = {
    "mean": "the member's share of the pooled probabilities",
    "geometric": "the exponent of the member's probabilities in their geometric mean",
    "product": "the exponent of the member's probabilities in their product",
    "vote": "the member's share of the votes",
    "weighted_vote": "what the member's vote counts for: the log odds that it is right, against guessing",
    "stacked": "the exponent of the member's probabilities in their product, fitted to held-out rows",
    "local": "the member's mean share over held-out rows. Each row has shares of its own",
}


class HeldOutOutputs(NamedTuple):
    """What a trained rule learns from: members' `outputs` (n_rows, n_members, n_classes) on rows new to them."""

    outputs: np.ndarray
    labels: np.ndarray
    weights: np.ndarray


@dataclass(frozen=True, eq=False)
class Combination(Pool):
    """The children's class probabilities under one of the rules of `bnens.combiners`."""

    combiner: Combiner

    def combine(self, scores: Iterable[Scores]) -> Scores:
        outputs = np.stack([own.probabilities for own in scores], axis=-2)
        *leading, n_members, n_classes = outputs.shape
        combined = self.combiner(outputs.reshape(-1, n_members, n_classes))
        return Scores.of_probabilities(combined.reshape(*leading, n_classes))

    def without_each(self, encoded: Encoded) -> WithoutEach:
        """The rule is applied for one feature at a time, to outputs in which only that feature's users change."""
        of_children = [child.without_each(encoded) for child in self.children]
        known = np.stack([answers.scores.probabilities[-1] for answers in of_children], axis=1)
        combined = np.empty((len(self.used_features) + 1, len(known), known.shape[2]))
        for position, name in enumerate((*self.used_features, None)):
            outputs = known.copy()
            for child, (features, scores) in enumerate(of_children):
                if name in features:
                    outputs[:, child] = scores.probabilities[features.index(name)]
            combined[position] = self.combiner(outputs)
        return WithoutEach(self.used_features, Scores.of_probabilities(combined))

    @cached_property
    def width_without_each(self) -> int:
        own = (1 + len(self.used_features)) * len(self.schema.classes)
        return own + sum(child.width_without_each for child in self.children)

    @property
    def child_weights(self) -> np.ndarray:
        """Children count alike, unless the user gave them weights."""
        if self.combiner.name not in WEIGHABLE or "weights" not in self.combiner.state:
            return super().child_weights
        return self.combiner.state["weights"] / self.combiner.state["weights"].sum()

    @property
    def member_weights(self) -> MemberWeights:
        name = self.combiner.name
        if name not in _WEIGHT_IS:
            return MemberWeights(None, f'The combiner "{name}" has no weight for each member.')
        values = self.combiner.state["weights"] if name in TRAINED else self.child_weights
        return MemberWeights(values * len(values) if name == "product" else values, f"A weight is {_WEIGHT_IS[name]}.")

    def recounted(self, counts: Counts) -> Node:
        children, state = super().recounted(counts).children, dict(self.combiner.state)
        if "priors" in state:  # of the product rule
            state["priors"] = np.array([child.assumed_priors() for child in children])
        return Combination(children, replace(self.combiner, state=state))

    def check_fields(self) -> None:
        super().check_fields()
        name, state = self.combiner.name, self.combiner.state
        require(name in COMBINERS, "its combining rule is not known")
        n_members, n_classes = len(self.children), len(self.schema.classes)
        shapes = {key: part.shape for key, part in state.items()}
        if name in TRAINED:
            # What the rule learns from one row has the right shapes, but for the number of answers or regions.
            one_row = fit_combiner(name, np.full((1, n_members, n_classes), 1 / n_classes), np.zeros(1, dtype=int))
            expected = {key: part.shape for key, part in one_row.state.items()}
            for key in expected.keys() & {"answers", "centers", "counts"}:
                expected[key] = (len(state.get("counts", ())), *expected[key][1:])
        else:
            allowed = {"weights": (n_members,)} | ({"priors": (n_members, n_classes)} if name == "product" else {})
            expected = {key: shape for key, shape in allowed.items() if key in state}
        unsigned = state.keys() - ({"weights"} if name == "stacked" else {"competence", "slopes"})
        is_sound = shapes == expected and all((state[key] >= 0).all() for key in unsigned)
        require(is_sound and all(part.size for part in state.values()), "its combining rule is malformed")


def pool_of(members: Sequence[Node], combiner: Combiner) -> Pool:
    """The plain mean has a pool of its own, which is faster and needs less memory."""
    if combiner.name == "mean" and not combiner.state:
        return Mean(tuple(members))
    if combiner.name == EVIDENCE:
        return ModelAverage(tuple(members), combiner.state.get("weights", np.ones(len(members)))).checked()
    return Combination(tuple(members), combiner)


def combiner_of(node: Node) -> Combiner:
    """The rule that `pool_of` makes this pool from. It is the mean for a node that has none."""
    if isinstance(node, ModelAverage):
        return Combiner(EVIDENCE, {"weights": node.prior})
    return node.combiner if isinstance(node, Combination) else Combiner()


def check_rule(rule: Any) -> Rule:
    return rule if callable(rule) else check_choice("combiner", rule, (*COMBINERS, EVIDENCE))


def is_trained(rule: Any) -> bool:
    """Whether the rule learns from the members' held-out outputs."""
    return isinstance(rule, str) and rule in TRAINED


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
