"""Bayesian model averaging, which is the combiner "evidence".

Each network h of the members is a hypothesis about the class y and the features x together. With D the training rows::

    P(y | x, D)  is in proportion to  the sum over h of  P(h) P(D | h) P(x, y | h, D)

So the new row's features are evidence about h too, and this is no weighted mean of class probabilities. Evidences can
be compared only if they are of the same values, so a network holds the features that it lacks to be *independent* of
everything. Dividing every term by the hypothesis that all of those are independent leaves each with its own features.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import NamedTuple, NoReturn

import numpy as np
from scipy.special import logsumexp, softmax

from bnens._basics.caching import cached_property
from bnens._core.counts.counts import origin_of
from bnens._core.data.encoding import Encoded
from bnens._core.families.categorical.priors import is_learned_from_rows
from bnens._core.families.draws import safe_log
from bnens._core.graphs.structure import Structure
from bnens._core.networks.kinds import CountedNetwork
from bnens._core.networks.network import JointMixture
from bnens._core.networks.scores import Scores, WithoutEach, log_sum
from bnens._core.nodes.leaves import NetworkLeaf
from bnens._core.nodes.node import MemberWeights, Node, Pool, Wrapper, require
from bnens._core.nodes.pools import Mean
from bnens._core.nodes.scoring import Scoring
from bnens._core.nodes.wrappers import Recoded
from bnens.exceptions import ParameterError


class _Hypothesis(NamedTuple):
    """One network, in the `recodings` (innermost first) that give it its own columns."""

    network: CountedNetwork
    recodings: tuple[Recoded, ...] = ()

    def node(self) -> Node:
        node: Node = NetworkLeaf(self.network)
        for recoded in self.recodings:
            node = replace(recoded, child=node)
        return node

    def alone(self, feature: str) -> "_Hypothesis":
        """That one of its features is independent of the class and of the others."""
        structure = Structure({feature: ()}, classless=[feature])
        own = self.network
        return self._replace(network=CountedNetwork(structure, own.counts, own.prior, own.estimate))

    def features(self) -> Iterator[tuple[str, str]]:
        """Each feature's name in the pool, and in the network."""
        return zip(self.node().used_features, self.network.structure.features, strict=True)


