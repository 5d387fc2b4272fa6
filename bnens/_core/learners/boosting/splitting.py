"""Choosing a table: a few two-way splits, crossed, that most lower the log loss to second order.

`derivatives` are (n_rows, 2 * width): each row's weighted residuals, and then its curvatures. The width is the number
of classes, or one for two classes. A split's `sides` give 0 or 1 for each code of its feature.
"""

from typing import NamedTuple

import numpy as np

from bnens._basics.kernel import inline_kernel, inner_kernel, kernel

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


class _Room(NamedTuple):
    """The arrays in which splits are tried. A group is a run of a feature's codes that no split parts.

    Attributes
    ----------
    cells : (n_rows,), each row's cell under the splits so far
    totals : the sums of the derivatives in the cells before split d, from line 2 ** d on
    histogram, lines : the sums for each group and cell, flat and as (n_groups * n_cells, 2 * width)
    left : (n_cells, 2 * width), the sums on one side of a split
    groups : (N_CODES,), each code's group
    steps, order, group_sides : (N_CODES,), each group's own step, the groups as they are ranked, and their sides
    sides : (N_CODES,), of the best split by the feature that was tried last
    """

    cells: np.ndarray
    totals: np.ndarray
    histogram: np.ndarray
    lines: np.ndarray
    left: np.ndarray
    groups: np.ndarray
    steps: np.ndarray
    order: np.ndarray
    group_sides: np.ndarray
    sides: np.ndarray


