"""The linear member of the boosted forest: a penalized logistic regression on the numbers, levels and blanks.

As a network it is naive Bayes fitted to the class, with one table for each column. A forest reads each number in a few
bins, so it is slow to learn a small, steady effect of many columns, or one that lies in the difference of two. The
regression learns both from few rows.
"""

from collections.abc import Sequence

import numpy as np
from scipy import sparse
from scipy.optimize import minimize

from bnens._core.data.columns import Column
from bnens._core.data.encoding import Batch
from bnens._core.data.folds import assign_folds
from bnens._core.data.sampling import sample_keeping_rare_classes
from bnens._core.data.schema import Schema
from bnens._core.learners.boosting.loss import derivatives, log_loss
from bnens._core.learners.boosting.monotone import is_graded
from bnens._core.learners.mixtures.numbers import standard_values

_LINEAR_FOLDS = 4
# The regression is fitted on at most so many rows, rows times classes, and rows times columns.
_MOST_ROWS, _MOST_SCORES, _MOST_CELLS = 40_000, 500_000, 10_000_000
_MOST_ITERATIONS = 40
# The prior standard deviations: of a slope, for each standard deviation of its number, and of a level's effect.
_SLOPE_SCALE, _LEVEL_SCALE = 1.0, 0.5


def fit_linear(
    schema: Schema,
    batch: Batch,
    offset: np.ndarray,
    positions: Sequence[int],
    random: np.random.Generator,
    *,
    reads_codes: bool,
) -> tuple[np.ndarray, dict[int, np.ndarray], np.ndarray]:
    """The mean of the folds' logistic regressions on the columns at `positions`, which add to the scores `offset`.

    Returns its intercept (width,), its tables as in `Start`, and each row's scores (n_rows, width) out of fold. If it
    `reads_codes`, whole numbers that showed no order get an effect for each value, beside their slope.
    """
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
    bases = [
        _basis(schema.columns[j], sample.encoded.codes[j], sample.weights, reads_codes=reads_codes) for j in positions
    ]
    basis = sparse.block_diag([np.ones((1, 1)), *bases], format="csr")
    # The basis maps each state to the regression's terms. It also turns the coefficients back into tables of states.
    design = (indicators(sample) @ basis).astype(np.float32)

    scores, mean = np.empty((len(batch), len(offset))), np.zeros((starts[-1], len(offset)))
    for fold in range(_LINEAR_FOLDS):
        seen = np.flatnonzero(folds[sampled] != fold)
        steps = basis @ regress(design[seen], sample.labels[seen], sample.weights[seen], offset)
        mean += steps / _LINEAR_FOLDS
        for rows in np.array_split(np.flatnonzero(folds == fold), 1 + len(batch) // most_rows):
            scores[rows] = indicators(batch.take(rows)) @ steps
    tables = {position: table[:-1] for position, table in zip(positions, np.split(mean, starts[:-1])[1:], strict=True)}
    return mean[0], tables, scores


def _basis(column: Column, codes: np.ndarray, weights: np.ndarray, *, reads_codes: bool) -> sparse.csr_array:
    """(n_states + 1, n_terms): each state's value of each term, scaled so that every prior is standard normal.

    A number has one term for its slope, and one for its missing state. Grades have a slope beside a term for
    each. The last row, of an unobserved value, is zero.
    """
    levels = _LEVEL_SCALE * sparse.eye_array(column.n_states + 1, column.n_states, format="csc")
    if column.kind != "binned":
        return sparse.hstack([_rank_slope(column, codes, weights), levels]) if is_graded(column) else levels
    n_bins = len(column.cuts) + 1
    slope = np.zeros((column.n_states + 1, 1))
    slope[:n_bins, 0] = _SLOPE_SCALE * standard_values(column, codes, weights)
    return sparse.hstack([sparse.csc_array(slope), levels if reads_codes and column.is_nominal else levels[:, n_bins:]])


def _rank_slope(column: Column, codes: np.ndarray, weights: np.ndarray) -> sparse.csc_array:
    """(n_states + 1, 1): the term that rises evenly along ordered levels, with their ranks in standard units."""
    n_levels = len(column.levels)
    slope, counts = np.zeros((column.n_states + 1, 1)), np.bincount(codes, weights, n_levels)[:n_levels]
    if np.count_nonzero(counts) > 1:
        ranks = np.arange(n_levels) - np.average(np.arange(n_levels), weights=counts)
        slope[:n_levels, 0] = _SLOPE_SCALE * ranks / np.sqrt(np.average(ranks**2, weights=counts))
    return sparse.csc_array(slope)


def with_values(matrix: sparse.csr_array, values: np.ndarray) -> sparse.csr_array:
    """A matrix with these entries in the same places. It shares their indices, which scipy's own methods copy."""
    return sparse.csr_array((values, matrix.indices, matrix.indptr), matrix.shape)


def regress(
    design: sparse.csr_array,
    labels: np.ndarray,
    row_weights: np.ndarray,
    offset: np.ndarray,
    deviations: np.ndarray | float = 1.0,
) -> np.ndarray:
    """The posterior mode (n_terms, width) under normal priors with these `deviations`.

    The regression adds to the scores `offset`, which are (width,) or (n_rows, width).
    """
    labels, weights, width = labels.astype(np.int32), row_weights.astype(np.float32), offset.shape[-1]
    offset = np.broadcast_to(offset, (len(labels), width)).astype(np.float32, order="C")
    transposed = design.T
    # In these units the loss is about equally curved along every coefficient.
    at_start = derivatives(offset, labels, weights)[:, width:]
    scales = 1 / np.sqrt(1 + deviations**2 * (with_values(design, design.data**2).T @ at_start))

    def objective(flat: np.ndarray) -> tuple[float, np.ndarray]:
        coefficients = flat.reshape(scales.shape) * scales
        scores = design @ (deviations * coefficients).astype(np.float32) + offset
        gradient = coefficients - deviations * (transposed @ derivatives(scores, labels, weights)[:, :width])
        return log_loss(scores, labels, row_weights) + (coefficients**2).sum() / 2, (gradient * scales).ravel()

    options = {"maxiter": _MOST_ITERATIONS, "ftol": 1e-6}
    found = minimize(objective, np.zeros(scales.size), jac=True, method="L-BFGS-B", options=options)
    return found.x.reshape(scales.shape) * scales * deviations
