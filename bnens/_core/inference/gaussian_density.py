"""The density of linear-Gaussian features, with missing values integrated out exactly."""

import math
from collections.abc import Mapping

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from bnens._basics.kernel import kernel
from bnens._core.data.schema import Schema, slot_of
from bnens._core.parameters.gaussian import Regression
from bnens._core.parameters.structure import Structure

_LOG_2PI = math.log(2 * math.pi)


class GaussianDensity:
    """Features that arcs connect form a group, and groups are independent given the class."""

    def __init__(self, schema: Schema, structure: Structure, regressions: Mapping[str, Regression]) -> None:
        names = list(regressions)
        position = {name: i for i, name in enumerate(names)}
        arcs = [(position[parent], position[child]) for parent, child in structure.arcs if child in position]
        graph = coo_array((np.ones(len(arcs)), np.reshape(arcs, (-1, 2)).T.astype(int)), shape=(len(names),) * 2)
        groups: dict[int, list[str]] = {}
        for name, group in zip(names, connected_components(graph, directed=False)[1], strict=True):
            groups.setdefault(group, []).append(name)
        self._groups = [
            _Group(schema, structure, {name: regressions[name] for name in group}) for group in groups.values()
        ]

    def add(self, values: np.ndarray, scores: np.ndarray) -> None:
        """Add the log density of `values` (n_gaussian, n_rows) to `scores` (n_rows, width)."""
        for group in self._groups:
            group.add(values, scores)


class _Group:
    """The scaled residuals `matrix @ x - offset` are independent standard normals."""

    def __init__(self, schema: Schema, structure: Structure, regressions: Mapping[str, Regression]) -> None:
        names = list(regressions)
        deviation = np.sqrt(np.column_stack([part.variance for part in regressions.values()]))
        matrix = np.tile(np.eye(len(names)), (len(deviation), 1, 1))
        for row, name in enumerate(names):
            matrix[:, row, [names.index(parent) for parent in structure.parents[name]]] = -regressions[name].slopes
        self._slots = [slot_of(schema, name) for name in names]
        self._matrix = matrix / deviation[:, :, None]
        self._offset = np.column_stack([part.intercept for part in regressions.values()]) / deviation
        self._log_scale = np.log(deviation).sum(axis=1)

    def add(self, values: np.ndarray, scores: np.ndarray) -> None:
        if len(self._slots) == 1:
            constant = -self._log_scale - _LOG_2PI / 2
            _add_one(values[self._slots[0]], self._matrix.ravel(), self._offset.ravel(), constant, scores)
            return
        block = values[self._slots]
        hidden = np.isnan(block)
        if not hidden.any():
            scores += self._log_density(block, hidden[:, 0])
            return
        patterns, pattern_of = np.unique(hidden, axis=1, return_inverse=True)
        for number, pattern in enumerate(patterns.T):
            if not pattern.all():
                rows = np.flatnonzero(pattern_of.ravel() == number)
                scores[rows] += self._log_density(block[:, rows], pattern)

    def _log_density(self, block: np.ndarray, hidden: np.ndarray) -> np.ndarray:
        residuals = self._matrix[:, :, ~hidden] @ block[~hidden] - self._offset[:, :, None]
        constant = -self._log_scale - (~hidden).sum() * _LOG_2PI / 2
        if hidden.any():
            # The integral keeps the part of the residuals that no choice of the hidden values can remove.
            basis, triangle = np.linalg.qr(self._matrix[:, :, hidden], mode="complete")
            residuals = basis[:, :, hidden.sum() :].transpose(0, 2, 1) @ residuals
            constant = constant - np.log(np.abs(np.diagonal(triangle, axis1=1, axis2=2))).sum(axis=1)
        return constant - np.einsum("kdn,kdn->nk", residuals, residuals) / 2


@kernel
def _add_one(
    values: np.ndarray, scale: np.ndarray, offset: np.ndarray, constant: np.ndarray, scores: np.ndarray
) -> None:
    """The density of a feature with no arcs. Each row of `scores` is contiguous."""
    for row in range(len(values)):
        value = values[row]
        if not np.isnan(value):
            for k in range(len(scale)):
                residual = scale[k] * value - offset[k]
                scores[row, k] += constant[k] - residual * residual / 2
