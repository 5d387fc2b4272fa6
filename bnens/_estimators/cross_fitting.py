"""Members' probabilities on rows that they did not learn from, by fitting each again without each fold."""

import warnings
from collections.abc import Callable
from functools import partial

import numpy as np

from bnens._basics.progress import track
from bnens._basics.types import Classifier
from bnens._core.data.folds import NO_FOLD, Folds, table_folds
from bnens._core.data.targets import UNLABELED, LabeledTable
from bnens._core.data.threads import map_threads
from bnens._estimators.training import HeldOut, rule_weights, weight_kind_of
from bnens.exceptions import DataError, FittingWarning, UnseenCategoryWarning, WeightWarning

# Takes a member's position, the share (n_rows,) of each row's weight to learn from, and the rows to answer for.
Refit = Callable[[int, np.ndarray, np.ndarray], np.ndarray]

_N_FOLDS = 5


def cross_fit(
    ensemble: Classifier, refit: Refit, n_members: int, labeled: LabeledTable, random: np.random.RandomState
) -> HeldOut:
    """The outputs for the labeled rows. A row that counts several observations has one for each of its folds."""
    folds = table_folds(labeled, _N_FOLDS, random, weight_kind_of(ensemble))
    training_shares = _training_shares(labeled, folds)
    of_member = partial(_member_outputs, refit, folds, training_shares, len(labeled.classes))
    with warnings.catch_warnings():
        # A rare level is new to some fold, and the fit on all the rows has said the rest.
        for category in (UnseenCategoryWarning, FittingWarning, WeightWarning):
            warnings.simplefilter("ignore", category)
        outputs = map_threads(of_member, range(n_members), ensemble.get_params()["n_jobs"])
        stacked = np.stack(list(track(outputs, "Holding out", n_members)), axis=1)
    held = folds.folds != NO_FOLD
    rows = folds.rows[held]
    weights = rule_weights(ensemble, labeled)[rows] * (folds.weights[held] / labeled.weights[rows])
    return HeldOut(stacked[held], labeled.labels[rows], weights)


def has_two_classes(labeled: LabeledTable, weights: np.ndarray) -> bool:
    return len(np.unique(labeled.labels[(weights > 0) & (labeled.labels != UNLABELED)])) > 1


def _training_shares(labeled: LabeledTable, folds: Folds) -> dict[int, np.ndarray]:
    """For each fold that has rows, the share of each row's weight that is outside it."""
    shares = {}
    for fold in np.unique(folds.folds[folds.folds != NO_FOLD]).tolist():
        shares[fold] = np.bincount(folds.rows, folds.weights * (folds.folds != fold)) / labeled.weights
        if not has_two_classes(labeled, shares[fold]):
            unit = "rows" if labeled.groups is None else "groups"
            raise DataError(f"Held-out outputs need two classes of at least two {unit} each. Give more labeled {unit}.")
    return shares


def _member_outputs(
    refit: Refit, folds: Folds, training_shares: dict[int, np.ndarray], n_classes: int, position: int
) -> np.ndarray:
    outputs = np.zeros((len(folds.rows), n_classes))
    for fold, shares in training_shares.items():
        outputs[folds.folds == fold] = refit(position, shares, folds.rows[folds.folds == fold])
    return outputs
