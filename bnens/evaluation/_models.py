"""Comparing models on one data set: fitting and scoring each on the same splits, beside the baseline."""

import time
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.dummy import DummyClassifier

from bnens._basics.arguments import Classifier, ColumnLike, Seed, TableLike, listing
from bnens._basics.hooks import track
from bnens._basics.labels import Label, label_array, rarer_class
from bnens._core.data.dataset import UNLABELED, Dataset, take_rows
from bnens._core.data.encoding import take_groups
from bnens._core.data.identifiers import warn_of_identifiers
from bnens._core.data.keys import find_key, keys_phrase
from bnens._core.data.splitting import N_FOLDS, N_REPEATS, Split, Splitting, leaked_share
from bnens._core.data.table import Table, declare
from bnens._core.data.weights import evidence
from bnens._core.decisions import make_rule, warn_of_doubts
from bnens._core.sets import TooFewRowsError
from bnens._estimators.access import takes_unlabeled
from bnens._estimators.any_classifier import fit_classifier, last_step
from bnens._estimators.base import TableClassifier, has_own_fit, text_choice
from bnens._estimators.decision import RULE_ARGUMENTS, DecisionClassifier
from bnens._estimators.inner_models import reading_frequencies, toward_positive
from bnens._estimators.training import random_generator, seeded
from bnens.cards._naming import named_models
from bnens.evaluation._arguments import (
    Settings,
    any_takes_unlabeled,
    check_test,
    judge_identifiers,
    named_positive,
    read_dataset,
    read_test_rows,
    shared,
    weight_kind,
    with_constant,
)
from bnens.evaluation._fitted import warn_of_training_rows
from bnens.evaluation._metrics import DEFAULT_METRIC, Observations
from bnens.evaluation._result import BASELINE, Evaluation, Predictions
from bnens.exceptions import (
    DataError,
    FittingWarning,
    GroupWarning,
    IdentifierWarning,
    ParameterError,
    UnseenCategoryWarning,
)


def cross_validate(
    model: Classifier, X: TableLike, y: ColumnLike, sample_weight: ColumnLike = None, **options: Any
) -> Evaluation:
    """Evaluate one classifier or card on rows that it did not learn from: by default, by stratified 5x2 folds.

    Parameters
    ----------
    model : classifier or card
        Any classifier with `predict_proba`, or a card by name or path, such as "tan". Copies of it are fitted.
    X : table of shape (n_rows, n_features)
        The features.
    y : array-like of shape (n_rows,)
        The labels.
    sample_weight : array-like of shape (n_rows,), default=None
        Weighs both fitting and scoring. Rows of weight zero are left out.
    **options : dict
        The keywords of `compare_models`, such as `cv`, `groups`, `times`, `test` and `positive`.

    Returns
    -------
    Evaluation
        Of the model and the baseline.

    See Also
    --------
    compare_models : Several models on the same folds.
    score_fitted : For a model that is fitted already.

    Examples
    --------
    >>> import bnens
    >>> X = bnens.datasets.load_sample("iris")
    >>> y = X.pop("class")
    >>> result = bnens.evaluation.cross_validate("nb", X, y, cv=3)
    >>> result.summary[["error", "log_loss"]].round(2)
              error  log_loss
    model
    nb         0.05      0.21
    majority   0.68      1.10
    """
    return compare_models([model], X, y, sample_weight, **options)


