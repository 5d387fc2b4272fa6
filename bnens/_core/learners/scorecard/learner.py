"""Learning a scorecard: an additive model whose log odds are an intercept plus the points of a row's bin in each table.

1. A penalized logistic regression fits a smooth curve for each number, on fine bins, and points for each level.
2. Dynamic programming finds the few bins that follow each curve best, and pools rare levels (`bins.py`).
3. Tables for pairs of features are added, by their Bayes factors on the residuals.
4. All the points are fitted again on a larger sample, under any monotone constraints.
5. They become a leaf, and on a scale are rounded to whole points (`finishing.py`).

A bin's points have a *width*: one for each class, or for two classes only the log odds.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations

import numpy as np
from scipy.stats import entropy

from bnens._basics.hooks import track
from bnens._core.counts.counts import Counts, prior_factors, with_weighting
from bnens._core.counts.flat_tables import check_single_features
from bnens._core.data.cuts import NumberRule
from bnens._core.data.encoding import Batch
from bnens._core.data.rows import Rows
from bnens._core.data.schema import Schema
from bnens._core.data.threads import map_threads
from bnens._core.data.weights import independent_weights
from bnens._core.families.registry import Tally
from bnens._core.learners.boosting.loss import score_width, to_logs, to_scores
from bnens._core.learners.boosting.monotone import warn_of_erased_features
from bnens._core.learners.scorecard.bins import Bins, Curve, Limits, coarse_bins
from bnens._core.learners.scorecard.finishing import (
    as_leaf,
    in_whole_points,
    recoded,
    with_card,
    with_rare_bins_bounded,
    without_equal_neighbors,
)
from bnens._core.learners.scorecard.regression import (
    LEAST_ROWS,
    MOST_LINKED_LEVELS,
    AdditiveModel,
    Regression,
    Term,
    feature_term,
    merged_term,
    monotone_term,
    pair_term,
)
from bnens._core.learners.unknown_values import Examined, with_unknown_values
from bnens._core.nodes.card import Scale
from bnens._core.nodes.model import FittedModel

# The quantile bins among whose cuts the scorecard picks its own.
FINE_BINS = 64
# The rows that choose cuts, pairs and variances, the rows that give the final points, and the values in either sample.
_CHOOSING_ROWS = 100_000
_FINAL_ROWS = 1_000_000
_SAMPLE_VALUES = 30_000_000
# A score and its derivatives take the memory of this many values.
_VALUES_OF_A_SCORE = 4
# Many tables start with smaller variances, so that together they cannot fit every row before those are learned.
_FIRST_TOTAL_SCALE = 10.0
# The updates of the prior's variances, and the steps of L-BFGS that fit the final points.
_ROUNDS = 6
_FINAL_STEPS = 100
# Pairs join in batches, so that later ones are judged by what the earlier ones leave.
_PAIR_BATCHES = 4
_MOST_PAIRED_FEATURES = 50

# Unless the user sets a least share, a bin with less than this share of the rows must be worth so much log likelihood,
# and so large a part of the log loss of the base rate.
_USUAL_SHARE, _SMALL_BIN_PRICE, _SMALL_BIN_PART = 0.05, 4.0, 0.001

# The scales of a pair's prior variance that are tried.
_PAIR_SCALES = 4.0 ** np.arange(-3, 6)
# What the log Bayes factor of a sole candidate must reach. Among n candidates, the factor must be n times as large.
_LEAST_LOG_EVIDENCE = 2.0


@dataclass(frozen=True, eq=False)
class ScorecardOptions:
    """The user's arguments.

    Attributes
    ----------
    min_share : of the rows in a bin, or None for the usual share, with exceptions
    directions : (n_features,), the monotone ones
    fixed : the rules of the features that keep their cuts
    positive : the position of the class that the card is about
    """

    n_pairs: int
    max_bins: int
    min_share: float | None
    directions: np.ndarray
    fixed: Mapping[str, NumberRule]
    scale: Scale | None
    positive: int
    seed: int
    n_jobs: int | None


def learn_scorecard(fine: Schema, rows: Rows, options: ScorecardOptions) -> FittedModel:
    """One leaf of potentials, under a schema that has a few of the cuts of `fine`."""
    check_single_features(fine)
    n_tables = len(fine.columns) + min(options.n_pairs, math.comb(min(len(fine.columns), _MOST_PAIRED_FEATURES), 2))
    affordable = _SAMPLE_VALUES // (n_tables + _VALUES_OF_A_SCORE * score_width(len(fine.classes)))
    classes: dict[tuple[str, ...], np.ndarray] = {(): rows.total(Tally(fine, [()])).table()}
    factors = prior_factors(with_weighting(Counts(fine, classes), rows.weighting))
    sample = rows.selection_sample(min(_CHOOSING_ROWS, affordable), options.seed)
    # A least share that the user set is one of the rows as the card counts them.
    counted = sample if options.min_share is None else _with_class_weights(sample, factors)
    bins, model = _choose_tables(fine, _independent(sample), counted.weights, options)
    bins = [own.compact()[0] for own in bins]
    schema = replace(fine, columns=tuple(own.column for own in bins))

    # The final points, on a larger sample and under the constraints.
    as_given = recoded(rows.sample(min(_FINAL_ROWS, affordable), options.seed), fine, schema)
    sample = _independent(as_given)
    model = _final_model(model, bins, _binned(sample, bins), options.directions)
    leaf = as_leaf(schema, model, bins, sample, options.directions)
    warn_of_erased_features(FittedModel(leaf, Counts(schema)), options.directions, as_given)
    leaf = with_unknown_values(leaf, Examined.of(leaf, sample))
    leaf = with_rare_bins_bounded(leaf, bins, sample)

    # Class weights add no evidence. They only move the class prior.
    leaf = replace(leaf, intercept=leaf.intercept + to_logs(to_scores(np.log(factors))))
    if options.scale is not None:
        leaf = in_whole_points(leaf, options.scale, options.positive)
    leaf, bins = without_equal_neighbors(leaf, bins, options.fixed)
    if len(schema.classes) == 2:
        counted = _with_class_weights(recoded(as_given, schema, leaf.schema), factors)
        leaf = with_card(leaf, bins, counted, options.scale, options.positive)
    return FittedModel(leaf, with_weighting(Counts(leaf.schema, classes), rows.weighting))


def _independent(sample: Batch) -> Batch:
    """The marginal likelihood takes rows to be independent, so those of a group share its evidence."""
    return replace(sample, weights=independent_weights(sample.labels, sample.weights, sample.groups))


def _with_class_weights(sample: Batch, factors: np.ndarray) -> Batch:
    """The rows with weights in proportion to the user's own, in which a merged row counts for all its copies."""
    weights = sample.weights * factors[sample.labels]
    return replace(sample, weights=weights * sample.weights.sum() / weights.sum())


