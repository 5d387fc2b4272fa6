"""Choosing a table: a few two-way splits, crossed, that most lower the log loss to second order.

`derivatives` are (n_rows, 2 * width): each row's weighted residuals, and then its curvatures. The width is the number
of classes, or one for two classes. A split's `sides` give 0 or 1 for each state of its column.
"""

from typing import NamedTuple

import numpy as np

from bnens._basics.kernel import inline_kernel, inner_kernel, kernel
from bnens._core.learners.boosting.readings import Readings

# A category is tried while its levels times the cells so far are at most this, or half the rows if that is more.
# Past that, the sums of its levels would cost more time than the rows, and say little.
_LEAST_LINES = 2048
# The steps of power iteration that rank a category's levels.
_N_ITERATIONS = 3


class Search(NamedTuple):
    """How one table is sought.

    Attributes
    ----------
    depth : the most splits
    feature_share : the chance that a reading is tried for a split
    penalty : added to each cell's curvature
    most_cuts : ordered states are tried at about so many of their cuts, evenly spaced from a random start
    most_cells : the largest product of the numbers of states of three or more columns, so that the table can be
        written out in full. Any two may be crossed
    """

    depth: int
    feature_share: float
    penalty: float
    most_cuts: int
    most_cells: float


class _Workspace(NamedTuple):
    """The arrays in which splits are tried. A group is a set of a column's states that no split parts.

    Attributes
    ----------
    cells : (n_rows,), each row's cell under the splits so far
    totals : the sums of the derivatives in the cells before split d, from line 2 ** d on
    histogram, lines : the sums for each group and cell, flat and as (n_groups * n_cells, 2 * width)
    left : (n_cells, 2 * width), the sums on one side of a split
    pattern : (4, n_cells, width), for `_order_levels`
    groups : each state's group
    loadings, order, group_sides : the value by which each group is ranked, the groups in that order, and their sides
    sides : of the best split by the reading that was tried last
    """

    cells: np.ndarray
    totals: np.ndarray
    histogram: np.ndarray
    lines: np.ndarray
    left: np.ndarray
    pattern: np.ndarray
    groups: np.ndarray
    loadings: np.ndarray
    order: np.ndarray
    group_sides: np.ndarray
    sides: np.ndarray


