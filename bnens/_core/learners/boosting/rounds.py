"""The rounds of gradient boosting, run on several folds side by side until their held-out loss stops falling.

Each fold holds out its own rows, and learns from the rest. In each *round* it adds one table, whose cells step by::

    learning_rate * damped(G / (H + penalty))

G and H are the sums of the residuals (minus the gradient) and of the curvatures (the Hessian's diagonal) in the cell. A
*stage* is ten rounds. It first updates the *level effects*, a random effect for each level of each category, and ends
by measuring the held-out loss. The result is the mean of the folds' tables. A row's scores have a *width*: one for each
class, or for two classes only the log odds.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from operator import methodcaller

import numpy as np

from bnens._basics.hooks import track
from bnens._basics.kernel import kernel
from bnens._core.data.encoding import Batch
from bnens._core.data.threads import Crew, count_threads, map_threads, split_rows
from bnens._core.learners.boosting.loss import damped, derivatives, log_loss
from bnens._core.learners.boosting.monotone import make_monotone
from bnens._core.learners.boosting.split_tables import UNKNOWN, SplitTables, Table, split_bits
from bnens._core.learners.boosting.splitting import (
    Candidates,
    Search,
    cell_totals,
    choose_splits,
    choose_splits_together,
)
from bnens._core.learners.boosting.weighing import N_FOLDS

SEARCH = Search(depth=7, feature_fraction=0.35, penalty=2.0, most_cuts=32, most_cells=20_000)
# Data of at most this many rows, and this many scores (rows times their width), get the most averaging.
_FULL_ROWS, _FULL_SCORES = 50_000, 700_000
_MOST_BOOSTED_FOLDS = 4
_MOST_FOLDS = 50
_LEAST_RATE, _MOST_RATE = 0.15, 0.5
# A table's splits are chosen on at most this fraction of the rows, so many rows, and so many scores.
_MOST_SEARCH_FRACTION, _SEARCH_ROWS, _SEARCH_SCORES = 0.7, 45_000, 2_200_000
_LEAST_PROGRESS, _MOST_PROGRESS = 1e-4, 2e-3

# The held-out loss is measured once in so many rounds.
_ROUNDS_IN_A_STAGE = 10
# Progress is measured over so many stages.
_PATIENCE = 4
# The best of many stages beats the start a little by chance. Tables are kept only if they gain this many nats.
_LEAST_GAIN = 2.0
# The mean of the folds overfits later than any one of them, whose held-out loss is all that can be measured. So some
# rounds past the best are kept: see `_rounds_to_keep`.
_MOST_REPEATED_ROUNDS, _ADDED_ROUNDS = 100, 20
# Those end early if the held-out loss rises by this fraction of itself, or of what was gained on the class prior.
_MOST_RISE, _MOST_GAIN_LOST = 0.05, 0.5

# Level effects go this fraction of the way to their mode in each stage. Their prior's variance has a bound.
_LEVEL_RATE = 0.4
_LARGEST_VARIANCE = 4.0

# A fold's threads share its rows in blocks of about so many scores. The blocks do not depend on the threads, so
# neither do the sums.
_BLOCK_SCORES, _BLOCK_ROWS_PER_LEVEL = 150_000, 16
# Below this fraction, it is quicker to draw the gaps between the sampled rows than a number for each row.
_SPARSE_FRACTION = 0.2


@dataclass(frozen=True)
class Settings:
    """The hyperparameters that depend on the size of the data. More rows need less averaging.

    Attributes
    ----------
    n_members : the networks of the forest from which boosting starts
    n_boosted_folds, n_folds : the rows are divided into `n_folds`, of which so many are held out, one in each run
    learning_rate : the fraction of a Newton step that a table takes
    search_fraction : of the training rows, on which a table's splits are chosen
    least_progress : the fraction of the held-out loss that the last few stages must have removed for boosting to go on
    """

    n_members: int
    n_boosted_folds: int
    n_folds: int
    learning_rate: float
    search_fraction: float
    least_progress: float

    @classmethod
    def of(cls, n_rows: int, width: int, most_members: int) -> "Settings":
        """Past the full size, the networks and the boosted folds get fewer in proportion, and the steps longer."""
        size = max(1.0, n_rows / _FULL_ROWS, n_rows * width / _FULL_SCORES)
        return cls(
            n_members=max(round(most_members / size), min(most_members, N_FOLDS)),
            n_boosted_folds=max(1, round(_MOST_BOOSTED_FOLDS / size)),
            n_folds=min(max(_MOST_BOOSTED_FOLDS, round(3 * size)), _MOST_FOLDS),
            learning_rate=min(_LEAST_RATE * size**0.5, _MOST_RATE),
            search_fraction=min(_MOST_SEARCH_FRACTION, _SEARCH_ROWS / n_rows, _SEARCH_SCORES / (n_rows * width)),
            least_progress=min(_LEAST_PROGRESS * size**1.5, _MOST_PROGRESS),
        )


@dataclass(frozen=True)
class Problem:
    """What the folds share.

    Attributes
    ----------
    scores : (n_rows, width), from which they start
    log_prior : (n_classes,), the logs of the class priors
    with_levels : the positions of the columns that have level effects
    no_tables : an empty set of tables, for its schema and the margins under which a table sums out a rare state
    """

    batch: Batch
    scores: np.ndarray
    log_prior: np.ndarray
    candidates: Candidates
    with_levels: Sequence[int]
    no_tables: SplitTables
    search: Search
    settings: Settings


@dataclass(frozen=True)
class Boosted:
    """The mean of the folds.

    Attributes
    ----------
    level_effects : (n_states, width) by position in the schema, for each column whose effects are not all zero
    held, held_scores : the rows that some fold held out, and their scores at the best stage
    n_rounds : in each fold
    is_cut_short : whether the loss was still falling at the last round allowed
    """

    tables: list[Table]
    level_effects: dict[int, np.ndarray]
    held: np.ndarray
    held_scores: np.ndarray
    n_rounds: int
    is_cut_short: bool


def boost_folds(
    problem: Problem, held_masks: Sequence[np.ndarray], max_rounds: int, random: np.random.Generator, n_jobs: int | None
) -> Boosted:
    """Boost one fold for each of `held_masks`. Each must leave some rows to learn from, unless there are no rounds."""
    # Each fold has a thread. If there are more threads than folds, they share the work within the folds' rounds.
    n_threads, randoms = count_threads(n_jobs), random.spawn(len(held_masks))
    with Crew(n_threads if n_threads > len(held_masks) else 1) as crew:
        folds = [_Fold(problem, *own, crew) for own in zip(held_masks, randoms, strict=True)]
        return _run_stages(problem, folds, held_masks, max_rounds, n_jobs)


def _run_stages(
    problem: Problem, folds: Sequence["_Fold"], held_masks: Sequence[np.ndarray], max_rounds: int, n_jobs: int | None
) -> Boosted:
    held = np.concatenate([np.flatnonzero(is_held) for is_held in held_masks])
    prior_loss = -float(problem.batch.weights[held] @ problem.log_prior[problem.batch.labels[held]])
    # The `best` stage has the least held-out loss, and gives the held-out scores. The one `kept` is the model.
    best = kept = [fold.stage() for fold in folds]
    least_losses = [sum(stage.held_loss for stage in best)]
    n_rounds, wanted_rounds = 0, _rounds_to_keep(0, len(folds))
    is_falling = max_rounds > 0 and least_losses[0] > _LEAST_GAIN  # a smaller loss leaves nothing to gain
    for done in track(range(0, max_rounds, _ROUNDS_IN_A_STAGE), "Boosting"):
        if not is_falling and done >= wanted_rounds:
            break
        now = min(done + _ROUNDS_IN_A_STAGE, max_rounds)
        stages = list(map_threads(methodcaller("advance", now - done), folds, n_jobs))
        loss = sum(stage.held_loss for stage in stages)
        least = min(loss, least_losses[-1])
        if is_falling and loss < min(least_losses[-1], least_losses[0] - _LEAST_GAIN):
            best, wanted_rounds = stages, _rounds_to_keep(now, len(folds))
        elif loss - least > min(_MOST_RISE * least, _MOST_GAIN_LOST * (prior_loss - least - _LEAST_GAIN)):
            wanted_rounds = 0  # it is clearly overfitting, so keep no more rounds
        least_losses.append(least)
        if done < wanted_rounds:
            kept, n_rounds = stages, now
        if len(least_losses) > _PATIENCE:
            is_falling &= least_losses[-1] < (1 - problem.settings.least_progress) * least_losses[-1 - _PATIENCE]

    tables = [table._replace(steps=table.steps / len(folds)) for stage in kept for table in stage.tables]
    means = {j: np.mean([stage.level_effects[j] for stage in kept], axis=0) for j in problem.with_levels}
    level_effects = {j: effects for j, effects in means.items() if effects.any()}
    held_scores = np.concatenate([stage.held_scores for stage in best])
    return Boosted(tables, level_effects, held, held_scores, n_rounds, is_falling)


def _rounds_to_keep(best_rounds: int, n_boosted_folds: int) -> int:
    """With four folds, the best rounds + min(twice those, 100) + 20. With one, only the best rounds."""
    return best_rounds + (min(2 * best_rounds, _MOST_REPEATED_ROUNDS) + _ADDED_ROUNDS) * (n_boosted_folds - 1) // 3


@dataclass(frozen=True)
class _Stage:
    """A fold at the end of a stage, with its held-out rows' scores and the sum of their weighted log losses."""

    tables: tuple[Table, ...]
    level_effects: Mapping[int, np.ndarray]
    held_scores: np.ndarray
    held_loss: float


