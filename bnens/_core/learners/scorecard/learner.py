"""A scorecard from bounded samples: smooth curves on fine bins, then few bins, then pairs, then the final points."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from itertools import combinations, compress

import numpy as np

from bnens._basics.hooks import track
from bnens._core.counts.counting import Tally, check_single_features
from bnens._core.counts.counts import Counts, prior_factors, with_weighting
from bnens._core.data.encoding import Batch, code_type
from bnens._core.data.rows import Rows
from bnens._core.data.schema import Schema, coarse_codes
from bnens._core.data.weights import independent_weights
from bnens._core.learners.boosting.directions import warn_of_erased_features
from bnens._core.learners.boosting.loss import score_width, to_logs, to_scores
from bnens._core.learners.scorecard.cuts import coarse_column
from bnens._core.learners.scorecard.pairs import best_pairs
from bnens._core.learners.scorecard.rare_states import with_rare_states_bounded
from bnens._core.learners.scorecard.solving import Card, Regression
from bnens._core.learners.scorecard.terms import LEAST_ROWS, Term, feature_term, merged_term, monotone_term
from bnens._core.learners.unknown_values import Examined, with_unknown_values
from bnens._core.nodes.leaves import Potentials, PotentialTable
from bnens._core.nodes.model import FittedModel

# The quantile bins among whose cuts the scorecard picks its own.
FINE_BINS = 64
# The rows that choose cuts, pairs and variances, the rows that give the final points, and the cells of either sample.
_CHOOSING_ROWS = 100_000
_FINAL_ROWS = 1_000_000
_SAMPLE_CELLS = 30_000_000
# A score and its derivatives take the memory of this many cells.
_CELLS_OF_A_SCORE = 4
# Many tables start with smaller variances, so that together they cannot fit every row before those are learned.
_FIRST_TOTAL_SCALE = 10.0
_ROUNDS = 6
_FINAL_STEPS = 100
# Pairs join in batches, so that later ones are judged by what the earlier ones leave.
_PAIR_BATCHES = 4
_MOST_PAIRED_FEATURES = 50


@dataclass(frozen=True, eq=False)
class ScorecardOptions:
    """The estimator's arguments, checked.

    Attributes
    ----------
    directions : (n_features,), as `read_directions` gives them
    fixed : the features whose cuts stay as the schema has them
    """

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
    affordable = _SAMPLE_CELLS // (n_tables + _CELLS_OF_A_SCORE * score_width(len(fine.classes)))
    sample = _independent(rows.selection_sample(min(_CHOOSING_ROWS, affordable), options.seed))
    schema, card = _choose_tables(fine, sample, options)

    as_given = _recoded(rows.sample(min(_FINAL_ROWS, affordable), options.seed), fine, schema)
    sample = _independent(as_given)
    terms = list(card.terms)
    for position in np.flatnonzero(options.directions).tolist():
        term, direction = terms[position], options.directions[position]
        terms[position] = monotone_term(term, schema.columns[position], direction, _cell_counts(term, sample))
    card = Regression(sample, terms).solve(Card(card.intercept, tuple(terms)), _FINAL_STEPS)
    if options.directions.any():  # while an erased feature still has its bins
        unmerged = FittedModel(_member(schema, card, sample, options.directions), Counts(schema))
        warn_of_erased_features(unmerged, options.directions, as_given)
    merged, card = _without_flat_steps(schema, card, options.fixed)
    counts = with_weighting(Counts(merged, {(): rows.total(Tally(fine, [()])).table()}), rows.weighting)
    sample = _recoded(sample, schema, merged)
    member = _member(merged, card, sample, options.directions)
    member = with_unknown_values(member, Examined.of(member, sample))
    member = with_rare_states_bounded(member, sample, options.directions)
    # Class weights add no evidence. They only move the class prior.
    shift = to_logs(to_scores(np.log(prior_factors(counts))))
    return FittedModel(replace(member, intercept=member.intercept + shift), counts)


def _independent(sample: Batch) -> Batch:
    """The marginal likelihood takes rows to be independent, so those of a group share its evidence."""
    return replace(sample, weights=independent_weights(sample.labels, sample.weights, sample.groups))


def _choose_tables(fine: Schema, sample: Batch, options: ScorecardOptions) -> tuple[Schema, Card]:
    """The cuts, the pairs and the variances."""
    schema, for_pairs, curves = _choose_cuts(fine, sample, options)
    pairs: tuple[Term, ...] = ()
    if options.n_pairs:
        pairs = _choose_pairs(for_pairs, _recoded(sample, fine, for_pairs), options)
    columns = list(schema.columns)
    for position in {position for term in pairs for position in term.positions}:
        columns[position] = for_pairs.columns[position]
    schema = replace(schema, columns=tuple(columns))
    coarse_sample = _recoded(sample, fine, schema)
    card = _blank_card(schema, coarse_sample)
    terms = list(card.terms)
    for curve in curves:
        (position,) = curve.positions
        groups = coarse_codes(fine.columns[position], schema.columns[position])[:-1]
        terms[position] = merged_term(curve, groups, _cell_counts(curve, sample))
    blank_pairs = (replace(term, coefficients=np.zeros_like(term.coefficients)) for term in pairs)
    card = replace(card, terms=(*terms, *blank_pairs))
    return schema, Regression(coarse_sample, card.terms).learn(card, _ROUNDS)


def _blank_card(schema: Schema, sample: Batch) -> Card:
    """The class prior, and a table of zeros for each feature."""
    intercept = to_scores(np.log(np.bincount(sample.labels, sample.weights, len(schema.classes)) + LEAST_ROWS))
    scale = min(1.0, _FIRST_TOTAL_SCALE / len(schema.columns))
    terms = []
    for position, column in enumerate(schema.columns):
        counts = np.bincount(sample.encoded.codes[position], sample.weights, column.n_states)
        term = feature_term(position, column, counts, len(intercept))
        terms.append(replace(term, variances=scale * term.variances))
    return Card(intercept, tuple(terms))


def _choose_cuts(fine: Schema, sample: Batch, options: ScorecardOptions) -> tuple[Schema, Schema, list[Term]]:
    """The cuts of each feature if it stands alone, those if it joins a pair, and the curves that were cut."""
    free = [position for position, column in enumerate(fine.columns) if column.cuts]
    free = [position for position in free if fine.features[position] not in options.fixed]
    if not free:
        return fine, fine, []
    card = _blank_card(fine, sample)
    regression = Regression(sample, card.terms)
    card = regression.learn(card, _ROUNDS)
    curvatures = regression.cell_curvatures(card)
    alone, paired = list(fine.columns), list(fine.columns)
    for position in free:
        curve = fine.columns[position], card.terms[position].points, curvatures[position]
        alone[position] = coarse_column(*curve, options.max_bins, for_pairs=False)
        paired[position] = coarse_column(*curve, options.max_bins, for_pairs=True)
    curves = [card.terms[position] for position in free]
    return replace(fine, columns=tuple(alone)), replace(fine, columns=tuple(paired)), curves


def _without_flat_steps(schema: Schema, card: Card, fixed: Collection[str]) -> tuple[Schema, Card]:
    """Merge the neighboring bins to which a constraint gave the same points. The user's own cuts stay."""
    columns, terms = list(schema.columns), list(card.terms)
    for position, (column, term) in enumerate(zip(schema.columns, card.terms, strict=False)):
        if term.n_rising == 0 or column.name in fixed or column.kind != "binned":
            continue
        rises = term.coefficients[: term.n_rising, 0] > 0
        columns[position] = replace(column, cuts=tuple(compress(column.cuts, rises)))
        kept = np.ones(column.n_states, dtype=bool)
        kept[1 : term.n_rising + 1] = rises
        points = term.points[kept]
        terms[position] = replace(
            term, shape=(len(points),), patterns=None, coefficients=points, n_rising=int(rises.sum())
        )
    return replace(schema, columns=tuple(columns)), replace(card, terms=tuple(terms))


