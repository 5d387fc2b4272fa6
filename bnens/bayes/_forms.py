"""Each kind of posterior as PyMC variables. The names are the same in exact draws.

A variable x has the table p_x, or intercept_x, slope_x and variance_x.
"""

import math
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
from scipy import stats
from scipy.special import gammaln

from bnens._basics.labels import Label
from bnens._basics.limits import MAX_PYMC_REGRESSIONS
from bnens._core.counts.counts import split_kinds
from bnens._core.families.dirichlet import DirichletPosterior
from bnens._core.families.gaussian import Regression, RegressionPosterior
from bnens._core.families.gaussian_priors import NormalGamma
from bnens._core.families.posteriors import Conditional, Posterior
from bnens.exceptions import ParameterError


class Naming(NamedTuple):
    """What one variable is called.

    Attributes
    ----------
    own : its name in those of its parameters
    dims : every variable's dimension
    prefix : what tells its network from the others of an ensemble
    """

    own: str
    dims: Mapping[str, str]
    prefix: str = ""

    def of(self, part: str) -> str:
        return f"{self.prefix}{part}_{self.own}"


class Form(Protocol):
    """One variable's conditional distribution. Tensors and draws have the shapes of the posterior's own arrays."""

    def coordinates(self) -> dict[str, tuple[Label, ...]]:
        """The dimensions that it brings, with their labels."""

    def dimensions(self) -> dict[str, tuple[str, ...]]:
        """Its named parameters, with their dimensions."""

    def named(self, conditional: Any) -> Iterator[tuple[str, Any]]:
        """The arrays or tensors of a conditional, under those names."""

    def from_named(self, values: Mapping[str, np.ndarray], n_draws: int) -> Conditional:
        """The inverse of `named`, for draws."""

    def add_to_model(self, concentration: Any) -> Any:
        """Add its prior and the likelihood of its counts to the current PyMC model, and return the conditional."""

    def starting_point(self) -> dict[str, np.ndarray]:
        """The posterior means of its free variables."""

    def fingerprint(self) -> Hashable:
        """Equal in the networks that have this very posterior: the same family, counts and prior."""

    @classmethod
    def add_all_to_model(cls, forms: Sequence[Any]) -> list[Any]:
        """As `add_to_model` for many forms of this kind, with as few free variables as it can."""

    def log_prior(self, draws: Any, concentration: np.ndarray) -> dict[str, np.ndarray]:
        """For each named parameter that is free, its log density (n_draws,) under each draw's `concentration`."""

    def log_factors(self, conditional: Any, cells: np.ndarray) -> Any:
        """A tensor (n_rows, n_classes or 1), for the `cells` (len(family), n_rows) of rows with the whole family."""


def _add_counts(name: str, counts: np.ndarray, table: Any, dims: tuple[str, ...] | None = None) -> None:
    """Add the likelihood of the counts under a table to the current PyMC model."""
    import pymc as pm
    import pytensor.tensor as pt

    whole = counts.astype(np.int64)
    if np.array_equal(counts, whole):
        pm.Multinomial(name, whole.sum(axis=-1), table, observed=whole, dims=dims)
    else:  # a Multinomial would truncate weighted counts
        pm.Potential(name, (counts * pt.log(table)).sum())


