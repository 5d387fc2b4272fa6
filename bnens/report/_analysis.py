"""The fitting and scoring behind a report. The models that were given are never changed."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.dummy import DummyClassifier

from bnens._basics.arguments import Classifier, listing
from bnens._basics.hooks import track
from bnens._basics.labels import Label, plain, sorted_labels
from bnens._core.data.identifiers import describe_reasons
from bnens._core.data.schema import Schema
from bnens._core.decisions import DecisionRule
from bnens._estimators.access import decision_rule, positive_class
from bnens._estimators.augmented import NaiveBayesClassifier
from bnens._estimators.training import weight_kind_of
from bnens.evaluation import compare_models, score_fitted
from bnens.evaluation._scoring import weight_kind
from bnens.evaluation._training_rows import reproduce_counts, training_share
from bnens.exceptions import DataError, ParameterError, StructureError
from bnens.report._drift import Drift, find_drift
from bnens.report._rows import LabeledRows
from bnens.report._scores import Scores
from bnens.report._splitting import Splitting
from bnens.report._words import quoted


@dataclass(frozen=True)
class Analysis:
    """Fitted models with their scores on some rows.

    Attributes
    ----------
    rows : those that the models were fitted on, or else those that a saved model was given
    is_saved : whether the model came fitted on what seem to be other rows, and so was scored as it is
    has_training_rows : whether `rows` are all the rows that the models were fitted on
    training_share : the share of `rows` that a model which came fitted learned from
    remarks : notes for the reader
    dropped : the reason for each column that was left out
    """

    rows: LabeledRows
    models: dict[str, Any]
    scores: Scores
    splitting: Splitting
    remarks: list[str]
    is_saved: bool = False
    has_training_rows: bool = False
    training_share: float = 0.0
    dropped: Mapping[str, str] = field(default_factory=dict)
    _fitted_on_split: dict[str, Any] = field(default_factory=dict)

    @property
    def best(self) -> str:
        return self.scores.ranking[0]

    @property
    def model(self) -> Any:
        """The best model."""
        return self.models[self.best]

    @property
    def schema(self) -> Schema:
        return self.model.schema_

    @property
    def seed(self) -> int:
        return self.splitting.seed

    @property
    def rule(self) -> DecisionRule | None:
        return decision_rule(self.model)

    @property
    def positive_label(self) -> Label | None:
        """The class of interest; None if there are many and none was named."""
        return self.scores.result.positive

    @property
    def positive(self) -> int | None:
        return None if self.positive_label is None else self.schema.classes.index(self.positive_label)

    @property
    def positive_text(self) -> str:
        """The class of interest in quotes. A bare 0 or 1 gets the target's name, since it reads as a figure."""
        label = self.positive_label
        return quoted(label if isinstance(label, str) else f"{self.schema.target} = {label}")

    @property
    def can_rank(self) -> bool:
        """Whether the rows that were scored have both the positive class and another."""
        is_positive = self.scores.labels == self.positive
        return bool(is_positive.any() and not is_positive.all())

    @property
    def weight_kind(self) -> str:
        return weight_kind_of(self.model)

    @property
    def is_scored_as_fitted(self) -> bool:
        """Whether `models` themselves were scored, and not copies of them that learned from some of `rows`."""
        return self.is_saved or self.splitting.test is not None

    @property
    def test_rows_phrase(self) -> str:
        """What may truly be said of the rows that are scored."""
        if self.is_saved:
            return "these rows"
        if self.splitting.test is not None:
            return "the test rows"
        if self.splitting.times is not None:
            return "rows later than those that it learned from"
        if self.splitting.groups is not None:
            return "groups that it had not seen"
        return "rows that it had not seen"

    def best_with(self, condition: Callable[[Any], Any]) -> str | None:
        """The name of the best model for which the condition holds."""
        for name in self.scores.ranking:
            if condition(self.models[name]):
                return name
        return None

    def subject(self, name: str, why_not_best: str) -> str:
        """The end of a heading: the model that a section is about, and why if that is not the best."""
        return f"of {name}" if name == self.best else f"of {name}, since {self.best} {why_not_best}"

    @cached_property
    def split(self) -> tuple[LabeledRows, LabeledRows]:
        """Rows to train on and rows to test, parted as the user asked."""
        return self.splitting.one_split(self.rows, self.weight_kind)

    def held_out(self, name: str) -> tuple[Any, LabeledRows]:
        """A model, and rows of the classes that it knows which it has not seen."""
        if self.is_scored_as_fitted:
            return self.models[name], self.scores.rows
        train, test = self.split
        if name not in self._fitted_on_split:
            self._fitted_on_split[name] = self.splitting.fit(train, self.models[name])
        return self._fitted_on_split[name], test.of_classes(train.y.unique())

    @cached_property
    def drift(self) -> Drift | None:
        """How the new rows differ from the training rows; None if both were drawn from the one table alike."""
        if self.is_saved:
            return find_drift(self.model, self.rows)
        if not self.splitting.has_later_rows:
            return None
        train, test = self.split
        margins = train.fit(NaiveBayesClassifier(numeric="quantile", weight_kind=self.weight_kind), self.seed)
        assumed = self.rule.shares if self.rule is not None and self.is_scored_as_fitted else None
        return find_drift(margins, test, assumed)


