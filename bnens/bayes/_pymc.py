"""A model's networks as one PyMC model, and sampling it with NUTS.

Labeled rows enter through their counts, so the cost does not grow with them. Each variable's `Form` adds its own prior
and likelihood.
"""

import sys
import warnings
from collections import defaultdict
from collections.abc import Hashable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import logsumexp

from bnens._basics.limits import MAX_PYMC_VARIABLES
from bnens._core.counts.counts import lacking_states
from bnens._core.data.encoding import Batch, Encoded
from bnens._core.data.schema import family_cells, feature_cells
from bnens._core.families.categorical.posterior import DirichletPosterior
from bnens._core.families.family import Posterior
from bnens._core.families.parameters import map_arrays
from bnens._core.families.pymc_form import Form
from bnens._core.families.registry import family_of
from bnens._core.networks.network import FittedNetwork
from bnens._core.nodes.model import FittedModel
from bnens.bayes._draws import draw
from bnens.bayes._names import Names, dataset
from bnens.bayes._observations import Observations
from bnens.exceptions import DataError, ParameterError, SamplingWarning

# The log of a learned concentration is Normal(0, this): it may well be a tenth, or ten times, the prior's own.
CONCENTRATION_SPREAD = 1.5
FEWER_NETWORKS = "Fit a model with fewer members or features, or give just one `network` of its networks_."
# The copies of unlabeled rows that may be made to sum out their missing parents.
_MAX_COMPLETIONS = 200_000
_WORST_R_HAT = 1.05

# The model


def build_model(observations: Observations, hierarchical: bool) -> Any:
    """The PyMC model, which has every parameter that `Names` names."""
    fitted, network = observations.fitted, observations.network
    if network is None:
        return _stacked_model(fitted)
    import pymc as pm

    # In one network each variable has free variables of its own, on which a user can build.
    names = Names(fitted)
    (forms,) = names.forms
    with pm.Model(coords=names.coords) as model:
        concentration = pm.LogNormal("concentration", 0, CONCENTRATION_SPREAD) if hierarchical else 1.0
        conditionals = {
            name: form.add_to_model(1.0 if name == network.target else concentration) for name, form in forms.items()
        }
        if observations.unlabeled is not None:
            pm.Potential("unlabeled", _unlabeled_log_likelihood(network, forms, conditionals, observations.unlabeled))
    return model


def _stacked_model(fitted: FittedModel) -> Any:
    """Several networks with few free variables, as each takes time to compile. Named parameters are parts of those.

    A table that several networks have in common is one set of parameters. Different tables are independent, though they
    counted the same rows: the dependence that exact draws keep has no density which PyMC could be given.
    """
    _check_number(fitted, count_variables(fitted), MAX_PYMC_VARIABLES, "tables")
    names = Names(fitted)
    distinct: dict[type[Form], dict[Hashable, Form]] = defaultdict(dict)
    for form in names.all_forms:
        distinct[type(form)].setdefault(form.fingerprint(), form)
    for kind, of_kind in distinct.items():
        _check_number(fitted, len(of_kind), kind.most_in_ensemble, kind.plural)
    import pymc as pm

    with pm.Model(coords=names.coords) as model:
        conditionals: dict[Hashable, Any] = {}
        for kind, of_kind in distinct.items():
            conditionals.update(zip(of_kind, kind.add_all_to_model(list(of_kind.values())), strict=True))
        for form in names.all_forms:
            for name, value in form.named(conditionals[form.fingerprint()]):
                if name not in model.named_vars:
                    dims = names.dims[name]
                    pm.Deterministic(name, value.reshape([len(names.coords[dim]) for dim in dims]), dims=dims)
    return model


def count_variables(fitted: FittedModel) -> int:
    """The class and the features of every network."""
    return sum(1 + len(network.structure.features) for network in fitted.networks)


def _check_number(fitted: FittedModel, number: int, limit: float, things: str) -> None:
    if number > limit:
        raise ParameterError(
            f"These {len(fitted.networks):,} networks have {number:,} {things}, past the limit of {limit:,} "
            f"in a PyMC model. {FEWER_NETWORKS} Exact draws can take more."
        )


# Unlabeled rows


def _unlabeled_log_likelihood(
    network: FittedNetwork, forms: Mapping[str, Form], conditionals: Mapping[str, Any], batch: Batch
) -> Any:
    """The weighted sum of log p(x), with the class and the missing values summed out.

    It is a PyTensor expression in the `conditionals`, which are each variable's parameters as tensors.
    """
    import pytensor.tensor as pt

    encoded, source = _complete_parents(network, batch.encoded)
    context = tuple(feature_cells(network.schema, encoded, name) for name in network.structure.class_parents)
    scores = pt.zeros((len(encoded), 1)) + pt.log(conditionals[network.target])[context]
    for name in network.structure.features:
        if family_of(network.schema, name).has_single_values:
            rows, cells = family_cells(network.schema, encoded, network.structure.family(name))
        else:
            rows, cells = np.arange(len(encoded)), feature_cells(network.schema, encoded, name)
        if not rows.size:
            continue
        term = forms[name].log_factors(conditionals[name], cells)
        scores = scores + term if len(rows) == len(encoded) else pt.inc_subtensor(scores[rows], term)
    totals = pt.logsumexp(scores, axis=1)
    if len(encoded) > len(batch):
        # A row's completions are added relative to its fitted log p(x), so that none underflows.
        shift = logsumexp(_mean_log_joint(network, batch.encoded), axis=1)
        totals = shift + pt.log(pt.inc_subtensor(pt.zeros(len(batch))[source], pt.exp(totals - shift[source])))
    return (batch.weights * totals).sum()


