"""Learning a scorecard: an additive model whose log odds are an intercept plus the points of a row's bin in each table.

1. A penalized logistic regression fits a smooth curve for each number, on fine bins.
2. Dynamic programming finds the few bins that follow each curve best.
3. Tables for pairs of features are added, by their Bayes factors on the residuals.
4. All the points are fitted again on a larger sample, under any monotone constraints.

A bin's points have a *width*: one for each class, or for two classes only the log odds.
"""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations, compress

import numpy as np

from bnens._basics.hooks import track
from bnens._core.counts.counts import Counts, prior_factors, with_weighting
from bnens._core.counts.flat_tables import check_single_features
from bnens._core.data.columns import Column
from bnens._core.data.encoding import Batch
from bnens._core.data.rows import Rows
from bnens._core.data.schema import Coarsener, Schema, coarse_codes, position_of
from bnens._core.data.threads import map_threads
from bnens._core.data.weights import independent_weights
from bnens._core.families.registry import Tally
from bnens._core.learners.boosting.loss import score_width, to_logs, to_scores
from bnens._core.learners.boosting.monotone import n_ordered_states, warn_of_erased_features
from bnens._core.learners.scorecard.regression import (
    LEAST_ROWS,
    AdditiveModel,
    Regression,
    Term,
    feature_term,
    merged_term,
    monotone_term,
    pair_term,
)
from bnens._core.learners.unknown_values import Examined, with_unknown_values
from bnens._core.nodes.leaves import Potentials, PotentialTable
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

# The log likelihood that a cut must be worth.
_CUT_PRICE = 0.05
# A feature may matter only in a pair. So it is also cut as if its points rose by this much over its range.
_PAIR_SLOPE = 2.0

# The scales of a pair's prior variance that are tried.
_PAIR_SCALES = 4.0 ** np.arange(-3, 6)
# What the log Bayes factor of a sole candidate must reach. Among n candidates, the factor must be n times as large.
_LEAST_LOG_EVIDENCE = 2.0


@dataclass(frozen=True, eq=False)
class ScorecardOptions:
    """The user's arguments. `directions` (n_features,) are monotone ones, and the `fixed` features keep their cuts."""

    n_pairs: int
    max_bins: int
    directions: np.ndarray
    fixed: Collection[str]
    seed: int
    n_jobs: int | None


def learn_scorecard(fine: Schema, rows: Rows, options: ScorecardOptions) -> FittedModel:
    """One leaf of potentials, under a schema that has a few of the cuts of `fine`."""
    check_single_features(fine)
    n_tables = len(fine.columns) + min(options.n_pairs, math.comb(min(len(fine.columns), _MOST_PAIRED_FEATURES), 2))
    affordable = _SAMPLE_VALUES // (n_tables + _VALUES_OF_A_SCORE * score_width(len(fine.classes)))
    sample = _independent(rows.selection_sample(min(_CHOOSING_ROWS, affordable), options.seed))
    schema, model = _choose_tables(fine, sample, options)

    # The final points, on a larger sample and under the constraints.
    as_given = _recoded(rows.sample(min(_FINAL_ROWS, affordable), options.seed), fine, schema)
    sample = _independent(as_given)
    terms = list(model.terms)
    for position in np.flatnonzero(options.directions).tolist():
        term, direction = terms[position], options.directions[position]
        terms[position] = monotone_term(term, schema.columns[position], direction, _cell_counts(term, sample))
    model = Regression(sample, terms).solve(AdditiveModel(model.intercept, tuple(terms)), _FINAL_STEPS)
    if options.directions.any():  # while an erased feature still has its bins
        unmerged = FittedModel(_as_leaf(schema, model, sample, options.directions), Counts(schema))
        warn_of_erased_features(unmerged, options.directions, as_given)
    # Turn the terms into a leaf, with points for unobserved values and bounds on those of rare levels.
    merged, model = _without_flat_steps(schema, model, options.fixed)
    counts = with_weighting(Counts(merged, {(): rows.total(Tally(fine, [()])).table()}), rows.weighting)
    sample = _recoded(sample, schema, merged)
    leaf = _as_leaf(merged, model, sample, options.directions)
    leaf = with_unknown_values(leaf, Examined.of(leaf, sample))
    leaf = _with_rare_states_bounded(leaf, sample, options.directions)
    # Class weights add no evidence. They only move the class prior.
    shift = to_logs(to_scores(np.log(prior_factors(counts))))
    return FittedModel(replace(leaf, intercept=leaf.intercept + shift), counts)


def _independent(sample: Batch) -> Batch:
    """The marginal likelihood takes rows to be independent, so those of a group share its evidence."""
    return replace(sample, weights=independent_weights(sample.labels, sample.weights, sample.groups))


