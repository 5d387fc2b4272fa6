"""Choosing the splits of one boosted table, which is an oblivious tree: each split divides every cell so far in two.

Splits are added greedily. Each is the one with the highest *score*, which is twice the log loss that a Newton step in
every cell would remove::

    score = the sum over cells and classes of G^2 / (H + penalty)

G and H are the sums of the rows' residuals (minus the gradient) and curvatures (the Hessian's diagonal) in the cell.
`derivatives` (n_rows, 2 * width) hold those two side by side, where the width is the number of classes, or one for two
classes. A split's `sides` give 0 or 1 for each state of its column, and split d gives bit d of a cell's index.

The score treats a cell's classes as it treats the cells. So the kernels keep the *sums* of some cells in one flat
array, G, H, G, H, ..., with a pair for each cell and class, and their loops over it are vectorized.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from bnens._basics.kernel import inline_kernel, inner_kernel, kernel, summing_kernel
from bnens._core.data.columns import Column
from bnens._core.data.encoding import Batch
from bnens._core.data.schema import Schema
from bnens._core.data.threads import Crew
from bnens._core.learners.boosting.monotone import n_ordered_states

# A split puts each state wholly on one side, on which a level or the missing state with fewer rows than this would land
# by chance. So splits treat such a *rare* state as unobserved. Its own effect is left to the tables that shrink it.
LEAST_ROWS = 5

# A category is tried while its levels times the cells so far are at most this, or half the rows if that is more.
# Past that, the sums of its levels would cost more time than the rows, and say little.
_LEAST_ENTRIES = 2048
# The rounds of alternating least squares that rank a category's levels.
_N_ITERATIONS = 3
# A column is *sparse* if at most this fraction of the rows, and at most so many, are not in its commonest state.
_SPARSE_FRACTION, _MOST_SPARSE_ROWS = 0.15, 10_000
# A smaller gain is rounding.
_LEAST_GAIN = 1e-9


class Candidates(NamedTuple):
    """What a split may use. A *candidate* is a column, taken in its order or as unordered levels; some are both.

    All arrays but `codes`, `ranks` and the last three have an entry for each candidate.

    Attributes
    ----------
    codes : (n_columns, n_rows), each column contiguous
    columns : the position of its column
    n_ordered : how many of the states, the first ones, it takes in order; zero if it takes them as levels
    n_states : with the missing state, if there is one
    directions : 1 or -1 if the last class's log odds may only rise or fall along it, and else 0
    n_known : how many states are not rare
    ranks, starts : from a candidate's start on, each state's rank among those. A rare state has the rank `n_known`, and
        so has the unobserved value, which comes last
    commonest : (n_columns,), the commonest state of a sparse column, and -1 for any other column
    uncommon_rows, uncommon_starts : from a sparse column's start to the next column's, its rows in other states
    """

    codes: np.ndarray
    columns: np.ndarray
    n_ordered: np.ndarray
    n_states: np.ndarray
    directions: np.ndarray
    n_known: np.ndarray
    ranks: np.ndarray
    starts: np.ndarray
    commonest: np.ndarray
    uncommon_rows: np.ndarray
    uncommon_starts: np.ndarray

    @classmethod
    def of(cls, schema: Schema, batch: Batch, directions: np.ndarray) -> "Candidates":
        """`directions` has one for each column."""
        found, all_ranks = [], []
        for position, column in enumerate(schema.columns):
            counts = np.bincount(batch.encoded.codes[position], batch.weights, column.n_states + 1)[:-1]
            in_order = n_ordered_states(column)
            for n_ordered in [in_order, 0] if in_order and has_levels(column, directions[position]) else [in_order]:
                is_known = (counts >= LEAST_ROWS) | (np.arange(column.n_states) < n_ordered)
                n_known = int(is_known.sum())
                if n_known > 1:
                    found.append((position, n_ordered, column.n_states, directions[position], n_known))
                    all_ranks.append(np.append(np.where(is_known, np.cumsum(is_known) - 1, n_known), n_known))
        columns, orders, sizes, own_directions, known = np.array(found, np.int64).reshape(-1, 5).T.copy()
        ranks = np.concatenate([np.empty(0, np.int64), *all_ranks]).astype(np.uint32)
        starts = np.cumsum(sizes + 1) - (sizes + 1)
        codes = batch.encoded.codes
        return cls(codes, columns, orders, sizes, own_directions, known, ranks, starts, *_find_sparse(codes))

    def is_rare(self, candidate: int) -> np.ndarray:
        """(n_states,): the states that have too few rows."""
        start = self.starts[candidate]
        return self.ranks[start : start + self.n_states[candidate]] == self.n_known[candidate]


def _find_sparse(codes: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The last three fields of `Candidates`."""
    commonest, found = np.full(len(codes), -1), [np.empty(0, np.int64)] * len(codes)
    for position, own in enumerate(codes):
        counts = np.bincount(own, minlength=1)
        if len(own) - counts.max() <= min(_SPARSE_FRACTION * len(own), _MOST_SPARSE_ROWS):
            commonest[position] = counts.argmax()
            found[position] = np.flatnonzero(own != commonest[position])
    starts = np.cumsum([0, *map(len, found)])
    return commonest, np.concatenate([np.empty(0, np.int64), *found]).astype(np.uint32), starts


