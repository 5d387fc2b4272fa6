"""The one way in which an ensemble fits other models as its members, each on its own rows and columns."""

import warnings
from abc import abstractmethod
from functools import partial
from typing import Any, NamedTuple, Self, cast

import numpy as np
from sklearn.base import clone

from bnens._basics.arguments import Classifier, Seed
from bnens._basics.hooks import track
from bnens._core.counts.counts import Counts, weighting_of, with_weighting
from bnens._core.data.dataset import Dataset
from bnens._core.data.encoding import Batch, Encoded
from bnens._core.data.folds import NO_FOLD, Folds, table_folds
from bnens._core.data.learning import KEEPING_NUMBERS
from bnens._core.data.rows import MemoryRows
from bnens._core.data.schema import (
    is_of_matrix,
    learn_schema,
    narrow_rows,
    narrow_schema,
    position_of,
    table_schema,
    with_calendar_parts,
)
from bnens._core.data.threads import map_threads
from bnens._core.data.weights import evidence
from bnens._core.nodes.combining import HeldOutOutputs, Rule, check_rule, is_trained
from bnens._core.nodes.model import FittedModel
from bnens._core.nodes.node import Node
from bnens._core.nodes.pools import Mean
from bnens._core.nodes.wrappers import Recoded, reading_alike
from bnens._estimators.access import can_stream, fit_rows, fitted_model, schema_options
from bnens._estimators.base import StagedClassifier, TableClassifier, fit_table, has_own_fit
from bnens._estimators.foreign import ForeignLeaf, FrameInput, aligned_probabilities, learn_input_format
from bnens._estimators.inner_models import weight_kind_of
from bnens._estimators.network_model import NetworkModel
from bnens._estimators.training import call_fit, learned_priors, random_generator, rule_weights
from bnens.exceptions import DataError, FittingWarning, ParameterError, UnseenCategoryWarning, WeightWarning

_N_FOLDS = 5


class MemberPlan(NamedTuple):
    """An unfitted `estimator`, and what it learns from.

    Attributes
    ----------
    features : the positions of its columns; None in an ensemble that does not resample
    repeats : how many times it gets each row, (n_rows,); None for once
    factors : multiply the rows' weights. They take a part of a row that counts several observations
    """

    estimator: Any
    features: np.ndarray | None = None
    repeats: np.ndarray | None = None
    factors: np.ndarray | float = 1.0

    @property
    def row_factors(self) -> np.ndarray | float:
        """What each row's weight is multiplied by, repeats included."""
        return self.factors if self.repeats is None else self.repeats * self.factors


