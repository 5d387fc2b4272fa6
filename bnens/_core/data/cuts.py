"""Cut points that turn a numeric column into bins. A value equal to a cut goes to the lower bin."""

import math

import numpy as np

from bnens._basics.kernel import kernel

STRATEGIES = ("mdl", "quantile", "uniform")
# With the forest's quantiles, this keeps a column's codes within a byte.
_MOST_SUPERVISED = 100
# What subtracting fractional weights leaves of an empty class.
_DUST = 1e-10


def learn_cuts(
    strategy: str, n_bins: int, values: np.ndarray, labels: np.ndarray, weights: np.ndarray
) -> tuple[float, ...]:
    """Increasing cuts for `values` (n_rows,), where NaN is missing. Only "mdl" reads the labels.

    The forest's "fine" is the quantile cuts and the MDL ones together, so that a rare class can be cut off too.
    """
    if strategy == "fine":
        supervised = learn_cuts("mdl", n_bins, values, labels, weights)
        thinned = supervised[:: 1 + len(supervised) // _MOST_SUPERVISED]
        return tuple(sorted({*learn_cuts("quantile", n_bins, values, labels, weights), *thinned}))
    usable = ~np.isnan(values)
    if strategy == "mdl":
        usable &= labels >= 0
    rows = np.flatnonzero(usable)
    if not rows.size:
        return ()
    rows = rows[np.argsort(values[rows])]
    ordered = values[rows]
    if ordered[0] == ordered[-1]:
        return ()
    if strategy == "uniform":
        shares = np.arange(1, n_bins) / n_bins
        return tuple(np.unique(ordered[0] * (1 - shares) + ordered[-1] * shares).tolist())
    if strategy == "mdl":
        starts = np.flatnonzero(_mdl_starts(ordered, labels[rows], weights[rows], int(labels.max()) + 1))
    else:
        starts = _quantile_starts(ordered, weights[rows], n_bins)
    below, above = ordered[starts - 1], ordered[starts]
    middle = below / 2 + above / 2
    # Between adjacent floats the middle can round up, and would put the upper value in the lower bin.
    return tuple(np.where(middle < above, middle, below).tolist())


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


@kernel
def _count_log(count: float, whole_logs: np.ndarray) -> float:
    """count * log2(count), which `whole_logs` lists for whole numbers."""
    if count < len(whole_logs) and count == int(count) and count >= 0:
        return whole_logs[int(count)]
    return count * math.log2(count) if count > _DUST else 0.0


@kernel
def _class_entropy(counts: np.ndarray) -> tuple[float, float, int]:
    """The total weight, the class entropy in bits and the number of classes present."""
    total, count_logs, present = 0.0, 0.0, 0
    for count in counts:
        if count > _DUST:
            total += count
            count_logs += count * math.log2(count)
            present += 1
    if present < 2:
        return total, 0.0, present
    return total, math.log2(total) - count_logs / total, present


@kernel
def _best_cut(
    ordered: np.ndarray, labels: np.ndarray, weights: np.ndarray, counts: np.ndarray, whole_logs: np.ndarray
) -> int:
    """The first row past the lowest of the cuts that leave the least entropy, or 0. `counts` is by class."""
    total = counts.sum()
    left, left_total = np.zeros(len(counts)), 0.0
    # Each class's part of the bits that a cut leaves. Moving the cut by a row changes only that row's class.
    terms = np.array([_count_log(count, whole_logs) for count in counts])
    best, least = 0, _count_log(total, whole_logs) - terms.sum()
    for row in range(1, len(ordered)):
        label = labels[row - 1]
        left[label] += weights[row - 1]
        left_total += weights[row - 1]
        terms[label] = _count_log(left[label], whole_logs) + _count_log(counts[label] - left[label], whole_logs)
        if ordered[row] != ordered[row - 1]:
            bits = _count_log(left_total, whole_logs) + _count_log(total - left_total, whole_logs)
            for k in range(len(terms)):
                bits -= terms[k]
            if bits < least - 1e-12 * total:
                best, least = row, bits
    return best


@kernel
def _pays_its_price(counts: np.ndarray, left: np.ndarray) -> bool:
    """Fayyad and Irani's test of a cut that parts the class counts `left` from the rest of `counts`."""
    total, entropy, present = _class_entropy(counts)
    left_total, left_entropy, left_present = _class_entropy(left)
    right_total, right_entropy, right_present = _class_entropy(counts - left)
    gain = entropy - (left_total * left_entropy + right_total * right_entropy) / total
    delta = left_present * left_entropy + right_present * right_entropy - present * entropy
    # log2(3^k - 2), in a form that cannot overflow
    codebook = present * math.log2(3.0) + math.log2(1 - 2 * 3.0**-present)
    return gain > (math.log2(total - 1) + codebook + delta) / total


@kernel
def _mdl_starts(ordered: np.ndarray, labels: np.ndarray, weights: np.ndarray, n_classes: int) -> np.ndarray:
    """Fayyad and Irani's recursive splitting, on rows sorted by value. Flags the first row of each new bin."""
    starts = np.zeros(len(ordered), dtype=np.bool_)
    whole_logs = np.zeros(len(ordered) + 1)
    for count in range(2, len(whole_logs)):
        whole_logs[count] = count * math.log2(count)
    pending = [(0, len(ordered), np.bincount(labels, weights, n_classes))]
    while pending:
        first, stop, counts = pending.pop()
        total, _, present = _class_entropy(counts)
        if present < 2 or total <= 1:
            continue
        best = first + _best_cut(ordered[first:stop], labels[first:stop], weights[first:stop], counts, whole_logs)
        if best == first:
            continue
        left = np.bincount(labels[first:best], weights[first:best], n_classes)
        if _pays_its_price(counts, left):
            starts[best] = True
            pending.append((first, best, left))
            pending.append((best, stop, counts - left))
    return starts
