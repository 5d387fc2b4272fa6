"""The pools that need no rule: the mean of probabilities, the sum of logs, a blend of both, and a mixture of joints."""

import math
from abc import abstractmethod
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from bnens._basics.caching import cached_property
from bnens._basics.kernel import kernel
from bnens._core.counts.counts import key_of, lacking_states
from bnens._core.data.encoding import Encoded
from bnens._core.networks.factors import Factors
from bnens._core.networks.network import FittedNetwork, JointMixture, LogTables
from bnens._core.networks.scores import Scores, WithoutEach, answer_again, log_sum
from bnens._core.nodes.leaves import NetworkLeaf
from bnens._core.nodes.node import MemberWeights, Node, Pool, Stack, require
from bnens._core.nodes.scoring import Scoring

LEAST_PROBABILITY = 1e-5
# A sum that subtractions have brought below this share of itself has lost too many digits.
_LEAST_REMAINDER = 1e-4
_MOST_LOOKUP_FEATURES = 3
_FEW_ROWS = 4


class Sum(Pool):
    """A pool whose scores are a function of the sum of one term for each child.

    It needs only one child's scores in memory at a time. And hiding a feature changes only the terms of the children
    that use it, so that explaining a row costs a few predictions, and not one for each feature.
    """

    @abstractmethod
    def term(self, scores: Scores) -> np.ndarray:
        """What a child with these scores adds to the sum."""

    @abstractmethod
    def finish(self, total: np.ndarray, n_terms: int) -> Scores:
        """The pool's scores, from the sum."""

    def combine(self, scores: Iterable[Scores]) -> Scores:
        return self.finish(*self._add_up(scores))

    def scores(self, scoring: Scoring) -> Scores:
        return self.finish(self._total(scoring), len(self.children))

    def staged_scores(self, encoded: Encoded) -> Iterator[Scores]:
        totals = accumulate(self.term(child.scores(Scoring(encoded))) for child in self.children)
        return (self.finish(total, size) for size, total in enumerate(totals, start=1))

    def without_each(self, encoded: Encoded) -> WithoutEach:
        def plain_total(rows: Encoded) -> np.ndarray:
            return self._total(Scoring(rows))

        totals = self._totals_without_each(encoded)
        answer_again(plain_total, self.schema, encoded, self.used_features, totals, self._is_doubtful(totals))
        return WithoutEach(self.used_features, self.finish(totals, len(self.children)))

    @cached_property
    def width(self) -> int:
        return max(child.width for child in self.children)

    def _total(self, scoring: Scoring) -> np.ndarray:
        """The sum of the children's terms, in a new array."""
        if not scoring.allows_kernels or self._stack is None:
            return self._add_up(child.scores(scoring) for child in self.children)[0]
        terms = (self.term(Scores.of_logs(logs)) for logs in self._stack(scoring.encoded))
        total = next(terms).sum(axis=0)
        for some in terms:
            for term in some:
                total += term
        return total

    @cached_property
    def _stack(self) -> Stack | None:
        return self.children[0].stack(self.children, self.schema)

    def _add_up(self, scores: Iterable[Scores]) -> tuple[np.ndarray, int]:
        terms = map(self.term, scores)
        total, n_terms = next(terms).copy(), 1
        for term in terms:
            total += term
            n_terms += 1
        return total, n_terms

    def _totals_without_each(self, encoded: Encoded) -> np.ndarray:
        """The sum with each feature hidden, and last with none: the plain sum, plus the change of each term."""
        position_of = {name: position for position, name in enumerate(self.used_features)}
        totals = np.empty(0)
        for index, child in enumerate(self.children):
            features, scores = child.without_each(encoded)
            *hidden, known = self.term(scores)
            if index == 0:
                totals = np.zeros((len(position_of) + 1, *known.shape))
            totals[-1] += known
            with np.errstate(invalid="ignore"):  # an infinite term cannot be taken out again, and leaves a NaN
                for name, term in zip(features, hidden, strict=True):
                    totals[position_of[name]] += term - known
        totals[:-1] += totals[-1]
        return totals

    def _is_doubtful(self, totals: np.ndarray) -> np.ndarray:
        """Flags the results of `_totals_without_each` that must be found again in the plain way."""
        return np.isnan(totals)


class Lookup(NamedTuple):
    """A node's `probabilities` (n_classes, n_states + 1, ...) for every row there can be over a few `features`."""

    features: tuple[str, ...]
    probabilities: np.ndarray


