"""Numbers that are far from normal, in a table that also has categories.

A Gaussian variable has a variance for each state of a discrete parent. With a kurtosis of k, chance differences between
those variances are (k - 1) / 2 times what the score allows for, and a state whose rows all tie has no variance at all.
So amounts of money, as they are, would take every category as a parent, each with a gain of hundreds of nats.
"""

from collections.abc import Collection, Sequence

import numpy as np
from scipy.special import ndtri

from bnens._core.data.columns import Column

# A normal variable has 3. At 5, chance joins about one in a hundred pairs of a number and a flag.
_MOST_KURTOSIS = 5.0
# A value of more than this share of the rows is a point mass.
_MOST_TIED = 0.25
# A category can explain heavy tails only if its states have so many rows on average.
_ROWS_OF_A_STATE = 50


def with_tame_numbers(
    columns: Sequence[Column], values: Sequence[np.ndarray], weights: np.ndarray, names: Collection[str]
) -> tuple[list[Column], list[np.ndarray]]:
    """The columns and their encoded values, where each Gaussian one of `names` is near enough to normal.

    One with a point mass is cut into bins, and one with heavy tails is replaced by its normal scores.
    """
    columns, values = list(columns), list(values)
    categories = [(own.n_states, codes) for own, codes in zip(columns, values, strict=True) if own.n_states > 1]
    if not categories:
        return columns, values
    for position, column in enumerate(columns):
        if column.is_discrete or column.name not in names:
            continue
        rows = np.flatnonzero(~np.isnan(values[position]))
        numbers, own = values[position][rows], weights[rows]
        distinct, ranks = np.unique(numbers, return_inverse=True)
        if len(distinct) < 2:
            continue
        shares = np.bincount(ranks, own) / own.sum()
        # Tails that the states of one category account for are those of a mixture of normals, which the score expects.
        groupings = (codes[rows] for size, codes in categories if size * _ROWS_OF_A_STATE <= len(rows))
        if shares.max() > _MOST_TIED and np.count_nonzero(ranks == shares.argmax()) > 1:
            bins = _bins_around_mass(shares)
            columns[position] = Column(column.name, "categorical", tuple(range(bins[-1] + 1)))
            values[position] = np.full(len(weights), bins[-1] + 1, dtype=categories[0][1].dtype)
            values[position][rows] = bins[ranks]
        elif _has_heavy_tails(numbers, own, np.zeros_like(ranks)) and all(
            _has_heavy_tails(numbers, own, groups) for groups in groupings
        ):
            values[position] = values[position].copy()
            values[position][rows] = ndtri(_middles(shares))[ranks]
    return columns, values


def _middles(shares: np.ndarray) -> np.ndarray:
    """For each distinct value in order, the share of the rows below it, and half of its own."""
    return np.clip(np.cumsum(shares) - shares / 2, 1e-12, 1 - 1e-12)


def _bins_around_mass(shares: np.ndarray) -> np.ndarray:
    """The bin of each distinct value. The commonest has its own, and the others are cut at their terciles."""
    mass, others = shares.argmax(), shares.copy()
    others[mass] = 0
    terciles = (3 * _middles(others / others.sum())).astype(int)
    sides = np.sign(np.arange(len(shares)) - mass)
    return np.unique(3 * sides + terciles, return_inverse=True)[1]


def _has_heavy_tails(numbers: np.ndarray, weights: np.ndarray, groups: np.ndarray) -> bool:
    """By the kurtosis of the numbers, each standardized within its group."""
    totals = np.bincount(groups, weights)[groups]
    squares = (numbers - np.bincount(groups, weights * numbers)[groups] / totals) ** 2
    variances = np.bincount(groups, weights * squares)[groups] / totals
    standard = np.divide(squares, variances, out=np.zeros_like(squares), where=variances > 0)
    return bool(np.average(standard**2, weights=weights) > _MOST_KURTOSIS)
