"""A network as a PyMC model. Labeled rows enter through their counts, so its cost does not grow with them."""

from dataclasses import replace
from typing import Any

import numpy as np

from bnens._basics.arguments import ColumnLike, TableLike
from bnens._core.counts.counting import recount
from bnens._core.counts.counts import origin_of, weighting_of
from bnens._core.data.encoding import Batch
from bnens._core.data.weights import evidence
from bnens._core.networks.network import FittedNetwork
from bnens._estimators.access import Model, encode_rows, fitted_network_model, only_network, without_rule
from bnens.bayes._ensemble_model import build_ensemble_model, check_ensemble
from bnens.bayes._groups import check_group_options, count_groups, grouped_model
from bnens.bayes._names import Names
from bnens.bayes._training import check_rows_given, has_unlabeled_rows
from bnens.bayes._unlabeled import unlabeled_log_likelihood

# The log of a learned concentration is Normal(0, this): it may well be a tenth, or ten times, the prior's own.
CONCENTRATION_SPREAD = 1.5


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
    fitted = fitted_network_model(model)
    if len(fitted.networks) > 1:
        check_ensemble(fitted, has_unlabeled_rows(fitted.schema, X, y, sample_weight), hierarchical)
        return build_ensemble_model(fitted)[0]
    network, _, unlabeled = split_evidence(model, X, y, sample_weight)
    return build_model(network, unlabeled, hierarchical)


def split_evidence(
    model: Model, X: TableLike, y: ColumnLike, sample_weight: ColumnLike = None
) -> tuple[FittedNetwork, Batch | None, Batch | None]:
    """The network with counts of labeled rows only, all the rows given, and those of them without a label."""
    network = only_network(model)
    check_rows_given(X, y, sample_weight)
    batch = unlabeled = None
    if X is not None:
        batch = encode_rows(network.schema, X, y, sample_weight, unlabeled=True)
        if sample_weight is not None:
            batch = replace(batch, weights=evidence(weighting_of(network.counts), batch.labels, batch.weights))
        if (batch.labels < 0).any():
            unlabeled = batch.take(np.flatnonzero(batch.labels < 0))
            unlabeled_weight = getattr(without_rule(model), "unlabeled_weight", 1.0)
            unlabeled = replace(unlabeled, weights=unlabeled.weights * unlabeled_weight)
        if unlabeled is not None and origin_of(network.counts) == "expected":
            network = network.recounted(recount(network.counts, batch.take(np.flatnonzero(batch.labels >= 0))))
    network.check_posterior()
    return network, batch, unlabeled


def build_model(network: FittedNetwork, unlabeled: Batch | None, hierarchical: bool) -> Any:
    import pymc as pm

    names = Names(network.posteriors())
    with pm.Model(coords=names.coords) as model:
        concentration = pm.LogNormal("concentration", 0, CONCENTRATION_SPREAD) if hierarchical else 1.0
        conditionals = {}
        for name, form in names.forms.items():
            conditionals[name] = form.add_to_model(1.0 if name == network.target else concentration)
        if unlabeled is not None:
            pm.Potential("unlabeled", unlabeled_log_likelihood(network, names.forms, conditionals, unlabeled))
    return model


def starting_point(network: FittedNetwork) -> dict[str, np.ndarray]:
    """The posterior means of the free variables. From elsewhere a chain can settle on swapped classes."""
    point: dict[str, np.ndarray] = {}
    for form in Names(network.posteriors()).forms.values():
        point |= form.starting_point()
    return point
