"""Fitting the boosted forest: a start, chains of tables, and for rows past the sample, sums that refine them."""

import warnings
from dataclasses import dataclass, replace

import numpy as np

from bnens._core.counts.counting import Tally, check_single_features
from bnens._core.counts.counts import Counts, prior_factors, with_weighting
from bnens._core.data.cells import hide
from bnens._core.data.encoding import Batch
from bnens._core.data.rows import Rows
from bnens._core.data.sampling import uniform_sample
from bnens._core.data.schema import Schema
from bnens._core.data.weights import selection_weights
from bnens._core.learners.boosting.chain import Settings
from bnens._core.learners.boosting.chains import Boosted, run_chains
from bnens._core.learners.boosting.folds import deal, most_dealt_rows
from bnens._core.learners.boosting.loss import log_loss, to_logs, to_scores
from bnens._core.learners.boosting.member import BoostedMember, feature_margins
from bnens._core.learners.boosting.refining import refine
from bnens._core.learners.boosting.split_tables import SplitTables
from bnens._core.learners.boosting.splitting import Search
from bnens._core.learners.boosting.start import Start, forest_start, prior_start
from bnens._core.model.ensemble import Ensemble
from bnens._core.model.potentials import PotentialSum, PotentialTable
from bnens.exceptions import FittingWarning

_N_CHAINS = 4
_USUAL = Settings(
    Search(depth=6, feature_share=0.35, penalty=4.0, most_cuts=32, most_cells=20_000),
    rate=0.15,
    search_share=0.7,
    most_search_rows=40_000,
    least_progress=1e-4,
)
# With more rows or scores than these, the forest and the mean of chains add little, and one faster chain is run.
_LARGE_ROWS, _LARGE_SCORES = 100_000, 2_000_000
_LARGE = replace(_USUAL, rate=0.4, least_progress=2e-3)
_LARGE_HELD_ROWS = 20_000
# The forest needs rows both to grow on and to score.
_LEAST_FOREST_ROWS = 5
# The steps are refined if the sample has less than this share of the rows.
_REFINED_BELOW = 0.8
_IMPORTANCE_ROWS = 500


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
    ensemble: Ensemble
    importances: np.ndarray
    n_rounds: int
    held_out_log_loss: float
    held_out_error: float


def learn_boosted_forest(schema: Schema, rows: Rows, request: Request) -> BoostedForest:
    """The tables are chosen on all the rows that are in memory, which for files and Dask are a sample."""
    check_single_features(schema)
    counts = with_weighting(rows.total(Tally(schema, ([name] for name in schema.features))), rows.weighting)
    sample = rows.sample(np.iinfo(np.int64).max, request.seed)
    sample_share = sample.weights.sum() / counts.table().sum()
    sample = replace(sample, weights=selection_weights(rows.weighting, sample.labels, sample.weights))

    start, boosted, batch = _boost(schema, sample, rows, request)
    member = _assemble(counts, start, boosted)
    if sample_share < _REFINED_BELOW:
        member = refine(member, rows, sample_share, request.directions)

    # Class weights add no evidence. They only move the class prior.
    factors = prior_factors(counts)
    whole_tables = replace(member.whole_tables, intercept=member.whole_tables.intercept + np.log(factors))
    member = replace(member, whole_tables=whole_tables)
    held_out = _held_out_figures(boosted, batch, factors)
    importances = _importances(schema, member, batch)
    return BoostedForest(Ensemble(counts, (member,)), importances, boosted.n_rounds, *held_out)


def _boost(schema: Schema, sample: Batch, rows: Rows, request: Request) -> tuple[Start, Boosted, Batch]:
    """The start, the chains' tables, and the sample as it was dealt among them."""
    random, n_jobs = np.random.default_rng(request.seed), request.n_jobs
    are_frequencies = rows.weighting is not None and rows.weighting.are_frequencies
    n_rows = most_dealt_rows(sample, _N_CHAINS) if are_frequencies else len(sample)
    is_large = n_rows > _LARGE_ROWS or n_rows * len(schema.classes) > _LARGE_SCORES
    shares = np.array([1, max(9, len(sample) // _LARGE_HELD_ROWS)] if is_large else [1] * _N_CHAINS)
    batch, folds = deal(sample, shares, random, are_frequencies=are_frequencies)
    held_masks = [folds == fold for fold in np.unique(folds)[: 1 if is_large else None]]

    if is_large or request.n_members == 0 or len(batch) < _LEAST_FOREST_ROWS:
        start = prior_start(schema, batch)
    else:
        constrained = np.flatnonzero(request.directions).tolist()
        start = forest_start(schema, batch, rows, request.n_members, constrained, random, n_jobs)
    settings = _LARGE if is_large else _USUAL
    max_rounds = 0 if held_masks[0].all() else request.max_rounds
    boosted = run_chains(
        schema, batch, start.scores, held_masks, request.directions, settings, max_rounds, random, n_jobs
    )
    if boosted.is_cut_short:
        warnings.warn(
            f"The held-out loss was still falling after {max_rounds:,} rounds. A higher `max_rounds` may give a "
            "better model.",
            FittingWarning,
            stacklevel=2,
        )
    return start, boosted, batch


def _assemble(counts: Counts, start: Start, boosted: Boosted) -> BoostedMember:
    schema, margins = counts.schema, feature_margins(counts)
    of_levels = tuple(
        PotentialTable((schema.features[position],), to_logs(steps).T, margins[position])
        for position, steps in boosted.level_steps.items()
    )
    whole_tables = PotentialSum(schema, start.intercept, of_levels)
    return BoostedMember(start.forest, start.pool_weights, whole_tables, SplitTables(schema, boosted.tables, margins))


def _held_out_figures(boosted: Boosted, batch: Batch, class_factors: np.ndarray) -> tuple[float, float]:
    """The log loss and the error of the rows that were held out, each in the chain that did not see it."""
    labels = batch.labels[boosted.held]
    weights = batch.weights[boosted.held] * class_factors[labels]
    logs = to_logs(boosted.held_scores) + np.log(class_factors)
    loss = log_loss(to_scores(logs), labels, weights) / weights.sum()
    return loss, float(np.average(logs.argmax(axis=1) != labels, weights=weights))


def _importances(schema: Schema, member: BoostedMember, batch: Batch) -> np.ndarray:
    """How far hiding each feature moves the class probabilities, as shares, on a sample of the rows."""
    sample = batch.take(uniform_sample(len(batch), _IMPORTANCE_ROWS, seed=0))
    known, used = member.proba(sample.encoded), member.used_features
    moves = np.zeros(len(schema.columns))
    for position, name in enumerate(schema.features):
        if name in used:
            hidden = member.proba(hide(schema, sample.encoded, [name]))
            moves[position] = sample.weights @ np.abs(hidden - known).sum(axis=1)
    return moves / moves.sum() if moves.any() else moves