def has_levels(column: Column, direction: int) -> bool:
    """Whether each state of a column may have an effect of its own: a category, or whole numbers that may be codes."""
    is_nominal = column.kind == "categorical" or bool(column.values)
    return is_nominal and column.n_states > 2 and not direction


class Search(NamedTuple):
    """How one table is sought.

    Attributes
    ----------
    depth : the most splits
    feature_fraction : the fraction of the candidates, drawn at random, that are tried for each split
    penalty : added to each cell's curvature
    most_cuts : ordered states are tried at about so many of their cuts, evenly spaced from a random start
    most_cells : the largest product of the numbers of states of three or more columns, so that the table can be
        written out in full. Any two may be crossed
    """

    depth: int
    feature_fraction: float
    penalty: float
    most_cuts: int
    most_cells: float


class _Workspace(NamedTuple):
    """The arrays in which splits are tried. A *group* is a set of a column's states that stay on one side together.

    Attributes
    ----------
    shuffled : the candidates, in a random order
    places : each of the batch's rows' place among those of the search, or -1. It is empty if no column is sparse
    cells : (n_rows,), each row's cell under the splits so far
    totals : the sums of the cells so far
    histogram : the sums of each group in turn
    left : the sums on one side of a split
    pattern : (4, n_pairs), for `_order_levels`
    groups : each state's group
    loadings, order, group_sides : the value by which each group is ranked, the groups in that order, and their sides
    sides : of the best split of the candidate that was tried last
    """

    shuffled: np.ndarray
    places: np.ndarray
    cells: np.ndarray
    totals: np.ndarray
    histogram: np.ndarray
    left: np.ndarray
    pattern: np.ndarray
    groups: np.ndarray
    loadings: np.ndarray
    order: np.ndarray
    group_sides: np.ndarray
    sides: np.ndarray


class _Trial(NamedTuple):
    """The search for one split, after those of the candidates `chosen`, whose cells have the sums `totals`.

    Each candidate that is `tried` has one of the `seeds`, and gets one of the `gains` and a row of the `sides`.
    """

    chosen: np.ndarray
    totals: np.ndarray
    tried: np.ndarray
    seeds: np.ndarray
    gains: np.ndarray
    sides: np.ndarray


def choose_splits(
    candidates: Candidates, rows: np.ndarray, derivatives: np.ndarray, search: Search, seed: int
) -> tuple[np.ndarray, list[np.ndarray]]:
    """From these `rows` and their `derivatives`: each split's candidate, and its sides (n_states,)."""
    derivatives = _in_pairs(derivatives)
    workspace = _make_workspace(candidates, _places(candidates, rows), derivatives, search)
    chosen, sides = np.full(search.depth, -1), np.zeros((search.depth, len(workspace.sides)), np.uint8)
    n_tried = _count_tried(candidates, search)
    n_splits = _fill_splits(candidates, rows, derivatives, search, seed, n_tried, workspace, chosen, sides)
    return chosen[:n_splits], [sides[split, : candidates.n_states[chosen[split]]].copy() for split in range(n_splits)]


