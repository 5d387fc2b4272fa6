"""Triples, with bins of their own, that may explain what an ensemble still gets wrong.

A row's *residual* R is its class, as ones and zeros, less the ensemble's held-out probabilities p. To second order,
some features carry this much information about it, in nats over all the rows::

    I(R; features) = sum over their cells and the classes of (sum of R)^2 / (2 * sum of p (1 - p))

A triple grows by the feature c with the most I(R; c | a, b), which is I(R; c) plus the interaction information of c,
the pair (a, b) and R. That misses features which say nothing until all are known, so those are screened apart.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bnens._basics.kernel import kernel
from bnens._core.data.columns import Column
from bnens._core.data.encoding import Batch
from bnens._core.data.schema import Schema, coarse_codes, with_cuts
from bnens._core.learners.forest.binning import random_cuts
from bnens._core.learners.forest.screening import is_unordered

# One step of growing a triple reads at most so many rows, features and classes.
_SCANNED_ROWS, _SCANNED_FEATURES, _SCANNED_CLASSES = 8000, 32, 3
_WATCHED_FEATURES = 128
# It also leaves some features out, so that the proposals differ.
_SCANNED_SHARE = 0.7
# The share of numbers that are cut as in the forest, by the class and not by the residuals.
_CUT_BY_CLASS = 0.3
_MOST_RANDOM_CUTS = 6
# The nats that a feature is credited with, so that one which says nothing alone still starts some triples.
_LEAST_ODDS = 2.0
# A table may have this many cells, or one for every so many rows if that is more.
_LEAST_CELLS, _ROWS_PER_CELL = 64, 4
# Added to a cell's variance, so that a few surprising rows do not pass for information.
_DAMPING = 2.0
# The multiplications that one screening of all pairs, or of all triples, may take.
_SCREENING_STEPS = 1e9
# Noise passes a screening about once in e to this power.
_SCREENING_MARGIN = 2.0


class Binned(NamedTuple):
    """The feature at `position` under some of its cuts. `lookup` turns its fine codes into those of `column`."""

    position: int
    column: Column
    lookup: np.ndarray

    @property
    def size(self) -> int:
        return self.column.n_states + 1


Proposal = tuple[Binned, ...]


class Residuals(NamedTuple):
    """R and p (1 - p), both (n_classes, n_rows) and times the rows' weights."""

    errors: np.ndarray
    variances: np.ndarray


def cells_of(proposal: Proposal, codes: np.ndarray) -> tuple[np.ndarray, int]:
    """Each row's cell in the table of these features, and the number of cells."""
    cells = np.zeros(codes.shape[1], dtype=np.intp)
    for feature in proposal:
        cells *= feature.size
        cells += feature.lookup.take(codes[feature.position])
    return cells, math.prod(feature.size for feature in proposal)


def any_member(schema: Schema) -> Proposal:
    """The first feature, in one bin if it is a number."""
    fine = schema.columns[0]
    column = with_cuts(fine, [])
    return (Binned(0, column, coarse_codes(fine, column) if fine.cuts else np.arange(fine.n_states + 1)),)


