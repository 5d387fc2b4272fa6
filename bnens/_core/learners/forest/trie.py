"""Scoring with sparse back-off tables, each kept as a tree of the parent configurations that occur."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from bnens._basics.kernel import kernel
from bnens._core.counts.counts import Counts, key_of, stored_tables
from bnens._core.counts.sparse import SparseTable
from bnens._core.data.encoding import Encoded
from bnens._core.data.schema import slot_of
from bnens._core.families.priors import BackOff, back_off_strength, state_floor
from bnens._core.networks.scores import hide_in_turn
from bnens._core.networks.structure import Structure

# With more classes than this, most of them never meet a given cell, so only the counts above zero are kept.
_FEW_CLASSES = 32
# A product below this moves to the logs, before it can underflow.
_SMALL_PRODUCT = 1e-100


class Trie(NamedTuple):
    """One feature's table. `slots` and `sizes` list the child and then its parents.

    A node is a run of `links`: the line of the counts that has its totals, a line for each state of the child, and a
    node for each state of the next parent. The root is at 0, and a link of 0 is absent: line 0 of the counts is zeros.
    `base` is P(x), and zero for a value that training never met. `floors` has the `state_floor` of each line of totals.
    """

    slots: np.ndarray
    sizes: np.ndarray
    links: np.ndarray
    base: np.ndarray
    strength: float
    floors: np.ndarray


class _SparseCounts(NamedTuple):
    """Counts (n_lines, n_classes) as compressed rows: line i has the entries from starts[i] to starts[i + 1]."""

    starts: np.ndarray
    classes: np.ndarray
    weights: np.ndarray


class BackOffScorer:
    """An unknown value adds no factor, and the tables that condition on it back off to the parents before it."""

    def __init__(self, structure: Structure, counts: Counts, prior: BackOff, classes: np.ndarray) -> None:
        self._schema, self._features = counts.schema, structure.features
        self._log_classes = np.log(classes)
        self._tables = [
            _build_trie(counts, (name, *structure.parents[name]), prior)
            for name in structure.features
            if name not in structure.classless  # a factor that all classes share cancels
        ]

    def log_joint(self, encoded: Encoded, *, sum_out: bool = False) -> np.ndarray:
        """(n_rows, n_classes), but for a term that all classes share."""
        logs = np.tile(self._log_classes, (len(encoded), 1))
        products = np.ones_like(logs)
        for trie, counts in self._tables:
            if isinstance(counts, _SparseCounts):
                _multiply_sparse(encoded.codes, trie, counts, products, logs)
            else:
                path = np.empty((2, len(trie.slots)), np.uint32)
                _multiply(encoded.codes, trie, counts, products, logs, path)
        logs += np.log(products, out=products)
        return logs

    def log_joint_without_each(self, encoded: Encoded) -> np.ndarray:
        return hide_in_turn(self.log_joint, self._schema, encoded, self._features)

    def dense_tables(self) -> list[tuple[Trie, np.ndarray]] | None:
        """Each trie with its counts (n_lines, n_classes). None if there are so many classes that those are sparse."""
        dense = [(trie, counts) for trie, counts in self._tables if isinstance(counts, np.ndarray)]
        return dense if len(dense) == len(self._tables) else None


def _build_trie(counts: Counts, family: tuple[str, ...], prior: BackOff) -> tuple[Trie, np.ndarray | _SparseCounts]:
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
    links, lines, base = _insert(states, np.ascontiguousarray(labels), table.weights, sizes, n_classes)
    floors = state_floor(lines.sum(axis=1), prior.per_state, sizes[0])
    trie = Trie(slots, sizes, links, base, back_off_strength(prior, family[0]), floors)
    if n_classes <= _FEW_CLASSES:
        return trie, lines.copy()  # without the room that was not needed
    compressed = csr_array(lines)
    return trie, _SparseCounts(compressed.indptr, compressed.indices, compressed.data)


def _room(sizes: list[int], n_entries: int) -> tuple[np.ndarray, int, int]:
    """The links of a node at each depth, and the most links and lines of counts that a trie can need."""
    widths = [1 + sizes[0] + next_size for next_size in [*sizes[1:], 0]]
    n_links, n_lines, n_nodes = 0, 1, 1
    for depth, width in enumerate(widths):
        if depth > 0:
            n_nodes = min(n_nodes * sizes[depth], n_entries)
        n_links += n_nodes * width
        n_lines += n_nodes + min(n_nodes * sizes[0], n_entries)
    return np.array(widths), n_links, n_lines


def _insert(
    states: np.ndarray, labels: np.ndarray, weights: np.ndarray, sizes: np.ndarray, n_classes: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A trie's links, counts and base, from a table's entries. `states` is (child and parents, n_entries)."""
    widths, most_links, most_lines = _room(sizes.tolist(), len(weights))
    links, counts, base = np.zeros(most_links, np.uint32), np.zeros((most_lines, n_classes)), np.zeros(sizes[0])
    n_links, n_lines = _fill_trie(states, labels, weights, sizes, widths, links, counts, base)
    return links[:n_links].copy(), counts[:n_lines], base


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
    """Fill `links`, `counts` and `base`, which start as zeros. Returns how many links and lines are in use."""
    size = sizes[0]
    n_links, n_lines = widths[0], 1
    for entry in range(len(weights)):
        state = states[0, entry]
        if state == size:  # hidden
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
            for link in (node, node + 1 + state):
                if links[link] == 0:
                    links[link] = n_lines
                    n_lines += 1
                counts[links[link], labels[entry]] += weights[entry]
    total = 0.0
    for state in range(size):
        total += base[state]
    for state in range(size):
        if base[state] > 0:
            base[state] = (base[state] + 1) / (total + size)
    return n_links, n_lines


