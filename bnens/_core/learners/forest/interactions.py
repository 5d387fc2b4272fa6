"""Finding features that bear on the class only together, as the bits of a parity do.

Groups are tried in order of size, for as long as they are few enough to try them all. The evidence for a group is the
log marginal likelihood of the labels, when each joint state of the group has class probabilities of its own.
"""

import math
from itertools import combinations
from typing import NamedTuple

import numpy as np

from bnens._basics.kernel import kernel
from bnens._core.data.encoding import Batch

# The most groups of one size that are tried: of up to three features, which allows 67 features, and of more.
_MOST_SMALL_GROUPS = 50_000
_MOST_LARGE_GROUPS = 5_000
# A feature with more states is in no group.
_MOST_STATES = 30
# The Bayes factor that a group needs, for each group tried. Noise reaches it about once in so many tables.
_LEAST_BAYES_FACTOR = 1000


class Interaction(NamedTuple):
    """The `features` of a group, and the log Bayes factor that one of them, otherwise of no use, adds to the rest."""

    features: np.ndarray
    evidence: float


def find_interactions(
    rows: Batch, sizes: np.ndarray, n_classes: int, relevant: np.ndarray, largest: int
) -> list[Interaction]:
    """For each feature that is not known to be `relevant` (n_features,), the best small group in which it is, if any.

    `sizes` (n_features,) are the features' numbers of states, and a group has at most `largest` features.
    """
    candidates = np.flatnonzero(sizes <= _MOST_STATES).tolist()
    relevant = relevant.copy()
    found: list[Interaction] = []
    for size in range(2, min(largest, len(candidates)) + 1):
        most_groups = _MOST_SMALL_GROUPS if size <= 3 else _MOST_LARGE_GROUPS
        if relevant[candidates].all() or math.comb(len(candidates), size) > most_groups:
            break
        groups = np.array(list(combinations(candidates, size)))
        has_unknown = ~relevant[groups].all(axis=1)
        has_enough_rows = sizes[groups].prod(axis=1, dtype=float) * n_classes <= min(rows.weights.sum(), 2**16)
        for interaction in _significant(rows, sizes, n_classes, relevant, groups[has_unknown & has_enough_rows]):
            if not relevant[interaction.features].all():
                relevant[interaction.features] = True
                found.append(interaction)
    return found


def _significant(
    rows: Batch, sizes: np.ndarray, n_classes: int, relevant: np.ndarray, groups: np.ndarray
) -> list[Interaction]:
    """Those of `groups` (n_groups, size) that need a feature not known to be relevant, the strongest first."""
    if not len(groups):
        return []
    totals = np.bincount(rows.labels, rows.weights, n_classes) + 1
    pseudo_counts = totals / totals.sum()

    def evidence(of: np.ndarray) -> np.ndarray:
        return _log_evidence(rows.encoded.codes, sizes, rows.labels, rows.weights, pseudo_counts, of)

    threshold = math.log(_LEAST_BAYES_FACTOR * groups.size)
    of_nothing = evidence(np.empty((1, 0), dtype=groups.dtype))[0]
    of_groups = evidence(groups)
    promising = of_groups - of_nothing > threshold
    groups, of_groups = groups[promising], of_groups[promising]

    gains = np.zeros(len(groups))
    for position in range(groups.shape[1]):
        unknown = ~relevant[groups[:, position]]
        of_the_rest = evidence(np.ascontiguousarray(np.delete(groups[unknown], position, axis=1)))
        gain = of_groups[unknown] - np.maximum(of_the_rest, of_nothing)
        gains[unknown] = np.maximum(gains[unknown], gain)
    strongest_first = np.argsort(-gains, kind="stable")
    return [Interaction(groups[i], float(gains[i])) for i in strongest_first if gains[i] > threshold]


@kernel
def _log_evidence(
    codes: np.ndarray,
    sizes: np.ndarray,
    labels: np.ndarray,
    weights: np.ndarray,
    pseudo_counts: np.ndarray,
    groups: np.ndarray,
) -> np.ndarray:
    """(n_groups,), under a Dirichlet prior whose `pseudo_counts` sum to one. Each feature of `codes` is contiguous."""
    n_classes = len(pseudo_counts)
    log_gammas = np.zeros(n_classes)
    for k in range(n_classes):
        log_gammas[k] = math.lgamma(pseudo_counts[k])
    evidence = np.zeros(len(groups))
    cells = np.empty(len(labels), np.uint32)
    for group in range(len(groups)):
        for row in range(len(cells)):
            cells[row] = labels[row]
        n_cells = n_classes
        for feature in groups[group]:
            column, stride = codes[feature], np.uint32(n_cells)
            for row in range(len(cells)):
                cells[row] += column[row] * stride
            n_cells *= sizes[feature]
        table = np.zeros(n_cells)
        for row in range(len(cells)):
            table[cells[row]] += weights[row]
        for start in range(0, n_cells, n_classes):
            total = 0.0
            for k in range(n_classes):
                if table[start + k] > 0:
                    total += table[start + k]
                    evidence[group] += math.lgamma(table[start + k] + pseudo_counts[k]) - log_gammas[k]
            evidence[group] -= math.lgamma(total + 1)
    return evidence
