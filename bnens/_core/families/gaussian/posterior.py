"""The conjugate posterior of a Gaussian feature's regression on its Gaussian parents.

There is one regression for each context: a class, and a state of each discrete parent. With the design matrix A of
(1, parents) and the response z, both standardized, the posterior in a context is::

    coefficients | variance ~ Normal(inverse(precision) @ A'z, variance * inverse(precision))
    precision = A'A + strength * I
    variance ~ InverseGamma(shape + n_rows / 2, rate + misfit / 2)

With `pooling`, so many imagined rows of the pooled within-context covariance join the rows in A and z. They are
centered and have a zero in the place of the one, so they say nothing about the intercept.

`Posterior` says what the methods that all families have give.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np
from scipy import sparse
from scipy.special import gammaln

from bnens._core.counts.counts import Counts, context_shape, split_by_states, statistics_for
from bnens._core.data.encoding import Batch, Encoded
from bnens._core.data.schema import Schema, family_cells
from bnens._core.families.draws import SharedDraw
from bnens._core.families.gaussian.moments import Moments
from bnens._core.families.gaussian.priors import GaussianPrior, KnownVariance, NormalGamma
from bnens._core.graphs.structure import Structure

if TYPE_CHECKING:
    from bnens._core.families.priors import Prior


class Regression(NamedTuple):
    """x ~ Normal(intercept + slopes . parents, variance), in the data's units.

    Each array is (n_classes, *states of the discrete parents), and `slopes` has one more axis, for the Gaussian ones.
    """

    intercept: np.ndarray
    slopes: np.ndarray
    variance: np.ndarray


class Pooled(NamedTuple):
    """The imagined rows that every context starts from.

    Attributes
    ----------
    weight : how many they are
    gram : (n_parents + 2, n_parents + 2), the sum of outer products of their (0, parents, feature)
    share : the factor by which the real rows' scatter within their contexts enters `gram`
    """

    weight: float
    gram: np.ndarray
    share: float


@dataclass(frozen=True)
class RegressionPosterior:
    """The posterior in standardized units, z = (x - center) / scale, for each context (the first axis).

    Attributes
    ----------
    family : the parents, and then the feature
    shape : of the contexts, (n_classes or 1, *states of the discrete parents)
    center, scale : (n_parents + 1,), the Gaussian parents and then the feature
    weight : (n_contexts,), the rows counted
    gram : (n_contexts, n_parents + 2, n_parents + 2), the sum of outer products of (1, parents, feature)
    pooled : the part of the prior that `pooling` gives, which is zero without it
    """

    schema: Schema
    family: tuple[str, ...]
    shape: tuple[int, ...]
    prior: GaussianPrior
    center: np.ndarray
    scale: np.ndarray
    weight: np.ndarray
    gram: np.ndarray
    pooled: Pooled

    @property
    def size(self) -> int:
        return self.gram[:, 0].size

    @property
    def depends_on_class(self) -> bool:
        return self.shape[0] > 1

    @property
    def precision(self) -> np.ndarray:
        """Of the intercept and slopes, times the variance: (n_contexts, n_parents + 1, n_parents + 1)."""
        return self.gram[:, :-1, :-1] + self.prior_precision

    @property
    def prior_precision(self) -> np.ndarray:
        """The same before any row, which all contexts share: (n_parents + 1, n_parents + 1)."""
        return self.pooled.gram[:-1, :-1] + self.prior.strength * np.eye(len(self.center))

    @property
    def _products(self) -> np.ndarray:
        """The sums of the feature times (1, parents, feature), over real and imagined rows."""
        return self.gram[:, :, -1] + self.pooled.gram[:, -1]

    @cached_property
    def coefficients(self) -> np.ndarray:
        """The mean of the intercept and slopes: (n_contexts, n_parents + 1)."""
        return np.linalg.solve(self.precision, self._products[:, :-1, None])[..., 0]

    @property
    def misfit(self) -> np.ndarray:
        """The penalized sum of squared residuals: (n_contexts,)."""
        products = self._products
        return np.maximum(products[:, -1] - (self.coefficients * products[:, :-1]).sum(axis=1), 0)

    def inverse_gamma(self, prior: NormalGamma) -> tuple[np.ndarray, np.ndarray]:
        """The shape and the scale of the variance's posterior."""
        return prior.shape + (self.pooled.weight + self.weight) / 2, prior.rate + self.misfit / 2

    def point(self, estimate: str) -> Regression:
        """The posterior mean, or the joint mode of the coefficients and the variance."""
        return self.in_units(self.coefficients, self.variance(estimate))

    def variance(self, estimate: str) -> np.ndarray:
        """The standardized variance of the point estimate: (n_contexts,)."""
        if isinstance(self.prior, KnownVariance):
            return np.ones(len(self.weight))
        shape, rate = self.inverse_gamma(self.prior)
        return rate / (shape + self._extra_shape(estimate))

    def _extra_shape(self, estimate: str) -> float:
        """The variance is estimated as rate / (shape + this): its mean, or its mode with the coefficients."""
        return 1 + len(self.center) / 2 if estimate == "map" else -1.0

    def log_penalty(self, estimate: str) -> float:
        """The log prior at the estimate, but for a constant. A mean is the mode under a prior of smaller shape."""
        variance = self.variance(estimate)
        squares = self.prior.strength * (self.coefficients**2).sum(axis=1) + self._squares(self.pooled.gram)
        total = -squares / (2 * variance)
        if isinstance(self.prior, NormalGamma):
            shape = self.prior.shape + self.pooled.weight / 2 + self._extra_shape(estimate)
            total -= shape * np.log(variance) + self.prior.rate / variance
        return float(total.sum())

    def penalty_drift(self, later: Self, estimate: str) -> float:
        """What `log_penalty` gains, at the same estimate, when the pooled covariance becomes that of `later`."""
        if not self.pooled.weight:
            return 0.0
        return float((self._squares(self.pooled.gram - later.pooled.gram) / self.variance(estimate)).sum() / 2)

    def _squares(self, gram: np.ndarray) -> np.ndarray:
        """The sum of squared residuals of the rows with one `gram`, under each context's coefficients."""
        line = np.column_stack([-self.coefficients, np.ones(len(self.weight))])
        return ((line @ gram) * line).sum(axis=1)

    def split_cells(self, cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A family's `cells` as each row's context in each class (n_rows, n_classes or 1), and its Gaussian values."""
        is_discrete = np.array([self.schema[name].is_discrete for name in self.family])
        codes = cells[is_discrete].astype(np.intp)
        classes = np.tile(np.arange(self.shape[0]), (cells.shape[1], 1))
        return np.ravel_multi_index((classes, *codes[:, :, None]), self.shape), cells[~is_discrete]

    def standardize(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A family's Gaussian `values` (n_parents + 1, n_rows) as a design (n_rows, n_parents + 1) and a response."""
        standard = (values.T - self.center) / self.scale
        return np.column_stack([np.ones(len(standard)), standard[:, :-1]]), standard[:, -1]

    def in_units(self, coefficients: np.ndarray, variance: np.ndarray) -> Regression:
        """Standardized parameters, with any leading axes, in the data's units."""
        slopes = coefficients[..., 1:] * (self.scale[-1] / self.scale[:-1])
        intercept = self.center[-1] + self.scale[-1] * coefficients[..., 0] - (slopes * self.center[:-1]).sum(-1)
        leading = [variance.shape[axis] for axis in range(variance.ndim - 1)]
        shape = (*leading, *self.shape)
        variance = variance * self.scale[-1] ** 2
        slopes = slopes.reshape((*shape, len(self.center) - 1))
        return Regression(intercept.reshape(shape), slopes, variance.reshape(shape))

    def log_evidence(self) -> float:
        """The log marginal likelihood of the counted rows."""
        prior = self.prior
        total = (np.linalg.slogdet(self.prior_precision)[1] - np.linalg.slogdet(self.precision)[1]) / 2
        total -= self.weight * math.log(math.sqrt(2 * math.pi) * self.scale[-1])
        if isinstance(prior, KnownVariance):
            return float((total - self.misfit / 2).sum())
        shape, rate = self.inverse_gamma(prior)
        first_shape, first_rate = self.without_rows().inverse_gamma(prior)
        total += first_shape * np.log(first_rate) - shape * np.log(rate) + gammaln(shape) - gammaln(first_shape)
        return float(total.sum())

    def log_likelihood(self, conditional: Regression) -> float:
        intercept, slopes, variance = (
            part.reshape(len(self.weight), part.size // len(self.weight)) for part in conditional
        )
        # The residual, as a linear function of the standardized (1, parents, feature).
        line = np.hstack([-slopes, np.ones_like(intercept)])
        line = np.hstack([line @ self.center[:, None] - intercept, line * self.scale])
        squares = np.einsum("ki,kij,kj->k", line, self.gram, line)
        return float(-(squares / variance[:, 0] + self.weight * np.log(2 * math.pi * variance[:, 0])).sum() / 2)

    def without_rows(self) -> Self:
        return replace(self, weight=np.zeros_like(self.weight), gram=np.zeros_like(self.gram))

    def scaled(self, shares: np.ndarray) -> Self:
        return replace(self, weight=self.weight * shares, gram=self.gram * shares[:, None, None])

    def share_of(self, completed: Self) -> np.ndarray:
        """That of the direction of (1, parents, feature) which was observed least: a generalized eigenvalue."""
        # One more typical row keeps a context of almost none from deciding.
        one_row = completed.gram / (completed.weight[:, None, None] + 1) + 1e-9 * np.eye(self.gram.shape[1])
        root = np.linalg.inv(np.linalg.cholesky(completed.gram + one_row))
        return np.linalg.eigvalsh(root @ (self.gram + one_row) @ root.transpose(0, 2, 1))[:, 0].clip(0, 1)

    def moved(self, draws: Regression, completed: Self) -> Regression:
        old, new = self.point("mean"), completed.point("mean")
        intercept, slopes = draws.intercept + new.intercept - old.intercept, draws.slopes + new.slopes - old.slopes
        return Regression(intercept, slopes, draws.variance * new.variance / old.variance)

    def draw(self, size: int, random: np.random.Generator) -> Regression:
        mean = self.coefficients
        variance = np.ones((size, len(mean)))
        if isinstance(self.prior, NormalGamma):
            shape, rate = self.inverse_gamma(self.prior)
            variance = rate / random.standard_gamma(shape, variance.shape)
        root = np.linalg.cholesky(np.linalg.inv(self.precision))
        noise = np.einsum("kij,dkj->dki", root, random.standard_normal((size, *mean.shape)))
        return self.in_units(mean + np.sqrt(variance)[..., None] * noise, variance)

    def draw_shared(self, shared: SharedDraw) -> Regression:
        """Its normal and Gamma draws are sums of shared terms, one for each row."""
        normal, gamma = shared.row_noise(self.family[-1])
        prior, mean = self.prior, self.coefficients
        rows, cells = family_cells(self.schema, shared.train.encoded, self.family)
        contexts, values = self.split_cells(cells)
        design, _ = self.standardize(values)
        own = contexts[np.arange(len(rows)), shared.train.labels[rows] % self.shape[0]]

        def sum_by_context(factors: np.ndarray, noise: np.ndarray) -> np.ndarray:
            return sparse.csr_array((factors, (own, rows)), shape=(len(mean), len(noise))) @ noise

        random = shared.random("prior", self.family)
        variance = np.ones((shared.size, len(mean)))
        if isinstance(prior, NormalGamma):
            total = random.standard_gamma(prior.shape + self.pooled.weight / 2, variance.shape)
            total += sum_by_context(np.ones(len(rows)), gamma).T
            variance = self.inverse_gamma(prior)[1] / total
        score = np.stack([sum_by_context(column, normal) for column in design.T], axis=1)
        score += np.linalg.cholesky(self.prior_precision) @ random.standard_normal(score.shape)
        noise = np.linalg.solve(self.precision, score).transpose(2, 0, 1)
        return self.in_units(mean + np.sqrt(variance)[..., None] * noise, variance)

    def add_predictive(self, encoded: Encoded, scores: np.ndarray) -> None:
        """Add the log posterior predictive density to `scores` (n_rows, n_classes), in rows that have the family."""
        rows, cells = family_cells(self.schema, encoded, self.family)
        scores[rows] += self._log_densities("predictive", cells, 0.0) - math.log(self.scale[-1])

    def draw_predictive(self, cells: np.ndarray, labels: np.ndarray, random: np.random.Generator) -> np.ndarray:
        """A value for each row from the density of `add_predictive`. Of the family's `cells`, the parents' are read."""
        contexts, values = self.split_cells(cells)
        contexts = contexts[np.arange(len(labels)), labels if self.depends_on_class else 0]
        design, _ = self.standardize(values)
        mean = np.einsum("ni,ni->n", design, self.coefficients[contexts])
        variance = 1 + np.einsum("ni,nij,nj->n", design, np.linalg.inv(self.precision)[contexts], design)
        if isinstance(self.prior, NormalGamma):
            shape, rate = self.inverse_gamma(self.prior)
            variance *= rate[contexts] / random.standard_gamma(shape[contexts])
        return self.center[-1] + self.scale[-1] * random.normal(mean, np.sqrt(variance))

    def add_held_out_change(self, estimate: str, held: Batch, scores: np.ndarray) -> None:
        """The row is taken out of its own class, and out of the pooled scatter.

        The prior keeps the center, the scale and the divisor of that scatter which all rows gave it.
        """
        if not self.depends_on_class:
            return
        rows, cells = family_cells(self.schema, held.encoded, self.family)
        taken = held.weights[rows, None] * (held.labels[rows, None] == np.arange(self.shape[0]))
        scores[rows] += self._log_densities(estimate, cells, taken) - self._log_densities(estimate, cells, 0.0)

    def _log_densities(self, estimate: str, cells: np.ndarray, taken: np.ndarray | float) -> np.ndarray:
        """Of each row's standardized value in each class, (n_rows, n_classes or 1), without its weight `taken` there.

        A point estimate gives a normal density. The predictive one is Student's t, or a wider normal if the variance
        is known.
        """
        contexts, values = self.split_cells(cells)
        design, response = self.standardize(values)
        inverse = np.linalg.inv(self.precision)
        residuals = self._residuals(contexts, design, response)
        leverage = self._inner(inverse, contexts, design, design)
        lost: np.ndarray | float = 0.0  # of the misfit
        if self.pooled.weight and isinstance(taken, np.ndarray):
            # First the row's part of the imagined rows goes, from every class: Sherman and Morrison's formula.
            gaps, weight = self._pooled_part(contexts, np.column_stack([design, response]), taken)
            errors = self._residuals(contexts, gaps[:, :-1], gaps[:, -1])
            across = self._inner(inverse, contexts, design, gaps[:, :-1])
            gain = weight / (1 - weight * self._inner(inverse, contexts, gaps[:, :-1], gaps[:, :-1]))
            residuals, leverage, lost = (
                residuals + gain * across * errors,
                leverage + gain * across**2,
                gain * errors**2,
            )
        # Taking a row out of a regression divides its residual by 1 - weight * leverage.
        kept = 1 - taken * leverage
        squares = (residuals / kept) ** 2
        widening = 1 + leverage / kept if estimate == "predictive" else 1.0
        if not isinstance(self.prior, NormalGamma):
            return _log_normal(squares, widening)
        shape, rate = self.inverse_gamma(self.prior)
        shape = shape[contexts] - taken / 2
        rate = np.maximum(rate[contexts] - (lost + taken * kept * squares) / 2, self.prior.rate)
        if estimate != "predictive":
            return _log_normal(squares, rate / (shape + self._extra_shape(estimate)))
        spread = 2 * rate * widening  # the degrees of freedom times the squared scale
        constant = gammaln(shape + 0.5) - gammaln(shape) - np.log(math.pi * spread) / 2
        return constant - (shape + 0.5) * np.log1p(squares / spread)

    def _residuals(self, contexts: np.ndarray, design: np.ndarray, response: np.ndarray) -> np.ndarray:
        """Of each row, in each of its `contexts` (n_rows, n_classes or 1)."""
        if len(self.shape) == 1:
            return response[:, None] - design @ self.coefficients.T
        return response[:, None] - np.einsum("ni,nki->nk", design, self.coefficients[contexts])

    def _inner(self, inverse: np.ndarray, contexts: np.ndarray, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        """left' inverse right for each row, with the `inverse` of each of its `contexts`."""
        if len(self.shape) == 1:  # a matrix for each row and class would not fit in memory with dozens of parents
            return np.column_stack([np.einsum("ni,ni->n", left @ own, right) for own in inverse])
        return np.einsum("ni,nkij,nj->nk", left, inverse[contexts], right)

    def _pooled_part(self, contexts: np.ndarray, rows: np.ndarray, taken: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each of the `rows` of (1, parents, feature) adds weight * gap gap' to the pooled gram.

        The gaps (n_rows, n_parents + 2) are from the mean of the row's own context. The weights are (n_rows, 1).
        """
        own = contexts[np.arange(len(rows)), taken.argmax(axis=1)]
        weight, total = taken.sum(axis=1, keepdims=True), self.weight[own, None]
        has_others = total - weight > 1e-9 * total
        gaps = rows - np.divide(self.gram[own, 0], total, out=rows.copy(), where=has_others)
        factor = np.divide(total, total - weight, out=np.zeros_like(total), where=has_others)
        return gaps, self.pooled.share * weight * factor


def _log_normal(squares: np.ndarray, variance: np.ndarray | float) -> np.ndarray:
    return -(squares / variance + np.log(2 * math.pi * variance)) / 2


def regression_posterior(counts: Counts, priors: Prior, structure: Structure, feature: str) -> RegressionPosterior:
    """A feature with no arc from the class has one posterior for all classes, and so has a constant one."""
    family, prior = structure.family(feature), priors.gaussians
    _, gaussian = split_by_states(counts.schema, family)
    center, scale = np.array([_standard(counts, prior, name) for name in gaussian]).T
    moments, shape = statistics_for(counts, feature, family).moments(*family), context_shape(counts.schema, family)
    # Class by class, a constant would have less variance in the larger class, and so seem to be evidence for it.
    if feature in structure.classless or scale[-1] == 0:
        moments = moments.regrouped(shape, range(1, len(shape)))
        shape = (1, *shape[1:])
    if scale[-1] == 0:  # nor may it seem to be evidence for an unobserved parent's commonest state
        n_contexts = math.prod(shape)
        moments = moments.pooled().shared_by(n_contexts)
    scale = np.where(scale > 0, scale, 1.0)
    means = np.column_stack([np.ones(len(moments.weight)), (moments.mean - center) / scale])
    gram = moments.weight[:, None, None] * means[:, :, None] * means[:, None, :]
    gram[:, 1:, 1:] += moments.scatter / np.outer(scale, scale)
    pooled = _pooled(moments, scale, prior.pooling if isinstance(prior, NormalGamma) else 0.0)
    return RegressionPosterior(counts.schema, family, shape, prior, center, scale, moments.weight, gram, pooled)


def _pooled(moments: Moments, scale: np.ndarray, pooling: float) -> Pooled:
    """`pooling` rows with the standardized covariance within the contexts.

    That is singular unless the rows outnumber the columns. So it also counts some rows of independent columns: as many
    as there are columns if there is no other row, and almost none if there are plenty.
    """
    size = len(scale)
    gram = np.zeros((size + 1, size + 1))
    if not pooling:
        return Pooled(0.0, gram, 0.0)
    freedom = np.maximum(moments.weight - 1, 0).sum()
    independent = size**2 / (size + freedom)
    share = pooling / (freedom + independent)
    gram[1:, 1:] = share * (moments.scatter.sum(axis=0) / np.outer(scale, scale) + independent * np.eye(size))
    return Pooled(pooling, gram, share)


def _standard(counts: Counts, prior: GaussianPrior, name: str) -> tuple[float, float]:
    """A column's center and scale; the scale is zero for a constant column."""
    pooled = counts.moments(name).pooled()
    given = prior.center.get(name) if isinstance(prior.center, Mapping) else prior.center
    center = float(pooled.mean[0, 0]) if given is None else given
    if isinstance(prior, KnownVariance):
        return center, math.sqrt(prior.variance)
    spread = math.sqrt(pooled.scatter[0, 0, 0] / pooled.weight[0]) if pooled.weight[0] > 0 else 0.0
    return center, spread if prior.scale is None else prior.scale
