"""The statistics by which a real table is compared with simulated ones."""

import math
from itertools import combinations

import numpy as np
from scipy import stats

from bnens._basics.kernel import kernel
from bnens._core.networks.network import FittedNetwork

_MAX_TRIPLES = 600
_MAX_CELLS = 100_000
_QUARTERS = 4
# The third feature of a set that is a pair.
_NO_FEATURE = -1


def count_sets(n_features: int) -> int:
    """The most pairs and triples that are checked among so many features."""
    n_triples = math.comb(n_features, 3)
    return math.comb(n_features, 2) + (n_triples if n_triples <= _MAX_TRIPLES else 0)


class Discrepancies:
    """Gaussian features are cut into quarters within each class, so that one measure of dependence serves all."""

    def __init__(self, network: FittedNetwork, labels: np.ndarray, weights: np.ndarray) -> None:
        schema = network.schema
        self._features = [name for name in schema.features if name in network.structure.parents]
        self._gaussian = [name for name in self._features if not schema[name].is_discrete]
        self._labels, self._weights, self._n_classes = labels, weights, len(schema.classes)
        self._sizes = np.array([schema[name].n_states or _QUARTERS for name in self._features], dtype=np.int64)
        positions = range(len(self._features))
        sets: list[tuple[int, ...]] = list(combinations(positions, 2))
        if math.comb(len(positions), 3) <= _MAX_TRIPLES:
            sets += combinations(positions, 3)
        sets = [part for part in sets if self._n_classes * math.prod(int(self._sizes[i]) for i in part) <= _MAX_CELLS]
        self._sets = np.array([(*part, _NO_FEATURE)[:3] for part in sets], dtype=np.int64).reshape(-1, 3)
        self.checks = [
            ("pair" if len(part) == 2 else "triple", tuple(self._features[i] for i in part)) for part in sets
        ]
        self.checks += [(kind, (name,)) for name in self._gaussian for kind in ("skewness", "kurtosis")]

    def __call__(self, cells: dict[str, np.ndarray]) -> np.ndarray:
        """(n_tables, n_checks), from each feature's cells (n_tables, n_rows)."""
        shapes, cells, n_tables = [], dict(cells), len(next(iter(cells.values())))
        for name in self._gaussian:
            cells[name], standard, shares = self._within_classes(cells[name])
            shapes += [standard**power @ shares for power in (3, 4)]
        codes = np.empty((n_tables, len(self._features), len(self._labels)), dtype=np.int32)
        for position, name in enumerate(self._features):
            codes[:, position] = cells[name]
        bits = [
            _dependences(table, self._labels, self._weights, self._n_classes, self._sizes, self._sets)
            for table in codes
        ]
        return np.column_stack([np.array(bits) / math.log(2), *shapes])

    def _within_classes(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each value's quarter in its class; the present values standardized there; their shares of the weight."""
        quarters = np.full(values.shape, _QUARTERS)
        standard, weights = [values[:, :0]], [self._weights[:0]]
        for label in range(self._n_classes):
            rows = np.flatnonzero((self._labels == label) & ~np.isnan(values[0]))
            if not rows.size:
                continue
            part, own_weights = values[:, rows], self._weights[rows]
            quarters[:, rows] = (stats.rankdata(part, method="min", axis=1) - 1) * _QUARTERS // len(rows)
            centered = part - np.average(part, axis=1, weights=own_weights, keepdims=True)
            deviation = np.sqrt(np.average(centered**2, axis=1, weights=own_weights, keepdims=True))
            standard.append(centered / np.maximum(deviation, 1e-300))
            weights.append(own_weights)
        present_weights = np.concatenate(weights)
        return quarters, np.concatenate(standard, axis=1), present_weights / present_weights.sum()


@kernel
def _dependences(
    codes: np.ndarray, labels: np.ndarray, weights: np.ndarray, n_classes: int, sizes: np.ndarray, sets: np.ndarray
) -> np.ndarray:
    """Each set's interaction information given the class, in nats, over the rows that have all of its features.

    `codes` is (n_features, n_rows), each feature contiguous. A pair is counted with a third feature of one state.
    """
    results = np.zeros(len(sets))
    constant = np.zeros(len(labels), dtype=codes.dtype)
    for index in range(len(sets)):
        first, second, third = sets[index]
        is_pair = third == _NO_FEATURE
        table = np.zeros((n_classes, sizes[first], sizes[second], 1 if is_pair else sizes[third]))
        _count_rows(table, labels, weights, codes[first], codes[second], constant if is_pair else codes[third])
        results[index] = _interaction_given_class(table, is_pair)
    return results


@kernel
def _count_rows(
    table: np.ndarray, labels: np.ndarray, weights: np.ndarray, first: np.ndarray, second: np.ndarray, third: np.ndarray
) -> None:
    """A code past the end of its axis is a missing cell."""
    _, n_first, n_second, n_third = table.shape
    for row in range(len(labels)):
        if first[row] < n_first and second[row] < n_second and third[row] < n_third:
            table[labels[row], first[row], second[row], third[row]] += weights[row]


@kernel
def _interaction_given_class(table: np.ndarray, is_pair: bool) -> float:
    """The sum of n log n over every margin that keeps the class, with the sign turned for each feature summed out."""
    total_weight = table.sum()
    if total_weight == 0:
        return 0.0
    result = 0.0
    for drop_first in (False, True):
        for drop_second in (False, True):
            for drop_third in (False, True):
                if is_pair and drop_third:
                    continue
                sign = -1 if (drop_first + drop_second + drop_third) % 2 else 1
                for count in _margin(table, drop_first, drop_second, drop_third).flat:
                    if count > 0:
                        result += sign * count * math.log(count)
    return result / total_weight


@kernel
def _margin(table: np.ndarray, drop_first: bool, drop_second: bool, drop_third: bool) -> np.ndarray:
    """The table with each dropped feature summed into its first state."""
    margin = np.zeros_like(table)
    for label, first, second, third in np.ndindex(table.shape):
        cell = (label, 0 if drop_first else first, 0 if drop_second else second, 0 if drop_third else third)
        margin[cell] += table[label, first, second, third]
    return margin
