"""The log joint probability of rows and classes under one set of parameters."""

from functools import cached_property

import numpy as np

from bnens._basics.kernel import kernel
from bnens._core.data.encoding import Encoded
from bnens._core.data.schema import Schema, slot_of
from bnens._core.families.draws import safe_log
from bnens._core.families.posteriors import Parameters
from bnens._core.networks.blanket_sums import BlanketSums
from bnens._core.networks.factors import Factors
from bnens._core.networks.gaussian_density import GaussianDensity
from bnens._core.networks.hiding import WithoutEach, hide_in_turn, score_again, warn_of_impossible_rows, with_fallback
from bnens._core.networks.marginalization import Marginalizer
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

    def log_joint_without_each(self, encoded: Encoded) -> WithoutEach:
        if self._gaussian is not None and self._gaussian.has_parents:
            return hide_in_turn(self.log_joint, self._schema, encoded, self._features)
        known = self.log_joint(encoded)
        hidden = np.empty((len(self._features), *known.shape))
        with np.errstate(invalid="ignore"):  # a factor of zero cannot be taken out again, and leaves a NaN
            for line, name in enumerate(self._features):
                np.add(known, self._change(encoded, name), out=hidden[line])
        answers = WithoutEach(self._features, known, hidden)
        score_again(answers, np.isnan(hidden), self.log_joint, self._schema, encoded)
        return answers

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


def normalize(scores: np.ndarray, fallback: np.ndarray) -> np.ndarray:
    """Turn log scores (..., n_classes) into probabilities, in place. An impossible row gets `fallback`."""
    scores = np.ascontiguousarray(scores)
    if _softmax(scores.reshape(-1, len(fallback)), np.ascontiguousarray(fallback)):
        warn_of_impossible_rows()
    return scores


def log_normalize(scores: np.ndarray, fallback: np.ndarray) -> np.ndarray:
    """As `normalize`, but in logs, which stay exact where probabilities underflow."""
    scores = with_fallback(scores, fallback)
    scores = scores - scores.max(axis=1, keepdims=True)
    return scores - np.log(np.exp(scores).sum(axis=1, keepdims=True))


@kernel
def _softmax(scores: np.ndarray, fallback: np.ndarray) -> int:
    """Each row of `scores` is contiguous. Returns the number of impossible rows."""
    width, n_impossible = scores.shape[1], 0
    for row in range(len(scores)):
        largest, total = -np.inf, 0.0
        for k in range(width):
            largest = max(largest, scores[row, k])
        n_impossible += largest == -np.inf
        for k in range(width):
            scores[row, k] = np.exp(scores[row, k] - largest) if largest > -np.inf else fallback[k]
            total += scores[row, k]
        for k in range(width):
            scores[row, k] /= total
    return n_impossible
