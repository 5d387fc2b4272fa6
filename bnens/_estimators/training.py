"""The arguments of `fit`: checking them, holding some rows out, and handing them on to another classifier."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.utils.validation import column_or_1d

from bnens._basics.labels import Label
from bnens._basics.types import Classifier, ColumnLike, TableLike
from bnens._core.data.folds import assign_folds
from bnens._core.data.targets import UNLABELED, LabeledTable
from bnens._core.data.unlabeled import without_minus_one
from bnens._core.data.weights import class_factors, evidence
from bnens._estimators.any_classifier import fit_classifier
from bnens.exceptions import DataError


class HeldOut(NamedTuple):
    """Members' probabilities (n_rows, n_members, n_classes) on rows that they did not learn from."""

    outputs: np.ndarray
    labels: np.ndarray
    weights: np.ndarray


def read_labeled(
    X: TableLike,
    y: ColumnLike,
    sample_weight: ColumnLike = None,
    *,
    classes: tuple[Label, ...] | None = None,
    unlabeled: bool = False,
    groups: ColumnLike = None,
) -> LabeledTable:
    """A checked training table. As in scikit-learn, a single column for y is taken with a warning."""
    if getattr(y, "shape", ())[1:] == (1,):
        flat = column_or_1d(np.asarray(y, dtype=object), warn=True)
        y = y[y.columns[0]] if hasattr(y, "columns") else flat
    if unlabeled:
        y = without_minus_one(y, classes)
    return LabeledTable.of(X, y, sample_weight, classes=classes, unlabeled=unlabeled, groups=groups)


def call_fit(model: Classifier, X: TableLike, labeled: LabeledTable) -> None:
    """Call any classifier's public `fit` on X, with the labels, weights and groups of `labeled`."""
    y = pd.Series(labeled.labels_for_fit(), name=labeled.target)
    fit_classifier(model, X, y, labeled.weights, labeled.groups)


def weight_kind_of(model: Classifier) -> str:
    """The model's `weight_kind`, or that of the estimator which it wraps."""
    kinds = [value for key, value in model.get_params().items() if key.endswith("weight_kind")]
    return kinds[0] if kinds else "auto"


def rule_weights(model: Classifier, labeled: LabeledTable) -> np.ndarray:
    """The weights from which a combining rule learns: on the scale of rows, and with the class weights in them."""
    weighting = labeled.weighting(weight_kind_of(model))
    weights = evidence(weighting, labeled.labels, labeled.weights)
    known = labeled.labels != UNLABELED
    class_counts = np.bincount(labeled.labels[known], weights[known], len(labeled.classes))
    return weights * class_factors(weighting, class_counts)[labeled.labels]


def held_quarter(labeled: LabeledTable, random: np.random.RandomState) -> np.ndarray:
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
