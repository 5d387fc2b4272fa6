"""Fitting the boosted forest: a start, chains of tables, and for rows past the sample, sums that refine them."""

import warnings
from dataclasses import dataclass, replace

import numpy as np

from bnens._core.counts.counting import Tally, check_single_features
from bnens._core.counts.counts import prior_factors, with_weighting
from bnens._core.data.encoding import Batch
from bnens._core.data.folds import assign_folds
from bnens._core.data.rows import Rows
from bnens._core.data.schema import Schema, position_of
from bnens._core.data.weights import independent_weights, selection_weights
from bnens._core.learners.boosting.chain import Problem
from bnens._core.learners.boosting.chains import Boosted, run_chains
from bnens._core.learners.boosting.directions import warn_of_erased_features
from bnens._core.learners.boosting.effort import SEARCH, Effort
from bnens._core.learners.boosting.loss import log_loss, score_width, to_logs, to_scores
from bnens._core.learners.boosting.member import BoostedParts, feature_margins
from bnens._core.learners.boosting.readings import Readings, has_levels
from bnens._core.learners.boosting.refining import refine
from bnens._core.learners.boosting.split_tables import SplitTables
from bnens._core.learners.boosting.start import Start, forest_start, log_prior
from bnens._core.learners.forest.units import has_frequencies, unit_order
from bnens._core.learners.unknown_values import Examined, with_unknown_values
from bnens._core.nodes.leaves import Potentials, PotentialTable
from bnens._core.nodes.model import FittedModel
from bnens.exceptions import DataError, FittingWarning

# The tables are chosen on at most so many rows times classes, which bounds the memory, and are refined on the rest.
MOST_SCORES = 20_000_000
# A smaller sample than this for each class could not choose them.
_LEAST_ROWS_PER_CLASS = 50
# A table may cross the largest category with splits that have this many cells.
_CELLS_PER_LEVEL = 32


@dataclass(frozen=True)
class Request:
    """The user's arguments. `directions` (n_features,) are those of `read_directions`."""

    n_members: int
    max_rounds: int
    directions: np.ndarray
    seed: int
    n_jobs: int | None


@dataclass(frozen=True)
class BoostedForest:
    fitted: FittedModel
    importances: np.ndarray
    n_rounds: int
    held_out_log_loss: float
    held_out_error: float


def learn_boosted_forest(schema: Schema, rows: Rows, request: Request) -> BoostedForest:
    """The tables are chosen on all the rows that are in memory, which for files and Dask are a sample."""
    check_single_features(schema)
    sample = _sample(schema, rows, request.seed)
    counts = with_weighting(rows.total(Tally(schema, ([name] for name in schema.features))), rows.weighting)
    weights = selection_weights(rows.weighting, sample.labels, sample.weights)
    chooser = replace(sample, weights=independent_weights(sample.labels, weights, sample.groups))
    no_tables = SplitTables(schema, (), feature_margins(counts))
    start, boosted, batch = _boost(no_tables, chooser, has_frequencies(rows.weighting), request)
    parts = _assemble(no_tables, start, boosted)
    parts = refine(parts, rows, sample, 1 - sample.weights.sum() / counts.table().sum(), request.directions)

    examined = Examined.of(parts.tree(), batch)
    whole_tables = with_unknown_values(parts.whole_tables, examined)

    # Class weights add no evidence. They only move the class prior.
    factors = prior_factors(counts)
    parts = replace(parts, whole_tables=replace(whole_tables, intercept=whole_tables.intercept + np.log(factors)))
    fitted = FittedModel(parts.tree(), counts)
    warn_of_erased_features(fitted, request.directions, sample)
    held_out = _held_out_figures(boosted, batch, factors)
    moves = examined.moves()
    importances = np.array([moves.get(name, 0.0) for name in schema.features]) / (sum(moves.values()) or 1.0)
    return BoostedForest(fitted, importances, boosted.n_rounds, *held_out)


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
    no_tables: SplitTables, sample: Batch, are_frequencies: bool, request: Request
) -> tuple[Start, Boosted, Batch]:
    """The start, the chains' tables, and the sample as it was divided among them."""
    schema, directions, random = no_tables.schema, request.directions, np.random.default_rng(request.seed)
    if sample.groups is not None:
        sample = sample.take(unit_order(sample, random))
    effort = Effort.of(len(sample), score_width(len(schema.classes)), request.n_members)
    batch, held_masks = _hold_out(sample, are_frequencies, effort, random)
    constrained = np.flatnonzero(directions).tolist()
    start = forest_start(schema, batch, are_frequencies, effort.n_members, constrained, random, request.n_jobs)

    most_states = max(column.n_states for column in schema.columns)
    search = SEARCH._replace(most_cells=max(SEARCH.most_cells, _CELLS_PER_LEVEL * most_states))
    leveled = [position for position in range(len(schema.columns)) if has_levels(schema, position, directions)]
    readings = Readings.of(schema, batch, directions)
    problem = Problem(batch, start.scores, log_prior(schema, batch), readings, leveled, no_tables, search, effort)
    max_rounds = 0 if held_masks[0].all() else request.max_rounds
    boosted = run_chains(problem, held_masks, max_rounds, random, request.n_jobs)
    if boosted.is_cut_short:
        warnings.warn(
            f"The held-out loss was still falling after {max_rounds:,} rounds. A higher `max_rounds` may give a "
            "better model.",
            FittingWarning,
            stacklevel=2,
        )
    return start, boosted, batch


