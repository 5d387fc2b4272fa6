"""The E-step: what labeled rows add to the tables of which they lack a part, in expectation or in one random draw.

A row that has a table's whole scope is in its plain counts already. A missing feature with no observed descendant is
left out, as its table sums to one. The rest goes in two passes over each row:

1. Forward, variable elimination. Eliminating a feature gives its distribution given the rest of its clique.
2. Backward, the row's weight is shared among each clique's entries by those distributions, or split at random. Each
   table gets the margin of the clique that took it in.

The expected counts are the gradient of the row's log probability in the logs of the tables.
"""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import reduce
from itertools import pairwise
from operator import add
from typing import NamedTuple, cast

import numpy as np

from bnens._basics.kernel import inline_kernel, kernel
from bnens._core.counts.counts import Counts, add_by_name, key_of, split_by_states
from bnens._core.counts.flat_tables import Layout, padded_shape
from bnens._core.data.encoding import Batch
from bnens._core.data.schema import Schema, slot_of
from bnens._core.data.threads import split_rows
from bnens._core.families.completion import Completer, RowFactors
from bnens._core.families.family import DensityFamily
from bnens._core.families.parameters import Parameters
from bnens._core.families.registry import by_family
from bnens._core.graphs.elimination import plan_elimination
from bnens._core.graphs.structure import Structure
from bnens._core.networks.factors import Factors

# The entries of all of one row's cliques. Every step of EM works through them, so this is below prediction's limit.
MOST_ENTRIES = 65_536
_LEAST_PROBABILITY = 1e-300
# Rows times features whose densities are held at once.
_BLOCK_VALUES = 200_000


@dataclass(frozen=True)
class Completed:
    """What some rows add, beyond their plain counts.

    Attributes
    ----------
    statistics : for each variable, the table or the summary of its scope
    log_likelihood : of the factors that had to be summed or integrated
    left_out : the weight of the rows that lack too much to be summed, and so add nothing
    """

    statistics: Mapping[str, Counts]
    log_likelihood: float = 0.0
    left_out: float = 0.0

    def __add__(self, other: "Completed") -> "Completed":
        statistics = add_by_name(self.statistics, other.statistics)
        return Completed(statistics, self.log_likelihood + other.log_likelihood, self.left_out + other.left_out)


class _Graph(NamedTuple):
    """A node is a line of the codes.

    Attributes
    ----------
    sizes, ranks : (n_nodes,), its number of states, and its place in the `order` of elimination
    owners : (n_tables,), parents first, the node of each table; -1 for the class's
    """

    sizes: np.ndarray
    ranks: np.ndarray
    order: np.ndarray
    owners: np.ndarray


class _Factors(NamedTuple):
    """One row's factors. Factor f starts at offsets[f] of the logs, over nodes[starts[f]:starts[f + 1]].

    It waits in the bucket of whichever of those is eliminated first. A node's bucket is first[node], then `following`
    that, and so on up to -1. Its own message is the factor messages[node].
    """

    offsets: np.ndarray
    starts: np.ndarray
    nodes: np.ndarray
    strides: np.ndarray
    following: np.ndarray
    first: np.ndarray
    messages: np.ndarray


