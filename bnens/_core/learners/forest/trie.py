"""Scoring rows with sparse back-off tables, each kept as a trie of the parents' states that occur in training.

A feature x adds the factor P(x | y, parents). With its first d parents that is, as in `BackOff`::

    P_d = (n + a + strength * P_(d-1)) / (N + n_states * a + strength),    a = floor * N

N counts the rows of the class y with those parents' states, and n those of them with this x. The floor keeps a rare x
from ruling a class out. The recursion starts from P(x). A row walks down the trie, one parent at a step, and stops at
a parent that is unobserved or has a state never met there. An x that is unobserved or was never met adds no factor.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from bnens._basics.kernel import kernel
from bnens._core.counts.counts import Counts, SparseTable, key_of, stored_tables
from bnens._core.data.encoding import Encoded
from bnens._core.data.schema import Schema, coarse_codes, slot_of
from bnens._core.families.categorical.priors import BackOff, back_off_strength, state_floor
from bnens._core.graphs.structure import Structure
from bnens._core.networks.scores import hide_in_turn

# With more classes than this, most of them never meet a given cell, so only the counts above zero are kept.
_FEW_CLASSES = 32
# Up to so many networks times rows times classes are scored in one call.
_FEW_SCORES = 10_000
# A product below this moves to the logs, before it can underflow.
_SMALL_PRODUCT = 1e-100

# A class whose product falls this far, or a ratio this far from one, may have lost digits.
_LEAST_PRODUCT = 1e-200
_LEAST_RATIO = 1e-50
# A row's products are scaled up when their sum is below this.
_SMALL_SUM = 1e-20


class Trie(NamedTuple):
    """One feature's table. Its counts are kept beside it, as (n_vectors, n_classes): a *vector* has one for each class.

    Attributes
    ----------
    slots, sizes : for the child and then each parent, its index in the codes and its number of states
    links : the nodes, one after another, with the root at 0. A node is the index of its vector N, that of the vector n
        of each state of the child, and the start of a node for each state of the next parent. 0 means absent, and
        vector 0 is all zeros
    base : (n_states,), P(x), and zero for a value that training never met
    strength, floors : those of the formula above. There is a floor for each vector, which is read at N's
    """

    slots: np.ndarray
    sizes: np.ndarray
    links: np.ndarray
    base: np.ndarray
    strength: float
    floors: np.ndarray


class _SparseCounts(NamedTuple):
    """Counts (n_vectors, n_classes) as compressed rows: vector i has the entries from starts[i] to starts[i + 1]."""

    starts: np.ndarray
    classes: np.ndarray
    weights: np.ndarray


class _Packed(NamedTuple):
    """The tries of some networks end to end, with their counts.

    Attributes
    ----------
    trie_starts : (n_networks + 1,), each network's first trie
    starts : (n_tries + 1, 4), where each trie starts among the `variables`, `links`, `bases` and vectors
    variables : (n_variables, 3), for a trie's child and then each parent: its slot, its size, and its start in `states`
    states : for each code that a row may have, the network's own state, as it may have fewer cuts
    """

    trie_starts: np.ndarray
    starts: np.ndarray
    variables: np.ndarray
    states: np.ndarray
    links: np.ndarray
    bases: np.ndarray
    strengths: np.ndarray
    floors: np.ndarray
    counts: np.ndarray


class BackOffNetwork(NamedTuple):
    """What scoring needs of a network. `classes` (n_classes,) are the class priors."""

    structure: Structure
    counts: Counts
    prior: BackOff
    classes: np.ndarray

    def families(self) -> list[tuple[str, ...]]:
        """Each child and then its parents. A factor that all classes share cancels, and is left out."""
        structure = self.structure
        return [(name, *structure.parents[name]) for name in structure.features if name not in structure.classless]

    def tries(self) -> list[tuple[tuple[str, ...], Trie, np.ndarray]]:
        """Each family, with its trie and that trie's counts (n_vectors, n_classes)."""
        return [(family, *_build_trie(self.counts, family, self.prior)) for family in self.families()]