def _choose_tables(fine: Schema, sample: Batch, options: ScorecardOptions) -> tuple[Schema, AdditiveModel]:
    """Steps 1 to 3: the schema with few cuts, and a model that has all its terms and their prior variances."""
    schema, for_pairs, curves = _choose_cuts(fine, sample, options)
    pairs: tuple[Term, ...] = ()
    if options.n_pairs:
        pairs = _choose_pairs(for_pairs, _recoded(sample, fine, for_pairs), options)
    # A feature that joined a pair takes the cuts that were made for that.
    columns = list(schema.columns)
    for position in {position for term in pairs for position in term.positions}:
        columns[position] = for_pairs.columns[position]
    schema = replace(schema, columns=tuple(columns))
    # A number's prior is that of its curve, merged into the new bins.
    coarse_sample = _recoded(sample, fine, schema)
    model = _blank_model(schema, coarse_sample)
    terms = list(model.terms)
    for curve in curves:
        (position,) = curve.positions
        groups = coarse_codes(fine.columns[position], schema.columns[position])[:-1]
        terms[position] = merged_term(curve, groups, _cell_counts(curve, sample))
    blank_pairs = (replace(term, coefficients=np.zeros_like(term.coefficients)) for term in pairs)
    model = replace(model, terms=(*terms, *blank_pairs))
    return schema, Regression(coarse_sample, model.terms).learn(model, _ROUNDS)


def _blank_model(schema: Schema, sample: Batch) -> AdditiveModel:
    """The class prior, and a table of zeros for each feature."""
    intercept = to_scores(np.log(np.bincount(sample.labels, sample.weights, len(schema.classes)) + LEAST_ROWS))
    scale = min(1.0, _FIRST_TOTAL_SCALE / len(schema.columns))
    terms = []
    for position, column in enumerate(schema.columns):
        counts = np.bincount(sample.encoded.codes[position], sample.weights, column.n_states)
        term = feature_term(position, column, counts, len(intercept))
        terms.append(replace(term, variances=scale * term.variances))
    return AdditiveModel(intercept, tuple(terms))


def _choose_cuts(fine: Schema, sample: Batch, options: ScorecardOptions) -> tuple[Schema, Schema, list[Term]]:
    """The cuts of each feature if it stands alone, those if it joins a pair, and the curves that were cut."""
    free = [j for j, column in enumerate(fine.columns) if column.cuts and column.name not in options.fixed]
    if not free:
        return fine, fine, []
    model = _blank_model(fine, sample)
    regression = Regression(sample, model.terms)
    model = regression.learn(model, _ROUNDS)
    curvatures = regression.cell_curvatures(model)
    alone, paired = list(fine.columns), list(fine.columns)
    for position in free:
        curve = fine.columns[position], model.terms[position].points, curvatures[position]
        alone[position] = _coarse_column(*curve, options.max_bins, for_pairs=False)
        paired[position] = _coarse_column(*curve, options.max_bins, for_pairs=True)
    curves = [model.terms[position] for position in free]
    return replace(fine, columns=tuple(alone)), replace(fine, columns=tuple(paired)), curves


def _coarse_column(
    fine: Column, points: np.ndarray, curvatures: np.ndarray, max_bins: int, *, for_pairs: bool
) -> Column:
    """The column with the few cuts that lose least of `points` (n_states, width), whose precisions are `curvatures`."""
    n_bins = len(fine.cuts) + 1
    points, curvatures = points[:n_bins], curvatures[:n_bins]
    if for_pairs:
        points = np.column_stack([points, np.linspace(0, _PAIR_SLOPE, n_bins)])
        curvatures = np.column_stack([curvatures, curvatures.mean(axis=1)])
    starts = best_starts(_merging_losses(points, curvatures) + _CUT_PRICE, max_bins)
    return replace(fine, cuts=tuple(fine.cuts[start - 1] for start in starts))


def best_starts(costs: np.ndarray, max_bins: int) -> list[int]:
    """Where each run of bins but the first starts, in the cheapest partition into at most `max_bins` runs.

    `costs[first, stop]` is the cost of a run. After pass r of the loop, `cheapest[stop]` is the least cost of the bins
    before `stop` in r runs, and `previous` says where the last of those runs starts.
    """
    n_bins = len(costs) - 1
    cheapest = np.append(0.0, np.full(n_bins, np.inf))
    totals, previous = [], []
    for _ in range(min(max_bins, n_bins)):
        extended = cheapest[:, None] + costs
        cheapest = extended.min(axis=0)
        previous.append(extended.argmin(axis=0))
        totals.append(cheapest[-1])
    starts, stop = [], n_bins
    for n_earlier_runs in range(int(np.argmin(totals)), 0, -1):
        stop = int(previous[n_earlier_runs][stop])
        starts.append(stop)
    return starts[::-1]


