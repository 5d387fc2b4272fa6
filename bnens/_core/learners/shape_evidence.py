"""The posterior probability that three features form a collider, within each class.

Forks and colliders alone would not do as rivals: on unrelated columns one of them must win, and with few rows for
each cell it is the collider, by any margin. So a single arc and no arc compete too.
"""

from functools import cache
from itertools import permutations
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp, softmax

from bnens._core.counts.counts import Counts, Scope, key_of
from bnens._core.families.priors import Prior
from bnens._core.families.registry import can_be_parent, family_of, family_over
from bnens._core.learners.shapes import hub_structures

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
    complete = family_over(schema, triple).complete_rows(counts, key_of(schema, triple))

    @cache
    def gain(child: str, parents: Scope) -> float:
        """The log Bayes factor of these parents against none."""
        return family_of(schema, child).log_bayes_factor(complete, prior, (*parents, child)) if parents else 0.0

    def gains_of(shape: str) -> list[float]:
        structures = hub_structures(schema, shape, triple)
        return [sum(gain(child, tuple(parents)) for child, parents in one.parents.items()) for one in structures]

    arcs = [pair for pair in permutations(triple, 2) if can_be_parent(schema[pair[0]], schema[pair[1]])]
    single_arcs = [gain(child, (parent,)) for parent, child in arcs] or [0.0]
    kinds = (gains_of("collider"), gains_of("fork"), single_arcs)
    return ShapeEvidence(*(float(logsumexp(gains) - np.log(len(gains))) for gains in kinds))
