"""Bayesian TAN: the posterior over trees, after Meila and Jaakkola (2006).

A directed tree is as probable as the product of its arcs' Bayes factors.

The matrix-tree theorem sums over all trees with one determinant. Bayes factors span thousands of orders of magnitude,
so the subtractions of an ordinary determinant would lose every digit. Here the nodes are eliminated one at a time, as
in Grassmann, Taksar and Heyman's algorithm: removing node k adds the detour

    w[i, k] * w[k, j] / (the total weight entering k)

to each remaining arc i -> j. That only adds and multiplies, so it runs in logs at any scale. Putting the nodes back in
reverse order gives each arc's exact probability, and independent draws.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import logsumexp

from bnens._core.counts.counts import Counts, Scope
from bnens._core.data.schema import Schema
from bnens._core.families.categorical.posterior import table_posterior
from bnens._core.families.priors import Prior
from bnens._core.graphs.structure import Structure
from bnens._core.learners.constraints import Constraints
from bnens._core.learners.fitting import Fitting, all_subsets
from bnens._core.learners.trees import NO_PARENT, tree_structure
from bnens._core.nodes.leaves import NetworkLeaf
from bnens._core.nodes.model import FittedModel
from bnens._core.nodes.pools import Mixture

# In nats. A forest with a tree more than it needs is less probable than any other by at least this much for each node.
_EXTRA_ROOT_PENALTY = 50.0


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


class TreeDistribution:
    """Over the spanning trees; where the arcs allow none, over the forests of as few trees as they allow.

    Parameters
    ----------
    log_weights : (n_nodes, n_nodes), as [parent, child]. Minus infinity rules an arc out
    can_be_root : (n_nodes,). Some forest must have only such roots
    """

    def __init__(self, log_weights: np.ndarray, can_be_root: np.ndarray) -> None:
        self._n_nodes = n_nodes = len(log_weights)
        spread = np.abs(np.where(np.isfinite(log_weights), log_weights, 0)).max(axis=0).sum()
        root_weight = -(2 * spread + _EXTRA_ROOT_PENALTY * n_nodes)
        # The last row is the source, which is never eliminated. Its children are the roots.
        self._direct = np.vstack([log_weights, np.where(can_be_root, root_weight, -np.inf)])
        # Each arc's weight with its detours, as it was when the first of its ends was eliminated.
        self._total = self._direct.copy()
        self._entering = np.empty(n_nodes)
        for node in range(n_nodes):
            self._entering[node] = logsumexp(self._total[node + 1 :, node])
            remaining = self._total[node + 1 :, node + 1 :]
            np.logaddexp(remaining, self._detours_through(node), out=remaining)

    def arc_probabilities(self) -> np.ndarray:
        """The probability that the tree has each arc: (n_nodes, n_nodes), as [parent, child]."""
        probabilities = np.zeros_like(self._total)
        for node in reversed(range(self._n_nodes)):
            later = slice(node + 1, None)
            detours = probabilities[later, later] * _ratio(self._detours_through(node), self._total[later, later])
            probabilities[node, later] = detours.sum(axis=0)
            # Each detour counts an arc into the node, which has just one. The rest follows the entering weights.
            entering = np.exp(self._total[later, node] - self._entering[node])
            probabilities[later, node] = detours.sum(axis=1) + (1 - detours.sum()) * entering / entering.sum()
        probabilities *= _ratio(self._direct, self._total)
        return np.clip(probabilities[: self._n_nodes], 0, 1)

    def draw(self, random: np.random.Generator) -> np.ndarray:
        """One tree, as each node's parent or NO_PARENT."""
        source = self._n_nodes
        parents = np.full(source + 1, source)
        # For each node, the eliminated node through which its arc makes a detour; the source if the arc is direct.
        detour = np.full(source + 1, source)
        for node in reversed(range(self._n_nodes)):
            children = np.flatnonzero(detour == node)
            parents[children] = node
            candidates = node + 1 + np.flatnonzero(~_descends_from(parents, node)[node + 1 :])
            parents[node] = candidates[_choose(self._total[candidates, node], random)]
            for child in (*children, node):
                detour[child] = self._draw_detour(parents[child], child, random)
        return np.where(parents == source, NO_PARENT, parents)[:source]

    def _detours_through(self, node: int) -> np.ndarray:
        """What eliminating the node adds to the arcs between the later ones."""
        return self._total[node + 1 :, node, None] - self._entering[node] + self._total[node, node + 1 :]

    def _draw_detour(self, parent: int, child: int, random: np.random.Generator) -> int:
        earlier = min(parent, child)
        detours = self._total[parent, :earlier] - self._entering[:earlier] + self._total[:earlier, child]
        choice = _choose(np.append(detours, self._direct[parent, child]), random)
        return choice if choice < earlier else self._n_nodes


def _ratio(log_part: np.ndarray, log_whole: np.ndarray) -> np.ndarray:
    """Zero where the whole is zero."""
    return np.exp(log_part - np.where(np.isfinite(log_whole), log_whole, 0))


def _choose(log_weights: np.ndarray, random: np.random.Generator) -> int:
    """A position, in proportion to its weight, by the Gumbel-max rule."""
    return int((log_weights + random.gumbel(size=len(log_weights))).argmax())


def _descends_from(parents: np.ndarray, node: int) -> np.ndarray:
    """Whether each node is this one or below it. Each step doubles how far up the ancestors are."""
    ancestors = parents.copy()
    ancestors[node] = node
    for _ in range(len(parents).bit_length()):
        ancestors = ancestors[ancestors]
    return ancestors == node
