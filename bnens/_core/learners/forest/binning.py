"""A network's own random cuts of a number, drawn from the fine cuts that all the forest's networks share.

A cut is judged by its *surplus* in Fayyad and Irani's MDL test: the bits that it gains, less the bits that it costs.
For n rows of k classes with the class entropy H, which it parts into a left and a right side::

    gain = n H - n_left H_left - n_right H_right
    cost = log2(n - 1) + log2(3^k - 2) - (k H - k_left H_left - k_right H_right)

The rows may be divided into *strata*, the states of another feature. The surplus is then summed over those.
"""

import math

import numpy as np

from bnens._basics.kernel import inner_kernel, kernel
from bnens._core.data.columns import Column
from bnens._core.data.encoding import Batch
from bnens._core.data.schema import with_cuts

_MOST_CUTS = 16
# Beside the cuts that the class supports, a few fall at random quantiles. They smooth the forest, and let
# numbers interact.
_EXTRA_CUTS = 1.5
_MOST_STRATA = 40


def random_cuts(
    column: Column, codes: np.ndarray, strata: np.ndarray | None, sample: Batch, random: np.random.Generator
) -> Column:
    """The column with a random few of its cuts. `codes` and `strata` (n_rows,) are of the rows of `sample`."""
    if strata is None or strata.max() >= _MOST_STRATA:
        strata = np.zeros_like(codes)
    n_bins = len(column.cuts) + 1
    cumulative = _cumulative_counts(codes, n_bins, strata, sample.labels, sample.weights)
    starts = np.zeros(n_bins, dtype=bool)  # flags each fine bin that starts a coarse one
    _draw_cuts(cumulative, _first_surplus(cumulative), random.random(_MOST_CUTS), starts)
    n_extra = 1 + random.poisson(_EXTRA_CUTS)
    below = cumulative[:, 1:-1].sum(axis=(0, 2))  # the weight below each cut
    starts[1 + np.abs(below - random.uniform(0, cumulative[:, -1].sum(), (n_extra, 1))).argmin(axis=1)] = True
    return with_cuts(column, np.flatnonzero(starts) - 1)


def best_cut_surplus(column: Column, codes: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> float:
    """The surplus of the best single cut. Noise reaches b bits about once in 2^b times."""
    cumulative = _cumulative_counts(codes, len(column.cuts) + 1, np.zeros_like(codes), labels, weights)
    return float(_first_surplus(cumulative).max())


def _cumulative_counts(
    codes: np.ndarray, n_bins: int, strata: np.ndarray, labels: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """(n_strata, n_bins + 1, n_classes): the weight below each bin. Missing values are left out."""
    cumulative = np.zeros((int(strata.max()) + 1, n_bins + 1, labels.max() + 1))
    _accumulate(codes, strata, labels, weights, cumulative)
    return cumulative


def _first_surplus(cumulative: np.ndarray) -> np.ndarray:
    """(n_bins,): the surplus of a cut before each bin, while there is no other cut."""
    surplus = np.zeros(cumulative.shape[1] - 1)
    _score_cuts(cumulative, 0, len(surplus), surplus)
    return surplus


@kernel
def _accumulate(
    codes: np.ndarray, strata: np.ndarray, labels: np.ndarray, weights: np.ndarray, cumulative: np.ndarray
) -> None:
    """Count the rows by stratum, bin and class, and then take running sums over the bins."""
    n_bins = cumulative.shape[1] - 1
    for row in range(len(codes)):
        if codes[row] < n_bins:
            cumulative[strata[row], codes[row] + 1, labels[row]] += weights[row]
    for stratum in range(len(cumulative)):
        for edge in range(n_bins):
            for k in range(cumulative.shape[2]):
                cumulative[stratum, edge + 1, k] += cumulative[stratum, edge, k]


@inner_kernel
def _class_entropy(cumulative: np.ndarray, stratum: int, first: int, stop: int) -> tuple[float, float, int]:
    """The weight of some bins, their class entropy in bits, and the number of classes present."""
    total, count_logs, present = 0.0, 0.0, 0
    for k in range(cumulative.shape[2]):
        count = cumulative[stratum, stop, k] - cumulative[stratum, first, k]
        if count > 1e-9:
            total += count
            count_logs += count * math.log2(count)
            present += 1
    if present < 2:
        return total, 0.0, present
    return total, math.log2(total) - count_logs / total, present


@kernel
def _score_cuts(cumulative: np.ndarray, first: int, stop: int, surplus: np.ndarray) -> None:
    """Fill `surplus` for each cut within the bins from `first` to `stop`, which no cut divides yet."""
    for cut in range(first + 1, stop):
        surplus[cut] = 0.0
    for stratum in range(len(cumulative)):
        total, entropy, present = _class_entropy(cumulative, stratum, first, stop)
        if present < 2:
            continue
        # log2(3^k - 2), in a form that cannot overflow
        codebook = present * math.log2(3.0) + math.log2(1 - 2 * 3.0**-present)
        # The part of the cost that is the same for all cuts. The cut's place is paid for once, by all strata together.
        price = math.log2(max(total - 1, 1.0)) / len(cumulative) + codebook - present * entropy
        for cut in range(first + 1, stop):
            left, left_entropy, left_present = _class_entropy(cumulative, stratum, first, cut)
            right, right_entropy, right_present = _class_entropy(cumulative, stratum, cut, stop)
            if left > 0 and right > 0:
                surplus[cut] += total * entropy - price
                surplus[cut] -= (left + left_present) * left_entropy + (right + right_present) * right_entropy


@inner_kernel
def _draw_cut(surplus: np.ndarray, uniform: float) -> int:
    """A cut whose surplus is positive, with a chance in proportion to its square, or 0 if there is none."""
    remaining = 0.0
    for cut in range(len(surplus)):
        if surplus[cut] > 0:
            remaining += uniform * surplus[cut] ** 2
    # Invert the cumulative distribution: walk on until that much of the total is used up.
    chosen = 0
    for cut in range(len(surplus)):
        if surplus[cut] > 0 and remaining >= 0:
            chosen = cut
            remaining -= surplus[cut] ** 2
    return chosen


@kernel
def _draw_cuts(cumulative: np.ndarray, surplus: np.ndarray, uniforms: np.ndarray, starts: np.ndarray) -> None:
    """Draw one cut for each of `uniforms`, while any has a positive surplus, and flag the bins that they start."""
    n_bins = len(starts)
    for draw in range(len(uniforms)):
        chosen = _draw_cut(surplus, uniforms[draw])
        if chosen == 0:
            break
        # The cuts between the neighbors of the new one gain differently now.
        first, stop = chosen - 1, chosen + 1
        while first > 0 and not starts[first]:
            first -= 1
        while stop < n_bins and not starts[stop]:
            stop += 1
        starts[chosen] = True
        surplus[chosen] = 0.0
        _score_cuts(cumulative, first, chosen, surplus)
        _score_cuts(cumulative, chosen, stop, surplus)
