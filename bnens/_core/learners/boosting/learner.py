"""Fitting the boosted forest, whose log potentials are a sum: a start, boosted tables, and main effects.

1. The start, a pool of networks of different families, is fitted on the rows that are in memory.
2. Gradient boosting adds tables on several folds of those rows, until the held-out loss stops falling.
3. If those rows are only a sample, a few passes over the others refine the tables' steps. One more sums all the rows
   into the Gaussian members.
   The words' steps are refined with the tables'.
4. Each main effect gets the potentials of an unobserved value, and class weights move the intercept.

A table's *steps* are what its cells add to a row's scores, whose *width* is the number of classes, or one for two.
"""

import math
import warnings
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import cast

import numpy as np
from scipy.optimize import minimize

from bnens._core.counts.counts import Counts, prior_factors, with_weighting
from bnens._core.counts.flat_tables import check_single_features
from bnens._core.data.encoding import Batch
from bnens._core.data.folds import assign_folds
from bnens._core.data.histograms import score_histogram, training_scores
from bnens._core.data.rows import MemoryRows, Rows, Total
from bnens._core.data.schema import Schema, feature_cells, position_of, word_features
from bnens._core.data.threads import split_rows
from bnens._core.data.weights import independent_weights, selection_weights
from bnens._core.families.registry import Tally
from bnens._core.learners.boosting.errors import measure_errors
from bnens._core.learners.boosting.leaf import BoostedParts, feature_margins
from bnens._core.learners.boosting.loss import derivatives, log_loss, score_width, to_logs, to_scores
from bnens._core.learners.boosting.monotone import warn_of_erased_features
from bnens._core.learners.boosting.rounds import SEARCH, Boosted, Problem, Settings, boost_folds
from bnens._core.learners.boosting.split_tables import SplitTables
from bnens._core.learners.boosting.splitting import Candidates, has_levels
from bnens._core.learners.boosting.start import Request, Start, Texts, learn_start, log_prior
from bnens._core.learners.boosting.worded import (
    Worded,
    blank_stand_ins,
    stand_in_codes,
    with_stand_ins,
    with_steps,
)
from bnens._core.learners.forest.growth import UnitBatch
from bnens._core.learners.mixtures.learner import SAMPLE_ROWS
from bnens._core.learners.shapley import importances
from bnens._core.learners.unknown_values import Examined, with_unknown_values
from bnens._core.nodes.leaves import Potentials, PotentialTable
from bnens._core.nodes.model import FittedModel
from bnens._core.nodes.scoring import Scoring
from bnens.exceptions import DataError, FittingWarning

# The tables are chosen on at most so many rows times classes, which bounds the memory, and are refined on the rest.
MOST_SCORES = 20_000_000
# A smaller sample than this for each class could not choose them.
_LEAST_ROWS_PER_CLASS = 50
# A table may cross the largest category with splits that have this many cells.
_CELLS_PER_LEVEL = 32

# The passes if the sample is a vanishing part of the rows. They are fewer as it is more.
_MOST_PASSES = 8
# Each step has a Gaussian prior around the sample's value. Its precision is the curvature that the sample gave the
# cell, and this much more.
_LEAST_PRECISION = 100.0
# Most words say nothing, so a word moves freely only if the square of its gradient's z score passes this.
_CLEAR_SQUARE = 6.0
_BLOCK_SCORES = 1_000_000


@dataclass(frozen=True)
class BoostedForest:
    """The model, and what its estimator reports of the fit. `errors` is the summary from which it has intervals."""

    fitted: FittedModel
    importances: np.ndarray
    family_weights: np.ndarray
    n_rounds: int
    held_out_log_loss: float
    held_out_error: float
    errors: np.ndarray
    scores: list[list[np.ndarray]]


