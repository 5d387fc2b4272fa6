"""`bnens posterior`: draws from a saved model's posterior, and its predictive checks."""

import warnings
from argparse import Namespace
from typing import Any

import numpy as np
import pandas as pd

from bnens import bayes
from bnens._basics.atomic import atomic_path
from bnens._estimators.access import fitted_network_model, without_rule
from bnens.bayes._names import dataset
from bnens.bayes._stored import Stored
from bnens.cli._models import chosen_network, saved_model, seed_of
from bnens.cli._output import say, show_json, show_table
from bnens.cli._tables import check_output, weighted_data
from bnens.exceptions import ParameterError

_MOST_PARAMETERS = 36
_MOST_CHECKS = 12
_SCORE = ["elpd_loo", "se", "method", "pareto_k", "n_high_k"]
# The options that say how to draw, with their defaults.
_FOR_NEW_DRAWS = {
    "network": None,
    "method": "exact",
    "draws": 1000,
    "chains": 4,
    "hierarchical": False,
    "predictive": None,
    "log_likelihood": "conditional",
}


def run(arguments: Namespace) -> None:
    check_output(arguments.output, arguments.file, *arguments.data)
    predictive = _chosen_predictive(arguments)
    model = saved_model(arguments)
    seed = seed_of(arguments)
    if (stored := Stored.of(without_rule(model))) is not None:
        _run_stored(arguments, without_rule(model), stored, seed)
        return
    if arguments.network is not None:
        model = chosen_network(model, arguments.network)
    schema = fitted_network_model(model).schema
    X, y, weights = weighted_data(arguments.data, schema, arguments, arguments.weight, unlabeled=True)
    data = bayes.sample_posterior(
        model,
        X,
        y,
        method=arguments.method,
        draws=arguments.draws,
        chains=arguments.chains,
        hierarchical=arguments.hierarchical,
        sample_weight=weights,
        predictive=predictive,
        log_likelihood=arguments.log_likelihood,
        random_state=seed,
    )
    checks = _run_checks(model, X, y, weights, seed) if y.notna().all() else None
    source = f"{arguments.chains * arguments.draws:,} {arguments.method} draws"
    _report(arguments, data, _summarize(dataset(data, "posterior")), source, checks)


def _run_stored(arguments: Namespace, model: Any, stored: Stored, seed: int) -> None:
    """A model from `bayes.from_posterior` has its draws already. They are checked, and scored."""
    for name, default in _FOR_NEW_DRAWS.items():
        if getattr(arguments, name) != default:
            flag = name.replace("_", "-")
            raise ParameterError(f"This model holds {stored.n_draws:,} draws of its own, so leave --{flag} out.")
    schema = fitted_network_model(model).schema
    X, y, weights = weighted_data(arguments.data, schema, arguments, arguments.weight, unlabeled=True)
    labeled = y.notna().to_numpy()
    rows = X[labeled], y[labeled], None if weights is None else weights[labeled]
    score = bayes.compare({"the posterior": model}, *rows).iloc[0][_SCORE].to_dict()
    data = bayes.log_likelihood(model, X, y, sample_weight=weights) if arguments.output else None
    source = f"{stored.n_draws:,} stored draws"
    _report(arguments, data, _summarize(stored.to_dataset()), source, _run_checks(model, *rows, seed), score)


def _report(
    arguments: Namespace, data: Any, summary: Any, source: str, checks: Any, score: dict[str, Any] | None = None
) -> None:
    if arguments.output:
        with atomic_path(arguments.output) as temporary:
            data.to_netcdf(str(temporary))
    if arguments.json:
        scored = {"score": score} if score else {}
        show_json({"parameters": summary, "checks": checks, **scored, "file": arguments.output})
        return
    _show_parameters(summary, source)
    if checks is not None:
        _show_checks(checks)
    if score:
        say(
            f"The leave-one-out log probability of the class, given the features, is {score['elpd_loo']:,.1f} "
            f"(standard error {score['se']:,.1f}). The highest Pareto k is {score['pareto_k']:.2f}."
        )
    if arguments.output:
        say(f"Saved the draws to {arguments.output}.")


def _chosen_predictive(arguments: Namespace) -> str | None:
    """Only a saved file has use for simulated rows."""
    if arguments.predictive == "none":
        return None
    if arguments.output:
        return arguments.predictive or "auto"
    if arguments.predictive:
        raise ParameterError("--predictive says what the saved draws hold. Give --output too, or leave it out.")
    return None


def _run_checks(model: Any, X: Any, y: Any, weights: Any, seed: int) -> Any:
    """None if `bayes.check` refuses, as for too many checks, which is no reason to lose the draws."""
    try:
        return bayes.check(model, X, y, sample_weight=weights, random_state=seed)
    except ParameterError as error:
        warnings.warn(f"The checks are left out. {error}", stacklevel=1)
        return None


def _summarize(posterior: Any) -> Any:
    """A row for each parameter: its mean, its standard deviation and its 90% interval."""
    rows = []
    for variable, array in posterior.data_vars.items():
        shape = array.shape[2:]  # after the chain and the draw
        draws = array.to_numpy().reshape(-1, *shape)
        mean = draws.mean(axis=0)
        deviation = draws.std(axis=0)
        low, high = np.quantile(draws, [0.05, 0.95], axis=0)
        coordinates = [array[dimension].to_numpy() for dimension in array.dims[2:]]
        for index in np.ndindex(shape):
            labels = [str(coordinate[i]) for coordinate, i in zip(coordinates, index, strict=True)]
            cell = ", ".join(labels).replace(r"\$", "$")  # dollar signs were escaped for matplotlib
            rows.append((variable, cell, mean[index], deviation[index], low[index], high[index]))
    return pd.DataFrame(rows, columns=["variable", "at", "mean", "sd", "low", "high"])


def _show_parameters(summary: Any, source: str) -> None:
    shown = summary[:_MOST_PARAMETERS]
    rows = []
    for variable, cell, *figures in shown.itertuples(index=False):
        rows.append([variable, cell, *(f"{figure:.3g}" for figure in figures)])
    show_table(f"Posterior, from {source}", ["parameter", "class, parents, state", "mean", "sd", "5%", "95%"], rows)
    if len(shown) < len(summary):
        say(f"These are the first {len(shown)} of {len(summary):,} parameters; --json gives them all.\n")


def _show_checks(checks: Any) -> None:
    flagged = checks[checks["flagged"]]
    if flagged.empty:
        say(f"None of the {len(checks):,} posterior predictive checks finds a misfit.")
        return
    shown = flagged[:_MOST_CHECKS]
    headers = ["check", "features", "observed", "expected", "what to do"]
    rows = [
        [row.check, ", ".join(row.features), f"{row.observed:.3f}", f"{row.expected:.3f}", row.advice]
        for row in shown.itertuples()
    ]
    if "network" in shown:
        headers.insert(0, "network")
        rows = [[str(network), *row] for network, row in zip(shown["network"], rows, strict=True)]
    title = f"{len(flagged):,} of {len(checks):,} posterior predictive checks find a misfit; the worst first"
    show_table(title, headers, rows)