def _merging_losses(points: np.ndarray, curvatures: np.ndarray) -> np.ndarray:
    """(n_bins + 1, n_bins + 1): the log likelihood that is lost if the bins from one edge to another share points.

    To second order that is half the sum of curvature * (points - their weighted mean)^2.
    """
    losses = np.zeros((len(points) + 1,) * 2)
    for values, weights in zip(points.T, curvatures.T, strict=True):
        cumulative = np.pad(np.cumsum([weights, weights * values, weights * values**2], axis=1), [(0, 0), (1, 0)])
        weight, total, squares = cumulative[:, None, :] - cumulative[:, :, None]
        losses += (squares - total**2 / np.maximum(weight, 1e-12)) / 2
    losses[np.tril_indices(len(losses))] = np.inf
    return losses


def _choose_pairs(schema: Schema, sample: Batch, options: ScorecardOptions) -> tuple[Term, ...]:
    """Up to `n_pairs` terms for pairs, each judged by the residuals of the model so far."""
    model = _blank_model(schema, sample)
    regression = Regression(sample, model.terms)
    model = regression.learn(model, _ROUNDS)
    n_features = len(model.terms)
    candidates = list(combinations(_pairable(model.terms, sample, options.directions), 2))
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


def _pairable(terms: Sequence[Term], sample: Batch, directions: np.ndarray) -> list[Term]:
    """The features with most points among those that may join a pair. A monotone one may not: that keeps it so."""

    def strength(term: Term) -> float:
        return float(_cell_counts(term, sample) @ np.abs(term.points).sum(axis=1))

    free = [term for term, direction in zip(terms, directions, strict=True) if not direction]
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


def _without_flat_steps(schema: Schema, model: AdditiveModel, fixed: Collection[str]) -> tuple[Schema, AdditiveModel]:
    """Merge the neighboring bins to which a constraint gave the same points. The user's own cuts stay."""
    columns, terms = list(schema.columns), list(model.terms)
    for position, (column, term) in enumerate(zip(schema.columns, model.terms, strict=False)):
        if term.n_rising == 0 or column.name in fixed or column.kind != "binned":
            continue
        rises = term.coefficients[: term.n_rising, 0] > 0
        columns[position] = replace(column, cuts=tuple(compress(column.cuts, rises)))
        kept = np.ones(column.n_states, dtype=bool)
        kept[1 : term.n_rising + 1] = rises
        points, n_rising = term.points[kept], int(rises.sum())
        terms[position] = replace(term, shape=(len(points),), basis=None, coefficients=points, n_rising=n_rising)
    return replace(schema, columns=tuple(columns)), replace(model, terms=tuple(terms))


def _as_leaf(schema: Schema, model: AdditiveModel, sample: Batch, directions: np.ndarray) -> Potentials:
    """The model as a leaf, with each table's mean over the rows moved to the intercept."""
    intercept, tables = model.intercept, []
    for term in model.terms:
        counts, points = _cell_counts(term, sample), term.points.copy()
        if term.n_rising:  # rounding must not undo the order of two equal bins
            direction = directions[term.positions[0]]
            points[: term.n_rising + 1] = direction * np.maximum.accumulate(direction * points[: term.n_rising + 1])
        mean = np.average(points, axis=0, weights=counts)
        intercept = intercept + mean
        logs = to_logs(points - mean).T.reshape(-1, *term.shape)
        proportions = np.maximum(counts / counts.sum(), np.finfo(float).eps).reshape(term.shape)
        tables.append(PotentialTable(tuple(schema.features[j] for j in term.positions), logs, proportions))
    return Potentials(schema, to_logs(intercept), tuple(tables))


def _with_rare_states_bounded(leaf: Potentials, sample: Batch, directions: np.ndarray) -> Potentials:
    """The leaf in which a level, or the missing bin, of n rows has log odds within n of an unobserved value's.

    A prior that was learned from a few common levels with large effects would let one row make the model sure.
    """
    intercept, tables = leaf.intercept, list(leaf.tables)
    for index, table in enumerate(tables):
        if table.unknown is None:
            continue
        position = position_of(leaf.schema, table.features[0])
        column = leaf.schema.columns[position]
        n_rows = np.bincount(sample.encoded.codes[position], sample.weights, column.n_states)
        contrasts = table.logs - table.unknown[:, None]
        kept = np.minimum(1, n_rows / np.maximum(np.ptp(contrasts, axis=0), 1e-12))
        if column.kind == "binned" or directions[position]:
            kept[: n_ordered_states(column)] = 1  # these lean on their neighbors, and must keep their order
        if (kept < 1).any():
            logs = table.unknown[:, None] + kept * contrasts
            mean = np.average(logs, axis=1, weights=table.weights)
            tables[index] = replace(table, logs=logs - mean[:, None], unknown=table.unknown - mean)
            intercept = intercept + mean
    return replace(leaf, intercept=intercept, tables=tuple(tables))


def _recoded(sample: Batch, fine: Schema, coarse: Schema) -> Batch:
    """The rows under a schema with fewer cuts."""
    return replace(sample, encoded=Coarsener(fine, coarse, fine.features)(sample.encoded))


def _cell_counts(term: Term, sample: Batch) -> np.ndarray:
    return np.bincount(term.cells(sample.encoded.codes), sample.weights, math.prod(term.shape))