def _recoded(sample: Batch, fine: Schema, coarse: Schema) -> Batch:
    """The rows under a schema with fewer cuts."""
    codes = np.empty(sample.encoded.codes.shape, dtype=code_type(coarse.columns))
    for position, (column, own) in enumerate(zip(fine.columns, coarse.columns, strict=True)):
        lookup = coarse_codes(column, own) if column.cuts else np.arange(column.n_states + 1)
        codes[position] = lookup[sample.encoded.codes[position]]
    return replace(sample, encoded=replace(sample.encoded, codes=codes))


def _choose_pairs(schema: Schema, sample: Batch, options: ScorecardOptions) -> tuple[Term, ...]:
    card = _blank_card(schema, sample)
    regression = Regression(sample, card.terms)
    card = regression.learn(card, _ROUNDS)
    n_features = len(card.terms)
    candidates = list(combinations(_pairable(card.terms, sample, options.directions), 2))
    batch_size = math.ceil(options.n_pairs / _PAIR_BATCHES)
    for _ in track(range(_PAIR_BATCHES), "Choosing pairs", _PAIR_BATCHES):
        most = min(batch_size, options.n_pairs + n_features - len(card.terms))
        if most == 0:
            break
        added = best_pairs(candidates, sample.encoded.codes, regression.derivatives(card), most, options.n_jobs)
        if not added:
            break
        taken = {term.positions for term in added}
        candidates = [pair for pair in candidates if pair[0].positions + pair[1].positions not in taken]
        card = replace(card, terms=(*card.terms, *added))
        regression = Regression(sample, card.terms)
        card = regression.learn(card, 1)
    return card.terms[n_features:]


def _pairable(terms: Sequence[Term], sample: Batch, directions: np.ndarray) -> list[Term]:
    """The features with most points among those that may join a pair. A monotone one may not: that keeps it so."""

    def strength(term: Term) -> float:
        return float(_cell_counts(term, sample) @ np.abs(term.points).sum(axis=1))

    free = [term for term, direction in zip(terms, directions, strict=True) if not direction]
    able = [term for term in free if term.patterns is not None and term.shape != (1,)]
    strongest = sorted(able, key=strength, reverse=True)[:_MOST_PAIRED_FEATURES]
    return sorted(strongest, key=lambda term: term.positions)


def _cell_counts(term: Term, sample: Batch) -> np.ndarray:
    return np.bincount(term.cells(sample.encoded.codes), sample.weights, math.prod(term.shape))


def _member(schema: Schema, card: Card, sample: Batch, directions: np.ndarray) -> Potentials:
    """The card with each table's mean over the rows moved to the intercept."""
    intercept, tables = card.intercept, []
    for term in card.terms:
        counts, points = _cell_counts(term, sample), term.points.copy()
        if term.n_rising:  # rounding must not undo the order of two equal bins
            direction = directions[term.positions[0]]
            points[: term.n_rising + 1] = direction * np.maximum.accumulate(direction * points[: term.n_rising + 1])
        mean = np.average(points, axis=0, weights=counts)
        intercept = intercept + mean
        logs = to_logs(points - mean).T.reshape(-1, *term.shape)
        shares = np.maximum(counts / counts.sum(), np.finfo(float).eps).reshape(term.shape)
        tables.append(PotentialTable(tuple(schema.features[position] for position in term.positions), logs, shares))
    return Potentials(schema, to_logs(intercept), tuple(tables))
