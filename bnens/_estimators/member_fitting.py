"""Fitting an ensemble's members, each on its own rows and columns of one table."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple, Protocol, cast

import numpy as np

from bnens._basics.types import Classifier
from bnens._core.data.cells import narrow_rows, narrow_schema
from bnens._core.data.encoding import Batch, Encoded
from bnens._core.data.learning import KEEPING_NUMBERS, checked_weighting
from bnens._core.data.rows import MemoryRows
from bnens._core.data.schema import Schema, learn_schema
from bnens._core.data.targets import LabeledTable
from bnens._core.data.weights import evidence
from bnens._core.model.members import Member
from bnens._core.model.nested import NestedMember
from bnens._estimators.access import fit_rows, members_of, schema_options
from bnens._estimators.base import TableClassifier, has_own_fit
from bnens._estimators.foreign import ForeignMember, FrameInput, InputFormat, aligned_probabilities, learn_input_format
from bnens._estimators.network_model import NetworkModel
from bnens._estimators.training import call_fit


class MemberSample(NamedTuple):
    """What one member learns from: the columns at `features`, and each row as many times as `repeats` says."""

    features: np.ndarray
    repeats: np.ndarray


class MemberFitter(Protocol):
    """`encoded` is the whole training table, as the members that `fit` returns read it."""

    schema: Schema
    encoded: Encoded

    def fit(self, estimator: Classifier, sample: MemberSample) -> Member:
        """Fit the estimator in place, and return it as a member."""


def member_fitter(estimator: Classifier, labeled: LabeledTable) -> MemberFitter:
    """The way to fit copies of this estimator."""
    if isinstance(estimator, NetworkModel) and not has_own_fit(estimator):
        return SharedSchemaFitter(estimator, labeled)
    if isinstance(estimator, TableClassifier):
        return PublicFitter(FrameInput(learn_schema(labeled, KEEPING_NUMBERS), keep_names=True), labeled)
    return PublicFitter(learn_input_format(estimator, labeled), labeled)


class SharedSchemaFitter:
    """For network models. Levels and cuts are learned once, and a row drawn twice has twice the weight."""

    def __init__(self, estimator: NetworkModel, labeled: LabeledTable) -> None:
        options = schema_options(estimator)
        self.schema = learn_schema(labeled, options)
        self.encoded = self.schema.encode(labeled.table)
        self._weighting = checked_weighting(labeled, self.schema.columns, options.weight_kind)
        self._labels, self._weights = labeled.labels, evidence(self._weighting, labeled.labels, labeled.weights)

    def fit(self, estimator: Classifier, sample: MemberSample) -> Member:
        own = narrow_schema(self.schema, sample.features)
        batch = Batch(narrow_rows(self.encoded, self.schema, own), self._labels, self._weights * sample.repeats)
        rows = MemoryRows.of(batch.take(np.flatnonzero(sample.repeats)), weighting=self._weighting)
        fit_rows(cast(NetworkModel, estimator), own, rows)
        return NestedMember(members_of(estimator), self.schema)


class PublicFitter:
    """For any classifier, through its public `fit`. A row drawn twice is given twice."""

    def __init__(self, input_format: InputFormat, labeled: LabeledTable) -> None:
        self.schema, self.encoded = input_format.schema, Encoded.of_raw(labeled.table)
        self._input_format, self._labeled = input_format, labeled
        self._data = self.encoded.raw_cells.converted(input_format, input_format.convert)

    def fit(self, estimator: Classifier, sample: MemberSample) -> Member:
        rows, labeled = np.repeat(np.arange(len(sample.repeats)), sample.repeats), self._labeled
        drawn = replace(labeled, labels=labeled.labels[rows], weights=labeled.weights[rows])
        call_fit(estimator, self._input_format.select(self._data, rows, sample.features), drawn)
        if isinstance(estimator, TableClassifier):
            return own_codes_member(estimator, self.schema, sample.features)
        predict = partial(aligned_probabilities, estimator, classes=self.schema.classes)
        return ForeignMember(predict, self._input_format, sample.features)


def own_codes_member(model: TableClassifier, schema: Schema, features: np.ndarray) -> NestedMember:
    """One of our models that has a schema of its own, over the ensemble's columns at `features`."""
    return NestedMember(members_of(model), schema, raw_features=tuple(schema.features[i] for i in features))