def has_few_classes(schema: Schema) -> bool:
    """Whether its tries keep a count for every class, as a `TrieStack` needs."""
    return len(schema.classes) <= _FEW_CLASSES


class TrieStack:
    """Scores rows of `schema` under some networks, each of which may have fewer of its cuts. It is a `Stack`."""

    def __init__(self, networks: Sequence[BackOffNetwork], schema: Schema) -> None:
        self._log_classes = np.log([network.classes for network in networks])[:, None]
        tries, counts, variables, states, trie_starts, n_states = [], [], [], [], [0], 0
        for network in networks:
            own, variable_of = network.counts.schema, {}
            for name in network.structure.features:
                is_coarser = len(own[name].cuts) < len(schema[name].cuts)
                states.append(coarse_codes(schema[name], own[name]) if is_coarser else range(own[name].n_states + 1))
                variable_of[name] = slot_of(schema, name), own[name].n_states, n_states
                n_states += len(states[-1])
            for family in network.families():
                trie, vectors = _build_trie(network.counts, family, network.prior)
                tries.append(trie)
                counts.append(vectors)
                variables += [variable_of[name] for name in family]
            trie_starts.append(len(tries))
        lengths = [(len(trie.slots), len(trie.links), len(trie.base), len(trie.floors)) for trie in tries]
        self._most_depth = max((len(trie.slots) for trie in tries), default=0)
        self._packed = _Packed(
            trie_starts=np.array(trie_starts),
            starts=np.cumsum([(0, 0, 0, 0), *lengths], axis=0, dtype=np.uint64),
            variables=np.array(variables, np.uint32).reshape(-1, 3),
            states=_joined(states, np.uint32),
            links=_joined([trie.links for trie in tries], np.uint32),
            bases=_joined([trie.base for trie in tries], np.float64),
            strengths=np.array([trie.strength for trie in tries], np.float64),
            floors=_joined([trie.floors for trie in tries], np.float64),
            counts=np.concatenate([np.empty((0, len(schema.classes))), *counts]),
        )

    def __call__(self, encoded: Encoded) -> Iterator[np.ndarray]:
        """The log joints, but for a term that all classes share. Many rows are scored by one network at a time."""
        step = len(self._log_classes) if len(encoded) * self._log_classes.size <= _FEW_SCORES else 1
        for first in range(0, len(self._log_classes), step):
            logs = self._log_classes[first : first + step].repeat(len(encoded), axis=1)
            products = np.ones(logs.shape)
            _multiply(encoded.codes, self._packed, first, products, logs, np.empty((2, self._most_depth), np.uint64))
            logs += np.log(products, out=products)
            yield logs

    def tables(self) -> list[tuple[Trie, np.ndarray]]:
        """Each trie with its counts, as views. They read the networks' own codes."""
        packed, tables = self._packed, []
        for strength, (start, stop) in zip(packed.strengths.tolist(), pairwise(packed.starts.tolist()), strict=True):
            variables, links, states, vectors = map(slice, start, stop)
            slots, sizes, _ = np.ascontiguousarray(packed.variables[variables].T, np.int64)
            trie = Trie(slots, sizes, packed.links[links], packed.bases[states], strength, packed.floors[vectors])
            tables.append((trie, packed.counts[vectors]))
        return tables


def _joined(parts: Sequence[Any], dtype: type) -> np.ndarray:
    return np.concatenate([np.empty(0, dtype), *parts], dtype=dtype, casting="unsafe")


