"""A kernel for `graphs.elimination` in which each row may lack different features.

`Factors` gives zero for a table of which a row lacks any feature. This adds the rest: the log of the product of those
tables, summed over the missing states. A missing feature with no observed descendant is left out, as it sums to one.

Every variable is a *node*, and table j is node j's. In a row, *factor* j is that table with the observed values fixed,
and factor n_nodes + j is the *message*, or sum, that eliminating node j leaves. Each factor waits in the *bucket* of
whichever of its missing nodes is eliminated first.

If the class has parents, it is the last node. All classes are scored side by side, so it is never missing.

One order serves every row, and every term takes an exponential. That is fastest while cliques are small. The kernel
leaves any row with larger ones to `inference`, which picks an order for that row and multiplies matrices.
"""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bnens._basics.kernel import inline_kernel, kernel
from bnens._core.counts.flat_tables import Layout
from bnens._core.data.schema import Schema, slot_of
from bnens._core.graphs.elimination import fewest_neighbors, greedy_steps
from bnens._core.networks.factors import Factors

# The most missing nodes in a message.
_MAX_SCOPE = 64
# A row may take this many terms for each node, which is about the time that `inference` spends on a node at the least.
_TERMS_OF_A_NODE = 8192
_PAST_BUDGET = -1
# Unsigned indices spare Numba's check for negative ones.
_INDEX = np.uint32


class _Graph(NamedTuple):
    """Node j owns table j, and parents come before their children.

    Attributes
    ----------
    slots : (n_features,), each feature's line of the codes
    sizes : (n_nodes,), each node's number of states
    choices : (n_nodes,), the number of its first states that a missing node can be in
    nodes : the node of each of the layout's variables
    order, ranks : (n_features,), the features in order of elimination, and each one's place in that order
    """

    slots: np.ndarray
    sizes: np.ndarray
    choices: np.ndarray
    nodes: np.ndarray
    order: np.ndarray
    ranks: np.ndarray


class _RowFactors(NamedTuple):
    """The factors of one row, as views of flat arrays of logs in which the class is the fastest axis.

    Attributes
    ----------
    offsets : (n_factors,), where each starts among the tables or the messages
    n_missing : (n_factors,), its number of missing nodes
    nodes, strides : (n_factors, most missing nodes), those nodes and their strides
    """

    offsets: np.ndarray
    n_missing: np.ndarray
    nodes: np.ndarray
    strides: np.ndarray


class _Buckets(NamedTuple):
    """Node j's bucket is factors[starts[j]:stops[j]]. It has room up to starts[j + 1]."""

    factors: np.ndarray
    starts: np.ndarray
    stops: np.ndarray


class _Workspace(NamedTuple):
    """The arrays in which one row is worked out.

    Attributes
    ----------
    states, needed : (n_nodes,), each node's state, and whether its table counts
    terms : (most states, width), the terms of one sum
    messages : flat, the row's messages; the kernel takes a longer array if they do not fit
    """

    states: np.ndarray
    needed: np.ndarray
    terms: np.ndarray
    messages: np.ndarray


class Marginalizer:
    """Sums missing values out of a network of any structure."""

    def __init__(self, schema: Schema, features: Sequence[str], factors: Factors) -> None:
        """`factors` has the log table of each of `features`, parents first, and then that of a class with parents."""
        self._factors = factors
        node = {name: j for j, name in enumerate(features)}
        sizes = {name: schema[name].n_states for name in features}
        n_nodes = len(factors.scopes)
        # One order serves every row. A bucket needs room for each table and each message that can have its node.
        order, bucket_sizes = [], Counter(name for scope in factors.scopes for name in scope)
        for name, clique in greedy_steps(factors.scopes, sizes, fewest_neighbors):
            order.append(node[name])
            bucket_sizes.update(clique - {name})
        self._bucket_starts = np.cumsum([0, *(bucket_sizes[name] for name in features)]).astype(_INDEX)
        self._largest_scope = max(_MAX_SCOPE, *map(len, factors.scopes))
        node_sizes = np.array([*sizes.values(), 1][:n_nodes], dtype=_INDEX)
        self._n_values = np.array([*(schema[name].n_values for name in features), 1][:n_nodes], dtype=_INDEX)
        self._graph = _Graph(
            slots=np.array([slot_of(schema, name) for name in features], dtype=_INDEX),
            sizes=node_sizes,
            choices=node_sizes,
            nodes=np.array([node[name] for scope in factors.scopes for name in reversed(scope)], dtype=_INDEX),
            order=np.array(order, dtype=_INDEX),
            ranks=np.argsort(order),
        )

    def add(self, codes: np.ndarray, scores: np.ndarray) -> np.ndarray:
        """Add the log of each row's summed-out factors to `scores` (n_rows, width).

        Returns the positions of the rows that take too many terms, whose scores are then meaningless.
        """
        return self._run(self._graph, codes, scores, np.empty((0, 0, 0), codes.dtype))

    def maximize(self, codes: np.ndarray, scores: np.ndarray, best: np.ndarray) -> np.ndarray:
        """As `add`, with the most probable missing values in the place of the sum. None is the state for "missing".

        Those values are written into `best`, (n_discrete, n_rows, width).
        """
        return self._run(self._graph._replace(choices=self._n_values), codes, scores, best)

    def _run(self, graph: _Graph, codes: np.ndarray, scores: np.ndarray, best: np.ndarray) -> np.ndarray:
        starts = self._bucket_starts
        n_nodes, n_factors = len(graph.sizes), 2 * len(graph.sizes)
        factors = _RowFactors(
            offsets=np.zeros(n_factors, np.int64),
            n_missing=np.zeros(n_factors, _INDEX),
            nodes=np.zeros((n_factors, self._largest_scope), _INDEX),
            strides=np.zeros((n_factors, self._largest_scope), np.int64),
        )
        buckets = _Buckets(np.zeros(starts[-1], _INDEX), starts, stops=starts[:-1].copy())
        workspace = _Workspace(
            states=np.zeros(n_nodes, np.int64),
            needed=np.ones(n_nodes, np.bool_),
            terms=np.empty((graph.sizes.max(), scores.shape[1])),
            messages=np.empty(1024 * scores.shape[1]),
        )
        layout, tables, is_left = self._factors.layout, self._factors.flat, np.zeros(len(scores), np.bool_)
        _sum_out(codes, layout, tables, graph, factors, buckets, workspace, scores, best, is_left)
        return np.flatnonzero(is_left)


