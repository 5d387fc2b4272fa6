"""The classifier that `bayes.from_posterior` returns."""

import copy
from collections.abc import Mapping, Sequence
from typing import NamedTuple, Self

import numpy as np

from bnens._core.data.columns import Column
from bnens._core.data.targets import LabeledTable
from bnens._core.families.posteriors import Draws, map_arrays
from bnens._core.networks.network import FittedNetwork
from bnens._core.nodes.grouped import GroupedEnsemble, GroupedMember
from bnens._core.nodes.sampled import SampledEnsemble, arrays_of, fault_of
from bnens._core.nodes.state import State, require
from bnens._estimators.access import fitted_network_model, only_network
from bnens._estimators.base import ModelStore, TableClassifier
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

    estimator_: TableClassifier
    n_draws_: int

    def _fit(self, labeled: LabeledTable) -> Self:
        raise ParameterError(
            "A PosteriorClassifier predicts with stored draws, so it cannot be fitted to rows. Fit another model, "
            "sample its posterior, and give both to bayes.from_posterior."
        )

    def _hold(self, model: TableClassifier, draws: Sequence[Draws], chains: int, groups: GroupDraws | None) -> Self:
        self.estimator_ = copy.copy(model)  # the user may fit theirs again
        self.n_draws_ = len(draws[0][model.schema_.target])
        self._draws, self._chains, self._groups = draws, chains, groups
        if groups is not None:
            member = GroupedMember(only_network(model), groups.column, draws[0], groups.tables)
            return self._install(GroupedEnsemble.of(member, chains))
        if hasattr(model, "decisions_"):
            self.decisions_ = model.decisions_
        return self._install(SampledEnsemble.of(fitted_network_model(model), draws, chains))

    def _state(self, store: ModelStore) -> State:
        state = {
            "estimator": store.write_model(self.estimator_),
            "chains": self._chains,
            "n_draws": self.n_draws_,
            "draws": [store.put(arrays_of(draws)) for draws in self._draws],
            "groups": None,
        }
        if self._groups is not None:
            column, tables = self._groups
            state["groups"] = {"name": column.name, "levels": column.levels, "tables": store.put(tables.values())}
        return state

    def _restore(self, state: State, store: ModelStore) -> Self:
        model = store.read_model(state["estimator"])
        chains, n_draws = state["chains"], state["n_draws"]
        are_counts = all(type(count) is int and count > 0 for count in (chains, n_draws))
        require(are_counts and n_draws % chains == 0, "its number of draws is malformed")
        saved = zip(fitted_network_model(model).networks, state["draws"], strict=True)
        draws = [_read_draws(network, (n_draws,), name, store) for network, name in saved]
        groups = None
        if state["groups"] is not None:
            groups = _read_groups(only_network(model), n_draws, state["groups"], store)
        return self._hold(model, draws, chains, groups)


def posterior_classifier(
    model: TableClassifier, draws: Sequence[Draws], chains: int, groups: GroupDraws | None
) -> PosteriorClassifier:
    """`draws` has an entry for each of the model's networks, with its variables in the order of their posteriors."""
    return PosteriorClassifier()._hold(model, draws, chains, groups)


def _read_draws(network: FittedNetwork, leading: tuple[int, ...], name: str, store: ModelStore) -> Draws:
    """Arrays with the shapes of the network's own, after the `leading` axes."""
    points = {variable: posterior.point("mean") for variable, posterior in network.posteriors().items()}
    arrays = iter(store.get(name, [(*leading, *array.shape) for array in arrays_of(points)]))
    draws = {variable: map_arrays(lambda _: next(arrays), point) for variable, point in points.items()}
    fault = fault_of(draws)
    require(fault is None, str(fault))
    return draws


def _read_groups(network: FittedNetwork, n_draws: int, state: State, store: ModelStore) -> GroupDraws:
    column = Column(str(state["name"]), "categorical", tuple(state["levels"]))
    is_new = column.name not in (*network.schema.features, network.target)
    require(is_new and 0 < len(set(column.levels)) == column.n_states, "its groups are malformed")
    require(all(network.schema[name].is_discrete for name in network.structure.features), "its groups are Gaussian")
    draws = _read_draws(network, (n_draws, column.n_states + 1), state["tables"], store)
    return GroupDraws(column, {name: np.asarray(table) for name, table in draws.items()})