@dataclass(frozen=True, eq=False)
class ModelAverage(Pool):
    """The posterior predictive over the children's networks. `prior` (n_children,) is in proportion to P(child)."""

    prior: np.ndarray

    def scores(self, scoring: Scoring) -> Scores:
        return self._of_logs(log_sum(self._terms(scoring)))

    def combine(self, scores: Iterable[Scores]) -> NoReturn:
        raise NotImplementedError("It needs the joint of each network, which a child's scores do not hold.")

    def staged_scores(self, encoded: Encoded) -> Iterator[Scores]:
        totals = enumerate(accumulate(self._terms(Scoring(encoded)), np.logaddexp), start=1)
        ends = set(accumulate(len(child.networks) for child in self.children))
        return (self._of_logs(total) for size, total in totals if size in ends)

    def without_each(self, encoded: Encoded) -> WithoutEach:
        features, alone = self.used_features, self._log_densities_alone(encoded)

        def term(node: Node, log_weight: float) -> np.ndarray:
            own = {name: alone[name] for name in node.used_features if name in alone}
            offsets = np.full((len(features) + 1, len(encoded)), log_weight) - sum(own.values())
            for name, logs in own.items():  # a hidden feature leaves the divisor too
                offsets[features.index(name)] += logs
            return node.without_each(encoded).over(features).logs + offsets[..., None]

        return WithoutEach(features, self._of_logs(log_sum(map(term, self._nodes, self._log_weights))))

    @cached_property
    def width(self) -> int:
        return max(len(self.schema.classes), len(self._alone))

    @cached_property
    def network_weights(self) -> tuple[float, ...]:
        """The posterior probability of each network."""
        return tuple(softmax(self._log_weights).tolist())

    @property
    def child_weights(self) -> np.ndarray:
        owners = np.repeat(np.arange(len(self.children)), [len(child.networks) for child in self.children])
        return np.bincount(owners, self.network_weights)

    @property
    def member_weights(self) -> MemberWeights:
        meaning = "A weight is the member's posterior probability. A new row's own features shift it further."
        return MemberWeights(self.child_weights, meaning)

    def joint(self) -> JointMixture | None:
        if self._alone or any(node.joint() is None for node in self._nodes):
            return None
        return JointMixture.of(self.networks, np.array(self.network_weights))

    def check_fields(self) -> None:
        super().check_fields()
        is_sound = self.prior.shape == (len(self.children),) and (self.prior >= 0).all() and self.prior.any()
        require(is_sound, "its members' prior is malformed")
        self.checked()

    def checked(self) -> "ModelAverage":
        """Itself, if every network has an evidence, and all are of the same values."""
        first = self._hypotheses[0].network
        seen: dict[str, tuple[CountedNetwork, str]] = {}
        for hypothesis in self._hypotheses:
            network = hypothesis.network
            is_same = network.schema.classes == first.schema.classes
            is_same = is_same and np.allclose(network.counts.table(), first.counts.table())
            for name, own in hypothesis.features():
                other, theirs = seen.setdefault(name, (network, own))
                if other.counts is network.counts:
                    continue
                if replace(network.schema[own], name=theirs) != other.schema[theirs]:
                    _refuse(f"they read {name!r} in different ways", "Give them all the same `numeric` and `missing`")
                # Under one prior, the same values of a feature have the same evidence.
                under_one_prior = hypothesis._replace(network=replace(network, prior=other.prior)).alone(own)
                evidences = _feature_evidence(under_one_prior), _feature_evidence(_Hypothesis(other).alone(theirs))
                is_same = is_same and math.isclose(*evidences, abs_tol=1e-9)
            if not is_same:
                _refuse("they learned from different rows, as in bagging", "Fit them all to the same rows")
        return self

    def hypotheses(self) -> tuple[list[Node], np.ndarray, dict[str, Node]]:
        """Each network as a node, their log weights, and a node alone for each feature that only some of them have."""
        return self._nodes, self._log_weights, self._nodes_alone

    def _terms(self, scoring: Scoring) -> Iterator[np.ndarray]:
        alone = self._log_densities_alone(scoring.encoded)
        for node, log_weight in zip(self._nodes, self._log_weights, strict=True):
            offsets = log_weight - sum(alone[name] for name in node.used_features if name in alone)
            yield (node.scores(scoring).logs.T + offsets).T  # the rows come first, also under draws

    def _log_densities_alone(self, encoded: Encoded) -> dict[str, np.ndarray]:
        """log p(value) (n_rows,) of each feature in `_alone`. That of a missing value is zero."""
        scoring = Scoring(encoded)
        return {name: logsumexp(node.scores(scoring).logs, axis=1) for name, node in self._nodes_alone.items()}

    def _of_logs(self, logs: np.ndarray) -> Scores:
        return Scores.of_logs(logs, self.networks[0].class_probabilities)

    @cached_property
    def _hypotheses(self) -> list[_Hypothesis]:
        return [hypothesis for child in self.children for hypothesis in _hypotheses_of(child)]

    @cached_property
    def _nodes(self) -> list[Node]:
        return [hypothesis.node() for hypothesis in self._hypotheses]

    @cached_property
    def _alone(self) -> dict[str, _Hypothesis]:
        """For each feature that only some networks have, that it is independent. Its prior is the first network's."""
        shared = set.intersection(*(set(node.used_features) for node in self._nodes))
        pairs = ((hypothesis, names) for hypothesis in reversed(self._hypotheses) for names in hypothesis.features())
        return {name: hypothesis.alone(own) for hypothesis, (name, own) in pairs if name not in shared}

    @cached_property
    def _nodes_alone(self) -> dict[str, Node]:
        return {name: hypothesis.node() for name, hypothesis in self._alone.items()}

    @cached_property
    def _log_weights(self) -> np.ndarray:
        """log P(h | D) of each network, but for a constant. A child's prior is shared among its networks."""
        alone = {name: _feature_evidence(hypothesis) for name, hypothesis in self._alone.items()}
        evidences = [
            hypothesis.network.log_evidence() - sum(alone.get(name, 0.0) for name in node.used_features)
            for hypothesis, node in zip(self._hypotheses, self._nodes, strict=True)
        ]
        pairs = zip(self.prior, self.children, strict=True)
        logs = safe_log(np.array([own * share for own, child in pairs for share in child.network_weights])) + evidences
        return logs - logs.max()


def _feature_evidence(alone: _Hypothesis) -> float:
    return alone.network.posterior(alone.network.structure.features[0]).log_evidence()


def _hypotheses_of(node: Node) -> list[_Hypothesis]:
    """The networks of a member, in the order of its `networks`."""
    if isinstance(node, Recoded):
        return [own._replace(recodings=(*own.recodings, node)) for own in _hypotheses_of(node.child)]
    # `FittedModel`, which this module cannot import, is the wrapper that keeps counts and changes no score.
    if type(node) is Mean or (isinstance(node, Wrapper) and hasattr(node, "counts")):
        return [hypothesis for child in node.children for hypothesis in _hypotheses_of(child)]
    network = getattr(node, "network", None)
    if isinstance(network, CountedNetwork) and is_learned_from_rows(network.prior):
        _refuse("a BackOff prior, which the forest has too, is taken from the rows", "Give them a prior such as BDeu")
    if type(node) is not NetworkLeaf or not isinstance(network, CountedNetwork):
        _refuse(
            "one is neither a counted network nor a mean of such, as AODE and other libraries' models are not",
            "Use members such as naive Bayes, TAN, kDB, ADEs or structures",
        )
    if origin_of(network.counts) == "expected":
        _refuse("one learned from unlabeled rows, so its evidence has no closed form", "Give only labeled rows")
    if network.estimate == "map":
        _refuse("one predicts with the posterior's mode, and not with its mean", 'Use estimate="mean"')
    if incomplete := network.available.uncompleted():
        _refuse(
            f"some rows have {incomplete[0]!r} but lack a parent of it, so the evidence has no closed form",
            'Use missing="category" or complete rows',
        )
    return [_Hypothesis(network)]


def _refuse(reason: str, fix: str) -> NoReturn:
    raise ParameterError(f'The combiner "evidence" cannot weigh these members: {reason}. {fix}, or use "stacked".')
