"""Noticing a class whose rows were copied, as oversampling does. A copy passes for new evidence."""

import warnings
from collections.abc import Sequence

import numpy as np
import pandas as pd

from bnens._basics.labels import factorize
from bnens._core.data.columns import Column, as_numbers
from bnens._core.data.targets import LabeledTable
from bnens.exceptions import FittingWarning

# A class is taken for oversampled if this share of its rows have a copy, while in a class of as many distinct rows at
# most the second share do.
_COPIED_SHARE, _NATURAL_SHARE = 0.8, 0.3
_LEAST_DISTINCT_ROWS = 10
# Of a longer table, one hash in so many is examined. Copies share their hash, so they stay together.
_EXAMINED_ROWS = 100_000
_MOST_COLUMNS = 24
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


def warn_of_copied_class(labeled: LabeledTable, columns: Sequence[Column]) -> None:
    hashes = _row_hashes(labeled, columns)
    step = np.uint64(1 + len(hashes) // _EXAMINED_ROWS)
    examined = (labeled.labels >= 0) & ((hashes >> np.uint64(32)) % step == 0)
    labels = labeled.labels[examined]
    _, first, repeats = np.unique(hashes[examined] + labels.astype(np.uint64), return_index=True, return_counts=True)
    n_classes = len(labeled.classes)
    n_distinct = np.bincount(labels[first], minlength=n_classes)
    n_copied = np.bincount(labels[first], repeats * (repeats > 1), n_classes)
    share = n_copied / np.maximum(np.bincount(labels, minlength=n_classes), 1)
    most_natural = n_distinct[share <= _NATURAL_SHARE].max(initial=0)
    suspects = (share >= _COPIED_SHARE) & (n_distinct >= _LEAST_DISTINCT_ROWS) & (n_distinct <= most_natural)
    if suspects.any():
        suspect = int(suspects.argmax())
        warnings.warn(
            f"{share[suspect]:.0%} of the rows of class {labeled.classes[suspect]!r} are exact copies of one another, "
            "as oversampling makes them. Each copy counts as new evidence, so the model fits their noise. Give each "
            "row once, and weigh the class with sample_weight instead.",
            FittingWarning,
            stacklevel=5,
        )


def _row_hashes(labeled: LabeledTable, columns: Sequence[Column]) -> np.ndarray:
    """From the columns with the most states, which tell rows apart best."""
    hashes = np.zeros(labeled.table.n_rows, dtype=np.uint64)
    n_columns = max(4, min(_MOST_COLUMNS, _MOST_COLUMNS * _EXAMINED_ROWS // len(hashes)))
    richest = sorted(range(len(columns)), key=lambda position: -columns[position].n_states)
    for position in richest[:n_columns]:
        column, values = columns[position], labeled.table.columns[position][:]
        cells = factorize(values)[0] if column.kind == "categorical" else as_numbers(column.name, values)
        hashes = hashes * _MULTIPLIER + pd.util.hash_array(cells)
    return hashes
