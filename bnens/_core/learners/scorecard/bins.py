"""A scorecard's bins, and how they are chosen: lenders call this coarse classing.

A *bin* is a set of a column's states that share their points: a range of numbers, some levels, a special code, or the
missing value. A special code is a state between two cuts, so the range that holds it has a state on each side of it.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import NamedTuple

import numpy as np
import pandas as pd

from bnens._core.data.columns import Column
from bnens._core.data.cuts import NumberRule
from bnens._core.learners.boosting.monotone import is_graded

# The log likelihood that a cut must be worth.
_CUT_PRICE = 0.05
# A feature may matter only in a pair. So it is also cut as if its points rose by this much over its range.
_PAIR_SLOPE = 2.0
# More levels than this are parted only at so many places, evenly spread over the rows.
_MOST_EDGES = 256
# A curvature that holds the points of a bin at zero.
_FIRM = 1e9


@dataclass(frozen=True, eq=False)
class Bins:
    """The bins of one column. The *ordinary* ones come first, and then one for each special code and for "missing".

    Attributes
    ----------
    of_state : (n_states,), the bin of each state
    n_ordinary : the number of those that hold ranges or levels
    is_ordered : whether only neighbors may be joined, as of a number or under a monotone constraint
    neutral : a bin of rare levels that say so little that they get the points of an unknown value, if there is one
    """

    column: Column
    of_state: np.ndarray
    n_ordinary: int
    is_ordered: bool
    neutral: int | None = None

    @classmethod
    def finest(cls, column: Column, counts: np.ndarray, rule: NumberRule | None, *, is_monotone: bool) -> "Bins":
        """A bin for each state, which have `counts` rows. `rule` is the user's own for the column."""
        special = np.array(column.special_states, dtype=np.intp)
        ordinary = np.setdiff1d(np.arange(column.n_states - column.missing_level), special)
        starts_bin = np.ones(len(ordinary), dtype=bool)
        for code, state in zip(column.special, special, strict=True):
            above = np.searchsorted(ordinary, state)
            if rule is not None and rule.strategy == "given":
                starts_bin[above] = code in rule.cuts
            else:  # the range goes on past a code, unless there are rows to tell the two sides apart
                starts_bin[above] = counts[ordinary[above - 1 : above + 1]].all()
        of_state, n_ordinary = np.empty(column.n_states, dtype=np.intp), int(starts_bin.sum())
        of_state[ordinary] = np.cumsum(starts_bin) - 1
        others = np.setdiff1d(np.arange(column.n_states), ordinary)
        of_state[others] = n_ordinary + np.arange(len(others))
        return cls(column, of_state, n_ordinary, column.kind == "binned" or is_monotone)

    @cached_property
    def size(self) -> int:
        return int(self.of_state.max()) + 1

    @property
    def n_linked(self) -> int:
        """How many of the first bins lean on their neighbors."""
        return self.n_ordinary if self.column.kind == "binned" or is_graded(self.column) else 0

    @property
    def first_states(self) -> np.ndarray:
        """(size,): a state of each bin."""
        return np.unique(self.of_state, return_index=True)[1]

    def joined(self, groups: np.ndarray) -> "Bins":
        """With each ordinary bin in the new bin that `groups` (n_ordinary,) gives it."""
        n_ordinary = int(groups.max()) + 1
        new = np.append(groups, n_ordinary + np.arange(self.size - self.n_ordinary))
        return replace(self, of_state=new[self.of_state], n_ordinary=n_ordinary)

    def compact(self) -> tuple["Bins", np.ndarray]:
        """The same bins of a column without the cuts inside them, and the first old state of each of its states."""
        if self.column.kind != "binned":
            return self, np.arange(self.column.n_states)
        starts = np.append(True, np.diff(self.of_state) != 0)
        column = replace(self.column, cuts=tuple(compress(self.column.cuts, starts[1:])))
        return replace(self, column=column, of_state=self.of_state[starts]), np.flatnonzero(starts)


class Curve(NamedTuple):
    """A fit to fine bins: their `points` and the `curvatures` of the loss (size, width), and their `rows` (size,)."""

    points: np.ndarray
    curvatures: np.ndarray
    rows: np.ndarray


class Limits(NamedTuple):
    """A number has at most `max_bins`. A bin of fewer than `least_rows` must be worth `small_price` in likelihood."""

    max_bins: int
    least_rows: float
    small_price: float


