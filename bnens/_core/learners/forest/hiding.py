"""A forest network's class probabilities with each feature hidden, from one walk down each of its tries.

Hiding a feature removes its own factor, and cuts each of its children's off at the parents before it. The back-off
recursion passes through those shorter factors on its way to the whole one.
"""

from collections.abc import Sequence

import numpy as np

from bnens._basics.kernel import kernel
from bnens._core.learners.forest.trie import Trie

# A class whose product falls this far, or a ratio this far from one, may have lost digits.
_LEAST_PRODUCT = 1e-200
_LEAST_RATIO = 1e-50
# A row's products are scaled up when their sum is below this.
_SMALL_SUM = 1e-20


def probabilities_without_each(
    codes: np.ndarray, tables: Sequence[tuple[Trie, np.ndarray]], slots: Sequence[int], classes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The probabilities, and the rows in which they are not safe from underflow.

    The probabilities are (len(slots) + 1, n_rows, n_classes): with the feature at each slot hidden, and last with none.
    """
    line_of = {slot: line for line, slot in enumerate(slots)}
    answers = np.ones((len(slots) + 1, codes.shape[1], len(classes)))
    answers[-1] = classes
    is_unsafe = np.zeros(codes.shape[1], dtype=bool)
    for trie, counts in tables:
        lines = np.array([line_of[slot] for slot in trie.slots.tolist()])
        _multiply(codes, trie, counts, lines, answers, is_unsafe)
    _normalize(answers, is_unsafe)
    return answers, np.flatnonzero(is_unsafe)


@kernel
def _multiply(
    codes: np.ndarray, trie: Trie, counts: np.ndarray, lines: np.ndarray, answers: np.ndarray, is_unsafe: np.ndarray
) -> None:
    """Multiply each row's factor into answers[-1], and into the family's `lines` the ratio that hiding each makes.

    The class is the fastest axis of `counts` and `answers`. Unsigned indices spare Numba's check for negative ones.
    """
    slots, sizes, links, base, strength, floors = trie
    size, products = sizes[0], answers[-1]
    totals, cells, factors = np.empty(len(slots), np.uint32), np.empty(len(slots), np.uint32), np.empty(len(slots))
    for row in range(len(products)):
        state = codes[slots[0], row]
        if state >= size or base[state] == 0:
            continue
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
            factors[0] = 1.0
            inverse = 1 / factor
            for depth in range(n_nodes):
                answers[np.uint64(lines[depth]), row, k] *= factors[depth] * inverse
            products[row, k] *= factor
            total += products[row, k]
            if products[row, k] < _LEAST_PRODUCT:
                is_unsafe[row] = True
        if total < _SMALL_SUM:
            for k in range(products.shape[1]):
                products[row, k] /= total


@kernel
def _normalize(answers: np.ndarray, is_unsafe: np.ndarray) -> None:
    """Turn the ratios and the products of `_multiply` into probabilities. A ratio of one gives the very same ones."""
    products = answers[-1]
    for line in range(len(answers)):
        own, is_ratio = answers[line], line < len(answers) - 1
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
