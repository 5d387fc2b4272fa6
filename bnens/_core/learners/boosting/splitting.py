"""Choosing a table: a few two-way splits, crossed, that most lower the log loss to second order.

`derivatives` are (n_rows, 2 * width): each row's weighted residuals, and then its curvatures. The width is the number
of classes, or one for two classes. A split's `sides` give 0 or 1 for each code of its feature.
"""

from typing import NamedTuple

import numpy as np

from bnens._basics.kernel import inline_kernel, kernel

# A split's sides are stored for every value of a byte.
N_CODES = 256


class Features(NamedTuple):
    """The features that a split may use.

    Attributes
    ----------
    codes : (n_features, n_rows) of uint8, each feature contiguous
    n_ordered : the number of bins of a numeric feature, which come first; zero for a categorical one
    n_states : with the missing state, if there is one
    directions : 1 or -1 if the last class's log odds may only rise or fall with the feature, and else 0
    """

    codes: np.ndarray
    n_ordered: np.ndarray
    n_states: np.ndarray
    directions: np.ndarray


class Search(NamedTuple):
    """How one table is sought.

    Attributes
    ----------
    depth : the most splits
    feature_share : the chance that a feature is tried for a split
    penalty : added to each cell's curvature
    most_cuts : a numeric feature is tried at about so many of its cuts, evenly spaced from a random start
    most_cells : the largest product of its features' numbers of states, so that the table can be written out in full
    """

    depth: int
    feature_share: float
    penalty: float
    most_cuts: int
    most_cells: float


