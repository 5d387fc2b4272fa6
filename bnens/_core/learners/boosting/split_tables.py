"""The boosted tables of a fitted model, and the kernels that score rows with all of them at once.

A table crosses a few two-way splits, and has *steps* for each cell, which it adds to the scores of the rows in that
cell. Scores have a *width*: one for each class, or for two classes only the log odds.

Each table is the class posterior of a network in which the features are independent until the class is known. So an
unobserved feature is summed out, over the cells that the row may be in::

    P(y | the observed splits) is proportional to the sum over those cells of P(cell) * softmax(steps[cell])[y]

A row's *index* in a table has 16 bits. Bit d is its side of split d, and bit 8 + d is set if that is unobserved. With
three splits, 0b010_00000101 is a row on side 1 of splits 0 and 2, which may be in cell 5 or cell 7.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from bnens._basics.kernel import inline_kernel, inner_kernel, kernel
from bnens._core.data.schema import Schema
from bnens._core.learners.boosting.loss import score_width, to_logs
from bnens._core.nodes.coalitions import every_coalition

MOST_SPLITS = 8
_CELL_MASK = 2**MOST_SPLITS - 1
# The side of a state that a table sums out, as it does an unobserved value.
UNKNOWN = 2
_SIDE_BITS = [np.array([0, 1, _CELL_MASK + 1], np.uint16) << split for split in range(MOST_SPLITS)]
_UNOBSERVED_SIDE = np.array([UNKNOWN], np.uint8)


class Table(NamedTuple):
    """Split d uses `features[d]`, and `sides[d]` is 0, 1 or `UNKNOWN` for each state. `steps` is (n_cells, width).

    A state that is unknown to one split is unknown to all that the table has of that feature.
    """

    features: np.ndarray
    sides: Sequence[np.ndarray]
    steps: np.ndarray


def split_bits(sides: np.ndarray, split: int) -> np.ndarray:
    """What each state, and last an unobserved value, adds to a row's index, if these `sides` are of split `split`."""
    return _SIDE_BITS[split].take(np.concatenate((sides, _UNOBSERVED_SIDE)))


class _Packed(NamedTuple):
    """All the tables, end to end. Table t has the splits from `split_starts[t]`, and the cells from `cell_starts[t]`.

    Attributes
    ----------
    features, bits, bit_starts : each split's feature, the `split_bits` of each split in turn, and where those start
    steps, cell_priors : (n_cells, width), and P(cell) as (n_cells,)
    joints : (n_cells, n_classes), P(cell) * softmax(steps[cell])
    """

    split_starts: np.ndarray
    cell_starts: np.ndarray
    features: np.ndarray
    bits: np.ndarray
    bit_starts: np.ndarray
    steps: np.ndarray
    cell_priors: np.ndarray
    joints: np.ndarray


