"""The fitting and scoring behind a report. The models that were given are never changed."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from bnens._basics.arguments import listing
from bnens._basics.labels import class_positions, plain, sorted_labels
from bnens._basics.progress import track
from bnens._basics.types import Classifier
from bnens._core.counts.counts import stored_keys, weighting_of
from bnens._core.data.encoding import Batch
from bnens._core.data.sampling import uniform_sample
from bnens._core.data.schema import Schema
from bnens._core.data.weights import evidence
from bnens._estimators.access import members_of
from bnens._estimators.augmented import NaiveBayesClassifier
from bnens._estimators.training import weight_kind_of
from bnens.exceptions import DataError, ParameterError, StructureError
from bnens.report._rows import LabeledRows
from bnens.report._scores import Scores, cross_validated_scores, fitted_model_scores

MOST_ROWS = 20_000


@dataclass(frozen=True)
class Analysis:
    """Fitted models with their scores on some rows.

    Attributes
    ----------
    is_saved : whether the model came fitted on what seem to be other rows, and so was scored as it is
    has_training_rows : whether `rows` are all the rows that the models were fitted on
    remarks : notes for the reader
    """

    rows: LabeledRows
    models: dict[str, Any]
    scores: Scores
    seed: int
    remarks: list[str]
    is_saved: bool = False
    has_training_rows: bool = False
    _fitted_on_half: dict[str, Any] = field(default_factory=dict)

    @property
    def best(self) -> str:
        return self.scores.ranking[0]

    @property
    def schema(self) -> Schema:
        return self.models[self.best].schema_

    @property
    def weight_kind(self) -> str:
        return weight_kind_of(self.models[self.best])

    @property
    def test_rows_phrase(self) -> str:
        """What may truly be said of the rows that are scored."""
        return "these rows" if self.is_saved else "rows that it had not seen"

    def best_with(self, condition: Callable[[Any], Any]) -> str | None:
        """The name of the best model for which the condition holds."""
        for name in self.scores.ranking:
            if condition(self.models[name]):
                return name
        return None

    @cached_property
    def _halves(self) -> tuple[LabeledRows, LabeledRows]:
        return self.rows.halves(self.seed)

    def held_out(self, name: str) -> tuple[Any, LabeledRows]:
        """A model, and rows that it has not seen."""
        if self.is_saved:
            return self.models[name], self.rows
        train, test = self._halves
        if name not in self._fitted_on_half:
            self._fitted_on_half[name] = train.fit(self.models[name], self.seed)
        return self._fitted_on_half[name], test

    def leaking_features(self) -> dict[str, float]:
        """The columns that alone make under a twentieth of the baseline's held-out mistakes, with their errors."""
        train, test = self._halves
        if len(test) < 10 or self.rows.y.nunique() < 2:
            return {}
        model = train.fit(NaiveBayesClassifier(missing="category", weight_kind=self.weight_kind), self.seed)
        schema = model.schema_
        train_labels = class_positions(train.y, model.classes_)
        test_labels = class_positions(test.y, model.classes_)
        baseline_error = test.mean(test_labels != model.counts_.table().argmax())
        columns = zip(schema.features, schema.encode(train.X).codes, schema.encode(test.X).codes, strict=True)
        leaks = {}
        for name, train_codes, test_codes in columns:
            rule = _one_feature_rule(model.counts_.table(name), train_codes, train_labels)
            error = test.mean(rule[test_codes] != test_labels)
            if error < baseline_error / 20:
                leaks[name] = error
        return leaks


def _one_feature_rule(counts: np.ndarray, codes: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The class for each state. A new state gets the class that has the most states that occur in one row only."""
    rows_in_state = np.bincount(codes, minlength=counts.shape[1])
    singletons = np.bincount(labels[rows_in_state[codes] == 1], minlength=len(counts))
    tie_breaker = counts.sum(axis=1) / counts.sum()
    class_of_new_state = (singletons + tie_breaker).argmax()
    return np.where(rows_in_state > 0, counts.argmax(axis=0), class_of_new_state)


def analyze_candidates(rows: LabeledRows, models: Mapping[str, Any], seed: int) -> Analysis:
    """Fit and cross-validate models. One whose tables would be too large is left out, unless that leaves none."""
    sample, remarks = _bounded_sample(rows, seed)
    fitted, refusals = {}, {}
    for name, model in track(models.items(), "Fitting", len(models)):
        try:
            fitted[name] = sample.fit(model, seed)
        except StructureError as error:
            refusals[name] = error
    if not fitted:
        raise next(iter(refusals.values()))
    remarks += [f"{name} is left out. {error}" for name, error in refusals.items()]
    scores = cross_validated_scores(sample, fitted, seed)
    return Analysis(sample, fitted, scores, seed, remarks, has_training_rows=True)


def analyze_fitted(rows: LabeledRows, name: str, model: Classifier, seed: int) -> Analysis:
    """Score a fitted model on these rows. If they are its training rows, its settings are cross-validated instead."""
    unknown = {plain(label) for label in rows.y.unique()} - set(model.schema_.classes)
    if unknown:
        raise DataError(
            f"The rows have the class {listing(sorted_labels(unknown))}, which the model does not know. "
            "Leave those rows out, or fit the model again with them."
        )
    rows = replace(rows, X=rows.X[list(model.schema_.features)])
    labels = class_positions(rows.y, model.classes_)
    sample, remarks = _bounded_sample(rows, seed)
    models = {name: model}
    if _are_training_rows(model, rows, labels):
        remarks.append("These are the rows that the model was fitted on, so its settings were cross-validated.")
        scores = cross_validated_scores(sample, models, seed)
        return Analysis(sample, models, scores, seed, remarks, has_training_rows=len(sample) == len(rows))
    if stored_keys(members_of(model).counts):
        class_counts = model.counts_.table()
    else:
        class_counts = np.bincount(labels, rows.weights, minlength=len(model.classes_))
    scores = fitted_model_scores(sample, name, model, class_counts / class_counts.sum())
    return Analysis(sample, models, scores, seed, remarks, is_saved=True)


def _are_training_rows(model: Classifier, rows: LabeledRows, labels: np.ndarray) -> bool:
    """Whether the rows reproduce the model's counts."""
    ensemble = members_of(model)
    try:
        ensemble.check_posterior()
    except ParameterError:  # its tables are not the plain counts of any rows
        return False
    if not ensemble.networks:
        return False
    weights = evidence(weighting_of(ensemble.counts), labels, rows.weights)
    return ensemble.counted(Batch(ensemble.encode(rows.X), labels, weights))


def _bounded_sample(rows: LabeledRows, seed: int) -> tuple[LabeledRows, list[str]]:
    """At most `MOST_ROWS` of the rows, and remarks on how they are used."""
    remarks = []
    if len(rows) > MOST_ROWS:
        remarks.append(f"This report uses a random {MOST_ROWS:,} of the {len(rows):,} rows.")
    if rows.sample_weight is not None:
        remarks.append("The rows are weighted, both in fitting and in scoring.")
    return rows.take(uniform_sample(len(rows), MOST_ROWS, seed)), remarks
