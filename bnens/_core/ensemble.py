"""A fitted model: members, and the rule that combines them."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Any

import numpy as np

from bnens._core.counts import Counts
from bnens._core.encoding import Encoded
from bnens._core.factors import Factors
from bnens._core.members import JointPool, LogJoint, Member, PosteriorPool
from bnens._core.network import Network
from bnens._core.scoring import safe_log


@dataclass(frozen=True, eq=False)
class Ensemble:
    """The mean of its members' probabilities. `decisions` says why each member has its structure."""

    counts: Counts
    members: tuple[Member, ...]
    decisions: tuple[Mapping[str, Any], ...] = ()

    @classmethod
    def single(cls, network: Network) -> "Ensemble":
        return cls(network.counts, (PosteriorPool((network,)),))

    @property
    def networks(self) -> tuple[Network, ...]:
        return tuple(network for member in self.members for network in member.networks)

    def recounted(self, counts: Counts) -> "Ensemble":
        """The same structures with other counts of the same tables, for a model whose members all share its counts."""
        pools = (member for member in self.members if isinstance(member, PosteriorPool | JointPool))
        return replace(self, counts=counts, members=tuple(pool.recounted(counts) for pool in pools))

    def proba(self, encoded: Encoded) -> np.ndarray:
        if self._lookups is not None:
            total = self._lookups.total(encoded.codes)
        else:
            total = self.members[0].proba(encoded)
            for member in self.members[1:]:
                total += member.proba(encoded)
        total /= len(self.members)
        return total

    def log_proba(self, encoded: Encoded) -> np.ndarray:
        return self.members[0].log_proba(encoded) if len(self.members) == 1 else safe_log(self.proba(encoded))

    def pool(self, log_joint: LogJoint, encoded: Encoded, held_out: np.ndarray | float = 0.0) -> np.ndarray:
        """The probabilities that the model would give if its networks had these joints."""
        return reduce(np.add, (member.pool(log_joint, encoded, held_out) for member in self.members)) / len(
            self.members
        )

    def staged_proba(self, encoded: Encoded) -> Iterator[np.ndarray]:
        total = np.zeros((len(encoded), len(self.counts.schema.classes)))
        for size, member in enumerate(self.members, start=1):
            total += member.proba(encoded)
            yield total / size

    @cached_property
    def _lookups(self) -> Factors | None:
        """Every member's answers side by side, if all are small: one kernel call then sums them."""
        small = [member for member in self.members if isinstance(member, PosteriorPool) and member.is_small]
        if len(small) < len(self.members):
            return None
        schema = self.counts.schema
        scopes = [member.features for member in small]
        return Factors(schema, scopes, [member.answers for member in small], len(schema.classes))