def choose_splits_together(
    candidates: Candidates, rows: np.ndarray, derivatives: np.ndarray, search: Search, seed: int, crew: Crew
) -> tuple[np.ndarray, list[np.ndarray]]:
    """As `choose_splits`, for so many rows that it pays to share each split's candidates among threads.

    Each candidate is tried under a seed of its own, so the result does not depend on which thread tries it.
    """
    derivatives, random = _in_pairs(derivatives), np.random.default_rng(seed)
    n_tried, cells = _count_tried(candidates, search), np.zeros(len(rows), np.uint32)
    n_parts = min(crew.n_threads, n_tried)
    places = _places(candidates, rows)
    workspaces = [
        _make_workspace(candidates, places, derivatives, search)._replace(cells=cells) for _ in range(n_parts)
    ]
    chosen, sides = np.empty(0, np.int64), []
    for depth in range(search.depth):
        totals = cell_totals(cells, derivatives, 2**depth).ravel()
        tried = random.permutation(len(candidates.columns))[:n_tried]
        seeds, gains = random.integers(2**31, size=n_tried), np.zeros(n_tried)
        tried_sides = np.empty((n_tried, len(workspaces[0].sides)), np.uint8)
        trial = _Trial(chosen, totals, tried, seeds, gains, tried_sides)
        try_part = partial(_try_part, candidates, rows, derivatives, search, trial, n_parts)
        crew.run(try_part, range(n_parts), workspaces)
        best = gains.argmax()
        if gains[best] <= _LEAST_GAIN:
            break
        chosen = np.append(chosen, tried[best])
        sides.append(tried_sides[best, : candidates.n_states[tried[best]]].copy())
        _move_rows(candidates.codes[candidates.columns[tried[best]]], rows, tried_sides[best], depth, cells)
    return chosen, sides


def _count_tried(candidates: Candidates, search: Search) -> int:
    return max(min(len(candidates.columns), 3), round(search.feature_fraction * len(candidates.columns)))


def _places(candidates: Candidates, rows: np.ndarray) -> np.ndarray:
    if not len(candidates.uncommon_rows):
        return np.empty(0, np.int32)
    places = np.full(candidates.codes.shape[1], -1, np.int32)
    places[rows] = np.arange(len(rows))
    return places


