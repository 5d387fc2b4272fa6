"""Members: the classifiers that an ensemble combines. The usual one pools a few networks."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import ClassVar, NamedTuple

import numpy as np

from bnens._core.counts.counts import Counts, has_moments, key_of
from bnens._core.data.encoding import Batch, Encoded
from bnens._core.data.schema import Schema
from bnens._core.families.draws import safe_log
from bnens._core.networks.factors import Factors
from bnens._core.networks.hiding import WithoutEach, hide_in_turn
from bnens._core.networks.log_tables import LogTables
from bnens._core.networks.network import FittedNetwork, SavedTables
from bnens._core.networks.scoring import log_normalize, normalize
from bnens._core.nodes.joints import Joints, PointJoints
from bnens._core.nodes.mixture import JointMixture
from bnens._core.nodes.state import ArrayStore, Loading, State, read_structure, require, write_structure
from bnens.exceptions import ModelFileError, ParameterError

_MOST_LOOKUP_FEATURES = 3


class Lookup(NamedTuple):
    """A member's `probabilities` (n_classes, n_states + 1, ...) for every row there can be over its `features`."""

    features: tuple[str, ...]
    probabilities: np.ndarray


class Member(ABC):
    """A subclass must give `proba`. Whatever else it leaves out is refused by name.

    Attributes
    ----------
    saved_as : the name of its saved state, under which the loader's registry lists the class
    adds_potentials : whether it adds up its networks' log posteriors, where other members average the networks
    reads_raw_cells : whether it wants `Encoded.raw`, in the place of the ensemble's codes
    """

    saved_as: ClassVar[str | None] = None
    adds_potentials: ClassVar[bool] = False

    @property
    def reads_raw_cells(self) -> bool:
        return False

    @property
    def networks(self) -> tuple[FittedNetwork, ...]:
        """Empty if it is not made of Bayesian networks."""
        return ()

    @property
    def network_weights(self) -> tuple[float, ...]:
        """Each network's share of this member's vote."""
        return tuple(1 / len(self.networks) for _ in self.networks)

    def assumed_priors(self) -> np.ndarray | None:
        """The shares of the classes in its networks, (n_classes,). None if it has none, or if they are potentials."""
        if self.adds_potentials or not self.networks:
            return None
        return np.array(self.network_weights) @ [network.class_probabilities for network in self.networks]

    @abstractmethod
    def proba(self, encoded: Encoded) -> np.ndarray:
        """(n_rows, n_classes), as a new array."""

    def log_proba(self, encoded: Encoded) -> np.ndarray:
        return safe_log(self.proba(encoded))

    @cached_property
    def used_features(self) -> tuple[str, ...]:
        """The features that its networks have."""
        return tuple(dict.fromkeys(name for network in self.networks for name in network.structure.features))

    def proba_without_each(self, schema: Schema, encoded: Encoded) -> WithoutEach:
        """`proba` with each of `used_features` hidden in turn. `schema` is the ensemble's."""
        return hide_in_turn(self.proba, schema, encoded, self.used_features)

    def scores_without_each(self, schema: Schema, encoded: Encoded) -> WithoutEach:
        """The same for `log_proba`. A row's answers may be off by a term that all classes share."""
        return hide_in_turn(self.log_proba, schema, encoded, self.used_features)

    @property
    def lookup(self) -> Lookup | None:
        """Its answers as one small table, if it has one. An ensemble of such members is summed in one step."""
        return None

    def joint(self) -> JointMixture | None:
        """The one distribution of the class and the features from which it predicts, if there is one."""
        return None

    def log_tables(self) -> LogTables | None:
        """Its log scores as a sum of lookups, if they are one."""
        return None

    def pool(self, joints: Joints) -> np.ndarray:
        """The probabilities (n_rows, ..., n_classes) that it would give if its networks had these joints."""
        raise ParameterError(f"A {type(self).__name__} has no networks whose tables could be drawn or held out.")

    def log_pool(self, joints: Joints) -> np.ndarray:
        """The logarithms of `pool`, for joints of shape (n_rows, n_classes)."""
        return safe_log(self.pool(joints))

    def check_posterior(self) -> None:
        """Refuse, unless its networks have a posterior together with the rest of the ensemble's."""
        for network in self.networks:
            network.check_posterior()

    def counted(self, batch: Batch) -> bool:
        """Whether these rows give the counts that it has beside the ensemble's."""
        return True

    def recounted(self, counts: Counts) -> "Member":
        """The same structures with other counts of the ensemble's tables."""
        raise ParameterError(f"Rows cannot be added to a {type(self).__name__}. Use fit.")

    def saved_tables(self, shared: Counts) -> SavedTables:
        """The tables to save once for all the members of an ensemble, whose own counts are `shared`."""
        return self.networks[0].saved_tables(shared)

    def to_state(self, arrays: ArrayStore) -> State:
        """What `from_state` needs, beside the tables that all members share."""
        raise ModelFileError(f"A {type(self).__name__} has no saved form. Store the model with pickle instead.")

    @classmethod
    def from_state(cls, state: State, loading: Loading) -> "Member":
        raise ModelFileError(f"A {cls.__name__} has no saved form.")


