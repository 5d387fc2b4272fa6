"""The leaves of a model's tree: a Bayesian network, or tables of potentials that were fitted to the class."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.special import softmax

from bnens._core.counts.counts import Counts
from bnens._core.data.encoding import Encoded
from bnens._core.data.schema import Schema
from bnens._core.families.draws import safe_log
from bnens._core.families.words.posterior import log_rates
from bnens._core.networks.factors import Factors
from bnens._core.networks.kinds import ClassFittedNetwork
from bnens._core.networks.network import FittedNetwork, JointMixture, LogTables
from bnens._core.networks.scores import Scores, WithoutEach
from bnens._core.nodes.card import Card
from bnens._core.nodes.node import Leaf
from bnens._core.nodes.scoring import Scoring
from bnens.exceptions import ParameterError


@dataclass(frozen=True, eq=False)
class NetworkLeaf(Leaf):
    """One network, whose logs are its log joint."""

    network: FittedNetwork

    @cached_property
    def schema(self) -> Schema:  # type: ignore[override]
        return self.network.schema

    def scores(self, scoring: Scoring) -> Scores:
        return Scores.of_logs(scoring.log_joint(self.network), self.network.class_probabilities)

    def without_each(self, encoded: Encoded) -> WithoutEach:
        logs = self.network.log_joint_without_each(encoded)
        return WithoutEach(self.used_features, Scores.of_logs(logs, self.network.class_probabilities))

    def word_logs(self, feature: str, bag: sparse.csr_array) -> np.ndarray:
        rates = self.network.parameters.densities[feature].rates
        logs = np.broadcast_to(log_rates(rates), (len(self.schema.classes), bag.shape[1]))
        return bag.data[:, None] * logs.T[bag.indices]

    @cached_property
    def networks(self) -> tuple[FittedNetwork, ...]:
        return (self.network,)

    @cached_property
    def used_features(self) -> tuple[str, ...]:
        return self.network.structure.features

    def joint(self) -> JointMixture | None:
        return JointMixture.single(self.network)

    def log_tables(self) -> LogTables | None:
        return self.network.log_tables()

    def check_posterior(self) -> None:
        self.network.check_posterior()

    def recounted(self, counts: Counts) -> "NetworkLeaf":
        return replace(self, network=self.network.recounted(counts))


class PotentialLeaf(Leaf):
    """A leaf whose class probabilities are the softmax of a sum of log potentials."""

    adds_potentials = True

    @abstractmethod
    def logs(self, encoded: Encoded) -> np.ndarray:
        """The sum of the log potentials: (n_rows, n_classes)."""

    def scores(self, scoring: Scoring) -> Scores:
        return Scores.of_logs(self.logs(scoring.encoded))

    def check_posterior(self) -> None:
        raise ParameterError(
            "This model's tables were fitted to the class, not counted, so it has no posterior and no "
            "leave-one-out scores. For those, use a counted model, such as the forest or TAN."
        )


@dataclass(frozen=True, eq=False)
class PotentialTable:
    """The class posterior of a fully connected network over `features`, which are in the schema's order.

    Attributes
    ----------
    logs : (n_classes, *states), the log potentials
    weights : (*states), positive and in proportion to the probability of each combination of states
    unknown : (n_classes,), the log potentials of a table of one feature when that is unobserved. None sums it out
    step : in a table of whole points, the log odds of one. An unobserved value gets whole points too
    """

    features: tuple[str, ...]
    logs: np.ndarray
    weights: np.ndarray
    unknown: np.ndarray | None = None
    step: float | None = None

    def network(self, schema: Schema) -> FittedNetwork:
        return ClassFittedNetwork(schema, self.features, self.logs, self.weights)

    def with_unobserved_states(self) -> np.ndarray:
        """(n_classes, n_states + 1, ...). The last slot of each feature holds the potentials with it summed out."""
        logs = self._summed_out()
        if self.step is None:
            return logs
        log_odds = self.step * np.round((logs[1] - logs[0]) / self.step)
        return np.stack([-log_odds / 2, log_odds / 2])

    def _summed_out(self) -> np.ndarray:
        if self.unknown is not None:
            return np.column_stack([self.logs, self.unknown])
        joint = softmax(self.logs, axis=0) * self.weights
        for axis in range(1, joint.ndim):
            joint = np.concatenate([joint, joint.sum(axis=axis, keepdims=True)], axis=axis)
        # No mean of the posteriors is below the least of them, so anything lower is underflow.
        least = self.logs.min() - self.logs.max() - np.log(len(joint))
        logs = np.maximum(safe_log(joint / joint.sum(axis=0)), least)
        logs -= logs.mean(axis=0)
        logs[tuple(map(slice, self.logs.shape))] = self.logs
        return logs


@dataclass(frozen=True, eq=False)
class Potentials(PotentialLeaf):
    """The log potentials are `intercept` (n_classes,) plus one entry of each table. A scorecard is one such leaf."""

    schema: Schema
    intercept: np.ndarray
    tables: tuple[PotentialTable, ...]
    card: Card | None = None

    def logs(self, encoded: Encoded) -> np.ndarray:
        return self._factors.total(encoded.codes) + self.intercept

    def without_each(self, encoded: Encoded) -> WithoutEach:
        logs = np.tile(self.logs(encoded), (len(self.used_features) + 1, 1, 1))
        for position, name in enumerate(self.used_features):
            logs[position] += self._factors.change(encoded.codes, name)
        return WithoutEach(self.used_features, Scores.of_logs(logs))

    @cached_property
    def networks(self) -> tuple[FittedNetwork, ...]:
        """One for each table, and last the intercept, as a network of the class alone."""
        intercept = PotentialTable((), self.intercept, np.ones(()))
        return tuple(table.network(self.schema) for table in (*self.tables, intercept))

    @cached_property
    def used_features(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for table in self.tables for name in table.features))

    def log_tables(self) -> LogTables:
        scopes = [table.features for table in self.tables]
        return LogTables(self.schema, self.intercept, scopes, lambda index: self.tables[index].with_unobserved_states())

    @cached_property
    def _factors(self) -> Factors:
        scopes = [table.features for table in self.tables]
        tables = [table.with_unobserved_states() for table in self.tables]
        return Factors(self.schema, scopes, tables, len(self.schema.classes))
