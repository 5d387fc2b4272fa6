"""The scorecard's penalized logistic regression, with penalties that the marginal likelihood chooses.

A row's scores are an intercept plus the *points* of its cell in each table. There is one score for each class, or for
two classes only the log odds, and that number is the *width*. A table is a `Term`, whose prior makes it smooth::

    points = basis @ coefficients,    with each coefficient ~ Normal(0, its variance)

A feature's basis functions are the eigenvectors of the prior covariance of a Gaussian Markov random field, which links
each bin to its neighbors, or each level to every other. They are orthogonal over the rows, so each can be scaled and
judged alone. The *curvatures* of the log loss are the diagonal of its Hessian, and the *residuals* minus its gradient.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import Bounds, minimize
from scipy.sparse import csr_array

from bnens._core.data.encoding import Batch
from bnens._core.learners.boosting.loss import derivatives, log_loss

# A feature with more bins than this has a coefficient for each, and no other basis.
MOST_LINKED_LEVELS = 64
_MOST_LINKED_BINS = 256
_MOST_PAIR_FUNCTIONS = 100
# The rows that every cell is taken to have, so that an empty one still has a value of each basis function.
LEAST_ROWS = 0.5
# Basis functions run from smooth to rough, in *bands* that each learn one scale for their variances. These start one.
_BAND_STARTS = (1, 4, 16)
_N_BANDS = len(_BAND_STARTS) + 1
_LEAST_STEP_VARIANCE = 1e-6
# Fitted steps were shrunk already, so their mean square understates the variance.
_STEP_INFLATION = 3.0

_INTERCEPT_VARIANCE = 100.0
_STEPS_IN_A_ROUND = 15
# In posterior standard deviations.
_TOLERANCE = 1e-3
# A band's variance is pulled toward that of the same band in other tables, as if by this many coefficients.
_POOLING = 1.0
# The squared z score that noise seldom passes.
_CHANCE_SURPRISE = 9.0
_TINY = 1e-12


@dataclass(frozen=True, eq=False)
class Term:
    """One table while it is fitted. Its points (n_cells, width) are `basis @ coefficients`.

    Attributes
    ----------
    positions, shape : of its features in the schema, in increasing order, and their numbers of bins
    kind : "bins", "levels" or "pair". The terms of one kind have similar variances
    basis : (n_cells, n_functions), or None for the identity
    spectrum : (n_functions,), the eigenvalues, which are the relative prior variances
    variances : (n_functions,), the prior variances: the spectrum times the scale of each band
    coefficients : (n_functions, width)
    is_settled : whether the variances are final
    n_rising : how many of the first coefficients may not be negative, as they are the steps of a monotone table
    """

    positions: tuple[int, ...]
    shape: tuple[int, ...]
    kind: str
    basis: np.ndarray | None
    spectrum: np.ndarray
    variances: np.ndarray
    coefficients: np.ndarray
    is_settled: bool = False
    n_rising: int = 0

    @property
    def points(self) -> np.ndarray:
        return self.expand(self.coefficients)

    @property
    def bands(self) -> np.ndarray:
        """(n_functions,): the band of each basis function."""
        if self.kind == "levels":
            return np.zeros(len(self.spectrum), dtype=np.int64)
        return np.searchsorted(_BAND_STARTS, np.arange(len(self.spectrum)), side="right")

    def cells(self, codes: np.ndarray) -> np.ndarray:
        """Each row's cell, for `codes` (n_features, n_rows) of which none is unobserved."""
        cells = codes[self.positions[0]].astype(np.int32)
        if len(self.positions) == 2:
            cells = cells * self.shape[1] + codes[self.positions[1]].astype(np.int32)
        return cells

    def counts(self, sample: Batch) -> np.ndarray:
        """(n_cells,): the rows in each cell."""
        return np.bincount(self.cells(sample.encoded.codes), sample.weights, math.prod(self.shape))

    def expand(self, coefficients: np.ndarray) -> np.ndarray:
        return coefficients if self.basis is None else self.basis @ coefficients

    def project(self, residuals: np.ndarray) -> np.ndarray:
        """The residuals of the cells as those of the coefficients."""
        return residuals if self.basis is None else self.basis.T @ residuals

    def project_curvatures(self, curvatures: np.ndarray) -> np.ndarray:
        return curvatures if self.basis is None else np.square(self.basis).T @ curvatures


def feature_term(position: int, n_linked: int, counts: np.ndarray, width: int) -> Term:
    """One feature's table, with no points yet. Its bins have `counts` rows, and the first `n_linked` an order."""
    size = len(counts)
    basis, spectrum = None, np.ones(size)
    if size <= (_MOST_LINKED_BINS if n_linked else MOST_LINKED_LEVELS):
        basis, spectrum = _eigenvectors(_covariance(_links(size, n_linked)), counts + LEAST_ROWS)
    kind = "bins" if n_linked else "levels"
    return Term((position,), (size,), kind, basis, spectrum, spectrum, np.zeros((len(spectrum), width)))


