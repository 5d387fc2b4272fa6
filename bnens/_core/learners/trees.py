"""TAN and kDB: the learners that choose each feature's parents by the information of pairs.

Here a tree is an array that holds the position of each node's parent, or `NO_PARENT`.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import combinations

import numpy as np

from bnens._core.counts.counts import Counts, Scope, lacking_states, split_by_states
from bnens._core.data.schema import Schema
from bnens._core.families.registry import DECIMALS, arc_information, can_be_parent, family_of, possible_arcs
from bnens._core.graphs.structure import Structure
from bnens._core.learners.constraints import Constraints
from bnens._core.learners.fitting import all_subsets
from bnens._core.learners.shapes import rank_features
from bnens._core.learners.statistics import Statistics

CRITERIA = ("loglik", "bic", "aic")
_PENALIZED_DECIMALS = 6
# An arc would only add noise to the little that a weak column says. As a loss, it is made only if it is required.
_WEAK_GAIN = -1.0
NO_PARENT = -1


def possible_families(schema: Schema, size: int) -> list[Scope]:
    """The tables that give every family of up to `size` features. A table has its margins, but a summary does not."""
    discrete, _ = split_by_states(schema, schema.features)
    scopes = all_subsets(discrete, size)
    if len(discrete) == len(schema.columns):
        return scopes
    for smaller in range(1, min(size, len(schema.columns)) + 1):
        candidates = all_subsets(schema.features, smaller)
        scopes += [scope for scope in candidates if lacking_states(schema, scope) and _can_be_family(schema, scope)]
    return scopes


def _can_be_family(schema: Schema, scope: Scope) -> bool:
    """Whether one of these features can have all the others as its parents."""
    return any(all(can_be_parent(schema[other], schema[child]) for other in scope if other != child) for child in scope)


def pair_information(counts: Counts, features: Sequence[str]) -> np.ndarray:
    """I(parent; child | class) in nats, as [parent, child]. It is minus infinity where there can be no such arc."""
    possible = possible_arcs(counts.schema, features)
    information = np.full(possible.shape, -np.inf)
    for (i, first), (j, second) in combinations(enumerate(features), 2):
        if possible[i, j]:
            information[i, j] = information[j, i] = arc_information(counts, (first, second), first)
        elif possible[j, i]:
            information[i, j] = information[j, i] = arc_information(counts, (second, first), second)
    return np.where(possible, np.round(information, DECIMALS), -np.inf)


def tree_structure(parents: np.ndarray, features: Sequence[str]) -> Structure:
    """The structure of an array that holds the position of each feature's parent."""
    named = {}
    for name, parent in zip(features, parents, strict=True):
        named[name] = [] if parent == NO_PARENT else [features[parent]]
    return Structure(named)


@dataclass(frozen=True)
class TreeLearner:
    """Chow and Liu's maximum spanning tree. BIC and AIC keep only the arcs that pay for their parameters.

    Where the constraints or the kinds of the features rule that tree out, it is the best branching that they allow.
    """

    root: str | None
    criterion: str
    constraints: Constraints = field(default_factory=Constraints)

    def possible_scopes(self, schema: Schema) -> Iterable[Scope]:
        return possible_families(schema, 2)

    def __call__(self, statistics: Statistics) -> Structure:
        features = statistics.features
        counts = statistics.count(self.possible_scopes(statistics.schema))
        gains = pair_information(counts, features)
        if self.criterion != "loglik":
            gains = self._penalized(gains, counts)
        is_weak = np.array([statistics.schema[name].is_weak for name in features])
        gains[(is_weak[:, None] | is_weak) & np.isfinite(gains)] = _WEAK_GAIN
        ranked = [features.index(name) for name in rank_features(counts, features)]
        preferred_roots = sorted(ranked, key=is_weak.__getitem__)
        if self.root is not None:
            preferred_roots.insert(0, features.index(self.root))

        if np.isfinite(gains).sum() == len(features) * (len(features) - 1):  # any arc may point either way
            structure = tree_structure(self._free_tree(gains, preferred_roots[0]), features)
            if self.constraints.are_met_by(structure):
                return structure
        return tree_structure(self._constrained_tree(gains, preferred_roots, statistics.schema), features)

    def _free_tree(self, gains: np.ndarray, root: int) -> np.ndarray:
        """The maximum spanning tree, without the arcs that are not worth having."""
        parents = spanning_tree(gains, root)
        own = gains[parents, np.arange(len(parents))]
        parents[own == _WEAK_GAIN if self.criterion == "loglik" else own <= 0] = NO_PARENT
        return parents

    def _constrained_tree(self, gains: np.ndarray, preferred_roots: list[int], schema: Schema) -> np.ndarray:
        """The best branching among the allowed arcs, turned toward the preferred roots where its arcs may be."""
        allowed, can_be_root = self.constraints.tree_choices(schema, self.constraints.allowed(schema, schema.features))
        if self.root is not None:
            allowed[:, schema.features.index(self.root)] = False
        # Half of the rounding settles a tie: "loglik" keeps an arc that gains nothing, and a penalty drops it.
        root_gain = -(10.0**-DECIMALS) / 2 if self.criterion == "loglik" else 10.0**-_PENALIZED_DECIMALS / 2
        parents = best_branching(np.where(allowed, gains, -np.inf), np.where(can_be_root, root_gain, -np.inf))
        return rerooted(parents, preferred_roots, can_reverse=allowed.T)

    def _penalized(self, information: np.ndarray, counts: Counts) -> np.ndarray:
        """Each arc's gain in log likelihood, less the price of its parameters."""
        schema = counts.schema
        gains = np.full_like(information, -np.inf)
        for i, j in zip(*np.nonzero(np.isfinite(information)), strict=True):
            arc = (schema.features[i], schema.features[j])
            family = family_of(schema, arc[1])
            n_rows = family.n_rows(counts, arc)
            with_arc, alone = (family.n_parameters(schema, scope, only_free=True) for scope in (arc, arc[1:]))
            n_parameters = len(schema.classes) * (with_arc - alone)
            price = np.log(max(n_rows, 1)) / 2 if self.criterion == "bic" else 1.0
            gains[i, j] = n_rows * information[i, j] - price * n_parameters
        return np.round(gains, _PENALIZED_DECIMALS)


