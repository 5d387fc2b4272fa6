"""A model's posterior as an ArviZ object."""

from typing import Any

import numpy as np
from scipy import stats
from scipy.special import logsumexp

from bnens._basics.arguments import ColumnLike, Seed, TableLike, check_choice, check_integer
from bnens._basics.hooks import track
from bnens._basics.limits import MAX_POSTERIOR_BYTES
from bnens._core.data.encoding import Batch
from bnens._core.families.posteriors import Draws
from bnens._core.networks.network import FittedNetwork
from bnens._core.nodes.model import FittedModel
from bnens._estimators.access import Model, fitted_network_model, only_network
from bnens.bayes._compat import inference_data
from bnens.bayes._conditional import conditional_groups
from bnens.bayes._docstrings import shared
from bnens.bayes._draws import count_parameters, draw, generator, in_runs, priors_of, split_draws
from bnens.bayes._ensemble_posterior import ensemble_groups
from bnens.bayes._group_sampling import sample_groups
from bnens.bayes._groups import check_group_options, count_groups
from bnens.bayes._model import CONCENTRATION_SPREAD, split_evidence
from bnens.bayes._names import Names, by_chain
from bnens.bayes._nuts import feature_tables, run_nuts, with_concentrations
from bnens.bayes._simulation import observed_cells, simulate
from bnens.bayes._training import row_positions
from bnens.exceptions import ParameterError