class BackOffScorer:
    """Scores rows under one network's tries. `classes` (n_classes,) are the class priors."""

    def __init__(self, structure: Structure, counts: Counts, prior: BackOff, classes: np.ndarray) -> None:
        self._schema, self._features = counts.schema, structure.features
        self._log_classes = np.log(classes)
        network = BackOffNetwork(structure, counts, prior, classes)
        self._dense = TrieStack([network], self._schema) if has_few_classes(self._schema) else None
        self._sparse = []
        for family in () if self._dense else network.families():
            trie, vectors = _build_trie(counts, family, prior)
            compressed = csr_array(vectors)
            self._sparse.append((trie, _SparseCounts(compressed.indptr, compressed.indices, compressed.data)))

    def log_joint(self, encoded: Encoded, *, sum_out: bool = False) -> np.ndarray:
        """(n_rows, n_classes), but for a term that all classes share."""
        if self._dense:
            return next(self._dense(encoded))[0]
        logs = np.tile(self._log_classes, (len(encoded), 1))
        products = np.ones_like(logs)
        for trie, counts in self._sparse:
            _multiply_sparse(encoded.codes, trie, counts, products, logs)
        logs += np.log(products, out=products)
        return logs

    def log_joint_without_each(self, encoded: Encoded) -> np.ndarray:
        return hide_in_turn(self.log_joint, self._schema, encoded, self._features)

    def shapley_values(self, encoded: Encoded, features: Sequence[str]) -> np.ndarray:
        """Those of the log joint, for all its `features` in this order: (n_features, n_rows, n_classes)."""
        output_of = {slot_of(self._schema, name): output for output, name in enumerate(features)}
        values = np.zeros((len(features), len(encoded), len(self._log_classes)))
        written_out = (
            (trie, csr_array((weights, classes, starts), (len(starts) - 1, values.shape[2])).toarray())
            for trie, (starts, classes, weights) in self._sparse
        )
        for trie, counts in self.dense_tables() or written_out:
            outputs = np.array([output_of[slot] for slot in trie.slots.tolist()])
            _add_shares(encoded.codes, trie, counts, outputs, np.empty((len(outputs) + 1, counts.shape[1])), values)
        return values

    def dense_tables(self) -> list[tuple[Trie, np.ndarray]] | None:
        """Each trie with its counts (n_vectors, n_classes). None if so many classes have made those sparse."""
        return self._dense.tables() if self._dense else None


def _build_trie(counts: Counts, family: tuple[str, ...], prior: BackOff) -> tuple[Trie, np.ndarray]:
    """The trie of a child and its parents, and the counts to which it links."""
    schema = counts.schema
    key = key_of(schema, family)
    table = stored_tables(counts).get(key)
    if not isinstance(table, SparseTable):
        table = SparseTable.of(counts.table(*key))
    n_classes, *shape = table.shape
    *states_by_key, labels = np.unravel_index(table.cells, (*shape, n_classes))
    states = np.array([states_by_key[key.index(name)] for name in family])
    slots = np.array([slot_of(schema, name) for name in family])
    sizes = np.array([schema[name].n_states for name in family])
    widths, most_links, most_vectors = _capacity(sizes.tolist(), len(labels))
    links, vectors, base = np.zeros(most_links, np.uint32), np.zeros((most_vectors, n_classes)), np.zeros(sizes[0])
    n_links, n_vectors = _fill_trie(states, labels.copy(), table.weights, sizes, widths, links, vectors, base)
    links, vectors = links[:n_links].copy(), vectors[:n_vectors]
    floors = state_floor(vectors.sum(axis=1), prior.per_state, sizes[0])
    trie = Trie(slots, sizes, links, base, back_off_strength(prior, family[0]), floors)
    # A copy has none of the room that was not needed. The counts of many classes are compressed at once.
    return trie, vectors.copy() if has_few_classes(schema) else vectors


