"""Networks whose shape the user gives."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from bnens._core.data.schema import Schema
from bnens._core.learners.fitting import Fitting, Scope, all_subsets, families
from bnens._core.learners.scores import rank_features, relevance
from bnens._core.model.ensemble import Ensemble
from bnens._core.model.network import check_arcs
from bnens._core.parameters.structure import Structure

SHAPES = ("fork", "collider", "chain")


def shaped(shape: str, features: Sequence[str]) -> Structure:
    """A shape over three features, its hub first; over fewer, the largest part that there is room for."""
    if shape == "chain" and len(features) == 3:
        return Structure.chain(*features)
    return Structure.fork(*features) if shape == "fork" else Structure.collider(*features)


@dataclass(frozen=True)
class GivenStructure:
    structure: Structure

    def learn(self, fitting: Fitting) -> Ensemble:
        return fitting.single(self.structure)

    def possible_scopes(self, schema: Schema) -> Iterable[Scope]:
        check_arcs(schema, self.structure)
        return families(self.structure)


@dataclass(frozen=True)
class BestTriple:
    """A shape over the three most informative features. Arcs join one kind, so they are all of one kind."""

    shape: str

    def learn(self, fitting: Fitting) -> Ensemble:
        counts = fitting.need([name] for name in fitting.schema.features)
        triples = [rank_features(counts, group)[:3] for group in _kinds(fitting.schema)]
        best = max(triples, key=lambda triple: (len(triple), sum(relevance(counts, name) for name in triple)))
        return fitting.single(shaped(self.shape, best))

    def possible_scopes(self, schema: Schema) -> Iterable[Scope]:
        return [scope for group in _kinds(schema) for size in (2, 3) for scope in all_subsets(group, size)]


def _kinds(schema: Schema) -> list[list[str]]:
    gaussian = [column.name for column in schema.columns if column.kind == "gaussian"]
    discrete = [column.name for column in schema.columns if column.kind != "gaussian"]
    return [group for group in (discrete, gaussian) if group]
