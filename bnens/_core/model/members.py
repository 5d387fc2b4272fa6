"""Members: a few networks pooled into one classifier."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Protocol

import numpy as np

from bnens._core.counts.counts import Counts, key_of
from bnens._core.data.encoding import Encoded
from bnens._core.inference.factors import Factors
from bnens._core.inference.joint_sums import JointSums
from bnens._core.inference.scoring import log_normalize, normalize, safe_log
from bnens._core.inference.tree_sums import SAFE_PRODUCT
from bnens._core.model.network import Network
from bnens._core.parameters.structure import Structure


class LogJoint(Protocol):
    """Some log joint (n_rows, ..., n_classes) that stands in for a network's own, such as a held-out or a drawn one.

    `sum_out` is the scorer's, and `recode` turns the ensemble's codes into the network's.
    """

    def __call__(
        self, network: Network, *, sum_out: bool = True, recode: Callable[[Encoded], Encoded] = ...
    ) -> np.ndarray: ...


class Member(Protocol):
    @property
    def networks(self) -> tuple[Network, ...]: ...

    def proba(self, encoded: Encoded) -> np.ndarray: ...

    def log_proba(self, encoded: Encoded) -> np.ndarray: ...

    def pool(self, log_joint: LogJoint, encoded: Encoded, held_out: np.ndarray | float = 0.0) -> np.ndarray:
        """The probabilities that these joints give. Each row's weight `held_out` is to count as unseen."""


def unchanged(encoded: Encoded) -> Encoded:
    return encoded


@dataclass(frozen=True, eq=False)
class PosteriorPool:
    """The mean of some networks' class posteriors. They all have the same features."""

    networks: tuple[Network, ...]

    @property
    def features(self) -> tuple[str, ...]:
        first = self.networks[0]
        return key_of(first.schema, first.structure.features)

    def recounted(self, counts: Counts) -> "PosteriorPool":
        return PosteriorPool(tuple(replace(network, counts=counts) for network in self.networks))

    def proba(self, encoded: Encoded) -> np.ndarray:
        if self.is_small:
            return self._lookup.total(encoded.codes)
        return self.pool(_own_joint(encoded), encoded)

    def log_proba(self, encoded: Encoded) -> np.ndarray:
        if len(self.networks) > 1:
            return safe_log(self.proba(encoded))
        network = self.networks[0]
        return log_normalize(network._scorer.log_joint(encoded), network._classes)

    def pool(self, log_joint: LogJoint, encoded: Encoded, held_out: np.ndarray | float = 0.0) -> np.ndarray:
        parts = (normalize(log_joint(network), network._classes) for network in self.networks)
        return reduce(np.add, parts) / len(self.networks)

    @cached_property
    def is_small(self) -> bool:
        """Whether it pools networks over at most three discrete features, so that `answers` is worth keeping."""
        schema = self.networks[0].schema
        discrete = all(schema[name].kind != "gaussian" for name in self.features)
        return discrete and len(self.features) <= 3 and len(self.networks) > 1

    @cached_property
    def answers(self) -> np.ndarray:
        """The probabilities for every row there can be: (n_classes, n_states + 1, ...) over `features`."""
        return np.mean([_answers(network, self.features) for network in self.networks], axis=0)

    @cached_property
    def _lookup(self) -> Factors:
        return Factors(self.networks[0].schema, [self.features], [self.answers], len(self.answers))


def _own_joint(encoded: Encoded) -> LogJoint:
    return lambda network, sum_out=True, recode=unchanged: network._scorer.log_joint(recode(encoded), sum_out=sum_out)


def _answers(network: Network, features: tuple[str, ...]) -> np.ndarray:
    parameters = network._parameters
    operands: list[object] = [parameters.classes, [0]]
    for name, table in parameters.tables.items():
        operands += [table, [0, *(1 + features.index(other) for other in network.structure.family(name))]]
    joint = np.einsum(*operands, range(1 + len(features)))  # type: ignore[call-overload]
    for axis in range(1, joint.ndim):
        joint = np.concatenate([joint, joint.sum(axis=axis, keepdims=True)], axis=axis)
    joint += (joint.sum(axis=0) == 0) * parameters.classes.reshape(-1, *[1] * len(features))
    return joint / joint.sum(axis=0)


@dataclass(frozen=True, eq=False)
class JointPool:
    """AODE: the sum of the joints of one-parent networks, over the parents that are usable in a row.

    A parent is usable if its value is present and weighed `min_support` or more in training. A row with no
    usable parent goes to `fallback`, the naive Bayes network whose features, counts and prior they all share.
    """

    fallback: Network
    min_support: float

    @cached_property
    def networks(self) -> tuple[Network, ...]:
        features = self.fallback.structure.features
        forks = {hub: Structure.fork(hub, *(name for name in features if name != hub)) for hub in features}
        return tuple(replace(self.fallback, structure=fork, _anchor=hub) for hub, fork in forks.items())

    def recounted(self, counts: Counts) -> "JointPool":
        return JointPool(replace(self.fallback, counts=counts), self.min_support)

    def proba(self, encoded: Encoded) -> np.ndarray:
        sums = self._sums(encoded.codes)
        if (sums < SAFE_PRODUCT).any():
            rows = np.flatnonzero(sums.min(axis=1) < SAFE_PRODUCT)
            rest = encoded.take(rows)
            sums[rows] = self.pool(_own_joint(rest), rest)
        return sums / np.einsum("nk->n", sums)[:, None]

    def log_proba(self, encoded: Encoded) -> np.ndarray:
        return log_normalize(self._sum_joints(_own_joint(encoded), encoded, 0.0), self.fallback._classes)

    def pool(self, log_joint: LogJoint, encoded: Encoded, held_out: np.ndarray | float = 0.0) -> np.ndarray:
        return normalize(self._sum_joints(log_joint, encoded, held_out), self.fallback._classes)

    @cached_property
    def _sums(self) -> JointSums:
        return JointSums(self.networks, np.concatenate(self._supports) >= self.min_support)

    @cached_property
    def _supports(self) -> list[np.ndarray]:
        """The training weight of each feature's states; a hidden cell has none."""
        counts = self.fallback.counts
        return [np.append(counts.table(name).sum(axis=0)[:-1], -np.inf) for name in counts.schema.features]

    def _sum_joints(self, log_joint: LogJoint, encoded: Encoded, held_out: np.ndarray | float) -> np.ndarray:
        total = log_joint(self.fallback, sum_out=False)
        usable = np.array([support[codes] for support, codes in zip(self._supports, encoded.codes, strict=True)])
        usable = usable - held_out >= self.min_support
        total[usable.any(axis=0)] = -np.inf
        for network, rows in zip(self.networks, usable, strict=True):
            if rows.any():
                total[rows] = np.logaddexp(total[rows], log_joint(network, sum_out=False)[rows])
        return total
