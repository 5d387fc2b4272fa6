"""AODE: the learner that counts every pair of features."""

from collections.abc import Iterable
from dataclasses import dataclass

from bnens._core.counts.counts import Scope
from bnens._core.data.schema import Schema
from bnens._core.learners.fitting import Fitting, all_subsets
from bnens._core.model.ensemble import Ensemble
from bnens._core.model.one_dependence import JointPool
from bnens._core.parameters.structure import Structure


@dataclass(frozen=True)
class OneDependenceLearner:
    """One network for each feature, with that feature as a parent of all the others."""

    min_support: float

    def possible_scopes(self, schema: Schema) -> Iterable[Scope]:
        return all_subsets(schema.features, 2)

    def learn(self, fitting: Fitting) -> Ensemble:
        counts = fitting.need(self.possible_scopes(fitting.schema))
        pool = JointPool(fitting.network(Structure.naive(fitting.schema.features)), self.min_support)
        for network in pool.networks:
            network.check_mode()
        return Ensemble(counts, (pool,))