def _binned(sample: Batch, bins: Sequence[Bins]) -> Batch:
    """The rows with their bins in the place of their states, as the regression takes them."""
    codes = np.empty_like(sample.encoded.codes)
    for position, own in enumerate(bins):
        codes[position] = own.of_state.astype(codes.dtype).take(sample.encoded.codes[position])
    return replace(sample, encoded=replace(sample.encoded, codes=codes))


def _choose_tables(
    schema: Schema, sample: Batch, sizes: np.ndarray, options: ScorecardOptions
) -> tuple[list[Bins], AdditiveModel]:
    """Steps 1 to 3: each feature's bins, and a model that has all its terms and their prior variances.

    `sizes` (n_rows,) is what each row adds to the size of its bin.
    """
    n_classes, fine = len(schema.classes), []
    for column, codes, direction in zip(schema.columns, sample.encoded.codes, options.directions, strict=True):
        counts = np.bincount(codes, minlength=column.n_states)
        fine.append(Bins.finest(column, counts, options.fixed.get(column.name), is_monotone=bool(direction)))
    bins, for_pairs, curves = _choose_bins(fine, n_classes, _binned(sample, fine), sizes, options)
    pairs = _choose_pairs(for_pairs, n_classes, _binned(sample, for_pairs), options) if options.n_pairs else ()
    # A feature that joined a pair takes the bins that were made for that.
    for position in {position for term in pairs for position in term.positions}:
        bins[position] = for_pairs[position]
    # The prior of a feature whose bins were joined is that of its curve, merged into the new bins.
    fine_sample, coarse_sample = _binned(sample, fine), _binned(sample, bins)
    model = _blank_model(bins, n_classes, coarse_sample)
    terms = list(model.terms)
    for curve in curves:
        (position,) = curve.positions
        groups = bins[position].of_state[fine[position].first_states]
        terms[position] = merged_term(curve, groups, curve.counts(fine_sample))
    blank_pairs = (replace(term, coefficients=np.zeros_like(term.coefficients)) for term in pairs)
    model = replace(model, terms=(*terms, *blank_pairs))
    return bins, Regression(coarse_sample, model.terms).learn(model, _ROUNDS)


