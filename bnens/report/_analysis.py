"""The fitting and scoring behind a report. The models that were given are never changed.

Every part of the page follows the one way of splitting that the user chose.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar, cast

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.dummy import DummyClassifier

from bnens._basics.arguments import Classifier, listing
from bnens._basics.hooks import track
from bnens._basics.labels import Label, class_positions, most_probable
from bnens._core.data.dataset import Dataset
from bnens._core.data.sampling import uniform_sample
from bnens._core.data.schema import Schema, word_features
from bnens._core.data.splitting import Splitting
from bnens._core.data.table import declare
from bnens._core.decisions import DecisionRule
from bnens._estimators.access import decision_rule, positive_class
from bnens._estimators.any_classifier import fit_classifier
from bnens._estimators.inner_models import weight_kind_of
from bnens._estimators.training import random_generator, seeded
from bnens.evaluation import BASELINE, score_fitted
from bnens.evaluation._arguments import Settings, judge_identifiers, read_dataset
from bnens.evaluation._fitted import training_share
from bnens.evaluation._metrics import DEFAULT_METRIC, DESCRIPTIONS
from bnens.evaluation._models import Comparison
from bnens.evaluation._result import Evaluation, splitting_of, tested_rows
from bnens.exceptions import DataError, ParameterError, StructureError
from bnens.report._html import quoted, with_and

SIGNIFICANCE_LEVEL = 0.05

MOST_ROWS = 50_000
# Past this many rows a score varies little from one split to the next, and each split takes long.
_MOST_ROWS_FOR_ALL_REPEATS = 20_000
_FEWER_REPEATS = 3


@dataclass(frozen=True, eq=False)
class Scores:
    """An evaluation in terms of the models' classes, some of which a sample may lack.

    Attributes
    ----------
    rows : those that the first repeat tested. One whose frequency was split comes once for each fold
    probabilities : (n_rows, n_classes), the best model's for those rows
    labels, answers : (n_rows,), positions among the classes. Their number stands for no answer
    majority_class, baseline_answer : the positions of the commonest class, and of the baseline's under any costs
    """

    result: Evaluation
    rows: Dataset
    probabilities: np.ndarray
    labels: np.ndarray
    answers: np.ndarray
    majority_class: int
    baseline_answer: int

    @classmethod
    def of(cls, result: Evaluation, tested: Dataset, classes: Sequence[Label]) -> "Scores":
        """`tested` is the table from which the evaluation took its test rows."""
        positions = class_positions(result.classes, classes)
        held_out = result.held_out()
        probabilities = held_out.probabilities @ np.eye(len(classes))[positions]
        baseline = result.held_out(BASELINE)
        majority = most_probable(np.average(baseline.probabilities, axis=0, weights=baseline.weights))
        of_answers = np.append(positions, len(classes))
        baseline_answer = int(of_answers[np.bincount(baseline.answers, baseline.weights).argmax()])
        labels, answers = positions[held_out.labels], of_answers[held_out.answers]
        rows = tested.take(held_out.rows, held_out.weights)
        return cls(result, rows, probabilities, labels, answers, int(positions[majority]), baseline_answer)

    @cached_property
    def for_new_keys(self) -> "Scores | None":
        """If rows share keys: the summary and the tests for keys that the models have not seen."""
        return None if self.result.new_keys is None else replace(self, result=self.result.new_keys)

    @property
    def ranking(self) -> list[str]:
        """The models' names, the best first, without the baseline."""
        return self.result.ranking

    @cached_property
    def summary(self) -> pd.DataFrame:
        """By model, the best first, the metrics with their intervals."""
        return self.result.summary.loc[[*self.ranking, BASELINE]]

    def beats_baseline(self, metric: str) -> bool:
        own, baseline = self.summary.loc[[self.ranking[0], BASELINE], metric]
        is_better = own > baseline if DESCRIPTIONS[metric].higher_is_better else own < baseline
        return bool(is_better) and self.p_value_of_best(metric) < SIGNIFICANCE_LEVEL

    def p_value(self, metric: str, first: str, second: str) -> float:
        """Of the paired test that two models are equal. It is 1 where nothing could be tested."""
        tests = self.result.comparisons
        is_pair = tests["model"].isin((first, second)) & tests["other"].isin((first, second))
        p_values = tests.loc[is_pair & (tests["metric"] == metric), "p_value"].dropna()
        return float(p_values.iloc[0]) if len(p_values) else 1.0

    def p_value_of_best(self, metric: str) -> float:
        """Against the baseline, times the number of models: the best of several is the likeliest to be lucky."""
        return min(1.0, len(self.ranking) * self.p_value(metric, self.ranking[0], BASELINE))

    @property
    def n_observations(self) -> int:
        """The number of independent rows whose mean would be as precise as that of `rows`."""
        return round(tested_rows(self.result).n_observations)

    @property
    def method(self) -> str:
        """How the scores were computed, for the reader."""
        n_splits = len(self.result.folds.drop_duplicates(["repeat", "fold"]))
        return splitting_of(self.result).explanation(len(self.rows), n_splits, tested_rows(self.result).has_copies)