@kernel
def _sum_out(
    codes: np.ndarray,
    layout: Layout,
    tables: np.ndarray,
    graph: _Graph,
    factors: _RowFactors,
    buckets: _Buckets,
    workspace: _Workspace,
    scores: np.ndarray,
    best: np.ndarray,
    is_left: np.ndarray,
) -> None:
    """Add each row's summed-out factors to `scores` (n_rows, width), or flag the row in `is_left`.

    Unless `best` is empty it takes maxima, and no sums, and writes there the states that reach them.
    """
    n_nodes, width, maximize = len(graph.sizes), scores.shape[1], len(best) > 0
    states, needed, terms, messages = workspace
    for row in range(len(scores)):
        complete = True
        for node in range(len(graph.slots)):
            states[node] = codes[graph.slots[node], row]
            is_observed = states[node] < graph.sizes[node]
            needed[node] = is_observed or maximize  # a table sums to one, but its greatest entry is less
            complete &= is_observed
            buckets.stops[node] = buckets.starts[node]
        if complete:
            continue
        _fill_buckets(layout, graph, states, needed, factors, buckets)

        used, budget = 0, _TERMS_OF_A_NODE * n_nodes
        for node in graph.order:
            if buckets.stops[node] == buckets.starts[node]:
                continue
            message = n_nodes + node
            n_joint_states = _find_scope(node, graph.sizes, width, budget, factors, buckets)
            if n_joint_states == _PAST_BUDGET:
                is_left[row] = True
                break
            n_cells = n_joint_states * width
            budget -= (n_joint_states - 1) * width * np.int64(graph.sizes[node])
            while used + n_cells > len(messages):
                messages = np.concatenate((messages, messages))
            factors.offsets[message] = used
            _eliminate(node, n_joint_states, graph, states, factors, buckets, tables, messages, terms, maximize)
            if factors.n_missing[message] == 0:  # nothing is left to sum, so it is part of the answer
                for k in range(width):
                    scores[row, k] += messages[used + k]
            else:
                _put_in_bucket(message, graph.ranks, factors, buckets)
                used += n_cells

        # In the reverse order, every other node in a bucket has its best state by the time that the bucket is read.
        for k in range(width if maximize and not is_left[row] else 0):
            for rank in range(len(graph.order) - 1, -1, -1):
                node = graph.order[rank]
                if buckets.stops[node] > buckets.starts[node]:
                    _multiply(node, k, k + 1, graph, states, factors, buckets, tables, messages, terms)
                    states[node] = 0
                    for state in range(graph.choices[node]):
                        if terms[state, k] > terms[states[node], k]:
                            states[node] = state
                    best[graph.slots[node], row, k] = states[node]


@inline_kernel
def _fill_buckets(
    layout: Layout, graph: _Graph, states: np.ndarray, needed: np.ndarray, factors: _RowFactors, buckets: _Buckets
) -> None:
    """Fix the observed values in each table that is `needed`, and put those that still have missing nodes in buckets.

    At first the observed nodes are needed. Children go first, and make their missing parents needed.
    """
    for node in range(len(states) - 1, -1, -1):
        if not needed[node]:
            continue
        offset, n_missing = layout.offsets[node], 0
        for variable in range(layout.starts[node], layout.starts[node + 1]):
            other = graph.nodes[variable]
            if states[other] < graph.sizes[other]:
                offset += states[other] * layout.strides[variable]
            else:
                needed[other] = True
                factors.nodes[node, n_missing] = other
                factors.strides[node, n_missing] = layout.strides[variable]
                n_missing += 1
        if n_missing > 0:
            factors.offsets[node] = offset
            factors.n_missing[node] = n_missing
            _put_in_bucket(node, graph.ranks, factors, buckets)