class _Fold:
    """One run of boosting, which learns from the rows that are not flagged in `is_held`, and scores all of them."""

    def __init__(self, problem: Problem, is_held: np.ndarray, random: np.random.Generator, crew: Crew) -> None:
        batch, columns = problem.batch, problem.no_tables.schema.columns
        self._problem, self._random, self._crew = problem, random, crew
        self._held, self._training = np.flatnonzero(is_held), np.flatnonzero(~is_held).astype(np.uint32)
        self._labels = batch.labels.astype(np.int32, copy=False)
        self._weights = np.where(is_held, 0, batch.weights).astype(np.float32)
        self._scores = problem.scores.astype(np.float32)
        self._tables: list[Table] = []
        width = self._scores.shape[1]
        self._level_effects = {j: np.zeros((columns[j].n_states, width)) for j in problem.with_levels}
        # Each block has totals for every level of a column, so it must have many more rows than those.
        most_levels = max(map(len, self._level_effects.values()), default=1)
        block_rows = max(_BLOCK_SCORES // width, _BLOCK_ROWS_PER_LEVEL * most_levels)
        self._blocks = split_rows(slice(0, len(batch)), block_rows)
        # The residuals and curvatures (n_rows, 2 * width) of the present scores. They are zero in the held-out rows.
        self._derivatives = derivatives(self._scores, self._labels, self._weights)

    def stage(self) -> _Stage:
        scores = self._scores[self._held].astype(np.float64)
        loss = log_loss(scores, self._labels[self._held], self._problem.batch.weights[self._held])
        return _Stage(tuple(self._tables), dict(self._level_effects), scores, loss)

    def advance(self, n_rounds: int) -> _Stage:
        for position in self._level_effects:
            self._step_levels(position)
        for _ in range(n_rounds if len(self._problem.candidates.columns) else 0):
            self._add_table()
        return self.stage()

    def _add_table(self) -> None:
        problem = self._problem
        candidates, penalty = problem.candidates, problem.search.penalty
        rows, seed = self._draw_rows(), int(self._random.integers(2**31))
        arguments = candidates, rows, self._derivatives.take(rows, axis=0), problem.search, seed
        is_large = problem.settings.n_boosted_folds < _MOST_BOOSTED_FOLDS
        chosen, sides = choose_splits_together(*arguments, self._crew) if is_large else choose_splits(*arguments)
        if not len(chosen):
            return
        # Find every row's cell. A row with a rare state gets an index past the cells, and takes no part in the steps.
        features, cells = candidates.columns[chosen], np.zeros(len(self._scores), dtype=np.uint16)
        with_rare_states = chosen[candidates.n_known[chosen] < candidates.n_states[chosen]]
        for candidate in with_rare_states:
            for split in np.flatnonzero(features == candidates.columns[candidate]).tolist():
                sides[split][candidates.is_rare(candidate)] = UNKNOWN
        all_bits = [split_bits(own, split) for split, own in enumerate(sides)]

        def find_cells(block: slice) -> np.ndarray:
            for feature, bits in zip(features.tolist(), all_bits, strict=True):
                _add_bits(candidates.codes[feature, block], bits, cells[block])
            return cell_totals(cells[block], self._derivatives[block], 2 ** len(chosen))

        residuals, curvatures = _halves(self._crew.run(find_cells, self._blocks))
        steps = problem.settings.learning_rate * damped(residuals / (curvatures + penalty))
        if candidates.directions[chosen].any():
            ordered_sides = [own[:n] for own, n in zip(sides, candidates.n_ordered[chosen], strict=True)]
            steps = make_monotone(features, ordered_sides, candidates.directions[chosen], steps, curvatures + penalty)
        self._tables.append(Table(features, sides, steps))
        # Rows with a rare state are scored as the fitted model will, with those states summed out.
        if len(with_rare_states) and len(rare := np.flatnonzero(cells >= len(steps))):
            alone = replace(problem.no_tables, tables=self._tables[-1:])
            self._scores[rare] += alone.scores(candidates.codes.take(rare, axis=1))
        self._take_steps(cells, steps)

    def _draw_rows(self) -> np.ndarray:
        """The training rows on which a table's splits are chosen. Each is drawn with the chance `search_fraction`."""
        n_rows, fraction = len(self._training), self._problem.settings.search_fraction
        if fraction >= _SPARSE_FRACTION:
            return self._training.compress(self._random.random(n_rows, dtype=np.float32) < fraction)
        # The gaps are geometric. A tenth more than the expected number of them reach past the last row.
        positions = self._random.geometric(fraction, round(1.1 * fraction * n_rows)).cumsum() - 1
        return self._training[positions[positions < n_rows]]

    def _step_levels(self, position: int) -> None:
        """Move a column's level effects toward their posterior mode, under a Gaussian prior of learned variance."""
        codes, table = self._problem.candidates.codes[position], self._level_effects[position]
        totals = self._crew.run(lambda own: cell_totals(codes[own], self._derivatives[own], len(table)), self._blocks)
        residuals, curvatures = _halves(totals)
        # Without the effects, a level's G would have the variance H + H^2 * (the prior's variance). That gives an
        # estimate of the prior's variance by the method of moments, in which each level has the weight `trust`.
        unexplained = residuals + curvatures * table
        trust = 1 / (curvatures + self._problem.search.penalty) ** 2
        excess = max(0.0, float((trust * (unexplained**2 - curvatures)).sum()))
        variance = min(excess / max(float((trust * curvatures**2).sum()), 1e-12), _LARGEST_VARIANCE)
        steps = _LEVEL_RATE * damped(variance * unexplained / (variance * curvatures + 1) - table)
        if steps.any():
            self._take_steps(codes, steps)
            self._level_effects[position] = table + steps

    def _take_steps(self, cells: np.ndarray, steps: np.ndarray) -> None:
        """Add the steps of each row's cell to its scores, and bring its derivatives up to date."""
        steps = steps.astype(self._scores.dtype)

        def move(block: slice) -> None:
            _add_steps(cells[block], steps, self._scores[block])
            derivatives(self._scores[block], self._labels[block], self._weights[block], out=self._derivatives[block])

        self._crew.run(move, self._blocks)


def _halves(totals: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """The residuals and the curvatures in the sum of the blocks' `totals`."""
    total = sum(totals[1:], totals[0])
    return total[:, : total.shape[1] // 2], total[:, total.shape[1] // 2 :]


@kernel
def _add_bits(codes: np.ndarray, bits: np.ndarray, cells: np.ndarray) -> None:
    """Add one split's bit to each row's cell."""
    for row in range(len(cells)):
        cells[row] |= bits[codes[row]]


@kernel
def _add_steps(cells: np.ndarray, steps: np.ndarray, scores: np.ndarray) -> None:
    """Add to each row's scores the steps of its cell, if it is in one."""
    for row in range(len(scores)):
        cell = cells[row]
        if cell < len(steps):
            for k in range(scores.shape[1]):
                scores[row, k] += steps[cell, k]