@dataclass(frozen=True)
class Analysis:
    """Fitted models with their scores on some rows.

    Attributes
    ----------
    rows : those that the models were fitted on, or else those that a saved model was given
    training_share : the share of `rows` that a model which came fitted learned from
    remarks : notes for the reader
    dropped : the reason for each column that was left out
    reword : turns an argument that a text names in backticks into what the reader would type
    given : all the rows that a saved model was given, of which `rows` may be a sample of the labeled ones
    times : each row's time as the user gave it, by its position in the table
    """

    rows: Dataset
    models: dict[str, Any]
    scores: Scores
    splitting: Splitting
    remarks: list[str]
    training_share: float = 0.0
    dropped: Mapping[str, str] = field(default_factory=dict)
    reword: Callable[[str], str] = str
    given: Dataset | None = None
    times: Any = None
    _fitted_on_split: dict[str, Any] = field(default_factory=dict)
    is_scored: ClassVar[bool] = True

    @property
    def all_rows(self) -> Dataset:
        return self.rows if self.given is None else self.given

    @cached_property
    def probabilities(self) -> np.ndarray:
        """The best model's for `all_rows`."""
        return self.model.predict_proba(self.all_rows.X)

    @property
    def ranking(self) -> list[str]:
        return self.scores.ranking

    @property
    def best(self) -> str:
        return self.ranking[0]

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
    def abstains(self) -> bool:
        return self.rule is not None and self.rule.abstain is not None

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
    def weight_kind(self) -> str:
        return weight_kind_of(self.model)

    @property
    def is_scored_as_fitted(self) -> bool:
        """Whether `models` themselves were scored, and not copies of them that learned from some of `rows`."""
        return self.is_saved or self.splitting.test is not None

    @property
    def is_saved(self) -> bool:
        """Whether the model came fitted on what seem to be other rows, and so was scored as it is."""
        return self.splitting.kind == "fitted"

    def best_with(self, condition: Callable[[Any], Any]) -> str | None:
        """The name of the best model for which the condition holds."""
        return next((name for name in self.ranking if condition(self.models[name])), None)

    def subject(self, name: str, why_not_best: str) -> str:
        """The end of a heading: the model that a section is about, and why if that is not the best."""
        return f"of {name}" if name == self.best else f"of {name}, since {self.best} {why_not_best}"

    @cached_property
    def split(self) -> tuple[Dataset, Dataset]:
        """Rows to train on and rows to test, parted as the user asked."""
        return one_split(self.rows, self.splitting, self.weight_kind)

    def held_out(self, name: str) -> tuple[Any, Dataset]:
        """A model, and rows of the classes that it knows which it has not seen."""
        if self.is_scored_as_fitted:
            return self.models[name], self.scores.rows
        train, test = self.split
        if name not in self._fitted_on_split:
            self._fitted_on_split[name] = fit_copy(self.models[name], train, self.seed)
        return self._fitted_on_split[name], of_seen_classes(test, train)


@dataclass(frozen=True)
class Unscored(Analysis):
    """Of one fitted model on rows that have no labels, and so no `scores`. `named` is the user's class of interest."""

    named: Any = None
    is_scored: ClassVar[bool] = False

    @property
    def ranking(self) -> list[str]:
        return list(self.models)

    @property
    def positive_label(self) -> Label | None:
        position = positive_class(self.model, self.named)
        return None if position is None else self.schema.classes[position]

    def held_out(self, name: str) -> tuple[Any, Dataset]:
        return self.models[name], self.rows


