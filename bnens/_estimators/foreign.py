"""Other libraries' classifiers as leaves of our trees, and the form in which each is given a table."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

import numpy as np
import pandas as pd
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags

from bnens._basics.arguments import Classifier, TableLike
from bnens._basics.labels import Label, class_positions
from bnens._basics.limits import MAX_CELLS
from bnens._core.data.dataset import Dataset
from bnens._core.data.encoding import Batch, Encoded
from bnens._core.data.learning import KEEPING_NUMBERS, NUMBERS_ALONE
from bnens._core.data.schema import Schema, learn_schema, slot_of
from bnens._core.data.table import Table
from bnens._core.families.gaussian.moments import measure
from bnens._core.networks.scores import Scores
from bnens._core.nodes.node import Leaf
from bnens._core.nodes.scoring import Scoring
from bnens._estimators.overrides import own_proba
from bnens.exceptions import DataError


@dataclass(frozen=True, eq=False)
class NumericView:
    """Encoded rows as one matrix: a number is one column, and a category has an indicator for each level.

    `center` and `scale` are the mean and the standard deviation of each number in training.
    """

    schema: Schema
    center: np.ndarray
    scale: np.ndarray

    @classmethod
    def learn(cls, schema: Schema, batch: Batch) -> "NumericView":
        pooled = np.zeros_like(batch.labels)
        moments = [measure(values[None], pooled, batch.weights, 1) for values in batch.encoded.values]
        center = np.array([part.mean[0, 0] for part in moments])
        variance = np.array([part.scatter[0, 0, 0] / (part.weight[0] or 1) for part in moments])
        return cls(schema, center, np.sqrt(np.where(variance > 0, variance, 1.0)))

    def positions(self, features: Sequence[int]) -> np.ndarray:
        """The matrix's columns that come from these features."""
        owners = np.repeat(np.arange(len(self.schema.columns)), self.widths)
        return np.flatnonzero(np.isin(owners, features))

    @property
    def widths(self) -> list[int]:
        return [column.n_states or 1 for column in self.schema.columns]

    def matrix(self, encoded: Encoded, *, standardize: bool = False, keep_missing: bool = False) -> np.ndarray:
        """(n_rows, total width). A missing number becomes its column's mean, unless `keep_missing`."""
        if len(encoded) * sum(self.widths) > 5 * MAX_CELLS:
            widest = self.schema.columns[int(np.argmax(self.widths))]
            raise DataError(
                f"As numbers, {len(encoded):,} rows would take {sum(self.widths):,} columns, most of all "
                f"for {widest.name!r}. Drop identifier columns, or use a network model."
            )
        parts = []
        for column in self.schema.columns:
            slot = slot_of(self.schema, column.name)
            if column.is_discrete:
                parts.append(encoded.codes[slot, :, None] == np.arange(column.n_states))
                continue
            values = encoded.values[slot]
            values = values if keep_missing else np.where(np.isnan(values), self.center[slot], values)
            parts.append((values - self.center[slot]) / self.scale[slot] if standardize else values)
        return np.column_stack(parts).astype(np.float64, copy=False)


class InputFormat(Protocol):
    """The form in which a classifier wants its table."""

    @property
    def schema(self) -> Schema: ...

    def __hash__(self) -> int:
        """Members with the same format share one conversion."""

    def convert(self, table: Table) -> Any: ...

    def select(self, data: Any, rows: np.ndarray | slice, features: np.ndarray) -> Any:
        """Some rows and features of what `convert` gave."""


@dataclass(frozen=True, eq=False)
class FrameInput:
    """For a classifier that reads raw tables itself."""

    schema: Schema
    keep_names: bool = False

    def convert(self, table: Table) -> pd.DataFrame:
        return table.to_pandas(keep_names=self.keep_names)

    def select(self, data: pd.DataFrame, rows: np.ndarray | slice, features: np.ndarray) -> pd.DataFrame:
        return data.iloc[rows, features]


@dataclass(frozen=True, eq=False)
class MatrixInput:
    """Categories become indicators, and a missing number its column's mean unless `keep_missing`."""

    view: NumericView
    keep_missing: bool = False

    @property
    def schema(self) -> Schema:
        return self.view.schema

    def convert(self, table: Table) -> np.ndarray:
        encoded = self.schema.encode(table)
        return self.view.matrix(encoded, keep_missing=self.keep_missing)

    def select(self, data: np.ndarray, rows: np.ndarray | slice, features: np.ndarray) -> np.ndarray:
        if len(features) == len(self.schema.columns):
            return data[rows]
        return data[rows][:, self.view.positions(features.tolist())]


def _reads_frames(estimator: Any) -> bool:
    """Whether it reads raw tables, or hands its table on untouched to a classifier that does."""
    from sklearn.calibration import CalibratedClassifierCV
    from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
    from sklearn.multiclass import OneVsRestClassifier

    if get_tags(estimator).input_tags.string or isinstance(estimator, Pipeline):
        return True
    if estimator.get_params(deep=False).get("cat_features") is not None:  # CatBoost's, which name the user's columns
        return True
    wrappers = CalibratedClassifierCV, FixedThresholdClassifier, TunedThresholdClassifierCV, OneVsRestClassifier
    hands_on = hasattr(estimator, "refit") or isinstance(estimator, wrappers)
    return hands_on and estimator.estimator is not None and _reads_frames(estimator.estimator)


def learn_input_format(estimator: Classifier, labeled: Dataset) -> InputFormat:
    if _reads_frames(estimator):
        return FrameInput(learn_schema(labeled, KEEPING_NUMBERS))
    schema = learn_schema(labeled, NUMBERS_ALONE)
    batch = Batch(schema.encode(labeled.table), labeled.labels, labeled.weights)
    return MatrixInput(NumericView.learn(schema, batch), keep_missing=get_tags(estimator).input_tags.allow_nan)


@dataclass(frozen=True, eq=False)
class ForeignLeaf(Leaf):
    """A classifier that is no Bayesian network. `predict` takes some `features` of a table in its `input_format`."""

    predict: Callable[[Any], np.ndarray]
    input_format: InputFormat
    features: np.ndarray
    reads_raw_cells = True

    @cached_property
    def schema(self) -> Schema:  # type: ignore[override]
        return self.input_format.schema

    def scores(self, scoring: Scoring) -> Scores:
        data = scoring.encoded.raw_cells.converted(self.input_format, self.input_format.convert)
        return Scores.of_probabilities(self.predict(self.input_format.select(data, slice(None), self.features)))


def aligned_probabilities(classifier: Classifier, X: TableLike, classes: Sequence[Label]) -> np.ndarray:
    """With a column for each of `classes`, though the classifier may not have seen them all."""
    if not hasattr(classifier, "predict_proba"):
        return np.eye(len(classes))[class_positions(classifier.predict(X), classes)]
    own = own_proba(classifier, X)
    probabilities = np.zeros((len(own), len(classes)))
    probabilities[:, class_positions(classifier.classes_, classes)] = own
    return probabilities
