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
from bnens._core.learners.boosting.member import BoostedMember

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
    member: BoostedMember

    def __call__(self, batches: Iterable[Batch]) -> _Sums:
        steps = _all_steps(self.member)
        most_rows = max(1, _BLOCK_SCORES // steps.shape[1])
        blocks = (batch.take(rows) for batch in batches for rows in split_rows(slice(0, len(batch)), most_rows))
        return sum(map(self._of_batch, blocks), _Sums(0.0, np.zeros((len(steps), 2 * steps.shape[1]))))

    def _of_batch(self, batch: Batch) -> _Sums:
        whole, codes = self.member.whole_tables, batch.encoded.codes
        scores = to_scores(self.member.logs(batch.encoded))
        values = derivatives(scores, batch.labels, batch.weights)
        parts = [self.member.split_tables.cell_totals(codes, values)]
        for table in whole.tables:
            totals = np.zeros((len(table.weights) + 1, values.shape[1]))
            np.add.at(totals, codes[position_of(whole.schema, table.features[0])], values)
            parts.append(totals[:-1])
        return _Sums(log_loss(scores, batch.labels, batch.weights), np.concatenate(parts))


def refine(
    member: BoostedMember, rows: Rows, sample: Batch, rest_share: float, directions: np.ndarray
) -> BoostedMember:
    """The member with the steps that suit all the `rows`. It was fitted on the `sample`, which lacks `rest_share`.

    The sample's own sums are taken out of each pass: the forest counted those rows, so it is too right about them. A
    table that has a feature with one of the `directions` stays as it is, and so stays monotone.
    """
    steps, n_passes = _all_steps(member), math.ceil(_MOST_PASSES * round(rest_share, 9))
    if not len(steps) or n_passes < 1:
        return member
    seen = MemoryRows.of(sample)
    of_sample = seen.total(_Tally(member))
    first = rows.total(_Tally(member)) - of_sample
    curvatures = first.cells[:, steps.shape[1] :].clip(0)
    precisions = _LEAST_PRECISION + of_sample.cells[:, steps.shape[1] :]
    # In these units the loss is about equally curved along every step, and a move of length one is a cautious start.
    scales = 1 / np.sqrt(curvatures + precisions)
    is_fixed = [directions[table.features].any() for table in member.split_tables.tables for _ in table.steps]
    scales[np.flatnonzero(is_fixed)] = 0.0

    def objective(flat: np.ndarray) -> tuple[float, np.ndarray]:
        moves = flat.reshape(steps.shape) * scales
        tally = _Tally(_with_steps(member, steps + moves))
        sums = rows.total(tally) - seen.total(tally) if flat.any() else first
        gradient = precisions * moves - sums.cells[:, : steps.shape[1]]
        return sums.loss + float((precisions * moves**2).sum()) / 2, (gradient * scales).ravel()

    found = minimize(objective, np.zeros(steps.size), jac=True, method="L-BFGS-B", options={"maxfun": n_passes})
    return _with_steps(member, steps + found.x.reshape(steps.shape) * scales)


def _all_steps(member: BoostedMember) -> np.ndarray:
    """(n_cells, width), in the order of `_Sums.cells`."""
    no_cells = to_scores(np.empty((0, len(member.whole_tables.intercept))))
    of_splits = [table.steps for table in member.split_tables.tables]
    return np.concatenate([no_cells, *of_splits, *(to_scores(table.logs.T) for table in member.whole_tables.tables)])


def _with_steps(member: BoostedMember, steps: np.ndarray) -> BoostedMember:
    split, whole = member.split_tables, member.whole_tables
    sizes = [len(table.steps) for table in split.tables] + [len(table.weights) for table in whole.tables]
    parts = iter(np.split(steps, np.cumsum(sizes)))
    split = replace(split, tables=[table._replace(steps=next(parts)) for table in split.tables])
    whole = replace(whole, tables=tuple(replace(table, logs=to_logs(next(parts)).T) for table in whole.tables))
    return replace(member, split_tables=split, whole_tables=whole)