class Mean(Sum):
    """The mean of the children's class probabilities.

    Fused kernel: a mean of networks over three discrete features, as an ADE is, has so few answers that they are kept
    as a `lookup`. A mean of such means, as irsADE is, then adds one entry of each lookup.
    """

    def term(self, scores: Scores) -> np.ndarray:
        return scores.probabilities

    def finish(self, total: np.ndarray, n_terms: int) -> Scores:
        return Scores.of_probabilities(total / n_terms)

    def scores(self, scoring: Scoring) -> Scores:
        if len(self.children) == 1:
            return self.children[0].scores(scoring)
        if scoring.allows_kernels and self._lookups is not None:
            mean = self._lookups.total(scoring.encoded.codes)
        else:
            mean = self._total(scoring)
        mean /= len(self.children)
        # Where the mean underflows, the children's own logs still tell the rows apart.
        return Scores.of_probabilities(
            mean, lambda: log_sum(child.scores(scoring).log_probabilities() for child in self.children)
        )

    def without_each(self, encoded: Encoded) -> WithoutEach:
        return self.children[0].without_each(encoded) if len(self.children) == 1 else super().without_each(encoded)

    def joint(self) -> JointMixture | None:
        return self.children[0].joint() if len(self.children) == 1 else None

    def log_tables(self) -> LogTables | None:
        return self.children[0].log_tables() if len(self.children) == 1 else None

    def _totals_without_each(self, encoded: Encoded) -> np.ndarray:
        if self._lookups is None:
            return super()._totals_without_each(encoded)
        totals = np.tile(self._lookups.total(encoded.codes), (len(self.used_features) + 1, 1, 1))
        for position, name in enumerate(self.used_features):
            totals[position] += self._lookups.change(encoded.codes, name)
        return totals

    def _is_doubtful(self, totals: np.ndarray) -> np.ndarray:
        return totals < _LEAST_REMAINDER * totals[-1]

    @cached_property
    def lookup(self) -> Lookup | None:
        """All its answers as one table, if its children are networks over the same few discrete features."""
        features = set(self.children[0].used_features)
        if len(features) > _MOST_LOOKUP_FEATURES or lacking_states(self.schema, tuple(features)):
            return None
        for child in self.children:
            # Only the posterior's mode can make a row impossible, which a table of answers could not report.
            if (
                type(child) is not NetworkLeaf
                or set(child.used_features) != features
                or child.network.estimate == "map"
            ):
                return None
        return every_answer(self.networks)

    @cached_property
    def _lookups(self) -> Factors | None:
        """Tables whose entries add up to the sum of the children's probabilities."""
        if self.lookup is not None:
            lookups = [self.lookup._replace(probabilities=self.lookup.probabilities * len(self.children))]
        else:
            lookups = [child.lookup for child in self.children if isinstance(child, Mean) and child.lookup is not None]
            if len(lookups) < len(self.children):
                return None
        scopes, tables = zip(*lookups, strict=True)
        return Factors(self.schema, scopes, tables, len(self.schema.classes))


def every_answer(networks: tuple[FittedNetwork, ...]) -> Lookup:
    """The mean class posterior of some networks over the same few discrete features, for each of their states."""
    features = key_of(networks[0].schema, networks[0].structure.features)
    return Lookup(features, np.mean([network.posterior_table(features) for network in networks], axis=0))


@dataclass(frozen=True, eq=False)
class Blend(Sum):
    """Log potentials from both means of the children's probabilities p, with two `weights`::

        weights[0] * log(mean of p) + weights[1] * mean of log(p)

    The first is cautious and the second sharp. The boosted forest starts from blends of its networks. No
    single child may veto a class, so its probabilities are raised to at least `floor`.
    """

    weights: np.ndarray
    floor: float = LEAST_PROBABILITY

    def scores(self, scoring: Scoring) -> Scores:
        """Fused kernel: for a few rows, `term` and `finish` in one call, where NumPy would need a dozen."""
        if len(scoring.encoded) > _FEW_ROWS or not scoring.allows_kernels or self._stack is None:
            return super().scores(scoring)
        logs = np.concatenate([*self._stack(scoring.encoded)])
        blended = np.empty(logs.shape[1:])
        _blend(logs, self.weights, self.floor, blended)
        return Scores.of_logs(blended)

    def term(self, scores: Scores) -> np.ndarray:
        """p and then log(p), side by side along the last axis."""
        bounded = np.maximum(scores.probabilities, self.floor)
        return np.concatenate([bounded, np.log(bounded)], axis=-1)

    def finish(self, total: np.ndarray, n_terms: int) -> Scores:
        means, n_classes = total / n_terms, total.shape[-1] // 2
        mean, mean_log = means[..., :n_classes], means[..., n_classes:]
        return Scores.of_logs(self.weights[0] * np.log(mean) + self.weights[1] * mean_log)

    def check_fields(self) -> None:
        super().check_fields()
        require(self.weights.shape == (2,) and 0 < self.floor < 1, "a blend's weights are malformed")


