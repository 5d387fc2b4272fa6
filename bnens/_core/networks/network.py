"""A Bayesian network over the class and some features, which is a structure with parameters, and mixtures of those.

The parameters are *counted* (a conjugate prior updated by rows), *given* (imported), or *fitted to the class*. Each
kind is a subclass of `FittedNetwork`, which is what members and tools work with. Users see it as a `Network`.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np

from bnens._core.counts.counts import Counts
from bnens._core.data.encoding import Batch, Encoded
from bnens._core.data.schema import Schema
from bnens._core.families.draws import SharedDraw, safe_log
from bnens._core.families.family import Posterior
from bnens._core.families.parameters import Draws, Parameters
from bnens._core.families.priors import Prior
from bnens._core.graphs.structure import Structure, scopes_of
from bnens._core.networks.inference import Inference
from bnens._core.networks.scores import log_sum, normalize
from bnens._core.networks.scoring import Scorer
from bnens.exceptions import DataError, ParameterError


class LogTables(NamedTuple):
    """The class probabilities are the softmax of `intercept` plus one entry of each table.

    A row that is impossible in every class has no answer.

    Attributes
    ----------
    intercept : (n_classes,)
    scopes : the features of each table
    table : builds the table at a position, (n_classes, n_states + 1, ...). A feature's last slot is for a missing
        value. An entry is NaN if no lookup gives the answer, because a feature has to be summed out.
    """

    schema: Schema
    intercept: np.ndarray
    scopes: Sequence[tuple[str, ...]]
    table: Callable[[int], np.ndarray]


def _lookup_logs(probabilities: np.ndarray) -> np.ndarray:
    """A table (n_classes, *states) as logs, with a slot for a missing value on each axis: NaN, as it needs a sum."""
    logs = safe_log(probabilities)
    for axis in range(1, logs.ndim):
        widths = [(0, int(other == axis)) for other in range(logs.ndim)]
        if logs.shape[axis] == 1:  # a missing feature can only be in its one state
            logs = np.pad(logs, widths, mode="edge")
        else:
            logs = np.pad(logs, widths, constant_values=np.nan)
    return logs


class JointScorer(Protocol):
    """What scores a network's rows: a `Scorer`, unless the network keeps its tables in a form of its own."""

    def log_joint(self, encoded: Encoded, *, sum_out: bool = ...) -> np.ndarray: ...

    def log_joint_without_each(self, encoded: Encoded) -> np.ndarray: ...


