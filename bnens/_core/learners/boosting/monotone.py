"""Making one table's steps monotone in the features that the user constrained."""

import numpy as np
from scipy.optimize import isotonic_regression

from bnens._core.learners.boosting.splitting import Features


def make_monotone(
    features: Features, chosen: np.ndarray, sides: np.ndarray, steps: np.ndarray, curvatures: np.ndarray
) -> np.ndarray:
    """The nearest steps (n_cells, 1) that never go against a direction, whatever the other features are."""
    steps, weights = steps[:, 0].copy(), curvatures[:, 0]
    constrained = [feature for feature in np.unique(chosen) if features.directions[feature]]
    all_paths = [_paths(features, chosen, sides, feature) for feature in constrained]
    for paths in all_paths:
        for cells in paths:
            steps[cells] = isotonic_regression(steps[cells], weights=weights[cells]).x
    # One feature's repair can undo another's. A running maximum along one keeps what holds along the others.
    for paths in all_paths:
        steps[paths] = np.maximum.accumulate(steps[paths], axis=1)
    return steps[:, None]


def _paths(features: Features, chosen: np.ndarray, sides: np.ndarray, feature: int) -> np.ndarray:
    """For each setting of the other features' splits, a row of the cells along which the steps may not fall."""
    levels = np.flatnonzero(chosen == feature)
    bits_of_bins = (sides[levels, : features.n_ordered[feature]].astype(np.int64) << levels[:, None]).sum(axis=0)
    along = np.array(list(dict.fromkeys(bits_of_bins.tolist())))[:: features.directions[feature]]
    cells = np.arange(2 ** len(chosen))
    others = cells[cells & (1 << levels).sum() == 0]
    return others[:, None] + along
