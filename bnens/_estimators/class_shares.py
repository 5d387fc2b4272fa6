"""The class prior that a classifier takes from its training rows, for those that do not keep it."""

import numpy as np

from bnens._basics.types import Classifier
from bnens._core.data.targets import UNLABELED, LabeledTable
from bnens._estimators.base import TableClassifier
from bnens._estimators.training import rule_weights


def learned_shares(estimator: Classifier, labeled: LabeledTable, factors: np.ndarray | float = 1.0) -> np.ndarray:
    """(n_classes,), with any class weights in them. `factors` (n_rows,) multiply the rows' weights."""
    if isinstance(estimator, TableClassifier):
        return weighted_shares(labeled, rule_weights(estimator, labeled) * factors)
    weights = labeled.weights * factors
    for key, class_weight in estimator.get_params().items():
        if key.split("__")[-1] != "class_weight" or class_weight is None:
            continue
        if isinstance(class_weight, str):  # balanced
            of_classes = 1 / np.maximum(weighted_shares(labeled, weights), 1e-12)
        else:
            of_classes = np.array([class_weight.get(label, 1.0) for label in labeled.classes])
        weights = weights * of_classes[labeled.labels]
    return weighted_shares(labeled, weights)


def weighted_shares(labeled: LabeledTable, weights: np.ndarray) -> np.ndarray:
    known = labeled.labels != UNLABELED
    totals = np.bincount(labeled.labels[known], weights[known], len(labeled.classes))
    return totals / totals.sum()
