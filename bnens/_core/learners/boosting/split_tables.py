"""The boosted tables of a fitted model, side by side, and the kernel that adds their steps.

A table crosses a few two-way splits. Split d gives bit d of the number of a cell. Each table is the class posterior
of a network in which the features are independent until the class is known, so a hidden feature sums out.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bnens._basics.kernel import inline_kernel, inner_kernel, kernel
from bnens._core.data.schema import Schema
from bnens._core.learners.boosting.loss import score_width

MOST_SPLITS = 8
_CELL_MASK = 2**MOST_SPLITS - 1
# The side of a state that a table sums out, as it does a hidden value.
UNKNOWN = 2
_SIDE_BITS = np.array([0, 1, _CELL_MASK + 1], np.uint16)


class Table(NamedTuple):
    """Split d uses `features[d]`, and `sides[d]` is 0, 1 or `UNKNOWN` for each state. `steps` is (n_cells, width).

    A state that is unknown to one split is unknown to all that the table has of that feature.
    """

    features: np.ndarray
    sides: Sequence[np.ndarray]
    steps: np.ndarray


def split_bits(sides: np.ndarray, split: int) -> np.ndarray:
    """What each state, and last a hidden value, adds to a row's index. An unknown one sets a bit above the cells'."""
    return _SIDE_BITS.take(np.append(sides, UNKNOWN)) << split


class _Packed(NamedTuple):
    """Table t has the splits from `split_starts[t]`, and the cells from `cell_starts[t]`.

    Attributes
    ----------
    bits, bit_starts : the `split_bits` of each split in turn, and where they start
    shares : (n_cells,), the probability of each cell
    """

    split_starts: np.ndarray
    cell_starts: np.ndarray
    features: np.ndarray
    bits: np.ndarray
    bit_starts: np.ndarray
    steps: np.ndarray
    shares: np.ndarray


class _Sums(NamedTuple):
    """One table's sums over hidden splits.

    Attributes
    ----------
    scores : (most cells, width), by the bits that are known
    indices : (most cells,), the index of the rows for which each line of `scores` holds, or 0
    scratch : (2, n_classes)
    """

    scores: np.ndarray
    indices: np.ndarray
    scratch: np.ndarray


@dataclass(frozen=True, eq=False)
class SplitTables:
    """`margins` give, for each feature of the schema, the probability of each state."""

    schema: Schema
    tables: Sequence[Table]
    margins: Sequence[np.ndarray]

    def scores(self, codes: np.ndarray) -> np.ndarray:
        """The sum of the tables' steps, (n_rows, width), for `codes` (n_features, n_rows)."""
        totals = np.zeros((codes.shape[1], score_width(len(self.schema.classes))))
        if self.tables:
            n_classes, n_cells = len(self.schema.classes), _CELL_MASK + 1
            sums = _Sums(
                np.empty((n_cells, totals.shape[1])), np.empty(n_cells, np.uint16), np.empty((2, max(n_classes, 2)))
            )
            _add_steps(codes, self._packed, np.empty(len(totals), np.uint16), sums, totals)
        return totals

    def changes(self, codes: np.ndarray, lines: np.ndarray) -> np.ndarray:
        """What hiding each feature adds to `scores`: (n_lines, n_rows, width). `lines` gives each feature's line."""
        changes = np.zeros((lines.max() + 1, codes.shape[1], score_width(len(self.schema.classes))))
        if self.tables:
            _add_changes(codes, self._packed, lines, changes)
        return changes

    def cell_totals(self, codes: np.ndarray, values: np.ndarray) -> np.ndarray:
        """The sum of `values` (n_rows, n) in each cell of each table in turn. A row with a hidden cell is left out."""
        totals = np.zeros((sum(len(table.steps) for table in self.tables), values.shape[1]))
        if self.tables:
            _add_values(codes, self._packed, np.empty(len(values), np.uint16), values, totals)
        return totals

    @cached_property
    def _packed(self) -> _Packed:
        depths = np.array([len(table.features) for table in self.tables])
        split_starts, cell_starts = np.append(0, np.cumsum(depths)), np.append(0, np.cumsum(2**depths))
        features = np.concatenate([table.features for table in self.tables])
        all_bits = [split_bits(sides, split) for table in self.tables for split, sides in enumerate(table.sides)]
        bit_starts = np.append(0, np.cumsum([len(bits) for bits in all_bits]))
        steps = np.concatenate([table.steps for table in self.tables], dtype=np.float64)
        bits, shares = np.concatenate(all_bits), np.ones(len(steps))
        packed = _Packed(split_starts, cell_starts, features, bits, bit_starts, steps, shares)
        used = np.unique(features)
        margin_starts = np.zeros(len(self.margins), np.int64)
        margin_starts[used[1:]] = np.cumsum([len(self.margins[feature]) for feature in used[:-1]])
        margins = np.concatenate([self.margins[feature] for feature in used])
        _fill_shares(packed, margins, margin_starts, np.empty(_CELL_MASK + 1))
        return packed


@kernel
def _fill_shares(packed: _Packed, margins: np.ndarray, margin_starts: np.ndarray, of_pattern: np.ndarray) -> None:
    """A cell's share is the product, over the table's features, of the probability of that feature's own bits."""
    for table in range(len(packed.split_starts) - 1):
        first, stop = packed.split_starts[table], packed.split_starts[table + 1]
        shares = packed.shares[packed.cell_starts[table] : packed.cell_starts[table + 1]]
        for split in range(first, stop):
            feature = packed.features[split]
            own_bits = 0
            for other in range(first, stop):
                if packed.features[other] == feature:
                    own_bits |= 1 << (other - first)
            earlier_bits = (1 << (split - first)) - 1
            if own_bits & earlier_bits:
                continue
            for cell in range(len(shares)):
                of_pattern[cell] = 0.0
            for code in range(packed.bit_starts[split + 1] - packed.bit_starts[split] - 1):
                pattern = 0
                for other in range(split, stop):
                    if packed.features[other] == feature:
                        pattern |= packed.bits[packed.bit_starts[other] + code]
                if pattern <= _CELL_MASK:
                    of_pattern[pattern] += margins[margin_starts[feature] + code]
            for cell in range(len(shares)):
                shares[cell] *= of_pattern[cell & own_bits]


