"""Fitting an ensemble's members, each on its own rows and columns of one table."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple, Protocol, TypeGuard, cast

import numpy as np

from bnens._basics.types import Classifier
from bnens._core.data.cells import narrow_rows, narrow_schema
from bnens._core.data.encoding import Batch, Encoded
from bnens._core.data.learning import KEEPING_NUMBERS
from bnens._core.data.rows import MemoryRows
from bnens._core.data.schema import Schema, learn_schema
from bnens._core.data.targets import LabeledTable
from bnens._core.data.weights import evidence
from bnens._core.nodes.members import Member
from bnens._core.nodes.nested import NestedMember
from bnens._estimators.access import can_stream, fit_rows, fitted_model, schema_options
from bnens._estimators.base import TableClassifier, has_own_fit
from bnens._estimators.foreign import ForeignMember, FrameInput, InputFormat, aligned_probabilities, learn_input_format
from bnens._estimators.network_model import NetworkModel
from bnens._estimators.training import call_fit


class MemberSample(NamedTuple):
    """What one member learns from: the columns at `features`, and each row as many times as `repeats` says.

    `factors` (n_rows,) multiply the weights. They take a part of a row that counts several observations.
    """

    features: np.ndarray
    repeats: np.ndarray
    factors: np.ndarray | float = 1.0


class MemberFitter(Protocol):
    schema: Schema

    def fit(self, estimator: Classifier, sample: MemberSample) -> Member:
        """Fit the estimator in place, and return it as a member."""

    def answers(self, member: Member, rows: np.ndarray) -> np.ndarray:
        """The probabilities that such a member gives these training rows."""


def shares_a_schema(estimator: Classifier) -> TypeGuard[NetworkModel]:
    """Whether it can learn from encoded rows. An ensemble whose members each read the table itself cannot."""
    is_ensemble = hasattr(estimator, "members")
    return can_stream(estimator) if is_ensemble else isinstance(estimator, NetworkModel) and not has_own_fit(estimator)


def member_fitter(estimator: Classifier, labeled: LabeledTable) -> MemberFitter:
    """The way to fit copies of this estimator."""
    if shares_a_schema(estimator):
        return SharedSchemaFitter(estimator, labeled)
    if isinstance(estimator, TableClassifier):
        return PublicFitter(FrameInput(learn_schema(labeled, KEEPING_NUMBERS), keep_names=True), labeled)
    return PublicFitter(learn_input_format(estimator, labeled), labeled)


class SharedSchemaFitter:
    """For network models. Levels and cuts are learned once, and a row drawn twice has twice the weight."""

    def __init__(self, estimator: NetworkModel, labeled: LabeledTable) -> None:
        options = schema_options(estimator)
        self.schema = learn_schema(labeled, options)
        self._encoded, self._labeled = self.schema.encode(labeled.table), labeled
        self._weighting = labeled.weighting(options.weight_kind)
        self._groups = labeled.fold_groups(options.weight_kind)
        self._weights = evidence(self._weighting, labeled.labels, labeled.weights)

    def fit(self, estimator: Classifier, sample: MemberSample) -> Member:
        own = narrow_schema(self.schema, sample.features)
        weights = self._weights * sample.repeats * sample.factors
        batch = Batch(narrow_rows(self._encoded, self.schema, own), self._labeled.labels, weights, self._groups)
        rows = MemoryRows.of(batch.take(np.flatnonzero(weights)), weighting=self._weighting)
        fit_rows(cast(NetworkModel, estimator), own, rows)
        return NestedMember.under(fitted_model(estimator), self.schema)

    def answers(self, member: Member, rows: np.ndarray) -> np.ndarray:
        if member.reads_raw_cells:
            return member.proba(Encoded.of_raw(self._labeled.table.take(rows)))
        return member.proba(self._encoded.take(rows))


class PublicFitter:
    """For any classifier, through its public `fit`. A row drawn twice is given twice."""

    def __init__(self, input_format: InputFormat, labeled: LabeledTable) -> None:
        self.schema, self._input_format, self._labeled = input_format.schema, input_format, labeled
        self._data = input_format.convert(labeled.table)

    def fit(self, estimator: Classifier, sample: MemberSample) -> Member:
        weights = self._labeled.weights * sample.factors
        rows = np.repeat(np.arange(len(weights)), sample.repeats * (weights > 0))
        drawn = replace(self._labeled.take(rows), weights=weights[rows])
        call_fit(estimator, self._input_format.select(self._data, rows, sample.features), drawn)
        if isinstance(estimator, TableClassifier):
            return own_codes_member(estimator, self.schema, sample.features)
        predict = partial(aligned_probabilities, estimator, classes=self.schema.classes)
        return ForeignMember(predict, self._input_format, sample.features)

    def answers(self, member: Member, rows: np.ndarray) -> np.ndarray:
        return member.proba(Encoded.of_raw(self._labeled.table.take(rows)))


def own_codes_member(model: TableClassifier, schema: Schema, features: np.ndarray) -> NestedMember:
    """One of our models that has a schema of its own, over the ensemble's columns at `features`."""
    return NestedMember(fitted_model(model), schema, raw_features=tuple(schema.features[i] for i in features))