def _hold_out(
    sample: Batch, are_frequencies: bool, effort: Effort, random: np.random.Generator
) -> tuple[Batch, list[np.ndarray]]:
    """The sample with its frequencies split, and flags for the rows that each chain holds out."""
    frequencies = sample.weights if are_frequencies else None
    rows, folds, weights = assign_folds(
        sample.labels, effort.n_folds, random, groups=sample.groups, frequencies=frequencies
    )
    if sample.groups is not None and (folds == folds[0]).all():
        raise DataError("`groups` has only one group, so no rows can be held out. Give more groups, or leave it out.")
    folds = np.minimum(np.unique(folds, return_inverse=True)[1], effort.n_chains)
    if len(rows) > len(sample):  # the pieces of a row that no chain holds out are joined again
        pieces, piece_of = np.unique(rows * (effort.n_chains + 1) + folds, return_inverse=True)
        rows, folds = np.divmod(pieces, effort.n_chains + 1)
        sample = replace(sample.take(rows), weights=np.bincount(piece_of, weights))
    return sample, [folds == fold for fold in range(min(effort.n_chains, folds.max() + 1))]


def _assemble(no_tables: SplitTables, start: Start, boosted: Boosted) -> BoostedParts:
    schema, margins = no_tables.schema, no_tables.margins
    no_columns = Potentials(schema, start.intercept, ())
    parts = BoostedParts(start.forest, start.pool_weights, no_columns, replace(no_tables, tables=boosted.tables))
    # Every column that is used gets a table of its own, if only to hold the potentials of its unknown value.
    used = {position_of(schema, name) for name in parts.tree().used_features}
    tables = []
    for position in sorted({*used, *start.tables, *boosted.level_steps}):
        steps = np.zeros((len(margins[position]), start.scores.shape[1]))
        steps += start.tables.get(position, 0.0) + boosted.level_steps.get(position, 0.0)
        tables.append(PotentialTable((schema.features[position],), to_logs(steps).T, margins[position]))
    return replace(parts, whole_tables=replace(no_columns, tables=tuple(tables)))


def _held_out_figures(boosted: Boosted, batch: Batch, class_factors: np.ndarray) -> tuple[float, float]:
    """The log loss and the error of the rows that were held out, each in the chain that did not see it."""
    labels = batch.labels[boosted.held]
    weights = batch.weights[boosted.held] * class_factors[labels]
    logs = to_logs(boosted.held_scores) + np.log(class_factors)
    loss = log_loss(to_scores(logs), labels, weights) / weights.sum()
    return loss, float(np.average(logs.argmax(axis=1) != labels, weights=weights))
