"""Exact summing-out of hidden cells, by bucket elimination row by row.

A hidden leaf's factor sums to one, so `Factors` is right to give it zero. This adds the rest: the log of the
sum, over the states of the hidden cells that have observed descendants, of the factors that touch them.

In a row, factor j is node j's table with the observed cells fixed, and factor n_nodes + j is the message that
eliminating node j leaves. Each waits in the bucket of its hidden node that is eliminated first.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bnens._basics.arguments import listing
from bnens._basics.kernel import inline_kernel, kernel
from bnens._basics.limits import MAX_HIDDEN_STATES
from bnens._core.counts.layout import Layout
from bnens._core.data.schema import Schema, slot_of
from bnens._core.networks.factors import Factors
from bnens.exceptions import DataError

# The most hidden nodes in a message.
_MAX_SCOPE = 64
_PAST_BUDGET = -1
# Unsigned indices spare Numba's check for negative ones.
_INDEX = np.uint32


class _Graph(NamedTuple):
    """Node j owns table j, and parents come before their children.

    Attributes
    ----------
    slots, sizes : (n_nodes,), each node's line of the codes and its number of states
    nodes : the node of each of the layout's variables
    order, ranks : (n_nodes,), the nodes in order of elimination, and each node's place in that order
    """

    slots: np.ndarray
    sizes: np.ndarray
    nodes: np.ndarray
    order: np.ndarray
    ranks: np.ndarray


class _RowFactors(NamedTuple):
    """The factors of one row, as views of flat arrays of logs in which the class is the fastest axis.

    Attributes
    ----------
    offsets : (n_factors,), where each starts among the tables or the messages
    n_hidden : (n_factors,), its number of hidden nodes
    nodes, strides : (n_factors, most hidden nodes), those nodes and their strides
    """

    offsets: np.ndarray
    n_hidden: np.ndarray
    nodes: np.ndarray
    strides: np.ndarray


class _Buckets(NamedTuple):
    """Node j's bucket is factors[starts[j]:stops[j]]. It has room up to starts[j + 1]."""

    factors: np.ndarray
    starts: np.ndarray
    stops: np.ndarray


class _Room(NamedTuple):
    """The arrays in which one row is worked out.

    Attributes
    ----------
    states, needed : (n_nodes,), each node's state, and whether its table counts
    terms : (most states, width), the terms of one sum
    messages : flat, the first room for the row's messages
    """

    states: np.ndarray
    needed: np.ndarray
    terms: np.ndarray
    messages: np.ndarray


class Marginalizer:
    """Sums hidden cells out of a network of any structure."""

    def __init__(self, schema: Schema, families: Sequence[Sequence[str]], factors: Factors) -> None:
        """`factors` holds the log table of each family, parents before their children."""
        self._names = [family[-1] for family in families]
        self._factors = factors
        node = {name: j for j, name in enumerate(self._names)}
        scopes = [[node[name] for name in reversed(family)] for family in families]
        order, bucket_sizes = _plan_elimination(scopes)
        self._bucket_starts = np.append(0, np.cumsum(bucket_sizes)).astype(_INDEX)
        self._largest_scope = max(_MAX_SCOPE, *map(len, scopes))
        self._graph = _Graph(
            slots=np.array([slot_of(schema, name) for name in self._names], dtype=_INDEX),
            sizes=np.array([schema[name].n_states for name in self._names], dtype=_INDEX),
            nodes=np.concatenate(scopes).astype(_INDEX),
            order=order.astype(_INDEX),
            ranks=np.argsort(order),
        )

    def add(self, codes: np.ndarray, scores: np.ndarray) -> None:
        """Add the log of each row's summed-out factors to `scores` (n_rows, width)."""
        graph, starts = self._graph, self._bucket_starts
        n_factors = 2 * len(self._names)
        factors = _RowFactors(
            offsets=np.zeros(n_factors, np.int64),
            n_hidden=np.zeros(n_factors, _INDEX),
            nodes=np.zeros((n_factors, self._largest_scope), _INDEX),
            strides=np.zeros((n_factors, self._largest_scope), np.int64),
        )
        buckets = _Buckets(np.zeros(starts[-1], _INDEX), starts, stops=starts[:-1].copy())
        room = _Room(
            states=np.zeros(len(graph.slots), np.int64),
            needed=np.zeros(len(graph.slots), np.bool_),
            terms=np.empty((graph.sizes.max(), scores.shape[1])),
            messages=np.empty(1024 * scores.shape[1]),
        )
        failed = _sum_out(codes, self._factors.layout, self._factors.flat, graph, factors, buckets, room, scores)
        if failed >= 0:
            hidden = [self._names[j] for j in np.flatnonzero(codes[graph.slots, failed] == graph.sizes)]
            raise DataError(
                f"A row lacks {listing(hidden)}, which the network ties together: summing them out would take more "
                f'than {MAX_HIDDEN_STATES:,} terms. Fit with missing="category", or use fewer parents.'
            )


