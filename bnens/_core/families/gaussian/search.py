"""Local scores of Gaussian variables, for the search for any graph.

In each joint state of its discrete parents, a *context*, the child is a linear regression on its Gaussian parents.
The score is BIC under every criterion: the greatest log likelihood, less log(n_rows) / 2 for each slope, intercept
and variance. A regression's residual sum of squares follows from the sums of products of its variables.
"""

import math
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from scipy import sparse

from bnens._core.data.sampling import rows_by_group
from bnens._core.families.search import Sample

# No variable has more contexts than this.
_MOST_CONTEXTS = 4096
# A regressor that the others leave less than this share of its variance is a sum of them, and explains nothing more.
_COLLINEAR = 1e-10
# Below this share of a variable's overall variance, a residual one is rounding error.
_LEAST_VARIANCE = 1e-13


class RegressionScorer:
    """`variables` are the Gaussian ones of the sample."""

    def __init__(self, sample: Sample, variables: Sequence[int]) -> None:
        self._sample, self._variables, self._n_rows = sample, list(variables), sample.weights.sum()
        self._column_of = {variable: column for column, variable in enumerate(variables)}
        values = np.column_stack([sample.values[variable] for variable in variables])
        # Standardized, so that sums of products lose no digits.
        values -= np.average(values, axis=0, weights=sample.weights)
        self._scales = np.sqrt(np.average(values**2, axis=0, weights=sample.weights))
        self._scales[self._scales == 0] = 1.0
        self._values = values / self._scales
        # Numbers in steps of h have a variance of h^2 / 12 from rounding alone. Without that floor, a context whose
        # few values happen to tie would have an infinite likelihood.
        steps = np.array([np.diff(np.unique(column)).min(initial=1.0) for column in self._values.T])
        self._least_variances = np.maximum(steps**2 / 12, _LEAST_VARIANCE)
        self._discrete = np.flatnonzero(sample.sizes)
        self._all_scatter = lru_cache(maxsize=64)(self._compute_all_scatter)

    def score(self, child: int, parents: Sequence[int]) -> float:
        discrete, columns = self._split(child, parents)
        if self._n_contexts(discrete) > _MOST_CONTEXTS:
            return -np.inf
        weights, scatter = self._all_scatter(discrete)
        residuals = _without(scatter[:, columns][:, :, columns], range(len(columns) - 1))[:, -1, -1]
        return float(self._context_scores(child, weights, residuals, len(columns) - 1).sum())

    def with_each(self, child: int, parents: Sequence[int]) -> np.ndarray:
        discrete, columns = self._split(child, parents)
        *regressors, own = columns
        scores = np.full(len(self._sample.sizes), -np.inf)

        # A Gaussian candidate explains the square of its partial covariance with the child, over its partial variance.
        weights, scatter = self._all_scatter(discrete)
        partial = _without(scatter, regressors)
        variances = np.einsum("cjj->cj", partial)
        is_new = variances > _COLLINEAR * np.einsum("cjj->cj", scatter)
        explained = np.divide(partial[:, own] ** 2, variances, out=np.zeros_like(variances), where=is_new)
        residuals = variances[:, [own]] - explained
        scores[self._variables] = self._context_scores(child, weights[:, None], residuals, len(columns)).sum(axis=0)

        # A discrete candidate splits every context.
        n_contexts = self._n_contexts(discrete)
        fits = n_contexts * self._sample.sizes[self._discrete] <= _MOST_CONTEXTS
        if fits.any():
            candidates = self._discrete[fits]
            starts = np.append(0, np.cumsum(self._sample.sizes[candidates]))
            states = np.column_stack([self._sample.values[candidate] for candidate in candidates]) + starts[:-1]
            groups = states + starts[-1] * self._sample.contexts(discrete)[:, None]
            weights, scatter = self._scatter(groups, n_contexts * starts[-1], columns)
            residuals = _without(scatter, range(len(regressors)))[:, -1, -1]
            of_states = self._context_scores(child, weights, residuals, len(regressors)).reshape(n_contexts, -1)
            scores[candidates] = np.add.reduceat(of_states.sum(axis=0), starts[:-1])
        return scores

    def _split(self, child: int, parents: Sequence[int]) -> tuple[tuple[int, ...], list[int]]:
        """The discrete parents; and the columns of the Gaussian ones, and last the child's."""
        discrete = tuple(parent for parent in parents if parent not in self._column_of)
        return discrete, [self._column_of[variable] for variable in (*parents, child) if variable in self._column_of]

    def _n_contexts(self, discrete: Sequence[int]) -> int:
        return math.prod(self._sample.sizes[list(discrete)].tolist())

    def _context_scores(self, child: int, weights: np.ndarray, residuals: np.ndarray, n_slopes: int) -> np.ndarray:
        """Each context's part of the score, from its rows' weight and its residual sum of squares."""
        column = self._column_of[child]
        # So few rows can be fitted exactly, which shows nothing. They get the child's overall variance, which is one.
        residuals = np.where(weights > n_slopes + 2, np.maximum(residuals, 0), weights)
        variances = np.maximum(residuals / np.maximum(weights, 1e-300), self._least_variances[column])
        log_likelihoods = (
            -(weights * np.log(2 * np.pi * variances * self._scales[column] ** 2) + residuals / variances) / 2
        )
        return log_likelihoods - (n_slopes + 2) * math.log(max(self._n_rows, 1)) / 2

    def _compute_all_scatter(self, discrete: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
        """Each context's weight, and the centered sums of products of all the Gaussian variables there."""
        contexts, n_contexts, size = self._sample.contexts(discrete), self._n_contexts(discrete), len(self._variables)
        weights, scatter = np.bincount(contexts, self._sample.weights, n_contexts), np.zeros((n_contexts, size, size))
        by_context = rows_by_group(contexts)
        for context, rows in enumerate(by_context):
            if len(rows):
                own, values = self._sample.weights[rows], self._values[rows]
                values -= own @ values / weights[context]
                scatter[context] = (values.T * own) @ values
        return weights, scatter

    def _scatter(self, groups: np.ndarray, n_groups: int, columns: list[int]) -> tuple[np.ndarray, np.ndarray]:
        """The same for a few columns, where each row is in several `groups` (n_rows, n), in one product of matrices."""
        n_rows, n_each = groups.shape
        entries = np.repeat(self._sample.weights, n_each), groups.ravel(), np.arange(n_rows + 1) * n_each
        values = np.column_stack([np.ones(n_rows), self._values[:, columns]])
        products = (values[:, :, None] * values[:, None, :]).reshape(n_rows, -1)
        sums = (sparse.csc_array(entries, shape=(n_groups, n_rows)) @ products).reshape(n_groups, -1, len(columns) + 1)
        # Regressing on the column of ones centers the others.
        return sums[:, 0, 0], _without(sums, [0])[:, 1:, 1:]


def _without(scatter: np.ndarray, regressors: Sequence[int]) -> np.ndarray:
    """Sums of products (n_contexts, n, n) of what is left of each variable after its regression on some of them."""
    least = _COLLINEAR * np.einsum("cjj->cj", scatter)
    for regressor in regressors:
        products, squares = scatter[:, regressor], scatter[:, regressor, [regressor]]
        slopes = np.divide(products, squares, out=np.zeros_like(products), where=squares > least[:, [regressor]])
        scatter = scatter - slopes[:, :, None] * products[:, None, :]
    return scatter


class RegressionModel:
    """The least-squares regression in each context. One with too few rows has the variable's overall distribution."""

    def __init__(self, sample: Sample, child: int, parents: Sequence[int]) -> None:
        self._sample, self._child = sample, child
        self._discrete = [parent for parent in parents if sample.sizes[parent]]
        self._gaussian = [parent for parent in parents if not sample.sizes[parent]]
        self._centers = [sample.values[parent].mean() for parent in self._gaussian]
        values, contexts = sample.values[child], sample.contexts(self._discrete)
        n_contexts, design = math.prod(sample.sizes[self._discrete].tolist()), self._design(slice(None))
        self._coefficients = np.zeros((n_contexts, design.shape[1]))
        self._coefficients[:, 0] = values.mean()
        overall = values.std() or 1.0
        self._deviations = np.full(n_contexts, overall)
        for context in np.flatnonzero(np.bincount(contexts) > design.shape[1] + 1):
            rows = np.flatnonzero(contexts == context)
            roots = np.sqrt(sample.weights[rows])
            self._coefficients[context] = np.linalg.lstsq(design[rows] * roots[:, None], values[rows] * roots)[0]
            squares = (values[rows] - design[rows] @ self._coefficients[context]) ** 2
            self._deviations[context] = math.sqrt(np.average(squares, weights=roots**2) + _LEAST_VARIANCE * overall**2)

    def log_density(self, rows: np.ndarray) -> np.ndarray:
        means, deviations = self._moments(rows)
        return -(((self._sample.values[self._child][rows] - means) / deviations) ** 2) / 2 - np.log(deviations)

    def draw(self, rows: np.ndarray, random: np.random.Generator) -> np.ndarray:
        return random.normal(*self._moments(rows))

    def _moments(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        contexts = self._sample.contexts(self._discrete, rows)
        return np.einsum("nj,nj->n", self._design(rows), self._coefficients[contexts]), self._deviations[contexts]

    def _design(self, rows: np.ndarray | slice) -> np.ndarray:
        pairs = zip(self._gaussian, self._centers, strict=True)
        centered = (self._sample.values[parent][rows] - center for parent, center in pairs)
        return np.column_stack([np.ones(len(self._sample.weights[rows])), *centered])
