"""Information measures of counts, in nats, by which the learners rank features and arcs."""

import math
from collections.abc import Sequence
from itertools import combinations

import numpy as np

from bnens._basics.entropy import table_interaction
from bnens._basics.kernel import kernel
from bnens._core.counts.counts import Counts, is_gaussian, present
from bnens._core.counts.moments import Moments

# Scores are rounded, so that those equal but for rounding tie, and the earlier column wins.
_DECIMALS = 12
# The least share of a variance that counts as unexplained, so that copies of a column have finite information.
_FLOOR = 1e-9


def rank_features(counts: Counts, features: Sequence[str]) -> list[str]:
    """The most informative first."""
    return sorted(features, key=lambda name: -relevance(counts, name))


def relevance(counts: Counts, feature: str) -> float:
    """Mutual information with the class, times the share of rows that have the feature."""
    if is_gaussian(counts.schema, [feature]):
        moments = counts.moments(feature)
        weight, information = moments.weight.sum(), _gaussian_relevance(moments)
    else:
        table = present(counts.table(feature))
        weight, information = table.sum(), table_interaction(table)
    return round(float(information * weight / counts.table().sum()), _DECIMALS)


def _gaussian_relevance(moments: Moments) -> float:
    weight, scatter = moments.weight.sum(), moments.pooled().scatter[0, 0, 0]
    if scatter == 0:
        return 0.0
    # One row's worth of the overall variance keeps a class with a single row from seeming certain.
    ratios = (moments.scatter[:, 0, 0] * weight / scatter + 1) / (moments.weight + 1)
    return float(-(moments.weight * np.log(ratios)).sum() / (2 * weight))


def pair_information(counts: Counts, features: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    """I(a; b | class) for each pair of discrete features, and the weight of the rows that have both."""
    information, weights = np.zeros((2, len(features), len(features)))
    for (i, first), (j, second) in combinations(enumerate(features), 2):
        table = np.ascontiguousarray(present(counts.table(first, second)))
        information[i, j], weights[i, j] = _conditional_information(table)
    return np.round(information + information.T, _DECIMALS), weights + weights.T


@kernel
def _conditional_information(table: np.ndarray) -> tuple[float, float]:
    """For a contiguous table (n_classes, states, states)."""
    n_classes, n_first, n_second = table.shape
    total, weight = 0.0, 0.0
    for k in range(n_classes):
        first, second, in_class = np.zeros(n_first), np.zeros(n_second), 0.0
        for i in range(n_first):
            for j in range(n_second):
                first[i] += table[k, i, j]
                second[j] += table[k, i, j]
                in_class += table[k, i, j]
        for i in range(n_first):
            for j in range(n_second):
                if table[k, i, j] > 0:
                    total += table[k, i, j] * math.log(table[k, i, j] / first[i] * in_class / second[j])
        weight += in_class
    return (total / weight if weight > 0 else 0.0), weight


def arc_information(counts: Counts, family: Sequence[str], parent: str) -> float:
    """I(child; parent | class), for a family that lists the child last."""
    if not is_gaussian(counts.schema, family):
        return max(0.0, _conditional_information(np.ascontiguousarray(present(counts.table(parent, family[-1]))))[0])
    moments = counts.moments(*family).select([family.index(parent), -1])
    spreads = moments.scatter[:, 0, 0] * moments.scatter[:, 1, 1]
    explained = np.divide(moments.scatter[:, 0, 1] ** 2, spreads, out=np.zeros_like(spreads), where=spreads > 0)
    information = -np.log(np.maximum(1 - explained, _FLOOR)) / 2
    return float(np.average(information, weights=moments.weight)) if moments.weight.any() else 0.0


def triple_interaction(counts: Counts, triple: Sequence[str], *, given_class: bool = False) -> float:
    """I(a; b | c) - I(a; b) on the rows that have all three; zero for fewer than three features."""
    if len(triple) < 3:
        return 0.0
    if not is_gaussian(counts.schema, triple):
        table = present(counts.table(*triple))
        return table_interaction(table, given_first=True) if given_class else table_interaction(table.sum(axis=0))
    moments = counts.moments(*triple) if given_class else counts.moments(*triple).pooled()
    total = sum(
        weight * _gaussian_interaction(part) for weight, part in zip(moments.weight, moments.scatter, strict=True)
    )
    return float(total / moments.weight.sum()) if total else 0.0


def _gaussian_interaction(scatter: np.ndarray) -> float:
    """log(1 - r^2)/2 - log(1 - q^2)/2, written as determinants so that it is symmetric in the three."""
    spread = np.sqrt(np.diag(scatter))
    if not spread.all():
        return 0.0
    correlation = scatter / np.outer(spread, spread)
    if np.linalg.eigvalsh(correlation)[0] < _FLOOR:
        correlation = (correlation + _FLOOR * np.eye(3)) / (1 + _FLOOR)
    pairs = np.log1p(-(correlation[np.triu_indices(3, 1)] ** 2)).sum()
    return float(pairs - np.linalg.slogdet(correlation)[1]) / 2
