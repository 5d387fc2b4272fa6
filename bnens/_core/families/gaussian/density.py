"""The density of conditional linear-Gaussian features, given a row's class and its observed discrete values."""

import math

import numpy as np

from bnens._basics.kernel import kernel
from bnens._core.counts.counts import Scope, split_by_states
from bnens._core.data.encoding import Encoded
from bnens._core.data.schema import Schema, slot_of
from bnens._core.families.gaussian.missing_groups import MissingGroups
from bnens._core.families.parameters import Parameters
from bnens._core.graphs.elimination import ROW, LogFactor
from bnens._core.graphs.structure import Structure

# A lower log density rounds away too many digits of the other terms, so it cannot be taken out of their sum again.
_LEAST_LOG_DENSITY = -1e4


class GaussianDensity:
    """A feature that is observed along with all its parents adds its own density. `MissingGroups` adds the rest."""

    def __init__(self, schema: Schema, structure: Structure, parameters: Parameters, features: Scope) -> None:
        self._target, self._width = schema.target, len(parameters.classes)
        normal = [name for name in features if name not in parameters.predictives]
        self._normals = {name: _Normal(schema, structure, parameters, name) for name in normal}
        self._predictives = {name: parameters.predictives[name] for name in features if name not in self._normals}
        self.has_parents = any(structure.parents[name] for name in features)
        self._groups = MissingGroups(schema, structure, parameters, features) if self.has_parents else None

    def add(self, encoded: Encoded, scores: np.ndarray) -> None:
        """Add the log density of the rows' observed values to `scores` (n_rows, width)."""
        self._add_complete(encoded, scores)
        if self._groups is not None:
            self._groups.add(encoded, scores)

    def factors(self, encoded: Encoded) -> list[LogFactor]:
        """The density of the observed values of rows that lack the same features, for each state that they lack."""
        scores = np.zeros((len(encoded), self._width))
        self._add_complete(encoded, scores)
        return [LogFactor((ROW, self._target), scores), *(self._groups.factors(encoded) if self._groups else ())]

    def _add_complete(self, encoded: Encoded, scores: np.ndarray) -> None:
        for normal in self._normals.values():
            normal.add(encoded, scores)
        for posterior in self._predictives.values():
            posterior.add_predictive(encoded, scores)

    def change(self, encoded: Encoded, name: str, width: int) -> np.ndarray:
        """What hiding a feature adds to the log joint, if none `has_parents`. It is NaN far in the tails."""
        own = np.zeros((len(encoded), width))
        if name in self._normals:
            self._normals[name].add(encoded, own)
        else:
            self._predictives[name].add_predictive(encoded, own)
        return np.where(own > _LEAST_LOG_DENSITY, -own, np.nan)


class _Normal:
    """One feature's regression, laid out for the kernels.

    With `values` its Gaussian parents and then itself, residual = factors . values - offset is standard normal, and the
    log density is constant - residual^2 / 2. Each array is (joint states of the discrete parents, ..., width).
    """

    def __init__(self, schema: Schema, structure: Structure, parameters: Parameters, name: str) -> None:
        discrete, gaussian = split_by_states(schema, structure.family(name))
        self._value_slots = np.array([slot_of(schema, other) for other in gaussian], dtype=np.int64)
        self._code_slots = np.array([slot_of(schema, other) for other in discrete], dtype=np.int64)
        self._sizes = np.array([schema[other].n_states for other in discrete], dtype=np.int64)
        intercept, slopes, variance = parameters.densities[name]
        width, deviation = len(variance), np.sqrt(variance)
        factors = np.concatenate([-slopes, np.ones((*variance.shape, 1))], axis=-1) / deviation[..., None]
        self._factors = np.ascontiguousarray(factors.reshape(width, -1, len(gaussian)).transpose(1, 2, 0))
        self._offset = np.ascontiguousarray((intercept / deviation).reshape(width, -1).T)
        self._constant = np.ascontiguousarray(-np.log(2 * math.pi * variance).reshape(width, -1).T / 2)

    def add(self, encoded: Encoded, scores: np.ndarray) -> None:
        if len(self._value_slots) + len(self._code_slots) == 1:
            values = encoded.values[self._value_slots[0]]
            _add_one(values, self._factors[0, 0], self._offset[0], self._constant[0], scores)
            return
        states = np.zeros(len(encoded), dtype=np.int64)
        is_complete = np.ones(len(encoded), dtype=bool)
        for slot, size in zip(self._code_slots, self._sizes, strict=True):
            states = states * size + encoded.codes[slot]
            is_complete &= encoded.codes[slot] < size
        values = encoded.values[self._value_slots]
        is_complete &= ~np.isnan(values).any(axis=0)
        _add_with_parents(
            np.flatnonzero(is_complete), states, values, self._factors, self._offset, self._constant, scores
        )


@kernel
def _add_with_parents(
    rows: np.ndarray,
    states: np.ndarray,
    values: np.ndarray,
    factors: np.ndarray,
    offset: np.ndarray,
    constant: np.ndarray,
    scores: np.ndarray,
) -> None:
    """scores[row, k] += constant - residual^2 / 2 for these `rows`, under the parameters of their `states` and k."""
    for row in rows:
        state = states[row]
        for k in range(scores.shape[1]):
            residual = -offset[state, k]
            for i in range(len(values)):
                residual += factors[state, i, k] * values[i, row]
            scores[row, k] += constant[state, k] - residual * residual / 2


@kernel
def _add_one(
    values: np.ndarray, scale: np.ndarray, offset: np.ndarray, constant: np.ndarray, scores: np.ndarray
) -> None:
    """The same for a feature with no parents, in the rows that have it: residual = scale * value - offset."""
    for row in range(len(values)):
        value = values[row]
        if not np.isnan(value):
            for k in range(len(scale)):
                residual = scale[k] * value - offset[k]
                scores[row, k] += constant[k] - residual * residual / 2