def _capacity(sizes: list[int], n_entries: int) -> tuple[np.ndarray, int, int]:
    """The links of a node at each depth, and the most links and vectors that a trie can need."""
    widths = [1 + sizes[0] + next_size for next_size in [*sizes[1:], 0]]
    n_links, n_vectors, n_nodes = 0, 1, 1
    for depth, width in enumerate(widths):
        if depth > 0:
            n_nodes = min(n_nodes * sizes[depth], n_entries)
        n_links += n_nodes * width
        n_vectors += n_nodes + min(n_nodes * sizes[0], n_entries)
    return np.array(widths), n_links, n_vectors


@kernel
def _fill_trie(
    states: np.ndarray,
    labels: np.ndarray,
    weights: np.ndarray,
    sizes: np.ndarray,
    widths: np.ndarray,
    links: np.ndarray,
    counts: np.ndarray,
    base: np.ndarray,
) -> tuple[int, int]:
    """Insert a table's entries, whose `states` are (child and parents, n_entries), each along its path from the root.

    It fills `links`, `counts` and `base`, which start as zeros, and returns how many links and vectors are in use.
    """
    size = sizes[0]
    n_links, n_vectors = widths[0], 1
    for entry in range(len(weights)):
        state = states[0, entry]
        if state == size:  # unobserved
            continue
        base[state] += weights[entry]
        node = 0
        for depth in range(len(sizes)):
            if depth > 0:
                if states[depth, entry] == sizes[depth]:
                    break
                branch = node + 1 + size + states[depth, entry]
                if links[branch] == 0:
                    links[branch] = n_links
                    n_links += widths[depth]
                node = int(links[branch])
            for link in (node, node + 1 + state):  # N, and then n
                if links[link] == 0:
                    links[link] = n_vectors
                    n_vectors += 1
                counts[links[link], labels[entry]] += weights[entry]
    total = 0.0  # to turn the counts in `base` into a Laplace-smoothed P(x)
    for state in range(size):
        total += base[state]
    for state in range(size):
        if base[state] > 0:
            base[state] = (base[state] + 1) / (total + size)
    return n_links, n_vectors


@kernel
def _multiply(
    codes: np.ndarray, packed: _Packed, first: int, products: np.ndarray, logs: np.ndarray, path: np.ndarray
) -> None:
    """Multiply each row's factors into `products`, and move a tiny product over to `logs`.

    Both are (n_networks, n_rows, n_classes), for the networks from `first` on. `path` is (2, most depth) of scratch.
    Unsigned indices spare Numba's check for negative ones.
    """
    trie_starts, starts, variables, states, links, bases, strengths, floors, counts = packed
    one = np.uint64(1)
    for network in range(len(products)):
        for trie in range(trie_starts[first + network], trie_starts[first + network + 1]):
            child, root, base_start, vector_start = starts[trie, 0], starts[trie, 1], starts[trie, 2], starts[trie, 3]
            slot, size, recoding = variables[child, 0], variables[child, 1], variables[child, 2]
            stop, strength = starts[trie + 1, 0], strengths[trie]
            for row in range(products.shape[1]):
                state = states[recoding + codes[slot, row]]
                if state >= size or bases[base_start + state] == 0:
                    continue
                # Walk down the trie, and note the vectors N and n at each depth.
                node, parent, n_nodes = root, child + one, 0
                while True:
                    path[0, n_nodes] = vector_start + links[node]
                    path[1, n_nodes] = vector_start + links[node + one + state]
                    n_nodes += 1
                    if parent == stop:
                        break
                    branch = states[variables[parent, 2] + codes[variables[parent, 0], row]]
                    if branch >= variables[parent, 1]:
                        break
                    node, parent = root + links[node + one + size + branch], parent + one
                    if node == root:
                        break
                # The recursion for P_d, kept as one fraction so that it takes a single division.
                base = bases[base_start + state]
                for k in range(products.shape[2]):
                    numerator, denominator = base, 1.0
                    for depth in range(n_nodes):
                        total = counts[path[0, depth], k]
                        added = floors[path[0, depth]] * total
                        numerator = (counts[path[1, depth], k] + added) * denominator + strength * numerator
                        denominator *= total + size * added + strength
                    product = products[network, row, k] * (numerator / denominator)
                    if product < _SMALL_PRODUCT:
                        logs[network, row, k] += np.log(product)
                        product = 1.0
                    products[network, row, k] = product


