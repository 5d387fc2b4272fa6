"""The groups of an ensemble's posterior.

An ensemble gives a probability to the class only, and its shared draws have no joint density. So unlike one network's
posterior it has no simulated features, no `log_likelihood` and no `log_prior`.
"""

import warnings
from typing import Any

import numpy as np

from bnens._basics.arguments import ColumnLike, TableLike
from bnens._core.nodes.model import FittedModel
from bnens.bayes._conditional import conditional_groups
from bnens.bayes._ensemble_model import check_ensemble
from bnens.bayes._names import ModelNames
from bnens.bayes._nuts import run_ensemble_nuts
from bnens.bayes._shared import draw_priors_together, draw_together
from bnens.bayes._sizes import check_ensemble_size
from bnens.bayes._training import has_unlabeled_rows, row_positions, training_rows
from bnens.exceptions import ParameterError, SamplingWarning


def ensemble_groups(
    fitted: FittedModel,
    X: TableLike,
    y: ColumnLike,
    sample_weight: ColumnLike,
    *,
    method: str,
    predictive: str | None,
    hierarchical: bool,
    draws: int,
    chains: int,
    random: np.random.Generator,
    nuts_options: dict[str, Any],
) -> dict[str, Any]:
    """Datasets by the name of their group. The arguments are those of `sample_posterior`."""
    check_ensemble(fitted, has_unlabeled_rows(fitted.schema, X, y, sample_weight), hierarchical)
    if predictive == "joint":
        raise ParameterError(
            "An ensemble has no joint distribution from which to simulate whole rows. Use `predictive='conditional'`, "
            "or give one `network` of its networks_."
        )
    if X is None and method == "exact":
        raise ParameterError(
            "The networks of an ensemble learned from the same rows, so its exact draws need those rows. Pass `X` and "
            "`y`, or one of its networks, such as model.networks_[0]."
        )
    networks = fitted.networks
    train = None if X is None else training_rows(fitted, X, y, sample_weight)
    check_ensemble_size(networks, len(train.batch) if train and predictive else 0, draws, chains)
    names = ModelNames(fitted)
    if train and method == "exact":
        groups = {"posterior": names.to_dataset(draw_together(networks, train, draws * chains, random), chains)}
    else:
        posterior, statistics = run_ensemble_nuts(fitted, random, {"draws": draws, "chains": chains, **nuts_options})
        groups = {"posterior": posterior[list(names.dims)], "sample_stats": statistics}
        warnings.warn(
            "NUTS draws an ensemble's different tables independently, so an average over its networks varies too "
            "little. For that, use `method='exact'`.",
            SamplingWarning,
            stacklevel=3,
        )
    if train and predictive:
        prior = draw_priors_together(networks, train, draws, random)
        groups["prior"] = names.to_dataset(prior, 1)
        target, positions = names.of[fitted.schema.target], row_positions(train.batch, sample_weight)
        drawn = names.from_dataset(groups["posterior"])
        groups |= conditional_groups(fitted, target, train.batch, positions, prior, drawn, chains, random)
    return groups
