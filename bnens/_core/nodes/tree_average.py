"""Bayesian TAN's ensemble: trees drawn from their posterior, whose joints are averaged."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from bnens._core.data.encoding import Encoded
from bnens._core.networks.hiding import WithoutEach, lines_of, with_fallback
from bnens._core.networks.network import FittedNetwork
from bnens._core.networks.scoring import log_normalize, normalize
from bnens._core.nodes.joints import Joints, PointJoints
from bnens._core.nodes.mixture import JointMixture
from bnens._core.nodes.model import FittedModel


@dataclass(frozen=True, eq=False)
class TreeAverage(FittedModel):
    """Each member is one tree over all the features, and they share their counts and prior.

    A new row is evidence about the tree too, so the model is the mean of the trees' joints, and not of their class
    probabilities. No combiner can say that, as it sees only those probabilities.

    Attributes
    ----------
    arc_probabilities : (n_features, n_features), the posterior probability of each arc, as [parent, child]
    """

    arc_probabilities: np.ndarray = field(kw_only=True)

    def proba(self, encoded: Encoded) -> np.ndarray:
        return self.pool(PointJoints(encoded))

    def log_proba(self, encoded: Encoded) -> np.ndarray:
        return log_normalize(self._sum_joints(PointJoints(encoded)), self.networks[0].class_probabilities)

    def proba_without_each(self, encoded: Encoded) -> WithoutEach:
        classes = self.networks[0].class_probabilities
        return self.scores_without_each(encoded).map(lambda scores: normalize(scores, classes))

    def scores_without_each(self, encoded: Encoded) -> WithoutEach:
        known = np.full((len(encoded), len(self.schema.classes)), -np.inf)
        hidden, lines = np.tile(known, (len(self.used_features), 1, 1)), lines_of(self.used_features)
        for network, n_draws in self._distinct_trees:
            joints = network.log_joint_without_each(encoded)
            np.logaddexp(known, joints.known + np.log(n_draws), out=known)
            for name, own in zip(joints.features, joints.hidden, strict=True):
                np.logaddexp(hidden[lines[name]], own + np.log(n_draws), out=hidden[lines[name]])
        classes = self.networks[0].class_probabilities
        return WithoutEach(self.used_features, known, hidden).map(lambda scores: with_fallback(scores, classes))

    def staged_proba(self, encoded: Encoded) -> Iterator[np.ndarray]:
        for size in range(1, len(self.members) + 1):
            yield replace(self, members=self.members[:size]).proba(encoded)

    def pool(self, joints: Joints) -> np.ndarray:
        return normalize(self._sum_joints(joints), self.networks[0].class_probabilities)

    def joint(self) -> JointMixture:
        networks, n_draws = zip(*self._distinct_trees, strict=True)
        return JointMixture.of(networks, np.array(n_draws, dtype=np.float64))

    def _sum_joints(self, joints: Joints) -> np.ndarray:
        parts = (joints.of(network) + np.log(n_draws) for network, n_draws in self._distinct_trees)
        total = next(parts)
        for part in parts:
            np.logaddexp(total, part, out=total)
        return total

    @cached_property
    def _distinct_trees(self) -> list[tuple[FittedNetwork, int]]:
        """Each tree once, with the number of times that it was drawn."""
        n_draws = Counter(network.structure for network in self.networks)
        by_structure = {network.structure: network for network in self.networks}
        return [(network, n_draws[structure]) for structure, network in by_structure.items()]