@kernel
def _multiply_sparse(
    codes: np.ndarray, trie: Trie, counts: _SparseCounts, products: np.ndarray, logs: np.ndarray
) -> None:
    """As `_multiply`, for sparse counts: it takes all the classes one step down the trie at a time."""
    slots, sizes, links, base, strength, floors = trie
    starts, classes, weights = counts
    size, n_classes = sizes[0], products.shape[1]
    numerators, denominators, totals = np.empty(n_classes), np.empty(n_classes), np.zeros(n_classes)
    for row in range(len(products)):
        state = codes[slots[0], row]
        if state >= size or base[state] == 0:
            continue
        numerators[:] = base[state]
        denominators[:] = 1.0
        node = 0
        for depth in range(len(slots)):
            if depth > 0:
                parent = codes[slots[depth], row]
                if parent >= sizes[depth] or links[node + 1 + size + parent] == 0:
                    break
                node = int(links[node + 1 + size + parent])
            # Take the step of a class whose counts are zero, and then add what the other classes' counts change.
            total_vector, cell_vector = links[node], links[node + 1 + state]
            for k in range(n_classes):
                numerators[k] *= strength
                totals[k] = strength
            for entry in range(starts[cell_vector], starts[cell_vector + 1]):
                numerators[classes[entry]] += weights[entry] * denominators[classes[entry]]
            for entry in range(starts[total_vector], starts[total_vector + 1]):
                added = floors[total_vector] * weights[entry]
                numerators[classes[entry]] += added * denominators[classes[entry]]
                totals[classes[entry]] += weights[entry] + size * added
            for k in range(n_classes):
                denominators[k] *= totals[k]
        for k in range(n_classes):
            products[row, k] *= numerators[k] / denominators[k]
            if products[row, k] < _SMALL_PRODUCT:
                logs[row, k] += np.log(products[row, k])
                products[row, k] = 1.0


