"""The arguments of `fit`: checking them, holding some rows out, and handing them on to another classifier."""

import warnings
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.utils.validation import column_or_1d, has_fit_parameter

from bnens._basics.labels import Label
from bnens._basics.types import Classifier, ColumnLike, TableLike
from bnens._core.data.folds import assign_folds
from bnens._core.data.targets import UNLABELED, LabeledTable
from bnens._core.data.weights import class_factors, evidence
from bnens.exceptions import DataError, FittingWarning, ParameterError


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
    return LabeledTable.of(X, y, sample_weight, classes=classes, unlabeled=unlabeled, groups=groups)


def warn_of_minus_one(labeled: LabeledTable) -> None:
    """scikit-learn's semi-supervised models mark unlabeled rows so, and ours do not."""
    has_minus_one = -1 in labeled.classes or "-1" in labeled.classes
    if has_minus_one and len(labeled.classes) > 2 and (labeled.labels != UNLABELED).all():
        warnings.warn(
            "The label -1 is a class of its own here. To mark a row as unlabeled, give it None or NaN, for example "
            "with numpy.where(y == -1, numpy.nan, y).",
            FittingWarning,
            stacklevel=3,
        )


def call_fit(model: Classifier, X: TableLike, labeled: LabeledTable) -> None:
    """Call any classifier's public `fit` on X, with the labels and weights of `labeled`."""
    y = pd.Series(labeled.labels_for_fit(), name=labeled.target)
    groups = {"groups": labeled.groups} if labeled.groups is not None and has_fit_parameter(model, "groups") else {}
    if (labeled.weights == 1).all():
        model.fit(X, y, **groups)
    elif has_fit_parameter(model, "sample_weight"):
        model.fit(X, y, sample_weight=labeled.weights, **groups)
    else:
        raise ParameterError(
            f"{type(model).__name__} takes no sample_weight. Leave the weights out, or repeat the rows."
        )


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


def stratified_folds(labeled: LabeledTable, n_folds: int, random: np.random.RandomState) -> np.ndarray:
    """Each whole row's fold; -1 for an unlabeled row."""
    known = labeled.labels != UNLABELED
    if np.sort(np.bincount(labeled.labels[known]))[-2] < 2:
        raise DataError("Held-out outputs need two classes of at least two rows each. Give more labeled rows.")
    return assign_folds(labeled.labels, n_folds, random, groups=labeled.groups).folds


def held_quarter(labeled: LabeledTable, random: np.random.RandomState) -> np.ndarray:
    """Flags a quarter of the labeled rows. A class's first row is never one, so that training meets every class."""
    held = stratified_folds(labeled, 4, random) == 1
    held[np.unique(labeled.labels, return_index=True)[1]] = False
    return held
