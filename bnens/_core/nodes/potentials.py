"""Tables of log potentials that were fitted to the class, and the member that adds them up."""

from abc import abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import log_softmax, softmax

from bnens._core.counts.counts import Counts
from bnens._core.data.encoding import Encoded
from bnens._core.data.schema import Schema
from bnens._core.families.draws import safe_log
from bnens._core.families.priors import Prior
from bnens._core.networks.factors import Factors
from bnens._core.networks.given import ClassFittedNetwork
from bnens._core.networks.hiding import WithoutEach
from bnens._core.networks.log_tables import LogTables
from bnens._core.networks.network import FittedNetwork, SavedTables
from bnens._core.nodes.members import Member
from bnens._core.nodes.state import ArrayStore, Loading, State, read_key, require, write_features
from bnens.exceptions import ParameterError


@dataclass(frozen=True, eq=False)
class PotentialTable:
    """The class posterior of a fully connected network over `features`, which are in the schema's order.

    Attributes
    ----------
    logs : (n_classes, *states), the log potentials
    weights : (*states), positive and in proportion to the probability of each cell
    unknown : (n_classes,), the log potentials of a table of one feature when that is unknown. None sums it out
    """

    features: tuple[str, ...]
    logs: np.ndarray
    weights: np.ndarray
    unknown: np.ndarray | None = None

    def network(self, schema: Schema) -> FittedNetwork:
        return ClassFittedNetwork(schema, self.features, self.logs, self.weights)

    def with_unobserved_states(self) -> np.ndarray:
        """(n_classes, n_states + 1, ...). The last slot of each feature holds the potentials with it summed out."""
        if self.unknown is not None:
            return np.column_stack([self.logs, self.unknown])
        joint = softmax(self.logs, axis=0) * self.weights
        for axis in range(1, joint.ndim):
            joint = np.concatenate([joint, joint.sum(axis=axis, keepdims=True)], axis=axis)
        logs = np.maximum(safe_log(joint / joint.sum(axis=0)), self.logs.min() - self.logs.max() - np.log(len(joint)))
        logs -= logs.mean(axis=0)
        logs[tuple(map(slice, self.logs.shape))] = self.logs
        return logs


class AddingMember(Member):
    """A member whose log posterior is a sum of log potentials, which were fitted to the class."""

    adds_potentials = True

    @abstractmethod
    def logs(self, encoded: Encoded) -> np.ndarray:
        """The sum of the log potentials: (n_rows, n_classes)."""

    def proba(self, encoded: Encoded) -> np.ndarray:
        return softmax(self.logs(encoded), axis=1)

    def log_proba(self, encoded: Encoded) -> np.ndarray:
        return log_softmax(self.logs(encoded), axis=1)

    def proba_without_each(self, schema: Schema, encoded: Encoded) -> WithoutEach:
        return self.scores_without_each(schema, encoded).map(lambda logs: softmax(logs, axis=-1))

    def check_posterior(self) -> None:
        raise ParameterError(
            "This model's tables were fitted to the class, not counted, so it has no posterior, no intervals and no "
            "leave-one-out scores. For those, use a counted model, such as the forest or TAN."
        )


@dataclass(frozen=True, eq=False)
class PotentialSum(AddingMember):
    """The product of some tables' class posteriors, and of exp(`intercept`), which is (n_classes,)."""

    saved_as = "potentials"

    schema: Schema
    intercept: np.ndarray
    tables: tuple[PotentialTable, ...]

    @cached_property
    def networks(self) -> tuple[FittedNetwork, ...]:
        """One for each table, and last the intercept, as a network of the class alone."""
        intercept = PotentialTable((), self.intercept, np.ones(()))
        return tuple(table.network(self.schema) for table in (*self.tables, intercept))

    def logs(self, encoded: Encoded) -> np.ndarray:
        return self._factors.total(encoded.codes) + self.intercept

    @cached_property
    def used_features(self) -> tuple[str, ...]:
        return tuple(self._factors.mentions)

    def scores_without_each(self, schema: Schema, encoded: Encoded) -> WithoutEach:
        known = self.logs(encoded)
        hidden = np.empty((len(self.used_features), *known.shape))
        for line, name in enumerate(self.used_features):
            np.add(known, self._factors.change(encoded.codes, name), out=hidden[line])
        return WithoutEach(self.used_features, known, hidden)

    def log_tables(self) -> LogTables:
        scopes = [table.features for table in self.tables]
        return LogTables(self.schema, self.intercept, scopes, lambda index: self.tables[index].with_unobserved_states())

    def saved_tables(self, shared: Counts) -> SavedTables:
        return SavedTables("rows", shared, Prior(), "mean")

    def to_state(self, arrays: ArrayStore) -> State:
        state: State = {
            "intercept": arrays.put([self.intercept]),
            "tables": [write_features(table.features, self.schema) for table in self.tables],
            "logs": arrays.put(table.logs for table in self.tables),
            "weights": arrays.put(table.weights for table in self.tables),
        }
        if unknown := [table.unknown for table in self.tables if table.unknown is not None]:
            state["with_unknown"] = [index for index, table in enumerate(self.tables) if table.unknown is not None]
            state["unknown"] = arrays.put(unknown)
        return state

    @classmethod
    def from_state(cls, state: State, loading: Loading) -> "PotentialSum":
        schema, arrays, n_classes = loading.schema, loading.arrays, len(loading.schema.classes)
        keys = [read_key(positions, schema) for positions in state["tables"]]
        shapes = [tuple(schema[name].n_states for name in key) for key in keys]
        logs = arrays.get(state["logs"], [(n_classes, *shape) for shape in shapes])
        weights = arrays.get(state["weights"], shapes)
        require(all((own > 0).all() for own in weights), "a table's weights are not positive")
        (intercept,) = arrays.get(state["intercept"], [(n_classes,)])
        unknown = {}
        if indices := state.get("with_unknown"):
            require(
                all(len(keys[index]) == 1 for index in indices), "a table of a pair has points for an unknown value"
            )
            unknown = dict(zip(indices, arrays.get(state["unknown"], [(n_classes,)] * len(indices)), strict=True))
        return cls(
            schema, intercept, tuple(map(PotentialTable, keys, logs, weights, map(unknown.get, range(len(keys)))))
        )

    @cached_property
    def _factors(self) -> Factors:
        scopes, tables = (
            [table.features for table in self.tables],
            [table.with_unobserved_states() for table in self.tables],
        )
        return Factors(self.schema, scopes, tables, len(self.schema.classes))
