"""An ensemble of the user's own cards, estimators and structures."""

import inspect
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Self, cast

import numpy as np
from sklearn.base import clone

from bnens._basics.progress import track
from bnens._basics.types import Classifier, Seed
from bnens._core.counts.counts import Counts, weighting_of, with_weighting
from bnens._core.data.encoding import Encoded
from bnens._core.data.learning import KEEPING_NUMBERS, SchemaOptions
from bnens._core.data.rows import Rows
from bnens._core.data.schema import Schema, learn_schema
from bnens._core.data.targets import LabeledTable
from bnens._core.data.threads import map_threads
from bnens._core.learners.fitting import ModelLearner
from bnens._core.learners.several import SeveralNetworks
from bnens._core.learners.shapes import GivenStructure
from bnens._core.learners.single import is_learner, resolve_structure
from bnens._core.nodes.combining import WEIGHABLE, Rule, check_rule, is_trained, make_combiner
from bnens._core.nodes.members import Member
from bnens._core.nodes.model import FittedModel
from bnens._core.nodes.nested import NestedMember, reading_alike
from bnens._core.nodes.state import State, require
from bnens._estimators.access import (
    can_stream,
    fit_rows,
    fitted_model,
    schema_options,
    scores_every_row,
    selects_structure,
    takes_unlabeled,
)
from bnens._estimators.augmented import ANBClassifier
from bnens._estimators.base import ModelStore, StagedClassifier, TableClassifier, fit_table, holds_rows_out
from bnens._estimators.class_shares import learned_shares
from bnens._estimators.cross_fitting import cross_fit
from bnens._estimators.docstrings import shared
from bnens._estimators.foreign import learn_input_format
from bnens._estimators.member_fitting import MemberSample, PublicFitter
from bnens._estimators.member_list import build_member, is_model, member_names, member_weights, named_members
from bnens._estimators.network_model import CountModel, NetworkModel
from bnens._estimators.randomness import random_generator, seeded
from bnens._estimators.training import HeldOut
from bnens.exceptions import ParameterError

_SHARED_ARGUMENTS = ("prior", "estimate", "categorical_features", "numeric", "missing", "weight_kind")