class TableForm:
    plural, most_in_ensemble = "tables", math.inf

    def absent_parameters(self) -> list[str]:
        return []

    def __init__(self, posterior: DirichletPosterior, naming: Naming) -> None:
        self.posterior, self._naming = posterior, naming
        self._name, self.table = naming.of("p"), posterior
        schema, family = posterior.schema, posterior.family
        by_class = {naming.dims[schema.target]: schema.classes} if posterior.depends_on_class else {}
        self._axes = by_class | {naming.dims[name]: schema[name].states for name in family}
        self._shape = tuple(len(labels) for labels in self._axes.values())

    def coordinates(self) -> dict[str, tuple[Label, ...]]:
        return self._axes

    def dimensions(self) -> dict[str, tuple[str, ...]]:
        return {self._name: tuple(self._axes)}

    def named(self, conditional: Any) -> Iterator[tuple[str, Any]]:
        yield self._name, conditional

    def from_named(self, values: Mapping[str, np.ndarray], n_draws: int) -> Conditional:
        return values[self._name].reshape(n_draws, *self.posterior.counts.shape)

    def add_to_model(self, concentration: Any) -> Any:
        import pymc as pm
        import pytensor.tensor as pt

        posterior, dims = self.posterior, tuple(self._axes)
        counts = posterior.counts.reshape(self._shape)
        if self._shape[-1] == 1:  # nothing to learn, and nothing that a sampler could move
            return pm.Deterministic(self._name, pt.ones(self._shape), dims=dims).reshape(posterior.counts.shape)
        table = pm.Dirichlet(self._name, concentration * posterior.alpha.reshape(self._shape), dims=dims)
        _add_counts(self._naming.of("counts"), counts, table, dims)
        return table.reshape(posterior.counts.shape)

    def starting_point(self) -> dict[str, np.ndarray]:
        if self._shape[-1] == 1:
            return {}
        return {self._name: self.posterior.point("mean").reshape(self._shape)}

    def fingerprint(self) -> Hashable:
        posterior = self.posterior
        states = tuple(map(tuple, self._axes.values()))
        return posterior.family, states, posterior.counts.tobytes(), posterior.alpha.tobytes()

    @classmethod
    def add_all_to_model(cls, forms: Sequence["TableForm"]) -> list[Any]:
        """All the tables over the same number of states are stacked as the rows of one Dirichlet variable."""
        import pymc as pm
        import pytensor.tensor as pt

        posteriors = [form.posterior for form in forms]
        tables = [pt.ones(posterior.counts.shape) for posterior in posteriors]  # as those of one state stay
        for n_states in sorted({posterior.counts.shape[-1] for posterior in posteriors} - {1}):
            stacked = [i for i, posterior in enumerate(posteriors) if posterior.counts.shape[-1] == n_states]
            alpha = np.concatenate([posteriors[i].alpha.reshape(-1, n_states) for i in stacked])
            counts = np.concatenate([posteriors[i].counts.reshape(-1, n_states) for i in stacked])
            stack = pm.Dirichlet(f"tables_{n_states}_states", alpha)
            _add_counts(f"counts_{n_states}_states", counts, stack)
            start = 0
            for i in stacked:
                stop = start + posteriors[i].size // n_states
                tables[i] = stack[start:stop]
                start = stop
        return tables

    def log_prior(self, draws: Any, concentration: np.ndarray) -> dict[str, np.ndarray]:
        n_states = self._shape[-1]
        if n_states == 1:
            return {}
        alpha = np.multiply.outer(concentration, self.posterior.alpha.reshape(-1, n_states))
        # Under a tiny pseudo-count a drawn probability can round to zero.
        logs = np.log(np.maximum(draws.reshape(len(draws), -1, n_states), np.finfo(float).tiny))
        normalizers = gammaln(alpha.sum(axis=2)) - gammaln(alpha).sum(axis=2)
        return {self._name: (normalizers + ((alpha - 1) * logs).sum(axis=2)).sum(axis=1)}

    def log_factors(self, conditional: Any, cells: np.ndarray) -> Any:
        import pytensor.tensor as pt

        sizes = self.posterior.counts.shape[1:]
        return pt.log(conditional).reshape((-1, math.prod(sizes))).T[np.ravel_multi_index(tuple(cells), sizes)]


