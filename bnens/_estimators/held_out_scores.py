"""Cross-fitting an estimator, for the held-out probabilities from which prediction sets get their cutoffs."""

import warnings

import numpy as np

from bnens._basics.arguments import Classifier, TableLike
from bnens._basics.hooks import track
from bnens._core.data.dataset import Dataset
from bnens._core.data.encoding import apply_blocks
from bnens._core.data.folds import NO_FOLD, Folds, table_folds
from bnens._core.data.sampling import rank_in_group
from bnens._core.data.schema import Schema, align_features, table_schema
from bnens._core.data.weights import evidence, independent_weights
from bnens._core.nodes.model import FittedModel
from bnens._core.sets import DRAW_BITS, HeldOutScores, rows_needed
from bnens._estimators.inner_models import copy_of, is_ours, reading_frequencies, weight_kind_of
from bnens._estimators.member_fitting import MemberFitter, MemberPlan, shares_outside_folds
from bnens._estimators.row_sketch import hash_values
from bnens.exceptions import FittingWarning, IdentifierWarning, UnseenCategoryWarning, WeightWarning

# A fold's model is weaker than the final one, which makes the sets a little too large. That matters most on few rows,
# where more folds also cost least.
_N_FOLDS, _N_FOLDS_OF_FEW_ROWS, _FEW_ROWS = 5, 10, 2000
# So many rows set a coverage of 90% to a third of a point. They are divided among the classes.
_KEPT_ROWS, _LEAST_KEPT_OF_A_CLASS = 10_000, 500
# A high coverage keeps more: enough for this many to fall below the cutoff.
_KEPT_MISSES = 20


def class_sizes(labeled: Dataset, weight_kind: str) -> np.ndarray:
    """(n_classes,): the number of independent observations that each class's rows are worth."""
    sizes = evidence(labeled.weighting(weight_kind), labeled.labels, labeled.weights)
    sizes = independent_weights(labeled.labels, sizes, labeled.fold_groups(weight_kind))
    return np.bincount(labeled.labels[labeled.is_labeled], sizes[labeled.is_labeled], len(labeled.classes))


def held_out_scores(
    estimator: Classifier, final: FittedModel, labeled: Dataset, coverage: float, random: np.random.RandomState
) -> HeldOutScores:
    """Fit a copy of the unfitted estimator without each fold. `final` is the tree that it learned from all the rows."""
    kind, n_classes = weight_kind_of(estimator), len(labeled.classes)
    sizes = class_sizes(labeled, kind)
    folds = table_folds(labeled, _N_FOLDS_OF_FEW_ROWS if sizes.sum() < _FEW_ROWS else _N_FOLDS, random, kind)
    if len(folds.rows) > len(labeled) and is_ours(estimator):
        estimator = reading_frequencies(estimator)
    most = max(_KEPT_ROWS // n_classes, _LEAST_KEPT_OF_A_CLASS, _KEPT_MISSES * rows_needed(coverage))
    kept = _kept_pieces(labeled, folds, most, random)
    table, labels = labeled.table.take(kept.rows), labeled.labels[kept.rows]

    held_out = np.empty((len(labels), n_classes))
    outside, used = shares_outside_folds(labeled, folds), np.unique(kept.folds).tolist()
    with warnings.catch_warnings():
        # A rare level is new to some fold, and the fit on all the rows has said the rest.
        for category in (UnseenCategoryWarning, FittingWarning, IdentifierWarning, WeightWarning):
            warnings.simplefilter("ignore", category)
        fitter = MemberFitter(labeled)
        for fold in track(used, "Holding out", len(used)):
            model = fitter.fit(MemberPlan(copy_of(estimator), factors=outside[fold]))
            held_out[kept.folds == fold] = fitter.answers(model, kept.rows[kept.folds == fold])
        own = apply_blocks(final.proba, final.encoder(table), (n_classes,))

    totals = np.bincount(labeled.labels[labeled.is_labeled], labeled.weights[labeled.is_labeled], n_classes)
    kept_shares = np.bincount(labels, kept.weights, n_classes) / np.where(totals > 0, totals, 1)
    weights = kept.weights / kept_shares[labels]
    return HeldOutScores(held_out, own, labels, weights, draws_of(final.schema, table), sizes * kept_shares)


def draws_of(schema: Schema, X: TableLike) -> np.ndarray:
    """(n_rows,): an integer that looks random, and depends only on the row's own values."""
    schema = table_schema(schema)
    with warnings.catch_warnings(action="ignore"):  # of the names of the columns, which predicting tells of
        table = align_features(schema, X)
    hashes = hash_values(schema, table, np.arange(table.n_rows), np.zeros(table.n_rows, dtype=np.uint64))
    return (hashes >> np.uint64(64 - DRAW_BITS)).astype(np.int64)


def _kept_pieces(labeled: Dataset, folds: Folds, most: int, random: np.random.RandomState) -> Folds:
    """At most `most` labeled pieces of each class, in a random order.

    They come from the first folds, so that a long table needs fewer fits. With groups, all of them should count.
    """
    order = random.permutation(np.flatnonzero(folds.folds != NO_FOLD))
    if labeled.groups is None:
        order = order[np.argsort(folds.folds[order], kind="stable")]
    kept = random.permutation(order[rank_in_group(labeled.labels[folds.rows[order]]) < most])
    return Folds(*(own[kept] for own in folds))
