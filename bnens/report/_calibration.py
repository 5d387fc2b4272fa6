"""Whether stated probabilities come true, as a sentence."""

from dataclasses import dataclass

import numpy as np
from scipy import stats

from bnens.report._rows import LabeledRows
from bnens.report._words import percent

_MOST_BINS = 10
_LEAST_ROWS_IN_BIN = 20
_SIGNIFICANCE_LEVEL = 0.01
# The mean gap that is tolerated: five points, or less where the event is rare.
_TOLERATED_GAP = 0.05
_TOLERATED_SHARE_OF_RATE = 0.25
_LEAST_TOLERATED_GAP = 0.01
_LEAST_EVENTS = 30


@dataclass(frozen=True)
class Calibration:
    """`holds` is None if the rows are too few to tell."""

    holds: bool | None
    sentence: str


def judge_calibration(stated: np.ndarray, came_true: np.ndarray, rows: LabeledRows, event: str) -> Calibration:
    """Compare each row's stated probability with its outcome, in bins of like size.

    Probabilities are off if the mean gap is both large and, by Hosmer and Lemeshow's test, beyond chance. `event`
    completes "20% of the rows were ...".
    """
    n_bins = int(np.clip(rows.effective_size // _LEAST_ROWS_IN_BIN, 2, _MOST_BINS))
    edges = np.quantile(stated, np.linspace(0, 1, n_bins + 1)[1:-1])
    _, bins = np.unique(np.searchsorted(edges, stated), return_inverse=True)
    weights = rows.weights / rows.weights.sum()
    shares = np.bincount(bins, weights)
    expected = np.bincount(bins, weights * stated) / shares
    found = np.bincount(bins, weights * came_true) / shares
    gap = shares @ np.abs(found - expected)
    rate, mean_stated = float(shares @ found), float(shares @ expected)

    sizes = shares * rows.effective_size
    # One is added, so that a single surprise among near certainties is not taken for proof.
    variances = sizes * expected * (1 - expected) + 1
    p_value = stats.chi2.sf(np.sum((sizes * (found - expected)) ** 2 / variances), len(sizes))
    rarer_rate = min(rate, 1 - rate)
    tolerated = np.clip(_TOLERATED_SHARE_OF_RATE * rarer_rate, _LEAST_TOLERATED_GAP, _TOLERATED_GAP)

    if gap > tolerated and p_value < _SIGNIFICANCE_LEVEL:
        if abs(rate - mean_stated) > 0.75 * gap:
            direction = "low" if mean_stated < rate else "high"
            fault = f"They run too {direction}: it expected {percent(mean_stated)} of the rows to be {event}"
            return Calibration(False, f"{fault}, and {percent(rate)} were.")
        worst = np.argmax(np.abs(found - expected))
        example = f"where it said {expected[worst]:.0%}, {found[worst]:.0%} of the rows were {event}"
        return Calibration(False, f"Do not take them at face value: {example}.")
    if gap > tolerated or rows.effective_size * max(rarer_rate, _TOLERATED_GAP) < _LEAST_EVENTS:
        return Calibration(None, "The rows are too few to tell whether they can be taken at face value.")
    distance = f"on average they are {100 * gap:.1f} percentage points from what happened"
    return Calibration(True, f"They can be taken at face value: {distance}.")
