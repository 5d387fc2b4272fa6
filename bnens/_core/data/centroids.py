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
_SAMPLE_ROWS, _TAIL = 4096, 0.01


class CentroidFinder:
    """For the columns of one table, whose rows have these `weights` (n_rows,)."""

    def __init__(self, weights: np.ndarray, *, are_frequencies: bool) -> None:
        self._weights = None if (weights == 1).all() else weights
        self._are_frequencies = are_frequencies
        self._sample = None
        if len(weights) > 4 * _SAMPLE_ROWS:
            self._sample = np.sort(np.random.default_rng(0).choice(len(weights), _SAMPLE_ROWS, replace=False))

    def __call__(self, numbers: np.ndarray, cuts: tuple[float, ...]) -> tuple[Centroid, ...]:
        if self._weights is None:
            values, weights = self._unweighted(numbers)
        else:  # a sample could miss the heaviest rows
            order = np.argsort(numbers)
            order = order[~np.isnan(numbers[order]) & (self._weights[order] > 0)]
            values, weights = numbers[order], self._weights[order].astype(np.float64)
        rows = weights if self._weights is not None and self._are_frequencies else np.ones(len(values))
        groups = np.empty((len(values), 4))
        n_groups = _group(values, weights / weights.sum(), rows, np.array([*cuts, np.inf]), groups)
        return tuple(
            (first, share, True) if first == last else (min(max(total / share, first), last), share, False)
            for total, share, first, last in groups[:n_groups].tolist()
        )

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
def _group(values: np.ndarray, shares: np.ndarray, rows: np.ndarray, tops: np.ndarray, out: np.ndarray) -> int:
    """Write each group's (sum of share * value, share, first value, last value) into `out`. Returns their number.

    `values` are sorted, and `tops` has each bin's upper bound. A *stretch* ends with a bin, and around a point mass.
    Its last rows join the group before them if they are too few for one of their own. A stretch of too few is dropped.
    """
    size, start, n_groups, stretch_start, bin_stop, top = len(values), 0, 0, 0, 0, 0
    below, most, was_mass = 0.0, 0.0, False
    total, share, n_rows, first = 0.0, 0.0, 0.0, 0.0  # of the group that is being filled
    while start <= size:
        # The rows from `start` to `stop` have one value. The last turn has none, and only ends the last stretch.
        stop, own_share, own_rows = start, 0.0, 0.0
        while stop < size and values[stop] == values[start]:
            own_share += shares[stop]
            own_rows += rows[stop]
            stop += 1
        is_mass = own_rows >= _FEWEST_ROWS and own_share >= _POINT_MASS
        ends_stretch = start == bin_stop or is_mass or was_mass
        in_tail = max(_SMALLEST_GROUP, min(0.75 * below, 1 - below))  # from either end, the groups about double
        if ends_stretch or (n_rows >= _FEWEST_ROWS and share >= min(most, in_tail)):
            if n_rows >= _FEWEST_ROWS:
                out[n_groups, 0] = out[n_groups, 1] = 0.0
                out[n_groups, 2] = first
                n_groups += 1
            if n_groups > stretch_start:
                out[n_groups - 1, 0] += total
                out[n_groups - 1, 1] += share
                out[n_groups - 1, 3] = values[start - 1]
            if start == size:
                break
            total, share, n_rows, first = 0.0, 0.0, 0.0, values[start]
            stretch_start = n_groups if ends_stretch else stretch_start
        if start == bin_stop:
            while tops[top] < values[start]:
                top += 1
            most = 0.0
            while bin_stop < size and values[bin_stop] <= tops[top]:
                most += shares[bin_stop]
                bin_stop += 1
            most = min(most / _GROUPS_IN_A_BIN, _LARGEST_GROUP)
        total += own_share * values[start]
        share += own_share
        n_rows += own_rows
        below += own_share
        was_mass, start = is_mass, stop
    return n_groups
