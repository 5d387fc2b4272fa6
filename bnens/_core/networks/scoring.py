"""The log joint probability of rows and classes under one set of parameters."""

from functools import cached_property

import numpy as np

from bnens._core.data.encoding import Encoded
from bnens._core.data.schema import Schema, slot_of
from bnens._core.families.draws import safe_log
from bnens._core.families.parameters import Parameters
from bnens._core.families.registry import family_of
from bnens._core.graphs.structure import Structure
from bnens._core.networks.factors import BlanketSums, Factors
from bnens._core.networks.inference import Evidence, Inference
from bnens._core.networks.row_elimination import Marginalizer
from bnens._core.networks.scores import answer_again, hide_in_turn
from bnens._core.networks.tree_sums import TreeSums


class Scorer:
    """The log joint as a sum of three parts.

    They are the tables of which a row has every feature, the other tables with the missing states summed out,
    and the densities of the features that have no states.
    """

    def __init__(self, schema: Schema, structure: Structure, parameters: Parameters) -> None:
        self._schema, self._features, self._discrete = schema, structure.features, list(parameters.tables)
        scopes = [structure.family(name) for name in self._discrete]
        logs = [safe_log(table) for table in parameters.tables.values()]
        parents = sorted({*structure.class_parents, *(parent for scope in scopes for parent in scope[:-1])})
        self._is_tree = not structure.class_parents and all(len(scope) <= 2 for scope in scopes)
        self._log_classes: np.ndarray | float = safe_log(parameters.classes)
        if structure.class_parents:  # P(class | parents) is then a table like any other, and no constant
            scopes.append(structure.class_parents)
            logs.append(safe_log(parameters.classes))
            self._log_classes = 0.0
        self._factors = Factors(schema, scopes, logs, len(parameters.classes))
        self._parent_slots = np.array([slot_of(schema, name) for name in parents], dtype=np.int64)
        self._parent_sizes = np.array([schema[name].n_states for name in parents], dtype=np.int64)
        self._inference = Inference(schema, structure, parameters)
        self._densities = self._inference.densities
        self._has_states_in_densities = any(
            parent in parameters.tables for name in parameters.densities for parent in structure.parents[name]
        )

    def log_joint(self, encoded: Encoded, *, sum_out: bool = True) -> np.ndarray:
        """log p(observed values, class), (n_rows, width). Without `sum_out`, a missing parent's factors drop."""
        scores = self._factors.total(encoded.codes)
        scores += self._log_classes
        left: np.ndarray | tuple[()] = ()
        if sum_out and (encoded.codes.max(axis=1)[self._parent_slots] == self._parent_sizes).any():
            left = self._sum_out(encoded.codes, scores)
        for density in self._densities.values():
            density.add(encoded, scores)
        if len(left):
            scores[left] = self._inference.log_joint(Evidence(encoded.take(np.asarray(left))))
        return scores

    def most_probable(self, encoded: Encoded) -> tuple[np.ndarray, np.ndarray]:
        """For each row and class, the most probable values of the missing discrete features, and their log joint.

        No value is the state for "missing". Gaussian values that say nothing of the states are not in the log joint.

        Returns
        -------
        codes : (n_discrete, n_rows, width), the rows' own with those values filled in
        scores : (n_rows, width)
        """
        codes = np.repeat(encoded.codes[..., None], self._factors.width, axis=-1)
        scores = self._factors.total(encoded.codes) + self._log_classes
        left = np.arange(len(encoded))
        if not self._has_states_in_densities:  # the kernel knows only tables
            left = self._marginalizer.maximize(encoded.codes, scores, codes)
        if len(left):
            columns = (self._schema[name] for name in self._discrete)
            values = {own.name: safe_log(1.0 * (np.arange(own.n_states) < own.n_values)) for own in columns}
            codes[:, left], scores[left] = self._inference.most_probable(Evidence(encoded.take(left), None, values))
        return codes, scores

    def log_joint_without_each(self, encoded: Encoded) -> np.ndarray:
        """(n_features + 1, n_rows, width): with each of the structure's features hidden, and last with none."""
        if any(density.has_parents for density in self._densities.values()):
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
        """What hiding a feature adds to the log joint. It is NaN in the rows that must be scored again."""
        if density := self._densities.get(family_of(self._schema, name)):
            return density.change(encoded, name, self._factors.width)
        return self._blankets.change(encoded.codes, name)

    def _sum_out(self, codes: np.ndarray, scores: np.ndarray) -> np.ndarray:
        """Returns the positions of the rows that take too many terms for the kernels."""
        if not self._is_tree:
            return self._marginalizer.add(codes, scores)
        unsafe = self._tree.add(codes, scores)
        if not len(unsafe):
            return unsafe
        rest = scores[unsafe]  # those rows underflow, so they are summed in logs
        left = self._marginalizer.add(np.ascontiguousarray(codes[:, unsafe]), rest)
        scores[unsafe] = rest
        return unsafe[left]

    @cached_property
    def _blankets(self) -> BlanketSums:
        return BlanketSums(self._schema, self._factors)

    @cached_property
    def _tree(self) -> TreeSums:
        return TreeSums(self._schema, self._factors)

    @cached_property
    def _marginalizer(self) -> Marginalizer:
        return Marginalizer(self._schema, self._discrete, self._factors)