def merged_term(fine: Term, groups: np.ndarray, counts: np.ndarray) -> Term:
    """The table whose bins merge those of `fine`, which have `counts` rows and go to `groups`, under the same prior.

    Its variances are settled: the rows chose the cuts, so they would overstate how much the new bins differ.
    """
    in_group = (groups == np.arange(groups.max() + 1)[:, None]) * (counts + LEAST_ROWS)
    totals = in_group.sum(axis=1)
    shares = in_group / totals[:, None]
    means = (shares if fine.basis is None else shares @ fine.basis) * np.sqrt(fine.variances)
    basis, spectrum = _eigenvectors(means @ means.T, totals)
    coefficients = np.zeros((len(spectrum), fine.coefficients.shape[1]))
    return Term(fine.positions, (len(totals),), fine.kind, basis, spectrum, spectrum, coefficients, is_settled=True)


def pair_term(first: Term, second: Term) -> Term:
    """The table of two features, with no points yet. Its basis has the products of theirs with the most variance."""
    assert first.basis is not None
    assert second.basis is not None
    products = np.outer(first.spectrum, second.spectrum)
    kept = np.argsort(-products, axis=None, kind="stable")[:_MOST_PAIR_FUNCTIONS]
    of_first, of_second = np.unravel_index(kept, products.shape)
    basis = (first.basis[:, None, of_first] * second.basis[None, :, of_second]).reshape(-1, len(kept))
    spectrum = products[of_first, of_second]
    coefficients = np.zeros((len(kept), first.coefficients.shape[1]))
    positions, shape = first.positions + second.positions, first.shape + second.shape
    return Term(positions, shape, "pair", basis, spectrum, spectrum, coefficients)


def monotone_term(free: Term, n_ordered: int, direction: int, counts: np.ndarray) -> Term:
    """The fitted table `free` of two classes, whose first `n_ordered` bins now go only in `direction`."""
    n_steps, size = n_ordered - 1, len(counts)
    if n_steps == 0:
        return free
    steps = direction * np.diff(free.points[: n_steps + 1, 0])
    # Basis function j is a step between the bins j and j + 1, centered over the rows.
    basis = direction * np.tri(size, size - 1, -1)
    variances = np.full(size - 1, _STEP_INFLATION * np.mean(steps**2) + _LEAST_STEP_VARIANCE)
    weights = (counts + LEAST_ROWS)[: n_steps + 1]
    basis -= np.average(basis[: n_steps + 1], axis=0, weights=weights)
    coefficients = np.zeros((len(variances), 1))
    coefficients[:n_steps, 0] = np.maximum(steps, 0)
    # Each special code, and the missing bin, has a function of its own.
    basis[n_ordered:], basis[:, n_steps:], variances[n_steps:] = 0.0, 0.0, 1.0
    basis[n_ordered:, n_steps:] = np.eye(size - n_ordered)
    return replace(
        free, basis=basis, spectrum=variances, variances=variances, coefficients=coefficients, n_rising=n_steps
    )


def _links(size: int, n_linked: int) -> np.ndarray:
    """(size, size): the precision of the difference between the points of two bins."""
    links = np.full((size, size), 1 / size)
    links[:n_linked, :n_linked] = n_linked * (np.eye(n_linked, k=1) + np.eye(n_linked, k=-1))
    return links


def _covariance(links: np.ndarray) -> np.ndarray:
    """The prior covariance of the states' points, but for a constant."""
    laplacian = np.diag(links.sum(axis=1)) - links
    return np.linalg.inv(laplacian + 1 / len(links))


