"""Under which parameters a tree scores its rows: its networks' own, those without each row, or drawn ones.

A tree hands one `Scoring` down to its leaves, and combines whatever comes back in the same way. So predicting,
leaving rows out and drawing from the posterior are all the one recursion `Node.scores`.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from bnens._core.data.encoding import Batch, Encoded
from bnens._core.families.draws import SharedDraw
from bnens._core.families.parameters import Draws
from bnens._core.networks.network import FittedNetwork

Recode = Callable[[Encoded], Encoded]


@dataclass(frozen=True)
class Scoring:
    """Some rows, to be scored under the networks' own parameters. Each subclass puts others in their place."""

    encoded: Encoded
    # A fused kernel has the networks' own parameters built in, so it can stand in for its subtree only under those.
    allows_kernels: ClassVar[bool] = True

    @property
    def removed_weights(self) -> np.ndarray | float:
        """The weight of each row that is taken out of the counts before the row is scored."""
        return 0.0

    def log_joint(self, network: FittedNetwork, *, sum_out: bool = True) -> np.ndarray:
        """log p(row, class): (n_rows, n_classes), or under draws (n_rows, n_draws, n_classes)."""
        return network.log_joint(self.encoded, sum_out=sum_out)

    def recoded(self, recode: Recode) -> Self:
        """The same, for a subtree that has codes of its own."""
        return replace(self, encoded=recode(self.encoded))


@dataclass(frozen=True)
class HeldOutScoring(Scoring):
    """Training rows, each as if its part of `weights` had not been counted."""

    labels: np.ndarray
    weights: np.ndarray
    allows_kernels = False

    @classmethod
    def of_whole_rows(cls, batch: Batch) -> "HeldOutScoring":
        return cls(batch.encoded, batch.labels, batch.weights)

    @classmethod
    def leaving_one_out(cls, batch: Batch) -> "HeldOutScoring":
        """A row of weight 3 stands for three rows, of which one is left out."""
        return cls(batch.encoded, batch.labels, np.minimum(batch.weights, 1.0))

    @property
    def removed_weights(self) -> np.ndarray:
        return self.weights

    def log_joint(self, network: FittedNetwork, *, sum_out: bool = True) -> np.ndarray:
        return network.held_out_log_joint(Batch(self.encoded, self.labels, self.weights), sum_out=sum_out)


@dataclass(frozen=True)
class NewDrawsScoring(Scoring):
    """Under `size` draws from the closed-form posterior. The same `seed` gives the same draws.

    Networks that counted the same rows must move together, which they do through `shared`. One network needs none.
    """

    size: int
    seed: tuple[int, ...]
    shared: SharedDraw | None
    allows_kernels = False

    def log_joint(self, network: FittedNetwork, *, sum_out: bool = True) -> np.ndarray:
        random = np.random.default_rng(self.seed)
        return network.drawn_log_joint(self.encoded, self.size, random, self.shared, sum_out=sum_out)

    def recoded(self, recode: Recode) -> Self:
        shared = None if self.shared is None else self.shared.recoded(recode)
        return replace(self, encoded=recode(self.encoded), shared=shared)


@dataclass(frozen=True)
class GivenDrawsScoring(Scoring):
    """Under `draws` that were made elsewhere, as by PyMC.

    They may leave out a network that is only a fallback, such as AODE's naive Bayes. `draw_absent` draws for that.
    """

    draws: Mapping[FittedNetwork, Draws]
    draw_absent: Callable[[FittedNetwork], Draws]
    allows_kernels = False

    def log_joint(self, network: FittedNetwork, *, sum_out: bool = True) -> np.ndarray:
        draws = self.draws[network] if network in self.draws else self.draw_absent(network)
        return network.log_joint_under(draws, self.encoded, sum_out=sum_out)
