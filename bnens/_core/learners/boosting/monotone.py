"""Making one table's steps monotone in the features that the user constrained."""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import isotonic_regression

from bnens._core.learners.boosting.readings import Readings


def make_monotone(
    readings: Readings, chosen: np.ndarray, sides: Sequence[np.ndarray], steps: np.ndarray, curvatures: np.ndarray
) -> np.ndarray:
    """The nearest steps (n_cells, 1) that never go against a direction, whatever the other features are."""
    steps, weights = steps[:, 0].copy(), curvatures[:, 0]
    constrained = [reading for reading in np.unique(chosen) if readings.directions[reading]]
    all_paths = [_paths(readings, chosen, sides, reading) for reading in constrained]
    for paths in all_paths:
        for cells in paths:
            steps[cells] = isotonic_regression(steps[cells], weights=weights[cells]).x
    # One feature's repair can undo another's. A running maximum along one keeps what holds along the others.
    for paths in all_paths:
        steps[paths] = np.maximum.accumulate(steps[paths], axis=1)
    return steps[:, None]


def _paths(readings: Readings, chosen: np.ndarray, sides: Sequence[np.ndarray], reading: int) -> np.ndarray:
    """For each setting of the other features' splits, a row of the cells along which the steps may not fall."""
    splits = np.flatnonzero(chosen == reading)
    bits_of_bins = np.array([sides[split][: readings.n_ordered[reading]] for split in splits.tolist()]).T @ (
        1 << splits
    )
    along = np.array(list(dict.fromkeys(bits_of_bins.tolist())))[:: readings.directions[reading]]
    cells = np.arange(2 ** len(chosen))
    others = cells[cells & (1 << splits).sum() == 0]
    return others[:, None] + along
