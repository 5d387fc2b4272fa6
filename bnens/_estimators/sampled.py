"""The classifier that `bayes.from_posterior` returns."""

import copy
from collections.abc import Mapping, Sequence
from typing import NamedTuple, Self, cast

import numpy as np

from bnens._core.counts.counts import Counts
from bnens._core.data.columns import Column
from bnens._core.data.dataset import Dataset
from bnens._core.families.parameters import Draws
from bnens._core.nodes.model import FittedModel
from bnens._core.nodes.node import StoredDraws, require
from bnens._core.nodes.stored_draws import Grouped, Sampled
from bnens._estimators.access import fitted_network_model, only_network
from bnens._estimators.base import TableClassifier
from bnens._estimators.docstrings import shared
from bnens.exceptions import ParameterError


class GroupDraws(NamedTuple):
    """The `tables` (n_draws, n_groups + 1, ...) of the groups that are the levels of `column`, and of a new one."""

    column: Column
    tables: Mapping[str, np.ndarray]


@shared
class PosteriorClassifier(TableClassifier):
    """A classifier that predicts with draws from a posterior. `bayes.from_posterior` makes one.

    Each network's joint probability of the class y and the features x is averaged over the draws of its parameters,
    which gives the posterior predictive distribution::

        P(y, x) = mean over the draws of P(y, x | parameters)

    The networks are then combined as in the model that they came from. Use it to predict with, explain or save a
    posterior that you sampled, such as that of a PyMC model which you changed. It has no parameters and cannot be
    fitted: `fit` raises a `ParameterError`.

    Attributes
    ----------
    estimator_ : classifier
        The fitted model that gave the structures, the levels and the cuts.
    n_draws_ : int
        The number of draws, over all chains.
    $networks_
        Their parameters are the means of the draws.
    $decisions_
        It is set only if ``estimator_`` has it.
    $member_weights_
        It is set only for an ensemble.
    $classes_
    $schema_
    $n_features_in_
    $feature_names_in_

    See Also
    --------
    bnens.bayes.sample_posterior : Draws from a fitted model's posterior.
    bnens.bayes.from_posterior : Makes this classifier from the model and the draws.

    Examples
    --------
    >>> import bnens
    >>> X = bnens.datasets.load_sample("iris")
    >>> y = X.pop("class")
    >>> fitted = bnens.NaiveBayesClassifier().fit(X, y)
    >>> posterior = bnens.bayes.sample_posterior(fitted, draws=100, chains=2, random_state=0)
    >>> model = bnens.bayes.from_posterior(fitted, posterior)
    >>> model.n_draws_
    200
    >>> model.predict(X[::50]).tolist()
    ['setosa', 'versicolor', 'virginica']
    """

    _saved = ("estimator_",)
    estimator_: TableClassifier
    n_draws_: int

    def _fit(self, labeled: Dataset) -> Self:
        raise ParameterError(
            "A PosteriorClassifier predicts with stored draws, so it cannot be fitted to rows. Fit another model, "
            "sample its posterior, and give both to bayes.from_posterior."
        )

    def _install(self, fitted: FittedModel) -> Self:
        require(fitted.stored_draws is not None, "it has no draws")
        self.n_draws_ = cast(StoredDraws, fitted.stored_draws).n_draws
        if hasattr(self.estimator_, "decisions_"):
            self.decisions_ = self.estimator_.decisions_
        return super()._install(fitted)


def posterior_classifier(
    model: TableClassifier, draws: Sequence[Draws], chains: int, groups: GroupDraws | None
) -> PosteriorClassifier:
    """`draws` has an entry for each of the model's networks, with its variables in the order of their posteriors."""
    result, source = PosteriorClassifier(), fitted_network_model(model)
    result.estimator_ = copy.copy(model)  # the user may fit theirs again
    result._histograms = model._histograms
    if groups is not None:
        leaf = Grouped(only_network(model), groups.column, draws[0], groups.tables, chains)
        return result._install(FittedModel(leaf, Counts(leaf.schema)))
    tree = Sampled(source.child, dict(zip(source.networks, draws, strict=True)), chains)
    return result._install(FittedModel(tree, Counts(source.schema), source.decisions))