class Expectation:
    """The E-step of one structure."""

    def __init__(self, schema: Schema, structure: Structure) -> None:
        self._schema, self._structure = schema, structure
        linked = {*structure.class_parents, *(name for arc in structure.arcs for name in arc)}
        discrete, self._numbers = split_by_states(schema, [name for name in structure.features if name in linked])
        self._scopes = {name: structure.family(name) for name in discrete}
        if structure.class_parents:
            self._scopes[schema.target] = structure.class_parents
        # The variables whose statistics it can add to.
        self.variables = (*self._scopes, *self._numbers)
        contexts = [split_by_states(schema, structure.family(name))[0] for name in self._numbers]
        plan = plan_elimination([*self._scopes.values(), *contexts], {name: schema[name].n_states for name in discrete})
        order = np.array([slot_of(schema, name) for name in plan.order], np.int64)
        sizes = np.array([column.n_states for column in schema.columns if column.is_discrete], np.int64)
        ranks = np.zeros_like(sizes)
        ranks[order] = np.arange(len(order))
        owners = [-1 if name == schema.target else slot_of(schema, name) for name in self._scopes]
        self._graph = _Graph(sizes, ranks, order, np.array(owners, np.int64))

    def __call__(
        self, parameters: Parameters, batches: Iterable[Batch], random: np.random.Generator | None = None
    ) -> Completed:
        """Expected statistics, or with `random` those of one draw of the missing values."""
        schema, n_classes = self._schema, len(self._schema.classes)
        tables = [parameters.classes if name == schema.target else parameters.tables[name] for name in self._scopes]
        logs = [np.log(np.maximum(table, _LEAST_PROBABILITY)) for table in tables]
        factors = Factors(schema, list(self._scopes.values()), logs, n_classes)
        completer, flat = self._completer(parameters), np.zeros_like(factors.flat)
        parts = []
        for batch in batches:
            block_rows = max(1, _BLOCK_VALUES // len(self._numbers) if self._numbers else len(batch))
            for block in split_rows(slice(0, len(batch)), block_rows) if len(batch) else ():
                parts.append(self._add(batch.take(block), factors, completer, flat, random))
        statistics = {}
        for (name, scope), (start, stop) in zip(self._scopes.items(), pairwise(factors.layout.offsets), strict=True):
            table, key = flat[start:stop].reshape(*padded_shape(schema, scope), n_classes), key_of(schema, scope)
            statistics[name] = Counts(schema, {key: table.transpose(-1, *map(scope.index, key))})
        return reduce(add, parts, Completed(statistics))

    def _completer(self, parameters: Parameters) -> Completer | None:
        if not self._numbers:
            return None
        ((family, names),) = by_family(self._schema, self._numbers).items()
        return cast(DensityFamily, family).completer(self._schema, self._structure, parameters, names)

    def _add(
        self,
        batch: Batch,
        tables: Factors,
        completer: Completer | None,
        flat: np.ndarray,
        random: np.random.Generator | None,
    ) -> Completed:
        """Add the batch to the tables in `flat`, and give the rest of what it adds."""
        schema, graph = self._schema, self._graph
        completion = None if completer is None else completer(batch)
        own = RowFactors.none(len(batch)) if completion is None else completion.factors
        # The logs of the tables, of the rows' own factors and of one row's messages. `weights` is laid out alike.
        logs = np.concatenate([tables.flat, own.logs, np.empty(MOST_ENTRIES)])
        weights = np.zeros_like(logs)
        n_nodes = len(graph.sizes)
        n_factors = len(graph.owners) + len(self._numbers) + n_nodes + 2
        n_listed = len(tables.layout.slots) + n_nodes * (len(self._numbers) + 1) + MOST_ENTRIES
        lengths = n_factors, n_factors, n_listed, n_listed, n_factors, n_nodes, n_nodes
        factors = _Factors._make(np.zeros(length, np.int64) for length in lengths)
        rows: tuple[np.ndarray, np.ndarray, np.ndarray]
        rows = batch.encoded.codes, batch.labels.astype(np.int64), batch.weights.astype(np.float64)
        states, needed, cliques = np.zeros(n_nodes, np.int64), np.zeros(n_nodes, np.bool_), np.empty(MOST_ENTRIES)
        log_likelihood, left_out = _share(
            *rows, tables.layout, graph, own, factors, states, needed, cliques, logs, weights, random
        )
        flat += weights[: len(flat)]
        summaries = {} if completion is None else completion.summaries(weights[len(flat) : -MOST_ENTRIES], random)
        keys = {name: key_of(schema, self._structure.family(name)) for name in summaries}
        statistics = {name: Counts(schema, {}, {keys[name]: summary}) for name, summary in summaries.items()}
        return Completed(statistics, log_likelihood, left_out)


@kernel
def _share(
    codes: np.ndarray,
    labels: np.ndarray,
    row_weights: np.ndarray,
    layout: Layout,
    graph: _Graph,
    own: RowFactors,
    factors: _Factors,
    states: np.ndarray,
    needed: np.ndarray,
    cliques: np.ndarray,
    logs: np.ndarray,
    weights: np.ndarray,
    random: np.random.Generator | None,
) -> tuple[float, float]:
    """Share each row's weight among the entries of its factors, in `weights`.

    Returns the weighted log likelihood of those factors, and the weight of the rows that were too large.
    """
    sizes, n_tables = graph.sizes, layout.offsets[-1]
    offsets, starts, nodes, strides, following, first, messages = factors
    log_likelihood = left_out = 0.0
    for row in range(len(labels)):
        for node in range(len(sizes)):
            states[node] = codes[node, row]
            needed[node] = states[node] < sizes[node]
            first[node] = -1
        n_factors, row_log = 0, 0.0
        for factor in range(own.starts[row], own.starts[row + 1]):
            stop, stride = starts[n_factors], 1
            for i in range(own.slot_starts[factor], own.slot_starts[factor + 1]):
                nodes[stop], strides[stop], needed[own.slots[i]] = own.slots[i], stride, True
                stride *= sizes[own.slots[i]]
                stop += 1
            if stop == starts[n_factors]:
                row_log += logs[n_tables + own.offsets[factor]]
            else:
                n_factors = _put_in_bucket(n_factors, n_tables + own.offsets[factor], stop, graph.ranks, factors)
        # Children go first, and make their missing parents needed. The class's table is the last, and always needed.
        for table in range(len(graph.owners) - 1, -1, -1):
            if graph.owners[table] >= 0 and not needed[graph.owners[table]]:
                continue
            offset, stop = layout.offsets[table] + labels[row], starts[n_factors]
            for i in range(layout.starts[table], layout.starts[table + 1]):
                node = layout.slots[i]
                if states[node] < sizes[node]:
                    offset += states[node] * layout.strides[i]
                else:
                    nodes[stop], strides[stop], needed[node] = node, layout.strides[i], True
                    stop += 1
            if stop > starts[n_factors]:
                n_factors = _put_in_bucket(n_factors, offset, stop, graph.ranks, factors)

        # Forward: `cliques` gets P(node | the rest of its clique), and `logs` the message.
        used, offset, fits = 0, len(logs) - len(cliques), not own.is_too_large[row]
        for node in graph.order:
            if first[node] < 0:
                continue
            start, size = starts[n_factors], sizes[node]
            stop, n_joint, factor = start, 1, first[node]
            while factor >= 0 and fits:
                for i in range(starts[factor], starts[factor + 1]):
                    is_new = fits and nodes[i] != node
                    for listed in range(start, stop):
                        is_new &= nodes[listed] != nodes[i]
                    if is_new:
                        nodes[stop], strides[stop], states[nodes[i]] = nodes[i], n_joint, 0
                        n_joint *= sizes[nodes[i]]
                        stop += 1
                    fits &= used + n_joint * size <= len(cliques) and stop < len(nodes)
                factor = following[factor]
            if not fits:
                break
            for joint in range(n_joint):
                for state in range(size):
                    cliques[used + state] = 0.0
                factor = first[node]
                while factor >= 0:
                    entry, stride = _entry(factor, node, states, factors)
                    for state in range(size):
                        cliques[used + state] += logs[entry + state * stride]
                    factor = following[factor]
                largest, total = -np.inf, 0.0
                for state in range(size):
                    largest = max(largest, cliques[used + state])
                for state in range(size):
                    cliques[used + state] = math.exp(cliques[used + state] - largest)
                    total += cliques[used + state]
                for state in range(size):
                    cliques[used + state] /= total
                logs[offset + joint], weights[offset + joint] = largest + math.log(total), 0.0
                used += size
                _advance(start, stop, 1, sizes, states, nodes)
            if stop == start:  # nothing is left to sum, so the whole row's weight will start from here
                row_log += logs[offset]
                weights[offset] = row_weights[row]
            messages[node] = n_factors
            n_factors = _put_in_bucket(n_factors, offset, stop, graph.ranks, factors)
            offset += n_joint
        if not fits:
            left_out += row_weights[row]
            continue
        log_likelihood += row_weights[row] * row_log
        for factor in range(own.starts[row], own.starts[row + 1]):
            if own.slot_starts[factor] == own.slot_starts[factor + 1]:
                weights[n_tables + own.offsets[factor]] = row_weights[row]

        # Backward, through the same entries in the opposite order.
        for place in range(len(graph.order) - 1, -1, -1):
            node = graph.order[place]
            if first[node] < 0:
                continue
            start, stop, size = starts[messages[node]], starts[messages[node] + 1], sizes[node]
            for i in range(start, stop):
                states[nodes[i]] = 0
            while offset > offsets[messages[node]]:
                offset -= 1
                used -= size
                _advance(start, stop, -1, sizes, states, nodes)
                weight = weights[offset]
                if weight == 0:
                    continue
                if random is None:
                    for state in range(size):
                        cliques[used + state] *= weight
                else:
                    _split(weight, cliques[used : used + size], random)
                factor = first[node]
                while factor >= 0:
                    entry, stride = _entry(factor, node, states, factors)
                    for state in range(size):
                        weights[entry + state * stride] += cliques[used + state]
                    factor = following[factor]
    return log_likelihood, left_out


@inline_kernel
def _put_in_bucket(factor: int, offset: int, stop: int, ranks: np.ndarray, factors: _Factors) -> int:
    """Finish a factor whose nodes were listed up to `stop`, and give the number of the next."""
    factors.offsets[factor], factors.starts[factor + 1] = offset, stop
    earliest = -1
    for i in range(factors.starts[factor], stop):
        if earliest < 0 or ranks[factors.nodes[i]] < ranks[earliest]:
            earliest = factors.nodes[i]
    if earliest >= 0:
        factors.following[factor], factors.first[earliest] = factors.first[earliest], factor
    return factor + 1


@inline_kernel
def _entry(factor: int, node: int, states: np.ndarray, factors: _Factors) -> tuple[int, int]:
    """A factor's entry at the node's first state and the other nodes' `states`, and the node's stride from there."""
    entry, stride = factors.offsets[factor], 0
    for i in range(factors.starts[factor], factors.starts[factor + 1]):
        if factors.nodes[i] == node:
            stride = factors.strides[i]
        else:
            entry += states[factors.nodes[i]] * factors.strides[i]
    return entry, stride


@inline_kernel
def _advance(start: int, stop: int, step: int, sizes: np.ndarray, states: np.ndarray, nodes: np.ndarray) -> None:
    """Count up or down by one, with the states of nodes[start:stop] as digits, the first fastest. It wraps around."""
    for i in range(start, stop):
        node = nodes[i]
        states[node] += step
        if 0 <= states[node] < sizes[node]:
            break
        states[node] -= step * sizes[node]


@inline_kernel
def _split(weight: float, shares: np.ndarray, random: np.random.Generator) -> None:
    """Replace the probabilities `shares` by a multinomial draw of `weight` rows. A fraction is one row more."""
    n_rows = math.ceil(weight) - 1
    last, point, rest = weight - n_rows, random.random(), 1.0
    for state in range(len(shares)):
        share, is_final = shares[state], state == len(shares) - 1
        drawn = n_rows if is_final or share >= rest else random.binomial(n_rows, share / rest) if n_rows else 0
        shares[state] = drawn
        if point >= 0 and (is_final or point < share):
            shares[state] += last
        n_rows, point, rest = n_rows - drawn, point - share, rest - share
