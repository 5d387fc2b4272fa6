"""One chain of boosting: tables added one after another, while some rows stay unseen to say when to stop."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from bnens._basics.kernel import kernel
from bnens._core.data.encoding import Batch
from bnens._core.learners.boosting.effort import Effort
from bnens._core.learners.boosting.loss import damped, derivatives, log_loss
from bnens._core.learners.boosting.monotone import make_monotone
from bnens._core.learners.boosting.readings import Readings
from bnens._core.learners.boosting.split_tables import UNKNOWN, SplitTables, Table, split_bits
from bnens._core.learners.boosting.splitting import Search, cell_totals, choose_splits

# A table of levels goes this share of the way to its mode in each stage. Its prior's variance has a bound.
_LEVEL_RATE = 0.4
_LARGEST_VARIANCE = 4.0


@dataclass(frozen=True)
class Problem:
    """What the chains share.

    Attributes
    ----------
    scores : (n_rows, width), from which they start
    log_prior : (n_classes,), the logs of the classes' proportions
    leveled : the positions of the columns that each have a table with a step for every level
    no_tables : with the schema and the margins under which a table sums out a state that it does not know
    """

    batch: Batch
    scores: np.ndarray
    log_prior: np.ndarray
    readings: Readings
    leveled: Sequence[int]
    no_tables: SplitTables
    search: Search
    effort: Effort


@dataclass(frozen=True)
class Stage:
    """A chain at one moment.

    Attributes
    ----------
    level_steps : by position in the schema, each table of levels, (n_states, width)
    held_scores, held_loss : the scores of the held rows, and the sum of their weighted log losses
    """

    tables: tuple[Table, ...]
    level_steps: Mapping[int, np.ndarray]
    held_scores: np.ndarray
    held_loss: float


class Chain:
    """It learns from the rows that are not flagged in `is_held`."""

    def __init__(self, problem: Problem, is_held: np.ndarray, random: np.random.Generator) -> None:
        batch, columns = problem.batch, problem.no_tables.schema.columns
        self._problem, self._random = problem, random
        self._held, self._training = np.flatnonzero(is_held), np.flatnonzero(~is_held).astype(np.uint32)
        self._labels = batch.labels.astype(np.int32, copy=False)
        self._weights = np.where(is_held, 0, batch.weights).astype(np.float32)
        self._scores = problem.scores.astype(np.float32)
        self._tables: list[Table] = []
        width = self._scores.shape[1]
        self._level_steps = {position: np.zeros((columns[position].n_states, width)) for position in problem.leveled}

    def stage(self) -> Stage:
        scores = self._scores[self._held].astype(np.float64)
        loss = log_loss(scores, self._labels[self._held], self._problem.batch.weights[self._held])
        return Stage(tuple(self._tables), dict(self._level_steps), scores, loss)

    def advance(self, n_rounds: int) -> Stage:
        for position in self._level_steps:
            self._step_levels(position)
        for _ in range(n_rounds if len(self._problem.readings.columns) else 0):
            self._add_table()
        return self.stage()

    def _derivatives(self) -> np.ndarray:
        """Zero in the held rows."""
        return derivatives(self._scores, self._labels, self._weights)

    def _add_table(self) -> None:
        problem, of_all = self._problem, self._derivatives()
        readings, penalty = problem.readings, problem.search.penalty
        lots = self._random.random(len(self._training), dtype=np.float32)
        rows, seed = self._training[lots < problem.effort.search_share], int(self._random.integers(2**31))
        chosen, sides = choose_splits(readings, rows, of_all.take(rows, axis=0), problem.search, seed)
        if not len(chosen):
            return
        features, cells = readings.columns[chosen], np.zeros(len(self._scores), dtype=np.uint16)
        with_rare_states = chosen[readings.n_known[chosen] < readings.n_states[chosen]]
        for reading in with_rare_states:
            for split in np.flatnonzero(features == readings.columns[reading]).tolist():
                sides[split][readings.is_unknown(reading)] = UNKNOWN
        for split, feature in enumerate(features):
            _add_bits(readings.codes[feature], split_bits(sides[split], split), cells)

        residuals, curvatures = np.hsplit(cell_totals(cells, of_all, 2 ** len(chosen)), 2)
        steps = problem.effort.rate * damped(residuals / (curvatures + penalty))
        if readings.directions[chosen].any():
            steps = make_monotone(readings, chosen, sides, steps, curvatures + penalty)
        self._tables.append(Table(features, sides, steps))
        _add_steps(cells, steps.astype(self._scores.dtype), self._scores)
        if len(with_rare_states):
            rare = np.flatnonzero(cells >= len(steps))
            alone = replace(problem.no_tables, tables=self._tables[-1:])
            self._scores[rare] += alone.scores(readings.codes.take(rare, axis=1))

    def _step_levels(self, position: int) -> None:
        """Move a table of levels toward its posterior mode, under a Gaussian prior of learned variance."""
        codes, table = self._problem.readings.codes[position], self._level_steps[position]
        residuals, curvatures = np.hsplit(cell_totals(codes, self._derivatives(), len(table)), 2)
        # Without the table, a level's residuals would have the variance: curvature + curvature ** 2 * prior variance.
        unexplained = residuals + curvatures * table
        trust = 1 / (curvatures + self._problem.search.penalty) ** 2
        excess = max(0.0, float((trust * (unexplained**2 - curvatures)).sum()))
        variance = min(excess / max(float((trust * curvatures**2).sum()), 1e-12), _LARGEST_VARIANCE)
        steps = _LEVEL_RATE * damped(variance * unexplained / (variance * curvatures + 1) - table)
        _add_steps(codes, steps.astype(self._scores.dtype), self._scores)
        self._level_steps[position] = table + steps


@kernel
def _add_bits(codes: np.ndarray, bits: np.ndarray, cells: np.ndarray) -> None:
    """Add one split's bit to each row's cell."""
    for row in range(len(cells)):
        cells[row] |= bits[codes[row]]


@kernel
def _add_steps(cells: np.ndarray, steps: np.ndarray, scores: np.ndarray) -> None:
    """Add to each row's scores the steps of its cell, if it is in one."""
    for row in range(len(scores)):
        if cells[row] < len(steps):
            for k in range(scores.shape[1]):
                scores[row, k] += steps[cells[row], k]
