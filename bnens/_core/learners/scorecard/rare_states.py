"""Bounding the points of a level or a blank that few rows have."""

from dataclasses import replace

import numpy as np

from bnens._core.data.encoding import Batch
from bnens._core.data.schema import position_of
from bnens._core.learners.boosting.directions import n_ordered_states
from bnens._core.nodes.leaves import Potentials


def with_rare_states_bounded(member: Potentials, sample: Batch, directions: np.ndarray) -> Potentials:
    """The member in which a level, or a blank, of n rows is within n of the unknown value's log odds.

    A prior that was learned from a few common levels with large effects would let one row make the model sure.
    """
    intercept, tables = member.intercept, list(member.tables)
    for index, table in enumerate(tables):
        if table.unknown is None:
            continue
        position = position_of(member.schema, table.features[0])
        column = member.schema.columns[position]
        n_rows = np.bincount(sample.encoded.codes[position], sample.weights, column.n_states)
        contrasts = table.logs - table.unknown[:, None]
        kept = np.minimum(1, n_rows / np.maximum(np.ptp(contrasts, axis=0), 1e-12))
        if column.kind == "binned" or directions[position]:
            kept[: n_ordered_states(column)] = 1  # these lean on their neighbors, and must keep their order
        if (kept < 1).any():
            logs = table.unknown[:, None] + kept * contrasts
            mean = np.average(logs, axis=1, weights=table.weights)
            tables[index] = replace(table, logs=logs - mean[:, None], unknown=table.unknown - mean)
            intercept = intercept + mean
    return replace(member, intercept=intercept, tables=tuple(tables))
