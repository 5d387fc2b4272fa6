"""The learners of fixed shapes: a structure that the user gives, or a fork, collider or chain of the best features."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from bnens._core.counts.counts import Counts, Scope
from bnens._core.data.schema import Schema
from bnens._core.families.registry import by_family, can_be_parent, check_arcs, relevance
from bnens._core.graphs.structure import Structure, scopes_of
from bnens._core.learners.fitting import all_subsets
from bnens._core.learners.statistics import Statistics

SHAPES = ("fork", "collider", "chain")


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
class GivenStructure:
    structure: Structure

    def __call__(self, statistics: Statistics) -> Structure:
        return self.structure

    def possible_scopes(self, schema: Schema) -> Iterable[Scope]:
        check_arcs(schema, self.structure)
        return scopes_of(self.structure)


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