def choose_splits(
    readings: Readings, rows: np.ndarray, derivatives: np.ndarray, search: Search, seed: int
) -> tuple[np.ndarray, list[np.ndarray]]:
    """From these `rows` and their `derivatives`: each split's reading, and its sides (n_states,)."""
    n_readings, n_derivatives, most_cells = len(readings.columns), derivatives.shape[1], 2 ** (search.depth - 1)
    n_codes = int(readings.n_states.max()) + 1
    n_lines = max(_LEAST_LINES, len(rows) // 2, (search.most_cuts + 2) * most_cells, 2 * n_codes)
    lines = np.empty((min(n_lines, n_codes * most_cells), n_derivatives), derivatives.dtype)
    workspace = _Workspace(
        cells=np.zeros(len(rows), np.uint32),
        totals=np.zeros((2 * most_cells, n_derivatives)),
        histogram=lines.ravel(),
        lines=lines,
        left=np.empty((most_cells, n_derivatives), derivatives.dtype),
        pattern=np.empty((4, most_cells, n_derivatives // 2)),
        groups=np.empty(n_codes, np.uint32),
        loadings=np.empty(n_codes),
        order=np.empty(n_codes, np.int64),
        group_sides=np.empty(n_codes, np.uint8),
        sides=np.empty(n_codes, np.uint8),
    )
    n_tried = max(min(n_readings, 3), round(search.feature_share * n_readings))
    shuffled = np.empty(n_readings, np.int64)
    chosen, sides = np.full(search.depth, -1), np.zeros((search.depth, n_codes), np.uint8)
    n_splits = _fill_splits(readings, rows, derivatives, search, seed, n_tried, shuffled, workspace, chosen, sides)
    return chosen[:n_splits], [sides[split, : readings.n_states[chosen[split]]].copy() for split in range(n_splits)]


@kernel
def _fill_splits(
    readings: Readings,
    rows: np.ndarray,
    derivatives: np.ndarray,
    search: Search,
    seed: int,
    n_tried: int,
    shuffled: np.ndarray,
    workspace: _Workspace,
    chosen: np.ndarray,
    sides: np.ndarray,
) -> int:
    """Fill `chosen` and `sides`, each from the first `n_tried` of the `shuffled` readings. Returns their number."""
    np.random.seed(seed)  # noqa: NPY002  Numba's generator belongs to this thread alone
    cells, size, n_distinct = workspace.cells, 1.0, 0
    for depth in range(search.depth):
        totals = workspace.totals[1 << depth : 2 << depth]
        _add_to_cells(cells, derivatives, totals)
        unsplit, best, best_is_new = _score(totals, search.penalty), 1e-9, False
        _shuffle(shuffled)
        for position in range(n_tried):
            reading = shuffled[position]
            is_new = True
            for earlier in range(depth):
                is_new &= chosen[earlier] != reading
            if is_new and n_distinct >= 2 and size * _written_states(readings, reading) > search.most_cells:
                continue
            gain = _best_split(readings, reading, rows, derivatives, totals, search, workspace) - unsplit
            if gain > best:
                best, best_is_new, chosen[depth] = gain, is_new, reading
                for code in range(readings.n_states[reading] + 1):
                    sides[depth, code] = workspace.sides[code]
        if chosen[depth] < 0:
            return depth
        if best_is_new:
            size, n_distinct = size * _written_states(readings, chosen[depth]), n_distinct + 1
        codes, side = readings.codes[readings.columns[chosen[depth]]], sides[depth]
        for i in range(len(rows)):
            cells[i] += np.uint32(side[codes[rows[i]]]) << depth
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
def _written_states(readings: Readings, reading: int) -> int:
    """About how many states the column has in the table's network: all its levels, or the bins of one cut."""
    n_ordered, n_states = readings.n_ordered[reading], readings.n_states[reading]
    return 2 + n_states - n_ordered if n_ordered else n_states


def cell_totals(cells: np.ndarray, derivatives: np.ndarray, n_cells: int) -> np.ndarray:
    """The sum of the `derivatives` in each cell. A row whose cell is `n_cells` or more is left out."""
    totals = np.zeros((n_cells, derivatives.shape[1]))
    _add_to_cells(cells, derivatives, totals)
    return totals


@kernel
def _add_to_cells(cells: np.ndarray, derivatives: np.ndarray, totals: np.ndarray) -> None:
    for i in range(len(derivatives)):
        if cells[i] < len(totals):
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
    readings: Readings,
    reading: int,
    rows: np.ndarray,
    derivatives: np.ndarray,
    totals: np.ndarray,
    search: Search,
    workspace: _Workspace,
) -> float:
    """The best score of splitting every cell by one reading. That split is written into `workspace.sides`."""
    n_ordered, n_cells, lines = readings.n_ordered[reading], len(totals), workspace.lines
    n_bins, n_groups = _group_states(readings, reading, search.most_cuts, workspace.groups)
    if n_groups * n_cells > len(lines):
        return -np.inf
    codes, histogram = readings.codes[readings.columns[reading]], workspace.histogram[: n_groups * totals.size]
    _fill_histogram(codes, workspace.groups, rows, workspace.cells, derivatives, totals.size, histogram)

    order, group_sides, best = workspace.order[:n_groups], workspace.group_sides, -np.inf
    has_levels = n_ordered == 0 and n_groups > 2
    n_orders = 2 if 0 < n_bins < n_groups else 1  # the missing state may go with the high bins or with the low ones
    for turn in range(n_orders):
        price = 0.0
        if has_levels:
            n_free = _order_levels(
                lines, totals, search.penalty, workspace.pattern, workspace.loadings[:n_groups], order
            )
            # A split pays for the sides that it chose, as in Akaike's criterion, and for the pattern that they fit.
            n_free = max(n_free - 2, 0.0)
            price = n_free + np.sqrt(n_free * (totals.size // 2 - 1))
        else:
            for position in range(n_groups):
                order[position] = position - turn if position >= turn else n_groups - 1
        score, n_left = _best_prefix(lines, order, totals, search.penalty, readings.directions[reading], workspace.left)
        if turn == 0 or score > best:
            best = score - price
            for position in range(n_groups):
                group_sides[order[position]] = position >= n_left
    if has_levels:  # one level may differ from the rest in a way that no other does
        best_level = -1
        for level in range(readings.n_known[reading]):
            score = _split_score(lines[level * n_cells :], totals, search.penalty, 0)
            if score > best:
                best, best_level = score, level
        for group in range(n_groups if best_level >= 0 else 0):
            group_sides[group] = group != best_level
    for code in range(readings.n_states[reading] + 1):
        workspace.sides[code] = group_sides[workspace.groups[code]]
    return best


@inner_kernel
def _group_states(readings: Readings, reading: int, most_cuts: int, groups: np.ndarray) -> tuple[int, int]:
    """Fill `groups`, and return the number of groups of ordered states, and of all.

    Neighbors are joined where there are more than `most_cuts`, and the states with too few rows make one group.
    """
    n_ordered, n_states, n_known = readings.n_ordered[reading], readings.n_states[reading], readings.n_known[reading]
    if n_ordered == 0:
        n_groups = n_known + (n_known < n_states)
        for code in range(n_states + 1):
            groups[code] = min(readings.ranks[readings.starts[reading] + code], n_groups - 1)
        return 0, n_groups
    step = -(-n_ordered // most_cuts)
    shift = np.random.randint(step)  # noqa: NPY002
    n_bins = (n_ordered - 1 + shift) // step + 1
    n_groups = n_bins + (n_ordered < n_known)
    for code in range(n_states + 1):
        groups[code] = (code + shift) // step if code < n_ordered else n_groups - 1
    return n_bins, n_groups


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
def _order_levels(
    lines: np.ndarray, totals: np.ndarray, penalty: float, work: np.ndarray, loadings: np.ndarray, order: np.ndarray
) -> float:
    """Fill `order` with a category's levels, ranked so that some cut of it is a good split.

    What a level's residuals hold beyond each cell's own step is fitted as loading[level] * pattern[cell, class], by
    power iteration. So levels are ranked by their effect together with the earlier splits, even if they have none
    alone. Returns the effective number of levels, (sum of sqrt(curvature))^2 / sum of curvature, with which the
    gain that such a ranking finds in noise grows.
    """
    n_cells, width = len(totals), totals.shape[1] // 2
    pattern, steps, sums, squares = work[0], work[1], work[2], work[3]
    roots, total = 0.0, 1e-12
    for level in range(len(order)):
        curvature = 0.0
        for cell in range(n_cells):
            for k in range(width):
                curvature += lines[level * n_cells + cell, width + k]
        roots, total = roots + np.sqrt(curvature), total + curvature
    for cell in range(n_cells):
        for k in range(width):
            pattern[cell, k] = np.random.random() - 0.5  # noqa: NPY002
            steps[cell, k] = totals[cell, k] / (totals[cell, width + k] + penalty)
    for _ in range(_N_ITERATIONS if n_cells * width > 1 else 1):
        largest = 1e-12
        for cell in range(n_cells):
            for k in range(width):
                largest = max(largest, abs(pattern[cell, k]))
        for cell in range(n_cells):
            for k in range(width):
                pattern[cell, k] /= largest
                sums[cell, k] = squares[cell, k] = 0.0
        spread = 0.0
        for level in range(len(order)):
            along, curvature = 0.0, penalty
            for cell in range(n_cells):
                line = lines[level * n_cells + cell]
                for k in range(width):
                    along += (line[k] - line[width + k] * steps[cell, k]) * pattern[cell, k]
                    curvature += line[width + k] * pattern[cell, k] ** 2
            loading = loadings[level] = along / curvature
            spread += loading**2
            for cell in range(n_cells):
                line = lines[level * n_cells + cell]
                for k in range(width):
                    sums[cell, k] += (line[k] - line[width + k] * steps[cell, k]) * loading
                    squares[cell, k] += line[width + k] * loading**2
        for cell in range(n_cells):
            for k in range(width):
                pattern[cell, k] = sums[cell, k] / (squares[cell, k] + penalty * spread / len(order) + 1e-12)
    ranked = np.argsort(loadings)
    for position in range(len(order)):
        order[position] = ranked[position]
    return roots**2 / total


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
