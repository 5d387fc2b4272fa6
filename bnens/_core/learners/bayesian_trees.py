"""Bayesian TAN: the posterior over trees, after Meila and Jaakkola (2006)."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

import numpy as np

from bnens._core.counts.counts import Counts, Scope
from bnens._core.data.schema import Schema
from bnens._core.families.categorical.posterior import table_posterior
from bnens._core.families.priors import Prior
from bnens._core.graphs.structure import Structure
from bnens._core.learners.constraints import Constraints
from bnens._core.learners.fitting import Fitting, all_subsets
from bnens._core.learners.tree_distribution import TreeDistribution
from bnens._core.learners.trees import tree_structure
from bnens._core.nodes.leaves import NetworkLeaf
from bnens._core.nodes.model import FittedModel
from bnens._core.nodes.pools import Mixture


@dataclass(frozen=True)
class TreePosteriorLearner:
    """Every directed tree that meets the constraints is equally probable before the rows are seen.

    `record` is given the posterior probability of each arc: (n_features, n_features), as [parent, child].
    """

    n_trees: int
    constraints: Constraints
    seed: int
    record: Callable[[np.ndarray], None]

    def possible_scopes(self, schema: Schema) -> Iterable[Scope]:
        return all_subsets(schema.features, 2)

    def learn(self, fitting: Fitting) -> FittedModel:
        schema = fitting.schema
        counts = fitting.need(self.possible_scopes(schema))
        allowed, can_be_root = self.constraints.tree_choices(schema, self._optional_arcs(schema))
        posterior = TreeDistribution(log_bayes_factors(counts, fitting.prior, allowed), can_be_root)
        random = np.random.default_rng(self.seed)
        structures = [tree_structure(posterior.draw(random), schema.features) for _ in range(self.n_trees)]
        members = {structure: NetworkLeaf(fitting.network(structure)) for structure in dict.fromkeys(structures)}
        self.record(posterior.arc_probabilities())
        return FittedModel(Mixture(tuple(members[structure] for structure in structures)), counts)

    def _optional_arcs(self, schema: Schema) -> np.ndarray:
        """A feature of one state stays out. Arcs through it cost nothing, so it would change the others' posterior."""
        varies = np.array([column.n_states > 1 for column in schema.columns])
        return self.constraints.allowed(schema, schema.features) & np.outer(varies, varies)


def log_bayes_factors(counts: Counts, prior: Prior, allowed: np.ndarray) -> np.ndarray:
    """[parent, child]: the child's log evidence with that parent, less that with none; minus infinity if not allowed.

    Both are of the rows that have the two features. Otherwise a parent would gain by being missing.
    """
    features = counts.schema.features
    naive = Structure.naive(features)
    factors = np.full(allowed.shape, -np.inf)
    for j, child in enumerate(features):
        alone = table_posterior(counts, prior, naive, child)
        for i in np.flatnonzero(allowed[:, j]):
            joined = table_posterior(counts, prior, Structure({child: [features[i]]}), child)
            on_same_rows = replace(alone, counts=joined.counts.sum(axis=1))
            factors[i, j] = joined.log_evidence() - on_same_rows.log_evidence()
    return factors
