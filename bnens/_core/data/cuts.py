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
    return tuple(np.where(middle < above, middle, below).tolist())


def _quantile_starts(ordered: np.ndarray, weights: np.ndarray, n_bins: int) -> np.ndarray:
    """The first rows of bins of nearly equal weight. Equal values are never parted."""
    starts = np.flatnonzero(ordered[1:] > ordered[:-1]) + 1
    if len(starts) < n_bins:
        return starts
    cumulative = np.cumsum(weights)
    reached = cumulative[starts - 1]
    wanted = cumulative[-1] * np.arange(1, n_bins) / n_bins
    return starts[np.unique(np.searchsorted((reached[1:] + reached[:-1]) / 2, wanted))]


@kernel
def _term(count: float, whole_terms: np.ndarray) -> float:
    """count * log2(count), looked up for a whole number."""
    if count < len(whole_terms) and count == int(count) and count >= 0:
        return whole_terms[int(count)]
    return count * math.log2(count) if count > _DUST else 0.0


@kernel
def _bits(counts: np.ndarray) -> tuple[float, float, int]:
    """The total weight, the class entropy in bits and the number of classes present."""
    total, spread, present = 0.0, 0.0, 0
    for count in counts:
        if count > _DUST:
            total += count
            spread += count * math.log2(count)
            present += 1
    return total, (math.log2(total) - spread / total if present > 1 else 0.0), present


@kernel
def _best_cut(
    ordered: np.ndarray, labels: np.ndarray, weights: np.ndarray, counts: np.ndarray, whole_terms: np.ndarray
) -> int:
    """The first row past the lowest of the cuts that leave the least entropy, or 0. `counts` is by class."""
    left, total, left_total = np.zeros(len(counts)), counts.sum(), 0.0
    terms = np.array([_term(count, whole_terms) for count in counts])
    best, least = 0, _term(total, whole_terms) - terms.sum()
    for row in range(1, len(ordered)):
        label = labels[row - 1]
        left[label] += weights[row - 1]
        left_total += weights[row - 1]
        terms[label] = _term(left[label], whole_terms) + _term(counts[label] - left[label], whole_terms)
        if ordered[row] != ordered[row - 1]:
            bits = _term(left_total, whole_terms) + _term(total - left_total, whole_terms)
            for k in range(len(terms)):
                bits -= terms[k]
            if bits < least - 1e-12 * total:
                best, least = row, bits
    return best


@kernel
def _mdl_starts(ordered: np.ndarray, labels: np.ndarray, weights: np.ndarray, n_classes: int) -> np.ndarray:
    """Fayyad and Irani's recursive splitting, on rows sorted by value. Flags the first row of each new bin."""
    starts, whole_terms = np.zeros(len(ordered), dtype=np.bool_), np.zeros(len(ordered) + 1)
    for count in range(2, len(whole_terms)):
        whole_terms[count] = count * math.log2(count)
    pending = [(0, len(ordered), np.bincount(labels, weights, n_classes))]
    while pending:
        first, stop, counts = pending.pop()
        total, entropy, present = _bits(counts)
        if present < 2 or total <= 1:
            continue
        best = first + _best_cut(ordered[first:stop], labels[first:stop], weights[first:stop], counts, whole_terms)
        if best == first:
            continue
        left = np.bincount(labels[first:best], weights[first:best], n_classes)
        left_total, left_entropy, left_present = _bits(left)
        right_total, right_entropy, right_present = _bits(counts - left)
        gain = entropy - (left_total * left_entropy + right_total * right_entropy) / total
        delta = left_present * left_entropy + right_present * right_entropy - present * entropy
        # log2(3^k - 2), in a form that cannot overflow
        codebook = present * math.log2(3.0) + math.log2(1 - 2 * 3.0**-present)
        if gain > (math.log2(total - 1) + codebook + delta) / total:
            starts[best] = True
            pending.append((first, best, left))
            pending.append((best, stop, counts - left))
    return starts