@inline_kernel
def _put_in_bucket(factor: int, ranks: np.ndarray, factors: _RowFactors, buckets: _Buckets) -> None:
    """Put a factor in the bucket of whichever of its missing nodes is eliminated first."""
    earliest = factors.nodes[factor, 0]
    for i in range(1, factors.n_missing[factor]):
        if ranks[factors.nodes[factor, i]] < ranks[earliest]:
            earliest = factors.nodes[factor, i]
    buckets.factors[buckets.stops[earliest]] = factor
    buckets.stops[earliest] += 1


@inline_kernel
def _find_scope(node: int, sizes: np.ndarray, width: int, budget: int, factors: _RowFactors, buckets: _Buckets) -> int:
    """Give a node's message every other missing node in its bucket. Returns their joint states, or `_PAST_BUDGET`."""
    message = len(sizes) + node
    n_missing, n_states, within_budget = 0, 1, True
    for waiting in range(buckets.starts[node], buckets.stops[node]):
        factor = buckets.factors[waiting]
        for i in range(factors.n_missing[factor]):
            other = factors.nodes[factor, i]
            is_new = other != node
            for listed in range(n_missing):
                is_new &= factors.nodes[message, listed] != other
            if not is_new:
                continue
            within_budget &= n_missing < factors.nodes.shape[1]
            within_budget &= n_states * sizes[other] * sizes[node] * width <= budget
            if within_budget:
                factors.nodes[message, n_missing] = other
                factors.strides[message, n_missing] = n_states * width
                n_missing += 1
                n_states *= sizes[other]
    factors.n_missing[message] = n_missing
    return n_states if within_budget else _PAST_BUDGET


@inline_kernel
def _eliminate(
    node: int,
    n_joint_states: int,
    graph: _Graph,
    states: np.ndarray,
    factors: _RowFactors,
    buckets: _Buckets,
    tables: np.ndarray,
    messages: np.ndarray,
    terms: np.ndarray,
    maximize: bool,
) -> None:
    """Write a node's message: the product of the factors in its bucket, summed over its states, in logs."""
    message, size, width = len(graph.sizes) + node, graph.choices[node], terms.shape[1]
    for i in range(factors.n_missing[message]):
        states[factors.nodes[message, i]] = 0
    for joint_state in range(n_joint_states):
        _multiply(node, 0, width, graph, states, factors, buckets, tables, messages, terms)
        for k in range(width):
            messages[factors.offsets[message] + joint_state * width + k] = _log_sum(terms, size, k, maximize)
        _next_joint_state(message, graph.sizes, factors, states)


@inline_kernel
def _multiply(
    node: int,
    first: int,
    stop: int,
    graph: _Graph,
    states: np.ndarray,
    factors: _RowFactors,
    buckets: _Buckets,
    tables: np.ndarray,
    messages: np.ndarray,
    terms: np.ndarray,
) -> None:
    """terms[state, first:stop] = the log product of a node's bucket, with the other nodes in their `states`."""
    n_nodes, size = len(graph.sizes), graph.choices[node]
    for state in range(size):
        for k in range(first, stop):
            terms[state, np.uint64(k)] = 0.0
    for waiting in range(buckets.stops[node] - 1, buckets.starts[node] - 1, -1):
        factor = buckets.factors[waiting]
        offset, own_stride = factors.offsets[factor], 0
        for i in range(factors.n_missing[factor]):
            if factors.nodes[factor, i] == node:
                own_stride = factors.strides[factor, i]
            else:
                offset += states[factors.nodes[factor, i]] * factors.strides[factor, i]
        for state in range(size):
            for k in range(first, stop):
                cell = np.uint64(offset + state * own_stride + k)
                terms[state, np.uint64(k)] += tables[cell] if factor < n_nodes else messages[cell]


@inline_kernel
def _next_joint_state(factor: int, sizes: np.ndarray, factors: _RowFactors, states: np.ndarray) -> None:
    """Advance the `states` of a factor's missing nodes as the digits of a counter, the first fastest."""
    carry = 1
    for i in range(factors.n_missing[factor]):
        node = factors.nodes[factor, i]
        states[node] += carry
        carry = int(states[node] == sizes[node])
        if carry:
            states[node] = 0


@inline_kernel
def _log_sum(terms: np.ndarray, size: int, k: int, maximize: bool) -> float:
    """log(sum(exp(terms[:size, k]))), without overflow. With `maximize`, only the largest term counts."""
    largest = -np.inf
    for state in range(size):
        largest = max(largest, terms[state, k])
    if maximize or largest == -np.inf:
        return largest
    total = 0.0
    for state in range(size):
        total += np.exp(terms[state, k] - largest)
    return largest + np.log(total)
