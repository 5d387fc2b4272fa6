"""Summing hidden cells out of a network in which no feature has two parents, in plain products."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bnens._basics.kernel import kernel
from bnens._core.data.schema import Schema, slot_of
from bnens._core.inference.factors import Factors

# Products only shrink, so one above this never passed through underflow.
SAFE_PRODUCT = 1e-280
_CHUNK = 256


class _Tree(NamedTuple):
    """Node j owns table j, and parents come first. A root's parent is -1. `children` of j run from `starts[j]`."""

    slots: np.ndarray
    sizes: np.ndarray
    offsets: np.ndarray
    parents: np.ndarray
    starts: np.ndarray
    children: np.ndarray


class TreeSums:
    def __init__(self, schema: Schema, families: Sequence[Sequence[str]], factors: Factors) -> None:
        """`factors` holds the log table of each family, parents before their children."""
        node = {family[-1]: j for j, family in enumerate(families)}
        parents = np.array([node[family[0]] if len(family) > 1 else -1 for family in families])
        children = np.argsort(parents, kind="stable")
        self._probabilities = np.exp(factors.flat)
        self._tree = _Tree(
            np.array([slot_of(schema, name) for name in node]),
            np.array([schema[name].n_states for name in node]),
            factors.layout.offsets,
            parents,
            np.searchsorted(parents[children], np.arange(len(node) + 1)),
            children,
        )

    def add(self, codes: np.ndarray, scores: np.ndarray) -> np.ndarray:
        """Add the log of each row's summed-out factors to `scores`, but for the rows returned, which underflow."""
        products = np.ones_like(scores)
        _multiply(codes, self._tree, self._probabilities, products)
        unsafe = np.unique(np.flatnonzero(products < SAFE_PRODUCT) // scores.shape[1])
        products[unsafe] = 1.0
        scores += np.log(products)
        return unsafe


@kernel
def _multiply(codes: np.ndarray, tree: _Tree, flat: np.ndarray, products: np.ndarray) -> None:
    """Tables are (parent + 1, child + 1, width). A hidden node's belief is P(what is seen below it | state, class).

    Nodes go children first, each over the rows of a chunk in which it is hidden, so that branches repeat.
    """
    slots, sizes, offsets, parents, starts, children = tree
    width = np.uint64(products.shape[1])
    places = np.zeros(len(slots) + 1, dtype=np.uint64)
    for node in range(len(slots)):
        places[node + 1] = places[node] + np.uint64(sizes[node] * (starts[node + 1] > starts[node])) * width
    n_beliefs = np.int64(places[-1]).item()
    chunk = max(1, min(_CHUNK, 1_000_000 // n_beliefs))
    beliefs, hidden = np.empty((chunk, n_beliefs)), np.empty(chunk + 1, dtype=np.uint64)
    for first in range(0, len(products), chunk):
        for node in range(len(slots) - 1, -1, -1):
            if starts[node] == starts[node + 1]:
                continue
            size, place, count = np.uint64(sizes[node]), places[node], 0
            for row in range(min(chunk, len(products) - first)):
                hidden[count] = row
                count += codes[slots[node], first + row] == size
            for i in range(count):
                row, at = hidden[i], np.uint64(first) + hidden[i]
                for cell in range(size * width):
                    beliefs[row, place + cell] = 1.0
                for link in range(starts[node], starts[node + 1]):
                    child = children[link]
                    code, own = np.uint64(codes[slots[child], at]), np.uint64(sizes[child])
                    summed = code == own and starts[child] < starts[child + 1]  # a hidden leaf's slot holds ones
                    for state in range(size):
                        line = np.uint64(offsets[child]) + state * (own + np.uint64(1)) * width
                        for k in range(width):
                            factor = flat[line + code * width + k]
                            if summed:
                                factor = 0.0
                                for other in range(own):
                                    step = other * width + k
                                    factor += flat[line + step] * beliefs[row, places[child] + step]
                            beliefs[row, place + state * width + k] *= factor
                parent = parents[node]
                code = np.uint64(0 if parent < 0 else codes[slots[parent], at])
                if parent < 0 or code < sizes[parent]:
                    line = np.uint64(offsets[node]) + code * (size + np.uint64(1)) * width
                    for k in range(width):
                        factor = 0.0
                        for state in range(size):
                            factor += flat[line + state * width + k] * beliefs[row, place + state * width + k]
                        products[at, k] *= factor