@shared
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
    predictive: str | None = "auto",
    random_state: Seed = None,
    **nuts_options: Any,
) -> Any:
    """Draw a model's parameters from their posterior, for ArviZ to summarize, check and plot.

    The priors are conjugate, so by default the draws are exact and independent. What has no closed form needs
    `method="nuts"`: unlabeled rows, `hierarchical` and `groups`. That first compiles a PyMC model, which can take a
    minute or two.

    A discrete variable x has the table `p_x`, and a Gaussian one `intercept_x`, `slope_x` and `variance_x`.
    In an ensemble a name starts with its member and its network, as `member_3_network_0_p_x` does. Either part is left
    out where there is only one. The networks' exact draws move together, as they learned from the same rows.

    Parameters
    ----------
    model : fitted model of counted networks, or Network
        It may be one of an ensemble's ``networks_``.
    X : table of shape (n_rows, n_features), default=None
        The training rows, which an ensemble's exact draws need; for one network any rows, or none. Labeled rows do not
        change one network's posterior, which the model's counts decide. Unlabeled ones do, by NUTS.
    y : array-like of shape (n_rows,), default=None
        Their labels, missing where a row has none.
    method : {"exact", "nuts"}, default="exact"
        Draws from the closed form, or PyMC's No-U-Turn sampler. Both give the variables that `to_pymc` names.
    draws : int, default=1000
        The number of draws in each chain.
    chains : int, default=4
        The number of chains.
    hierarchical : bool, default=False
        Whether to learn the tables' `concentration` too, by NUTS. It is for one network. See `to_pymc`.
    groups : str, default=None
        A column of X, such as a site, whose levels get partly pooled tables of their own, by NUTS. The result then has
        only `posterior`, `sample_stats` and `log_likelihood`. See `to_pymc`.
    sample_weight : array-like of shape (n_rows,), default=None
        The weights with which the model was fitted. A row's log likelihood is multiplied by its weight as evidence.
    predictive : {"auto", "joint", "conditional", None}, default="auto"
        What the predictive groups simulate. "joint" simulates whole rows, and "conditional" the class given each
        labeled row's own features, which is what separation and calibration plots need. "auto" is "joint" for one
        network and "conditional" for an ensemble. None leaves out every group that the rows would add.
    $random_state
    **nuts_options : dict
        Passed on to `pymc.sample`, such as `tune` or `target_accept`.

    Returns
    -------
    arviz.InferenceData or xarray.DataTree
        The latter from ArviZ 1 on. It has the group `posterior`, and after NUTS `sample_stats`. Given rows add
        `observed_data`, `prior`, `prior_predictive` and `posterior_predictive`. There a discrete cell is its state's
        number, and a missing one the next number. With rows, one network also gets `log_prior` and `log_likelihood`,
        which is log p(x, y), one term a row.

    Warns
    -----
    SamplingWarning
        If NUTS diverges, or an R-hat is above 1.05.

    See Also
    --------
    check : Posterior predictive checks that say what to change.
    predict_interval : The uncertainty of predictions.
    from_posterior : A classifier that predicts with the draws.

    References
    ----------
    Hoffman and Gelman (2014). The No-U-Turn sampler: adaptively setting path lengths in Hamiltonian Monte Carlo.
    Journal of Machine Learning Research 15.

    Examples
    --------
    Five colds and three cases of flu, with a pseudo-count of one each, give the classes a Dirichlet(6, 4) posterior.

    >>> import pandas as pd
    >>> import bnens
    >>> X = pd.DataFrame({"fever": ["yes"] * 3 + ["no"] * 5, "cough": ["dry", "dry", "wet", "wet"] * 2})
    >>> y = pd.Series(["flu"] * 3 + ["cold"] * 5, name="illness")
    >>> model = bnens.NaiveBayesClassifier().fit(X, y)
    >>> result = bnens.bayes.sample_posterior(model, random_state=0)
    >>> sorted(result.posterior.data_vars)
    ['p_cough', 'p_fever', 'p_illness']
    >>> shares = result.posterior["p_illness"]
    >>> shares.shape
    (4, 1000, 2)
    >>> shares.mean(["chain", "draw"]).to_numpy().round(1).tolist()
    [0.6, 0.4]
    """
    check_choice("method", method, ("exact", "nuts"))
    draws, chains = check_integer("draws", draws, 1), check_integer("chains", chains, 1)
    _check_predictive(predictive, X)
    if groups is not None:
        is_weighted = sample_weight is not None
        check_group_options(
            method, hierarchical=hierarchical, sample_weight=is_weighted, predictive=predictive != "auto"
        )
        rows = count_groups(model, X, y, groups, draws * chains)
        return sample_groups(rows, generator(random_state), {"draws": draws, "chains": chains, **nuts_options})
    fitted = fitted_network_model(model)
    if len(fitted.networks) > 1:
        if method == "exact":
            _check_exact(False, False, list(nuts_options))
        datasets = ensemble_groups(
            fitted,
            X,
            y,
            sample_weight,
            method=method,
            predictive=predictive,
            hierarchical=hierarchical,
            draws=draws,
            chains=chains,
            random=generator(random_state),
            nuts_options=nuts_options,
        )
        return inference_data(datasets)
    network, batch, unlabeled = split_evidence(model, X, y, sample_weight)
    if predictive is None:
        batch = None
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
    if batch is None:
        return inference_data(datasets)
    prior, datasets["prior"] = _draw_prior(network, names, draws, hierarchical, random)
    drawn, positions = names.from_dataset(datasets["posterior"]), row_positions(batch, sample_weight)
    batch, positions = _without_empty_rows(network, batch, positions)
    if predictive == "conditional":
        single, target = FittedModel.single(network), names.of[network.target]
        datasets |= conditional_groups(single, target, batch, positions, [prior], [drawn], chains, random)
    else:
        datasets |= _joint_groups(network, names, batch, positions, prior, drawn, chains, random)
    log_likelihood = {"joint": (("row",), _log_likelihood(network, drawn, batch))}
    datasets["log_likelihood"] = by_chain(log_likelihood, chains, {"row": positions})
    datasets["log_prior"] = _log_prior(network, names, datasets["posterior"], drawn)
    return inference_data(datasets)


def _check_predictive(predictive: str | None, X: TableLike) -> None:
    if predictive is None:
        return
    check_choice("predictive", predictive, ("auto", "joint", "conditional"))
    if predictive == "conditional" and X is None:
        raise ParameterError("`predictive='conditional'` simulates the class of given rows. Pass `X` and `y`.")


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


