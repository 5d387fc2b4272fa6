"""Random states from tables, copies of rows in every state of some features, and the sum over the classes."""

import math
from collections.abc import Sequence

import numpy as np

from bnens._basics.kernel import kernel
from bnens._basics.limits import MAX_HIDDEN_STATES
from bnens._core.data.encoding import Encoded
from bnens._core.data.schema import Schema, feature_cells
from bnens._core.data.threads import split_rows
from bnens._core.families.draws import safe_log
from bnens._core.graphs.elimination import too_many_terms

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


def sum_out_class(log_joint: np.ndarray) -> np.ndarray:
    """The log of each row's sum, from logs (n_rows, n_classes). It is several times as fast as SciPy's logsumexp."""
    by_class = np.ascontiguousarray(log_joint.T)
    largest = by_class.max(axis=0)
    largest[np.isneginf(largest)] = 0.0
    return largest + safe_log(np.exp(by_class - largest).sum(axis=0))
