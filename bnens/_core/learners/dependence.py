"""AODE: the learner that counts every pair of features."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import cast

from bnens._basics.limits import MAX_A2DE_FEATURES
from bnens._core.counts.counts import Scope
from bnens._core.data.schema import Schema
from bnens._core.graphs.structure import Structure
from bnens._core.learners.fitting import Fitting, all_subsets
from bnens._core.networks.kinds import CountedNetwork
from bnens._core.nodes.averaged_dependence import AveragedDependence
from bnens._core.nodes.model import FittedModel
from bnens.exceptions import StructureError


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
