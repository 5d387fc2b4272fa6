"""Moving the steps of the tables that a sample chose, by sums over the other rows.

The loss and its gradient in each cell are sums over rows, so they add over threads, chunks and workers, in memory
that does not depend on the number of rows. Each sum is one pass, and L-BFGS needs few.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import minimize

from bnens._core.data.encoding import Batch
from bnens._core.data.rows import MemoryRows, Rows
from bnens._core.data.schema import position_of
from bnens._core.data.threads import split_rows
from bnens._core.learners.boosting.loss import derivatives, log_loss, to_logs, to_scores
from bnens._core.learners.boosting.member import BoostedParts
from bnens._core.nodes.scoring import Scoring

# The passes if the sample is a vanishing part of the rows. They are fewer as it is more.
_MOST_PASSES = 8
# Each step has a Gaussian prior around the sample's value. Its precision is the curvature that the sample gave the
# cell, and this much more.
_LEAST_PRECISION = 100.0
_BLOCK_SCORES = 1_000_000


@dataclass(frozen=True)
class _Sums:
    """`cells` is (n_cells, 2 * width): the residuals and the curvatures, for the split tables and then the whole."""

    loss: float
    cells: np.ndarray

    def __add__(self, other: "_Sums") -> "_Sums":
        return _Sums(self.loss + other.loss, self.cells + other.cells)

    def __sub__(self, other: "_Sums") -> "_Sums":
        return _Sums(self.loss - other.loss, self.cells - other.cells)


@dataclass(frozen=True)
class _Tally:
    parts: BoostedParts

    def __call__(self, batches: Iterable[Batch]) -> _Sums:
        steps = _all_steps(self.parts)
        most_rows = max(1, _BLOCK_SCORES // steps.shape[1])
        blocks = (batch.take(rows) for batch in batches for rows in split_rows(slice(0, len(batch)), most_rows))
        return sum(map(self._of_batch, blocks), _Sums(0.0, np.zeros((len(steps), 2 * steps.shape[1]))))

    def _of_batch(self, batch: Batch) -> _Sums:
        whole, codes = self.parts.whole_tables, batch.encoded.codes
        scores = to_scores(self.parts.tree().scores(Scoring(batch.encoded)).logs)
        values = derivatives(scores, batch.labels, batch.weights)
        totals_of = [self.parts.split_tables.cell_totals(codes, values)]
        for table in whole.tables:
            totals = np.zeros((len(table.weights) + 1, values.shape[1]))
            np.add.at(totals, codes[position_of(whole.schema, table.features[0])], values)
            totals_of.append(totals[:-1])
        return _Sums(log_loss(scores, batch.labels, batch.weights), np.concatenate(totals_of))


def refine(parts: BoostedParts, rows: Rows, sample: Batch, rest_share: float, directions: np.ndarray) -> BoostedParts:
    """The parts with the steps that suit all the `rows`. It was fitted on the `sample`, which lacks `rest_share`.

    The sample's own sums are taken out of each pass: the forest counted those rows, so it is too right about them. A
    table that has a feature with one of the `directions` stays as it is, and so stays monotone.
    """
    steps, n_passes = _all_steps(parts), math.ceil(_MOST_PASSES * round(rest_share, 9))
    if not len(steps) or n_passes < 1:
        return parts
    seen = MemoryRows.of(sample)
    of_sample = seen.total(_Tally(parts))
    first = rows.total(_Tally(parts)) - of_sample
    curvatures = first.cells[:, steps.shape[1] :].clip(0)
    precisions = _LEAST_PRECISION + of_sample.cells[:, steps.shape[1] :]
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


def _all_steps(parts: BoostedParts) -> np.ndarray:
    """(n_cells, width), in the order of `_Sums.cells`."""
    no_cells = to_scores(np.empty((0, len(parts.whole_tables.intercept))))
    of_splits = [table.steps for table in parts.split_tables.tables]
    return np.concatenate([no_cells, *of_splits, *(to_scores(table.logs.T) for table in parts.whole_tables.tables)])


def _with_steps(parts: BoostedParts, steps: np.ndarray) -> BoostedParts:
    split, whole = parts.split_tables, parts.whole_tables
    sizes = [len(table.steps) for table in split.tables] + [len(table.weights) for table in whole.tables]
    pieces = iter(np.split(steps, np.cumsum(sizes)))
    split = replace(split, tables=[table._replace(steps=next(pieces)) for table in split.tables])
    whole = replace(whole, tables=tuple(replace(table, logs=to_logs(next(pieces)).T) for table in whole.tables))
    return replace(parts, split_tables=split, whole_tables=whole)
