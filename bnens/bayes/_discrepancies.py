"""The statistics by which `check` compares the real table with simulated ones."""

import math
from itertools import combinations

import numpy as np
from scipy import stats

from bnens._basics.kernel import kernel
from bnens._core.counts.counts import lacking_states
from bnens._core.data.schema import latent_names
from bnens._core.families.registry import family_of, single_valued
from bnens._core.graphs.elimination import with_ancestors
from bnens._core.graphs.structure import Structure
from bnens._core.networks.network import FittedNetwork

# Triples are left out if there are more of them than this, and so is a set whose table has more entries.
_MAX_TRIPLES = 600
_MAX_ENTRIES = 100_000
_QUARTERS = 4
# The third feature of a set that is a pair.
_NO_FEATURE = -1


def is_above_class(structure: Structure, feature: str) -> bool:
    return feature in with_ancestors(structure.parents, structure.class_parents)


def count_checks(structure: Structure) -> int:
    """The most checks of dependence that a network gets."""
    n_features = len(structure.features)
    n_triples = math.comb(n_features, 3)
    return len(structure.classless) + math.comb(n_features, 2) + (n_triples if n_triples <= _MAX_TRIPLES else 0)


class Discrepancies:
    """The statistics of tables that have these `weights`, and the variables of one network.

    Continuous features are cut into quarters, so that one measure of dependence serves all.

    Attributes
    ----------
    checks : the kind and the features of each statistic, such as ("pair", ("a", "b"))
    """

    def __init__(self, network: FittedNetwork, weights: np.ndarray) -> None:
        schema, structure = network.schema, network.structure
        latent = latent_names(schema)  # no table shows them
        self._features = [
            name for name in single_valued(schema, schema.features) if name in structure.parents and name not in latent
        ]
        # For each continuous feature, the order of each of its moments that is checked.
        self._moments = {
            name: family_of(schema, name).checked_moments for name in lacking_states(schema, self._features)
        }
        self._target, self._weights, self._n_classes = network.target, weights, len(schema.classes)
        self._sizes = np.array([schema[name].n_states or _QUARTERS for name in self._features], dtype=np.int64)
        positions = range(len(self._features))
        sets: list[tuple[int, ...]] = list(combinations(positions, 2))
        if math.comb(len(positions), 3) <= _MAX_TRIPLES:
            sets += combinations(positions, 3)
        sets = [part for part in sets if self._n_classes * math.prod(int(self._sizes[i]) for i in part) <= _MAX_ENTRIES]
        self._sets = np.array([(*part, _NO_FEATURE)[:3] for part in sets], dtype=np.int64).reshape(-1, 3)
        self.checks = [
            ("pair" if len(part) == 2 else "triple", tuple(self._features[i] for i in part)) for part in sets
        ]
        # A feature with no arc to or from the class is independent of it given the parents of the later of the two.
        self._separators = {
            name: structure.class_parents if is_above_class(structure, name) else structure.parents[name]
            for name in self._features
            if name in structure.classless and name not in structure.class_parents
        }
        self.checks += [("class", (self._target, name)) for name in self._separators]
        self.checks += [(kind, (name,)) for name, moments in self._moments.items() for kind in moments]

    def __call__(self, values: dict[str, np.ndarray]) -> np.ndarray:
        """(n_tables, n_checks), from each variable's values (n_tables, n_rows)."""
        labels = values[self._target].astype(np.int32)
        if self._moments and (labels != labels[0]).any():  # each table has its own rows in each class
            tables = ({name: own[[position]] for name, own in values.items()} for position in range(len(labels)))
            return np.concatenate([self(table) for table in tables])
        with_class = [self._class_dependence(values, name, given) for name, given in self._separators.items()]
        shapes, values = [], dict(values)
        for name, moments in self._moments.items():
            values[name], standard, shares = self._within_classes(values[name], labels[0])
            shapes += [standard**power @ shares for power in moments.values()]
        codes = np.empty((len(labels), len(self._features), labels.shape[1]), dtype=np.int32)
        for position, name in enumerate(self._features):
            codes[:, position] = values[name]
        nats = [
            _dependences(table, own, self._weights, self._n_classes, self._sizes, self._sets)
            for table, own in zip(codes, labels, strict=True)
        ]
        return np.column_stack([np.column_stack([np.array(nats), *with_class]) / math.log(2), *shapes])

    def _class_dependence(self, values: dict[str, np.ndarray], name: str, given: tuple[str, ...]) -> np.ndarray:
        """I(feature; class | given) of each table, in nats. Where that takes too large a table, fewer are given."""
        size = dict(zip(self._features, self._sizes.tolist(), strict=True))
        given = tuple(parent for parent in given if parent in size)
        codes = {own: _quarters(values[own]) if own in self._moments else values[own] for own in (name, *given)}
        contexts, n_contexts = np.zeros(codes[name].shape, dtype=np.int32), 1
        for parent in given:  # a missing value is one more state, and the simulated tables have the same ones
            if n_contexts * (size[parent] + 1) * size[name] * self._n_classes <= _MAX_ENTRIES:
                contexts += n_contexts * codes[parent].astype(np.int32)
                n_contexts *= size[parent] + 1
        pairs = np.stack([codes[name], values[self._target]], axis=1).astype(np.int32)
        sizes, sets = np.array([size[name], self._n_classes]), np.array([[0, 1, _NO_FEATURE]])
        # The kernel conditions on whatever it is given as the class.
        tables = zip(pairs, contexts, strict=True)
        return np.concatenate([_dependences(pair, own, self._weights, n_contexts, sizes, sets) for pair, own in tables])

    def _within_classes(self, values: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For one feature's `values` (n_tables, n_rows): each one's quarter within its class, or 4 if it is missing.

        Then, for the rows that have it, the values standardized within their class, and each row's share of the weight.
        """
        quarters = np.full(values.shape, _QUARTERS)
        standard, weights = [values[:, :0]], [self._weights[:0]]
        for label in range(self._n_classes):
            rows = np.flatnonzero((labels == label) & ~np.isnan(values[0]))
            if not rows.size:
                continue
            part, own_weights = values[:, rows], self._weights[rows]
            quarters[:, rows] = _quarters(part)
            centered = part - np.average(part, axis=1, weights=own_weights, keepdims=True)
            deviation = np.sqrt(np.average(centered**2, axis=1, weights=own_weights, keepdims=True))
            standard.append(centered / np.maximum(deviation, 1e-300))
            weights.append(own_weights)
        present_weights = np.concatenate(weights)
        return quarters, np.concatenate(standard, axis=1), present_weights / present_weights.sum()


def _quarters(values: np.ndarray) -> np.ndarray:
    """The quarter of its table in which each of `values` (n_tables, n_rows) lies, or 4 if it is missing."""
    ranks = stats.rankdata(values, method="min", axis=1, nan_policy="omit") - 1
    return np.nan_to_num(ranks * _QUARTERS // max(1, np.isfinite(values[0]).sum()), nan=_QUARTERS).astype(np.int32)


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
    """Add each row's weight to table[class, first, second, third]. A code past the end of its axis is missing."""
    _, n_first, n_second, n_third = table.shape
    for row in range(len(labels)):
        if first[row] < n_first and second[row] < n_second and third[row] < n_third:
            table[labels[row], first[row], second[row], third[row]] += weights[row]


@kernel
def _interaction_given_class(table: np.ndarray, is_pair: bool) -> float:
    """The sum of n log n over every margin that keeps the class, with the sign turned for each feature summed out.

    For a pair that is I(a; b | class) = H(a, class) + H(b, class) - H(a, b, class) - H(class).
    """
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
        entry = (label, 0 if drop_first else first, 0 if drop_second else second, 0 if drop_third else third)
        margin[entry] += table[label, first, second, third]
    return margin