class MemberEnsemble(StagedClassifier):
    """An ensemble of other classifiers. A subclass gives `_parts` and `_plans`."""

    combiner: Rule
    n_jobs: int | None
    random_state: Seed
    estimators_: list[Any]

    @abstractmethod
    def _plans(self, labeled: Dataset, random: np.random.RandomState) -> list[MemberPlan]:
        """Check the model's own arguments, and say what each member is and learns from."""

    def _member_weights(self, n_members: int) -> np.ndarray | None:
        """The user's weight for each member, under a fixed rule."""
        return None

    def _fit(self, labeled: Dataset) -> Self:
        self._fit_members(labeled, hold_out=is_trained(self.combiner))
        return self

    def _fit_holding_out(self, labeled: Dataset, random: np.random.RandomState) -> HeldOutOutputs:
        return cast(HeldOutOutputs, self._fit_members(labeled, hold_out=True))

    def _fit_members(self, labeled: Dataset, *, hold_out: bool) -> HeldOutOutputs | None:
        rule, random = check_rule(self.combiner), random_generator(self.random_state)
        plans = self._plans(labeled, random)
        fitter = MemberFitter(labeled, None if plans[0].features is None else plans[0].estimator)
        members = list(track(map_threads(fitter.fit, plans, self.n_jobs), "Fitting members", len(plans)))
        held = self._cross_fit(fitter, plans, labeled, random) if hold_out else None
        priors = (learned_priors(plan.estimator, labeled, plan.row_factors) for plan in plans)
        fitted = without_own_counts(Mean(reading_alike(members)))
        fitted = fitted.combined(rule, held, self._member_weights(len(plans)), priors)
        self._keep(plans)
        self._install(fitted)
        return held

    def _keep(self, plans: list[MemberPlan]) -> None:
        """Set the fitted attributes that come from the plans, whose estimators are fitted by now."""
        self.estimators_ = [plan.estimator for plan in plans]

    def _install(self, fitted: FittedModel) -> Self:
        self.combiner_ = fitted.combiner
        return super()._install(fitted)

    def _cross_fit(
        self, fitter: "MemberFitter", plans: list[MemberPlan], labeled: Dataset, random: np.random.RandomState
    ) -> HeldOutOutputs:
        """The members' outputs on the labeled rows, from fitting each member again without each fold.

        A row that counts several observations is divided among the folds, and has an output in each of them.
        """
        folds = table_folds(labeled, _N_FOLDS, random, weight_kind_of(self))
        outside = shares_outside_folds(labeled, folds)

        def outputs_of(plan: MemberPlan) -> np.ndarray:
            outputs = np.zeros((len(folds.rows), len(labeled.classes)))
            for fold, shares in outside.items():
                own = plan._replace(estimator=clone(plan.estimator), factors=plan.factors * shares)
                if not has_two_classes(labeled, own.row_factors):  # its own draw of the rows leaves too few
                    own = own._replace(repeats=None, factors=shares)
                is_held = folds.folds == fold
                outputs[is_held] = fitter.answers(fitter.fit(own), folds.rows[is_held])
            return outputs

        with warnings.catch_warnings():
            # A rare level is new to some fold, and the fit on all the rows has said the rest.
            for category in (UnseenCategoryWarning, FittingWarning, WeightWarning):
                warnings.simplefilter("ignore", category)
            of_members = track(map_threads(outputs_of, plans, self.n_jobs), "Holding out", len(plans))
            outputs = np.stack(list(of_members), axis=1)
        held = folds.folds != NO_FOLD
        rows = folds.rows[held]
        weights = rule_weights(self, labeled)[rows] * (folds.weights[held] / labeled.weights[rows])
        return HeldOutOutputs(outputs[held], labeled.labels[rows], weights)


