"""Bagging and random subspaces, over our models or any scikit-learn classifier."""

from abc import abstractmethod
from collections.abc import Mapping
from numbers import Integral
from typing import Any, cast

import numpy as np
import pandas as pd
from sklearn.base import clone

from bnens._basics.arguments import Classifier, Seed, check_choice, check_integer, check_number
from bnens._core.data.count_matrix import is_gathered
from bnens._core.data.dataset import UNLABELED, Dataset
from bnens._core.data.learning import resolve_column
from bnens._core.data.table import Table
from bnens._core.families.priors import without_features
from bnens._core.graphs.structure import is_arc_list
from bnens._core.nodes.combining import Rule
from bnens._estimators.augmented import NaiveBayesClassifier
from bnens._estimators.docstrings import shared
from bnens._estimators.inner_models import new_classifier, weight_kind_of, with_cards_built
from bnens._estimators.member_fitting import MemberEnsemble, MemberPlan, has_two_classes
from bnens._estimators.training import seeded
from bnens.exceptions import ParameterError

# NumPy draws a number of trials that fits a C long.
_MOST_OBSERVATIONS = 2**31 - 1


class ResamplingEnsemble(MemberEnsemble):
    """Copies of one estimator, each fitted on the rows and columns that `_draw` gives it."""

    _saved = ("estimators_", "estimators_features_")
    estimator: Any
    n_estimators: int

    @abstractmethod
    def _draw(self, estimator: Classifier, labeled: Dataset, random: np.random.RandomState) -> MemberPlan: ...

    def _parts(self) -> list[Classifier]:
        return [NaiveBayesClassifier() if self.estimator is None else new_classifier(self.estimator, "estimator")]

    def _plans(self, labeled: Dataset, random: np.random.RandomState) -> list[MemberPlan]:
        base, plans = with_cards_built(self._parts()[0]), []
        for _ in range(check_integer("n_estimators", self.n_estimators, 1)):
            plan = self._draw(clone(base), labeled, random)
            seeded(plan.estimator, random.randint(2**31), override=True)
            _narrow_arguments(plan.estimator, labeled.table, cast(np.ndarray, plan.features))
            plans.append(plan)
        return plans

    def _keep(self, plans: list[MemberPlan]) -> None:
        super()._keep(plans)
        self.estimators_features_ = [plan.features for plan in plans]


def _narrow_arguments(estimator: Classifier, table: Table, features: np.ndarray) -> None:
    """Take the columns that a member does not see out of its priors and constraints, as it would refuse them."""
    unseen = set(table.names).difference(table.names[position] for position in features)
    if not unseen:
        return
    for key, value in estimator.get_params().items():
        argument = key.split("__")[-1]
        if argument == "prior":
            estimator.set_params(**{key: without_features(value, unseen)})
        elif argument == "monotone" and isinstance(value, Mapping):
            named = {resolve_column(column, table.names, table.naming, argument): own for column, own in value.items()}
            estimator.set_params(**{key: {name: own for name, own in named.items() if name not in unseen}})
        elif argument in ("required", "forbidden") and is_arc_list(value):
            arcs = [[resolve_column(end, table.names, table.naming, argument) for end in arc] for arc in value]
            estimator.set_params(**{key: [tuple(arc) for arc in arcs if unseen.isdisjoint(arc)]})


