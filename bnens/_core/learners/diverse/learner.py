"""An ensemble of a given structural diversity, or of the one that does best on held-out rows."""

from collections.abc import Callable, Iterable
from contextlib import closing
from dataclasses import dataclass, replace

from bnens._basics.hooks import track
from bnens._core.counts.counts import Scope
from bnens._core.data.schema import Schema
from bnens._core.families.categorical.priors import USUAL_PER_STATE, BackOff
from bnens._core.graphs.structure import Structure
from bnens._core.learners.constraints import Constraints
from bnens._core.learners.diverse.graphs import GraphSpace, Parents
from bnens._core.learners.diverse.path import PathPoint, PathScorer, chosen_strengths
from bnens._core.learners.diverse.walk import Walk, walk_to
from bnens._core.learners.fitting import Fitting
from bnens._core.learners.search.learner import search_sample
from bnens._core.nodes.combining import Rule, is_trained
from bnens._core.nodes.leaves import NetworkLeaf
from bnens._core.nodes.model import FittedModel
from bnens._core.nodes.pools import Mean

_AMOUNTS_TRIED = (0.0, 0.2, 0.4, 0.6, 0.8, 0.95)
# The rows from which a trained rule learns. Leaving each out of whole networks is the slowest step of a fit.
_RULE_ROWS = 5000


@dataclass(frozen=True)
class DiverseLearner:
    """A `diversity` of None is chosen. `record` is given the amounts that were tried for that, with their scores.

    If it `chooses_strengths`, those of the back-off prior are chosen on the first graph, and serve every member.
    """

    n_members: int
    base: str
    max_parents: int
    diversity: float | None
    rule: Rule
    constraints: Constraints
    chooses_strengths: bool
    seed: int
    record: Callable[[list[PathPoint]], None]

    def possible_scopes(self, schema: Schema) -> Iterable[Scope]:
        """It needs rows, so it has no `partial_fit`."""
        return ()

    def learn(self, fitting: Fitting) -> FittedModel:
        counts = fitting.need([name] for name in fitting.schema.features)
        space = GraphSpace.of(self.base, self.max_parents, self.constraints, counts, search_sample(fitting))
        if self.chooses_strengths:
            strengths = chosen_strengths(fitting, space.parents(space.first_graph()))
            fitting.prior = replace(fitting.prior, tables=BackOff(strengths, USUAL_PER_STATE))
        if self.diversity is None:
            tried = self._path(fitting, space)
            graphs = tried[min(tried, key=lambda point: point.combined_loss)]
        else:
            tried, graphs = {}, walk_to(space, self.n_members, self.diversity, self.seed).members()
        structures = [Structure(parents) for parents in graphs]
        fitted = FittedModel(Mean(tuple(map(NetworkLeaf, fitting.networks(structures)))), fitting.counts)
        held = fitted.held_out_outputs(fitting.rows, _RULE_ROWS) if is_trained(self.rule) else None
        fitted = fitted.combined(self.rule, held)
        self.record(list(tried))
        return fitted

    def _path(self, fitting: Fitting, space: GraphSpace) -> dict[PathPoint, list[Parents]]:
        """One walk passes all the amounts. One that it gets no nearer to than it was is left out."""
        walk = Walk(space, self.n_members, self.seed)
        tried: dict[PathPoint, list[Parents]] = {}
        with closing(PathScorer(fitting, self.n_members, self.rule, self.seed)) as scorer:
            for amount in track(_AMOUNTS_TRIED, "Trying diversities", len(_AMOUNTS_TRIED)):
                if list(walk.toward(amount)) or not tried:
                    graphs = walk.members()
                    tried[scorer.point(walk.diversity, graphs)] = graphs
        return tried
