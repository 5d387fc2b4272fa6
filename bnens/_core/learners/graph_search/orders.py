"""A search over orders of the variables, after the best order score search of Andrews and others (2023).

An order stands for the graph in which each variable has the best parents among those before it. Moving one variable
can thus reverse, add and remove many arcs at once, which gets past most of the local optima of a search over arcs.
To get past the rest, the search *kicks* its best order: it shuffles one neighborhood of the graph, and climbs again.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from bnens._basics.hooks import track
from bnens._core.learners.graph_search.space import TOLERANCE, Graph, Space, after_parents, members, random_order

# Kicks are cheap where few sets of parents compete, as their scores are soon all known. So the search makes up to this
# many kicks for each variable, but stops once they have taken so many passes over the rows for each.
_KICKS, _PASSES = 3, 30
# A small graph gets the effort of one with this many variables.
_FEWEST_VARIABLES = 15


def search_orders(space: Space, start: Graph, effort: float, random: np.random.Generator) -> Graph:
    """The best graph that it finds, from a random order of the graph `start`. `effort` scales the kicks."""
    finder = ParentFinder(space)
    best = Ordering(finder, random_order(start, random))
    while best.sweep(range(space.n_variables), random):
        pass
    size = effort * max(space.n_variables, _FEWEST_VARIABLES)
    n_kicks, most_passes = round(_KICKS * size), space.n_passes + _PASSES * size
    for _ in track(range(n_kicks), "Searching", n_kicks):
        if space.n_passes > most_passes:
            continue  # so that a progress bar still ends
        graph = best.graph
        trial = Ordering(finder, _kicked(graph, space.required, random))
        # Only the variables of the families that changed can have a better place now.
        while trial.sweep(members(_changed(graph, graph := trial.graph)), random):
            pass
        if trial.score > best.score - TOLERANCE:
            best = trial
    while best.sweep(range(space.n_variables), random):
        pass
    return best.graph


def _kicked(graph: Graph, required: Graph, random: np.random.Generator) -> list[int]:
    """An order of the graph, in which a variable, its neighbors and some of theirs have changed places."""

    def around(variable: int) -> set[int]:
        return {variable, *members(graph[variable]), *(child for child, own in enumerate(graph) if own >> variable & 1)}

    near = around(int(random.integers(len(graph))))
    share = random.random()
    near = near.union(*(around(variable) for variable in sorted(near) if random.random() < share))
    shuffled = iter(random.permutation(sorted(near)).tolist())
    order = [next(shuffled) if variable in near else variable for variable in random_order(graph, random)]
    return after_parents(order, required)


def _changed(before: Graph, after: Graph) -> int:
    """The variables whose parents differ, with their parents in both graphs."""
    changed = 0
    for child, (old, new) in enumerate(zip(before, after, strict=True)):
        if old != new:
            changed |= 1 << child | old | new
    return changed


class Choice(NamedTuple):
    """A variable's best `parents` among some, and their `score`. Only the variables `at_stake` could change them."""

    score: float
    parents: int
    at_stake: int


class ParentFinder:
    """Finds a variable's parents greedily: it adds the best one while any helps, and then removes any that hurts."""

    def __init__(self, space: Space) -> None:
        self.space = space
        # For each child and set of parents: the variables that help, as bits, the best first; and the set, shrunk.
        self._helpful: list[dict[int, list[int]]] = [{} for _ in range(space.n_variables)]
        self._shrunk: list[dict[int, tuple[float, int]]] = [{} for _ in range(space.n_variables)]

    def choose(self, child: int, earlier: int) -> Choice:
        parents, at_stake, helpful = self.space.required[child], 0, self._helpful[child]
        while True:
            if parents not in helpful:
                helpful[parents] = self._find_helpful(child, parents)
            for bit in helpful[parents]:
                at_stake |= bit
                if earlier & bit:
                    parents |= bit
                    break
            else:
                break
        if parents not in self._shrunk[child]:
            self._shrunk[child][parents] = self._shrink(child, parents)
        return Choice(*self._shrunk[child][parents], at_stake)

    def _find_helpful(self, child: int, parents: int) -> list[int]:
        scores = self.space.with_each(child, parents)
        (helpful,) = (scores > self.space.score(child, parents) + TOLERANCE).nonzero()
        # Rounded, so that the earlier of two equal variables wins.
        return [1 << variable for variable in helpful[(scores[helpful] * -1e6).round().argsort(kind="stable")].tolist()]

    def _shrink(self, child: int, parents: int) -> tuple[float, int]:
        score = self.space.score(child, parents)
        while True:
            fewer = [parents ^ (1 << parent) for parent in members(parents & ~self.space.required[child])]
            best = max(fewer, key=lambda own: self.space.score(child, own), default=None)
            if best is None or self.space.score(child, best) < score - TOLERANCE:
                return score, parents
            score, parents = self.space.score(child, best), best


class Ordering:
    """An order, with each variable's choice of parents under it."""

    def __init__(self, finder: ParentFinder, order: list[int]) -> None:
        self._finder, self.order = finder, order
        self._earlier, earlier = [0] * len(order), 0
        for variable in order:
            self._earlier[variable] = earlier
            earlier |= 1 << variable
        self._choices = [finder.choose(variable, self._earlier[variable]) for variable in range(len(order))]

    @property
    def graph(self) -> Graph:
        return [choice.parents for choice in self._choices]

    @property
    def score(self) -> float:
        return sum(choice.score for choice in self._choices)

    def sweep(self, variables: Iterable[int], random: np.random.Generator) -> bool:
        """Move each of these variables, in a random order, to its best place. Returns whether that gained anything."""
        before = self.score
        for variable in random.permutation(list(variables)).tolist():
            self._move_to_best_place(variable, random)
        return self.score > before + 100 * TOLERANCE

    def _move_to_best_place(self, variable: int, random: np.random.Generator) -> None:
        """Of equally good places it takes any, so that the search drifts among equivalent graphs."""
        start = self.order.index(variable)
        gains = [*self._gains_along(variable, self.order[:start][::-1])[::-1], 0.0]
        first = start + 1 - len(gains)
        gains += self._gains_along(variable, self.order[start + 1 :])
        best = max(gains)
        places = [place for place, gain in enumerate(gains, first) if gain > best - TOLERANCE]
        self._move(variable, start, places[int(random.random() * len(places))])

    def _gains_along(self, variable: int, others: list[int]) -> list[float]:
        """The gain from moving a variable past the first of `others`, the first two, and so on, as far as it may go.

        Each step changes the candidate parents of only the variable and the one that it passes.
        """
        choose, required, choices = self._finder.choose, self._finder.space.required, self._choices
        bit, earlier, own = 1 << variable, self._earlier[variable], choices[variable]
        gain, gains = 0.0, []
        for other in others:
            if required[other] & bit or required[variable] >> other & 1:
                break
            earlier ^= 1 << other
            if own.at_stake >> other & 1:
                before, own = own.score, choose(variable, earlier)
                gain += own.score - before
            if choices[other].at_stake & bit:
                gain += choose(other, self._earlier[other] ^ bit).score - choices[other].score
            gains.append(gain)
        return gains

    def _move(self, variable: int, start: int, place: int) -> None:
        bit = 1 << variable
        for other in self.order[place:start] + self.order[start + 1 : place + 1]:
            self._earlier[variable] ^= 1 << other
            self._earlier[other] ^= bit
            if self._choices[other].at_stake & bit:
                self._choices[other] = self._finder.choose(other, self._earlier[other])
        self._choices[variable] = self._finder.choose(variable, self._earlier[variable])
        self.order.insert(place, self.order.pop(start))
