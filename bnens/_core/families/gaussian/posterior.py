"""The conjugate posterior of a Gaussian feature's regression on its Gaussian parents.

There is one regression for each context: a class, and a state of each discrete parent. With the design matrix A of
(1, parents) and the response z, both standardized, the posterior in a context is::

    coefficients | variance ~ Normal(inverse(precision) @ A'z, variance * inverse(precision))
    precision = A'A + strength * I
    variance ~ InverseGamma(shape + n_rows / 2, rate + misfit / 2)

`Posterior` says what the methods that all families have give.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np
from scipy import sparse
from scipy.special import gammaln

from bnens._core.counts.counts import Counts, context_shape, split_by_states, statistics_for
from bnens._core.data.encoding import Batch, Encoded
from bnens._core.data.schema import Schema, family_cells
from bnens._core.families.draws import SharedDraw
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
    """

    schema: Schema
    family: tuple[str, ...]
    shape: tuple[int, ...]
    prior: GaussianPrior
    center: np.ndarray
    scale: np.ndarray
    weight: np.ndarray
    gram: np.ndarray

    @property
    def size(self) -> int:
        return self.gram[:, 0].size

    @property
    def depends_on_class(self) -> bool:
        return self.shape[0] > 1

    @property
    def precision(self) -> np.ndarray:
        """Of the intercept and slopes, times the variance: (n_contexts, n_parents + 1, n_parents + 1)."""
        return self.gram[:, :-1, :-1] + self.prior.strength * np.eye(len(self.center))

    @property
    def coefficients(self) -> np.ndarray:
        """The mean of the intercept and slopes: (n_contexts, n_parents + 1)."""
        return np.linalg.solve(self.precision, self.gram[:, :-1, -1:])[..., 0]

    @property
    def misfit(self) -> np.ndarray:
        """The penalized sum of squared residuals: (n_contexts,)."""
        return np.maximum(self.gram[:, -1, -1] - (self.coefficients * self.gram[:, :-1, -1]).sum(axis=1), 0)

    def inverse_gamma(self, prior: NormalGamma) -> tuple[np.ndarray, np.ndarray]:
        """The shape and the scale of the variance's posterior."""
        return prior.shape + self.weight / 2, prior.rate + self.misfit / 2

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
        total = -self.prior.strength * (self.coefficients**2).sum(axis=1) / (2 * variance)
        if isinstance(self.prior, NormalGamma):
            total -= (self.prior.shape + self._extra_shape(estimate)) * np.log(variance) + self.prior.rate / variance
        return float(total.sum())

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
        total = (len(self.center) * math.log(prior.strength) - np.linalg.slogdet(self.precision)[1]) / 2
        total -= self.weight * math.log(math.sqrt(2 * math.pi) * self.scale[-1])
        if isinstance(prior, KnownVariance):
            return float((total - self.misfit / 2).sum())
        shape, rate = self.inverse_gamma(prior)
        total += prior.shape * math.log(prior.rate) - shape * np.log(rate) + gammaln(shape) - gammaln(prior.shape)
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
            total = random.standard_gamma(prior.shape, variance.shape) + sum_by_context(np.ones(len(rows)), gamma).T
            variance = self.inverse_gamma(prior)[1] / total
        score = np.stack([sum_by_context(column, normal) for column in design.T], axis=1)
        score += random.normal(0, np.sqrt(prior.strength), score.shape)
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
        """The row is taken out of its own class. The prior keeps the center and the scale that all rows gave it."""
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
        residuals = response[:, None] - np.einsum("ni,nki->nk", design, self.coefficients[contexts])
        leverage = np.einsum("ni,nkij,nj->nk", design, np.linalg.inv(self.precision)[contexts], design)
        # Taking a row out of a regression divides its residual by 1 - weight * leverage.
        kept = 1 - taken * leverage
        squares = (residuals / kept) ** 2
        widening = 1 + leverage / kept if estimate == "predictive" else 1.0
        if not isinstance(self.prior, NormalGamma):
            return _log_normal(squares, widening)
        shape, rate = self.inverse_gamma(self.prior)
        shape = shape[contexts] - taken / 2
        rate = np.maximum(rate[contexts] - taken * kept * squares / 2, self.prior.rate)
        if estimate != "predictive":
            return _log_normal(squares, rate / (shape + self._extra_shape(estimate)))
        spread = 2 * rate * widening  # the degrees of freedom times the squared scale
        constant = gammaln(shape + 0.5) - gammaln(shape) - np.log(math.pi * spread) / 2
        return constant - (shape + 0.5) * np.log1p(squares / spread)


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
    return RegressionPosterior(counts.schema, family, shape, prior, center, scale, moments.weight, gram)


def _standard(counts: Counts, prior: GaussianPrior, name: str) -> tuple[float, float]:
    """A column's center and scale; the scale is zero for a constant column."""
    pooled = counts.moments(name).pooled()
    given = prior.center.get(name) if isinstance(prior.center, Mapping) else prior.center
    center = float(pooled.mean[0, 0]) if given is None else given
    if isinstance(prior, KnownVariance):
        return center, math.sqrt(prior.variance)
    spread = math.sqrt(pooled.scatter[0, 0, 0] / pooled.weight[0]) if pooled.weight[0] > 0 else 0.0
    return center, spread if prior.scale is None else prior.scale
