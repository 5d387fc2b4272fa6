"""A network's posterior as an ArviZ object."""

from typing import Any

import numpy as np
from scipy.special import logsumexp

from bnens._basics.arguments import check_choice, check_integer
from bnens._basics.limits import MAX_POSTERIOR_BYTES
from bnens._basics.progress import track
from bnens._basics.types import ColumnLike, Seed, TableLike
from bnens._core.data.encoding import Batch
from bnens._core.model.network import FittedNetwork
from bnens._core.parameters.posteriors import Draws
from bnens._estimators.access import Model, ensemble_of, only_network
from bnens.bayes._compat import inference_data
from bnens.bayes._draws import count_parameters, draw, generator, in_runs, split_draws
from bnens.bayes._group_sampling import sample_groups
from bnens.bayes._groups import check_group_options, count_groups
from bnens.bayes._model import CONCENTRATION_SPREAD, split_evidence
from bnens.bayes._names import ModelNames, Names, by_chain
from bnens.bayes._nuts import feature_tables, run_nuts, with_concentrations
from bnens.bayes._shared import draw_together
from bnens.bayes._simulation import observed_cells, simulate
from bnens.bayes._training import training_rows
from bnens.exceptions import ParameterError


def sample_posterior(
    model: Model,
    X: TableLike = None,
    y: ColumnLike = None,
    *,
    method: str = "exact",
    draws: int = 1000,
    chains: int = 4,
    hierarchical: bool = False,
    groups: str | None = None,
    sample_weight: ColumnLike = None,
    random_state: Seed = None,
    **nuts_options: Any,
) -> Any:
    """Draws of one network's parameters, as ArviZ's `InferenceData` or, from ArviZ 1 on, `DataTree`.

    Parameters
    ----------
    model : a fitted model of one network, or one of an ensemble's `networks_`
    X, y : usually the training rows
        They add `observed_data`, `log_likelihood` (log p(x, y), one term a row), `prior`, `prior_predictive` and
        `posterior_predictive`. There a discrete cell is its state's number, and a missing one the next number.
        Labeled rows do not change the posterior, which the model's counts decide. Unlabeled ones do, by NUTS.
    method : "exact" or "nuts"
        Both give the variables that `to_pymc` names.
    draws : in each chain
    hierarchical : also learn the tables' `concentration`, by NUTS
    groups : a column of X, such as a site, whose levels get partly pooled tables of their own, by NUTS
        The result then has only `posterior`, `sample_stats` and `log_likelihood`. See `to_pymc`.
    nuts_options : passed on to `pymc.sample`, such as `tune` or `target_accept`
    """
    check_choice("method", method, ("exact", "nuts"))
    draws, chains = check_integer("draws", draws, 1), check_integer("chains", chains, 1)
    if groups is not None:
        check_group_options(method, hierarchical=hierarchical, sample_weight=sample_weight is not None)
        rows = count_groups(model, X, y, groups, draws * chains)
        return sample_groups(rows, generator(random_state), {"draws": draws, "chains": chains, **nuts_options})
    ensemble = ensemble_of(model)
    if len(ensemble.networks) > 1:
        ensemble.check_posterior()
        train = training_rows(ensemble, X, y, sample_weight)
        drawn = draw_together(ensemble.networks, train, draws * chains, generator(random_state))
        return inference_data({"posterior": ModelNames(ensemble).to_dataset(drawn, chains)})
    network, batch, unlabeled = split_evidence(model, X, y)
    if method == "exact":
        _check_exact(unlabeled is not None, hierarchical, list(nuts_options))
    posteriors, random = network.posteriors(), generator(random_state)
    _check_size(count_parameters(posteriors), len(posteriors), 0 if batch is None else len(batch), draws, chains)
    names = Names(posteriors)
    if method == "exact":
        datasets = {"posterior": names.to_dataset(draw(posteriors, draws * chains, random), chains)}
    else:
        options = {"draws": draws, "chains": chains, **nuts_options}
        posterior, statistics = run_nuts(network, only_network(model), unlabeled, hierarchical, random, options)
        datasets = {"posterior": posterior, "sample_stats": statistics}
    if batch is not None:
        prior = _draw_prior(network, draws, hierarchical, random)
        datasets["prior"] = names.to_dataset(prior, 1)
        datasets |= _row_groups(network, names, batch, prior, names.from_dataset(datasets["posterior"]), chains, random)
    return inference_data(datasets)


