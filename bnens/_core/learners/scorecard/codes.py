"""Whole numbers that may be codes, such as those of stores: they are read as a category, or else as any number."""

from dataclasses import replace

import numpy as np

from bnens._core.data.columns import Column
from bnens._core.data.cuts import learn_cuts
from bnens._core.data.sorting import CutRows

# The z score with which the values must differ beyond chance.
_CLEAR_SPREAD = 4.0
# The effects of a quantity's neighboring values have a correlation above this. Those of codes have none.
_MOST_CORRELATION = 1 / 3
# An amount that is mostly zero is spiky too, but no code holds so many of the rows.
_LARGEST_SHARE = 0.5


def value_positions(column: Column) -> np.ndarray:
    """For each code of a column that has `values`, the position of its value. Any other state has -1."""
    positions = np.full(column.n_states + 1, -1)
    positions[np.searchsorted(column.cuts, column.values)] = np.arange(len(column.values))
    return positions


def as_number(column: Column, codes: np.ndarray, rows: CutRows, n_bins: int) -> Column:
    """The column with the fine cuts of any other number, which are some of its own. `codes` are those of `rows`."""
    values = np.append(column.values, np.nan)[value_positions(column)[codes]]
    edges = np.array(column.cuts)
    nearest = np.searchsorted(edges, learn_cuts("fine", n_bins, values, rows), side="right") - 1
    return replace(column, cuts=tuple(edges[np.unique(nearest)].tolist()), values=())


def as_category(column: Column) -> Column:
    return Column(column.name, "categorical", tuple(map(int, column.values)), missing_level=column.missing_level)


def have_no_order(positions: np.ndarray, weights: np.ndarray, derivatives: np.ndarray) -> bool:
    """Whether the values each have an effect, which says nothing of that of the next.

    `positions` (n_rows,) are of the rows' values, and `derivatives` (n_rows, 2 * width) are the residuals and the
    curvatures of a model without this column. Under noise each value's summed residual, over the root of its summed
    curvature, is a standard normal z. Effects raise the mean of z squared, and smooth ones that of neighbors' products.
    """
    present = np.flatnonzero(positions >= 0)
    totals = np.bincount(positions[present], weights[present])
    if not len(present) or totals.max() > _LARGEST_SHARE * totals.sum():
        return False
    sums = np.column_stack([np.bincount(positions[present], own) for own in derivatives[present].T])[totals > 0]
    residuals, curvatures = np.hsplit(sums, 2)
    residuals = residuals - curvatures * residuals.sum(axis=0) / np.maximum(curvatures.sum(axis=0), 1e-12)
    # The added row keeps a rare class's single row from passing for an effect.
    z, variances = residuals / np.sqrt(curvatures + 1), curvatures / (curvatures + 1)
    excess = (z**2 - variances).sum()
    noise = np.sqrt((2 * variances**2 + variances / (curvatures + 1)).sum())
    return bool(excess > _CLEAR_SPREAD * noise and (z[1:] * z[:-1]).sum() < _MOST_CORRELATION * excess)
