"""AODE and A2DE: a mixture of networks in each of which one feature, or one pair, is a parent of all the others."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import cast

import numpy as np

from bnens._basics.entropy import table_interaction
from bnens._core.counts.counts import Counts, present
from bnens._core.data.encoding import Encoded
from bnens._core.data.schema import feature_cells
from bnens._core.families.draws import safe_log
from bnens._core.families.registry import DECIMALS
from bnens._core.graphs.structure import Structure
from bnens._core.networks.factors import SAFE_PRODUCT
from bnens._core.networks.fork import ForkNetwork, PairNetwork
from bnens._core.networks.joint_sums import JointSums
from bnens._core.networks.kinds import CountedNetwork
from bnens._core.networks.network import JointMixture
from bnens._core.networks.scores import Scores, WithoutEach, answer_again, log_sum
from bnens._core.nodes.leaves import NetworkLeaf
from bnens._core.nodes.node import MemberWeights, Node
from bnens._core.nodes.pools import Mixture
from bnens._core.nodes.scoring import Scoring

WEIGHTINGS = ("equal", "information")
# Fewer rows than this do not repay building the tables of `JointSums`.
_MANY_ROWS = 256

# The features that are the parents of all the others in one network.
Hubs = tuple[str, ...]


@dataclass(frozen=True, eq=False)
class AveragedDependence(Mixture):
    """The weighted sum of the children's joints, over those whose hubs are usable in a row.

    Hubs are usable if their values are observed, and together weighed `min_support` or more in training. As in the
    published rule, an unobserved child's factor is left out. A row with no usable hubs gets the answer of the model
    with one parent fewer: AODE for A2DE, and for AODE the network `naive`, whose counts and prior all the others share.

    Fused kernel: for one parent, `JointSums` finds the same sum without logarithms.

    Attributes
    ----------
    weighting : with "information", each joint is weighed by its hubs' mutual information with the class
    """

    naive: CountedNetwork
    n_parents: int
    min_support: float
    weighting: str

    @classmethod
    def of(cls, naive: CountedNetwork, n_parents: int, min_support: float, weighting: str) -> "AveragedDependence":
        all_hubs = combinations(naive.structure.features, n_parents)
        children = tuple(NetworkLeaf(_network(naive, hubs)) for hubs in all_hubs)
        return cls(children, naive, n_parents, min_support, weighting)

    def scores(self, scoring: Scoring) -> Scores:
        def by_logs() -> Scores:
            return Scores.of_logs(self._log_sum(scoring), self.naive.class_probabilities)

        if self.n_parents > 1 or not scoring.allows_kernels:
            return by_logs()
        return Scores(lambda: self._by_kernel(scoring.encoded), lambda: by_logs().logs)

    def without_each(self, encoded: Encoded) -> WithoutEach:
        """A hidden feature is no hub, and its factor leaves the joints of the other hubs."""
        if self.n_parents > 1:
            return Node.without_each(self, encoded)
        sums = np.concatenate([self._kernel.without_each(encoded.codes), self._kernel(encoded.codes)[None]])
        is_doubtful = ~(sums >= SAFE_PRODUCT)  # a NaN too
        is_doubtful[:, is_doubtful[-1].any(axis=1)] = True
        logs = safe_log(sums)
        answer_again(self.log_proba, self.schema, encoded, self.used_features, logs, is_doubtful)
        return WithoutEach(self.used_features, Scores.of_logs(logs))

    @cached_property
    def members(self) -> tuple[Node, ...]:
        """A child answers for only some rows, so it is no classifier of its own."""
        return (self,)

    @property
    def member_weights(self) -> MemberWeights:
        """Those of its networks, by their hubs. If all are zero, the model with one parent fewer answers."""
        meaning = (
            "A weight is the share of the joint distribution that goes to the network with this parent. "
            "A row leaves out those whose parent it lacks, or has a rare value of."
        )
        return MemberWeights(self._weights / (self._weights.sum() or 1.0), meaning, tuple(map(", ".join, self._hubs)))

    def joint(self) -> JointMixture:
        """Every child takes part. Predictions also leave out those whose hubs are unobserved or rare in a row."""
        if not self._weights.any():
            return cast(JointMixture, self._fallback.joint())
        mixture = JointMixture.of(self.networks, self._weights)
        if self.n_parents > 1:
            return mixture
        return _KernelMixture(mixture.networks, mixture.weights, lambda: self._joint_kernel)

    def recounted(self, counts: Counts) -> "AveragedDependence":
        return self.of(self.naive.recounted(counts), self.n_parents, self.min_support, self.weighting)

    def log_weight_tables(self) -> Iterator[tuple[Hubs, np.ndarray]]:
        """For each child, its log weight at each state of its hubs, (n_states + 1, ...): minus infinity if unusable."""
        for hubs, support, weight in zip(self._hubs, self._supports, self._weights, strict=True):
            yield hubs, safe_log((support >= self.min_support) * weight)

    @property
    def fallback(self) -> Node:
        """What answers a row with no usable hubs."""
        return self._fallback

    def _log_sum(self, scoring: Scoring) -> np.ndarray:
        is_answered = np.zeros(len(scoring.encoded), dtype=bool)

        def terms() -> Iterator[np.ndarray]:
            for network, hubs, support, weight in zip(
                self.networks, self._hubs, self._supports, self._weights, strict=True
            ):
                states = tuple(feature_cells(self.schema, scoring.encoded, hub) for hub in hubs)
                is_usable = support[states] - scoring.removed_weights >= self.min_support
                if weight > 0 and is_usable.any():
                    term = scoring.log_joint(network, sum_out=False) + np.log(weight)
                    term[~is_usable] = -np.inf
                    is_answered[is_usable] = True
                    yield term
            if not (len(is_answered) and is_answered.all()):
                term = self._fallback.scores(scoring).logs.copy()
                term[is_answered] = -np.inf
                yield term

        return log_sum(terms())

    def _by_kernel(self, encoded: Encoded) -> np.ndarray:
        sums = self._kernel(encoded.codes)
        if (sums < SAFE_PRODUCT).any():  # near underflow, or with no usable hub
            rows = np.flatnonzero(sums.min(axis=1) < SAFE_PRODUCT)
            logs = self._log_sum(Scoring(encoded.take(rows)))
            sums[rows] = Scores.of_logs(logs, self.naive.class_probabilities).probabilities
        return sums / np.einsum("nk->n", sums)[:, None]

    @cached_property
    def _fallback(self) -> Node:
        if self.n_parents == 1:
            return NetworkLeaf(self.naive)
        return self.of(self.naive, self.n_parents - 1, self.min_support, self.weighting)

    @cached_property
    def _hubs(self) -> list[Hubs]:
        return list(combinations(self.naive.structure.features, self.n_parents))

    @cached_property
    def _weights(self) -> np.ndarray:
        """(n_children,), at most one. A child of weight zero is never used."""
        if self.weighting == "equal":
            return np.ones(len(self.children))
        information = np.maximum([_relevance(self.naive, hubs) for hubs in self._hubs], 0.0)
        return information / (information.max() or 1.0)

    @cached_property
    def _supports(self) -> list[np.ndarray]:
        """For each child, the training weight of its hubs' states: (n_states + 1, ...). An unobserved one has none."""
        tables = (present(self.naive.counts.table(*hubs)).sum(axis=0) for hubs in self._hubs)
        return [np.pad(table, (0, 1), constant_values=-np.inf) for table in tables]

    @cached_property
    def _kernel(self) -> JointSums:
        pairs = zip(self._supports, self._weights, strict=True)
        return self._kernel_with(np.concatenate([(support >= self.min_support) * weight for support, weight in pairs]))

    @cached_property
    def _joint_kernel(self) -> JointSums:
        """As `_kernel`, for the joint, in which a hub counts however rare its value is."""
        sizes = [len(support) for support in self._supports]
        return self._kernel_with(np.repeat(self._weights / self._weights.sum(), sizes))

    def _kernel_with(self, weight_of_state: np.ndarray) -> JointSums:
        parameters = (cast(CountedNetwork, network).estimate_parameters() for network in self.networks)
        return JointSums(self.schema, parameters, weight_of_state)