class RegressionForm:
    plural, most_in_ensemble, table = "regressions of Gaussian features", MAX_PYMC_REGRESSIONS, None

    def absent_parameters(self) -> list[str]:
        return [] if self._parents else [self._names[1]]

    def __init__(self, posterior: RegressionPosterior, naming: Naming) -> None:
        self.posterior, self._naming = posterior, naming
        schema = posterior.schema
        discrete, gaussian = split_kinds(schema, posterior.family[:-1])
        by_class = {naming.dims[schema.target]: schema.classes} if posterior.depends_on_class else {}
        self._axes = by_class | {naming.dims[name]: schema[name].states for name in discrete}
        self._parents = tuple(naming.dims[parent] for parent in gaussian)
        self._names = [naming.of(part) for part in ("intercept", "slope", "variance")]

    def coordinates(self) -> dict[str, tuple[Label, ...]]:
        return {self._naming.of("parent"): self._parents} if self._parents else {}

    def dimensions(self) -> dict[str, tuple[str, ...]]:
        intercept, slope, variance = self._names
        dimensions: dict[str, tuple[str, ...]] = {intercept: tuple(self._axes), variance: tuple(self._axes)}
        if self._parents:
            dimensions[slope] = (*self._axes, self._naming.of("parent"))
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

    def add_to_model(self, concentration: Any) -> Regression:
        """The free variables are in standardized units, where a sampler's default scales suit any column."""
        import pymc as pm
        import pytensor.tensor as pt

        posterior, prior = self.posterior, self.posterior.prior
        shape = posterior.coefficients.shape
        variance = pt.ones(shape[0])
        if isinstance(prior, NormalGamma):
            variance = pm.InverseGamma(self._naming.of("noise"), prior.shape, prior.rate, shape=shape[0])
        coefficients = pm.Normal(
            self._naming.of("coefficients"), 0, pt.sqrt(variance / prior.strength)[:, None], shape=shape
        )
        contrast = pt.concatenate([-coefficients, pt.ones((shape[0], 1))], axis=1)
        squares = (contrast[:, :, None] * posterior.gram * contrast[:, None, :]).sum(axis=(1, 2))
        log_scale = pt.log(2 * math.pi * variance * posterior.scale[-1] ** 2)
        pm.Potential(self._naming.of("counts"), -(posterior.weight * log_scale + squares / variance).sum() / 2)
        regression = posterior.in_units(coefficients, variance)
        for name, value in self.named(regression):
            pm.Deterministic(name, value if posterior.depends_on_class else value[0], dims=self.dimensions()[name])
        return regression

    def starting_point(self) -> dict[str, np.ndarray]:
        point = {self._naming.of("coefficients"): self.posterior.coefficients}
        if isinstance(self.posterior.prior, NormalGamma):
            point[self._naming.of("noise")] = self.posterior.variance("mean")
        return point

    def fingerprint(self) -> Hashable:
        posterior = self.posterior
        states = tuple(map(tuple, self._axes.values()))
        arrays = (posterior.center, posterior.scale, posterior.gram)
        return posterior.family, states, repr(posterior.prior), *(array.tobytes() for array in arrays)

    @classmethod
    def add_all_to_model(cls, forms: Sequence["RegressionForm"]) -> list[Any]:
        return [form.add_to_model(1.0) for form in forms]

    def log_prior(self, draws: Any, concentration: np.ndarray) -> dict[str, np.ndarray]:
        """In the data's units: of the variance, of the slopes given that, and of the intercept given both."""
        prior, center, scale = self.posterior.prior, self.posterior.center, self.posterior.scale
        intercept, slope, variance = self._names
        spread = np.sqrt(draws.variance / prior.strength)
        densities = {intercept: stats.norm.logpdf(draws.intercept, center[-1] - draws.slopes @ center[:-1], spread)}
        if self._parents:
            densities[slope] = stats.norm.logpdf(draws.slopes, 0, spread[..., None] / scale[:-1])
        if isinstance(prior, NormalGamma):
            densities[variance] = stats.invgamma.logpdf(draws.variance, prior.shape, scale=prior.rate * scale[-1] ** 2)
        return {name: values.reshape(len(values), -1).sum(axis=1) for name, values in densities.items()}

    def log_factors(self, conditional: Any, cells: np.ndarray) -> Any:
        import pytensor.tensor as pt

        contexts, values = self.posterior.split_cells(cells)
        mean, variance = conditional.intercept.ravel()[contexts], conditional.variance.ravel()[contexts]
        for position, parent in enumerate(values[:-1]):
            mean = mean + conditional.slopes[..., position].ravel()[contexts] * parent[:, None]
        squares = (values[-1][:, None] - mean) ** 2 / variance
        return -(squares + pt.log(2 * math.pi * variance)) / 2


_FORMS: dict[str, Any] = {DirichletPosterior.kind: TableForm, RegressionPosterior.kind: RegressionForm}


def form_of(posterior: Posterior, naming: Naming) -> Form:
    if posterior.kind not in _FORMS:
        raise ParameterError(f"A posterior of the kind {posterior.kind!r} has no PyMC form.")
    return _FORMS[posterior.kind](posterior, naming)