def _plan_elimination(scopes: list[list[int]]) -> tuple[np.ndarray, np.ndarray]:
    """An order of elimination, and the most tables and messages that can come to each node's bucket.

    The node with the fewest neighbors goes first, which is perfect for a tree.
    """
    neighbors: list[set[int]] = [set() for _ in scopes]
    bucket_sizes = np.zeros(len(scopes), dtype=np.int64)
    for scope in scopes:
        for node in scope:
            neighbors[node].update(scope)
            bucket_sizes[node] += 1
    degrees = np.array([len(group) for group in neighbors], dtype=np.float64)
    order = []
    for _ in scopes:
        chosen = int(degrees.argmin())
        order.append(chosen)
        degrees[chosen] = np.inf
        for node in neighbors[chosen] - {chosen}:
            neighbors[node] |= neighbors[chosen]
            neighbors[node].remove(chosen)
            degrees[node] = len(neighbors[node])
            bucket_sizes[node] += 1
    return np.array(order), bucket_sizes


@kernel
def _sum_out(
    codes: np.ndarray,
    layout: Layout,
    tables: np.ndarray,
    graph: _Graph,
    factors: _RowFactors,
    buckets: _Buckets,
    room: _Room,
    scores: np.ndarray,
) -> int:
    """Add each row's summed-out factors to `scores` (n_rows, width). Returns a row past the budget, or -1."""
    n_nodes, width = len(graph.slots), scores.shape[1]
    states, needed, terms, messages = room
    for row in range(len(scores)):
        complete = True
        for node in range(n_nodes):
            states[node] = codes[graph.slots[node], row]
            needed[node] = states[node] < graph.sizes[node]
            complete &= needed[node]
        if complete:
            continue
        _fill_buckets(layout, graph, states, needed, factors, buckets)

        used = 0
        for node in graph.order:
            if buckets.stops[node] == buckets.starts[node]:
                continue
            message = n_nodes + node
            n_joint_states = _find_scope(node, graph.sizes, width, factors, buckets)
            if n_joint_states == _PAST_BUDGET:
                return row
            n_cells = n_joint_states * width
            while used + n_cells > len(messages):
                messages = np.concatenate((messages, messages))
            factors.offsets[message] = used
            _eliminate(node, n_joint_states, graph.sizes, states, factors, buckets, tables, messages, terms)
            buckets.stops[node] = buckets.starts[node]
            if factors.n_hidden[message] == 0:
                for k in range(width):
                    scores[row, k] += messages[used + k]
            else:
                _put_in_bucket(message, graph.ranks, factors, buckets)
                used += n_cells
    return -1


@inline_kernel
def _fill_buckets(
    layout: Layout, graph: _Graph, states: np.ndarray, needed: np.ndarray, factors: _RowFactors, buckets: _Buckets
) -> None:
    """Fix the observed cells in each table that is `needed`, and put those that still have hidden nodes in buckets.

    At first the observed nodes are needed. Children go first, and make their hidden parents needed.
    """
    for node in range(len(states) - 1, -1, -1):
        if not needed[node]:
            continue
        offset, n_hidden = layout.offsets[node], 0
        for variable in range(layout.starts[node], layout.starts[node + 1]):
            other = graph.nodes[variable]
            if states[other] < graph.sizes[other]:
                offset += states[other] * layout.strides[variable]
            else:
                needed[other] = True
                factors.nodes[node, n_hidden] = other
                factors.strides[node, n_hidden] = layout.strides[variable]
                n_hidden += 1
        if n_hidden > 0:
            factors.offsets[node] = offset
            factors.n_hidden[node] = n_hidden
            _put_in_bucket(node, graph.ranks, factors, buckets)