@shared
class EnsembleClassifier(CountModel, StagedClassifier):
    """An ensemble of members that you choose: cards, classifiers or network structures.

    Each member learns from all the rows, and `combiner` joins their probabilities, by default in a weighted mean::

        P(y | x) = sum over the members m of w_m P_m(y | x)

    Choose it for voting or stacking over models of different kinds, or to combine structures of your own. If every
    member is made of Bayesian networks, the ensemble can be saved, explained and drawn.

    Each of `prior`, `estimate`, `categorical_features`, `numeric`, `missing` and `weight_kind` goes to every member
    that has the argument and leaves it at its default.

    Parameters
    ----------
    members : list, dict or callable
        Each entry is a card's name or path, any classifier, or a structure in a form that `ANBClassifier` takes. A
        dict names them. A function is a learner that takes `Statistics` and returns several structures.
    $combiner

        The held-out outputs come from leave-one-out if every member is a structure and `fit` has no `groups`, and
        otherwise from five folds.
        `partial_fit` needs members that are all structures, and a rule that is not trained.
    weights : list or dict of float, default=None
        A weight for each member, in their order or by their names, under the "mean", the "product" or the "vote". They
        are scaled to sum to one. None gives equal weights.
    $n_jobs
    $random_state
        It seeds the folds, and each member that has no seed of its own.
    $prior
    $estimate
    $categorical_features
    $numeric
    $missing
    $weight_kind

    Attributes
    ----------
    member_names_ : tuple of str
        The members' names: those that you gave, or else their cards' or classes' names. Structures are numbered.
    $estimators_
        It is not set if all are structures.
    $combiner_
    $networks_
        They are those of every member, and are set only if all the members are made of networks.
    $counts_
        It is set only if all the members are structures, which share it.
    $classes_
    $schema_
    $n_features_in_
    $feature_names_in_

    See Also
    --------
    BootstrapEnsembleClassifier : Makes its members by resampling the rows.
    PrunedEnsembleClassifier : Keeps only the most useful members.

    References
    ----------
    Kittler, Hatef, Duin and Matas (1998). On combining classifiers. IEEE Transactions on Pattern Analysis and Machine
    Intelligence, 20.

    Examples
    --------
    >>> import bnens
    >>> X = bnens.datasets.load_sample("wine")
    >>> y = X.pop("class")
    >>> members = {"tree": "tan", "bell": "gaussian_nb", "own": {"hue": ["flavanoids", "proline"]}}
    >>> model = bnens.EnsembleClassifier(members, weights=[2, 2, 1]).fit(X[::2], y[::2])
    >>> model.member_names_
    ('tree', 'bell', 'own')
    >>> round(model.score(X[1::2], y[1::2]), 2)
    0.94
    """

    estimators_: list[Any]

    def __init__(
        self,
        members: Any,
        *,
        combiner: Rule = "mean",
        weights: Any = None,
        n_jobs: int | None = None,
        random_state: Seed = None,
        prior: Any = 1.0,
        estimate: str = "mean",
        categorical_features: Any = "auto",
        numeric: Any = "auto",
        missing: str = "marginalize",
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
        self.members = members
        self.combiner = combiner
        self.weights = weights
        self.random_state = random_state

    # What the members are decides the way to fit them. Structures share one set of counts. Network models that read a
    # table alike share one schema. Any others each get the table itself.

    def _has_models(self) -> bool:
        return any(is_model(member) for _, member in named_members(self.members))

    def _estimators(self) -> list[Classifier]:
        """A new estimator for each member, with the ensemble's own settings."""
        random, entries = random_generator(self.random_state), named_members(self.members)
        built = [build_member(member) if is_model(member) else ANBClassifier(member) for _, member in entries]
        for name in _SHARED_ARGUMENTS:
            if not _is_default(self, name):
                takers = [model for model in built if name in model.get_params() and _is_default(model, name)]
                if not takers and getattr(self, name) != "mdl":  # saved models hold it as their default
                    raise ParameterError(f"No member takes the ensemble's {name}. Set it on the members themselves.")
                for model in takers:
                    model.set_params(**{name: getattr(self, name)})
        return [seeded(model, random.randint(2**31)) for model in built]

    def _can_stream(self) -> bool:
        if not self._has_models():
            return True
        options = {repr(schema_options(model)) if can_stream(model) else None for model in self._estimators()}
        return len(options) == 1 and None not in options and not is_trained(self.combiner)

    def _can_add_chunks(self) -> bool:
        try:
            return super()._can_add_chunks() and not self._has_models()
        except ParameterError:  # asking for an attribute must not raise; fit will
            return False

    @property
    def _takes_unlabeled(self) -> bool:
        return self._has_models() and all(map(takes_unlabeled, self._estimators()))

    def _schema_options(self) -> SchemaOptions:
        if self._has_models():
            return schema_options(cast(NetworkModel, self._estimators()[0]))
        return super()._schema_options()

    def _holds_rows_out(self) -> bool:
        models = self._estimators() if self._has_models() else []
        of_members = (holds_rows_out(model) for model in models if isinstance(model, TableClassifier))
        return is_trained(self.combiner) or any(of_members)

    def _scores_every_row(self) -> bool:
        return is_trained(self.combiner) or (self._has_models() and any(map(scores_every_row, self._estimators())))

    def _model_learner(self, schema: Schema) -> ModelLearner:
        learners = []
        for _, member in named_members(self.members):
            if is_learner(member):
                learners.append(member)
            else:
                learners.append(GivenStructure(resolve_structure(member, schema, "members")))
        return SeveralNetworks(learners)

    def _learn(self, schema: Schema, rows: Rows) -> FittedModel:
        self._check_rule()
        if not self._has_models():
            self.__dict__.pop("estimators_", None)
            fitted = super()._learn(schema, rows)
            if not is_trained(self.combiner):
                return fitted
            outputs, sample = fitted.held_out_outputs(rows)
            return replace(fitted, combiner=make_combiner(self.combiner, outputs, sample.labels, sample.weights))
        self.estimators_ = self._estimators()
        for model in track(self.estimators_, "Fitting members", len(self.estimators_)):
            fit_rows(cast(NetworkModel, model), schema, rows)
        members = [NestedMember.under(fitted_model(model), schema, resampled=False) for model in self.estimators_]
        return _ensemble_of(schema, reading_alike(members))

    def _fit(self, labeled: LabeledTable) -> Self:
        if self._can_stream():
            return super()._fit(labeled)
        self._fit_separately(labeled, hold_out=is_trained(self.combiner))
        return self

    def _fit_holding_out(self, labeled: LabeledTable, random: np.random.RandomState) -> HeldOut:
        if not self._has_models():
            return super()._fit_holding_out(labeled, random)
        return cast(HeldOut, self._fit_separately(labeled, hold_out=True))

    def _fit_separately(self, labeled: LabeledTable, *, hold_out: bool) -> HeldOut | None:
        rule, schema = self._check_rule(), learn_schema(labeled, KEEPING_NUMBERS)
        self.estimators_ = estimators = self._estimators()
        fitted = map_threads(lambda model: _fit_member(model, schema, labeled), estimators, self.n_jobs)
        fitted = _ensemble_of(schema, list(track(fitted, "Fitting members", len(estimators))))
        held = None
        if hold_out:
            refit, random = partial(_refit, estimators, schema, labeled), random_generator(self.random_state)
            held = cross_fit(self, refit, len(estimators), labeled, random)
        if held is not None and is_trained(rule):
            fitted = replace(fitted, combiner=make_combiner(rule, *held))
        else:
            fitted = self._with_fixed_rule(fitted, (learned_shares(model, labeled) for model in estimators))
        self._install(fitted)
        return held

    def _check_rule(self) -> Rule:
        rule = check_rule(self.combiner)
        if self.weights is not None and rule not in WEIGHABLE:
            raise ParameterError(f'weights go with the combiner "mean", "product" or "vote", not with {rule!r}.')
        return rule

    def _names(self, n_members: int) -> tuple[str, ...]:
        entries = named_members(self.members)
        return member_names(entries if len(entries) == n_members else [(None, None)] * n_members)  # a learner's several

    def _with_fixed_rule(self, fitted: FittedModel, shares: Iterable[np.ndarray] | None = None) -> FittedModel:
        weights = None if self.weights is None else member_weights(self.weights, self._names(len(fitted.members)))
        return fitted.with_fixed_rule(self._check_rule(), weights, shares)

    def _install(self, fitted: FittedModel) -> Self:
        """Members that come with no rule get a fixed one here, where their number is known."""
        self.member_names_ = self._names(len(fitted.members))
        if fitted.is_mean and not is_trained(self._check_rule()):
            fitted = self._with_fixed_rule(fitted)
        self.combiner_ = fitted.combiner
        super()._install(fitted)
        if hasattr(self, "estimators_"):
            del self.counts_  # each member has its own
        return self

    def _selects_structure(self) -> bool:
        if self._has_models():
            return any(map(selects_structure, self._estimators()))
        return any(is_learner(member) for _, member in named_members(self.members))

    def _saved_arguments(self) -> dict[str, Any]:
        """In the place of a learner stands what it chose."""
        given = [member for _, member in named_members(self.members)]
        if not any(map(is_learner, given)):
            return {}
        if self._has_models():
            pairs = zip(given, self.estimators_, strict=True)
            saved = [model.network_.structure if is_learner(member) else member for member, model in pairs]
        else:
            saved = [network.structure for network in self.networks_]
        return {"members": dict(zip(self.member_names_, saved, strict=True))}

    def _state(self, store: ModelStore) -> State:
        if not hasattr(self, "estimators_"):
            return super()._state(store)
        return {
            "schema": store.write_schema(self.schema_),
            "models": [store.write_model(model) for model in self.estimators_],
            "own_schemas": self._ensemble.reads_raw_cells,
            "combiner": store.write_combiner(self.combiner_),
        }

    def _restore(self, state: State, store: ModelStore) -> Self:
        if "models" not in state:
            return super()._restore(state, store)
        schema = store.read_schema(state["schema"])
        self.estimators_ = [store.read_model(model) for model in state["models"]]
        require(self.estimators_, "it has no members")
        members = []
        for model in self.estimators_:
            same_names = (model.schema_.features, model.schema_.classes) == (schema.features, schema.classes)
            require(same_names if state["own_schemas"] else model.schema_ == schema, "a member has other columns")
            raw_features = schema.features if state["own_schemas"] else None
            members.append(NestedMember(fitted_model(model), schema, raw_features, resampled=False))
        combiner = store.read_combiner(state["combiner"], len(members), len(schema.classes))
        return self._install(replace(_ensemble_of(schema, members), combiner=combiner))


def _is_default(model: Classifier, name: str) -> bool:
    value, parameter = getattr(model, name), inspect.signature(type(model)).parameters.get(name)
    return parameter is not None and isinstance(value, str | int | float) and value == parameter.default


def _ensemble_of(schema: Schema, members: Sequence[Member]) -> FittedModel:
    """It has no tables of its own, and reads weights as its first network does."""
    networks = [network for member in members for network in member.networks]
    weighting = weighting_of(networks[0].counts) if networks else None
    return FittedModel(with_weighting(Counts(schema), weighting), tuple(members))


def _fit_member(model: Classifier, schema: Schema, labeled: LabeledTable) -> Member:
    if isinstance(model, TableClassifier):
        fit_table(model, labeled)
        return NestedMember(fitted_model(model), schema, schema.features, resampled=False)
    everything = MemberSample(np.arange(len(schema.columns)), np.ones(len(labeled.labels), dtype=np.int64))
    return PublicFitter(learn_input_format(model, labeled), labeled).fit(model, everything)


def _refit(
    models: Sequence[Classifier],
    schema: Schema,
    labeled: LabeledTable,
    position: int,
    shares: np.ndarray,
    rows: np.ndarray,
) -> np.ndarray:
    """The probabilities of these `rows` under a copy of one member, fitted on these `shares` of the rows."""
    kept = np.flatnonzero(shares)
    training = replace(labeled.take(kept), weights=(labeled.weights * shares)[kept])
    return _fit_member(clone(models[position]), schema, training).proba(Encoded.of_raw(labeled.table.take(rows)))
