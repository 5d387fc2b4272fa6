"""How an ensemble hands a table to its members: encoded once for networks, as numbers, or as it is."""

from dataclasses import replace
from typing import Any, NamedTuple, Protocol

import numpy as np
import pandas as pd
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags
from sklearn.utils.validation import has_fit_parameter

from bnens._basics.labels import label_array
from bnens._core.data.encoding import Batch
from bnens._core.data.rows import MemoryRows
from bnens._core.data.schema import Schema, checked_weighting, learn_schema
from bnens._core.data.table import Table
from bnens._core.data.targets import UNLABELED, LabeledTable
from bnens._core.data.weights import Weighting, evidence
from bnens._core.model.nested import narrow_rows, narrow_schema
from bnens._estimators.base import NetworkModel
from bnens._estimators.numeric_view import NUMERIC_READING, NumericView
from bnens.exceptions import ParameterError
from bnens.members import _aligned_probabilities


class Share(NamedTuple):
    """What one member learns from: some `features`, and each row as many times as `repeats` says."""

    features: np.ndarray
    repeats: np.ndarray
    seed: int


class Feed(Protocol):
    schema: Schema

    def read(self, table: Table) -> Any:
        """A table with the schema's columns, in the form that `fit` and `proba` take as `data`."""

    def fit(self, member: Any, data: Any, labeled: LabeledTable, share: Share) -> Any: ...

    def proba(self, member: Any, data: Any, features: np.ndarray) -> np.ndarray: ...


def learn_feed(estimator: Any, labeled: LabeledTable) -> Feed:
    if isinstance(estimator, NetworkModel):
        schema = learn_schema(labeled, estimator._reading())
        return NetworkFeed(schema, checked_weighting(labeled, schema.columns, estimator._reading().weight_kind))
    schema, tags = learn_schema(labeled, NUMERIC_READING), get_tags(estimator).input_tags
    if tags.string or isinstance(estimator, Pipeline):
        return TableFeed(schema)
    batch = Batch(schema.encode(labeled.table), labeled.labels, labeled.weights)
    return NumberFeed(NumericView.learn(schema, batch), keep_missing=tags.allow_nan)


class NetworkFeed:
    """Levels and cuts are learned once, and a row drawn twice has twice the weight."""

    def __init__(self, schema: Schema, weighting: Weighting | None = None) -> None:
        self.schema, self.weighting = schema, weighting

    def read(self, table: Table) -> Any:
        return self.schema.encode(table)

    def fit(self, member: Any, data: Any, labeled: LabeledTable, share: Share) -> Any:
        own = narrow_schema(self.schema, share.features.tolist())
        weights = evidence(self.weighting, labeled.labels, labeled.weights) * share.repeats
        batch = Batch(narrow_rows(data, self.schema, own), labeled.labels, weights)
        return member._fit_rows(own, MemoryRows.of(batch.take(np.flatnonzero(share.repeats)), None, self.weighting))

    def proba(self, member: Any, data: Any, features: np.ndarray) -> np.ndarray:
        return member._ensemble.proba(narrow_rows(data, self.schema, member.schema_))


class TableFeed:
    """For members that read raw tables themselves."""

    def __init__(self, schema: Schema) -> None:
        self.schema = schema

    def read(self, table: Table) -> Any:
        names = table.names if self.schema.naming == "headers" else range(len(table.names))
        return pd.DataFrame({name: cells[:] for name, cells in zip(names, table.columns, strict=True)}).infer_objects()

    def _select(self, data: Any, rows: Any, features: np.ndarray) -> Any:
        return data.iloc[rows, features]

    def fit(self, member: Any, data: Any, labeled: LabeledTable, share: Share) -> Any:
        rows = np.repeat(np.arange(len(share.repeats)), share.repeats)
        drawn = replace(labeled, labels=labeled.labels[rows], weights=labeled.weights[rows])
        return fit_foreign(member, self._select(data, rows, share.features), drawn)

    def proba(self, member: Any, data: Any, features: np.ndarray) -> np.ndarray:
        return _aligned_probabilities(member, self._select(data, slice(None), features), self.schema.classes)


class NumberFeed(TableFeed):
    """Categories become indicators, and a missing number its column's mean if the members take no NaN."""

    def __init__(self, view: NumericView, *, keep_missing: bool) -> None:
        super().__init__(view.schema)
        self._view, self._keep_missing = view, keep_missing

    def read(self, table: Table) -> Any:
        return self._view.matrix(self.schema.encode(table), keep_missing=self._keep_missing)

    def _select(self, data: Any, rows: Any, features: np.ndarray) -> Any:
        return data[rows][:, self._view.positions(features.tolist())]


def fit_foreign(model: Any, X: Any, labeled: LabeledTable) -> Any:
    """Fit any classifier on X with the labels and weights of `labeled`."""
    classes = label_array(labeled.classes)
    y = (np.array([*labeled.classes, None]) if (labeled.labels == UNLABELED).any() else classes)[labeled.labels]
    if (labeled.weights == 1).all():
        return model.fit(X, y)
    if not has_fit_parameter(model, "sample_weight"):
        raise ParameterError(
            f"{type(model).__name__} takes no sample_weight. Leave the weights out, or repeat the rows."
        )
    return model.fit(X, y, sample_weight=labeled.weights)