def coarse_bins(fine: Bins, curve: Curve, limits: Limits, *, for_pairs: bool) -> Bins:
    """The few bins that lose least of a curve."""
    points, curvatures, rows = (own[: fine.n_ordinary] for own in curve)
    if fine.column.kind == "binned":
        if for_pairs:
            points = np.column_stack([points, np.linspace(0, _PAIR_SLOPE, len(points))])
            curvatures = np.column_stack([curvatures, curvatures.mean(axis=1)])
        return fine.joined(_runs(Curve(points, curvatures, rows), limits, _CUT_PRICE))
    # Levels with the same points may differ in a pair, so there each cut is welcome.
    limits, price = limits._replace(max_bins=_MOST_EDGES), -_CUT_PRICE if for_pairs else _CUT_PRICE
    if fine.is_ordered:
        return fine.joined(_runs(Curve(points, curvatures, rows), limits, price))
    # A prior that was learned from a few common levels would put a level of one row with the most extreme of them.
    points = np.clip(points, -rows[:, None], rows[:, None])
    if not for_pairs:  # one more level stands for an unknown value, which rare ones can join
        points, curvatures = np.pad(points, [(0, 1), (0, 0)]), np.vstack([curvatures, np.full(points.shape[1], _FIRM)])
        rows = np.append(rows, limits.least_rows)
    # In the order of their points, or with several classes of the first principal component of those.
    direction = np.linalg.svd(points * np.sqrt(rows)[:, None], full_matrices=False).Vh[0]
    order = np.argsort(points @ (direction * np.sign(direction[-1] or 1)), kind="stable")
    groups = np.empty(len(order), dtype=np.intp)
    groups[order] = _runs(Curve(points[order], curvatures[order], rows[order]), limits, price)
    of_level, used = pd.factorize(groups[: fine.n_ordinary], sort=not fine.column.is_ordered)
    coarse, with_unknown = fine.joined(of_level), groups[:-1] == groups[-1]
    if not for_pairs and with_unknown.any() and rows[:-1][with_unknown].sum() < limits.least_rows:
        return replace(coarse, neutral=used.tolist().index(groups[-1]))
    return coarse


def _runs(curve: Curve, limits: Limits, cut_price: float) -> np.ndarray:
    """(size,): the run that each bin is in, in the cheapest partition into runs of neighbors."""
    before = np.append(0, np.cumsum(curve.rows))
    edges = np.arange(len(before))
    if len(curve.rows) > _MOST_EDGES:
        edges = np.union1d(np.searchsorted(before, np.linspace(0, before[-1], _MOST_EDGES)[:-1]), edges[-1:])
    is_small = before[edges] - before[edges, None] < limits.least_rows * (1 - 1e-9)
    costs = _merging_losses(curve, edges) + cut_price + np.where(is_small, limits.small_price, 0)
    return np.searchsorted(edges[best_starts(costs, limits.max_bins)], np.arange(len(curve.rows)), side="right")


def best_starts(costs: np.ndarray, max_bins: int) -> list[int]:
    """Where each run of bins but the first starts, in the cheapest partition into at most `max_bins` runs.

    `costs[first, stop]` is the cost of a run. After pass r of the loop, `cheapest[stop]` is the least cost of the bins
    before `stop` in r runs, and `previous` says where the last of those runs starts.
    """
    n_bins = len(costs) - 1
    cheapest = np.append(0.0, np.full(n_bins, np.inf))
    totals, previous = [], []
    for _ in range(min(max_bins, n_bins)):
        extended = cheapest[:, None] + costs
        cheapest = extended.min(axis=0)
        previous.append(extended.argmin(axis=0))
        totals.append(cheapest[-1])
    starts, stop = [], n_bins
    for n_earlier_runs in range(int(np.argmin(totals)), 0, -1):
        stop = int(previous[n_earlier_runs][stop])
        starts.append(stop)
    return starts[::-1]


def _merging_losses(curve: Curve, edges: np.ndarray) -> np.ndarray:
    """(n_edges, n_edges): the log likelihood that is lost if the bins from one edge to another share points.

    To second order that is half the sum of curvature * (points - their weighted mean)^2.
    """
    losses = np.zeros((len(edges),) * 2)
    for values, weights in zip(curve.points.T, curve.curvatures.T, strict=True):
        cumulative = np.pad(np.cumsum([weights, weights * values, weights * values**2], axis=1), [(0, 0), (1, 0)])
        weight, total, squares = cumulative[:, None, edges] - cumulative[:, edges, None]
        losses += (squares - total**2 / np.maximum(weight, 1e-12)) / 2
    losses[np.tril_indices(len(losses))] = np.inf
    return losses
