"""Where boosting starts: the class prior, moved by a forest and a line as far as their honest scores warrant."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from bnens._core.data.encoding import Batch
from bnens._core.data.rows import MemoryRows
from bnens._core.data.sampling import uniform_sample
from bnens._core.data.schema import Schema
from bnens._core.learners.boosting.linear import fit_linear
from bnens._core.learners.boosting.loss import derivatives, log_loss, to_logs, to_scores
from bnens._core.learners.forest.learner import count_forest
from bnens._core.learners.forest.out_of_bag import N_FOLDS, plan_and_score
from bnens._core.nodes.node import Node

_MAX_PARENTS = 6
# The weights of the forest's two pools and of the line have a Gaussian prior with these means and this precision,
# which matters on few rows.
_USUAL_WEIGHTS = np.array([0.5, 0.3, 0.2])
_PRECISION = 4.0
# Three weights need no more rows times classes than this.
_WEIGHED_SCORES = 500_000
# The tables do better with some of the forest's work left to them.
_SHRINKAGE = 0.95


class Start(NamedTuple):
    """The log potentials are the sum of the forest's `Pools.logs` times `pool_weights` (2,), and of the rest.

    Attributes
    ----------
    intercept : (n_classes,)
    tables : the line, as a table of scores (n_states, width) for some positions in the schema
    scores : (n_rows, width), of the training rows, each from the parts that were blind to it
    """

    forest: tuple[Node, ...]
    pool_weights: np.ndarray
    intercept: np.ndarray
    tables: dict[int, np.ndarray]
    scores: np.ndarray


def forest_start(
    schema: Schema,
    batch: Batch,
    are_frequencies: bool,
    n_members: int,
    excluded: Sequence[int],
    random: np.random.Generator,
    n_jobs: int | None,
) -> Start:
    """The forest is chosen, scored and counted on `batch`. It leaves out the features `excluded`."""
    prior = _prior_start(schema, batch)
    if n_members == 0 or len(batch if batch.groups is None else np.unique(batch.groups)) < N_FOLDS:
        return prior
    scored = plan_and_score(schema, batch, are_frequencies, _MAX_PARENTS, excluded, n_members, random, n_jobs)
    if not any(plan.structure.features for plan in scored.plans):
        return prior
    line = fit_linear(schema, batch, to_scores(prior.intercept), excluded, random)
    pools = np.concatenate([to_scores(scored.logs - prior.intercept), line.scores[None]])
    some = uniform_sample(len(batch), _WEIGHED_SCORES // pools.shape[2], seed=0)
    weights = _SHRINKAGE * _weigh_pools(pools[:, some], prior.scores[some], batch.take(some))
    forest, _ = count_forest(schema, MemoryRows.of(batch, n_jobs), scored.plans, scored.strengths, None)
    scores = prior.scores + np.tensordot(weights, pools, axes=1)
    intercept = (1 - weights[:2].sum()) * prior.intercept + weights[2] * to_logs(line.intercept)
    tables = {position: weights[2] * table for position, table in line.tables.items() if weights[2] and table.any()}
    return Start(forest, weights[:2], intercept, tables, scores)


def log_prior(schema: Schema, batch: Batch) -> np.ndarray:
    counts = np.bincount(batch.labels, batch.weights, len(schema.classes)) + 0.5
    return np.log(counts / counts.sum())


def _prior_start(schema: Schema, batch: Batch) -> Start:
    logs = log_prior(schema, batch)
    return Start((), np.zeros(2), logs, {}, np.tile(to_scores(logs), (len(batch), 1)))


def _weigh_pools(pools: np.ndarray, offsets: np.ndarray, batch: Batch) -> np.ndarray:
    """The most probable non-negative weights of `pools` (3, n_rows, width), which are added to `offsets`."""
    total = batch.weights.sum()

    def objective(weights: np.ndarray) -> tuple[float, np.ndarray]:
        scores, excess = offsets + np.tensordot(weights, pools, axes=1), weights - _USUAL_WEIGHTS
        residuals = derivatives(scores, batch.labels, batch.weights)[:, : scores.shape[1]]
        loss = log_loss(scores, batch.labels, batch.weights) + _PRECISION * (excess @ excess) / 2
        return loss / total, (_PRECISION * excess - np.tensordot(pools, residuals, axes=2)) / total

    return minimize(objective, _USUAL_WEIGHTS, jac=True, bounds=[(0, None)] * len(pools)).x