@shared
def compare_models(
    models: Mapping[str, Any] | Iterable[Any],
    X: TableLike,
    y: ColumnLike,
    sample_weight: ColumnLike = None,
    *,
    n_repeats: int = N_REPEATS,
    n_folds: int = N_FOLDS,
    confidence: float = 0.95,
    clip: float = 1e-15,
    random_state: Seed = 0,
    cv: Any = None,
    groups: ColumnLike = None,
    times: ColumnLike = None,
    test: tuple[Any, ...] | None = None,
    metric: str = DEFAULT_METRIC,
    positive: Any = None,
) -> Evaluation:
    """Evaluate models on the same folds: by default stratified 5x2, or else by group, by time or on a test table.

    Everything that a model learns, its cuts included, is learned inside each fold. Intervals and paired tests use the
    corrected resampled t, which allows for the training rows that folds share. With one split, or with `times`, they
    come from the spread between rows.

    The copies of a row stay together, and random folds split frequencies. Identifiers and counters are set aside. If
    several rows seem to share a key, such as a patient's number, the result's `new_keys` has the scores for new keys.

    Parameters
    ----------
    $models
    X : table of shape (n_rows, n_features)
        The features.
    y : array-like of shape (n_rows,)
        The labels. If a model is semi-supervised, None, NaN or -1 marks a row that only such models learn from, and
        that is never scored.
    sample_weight : array-like of shape (n_rows,), default=None
        Weighs both fitting and scoring. Rows of weight zero are left out. In a pipeline the last step gets them.
    n_repeats : int, default=5
        How often the rows are assigned to folds. With `cv`, `times` or `test` nothing is repeated.
    n_folds : int, default=2
        The number of folds in each repeat.
    confidence : float, default=0.95
        The level of the intervals.
    $clip
    random_state : int, RandomState or None, default=0
        Seeds the folds, and any model that has no seed of its own.
    cv : int, scikit-learn splitter, or iterable of (train, test) positions, default=None
        A number of folds, or the splits themselves, in place of `n_repeats` and `n_folds`.
    groups : array-like of shape (n_rows,), default=None
        Each row's patient, site or the like. No group is ever on both sides of a split, and a model whose `fit` takes
        `groups` gets them.
    times : array-like of shape (n_rows,), default=None
        Numbers or dates. The rows are cut into `n_folds` + 1 periods, and each but the first is tested by a model of
        those before it. Rows of equal time stay together.
    test : tuple (X, y) or (X, y, sample_weight), default=None
        The models learn from all of X, and are scored on this table.
    $metric
    positive : label, default=None
        The class that ROC AUC and average precision are about. By default it is the one that the models name, or
        else the rarer of two. With more classes and none named, they are means of each class against the rest.

    Returns
    -------
    Evaluation
        Of the models and the baseline.

    Raises
    ------
    ParameterError
        If two arguments each say how to split the rows. Only `groups` with `cv`, and `times` with a number as `cv`, go
        together.

    See Also
    --------
    score_fitted : For models that are fitted already.
    compare_datasets : Over several data sets.
    bnens.plots.plot_comparison : Draws the result.

    References
    ----------
    Nadeau and Bengio (2003). Inference for the generalization error. Machine Learning 52.

    Examples
    --------
    >>> import bnens
    >>> X = bnens.datasets.load_sample("breast_cancer")
    >>> y = X.pop("class")
    >>> result = bnens.evaluation.compare_models(["nb", "tan"], X, y, cv=2)
    >>> result.summary[["error", "log_loss", "roc_auc"]].round(2)
              error  log_loss  roc_auc
    model
    nb         0.05      0.58     0.99
    tan        0.05      0.21     0.99
    majority   0.37      0.66     0.50
    >>> result.best, result.positive
    ('tan', 'malignant')
    """
    named = named_models(models, reserved=[BASELINE])
    unlabeled = any_takes_unlabeled(named.values())
    data = read_dataset(X, y, sample_weight, groups=groups, times=times, unlabeled=unlabeled)
    settings = Settings.of(named.values(), metric, confidence, clip)
    tested = None if test is None else read_test_rows(*check_test(test), classes=data.classes, unlabeled=unlabeled)
    splitting = Splitting.of(
        data, random_state, cv=cv, n_folds=n_folds, n_repeats=n_repeats, test=tested, groups=groups
    )
    return Comparison.of(named, data, settings, positive).run(splitting)


