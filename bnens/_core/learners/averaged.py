"""The learners of averaged dependence estimators.

AODE and A2DE have a network for every feature, or every pair, as a parent of all the others. An ADE model has forks or
colliders over some triples of features, with a rule that chooses between the two shapes.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, cast

import numpy as np

from bnens._basics.arguments import listing
from bnens._basics.entropy import TOLERANCE
from bnens._basics.hooks import track
from bnens._basics.limits import MAX_A2DE_FEATURES
from bnens._core.counts.counts import Scope, key_of, lacking_states
from bnens._core.data.schema import Schema
from bnens._core.families.registry import family_over, triple_interaction
from bnens._core.graphs.structure import Structure
from bnens._core.learners.fitting import Fitting, all_subsets
from bnens._core.learners.shapes import hub_structures, rank_features, shape_evidence
from bnens._core.learners.statistics import Statistics, statistics_of
from bnens._core.networks.kinds import CountedNetwork
from bnens._core.nodes.averaged_dependence import AveragedDependence
from bnens._core.nodes.combining import Rule, is_trained
from bnens._core.nodes.leaves import NetworkLeaf
from bnens._core.nodes.model import FittedModel
from bnens._core.nodes.pools import Mean, every_answer
from bnens.exceptions import ParameterError, StructureError

# One of SELECTIONS, or the user's function of the statistics and a member's three features.
Selection = str | Callable[[Statistics, tuple[str, ...]], str]

SELECTIONS = ("interaction", "accuracy", "conditional", "evidence", "fork", "collider")
# A discrete feature among Gaussian ones needs a table of its own, since a summary gives no margins.
_TABLE_SIZES = (2, 3, 1)


@dataclass(frozen=True)
class OneDependenceLearner:
    """One network for each feature or each pair, which is a parent of all the others."""

    min_support: float
    n_parents: int = 1
    weighting: str = "equal"

    def possible_scopes(self, schema: Schema) -> Iterable[Scope]:
        if self.n_parents == 2 and len(schema.features) > MAX_A2DE_FEATURES:
            raise StructureError(
                f"With n_parents=2 there is a network for each pair of features, and {len(schema.features):,} features "
                f"are past the limit of {MAX_A2DE_FEATURES}. Use fewer features, or n_parents=1."
            )
        return all_subsets(schema.features, self.n_parents + 1)

    def learn(self, fitting: Fitting) -> FittedModel:
        features = fitting.schema.features
        counts = fitting.need(self.possible_scopes(fitting.schema))
        naive, n_parents = fitting.network(Structure.naive(features)), min(self.n_parents, len(features))
        pool = AveragedDependence.of(naive, n_parents, self.min_support, self.weighting)
        for network in pool.networks:
            cast(CountedNetwork, network).check_mode()
        return FittedModel(pool, counts)


def draw_subspaces(features: Sequence[str], size: int, count: int, random: np.random.RandomState) -> list[Scope]:
    """Random sets of features, distinct while they last. A larger count only adds to the list."""
    size = min(size, len(features))
    available = math.comb(len(features), size)
    subspaces: list[Scope] = []
    seen: set[Scope] = set()
    while len(subspaces) < count:
        if len(seen) == available:
            seen.clear()
        drawn = tuple(features[i] for i in sorted(random.choice(len(features), size, replace=False)))
        if drawn not in seen:
            seen.add(drawn)
            subspaces.append(drawn)
    return subspaces


@dataclass(frozen=True)
class AveragedLearner:
    """One member for each subspace, built on its three most informative features.

    With `keep_rest` the subspace's other features are plain children of the class; without, they are left out.
    """

    subspaces: Sequence[Scope]
    selection: Selection
    combiner: Rule = "mean"
    keep_rest: bool = True

    def possible_scopes(self, schema: Schema) -> Iterable[Scope]:
        self._check_kinds(schema)
        return [scope for subspace in self.subspaces for size in _TABLE_SIZES for scope in all_subsets(subspace, size)]

    def learn(self, fitting: Fitting) -> FittedModel:
        self._check_kinds(fitting.schema)
        statistics = statistics_of(fitting)
        subspaces = self._best_first(statistics)
        statistics.count(scope for part in subspaces for size in _TABLE_SIZES for scope in all_subsets(part[:3], size))
        members, decisions = [], []
        for subspace in track(subspaces, "Choosing structures", len(subspaces)):
            member = cache(partial(_member, fitting))  # a candidate that was scored is not built again
            decision = self._decide(fitting, subspace[:3], member)
            members.append(member(decision["shape"], subspace))
            decisions.append({"features": subspace, **decision})
        fitted = FittedModel(Mean(tuple(members)), fitting.counts, tuple(decisions))
        return fitted.combined(
            self.combiner, fitted.held_out_outputs(fitting.rows) if is_trained(self.combiner) else None
        )

    def _best_first(self, statistics: Statistics) -> list[tuple[str, ...]]:
        """The subspaces, each beginning with the three features that get the arcs."""
        if len(self.subspaces[0]) <= 3:
            return [tuple(subspace) for subspace in self.subspaces]
        counts = statistics.count([name] for name in statistics.features)
        rank = {name: i for i, name in enumerate(rank_features(counts, statistics.features))}
        ordered = [tuple(sorted(subspace, key=rank.__getitem__)) for subspace in self.subspaces]
        return ordered if self.keep_rest else [subspace[:3] for subspace in ordered]

    def _check_kinds(self, schema: Schema) -> None:
        used = key_of(schema, {name for subspace in self.subspaces for name in subspace})
        if lacking_states(schema, used) and self.selection == "accuracy":
            raise ParameterError(
                'selection="accuracy" reads training accuracy from a table of counts, which '
                f'{family_over(schema, used).name} features lack. Use selection="evidence", or numeric="mdl".'
            )

    def _decide(self, fitting: Fitting, triple: tuple[str, ...], member: Callable[..., Mean]) -> dict[str, Any]:
        """The shape, and the figures behind it. Information is in bits."""
        interaction = triple_interaction(fitting.counts, triple) / math.log(2)
        figures = {}
        if callable(self.selection):
            shape = _checked_shape(self.selection(statistics_of(fitting), triple), triple)
        elif self.selection in ("fork", "collider"):
            shape = self.selection
        elif self.selection == "interaction":
            shape = _shape_of_sign(interaction)
        elif self.selection == "conditional":
            conditional = triple_interaction(fitting.counts, triple, given_class=True) / math.log(2)
            shape, figures = _shape_of_sign(conditional), {"conditional_interaction_information": conditional}
        elif self.selection == "accuracy":
            fork, collider = _accuracy(member("fork", triple)), _accuracy(member("collider", triple))
            shape, figures = _shape_of_sign(collider - fork), {"fork_accuracy": fork, "collider_accuracy": collider}
        else:
            evidence = shape_evidence(fitting.counts, fitting.prior, triple)
            shape = _shape_of_sign(evidence.p_collider - 0.5)
            figures = {"fork_evidence": evidence.fork, "collider_evidence": evidence.collider}
        return {"interaction_information": interaction, "shape": shape, **figures}


def _shape_of_sign(lead_of_collider: float) -> str:
    """A tie goes to the fork."""
    return "collider" if lead_of_collider > TOLERANCE else "fork"


def _checked_shape(shape: Any, triple: Scope) -> str:
    if not isinstance(shape, str) or shape not in ("fork", "collider"):
        raise ParameterError(
            f'The selection function returned {shape!r} for {listing(triple)}. It must return "fork" or "collider".'
        )
    return str(shape)


def _member(fitting: Fitting, shape: str, subspace: Scope) -> Mean:
    """The mean of the forks or colliders over the first three features, with the rest as children of the class."""
    triple, rest = subspace[:3], dict.fromkeys(subspace[3:], ())
    cores = hub_structures(fitting.schema, shape, triple)
    return Mean(tuple(NetworkLeaf(fitting.network(Structure({**core.parents, **rest}))) for core in cores))


def _accuracy(member: Mean) -> float:
    """On the training rows, those with missing values included."""
    features, probabilities = every_answer(member.networks)
    table = member.networks[0].counts.table(*features)
    predicted = np.round(probabilities, 12).argmax(axis=0)
    return float(np.take_along_axis(table, predicted[None], axis=0).sum() / table.sum())