class _Workspace(NamedTuple):
    """For one table's Shapley values. A *pattern* has a digit in base 3 for each split: its side, or 2 if unobserved.

    Attributes
    ----------
    ternary : (n_cells,), each cell's pattern
    mixtures, logs : for each pattern, P(pattern, class), and its scores, which are NaN until they are needed
    hidden : for each coalition of the table's features, the bits of the splits that it leaves unobserved
    outputs : where the values of each of those features go
    shares, shares_for : the values of an index, at its low 8 bits, and the whole index that they are for
    """

    ternary: np.ndarray
    mixtures: np.ndarray
    logs: np.ndarray
    hidden: np.ndarray
    outputs: np.ndarray
    shares: np.ndarray
    shares_for: np.ndarray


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
            n_cells, width = _CELL_MASK + 1, totals.shape[1]
            cache = np.empty((n_cells, width)), np.empty(n_cells, np.uint16), np.empty(max(width, 2))
            _add_steps(codes, self._packed, np.empty(len(totals), np.uint16), cache, totals)
        return totals

    def changes(self, codes: np.ndarray, outputs: np.ndarray) -> np.ndarray:
        """What hiding each feature adds to `scores`: (n_outputs, n_rows, width). Feature j's is at `outputs[j]`."""
        changes = np.zeros((outputs.max() + 1, codes.shape[1], score_width(len(self.schema.classes))))
        if self.tables:
            _add_changes(codes, self._packed, outputs, changes)
        return changes

    def shapley_values(self, codes: np.ndarray, outputs: np.ndarray) -> np.ndarray:
        """The Shapley values of `scores`: (n_outputs, n_rows, width). Feature j's are at `outputs[j]`."""
        n_classes, n_cells = len(self.schema.classes), _CELL_MASK + 1
        width = score_width(n_classes)
        values, indices = np.zeros((outputs.max() + 1, codes.shape[1], width)), np.empty(codes.shape[1], np.uint16)
        weights = np.zeros((MOST_SPLITS + 1, n_cells, MOST_SPLITS))
        for size in range(1, MOST_SPLITS + 1):
            weights[size, : 2**size, :size] = every_coalition(size).weights.toarray().T
        space = _Workspace(
            ternary=every_coalition(MOST_SPLITS).masks @ 3 ** np.arange(MOST_SPLITS),
            mixtures=np.empty((3**MOST_SPLITS, n_classes)),
            logs=np.empty((3**MOST_SPLITS, width)),
            hidden=np.empty(n_cells, np.int64),
            outputs=np.empty(MOST_SPLITS, np.int64),
            shares=np.empty((n_cells, width, MOST_SPLITS)),
            shares_for=np.empty(n_cells, np.int64),
        )
        if self.tables:
            _add_shares(codes, self._packed, weights, outputs, indices, space, values)
        return values

    def cell_totals(self, codes: np.ndarray, values: np.ndarray) -> np.ndarray:
        """The sum of `values` (n_rows, n) in each cell of each table in turn, over the rows whose cell is known."""
        totals = np.zeros((sum(len(table.steps) for table in self.tables), values.shape[1]))
        if self.tables:
            _add_values(codes, self._packed, np.empty(len(values), np.uint16), values, totals)
        return totals

    @property
    def cell_priors(self) -> np.ndarray:
        """P(cell), for the cells of each table in turn."""
        return self._packed.cell_priors

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name != "_packed"}

    @cached_property
    def _packed(self) -> _Packed:
        depths = np.array([len(table.features) for table in self.tables])
        split_starts, cell_starts = np.append(0, np.cumsum(depths)), np.append(0, np.cumsum(2**depths))
        features = np.concatenate([table.features for table in self.tables])
        all_bits = [split_bits(sides, split) for table in self.tables for split, sides in enumerate(table.sides)]
        bit_starts = np.append(0, np.cumsum([len(bits) for bits in all_bits]))
        steps = np.concatenate([table.steps for table in self.tables], dtype=np.float64)
        bits, cell_priors = np.concatenate(all_bits), np.ones(len(steps))
        joints = softmax(to_logs(steps), axis=1)
        packed = _Packed(split_starts, cell_starts, features, bits, bit_starts, steps, cell_priors, joints)
        used = np.unique(features)
        margin_starts = np.zeros(len(self.margins), np.int64)
        margin_starts[used[1:]] = np.cumsum([len(self.margins[feature]) for feature in used[:-1]])
        margins = np.concatenate([self.margins[feature] for feature in used])
        _fill_cell_priors(packed, margins, margin_starts, np.empty(_CELL_MASK + 1))
        joints *= cell_priors[:, None]
        return packed


@kernel
def _fill_cell_priors(packed: _Packed, margins: np.ndarray, margin_starts: np.ndarray, of_pattern: np.ndarray) -> None:
    """Fill P(cell): the product, over the table's features, of the probability of the cell's bits of that feature."""
    for table in range(len(packed.split_starts) - 1):
        first, stop = packed.split_starts[table], packed.split_starts[table + 1]
        cell_priors = packed.cell_priors[packed.cell_starts[table] : packed.cell_starts[table + 1]]
        for split in range(first, stop):
            feature = packed.features[split]
            own_bits = 0
            for other in range(first, stop):
                if packed.features[other] == feature:
                    own_bits |= 1 << (other - first)
            if own_bits & ((1 << (split - first)) - 1):  # an earlier split has the same feature
                continue
            for cell in range(len(cell_priors)):
                of_pattern[cell] = 0.0
            # Add each state's probability to the pattern of bits that the feature's splits give it.
            for code in range(packed.bit_starts[split + 1] - packed.bit_starts[split] - 1):
                pattern = 0
                for other in range(split, stop):
                    if packed.features[other] == feature:
                        pattern |= packed.bits[packed.bit_starts[other] + code]
                if pattern <= _CELL_MASK:
                    of_pattern[pattern] += margins[margin_starts[feature] + code]
            for cell in range(len(cell_priors)):
                cell_priors[cell] *= of_pattern[cell & own_bits]


@inline_kernel
def _find_indices(codes: np.ndarray, packed: _Packed, table: int, indices: np.ndarray) -> None:
    """Fill `indices` (n_rows,) with each row's index in one table."""
    for row in range(len(indices)):
        indices[row] = 0
    for split in range(packed.split_starts[table], packed.split_starts[table + 1]):
        column, bits = codes[packed.features[split]], packed.bits[packed.bit_starts[split] :]
        for row in range(len(indices)):
            indices[row] |= bits[column[row]]


