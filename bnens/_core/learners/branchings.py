"""The heaviest trees of a weighted graph. A tree is an array that holds each node's parent, or NO_PARENT."""

from collections.abc import Iterable

import numpy as np

NO_PARENT = -1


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