@inline_kernel
def _put_in_bucket(factor: int, ranks: np.ndarray, factors: _RowFactors, buckets: _Buckets) -> None:
    earliest = factors.nodes[factor, 0]
    for i in range(1, factors.n_hidden[factor]):
        if ranks[factors.nodes[factor, i]] < ranks[earliest]:
            earliest = factors.nodes[factor, i]
    buckets.factors[buckets.stops[earliest]] = factor
    buckets.stops[earliest] += 1


@inline_kernel
def _find_scope(node: int, sizes: np.ndarray, width: int, factors: _RowFactors, buckets: _Buckets) -> int:
    """Give a node's message every other hidden node in its bucket. Returns their joint states, or `_PAST_BUDGET`."""
    message = len(sizes) + node
    n_hidden, n_states, within_budget = 0, 1, True
    for waiting in range(buckets.starts[node], buckets.stops[node]):
        factor = buckets.factors[waiting]
        for i in range(factors.n_hidden[factor]):
            other = factors.nodes[factor, i]
            is_new = other != node
            for listed in range(n_hidden):
                is_new &= factors.nodes[message, listed] != other
            if not is_new:
                continue
            within_budget &= n_hidden < factors.nodes.shape[1]
            within_budget &= n_states * sizes[other] * sizes[node] <= MAX_HIDDEN_STATES
            if within_budget:
                factors.nodes[message, n_hidden] = other
                factors.strides[message, n_hidden] = n_states * width
                n_hidden += 1
                n_states *= sizes[other]
    factors.n_hidden[message] = n_hidden
    return n_states if within_budget else _PAST_BUDGET


@inline_kernel
def _eliminate(
    node: int,
    n_joint_states: int,
    sizes: np.ndarray,
    states: np.ndarray,
    factors: _RowFactors,
    buckets: _Buckets,
    tables: np.ndarray,
    messages: np.ndarray,
    terms: np.ndarray,
) -> None:
    """Write a node's message: the product of the factors in its bucket, summed over its states, in logs."""
    n_nodes, size, width = len(sizes), sizes[node], terms.shape[1]
    message = n_nodes + node
    for i in range(factors.n_hidden[message]):
        states[factors.nodes[message, i]] = 0
    for joint_state in range(n_joint_states):
        for state in range(size):
            for k in range(width):
                terms[state, k] = 0.0
        for waiting in range(buckets.stops[node] - 1, buckets.starts[node] - 1, -1):
            factor = buckets.factors[waiting]
            offset, own_stride = factors.offsets[factor], 0
            for i in range(factors.n_hidden[factor]):
                if factors.nodes[factor, i] == node:
                    own_stride = factors.strides[factor, i]
                else:
                    offset += states[factors.nodes[factor, i]] * factors.strides[factor, i]
            for state in range(size):
                for k in range(width):
                    cell = np.uint64(offset + state * own_stride + k)
                    terms[state, k] += tables[cell] if factor < n_nodes else messages[cell]
        for k in range(width):
            messages[factors.offsets[message] + joint_state * width + k] = _log_sum(terms, size, k)
        _next_joint_state(message, sizes, factors, states)


@inline_kernel
def _next_joint_state(factor: int, sizes: np.ndarray, factors: _RowFactors, states: np.ndarray) -> None:
    """Advance the `states` of a factor's hidden nodes as the digits of a counter, the first fastest."""
    carry = 1
    for i in range(factors.n_hidden[factor]):
        node = factors.nodes[factor, i]
        states[node] += carry
        carry = int(states[node] == sizes[node])
        if carry:
            states[node] = 0


@inline_kernel
def _log_sum(terms: np.ndarray, size: int, k: int) -> float:
    """log(sum(exp(terms[:size, k]))), without overflow."""
    largest = -np.inf
    for state in range(size):
        largest = max(largest, terms[state, k])
    if largest == -np.inf:
        return largest
    total = 0.0
    for state in range(size):
        total += np.exp(terms[state, k] - largest)
    return largest + np.log(total)
