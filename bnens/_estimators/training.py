"""What `fit` needs around a model: its checked rows, its seed, its class priors, and rows to hold out."""

from typing import Any, TypeVar

import numpy as np
import pandas as pd
from sklearn.utils import check_random_state
from sklearn.utils.validation import column_or_1d

from bnens._basics.arguments import Classifier, ColumnLike, Seed, TableLike
from bnens._basics.labels import Label, with_order
from bnens._core.data.dataset import UNLABELED, Dataset, without_minus_one
from bnens._core.data.folds import assign_folds
from bnens._core.data.weights import class_factors, evidence
from bnens._estimators.any_classifier import fit_classifier
from bnens._estimators.inner_models import (
    is_ours,
    weight_kind_of,
)
from bnens.exceptions import DataError, ParameterError

Estimator = TypeVar("Estimator", bound=Any)


def read_labeled(
    X: TableLike,
    y: ColumnLike,
    sample_weight: ColumnLike = None,
    *,
    classes: tuple[Label, ...] | None = None,
    unlabeled: bool = False,
    groups: ColumnLike = None,
) -> Dataset:
    """A checked training table. As in scikit-learn, a single column for y is taken with a warning."""
    if getattr(y, "shape", ())[1:] == (1,):
        flat = column_or_1d(np.asarray(y, dtype=object), warn=True)
        y = y[y.columns[0]] if hasattr(y, "columns") else flat
    if unlabeled:
        y = without_minus_one(y, classes)
    return Dataset.of(X, y, sample_weight, classes=classes, unlabeled=unlabeled, groups=groups)


def call_fit(model: Classifier, X: TableLike, labeled: Dataset) -> None:
    """Call any classifier's public `fit` on X, with the labels, weights and groups of `labeled`."""
    y = pd.Series(with_order(labeled.labels_for_fit(), labeled.class_order), name=labeled.target)
    fit_classifier(model, X, y, labeled.weights, labeled.groups)


def rule_weights(model: Classifier, labeled: Dataset) -> np.ndarray:
    """The weights from which a combining rule learns: on the scale of rows, and with the class weights in them."""
    weighting = labeled.weighting(weight_kind_of(model))
    weights = evidence(weighting, labeled.labels, labeled.weights)
    known = labeled.labels != UNLABELED
    class_counts = np.bincount(labeled.labels[known], weights[known], len(labeled.classes))
    return weights * class_factors(weighting, class_counts)[labeled.labels]


def held_quarter(labeled: Dataset, random: np.random.RandomState) -> np.ndarray:
    """Flags a quarter of the labeled rows. Training keeps each class's first row, and the group of that row."""
    if np.sort(np.bincount(labeled.labels[labeled.labels != UNLABELED]))[-2] < 2:
        raise DataError("Held-out outputs need two classes of at least two rows each. Give more labeled rows.")
    groups = labeled.fold_groups("auto")
    held = assign_folds(labeled.labels, 4, random, groups=groups).folds == 1
    firsts = np.unique(labeled.labels, return_index=True)[1]
    held[firsts if groups is None else np.isin(groups, groups[firsts])] = False
    if not held.any():
        raise DataError("Held-out outputs need more rows, or more groups, than these. Give more, or use a fixed rule.")
    return held


def random_generator(random_state: Seed) -> np.random.RandomState:
    try:
        return check_random_state(random_state)
    except (TypeError, ValueError):
        raise ParameterError(
            f"random_state must be None, a RandomState or a whole number from 0 to 2**32 - 1, not {random_state!r}."
        ) from None


def seeded(model: Estimator, seed: int, *, override: bool = False) -> Estimator:
    """The model, with `seed` for each `random_state` in it that is None; with `override`, for all."""
    seeds = {key: value for key, value in model.get_params().items() if key.endswith("random_state")}
    return model.set_params(**{key: seed for key, value in seeds.items() if override or value is None})


def learned_priors(estimator: Classifier, labeled: Dataset, factors: np.ndarray | float = 1.0) -> np.ndarray:
    """The class priors (n_classes,) that a classifier takes from these rows, for one that does not keep them.

    They include any class weights. `factors` (n_rows,) multiply the rows' weights.
    """
    if is_ours(estimator):
        return class_proportions_of(labeled, rule_weights(estimator, labeled) * factors)
    weights = labeled.weights * factors
    for key, class_weight in estimator.get_params().items():
        if key.split("__")[-1] != "class_weight" or class_weight is None:
            continue
        if isinstance(class_weight, str):  # balanced
            of_classes = 1 / np.maximum(class_proportions_of(labeled, weights), 1e-12)
        else:
            of_classes = np.array([class_weight.get(label, 1.0) for label in labeled.classes])
        weights = weights * of_classes[labeled.labels]
    return class_proportions_of(labeled, weights)


def class_proportions_of(labeled: Dataset, weights: np.ndarray) -> np.ndarray:
    known = labeled.labels != UNLABELED
    totals = np.bincount(labeled.labels[known], weights[known], len(labeled.classes))
    return totals / totals.sum()