@kernel
def _blend(logs: np.ndarray, weights: np.ndarray, floor: float, out: np.ndarray) -> None:
    """Fill `out` (n_rows, n_classes) as `Blend` does, from its children's `logs`, which it overwrites."""
    n_children, n_rows, n_classes = logs.shape
    for row in range(n_rows):
        for child in range(n_children):
            largest, total = -np.inf, 0.0
            for k in range(n_classes):
                largest = max(largest, logs[child, row, k])
            for k in range(n_classes):
                logs[child, row, k] = math.exp(logs[child, row, k] - largest)
                total += logs[child, row, k]
            for k in range(n_classes):
                logs[child, row, k] = max(logs[child, row, k] / total, floor)
        for k in range(n_classes):
            total, total_log = 0.0, 0.0
            for child in range(n_children):
                total += logs[child, row, k]
                total_log += math.log(logs[child, row, k])
            out[row, k] = weights[0] * math.log(total / n_children) + weights[1] * total_log / n_children


class LogSum(Sum):
    """The softmax of the sum of the children's logs, which is the normalized product of their probabilities."""

    adds_potentials = True

    def term(self, scores: Scores) -> np.ndarray:
        return scores.logs

    def finish(self, total: np.ndarray, n_terms: int) -> Scores:
        return Scores.of_logs(total)

    def log_tables(self) -> LogTables | None:
        return self.children[0].log_tables() if len(self.children) == 1 else None

    def check_posterior(self) -> None:
        """The tables come last, and their reason holds for the whole model, whatever its other members are."""
        for child in reversed(self.children):
            child.check_posterior()

    @cached_property
    def members(self) -> tuple[Node, ...]:
        """A blend only gathers classifiers that have equal weight, so each of those is a member."""
        return tuple(
            member for child in self.children for member in (child.children if isinstance(child, Blend) else (child,))
        )

    @property
    def member_weights(self) -> MemberWeights:
        of_children = [
            child.child_weights * child.weights.sum() if isinstance(child, Blend) else np.ones(1)
            for child in self.children
        ]
        meaning = "Log probabilities are added, and a weight multiplies the member's. Networks of one kind share theirs"
        return MemberWeights(np.concatenate(of_children), f"{meaning} equally, and part of it may go to their mean.")

    @cached_property
    def network_weights(self) -> tuple[float, ...]:
        """Terms of a sum have no share of a vote, so all count alike."""
        return tuple(1 / len(self.networks) for _ in self.networks)


class Mixture(Pool):
    """The mean of the joints p(row, class) of some networks, as over trees that were drawn from their posterior.

    A new row is evidence about which network is right, so this is not the mean of their class probabilities. A child
    may be there several times, and is then scored once.
    """

    def combine(self, scores: Iterable[Scores]) -> Scores:
        return self._of_logs(own.logs for own in scores)

    def scores(self, scoring: Scoring) -> Scores:
        return self._of_logs(child.scores(scoring).logs + np.log(count) for child, count in self._counts.items())

    def without_each(self, encoded: Encoded) -> WithoutEach:
        features, counts = self.used_features, self._counts
        logs = (child.without_each(encoded).over(features).logs + np.log(counts[child]) for child in counts)
        return WithoutEach(features, self._of_logs(logs))

    @cached_property
    def width(self) -> int:
        return len(self.schema.classes)

    @property
    def member_weights(self) -> MemberWeights:
        meaning = "A weight is the member's share of the joint distribution. A probable network is drawn several times."
        return MemberWeights(self.child_weights, meaning)

    def joint(self) -> JointMixture:
        networks = tuple(child.networks[0] for child in self._counts)
        return JointMixture.of(networks, np.array(list(self._counts.values()), dtype=np.float64))

    def check_fields(self) -> None:
        super().check_fields()
        require(all(type(child) is NetworkLeaf for child in self.children), "a mixture's children are no networks")

    def _of_logs(self, logs: Iterable[np.ndarray]) -> Scores:
        return Scores.of_logs(log_sum(logs), self.networks[0].class_probabilities)

    @cached_property
    def _counts(self) -> Counter[Node]:
        return Counter(self.children)