def analyze_candidates(
    rows: Dataset, models: Mapping[str, Any], splitting: Splitting, metric: str, positive: Any
) -> Analysis:
    """Fit and cross-validate models. One whose tables would be too large is left out, unless that leaves none."""
    judged, dropped = judge_identifiers(replace(rows, groups=None), models.values())
    if len(dropped) == rows.X.shape[1]:
        raise DataError(f"No feature is left, as {listing(dropped)} can only name the rows. Give other columns.")
    if splitting.test is not None:
        splitting = replace(splitting, test=_without(splitting.test, dropped, judged.table.texts))
    sample, remarks = bounded(_without(rows, dropped, judged.table.texts), splitting)
    # A model that takes no time shows a split that cannot be made, before the real work.
    _compare({"dummy": DummyClassifier()}, sample, splitting, DEFAULT_METRIC, positive)
    fitted, refusals = {}, {}
    for name, model in track(models.items(), "Fitting", len(models)):
        try:
            fitted[name] = fit_copy(model, sample, splitting.seed)
        except StructureError as error:
            refusals[name] = error
    if not fitted:
        raise next(iter(refusals.values()))
    remarks += [f"{name} is left out. {error}" for name, error in refusals.items()]
    remarks += _on_unread_text(fitted)
    if splitting.test is None:
        scores = _cross_validated(sample, fitted, splitting, metric, positive)
    else:
        scores = _scored_as_fitted(splitting.test, fitted, metric, positive)
        if scores.result.training_share:
            raise DataError("`test` holds training rows, on which any model looks good. Give other rows.")
        scores = replace(scores, result=replace(scores.result, splitting="test"))
    return Analysis(sample, fitted, scores, splitting, remarks, dropped=dropped)


def _on_unread_text(fitted: Mapping[str, Any]) -> list[str]:
    """Models that read different columns are no fair comparison of their methods."""
    texts = {name: set(word_features(model.schema_)) for name, model in fitted.items()}
    read = set().union(*texts.values())
    others = [name for name, own in texts.items() if own != read]
    if not others:
        return []
    names = with_and([quoted(name) for name in sorted(read)])
    return [f"The text in {names} is not read by {with_and(others)}, so the models compared have different columns."]


def analyze_fitted(
    rows: Dataset, name: str, model: Classifier, splitting: Splitting, metric: str, positive: Any
) -> Analysis:
    """Score a fitted model on these rows. If they are its training rows, its settings are cross-validated instead."""
    if splitting.test is not None:
        raise ParameterError("A fitted model is scored on the rows that it is given. Give those, and leave `test` out.")
    given, models = rows, {name: model}
    if not given.is_labeled.any():
        _refuse_splits(splitting, "These rows have no labels, so nothing is scored.")
        sample, remarks = bounded(rows, splitting)
        no_scores = cast(Scores, None)
        return Unscored(
            sample, models, no_scores, replace(splitting, kind="fitted"), remarks, given=given, named=positive
        )
    if not given.is_labeled.all():
        rows = given.take(np.flatnonzero(given.is_labeled))
    share = training_share(model, rows)
    sample, remarks = bounded(rows, splitting)
    if share:
        # In a sample of the rows, a counter would not be known for one.
        set_aside = {column.name: np.nan for column in model.schema_.columns if column.is_set_aside}
        scored = sample.with_features(sample.X.assign(**set_aside))
        scores = _cross_validated(scored, models, splitting, metric, positive)
        return Analysis(scored, models, scores, splitting, remarks, training_share=share, given=given)
    _refuse_splits(
        splitting,
        "These do not seem to be the rows that the model was fitted on, so it is scored on all of them as it is.",
    )
    scores = _scored_as_fitted(sample, models, metric, positive)
    return Analysis(sample, models, scores, replace(splitting, kind="fitted"), remarks, given=given)


def _refuse_splits(splitting: Splitting, reason: str) -> None:
    if splitting.n_repeats == 1:  # `cv` or `times` was given
        raise ParameterError(f"{reason} Give no split by time or by folds.")


def _scored_as_fitted(rows: Dataset, models: Mapping[str, Any], metric: str, positive: Any) -> Scores:
    result = score_fitted(
        models, rows.X, rows.y, rows.sample_weight, groups=rows.groups, metric=metric, positive=positive
    )
    return Scores.of(result, rows, models[result.best].schema_.classes)


def _cross_validated(
    rows: Dataset, models: Mapping[str, Any], splitting: Splitting, metric: str, positive: Any
) -> Scores:
    """The cross-validation of the settings of fitted models."""
    settings = {name: _without_class_prior(model) for name, model in models.items()}
    result = _compare(settings, rows, splitting, metric, positive)
    return Scores.of(result, rows, models[result.best].schema_.classes)


