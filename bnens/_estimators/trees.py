"""The classifiers that learn which features depend on which from pairs of them: TAN, kDB and Bayesian TAN."""

from typing import Any, Self

import numpy as np
import pandas as pd

from bnens._basics.arguments import Seed, check_choice, check_integer
from bnens._core.data.schema import Schema, resolve_feature
from bnens._core.learners.bayesian_trees import TreePosteriorLearner
from bnens._core.learners.constraints import Constraints, describe_arcs
from bnens._core.learners.fitting import ModelLearner
from bnens._core.learners.structures import Learner
from bnens._core.learners.trees import CRITERIA, KDependenceLearner, TreeLearner
from bnens._core.nodes.model import FittedModel
from bnens._estimators.base import StagedClassifier
from bnens._estimators.docstrings import shared
from bnens._estimators.network_model import CountModel, StructureModel
from bnens._estimators.training import random_generator
from bnens.exceptions import StructureError


@shared
class TANClassifier(StructureModel):
    """Tree-augmented naive Bayes (TAN): each feature has at most one other feature as a parent.

    With y for the class, and parent(i) for the parent of the feature x_i::

        P(y, x) = P(y) * product over i of P(x_i | y, parent(i))

    The arcs form the maximum spanning tree of the features' mutual information given the class, as in Chow and Liu's
    algorithm. Choose it for one network that you can read, and that allows for the strongest dependences.

    Parameters
    ----------
    root : str or int, default=None
        The feature, by name or index, from which the arcs point away. None takes the most informative.
    criterion : {"loglik", "bic", "aic"}, default="loglik"
        The score of a tree. "loglik" gives the spanning tree of most conditional mutual information. The others charge
        each arc for its parameters, which gives a forest, and is safer on few rows or beside a column with many levels.
    $required
    $forbidden
        The result is the best tree or forest that meets both lists, and in which `root`, if it is given, has no parent.
    $prior
    $estimate
    $categorical_features
    $text_features
    $numeric
    $missing
    $n_jobs
    $weight_kind

    Attributes
    ----------
    $network_
    $networks_
        Here it holds only ``network_``.
    $counts_
    $classes_
    $schema_
    $n_features_in_
    $feature_names_in_

    See Also
    --------
    BayesianTANClassifier : Averages over trees, and says how probable each arc is.
    KDBClassifier : Allows more parents, for when rows are plentiful.

    References
    ----------
    Friedman, Geiger and Goldszmidt (1997). Bayesian network classifiers. Machine Learning, 29.

    Chow and Liu (1968). Approximating discrete probability distributions with dependence trees. IEEE Transactions on
    Information Theory, 14.

    Examples
    --------
    >>> import bnens
    >>> X = bnens.datasets.load_sample("wine")
    >>> y = X.pop("class")
    >>> model = bnens.TANClassifier(root="alcohol").fit(X[::2], y[::2])
    >>> model.network_.structure.parents["hue"]
    ('flavanoids',)
    >>> round(model.score(X[1::2], y[1::2]), 2)
    0.92
    """

    def __init__(
        self,
        *,
        root: Any = None,
        criterion: str = "loglik",
        required: Any = (),
        forbidden: Any = (),
        prior: Any = 1.0,
        estimate: str = "mean",
        categorical_features: Any = "auto",
        text_features: Any = "auto",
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
        self.text_features = text_features
        self.root = root
        self.criterion = criterion
        self.required = required
        self.forbidden = forbidden

    def _learner(self, schema: Schema) -> Learner:
        root = None if self.root is None else resolve_feature(schema, self.root, "root")
        constraints = Constraints.of(self.required, self.forbidden, schema, max_parents=1)
        if into_root := [(parent, child) for parent, child in constraints.required if child == root]:
            raise StructureError(
                f"The root {root!r} can have no parent, but required holds {describe_arcs(into_root)}. "
                "Remove that arc, or choose another root."
            )
        return TreeLearner(root, check_choice("criterion", self.criterion, CRITERIA), constraints)


@shared
class KDBClassifier(StructureModel):
    """The k-dependence Bayesian classifier (kDB): each feature has up to k other features as parents.

    The features are ranked by their mutual information with the class y. Each then takes as parents the k earlier
    ones with which it has the most mutual information given the class::

        P(y, x) = P(y) * product over i of P(x_i | y, parents(i))

    A table's size is multiplied with each parent, so choose it over TAN when rows are plentiful.
    ``prior=BackOff(per_state=2.5)`` helps where the tables are sparse.

    Parameters
    ----------
    k : int, default=2
        The most features that a feature may have as parents. 0 is naive Bayes. `partial_fit` has to count every set of
        k + 1 features, where `fit` makes two passes.
    $required
        A required parent counts toward `k`, and moves ahead of its child in the order of the features.
    $forbidden
    $prior
    $estimate
    $categorical_features
    $text_features
    $numeric
    $missing
    $n_jobs
    $weight_kind

    Attributes
    ----------
    $network_
    $networks_
        Here it holds only ``network_``.
    $counts_
    $classes_
    $schema_
    $n_features_in_
    $feature_names_in_

    See Also
    --------
    TANClassifier : Has one parent for each feature, and needs fewer rows.
    HillClimbingClassifier : Keeps only the features and arcs that help.

    References
    ----------
    Sahami (1996). Learning limited dependence Bayesian classifiers. International Conference on Knowledge Discovery
    and Data Mining.

    Examples
    --------
    >>> import bnens
    >>> X = bnens.datasets.load_sample("wine")
    >>> y = X.pop("class")
    >>> model = bnens.KDBClassifier(k=2).fit(X[::2], y[::2])
    >>> model.network_.structure.parents["hue"]
    ('flavanoids', 'alcohol')
    >>> round(model.score(X[1::2], y[1::2]), 2)
    0.91
    """

    def __init__(
        self,
        k: int = 2,
        *,
        required: Any = (),
        forbidden: Any = (),
        prior: Any = 1.0,
        estimate: str = "mean",
        categorical_features: Any = "auto",
        text_features: Any = "auto",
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
        self.text_features = text_features
        self.k = k
        self.required = required
        self.forbidden = forbidden

    def _learner(self, schema: Schema) -> Learner:
        k = check_integer("k", self.k, 0)
        return KDependenceLearner(k, Constraints.of(self.required, self.forbidden, schema, max_parents=k))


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
    $member_weights_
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
    _saved = ("_directed_arcs",)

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
        seed = random_generator(self.random_state).randint(2**31)
        return TreePosteriorLearner(n_trees, constraints, seed, self._record)

    def _record(self, arc_probabilities: np.ndarray) -> None:
        self._directed_arcs = arc_probabilities

    def _install(self, fitted: FittedModel) -> Self:
        super()._install(fitted)
        self.arc_probabilities_ = _by_pair(self._directed_arcs, fitted.schema.features)
        return self


def _by_pair(directed: np.ndarray, features: tuple[str, ...]) -> pd.DataFrame:
    first, second = np.triu_indices(len(features), 1)
    either_way = np.minimum(directed[first, second] + directed[second, first], 1.0)
    # Pairs that are equally probable but for rounding stay in the table's order.
    order = np.argsort(-either_way.round(9), kind="stable")
    names = np.array(features, dtype=object)
    return pd.DataFrame(
        {"first": names[first[order]], "second": names[second[order]], "probability": either_way[order]}
    )
