"""Scoring with sparse back-off tables, each kept as a tree of the parent configurations that occur."""

from typing import NamedTuple

import numpy as np

from bnens._basics.kernel import kernel
from bnens._core.counts.counts import Counts, key_of
from bnens._core.counts.sparse import SparseTable
from bnens._core.data.encoding import Encoded
from bnens._core.data.schema import slot_of
from bnens._core.parameters.structure import Structure


class _Trie(NamedTuple):
    """One feature's table. `slots` and `sizes` list the child and then its parents.

    A node is a run of `links`: the row of `counts` that has its totals, a row for each state of the child, and a
    node for each state of the next parent. The root is at 0, and a link of 0 is absent: row 0 of `counts` is zeros.
    `base` is P(x), and zero for a value that training never met.
    """

    slots: np.ndarray
    sizes: np.ndarray
    links: np.ndarray
    counts: np.ndarray
    base: np.ndarray


class BackOffScorer:
    """An unknown value adds no factor, and the tables that condition on it back off to the parents before it."""

    def __init__(self, structure: Structure, counts: Counts, strength: float, classes: np.ndarray) -> None:
        self._strength, self._log_classes = strength, np.log(classes)
        linked = (name for name in structure.features if name not in structure.classless)  # the others cancel
        self._tries = [_plant(counts, (name, *structure.parents[name])) for name in linked]

    def log_joint(self, encoded: Encoded, *, sum_out: bool = False) -> np.ndarray:
        """(n_rows, n_classes), but for a term that all classes share."""
        logs = np.tile(self._log_classes, (len(encoded), 1))
        products = np.ones_like(logs)
        for trie in self._tries:
            _multiply(encoded.codes, trie, self._strength, products, logs)
        return logs + np.log(products)


def _plant(counts: Counts, family: tuple[str, ...]) -> _Trie:
    schema = counts.schema
    key = key_of(schema, family)
    stored = counts._tables.get(key)
    table = stored if isinstance(stored, SparseTable) else SparseTable.of(counts.table(*key))
    strides = table.shape[0] * np.cumprod([1, *table.shape[:1:-1]])[::-1]
    slots, sizes = np.array([(slot_of(schema, name), schema[name].n_states) for name in family]).T.copy()
    parts = _build(table.cells, table.weights, strides[[key.index(name) for name in family]], sizes, table.shape[0])
    return _Trie(slots, sizes, *parts)


@kernel
def _build(
    cells: np.ndarray, weights: np.ndarray, strides: np.ndarray, sizes: np.ndarray, n_classes: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    size, levels = sizes[0], len(sizes)
    widths = np.full(levels, 1 + size)
    n_links, n_counts, n_nodes = 0, 1, 1
    for level in range(levels):
        if level:
            n_nodes = min(n_nodes * sizes[level], len(cells))
        if level + 1 < levels:
            widths[level] += sizes[level + 1]
        n_links, n_counts = n_links + n_nodes * widths[level], n_counts + n_nodes + min(n_nodes * size, len(cells))
    links, counts, base = np.zeros(n_links, np.uint32), np.zeros((n_counts, n_classes)), np.zeros(size)
    n_links, n_counts = widths[0], 1
    for entry in range(len(cells)):
        cell, label, node = cells[entry], cells[entry] % n_classes, 0
        state = cell // strides[0] % (size + 1)
        if state == size:
            continue
        base[state] += weights[entry]
        for level in range(levels):
            if level:
                parent = cell // strides[level] % (sizes[level] + 1)
                if parent == sizes[level]:
                    break
                if links[node + 1 + size + parent] == 0:
                    links[node + 1 + size + parent], n_links = n_links, n_links + widths[level]
                node = int(links[node + 1 + size + parent])
            for link in (node, node + 1 + state):
                if links[link] == 0:
                    links[link], n_counts = n_counts, n_counts + 1
                counts[links[link], label] += weights[entry]
    total = base.sum() + size
    for state in range(size):
        base[state] = (base[state] + 1) / total if base[state] > 0 else 0.0
    return links[:n_links].copy(), counts[:n_counts].copy(), base


@kernel
def _multiply(codes: np.ndarray, trie: _Trie, strength: float, products: np.ndarray, logs: np.ndarray) -> None:
    """Multiply each row's factor into `products`, and move a product to `logs` before it can underflow."""
    slots, sizes, links, counts, base = trie
    size, n_classes = sizes[0], products.shape[1]
    totals, cells = np.empty(len(slots), np.uint32), np.empty(len(slots), np.uint32)
    for row in range(len(products)):
        state = codes[slots[0], row]
        if state >= size or base[state] == 0:
            continue
        node, depth = 0, 0
        while True:
            totals[depth], cells[depth] = links[node], links[node + 1 + state]
            depth += 1
            if depth == len(slots) or codes[slots[depth], row] >= sizes[depth]:
                break
            node = int(links[node + 1 + size + codes[slots[depth], row]])
            if node == 0:
                break
        for k in range(n_classes):
            # The back-off recursion as one fraction, which takes a single division.
            above, below = base[state], 1.0
            for level in range(depth):
                above = counts[cells[level], k] * below + strength * above
                below *= counts[totals[level], k] + strength
            products[row, k] *= above / below
            if products[row, k] < 1e-100:
                logs[row, k] += np.log(products[row, k])
                products[row, k] = 1.0
