"""A network as a PyMC model. Labeled rows enter through their counts, so its cost does not grow with them."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from bnens._core.data.encoding import Batch
from bnens._core.model.network import Network
from bnens._core.parameters.dirichlet import DirichletPosterior
from bnens._core.parameters.gaussian import Regression, RegressionPosterior
from bnens._core.parameters.priors import NormalGamma
from bnens._estimators.access import encode_rows, only_network
from bnens.bayes._names import Names
from bnens.bayes._training import check_conjugate, recount
from bnens.bayes._unlabeled import unlabeled_log_likelihood
from bnens.exceptions import ParameterError

# The log of a learned concentration is Normal(0, this): it may well be a tenth, or ten times, the prior's own.
CONCENTRATION_SPREAD = 1.5


def to_pymc(model: Any, X: Any = None, y: Any = None, *, hierarchical: bool = False) -> Any:
    """One network as a `pymc.Model`, to extend or to sample.

    A discrete variable x has the table `p_x`, and a Gaussian one `intercept_x`, `slope_x` and `variance_x`.
    Dimensions and coordinates carry the column and level names.

    Parameters
    ----------
    model : a fitted model of one network, or a Network
    X, y : rows of which those without a label add log p(x) to the model; the labeled ones are in its counts
    hierarchical : learn `concentration`, a factor on the pseudo-counts of every feature's table
    """
    network, _, unlabeled = split_evidence(model, X, y)
    return build_model(network, unlabeled, hierarchical)


def split_evidence(model: Any, X: Any, y: Any, sample_weight: Any = None) -> tuple[Network, Batch | None, Batch | None]:
    """The network with counts of labeled rows only, all the rows given, and those of them without a label."""
    network = only_network(model)
    if (X is None) != (y is None):
        raise ParameterError("Give both X and y, or neither. A row's label may be missing.")
    batch = unlabeled = None
    if X is not None:
        batch = encode_rows(network.schema, X, y, sample_weight, unlabeled=True)
        if (batch.labels < 0).any():
            unlabeled = batch.take(np.flatnonzero(batch.labels < 0))
            unlabeled = replace(unlabeled, weights=unlabeled.weights * getattr(model, "unlabeled_weight", 1.0))
        if unlabeled is not None and network.counts._origin == "expected":
            network = replace(network, counts=recount(network.counts, batch.take(np.flatnonzero(batch.labels >= 0))))
    check_conjugate(network.counts)
    return network, batch, unlabeled


def build_model(network: Network, unlabeled: Batch | None, hierarchical: bool) -> Any:
    import pymc as pm

    posteriors = network._posteriors()
    names = Names(network, posteriors)
    with pm.Model(coords=names.coords) as model:
        factor = pm.LogNormal("concentration", 0, CONCENTRATION_SPREAD) if hierarchical else 1.0
        parameters = {
            name: _add_table(names, name, posterior, 1.0 if name == network.target else factor)
            if isinstance(posterior, DirichletPosterior)
            else _add_regression(names, name, posterior)
            for name, posterior in posteriors.items()
        }
        if unlabeled is not None:
            pm.Potential("unlabeled", unlabeled_log_likelihood(network, parameters, unlabeled))
    return model


def _add_table(names: Names, name: str, posterior: DirichletPosterior, factor: Any) -> Any:
    import pymc as pm
    import pytensor.tensor as pt

    own = names.of[name]
    dims, shape = names.dims[f"p_{own}"], names.shape(f"p_{own}")
    counts = posterior.counts.reshape(shape)
    if shape[-1] == 1:  # nothing to learn, and nothing that a sampler could move
        table = pm.Deterministic(f"p_{own}", pt.ones(shape), dims=dims)
    else:
        table = pm.Dirichlet(f"p_{own}", factor * posterior.alpha.reshape(shape), dims=dims)
        if np.array_equal(counts, whole := counts.astype(np.int64)):
            pm.Multinomial(f"counts_{own}", whole.sum(axis=-1), table, observed=whole, dims=dims)
        else:  # a Multinomial would truncate weighted counts
            pm.Potential(f"counts_{own}", (counts * pt.log(table)).sum())
    return table.reshape(posterior.counts.shape)


def _add_regression(names: Names, name: str, posterior: RegressionPosterior) -> Regression:
    """The free variables are in standardized units, where a sampler's default scales suit any column."""
    import pymc as pm
    import pytensor.tensor as pt

    own, prior, gram, start = names.of[name], posterior.prior, posterior.gram, posterior.coefficients
    variance = pt.ones(len(start))
    if isinstance(prior, NormalGamma):
        variance = pm.InverseGamma(f"noise_{own}", prior.shape, prior.rate, shape=len(start))
    spread = pt.sqrt(variance / prior.strength)[:, None]
    coefficients = pm.Normal(f"coefficients_{own}", 0, spread, shape=start.shape)
    contrast = pt.concatenate([-coefficients, pt.ones((len(start), 1))], axis=1)
    squares = (contrast[:, :, None] * gram * contrast[:, None, :]).sum(axis=(1, 2))
    log_scale = pt.log(2 * math.pi * variance * posterior.scale[-1] ** 2)
    pm.Potential(f"counts_{own}", -(posterior.weight * log_scale + squares / variance).sum() / 2)
    regression = posterior.in_units(coefficients, variance)
    for variable, value in names.variables(name, regression):
        pm.Deterministic(variable, value if len(start) > 1 else value[0], dims=names.dims[variable])
    return regression


def starting_point(network: Network) -> dict[str, np.ndarray]:
    """The posterior means of the free variables. From elsewhere a chain can settle on swapped classes."""
    posteriors = network._posteriors()
    names = Names(network, posteriors)
    point = {}
    for name, posterior in posteriors.items():
        own = names.of[name]
        if isinstance(posterior, RegressionPosterior):
            point[f"coefficients_{own}"] = posterior.coefficients
            if isinstance(posterior.prior, NormalGamma):
                point[f"noise_{own}"] = posterior.variance("mean")
        elif posterior.counts.shape[-1] > 1:
            point[f"p_{own}"] = posterior.point("mean").reshape(names.shape(f"p_{own}"))
    return point