def _without_class_prior(model: Classifier) -> Classifier:
    """Held-out rows have the class proportions of the table, and would call any other priors wrong."""
    rule = decision_rule(model)
    if rule is None or rule.priors is None:
        return model
    position = positive_class(model)
    return clone(model).set_params(class_prior=None, positive=None if position is None else rule.classes[position])


# The rows that a report uses


def bounded(rows: Dataset, splitting: Splitting) -> tuple[Dataset, list[str]]:
    """At most about `MOST_ROWS` of the rows, and remarks on how they are used. The user's own splits need them all."""
    weighted = [] if rows.sample_weight is None else ["The rows are weighted, both in fitting and in scoring."]
    if len(rows) <= MOST_ROWS or splitting.given is not None:
        return rows, weighted
    positions: np.ndarray | slice
    if rows.times is not None:
        positions = np.sort(np.argsort(rows.times, kind="stable")[-MOST_ROWS:])
        which = f"the latest {MOST_ROWS:,}"
    elif rows.groups is not None:
        positions = _rows_of_random_groups(pd.factorize(rows.groups)[0], splitting)
        which = f"randomly chosen whole groups, with {len(positions):,}"
    else:
        positions = uniform_sample(len(rows), MOST_ROWS, splitting.seed)
        which = f"a random {MOST_ROWS:,}"
    sample = rows.take(positions)
    sampled = [f"This report uses {which} of the {len(rows):,} rows."] if len(sample) < len(rows) else []
    return sample, sampled + weighted


def _rows_of_random_groups(groups: np.ndarray, splitting: Splitting) -> np.ndarray:
    """Enough groups to reach the bound, and never so few that they cannot fill the folds."""
    sizes = np.bincount(groups)
    order = np.random.default_rng(splitting.seed).permutation(len(sizes))
    n_groups = max(int(np.searchsorted(np.cumsum(sizes[order]), MOST_ROWS)) + 1, 5 * splitting.n_folds)
    return np.flatnonzero(np.isin(groups, order[:n_groups]))


def _afresh(rows: Dataset) -> Dataset:
    """A sample as a table of its own: its positions start from 0, and its classes are those that it has."""
    return read_dataset(rows.X, rows.y, rows.weights, groups=rows.groups, times=rows.times)


def one_split(rows: Dataset, splitting: Splitting, weight_kind: str) -> tuple[Dataset, Dataset]:
    """Rows to train on and rows to test: the last period, the user's last split, or else a random fold."""
    if splitting.test is not None:
        return rows, splitting.test
    try:
        splits = replace(splitting, n_repeats=1).splits(_afresh(rows), weight_kind, random_generator(splitting.seed))
    except DataError:  # a saved model may be scored on a single class, or on a single site
        return rows, rows.take(slice(0))
    split = splits[-1]
    if splitting.given is None and rows.times is None:  # the fold whose training rows have most classes
        split = max(splits, key=lambda split: len(np.unique(rows.labels[split.train])))
    train_weights, test_weights = split.weights(rows.weights)
    return rows.take(split.train, train_weights), rows.take(split.test, test_weights)


def _compare(models: Mapping[str, Any], rows: Dataset, splitting: Splitting, metric: str, positive: Any) -> Evaluation:
    """Cross-validate unfitted models on these rows."""
    if len(rows) > _MOST_ROWS_FOR_ALL_REPEATS:
        splitting = replace(splitting, n_repeats=min(splitting.n_repeats, _FEWER_REPEATS))
    return Comparison.of(models, _afresh(rows), Settings.of(models.values(), metric), positive).run(splitting)


def fit_copy(model: Classifier, rows: Dataset, seed: int) -> Any:
    """A copy of the model, fitted on these rows."""
    fitted = seeded(clone(model), seed)
    fit_classifier(fitted, rows.X, rows.y, rows.sample_weight, rows.groups)
    return fitted


def of_seen_classes(test: Dataset, train: Dataset) -> Dataset:
    """The test rows whose class the training rows have."""
    return test.take(np.flatnonzero(test.y.isin(train.y.unique())))


def _without(rows: Dataset, identifiers: Collection[str], texts: Collection[str]) -> Dataset:
    """The other columns are marked as features or as free text, so that no part of the rows is judged again."""
    X = rows.X.drop(columns=list(identifiers))
    return rows.with_features(declare(X, list(X.columns), texts))
