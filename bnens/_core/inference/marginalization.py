"""Exact summing-out of hidden cells, by variable elimination row by row.

A hidden leaf's factor sums to one, so `Factors` is right to give it zero. This adds the rest: the log of the
sum, over the states of the hidden cells that have observed descendants, of the factors that touch them.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bnens._basics.arguments import listing
from bnens._basics.kernel import kernel
from bnens._basics.limits import MAX_HIDDEN_STATES
from bnens._core.counts.layout import Layout
from bnens._core.data.schema import Schema, slot_of
from bnens._core.inference.factors import Factors
from bnens.exceptions import DataError

_MAX_SCOPE = 64


class _Graph(NamedTuple):
    """Node j owns table j. `nodes` parallels the layout's variables; `order` is the order of elimination."""

    slots: np.ndarray
    sizes: np.ndarray
    nodes: np.ndarray
    order: np.ndarray
    ranks: np.ndarray


class Marginalizer:
    def __init__(self, schema: Schema, families: Sequence[Sequence[str]], factors: Factors) -> None:
        """`factors` holds the log table of each family, parents before their children."""
        self._names = [family[-1] for family in families]
        self._factors = factors
        node = {name: j for j, name in enumerate(self._names)}
        scopes = [[node[name] for name in reversed(family)] for family in families]
        order = _elimination_order(scopes)
        self._graph = _Graph(
            np.array([slot_of(schema, name) for name in self._names]),
            np.array([schema[name].n_states for name in self._names]),
            np.concatenate(scopes),
            order,
            np.argsort(order),
        )

    def add(self, codes: np.ndarray, scores: np.ndarray) -> None:
        graph = self._graph
        failed = _sum_out(codes, self._factors.layout, self._factors.flat, graph, scores)
        if failed >= 0:
            hidden = [self._names[j] for j in np.flatnonzero(codes[graph.slots, failed] == graph.sizes)]
            raise DataError(
                f"A row lacks {listing(hidden)}, which the network ties together: summing them out would take more "
                f'than {MAX_HIDDEN_STATES:,} terms. Fit with missing="category", or use fewer parents.'
            )


def _elimination_order(scopes: list[list[int]]) -> np.ndarray:
    """The node with the fewest neighbors first, which is perfect for a tree."""
    neighbors: list[set[int]] = [set() for _ in scopes]
    for scope in scopes:
        for node in scope:
            neighbors[node].update(scope)
    degrees = np.array([len(group) for group in neighbors], dtype=np.float64)
    order = []
    for _ in scopes:
        order.append(chosen := int(degrees.argmin()))
        degrees[chosen] = np.inf
        for node in neighbors[chosen] - {chosen}:
            neighbors[node] |= neighbors[chosen]
            neighbors[node].remove(chosen)
            degrees[node] = len(neighbors[node])
    return np.array(order)


@kernel
def _sum_out(codes: np.ndarray, layout: Layout, flat: np.ndarray, graph: _Graph, scores: np.ndarray) -> int:
    """Add each row's summed-out factors to `scores` (n_rows, width). Returns a row past the budget, or -1.

    Factor j is node j's table with the observed cells fixed, in `flat`. Factor n_nodes + j is the
    message that eliminating node j leaves, in `messages`. In both the class is the fastest axis. A factor
    waits in the bucket of its earliest hidden node, a list linked by `following`.
    """
    offsets, starts, _, table_strides = layout
    slots, sizes, table_nodes, order, ranks = graph
    n_nodes, width = len(slots), scores.shape[1]
    room = max(_MAX_SCOPE, np.diff(starts).max())
    places, lengths = np.zeros(2 * n_nodes, np.int64), np.zeros(2 * n_nodes, np.int64)
    nodes, strides = np.zeros((2 * n_nodes, room), np.int64), np.zeros((2 * n_nodes, room), np.int64)
    following, buckets = np.zeros(2 * n_nodes, np.int64), np.full(n_nodes, -1)
    states, needed = np.zeros(n_nodes, np.int64), np.zeros(n_nodes, np.bool_)
    listed = np.zeros(n_nodes, np.bool_)
    terms, messages = np.empty((sizes.max(), width)), np.empty(1024 * width)

    for row in range(len(scores)):
        complete = True
        for node in range(n_nodes):
            states[node] = codes[slots[node], row]
            needed[node] = states[node] < sizes[node]
            complete &= needed[node]
        if complete:
            continue

        # Children first, so that a hidden node is needed only if something observed descends from it.
        for node in range(n_nodes - 1, -1, -1):
            if not needed[node]:
                continue
            place, length, earliest = offsets[node], 0, n_nodes
            for variable in range(starts[node], starts[node + 1]):
                other = table_nodes[variable]
                if states[other] < sizes[other]:
                    place += states[other] * table_strides[variable]
                else:
                    needed[other] = True
                    nodes[node, length], strides[node, length] = other, table_strides[variable]
                    length += 1
                    earliest = min(earliest, ranks[other])
            if length:
                places[node], lengths[node] = place, length
                following[node], buckets[earliest] = buckets[earliest], node

        used = 0
        for rank in range(n_nodes):
            first = buckets[rank]
            if first < 0:
                continue
            buckets[rank] = -1
            node, message = order[rank], n_nodes + order[rank]

            # The message's scope is every other hidden node of the bucket's factors.
            length, n_states, earliest, factor = 0, 1, n_nodes, first
            while factor >= 0:
                for i in range(lengths[factor]):
                    other = nodes[factor, i]
                    if other != node and not listed[other]:
                        if length == room or n_states * sizes[other] * sizes[node] > MAX_HIDDEN_STATES:
                            return row
                        listed[other] = True
                        nodes[message, length], strides[message, length] = other, n_states * width
                        length, n_states = length + 1, n_states * sizes[other]
                        earliest = min(earliest, ranks[other])
                factor = following[factor]
            while used + n_states * width > len(messages):
                messages = np.concatenate((messages, messages))

            for joint in range(n_states):
                rest = joint
                for i in range(length):
                    rest, states[nodes[message, i]] = divmod(rest, sizes[nodes[message, i]])
                terms[: sizes[node]] = 0.0
                factor = first
                while factor >= 0:
                    place, step = places[factor], 0
                    for i in range(lengths[factor]):
                        if nodes[factor, i] == node:
                            step = strides[factor, i]
                        else:
                            place += states[nodes[factor, i]] * strides[factor, i]
                    for state in range(sizes[node]):
                        for k in range(width):
                            cell = place + state * step + k
                            terms[state, k] += flat[cell] if factor < n_nodes else messages[cell]
                    factor = following[factor]
                for k in range(width):
                    messages[used + joint * width + k] = _log_sum(terms, sizes[node], k)

            if length == 0:
                for k in range(width):
                    scores[row, k] += messages[used + k]
                continue
            for i in range(length):
                listed[nodes[message, i]] = False
            places[message], lengths[message] = used, length
            following[message], buckets[earliest] = buckets[earliest], message
            used += n_states * width
    return -1


@kernel
def _log_sum(terms: np.ndarray, size: int, k: int) -> float:
    largest = -np.inf
    for state in range(size):
        largest = max(largest, terms[state, k])
    if largest == -np.inf:
        return largest
    total = 0.0
    for state in range(size):
        total += np.exp(terms[state, k] - largest)
    return largest + np.log(total)
