"""The classifier that averages over trees by their posterior probability."""

from typing import Any, Self

import numpy as np
import pandas as pd

from bnens._basics.arguments import check_integer
from bnens._basics.types import Seed
from bnens._core.data.schema import Schema
from bnens._core.learners.bayesian_trees import TreePosteriorLearner
from bnens._core.learners.constraints import Constraints
from bnens._core.learners.fitting import ModelLearner
from bnens._core.nodes.model import FittedModel
from bnens._core.nodes.state import State, require
from bnens._core.nodes.tree_average import TreeAverage
from bnens._estimators.base import ModelStore, StagedClassifier
from bnens._estimators.docstrings import shared
from bnens._estimators.network_model import CountModel
from bnens._estimators.randomness import random_generator


@shared
class BayesianTANClassifier(CountModel, StagedClassifier):
    """Tree-augmented naive Bayes averaged over trees drawn from their posterior, with the probability of each arc.

    TAN commits to the one best tree, although many may fit almost as well. This is Bayesian model averaging over
    them. With y for the class and x for the features::

        P(y, x) = mean over the drawn trees of P(y, x | tree)

    All directed trees are equally probable at first, and each is then weighted by its marginal likelihood under
    `prior`. With ``prior=BDeu(n)``, trees that differ only in their root are equally probable. Choose it to learn
    which arcs of a TAN the rows support.

    Parameters
    ----------
    n_estimators : int, default=50
        The number of trees to draw. The draws are independent, so a probable tree comes up many times.
    $required
    $forbidden
    $random_state
    $prior
    $estimate
    $categorical_features
    $numeric
        This model has no Gaussian form, so it refuses "gaussian".
    $missing
    $n_jobs
    $weight_kind

    Attributes
    ----------
    arc_probabilities_ : DataFrame
        A row for each pair of features, the most probable first: `first`, `second`, and the `probability` that the
        tree joins them in either direction. It is summed over all trees, so it does not depend on the draws.
    $networks_
        They are the drawn trees, each of which is a member.
    $counts_
    $classes_
    $schema_
    $n_features_in_
    $feature_names_in_

    See Also
    --------
    TANClassifier : The single best tree.

    References
    ----------
    Meila and Jaakkola (2006). Tractable Bayesian learning of tree belief networks. Statistics and Computing, 16.

    Examples
    --------
    Here b copies a, so the tree surely joins them, and c is as likely to hang from either.

    >>> import bnens
    >>> X = {"a": list("uuvv" * 9), "b": list("uuvv" * 9), "c": list("uvuv" * 9)}
    >>> model = bnens.BayesianTANClassifier(random_state=0).fit(X, [0] * 20 + [1] * 16)
    >>> model.arc_probabilities_.round(2).to_numpy().tolist()
    [['a', 'b', 1.0], ['a', 'c', 0.5], ['b', 'c', 0.5]]
    """

    _takes_gaussians = False
    _ensemble: TreeAverage

    def __init__(
        self,
        n_estimators: int = 50,
        *,
        required: Any = (),
        forbidden: Any = (),
        random_state: Seed = None,
        prior: Any = 1.0,
        estimate: str = "mean",
        categorical_features: Any = "auto",
        numeric: Any = "auto",
        missing: str = "marginalize",
        n_jobs: int | None = None,
        weight_kind: str = "auto",
    ) -> None:
        super().__init__(
            prior=prior,
            estimate=estimate,
            categorical_features=categorical_features,
            numeric=numeric,
            missing=missing,
            n_jobs=n_jobs,
            weight_kind=weight_kind,
        )
        self.n_estimators = n_estimators
        self.required = required
        self.forbidden = forbidden
        self.random_state = random_state

    def _model_learner(self, schema: Schema) -> ModelLearner:
        n_trees = check_integer("n_estimators", self.n_estimators, 1)
        constraints = Constraints.of(self.required, self.forbidden, schema, max_parents=1)
        return TreePosteriorLearner(n_trees, constraints, random_generator(self.random_state).randint(2**31))

    def _install(self, fitted: FittedModel) -> Self:
        super()._install(fitted)
        self.arc_probabilities_ = _by_pair(self._ensemble.arc_probabilities, fitted.schema.features)
        return self

    def _state(self, store: ModelStore) -> State:
        return {**super()._state(store), "arc_probabilities": store.put([self._ensemble.arc_probabilities])}

    def _restore(self, state: State, store: ModelStore) -> Self:
        trees = store.read_ensemble(state)
        require(all(len(member.networks) == 1 for member in trees.members), "a member is not one tree")
        n_features = len(trees.schema.features)
        (probabilities,) = store.get(state["arc_probabilities"], [(n_features, n_features)])
        require(((probabilities >= 0) & (probabilities <= 1)).all(), "an arc's probability is not between 0 and 1")
        return self._install(TreeAverage(trees.counts, trees.members, arc_probabilities=probabilities))


def _by_pair(directed: np.ndarray, features: tuple[str, ...]) -> pd.DataFrame:
    first, second = np.triu_indices(len(features), 1)
    either_way = np.minimum(directed[first, second] + directed[second, first], 1.0)
    # Pairs that are equally probable but for rounding stay in the table's order.
    order = np.argsort(-either_way.round(9), kind="stable")
    names = np.array(features, dtype=object)
    return pd.DataFrame(
        {"first": names[first[order]], "second": names[second[order]], "probability": either_way[order]}
    )
