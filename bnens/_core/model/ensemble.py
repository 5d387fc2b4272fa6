"""A fitted model: members, and the rule that combines them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from itertools import accumulate
from typing import Any

import numpy as np

from bnens._core.counts.counts import Counts
from bnens._core.data.encoding import Encoded
from bnens._core.data.threads import split_rows
from bnens._core.inference.factors import Factors
from bnens._core.inference.scoring import safe_log
from bnens._core.model.members import JointPool, LogJoint, Member, PosteriorPool
from bnens._core.model.network import Network
from bnens.combiners import Combiner

# Members' probabilities held at once.
OUTPUT_CELLS = 10_000_000


@dataclass(frozen=True, eq=False)
class Ensemble:
    """`decisions` says why each member has its structure."""

    counts: Counts
    members: tuple[Member, ...]
    decisions: tuple[Mapping[str, Any], ...] = ()
    combiner: Combiner = field(default_factory=Combiner)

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

    def outputs(self, encoded: Encoded, members: Sequence[int] | None = None) -> np.ndarray:
        """The members' probabilities: (n_rows, n_members, n_classes)."""
        chosen = self.members if members is None else [self.members[i] for i in members]
        return np.stack([member.proba(encoded) for member in chosen], axis=1)

    def proba(self, encoded: Encoded) -> np.ndarray:
        if self.combiner.name != "mean":
            runs = split_rows(slice(0, len(encoded)), max(1, OUTPUT_CELLS // self.output_width))
            return np.concatenate([self.combiner(self.outputs(encoded.take(run))) for run in runs])
        if self._lookups is not None:
            total = self._lookups.total(encoded.codes)
        else:
            total = self.members[0].proba(encoded)
            for member in self.members[1:]:
                total += member.proba(encoded)
        total /= len(self.members)
        return total

    def log_proba(self, encoded: Encoded) -> np.ndarray:
        alone = len(self.members) == 1 and self.combiner.name == "mean"
        return self.members[0].log_proba(encoded) if alone else safe_log(self.proba(encoded))

    def pool(self, log_joint: LogJoint, encoded: Encoded, held_out: np.ndarray | float = 0.0) -> np.ndarray:
        """The probabilities that the model would give if its networks had these joints."""
        parts = (member.pool(log_joint, encoded, held_out) for member in self.members)
        if self.combiner.name == "mean":
            return reduce(np.add, parts) / len(self.members)
        outputs = np.stack(list(parts), axis=-2)
        return self.combiner(outputs.reshape(-1, *outputs.shape[-2:])).reshape(*outputs.shape[:-2], -1)

    def staged_proba(self, encoded: Encoded) -> Iterator[np.ndarray]:
        if self.combiner.name != "mean":
            outputs = self.outputs(encoded)
            return (self.combiner(outputs[:, :size]) for size in range(1, len(self.members) + 1))
        totals = accumulate(member.proba(encoded) for member in self.members)
        return (total / size for size, total in enumerate(totals, start=1))

    @property
    def output_width(self) -> int:
        return len(self.members) * len(self.counts.schema.classes)

    @cached_property
    def _lookups(self) -> Factors | None:
        """Every member's answers side by side, if all are small: one kernel call then sums them."""
        small = [member for member in self.members if isinstance(member, PosteriorPool) and member.is_small]
        if len(small) < len(self.members):
            return None
        schema = self.counts.schema
        scopes = [member.features for member in small]
        return Factors(schema, scopes, [member.answers for member in small], len(schema.classes))
