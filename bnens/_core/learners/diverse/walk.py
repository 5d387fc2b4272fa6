"""Moving the members' graphs apart, an arc at a time, until their structural diversity is the one asked for.

A graph's *skeleton* is its arcs between features, whatever their direction. Two members that have `n` arcs each and
share `s` of them are at the Jaccard distance 1 - s / (2 n - s). The *diversity* is its mean over all pairs of members.
"""

from collections.abc import Iterator, Sequence
from itertools import combinations

import numpy as np

from bnens._core.graphs.structure import Structure
from bnens._core.learners.diverse.graphs import GraphSpace, Parents
from bnens.exceptions import ParameterError

# The diversity reached is at most this far from the one asked for.
TOLERANCE = 0.05
_CLOSE_ENOUGH = 0.002
_ROUNDING = 1e-12
# The turns without progress, in which members step sideways, after which an amount counts as out of reach.
_SIDEWAYS_TURNS = 400
# The standard deviation of the log of the noise by which the cost of a move is multiplied.
_NOISE = 0.5
# In nats. Without it, the noise could not reorder the moves that lose no gain.
_LEAST_LOSS = 1e-4


class Walk:
    """Members that start as one graph, and take turns to give a feature another parent."""

    def __init__(self, space: GraphSpace, n_members: int, seed: int) -> None:
        self.diversity = 0.0
        self._space, self._random = space, np.random.default_rng(seed)
        first = space.first_graph()
        self._graphs = np.tile(first, (n_members, 1, 1))
        self._skeletons = self._graphs | self._graphs.transpose(0, 2, 1)
        # The distance of two members by the number of arcs that they share. The last entry is only a padding.
        shared = np.arange(first.sum() + 1)
        self._distances = np.append(1 - shared / np.maximum(2 * first.sum() - shared, 1), 0.0)
        self._can_move = n_members > 1 and (first & ~space.required).any()
        self._member = 0

    def members(self) -> list[Parents]:
        return [self._space.parents(graph) for graph in self._graphs]

    def toward(self, target: float, *, insists: bool = False) -> Iterator[float]:
        """Make moves for as long as one brings the diversity nearer to `target`, and give it after each.

        If it `insists`, members that are stuck too far away make moves that leave the diversity as it is, since those
        may open a way.
        """
        n_members, idle_turns = len(self._graphs), 0
        while self._can_move and abs(target - self.diversity) > _CLOSE_ENOUGH:
            is_stuck = idle_turns >= n_members
            may_go_on = insists and not _is_near(self.diversity, target) and idle_turns < n_members + _SIDEWAYS_TURNS
            if is_stuck and not may_go_on:
                return
            self._member = (self._member + 1) % n_members
            if is_stuck:
                self._reverse_an_arc()
            if self._replace_a_parent(target, may_step_sideways=is_stuck):
                idle_turns = 0
                yield self.diversity
            else:
                idle_turns += 1

    def _replace_a_parent(self, target: float, *, may_step_sideways: bool) -> bool:
        """Make the move that loses the least gain for its progress. Returns whether any made progress."""
        graph, skeleton, gains = self._graphs[self._member], self._skeletons[self._member], self._space.gains
        parents, children = np.nonzero(graph & ~self._space.required)
        is_allowed = self._space.replacements(graph, parents, children)
        changes = self._changes(parents, children)
        progress = abs(target - self.diversity) - np.abs(target - self.diversity - changes)
        helps = is_allowed & (progress > _ROUNDING)
        if helps.any():
            losses = np.maximum(gains[parents, children][:, None] - gains[children], 0) + _LEAST_LOSS
            moves = np.flatnonzero(helps)
            costs = losses.flat[moves] / progress.flat[moves] * self._random.lognormal(0, _NOISE, len(moves))
            move = moves[costs.argmin()]
        elif may_step_sideways and len(moves := np.flatnonzero(is_allowed & (np.abs(changes) <= _ROUNDING))):
            move = self._random.choice(moves)
        else:
            return False
        arc, new = divmod(move, len(graph))
        old, child = parents[arc], children[arc]
        graph[old, child], graph[new, child] = False, True
        skeleton[:] = graph | graph.T
        self.diversity += float(changes[arc, new])
        return bool(helps.any())

    def _changes(self, parents: np.ndarray, children: np.ndarray) -> np.ndarray:
        """(n_arcs, n_linked): the change in diversity if that feature took the place of that arc's parent."""
        n_members = len(self._graphs)
        others = np.delete(self._skeletons, self._member, axis=0)
        shared = others[:, self._graphs[self._member]].sum(axis=1)[:, None]
        left = shared - others[:, parents, children]
        by_removing = (self._distances[left] - self._distances[shared]).sum(axis=0)
        if_shared = self._distances[left + 1] - self._distances[left]
        by_adding = np.einsum("oa,oaf->af", if_shared, others[:, children])
        return (by_removing[:, None] + by_adding) / (n_members * (n_members - 1) / 2)

    def _reverse_an_arc(self) -> None:
        """The skeleton stays, but other parents can then be replaced. In a tree this moves the root."""
        graph = self._graphs[self._member]
        arcs = np.argwhere(graph & ~self._space.required & (graph.sum(axis=0) < self._space.max_parents)[:, None])
        if len(arcs):
            parent, child = self._random.choice(arcs)
            graph[parent, child] = False
            graph[(child, parent) if self._space.can_add(graph, child, parent) else (parent, child)] = True


def diversity_of(structures: Sequence[Structure]) -> float:
    """The mean Jaccard distance between the skeletons. Two that have no arc are equal."""
    skeletons = [set(map(frozenset, structure.arcs)) for structure in structures]
    distances = [len(one ^ other) / max(len(one | other), 1) for one, other in combinations(skeletons, 2)]
    return sum(distances) / max(len(distances), 1)


def _is_near(diversity: float, target: float) -> bool:
    return abs(diversity - target) <= TOLERANCE


def walk_to(space: GraphSpace, n_members: int, target: float, seed: int) -> Walk:
    """Members whose diversity is within `TOLERANCE` of the target."""
    walk = Walk(space, n_members, seed)
    for _ in walk.toward(target, insists=True):
        pass
    if _is_near(walk.diversity, target):
        return walk
    # This second walk is the same for every seed and target, so an amount that the error names can always be had.
    walk, amounts = Walk(space, n_members, seed=0), [0.0]
    for amount in walk.toward(1.0, insists=True):
        if _is_near(amount, target):
            return walk
        amounts.append(amount)
    these = f"{n_members} member(s) with base={space.base!r} on these {len(space.linked)} linked feature(s)"
    if target > amounts[-1]:
        raise ParameterError(
            f"A diversity of {target:g} is out of reach: the most that {these} can give is {amounts[-1]:.2f}. "
            'Ask for no more than that, or use diversity="auto".'
        )
    above = np.searchsorted(amounts, target)
    raise ParameterError(
        f"A diversity of {target:g} falls between the amounts that {these} can give: the nearest are "
        f"{amounts[above - 1]:.2f} and {amounts[above]:.2f}. Ask for one of those, or raise `n_estimators`."
    )
