"""A fitted scorecard's tables as people read them.

*Points* are a table's log potentials as scores: for two classes the log odds of the last, and else one for each class,
centered. That number of scores is the *width*.
"""

from itertools import product

import numpy as np
import pandas as pd

from bnens._basics.labels import Label
from bnens._core.data.columns import Column
from bnens._core.data.encoding import Encoded
from bnens._core.data.schema import position_of, slot_of
from bnens._core.learners.boosting.loss import score_width, to_scores
from bnens._core.nodes.leaves import Potentials, PotentialTable


def scored_classes(leaf: Potentials) -> tuple[Label, ...]:
    """The classes that have points: the last of two, or else all."""
    classes = leaf.schema.classes
    return classes[-score_width(len(classes)) :]


def table_name(table: PotentialTable) -> str:
    return " & ".join(table.features)


def table_points(table: PotentialTable) -> np.ndarray:
    """(n_states + 1, ..., width), where each feature's last slot is for an unobserved value."""
    return to_scores(np.moveaxis(table.with_unobserved_states(), 0, -1))


def bin_labels(column: Column) -> tuple[Label, ...]:
    """The column's states, and last a label for an unobserved value."""
    unknown = "(unknown)"
    while unknown in column.states:
        unknown = f"({unknown})"
    return (*column.states, unknown)


def points_frame(leaf: Potentials) -> pd.DataFrame:
    """A row for each cell of each table, and for each class that has points."""
    classes = scored_classes(leaf)
    records = []
    for table in leaf.tables:
        name = table_name(table)
        cells = product(*(bin_labels(leaf.schema[feature]) for feature in table.features))
        proportions = np.pad(table.weights / table.weights.sum(), (0, 1)).ravel().round(12)
        points_of_cells = table_points(table).reshape(-1, len(classes))
        for cell, proportion, points in zip(cells, proportions, points_of_cells, strict=True):
            second = cell[1] if len(cell) == 2 else None
            records += [(name, cell[0], second, proportion, *entry) for entry in zip(classes, points, strict=True)]
    frame = pd.DataFrame(records, columns=["table", "bin", "second_bin", "share", "class", "points"], dtype=object)
    return frame.astype({"share": float, "points": float})


def row_points(leaf: Potentials, encoded: Encoded) -> np.ndarray:
    """(n_rows, width, n_tables)."""
    of_tables = []
    for table in leaf.tables:
        cells = tuple(encoded.codes[slot_of(leaf.schema, name)] for name in table.features)
        of_tables.append(table_points(table)[cells])
    return np.stack(of_tables, axis=-1)


def importances(leaf: Potentials) -> np.ndarray:
    """(n_features,): each one's fraction of the mean absolute points. A pair's are divided between its two."""
    totals = np.zeros(len(leaf.schema.columns))
    for table in leaf.tables:
        sizes = np.abs(to_scores(np.moveaxis(table.logs, 0, -1))).sum(axis=-1)
        for name in table.features:
            totals[position_of(leaf.schema, name)] += np.average(sizes, weights=table.weights) / len(table.features)
    return totals / totals.sum() if totals.any() else totals
