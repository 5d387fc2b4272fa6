"""Tabu search: add, remove or reverse the best arc, even where that loses, and never go back to a recent graph."""

from collections import deque

import numpy as np

from bnens._core.learners.graph_search.space import TOLERANCE, Graph, Space, members

# The recent graphs that are barred.
_MEMORY = 50
_ADD_OR_REMOVE, _REVERSE = 0, 1


def tabu_search(space: Space, start: Graph, patience: int) -> Graph:
    """The best graph that it meets. It stops after `patience` moves that find no better one."""
    graph, n_variables = list(start), space.n_variables
    # gains[child, parent] is what adding that arc gains, or removing it if it is there.
    gains = np.array([_gains(space, child, parents) for child, parents in enumerate(graph)])
    has_arc = np.array([[parents >> parent & 1 for parent in range(n_variables)] for parents in graph], dtype=bool)
    recent = deque([tuple(graph)], maxlen=_MEMORY)
    best, lead, n_stalled = list(graph), 0.0, 0
    while n_stalled < patience:
        of_moves = np.stack([gains, np.where(has_arc, gains + gains.T, -np.inf)]).round(6)
        while True:
            kind, child, parent = map(int, np.unravel_index(of_moves.argmax(), of_moves.shape))
            if of_moves[kind, child, parent] == -np.inf:
                return best
            moved = list(graph)
            moved[child] ^= 1 << parent
            if kind == _REVERSE:
                moved[parent] |= 1 << child
            if tuple(moved) not in recent and not _is_own_ancestor(moved, parent if kind == _REVERSE else child):
                break
            of_moves[kind, child, parent] = -np.inf
        graph, lead, n_stalled = moved, lead + of_moves[kind, child, parent], n_stalled + 1
        recent.append(tuple(graph))
        for changed, other in ((child, parent), (parent, child))[: 1 + kind]:
            has_arc[changed, other] ^= True
            gains[changed] = _gains(space, changed, graph[changed])
        if lead > 100 * TOLERANCE:
            best, lead, n_stalled = list(graph), 0.0, 0
    return best


def _gains(space: Space, child: int, parents: int) -> np.ndarray:
    scores = space.with_each(child, parents).copy()
    for parent in members(parents & ~space.required[child]):
        scores[parent] = space.score(child, parents ^ (1 << parent))
    return scores - space.score(child, parents)


def _is_own_ancestor(graph: Graph, variable: int) -> bool:
    ancestors, new = 0, graph[variable]
    while new:
        ancestors |= new
        for ancestor in members(new):
            new |= graph[ancestor]
        new &= ~ancestors
    return bool(ancestors >> variable & 1)