@inline_kernel
def _find_indices(codes: np.ndarray, packed: _Packed, table: int, indices: np.ndarray) -> None:
    for row in range(len(indices)):
        indices[row] = 0
    for split in range(packed.split_starts[table], packed.split_starts[table + 1]):
        column, bits = codes[packed.features[split]], packed.bits[packed.bit_starts[split] :]
        for row in range(len(indices)):
            indices[row] |= bits[column[row]]


@kernel
def _add_steps(codes: np.ndarray, packed: _Packed, indices: np.ndarray, sums: _Sums, totals: np.ndarray) -> None:
    """Each feature of `codes` is contiguous. Rows that hide the same splits share the sums over them."""
    n_rows, width = totals.shape
    summed, summed_for, scratch = sums
    for table in range(len(packed.split_starts) - 1):
        _find_indices(codes, packed, table, indices)
        first, stop = packed.cell_starts[table], packed.cell_starts[table + 1]
        steps = packed.steps[first:stop]
        for cell in range(len(steps)):
            summed_for[cell] = 0
        for row in range(n_rows):
            index = indices[row]
            if index <= _CELL_MASK:
                for k in range(width):
                    totals[row, k] += steps[index, k]
                continue
            known = index & _CELL_MASK
            if summed_for[known] != index:
                _sum_out(steps, packed.shares[first:stop], known, index >> MOST_SPLITS, scratch, summed[known])
                summed_for[known] = index
            for k in range(width):
                totals[row, k] += summed[known, k]


@kernel
def _add_changes(codes: np.ndarray, packed: _Packed, lines: np.ndarray, changes: np.ndarray) -> None:
    """Each feature of `codes` is contiguous. Rows with the same index share the change that hiding a feature makes."""
    n_rows, width = changes.shape[1:]
    indices = np.empty(n_rows, np.uint16)
    change, change_for = np.empty((_CELL_MASK + 1, width)), np.empty(_CELL_MASK + 1, np.int64)
    before, scratch = np.empty(width), np.empty((2, max(2, width)))
    for table in range(len(packed.split_starts) - 1):
        _find_indices(codes, packed, table, indices)
        features = packed.features[packed.split_starts[table] : packed.split_starts[table + 1]]
        first, stop = packed.cell_starts[table], packed.cell_starts[table + 1]
        steps, shares = packed.steps[first:stop], packed.shares[first:stop]
        for split, feature in enumerate(features):
            own_bits = 0
            for other in range(len(features)):
                own_bits |= (features[other] == feature) << other
            if own_bits & ((1 << split) - 1):  # an earlier split has the same feature
                continue
            own = changes[lines[feature]]
            for cell in range(len(steps)):
                change_for[cell] = -1
            for row in range(n_rows):
                index = indices[row]
                known, hidden = index & _CELL_MASK, index >> MOST_SPLITS
                if change_for[known] != index:
                    change_for[known] = index
                    _sum_out(steps, shares, known & ~own_bits, hidden | own_bits, scratch, change[known])
                    if hidden:
                        _sum_out(steps, shares, known, hidden, scratch, before)
                    for k in range(width):
                        change[known, k] -= before[k] if hidden else steps[known, k]
                for k in range(width):
                    own[row, k] += change[known, k]


@inner_kernel
def _sum_out(
    steps: np.ndarray, shares: np.ndarray, known: int, hidden: int, scratch: np.ndarray, scores: np.ndarray
) -> None:
    """The scores of the mean class posterior of the cells that have the `known` bits outside the `hidden` ones."""
    mixture, potentials = scratch[0], scratch[1]
    n_classes, width = len(mixture), len(scores)
    for k in range(n_classes):
        mixture[k] = 0.0
    for cell in range(len(steps)):
        if cell & ~hidden != known:
            continue
        potentials[0] = 0.0  # the first of two classes has no step
        for k in range(width):
            potentials[n_classes - width + k] = steps[cell, k]
        largest, total = -np.inf, 0.0
        for k in range(n_classes):
            largest = max(largest, potentials[k])
        for k in range(n_classes):
            potentials[k] = math.exp(potentials[k] - largest)
            total += potentials[k]
        for k in range(n_classes):
            mixture[k] += shares[cell] * potentials[k] / total

    logs, total, total_log = potentials, 0.0, 0.0
    for k in range(n_classes):
        total += mixture[k]
    for k in range(n_classes):
        logs[k] = math.log(max(mixture[k] / total, 1e-300))
        total_log += logs[k]
    if width == 1:
        scores[0] = logs[1] - logs[0]
    else:
        for k in range(width):
            scores[k] = logs[k] - total_log / width


@kernel
def _add_values(
    codes: np.ndarray, packed: _Packed, indices: np.ndarray, values: np.ndarray, totals: np.ndarray
) -> None:
    for table in range(len(packed.split_starts) - 1):
        _find_indices(codes, packed, table, indices)
        own = totals[packed.cell_starts[table] :]
        for row in range(len(values)):
            if indices[row] <= _CELL_MASK:
                for j in range(values.shape[1]):
                    own[indices[row], j] += values[row, j]