@dataclass(frozen=True, eq=False)
class PosteriorPool(Member):
    """The mean of the class posteriors of some networks, which all have the same features."""

    saved_as = "posterior"

    pooled: tuple[FittedNetwork, ...]

    @property
    def networks(self) -> tuple[FittedNetwork, ...]:
        return self.pooled

    @property
    def features(self) -> tuple[str, ...]:
        first = self.pooled[0]
        return key_of(first.schema, first.structure.features)

    def proba(self, encoded: Encoded) -> np.ndarray:
        if self.lookup is not None:
            return self._factors.total(encoded.codes)
        return self.pool(PointJoints(encoded))

    def log_proba(self, encoded: Encoded) -> np.ndarray:
        if len(self.pooled) > 1:
            return super().log_proba(encoded)
        return self.pooled[0].log_proba(encoded)

    def proba_without_each(self, schema: Schema, encoded: Encoded) -> WithoutEach:
        if self.lookup is not None:
            return super().proba_without_each(schema, encoded)
        first, *others = (network.proba_without_each(encoded) for network in self.pooled)
        features, known, hidden = first
        for other in others:
            known += other.known
            hidden += other.hidden[[other.features.index(name) for name in features]]
        return WithoutEach(features, known / len(self.pooled), hidden / len(self.pooled))

    def scores_without_each(self, schema: Schema, encoded: Encoded) -> WithoutEach:
        if len(self.pooled) > 1:
            return self.proba_without_each(schema, encoded).map(safe_log)
        return self.pooled[0].scores_without_each(encoded)

    def joint(self) -> JointMixture | None:
        return JointMixture.single(self.pooled[0]) if len(self.pooled) == 1 else None

    def pool(self, joints: Joints) -> np.ndarray:
        parts = (normalize(joints.of(network), network.class_probabilities) for network in self.pooled)
        return reduce(np.add, parts) / len(self.pooled)

    def log_pool(self, joints: Joints) -> np.ndarray:
        if len(self.pooled) > 1:
            return super().log_pool(joints)
        return log_normalize(joints.of(self.pooled[0]), self.pooled[0].class_probabilities)

    def log_tables(self) -> LogTables | None:
        return self.pooled[0].log_tables() if len(self.pooled) == 1 else None

    @cached_property
    def lookup(self) -> Lookup | None:
        is_small = len(self.features) <= _MOST_LOOKUP_FEATURES and not has_moments(self.pooled[0].schema, self.features)
        # Only the mode can make a row impossible, which a table of answers could not report.
        if len(self.pooled) == 1 or not is_small or self.pooled[0].estimate == "map":
            return None
        return Lookup(self.features, self.every_answer)

    @cached_property
    def every_answer(self) -> np.ndarray:
        """(n_classes, n_states + 1, ...) over `features`, which must be few and discrete."""
        return np.mean([_every_answer(network, self.features) for network in self.pooled], axis=0)

    @cached_property
    def _factors(self) -> Factors:
        return Factors(self.pooled[0].schema, [self.features], [self.every_answer], len(self.every_answer))

    def recounted(self, counts: Counts) -> "PosteriorPool":
        return PosteriorPool(tuple(network.recounted(counts) for network in self.pooled))

    def to_state(self, arrays: ArrayStore) -> State:
        return {"structures": [write_structure(network.structure, network.schema) for network in self.pooled]}

    @classmethod
    def from_state(cls, state: State, loading: Loading) -> "PosteriorPool":
        structures = [read_structure(structure, loading.schema) for structure in state["structures"]]
        require(len({frozenset(structure.features) for structure in structures}) == 1, "a member is malformed")
        return cls(tuple(map(loading.network, structures)))


def _every_answer(network: FittedNetwork, features: tuple[str, ...]) -> np.ndarray:
    """The whole joint, with its sum over each feature in that feature's last slot, normalized over the classes."""
    parameters = network.parameters
    operands: list[object] = [parameters.classes, [0]]
    for name, table in parameters.tables.items():
        axes = [1 + features.index(other) for other in network.structure.family(name)]
        operands += [table, [0, *axes]]
    joint = np.einsum(*operands, range(1 + len(features)))  # type: ignore[call-overload]
    for axis in range(1, joint.ndim):
        joint = np.concatenate([joint, joint.sum(axis=axis, keepdims=True)], axis=axis)
    impossible = joint.sum(axis=0) == 0
    joint[:, impossible] = parameters.classes[:, None]
    return joint / joint.sum(axis=0)