def _final_model(model: AdditiveModel, bins: Sequence[Bins], sample: Batch, directions: np.ndarray) -> AdditiveModel:
    """Step 4."""
    terms = list(model.terms)
    for position in np.flatnonzero(directions).tolist():
        term = terms[position]
        terms[position] = monotone_term(term, bins[position].n_ordinary, directions[position], term.counts(sample))
    return Regression(sample, terms).solve(AdditiveModel(model.intercept, tuple(terms)), _FINAL_STEPS)


def _blank_model(bins: Sequence[Bins], n_classes: int, sample: Batch) -> AdditiveModel:
    """The class prior, and a table of zeros for each feature."""
    intercept = to_scores(np.log(np.bincount(sample.labels, sample.weights, n_classes) + LEAST_ROWS))
    scale = min(1.0, _FIRST_TOTAL_SCALE / len(bins))
    terms = []
    for position, own in enumerate(bins):
        counts = np.bincount(sample.encoded.codes[position], sample.weights, own.size)
        term = feature_term(position, own.n_linked, counts, len(intercept))
        terms.append(replace(term, variances=scale * term.variances))
    return AdditiveModel(intercept, tuple(terms))


def _choose_bins(
    fine: Sequence[Bins], n_classes: int, sample: Batch, sizes: np.ndarray, options: ScorecardOptions
) -> tuple[list[Bins], list[Bins], list[Term]]:
    """The bins of each feature if it stands alone, those if it joins a pair, and the curves that they came from."""
    total = sizes.sum()
    if options.min_share is None:
        base_loss = sample.weights.sum() * entropy(np.bincount(sample.labels, sample.weights))
        limits = Limits(options.max_bins, _USUAL_SHARE * total, max(_SMALL_BIN_PRICE, _SMALL_BIN_PART * base_loss))
    else:
        limits = Limits(options.max_bins, options.min_share * total, np.inf)
    rows = [np.bincount(codes, sizes, own.size) for own, codes in zip(fine, sample.encoded.codes, strict=True)]
    # The points of several classes have no one order, so there pooling levels loses more, and has to be asked for.
    pools_levels = n_classes == 2 or options.min_share is not None

    def is_free(own: Bins, counts: np.ndarray) -> bool:
        if own.column.kind == "binned":
            return own.column.name not in options.fixed
        return pools_levels and counts[: own.n_ordinary].min() < limits.least_rows

    free = [j for j, own in enumerate(fine) if own.n_ordinary > 1 and is_free(own, rows[j])]
    alone, paired = list(fine), list(fine)
    if not free:
        return alone, paired, []
    model = _blank_model(fine, n_classes, sample)
    regression = Regression(sample, model.terms)
    model = regression.learn(model, _ROUNDS)
    curvatures = regression.cell_curvatures(model)
    for position in free:
        curve = Curve(model.terms[position].points, curvatures[position], rows[position])
        alone[position] = paired[position] = coarse_bins(fine[position], curve, limits, for_pairs=False)
        if options.n_pairs and _may_pair(fine[position]):
            paired[position] = coarse_bins(fine[position], curve, limits, for_pairs=True)
    return alone, paired, [model.terms[position] for position in free]


