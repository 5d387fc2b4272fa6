"""Fitting and scoring models on given splits, beside the baseline."""

import time
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
from sklearn.base import clone
from sklearn.dummy import DummyClassifier

from bnens._basics.arguments import Classifier, TableLike
from bnens._basics.hooks import track
from bnens._basics.labels import label_array
from bnens._core.data.encoding import take_groups
from bnens._estimators.access import takes_unlabeled
from bnens._estimators.any_classifier import fit_classifier, reading_frequencies
from bnens._estimators.decision import DecisionClassifier
from bnens._estimators.randomness import seeded
from bnens.evaluation._intervals import Observations
from bnens.evaluation._result import BASELINE, Evaluation
from bnens.evaluation._rows import KeptRows
from bnens.evaluation._scoring import Predictions, Settings, last_step, weight_kind
from bnens.evaluation._splits import Split
from bnens.evaluation._training_rows import warn_of_training_rows
from bnens.exceptions import (
    DataError,
    GroupWarning,
    IdentifierWarning,
    ParameterError,
    UnseenCategoryWarning,
)


@dataclass(frozen=True)
class Comparison:
    """Unfitted models by name, and how to score them. `positive` is a position among the classes."""

    models: Mapping[str, Classifier]
    settings: Settings
    positive: int | None
    random: np.random.RandomState

    def on_splits(self, rows: KeptRows, observations: Observations, splits: list[Split], splitting: str) -> Evaluation:
        _check_training_rows(splits, rows)
        models = {**self.models, BASELINE: DummyClassifier()}
        if any(split.parts is not None for split in splits):
            models = {name: reading_frequencies(model) for name, model in models.items()}
        seeds = self.random.randint(2**31, size=len(splits)).tolist()
        predictions = Predictions(list(models), rows, splits)
        seconds = {}
        runs = list(product(range(len(splits)), models))
        for number, name in track(runs, "Cross-validating", len(runs)):
            started = time.process_time()
            with warnings.catch_warnings():
                # Any rare level is new to some fold, and the rest has been said of the whole table.
                for category in (UnseenCategoryWarning, IdentifierWarning, GroupWarning):
                    warnings.simplefilter("ignore", category)
                model, split = seeded(clone(models[name]), seeds[number]), splits[number]
                train, weights = _training_part(model, rows, split)
                _fit(model, rows.training_table(train, model), rows, train, weights)
                predictions.add(name, split, model)
            seconds[name, number] = time.process_time() - started
        return predictions.evaluate(self.settings, self.positive, observations, seconds, splitting)

    def on_test_table(self, rows: KeptRows, tested: KeptRows) -> Evaluation:
        models = {**self.models, BASELINE: DummyClassifier()}
        split = Split(np.arange(len(rows)), np.arange(len(tested)), 0, 0)
        seed = int(self.random.randint(2**31))
        predictions = Predictions(list(models), tested, [split])
        fitted, seconds = {}, {}
        for name, model in track(models.items(), "Fitting", len(models)):
            started = time.process_time()
            fitted[name] = seeded(clone(model), seed)
            train, weights = _training_part(model, rows, split)
            _fit(fitted[name], rows.X if len(train) == len(rows) else rows.table(train), rows, train, weights)
            predictions.add(name, split, fitted[name])
            seconds[name, 0] = time.process_time() - started
        observations = tested.observations(weight_kind(self.models.values()))
        result = predictions.evaluate(self.settings, self.positive, observations, seconds, "test")
        return replace(result, training_share=warn_of_training_rows(fitted, tested))


def _check_training_rows(splits: Sequence[Split], rows: KeptRows) -> None:
    for split in splits:
        found = rows.classes_among(split.train)
        if len(found) < 2:
            what = f"all of the class {found[0]!r}" if found else "all unlabeled"
            raise DataError(
                f"The {len(split.train):,} training rows of a fold are {what}, so nothing can be learned from them. "
                "Check that the rows are not ordered or grouped by their class, or split them another way."
            )


def _training_part(model: Classifier, rows: KeptRows, split: Split) -> tuple[np.ndarray, np.ndarray]:
    """The positions and weights of the rows that this model learns from. Only a semi-supervised one gets all."""
    weights, _ = split.weights(rows.labeled.weights)
    is_used = rows.is_labeled[split.train] | takes_unlabeled(last_step(model))
    return split.train[is_used], weights[is_used]


def _fit(model: Classifier, X: TableLike, rows: KeptRows, train: np.ndarray, weights: np.ndarray) -> None:
    """X has the rows at the positions `train`."""
    labeled = rows.labeled
    y = rows.y[train]
    if rows.is_labeled[train].all():  # other libraries take no labels of the type object, which None brought in
        y = label_array(labeled.classes)[labeled.labels[train]]
    try:
        fit_classifier(model, X, y, weights, take_groups(labeled.groups, train))
    except ParameterError as error:
        classes = rows.labeled.classes
        lacking = np.setdiff1d(np.arange(len(classes)), rows.labeled.labels[train])
        if not lacking.size or not isinstance(last_step(model), DecisionClassifier):
            raise
        raise DataError(
            f"The training rows of a fold lack the class {classes[lacking[0]]!r}, which the model's rule needs. "
            "Merge or drop that class, or split the rows another way."
        ) from error