def _network(naive: CountedNetwork, hubs: Hubs) -> CountedNetwork:
    """The network in which `hubs` are the parents of every other feature."""
    features, smoothing = naive.structure.features, (naive.counts, naive.prior, naive.estimate)
    if len(hubs) == 1:
        others = (name for name in features if name not in hubs)
        return ForkNetwork(Structure.fork(*hubs, *others), *smoothing, hub=hubs[0])
    first, second = hubs
    structure = Structure({**dict.fromkeys(features, hubs), first: (), second: (first,)})
    return PairNetwork(structure, *smoothing, hubs=(first, second))


def _relevance(naive: CountedNetwork, hubs: Hubs) -> float:
    """I(hubs; class), times the share of rows that have them."""
    if len(hubs) == 1:
        return naive.relevance(hubs[0])
    table = present(naive.counts.table(*hubs))
    information = table_interaction(table.reshape(len(table), -1))
    return round(float(information * table.sum() / naive.counts.table().sum()), DECIMALS)


@dataclass(frozen=True, eq=False)
class _KernelMixture(JointMixture):
    """AODE's joint, which scores complete rows with a fused kernel. `kernel` builds that on first use."""

    kernel: Callable[[], JointSums]

    def log_joint(self, encoded: Encoded) -> np.ndarray:
        unobserved = np.array([column.n_states for column in self.schema.columns], dtype=encoded.codes.dtype)
        is_complete = (encoded.codes < unobserved[:, None]).all(axis=0)
        if is_complete.sum() < _MANY_ROWS:
            return super().log_joint(encoded)
        kernel = self.kernel()
        products = kernel(encoded.codes)
        scores = safe_log(products) + kernel.log_shared_factor(encoded.codes)[:, None]
        others = np.flatnonzero(~is_complete | (products < SAFE_PRODUCT).any(axis=1))
        if len(others):
            scores[others] = super().log_joint(encoded.take(others))
        return scores
