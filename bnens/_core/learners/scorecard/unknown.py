"""The points of an unknown value, which must leave the model's answers right on average, and of a rare one."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.special import softmax

from bnens._core.data.encoding import Batch
from bnens._core.data.sampling import sample_keeping_rare_classes
from bnens._core.data.schema import position_of
from bnens._core.learners.boosting.directions import n_ordered_states
from bnens._core.model.potentials import PotentialSum, PotentialTable

_MOST_SCORES = 20_000
_LEAST_ROWS = 1000
_NEWTON_STEPS = 8


def with_unknown_points(member: PotentialSum, sample: Batch) -> PotentialSum:
    """The member with points for each feature's unknown value, such that a row of those alone gets the base rate.

    Points average zero in log odds, and the mean log odds are not the log odds of the mean probability. So zero points
    for every feature would give a rare class far too little. Each feature gets the points that fit the rows best when
    it alone is unknown. What these together still lack of the base rate is shared by the variance of the tables.
    """
    n_classes = len(member.intercept)
    totals = np.bincount(sample.labels, sample.weights, n_classes) + 0.5
    rows = sample.take(sample_keeping_rare_classes(sample.labels, max(_LEAST_ROWS, _MOST_SCORES // n_classes), seed=0))
    weights = rows.weights * (totals / (np.bincount(rows.labels, rows.weights, n_classes) + 0.5))[rows.labels]
    scores = member.logs(rows.encoded)
    unknown, variances = np.zeros((len(member.tables), n_classes)), np.zeros(len(member.tables))
    for index, table in enumerate(member.tables):
        if len(table.features) > 1:
            unknown[index] = table.with_hidden_states()[:, -1, -1]
            continue
        own = table.logs.T[rows.encoded.codes[position_of(member.schema, table.features[0])]]
        unknown[index] = _best_constant(scores - own, weights @ softmax(scores, axis=1), weights)
        variances[index] = table.logs.var(axis=0) @ table.weights
    lacking = np.log(totals) - member.intercept - unknown.sum(axis=0)
    unknown += np.outer(variances / max(variances.sum(), 1e-12), lacking)
    return replace(member, tables=_with_unknown(member.tables, unknown - unknown.mean(axis=1, keepdims=True)))


def with_rare_states_bounded(member: PotentialSum, sample: Batch, directions: np.ndarray) -> PotentialSum:
    """The member in which a level, or a blank, of n rows is within n of the unknown value's log odds.

    A prior that was learned from a few common levels with large effects would let one row make the model sure.
    """
    intercept, tables = member.intercept, list(member.tables)
    for index, table in enumerate(tables):
        if table.unknown is None:
            continue
        position = position_of(member.schema, table.features[0])
        column = member.schema.columns[position]
        n_rows = np.bincount(sample.encoded.codes[position], sample.weights, column.n_states)
        contrasts = table.logs - table.unknown[:, None]
        kept = np.minimum(1, n_rows / np.maximum(np.ptp(contrasts, axis=0), 1e-12))
        if column.kind == "binned" or directions[position]:
            kept[: n_ordered_states(column)] = 1  # these lean on their neighbors, and must keep their order
        if (kept < 1).any():
            logs = table.unknown[:, None] + kept * contrasts
            mean = np.average(logs, axis=1, weights=table.weights)
            tables[index] = replace(table, logs=logs - mean[:, None], unknown=table.unknown - mean)
            intercept = intercept + mean
    return replace(member, intercept=intercept, tables=tuple(tables))


def _best_constant(scores: np.ndarray, wanted: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """What to add to the `scores` (n_rows, n_classes) for their probabilities to have the `wanted` weighted sums."""
    constant = np.zeros(scores.shape[1])
    for _ in range(_NEWTON_STEPS):
        probabilities = softmax(scores + constant, axis=1)
        curvatures = weights @ (probabilities * (1 - probabilities))
        # Every class steps at once, so half a step each is a whole one in the log odds of two.
        constant += np.clip((wanted - weights @ probabilities) / (2 * curvatures + 1e-9), -1, 1)
    return constant


def _with_unknown(tables: Sequence[PotentialTable], unknown: np.ndarray) -> tuple[PotentialTable, ...]:
    pairs = zip(tables, unknown, strict=True)
    return tuple(replace(table, unknown=own) if len(table.features) == 1 else table for table, own in pairs)