@dataclass(frozen=True)
class Comparison:
    """Unfitted models by name, and how to score them. `positive` is a position among the classes."""

    models: Mapping[str, Classifier]
    data: Dataset
    settings: Settings
    positive: int | None

    @classmethod
    def of(cls, models: Mapping[str, Classifier], data: Dataset, settings: Settings, positive: Any) -> "Comparison":
        """A model with a rule gets the positive class that the whole table gives it, as a fold's may be the other."""
        settled, of_rules = {}, []
        for name, model in models.items():
            # Monotone constraints are about the last class unless one is named, though a rule is about the rarer.
            settled[name] = model = toward_positive(model, data.classes[-1] if positive is None else positive)
            if isinstance(deciding := last_step(model), DecisionClassifier):
                arguments = {argument: getattr(deciding, argument) for argument in RULE_ARGUMENTS}
                seen = _class_proportions(data, weight_kind([model]))
                rule = make_rule(data.classes, seen, **arguments)
                warn_of_doubts(rule, seen, **arguments)
                of_rules.append(rule.positive)
                if rule.positive is not None:
                    settled[name] = clone(model)
                    last_step(settled[name]).set_params(positive=data.classes[rule.positive])
        position = named_positive(positive, of_rules, data.classes)
        if position is None and len(data.classes) == 2:
            position = rarer_class(_class_proportions(data, weight_kind(models.values())))
        return cls(settled, data, settings, position)

    def run(self, splitting: Splitting) -> Evaluation:
        """Fit and score the models and the baseline. If rows seem to share a key, do so for new keys too."""
        random, kind = random_generator(splitting.seed), weight_kind(self.models.values())
        if splitting.test is not None:
            return self._on_test_table(splitting.test, random)
        data, identifiers = judge_identifiers(self.data, self.models.values())
        warn_of_identifiers(identifiers)
        _warn_of_unread_text(self.models, data.table)
        splits = splitting.splits(data, kind, random)
        result = self._on_splits(data, splits, splitting.kind, random)

        given = replace(self.data, table=replace(self.data.table, texts=data.table.texts))
        key, n_folds = find_key(given, kind) if splitting.kind == "stratified" else None, splitting.n_folds
        if key is None or len(np.unique(key.groups)) < n_folds or not leaked_share(splits[:n_folds], key.groups):
            return result
        data = with_constant(data, [key.name] if key.name is not None and key.is_label else [])
        data = replace(data, groups=key.groups)
        splits = splitting.splits(data, kind, random)
        if any(len(_classes_among(data, split.train)) < 2 for split in splits):
            return result  # a class has one key, so no model for new keys can be tested
        warnings.warn(
            "Rows that belong together are on both sides of the folds, so these scores are for known "
            f"{keys_phrase(key.name)}. Those for new ones are in the result's `new_keys`. To get only those, give "
            "`groups`.",
            GroupWarning,
            stacklevel=3,
        )
        with warnings.catch_warnings(action="ignore", category=FittingWarning):  # no feature may be left
            return replace(result, key=key.name, new_keys=self._on_splits(data, splits, "groups", random))

    def _on_splits(self, data: Dataset, splits: list[Split], kind: str, random: np.random.RandomState) -> Evaluation:
        _check_training_rows(splits, data)
        models = {**self.models, BASELINE: DummyClassifier()}
        if any(split.parts is not None for split in splits):
            models = {name: reading_frequencies(model) for name, model in models.items()}
        seeds = random.randint(2**31, size=len(splits)).tolist()
        predictions = Predictions(list(models), data, splits)
        runs = list(product(zip(splits, seeds, strict=True), models))
        for (split, seed), name in track(runs, "Cross-validating", len(runs)):
            started = time.process_time()
            with warnings.catch_warnings():
                # Any rare level is new to some fold, and the rest has been said of the whole table.
                for category in (UnseenCategoryWarning, IdentifierWarning, GroupWarning):
                    warnings.simplefilter("ignore", category)
                model = seeded(clone(models[name]), seed)
                train, weights = _training_part(model, data, split)
                _fit(model, _training_table(model, data, train), data, train, weights)
                predictions.add(name, split, model, started)
        observations = Observations.of(data, weight_kind(self.models.values()))
        return predictions.evaluate(self.settings, self.positive, observations, kind)

    def _on_test_table(self, tested: Dataset, random: np.random.RandomState) -> Evaluation:
        data, seed = self.data, int(random.randint(2**31))
        models = {**self.models, BASELINE: DummyClassifier()}
        models = {name: seeded(clone(model), seed) for name, model in models.items()}
        split = Split(np.arange(len(data)), np.arange(len(tested)), 0, 0)
        predictions = Predictions(list(models), tested, [split])
        for name, model in track(models.items(), "Fitting", len(models)):
            started = time.process_time()
            train, weights = _training_part(model, data, split)
            _fit(model, data.X if len(train) == len(data) else take_rows(data.X, train), data, train, weights)
            predictions.add(name, split, model, started)
        observations = Observations.of(tested, weight_kind(self.models.values()))
        result = predictions.evaluate(self.settings, self.positive, observations, "test")
        return replace(result, training_share=warn_of_training_rows(models, tested))