def _check_exact(has_unlabeled: bool, hierarchical: bool, nuts_options: list[str]) -> None:
    if has_unlabeled:
        reason = "Unlabeled rows"
    elif hierarchical:
        reason = "hierarchical=True"
    elif nuts_options:
        reason = ", ".join(nuts_options)
    else:
        return
    raise ParameterError(f'{reason}: this needs method="nuts", as exact draws have no closed form or use for it.')


def _check_size(n_parameters: int, n_variables: int, n_rows: int, draws: int, chains: int) -> None:
    size = draws * (chains + (n_rows > 0)) * (8 * n_parameters + n_rows * 8 * (1 + n_variables))
    if size > MAX_POSTERIOR_BYTES:
        rows = f" and {n_rows:,} rows" if n_rows else ""
        raise ParameterError(
            f"{draws * chains:,} draws of {n_parameters:,} parameters{rows} would take up to {size / 1e9:,.1f} GB, "
            f"past the limit of {MAX_POSTERIOR_BYTES / 1e9:g} GB. Lower draws or chains, or give fewer rows or a "
            "smaller network."
        )


def _draw_prior(network: FittedNetwork, size: int, hierarchical: bool, random: np.random.Generator) -> Draws:
    priors = {name: posterior.without_rows() for name, posterior in network.posteriors().items()}
    if hierarchical:
        factor = random.lognormal(0, CONCENTRATION_SPREAD, size)
        for name, table in feature_tables(network).items():
            priors[name] = with_concentrations(table.without_rows(), factor)
    return draw(priors, size, random)


def _row_groups(
    network: FittedNetwork,
    names: Names,
    batch: Batch,
    prior: Draws,
    posterior: Draws,
    chains: int,
    random: np.random.Generator,
) -> dict[str, Any]:
    import xarray

    # A row with neither a label nor a cell has a constant likelihood, which ArviZ's loo refuses.
    seen = observed_cells(network, batch)
    has_cell = [~network.schema[name].is_hidden(seen[name]) for name in network.structure.features]
    rows = np.flatnonzero((batch.labels >= 0) | np.any(has_cell, axis=0))
    batch, coords = batch.take(rows), {"row": rows}
    observed = {names.of[name]: ("row", _signed(cells[rows])) for name, cells in seen.items()}
    groups = {"observed_data": xarray.Dataset(observed, coords=coords)}
    for group, draws, n_chains in (("prior_predictive", prior, 1), ("posterior_predictive", posterior, chains)):
        runs = [
            simulate(network, part, batch, random) for _, part in in_runs(draws, len(draws[network.target]), len(batch))
        ]
        arrays = {names.of[name]: (("row",), np.concatenate([run.pop(name) for run in runs])) for name in seen}
        groups[group] = by_chain(arrays, n_chains, coords)
    groups["log_likelihood"] = by_chain(
        {"joint": (("row",), _log_likelihood(network, posterior, batch))}, chains, coords
    )
    return groups


def _signed(cells: np.ndarray) -> np.ndarray:
    return cells if cells.dtype.kind == "f" else cells.astype(np.int32)


def _log_likelihood(network: FittedNetwork, draws: Draws, batch: Batch) -> np.ndarray:
    """log p(x, y), or log p(x) without a label: (n_draws, n_rows)."""
    n_draws, n_classes = np.shape(draws[network.target])
    result, unlabeled, cells = np.empty((n_draws, len(batch))), batch.labels < 0, len(batch) * n_classes
    for run, part in track(in_runs(draws, n_draws, cells), "Scoring draws", len(split_draws(n_draws, cells))):
        joint = network.log_joint_under(part, batch.encoded)
        result[run] = joint[np.arange(len(batch)), :, batch.labels].T
        result[run, unlabeled] = logsumexp(joint[unlabeled], axis=2).T
    return result
