"""The graphs that are allowed, and their local scores, each of which is computed once.

Variables are positions. A set of them is a *mask*: an integer whose bit v is set if it has variable v. A graph is the
list of its variables' masks of parents.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bnens._core.families.search import LocalScorer

Graph = list[int]
# A smaller difference of scores is rounding, so that equivalent graphs tie.
TOLERANCE = 1e-6


class Limits(NamedTuple):
    """What a graph must obey.

    Attributes
    ----------
    allowed : (n_variables, n_variables), whether the arc [parent, child] may be there
    required : the graph of the arcs that must
    """

    allowed: np.ndarray
    required: Graph
    max_parents: int


def members(mask: int) -> list[int]:
    """The variables of a mask, in increasing order."""
    variables = []
    while mask:
        variables.append(last := mask.bit_length() - 1)
        mask ^= 1 << last
    return variables[::-1]


class Space:
    """The scores of the allowed families. Each arc costs `arc_cost` nats, a prior that favors sparse graphs."""

    def __init__(self, scorers: Sequence[LocalScorer], limits: Limits, arc_cost: float) -> None:
        self.n_variables, self.required = len(scorers), limits.required
        self.n_passes = 0  # over the rows, by `with_each`
        self._scorers, self._limits, self._arc_cost = scorers, limits, arc_cost
        self._costs_by_child = np.where(limits.allowed.T, arc_cost, np.inf)
        self._scores: list[dict[int, float]] = [{} for _ in scorers]
        self._extended: list[dict[int, np.ndarray]] = [{} for _ in scorers]

    def total(self, graph: Graph) -> float:
        return sum(self.score(child, parents) for child, parents in enumerate(graph))

    def score(self, child: int, parents: int) -> float:
        known = self._scores[child]
        if parents not in known:
            known[parents] = self._new_score(child, parents)
        return known[parents]

    def with_each(self, child: int, parents: int) -> np.ndarray:
        """(n_variables,): the score with each variable as one more parent, or minus infinity if it may not be one."""
        known = self._extended[child]
        if parents not in known:
            listed = members(parents)
            if len(listed) >= self._limits.max_parents:
                scores = np.full(self.n_variables, -np.inf)
            else:
                self.n_passes += 1
                scores = self._scorers[child].with_each(child, listed) - self._costs_by_child[child]
                scores -= self._arc_cost * len(listed)
                scores[[*listed, child]] = -np.inf
            known[parents] = scores
        return known[parents]

    def _new_score(self, child: int, parents: int) -> float:
        listed = members(parents)
        for last in listed:
            if (scores := self._extended[child].get(parents ^ (1 << last))) is not None:
                return float(scores[last])
        return self._scorers[child].score(child, listed) - self._arc_cost * len(listed)


def random_order(graph: Graph, random: np.random.Generator) -> list[int]:
    """A random order of the variables in which each comes after its parents."""
    return after_parents(random.permutation(len(graph)).tolist(), graph)


def after_parents(order: list[int], graph: Graph) -> list[int]:
    """The order, with the ancestors of each variable brought in front of it."""
    place_of = {variable: place for place, variable in enumerate(order)}
    result, placed, waiting = [], 0, order[::-1]
    while waiting:
        variable = waiting[-1]
        if absent := graph[variable] & ~placed:
            waiting += sorted(members(absent), key=place_of.__getitem__, reverse=True)
        elif not placed >> waiting.pop() & 1:
            result.append(variable)
            placed |= 1 << variable
    return result