def learn_boosted_forest(schema: Schema, rows: Rows, request: Request) -> BoostedForest:
    """The tables are chosen on all the rows that are in memory, which for files and Dask are a sample."""
    check_single_features(with_stand_ins(schema))
    sample = _sample(schema, rows, request.seed)
    # Only a table of states counts the classes, and there is none if every column is text.
    scopes = [[name] for name in schema.features] + ([[]] if word_features(schema) else [])
    counts = with_weighting(rows.total(Tally(schema, scopes)), rows.weighting)
    # Tables are chosen under weights that count independent rows, so that no heavy row or large group gets its own.
    weights = selection_weights(rows.weighting, sample.labels, sample.weights)
    chooser = replace(sample, weights=independent_weights(sample.labels, weights, sample.groups))
    random = np.random.default_rng(request.seed)
    start, no_tables, boosted, batch = _boost(counts, UnitBatch.of(chooser, rows.weighting, random), request, random)
    parts = _assemble(no_tables, start, boosted)
    if word_features(schema):
        parts = replace(parts, text_schema=schema, words=tuple(text.table for text in start.texts))
    unseen = 1 - sample.weights.sum() / counts.table().sum()
    parts = refine(parts, rows, sample, unseen, request.directions)
    # Only now, as refining needs rows that the start has not seen.
    if len(sample) > SAMPLE_ROWS or unseen > 1e-9:
        plain = cast(Rows, _WithBlankStandIns(rows, schema)) if word_features(schema) else rows
        parts = replace(parts, gaussians=tuple(pool.node(plain) for pool in start.gaussians))

    examined = Examined.of(parts.tree(), batch)
    main_effects = with_unknown_values(parts.main_effects, examined)

    # Class weights add no evidence. They only move the class prior.
    factors = prior_factors(counts)
    parts = replace(parts, main_effects=replace(main_effects, intercept=main_effects.intercept + np.log(factors)))
    fitted = FittedModel(parts.tree(), counts)
    warn_of_erased_features(fitted, request.directions, sample)
    held_out = _held_out_figures(boosted, batch, factors)
    errors = measure_errors(fitted, batch, boosted)
    # For drift. The model is too sure of its own rows, and one fold's scores are not quite those of the whole model.
    # New rows that are like the training rows come near one histogram or the other.
    held_logs = to_logs(boosted.held_scores) + np.log(factors)
    scores = [training_scores(fitted.log_proba, rows, len(factors))]
    scores.append(score_histogram(held_logs, batch.take(boosted.held), rows.weighting))
    shares = importances(fitted, sample)
    return BoostedForest(fitted, shares, start.family_weights, boosted.n_rounds, *held_out, errors, scores)


def _sample(schema: Schema, rows: Rows, seed: int) -> Batch:
    n_classes = len(schema.classes)
    most_rows = MOST_SCORES // n_classes
    sample = rows.sample(most_rows + 1, seed)
    if most_rows < min(len(sample), _LEAST_ROWS_PER_CLASS * n_classes):
        raise DataError(
            f"With {n_classes:,} classes the boosted forest takes at most {most_rows:,} rows, as it holds a score for "
            "each row and class. Use the Bayes forest or naive Bayes (the cards forest and nb), or merge classes."
        )
    return sample


