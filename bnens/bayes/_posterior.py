"""The two ways to a model's posterior: its draws as an ArviZ object, and the PyMC model itself."""

from typing import Any

from bnens._basics.arguments import ColumnLike, Seed, TableLike, check_choice, check_integer
from bnens._basics.limits import MAX_POSTERIOR_BYTES, MAX_POSTERIOR_VARIABLES, MAX_PREDICTIVE_SCORES
from bnens._core.nodes.model import FittedModel
from bnens._estimators.access import Model
from bnens.bayes._augmentation import augmentable_network, augmented_draws
from bnens.bayes._draws import count_parameters, draw_posteriors, generator, shared
from bnens.bayes._groups import check_group_options, count_groups, grouped_model, sample_groups
from bnens.bayes._names import Names, inference_data
from bnens.bayes._observations import Observations, check_counted, observe
from bnens.bayes._predictive import groups_of_rows
from bnens.bayes._pymc import FEWER_NETWORKS, build_model, count_variables, run_nuts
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
    log_likelihood: str = "conditional",
    random_state: Seed = None,
    **nuts_options: Any,
) -> Any:
    """Draw a model's parameters from their posterior, for ArviZ to summarize, check and plot.

    The priors are conjugate, so by default the draws are exact and independent. What has no closed form needs
    `method="nuts"`: unlabeled rows, `hierarchical` and `groups`. That first compiles a PyMC model, which can take a
    minute or two.

    A network that EM fitted, for missing values or latent variables, is drawn by data augmentation if X and y are its
    training rows. Those draws are Markov chains. Without the rows they are from a wider posterior in closed form.

    A discrete variable x has the table `p_x`, and a Gaussian one `intercept_x`, `slope_x` and `variance_x`.
    In an ensemble a name starts with its member and its network, as `member_3_network_0_p_x` does. Either part is left
    out where there is only one. The networks' exact draws move together, as they learned from the same rows.

    Parameters
    ----------
    model : fitted model of counted networks, or Network
        It may be one of an ensemble's ``networks_``.
    X : table of shape (n_rows, n_features), default=None
        The training rows, which an ensemble's exact draws need; for one network any rows, or none. Other labeled rows
        do not change one network's posterior, which the model's counts decide. Unlabeled ones do, by NUTS.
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
        The weights with which the model was fitted. A row's score is multiplied by its weight as evidence.
    predictive : {"auto", "joint", "conditional", None}, default="auto"
        What the predictive groups simulate. "joint" simulates whole rows, and "conditional" the class given each
        labeled row's own features, which is what separation and calibration plots need. "auto" is "joint" for one
        network and "conditional" for an ensemble. None leaves out every group that the rows would add.
    log_likelihood : {"conditional", "joint"}, default="conditional"
        What `arviz.loo` is to score in one network. "conditional" is log p(y | x), as in `compare`, and gives the
        variable `class_given_features`. "joint" is log p(x, y), and gives the variable `joint`.
    $random_state
    **nuts_options : dict
        Passed on to `pymc.sample`, such as `tune` or `target_accept`.

    Returns
    -------
    arviz.InferenceData or xarray.DataTree
        The latter from ArviZ 1 on. It has the group `posterior`, and after NUTS `sample_stats`. Given rows add
        `observed_data`, `prior`, `prior_predictive` and `posterior_predictive`. There a discrete cell is its state's
        number. Missing cells are left out, so a variable x that has any runs over `row_with_x`, and not over `row`.
        With rows, one network also gets `log_prior` and `log_likelihood`.

    Warns
    -----
    SamplingWarning
        If NUTS diverges, or an R-hat is above 1.05.

    See Also
    --------
    check : Posterior predictive checks that say what to change.
    predict_interval : The uncertainty of predictions.
    from_posterior : A classifier that predicts with the draws.
    log_likelihood : The same group for any posterior, that of an ensemble included.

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
    check_choice("log_likelihood", log_likelihood, ("conditional", "joint"))
    options = {"draws": draws, "chains": chains, **nuts_options}
    if groups is not None:
        is_weighted = sample_weight is not None
        check_group_options(
            method, hierarchical=hierarchical, sample_weight=is_weighted, predictive=predictive != "auto"
        )
        counted = count_groups(model, X, y, groups, draws * chains)
        return sample_groups(counted, log_likelihood, generator(random_state), options)

    observations = observe(model, X, y, sample_weight, hierarchical, checks=False)
    fitted, rows, random = observations.fitted, observations.rows, generator(random_state)
    augmentable = augmentable_network(fitted) if method == "exact" and observations.unlabeled is None else None
    train = rows.batch if augmentable and rows and fitted.counted(rows.batch) else None
    if train is None:
        fitted.check_posterior()
    if method == "exact":
        _check_exact(observations.unlabeled is not None, hierarchical, list(nuts_options))
    if observations.network is None:
        _check_ensemble(observations, method, predictive, log_likelihood)
    _check_size(fitted, len(rows.batch) if rows and predictive else 0, draws, chains)

    names = Names(fitted)
    if augmentable and train:
        datasets = {"posterior": names.to_dataset([augmented_draws(augmentable, train, draws, chains, random)], chains)}
    elif method == "exact":
        drawn = draw_posteriors(fitted.networks, rows.for_each_network(fitted) if rows else [], draws * chains, random)
        datasets = {"posterior": names.to_dataset(drawn, chains)}
    else:
        posterior, statistics = run_nuts(observations, names, hierarchical, random, options)
        datasets = {"posterior": posterior, "sample_stats": statistics}
    if rows and predictive:
        if predictive == "auto":
            predictive = "conditional" if observations.network is None else "joint"
        datasets |= groups_of_rows(
            fitted, names, rows, datasets["posterior"], predictive, log_likelihood, draws, random
        )
    return inference_data(datasets)


def to_pymc(
    model: Model,
    X: TableLike = None,
    y: ColumnLike = None,
    *,
    hierarchical: bool = False,
    groups: str | None = None,
    sample_weight: ColumnLike = None,
) -> Any:
    """Write a network or an ensemble as a PyMC model, to extend or to sample.

    A discrete variable x has the table `p_x`, and a Gaussian one `intercept_x`, `slope_x` and `variance_x`.
    Dimensions and coordinates carry the column and level names. Labeled rows enter through their counts, so the cost
    of sampling does not grow with them.

    In an ensemble those names have a prefix, as in `sample_posterior`. Networks that have a table in common share it.
    Different tables are independent, so an average over the networks varies less than it does in exact draws.

    Parameters
    ----------
    model : fitted model of counted networks, or Network
        It gives the structure, the prior and the counts.
    X : table of shape (n_rows, n_features), default=None
        Rows of which those without a label add log p(x) to one network's model. The labeled ones are in its counts.
    y : array-like of shape (n_rows,), default=None
        Their labels, missing where a row has none.
    hierarchical : bool, default=False
        Whether to learn `concentration`, a factor on the pseudo-counts of every feature's table, whose log is
        Normal(0, 1.5). It is for one network.
    groups : str, default=None
        A column of X, such as a site, whose levels get partly pooled tables of their own, `group_p_x`. X and y must
        then be the training rows of one network, which was fitted without that column.
    sample_weight : array-like of shape (n_rows,), default=None
        The weights of the rows of X. They cannot be combined with `groups`.

    Returns
    -------
    pymc.Model
        Add to it in a `with` block. Nothing is compiled until it is sampled.

    See Also
    --------
    sample_posterior : Samples this model as it is, or draws from it exactly.
    from_posterior : Predicts with the draws that you sample from it.

    Examples
    --------
    >>> import pandas as pd
    >>> import bnens
    >>> X = pd.DataFrame({"fever": ["yes"] * 3 + ["no"] * 5, "cough": ["dry", "dry", "wet", "wet"] * 2})
    >>> y = pd.Series(["flu"] * 3 + ["cold"] * 5, name="illness")
    >>> model = bnens.NaiveBayesClassifier().fit(X, y)
    >>> pymc_model = bnens.bayes.to_pymc(model)
    >>> sorted(name for name in pymc_model.named_vars if name.startswith("p_"))
    ['p_cough', 'p_fever', 'p_illness']
    """
    if groups is not None:
        check_group_options(hierarchical=hierarchical, sample_weight=sample_weight is not None)
        return grouped_model(count_groups(model, X, y, groups))
    return build_model(observe(model, X, y, sample_weight, hierarchical), hierarchical)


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


def _check_ensemble(observations: Observations, method: str, predictive: str | None, score: str) -> None:
    """Several networks have no joint distribution, and their draws are tied together by their training rows."""
    if predictive == "joint":
        raise ParameterError(
            "An ensemble has no joint distribution from which to simulate whole rows. Use `predictive='conditional'`, "
            "or give one `network` of its networks_."
        )
    if score == "joint":
        raise ParameterError(
            "An ensemble has no joint distribution, and so no joint `log_likelihood`. Give one `network` of its "
            "networks_."
        )
    if observations.rows is not None:
        check_counted(observations.fitted, observations.rows.batch)
    elif method == "exact":
        raise ParameterError(
            "The networks of an ensemble learned from the same rows, so its exact draws need those rows. Pass `X` and "
            "`y`, or one of its networks, such as model.networks_[0]."
        )


def _check_size(fitted: FittedModel, n_rows: int, draws: int, chains: int) -> None:
    """Refuse a posterior that is past a limit. `n_rows` are to be simulated, with which comes a chain of the prior."""
    n_networks, n_variables = len(fitted.networks), count_variables(fitted)
    if n_networks > 1 and n_variables > MAX_POSTERIOR_VARIABLES:
        raise ParameterError(
            f"These {n_networks:,} networks have {n_variables:,} tables, past the limit of "
            f"{MAX_POSTERIOR_VARIABLES:,} in one posterior. {FEWER_NETWORKS}"
        )
    n_draws, n_parameters = draws * (chains + (n_rows > 0)), count_parameters(fitted.networks)
    if n_networks == 1:
        bytes_of_row = 8 * (1 + n_variables)  # its log likelihood, and every variable simulated
        where, bound, fix = "", "up to ", "Lower draws or chains, or give fewer rows or a smaller network."
    else:
        bytes_of_row = 4  # its simulated class
        where, bound = f" in {n_networks:,} networks", ""
        fix = "Lower `draws` or `chains`, or fit a model with fewer members or fewer parents."
    size = n_draws * (8 * n_parameters + n_rows * bytes_of_row)
    if size > MAX_POSTERIOR_BYTES:
        rows = f" and {n_rows:,} rows" if n_rows else ""
        raise ParameterError(
            f"{draws * chains:,} draws of {n_parameters:,} parameters{where}{rows} would take {bound}{size / 1e9:,.1f} "
            f"GB, past the limit of {MAX_POSTERIOR_BYTES / 1e9:g} GB. {fix}"
        )
    n_scores = n_draws * n_rows * n_variables * len(fitted.networks[0].schema.classes)
    if n_networks > 1 and n_scores > MAX_PREDICTIVE_SCORES:
        raise ParameterError(
            f"Simulating the class of {n_rows:,} rows under {draws * chains:,} draws of {n_networks:,} networks "
            f"takes {n_scores:.1e} steps, past the limit of {MAX_PREDICTIVE_SCORES:.0e}. Lower `draws` or `chains`, or "
            "leave the simulation out with `predictive=None`."
        )
