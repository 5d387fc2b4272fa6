"""An ensemble of the user's own cards, estimators and structures."""

import inspect
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any, Self, cast

import numpy as np
import pandas as pd

from bnens._basics.arguments import Classifier, Seed, listing
from bnens._basics.hooks import track
from bnens._core.counts.counts import Scope
from bnens._core.data.dataset import Dataset
from bnens._core.data.learning import SchemaOptions
from bnens._core.data.rows import Rows
from bnens._core.data.schema import Schema
from bnens._core.learners.fitting import Fitting, ModelLearner
from bnens._core.learners.structures import GivenStructure, SeveralNetworks, is_learner, resolve_structure
from bnens._core.nodes.combining import WEIGHABLE, HeldOutOutputs, Rule, check_rule, is_trained
from bnens._core.nodes.model import FittedModel
from bnens._core.nodes.pools import Mean
from bnens._core.nodes.wrappers import Recoded, reading_alike
from bnens._estimators.access import (
    can_stream,
    fit_rows,
    fitted_model,
    schema_options,
    selects_structure,
)
from bnens._estimators.augmented import ANBClassifier
from bnens._estimators.docstrings import shared
from bnens._estimators.inner_models import (
    is_card_file,
    is_model,
    member_names,
    member_weights,
    named_members,
    new_classifier,
)
from bnens._estimators.member_fitting import MemberEnsemble, MemberPlan, without_own_counts
from bnens._estimators.network_model import CountModel, NetworkModel
from bnens._estimators.training import random_generator, seeded
from bnens.cards import from_card
from bnens.exceptions import ParameterError

_SHARED_ARGUMENTS = ("prior", "estimate", "categorical_features", "numeric", "missing", "weight_kind")


