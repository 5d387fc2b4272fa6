"""Fitting all the tables together: penalized logistic regression, with penalties that the evidence chooses."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import Bounds, minimize
from scipy.sparse import csr_array

from bnens._core.data.encoding import Batch
from bnens._core.learners.boosting.loss import derivatives, log_loss
from bnens._core.learners.scorecard.terms import N_BANDS, Term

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
class Card:
    """The tables, and the `intercept` (width,)."""

    intercept: np.ndarray
    terms: tuple[Term, ...]


class Regression:
    """The rows of a sample, as the cells that they fall in under some terms."""

    def __init__(self, sample: Batch, terms: Sequence[Term]) -> None:
        self._labels, self._weights = sample.labels, sample.weights
        self._edges = np.cumsum([0, *(np.prod(term.shape) for term in terms)])
        cells = np.empty((len(sample), len(terms)), dtype=np.int32)
        for index, term in enumerate(terms):
            cells[:, index] = term.cells(sample.encoded.codes) + self._edges[index]
        starts = np.arange(0, cells.size + 1, len(terms), dtype=np.int32)
        self._design = csr_array((np.ones(cells.size), cells.ravel(), starts), (len(sample), self._edges[-1]))

    def derivatives(self, card: Card) -> np.ndarray:
        """(n_rows, 2 * width): each row's residuals, and then its curvatures."""
        scores = self._design @ np.vstack([term.points for term in card.terms]) + card.intercept
        return derivatives(scores, self._labels, self._weights)

    def learn(self, card: Card, n_rounds: int) -> Card:
        """Fit the points and their prior variances in turn."""
        for _ in range(n_rounds):
            card = self.solve(card, _STEPS_IN_A_ROUND)
            card = replace(card, terms=_with_new_variances(card.terms, self._curvatures(card)[1:]))
        return self.solve(card, _STEPS_IN_A_ROUND)

    def solve(self, card: Card, n_steps: int) -> Card:
        """The most probable points under the terms' variances, by L-BFGS from the card's own."""
        terms, width = card.terms, len(card.intercept)
        variances = np.concatenate([[_INTERCEPT_VARIANCE], *(term.variances for term in terms)])[:, None]
        starts = np.cumsum([1, *(len(term.variances) for term in terms)])[:-1]
        # In units of its posterior standard deviation, every coefficient has a curvature near one.
        units = 1 / np.sqrt(np.vstack(self._curvatures(card)) + 1 / variances)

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
        first = np.vstack([card.intercept, *(term.coefficients for term in terms)]) / units
        options = {"maxiter": n_steps, "gtol": _TOLERANCE, "ftol": 0.0}
        found = minimize(objective, first.ravel(), jac=True, method="L-BFGS-B", bounds=bounds, options=options)
        intercept, *of_terms = np.split(found.x.reshape(-1, width) * units, starts)
        fitted = (replace(term, coefficients=own) for term, own in zip(terms, of_terms, strict=True))
        return Card(intercept[0], tuple(fitted))

    def cell_curvatures(self, card: Card) -> list[np.ndarray]:
        """For each term, (n_cells, width)."""
        return self._cell_sums(self.derivatives(card)[:, len(card.intercept) :])

    def _curvatures(self, card: Card) -> list[np.ndarray]:
        """The diagonal of the log loss's Hessian: for the intercept, and then for each term's coefficients."""
        of_cells = self.cell_curvatures(card)
        return [of_cells[0].sum(axis=0), *map(Term.project_curvatures, card.terms, of_cells)]

    def _cell_sums(self, values: np.ndarray) -> list[np.ndarray]:
        return np.split(self._design.T @ values, self._edges[1:-1])


def _with_new_variances(terms: Sequence[Term], curvatures: Sequence[np.ndarray]) -> tuple[Term, ...]:
    """MacKay's update: a band's variance is its sum of squares over the number of coefficients that the rows decide."""
    estimates = []
    pooled: defaultdict[str, np.ndarray] = defaultdict(lambda: np.zeros((2, N_BANDS)))
    for term, curvature in zip(terms, curvatures, strict=True):
        signal = curvature * term.variances[:, None]
        n_decided = np.bincount(term.bands, (signal / (1 + signal)).sum(axis=1), N_BANDS) + _TINY
        squares = np.bincount(term.bands, (term.coefficients**2).sum(axis=1) / term.spectrum, N_BANDS)
        log_scales = np.log(squares / n_decided + _TINY)
        # Coefficients that are large for their variance count for more, or many weak tables would drown a strong one.
        surprise = np.bincount(term.bands, (term.coefficients**2).sum(axis=1) / term.variances, N_BANDS)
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