class MemberFitter:
    """Fits the estimator of a plan in place, and returns it as a node under one `schema`.

    Parameters
    ----------
    resampled : the estimator of which every member is a copy with rows or columns of its own; None if each has all.
        Copies of a network model share their levels and cuts, and a row that is drawn twice has twice the weight. Any
        other classifier reads the table for itself, and gets such a row twice.
    """

    def __init__(self, labeled: Dataset, resampled: Any = None) -> None:
        self._labeled, self._is_resampling = labeled, resampled is not None
        self._encoded: Encoded | None = None
        if self._is_resampling and _learns_from_codes(resampled):
            options = schema_options(resampled)
            self.schema = learn_schema(labeled, options)
            self._encoded = self.schema.encode(labeled.table)
            self._weighting = labeled.weighting(options.weight_kind)
            self._groups = labeled.fold_groups(options.weight_kind)
            return
        self.schema = learn_schema(labeled, KEEPING_NUMBERS)
        if self._is_resampling:  # the table is converted once for all the copies
            is_foreign = not isinstance(resampled, TableClassifier)
            self._format = (
                learn_input_format(resampled, labeled) if is_foreign else FrameInput(self.schema, keep_names=True)
            )
            self._data = self._format.convert(labeled.table)

    def fit(self, plan: MemberPlan) -> Node:
        features = np.arange(len(table_schema(self.schema).columns)) if plan.features is None else plan.features
        if self._encoded is not None:
            return self._fit_on_codes(plan, features, self._encoded)
        labeled, estimator = self._labeled, plan.estimator
        if plan.repeats is None and np.isscalar(plan.factors):
            rows, drawn = np.arange(len(labeled)), labeled
        else:
            weights = labeled.weights * plan.factors
            rows = np.repeat(np.arange(len(weights)), (weights > 0) * (1 if plan.repeats is None else plan.repeats))
            drawn = labeled.take(rows, weights[rows])

        if self._is_resampling:  # our public `fit` sees that a repeated row is a copy, and keeps both in one fold
            input_format = self._format
            call_fit(estimator, input_format.select(self._data, rows, features), drawn)
        elif isinstance(estimator, TableClassifier):
            fit_table(estimator, drawn)
        else:
            input_format = learn_input_format(estimator, drawn)
            call_fit(estimator, input_format.convert(drawn.table), drawn)

        if isinstance(estimator, TableClassifier):
            if is_of_matrix(estimator.schema_) and not is_of_matrix(self.schema):
                raise ParameterError(
                    "One member has `numeric='counts'`, which makes one feature of all the columns, and another reads "
                    "them one by one. Give it to every member, or combine them with scikit-learn's VotingClassifier."
                )
            names = tuple(self.schema.features[position] for position in features)
            return Recoded(fitted_model(estimator), self.schema, names, self._is_resampling)
        return ForeignLeaf(
            partial(aligned_probabilities, estimator, classes=self.schema.classes), input_format, features
        )

    def answers(self, member: Node, rows: np.ndarray) -> np.ndarray:
        """The probabilities that such a member gives these training rows."""
        if self._encoded is None or member.reads_raw_cells:
            return member.proba(Encoded.of_raw(self._labeled.table.take(rows)))
        return member.proba(self._encoded.take(rows))

    def _fit_on_codes(self, plan: MemberPlan, features: np.ndarray, encoded: Encoded) -> Node:
        names = with_calendar_parts(self.schema, (self.schema.features[position] for position in features))
        labeled, own = self._labeled, narrow_schema(self.schema, (position_of(self.schema, name) for name in names))
        weights = evidence(self._weighting, labeled.labels, labeled.weights) * plan.row_factors
        batch = Batch(narrow_rows(encoded, self.schema, own), labeled.labels, weights, self._groups)
        fit_rows(plan.estimator, own, MemoryRows.of(batch.take(np.flatnonzero(weights)), weighting=self._weighting))
        return Recoded.of_model(fitted_model(plan.estimator), self.schema, is_resampled=True)


def without_own_counts(pool: Node) -> FittedModel:
    """A model of other models. It has no tables, and reads the rows' weights as its first network does."""
    networks = [network for member in pool.members for network in member.networks]
    return FittedModel(
        pool, with_weighting(Counts(pool.schema), weighting_of(networks[0].counts) if networks else None)
    )


def has_two_classes(labeled: Dataset, weights: np.ndarray | float) -> bool:
    return len(np.unique(labeled.labels[(weights > 0) & labeled.is_labeled])) > 1


def _learns_from_codes(estimator: Classifier) -> bool:
    """Whether it can learn from encoded rows. An ensemble whose members each read the table itself cannot."""
    is_ensemble = hasattr(estimator, "members")
    return can_stream(estimator) if is_ensemble else isinstance(estimator, NetworkModel) and not has_own_fit(estimator)


def shares_outside_folds(labeled: Dataset, folds: Folds) -> dict[int, np.ndarray]:
    """For each fold that has rows, the share of each row's weight that is outside it."""
    shares = {}
    for fold in np.unique(folds.folds[folds.folds != NO_FOLD]).tolist():
        shares[fold] = np.bincount(folds.rows, folds.weights * (folds.folds != fold)) / labeled.weights
        if not has_two_classes(labeled, shares[fold]):
            unit = "rows" if labeled.groups is None else "groups"
            raise DataError(f"Held-out outputs need two classes of at least two {unit} each. Give more labeled {unit}.")
    return shares