@kernel
def _add_steps(codes: np.ndarray, packed: _Packed, indices: np.ndarray, cache: tuple, totals: np.ndarray) -> None:
    """Add each table's steps to `totals` (n_rows, width), with the unobserved splits summed out.

    Rows of one index share that sum. It is cached in `summed` at the low 8 bits, and `summed_for` has the whole index.
    """
    n_rows, width = totals.shape
    summed, summed_for, scratch = cache
    for table in range(len(packed.split_starts) - 1):
        first, stop = packed.cell_starts[table], packed.cell_starts[table + 1]
        if n_rows == 1:  # which has nothing to share, and for which the slices below would take most of the time
            own = 0
            for split in range(packed.split_starts[table], packed.split_starts[table + 1]):
                own |= packed.bits[packed.bit_starts[split] + codes[packed.features[split], 0]]
            if own > _CELL_MASK:
                _sum_out(packed.joints, first, own & _CELL_MASK, own >> MOST_SPLITS, scratch, summed)
            for k in range(width):
                totals[0, k] += summed[own & _CELL_MASK, k] if own > _CELL_MASK else packed.steps[first + own, k]
            continue
        _find_indices(codes, packed, table, indices)
        steps = packed.steps[first:stop]
        for cell in range(len(steps)):
            summed_for[cell] = 0
        for row in range(n_rows):
            index = indices[row]
            if index <= _CELL_MASK:  # every split is observed
                for k in range(width):
                    totals[row, k] += steps[index, k]
                continue
            known = index & _CELL_MASK
            if summed_for[known] != index:
                _sum_out(packed.joints, first, known, index >> MOST_SPLITS, scratch, summed)
                summed_for[known] = index
            for k in range(width):
                totals[row, k] += summed[known, k]


@kernel
def _add_changes(codes: np.ndarray, packed: _Packed, outputs: np.ndarray, changes: np.ndarray) -> None:
    """For each feature of each table, add to `changes` the steps with it summed out, less the steps as they are."""
    n_rows, width = changes.shape[1:]
    indices = np.empty(n_rows, np.uint16)
    # The steps before and after are cached at an index's low 8 bits, and beside them the whole index that they are for.
    before, before_for = np.empty((_CELL_MASK + 1, width)), np.empty(_CELL_MASK + 1, np.int64)
    after, after_for = np.empty((_CELL_MASK + 1, width)), np.empty(_CELL_MASK + 1, np.int64)
    scratch = np.empty(max(2, width))
    for table in range(len(packed.split_starts) - 1):
        _find_indices(codes, packed, table, indices)
        features = packed.features[packed.split_starts[table] : packed.split_starts[table + 1]]
        first, stop = packed.cell_starts[table], packed.cell_starts[table + 1]
        steps = packed.steps[first:stop]
        for cell in range(len(steps)):
            before_for[cell] = -1
        for split, feature in enumerate(features):
            own_bits = 0
            for other in range(len(features)):
                own_bits |= (features[other] == feature) << other
            if own_bits & ((1 << split) - 1):  # an earlier split has the same feature
                continue
            own = changes[outputs[feature]]
            for cell in range(len(steps)):
                after_for[cell] = -1
            for row in range(n_rows):
                index = indices[row]
                known, unobserved = index & _CELL_MASK, index >> MOST_SPLITS
                if before_for[known] != index:
                    before_for[known] = index
                    for k in range(width):
                        before[known, k] = steps[known, k]
                    if unobserved:
                        _sum_out(packed.joints, first, known, unobserved, scratch, before)
                rest, hidden = known & ~own_bits, unobserved | own_bits
                if after_for[rest] != rest | hidden << MOST_SPLITS:
                    after_for[rest] = rest | hidden << MOST_SPLITS
                    _sum_out(packed.joints, first, rest, hidden, scratch, after)
                for k in range(width):
                    own[row, k] += after[rest, k] - before[known, k]


@inner_kernel
def _sum_out(
    joints: np.ndarray, first: int, known: int, unobserved: int, mixture: np.ndarray, scores: np.ndarray
) -> None:
    """Fill scores[known] by the formula at the top, over the cells that have the `known` bits but for the `unobserved`.

    The table's cells start at `first`. `mixture` (n_classes,) is scratch.
    """
    n_classes, width = len(mixture), scores.shape[1]
    for k in range(n_classes):
        mixture[k] = 0.0
    free = 0
    while True:
        for k in range(n_classes):
            mixture[k] += joints[np.uint64(first + (known | free)), k]
        free = (free - unobserved) & unobserved  # the next subset of the unobserved bits
        if free == 0:
            break

    # Normalize the mixture, and turn its logs into scores as `to_scores` does.
    total, total_log = 0.0, 0.0
    for k in range(n_classes):
        total += mixture[k]
    if width == 1:
        scores[known, 0] = math.log(max(mixture[1] / total, 1e-300) / max(mixture[0] / total, 1e-300))
        return
    for k in range(width):
        mixture[k] = math.log(max(mixture[k] / total, 1e-300))
        total_log += mixture[k]
    mean_log = total_log / width
    for k in range(width):
        scores[known, k] = mixture[k] - mean_log


