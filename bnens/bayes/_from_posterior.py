"""The way back: from the draws of any posterior to a classifier."""

from collections.abc import Sequence
from typing import Any, cast

from bnens._core.counts.counts import origin_of
from bnens._core.families.posteriors import Draws
from bnens._core.networks.public import Network
from bnens._core.nodes.stored_draws import fault_of
from bnens._estimators.access import Model, decision_rule, fitted_network_model, install, only_network, without_rule
from bnens._estimators.augmented import ANBClassifier
from bnens._estimators.base import TableClassifier
from bnens._estimators.decision import DecisionClassifier
from bnens._estimators.sampled import PosteriorClassifier, posterior_classifier
from bnens.bayes._group_names import GroupNames, has_groups
from bnens.bayes._matching import matched, posterior_dataset
from bnens.bayes._names import ModelNames
from bnens.exceptions import ParameterError


def from_posterior(model: Model, posterior: Any) -> PosteriorClassifier | DecisionClassifier:
    """Make a fitted classifier that predicts with the draws of a posterior.

    This is the way back from PyMC, after NUTS or after you have changed the model. The classifier gives the posterior
    predictive of the class: each network's joint p(features, class) is averaged over the draws, and then normalized.
    The networks are combined as in `model`.

    Parameters
    ----------
    model : fitted network model, or Network
        The one that was given to `sample_posterior` or `to_pymc`. It is not changed.
    posterior : InferenceData, DataTree, xarray.Dataset, or path of a netCDF file
        It must have the variables that `to_pymc` names, and may have others. Dimensions and labels are matched by
        name, in any order. If it was sampled with `groups`, the classifier reads that column too.

    Returns
    -------
    PosteriorClassifier or DecisionClassifier
        It can be saved, explained and drawn, and `predict_interval` and `predict_draws` use its draws. For a
        `DecisionClassifier` it is the ``estimator_`` of a new one, which has the same rule.

    See Also
    --------
    sample_posterior : Draws a posterior.
    to_pymc : Gives a model to change and to sample yourself.

    Examples
    --------
    >>> import pandas as pd
    >>> import bnens
    >>> X = pd.DataFrame({"fever": ["yes"] * 3 + ["no"] * 5, "cough": ["dry", "dry", "wet", "wet"] * 2})
    >>> y = pd.Series(["flu"] * 3 + ["cold"] * 5, name="illness")
    >>> model = bnens.NaiveBayesClassifier().fit(X, y)
    >>> posterior = bnens.bayes.sample_posterior(model, random_state=0)
    >>> classifier = bnens.bayes.from_posterior(model, posterior)
    >>> classifier.predict(X[2:4]).tolist()
    ['flu', 'cold']
    """
    rule = decision_rule(model)
    if rule is not None:
        return DecisionClassifier.from_fitted(from_posterior(without_rule(model), posterior), **rule.as_arguments())
    fitted = fitted_network_model(model)
    learned_from_unlabeled = origin_of(fitted.counts) == "expected"
    if not learned_from_unlabeled:  # NUTS gives such a model a posterior, though it has none in closed form
        fitted.check_posterior()
    found = posterior_dataset(posterior)
    groups = None
    if has_groups(found):
        group_names = GroupNames.in_dataset(only_network(model), found)
        values = matched(found, group_names.dims, group_names.coords)
        draws = [group_names.population.from_dataset(values)]
        _check_values(draws)
        groups = group_names.group_draws(values)
        _check_values([groups.tables])
    else:
        names = ModelNames(fitted)
        draws = names.from_dataset(matched(found, names.dims, names.coords))
        _check_values(draws)
    if isinstance(model, Network):
        model = install(ANBClassifier(model.structure, prior=model.prior, estimate=model.estimate), fitted)
    return posterior_classifier(cast(TableClassifier, model), draws, found.sizes["chain"], groups)


def _check_values(draws: Sequence[Draws]) -> None:
    for own_draws in draws:
        fault = fault_of(own_draws)
        if fault is not None:
            raise ParameterError(f"The posterior cannot be used: {fault}. Check the model that was sampled.")