@dataclass
class Proposer:
    """Proposes members for the rows of `sample`, whose `schema` has fine bins."""

    schema: Schema
    sample: Batch
    random: np.random.Generator

    def __post_init__(self) -> None:
        self._codes = self.sample.encoded.codes
        self._most_cells = max(_LEAST_CELLS, self.sample.weights.sum() / _ROWS_PER_CELL)
        self._totals = [
            np.bincount(codes, self.sample.weights, column.n_states + 1)
            for codes, column in zip(self._codes, self.schema.columns, strict=True)
        ]
        self.usable = np.flatnonzero([np.count_nonzero(totals[:-1]) > 1 for totals in self._totals])
        self._rough: dict[int, Binned] = {}
        self._alone = np.zeros(len(self._totals))  # I(R; feature)

    def look_at(self, residuals: Residuals) -> None:
        """Take the residuals that the next proposals are for, and draw new rough bins in which to scan the features."""
        self._residuals = residuals
        # The first look is at every feature. In a wide table the later ones are at the more promising.
        seen = self._some_features()[:_WATCHED_FEATURES] if self._rough else self.usable
        for position in seen.tolist():
            self._rough[position] = self._quantile_bins(position, int(self.random.integers(2, 6)))
        self._alone[seen] = self._information((), seen, slice(None))

    def grown(self) -> Proposal:
        """A triple from a random feature, likelier the more it says of the residuals."""
        return self._completed((self._own_bins(self._some_features()[0], ()),))

    def screened(self) -> list[Proposal]:
        """The pair and the triple whose product of halves agrees best with the residuals, if beyond chance."""
        ranked = self.usable[np.argsort(-self._alone[self.usable])]
        label = self._some_classes()[0]
        errors, variances = (part[label].astype(np.float32) for part in self._residuals)
        n_paired, n_tripled = (int((f * _SCREENING_STEPS / len(errors)) ** (1 / k)) for f, k in ((1, 2), (3, 3)))
        ranked = ranked[: max(n_paired, n_tripled)]
        signs = np.array([self._halves(position) for position in ranked])
        # For each way to start, with no feature or with one, the best two of the later features.
        found: dict[int, tuple[float, tuple[int, ...]]] = {}
        for start in [(), *((first,) for first in range(min(n_tripled, len(ranked)) - 2))]:
            low, high = (start[0] + 1, n_tripled) if start else (0, n_paired)
            later = signs[low:high]
            sums = np.abs(np.triu((later * (errors * signs[list(start)].prod(axis=0))) @ later.T, 1))
            best = np.add(np.unravel_index(sums.argmax(), sums.shape), low)
            found[len(start) + 2] = max(found.get(len(start) + 2, (0.0, ())), (float(sums.max()), (*start, *best)))
        proposals = []
        for size, (total, members) in found.items():
            n_tried = math.comb(min(len(ranked), n_paired if size == 2 else n_tripled), size)
            if members and total**2 / (2 * variances.sum()) > math.log(max(n_tried, 1)) + _SCREENING_MARGIN:
                halved = tuple(self._quantile_bins(position, 1, jitter=False) for position in ranked[list(members)])
                proposals.append(self._completed(self._recut(halved)))
        return [proposal for proposal in proposals if self._has_room(proposal)]

    def _completed(self, proposal: Proposal) -> Proposal:
        """With the most informative features added, up to three, while the table has room for any."""
        start = self.random.integers(max(1, len(self.sample) - _SCANNED_ROWS + 1))
        rows = slice(start, start + _SCANNED_ROWS)
        while len(proposal) < 3:
            taken = {feature.position for feature in proposal}
            room = self._most_cells / math.prod(feature.column.n_states for feature in proposal)
            order = self._some_features(power=0.5)[:_WATCHED_FEATURES]
            others = [own for own in order if own not in taken and self._rough[own].column.n_states <= room]
            others = others[: min(_SCANNED_FEATURES, math.ceil(_SCANNED_SHARE * len(others)))]
            if not others:
                break
            best = others[self._information(proposal, np.array(others), rows).argmax()]
            added = self._own_bins(best, proposal)
            proposal = (*proposal, added if added.column.n_states <= room else self._rough[best])
        return proposal

    def _has_room(self, proposal: Proposal) -> bool:
        return math.prod(feature.column.n_states for feature in proposal) <= self._most_cells

    def _information(self, given: Proposal, positions: np.ndarray, rows: slice) -> np.ndarray:
        """I(R; given, feature) for each of these features in its rough bins, less what chance gives."""
        codes = self._codes[:, rows]
        cells, n_cells = cells_of(given, codes)
        classes = self._some_classes()
        errors, variances = (part[classes, rows] for part in self._residuals)
        information = np.empty(len(positions))
        for index, position in enumerate(positions):
            rough = self._rough[position]
            sums = _sum_by_cell(
                cells, n_cells, self._codes[position, rows], rough.lookup, rough.size, errors, variances
            )
            information[index] = _information(sums).sum()
        return information

    def _some_features(self, power: float = 1.0) -> np.ndarray:
        """The usable ones in a random order, in which those that say more of the residuals tend to come first."""
        odds = (np.maximum(self._alone[self.usable], 0) + _LEAST_ODDS) ** power
        return self.usable[np.argsort(self.random.exponential(size=len(odds)) / odds)]

    def _some_classes(self) -> np.ndarray:
        """A few classes, likelier the more they are in doubt. Of two, either says all."""
        doubt = self._residuals.variances.sum(axis=1) + 1e-12
        order = np.argsort(self.random.exponential(size=len(doubt)) / doubt)
        return order[: 1 if len(doubt) == 2 else _SCANNED_CLASSES]

    # Bins

    def _own_bins(self, position: int, given: Proposal) -> Binned:
        """Cuts at a few random quantiles, and where the residuals change most within the cells of `given`."""
        fine = self.schema.columns[position]
        if not _has_cuts_to_choose(fine):
            return self._rough[position]
        if self.random.random() < _CUT_BY_CLASS:
            column = random_cuts(fine, self._codes[position], None, self.sample, self.random)
            return Binned(position, column, coarse_codes(fine, column))
        n_random = int(self.random.integers(_MOST_RANDOM_CUTS + 1))
        return self._binned(position, [self._best_cut(position, given), *self._quantile_cuts(position, n_random)])

    def _recut(self, proposal: Proposal) -> Proposal:
        """With each number cut in two where that says most, given the others."""
        features = list(proposal)
        for index, (position, _, _) in enumerate(proposal):
            others = (*features[:index], *features[index + 1 :])
            if _has_cuts_to_choose(self.schema.columns[position]) and self._has_room(others):
                features[index] = self._binned(position, [self._best_cut(position, others)])
        return tuple(features)

    def _best_cut(self, position: int, given: Proposal) -> int:
        fine = self.schema.columns[position]
        cells, n_cells = cells_of(given, self._codes)
        classes, size = self._some_classes(), fine.n_states + 1
        errors, variances = (part[classes] for part in self._residuals)
        sums = _sum_by_cell(cells, n_cells, self._codes[position], np.arange(size), size, errors, variances)
        below = sums[:, :, : len(fine.cuts) + 1].cumsum(axis=2)
        information = _information(below[:, :, :-1]) + _information(below[:, :, -1:] - below[:, :, :-1])
        return int(information.sum(axis=(0, 1)).argmax())

    def _quantile_bins(self, position: int, n_cuts: int, *, jitter: bool = True) -> Binned:
        fine = self.schema.columns[position]
        if not _has_cuts_to_choose(fine):
            return Binned(position, fine, np.arange(fine.n_states + 1))
        return self._binned(position, self._quantile_cuts(position, n_cuts, jitter=jitter))

    def _quantile_cuts(self, position: int, n_cuts: int, *, jitter: bool = True) -> list[int]:
        """One in each of `n_cuts` equal parts of the rows: anywhere in it, or else in its middle."""
        below = self._totals[position][: len(self.schema.columns[position].cuts) + 1].cumsum()
        shares = (np.arange(n_cuts) + (self.random.random(n_cuts) if jitter else 0.5)) / max(n_cuts, 1)
        return np.abs(below[:-1] - below[-1] * shares[:, None]).argmin(axis=1).tolist()

    def _binned(self, position: int, cuts: list[int]) -> Binned:
        fine = self.schema.columns[position]
        column = with_cuts(fine, sorted(set(cuts)))
        return Binned(position, column, coarse_codes(fine, column))

    def _halves(self, position: int) -> np.ndarray:
        """(n_rows,): 1 and -1 for two halves of the rows, by size for a number and at random for levels."""
        totals = self._totals[position]
        is_ordered = _has_cuts_to_choose(self.schema.columns[position])
        order = np.arange(len(totals)) if is_ordered else self.random.permutation(len(totals))
        signs = np.ones(len(totals), dtype=np.float32)
        signs[order[: np.abs(totals[order].cumsum() - totals.sum() / 2).argmin() + 1]] = -1
        return signs.take(self._codes[position])


def _has_cuts_to_choose(column: Column) -> bool:
    return bool(column.cuts) and not is_unordered(column)


def _information(sums: np.ndarray) -> np.ndarray:
    """Each cell's part of I(R; features), less its mean under chance. `sums` (..., 2) has R and then p (1 - p)."""
    errors, variances = sums[..., 0], sums[..., 1]
    return (errors**2 - variances) / (2 * (variances + _DAMPING))


@kernel
def _sum_by_cell(
    cells: np.ndarray,
    n_cells: int,
    codes: np.ndarray,
    lookup: np.ndarray,
    size: int,
    errors: np.ndarray,
    variances: np.ndarray,
) -> np.ndarray:
    """(n_classes, n_cells, size, 2): the sums of both, in each of `cells` and each state of one more feature."""
    sums = np.zeros((len(errors), n_cells, size, 2))
    for k in range(len(errors)):
        for row in range(len(cells)):
            state = lookup[codes[row]]
            sums[k, cells[row], state, 0] += errors[k, row]
            sums[k, cells[row], state, 1] += variances[k, row]
    return sums