def _make_workspace(candidates: Candidates, places: np.ndarray, derivatives: np.ndarray, search: Search) -> _Workspace:
    (n_rows, n_derivatives), most_cells = derivatives.shape, 2 ** (search.depth - 1)
    n_codes = int(candidates.n_states.max()) + 1
    n_entries = max(_LEAST_ENTRIES, n_rows // 2, (search.most_cuts + 2) * most_cells, 2 * n_codes)
    return _Workspace(
        shuffled=np.empty(len(candidates.columns), np.int64),
        places=places,
        cells=np.zeros(n_rows, np.uint32),
        totals=np.empty(most_cells * n_derivatives),
        histogram=np.empty(min(n_entries, n_codes * most_cells) * n_derivatives, derivatives.dtype),
        left=np.empty(most_cells * n_derivatives, derivatives.dtype),
        pattern=np.empty((4, most_cells * n_derivatives // 2)),
        groups=np.empty(n_codes, np.uint32),
        loadings=np.empty(n_codes),
        order=np.empty(n_codes, np.int64),
        group_sides=np.empty(n_codes, np.uint8),
        sides=np.empty(n_codes, np.uint8),
    )


def _in_pairs(derivatives: np.ndarray) -> np.ndarray:
    """With each class's residual and curvature side by side."""
    width = derivatives.shape[1] // 2
    if width == 1:
        return derivatives
    pairs = np.empty_like(derivatives)
    pairs[:, 0::2], pairs[:, 1::2] = derivatives[:, :width], derivatives[:, width:]
    return pairs


@kernel
def _fill_splits(
    candidates: Candidates,
    rows: np.ndarray,
    derivatives: np.ndarray,
    search: Search,
    seed: int,
    n_tried: int,
    workspace: _Workspace,
    chosen: np.ndarray,
    sides: np.ndarray,
) -> int:
    """Fill `chosen` and `sides` one split at a time, each the best of `n_tried` candidates. Returns their number."""
    np.random.seed(seed)  # noqa: NPY002  Numba's generator belongs to this thread alone
    cells, shuffled = workspace.cells, workspace.shuffled
    for depth in range(search.depth):
        totals = workspace.totals[: derivatives.shape[1] << depth]
        _fill_totals(cells, derivatives, totals)
        unsplit, best = _score(totals, search.penalty), _LEAST_GAIN
        _shuffle(shuffled)
        for position in range(n_tried):
            candidate = shuffled[position]
            if _is_too_large(candidates, chosen[:depth], candidate, search.most_cells):
                continue
            gain = _best_split(candidates, candidate, rows, derivatives, totals, search, workspace) - unsplit
            if gain > best:
                best, chosen[depth] = gain, candidate
                for code in range(candidates.n_states[candidate] + 1):
                    sides[depth, code] = workspace.sides[code]
        if chosen[depth] < 0:  # no split gains
            return depth
        _move_rows(candidates.codes[candidates.columns[chosen[depth]]], rows, sides[depth], depth, cells)
    return search.depth


@kernel
def _try_part(
    candidates: Candidates,
    rows: np.ndarray,
    derivatives: np.ndarray,
    search: Search,
    trial: _Trial,
    n_parts: int,
    part: int,
    workspace: _Workspace,
) -> None:
    """Fill the trial's gain and sides for the candidates at `part`, `part + n_parts`, and so on."""
    unsplit = _score(trial.totals, search.penalty)
    for position in range(part, len(trial.tried), n_parts):
        candidate = trial.tried[position]
        if _is_too_large(candidates, trial.chosen, candidate, search.most_cells):
            continue
        np.random.seed(trial.seeds[position])  # noqa: NPY002
        gain = _best_split(candidates, candidate, rows, derivatives, trial.totals, search, workspace) - unsplit
        if gain > 0:
            trial.gains[position] = gain
            for code in range(candidates.n_states[candidate] + 1):
                trial.sides[position, code] = workspace.sides[code]


@kernel
def _move_rows(codes: np.ndarray, rows: np.ndarray, sides: np.ndarray, depth: int, cells: np.ndarray) -> None:
    """Add to each row's cell the bit of a new split."""
    for i in range(len(rows)):
        cells[i] += np.uint32(sides[codes[rows[i]]]) << depth


@inline_kernel
def _is_too_large(candidates: Candidates, chosen: np.ndarray, candidate: int, most_cells: float) -> bool:
    """Whether the candidate is a third or later one that takes the table, written out in full, past `most_cells`."""
    size, n_distinct = float(_written_states(candidates, candidate)), 0
    for split in range(len(chosen)):
        if chosen[split] == candidate:
            return False
        is_new = True
        for earlier in range(split):
            is_new &= chosen[earlier] != chosen[split]
        if is_new:
            size, n_distinct = size * _written_states(candidates, chosen[split]), n_distinct + 1
    return n_distinct >= 2 and size > most_cells


@inner_kernel
def _shuffle(order: np.ndarray) -> None:
    """Fill `order` with a random permutation, by Fisher and Yates's method."""
    for position in range(len(order)):
        order[position] = position
    for last in range(len(order) - 1, 0, -1):
        other = np.random.randint(last + 1)  # noqa: NPY002
        order[last], order[other] = order[other], order[last]


@inline_kernel
def _written_states(candidates: Candidates, candidate: int) -> int:
    """About how many states the column has in the table's network: all its levels, or the bins of one cut."""
    n_ordered, n_states = candidates.n_ordered[candidate], candidates.n_states[candidate]
    return 2 + n_states - n_ordered if n_ordered else n_states


def cell_totals(cells: np.ndarray, derivatives: np.ndarray, n_cells: int) -> np.ndarray:
    """The sum of the `derivatives` in each cell. A row whose cell is `n_cells` or more is left out."""
    totals = np.zeros((n_cells, derivatives.shape[1]))
    _add_to_cells(cells, derivatives, totals)
    return totals


@kernel
def _add_to_cells(cells: np.ndarray, derivatives: np.ndarray, totals: np.ndarray) -> None:
    """Add each row's `derivatives` to the `totals` of its cell, if it is in one."""
    for i in range(len(derivatives)):
        cell = cells[i]  # read once, or the loop below is not vectorized
        if cell < len(totals):
            for j in range(derivatives.shape[1]):
                totals[cell, j] += derivatives[i, j]


@inner_kernel
def _fill_totals(cells: np.ndarray, derivatives: np.ndarray, totals: np.ndarray) -> None:
    """Fill the flat `totals` with the sum of the rows' `derivatives` in each cell."""
    for entry in range(len(totals)):
        totals[entry] = 0.0
    n_derivatives = np.uint32(derivatives.shape[1])
    for i in range(len(cells)):
        at = cells[i] * n_derivatives
        for j in range(n_derivatives):
            totals[at + j] += derivatives[i, j]


@summing_kernel
def _score(totals: np.ndarray, penalty: float) -> float:
    """The sum of G^2 / (H + penalty) over the pairs of `totals`."""
    score = 0.0
    for pair in range(len(totals) // 2):
        score += totals[2 * pair] ** 2 / (totals[2 * pair + 1] + penalty)
    return score


@inner_kernel
def _best_split(
    candidates: Candidates,
    candidate: int,
    rows: np.ndarray,
    derivatives: np.ndarray,
    totals: np.ndarray,
    search: Search,
    workspace: _Workspace,
) -> float:
    """The best score of splitting every cell by one candidate. That split is written into `workspace.sides`."""
    n_ordered, histogram = candidates.n_ordered[candidate], workspace.histogram
    n_bins, n_groups = _group_states(candidates, candidate, search.most_cuts, workspace.groups)
    if n_groups * len(totals) > len(histogram):  # too many levels for so many cells
        return -np.inf
    column = candidates.columns[candidate]
    codes, histogram = candidates.codes[column], histogram[: n_groups * len(totals)]
    if candidates.commonest[column] >= 0:
        _fill_sparse_histogram(candidates, column, derivatives, totals, workspace, histogram)
    else:
        _fill_histogram(codes, workspace.groups, rows, workspace.cells, derivatives, len(totals), histogram)

    # Put the groups in an order, and find the best cut of it. Bins have their own order, and levels are ranked.
    order, group_sides, best = workspace.order[:n_groups], workspace.group_sides, -np.inf
    is_unordered, penalty, direction = n_ordered == 0 and n_groups > 2, search.penalty, candidates.directions[candidate]
    n_orders = 2 if 0 < n_bins < n_groups else 1  # the missing state may go with the high bins or with the low ones
    for turn in range(n_orders):
        price = 0.0
        if is_unordered:
            n_free = _order_levels(histogram, totals, penalty, workspace.pattern, workspace.loadings[:n_groups], order)
            # A split pays for the sides that it chose, as in Akaike's criterion, and for the pattern that they fit.
            n_free = max(n_free - 2, 0.0)
            price = n_free + np.sqrt(n_free * (totals.size // 2 - 1))
        else:
            for position in range(n_groups):  # in the second turn the last group, the missing state, comes first
                order[position] = position - turn if position >= turn else n_groups - 1
        score, n_left = _best_prefix(histogram, order, totals, penalty, direction, workspace.left)
        if turn == 0 or score > best:
            best = score - price
            for position in range(n_groups):
                group_sides[order[position]] = position >= n_left
    # Also try each level against all the rest, as one may differ in a way that no other does.
    if is_unordered:
        best_level = -1
        for level in range(candidates.n_known[candidate]):
            score = _split_score(histogram[level * len(totals) :], totals, penalty)
            if score > best:
                best, best_level = score, level
        for group in range(n_groups if best_level >= 0 else 0):
            group_sides[group] = group != best_level
    for code in range(candidates.n_states[candidate] + 1):
        workspace.sides[code] = group_sides[workspace.groups[code]]
    return best


@inner_kernel
def _group_states(candidates: Candidates, candidate: int, most_cuts: int, groups: np.ndarray) -> tuple[int, int]:
    """Fill `groups`, and return the number of groups of ordered states, and of all.

    Neighbors are joined where there are more than `most_cuts`, and the rare states make one group.
    """
    n_ordered, n_states = candidates.n_ordered[candidate], candidates.n_states[candidate]
    n_known = candidates.n_known[candidate]
    if n_ordered == 0:
        n_groups = n_known + (n_known < n_states)
        for code in range(n_states + 1):
            groups[code] = min(candidates.ranks[candidates.starts[candidate] + code], n_groups - 1)
        return 0, n_groups
    step = -(-n_ordered // most_cuts)  # the bins in a group, rounded up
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
    """Add each row's derivatives to the flat `histogram` (group, cell, derivative). Unsigned indices skip a check."""
    for entry in range(len(histogram)):
        histogram[entry] = 0.0
    n_derivatives, stride = np.uint32(derivatives.shape[1]), np.uint32(group_size)
    if n_derivatives == 2:  # two classes, with the inner loop unrolled
        for i in range(len(rows)):
            at = groups[codes[rows[i]]] * stride + cells[i] * np.uint32(2)
            histogram[at] += derivatives[i, 0]
            histogram[at + np.uint32(1)] += derivatives[i, 1]
        return
    for i in range(len(rows)):
        at = groups[codes[rows[i]]] * stride + cells[i] * n_derivatives
        for j in range(n_derivatives):
            histogram[at + j] += derivatives[i, j]


@inline_kernel
def _fill_sparse_histogram(
    candidates: Candidates,
    column: int,
    derivatives: np.ndarray,
    totals: np.ndarray,
    workspace: _Workspace,
    histogram: np.ndarray,
) -> None:
    """As `_fill_histogram`, from only the uncommon rows. The commonest state's group has what is left of `totals`."""
    codes, groups, n_derivatives = candidates.codes[column], workspace.groups, derivatives.shape[1]
    for entry in range(len(histogram)):
        histogram[entry] = 0.0
    for row in candidates.uncommon_rows[candidates.uncommon_starts[column] : candidates.uncommon_starts[column + 1]]:
        place = workspace.places[row]
        if place >= 0:
            at = groups[codes[row]] * len(totals) + workspace.cells[place] * n_derivatives
            for j in range(n_derivatives):
                histogram[at + j] += derivatives[place, j]
    start = groups[candidates.commonest[column]] * len(totals)
    for entry in range(len(totals)):
        rest = totals[entry]
        for at in range(entry, len(histogram), len(totals)):
            rest -= histogram[at]
        # Rounding must not leave a negative curvature, which is the second of each pair.
        histogram[start + entry] += max(rest, 0.0) if entry % 2 else rest


@summing_kernel
def _order_levels(
    histogram: np.ndarray, totals: np.ndarray, penalty: float, work: np.ndarray, loadings: np.ndarray, order: np.ndarray
) -> float:
    """Fill `order` with a category's levels, ranked so that some cut of it is a good split.

    A level's residuals beyond each cell's own Newton step, G - H * step, get a rank-one fit by alternating least
    squares: loading[level] * pattern[cell, class]. Levels are ranked by loading, and so by their effect together with
    the earlier splits, even if they have none alone.

    Returns the effective number of levels, (sum of sqrt(H))^2 / sum of H. The gain that such a ranking finds in noise
    grows with it.
    """
    n_pairs = len(totals) // 2
    pattern, steps, sums, squares = work[0], work[1], work[2], work[3]
    roots, total = 0.0, 1e-12
    for level in range(len(order)):
        own, curvature = histogram[level * len(totals) :], 0.0
        for pair in range(n_pairs):
            curvature += own[2 * pair + 1]
        roots, total = roots + np.sqrt(curvature), total + curvature
    for pair in range(n_pairs):
        pattern[pair] = np.random.random() - 0.5  # noqa: NPY002
        steps[pair] = totals[2 * pair] / (totals[2 * pair + 1] + penalty)
    for _ in range(_N_ITERATIONS if n_pairs > 1 else 1):
        # Scale the pattern, so that the penalty on the loadings keeps its meaning.
        largest = 1e-12
        for pair in range(n_pairs):
            largest = max(largest, abs(pattern[pair]))
        for pair in range(n_pairs):
            pattern[pair] /= largest
            sums[pair] = squares[pair] = 0.0
        # Fit each level's loading to the pattern, and gather the sums that fit the pattern to the loadings.
        spread = 0.0
        for level in range(len(order)):
            own, along, curvature = histogram[level * len(totals) :], 0.0, penalty
            for pair in range(n_pairs):
                along += (own[2 * pair] - own[2 * pair + 1] * steps[pair]) * pattern[pair]
                curvature += own[2 * pair + 1] * pattern[pair] ** 2
            loading = loadings[level] = along / curvature
            spread += loading**2
            for pair in range(n_pairs):
                sums[pair] += (own[2 * pair] - own[2 * pair + 1] * steps[pair]) * loading
                squares[pair] += own[2 * pair + 1] * loading**2
        for pair in range(n_pairs):
            pattern[pair] = sums[pair] / (squares[pair] + penalty * spread / len(order) + 1e-12)
    ranked = np.argsort(loadings)
    for position in range(len(order)):
        order[position] = ranked[position]
    return roots**2 / total


@inner_kernel
def _best_prefix(
    histogram: np.ndarray, order: np.ndarray, totals: np.ndarray, penalty: float, direction: int, left: np.ndarray
) -> tuple[float, int]:
    """The best score of putting the first groups of `order` on the `left`, and their number."""
    for entry in range(len(totals)):
        left[entry] = 0.0
    best, n_left = -np.inf, 0
    for position in range(len(order) - 1):
        group = histogram[order[position] * len(totals) :]
        for entry in range(len(totals)):
            left[entry] += group[entry]
        score = _monotone_score(left, totals, penalty, direction) if direction else _split_score(left, totals, penalty)
        if score > best:
            best, n_left = score, position + 1
    return best, n_left


@summing_kernel
def _split_score(left: np.ndarray, totals: np.ndarray, penalty: float) -> float:
    """The score with each cell split into `left` and the rest. The two sides share one division."""
    score = 0.0
    for pair in range(len(totals) // 2):
        low, low_curvature, high, high_curvature = _both_sides(left, totals, pair, penalty)
        score += (low * low * high_curvature + high * high * low_curvature) / (low_curvature * high_curvature)
    return score


@inline_kernel
def _monotone_score(left: np.ndarray, totals: np.ndarray, penalty: float, direction: int) -> float:
    """As `_split_score`, but a cell whose split goes against the `direction` stays whole."""
    score = 0.0
    for pair in range(len(totals) // 2):
        low, low_curvature, high, high_curvature = _both_sides(left, totals, pair, penalty)
        if direction * (high * low_curvature - low * high_curvature) < 0:
            score += totals[2 * pair] ** 2 / (totals[2 * pair + 1] + penalty)
        else:
            score += (low * low * high_curvature + high * high * low_curvature) / (low_curvature * high_curvature)
    return score


@inline_kernel
def _both_sides(left: np.ndarray, totals: np.ndarray, pair: int, penalty: float) -> tuple[float, float, float, float]:
    """G and H + penalty of one pair, on the `left` and then in the rest."""
    low, curvature = left[2 * pair], left[2 * pair + 1]
    return low, curvature + penalty, totals[2 * pair] - low, totals[2 * pair + 1] - curvature + penalty
