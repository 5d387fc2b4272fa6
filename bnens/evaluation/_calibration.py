"""The calibration error: the mean gap between stated probabilities and how often they come true.

The usual estimate is the mean of |g| over bins of rows, where g is a bin's observed share less its stated one. Noise
alone makes that large: about 0.06 for perfect probabilities on 300 rows. The bias comes from taking the sign of g from
the same noise as its size. With a smooth sign f, Stein's lemma gives it as E[g f(g)] = E[g] E[f] + var(g) E[f'].
So g f(g) - var(g) f'(g) has the mean zero in a calibrated bin, and the true gap in one whose gap is clear.
"""

from collections.abc import Callable

import numpy as np
from scipy import stats

from bnens._basics.labels import most_probable

_LEAST_BINS, _MOST_BINS, _ROWS_IN_BIN = 4, 10, 100
# The smooth sign turns over this many standard errors of the gap.
_SIGN_WIDTH = 0.5
# In a calibrated bin, the corrected gap varies this many times as much as the gap itself.
_SPREAD = 1.2
_LEAST_VARIANCE = 1e-100
# A gap of about one standard error is taken for a third less. The interval's upper margin is so many times the lower.
UPPER_MARGIN = 1.5


def stated_events(probabilities: np.ndarray, labels: np.ndarray, positive: int | None) -> tuple[np.ndarray, np.ndarray]:
    """Each row's probability of the positive class, or else of its most probable one, and whether it has that class."""
    classes = most_probable(probabilities) if positive is None else np.full(len(labels), positive)
    return probabilities[np.arange(len(labels)), classes], labels == classes


def calibration_error(
    stated: np.ndarray,
    came_true: np.ndarray,
    weights: np.ndarray,
    n_observations: float,
    variances: Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray],
) -> tuple[float, np.ndarray]:
    """The estimate, which may be below zero, and the rows' influence values. `variances` is that of `Observations`."""
    bins = _equal_bins(stated, weights, int(np.clip(n_observations // _ROWS_IN_BIN, _LEAST_BINS, _MOST_BINS)))
    residuals = came_true - stated
    gaps = np.bincount(bins, weights * residuals)  # each times the weight of its bin
    # The variance is the one that the probabilities state. The residuals would hide it in a bin with no rare event.
    errors = np.sqrt(np.maximum(variances(stated * (1 - stated), residuals, bins), _LEAST_VARIANCE))
    z = gaps / errors / _SIGN_WIDTH
    corrected = gaps * (2 * stats.norm.cdf(z) - 1) - errors * 2 * stats.norm.pdf(z) / _SIGN_WIDTH
    signed = np.where(gaps < 0, -_SPREAD, _SPREAD)[bins] * residuals
    return float(corrected.sum() / weights.sum()), (signed - np.average(signed, weights=weights)) / weights.sum()


def _equal_bins(stated: np.ndarray, weights: np.ndarray, n_bins: int) -> np.ndarray:
    """(n_rows,): bins of about equal weight, from 0 with none empty. Equal probabilities share a bin."""
    steps = np.unique(stated, return_inverse=True)[1]
    totals = np.bincount(steps, weights)
    middles = (np.cumsum(totals) - totals / 2) / totals.sum()
    return np.unique((middles * n_bins).astype(np.int64), return_inverse=True)[1][steps]