@kernel
def choose_splits(
    features: Features, rows: np.ndarray, derivatives: np.ndarray, search: Search, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """From these `rows` and their `derivatives`: each split's feature, and its sides (n_splits, N_CODES)."""
    np.random.seed(seed)  # noqa: NPY002  Numba's generator belongs to this thread alone
    n_features = len(features.codes)
    chosen = np.full(search.depth, -1)
    sides, trial = np.zeros((search.depth, N_CODES), np.uint8), np.zeros(N_CODES, np.uint8)
    cells = np.zeros(len(rows), np.uint32)
    room = np.empty(2 ** (search.depth - 1) * N_CODES * derivatives.shape[1], derivatives.dtype)
    totals = cell_totals(cells, derivatives, 1)
    size = 1.0
    for level in range(search.depth):
        unsplit, best = _score(totals, search.penalty), 1e-9
        order = np.random.permutation(n_features)  # noqa: NPY002
        for feature in order[: max(min(n_features, 3), round(search.feature_share * n_features))]:
            is_new = not (chosen == feature).any()
            if level > 0 and is_new and size * _written_states(features, feature) > search.most_cells:
                continue
            gain = _best_split(features, feature, rows, cells, derivatives, totals, search, room, trial) - unsplit
            if gain > best:
                best, chosen[level] = gain, feature
                sides[level] = trial
        if chosen[level] < 0:
            return chosen[:level], sides[:level]
        if not (chosen[:level] == chosen[level]).any():
            size *= _written_states(features, chosen[level])
        codes, side = features.codes[chosen[level]], sides[level]
        for i in range(len(rows)):
            cells[i] += np.uint32(side[codes[rows[i]]]) << level
        totals = cell_totals(cells, derivatives, 2 ** (level + 1))
    return chosen, sides


@inline_kernel
def _written_states(features: Features, feature: int) -> int:
    """About how many states the feature has in the table's network: all its levels, or the bins of one cut."""
    n_ordered, n_states = features.n_ordered[feature], features.n_states[feature]
    return 2 + n_states - n_ordered if n_ordered else n_states


@kernel
def cell_totals(cells: np.ndarray, derivatives: np.ndarray, n_cells: int) -> np.ndarray:
    """The sum of the `derivatives` in each cell. `cells` may go on, with rows that are held out."""
    totals = np.zeros((n_cells, derivatives.shape[1]))
    for i in range(len(derivatives)):
        for j in range(derivatives.shape[1]):
            totals[cells[i], j] += derivatives[i, j]
    return totals


@kernel
def _score(totals: np.ndarray, penalty: float) -> float:
    """Twice the loss that a Newton step in each cell removes."""
    width, score = totals.shape[1] // 2, 0.0
    for cell in range(len(totals)):
        for k in range(width):
            score += totals[cell, k] ** 2 / (totals[cell, width + k] + penalty)
    return score


@kernel
def _best_split(
    features: Features,
    feature: int,
    rows: np.ndarray,
    cells: np.ndarray,
    derivatives: np.ndarray,
    totals: np.ndarray,
    search: Search,
    room: np.ndarray,
    sides: np.ndarray,
) -> float:
    """The best score of splitting every cell by one feature. That split is written into `sides`."""
    n_ordered, n_states = features.n_ordered[feature], features.n_states[feature]
    groups = np.arange(N_CODES).astype(np.uint32)
    n_bins = n_ordered
    if n_ordered > search.most_cuts:
        step = -(-n_ordered // search.most_cuts)
        shift = np.random.randint(step)  # noqa: NPY002
        n_bins = (n_ordered - 1 + shift) // step + 1
        for code in range(n_states):
            groups[code] = (code + shift) // step if code < n_ordered else n_bins
    n_groups = n_bins + n_states - n_ordered
    histogram = room[: n_groups * totals.size]
    _fill_histogram(features.codes[feature], groups, rows, cells, derivatives, totals.size, histogram)
    by_group = histogram.reshape(n_groups, *totals.shape)

    direction = features.directions[feature]
    order = np.arange(n_groups) if n_ordered else _order_levels(by_group, search.penalty)
    best, n_left = _best_prefix(by_group, order, totals, search.penalty, direction)
    left = order[:n_left]
    if 0 < n_bins < n_groups:  # the missing state may go with the low bins too
        order = np.roll(order, 1)
        score, n_left = _best_prefix(by_group, order, totals, search.penalty, direction)
        if score > best:
            best, left = score, order[:n_left]
    if n_ordered == 0 and n_groups > 2:  # a level that matters only together with the other splits has no rank
        for level in range(n_groups):
            score = _split_score(by_group[level], totals, search.penalty, 0)
            if score > best:
                best, left = score, np.arange(level, level + 1)
    side_of_group = np.ones(n_groups, np.uint8)
    side_of_group[left] = 0
    sides[:] = 0
    for code in range(n_states):
        sides[code] = side_of_group[groups[code]]
    return best


@kernel
def _fill_histogram(
    codes: np.ndarray,
    groups: np.ndarray,
    rows: np.ndarray,
    cells: np.ndarray,
    derivatives: np.ndarray,
    group_size: int,
    histogram: np.ndarray,
) -> None:
    """`histogram` is flat, and laid out as (group, cell, derivative). Unsigned indices skip a check."""
    histogram[:] = 0.0
    n_derivatives, stride = np.uint32(derivatives.shape[1]), np.uint32(group_size)
    if n_derivatives == 2:
        for i in range(len(rows)):
            at = groups[codes[rows[i]]] * stride + cells[i] * np.uint32(2)
            histogram[at] += derivatives[i, 0]
            histogram[at + np.uint32(1)] += derivatives[i, 1]
        return
    for i in range(len(rows)):
        at = groups[codes[rows[i]]] * stride + cells[i] * n_derivatives
        for j in range(n_derivatives):
            histogram[at + j] += derivatives[i, j]


@kernel
def _order_levels(by_level: np.ndarray, penalty: float) -> np.ndarray:
    """A category's levels by their own steps, for a random class."""
    width = by_level.shape[2] // 2
    k = np.random.randint(width)  # noqa: NPY002
    steps = np.empty(len(by_level))
    for level in range(len(by_level)):
        steps[level] = by_level[level, :, k].sum() / (by_level[level, :, width + k].sum() + penalty)
    return np.argsort(steps)


@kernel
def _best_prefix(
    by_group: np.ndarray, order: np.ndarray, totals: np.ndarray, penalty: float, direction: int
) -> tuple[float, int]:
    """The best score of putting the first groups of `order` on the left, and their number."""
    left, best, n_left = np.zeros(totals.shape, by_group.dtype), -np.inf, 0
    for position in range(len(order) - 1):
        group = by_group[order[position]]
        for cell in range(len(totals)):
            for j in range(totals.shape[1]):
                left[cell, j] += group[cell, j]
        score = _split_score(left, totals, penalty, direction)
        if score > best:
            best, n_left = score, position + 1
    return best, n_left


@inline_kernel
def _split_score(left: np.ndarray, totals: np.ndarray, penalty: float, direction: int) -> float:
    """A cell whose two steps would go against the `direction` gains nothing."""
    width, score = totals.shape[1] // 2, 0.0
    for cell in range(len(totals)):
        for k in range(width):
            low, low_curvature = left[cell, k], left[cell, width + k] + penalty
            high, high_curvature = totals[cell, k] - low, totals[cell, width + k] - left[cell, width + k] + penalty
            if direction * (high * low_curvature - low * high_curvature) < 0:
                score += totals[cell, k] ** 2 / (totals[cell, width + k] + penalty)
            else:
                score += (low * low * high_curvature + high * high * low_curvature) / (low_curvature * high_curvature)
    return score
