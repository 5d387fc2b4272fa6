"""Summing missing values out of a network in which no feature has two parents, in plain products.

This is the upward pass of belief propagation. A missing node's belief is P(what is seen below it | its state, class).
It is the product over the node's children of their *messages*: P(child's value | state) if the child is observed, and
otherwise the sum over the child's states of P(child's state | state) times the child's belief.

Indices in the kernels are unsigned, which spares Numba's check for negative ones.
"""

from typing import NamedTuple

import numpy as np

from bnens._basics.kernel import inner_kernel, kernel
from bnens._core.data.schema import Schema, slot_of
from bnens._core.networks.factors import SAFE_PRODUCT, Factors

# The rows whose beliefs are kept at a time, and the most cells that those may take.
_CHUNK_ROWS = 256
_CHUNK_CELLS = 1_000_000


class _Tree(NamedTuple):
    """Node j owns table j, and parents come before their children.

    Attributes
    ----------
    slots, sizes : (n_nodes,), each node's line of the codes and its number of states
    parents : (n_nodes,), -1 for a root
    children, child_starts : the children of node j are children[child_starts[j]:child_starts[j + 1]]
    tables, table_starts : flat probabilities, (parent's states + 1, states + 1, width) for each node
    belief_starts : where each node's (states, width) start in a row's beliefs. A leaf has none.
    """

    slots: np.ndarray
    sizes: np.ndarray
    parents: np.ndarray
    children: np.ndarray
    child_starts: np.ndarray
    tables: np.ndarray
    table_starts: np.ndarray
    belief_starts: np.ndarray


class TreeSums:
    """Sums missing values out of a tree, faster than `Marginalizer` but not safe from underflow."""

    def __init__(self, schema: Schema, factors: Factors) -> None:
        """`factors` has the log table of each feature, parents before their children."""
        families = factors.scopes
        node = {family[-1]: j for j, family in enumerate(families)}
        sizes = np.array([schema[name].n_states for name in node])
        parents = np.array([node[family[0]] if len(family) > 1 else -1 for family in families])
        children = np.argsort(parents, kind="stable")
        child_starts = np.searchsorted(parents[children], np.arange(len(node) + 1))
        belief_cells = np.where(np.diff(child_starts) > 0, sizes * factors.width, 0)
        self._tree = _Tree(
            slots=np.array([slot_of(schema, name) for name in node]),
            sizes=sizes.astype(np.uint64),
            parents=parents,
            children=children,
            child_starts=child_starts,
            tables=np.exp(factors.flat),
            table_starts=factors.layout.offsets.astype(np.uint64),
            belief_starts=np.append(0, np.cumsum(belief_cells)).astype(np.uint64),
        )

    def add(self, codes: np.ndarray, scores: np.ndarray) -> np.ndarray:
        """Add the log of each row's summed-out factors to `scores`, but for the rows returned, which underflow."""
        n_beliefs = int(self._tree.belief_starts[-1])
        chunk_rows = max(1, min(_CHUNK_ROWS, _CHUNK_CELLS // n_beliefs))
        products = np.ones_like(scores)
        beliefs, listed = np.empty((chunk_rows, n_beliefs)), np.empty(chunk_rows + 1, np.uint64)
        _multiply(codes, self._tree, beliefs, listed, products)
        unsafe = np.unique(np.flatnonzero(products < SAFE_PRODUCT) // scores.shape[1])
        products[unsafe] = 1.0
        scores += np.log(products)
        return unsafe


@kernel
def _multiply(codes: np.ndarray, tree: _Tree, beliefs: np.ndarray, listed: np.ndarray, products: np.ndarray) -> None:
    """Multiply each row's summed-out factors into `products` (n_rows, width). `beliefs` has a line for a chunk's rows.

    Nodes go children first, each over the rows of a chunk in which it is missing, so that branches repeat. Those rows
    are `listed`, a workspace with one more entry than a chunk has rows.
    """
    width = np.uint64(products.shape[1])
    for first in range(0, len(products), len(beliefs)):
        for node in range(len(tree.slots) - 1, -1, -1):
            if tree.child_starts[node] == tree.child_starts[node + 1]:
                continue
            own_codes, n_missing = codes[tree.slots[node], first : first + len(beliefs)], 0
            for row in range(len(own_codes)):
                listed[n_missing] = row
                n_missing += own_codes[row] == tree.sizes[node]
            missing_rows = listed[:n_missing]
            for row in missing_rows:
                for cell in range(tree.belief_starts[node], tree.belief_starts[node + 1]):
                    beliefs[row, cell] = 1.0
            for child in tree.children[tree.child_starts[node] : tree.child_starts[node + 1]]:
                _absorb_child(tree, child, codes[tree.slots[child], first:], missing_rows, width, beliefs)
            parent_codes = codes[tree.slots[max(tree.parents[node], 0)], first:]
            _sum_beliefs(tree, node, parent_codes, missing_rows, beliefs, products[first:])


@inner_kernel
def _absorb_child(
    tree: _Tree, child: int, child_codes: np.ndarray, rows: np.ndarray, width: np.uint64, beliefs: np.ndarray
) -> None:
    """Multiply a child's message into the beliefs of its parent, which is missing in these rows."""
    parent, tables = tree.parents[child], tree.tables
    size, parent_size = tree.sizes[child], tree.sizes[parent]
    start, parent_start = tree.belief_starts[child], tree.belief_starts[parent]
    table_start, line_cells = tree.table_starts[child], (size + np.uint64(1)) * width
    has_beliefs = start < tree.belief_starts[child + 1]  # a missing leaf reads its table's last slot, which holds ones
    for row in rows:
        code = np.uint64(child_codes[row])
        is_summed = code == size and has_beliefs
        for parent_state in range(parent_size):
            line = table_start + parent_state * line_cells
            for k in range(width):
                message = tables[line + code * width + k]
                if is_summed:
                    message = 0.0
                    for state in range(size):
                        cell = state * width + k
                        message += tables[line + cell] * beliefs[row, start + cell]
                beliefs[row, parent_start + parent_state * width + k] *= message


@inner_kernel
def _sum_beliefs(
    tree: _Tree, node: int, parent_codes: np.ndarray, rows: np.ndarray, beliefs: np.ndarray, products: np.ndarray
) -> None:
    """Sum a node out, in those of these rows in which no missing parent will absorb it. A root reads no codes."""
    parent, tables = tree.parents[node], tree.tables
    size, start, width = tree.sizes[node], tree.belief_starts[node], np.uint64(products.shape[1])
    for row in rows:
        line = tree.table_starts[node]
        if parent >= 0:
            code = np.uint64(parent_codes[row])
            if code == tree.sizes[parent]:
                continue
            line += code * (size + np.uint64(1)) * width
        for k in range(width):
            total = 0.0
            for state in range(size):
                cell = state * width + k
                total += tables[line + cell] * beliefs[row, start + cell]
            products[row, k] *= total
