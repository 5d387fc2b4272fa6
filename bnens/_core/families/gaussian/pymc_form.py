"""A Gaussian feature x in a posterior and in PyMC. For each class and state of its discrete parents:

x ~ Normal(intercept_x + slope_x . its Gaussian parents, variance_x)
"""

import math
from collections.abc import Hashable, Iterator, Mapping
from typing import Any

import numpy as np
from scipy import stats

from bnens._basics.labels import Label
from bnens._basics.limits import MAX_PYMC_REGRESSIONS
from bnens._core.counts.counts import split_by_states
from bnens._core.families.gaussian.posterior import Regression, RegressionPosterior
from bnens._core.families.gaussian.priors import NormalGamma
from bnens._core.families.parameters import Conditional
from bnens._core.families.pymc_form import Form, Naming


class RegressionForm(Form):
    """Its dimensions are the class and each discrete parent. The slopes also have `parent_x`, for the Gaussian ones."""

    posterior: RegressionPosterior
    parts = ("intercept", "slope", "variance", "parent", "counts", "coefficients", "noise")
    plural = "regressions of Gaussian features"
    most_in_ensemble = MAX_PYMC_REGRESSIONS

    def __init__(self, posterior: RegressionPosterior, naming: Naming) -> None:
        super().__init__(posterior, naming)
        schema = posterior.schema
        discrete, gaussian = split_by_states(schema, posterior.family[:-1])
        by_class = {naming.dims[schema.target]: schema.classes} if posterior.depends_on_class else {}
        self._axes = by_class | {naming.dims[name]: schema[name].states for name in discrete}
        self._parents = tuple(naming.dims[parent] for parent in gaussian)
        self._names = [naming.of(part) for part in ("intercept", "slope", "variance")]

    def coordinates(self) -> dict[str, tuple[Label, ...]]:
        return {self.naming.of("parent"): self._parents} if self._parents else {}

    def dimensions(self) -> dict[str, tuple[str, ...]]:
        intercept, slope, variance = self._names
        dimensions: dict[str, tuple[str, ...]] = {intercept: tuple(self._axes), variance: tuple(self._axes)}
        if self._parents:
            dimensions[slope] = (*self._axes, self.naming.of("parent"))
        return dimensions

    def named(self, conditional: Any) -> Iterator[tuple[str, Any]]:
        for name, value in zip(self._names, conditional, strict=True):
            if name in self.dimensions():
                yield name, value

    def from_named(self, values: Mapping[str, np.ndarray], n_draws: int) -> Conditional:
        intercept, slope, variance = self._names
        shape = (n_draws, *self.posterior.shape)
        slopes = values[slope].reshape(*shape, -1) if self._parents else np.empty((*shape, 0))
        return Regression(values[intercept].reshape(shape), slopes, values[variance].reshape(shape))

    def absent_parameters(self) -> list[str]:
        """An intercept has the same dimensions with Gaussian parents as without, but another meaning."""
        return [] if self._parents else [self.naming.of("slope")]

    def log_prior(self, draws: Any, concentration: np.ndarray) -> dict[str, np.ndarray]:
        """In the data's units: of the variance, of the slopes given that, and of the intercept given both."""
        prior, center, scale = self.posterior.prior, self.posterior.center, self.posterior.scale
        intercept, slope, variance = self._names
        start = self.posterior.without_rows()
        spread = np.sqrt(draws.variance / prior.strength)
        densities = {intercept: stats.norm.logpdf(draws.intercept, center[-1] - draws.slopes @ center[:-1], spread)}
        if self._parents:
            # The slopes are correlated under pooling. A root of their precision makes them independent.
            root = np.linalg.cholesky(start.prior_precision[1:, 1:])
            gaps = (draws.slopes * scale[:-1] - start.coefficients[0, 1:] * scale[-1]) @ root
            log_jacobian = np.log(root.diagonal() * scale[:-1])
            densities[slope] = stats.norm.logpdf(gaps, 0, np.sqrt(draws.variance)[..., None]) + log_jacobian
        if isinstance(prior, NormalGamma):
            shape, rate = start.inverse_gamma(prior)
            densities[variance] = stats.invgamma.logpdf(draws.variance, shape[0], scale=rate[0] * scale[-1] ** 2)
        return {name: values.reshape(len(values), -1).sum(axis=1) for name, values in densities.items()}

    def add_to_model(self, concentration: Any) -> Regression:
        """The free variables are in standardized units, where a sampler's default scales suit any column."""
        import pymc as pm
        import pytensor.tensor as pt

        posterior, prior = self.posterior, self.posterior.prior
        shape, start = posterior.coefficients.shape, posterior.without_rows()
        variance = pt.ones(shape[0])
        if isinstance(prior, NormalGamma):
            alpha, beta = (part[0] for part in start.inverse_gamma(prior))
            variance = pm.InverseGamma(self.naming.of("noise"), alpha, beta, shape=shape[0])
        name = self.naming.of("coefficients")
        if posterior.pooled.weight and self._parents:
            root = np.linalg.cholesky(np.linalg.inv(start.prior_precision))
            coefficients = pm.MvNormal(name, start.coefficients, chol=pt.sqrt(variance)[:, None, None] * root)
        else:
            coefficients = pm.Normal(name, 0, pt.sqrt(variance / prior.strength)[:, None], shape=shape)
        # A row's residual is contrast . (1, parents, x), so the sum of their squares is contrast' gram contrast.
        contrast = pt.concatenate([-coefficients, pt.ones((shape[0], 1))], axis=1)
        squares = (contrast[:, :, None] * posterior.gram * contrast[:, None, :]).sum(axis=(1, 2))
        log_scale = pt.log(2 * math.pi * variance * posterior.scale[-1] ** 2)
        pm.Potential(self.naming.of("counts"), -(posterior.weight * log_scale + squares / variance).sum() / 2)
        regression = posterior.in_units(coefficients, variance)
        for name, value in self.named(regression):
            pm.Deterministic(name, value if posterior.depends_on_class else value[0], dims=self.dimensions()[name])
        return regression

    def fingerprint(self) -> Hashable:
        posterior = self.posterior
        states = tuple(map(tuple, self._axes.values()))
        arrays = (posterior.center, posterior.scale, posterior.gram, posterior.pooled.gram)
        return posterior.family, states, repr(posterior.prior), *(array.tobytes() for array in arrays)

    def starting_point(self) -> dict[str, np.ndarray]:
        point = {self.naming.of("coefficients"): self.posterior.coefficients}
        if isinstance(self.posterior.prior, NormalGamma):
            point[self.naming.of("noise")] = self.posterior.variance("mean")
        return point

    def log_factors(self, conditional: Any, values: np.ndarray) -> Any:
        import pytensor.tensor as pt

        contexts, numbers = self.posterior.split_cells(values)
        mean, variance = conditional.intercept.ravel()[contexts], conditional.variance.ravel()[contexts]
        for position, parent in enumerate(numbers[:-1]):
            mean = mean + conditional.slopes[..., position].ravel()[contexts] * parent[:, None]
        squares = (numbers[-1][:, None] - mean) ** 2 / variance
        return -(squares + pt.log(2 * math.pi * variance)) / 2
