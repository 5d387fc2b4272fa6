"""One joint distribution of the class and the features, for the models that define one."""

from dataclasses import dataclass

import numpy as np

from bnens._core.data.encoding import Encoded
from bnens._core.data.schema import Schema
from bnens._core.networks.network import FittedNetwork
from bnens._core.networks.scores import log_sum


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
        """log p(the cells that are not hidden, class): (n_rows, n_classes). Hidden cells are summed out exactly."""
        pairs = zip(self.networks, self.weights, strict=True)
        return log_sum(network.log_joint(encoded) + np.log(weight) for network, weight in pairs)
