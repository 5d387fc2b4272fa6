"""Sampling a network with NUTS."""

import sys
import warnings
from dataclasses import replace
from typing import Any, cast

import numpy as np

from bnens._core.data.encoding import Batch
from bnens._core.families.dirichlet import DirichletPosterior
from bnens._core.networks.network import FittedNetwork
from bnens._core.nodes.model import FittedModel
from bnens.bayes._compat import dataset
from bnens.bayes._draws import draw
from bnens.bayes._ensemble_model import build_ensemble_model
from bnens.bayes._model import CONCENTRATION_SPREAD, build_model, starting_point
from bnens.bayes._names import Names
from bnens.exceptions import ParameterError, SamplingWarning

_WORST_R_HAT = 1.05


def run_nuts(
    network: FittedNetwork,
    start: FittedNetwork,
    unlabeled: Batch | None,
    hierarchical: bool,
    random: np.random.Generator,
    options: dict[str, Any],
) -> tuple[Any, Any]:
    """The posterior and the sampler's statistics, as Datasets. Chains begin at `start`'s estimates."""
    posteriors = network.posteriors()
    names = Names(posteriors)
    tables = feature_tables(network)
    if hierarchical and not tables:
        raise ParameterError(
            "hierarchical=True learns the concentration of discrete tables, and this network has none."
        )
    if hierarchical and unlabeled is None:
        sampled, statistics = sample_model(_collapsed_model(list(tables.values())), {}, random, options)
        factor = sampled["concentration"].to_numpy().ravel()
        posteriors |= {name: with_concentrations(table, factor) for name, table in tables.items()}
        posterior = names.to_dataset(draw(posteriors, len(factor), random), sampled.sizes["chain"])
        return posterior.assign(concentration=sampled["concentration"]), statistics
    model = build_model(network, unlabeled, hierarchical)
    sampled, statistics = sample_model(model, starting_point(start), random, options)
    kept = [*names.dims, "concentration"] if hierarchical else list(names.dims)
    return sampled[kept], statistics


def run_ensemble_nuts(fitted: FittedModel, random: np.random.Generator, options: dict[str, Any]) -> tuple[Any, Any]:
    """As `run_nuts`. The posterior has the model's free variables too."""
    model, start = build_ensemble_model(fitted)
    return sample_model(model, start, random, options)


def feature_tables(network: FittedNetwork) -> dict[str, DirichletPosterior]:
    """The posteriors to which a learned concentration applies."""
    posteriors = network.posteriors()
    discrete = (name for name in network.structure.features if network.schema[name].is_discrete)
    return {name: cast(DirichletPosterior, posteriors[name]) for name in discrete}


def with_concentrations(table: DirichletPosterior, factors: np.ndarray) -> DirichletPosterior:
    """For one draw under each of the `factors` on its pseudo-counts."""
    return replace(table, alpha=np.multiply.outer(factors, table.alpha))


def _collapsed_model(tables: list[DirichletPosterior]) -> Any:
    """The concentration alone, with the tables integrated out, which mixes far better than all of them together."""
    import pymc as pm
    import pytensor.tensor as pt

    def rising(alpha: list[np.ndarray], counts: list[np.ndarray]) -> Any:
        prior, seen = (np.concatenate([part.ravel() for part in parts]) for parts in (alpha, counts))
        prior, seen = factor * prior[seen > 0], seen[seen > 0]
        return (pt.gammaln(prior + seen) - pt.gammaln(prior)).sum()

    with pm.Model() as model:
        factor = pm.LogNormal("concentration", 0, CONCENTRATION_SPREAD)
        cells = rising([table.alpha for table in tables], [table.counts for table in tables])
        rows = rising([table.alpha.sum(axis=-1) for table in tables], [table.counts.sum(axis=-1) for table in tables])
        pm.Potential("counts", cells - rows)
    return model


def sample_model(
    model: Any, start: dict[str, np.ndarray], random: np.random.Generator, options: dict[str, Any]
) -> tuple[Any, Any]:
    import pymc as pm

    defaults = {
        "initvals": start or None,
        "init": "adapt_diag",  # no jitter, so that the chains do begin at the start
        "nuts_sampler": "pymc",
        "cores": 1,
        "random_seed": int(random.integers(2**31)),
        "progressbar": sys.stdout.isatty(),
        "compute_convergence_checks": False,
    }
    trace = pm.sample(model=model, **(defaults | options))
    posterior, statistics = dataset(trace, "posterior"), dataset(trace, "sample_stats")
    warn_of_trouble(posterior[[variable.name for variable in model.free_RVs]], statistics)
    return posterior, statistics.drop_vars("warning", errors="ignore")


def warn_of_trouble(posterior: Any, statistics: Any) -> None:
    import arviz

    if diverged := int(statistics["diverging"].sum()):
        warnings.warn(
            f"{diverged} draws diverged, so the rest may be biased. Pass target_accept=0.99, or use a stronger prior.",
            SamplingWarning,
            stacklevel=5,
        )
    if posterior.sizes["chain"] > 1 and posterior.sizes["draw"] > 3:
        r_hat, name = max((float(values.max()), name) for name, values in arviz.rhat(posterior).data_vars.items())
        if not r_hat <= _WORST_R_HAT:
            warnings.warn(
                f"The chains disagree on {name} (R-hat {r_hat:.2f}), so do not rely on these draws. Raise tune and "
                "draws. With unlabeled rows the classes may have swapped: label more rows, or lower unlabeled_weight.",
                SamplingWarning,
                stacklevel=5,
            )
