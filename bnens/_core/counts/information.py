"""Information measures of counts, in nats, by which the learners rank features and arcs."""

import math
from collections.abc import Sequence

import numpy as np

from bnens._basics.entropy import table_interaction
from bnens._basics.kernel import kernel
from bnens._core.counts.counts import Counts, Scope, context_shape, has_moments, narrow_moments, present, split_kinds
from bnens._core.counts.moments import Moments
from bnens._core.data.schema import Schema

# Scores are rounded, so that those equal but for rounding tie, and the earlier column wins.
DECIMALS = 12
# The least share of a variance that counts as unexplained, so that copies of a column have finite information.
_FLOOR = 1e-9


def relevance(counts: Counts, feature: str) -> float:
    """Mutual information with the class, times the share of rows that have the feature."""
    if has_moments(counts.schema, [feature]):
        moments = counts.moments(feature)
        weight, information = moments.weight.sum(), gaussian_relevance(moments)
    else:
        table = present(counts.table(feature))
        weight, information = table.sum(), table_interaction(table)
    return round(float(information * weight / counts.table().sum()), DECIMALS)


def gaussian_relevance(moments: Moments) -> float:
    """Half the log of one feature's overall variance against its variances within the classes."""
    weight, scatter = moments.weight.sum(), moments.pooled().scatter[0, 0, 0]
    if scatter == 0:
        return 0.0
    # One row's worth of the overall variance keeps a class with a single row from seeming certain.
    ratios = (moments.scatter[:, 0, 0] * weight / scatter + 1) / (moments.weight + 1)
    return float(-(moments.weight * np.log(ratios)).sum() / (2 * weight))


def conditional_information(table: np.ndarray) -> float:
    """I(a; b | context), from counts (n_contexts, a's states, b's states)."""
    first, second = np.empty(table.shape[1]), np.empty(table.shape[2])
    return max(0.0, _conditional_information(np.ascontiguousarray(table), first, second))


@kernel
def _conditional_information(table: np.ndarray, first: np.ndarray, second: np.ndarray) -> float:
    """`table` is contiguous. `first` and `second` are room for its margins in one context."""
    n_contexts, n_first, n_second = table.shape
    total, weight = 0.0, 0.0
    for k in range(n_contexts):
        in_context = 0.0
        for j in range(n_second):
            second[j] = 0.0
        for i in range(n_first):
            first[i] = 0.0
            for j in range(n_second):
                first[i] += table[k, i, j]
                second[j] += table[k, i, j]
                in_context += table[k, i, j]
        for i in range(n_first):
            for j in range(n_second):
                if table[k, i, j] > 0:
                    total += table[k, i, j] * math.log(table[k, i, j] / first[i] * in_context / second[j])
        weight += in_context
    return total / weight if weight > 0 else 0.0


def gaussian_information(moments: Moments) -> float:
    """The information between the last two variables given the others, averaged over the first axis."""
    scatter = moments.scatter
    if scatter.shape[1] > 2:  # what regressing on the others leaves
        others, across = scatter[:, :-2, :-2], scatter[:, :-2, -2:]
        scatter = scatter[:, -2:, -2:] - across.transpose(0, 2, 1) @ np.linalg.pinv(others, hermitian=True) @ across
    spreads = scatter[:, 0, 0] * scatter[:, 1, 1]
    explained = np.divide(scatter[:, 0, 1] ** 2, spreads, out=np.zeros_like(spreads), where=spreads > 0)
    information = -np.log(np.maximum(1 - explained, _FLOOR)) / 2
    return float(np.average(information, weights=moments.weight)) if moments.weight.any() else 0.0


