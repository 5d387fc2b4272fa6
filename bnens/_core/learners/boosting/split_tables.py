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
from bnens._core.learners.boosting.splitting import N_CODES
from bnens._core.model.state import ArrayStore, State, require

MOST_SPLITS = 8
_CELL_MASK = 2**MOST_SPLITS - 1


class Table(NamedTuple):
    """Split d uses `features[d]`, and `sides[d]` (N_CODES,) is 0 or 1 for each code. `steps` is (n_cells, width)."""

    features: np.ndarray
    sides: np.ndarray
    steps: np.ndarray


class _Packed(NamedTuple):
    """Table t has the splits from `split_starts[t]`, and the cells from `cell_starts[t]`.

    Attributes
    ----------
    bits : (n_splits, N_CODES), what each code adds to a row's index. A hidden cell sets a bit above `_CELL_MASK`.
    shares : (n_cells,), the probability of each cell
    """

    split_starts: np.ndarray
    cell_starts: np.ndarray
    features: np.ndarray
    bits: np.ndarray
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

    def to_state(self, arrays: ArrayStore) -> State:
        return {
            "features": [table.features.tolist() for table in self.tables],
            "sides": arrays.put((np.packbits(table.sides, axis=1) for table in self.tables), "|u1"),
            "steps": arrays.put(table.steps for table in self.tables),
        }

    @classmethod
    def from_state(
        cls, state: State, schema: Schema, margins: Sequence[np.ndarray], arrays: ArrayStore
    ) -> "SplitTables":
        allowed = {position for position, column in enumerate(schema.columns) if 0 < column.n_states < N_CODES}
        require(all(column.is_discrete for column in schema.columns), "a boosted model has a Gaussian feature")
        for features in state["features"]:
            are_allowed = all(type(feature) is int and feature in allowed for feature in features)
            require(are_allowed and 0 < len(features) <= MOST_SPLITS, "a boosted table is malformed")
        depths, width = [len(features) for features in state["features"]], score_width(len(schema.classes))
        all_sides = arrays.get(state["sides"], [(depth, N_CODES // 8) for depth in depths], "|u1")
        all_steps = arrays.get(state["steps"], [(2**depth, width) for depth in depths])
        tables = [
            Table(np.array(features), np.unpackbits(sides, axis=1), steps)
            for features, sides, steps in zip(state["features"], all_sides, all_steps, strict=True)
        ]
        return cls(schema, tables, margins)

    @cached_property
    def _packed(self) -> _Packed:
        depths = np.array([len(table.features) for table in self.tables])
        split_starts, cell_starts = np.append(0, np.cumsum(depths)), np.append(0, np.cumsum(2**depths))
        features = np.concatenate([table.features for table in self.tables])
        levels = (np.arange(len(features)) - np.repeat(split_starts[:-1], depths)).astype(np.uint16)
        bits = np.concatenate([table.sides for table in self.tables]).astype(np.uint16) << levels[:, None]
        margins = np.zeros((len(self.margins), N_CODES))
        for feature in np.unique(features):
            margins[feature, : len(self.margins[feature])] = self.margins[feature]
        hidden_codes = np.array([column.n_states for column in self.schema.columns])[features]
        bits[np.arange(len(features)), hidden_codes] = (_CELL_MASK + 1) << levels
        steps = np.concatenate([table.steps for table in self.tables], dtype=np.float64)
        packed = _Packed(split_starts, cell_starts, features, bits, steps, np.ones(len(steps)))
        _fill_shares(packed, margins, np.empty(_CELL_MASK + 1))
        return packed


@kernel
def _fill_shares(packed: _Packed, margins: np.ndarray, of_pattern: np.ndarray) -> None:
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
            for code in range(N_CODES):
                pattern = 0
                for other in range(split, stop):
                    pattern |= packed.bits[other, code] & own_bits
                of_pattern[pattern] += margins[feature, code]
            for cell in range(len(shares)):
                shares[cell] *= of_pattern[cell & own_bits]


@inline_kernel
def _find_indices(codes: np.ndarray, packed: _Packed, table: int, indices: np.ndarray) -> None:
    for row in range(len(indices)):
        indices[row] = 0
    for split in range(packed.split_starts[table], packed.split_starts[table + 1]):
        column, bits = codes[packed.features[split]], packed.bits[split]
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
