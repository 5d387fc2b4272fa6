"""The plans of a forest, together with honest scores of its own training rows.

Leave-one-out scores choose a member's structure, so on the same rows they flatter it. Here each member is grown on
three fifths of the rows, and scores the others, each without its own counts.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from bnens._basics.hooks import track
from bnens._core.data.encoding import Batch
from bnens._core.data.folds import assign_folds
from bnens._core.data.sampling import sample_keeping_rare_classes
from bnens._core.data.schema import Coarsener, Schema, position_of
from bnens._core.data.threads import map_threads
from bnens._core.learners.forest.growth import Sample, held_out_factors, held_out_prior
from bnens._core.learners.forest.learner import Plan, Planner, sample_size
from bnens._core.learners.forest.units import Units
from bnens._core.nodes.pools import LEAST_PROBABILITY

N_FOLDS, _HELD_FOLDS = 5, 2
# The planner holds this many times the rows of a plain forest's, as each member sees only some of them.
_SAMPLE_FACTOR = 2


class Pools:
    """The two means of a `Blend`, where each member scores only some of the rows."""

    def __init__(self, n_rows: int, n_classes: int) -> None:
        self._total, self._total_log = np.zeros((2, n_rows, n_classes))
        self._n_added = np.zeros((n_rows, 1))

    def add(self, rows: np.ndarray | slice, probabilities: np.ndarray) -> None:
        bounded = np.maximum(probabilities, LEAST_PROBABILITY)
        self._total[rows] += bounded
        self._total_log[rows] += np.log(bounded)
        self._n_added[rows] += 1

    def logs(self) -> np.ndarray:
        """(2, n_rows, n_classes): the log of the mean, and the mean of the logs."""
        return np.stack([np.log(self._total / self._n_added), self._total_log / self._n_added])


class ScoredPlans(NamedTuple):
    """`logs` are the `Pools.logs` of each training row, from the members that were blind to it."""

    plans: list[Plan]
    strengths: np.ndarray
    logs: np.ndarray


def plan_and_score(
    schema: Schema,
    batch: Batch,
    are_frequencies: bool,
    max_parents: int,
    excluded: Sequence[int],
    n_members: int,
    random: np.random.Generator,
    n_jobs: int | None,
) -> ScoredPlans:
    """Grow members on a bounded sample of `batch`, in which a group's rows are neighbors, and score all of it.

    There are at least `N_FOLDS` members, and as many rows or groups, so that every row is scored.
    """
    sampled = sample_keeping_rare_classes(batch.labels, _SAMPLE_FACTOR * sample_size(schema), seed=0)
    planner = Planner(schema, batch.take(sampled), are_frequencies, max_parents, excluded)
    randoms, n_rounds = random.spawn(n_members), math.ceil(n_members / N_FOLDS)
    all_folds = [assign_folds(batch.labels, N_FOLDS, random, groups=batch.groups).folds for _ in range(n_rounds)]

    def grow(member: int) -> tuple[Plan, np.ndarray, np.ndarray]:
        is_held = (all_folds[member // N_FOLDS] + member) % N_FOLDS < _HELD_FOLDS
        held, seen = np.flatnonzero(is_held), np.flatnonzero(~is_held)
        plan = planner.on_rows(np.flatnonzero(~is_held[sampled])).plan(randoms[member])
        held_first = batch.take(np.concatenate([held, seen]))
        return plan, held, _held_out_probabilities(schema, plan, planner, held_first, len(held))

    plans, pools = [], Pools(len(batch), len(schema.classes))
    for plan, held, probabilities in track(map_threads(grow, range(n_members), n_jobs), "Growing networks", n_members):
        plans.append(plan)
        pools.add(held, probabilities)
    return ScoredPlans(plans, planner.strengths, pools.logs())


def _held_out_probabilities(schema: Schema, plan: Plan, planner: Planner, batch: Batch, n_scored: int) -> np.ndarray:
    """The member's posterior (n_scored, n_classes) of the first rows, each left out of tables that count all."""
    structure, n_classes = plan.structure, len(schema.classes)
    codes = Coarsener(schema, plan.schema, structure.features)(batch.encoded).codes
    sizes = np.array([column.n_states for column in plan.schema.columns])
    units = Units.of(batch, planner.are_frequencies)
    logs = np.log(held_out_prior(units, n_classes, n_scored))
    for name in structure.features:
        if name not in structure.classless:
            family = np.array([position_of(schema, other) for other in (name, *structure.parents[name])])
            sample = Sample(codes[family].astype(np.uint32), sizes[family], units)
            scratch = np.zeros(int(np.prod(sizes[family] + 1)) * n_classes)
            factors = np.empty((len(family), n_classes, n_scored))
            held_out_factors(sample, np.arange(len(family)), planner.strengths[family[0]], scratch, factors)
            logs += np.log(factors[-1])
    return softmax(logs, axis=0).T