def switch_information(moments: Moments, shape: Sequence[int], axis: int) -> float:
    """The information between one `axis` of the contexts and the last variable, given the other axes and variables.

    It is half the mean log ratio of the variable's residual variances, without that axis and with it.
    """
    others = [other for other in range(len(shape)) if other != axis]
    coarse, fine = moments.regrouped(shape, others), moments.regrouped(shape, [*others, axis])
    if not fine.weight.any():
        return 0.0
    coarse_squares, coarse_freedom = (np.repeat(part, shape[axis]) for part in _residual_squares(coarse))
    squares, freedom = _residual_squares(fine)
    varies = (coarse_squares > 0) & (coarse_freedom > 0)
    in_coarse_variances = squares[varies] * coarse_freedom[varies] / coarse_squares[varies]
    # One row's worth of the coarse variance keeps a state with a row or two from seeming certain.
    ratios = (in_coarse_variances + 1) / (freedom[varies] + 1)
    return max(0.0, float(-(fine.weight[varies] * np.log(ratios)).sum() / (2 * fine.weight.sum())))


def _residual_squares(moments: Moments) -> tuple[np.ndarray, np.ndarray]:
    """What regressing the last variable on the others leaves in each context, and its degrees of freedom."""
    scatter = moments.scatter
    squares = scatter[:, -1, -1]
    if scatter.shape[1] > 1:
        spread = np.sqrt(np.diagonal(scatter, axis1=1, axis2=2))
        spread = np.where(spread > 0, spread, 1.0)
        correlation = scatter / (spread[:, :, None] * spread[:, None, :])
        inverse, across = np.linalg.pinv(correlation[:, :-1, :-1], hermitian=True), correlation[:, :-1, -1]
        squares = squares * np.maximum(1 - np.einsum("ki,kij,kj->k", across, inverse, across), _FLOOR)
    return squares, np.maximum(moments.weight - scatter.shape[1], 0)


def pair_information_of_moments(schema: Schema, moments: Moments, features: Scope, *, given_class: bool) -> float:
    """The information between the last two `features` given the others. One of the two at least is Gaussian."""
    discrete, _ = split_kinds(schema, features)
    shape = context_shape(schema, features)
    if not given_class:
        moments = moments.regrouped(shape, range(1, len(shape)))
        shape = (1, *shape[1:])
    if discrete and discrete[-1] in features[-2:]:
        return switch_information(moments, shape, len(shape) - 1)
    return gaussian_information(moments)


def arc_information(counts: Counts, family: Scope, parent: str) -> float:
    """I(child; parent | class), for a family that lists the child last."""
    if has_moments(counts.schema, family):
        pair = (parent, family[-1])
        moments = narrow_moments(counts.schema, counts.moments(*family), family, pair)
        return pair_information_of_moments(counts.schema, moments, pair, given_class=True)
    return conditional_information(present(counts.table(parent, family[-1])))


def triple_interaction(counts: Counts, triple: Sequence[str], *, given_class: bool = False) -> float:
    """I(a; b | c) - I(a; b) on the rows that have all three; zero for fewer than three features."""
    if len(triple) < 3:
        return 0.0
    if not has_moments(counts.schema, triple):
        table = present(counts.table(*triple))
        return table_interaction(table, given_first=True) if given_class else table_interaction(table.sum(axis=0))
    discrete, gaussian = split_kinds(counts.schema, triple)
    if discrete:
        return _mixed_interaction(counts, (*discrete, *gaussian), given_class)
    moments = counts.moments(*triple)
    if not given_class:
        moments = moments.pooled()
    if not moments.weight.any():
        return 0.0
    return float(np.average([_gaussian_interaction(scatter) for scatter in moments.scatter], weights=moments.weight))


def _mixed_interaction(counts: Counts, triple: Scope, given_class: bool) -> float:
    """What the first feature, which is discrete, adds to the information between the others. The last is Gaussian."""
    schema, moments, pair = counts.schema, counts.moments(*triple), triple[1:]
    given_first = pair_information_of_moments(schema, moments, triple, given_class=given_class)
    of_pair = narrow_moments(schema, moments, triple, pair)
    return given_first - pair_information_of_moments(schema, of_pair, pair, given_class=given_class)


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
