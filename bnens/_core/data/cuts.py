"""Cut points that turn a numeric column into bins. A value equal to a cut goes to the lower bin."""

import numpy as np

from bnens._core.data.mdl import mdl_gaps
from bnens._core.data.sorting import CutRows

STRATEGIES = ("mdl", "quantile", "uniform")
# With the forest's quantiles, this keeps a column's codes within a byte.
_MOST_SUPERVISED = 100


def learn_cuts(strategy: str, n_bins: int, values: np.ndarray, rows: CutRows) -> tuple[float, ...]:
    """Increasing cuts for `values` (n_rows,), where NaN is missing. "quantile" and "uniform" ignore the labels.

    "auto" starts from MDL's cuts, to which weak_cuts.py adds once every column has its own.
    The forest's "fine" is the quantile cuts and the MDL ones together, so that a rare class can be cut off too.
    """
    if strategy == "fine":
        supervised = learn_cuts("mdl", n_bins, values, rows)
        thinned = supervised[:: 1 + len(supervised) // _MOST_SUPERVISED]
        return tuple(sorted({*learn_cuts("quantile", n_bins, values, rows), *thinned}))
    if strategy in ("mdl", "auto"):
        below, above = np.reshape(mdl_gaps(values, rows), (-1, 2)).T
        return cuts_between(below, above)
    is_present = ~np.isnan(values)
    values, weights = values[is_present], rows.weights[is_present]
    if not values.size:
        return ()
    if strategy == "uniform":
        return _uniform_cuts(values.min(), values.max(), n_bins)
    if rows.weigh_one:
        ordered = np.sort(values)
    else:
        order = np.argsort(values)
        ordered, weights = values[order], weights[order]
    starts = _quantile_starts(ordered, weights, n_bins)
    return cuts_between(ordered[starts - 1], ordered[starts])


def cuts_between(below: np.ndarray, above: np.ndarray) -> tuple[float, ...]:
    """A cut midway between each value and the next one above it."""
    middle = below / 2 + above / 2
    # Between adjacent floats the middle can round up, and would put the upper value in the lower bin.
    return tuple(np.where(middle < above, middle, below).tolist())


def _uniform_cuts(least: float, greatest: float, n_bins: int) -> tuple[float, ...]:
    if least == greatest:
        return ()
    shares = np.arange(1, n_bins) / n_bins
    return tuple(np.unique(least * (1 - shares) + greatest * shares).tolist())


def _quantile_starts(ordered: np.ndarray, weights: np.ndarray, n_bins: int) -> np.ndarray:
    """The first rows of bins of nearly equal weight. Equal values are never parted."""
    starts = np.flatnonzero(ordered[1:] > ordered[:-1]) + 1
    if len(starts) < n_bins:
        return starts
    cumulative = np.cumsum(weights)
    reached = cumulative[starts - 1]
    wanted = cumulative[-1] * np.arange(1, n_bins) / n_bins
    nearest = np.searchsorted((reached[1:] + reached[:-1]) / 2, wanted)
    return starts[np.unique(nearest)]
