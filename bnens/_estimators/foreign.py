"""Other libraries' classifiers as members: how they are given a table, and how scikit-learn's ensembles are opened."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import pandas as pd
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags
from sklearn.utils.validation import check_is_fitted

from bnens._basics.labels import Label, class_positions
from bnens._basics.types import Classifier, TableLike
from bnens._core.data.encoding import Batch, Encoded
from bnens._core.data.learning import KEEPING_NUMBERS
from bnens._core.data.schema import Schema, learn_schema
from bnens._core.data.table import Table, as_frame
from bnens._core.data.targets import LabeledTable
from bnens._core.nodes.members import Member
from bnens._estimators.numeric_view import NumericView
from bnens._estimators.overrides import own_proba
from bnens.exceptions import DataError, ParameterError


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
    standardize: bool = False

    @property
    def schema(self) -> Schema:
        return self.view.schema

    def convert(self, table: Table) -> np.ndarray:
        encoded = self.schema.encode(table)
        return self.view.matrix(encoded, standardize=self.standardize, keep_missing=self.keep_missing)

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
    wrappers = CalibratedClassifierCV, FixedThresholdClassifier, TunedThresholdClassifierCV, OneVsRestClassifier
    hands_on = hasattr(estimator, "refit") or isinstance(estimator, wrappers)
    return hands_on and estimator.estimator is not None and _reads_frames(estimator.estimator)


def learn_input_format(estimator: Classifier, labeled: LabeledTable) -> InputFormat:
    schema, tags = learn_schema(labeled, KEEPING_NUMBERS), get_tags(estimator).input_tags
    if _reads_frames(estimator):
        return FrameInput(schema)
    batch = Batch(schema.encode(labeled.table), labeled.labels, labeled.weights)
    return MatrixInput(NumericView.learn(schema, batch), keep_missing=tags.allow_nan)


@dataclass(frozen=True, eq=False)
class ForeignMember(Member):
    """A member that is no Bayesian network. `predict` takes some `features` of a table in its `input_format`."""

    predict: Callable[[Any], np.ndarray]
    input_format: InputFormat
    features: np.ndarray

    @property
    def reads_raw_cells(self) -> bool:
        return True

    def proba(self, encoded: Encoded) -> np.ndarray:
        data = encoded.raw_cells.converted(self.input_format, self.input_format.convert)
        return self.predict(self.input_format.select(data, slice(None), self.features))


def aligned_probabilities(classifier: Classifier, X: TableLike, classes: Sequence[Label]) -> np.ndarray:
    """With a column for each of `classes`, though the classifier may not have seen them all."""
    if not hasattr(classifier, "predict_proba"):
        return np.eye(len(classes))[class_positions(classifier.predict(X), classes)]
    own = own_proba(classifier, X)
    probabilities = np.zeros((len(own), len(classes)))
    probabilities[:, class_positions(classifier.classes_, classes)] = own
    return probabilities


def unwrap(model: Any, X: TableLike) -> tuple[Any, TableLike]:
    """The last step of a pipeline or the winner of a search, and X as that gets it."""
    if not hasattr(model, "fit"):
        raise ParameterError(f"Expected a fitted ensemble, not {type(model).__name__}.")
    check_is_fitted(model)
    if isinstance(model, Pipeline):
        return unwrap(model[-1], model[:-1].transform(X) if len(model) > 1 else X)
    if hasattr(model, "best_estimator_"):
        return unwrap(model.best_estimator_, X)
    return model, X


def scikit_member_classes(ensemble: Classifier) -> Sequence[Label]:
    """Members are fitted on class numbers, but for AdaBoost's."""
    from sklearn.ensemble import AdaBoostClassifier

    return list(ensemble.classes_) if isinstance(ensemble, AdaBoostClassifier) else range(len(ensemble.classes_))


def scikit_members(model: Any, X: TableLike, members: Sequence[int] | None) -> Iterator[tuple[Classifier, TableLike]]:
    """Each member of a scikit-learn ensemble, with the columns that it was fitted on."""
    from sklearn import ensemble

    forests = ensemble.RandomForestClassifier, ensemble.ExtraTreesClassifier
    others = ensemble.BaggingClassifier, ensemble.VotingClassifier, ensemble.AdaBoostClassifier
    if not isinstance(model, (*forests, *others)):
        raise ParameterError(
            f"{type(model).__name__} has no members that bnens can read. Give one of bnens's ensembles, or "
            "scikit-learn's forests, bagging, AdaBoost or voting."
        )
    X = as_frame(X)
    if isinstance(X, pd.DataFrame) and hasattr(model, "feature_names_in_"):
        if absent := [name for name in model.feature_names_in_ if name not in X]:
            raise DataError(f"The table has no column {absent[0]!r}, which the model was fitted on. Add it.")
        X = X[model.feature_names_in_]
    if not isinstance(model, ensemble.VotingClassifier):
        X = X.tocsr() if hasattr(X, "tocsr") else np.asarray(X)
        if X.ndim != 2 or X.shape[1] != model.n_features_in_:
            raise DataError(f"X has shape {X.shape}, but the model was fitted on {model.n_features_in_} columns.")
    for i in range(len(model.estimators_)) if members is None else members:
        own = X[:, model.estimators_features_[i]] if hasattr(model, "estimators_features_") else X
        yield model.estimators_[i], own
