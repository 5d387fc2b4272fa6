"""A2DE's member: AODE with each pair of features as the parents."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations

import numpy as np

from bnens._basics.entropy import table_interaction
from bnens._core.counts.counts import Counts, present, prior_factors
from bnens._core.counts.information import DECIMALS
from bnens._core.data.cells import family_cells, feature_cells
from bnens._core.data.encoding import Encoded
from bnens._core.families.dirichlet import ClassPosterior, DirichletPosterior, table_posterior
from bnens._core.families.draws import SharedDraw
from bnens._core.families.posteriors import Posterior
from bnens._core.networks.counted import CountedNetwork
from bnens._core.networks.scoring import log_normalize, normalize
from bnens._core.networks.structure import Structure
from bnens._core.nodes.joints import Joints, PointJoints
from bnens._core.nodes.members import Member
from bnens._core.nodes.mixture import JointMixture
from bnens._core.nodes.one_dependence import JointPool
from bnens._core.nodes.state import ArrayStore, Loading, State


@dataclass(frozen=True, eq=False)
class _MarginPosterior(DirichletPosterior):
    """Of the first parent's table: the smoothed table of both, summed over the `second`."""

    second: str

    def _merged_cells(self) -> int:
        return self.schema[self.second].n_states

    def _drawn_counts(self, shared: SharedDraw) -> np.ndarray:
        rows, codes = family_cells(self.schema, shared.train.encoded, (*self.family, self.second))
        cells = np.ravel_multi_index((shared.train.labels[rows], codes[0]), self.counts.shape)
        return shared.totals(rows, cells, self.size).T.reshape(shared.size, *self.counts.shape)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class PairNetwork(CountedNetwork):
    """The class and two `hubs` share one smoothed table, and are the parents of every other feature."""

    hubs: tuple[str, str]

    @cached_property
    def _joint(self) -> DirichletPosterior:
        return table_posterior(self.counts, self.prior, self.structure, self.hubs[1])

    def class_posterior(self) -> ClassPosterior:
        joint, factors = self._joint, prior_factors(self.counts)
        counts = joint.counts.sum(axis=(1, 2)) * factors
        if self.prior.classes is not None:
            return replace(super().class_posterior(), counts=counts, anchors=self.hubs)
        return ClassPosterior(
            self.schema, (), counts, joint.alpha.sum(axis=(1, 2)), self.hubs, factors, joint.counts[0].size
        )

    def posterior(self, feature: str) -> Posterior:
        first, second = self.hubs
        if feature != first:
            return super().posterior(feature)
        return _MarginPosterior(
            self.schema, (first,), self._joint.counts.sum(axis=2), self._joint.alpha.sum(axis=2), second
        )


@dataclass(frozen=True, eq=False)
class PairPool(Member):
    """The sum of the joints of two-parent networks, over the pairs that are usable in a row.

    A pair is usable if its values are present and together weighed `min_support` or more in training. A row with no
    usable pair goes to `fallback`, the AODE whose settings it shares.
    """

    saved_as = "pairs"

    fallback: JointPool

    @cached_property
    def networks(self) -> tuple[PairNetwork, ...]:
        naive, networks = self.fallback.fallback, []
        for first, second in combinations(naive.structure.features, 2):
            parents = dict.fromkeys(naive.structure.features, (first, second))
            structure = Structure({**parents, first: (), second: (first,)})
            networks.append(PairNetwork(structure, naive.counts, naive.prior, naive.estimate, hubs=(first, second)))
        return tuple(networks)

    def proba(self, encoded: Encoded) -> np.ndarray:
        return self.pool(PointJoints(encoded))

    def log_proba(self, encoded: Encoded) -> np.ndarray:
        return log_normalize(self._sum_joints(PointJoints(encoded)), self.fallback.fallback.class_probabilities)

    def pool(self, joints: Joints) -> np.ndarray:
        return normalize(self._sum_joints(joints), self.fallback.fallback.class_probabilities)

    def joint(self) -> JointMixture:
        """Every pair takes part. Predictions also leave out the pairs that are hidden or rare in a row."""
        if not any(self._weights):
            return self.fallback.joint()
        return JointMixture.of(self.networks, np.array(self._weights))

    def recounted(self, counts: Counts) -> "PairPool":
        return PairPool(self.fallback.recounted(counts))

    def to_state(self, arrays: ArrayStore) -> State:
        return self.fallback.to_state(arrays)

    @classmethod
    def from_state(cls, state: State, loading: Loading) -> "PairPool":
        pool = cls(JointPool.from_state(state, loading))
        for network in pool.networks:
            network.checked()
        return pool

    @cached_property
    def _weights(self) -> list[float]:
        if self.fallback.weighting == "equal":
            return [1.0] * len(self.networks)
        return [_pair_relevance(network.counts, network.hubs) for network in self.networks]

    @cached_property
    def _supports(self) -> list[np.ndarray]:
        """The training weight of each pair's states; a hidden cell has none."""
        tables = (present(network.counts.table(*network.hubs)).sum(axis=0) for network in self.networks)
        return [np.pad(table, (0, 1), constant_values=-np.inf) for table in tables]

    def _sum_joints(self, joints: Joints) -> np.ndarray:
        total, is_answered = None, np.zeros(len(joints.encoded), dtype=bool)
        for network, support, weight in zip(self.networks, self._supports, self._weights, strict=True):
            first, second = (feature_cells(network.schema, joints.encoded, hub) for hub in network.hubs)
            usable = support[first, second] - joints.removed >= self.fallback.min_support
            if weight > 0 and usable.any():
                term = joints.of(network, sum_out=False) + np.log(weight)
                term[~usable] = -np.inf
                total = term if total is None else np.logaddexp(total, term)
                is_answered |= usable
        if total is not None and is_answered.all():
            return total
        lower = self.fallback.sum_joints(joints)
        if total is not None:
            lower[is_answered] = total[is_answered]
        return lower


def _pair_relevance(counts: Counts, pair: tuple[str, str]) -> float:
    """I(pair; class), times the share of rows that have both."""
    table = present(counts.table(*pair))
    information = table_interaction(table.reshape(len(table), -1))
    return round(float(information * table.sum() / counts.table().sum()), DECIMALS)