def _boost(
    counts: Counts, sample: UnitBatch, request: Request, random: np.random.Generator
) -> tuple[Start, SplitTables, Boosted, Batch]:
    """The start, an empty set of tables, the boosted ones, and the sample as it was divided into folds."""
    outer, schema, directions = counts.schema, with_stand_ins(counts.schema), request.directions
    settings = Settings.of(len(sample), score_width(len(schema.classes)), request.n_members)
    whole, held_masks = _hold_out(sample, settings, random)
    batch = replace(whole, encoded=blank_stand_ins(outer, schema, whole.encoded)) if word_features(outer) else whole
    start = learn_start(schema, batch, Texts(outer, whole), request, settings.n_members, random)
    # Only the tables read the stand-ins, which are out of fold as the start is.
    for table, scores in start.texts:
        bag = feature_cells(outer, whole.encoded, table.feature)
        feature_cells(schema, batch.encoded, table.feature)[:] = stand_in_codes(schema[table.feature], bag, scores)
    no_tables = SplitTables(schema, (), _margins(counts, schema, batch))

    most_states = max(column.n_states for column in schema.columns)
    search = SEARCH._replace(most_cells=max(SEARCH.most_cells, _CELLS_PER_LEVEL * most_states))
    with_levels = [j for j, column in enumerate(schema.columns) if has_levels(column, directions[j])]
    candidates = Candidates.of(schema, batch, directions)
    prior = log_prior(schema, batch)
    problem = Problem(batch, start.scores, prior, candidates, with_levels, no_tables, search, settings)
    max_rounds = 0 if held_masks[0].all() else request.max_rounds
    boosted = boost_folds(problem, held_masks, max_rounds, random, request.n_jobs)
    if boosted.is_cut_short:
        warnings.warn(
            f"The held-out loss was still falling after {max_rounds:,} rounds. A higher `max_rounds` may give a "
            "better model.",
            FittingWarning,
            stacklevel=2,
        )
    return start, no_tables, boosted, whole


def _margins(counts: Counts, schema: Schema, batch: Batch) -> list[np.ndarray]:
    """The probability of each state of each feature of `schema`. Only `batch` has counted the stand-ins."""
    texts = word_features(counts.schema)
    margins = feature_margins(counts, [name for name in schema.features if name not in texts])
    for name in texts:
        totals = np.bincount(feature_cells(schema, batch.encoded, name), batch.weights, schema[name].n_states) + 0.5
        margins.insert(position_of(schema, name), totals / totals.sum())
    return margins


@dataclass(frozen=True)
class _WithBlankStandIns:
    """The `total` of `rows` for the Gaussian members, which have stand-ins in their schema and do not read them."""

    rows: Rows
    schema: Schema

    def total(self, tally: Callable[[Iterable[Batch]], Total]) -> Total:
        return self.rows.total(partial(_tally_with_blanks, self.schema, tally))


def _tally_with_blanks(schema: Schema, tally: Callable[[Iterable[Batch]], Total], batches: Iterable[Batch]) -> Total:
    inner = with_stand_ins(schema)
    return tally(replace(batch, encoded=blank_stand_ins(schema, inner, batch.encoded)) for batch in batches)


def _hold_out(sample: UnitBatch, settings: Settings, random: np.random.Generator) -> tuple[UnitBatch, list[np.ndarray]]:
    """The sample with each frequency divided among the folds, and the rows that each boosted fold holds out."""
    frequencies = sample.weights if sample.are_frequencies else None
    rows, folds, weights = assign_folds(
        sample.labels, settings.n_folds, random, groups=sample.groups, frequencies=frequencies
    )
    if sample.groups is not None and (folds == folds[0]).all():
        raise DataError("`groups` has only one group, so no rows can be held out. Give more groups, or leave it out.")
    # The folds that are never held out become one, the last.
    folds = np.minimum(np.unique(folds, return_inverse=True)[1], settings.n_boosted_folds)
    if len(rows) > len(sample):  # so a row's pieces in those folds are joined again
        pieces, piece_of = np.unique(rows * (settings.n_boosted_folds + 1) + folds, return_inverse=True)
        rows, folds = np.divmod(pieces, settings.n_boosted_folds + 1)
        sample = replace(sample.take(rows), weights=np.bincount(piece_of, weights))
    return sample, [folds == fold for fold in range(min(settings.n_boosted_folds, folds.max() + 1))]


