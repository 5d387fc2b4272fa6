"""`bnens posterior`: draws from a saved model's posterior, and its predictive checks."""

import warnings
from argparse import Namespace
from typing import Any

import numpy as np
import pandas as pd

from bnens import bayes
from bnens._basics.atomic import atomic_path
from bnens._estimators.access import fitted_network_model
from bnens.bayes._names import dataset
from bnens.cli._models import chosen_network, saved_model, seed_of
from bnens.cli._output import say, show_json, show_table
from bnens.cli._tables import check_output, weighted_data
from bnens.exceptions import ParameterError

_MOST_PARAMETERS = 36
_MOST_CHECKS = 12


def run(arguments: Namespace) -> None:
    check_output(arguments.output, arguments.file, *arguments.data)
    predictive = _chosen_predictive(arguments)
    model = saved_model(arguments)
    seed = seed_of(arguments)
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
        random_state=seed,
    )
    summary = _summarize(data)
    checks = _run_checks(model, X, y, weights, seed) if y.notna().all() else None
    if arguments.output:
        with atomic_path(arguments.output) as temporary:
            data.to_netcdf(str(temporary))
    if arguments.json:
        show_json({"parameters": summary, "checks": checks, "file": arguments.output})
        return
    _show_parameters(summary, f"{arguments.chains * arguments.draws:,} {arguments.method} draws")
    if checks is not None:
        _show_checks(checks)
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


def _summarize(data: Any) -> Any:
    """A row for each parameter: its mean, its standard deviation and its 90% interval."""
    rows = []
    for variable, array in dataset(data, "posterior").data_vars.items():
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
