"""The learners of fixed shapes: a structure that the user gives, or a fork, collider or chain of the best features."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from bnens._core.counts.counts import Counts, Scope
from bnens._core.counts.information import relevance
from bnens._core.data.schema import Schema
from bnens._core.learners.fitting import all_subsets
from bnens._core.learners.statistics import Statistics
from bnens._core.model.counted import families
from bnens._core.parameters.posteriors import check_arcs
from bnens._core.parameters.structure import Structure

SHAPES = ("fork", "collider", "chain")


def shaped(shape: str, features: Sequence[str]) -> Structure:
    """A shape over three features, its hub first; over fewer, the largest part that there is room for."""
    if shape == "chain" and len(features) == 3:
        return Structure.chain(*features)
    return Structure.fork(*features) if shape == "fork" else Structure.collider(*features)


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
        return families(self.structure)


@dataclass(frozen=True)
class BestTriple:
    """A shape over the three most informative features. Arcs join one kind, so they are all of one kind."""

    shape: str

    def __call__(self, statistics: Statistics) -> Structure:
        counts = statistics.count([name] for name in statistics.features)
        triples = [rank_features(counts, group)[:3] for group in _groups_of_one_kind(statistics.schema)]
        best = max(triples, key=lambda triple: (len(triple), sum(relevance(counts, name) for name in triple)))
        return shaped(self.shape, best)

    def possible_scopes(self, schema: Schema) -> Iterable[Scope]:
        groups = _groups_of_one_kind(schema)
        return [scope for group in groups for size in (2, 3) for scope in all_subsets(group, size)]


def _groups_of_one_kind(schema: Schema) -> list[list[str]]:
    discrete = [column.name for column in schema.columns if column.is_discrete]
    continuous = [column.name for column in schema.columns if not column.is_discrete]
    return [group for group in (discrete, continuous) if group]
