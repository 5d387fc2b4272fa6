"""The conjugate posterior of a Gaussian feature's regression on its parents, class by class."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import gammaln

from bnens._core.counts.counts import Counts
from bnens._core.parameters.priors import GaussianPrior, KnownVariance, NormalGamma
from bnens._core.parameters.structure import Structure


class Regression(NamedTuple):
    """x ~ Normal(intercept + slopes . parents, variance), in the data's units. `slopes` has one more axis."""

    intercept: np.ndarray
    slopes: np.ndarray
    variance: np.ndarray


@dataclass(frozen=True)
class RegressionPosterior:
    """The posterior in standardized units, z = (x - center) / scale, for each class (the first axis).

    Attributes
    ----------
    center, scale : (n_parents + 1,), the parents and then the feature
    weight : (n_classes,), the rows counted
    gram : (n_classes, n_parents + 2, n_parents + 2), the sum of outer products of (1, parents, feature)
    """

    prior: GaussianPrior
    center: np.ndarray
    scale: np.ndarray
    weight: np.ndarray
    gram: np.ndarray

    @property
    def precision(self) -> np.ndarray:
        """Of the intercept and slopes, times the variance: (n_classes, n_parents + 1, n_parents + 1)."""
        return self.gram[:, :-1, :-1] + self.prior.strength * np.eye(len(self.center))

    @property
    def coefficients(self) -> np.ndarray:
        """The mean of the intercept and slopes: (n_classes, n_parents + 1)."""
        return np.linalg.solve(self.precision, self.gram[:, :-1, -1:])[..., 0]

    @property
    def misfit(self) -> np.ndarray:
        """The penalized sum of squared residuals: (n_classes,)."""
        return np.maximum(self.gram[:, -1, -1] - (self.coefficients * self.gram[:, :-1, -1]).sum(axis=1), 0)

    def inverse_gamma(self, prior: NormalGamma) -> tuple[np.ndarray, np.ndarray]:
        """The shape and the scale of the variance's posterior."""
        return prior.shape + self.weight / 2, prior.rate + self.misfit / 2

    def point(self, estimate: str) -> Regression:
        """The posterior mean, or the joint mode of the coefficients and the variance."""
        return self.in_units(self.coefficients, self.variance(estimate))

    def variance(self, estimate: str) -> np.ndarray:
        """The standardized variance of the point estimate: (n_classes,)."""
        if isinstance(self.prior, KnownVariance):
            return np.ones(len(self.weight))
        shape, rate = self.inverse_gamma(self.prior)
        return rate / (shape + self._extra_shape(estimate))

    def _extra_shape(self, estimate: str) -> float:
        return -1.0 if estimate == "mean" else 1 + len(self.center) / 2

    def log_penalty(self, estimate: str) -> float:
        """The log prior at the estimate, but for a constant. A mean is the mode under a prior of smaller shape."""
        variance = self.variance(estimate)
        total = -self.prior.strength * (self.coefficients**2).sum(axis=1) / (2 * variance)
        if isinstance(self.prior, NormalGamma):
            total -= (self.prior.shape + self._extra_shape(estimate)) * np.log(variance) + self.prior.rate / variance
        return float(total.sum())

    def standardize(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A family's `values` (n_parents + 1, n_rows) as a design (n_rows, n_parents + 1) and a response."""
        standard = (values.T - self.center) / self.scale
        return np.column_stack([np.ones(len(standard)), standard[:, :-1]]), standard[:, -1]

    def in_units(self, coefficients: np.ndarray, variance: np.ndarray) -> Regression:
        """Standardized parameters, with any leading axes, in the data's units."""
        slopes = coefficients[..., 1:] * (self.scale[-1] / self.scale[:-1])
        intercept = self.center[-1] + self.scale[-1] * coefficients[..., 0] - (slopes * self.center[:-1]).sum(-1)
        return Regression(intercept, slopes, variance * self.scale[-1] ** 2)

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


def regression_posterior(
    counts: Counts, prior: GaussianPrior, structure: Structure, feature: str
) -> RegressionPosterior:
    """A feature with no arc from the class has one posterior for all classes, and so has a constant one."""
    family = structure.family(feature)
    center, scale = np.array([_standard(counts, prior, name) for name in family]).T
    moments = counts.moments(*family)
    # Class by class, a constant would have less variance in the larger class, and so seem to be evidence for it.
    if feature in structure.classless or scale[-1] == 0:
        moments = moments.pooled()
    scale = np.where(scale > 0, scale, 1.0)
    means = np.column_stack([np.ones(len(moments.weight)), (moments.mean - center) / scale])
    gram = moments.weight[:, None, None] * means[:, :, None] * means[:, None, :]
    gram[:, 1:, 1:] += moments.scatter / np.outer(scale, scale)
    return RegressionPosterior(prior, center, scale, moments.weight, gram)


def _standard(counts: Counts, prior: GaussianPrior, name: str) -> tuple[float, float]:
    """A column's center and scale; the scale is zero for a constant column."""
    pooled = counts.moments(name).pooled()
    given = prior.center.get(name) if isinstance(prior.center, Mapping) else prior.center
    center = float(pooled.mean[0, 0]) if given is None else given
    if isinstance(prior, KnownVariance):
        return center, math.sqrt(prior.variance)
    spread = math.sqrt(pooled.scatter[0, 0, 0] / pooled.weight[0]) if pooled.weight[0] > 0 else 0.0
    return center, spread if prior.scale is None else prior.scale
