"""Noticing rows that come in groups, such as a person's visits, where no column names the group.

Such rows agree on columns so rich that chance could not have made them, and they share their class. Whether a model
is for new people or for the same ones cannot be told from the table, so this only finds the groups.
"""

from itertools import combinations

import numpy as np
import pandas as pd

from bnens._core.data.columns import as_numbers, holds_numbers
from bnens._core.data.distinct import first_rows, value_codes
from bnens._core.data.sampling import uniform_sample
from bnens._core.data.targets import UNLABELED, LabeledTable

_SCREENED_ROWS, _MOST_COLUMNS = 10_000, 8
# A rich column has the same value in less than this proportion of the pairs of rows.
_RICH = 0.1
_FEWEST_GROUPS = 20
# Columns are the marks of a group if they agree together this many times as often as independent ones would.
_TIMES_CHANCE = 5.0
# How far the agreement of two rows' classes goes from chance, 0, to always, 1.
_SHARED_CLASS, _UNRELATED_CLASS = 0.8, 0.4


def find_hidden_groups(labeled: LabeledTable) -> np.ndarray | None:
    """(n_rows,): an integer for each row's group. None unless most rows are in groups that are not just copies."""
    rows = np.flatnonzero(labeled.labels != UNLABELED)
    if (copies := labeled.screened("auto").copies) is not None:
        rows = rows[first_rows(pd.factorize(copies.ids[rows])[0])]
    sample = labeled.take(rows[uniform_sample(len(rows), _SCREENED_ROWS, seed=0)])
    positions = _marking_columns(sample)
    if not positions:
        return None
    groups = _joined([value_codes(labeled.table.columns[position]) for position in positions])
    sizes = np.bincount(groups[rows])
    sizes = sizes[sizes > 1]
    return groups if len(sizes) >= _FEWEST_GROUPS and 2 * sizes.sum() > len(rows) else None


def _marking_columns(sample: LabeledTable) -> list[int]:
    """Columns whose joint value gives the class away, though it says nothing of the class of the next value."""
    codes, agreements = {}, {}
    for position, column in enumerate(sample.table.columns):
        own = value_codes(column)
        if 0 < (agreement := _agreement(own)) < _RICH:
            codes[position], agreements[position] = own, agreement
    richest = sorted(codes, key=agreements.__getitem__)[:_MOST_COLUMNS]
    for size in (1, 2, 3):
        for positions in combinations(richest, size):
            groups = _joined([codes[position] for position in positions])
            by_chance = np.prod([agreements[position] for position in positions])
            if size > 1 and _agreement(groups) < _TIMES_CHANCE * by_chance:
                continue
            if _class_sharing(groups, sample.labels) >= _SHARED_CLASS and _is_erratic(sample, positions, groups):
                return list(positions)
    return []


def _class_sharing(groups: np.ndarray, labels: np.ndarray) -> float:
    """The `_kappa` of two rows of a group. A group that holds a large part of the table is a common value instead."""
    cells = _joined([groups, labels])
    sizes, same_class = np.bincount(groups)[groups], np.bincount(cells)[cells]
    is_paired = (sizes > 1) & (sizes <= len(groups) / _FEWEST_GROUPS)
    if is_paired.sum() < 2 * _FEWEST_GROUPS:
        return 0.0
    return _kappa(float(np.mean((same_class[is_paired] - 1) / (sizes[is_paired] - 1))), labels[is_paired])


def _is_erratic(sample: LabeledTable, positions: tuple[int, ...], groups: np.ndarray) -> bool:
    """Whether groups that are next to each other in a number differ in class. If not, the number is a good feature."""
    first = first_rows(groups)
    labels, table = sample.labels[first], sample.table
    numeric = [position for position in positions if holds_numbers(table.columns[position][first])]
    for position in numeric:
        ordered = labels[np.argsort(as_numbers(table.names[position], table.columns[position][first]), kind="stable")]
        if _kappa(float(np.mean(ordered[1:] == ordered[:-1])), labels) > _UNRELATED_CLASS:
            return False
    return bool(numeric) or len(positions) > 1


def _joined(codes: list[np.ndarray]) -> np.ndarray:
    joined = np.zeros(len(codes[0]), dtype=np.int64)
    for own in codes:
        joined = pd.factorize(joined * (int(own.max()) + 1) + own)[0]
    return joined


def _agreement(codes: np.ndarray) -> float:
    """The proportion of the pairs of rows that have the same code."""
    counts = np.bincount(codes)
    return float(counts @ (counts - 1)) / max(len(codes) * (len(codes) - 1), 1)


def _kappa(same_class: float, labels: np.ndarray) -> float:
    by_chance = _agreement(labels)
    return (same_class - by_chance) / max(1 - by_chance, 1e-12)
