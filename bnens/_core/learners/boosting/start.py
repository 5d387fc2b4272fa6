"""The scores from which boosting starts: the class prior, moved by a Bayes forest and a logistic regression.

With p for the class probabilities of the forest's networks, and all logs taken relative to the prior's::

    start = log prior + w0 * log(mean of p) + w1 * mean of log(p) + w2 * the regression's scores

Boosting must see the start's true errors, so each training row is scored *out of fold*, by networks and a regression
that did not learn from it. The weights w are fitted to those scores. Their *width* is the number of classes, or one
for the log odds of two.

The forest reads each number in a few bins, so it is slow to learn a small, steady effect of many columns, or one that
lies in the difference of two. The regression learns both from few rows.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.optimize import minimize
from scipy.special import ndtri

from bnens._basics.hooks import track
from bnens._core.data.columns import Column
from bnens._core.data.encoding import Batch
from bnens._core.data.folds import assign_folds
from bnens._core.data.rows import MemoryRows
from bnens._core.data.sampling import sample_keeping_rare_classes, uniform_sample
from bnens._core.data.schema import Schema
from bnens._core.data.threads import map_threads
from bnens._core.learners.boosting.loss import derivatives, log_loss, to_logs, to_scores
from bnens._core.learners.forest.growth import UnitBatch
from bnens._core.learners.forest.learner import Grower, GrownNetwork, count_forest, sample_size
from bnens._core.nodes.node import Node
from bnens._core.nodes.pools import LEAST_PROBABILITY

_MAX_PARENTS = 6
# The three weights have a Gaussian prior with these means and this precision, which matters on few rows.
_USUAL_WEIGHTS = np.array([0.5, 0.3, 0.2])
_PRECISION = 4.0
# Three weights need no more rows times classes than this.
_WEIGHED_SCORES = 500_000
# The tables do better with some of the forest's work left to them.
_SHRINKAGE = 0.95

# Each network is grown without two of five folds.
N_FOLDS, _HELD_FOLDS = 5, 2
# The sample has this many times the rows of a plain forest's, as each network sees only some of them.
_SAMPLE_FACTOR = 2

_LINEAR_FOLDS = 4
# The regression is fitted on at most so many rows, rows times classes, and rows times columns.
_MOST_ROWS, _MOST_SCORES, _MOST_CELLS = 40_000, 500_000, 10_000_000
_MOST_ITERATIONS = 40
# The prior standard deviations: of a slope, for each standard deviation of its number, and of a level's effect.
_SLOPE_SCALE, _LEVEL_SCALE = 1.0, 0.5
# A number more skewed than this is replaced by its normal scores, so that its tail does not decide the slope.
_MOST_SKEWNESS = 2.0


class Start(NamedTuple):
    """The log potentials are those of the forest's `Blend` under `blend_weights` (2,), the intercept and the tables.

    Attributes
    ----------
    intercept : (n_classes,)
    tables : the regression, as scores (n_states, width) for some positions in the schema
    scores : (n_rows, width), of the training rows, out of fold
    """

    forest: tuple[Node, ...]
    blend_weights: np.ndarray
    intercept: np.ndarray
    tables: dict[int, np.ndarray]
    scores: np.ndarray


def forest_start(
    schema: Schema,
    batch: UnitBatch,
    n_members: int,
    excluded: Sequence[int],
    random: np.random.Generator,
    n_jobs: int | None,
) -> Start:
    """The start, learned from `batch` without the features `excluded`. With no forest it is the class prior alone."""
    logs = log_prior(schema, batch)
    prior = Start((), np.zeros(2), logs, {}, np.tile(to_scores(logs), (len(batch), 1)))
    if n_members == 0 or len(batch if batch.groups is None else np.unique(batch.groups)) < N_FOLDS:
        return prior
    sampled = sample_keeping_rare_classes(batch.labels, _SAMPLE_FACTOR * sample_size(schema), seed=0)
    grower = Grower(schema, batch.take(sampled), _MAX_PARENTS, excluded)
    grown, forest_logs = _grow_out_of_fold(grower, batch, sampled, n_members, random, n_jobs)
    if not any(network.structure.features for network in grown):
        return prior
    linear_intercept, linear_tables, linear_scores = _fit_linear(
        schema, batch, to_scores(prior.intercept), excluded, random
    )

    terms = np.concatenate([to_scores(forest_logs - prior.intercept), linear_scores[None]])
    some = uniform_sample(len(batch), _WEIGHED_SCORES // terms.shape[2], seed=0)
    weights = _SHRINKAGE * _weigh_terms(terms[:, some], prior.scores[some], batch.take(some))
    forest, _ = count_forest(schema, MemoryRows.of(batch, n_jobs), grown, grower.strengths)
    scores = prior.scores + np.tensordot(weights, terms, axes=1)
    intercept = (1 - weights[:2].sum()) * prior.intercept + weights[2] * to_logs(linear_intercept)
    tables = {position: weights[2] * table for position, table in linear_tables.items() if weights[2] and table.any()}
    return Start(forest, weights[:2], intercept, tables, scores)


def log_prior(schema: Schema, batch: Batch) -> np.ndarray:
    counts = np.bincount(batch.labels, batch.weights, len(schema.classes)) + 0.5
    return np.log(counts / counts.sum())


def _weigh_terms(terms: np.ndarray, offsets: np.ndarray, batch: Batch) -> np.ndarray:
    """The most probable non-negative weights of `terms` (3, n_rows, width), which are added to `offsets`."""
    total = batch.weights.sum()

    def objective(weights: np.ndarray) -> tuple[float, np.ndarray]:
        scores, excess = offsets + np.tensordot(weights, terms, axes=1), weights - _USUAL_WEIGHTS
        residuals = derivatives(scores, batch.labels, batch.weights)[:, : scores.shape[1]]
        loss = log_loss(scores, batch.labels, batch.weights) + _PRECISION * (excess @ excess) / 2
        return loss / total, (_PRECISION * excess - np.tensordot(terms, residuals, axes=2)) / total

    return minimize(objective, _USUAL_WEIGHTS, jac=True, bounds=[(0, None)] * len(terms)).x


def _grow_out_of_fold(
    grower: Grower,
    batch: UnitBatch,
    sampled: np.ndarray | slice,
    n_members: int,
    random: np.random.Generator,
    n_jobs: int | None,
) -> tuple[list[GrownNetwork], np.ndarray]:
    """The networks, and for every row log(mean of p) and the mean of log(p): (2, n_rows, n_classes).

    Leave-one-out scores choose a network's structure, so on the same rows they flatter it. So each network is grown on
    three fifths of the grower's rows, which are those `sampled` from `batch`, and scores only the other two fifths.
    There must be at least `N_FOLDS` networks, and as many rows or groups, so that every row is scored.
    """
    randoms, n_repeats = random.spawn(n_members), math.ceil(n_members / N_FOLDS)
    all_folds = [assign_folds(batch.labels, N_FOLDS, random, groups=batch.groups).folds for _ in range(n_repeats)]

    def grow(member: int) -> tuple[GrownNetwork, np.ndarray, np.ndarray]:
        is_held = (all_folds[member // N_FOLDS] + member) % N_FOLDS < _HELD_FOLDS
        held, seen = np.flatnonzero(is_held), np.flatnonzero(~is_held)
        network = grower.on_rows(np.flatnonzero(~is_held[sampled])).grow(randoms[member])
        held_first = batch.take(np.concatenate([held, seen]))
        return network, held, grower.held_out_probabilities(network, held_first, len(held))

    grown, n_scores = [], np.zeros((len(batch), 1))
    total, total_log = np.zeros((2, len(batch), grower.n_classes))
    for network, held, p in track(map_threads(grow, range(n_members), n_jobs), "Growing networks", n_members):
        grown.append(network)
        bounded = np.maximum(p, LEAST_PROBABILITY)  # as a `Blend` does
        total[held] += bounded
        total_log[held] += np.log(bounded)
        n_scores[held] += 1
    return grown, np.stack([np.log(total / n_scores), total_log / n_scores])


def _fit_linear(
    schema: Schema, batch: Batch, offset: np.ndarray, excluded: Sequence[int], random: np.random.Generator
) -> tuple[np.ndarray, dict[int, np.ndarray], np.ndarray]:
    """The mean of the folds' logistic regressions on the columns not `excluded`, which add to the scores `offset`.

    Returns its intercept (width,), its tables as in `Start`, and each row's scores (n_rows, width) out of fold.
    """
    positions = [j for j, column in enumerate(schema.columns) if column.n_states > 1 and j not in excluded]
    sizes = [schema.columns[position].n_states + 1 for position in positions]
    starts = np.cumsum([1, *sizes])  # of each column's indicators, after the intercept's

    def indicators(rows: Batch) -> sparse.csr_array:
        """(n_rows, n_indicators): a one for the intercept, and one for the state of each column."""
        ones_at = np.zeros((len(rows), 1 + len(positions)), np.int32)
        ones_at[:, 1:] = rows.encoded.codes[positions].T + starts[:-1]
        row_starts = np.arange(0, ones_at.size + 1, ones_at.shape[1])
        ones = np.ones(ones_at.size, np.float32)
        return sparse.csr_array((ones, ones_at.ravel(), row_starts), (len(rows), starts[-1]))

    most_rows = min(_MOST_ROWS, _MOST_SCORES // len(offset), _MOST_CELLS // max(len(positions), 1))
    sampled = sample_keeping_rare_classes(batch.labels, most_rows, seed=0)
    sample, folds = batch.take(sampled), assign_folds(batch.labels, _LINEAR_FOLDS, random, groups=batch.groups).folds
    bases = [_basis(schema.columns[j], sample.encoded.codes[j], sample.weights) for j in positions]
    basis = sparse.block_diag([np.ones((1, 1)), *bases], format="csr")
    # The basis maps each state to the regression's terms. It also turns the coefficients back into tables of states.
    design = (indicators(sample) @ basis).astype(np.float32)

    scores, mean = np.empty((len(batch), len(offset))), np.zeros((starts[-1], len(offset)))
    for fold in range(_LINEAR_FOLDS):
        seen = np.flatnonzero(folds[sampled] != fold)
        steps = basis @ _regress(design[seen], sample.take(seen), offset)
        mean += steps / _LINEAR_FOLDS
        for rows in np.array_split(np.flatnonzero(folds == fold), 1 + len(batch) // most_rows):
            scores[rows] = indicators(batch.take(rows)) @ steps
    tables = {position: table[:-1] for position, table in zip(positions, np.split(mean, starts[:-1])[1:], strict=True)}
    return mean[0], tables, scores


def _basis(column: Column, codes: np.ndarray, weights: np.ndarray) -> sparse.csr_array:
    """(n_states + 1, n_terms): each state's value of each term, scaled so that every prior is standard normal.

    A number has one term for its slope, and one for its missing state. The last row, of an unobserved value, is zero.
    """
    levels = _LEVEL_SCALE * sparse.eye_array(column.n_states + 1, column.n_states, format="csc")
    if column.kind != "binned":
        return levels
    n_bins = len(column.cuts) + 1
    slope = np.zeros((column.n_states + 1, 1))
    slope[:n_bins, 0] = _SLOPE_SCALE * _standard_values(column.cuts, np.bincount(codes, weights, n_bins)[:n_bins])
    return sparse.hstack([sparse.csc_array(slope), levels[:, n_bins:]])


def _standard_values(cuts: Sequence[float], counts: np.ndarray) -> np.ndarray:
    """A value for each bin, with mean zero and variance one over the rows that the bins have."""
    proportions = (counts + 1e-9) / (counts + 1e-9).sum()

    def standardized(values: np.ndarray) -> np.ndarray:
        centered = values / max(np.abs(values).max(), 1e-300)
        centered -= proportions @ centered
        return centered / max(np.sqrt(proportions @ centered**2), 1e-9)

    scores = standardized(ndtri(np.clip(np.cumsum(proportions) - proportions / 2, 1e-4, 1 - 1e-4)))
    if len(cuts) < 2 or not np.isfinite(cuts).all():
        return scores
    # Half of each cut, so that the sum of two is a bin's middle and cannot overflow.
    halves = np.divide(cuts, 2)
    # The outer bins have no middle, and are taken to be as wide as their neighbors.
    middles = standardized(
        np.array([3 * halves[0] - halves[1], *(halves[1:] + halves[:-1]), 3 * halves[-1] - halves[-2]])
    )
    return middles if abs(proportions @ middles**3) <= _MOST_SKEWNESS else scores


def _regress(design: sparse.csr_array, rows: Batch, offset: np.ndarray) -> np.ndarray:
    """The posterior mode (n_terms, width) under a standard normal prior."""
    labels, weights, width = rows.labels.astype(np.int32), rows.weights.astype(np.float32), len(offset)
    transposed = design.T.tocsr()
    # In these units the loss is about equally curved along every coefficient.
    at_start = derivatives(np.tile(offset, (len(rows), 1)).astype(np.float32), labels, weights)[:, width:]
    scales = 1 / np.sqrt(1 + transposed.power(2) @ at_start)

    def objective(flat: np.ndarray) -> tuple[float, np.ndarray]:
        coefficients = flat.reshape(scales.shape) * scales
        scores = design @ coefficients.astype(np.float32) + offset.astype(np.float32)
        gradient = coefficients - transposed @ derivatives(scores, labels, weights)[:, :width]
        return log_loss(scores, labels, rows.weights) + (coefficients**2).sum() / 2, (gradient * scales).ravel()

    options = {"maxiter": _MOST_ITERATIONS, "ftol": 1e-6}
    found = minimize(objective, np.zeros(scales.size), jac=True, method="L-BFGS-B", options=options)
    return found.x.reshape(scales.shape) * scales
