"""The log joint probability of rows and classes under one set of parameters."""

from functools import cached_property

import numpy as np

from bnens._core.data.encoding import Encoded
from bnens._core.data.schema import Schema, slot_of
from bnens._core.families.draws import safe_log
from bnens._core.families.posteriors import Parameters
from bnens._core.networks.blanket_sums import BlanketSums
from bnens._core.networks.factors import Factors
from bnens._core.networks.gaussian_density import GaussianDensity
from bnens._core.networks.marginalization import Marginalizer
from bnens._core.networks.scores import (
    answer_again,
    hide_in_turn,
    normalize,  # MOVED  # noqa: F401
)
from bnens._core.networks.structure import Structure
from bnens._core.networks.tree_sums import TreeSums


class Scorer:
    def __init__(self, schema: Schema, structure: Structure, parameters: Parameters) -> None:
        self._schema, self._features = schema, structure.features
        self._families = [structure.family(name) for name in parameters.tables]
        self._log_classes = safe_log(parameters.classes)
        logs = [safe_log(table) for table in parameters.tables.values()]
        self._factors = Factors(schema, self._families, logs, len(parameters.classes))
        parents = sorted({parent for family in self._families for parent in family[:-1]})
        self._parent_slots = np.array([slot_of(schema, name) for name in parents], dtype=np.int64)
        self._parent_sizes = np.array([schema[name].n_states for name in parents], dtype=np.int64)
        self._gaussian = GaussianDensity(schema, structure, parameters) if parameters.regressions else None

    def log_joint(self, encoded: Encoded, *, sum_out: bool = True) -> np.ndarray:
        """log p(observed cells, class), (n_rows, width). Without `sum_out`, a hidden parent's factors drop."""
        scores = self._factors.total(encoded.codes)
        scores += self._log_classes
        if sum_out and (encoded.codes.max(axis=1)[self._parent_slots] == self._parent_sizes).any():
            self._sum_out(encoded.codes, scores)
        if self._gaussian is not None:
            self._gaussian.add(encoded, scores)
        return scores

    def log_joint_without_each(self, encoded: Encoded) -> np.ndarray:
        """(n_features + 1, n_rows, width): with each of the structure's features hidden, and last with none."""
        if self._gaussian is not None and self._gaussian.has_parents:
            return hide_in_turn(self.log_joint, self._schema, encoded, self._features)
        known = self.log_joint(encoded)
        logs = np.empty((len(self._features) + 1, *known.shape))
        logs[-1] = known
        with np.errstate(invalid="ignore"):  # a factor of zero cannot be taken out again, and leaves a NaN
            for position, name in enumerate(self._features):
                np.add(known, self._change(encoded, name), out=logs[position])
        answer_again(self.log_joint, self._schema, encoded, self._features, logs, np.isnan(logs))
        return logs

    def _change(self, encoded: Encoded, name: str) -> np.ndarray:
        if self._gaussian is None or self._schema[name].is_discrete:
            return self._blankets.change(encoded.codes, name)
        return self._gaussian.change(encoded, name, self._factors.width)

    def _sum_out(self, codes: np.ndarray, scores: np.ndarray) -> None:
        if self._tree is None:
            self._marginalizer.add(codes, scores)
        elif len(unsafe := self._tree.add(codes, scores)):
            rest = scores[unsafe]
            self._marginalizer.add(np.ascontiguousarray(codes[:, unsafe]), rest)
            scores[unsafe] = rest

    @cached_property
    def _blankets(self) -> BlanketSums:
        return BlanketSums(self._schema, self._families, self._factors)

    @cached_property
    def _tree(self) -> TreeSums | None:
        is_tree = all(len(family) <= 2 for family in self._families)
        return TreeSums(self._schema, self._families, self._factors) if is_tree else None

    @cached_property
    def _marginalizer(self) -> Marginalizer:
        return Marginalizer(self._schema, self._families, self._factors)
