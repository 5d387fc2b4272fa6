"""Random states from tables, and the probability of each state of a feature that a row lacks.

That probability comes from scoring a copy of the row in each state, so it is exact for any network that can score rows.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import softmax

from bnens._basics.kernel import kernel
from bnens._basics.limits import MAX_HIDDEN_STATES
from bnens._core.counts.counts import Scope
from bnens._core.data.encoding import Encoded
from bnens._core.data.schema import Schema, feature_cells
from bnens._core.data.threads import split_rows
from bnens._core.families.draws import safe_log
from bnens._core.graphs.elimination import too_many_terms

if TYPE_CHECKING:
    from bnens._core.networks.network import FittedNetwork, JointMixture


# Numbers in one working array.
_WORKING_CELLS = 4_000_000


def pick_states(table: np.ndarray, given: tuple[np.ndarray, ...], random: np.random.Generator) -> np.ndarray:
    """A random state from each of the `given` distributions, which run along the last axis of `table`."""
    rows = np.ravel_multi_index(given, table.shape[:-1])
    cumulative = np.cumsum(table, axis=-1).reshape(-1, table.shape[-1])
    return _invert_cumulative(cumulative, rows.ravel(), random.random(rows.size)).reshape(rows.shape)


@kernel
def _invert_cumulative(cumulative: np.ndarray, rows: np.ndarray, uniform: np.ndarray) -> np.ndarray:
    """For each i, the first state at which cumulative[rows[i]] passes uniform[i], or else the last state."""
    states = np.zeros(len(rows), dtype=np.int32)
    for i in range(len(rows)):
        while states[i] < cumulative.shape[1] - 1 and cumulative[rows[i], states[i]] <= uniform[i]:
            states[i] += 1
    return states


def in_every_state(schema: Schema, rows: Encoded, names: Sequence[str]) -> Encoded:
    """Each row once for each joint state of some discrete features. The copies of a row are adjacent."""
    sizes = [schema[name].n_states for name in names]
    n_states = math.prod(sizes)
    copies = rows.take(np.repeat(np.arange(len(rows)), n_states))
    for name, states in zip(names, np.indices(sizes), strict=True):
        feature_cells(schema, copies, name)[:] = np.tile(states.ravel(), len(rows))
    return copies


def runs_of(schema: Schema, n_rows: int, names: Sequence[str], width: int = 1) -> list[slice]:
    """Runs of rows that are short enough for `in_every_state`, with `width` more numbers for each copy."""
    n_states = math.prod(schema[name].n_states for name in names)
    if n_states > MAX_HIDDEN_STATES:
        raise too_many_terms(names, MAX_HIDDEN_STATES)
    cells_of_a_row = n_states * (len(schema.columns) + len(schema.classes) + width)
    return list(split_rows(slice(0, n_rows), max(1, _WORKING_CELLS // cells_of_a_row))) if n_rows else []


def state_log_joints(
    schema: Schema, log_joint: Callable[[Encoded], np.ndarray], rows: Encoded, name: str
) -> np.ndarray:
    """The log joint of the rows with a discrete feature in each of its states: (n_rows, n_states, n_classes)."""
    return log_joint(in_every_state(schema, rows, [name])).reshape(len(rows), schema[name].n_states, -1)


def log_joints_by_state(joint: JointMixture, row: Encoded, names: Sequence[str]) -> list[np.ndarray]:
    """For each of these discrete features, log p(its state, the row's values, class): (n_states, n_classes)."""
    sizes = [joint.schema[name].n_states for name in names]
    ends = np.cumsum(sizes)
    rows = row.take(np.zeros(ends[-1], dtype=np.intp))
    for name, size, end in zip(names, sizes, ends, strict=True):
        feature_cells(joint.schema, rows, name)[end - size : end] = np.arange(size)
    return np.split(joint.log_joint(rows), ends[:-1])


def sum_out_class(log_joint: np.ndarray) -> np.ndarray:
    """The log of each row's sum, from logs (n_rows, n_classes). It is several times as fast as SciPy's logsumexp."""
    by_class = np.ascontiguousarray(log_joint.T)
    largest = by_class.max(axis=0)
    largest[np.isneginf(largest)] = 0.0
    return largest + safe_log(np.exp(by_class - largest).sum(axis=0))


def draw_states(
    network: FittedNetwork, rows: Encoded, labels: np.ndarray, names: Scope, random: np.random.Generator
) -> None:
    """Draw the features `names` into `rows` one at a time, each given the class and all that is known so far.

    The rows start out alike. Those that are still alike, with the same class and the same draws, are scored once.
    """
    schema, group = network.schema, labels
    for name in names:
        _, firsts, group = np.unique(group, return_index=True, return_inverse=True)
        states = np.empty(len(rows), dtype=np.int64)
        for run in runs_of(schema, len(firsts), [name]):
            logs = state_log_joints(schema, network.log_joint, rows.take(firsts[run]), name)
            table = softmax(logs[np.arange(len(logs)), :, labels[firsts[run]]], axis=-1)
            own = np.flatnonzero((group >= run.start) & (group < run.stop))
            states[own] = pick_states(table, (group[own] - run.start,), random)
        feature_cells(schema, rows, name)[:] = states
        group = group * schema[name].n_states + states
