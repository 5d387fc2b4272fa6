"""An ensemble of the structures that some learners return, one network each, over the same counts."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from bnens._core.counts.counts import Scope
from bnens._core.data.schema import Schema
from bnens._core.learners.fitting import Fitting
from bnens._core.learners.single import Learner, SingleNetwork, run_learner
from bnens._core.nodes.leaves import NetworkLeaf
from bnens._core.nodes.model import FittedModel
from bnens._core.nodes.pools import Mean


@dataclass(frozen=True)
class SeveralNetworks:
    learners: Sequence[Learner]

    def learn(self, fitting: Fitting) -> FittedModel:
        structures = [structure for learner in self.learners for structure in run_learner(learner, fitting)]
        members = tuple(map(NetworkLeaf, fitting.networks(structures)))
        return FittedModel(Mean(members), fitting.counts)

    def possible_scopes(self, schema: Schema) -> Iterable[Scope]:
        return [scope for learner in self.learners for scope in SingleNetwork(learner).possible_scopes(schema)]