def _class_proportions(data: Dataset, kind: str) -> np.ndarray:
    """The classes' proportions of the evidence, which class weights do not change. They tell which is the rarer."""
    weights = evidence(data.weighting(kind), data.labels, data.weights)
    totals = np.bincount(data.labels[data.is_labeled], weights[data.is_labeled], len(data.classes))
    return totals / totals.sum()


def _classes_among(data: Dataset, rows: np.ndarray) -> list[Label]:
    return [data.classes[code] for code in pd.unique(data.labels[rows]) if code != UNLABELED]


def _warn_of_unread_text(models: Mapping[str, Classifier], table: Table) -> None:
    """Models that read different columns are no fair comparison of their methods."""
    ours = {name: model for name, model in models.items() if isinstance(model, TableClassifier)}
    if names := [name for name, model in ours.items() if table.texts - text_choice(model, table).among(table.texts)]:
        warnings.warn(
            f"The free text in {listing(sorted(table.texts))} is read by some of the models, but not by "
            f"{listing(names)}.",
            IdentifierWarning,
            stacklevel=4,
        )


def _training_table(model: Classifier, data: Dataset, train: np.ndarray) -> Any:
    """These rows of X, with a mark on the columns that the whole table showed to be features or free text."""
    X, features, texts = take_rows(data.X, train), data.table.declared, data.table.texts
    if isinstance(model, TableClassifier) and not has_own_fit(model):
        return replace(Table.of(X), declared=features, texts=texts)
    return declare(X, features, texts) if isinstance(X, pd.DataFrame) else X


def _check_training_rows(splits: Sequence[Split], data: Dataset) -> None:
    for split in splits:
        found = _classes_among(data, split.train)
        if len(found) < 2:
            what = f"all of the class {found[0]!r}" if found else "all unlabeled"
            raise DataError(
                f"The {len(split.train):,} training rows of a fold are {what}, so nothing can be learned from them. "
                "Check that the rows are not ordered or grouped by their class, or split them another way."
            )


def _training_part(model: Classifier, data: Dataset, split: Split) -> tuple[np.ndarray, np.ndarray]:
    """The positions and weights of the rows that this model learns from. Only a semi-supervised one gets all."""
    weights, _ = split.weights(data.weights)
    is_used = data.is_labeled[split.train] | takes_unlabeled(last_step(model))
    return split.train[is_used], weights[is_used]


def _fit(model: Classifier, X: TableLike, data: Dataset, train: np.ndarray, weights: np.ndarray) -> None:
    """X has the rows at the positions `train`."""
    y = data.labels_for_fit()[train]
    if data.is_labeled[train].all():  # other libraries take no labels of the type object, which None brought in
        y = label_array(data.classes)[data.labels[train]]
    try:
        # A structure may name the class. The index is X's, as a pipeline's steps may join the two by it.
        named = pd.Series(y, X.index if isinstance(X, pd.DataFrame) else None, name=data.target)
        fit_classifier(model, X, named, weights, take_groups(data.groups, train))
    except TooFewRowsError as error:
        if len(train) == len(data):
            raise
        raise DataError(f"A fold trains on {len(train):,} of the {len(data):,} rows. {error}") from error
    except ParameterError as error:
        lacking = np.setdiff1d(np.arange(len(data.classes)), data.labels[train])
        if not lacking.size or not isinstance(last_step(model), DecisionClassifier):
            raise
        raise DataError(
            f"The training rows of a fold lack the class {data.classes[lacking[0]]!r}, which the model's rule "
            "needs. Merge or drop that class, or split the rows another way."
        ) from error