def _assemble(no_tables: SplitTables, start: Start, boosted: Boosted) -> BoostedParts:
    """The model's parts. A feature's main effect is the sum of its table in the regression and its level effects."""
    schema, margins = no_tables.schema, no_tables.margins
    no_columns = Potentials(schema, start.intercept, ())
    split_tables, gaussians = replace(no_tables, tables=boosted.tables), tuple(pool.node() for pool in start.gaussians)
    parts = BoostedParts(start.forest, start.blend_weights, no_columns, split_tables, gaussians)
    # Every column that is used gets a table of its own, if only to hold the potentials of an unobserved value.
    used = {position_of(schema, name) for name in parts.tree().used_features}
    tables = []
    for position in sorted({*used, *start.tables, *boosted.level_effects}):
        steps = np.zeros((len(margins[position]), start.scores.shape[1]))
        steps += start.tables.get(position, 0.0) + boosted.level_effects.get(position, 0.0)
        tables.append(PotentialTable((schema.features[position],), to_logs(steps).T, margins[position]))
    return replace(parts, main_effects=replace(no_columns, tables=tuple(tables)))


def _held_out_figures(boosted: Boosted, batch: Batch, class_factors: np.ndarray) -> tuple[float, float]:
    """The log loss and the error of the rows that were held out, each in the fold that did not see it."""
    labels = batch.labels[boosted.held]
    weights = batch.weights[boosted.held] * class_factors[labels]
    logs = to_logs(boosted.held_scores) + np.log(class_factors)
    loss = log_loss(to_scores(logs), labels, weights) / weights.sum()
    return loss, float(np.average(logs.argmax(axis=1) != labels, weights=weights))


def refine(parts: BoostedParts, rows: Rows, sample: Batch, unseen: float, directions: np.ndarray) -> BoostedParts:
    """The parts with steps that suit all the `rows`. They were fitted on `sample`, which lacks the fraction `unseen`.

    L-BFGS minimizes the log loss of the other rows, plus a Gaussian prior around the sample's steps, with one pass over
    the rows for each evaluation. The sample's own sums are taken out of each pass: the forest counted those rows, so it
    is too right about them. A table of a feature with one of the `directions` is not moved, and so stays monotone.
    """
    steps, n_passes = _all_steps(parts), math.ceil(_MOST_PASSES * round(unseen, 9))
    if not len(steps) or n_passes < 1:
        return parts
    seen = MemoryRows.of(sample)
    of_sample = seen.total(_Tally(parts))
    first = rows.total(_Tally(parts)) - of_sample
    curvatures = first.cells[:, steps.shape[1] :].clip(0)
    precisions = _LEAST_PRECISION + of_sample.cells[:, steps.shape[1] :]
    if n_words := sum(len(table.steps) for table in parts.words):
        variances = _word_variances(first.cells[-n_words:, : steps.shape[1]], curvatures[-n_words:])
        precisions[-n_words:] = 1 / variances + of_sample.cells[-n_words:, steps.shape[1] :]
    # In these units the loss is about equally curved along every step, and a move of length one is a cautious start.
    scales = 1 / np.sqrt(curvatures + precisions)
    is_fixed = [directions[table.features].any() for table in parts.split_tables.tables for _ in table.steps]
    scales[np.flatnonzero(is_fixed)] = 0.0

    def objective(flat: np.ndarray) -> tuple[float, np.ndarray]:
        moves = flat.reshape(steps.shape) * scales
        tally = _Tally(_with_steps(parts, steps + moves))
        sums = rows.total(tally) - seen.total(tally) if flat.any() else first
        gradient = precisions * moves - sums.cells[:, : steps.shape[1]]
        return sums.loss + float((precisions * moves**2).sum()) / 2, (gradient * scales).ravel()

    found = minimize(objective, np.zeros(steps.size), jac=True, method="L-BFGS-B", options={"maxfun": n_passes})
    return _with_steps(parts, steps + found.x.reshape(steps.shape) * scales)


def _word_variances(residuals: np.ndarray, curvatures: np.ndarray) -> np.ndarray:
    """The prior variance of each word's move, from its sums G and H in the rows outside the sample.

    If a step is off by d, then G^2 is about H + H^2 d^2. The words share the variance that this shows on the whole, and
    a word whose own G is clear gets more.
    """
    trust = 1 / (curvatures + 1) ** 2
    usual = np.minimum(residuals**2, _CLEAR_SQUARE * curvatures)
    shared = (trust * (usual - curvatures)).sum() / max((trust * curvatures**2).sum(), 1e-12)
    return max(shared, 1e-4) + trust * (residuals**2 - usual)


