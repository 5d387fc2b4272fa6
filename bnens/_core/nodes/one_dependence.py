"""AODE's member, which pools the joints of its networks."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bnens._core.counts.counts import Counts, has_moments
from bnens._core.data.encoding import Encoded
from bnens._core.data.schema import Schema
from bnens._core.families.draws import safe_log
from bnens._core.networks.counted import CountedNetwork
from bnens._core.networks.fork import ForkNetwork
from bnens._core.networks.hiding import WithoutEach, score_again
from bnens._core.networks.joint_sums import JointSums
from bnens._core.networks.scoring import log_normalize, normalize
from bnens._core.networks.structure import Structure
from bnens._core.networks.tree_sums import SAFE_PRODUCT
from bnens._core.nodes.joints import Joints, PointJoints
from bnens._core.nodes.members import Member
from bnens._core.nodes.mixture import JointMixture
from bnens._core.nodes.state import ArrayStore, Loading, State, require

WEIGHTINGS = ("equal", "information")
# Fewer rows than this do not repay building the tables of `JointSums`.
_MANY_ROWS = 256


@dataclass(frozen=True, eq=False)
class _SummedMixture(JointMixture):
    """AODE's joint, which scores complete rows with the kernel of its predictions. `sums` builds that on first use."""

    sums: Callable[[], JointSums]

    def log_joint(self, encoded: Encoded) -> np.ndarray:
        hidden_codes = np.array([column.n_states for column in self.schema.columns], dtype=encoded.codes.dtype)
        is_complete = (encoded.codes < hidden_codes[:, None]).all(axis=0)
        if is_complete.sum() < _MANY_ROWS:
            return super().log_joint(encoded)
        sums = self.sums()
        products = sums(encoded.codes)
        scores = safe_log(products) + sums.log_shared_factor(encoded.codes)[:, None]
        others = np.flatnonzero(~is_complete | (products < SAFE_PRODUCT).any(axis=1))
        if len(others):
            scores[others] = super().log_joint(encoded.take(others))
        return scores