@kernel
def _add_values(
    codes: np.ndarray, packed: _Packed, indices: np.ndarray, values: np.ndarray, totals: np.ndarray
) -> None:
    """For each table, add each row's `values` to the `totals` of its cell, unless a split is unobserved."""
    for table in range(len(packed.split_starts) - 1):
        _find_indices(codes, packed, table, indices)
        own = totals[packed.cell_starts[table] :]
        for row in range(len(values)):
            if indices[row] <= _CELL_MASK:
                for j in range(values.shape[1]):
                    own[indices[row], j] += values[row, j]


@kernel
def _add_shares(
    codes: np.ndarray,
    packed: _Packed,
    weights: np.ndarray,
    outputs: np.ndarray,
    indices: np.ndarray,
    space: _Workspace,
    values: np.ndarray,
) -> None:
    """Add each table's Shapley values. `weights[n]` is (coalition, feature), as in `every_coalition(n)`."""
    ternary, mixtures, logs, hidden, own_outputs, shares, shares_for = space
    n_rows, width = values.shape[1:]
    for table in range(len(packed.split_starts) - 1):
        _find_indices(codes, packed, table, indices)
        features = packed.features[packed.split_starts[table] : packed.split_starts[table + 1]]
        first, n_cells = packed.cell_starts[table], 1 << len(features)
        _sum_patterns(packed.steps[first:], packed.joints[first:], n_cells, space)
        n_features, hidden[0] = 0, n_cells - 1
        for split in range(len(features)):
            own_bits = 0
            for other in range(len(features)):
                own_bits |= (features[other] == features[split]) << other
            if own_bits & ((1 << split) - 1) == 0:  # no earlier split has the same feature
                for coalition in range(1 << n_features):
                    hidden[coalition + (1 << n_features)] = hidden[coalition] & ~own_bits
                own_outputs[n_features] = outputs[features[split]]
                n_features += 1
        for cell in range(n_cells):
            shares_for[cell] = -1
        for row in range(n_rows):
            index = indices[row]
            known = index & _CELL_MASK
            if shares_for[known] != index:
                shares_for[known] = index
                for k in range(width):
                    for j in range(MOST_SPLITS):
                        shares[known, k, j] = 0.0
                for coalition in range(1 << n_features):
                    unobserved = hidden[coalition] | index >> MOST_SPLITS
                    pattern = ternary[known & ~unobserved] + 2 * ternary[unobserved]
                    if math.isnan(logs[pattern, 0]):
                        _score_pattern(mixtures, pattern, logs)
                    for k in range(width):
                        worth = logs[pattern, k]
                        for j in range(MOST_SPLITS):
                            shares[known, k, j] += weights[n_features, coalition, j] * worth
            for j in range(n_features):
                for k in range(width):
                    values[own_outputs[j], row, k] += shares[known, k, j]


@inner_kernel
def _sum_patterns(steps: np.ndarray, joints: np.ndarray, n_cells: int, space: _Workspace) -> None:
    """Fill one table's `mixtures`, each from the two that have a side for its lowest unobserved split."""
    ternary, mixtures, logs = space.ternary, space.mixtures, space.logs
    for cell in range(n_cells):
        for k in range(mixtures.shape[1]):
            mixtures[ternary[cell], k] = joints[cell, k]
        for k in range(logs.shape[1]):
            logs[ternary[cell], k] = steps[cell, k]
    for unobserved in range(1, n_cells):
        digit, observed, known = ternary[unobserved & -unobserved], (n_cells - 1) & ~unobserved, 0
        while True:
            pattern = ternary[known] + 2 * ternary[unobserved]
            logs[pattern, 0] = math.nan
            for k in range(mixtures.shape[1]):
                mixtures[pattern, k] = mixtures[pattern - digit, k] + mixtures[pattern - 2 * digit, k]
            known = (known - observed) & observed  # the next subset of the observed bits
            if known == 0:
                break


@inline_kernel
def _score_pattern(mixtures: np.ndarray, pattern: int, logs: np.ndarray) -> None:
    """As `_sum_out` does, but of more than two classes the scores keep a term that all share."""
    if logs.shape[1] == 1:
        logs[pattern, 0] = math.log(max(mixtures[pattern, 1], 1e-300) / max(mixtures[pattern, 0], 1e-300))
    else:
        for k in range(logs.shape[1]):
            logs[pattern, k] = math.log(max(mixtures[pattern, k], 1e-300))