def _draw_prior(
    network: FittedNetwork, names: Names, size: int, hierarchical: bool, random: np.random.Generator
) -> tuple[Draws, Any]:
    """The draws, and the same as a Dataset of one chain, which also has a learned `concentration`."""
    priors, learned = priors_of(network), {}
    if hierarchical:
        factor = random.lognormal(0, CONCENTRATION_SPREAD, size)
        learned["concentration"] = (("chain", "draw"), factor[None])
        for name, table in feature_tables(network).items():
            priors[name] = with_concentrations(table.without_rows(), factor)
    drawn = draw(priors, size, random)
    return drawn, names.to_dataset(drawn, 1).assign(learned)


def _log_prior(network: FittedNetwork, names: Names, posterior: Any, drawn: Draws) -> Any:
    """A Dataset of each parameter's log prior density at each draw of the `posterior`, which is also `drawn`."""
    chains, draws = posterior.sizes["chain"], posterior.sizes["draw"]
    fixed = factor = np.ones(chains * draws)
    posteriors, densities = network.posteriors(), {}
    if "concentration" in posterior:
        factor = posterior["concentration"].to_numpy().ravel()
        densities["concentration"] = stats.lognorm.logpdf(factor, CONCENTRATION_SPREAD)
    for name, form in names.forms.items():
        own_factor = fixed if name == network.target else factor
        runs = in_runs({name: drawn[name]}, chains * draws, posteriors[name].size)
        parts = [form.log_prior(part[name], own_factor[run]) for run, part in runs]
        densities |= {parameter: np.concatenate([part[parameter] for part in parts]) for parameter in parts[0]}
    return by_chain({parameter: ((), values) for parameter, values in densities.items()}, chains, {})


def _without_empty_rows(network: FittedNetwork, batch: Batch, positions: np.ndarray) -> tuple[Batch, np.ndarray]:
    """A row with neither a label nor a cell has a constant likelihood, which ArviZ's loo refuses."""
    seen = observed_cells(network, batch)
    has_cell = [~network.schema[name].is_unobserved(seen[name]) for name in network.structure.features]
    rows = np.flatnonzero((batch.labels >= 0) | np.any(has_cell, axis=0))
    return batch.take(rows), positions[rows]


def _joint_groups(
    network: FittedNetwork,
    names: Names,
    batch: Batch,
    positions: np.ndarray,
    prior: Draws,
    posterior: Draws,
    chains: int,
    random: np.random.Generator,
) -> dict[str, Any]:
    """`observed_data` and the two predictive groups, of whole rows."""
    import xarray

    seen, coords = observed_cells(network, batch), {"row": positions}
    observed = {names.of[name]: ("row", _signed(cells)) for name, cells in seen.items()}
    groups = {"observed_data": xarray.Dataset(observed, coords=coords)}
    for group, draws, n_chains in (("prior_predictive", prior, 1), ("posterior_predictive", posterior, chains)):
        runs = [
            simulate(network, part, batch, random) for _, part in in_runs(draws, len(draws[network.target]), len(batch))
        ]
        arrays = {names.of[name]: (("row",), np.concatenate([run.pop(name) for run in runs])) for name in seen}
        groups[group] = by_chain(arrays, n_chains, coords)
    return groups


def _signed(cells: np.ndarray) -> np.ndarray:
    return cells if cells.dtype.kind == "f" else cells.astype(np.int32)


def _log_likelihood(network: FittedNetwork, draws: Draws, batch: Batch) -> np.ndarray:
    """log p(x, y), or log p(x) without a label, times the row's weight: (n_draws, n_rows)."""
    n_draws, n_classes = np.shape(draws[network.target])
    result, unlabeled, cells = np.empty((n_draws, len(batch))), batch.labels < 0, len(batch) * n_classes
    for run, part in track(in_runs(draws, n_draws, cells), "Scoring draws", len(split_draws(n_draws, cells))):
        joint = network.log_joint_under(part, batch.encoded)
        result[run] = joint[np.arange(len(batch)), :, batch.labels].T
        result[run, unlabeled] = logsumexp(joint[unlabeled], axis=2).T
    result *= batch.weights
    return result