@kernel
def _multiply(
    codes: np.ndarray, trie: Trie, counts: np.ndarray, products: np.ndarray, logs: np.ndarray, path: np.ndarray
) -> None:
    """Multiply each row's factor into `products` (n_rows, n_classes). `path` is (2, len(slots)) of scratch.

    The back-off recursion is kept as one fraction, which takes a single division.
    """
    slots, sizes, links, base, strength, floors = trie
    size = sizes[0]
    totals, cells = path[0], path[1]
    for row in range(len(products)):
        state = codes[slots[0], row]
        if state >= size or base[state] == 0:
            continue
        node, n_nodes = 0, 0
        while True:
            totals[n_nodes], cells[n_nodes] = links[node], links[node + 1 + state]
            n_nodes += 1
            if n_nodes == len(slots) or codes[slots[n_nodes], row] >= sizes[n_nodes]:
                break
            node = int(links[node + 1 + size + codes[slots[n_nodes], row]])
            if node == 0:
                break
        for k in range(products.shape[1]):
            numerator, denominator = base[state], 1.0
            for depth in range(n_nodes):
                total = counts[totals[depth], k]
                added = floors[totals[depth]] * total
                numerator = (counts[cells[depth], k] + added) * denominator + strength * numerator
                denominator *= total + size * added + strength
            products[row, k] *= numerator / denominator
            if products[row, k] < _SMALL_PRODUCT:
                logs[row, k] += np.log(products[row, k])
                products[row, k] = 1.0


@kernel
def _multiply_sparse(
    codes: np.ndarray, trie: Trie, counts: _SparseCounts, products: np.ndarray, logs: np.ndarray
) -> None:
    """As `_multiply`, for all classes at a time."""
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
            total_line, cell_line = links[node], links[node + 1 + state]
            for k in range(n_classes):
                numerators[k] *= strength
                totals[k] = strength
            for entry in range(starts[cell_line], starts[cell_line + 1]):
                numerators[classes[entry]] += weights[entry] * denominators[classes[entry]]
            for entry in range(starts[total_line], starts[total_line + 1]):
                added = floors[total_line] * weights[entry]
                numerators[classes[entry]] += added * denominators[classes[entry]]
                totals[classes[entry]] += weights[entry] + size * added
            for k in range(n_classes):
                denominators[k] *= totals[k]
        for k in range(n_classes):
            products[row, k] *= numerators[k] / denominators[k]
            if products[row, k] < _SMALL_PRODUCT:
                logs[row, k] += np.log(products[row, k])
                products[row, k] = 1.0
