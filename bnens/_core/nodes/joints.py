"""Where a member gets its networks' log joints from: their own tables, tables without each row, or drawn ones."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from bnens._core.data.encoding import Batch, Encoded
from bnens._core.families.draws import SharedDraw
from bnens._core.networks.network import FittedNetwork

Recode = Callable[[Encoded], Encoded]


class Joints(Protocol):
    """Some rows, and a way to score them. A member pools the scores alike, whichever way that is."""

    @property
    def encoded(self) -> Encoded: ...

    @property
    def removed(self) -> np.ndarray | float:
        """The weight of each row that is to count as unseen."""

    def of(self, network: FittedNetwork, *, sum_out: bool = True) -> np.ndarray:
        """The rows' log joints: (n_rows, ..., n_classes)."""

    def recoded(self, recode: Recode) -> "Joints":
        """The same, for a member whose networks have codes of their own."""


@dataclass(frozen=True)
class PointJoints:
    """Under the networks' own parameters."""

    encoded: Encoded
    removed: float = 0.0

    def of(self, network: FittedNetwork, *, sum_out: bool = True) -> np.ndarray:
        return network.log_joint(self.encoded, sum_out=sum_out)

    def recoded(self, recode: Recode) -> "PointJoints":
        return PointJoints(recode(self.encoded))


@dataclass(frozen=True)
class HeldOutJoints:
    """Of training rows, each as if the tables had been counted without it. `held` has the weights to take out."""

    held: Batch

    @classmethod
    def leaving_one_out(cls, batch: Batch) -> "HeldOutJoints":
        """A row of weight 3 stands for three rows, of which one is left out."""
        return cls(replace(batch, weights=np.minimum(batch.weights, 1.0)))

    @property
    def encoded(self) -> Encoded:
        return self.held.encoded

    @property
    def removed(self) -> np.ndarray:
        return self.held.weights

    def of(self, network: FittedNetwork, *, sum_out: bool = True) -> np.ndarray:
        return network.held_out_log_joint(self.held, sum_out=sum_out)

    def recoded(self, recode: Recode) -> "HeldOutJoints":
        return HeldOutJoints(replace(self.held, encoded=recode(self.held.encoded)))


@dataclass(frozen=True)
class DrawnJoints:
    """Under `size` draws from the posterior: (n_rows, size, n_classes). The same `seed` gives the same draws."""

    encoded: Encoded
    size: int
    seed: tuple[int, ...]
    shared: SharedDraw | None
    removed: float = 0.0

    def of(self, network: FittedNetwork, *, sum_out: bool = True) -> np.ndarray:
        random = np.random.default_rng(self.seed)
        return network.drawn_log_joint(self.encoded, self.size, random, self.shared, sum_out=sum_out)

    def recoded(self, recode: Recode) -> "DrawnJoints":
        shared = self.shared
        if shared is not None:
            shared = shared.recoded(recode)
        return replace(self, encoded=recode(self.encoded), shared=shared)