class FittedNetwork(ABC):
    """P(class, features) = P(class | its parents) * the product over features of P(feature | class, its parents).

    A subclass gives the attributes below, `parameters` and the strength of its arcs. If it has a
    posterior it also gives `posteriors`, from which leaving rows out and drawing follow.

    Attributes
    ----------
    counts : what the network knows of training rows; empty if it saw none
    """

    structure: Structure
    counts: Counts
    prior: Prior
    estimate: str

    @property
    def schema(self) -> Schema:
        return self.counts.schema

    @property
    def target(self) -> str:
        return self.schema.target

    @property
    @abstractmethod
    def parameters(self) -> Parameters:
        """The values with which it predicts."""

    @property
    def class_probabilities(self) -> np.ndarray:
        """P(class), with any parents of the class summed out: (n_classes,)."""
        return self._class_marginal if self.structure.class_parents else self.parameters.classes

    @cached_property
    def _class_marginal(self) -> np.ndarray:
        return np.exp(self.inference.log_marginal([self.target]))

    @abstractmethod
    def relevance(self, feature: str) -> float:
        """I(feature; class), in nats."""

    @abstractmethod
    def arc_information(self, parent: str, child: str) -> float:
        """I(child; parent | class), in nats."""

    # Scoring

    @cached_property
    def scorer(self) -> JointScorer:
        return Scorer(self.schema, self.structure, self.parameters)

    @cached_property
    def inference(self) -> Inference:
        return Inference(self.schema, self.structure, self.parameters)

    def log_joint(self, encoded: Encoded, *, sum_out: bool = True) -> np.ndarray:
        """log p(observed values, class): (n_rows, n_classes). Without `sum_out`, a missing parent's factors drop."""
        return self.scorer.log_joint(encoded, sum_out=sum_out)

    def proba(self, encoded: Encoded) -> np.ndarray:
        return normalize(self.log_joint(encoded), self.class_probabilities)

    def log_joint_without_each(self, encoded: Encoded) -> np.ndarray:
        """(n_features + 1, n_rows, n_classes): with each of the structure's features hidden, and last with none."""
        return self.scorer.log_joint_without_each(encoded)

    def posterior_table(self, features: tuple[str, ...]) -> np.ndarray:
        """P(class | features) for every row there can be: (n_classes, n_states + 1, ...).

        `features` are all of its own, which must be few and discrete. The last slot of each has it summed out.
        """
        parameters = self.parameters
        operands: list[object] = [
            parameters.classes,
            [0, *(1 + features.index(name) for name in self.structure.class_parents)],
        ]
        for name, table in parameters.tables.items():
            axes = [1 + features.index(other) for other in self.structure.family(name)]
            operands += [table, [0, *axes]]
        joint = np.einsum(*operands, range(1 + len(features)))  # type: ignore[call-overload]
        for axis in range(1, joint.ndim):
            joint = np.concatenate([joint, joint.sum(axis=axis, keepdims=True)], axis=axis)
        impossible = joint.sum(axis=0) == 0
        joint[:, impossible] = self.class_probabilities[:, None]
        return joint / joint.sum(axis=0)

    def log_tables(self) -> LogTables | None:
        """Its log joint as a sum of lookups, if it is one. The features must be discrete."""
        features = self.structure.features

        def table(position: int) -> np.ndarray:
            if position == len(features):
                return _lookup_logs(self.parameters.classes)
            probabilities = self.parameters.tables[features[position]]
            logs = _lookup_logs(probabilities)
            if probabilities.shape[-1] == 1:
                return np.zeros_like(logs)
            # A missing child sums to one. If an observed variable depends on it, that variable's table has the NaN.
            logs[..., -1] = 0.0
            return logs

        # A class with parents has a table of its own, the last.
        intercept = np.ones(len(self.schema.classes)) if self.structure.class_parents else self.class_probabilities
        return LogTables(self.schema, safe_log(intercept), scopes_of(self.structure), table)

    def uses_a_feature(self) -> bool:
        """Whether any feature could bear on the class."""
        linked = (name for name in self.structure.features if name not in self.structure.classless)
        return any(self.schema[name].n_states != 1 for name in (*linked, *self.structure.class_parents))

    # The posterior

    def check_posterior(self) -> None:
        """Refuse, unless the parameters have a posterior in closed form."""
        raise ParameterError("This network's tables were given, not learned, so it has no posterior. Fit it first.")

    def posteriors(self) -> dict[str, Posterior]:
        """Of the target, and then of each feature in topological order."""
        self.check_posterior()
        return {}

    def recounted(self, counts: Counts) -> "FittedNetwork":
        """The same structure and prior, with other counts of the same tables."""
        raise DataError("This network's tables were given, not counted, so rows cannot be added to them. Use fit.")

    def held_out_log_joint(self, held: Batch, *, sum_out: bool = True) -> np.ndarray:
        """Each row's log joint as if its weight in `held` had not been counted.

        A row was counted only in the tables whose whole family it has, so only those factors change.
        """
        scores = self.log_joint(held.encoded, sum_out=sum_out)
        for posterior in self.posteriors().values():
            posterior.add_held_out_change(self.estimate, held, scores)
        return scores

    def draw(self, size: int, random: np.random.Generator, shared: SharedDraw | None = None) -> Draws:
        """Parameters from the posterior. With `shared` they move together with those of the other networks."""
        if shared is None:
            return {name: posterior.draw(size, random) for name, posterior in self.posteriors().items()}
        return {name: posterior.draw_shared(shared) for name, posterior in self.posteriors().items()}

    def log_joint_under(self, draws: Draws, encoded: Encoded, *, sum_out: bool = True) -> np.ndarray:
        """The log joint under each of these draws: (n_rows, n_draws, n_classes)."""
        scorer = Scorer(self.schema, self.structure, Parameters.of_draws(self.target, draws))
        return scorer.log_joint(encoded, sum_out=sum_out).reshape(len(encoded), -1, len(self.schema.classes))

    def drawn_log_joint(
        self,
        encoded: Encoded,
        size: int,
        random: np.random.Generator,
        shared: SharedDraw | None,
        *,
        sum_out: bool = True,
    ) -> np.ndarray:
        """The log joint under `size` new draws: (n_rows, size, n_classes)."""
        return self.log_joint_under(self.draw(size, random, shared), encoded, sum_out=sum_out)

    def cells_of_a_draw(self) -> int:
        """The size of the working array that one draw of `drawn_log_joint` needs, the rows aside."""
        return sum(table.size for table in self.parameters.tables.values())


@dataclass(frozen=True, eq=False)
class JointMixture:
    """The weighted mean of the joints of some networks, which have the same schema and the same features.

    Attributes
    ----------
    weights : (n_networks,), positive, with a sum of one
    """

    networks: tuple[FittedNetwork, ...]
    weights: np.ndarray

    @classmethod
    def of(cls, networks: tuple[FittedNetwork, ...], weights: np.ndarray) -> "JointMixture":
        """From weights of any sum. A network of weight zero is left out."""
        kept = np.flatnonzero(weights)
        return cls(tuple(networks[position] for position in kept), weights[kept] / weights.sum())

    @classmethod
    def single(cls, network: FittedNetwork) -> "JointMixture":
        return cls((network,), np.ones(1))

    @property
    def schema(self) -> Schema:
        return self.networks[0].schema

    @property
    def features(self) -> tuple[str, ...]:
        """Those of the schema that it describes, in the schema's order."""
        described = set(self.networks[0].structure.features)
        return tuple(name for name in self.schema.features if name in described)

    def log_joint(self, encoded: Encoded) -> np.ndarray:
        """log p(observed values, class): (n_rows, n_classes). Missing values are summed out exactly."""
        pairs = zip(self.networks, self.weights, strict=True)
        return log_sum(network.log_joint(encoded) + np.log(weight) for network, weight in pairs)
