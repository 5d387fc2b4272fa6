"""AODE's sum of joints as plain products, which spares an exponential for each parent and class.

Every state of every feature, and its slot for a missing value, has a *position*. Feature j's run from `starts[j]`.
Classes go in groups of `LANES`, padded with zeros, so that one vector instruction serves a group.
"""

from collections.abc import Iterable

import numpy as np

from bnens._basics.kernel import inner_kernel, kernel
from bnens._core.data.schema import Schema
from bnens._core.families.parameters import Parameters
from bnens._core.networks.lanes import LANES, add_to, divide, load, multiply

_CHUNK = 1024


class JointSums:
    """The sum over parents of P(class, parent) times each other feature's P(child | class, parent).

    Each factor is divided by the largest that its position has anywhere, so a product shrinks slowly and never grows:
    a sum that is far from underflow has lost nothing on the way.
    """

    def __init__(self, schema: Schema, networks: Iterable[Parameters], usable: np.ndarray) -> None:
        """Network j has feature j as its parent. `usable` weighs it at each position, from 0 to 1."""
        self._n_classes = len(schema.classes)
        self._starts = np.cumsum([0, *(column.n_states + 1 for column in schema.columns)])
        n_groups = (self._n_classes + LANES - 1) // LANES
        width = n_groups * LANES

        tables = [_parent_tables(schema, own, parent, self._starts, width) for parent, own in enumerate(networks)]
        joints = np.concatenate([joint for joint, _ in tables])
        conditionals = [conditional for _, conditional in tables]
        largest = joints.max(axis=1)
        for parent, conditional in enumerate(conditionals):
            children = _child_positions(self._starts, parent)
            largest[children] = np.maximum(largest[children], conditional.max(axis=(0, 2)))
        largest[largest == 0] = 1.0
        self._log_largest = np.log(largest)

        self._joints = _by_lanes(joints * (usable / largest)[:, None])
        self._offsets = np.cumsum([0, *(conditional.size // n_groups for conditional in conditionals)])
        self._conditionals = np.empty((n_groups, self._offsets[-1]))
        for parent, conditional in enumerate(conditionals):
            scaled = conditional / largest[_child_positions(self._starts, parent), None]
            self._conditionals[:, self._offsets[parent] : self._offsets[parent + 1]] = _by_lanes(scaled)

    def __call__(self, codes: np.ndarray) -> np.ndarray:
        """(n_rows, n_classes), but for a factor that all classes share. A row with no usable parent has zeros."""
        n_rows = codes.shape[1]
        sums = np.zeros((len(self._joints), n_rows, LANES))
        for joints, conditionals, of_group in zip(self._joints, self._conditionals, sums, strict=True):
            _sum_products(codes, self._starts, self._offsets, joints, conditionals, of_group.ravel())
        return sums.transpose(1, 0, 2).reshape(n_rows, -1)[:, : self._n_classes]

    def without_each(self, codes: np.ndarray) -> np.ndarray:
        """The sums with each feature hidden: (n_features, n_rows, n_classes). A factor of zero leaves a NaN."""
        n_features, n_rows = codes.shape
        sums = np.zeros((len(self._joints), n_rows, n_features * LANES))
        for joints, conditionals, of_group in zip(self._joints, self._conditionals, sums, strict=True):
            _sum_quotients(codes, self._starts, self._offsets, joints, conditionals, of_group.ravel())
        by_feature = sums.reshape(-1, n_rows, n_features, LANES).transpose(2, 1, 0, 3)
        return np.ascontiguousarray(by_feature.reshape(n_features, n_rows, -1)[:, :, : self._n_classes])

    def log_shared_factor(self, codes: np.ndarray) -> np.ndarray:
        """The log of the factor that the sums lack: (n_rows,)."""
        total = np.zeros(codes.shape[1])
        for start, own in zip(self._starts[:-1], codes, strict=True):
            total += self._log_largest[start:].take(own)
        return total


def _child_positions(starts: np.ndarray, parent: int) -> np.ndarray:
    """The positions of every feature but the parent."""
    return np.r_[: starts[parent], starts[parent + 1] : starts[-1]]


def _parent_tables(
    schema: Schema, parameters: Parameters, parent: int, starts: np.ndarray, width: int
) -> tuple[np.ndarray, np.ndarray]:
    """P(class, parent) as (its positions, width), and P(child | class, parent) as (the same, children's, width)."""
    n_classes, sizes = len(parameters.classes), np.diff(starts)
    joint = np.zeros((sizes[parent], width))
    conditional = np.zeros((sizes[parent], starts[-1] - sizes[parent], width))
    start = 0
    for feature, name in enumerate(schema.features):
        table = parameters.tables[name]
        if feature == parent:
            joint[:-1, :n_classes] = table.T * parameters.classes
            continue
        missing = start + sizes[feature] - 1
        conditional[:-1, start:missing, :n_classes] = table.transpose(1, 2, 0)
        conditional[:, missing] = 1.0  # a missing child sums out
        start += sizes[feature]
    return joint, conditional


def _by_lanes(table: np.ndarray) -> np.ndarray:
    """(..., width) as one flat row for each group of classes."""
    n_groups = table.shape[-1] // LANES
    by_group = table.reshape(-1, n_groups, LANES).transpose(1, 0, 2)
    return np.ascontiguousarray(by_group).reshape(n_groups, -1)


@kernel
def _sum_products(
    codes: np.ndarray,
    starts: np.ndarray,
    offsets: np.ndarray,
    joints: np.ndarray,
    conditionals: np.ndarray,
    sums: np.ndarray,
) -> None:
    """sums[row] += joints[the parent's value] * the product over its children of conditionals[both values], per parent.

    One parent at a time goes over a chunk of rows, so that its table stays in cache. Unsigned indices skip a check.
    """
    n_features, n_rows = codes.shape
    # Where each row's lanes start: among all the positions, and among those of the present parent's children.
    cells = np.empty((_CHUNK, n_features), dtype=np.uint32)
    child_cells = np.empty((_CHUNK, n_features - 1), dtype=np.uint32)
    for first in range(0, n_rows, _CHUNK):
        size = min(_CHUNK, n_rows - first)
        for feature in range(n_features):
            for row in range(size):
                cells[row, feature] = (starts[feature] + codes[feature, first + row]) * LANES
        for parent in range(n_features):
            _move_to_parent(parent, starts, cells[:size], child_cells)
            line_cells = (starts[-1] - (starts[parent + 1] - starts[parent])) * LANES
            for row in range(size):
                line = np.uint64(offsets[parent] + codes[parent, first + row] * line_cells)
                product = load(joints, cells[row, parent])
                for child in range(np.uint64(n_features - 1)):
                    product = multiply(product, load(conditionals, line + child_cells[row, child]))
                add_to(sums, (first + row) * LANES, product)


@kernel
def _sum_quotients(
    codes: np.ndarray,
    starts: np.ndarray,
    offsets: np.ndarray,
    joints: np.ndarray,
    conditionals: np.ndarray,
    sums: np.ndarray,
) -> None:
    """As `_sum_products`, with each child's factor divided out in turn. `sums` is (n_rows, n_features, LANES)."""
    n_features, n_rows = codes.shape
    cells = np.empty((_CHUNK, n_features), dtype=np.uint32)
    child_cells = np.empty((_CHUNK, n_features - 1), dtype=np.uint32)
    for first in range(0, n_rows, _CHUNK):
        size = min(_CHUNK, n_rows - first)
        for feature in range(n_features):
            for row in range(size):
                cells[row, feature] = (starts[feature] + codes[feature, first + row]) * LANES
        for parent in range(n_features):
            _move_to_parent(parent, starts, cells[:size], child_cells)
            line_cells = (starts[-1] - (starts[parent + 1] - starts[parent])) * LANES
            for row in range(size):
                is_usable = False
                for lane in range(LANES):
                    is_usable |= joints[cells[row, parent] + lane] > 0
                if not is_usable:
                    continue
                line = np.uint64(offsets[parent] + codes[parent, first + row] * line_cells)
                product = load(joints, cells[row, parent])
                for child in range(np.uint64(n_features - 1)):
                    product = multiply(product, load(conditionals, line + child_cells[row, child]))
                for child in range(n_features - 1):
                    quotient = divide(product, load(conditionals, line + child_cells[row, child]))
                    add_to(sums, ((first + row) * n_features + child + (child >= parent)) * LANES, quotient)


@inner_kernel
def _move_to_parent(parent: int, starts: np.ndarray, cells: np.ndarray, child_cells: np.ndarray) -> None:
    """Update `child_cells`, which are those of the parent before, for this one."""
    parent_size = starts[parent + 1] - starts[parent]
    if parent > 0:
        for row in range(len(cells)):
            child_cells[row, parent - 1] = cells[row, parent - 1]
        if parent_size == starts[parent] - starts[parent - 1]:
            return
    # A parent's table lacks its own positions, so those of the later features move down by its size.
    for child in range(parent, child_cells.shape[1]):
        for row in range(len(cells)):
            child_cells[row, child] = cells[row, child + 1] - parent_size * LANES
