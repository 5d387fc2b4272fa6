"""A Bayesian network's parameters as tables, in which a row's codes find its factors."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bnens._core.data.schema import Schema
from bnens._core.families.draws import safe_log
from bnens._core.families.parameters import Parameters
from bnens._core.graphs.structure import Structure
from bnens.exceptions import StructureError
from bnens.interop._onnx.inputs import Feature, Sources, refuse_text
from bnens.interop._onnx.lookups import Packed, Table
from bnens.interop._onnx.tensors import (
    finite,
)

LOG_TWO_PI = math.log(2 * math.pi)


class Graph(NamedTuple):
    """A network's arcs, with its variables as numbers: first those that have states, then the Gaussian ones."""

    n_discrete: int
    parents: tuple[tuple[int, ...], ...]
    class_parents: tuple[int, ...]

    @property
    def is_tree(self) -> bool:
        """Whether all its features have states, and at most one parent beside the class, which has none."""
        is_discrete = self.n_discrete == len(self.parents)
        return is_discrete and not self.class_parents and all(len(own) <= 1 for own in self.parents)


class Network:
    """A network's parameters as tables. The `width` of those is the classes, for each draw if there are several."""

    def __init__(self, schema: Schema, structure: Structure, parameters: Parameters, sources: Sources) -> None:
        self.schema, self.structure, self.parameters = schema, structure, parameters
        self.width = len(parameters.classes)
        self.words = [name for name in parameters.densities if schema[name].kind == "words"]
        self.gaussians = [name for name in parameters.densities if name not in self.words]
        if self.words and not schema[self.words[0]].is_matrix:
            refuse_text(self.words[0])
        if parameters.predictives:
            raise StructureError(
                f"ONNX cannot hold the predictive density of {next(iter(parameters.predictives))!r}. "
                'Fit with the setting estimate="mean".'
            )
        self.features = {name: Feature(sources.get(name), schema[name]) for name in structure.features}
        numbers = {name: number for number, name in enumerate([*parameters.tables, *self.gaussians])}
        parents = tuple(tuple(numbers[parent] for parent in structure.parents[name]) for name in numbers)
        self.graph = Graph(len(parameters.tables), parents, tuple(numbers[name] for name in structure.class_parents))

    def tables(self, lacking_parent: float) -> list[Table]:
        """The logs of the class's table, and then of each discrete feature's. An unobserved feature adds nothing."""

        def table(scope: Sequence[str], probabilities: np.ndarray) -> Table:
            logs = np.moveaxis(finite(safe_log(probabilities)), 0, -1)
            padded = np.pad(logs, [(0, 1)] * len(scope) + [(0, 0)], constant_values=lacking_parent)
            return Table(tuple(self.features[name] for name in scope), padded)

        tables = [table(self.structure.family(name), own) for name, own in self.parameters.tables.items()]
        for own in tables:
            own.values[..., -1, :] = 0.0
        return [table(self.structure.class_parents, self.parameters.classes), *tables]

    def numbers_of(self, name: str) -> list[str]:
        """A Gaussian feature, and then its Gaussian parents."""
        return [name, *(parent for parent in self.structure.parents[name] if parent not in self.parameters.tables)]

    def regression(self, name: str, slots: Sequence[int], size: int, lacking_parent: float) -> Table:
        """Lines (size + 2, width), flattened: the factors of `size` numbers, an offset, and a constant.

        The residual, factors @ numbers + offset, is standard normal, and the log density is constant - residual^2 / 2.
        `slots` say where `numbers_of` the feature are among the numbers. Where a discrete parent is unobserved, the
        feature is standard normal, with `lacking_parent` added to its constant.
        """
        intercept, slopes, variance = (np.moveaxis(part, 0, -1) for part in self.parameters.densities[name])
        lines = np.zeros((*(length + 1 for length in variance.shape[:-1]), size + 2, self.width))
        lines[..., slots[0], :], lines[..., -1, :] = 1.0, lacking_parent - LOG_TWO_PI / 2
        known, deviation = lines[tuple(map(slice, variance.shape[:-1]))], np.sqrt(variance)
        known[..., slots[0], :] = 1 / deviation
        known[..., list(slots[1:]), :] = -slopes / deviation[..., None, :]
        known[..., -2, :], known[..., -1, :] = -intercept / deviation, -(LOG_TWO_PI + np.log(variance)) / 2
        discrete = (parent for parent in self.structure.parents[name] if parent in self.parameters.tables)
        return Table(tuple(self.features[parent] for parent in discrete), lines.reshape(*lines.shape[:-2], -1))


def by_part(regressions: Packed, width: int) -> np.ndarray:
    """The lines of some `Network.regression` tables as (size + 2, n_lines, width)."""
    return regressions.lines.reshape(len(regressions.lines), -1, width).swapaxes(0, 1)
