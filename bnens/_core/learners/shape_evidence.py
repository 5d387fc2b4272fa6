"""The posterior probability that three features form a collider, within each class.

Forks and colliders alone would not do as rivals: on unrelated columns one of them must win, and with few rows for
each cell it is the collider, by any margin. So a single arc and no arc compete too.
"""

from functools import cache
from itertools import combinations, permutations
from typing import NamedTuple

import numpy as np
from scipy.special import gammaln, logsumexp, softmax, xlogy

from bnens._core.counts.counts import (
    Counts,
    Scope,
    context_shape,
    has_moments,
    key_of,
    narrow_moments,
    present,
    split_kinds,
)
from bnens._core.families.priors import Prior
from bnens._core.learners.shapes import hub_structures
from bnens._core.networks.counted import CountedNetwork
from bnens._core.networks.structure import Structure

# Of a collider, a fork, a single arc and none. Each arc halves them, so that rows too few to tell claim no collider.
_PRIOR_ODDS = (1, 1, 2, 4)


class ShapeEvidence(NamedTuple):
    """The log Bayes factor of each kind of graph against the one with no arc."""

    collider: float
    fork: float
    single_arc: float

    @property
    def p_collider(self) -> float:
        return float(softmax(np.append(self, 0.0) + np.log(_PRIOR_ODDS))[0])


def shape_evidence(counts: Counts, prior: Prior, triple: Scope) -> ShapeEvidence:
    """On the rows that have all three features. The graphs of one kind have even odds."""
    schema = counts.schema
    complete = _complete_rows(counts, key_of(schema, triple))

    @cache
    def gain(child: str, parents: Scope) -> float:
        """The log Bayes factor of these parents against none."""
        if not parents:
            return 0.0
        if schema[child].is_discrete:
            return _table_gain(present(complete.table(*parents, child)))
        structures = (Structure({**dict.fromkeys(own, ()), child: own}) for own in (parents, ()))
        linked, alone = (CountedNetwork(one, complete, prior).posteriors()[child].log_evidence() for one in structures)
        return linked - alone

    def gains_of(shape: str) -> list[float]:
        structures = hub_structures(schema, shape, triple)
        return [sum(gain(child, tuple(parents)) for child, parents in one.parents.items()) for one in structures]

    # A discrete feature has no Gaussian parent.
    arcs = [pair for pair in permutations(triple, 2) if schema[pair[0]].is_discrete or not schema[pair[1]].is_discrete]
    single_arcs = [gain(child, (parent,)) for parent, child in arcs] or [0.0]
    kinds = (gains_of("collider"), gains_of("fork"), single_arcs)
    return ShapeEvidence(*(float(logsumexp(gains) - np.log(len(gains))) for gains in kinds))


def _table_gain(table: np.ndarray) -> float:
    """For counts (n_classes, *parents' states, n_states): Dirichlet rows centered on the class's margin, against it.

    Under a uniform prior, a table of nearly empty rows would pass for knowing that the margin is uniform.
    """
    table = table.reshape(len(table), -1, table.shape[-1])
    margins = table.sum(axis=1, keepdims=True)
    shares = margins / np.maximum(margins.sum(axis=-1, keepdims=True), np.finfo(float).tiny)
    strength = table.shape[-1]
    pseudo_counts = np.where(shares > 0, strength * shares, 1.0)  # a state with no rows adds nothing
    cells = gammaln(pseudo_counts + table) - gammaln(pseudo_counts)
    contexts = gammaln(strength) - gammaln(strength + table.sum(axis=-1))
    return float(cells.sum() + contexts.sum() - xlogy(margins, shares).sum())


def _complete_rows(counts: Counts, features: tuple[str, ...]) -> Counts:
    """The counts of the rows that have all these features, which are in the schema's order."""
    if not has_moments(counts.schema, features):
        table = np.pad(present(counts.table(*features)), [(0, 0)] + [(0, 1)] * len(features))
        return Counts(counts.schema, {features: table})
    schema, moments = counts.schema, counts.moments(*features)
    weights = moments.weight.reshape(context_shape(schema, features))
    discrete, _ = split_kinds(schema, features)
    table = np.pad(weights, [(0, 0)] + [(0, 1)] * len(discrete))
    subsets = [subset for size in (1, 2, 3) for subset in combinations(features, size) if has_moments(schema, subset)]
    parts = {subset: narrow_moments(schema, moments, features, subset) for subset in subsets}
    return Counts(schema, {discrete: table}, parts)
