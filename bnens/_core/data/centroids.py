"""A short summary of where a binned column's numbers lie within their bins, from which simulation draws them.

The sorted numbers fall into groups, and each group is kept as its *centroid*: its mean, its share of the rows, and
whether it is a *point mass*, a single value that many rows have. No group spans two bins. Groups are smaller in the
tails, which can decide the mean. Each has at least three rows, so that the summary shows no single row's value.
"""

import numpy as np

from bnens._basics.kernel import kernel
from bnens._core.data.columns import Centroid

_FEWEST_ROWS = 3
# Shares of the rows: the least for a point mass, the most for a group, and the least at which a group may be closed.
_POINT_MASS, _LARGEST_GROUP, _SMALLEST_GROUP = 0.02, 1 / 16, 1 / 512
_GROUPS_IN_A_BIN = 3
# A longer column is summarized from a sample of this many rows, and from all the rows in each tail of this share.
_SAMPLE_ROWS, _TAIL = 8192, 0.01


class CentroidFinder:
    """For the columns of one table, whose rows have these `weights` (n_rows,)."""

    def __init__(self, weights: np.ndarray, *, are_frequencies: bool) -> None:
        self._weights = None if (weights == 1).all() else weights
        self._are_frequencies = are_frequencies
        self._sample = None
        if len(weights) > 2 * _SAMPLE_ROWS:
            self._sample = np.sort(np.random.default_rng(0).choice(len(weights), _SAMPLE_ROWS, replace=False))

    def __call__(self, numbers: np.ndarray, cuts: tuple[float, ...]) -> tuple[Centroid, ...]:
        if self._weights is None:
            values, weights = self._unweighted(numbers)
        else:  # a sample could miss the heaviest rows
            order = np.argsort(numbers)
            order = order[~np.isnan(numbers[order]) & (self._weights[order] > 0)]
            values, weights = numbers[order], self._weights[order].astype(np.float64)
        groups = np.empty((len(values), 4))
        counts_weights = self._weights is not None and self._are_frequencies
        n_groups = _group(values, weights, counts_weights, np.array([*cuts, np.inf]), groups)
        return tuple((mean, share, n_values == 1) for mean, share, _, n_values in groups[:n_groups].tolist())

    def _unweighted(self, numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Some of the numbers in order, and how many rows each stands for."""
        values = np.sort(numbers if self._sample is None else numbers[self._sample])
        values = values[: np.searchsorted(values, np.nan)]
        if self._sample is None:
            return values, np.ones(len(values))
        if len(values) < _SAMPLE_ROWS // 8:  # so few rows have a number that all can be sorted
            values = np.sort(numbers[~np.isnan(numbers)])
            return values, np.ones(len(values))
        low, high = values[int(_TAIL * len(values))], values[-1 - int(_TAIL * len(values))]
        tails = np.sort(numbers[(numbers < low) | (numbers > high)])
        middle = values[(values >= low) & (values <= high)]
        n_below = np.searchsorted(tails, low)
        weights = np.ones(len(tails) + len(middle))
        weights[n_below : n_below + len(middle)] = len(numbers) / _SAMPLE_ROWS
        return np.concatenate([tails[:n_below], middle, tails[n_below:]]), weights


@kernel
def _group(values: np.ndarray, weights: np.ndarray, counts_weights: bool, tops: np.ndarray, out: np.ndarray) -> int:
    """Write each group's (mean, share, rows, distinct values) into `out`, and return the number of groups.

    `values` are sorted, and `tops` has each bin's upper bound. A *stretch* ends with a bin, and around a point mass.
    Its last rows join the group before them if they are too few for one of their own. A stretch of too few is dropped.
    """
    size, total = len(values), 0.0
    for i in range(size):
        total += weights[i]
    n_groups, stretch_start, bin_stop, top = 0, 0, 0, 0
    below, most, is_full, was_mass, start = 0.0, 0.0, True, False, 0
    while start <= size:
        # The rows from `start` to `stop` have one value. The last turn has none, and only ends the last stretch.
        stop, share, rows = start, 0.0, 0.0
        while stop < size and values[stop] == values[start]:
            share += weights[stop] / total
            rows += weights[stop] if counts_weights else 1.0
            stop += 1
        is_mass = rows >= _FEWEST_ROWS and share >= _POINT_MASS
        if start == bin_stop or is_mass or was_mass:
            last = n_groups - 1
            if n_groups > stretch_start and out[last, 2] < _FEWEST_ROWS:
                n_groups = last
                if last > stretch_start:
                    part = out[last, 1] / (out[last, 1] + out[last - 1, 1])
                    out[last - 1, 0] = (1 - part) * out[last - 1, 0] + part * out[last, 0]
                    for figure in range(1, 4):
                        out[last - 1, figure] += out[last, figure]
            stretch_start, is_full = n_groups, True
        if start == size:
            break
        if start == bin_stop:
            while tops[top] < values[start]:
                top += 1
            most = 0.0
            while bin_stop < size and values[bin_stop] <= tops[top]:
                most += weights[bin_stop] / total / _GROUPS_IN_A_BIN
                bin_stop += 1
        if is_full:
            for figure in range(4):
                out[n_groups, figure] = 0.0
            n_groups += 1
        own = n_groups - 1
        out[own, 1] += share
        out[own, 2] += rows
        out[own, 3] += 1
        part = share / out[own, 1]
        out[own, 0] = (1 - part) * out[own, 0] + part * values[start]
        below += share
        in_tail = max(_SMALLEST_GROUP, min(0.75 * below, 1 - below))  # from either end, the groups about double
        is_full = out[own, 2] >= _FEWEST_ROWS and out[own, 1] >= min(most, in_tail, _LARGEST_GROUP)
        was_mass, start = is_mass, stop
    return n_groups