@dataclass(frozen=True, eq=False)
class JointPool(Member):
    """The sum of the joints of one-parent networks, over the parents that are usable in a row.

    A parent is usable if its value is present and weighed `min_support` or more in training. A row with no
    usable parent goes to `fallback`, the naive Bayes network whose features, counts and prior they all share.
    With the `weighting` "information", each joint is weighed by its parent's mutual information with the class.
    """

    saved_as = "joint"

    fallback: CountedNetwork
    min_support: float
    weighting: str = "equal"

    @cached_property
    def networks(self) -> tuple[CountedNetwork, ...]:
        features = self.fallback.structure.features
        forks = {hub: Structure.fork(hub, *(name for name in features if name != hub)) for hub in features}
        counts, prior, estimate = self.fallback.counts, self.fallback.prior, self.fallback.estimate
        return tuple(ForkNetwork(fork, counts, prior, estimate, anchor=hub) for hub, fork in forks.items())

    def proba(self, encoded: Encoded) -> np.ndarray:
        sums = self._sums(encoded.codes)
        if (sums < SAFE_PRODUCT).any():
            rows = np.flatnonzero(sums.min(axis=1) < SAFE_PRODUCT)
            sums[rows] = self.pool(PointJoints(encoded.take(rows)))
        return sums / np.einsum("nk->n", sums)[:, None]

    def log_proba(self, encoded: Encoded) -> np.ndarray:
        return log_normalize(self.sum_joints(PointJoints(encoded)), self.fallback.class_probabilities)

    @cached_property
    def used_features(self) -> tuple[str, ...]:
        return self.fallback.schema.features

    def proba_without_each(self, schema: Schema, encoded: Encoded) -> WithoutEach:
        classes = self.fallback.class_probabilities
        return self.scores_without_each(schema, encoded).map(lambda scores: normalize(scores, classes))

    def scores_without_each(self, schema: Schema, encoded: Encoded) -> WithoutEach:
        """A hidden feature is no parent, and its factor leaves the joints of the other parents."""
        known, hidden = self._sums(encoded.codes), self._sums.without_each(encoded.codes)
        answers = WithoutEach(self.used_features, known, hidden).map(safe_log)
        unsafe = np.unique(np.nonzero(known < SAFE_PRODUCT)[0])
        is_doubtful = ~(hidden >= SAFE_PRODUCT)
        if len(unsafe):
            answers.known[unsafe] = self.log_proba(encoded.take(unsafe))
            is_doubtful[:, unsafe] = True
        score_again(answers, is_doubtful, self.log_proba, self.fallback.schema, encoded)
        return answers

    def pool(self, joints: Joints) -> np.ndarray:
        return normalize(self.sum_joints(joints), self.fallback.class_probabilities)

    def joint(self) -> JointMixture:
        """Every parent takes part. Predictions also leave out the parents that are hidden or rare in a row."""
        if not self._weights.any():
            return JointMixture.single(self.fallback)
        mixture = JointMixture.of(self.networks, self._weights)
        return _SummedMixture(mixture.networks, mixture.weights, lambda: self._mixture_sums)

    def recounted(self, counts: Counts) -> "JointPool":
        return replace(self, fallback=self.fallback.recounted(counts))

    def to_state(self, arrays: ArrayStore) -> State:
        if self.weighting == "equal":
            return {"min_support": self.min_support}
        return {"min_support": self.min_support, "weighting": self.weighting}

    @classmethod
    def from_state(cls, state: State, loading: Loading) -> "JointPool":
        schema, saved = loading.schema, loading.saved
        require(not has_moments(schema, schema.features), "its AODE has Gaussian features")
        naive = CountedNetwork(Structure.naive(schema.features), saved.counts, saved.prior, saved.estimate)
        pool = cls(naive.checked(), float(state["min_support"]), state.get("weighting", "equal"))
        require(pool.weighting in WEIGHTINGS, "its AODE has no known weighting")
        for network in pool.networks:
            network.checked()
        return pool

    @cached_property
    def _sums(self) -> JointSums:
        parameters = (network.estimate_parameters() for network in self.networks)
        weights = [
            (support >= self.min_support) * weight
            for support, weight in zip(self._supports, self._weights, strict=True)
        ]
        return JointSums(self.fallback.schema, parameters, np.concatenate(weights))

    @cached_property
    def _mixture_sums(self) -> JointSums:
        """As `_sums`, for the joint, in which a parent counts however rare its value is."""
        parameters = (network.estimate_parameters() for network in self.networks)
        sizes = [len(support) for support in self._supports]
        return JointSums(self.fallback.schema, parameters, np.repeat(self._weights / self._weights.sum(), sizes))

    @cached_property
    def _weights(self) -> np.ndarray:
        """(n_features,), at most one. A parent of weight zero is not usable."""
        features = self.fallback.structure.features
        if self.weighting == "equal":
            return np.ones(len(features))
        information = np.maximum([self.fallback.relevance(name) for name in features], 0.0)
        return information / (information.max() or 1.0)

    @cached_property
    def _supports(self) -> list[np.ndarray]:
        """The training weight of each feature's states; a hidden cell has none."""
        counts = self.fallback.counts
        return [np.append(counts.table(name).sum(axis=0)[:-1], -np.inf) for name in counts.schema.features]

    def sum_joints(self, joints: Joints) -> np.ndarray:
        total = joints.of(self.fallback, sum_out=False)
        supports = [support[codes] for support, codes in zip(self._supports, joints.encoded.codes, strict=True)]
        usable = (np.array(supports) - joints.removed >= self.min_support) & (self._weights > 0)[:, None]
        total[usable.any(axis=0)] = -np.inf
        for network, rows, weight in zip(self.networks, usable, self._weights, strict=True):
            if rows.any():
                total[rows] = np.logaddexp(total[rows], joints.of(network, sum_out=False)[rows] + np.log(weight))
        return total