def analyze_candidates(
    rows: LabeledRows, models: Mapping[str, Any], splitting: Splitting, metric: str, positive: Any
) -> Analysis:
    """Fit and cross-validate models. One whose tables would be too large is left out, unless that leaves none."""
    _, dropped = rows.kept().without_identifiers(models.values(), weight_kind(models.values()))
    if len(dropped) == rows.X.shape[1]:
        raise DataError(f"No feature is left, as {listing(dropped)} can only name the rows. Give other columns.")
    if splitting.test is not None:
        splitting = replace(splitting, test=splitting.test.without(dropped))
    sample, splitting, remarks = _bounded(rows.without(dropped), splitting)
    remarks += [f"Set aside {words}." for _, words in describe_reasons(dropped)]
    _check_request(sample, splitting, positive)
    fitted, refusals = {}, {}
    for name, model in track(models.items(), "Fitting", len(models)):
        try:
            fitted[name] = splitting.fit(sample, model)
        except StructureError as error:
            refusals[name] = error
    if not fitted:
        raise next(iter(refusals.values()))
    remarks += [f"{name} is left out. {error}" for name, error in refusals.items()]
    if splitting.test is None:
        scores = _cross_validated(sample, fitted, splitting, metric, positive)
    else:
        scores = _scored_as_fitted(splitting.test, fitted, None, metric, positive)
        if scores.result.training_share:
            raise DataError("`test` holds training rows, on which any model looks good. Give other rows.")
        scores = replace(scores, result=replace(scores.result, splitting="test"))
    return Analysis(sample, fitted, scores, splitting, remarks, has_training_rows=True, dropped=dropped)


def analyze_fitted(
    rows: LabeledRows, name: str, model: Classifier, splitting: Splitting, metric: str, positive: Any
) -> Analysis:
    """Score a fitted model on these rows. If they are its training rows, its settings are cross-validated instead."""
    if splitting.test is not None:
        raise ParameterError("A fitted model is scored on the rows that it is given. Give those, and leave `test` out.")
    unknown = {plain(label) for label in rows.y.unique()} - set(model.schema_.classes)
    if unknown:
        raise DataError(
            f"The rows have the class {listing(sorted_labels(unknown))}, which the model does not know. "
            "Leave those rows out, or fit the model again with them."
        )
    rows = replace(rows, X=rows.X[list(model.schema_.features)])
    kept = rows.kept(classes=model.schema_.classes)
    share = training_share(model, kept)
    sample, splitting, remarks = _bounded(rows, splitting)
    models = {name: model}
    if share:
        # In a sample of the rows, a counter would not be known for one.
        set_aside = {column.name: np.nan for column in model.schema_.columns if column.is_set_aside}
        scored = replace(sample, X=sample.X.assign(**set_aside))
        scores = _cross_validated(scored, models, splitting, metric, positive)
        has_all = len(sample) == len(rows) and bool(reproduce_counts(model, kept.labeled))
        return Analysis(scored, models, scores, splitting, remarks, has_training_rows=has_all, training_share=share)
    if splitting.cv is not None or splitting.times is not None:
        raise ParameterError(
            "These do not seem to be the rows that the model was fitted on, so it is scored on all of them as it is. "
            "Give no split by time or by folds."
        )
    scores = _scored_as_fitted(sample, models, splitting.groups, metric, positive)
    return Analysis(sample, models, scores, splitting, remarks, is_saved=True)


def _bounded(rows: LabeledRows, splitting: Splitting) -> tuple[LabeledRows, Splitting, list[str]]:
    """The rows that the report uses, their splitting, and remarks on how they are used."""
    sample, remark = splitting.bounded(rows)
    remarks = [] if remark is None else [remark]
    if rows.sample_weight is not None:
        remarks.append("The rows are weighted, both in fitting and in scoring.")
    return sample, splitting.within(sample), remarks


def _check_request(rows: LabeledRows, splitting: Splitting, positive: Any) -> None:
    """Evaluate a model that takes no time, so that a split which cannot be made is refused before the real work."""
    keywords = splitting.keywords(len(rows))
    compare_models([DummyClassifier()], rows.X, rows.y, rows.sample_weight, positive=positive, **keywords)


def _scored_as_fitted(rows: LabeledRows, models: Mapping[str, Any], groups: Any, metric: str, positive: Any) -> Scores:
    result = score_fitted(models, rows.X, rows.y, rows.sample_weight, groups=groups, metric=metric, positive=positive)
    return Scores.of(result, rows, models[result.best].schema_.classes)


def _cross_validated(
    rows: LabeledRows, models: Mapping[str, Any], splitting: Splitting, metric: str, positive: Any
) -> Scores:
    """The cross-validation of the settings of fitted models."""
    settings = {name: _for_training_shares(model) for name, model in models.items()}
    keywords = splitting.keywords(len(rows))
    result = compare_models(settings, rows.X, rows.y, rows.sample_weight, metric=metric, positive=positive, **keywords)
    return Scores.of(result, rows, models[result.best].schema_.classes)


def _for_training_shares(model: Classifier) -> Classifier:
    """Without its `class_prior`: held-out rows have the shares of the table, and would call any others wrong."""
    rule = decision_rule(model)
    if rule is None or rule.shares is None:
        return model
    position = positive_class(model)
    return clone(model).set_params(class_prior=None, positive=None if position is None else rule.classes[position])