@shared
class EnsembleClassifier(CountModel, MemberEnsemble):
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
        A weight for each member, in their order or by their names, under "mean", "geometric", "product" or "vote".
        Under "evidence" it is the member's prior probability. They are scaled to sum to one. None gives equal weights.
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
    $member_weights_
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

    _saved = ("estimators_",)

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

    def _parts(self) -> list[Classifier]:
        """An estimator for each member, with the ensemble's own settings; none if all the members are structures."""
        if not self._has_models():
            return []
        given = [member for _, member in named_members(self.members)]
        built = [new_classifier(member, "A member") if is_model(member) else ANBClassifier(member) for member in given]
        for name in _SHARED_ARGUMENTS:
            if not _is_default(self, name):
                takers = [model for model in built if name in model.get_params() and _is_default(model, name)]
                if not takers and str(getattr(self, name)) != "mdl":  # models in format 2 hold it as their default
                    raise ParameterError(f"No member takes the ensemble's {name}. Set it on the members themselves.")
                for model in takers:
                    model.set_params(**{name: getattr(self, name)})
        return built

    def _seeded_parts(self) -> list[Classifier]:
        random = random_generator(self.random_state)
        return [seeded(model, random.randint(2**31)) for model in self._parts()]

    def _plans(self, labeled: Dataset, random: np.random.RandomState) -> list[MemberPlan]:
        self._check_rule()
        return [MemberPlan(model) for model in self._seeded_parts()]

    def _can_stream(self) -> bool:
        if not self._has_models():
            return True
        options = {repr(_unless_named(schema_options(model))) if can_stream(model) else None for model in self._parts()}
        return len(options) == 1 and None not in options and not is_trained(self.combiner)

    def _can_add_chunks(self) -> bool:
        try:
            return super()._can_add_chunks() and not self._has_models()
        except ParameterError:  # asking for an attribute must not raise; fit will
            return False

    def _schema_options(self) -> SchemaOptions:
        if self._has_models():
            first, *others = (schema_options(cast(NetworkModel, model)) for model in self._parts() if can_stream(model))
            return first if all(repr(own) == repr(first) for own in others) else _unless_named(first)
        return super()._schema_options()

    def _model_learner(self, schema: Schema) -> ModelLearner:
        learners = []
        for _, member in named_members(self.members):
            if is_learner(member):
                learners.append(member)
            else:
                learners.append(GivenStructure(resolve_structure(member, schema, "members")))
        return _UnderRule(SeveralNetworks(learners), self._under_fixed_rule)

    def _learn(self, schema: Schema, rows: Rows) -> FittedModel:
        rule = self._check_rule()
        if not self._has_models():
            self.__dict__.pop("estimators_", None)
            fitted = super()._learn(schema, rows)
            return fitted.combined(rule, fitted.held_out_outputs(rows)) if is_trained(rule) else fitted
        self.estimators_ = self._seeded_parts()
        for model in track(self.estimators_, "Fitting members", len(self.estimators_)):
            fit_rows(cast(NetworkModel, model), schema, rows)
        members = [Recoded.of_model(fitted_model(model), schema, is_resampled=False) for model in self.estimators_]
        return self._under_fixed_rule(without_own_counts(Mean(reading_alike(members))))

    def _fit(self, labeled: Dataset) -> Self:
        texts = labeled.table.texts  # which only some of the members may read
        shares_schema = self._can_stream() and texts <= self._schema_options().text_choice(labeled.table).among(texts)
        return CountModel._fit(self, labeled) if shares_schema else MemberEnsemble._fit(self, labeled)

    def _fit_holding_out(self, labeled: Dataset, random: np.random.RandomState) -> HeldOutOutputs:
        if self._has_models():
            return MemberEnsemble._fit_holding_out(self, labeled, random)
        return CountModel._fit_holding_out(self, labeled, random)

    def _holds_rows_out(self) -> bool:
        return is_trained(self.combiner)

    def _check_rule(self) -> Rule:
        rule = check_rule(self.combiner)
        if self.weights is not None and rule not in WEIGHABLE:
            raise ParameterError(f"weights go with the combiners {listing(WEIGHABLE)}, not with {rule!r}.")
        return rule

    def _names(self, n_members: int) -> tuple[str, ...]:
        entries = named_members(self.members)
        return member_names(entries if len(entries) == n_members else [(None, None)] * n_members)  # a learner's several

    def _member_weights(self, n_members: int) -> np.ndarray | None:
        return None if self.weights is None else member_weights(self.weights, self._names(n_members))

    def _under_fixed_rule(self, fitted: FittedModel) -> FittedModel:
        """A trained rule is left for later, as it needs the rows."""
        rule = self._check_rule()
        return fitted if is_trained(rule) else fitted.combined(rule, weights=self._member_weights(len(fitted.members)))

    def _install(self, fitted: FittedModel) -> Self:
        self.member_names_ = self._names(len(fitted.members))
        super()._install(fitted)
        if hasattr(self, "member_weights_"):
            self.member_weights_.index = pd.Index(self.member_names_, name="member")
        if hasattr(self, "estimators_"):
            del self.counts_  # each member has its own
        return self

    def _selects_structure(self) -> bool:
        if self._has_models():
            return any(map(selects_structure, getattr(self, "estimators_", None) or self._parts()))
        return any(is_learner(member) for _, member in named_members(self.members))

    def _saved_arguments(self) -> dict[str, Any]:
        """In the place of a learner stands what it chose, and in the place of a card's file what that says."""
        given = [member for _, member in named_members(self.members)]
        if not any(is_learner(member) or is_card_file(member) for member in given):
            return {}
        if self._has_models():
            pairs = zip(given, self.estimators_, strict=True)
            saved = [model.network_.structure if is_learner(member) else member for member, model in pairs]
            saved = [from_card(member) if is_card_file(member) else member for member in saved]
        else:
            saved = [network.structure for network in self.networks_]
        return {"members": dict(zip(self.member_names_, saved, strict=True))}


@dataclass(frozen=True)
class _UnderRule:
    """A learner whose members are then combined, in `fit` and in `partial_fit` alike."""

    learner: ModelLearner
    combine: Callable[[FittedModel], FittedModel]

    def learn(self, fitting: Fitting) -> FittedModel:
        return self.combine(self.learner.learn(fitting))

    def possible_scopes(self, schema: Schema) -> Iterable[Scope]:
        return self.learner.possible_scopes(schema)


def _unless_named(options: SchemaOptions) -> SchemaOptions:
    """The options with no free text, unless the user named some. Naive Bayes then reads a table as AODE does."""
    return replace(options, text_features=()) if isinstance(options.text_features, str) else options


def _is_default(model: Classifier, name: str) -> bool:
    value, parameter = getattr(model, name), inspect.signature(type(model)).parameters.get(name)
    return parameter is not None and isinstance(value, str | int | float) and value == parameter.default