def choose_splits(
    features: Features, rows: np.ndarray, derivatives: np.ndarray, search: Search, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """From these `rows` and their `derivatives`: each split's feature, and its sides (n_splits, N_CODES)."""
    n_features, n_derivatives, most_cells = len(features.codes), derivatives.shape[1], 2 ** (search.depth - 1)
    lines = np.empty((N_CODES * most_cells, n_derivatives), derivatives.dtype)
    room = _Room(
        cells=np.zeros(len(rows), np.uint32),
        totals=np.zeros((2 * most_cells, n_derivatives)),
        histogram=lines.ravel(),
        lines=lines,
        left=np.empty((most_cells, n_derivatives), derivatives.dtype),
        groups=np.empty(N_CODES, np.uint32),
        steps=np.empty(N_CODES),
        order=np.empty(N_CODES, np.int64),
        group_sides=np.empty(N_CODES, np.uint8),
        sides=np.empty(N_CODES, np.uint8),
    )
    n_tried = max(min(n_features, 3), round(search.feature_share * n_features))
    shuffled = np.empty(n_features, np.int64)
    chosen, sides = np.full(search.depth, -1), np.zeros((search.depth, N_CODES), np.uint8)
    n_splits = _fill_splits(features, rows, derivatives, search, seed, n_tried, shuffled, room, chosen, sides)
    return chosen[:n_splits], sides[:n_splits]


@kernel
def _fill_splits(
    features: Features,
    rows: np.ndarray,
    derivatives: np.ndarray,
    search: Search,
    seed: int,
    n_tried: int,
    shuffled: np.ndarray,
    room: _Room,
    chosen: np.ndarray,
    sides: np.ndarray,
) -> int:
    """Fill `chosen` and `sides`, each from the first `n_tried` of the `shuffled` features. Returns their number."""
    np.random.seed(seed)  # noqa: NPY002  Numba's generator belongs to this thread alone
    cells, size = room.cells, 1.0
    for level in range(search.depth):
        totals = room.totals[1 << level : 2 << level]
        _add_to_cells(cells, derivatives, totals)
        unsplit, best, best_size = _score(totals, search.penalty), 1e-9, size
        _shuffle(shuffled)
        for position in range(n_tried):
            feature = shuffled[position]
            is_new = True
            for earlier in range(level):
                is_new &= chosen[earlier] != feature
            new_size = size * _written_states(features, feature) if is_new else size
            if level > 0 and is_new and new_size > search.most_cells:
                continue
            gain = _best_split(features, feature, rows, derivatives, totals, search, room) - unsplit
            if gain > best:
                best, best_size, chosen[level] = gain, new_size, feature
                for code in range(N_CODES):
                    sides[level, code] = room.sides[code]
        if chosen[level] < 0:
            return level
        size = best_size
        codes, side = features.codes[chosen[level]], sides[level]
        for i in range(len(rows)):
            cells[i] += np.uint32(side[codes[rows[i]]]) << level
    return search.depth


@inner_kernel
def _shuffle(order: np.ndarray) -> None:
    """Fill `order` with a random permutation, by Fisher and Yates's method."""
    for position in range(len(order)):
        order[position] = position
    for last in range(len(order) - 1, 0, -1):
        other = np.random.randint(last + 1)  # noqa: NPY002
        order[last], order[other] = order[other], order[last]


@inline_kernel
def _written_states(features: Features, feature: int) -> int:
    """About how many states the feature has in the table's network: all its levels, or the bins of one cut."""
    n_ordered, n_states = features.n_ordered[feature], features.n_states[feature]
    return 2 + n_states - n_ordered if n_ordered else n_states


def cell_totals(cells: np.ndarray, derivatives: np.ndarray, n_cells: int) -> np.ndarray:
    """The sum of the `derivatives` in each cell. `cells` may go on, with rows that are held out."""
    totals = np.zeros((n_cells, derivatives.shape[1]))
    _add_to_cells(cells, derivatives, totals)
    return totals


@kernel
def _add_to_cells(cells: np.ndarray, derivatives: np.ndarray, totals: np.ndarray) -> None:
    for i in range(len(derivatives)):
        for j in range(derivatives.shape[1]):
            totals[cells[i], j] += derivatives[i, j]


@inner_kernel
def _score(totals: np.ndarray, penalty: float) -> float:
    """Twice the loss that a Newton step in each cell removes."""
    width, score = totals.shape[1] // 2, 0.0
    for cell in range(len(totals)):
        for k in range(width):
            score += totals[cell, k] ** 2 / (totals[cell, width + k] + penalty)
    return score


@inner_kernel
def _best_split(
    features: Features,
    feature: int,
    rows: np.ndarray,
    derivatives: np.ndarray,
    totals: np.ndarray,
    search: Search,
    room: _Room,
) -> float:
    """The best score of splitting every cell by one feature. That split is written into `room.sides`."""
    n_ordered, n_states = features.n_ordered[feature], features.n_states[feature]
    n_bins = _group_codes(n_ordered, n_states, search.most_cuts, room.groups)
    n_groups, n_cells = n_bins + n_states - n_ordered, len(totals)
    histogram = room.histogram[: n_groups * totals.size]
    _fill_histogram(features.codes[feature], room.groups, rows, room.cells, derivatives, totals.size, histogram)

    order, group_sides, best = room.order[:n_groups], room.group_sides, -np.inf
    n_orders = 2 if 0 < n_bins < n_groups else 1  # the missing state may go with the high bins or with the low ones
    for turn in range(n_orders):
        if n_ordered == 0:
            _order_levels(room.lines, n_cells, search.penalty, room.steps[:n_groups], order)
        else:
            for position in range(n_groups):
                order[position] = position - turn if position >= turn else n_groups - 1
        score, n_left = _best_prefix(room.lines, order, totals, search.penalty, features.directions[feature], room.left)
        if turn == 0 or score > best:
            best = score
            for position in range(n_groups):
                group_sides[order[position]] = position >= n_left
    if n_ordered == 0 and n_groups > 2:  # a level that matters only together with the other splits has no rank
        for level in range(n_groups):
            score = _split_score(room.lines[level * n_cells :], totals, search.penalty, 0)
            if score > best:
                best = score
                for group in range(n_groups):
                    group_sides[group] = group != level
    for code in range(N_CODES):
        room.sides[code] = group_sides[room.groups[code]] if code < n_states else 0
    return best


@inner_kernel
def _group_codes(n_ordered: int, n_states: int, most_cuts: int, groups: np.ndarray) -> int:
    """Fill `groups`, joining bins where they have more than `most_cuts`. Returns the number of groups of bins."""
    for code in range(N_CODES):
        groups[code] = code
    if n_ordered <= most_cuts:
        return n_ordered
    step = -(-n_ordered // most_cuts)
    shift = np.random.randint(step)  # noqa: NPY002
    n_bins = (n_ordered - 1 + shift) // step + 1
    for code in range(n_states):
        groups[code] = (code + shift) // step if code < n_ordered else n_bins
    return n_bins


@inner_kernel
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
    for entry in range(len(histogram)):
        histogram[entry] = 0.0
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


@inner_kernel
def _order_levels(lines: np.ndarray, n_cells: int, penalty: float, steps: np.ndarray, order: np.ndarray) -> None:
    """Fill `order` with a category's levels by their own `steps`, for a random class."""
    width = lines.shape[1] // 2
    k = np.random.randint(width)  # noqa: NPY002
    for level in range(len(order)):
        first = level * n_cells
        residual, curvature = lines[first, k], lines[first, width + k]
        for line in range(first + 1, first + n_cells):
            residual += lines[line, k]
            curvature += lines[line, width + k]
        steps[level] = residual / (curvature + penalty)
    ranked = np.argsort(steps)
    for position in range(len(order)):
        order[position] = ranked[position]


@inner_kernel
def _best_prefix(
    lines: np.ndarray, order: np.ndarray, totals: np.ndarray, penalty: float, direction: int, left: np.ndarray
) -> tuple[float, int]:
    """The best score of putting the first groups of `order` on the `left`, and their number."""
    n_cells, n_derivatives = totals.shape
    for cell in range(n_cells):
        for j in range(n_derivatives):
            left[cell, j] = 0.0
    best, n_left = -np.inf, 0
    for position in range(len(order) - 1):
        group = lines[order[position] * n_cells :]
        for cell in range(n_cells):
            for j in range(n_derivatives):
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
