"""Few bins that follow a curve which was fitted on many."""

from dataclasses import replace

import numpy as np

from bnens._core.data.columns import Column

# The log likelihood that a cut must be worth.
_CUT_PRICE = 0.05
# A feature may matter only in a pair. So it is also cut as if its points rose by this much over its range.
_PAIR_SLOPE = 2.0


def coarse_column(
    fine: Column, points: np.ndarray, curvatures: np.ndarray, max_bins: int, *, for_pairs: bool
) -> Column:
    """The column with the few cuts that lose least of `points` (n_states, width), whose precisions are `curvatures`."""
    n_bins = len(fine.cuts) + 1
    points, curvatures = points[:n_bins], curvatures[:n_bins]
    if for_pairs:
        points = np.column_stack([points, np.linspace(0, _PAIR_SLOPE, n_bins)])
        curvatures = np.column_stack([curvatures, curvatures.mean(axis=1)])
    starts = best_starts(_merging_losses(points, curvatures) + _CUT_PRICE, max_bins)
    return replace(fine, cuts=tuple(fine.cuts[start - 1] for start in starts))


def best_starts(costs: np.ndarray, max_bins: int) -> list[int]:
    """Where each run but the first starts, in the cheapest partition. `costs[first, stop]` is the cost of a run."""
    n_bins = len(costs) - 1
    cheapest = np.append(0.0, np.full(n_bins, np.inf))
    totals, previous = [], []
    for _ in range(min(max_bins, n_bins)):
        extended = cheapest[:, None] + costs
        cheapest = extended.min(axis=0)
        previous.append(extended.argmin(axis=0))
        totals.append(cheapest[-1])
    starts, stop = [], n_bins
    for n_earlier_runs in range(int(np.argmin(totals)), 0, -1):
        stop = int(previous[n_earlier_runs][stop])
        starts.append(stop)
    return starts[::-1]


def _merging_losses(points: np.ndarray, curvatures: np.ndarray) -> np.ndarray:
    """(n_bins + 1, n_bins + 1): the log likelihood that is lost if the bins from one edge to another share points."""
    losses = np.zeros((len(points) + 1,) * 2)
    for values, weights in zip(points.T, curvatures.T, strict=True):
        cumulative = np.pad(np.cumsum([weights, weights * values, weights * values**2], axis=1), [(0, 0), (1, 0)])
        weight, total, squares = cumulative[:, None, :] - cumulative[:, :, None]
        losses += (squares - total**2 / np.maximum(weight, 1e-12)) / 2
    losses[np.tril_indices(len(losses))] = np.inf
    return losses
