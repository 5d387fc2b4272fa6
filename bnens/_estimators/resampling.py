"""Bagging and random subspaces, over our models or any scikit-learn classifier."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from numbers import Integral
from typing import Any, Self, cast

import numpy as np
import pandas as pd
from sklearn.base import clone, is_classifier

from bnens._basics.arguments import check_choice, check_integer, check_number
from bnens._basics.progress import track
from bnens._basics.types import Classifier, Seed
from bnens._core.counts.counts import Counts
from bnens._core.data.cells import narrow_schema
from bnens._core.data.learning import resolve_column
from bnens._core.data.schema import Schema
from bnens._core.data.table import Table
from bnens._core.data.targets import UNLABELED, LabeledTable
from bnens._core.data.threads import map_threads
from bnens._core.families.prior_checks import without_features
from bnens._core.networks.graph_forms import is_arc_list
from bnens._core.nodes.combining import Rule, check_rule, is_trained, make_combiner
from bnens._core.nodes.members import Member
from bnens._core.nodes.model import FittedModel
from bnens._core.nodes.nested import NestedMember, reading_alike
from bnens._core.nodes.state import State, read_features, require
from bnens._estimators.access import check_as_member, fitted_model, takes_unlabeled
from bnens._estimators.augmented import NaiveBayesClassifier
from bnens._estimators.base import ModelStore, StagedClassifier, TableClassifier
from bnens._estimators.class_shares import learned_shares
from bnens._estimators.cross_fitting import cross_fit, has_two_classes
from bnens._estimators.docstrings import shared
from bnens._estimators.member_fitting import (
    MemberFitter,
    MemberSample,
    member_fitter,
    own_codes_member,
)
from bnens._estimators.network_model import NetworkModel
from bnens._estimators.randomness import random_generator, seeded
from bnens._estimators.training import HeldOut, weight_kind_of
from bnens.exceptions import ParameterError

# NumPy draws a number of trials that fits a C long.
_MOST_OBSERVATIONS = 2**31 - 1


class ResamplingEnsemble(StagedClassifier):
    """Copies of one estimator, each fitted on the rows and columns that `_draw` gives it."""

    estimator: Classifier | None
    n_estimators: int
    combiner: Rule
    n_jobs: int | None
    random_state: Seed
    estimators_: list[Any]
    estimators_features_: list[np.ndarray]

    @abstractmethod
    def _draw(self, labeled: LabeledTable, random: np.random.RandomState) -> MemberSample: ...

    def _base(self) -> Classifier:
        if self.estimator is None:
            return NaiveBayesClassifier()
        if not hasattr(self.estimator, "get_params") or not is_classifier(self.estimator):
            raise ParameterError(f"estimator must be a classifier, not {self.estimator!r}.")
        check_as_member(self.estimator)
        return self.estimator

    @property
    def _takes_unlabeled(self) -> bool:
        return takes_unlabeled(self._base())

    def _fit(self, labeled: LabeledTable) -> Self:
        self._fit_members(labeled, hold_out=is_trained(self.combiner))
        return self

    def _fit_holding_out(self, labeled: LabeledTable, random: np.random.RandomState) -> HeldOut:
        return cast(HeldOut, self._fit_members(labeled, hold_out=True))

    def _fit_members(self, labeled: LabeledTable, *, hold_out: bool) -> HeldOut | None:
        rule, random = check_rule(self.combiner), random_generator(self.random_state)
        size = check_integer("n_estimators", self.n_estimators, 1)
        plans = [(self._draw(labeled, random), random.randint(2**31)) for _ in range(size)]
        samples = [sample for sample, _ in plans]
        estimators = [seeded(clone(self._base()), seed, override=True) for _, seed in plans]
        for estimator, sample in zip(estimators, samples, strict=True):
            _narrow_arguments(estimator, labeled.table, sample.features)
        fitter = member_fitter(self._base(), labeled)
        fitted = map_threads(lambda i: fitter.fit(estimators[i], samples[i]), range(size), self.n_jobs)
        members = reading_alike(list(track(fitted, "Fitting members", size)))
        held = None
        if hold_out:
            held = cross_fit(self, partial(_refit, fitter, estimators, samples, labeled), size, labeled, random)
        fitted = FittedModel(Counts(fitter.schema), members)
        if held is not None and is_trained(rule):
            fitted = replace(fitted, combiner=make_combiner(rule, *held))
        else:
            base = self._base()
            shares = (learned_shares(base, labeled, sample.repeats * sample.factors) for sample in samples)
            fitted = fitted.with_fixed_rule(rule, shares=shares)
        self.estimators_, self.estimators_features_ = estimators, [sample.features for sample in samples]
        self._install(fitted)
        return held

    def _install(self, fitted: FittedModel) -> Self:
        self.combiner_ = fitted.combiner
        return super()._install(fitted)

    def _state(self, store: ModelStore) -> State:
        return {
            "schema": store.write_schema(self.schema_),
            "members": [store.write_model(member) for member in self.estimators_],
            "features": [features.tolist() for features in self.estimators_features_],
            "combiner": store.write_combiner(self.combiner_),
        }

    def _restore(self, state: State, store: ModelStore) -> Self:
        schema = store.read_schema(state["schema"])
        self.estimators_ = [store.read_model(member) for member in state["members"]]
        require(self.estimators_, "it has no members")
        pairs = zip(self.estimators_, state["features"], strict=True)
        members = reading_alike([_restored_member(model, schema, features) for model, features in pairs])
        self.estimators_features_ = [np.array(features) for features in state["features"]]
        combiner = store.read_combiner(state["combiner"], len(members), len(schema.classes))
        return self._install(FittedModel(Counts(schema), members, combiner=combiner))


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


def _restored_member(model: TableClassifier, schema: Schema, features: list[int]) -> Member:
    in_order = len(read_features(features, schema)) == len(model.schema_.columns) and features == sorted(set(features))
    require(in_order and set(model.schema_.classes) <= set(schema.classes), "a member has other columns")
    if model.schema_ == narrow_schema(schema, features) and isinstance(model, NetworkModel):
        return NestedMember.under(fitted_model(model), schema)
    return own_codes_member(model, schema, np.array(features))


def _refit(
    fitter: MemberFitter,
    estimators: list[Any],
    samples: list[MemberSample],
    labeled: LabeledTable,
    position: int,
    shares: np.ndarray,
    rows: np.ndarray,
) -> np.ndarray:
    """The probabilities of these `rows` under one member, fitted again on these `shares` of its own rows."""
    sample = samples[position]._replace(factors=samples[position].factors * shares)
    if not has_two_classes(labeled, sample.repeats * sample.factors):
        sample = MemberSample(sample.features, np.ones(len(shares), dtype=np.int32), shares)
    return fitter.answers(fitter.fit(clone(estimators[position]), sample), rows)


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

    def _draw(self, labeled: LabeledTable, random: np.random.RandomState) -> MemberSample:
        known = labeled.labels != UNLABELED
        pools = [known]
        if check_choice("resample", self.resample, ("all", "labeled")) == "all" and not known.all():
            pools.append(~known)
        kind = weight_kind_of(self)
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
                return MemberSample(
                    np.arange(len(labeled.table.names)), repeats, factors if draws_observations else 1.0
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

    def _draw(self, labeled: LabeledTable, random: np.random.RandomState) -> MemberSample:
        width, wanted = len(labeled.table.names), check_number("max_features", self.max_features, 0)
        is_count = isinstance(self.max_features, Integral)
        if wanted > (width if is_count else 1):
            raise ParameterError(f"max_features={self.max_features} asks for more than the {width} feature(s) of X.")
        size = int(wanted) if is_count else max(1, int(wanted * width + 0.5))
        features = np.sort(random.choice(width, size, replace=False))
        return MemberSample(features, np.broadcast_to(1, labeled.labels.shape))