def _may_pair(bins: Bins) -> bool:
    """The table of a pair has an entry for each level, however they are pooled."""
    return bins.n_linked > 0 or bins.column.n_states <= MOST_LINKED_LEVELS


def _choose_pairs(bins: Sequence[Bins], n_classes: int, sample: Batch, options: ScorecardOptions) -> tuple[Term, ...]:
    """Up to `n_pairs` terms for pairs, each judged by the residuals of the model so far."""
    model = _blank_model(bins, n_classes, sample)
    regression = Regression(sample, model.terms)
    model = regression.learn(model, _ROUNDS)
    n_features = len(model.terms)
    candidates = list(combinations(_pairable(model.terms, bins, sample, options.directions), 2))
    batch_size = math.ceil(options.n_pairs / _PAIR_BATCHES)
    for _ in track(range(_PAIR_BATCHES), "Choosing pairs", _PAIR_BATCHES):
        most = min(batch_size, options.n_pairs + n_features - len(model.terms))
        if most == 0:
            break
        added = _best_pairs(candidates, sample.encoded.codes, regression.derivatives(model), most, options.n_jobs)
        if not added:
            break
        taken = {term.positions for term in added}
        candidates = [pair for pair in candidates if pair[0].positions + pair[1].positions not in taken]
        model = replace(model, terms=(*model.terms, *added))
        regression = Regression(sample, model.terms)
        model = regression.learn(model, 1)
    return model.terms[n_features:]


def _pairable(terms: Sequence[Term], bins: Sequence[Bins], sample: Batch, directions: np.ndarray) -> list[Term]:
    """The features with most points among those that may join a pair. A monotone one may not: that keeps it so."""

    def strength(term: Term) -> float:
        return float(term.counts(sample) @ np.abs(term.points).sum(axis=1))

    free = [
        term for term, own, direction in zip(terms, bins, directions, strict=True) if _may_pair(own) and not direction
    ]
    able = [term for term in free if term.basis is not None and term.shape != (1,)]
    strongest = sorted(able, key=strength, reverse=True)[:_MOST_PAIRED_FEATURES]
    return sorted(strongest, key=lambda term: term.positions)


def _best_pairs(
    candidates: Sequence[tuple[Term, Term]], codes: np.ndarray, derivatives: np.ndarray, most: int, n_jobs: int | None
) -> list[Term]:
    """The terms of at most so many candidates, the best first. The more there are, the more evidence each needs.

    `codes` is (n_features, n_rows), and `derivatives` (n_rows, 2 * width) holds the model's residuals and curvatures.
    """
    judge = partial(_log_evidence, codes, np.ascontiguousarray(derivatives.T))
    evidence = np.array(list(map_threads(judge, candidates, n_jobs))).reshape(-1, len(_PAIR_SCALES))
    best = evidence.max(axis=1)
    chosen = []
    for index in np.argsort(-best, kind="stable")[:most]:
        if best[index] > _LEAST_LOG_EVIDENCE + np.log(len(candidates)):
            term = pair_term(*candidates[index])
            chosen.append(replace(term, variances=term.spectrum * _PAIR_SCALES[evidence[index].argmax()]))
    return chosen


def _log_evidence(codes: np.ndarray, derivatives: np.ndarray, features: tuple[Term, Term]) -> np.ndarray:
    """For each of the scales, the log Bayes factor of adding this pair, by Laplace's approximation.

    A coefficient with the residual g, curvature h and prior variance v adds (g^2 v / (1 + h v) - log(1 + h v)) / 2.
    """
    term = pair_term(*features)
    cells = term.cells(codes).astype(np.intp)
    sums = np.column_stack([np.bincount(cells, row, int(np.prod(term.shape))) for row in derivatives])
    of_residuals, of_curvatures = np.hsplit(sums, 2)
    residuals, curvatures = term.project(of_residuals), term.project_curvatures(of_curvatures)
    variances = _PAIR_SCALES[:, None, None] * term.spectrum[:, None]
    signal = curvatures * variances
    return (residuals**2 * variances / (1 + signal) - np.log1p(signal)).sum(axis=(1, 2)) / 2