def _mean_log_joint(network: FittedNetwork, encoded: Encoded) -> np.ndarray:
    """log p(x, class) under the posterior mean, which unlike the mode calls no row impossible."""
    means = {name: posterior.point("mean") for name, posterior in network.posteriors().items()}
    one_draw = {name: map_arrays(lambda part: part[None], mean) for name, mean in means.items()}
    return network.log_joint_under(one_draw, encoded)[:, 0]


def _complete_parents(network: FittedNetwork, encoded: Encoded) -> tuple[Encoded, np.ndarray]:
    """The rows with their missing parents filled in every possible way, and the row that each copy came from.

    Under the arc a -> b, the row (a missing, b=1) becomes (a=0, b=1) and (a=1, b=1). A missing value with no observed
    descendant stays missing, as its factor sums to one. Children come first, as a filled child needs its own parents.
    """
    schema, structure, source = network.schema, network.structure, np.arange(len(encoded))
    for name in reversed(structure.features):
        needed = np.full(len(encoded), name in structure.class_parents)  # every row is scored in each class
        for child in (child for parent, child in structure.arcs if parent == name):
            needed[family_cells(schema, encoded, [child])[0]] = True
        needed[family_cells(schema, encoded, [name])[0]] = False
        if not needed.any():
            continue
        copies = np.where(needed, schema[name].n_states, 1)
        if lacking_states(schema, [name]) or copies.sum() > len(np.unique(source)) + _MAX_COMPLETIONS:
            raise DataError(
                f"{name!r} is a parent, and is missing in unlabeled rows in a way that NUTS cannot sum out. "
                'Leave those rows out, or bin the numbers and fit with missing="category".'
            )
        rows = np.repeat(np.arange(len(encoded)), copies)
        encoded, source = encoded.take(rows), source[rows]
        feature_cells(schema, encoded, name)[needed[rows]] = np.tile(np.arange(schema[name].n_states), needed.sum())
    return encoded, source


# A learned concentration


def feature_tables(forms: Mapping[str, Form], target: str) -> dict[str, DirichletPosterior]:
    """The posteriors to which a learned concentration applies: the Dirichlet tables of one network's features."""
    return {name: form.table for name, form in forms.items() if form.table is not None and name != target}


def with_concentrations(tables: Mapping[str, DirichletPosterior], factors: np.ndarray) -> dict[str, Posterior]:
    """The tables with a first axis on their pseudo-counts, so that draw i has them multiplied by `factors[i]`."""
    return {name: replace(table, alpha=np.multiply.outer(factors, table.alpha)) for name, table in tables.items()}


def log_rising_factorials(prior: Any, counts: np.ndarray) -> Any:
    """The sum of log(Gamma(prior + count) / Gamma(prior)), as a tensor.

    With a Dirichlet table integrated out, the log likelihood of its counts is this over the table's entries, less this
    over the totals of its rows.
    """
    import pytensor.tensor as pt

    return (pt.gammaln(prior + counts) - pt.gammaln(prior)).sum()


def _collapsed_model(tables: list[DirichletPosterior]) -> Any:
    """The concentration alone, with the tables integrated out, which mixes far better than all of them together."""
    import pymc as pm

    def rising(alpha: list[np.ndarray], counts: list[np.ndarray]) -> Any:
        prior, seen = (np.concatenate([part.ravel() for part in parts]) for parts in (alpha, counts))
        return log_rising_factorials(factor * prior[seen > 0], seen[seen > 0])

    with pm.Model() as model:
        factor = pm.LogNormal("concentration", 0, CONCENTRATION_SPREAD)
        entries = rising([table.alpha for table in tables], [table.counts for table in tables])
        rows = rising([table.alpha.sum(axis=-1) for table in tables], [table.counts.sum(axis=-1) for table in tables])
        pm.Potential("counts", entries - rows)
    return model


# Sampling


def run_nuts(
    observations: Observations, names: Names, hierarchical: bool, random: np.random.Generator, options: dict[str, Any]
) -> tuple[Any, Any]:
    """The posterior and the sampler's statistics, as Datasets. `options` are those of `pymc.sample`."""
    network = observations.network
    if hierarchical and network is not None:
        tables = feature_tables(names.forms[0], network.target)
        if not tables:
            raise ParameterError(
                "hierarchical=True learns the concentration of discrete tables, and this network has none."
            )
        if observations.unlabeled is None:  # given the concentration, the rest can then be drawn exactly
            sampled, statistics = sample_model(_collapsed_model(list(tables.values())), {}, random, options)
            factors = sampled["concentration"].to_numpy().ravel()
            drawn = draw(network.posteriors() | with_concentrations(tables, factors), len(factors), random)
            posterior = names.to_dataset([drawn], sampled.sizes["chain"])
            return posterior.assign(concentration=sampled["concentration"]), statistics
    model = build_model(observations, hierarchical)
    sampled, statistics = sample_model(model, _starting_point(model, observations.start), random, options)
    if network is None:
        warnings.warn(
            "NUTS draws an ensemble's different tables independently, so an average over its networks varies too "
            "little. For that, use `method='exact'`.",
            SamplingWarning,
            stacklevel=3,
        )
    return sampled[[*names.dims, "concentration"] if hierarchical else list(names.dims)], statistics


def _starting_point(model: Any, start: FittedModel) -> dict[str, np.ndarray]:
    """The posterior means of the free variables. From elsewhere a chain can settle on swapped classes."""
    free = {variable.name for variable in model.free_RVs}
    points = (form.starting_point() for form in Names(start).all_forms)
    return {name: value for point in points for name, value in point.items() if name in free}


def sample_model(
    model: Any, start: dict[str, np.ndarray], random: np.random.Generator, options: dict[str, Any]
) -> tuple[Any, Any]:
    """As `run_nuts`, for any PyMC model. `start` has the first value of some of its free variables."""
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