@dataclass(frozen=True)
class KDependenceLearner:
    """In order of relevance, each feature takes the k earlier ones on which it depends most, strongest first.

    A required parent moves up to just before its child if it came later, and takes one of the k places.
    """

    k: int
    constraints: Constraints = field(default_factory=Constraints)

    def possible_scopes(self, schema: Schema) -> Iterable[Scope]:
        return possible_families(schema, self.k + 1)

    def __call__(self, statistics: Statistics) -> Structure:
        if self.k == 0:
            return Structure.naive(statistics.features)
        counts = statistics.count(possible_families(statistics.schema, 2))
        required = self.constraints.required_parents()
        order = parents_first(rank_features(counts, statistics.features), required)
        gains = pair_information(counts, order)
        allowed = self.constraints.allowed(statistics.schema, order)
        weak = {column.name for column in statistics.schema.columns if column.is_weak}
        parents = {}
        for position, name in enumerate(order):
            strongest = np.argsort(-gains[:position, position], kind="stable")
            candidates = [order[earlier] for earlier in strongest if allowed[earlier, position]]
            own = required.get(name, [])
            optional = [
                candidate for candidate in candidates if candidate not in own and weak.isdisjoint((candidate, name))
            ]
            chosen = {*own, *optional[: self.k - len(own)]}
            parents[name] = [candidate for candidate in candidates if candidate in chosen]
        return Structure(parents)


def parents_first(ranked: Sequence[str], required: dict[str, list[str]]) -> list[str]:
    """The ranking, with each feature's required ancestors moved ahead of it."""
    placed: dict[str, None] = {}
    waiting = list(reversed(ranked))
    while waiting:
        absent = [parent for parent in required.get(waiting[-1], []) if parent not in placed]
        if absent:
            waiting.append(min(absent, key=ranked.index))
        else:
            placed.setdefault(waiting.pop())
    return list(placed)


# The heaviest trees of a weighted graph


def spanning_tree(gains: np.ndarray, root: int) -> np.ndarray:
    """Prim's algorithm for symmetric gains, which points the arcs away from the root as it finds them."""
    outside = np.arange(len(gains)) != root
    nearest = np.full(len(gains), root)
    best = gains[root].copy()
    parents = np.full(len(gains), NO_PARENT)
    while outside.any():
        child = int(np.where(outside, best, -np.inf).argmax())
        parents[child] = nearest[child]
        outside[child] = False
        closer = gains[child] > best
        nearest[closer] = child
        best[closer] = gains[child, closer]
    return parents


def best_branching(gains: np.ndarray, root_gains: np.ndarray) -> np.ndarray:
    """Chu, Liu and Edmonds's algorithm: the most gain with no cycle, and at most one parent for each node.

    `gains[parent, child]` is an arc's gain, and `root_gains[node]` that of having no parent. Minus infinity rules
    either out, and must leave some branching possible.
    """
    n_nodes = len(gains)
    # One more node, the source, stands for having no parent. A cycle is merged into a group, named by one of its nodes.
    source = n_nodes
    entering = np.vstack([gains, root_gains])
    group = np.arange(n_nodes + 1)
    chosen: dict[int, tuple[int, int]] = {}
    merged = []
    waiting = list(range(n_nodes))
    while waiting:
        current = waiting.pop()
        inside = np.flatnonzero(group == current)
        entering[np.ix_(inside, inside)] = -np.inf
        parent, column = np.unravel_index(entering[:, inside].argmax(), (n_nodes + 1, len(inside)))
        chosen[current] = (int(parent), int(inside[column]))
        # From now on an arc into this group is worth what it gains over the chosen one, which it would replace.
        entering[:, inside] -= entering[chosen[current]]

        path = [current]
        above = int(group[parent])
        while above in chosen and above != current:
            path.append(above)
            above = int(group[chosen[above][0]])
        if above == current:
            merged.append((current, {part: chosen.pop(part) for part in path}, group.copy()))
            group[np.isin(group, path)] = current
            waiting.append(current)

    # Open each cycle again. The arc chosen into it replaces the cycle's own arc into the same part.
    for name, cycle, earlier_group in reversed(merged):
        parent_and_child = chosen[name]
        chosen.update(cycle)
        chosen[int(earlier_group[parent_and_child[1]])] = parent_and_child
    parents = np.array([chosen[node][0] for node in range(n_nodes)])
    return np.where(parents == source, NO_PARENT, parents)


def rerooted(parents: np.ndarray, preferred: Iterable[int], can_reverse: np.ndarray) -> np.ndarray:
    """Each tree rooted at the first preferred node that reversing arcs can make its root.

    `can_reverse[parent, child]` says whether that arc may be turned around.
    """
    parents = parents.copy()
    settled = set()
    for node in preferred:
        path = [node]
        while parents[path[-1]] != NO_PARENT:
            path.append(int(parents[path[-1]]))
        if path[-1] not in settled and can_reverse[path[1:], path[:-1]].all():
            parents[path] = [NO_PARENT, *path[:-1]]
            settled.add(node)
    return parents