@shared
class BootstrapEnsembleClassifier(ResamplingEnsemble):
    """Bagging: an ensemble in which each member learns from rows drawn with replacement.

    Combining the members lowers the variance of a model that changes much with its training rows, such as a decision
    tree or a network whose structure is learned. Naive Bayes is so stable that its copies hardly differ.

    With `groups` in `fit` it draws whole groups. Where the weights are frequencies, it draws the observations that
    they count.

    Parameters
    ----------
    $estimator
    n_estimators : int, default=10
        The number of members.
    resample : {"all", "labeled"}, default="all"
        The rows to resample, for a semi-supervised estimator. "all" resamples the labeled and the unlabeled rows, each
        among themselves, and is Zanda's BaggingLU. "labeled" is BaggingL, where each member has every unlabeled row.
    $combiner

        The held-out outputs come from five folds, so fitting with a trained rule takes about five times as long.
    $n_jobs
    $random_state
        It also seeds the members, in the place of any seed that `estimator` has.

    Attributes
    ----------
    $estimators_
    $estimators_features_
    $combiner_
    $member_weights_
    $networks_
        They are those of every member, and are set only if the members are made of networks.
    $classes_
    $schema_
    $n_features_in_
    $feature_names_in_

    See Also
    --------
    SubspaceEnsembleClassifier : Draws columns, where this draws rows.
    EnsembleClassifier : Combines models of different kinds.

    References
    ----------
    Breiman (1996). Bagging predictors. Machine Learning, 24.

    Zanda (2010). A Probabilistic Perspective on Ensemble Diversity. PhD thesis, University of Manchester. Chapter 4.

    Examples
    --------
    >>> import bnens
    >>> X = bnens.datasets.load_sample("wine")
    >>> y = X.pop("class")
    >>> model = bnens.BootstrapEnsembleClassifier(bnens.TANClassifier(), random_state=0).fit(X[::2], y[::2])
    >>> len(model.estimators_)
    10
    >>> round(model.score(X[1::2], y[1::2]), 2)
    0.97
    """

    def __init__(
        self,
        estimator: Classifier | None = None,
        n_estimators: int = 10,
        *,
        resample: str = "all",
        combiner: Rule = "mean",
        n_jobs: int | None = None,
        random_state: Seed = None,
    ) -> None:
        self.estimator = estimator
        self.n_estimators = n_estimators
        self.resample = resample
        self.combiner = combiner
        self.n_jobs = n_jobs
        self.random_state = random_state

    def _draw(self, estimator: Classifier, labeled: Dataset, random: np.random.RandomState) -> MemberPlan:
        known = labeled.labels != UNLABELED
        pools = [known]
        if check_choice("resample", self.resample, ("all", "labeled")) == "all" and not known.all():
            pools.append(~known)
        kind = weight_kind_of(estimator)
        groups, weighting = labeled.fold_groups(kind), labeled.weighting(kind)
        draws_observations = groups is None and weighting is not None and weighting.are_frequencies
        repeats, factors = np.ones(len(known), dtype=np.int32), np.ones(len(known))
        while True:
            for pool in pools:
                if draws_observations:
                    weights = labeled.weights[pool]
                    n_observations = int(np.clip(weights.sum(), 2, _MOST_OBSERVATIONS))
                    drawn = random.multinomial(n_observations, weights / weights.sum())
                    factors[pool] = drawn / weights * (weights.sum() / n_observations)
                else:
                    units = np.arange(pool.sum()) if groups is None else pd.factorize(groups[pool])[0]
                    size = units.max() + 1
                    repeats[pool] = np.bincount(random.randint(size, size=size), minlength=size)[units]
            if has_two_classes(labeled, repeats * factors):
                return MemberPlan(
                    estimator, np.arange(len(labeled.table.names)), repeats, factors if draws_observations else 1.0
                )


@shared
class SubspaceEnsembleClassifier(ResamplingEnsemble):
    """The random subspace method: an ensemble in which each member learns from all the rows and some of the columns.

    Choose it to make diverse members from a stable model, which bagging cannot. Naive Bayes models on different
    columns differ more than bagged ones do, and their mean is less overconfident than one model.

    Parameters
    ----------
    $estimator
    n_estimators : int, default=10
        The number of members.
    max_features : float or int, default=0.5
        How many columns each member draws. A float is a share of the columns, rounded to the nearest number and at
        least one. An int is a number of them.
    $combiner

        The held-out outputs come from five folds, so fitting with a trained rule takes about five times as long.
    $n_jobs
    $random_state
        It also seeds the members, in the place of any seed that `estimator` has.

    Attributes
    ----------
    $estimators_
    $estimators_features_
    $combiner_
    $member_weights_
    $networks_
        They are those of every member, and are set only if the members are made of networks.
    $classes_
    $schema_
    $n_features_in_
    $feature_names_in_

    See Also
    --------
    BootstrapEnsembleClassifier : Draws rows, where this draws columns.
    SubspaceADEClassifier : Also chooses a structure for each set of columns.

    References
    ----------
    Ho (1998). The random subspace method for constructing decision forests. IEEE Transactions on Pattern Analysis and
    Machine Intelligence, 20.

    Zanda (2010). A Probabilistic Perspective on Ensemble Diversity. PhD thesis, University of Manchester. Chapter 4.

    Examples
    --------
    >>> import bnens
    >>> X = bnens.datasets.load_sample("wine")
    >>> y = X.pop("class")
    >>> model = bnens.SubspaceEnsembleClassifier(max_features=3, random_state=0).fit(X[::2], y[::2])
    >>> X.columns[model.estimators_features_[0]].tolist()
    ['magnesium', 'flavanoids', 'od280/od315_of_diluted_wines']
    >>> round(model.score(X[1::2], y[1::2]), 2)
    0.85
    """

    def __init__(
        self,
        estimator: Classifier | None = None,
        n_estimators: int = 10,
        *,
        max_features: float = 0.5,
        combiner: Rule = "mean",
        n_jobs: int | None = None,
        random_state: Seed = None,
    ) -> None:
        self.estimator = estimator
        self.n_estimators = n_estimators
        self.max_features = max_features
        self.combiner = combiner
        self.n_jobs = n_jobs
        self.random_state = random_state

    def _draw(self, estimator: Classifier, labeled: Dataset, random: np.random.RandomState) -> MemberPlan:
        if is_gathered(labeled.table):
            raise ParameterError(
                "`numeric='counts'` makes one feature of all the columns, so there are no subspaces to draw. "
                "Use BootstrapEnsembleClassifier."
            )
        width, wanted = len(labeled.table.names), check_number("max_features", self.max_features, 0)
        is_count = isinstance(self.max_features, Integral)
        if wanted > (width if is_count else 1):
            raise ParameterError(f"max_features={self.max_features} asks for more than the {width} feature(s) of X.")
        size = int(wanted) if is_count else max(1, int(wanted * width + 0.5))
        features = np.sort(random.choice(width, size, replace=False))
        return MemberPlan(estimator, features)
