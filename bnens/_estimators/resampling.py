"""Bagging and random subspaces, over our models or any scikit-learn classifier."""

import warnings
from abc import abstractmethod
from numbers import Integral
from typing import Any, Self, cast

import numpy as np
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
from bnens._core.model.combining import Rule, check_rule, is_trained, make_combiner
from bnens._core.model.ensemble import Ensemble
from bnens._core.model.members import Member
from bnens._core.model.nested import NestedMember
from bnens._core.model.state import State, read_features, require
from bnens._core.parameters.graph_forms import is_arc_list
from bnens._core.parameters.prior_checks import without_features
from bnens._estimators.access import check_as_member, members_of, takes_unlabeled
from bnens._estimators.augmented import NaiveBayesClassifier
from bnens._estimators.base import ModelStore, StagedClassifier, TableClassifier
from bnens._estimators.docstrings import shared
from bnens._estimators.member_fitting import MemberFitter, MemberSample, member_fitter, own_codes_member
from bnens._estimators.network_model import NetworkModel
from bnens._estimators.randomness import random_generator, seeded
from bnens._estimators.training import HeldOut, rule_weights, stratified_folds
from bnens.exceptions import ParameterError, UnseenCategoryWarning

_FOLDS = 5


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
        members = tuple(track(fitted, "Fitting members", size))
        held = None
        if hold_out:
            folds = stratified_folds(labeled, _FOLDS, random)

            def cross_predict(i: int) -> np.ndarray:
                return _cross_predict(fitter, estimators[i], samples[i], labeled, folds)

            with warnings.catch_warnings():
                warnings.simplefilter("ignore", UnseenCategoryWarning)  # any rare level is new to some fold
                outputs = list(track(map_threads(cross_predict, range(size), self.n_jobs), "Holding out", size))
            known = labeled.labels != UNLABELED
            held = HeldOut(np.stack(outputs, axis=1), labeled.labels[known], rule_weights(self, labeled)[known])
        combiner = make_combiner(rule) if held is None else make_combiner(rule, *held)
        self.estimators_, self.estimators_features_ = estimators, [sample.features for sample in samples]
        self._install(Ensemble(Counts(fitter.schema), members, combiner=combiner))
        return held

    def _install(self, ensemble: Ensemble) -> Self:
        self.combiner_ = ensemble.combiner
        return super()._install(ensemble)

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
        members = tuple(_restored_member(model, schema, features) for model, features in pairs)
        require(len({member.reads_raw_cells for member in members}) == 1, "its members are of different kinds")
        self.estimators_features_ = [np.array(features) for features in state["features"]]
        combiner = store.read_combiner(state["combiner"], len(members), len(schema.classes))
        return self._install(Ensemble(Counts(schema), members, combiner=combiner))


def _narrow_arguments(estimator: Classifier, table: Table, features: np.ndarray) -> None:
    """Take the columns that a member does not see out of its priors and constraints, as it would refuse them."""
    unseen = set(table.names).difference(table.names[position] for position in features)
    if not unseen:
        return
    for key, value in estimator.get_params().items():
        argument = key.split("__")[-1]
        if argument == "prior":
            estimator.set_params(**{key: without_features(value, unseen)})
        elif argument in ("required", "forbidden") and is_arc_list(value):
            arcs = [[resolve_column(end, table.names, table.naming, argument) for end in arc] for arc in value]
            estimator.set_params(**{key: [tuple(arc) for arc in arcs if unseen.isdisjoint(arc)]})


def _restored_member(model: TableClassifier, schema: Schema, features: list[int]) -> Member:
    in_order = len(read_features(features, schema)) == len(model.schema_.columns) and features == sorted(set(features))
    require(in_order and set(model.schema_.classes) <= set(schema.classes), "a member has other columns")
    if not isinstance(model, NetworkModel):
        return own_codes_member(model, schema, np.array(features))
    require(model.schema_ == narrow_schema(schema, features), "a member has other columns")
    return NestedMember(members_of(model), schema)


def _cross_predict(
    fitter: MemberFitter, estimator: Classifier, sample: MemberSample, labeled: LabeledTable, folds: np.ndarray
) -> np.ndarray:
    """One member's probabilities on the labeled rows, from the same member fitted again without each fold."""
    outputs = np.zeros((len(folds), len(labeled.classes)))
    for fold in np.unique(folds[folds >= 0]):
        repeats = sample.repeats * (folds != fold)
        if not _has_two_classes(labeled, repeats):
            repeats = (folds != fold).astype(int)
        member = fitter.fit(clone(estimator), MemberSample(sample.features, repeats))
        outputs[folds == fold] = member.proba(fitter.encoded)[folds == fold]
    return outputs[folds >= 0]


def _has_two_classes(labeled: LabeledTable, repeats: np.ndarray) -> bool:
    return len(np.unique(labeled.labels[(repeats > 0) & (labeled.labels != UNLABELED)])) > 1


@shared
class BootstrapEnsembleClassifier(ResamplingEnsemble):
    """Bagging: an ensemble in which each member learns from rows drawn with replacement.

    Combining the members lowers the variance of a model that changes much with its training rows, such as a decision
    tree or a network whose structure is learned. Naive Bayes is so stable that its copies hardly differ.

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
        groups = [known]
        if check_choice("resample", self.resample, ("all", "labeled")) == "all" and not known.all():
            groups.append(~known)
        repeats = np.ones(len(known), dtype=np.int32)
        while True:
            for group in groups:
                size = group.sum()
                repeats[group] = np.bincount(random.randint(size, size=size), minlength=size)
            if _has_two_classes(labeled, repeats):
                return MemberSample(np.arange(len(labeled.table.names)), repeats)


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