@dataclass(frozen=True)
class _Sums:
    """The log loss of some rows, and `cells` (n_cells, 2 * width): their residuals and curvatures in each cell.

    The cells are those of each boosted table in turn, then those of each main effect, and last the words. Sums add over
    threads, chunks and workers, in memory that does not depend on the number of rows.
    """

    loss: float
    cells: np.ndarray

    def __add__(self, other: "_Sums") -> "_Sums":
        return _Sums(self.loss + other.loss, self.cells + other.cells)

    def __sub__(self, other: "_Sums") -> "_Sums":
        return _Sums(self.loss - other.loss, self.cells - other.cells)


@dataclass(frozen=True)
class _Tally:
    """Computes the `_Sums` of some batches under these parts."""

    parts: BoostedParts

    def __call__(self, batches: Iterable[Batch]) -> _Sums:
        steps = _all_steps(self.parts)
        blocks = (block for batch in batches for block in self._blocks(batch, steps.shape[1]))
        return sum(map(self._of_batch, blocks), _Sums(0.0, np.zeros((len(steps), 2 * steps.shape[1]))))

    def _blocks(self, batch: Batch, width: int) -> Iterator[Batch]:
        """Each word of a row takes as much memory as a score, so a block of text has fewer rows."""
        schema = self.parts.tree().schema
        bags = (feature_cells(schema, batch.encoded, words.feature) for words in self.parts.words)
        most_rows = max(1, _BLOCK_SCORES // (width + sum(bag.nnz for bag in bags) // max(len(batch), 1)))
        return map(batch.take, split_rows(slice(0, len(batch)), most_rows))

    def _of_batch(self, batch: Batch) -> _Sums:
        main, tree = self.parts.main_effects, self.parts.tree()
        codes = (tree.read(batch.encoded)[0] if isinstance(tree, Worded) else batch.encoded).codes
        scores = to_scores(tree.scores(Scoring(batch.encoded)).logs)
        values = derivatives(scores, batch.labels, batch.weights)
        totals_of = [self.parts.split_tables.cell_totals(codes, values)]
        for table in main.tables:
            totals = np.zeros((len(table.weights) + 1, values.shape[1]))
            np.add.at(totals, codes[position_of(main.schema, table.features[0])], values)
            totals_of.append(totals[:-1])
        residuals, curvatures = np.hsplit(values, 2)
        for words in self.parts.words:
            design = words.design(tree.schema, batch.encoded).T
            totals_of.append(np.hstack([design @ residuals, design.power(2) @ curvatures]))
        return _Sums(log_loss(scores, batch.labels, batch.weights), np.concatenate(totals_of))


def _all_steps(parts: BoostedParts) -> np.ndarray:
    """(n_cells, width), in the order of `_Sums.cells`."""
    no_cells = to_scores(np.empty((0, len(parts.main_effects.intercept))))
    of_splits = [table.steps for table in parts.split_tables.tables]
    of_main_effects = [to_scores(table.logs.T) for table in parts.main_effects.tables]
    return np.concatenate([no_cells, *of_splits, *of_main_effects, *(table.steps for table in parts.words)])


def _with_steps(parts: BoostedParts, steps: np.ndarray) -> BoostedParts:
    split, main = parts.split_tables, parts.main_effects
    sizes = [len(table.steps) for table in split.tables] + [len(table.weights) for table in main.tables]
    sizes += [len(table.steps) for table in parts.words]
    pieces = iter(np.split(steps, np.cumsum(sizes)))
    split = replace(split, tables=[table._replace(steps=next(pieces)) for table in split.tables])
    main = replace(main, tables=tuple(replace(table, logs=to_logs(next(pieces)).T) for table in main.tables))
    return replace(parts, split_tables=split, main_effects=main, words=with_steps(parts.words, pieces))