def _eigenvectors(covariance: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The basis functions, with the most variance first, and their variances. Each has a mean of zero over the rows."""
    roots = np.sqrt(counts / counts.sum())
    # An orthonormal basis that leaves the constant function out, however small the other variances are.
    others = np.linalg.qr(roots[:, None], mode="complete")[0][:, 1:]
    variances, vectors = np.linalg.eigh(others.T @ (covariance * np.outer(roots, roots)) @ others)
    return others @ vectors[:, ::-1] / roots[:, None], np.maximum(variances[::-1], np.finfo(float).eps)


@dataclass(frozen=True, eq=False)
class AdditiveModel:
    """A scorecard while it is fitted: the `intercept` (width,), and the tables."""

    intercept: np.ndarray
    terms: tuple[Term, ...]


class Regression:
    """Fits terms to a sample. Its design matrix has a one for each row's cell in each of the terms."""

    def __init__(self, sample: Batch, terms: Sequence[Term]) -> None:
        self._labels, self._weights = sample.labels, sample.weights
        self._edges = np.cumsum([0, *(np.prod(term.shape) for term in terms)])
        cells = np.empty((len(sample), len(terms)), dtype=np.int32)
        for index, term in enumerate(terms):
            cells[:, index] = term.cells(sample.encoded.codes) + self._edges[index]
        starts = np.arange(0, cells.size + 1, len(terms), dtype=np.int32)
        self._design = csr_array((np.ones(cells.size), cells.ravel(), starts), (len(sample), self._edges[-1]))

    def derivatives(self, model: AdditiveModel) -> np.ndarray:
        """(n_rows, 2 * width): each row's residuals, and then its curvatures."""
        scores = self._design @ np.vstack([term.points for term in model.terms]) + model.intercept
        return derivatives(scores, self._labels, self._weights)

    def learn(self, model: AdditiveModel, n_rounds: int) -> AdditiveModel:
        """Fit the points and their prior variances in turn."""
        for _ in range(n_rounds):
            model = self.solve(model, _STEPS_IN_A_ROUND)
            model = replace(model, terms=_with_new_variances(model.terms, self._curvatures(model)[1:]))
        return self.solve(model, _STEPS_IN_A_ROUND)

    def solve(self, model: AdditiveModel, n_steps: int) -> AdditiveModel:
        """The most probable points under the terms' variances, by L-BFGS from the model's own."""
        terms, width = model.terms, len(model.intercept)
        variances = np.concatenate([[_INTERCEPT_VARIANCE], *(term.variances for term in terms)])[:, None]
        starts = np.cumsum([1, *(len(term.variances) for term in terms)])[:-1]
        # In units of its posterior standard deviation, every coefficient has a curvature near one.
        units = 1 / np.sqrt(np.vstack(self._curvatures(model)) + 1 / variances)

        def objective(scaled: np.ndarray) -> tuple[float, np.ndarray]:
            coefficients = scaled.reshape(-1, width) * units
            intercept, *of_terms = np.split(coefficients, starts)
            points = np.vstack([term.expand(own) for term, own in zip(terms, of_terms, strict=True)])
            scores = self._design @ points + intercept
            residuals = derivatives(scores, self._labels, self._weights)[:, :width]
            projected = map(Term.project, terms, self._cell_sums(residuals))
            gradient = coefficients / variances - np.vstack([residuals.sum(axis=0), *projected])
            loss = log_loss(scores, self._labels, self._weights) + (coefficients**2 / variances).sum() / 2
            return loss, (gradient * units).ravel()

        lowest = np.full(units.shape, -np.inf)
        for start, term in zip(starts, terms, strict=True):
            lowest[start : start + term.n_rising] = 0.0
        bounds = Bounds(lowest.ravel(), np.inf) if any(term.n_rising for term in terms) else None
        first = np.vstack([model.intercept, *(term.coefficients for term in terms)]) / units
        options = {"maxiter": n_steps, "gtol": _TOLERANCE, "ftol": 0.0}
        found = minimize(objective, first.ravel(), jac=True, method="L-BFGS-B", bounds=bounds, options=options)
        intercept, *of_terms = np.split(found.x.reshape(-1, width) * units, starts)
        fitted = (replace(term, coefficients=own) for term, own in zip(terms, of_terms, strict=True))
        return AdditiveModel(intercept[0], tuple(fitted))

    def cell_curvatures(self, model: AdditiveModel) -> list[np.ndarray]:
        """For each term, (n_cells, width)."""
        return self._cell_sums(self.derivatives(model)[:, len(model.intercept) :])

    def _curvatures(self, model: AdditiveModel) -> list[np.ndarray]:
        """The diagonal of the log loss's Hessian: for the intercept, and then for each term's coefficients."""
        of_cells = self.cell_curvatures(model)
        return [of_cells[0].sum(axis=0), *map(Term.project_curvatures, model.terms, of_cells)]

    def _cell_sums(self, values: np.ndarray) -> list[np.ndarray]:
        return np.split(self._design.T @ values, self._edges[1:-1])


def _with_new_variances(terms: Sequence[Term], curvatures: Sequence[np.ndarray]) -> tuple[Term, ...]:
    """MacKay's update: a band's scale is its sum of squares over the number of coefficients that the rows decide.

    A coefficient of variance v and curvature h counts as h v / (1 + h v) of one. Each log scale is then shrunk toward
    the mean of that band's in all terms of the same kind.
    """
    estimates = []
    pooled: defaultdict[str, np.ndarray] = defaultdict(lambda: np.zeros((2, _N_BANDS)))
    for term, curvature in zip(terms, curvatures, strict=True):
        signal = curvature * term.variances[:, None]
        n_decided = np.bincount(term.bands, (signal / (1 + signal)).sum(axis=1), _N_BANDS) + _TINY
        squares = np.bincount(term.bands, (term.coefficients**2).sum(axis=1) / term.spectrum, _N_BANDS)
        log_scales = np.log(squares / n_decided + _TINY)
        # Coefficients that are large for their variance count for more, or many weak tables would drown a strong one.
        surprise = np.bincount(term.bands, (term.coefficients**2).sum(axis=1) / term.variances, _N_BANDS)
        estimates.append((np.maximum(n_decided, surprise / _CHANCE_SURPRISE), log_scales))
        if not term.is_settled:
            pooled[term.kind] += (n_decided * log_scales, n_decided)
    updated = []
    for term, (weights, log_scales) in zip(terms, estimates, strict=True):
        if term.is_settled:
            updated.append(term)
            continue
        total, count = pooled[term.kind]
        scales = np.exp((weights * log_scales + _POOLING * total / count) / (weights + _POOLING))
        updated.append(replace(term, variances=term.spectrum * scales[term.bands]))
    return tuple(updated)