def probabilities_without_each(
    codes: np.ndarray, tables: Sequence[tuple[Trie, np.ndarray]], slots: Sequence[int], classes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The class probabilities with each feature hidden in turn, and the rows in which they may have underflowed.

    The probabilities are (len(slots) + 1, n_rows, n_classes): with the feature at each slot hidden, and last with none.
    Hiding a feature removes its own factor, and cuts each child's factor off at the parents before it. The recursion
    passes through those shorter factors on its way to the whole one, so one walk down each trie gives them all.
    """
    output_of = {slot: output for output, slot in enumerate(slots)}
    answers = np.ones((len(slots) + 1, codes.shape[1], len(classes)))
    answers[-1] = classes
    is_unsafe = np.zeros(codes.shape[1], dtype=bool)
    for trie, counts in tables:
        outputs = np.array([output_of[slot] for slot in trie.slots.tolist()])
        _multiply_ratios(codes, trie, counts, outputs, answers, is_unsafe)
    _normalize(answers, is_unsafe)
    return answers, np.flatnonzero(is_unsafe)


@kernel
def _multiply_ratios(
    codes: np.ndarray, trie: Trie, counts: np.ndarray, outputs: np.ndarray, answers: np.ndarray, is_unsafe: np.ndarray
) -> None:
    """Multiply each row's factor into answers[-1], and its ratios into the answers at `outputs`, one for each slot.

    A feature's *ratio* is the factor with that feature hidden, over the whole factor.
    """
    slots, sizes, links, base, strength, floors = trie
    size, products = sizes[0], answers[-1]
    totals, cells, factors = np.empty(len(slots), np.uint32), np.empty(len(slots), np.uint32), np.empty(len(slots))
    for row in range(len(products)):
        state = codes[slots[0], row]
        if state >= size or base[state] == 0:
            continue
        # Walk down the trie, as in `_multiply`. Unsigned indices spare Numba's check for negative ones.
        node, n_nodes = 0, 0
        while True:
            totals[n_nodes], cells[n_nodes] = links[np.uint64(node)], links[np.uint64(node + 1 + state)]
            n_nodes += 1
            if n_nodes == len(slots):
                break
            parent = codes[np.uint64(slots[n_nodes]), row]
            if parent >= sizes[n_nodes]:
                break
            node = int(links[np.uint64(node + 1 + size + parent)])
            if node == 0:
                break
        total = 0.0
        for k in range(products.shape[1]):
            factor = base[state]
            for depth in range(n_nodes):
                factors[depth] = factor  # what is left if this depth's parent is hidden
                in_context = counts[totals[depth], k]
                added = floors[totals[depth]] * in_context
                factor = (counts[cells[depth], k] + added + strength * factor) / (in_context + size * added + strength)
            factors[0] = 1.0  # with the child hidden there is no factor
            inverse = 1 / factor
            for depth in range(n_nodes):
                answers[np.uint64(outputs[depth]), row, k] *= factors[depth] * inverse
            products[row, k] *= factor
            total += products[row, k]
            if products[row, k] < _LEAST_PRODUCT:
                is_unsafe[row] = True
        if total < _SMALL_SUM:
            for k in range(products.shape[1]):
                products[row, k] /= total


@kernel
def _normalize(answers: np.ndarray, is_unsafe: np.ndarray) -> None:
    """Multiply the ratios by the products, and normalize both. A ratio of one gives the very same probabilities."""
    products = answers[-1]
    for output in range(len(answers)):
        own, is_ratio = answers[output], output < len(answers) - 1
        for row in range(len(own)):
            total = 0.0
            for k in range(own.shape[1]):
                if is_ratio:
                    if not _LEAST_RATIO < own[row, k] < 1 / _LEAST_RATIO:
                        is_unsafe[row] = True
                    own[row, k] *= products[row, k]
                total += own[row, k]
            inverse = 1 / total
            for k in range(own.shape[1]):
                own[row, k] *= inverse


@kernel
def _add_shares(
    codes: np.ndarray, trie: Trie, counts: np.ndarray, outputs: np.ndarray, factors: np.ndarray, values: np.ndarray
) -> None:
    """Add the Shapley values of one log factor to `values` at `outputs`, one for each slot. `factors` is scratch.

    The step from log P_(d-1) to log P_d is taken only if the child and its first d parents are all observed, so those
    share it equally. Each log is taken less that of the first class, which saves one.
    """
    slots, sizes, links, base, strength, floors = trie
    size, n_classes = sizes[0], counts.shape[1]
    for row in range(values.shape[1]):
        state = codes[slots[0], row]
        if state >= size or base[state] == 0:
            continue
        for k in range(n_classes):
            factors[0, k] = base[state]
        node, n_nodes = 0, 0
        while True:  # down the trie, as in `_multiply`
            total, cell = links[node], links[node + 1 + state]
            for k in range(n_classes):
                added = floors[total] * counts[total, k]
                numerator = counts[cell, k] + added + strength * factors[n_nodes, k]
                factors[n_nodes + 1, k] = numerator / (counts[total, k] + size * added + strength)
            n_nodes += 1
            if n_nodes == len(slots) or codes[slots[n_nodes], row] >= sizes[n_nodes]:
                break
            node = int(links[node + 1 + size + codes[slots[n_nodes], row]])
            if node == 0:
                break
        for k in range(1, n_classes):
            share = 0.0
            for depth in range(n_nodes - 1, -1, -1):
                step = factors[depth + 1, k] * factors[depth, 0] / (factors[depth, k] * factors[depth + 1, 0])
                share += np.log(step) / (depth + 1)
                values[outputs[depth], row, k] += share
