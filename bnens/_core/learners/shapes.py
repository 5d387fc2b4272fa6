"""Forks, colliders and chains of three features: their structures, their learner, and the evidence for each."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import permutations
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp, softmax

from bnens._core.counts.counts import Counts, Scope, key_of
from bnens._core.data.schema import Schema
from bnens._core.families.priors import Prior
from bnens._core.families.registry import by_family, can_be_parent, family_of, family_over, relevance
from bnens._core.graphs.structure import Structure
from bnens._core.learners.fitting import all_subsets
from bnens._core.learners.statistics import Statistics

SHAPES = ("fork", "collider", "chain")
# Of a collider, a fork, a single arc and none. Each arc halves them, so that rows too few to tell claim no collider.
_PRIOR_ODDS = (1, 1, 2, 4)


def shaped(shape: str, features: Sequence[str]) -> Structure:
    """A shape over three features, its hub first; over fewer, the largest part that there is room for."""
    if shape == "chain" and len(features) == 3:
        return Structure.chain(*features)
    return Structure.fork(*features) if shape == "fork" else Structure.collider(*features)


def hub_structures(schema: Schema, shape: str, triple: Sequence[str]) -> list[Structure]:
    """The fork or the collider around each of three features, but for those with an arc that cannot be.

    If x cannot be a parent of d, the fork d <- x -> z is written d -> x -> z, which has the same independence.
    """
    structures = []
    for hub in triple:
        others = [name for name in triple if name != hub]
        structure = shaped(shape, [hub, *others])
        children = [name for name in others if can_be_parent(schema[hub], schema[name])]
        if shape == "fork" and len(others) == 2 and len(children) == 1:
            (first,) = set(others) - set(children)
            structure = Structure.chain(hub, first, children[0])
        if all(can_be_parent(schema[parent], schema[child]) for parent, child in structure.arcs):
            structures.append(structure)
    return structures


def rank_features(counts: Counts, features: Sequence[str]) -> list[str]:
    """The most informative first."""
    return sorted(features, key=lambda name: -relevance(counts, name))


@dataclass(frozen=True)
class BestTriple:
    """A shape over the three most informative features of one family, among which an arc may point either way."""

    shape: str

    def __call__(self, statistics: Statistics) -> Structure:
        counts = statistics.count([name] for name in statistics.features)
        triples = [
            rank_features(counts, group)[:3] for group in by_family(statistics.schema, statistics.features).values()
        ]
        best = max(triples, key=lambda triple: (len(triple), sum(relevance(counts, name) for name in triple)))
        return shaped(self.shape, best)

    def possible_scopes(self, schema: Schema) -> Iterable[Scope]:
        groups = by_family(schema, schema.features).values()
        return [scope for group in groups for size in (2, 3) for scope in all_subsets(group, size)]


# The evidence for each shape


class ShapeEvidence(NamedTuple):
    """The log Bayes factor of each kind of graph against the one with no arc."""

    collider: float
    fork: float
    single_arc: float

    @property
    def p_collider(self) -> float:
        return float(softmax(np.append(self, 0.0) + np.log(_PRIOR_ODDS))[0])


def shape_evidence(counts: Counts, prior: Prior, triple: Scope) -> ShapeEvidence:
    """The evidence that three features form a collider within each class, on the rows that have all three.

    Forks and colliders alone would not do as rivals: on unrelated columns one of them must win, and with few rows for
    each cell it is the collider, by any margin. So a single arc and no arc compete too. The graphs of one kind have
    even odds.
    """
    schema = counts.schema
    complete = family_over(schema, triple).complete_rows(counts, key_of(schema, triple))

    @cache
    def gain(child: str, parents: Scope) -> float:
        """The log Bayes factor of these parents against none."""
        return family_of(schema, child).log_bayes_factor(complete, prior, (*parents, child)) if parents else 0.0

    def gains_of(shape: str) -> list[float]:
        structures = hub_structures(schema, shape, triple)
        return [sum(gain(child, tuple(parents)) for child, parents in one.parents.items()) for one in structures]

    arcs = [pair for pair in permutations(triple, 2) if can_be_parent(schema[pair[0]], schema[pair[1]])]
    single_arcs = [gain(child, (parent,)) for parent, child in arcs] or [0.0]
    kinds = (gains_of("collider"), gains_of("fork"), single_arcs)
    return ShapeEvidence(*(float(logsumexp(gains) - np.log(len(gains))) for gains in kinds))
