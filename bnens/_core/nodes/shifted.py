"""A model for a population in which the classes have other shares than in training.

If P(features | class) stays the same, Bayes's rule multiplies each class's probability by its new share over the share
that the model assumed, and normalizes.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NoReturn

import numpy as np

from bnens._core.counts.counts import Counts
from bnens._core.data.encoding import Batch, Encoded
from bnens._core.families.draws import safe_log
from bnens._core.families.posteriors import Parameters
from bnens._core.networks.given import GivenNetwork
from bnens._core.networks.hiding import WithoutEach, with_fallback
from bnens._core.networks.log_tables import LogTables
from bnens._core.networks.network import FittedNetwork
from bnens._core.networks.scoring import log_normalize
from bnens._core.nodes.joints import Joints
from bnens._core.nodes.mixture import JointMixture
from bnens._core.nodes.model import FittedModel, ProbabilityDraws
from bnens.exceptions import ParameterError


def _refuse_posterior() -> NoReturn:
    raise ParameterError(
        "A posterior describes the training rows, and this model's `class_prior` is for other rows. "
        "Use the model without it: its estimator_ in Python, or one fitted with no `class_prior`."
    )


@dataclass(frozen=True, eq=False)
class Shift:
    """From the `assumed` shares of the classes to `shares`. Both are (n_classes,)."""

    assumed: np.ndarray
    shares: np.ndarray

    @cached_property
    def factors(self) -> np.ndarray:
        """A class that the model holds impossible stays so."""
        return np.divide(self.shares, self.assumed, out=np.zeros(len(self.shares)), where=self.assumed > 0)

    def __call__(self, probabilities: np.ndarray) -> np.ndarray:
        """For (..., n_classes). A row that fits only classes of share zero gets the shares themselves."""
        support = probabilities * self.factors
        totals = support.sum(axis=-1, keepdims=True)
        fallback = np.broadcast_to(self.shares, support.shape).copy()
        return np.divide(support, totals, out=fallback, where=totals > 0)


class ShiftedNetwork(GivenNetwork):
    """A `source` network with another table for the class. Its arcs keep their strength in training."""

    def __init__(self, source: FittedNetwork, shift: Shift) -> None:
        self.structure, self.counts = source.structure, Counts(source.schema)
        self.prior, self.estimate = source.prior, source.estimate
        self._source, self._shift = source, shift

    @cached_property
    def class_probabilities(self) -> np.ndarray:
        return self._shift(self._source.class_probabilities)

    @cached_property
    def mass(self) -> float:
        """The sum of the source's joint times the factors, by which that is divided."""
        return float(self._source.class_probabilities @ self._shift.factors)

    @property
    def parameters(self) -> Parameters:
        return replace(self._source.parameters, classes=self.class_probabilities)

    def log_joint(self, encoded: Encoded, *, sum_out: bool = True) -> np.ndarray:
        return self._source.log_joint(encoded, sum_out=sum_out) + safe_log(self._shift.factors / self.mass)

    def log_joint_without_each(self, encoded: Encoded) -> WithoutEach:
        log_factors = safe_log(self._shift.factors / self.mass)
        return self._source.log_joint_without_each(encoded).map(lambda scores: scores + log_factors)

    def log_tables(self) -> LogTables | None:
        tables = self._source.log_tables()
        return None if tables is None else tables._replace(intercept=safe_log(self.class_probabilities))

    def relevance(self, feature: str) -> float:
        return self._source.relevance(feature)

    def arc_information(self, parent: str, child: str) -> float:
        return self._source.arc_information(parent, child)

    def cells_of_a_draw(self) -> int:
        return self._source.cells_of_a_draw()

    def check_posterior(self) -> None:
        _refuse_posterior()


@dataclass(frozen=True)
class ShiftedDraws:
    """Stored draws of a model's probabilities, each of them shifted."""

    source: ProbabilityDraws
    shift: Shift

    @property
    def chains(self) -> int:
        return self.source.chains

    @property
    def n_draws(self) -> int:
        return self.source.n_draws

    def drawn_proba(self, encoded: Encoded, run: slice) -> np.ndarray:
        return self.shift(self.source.drawn_proba(encoded, run))


@dataclass(frozen=True, eq=False)
class ShiftedEnsemble(FittedModel):
    """The model `source`, with every probability that it gives shifted after its members are combined."""

    source: FittedModel = field(kw_only=True)
    shift: Shift = field(kw_only=True)

    @classmethod
    def of(cls, source: FittedModel, shift: Shift) -> "ShiftedEnsemble":
        return cls(source.counts, source.members, source.decisions, source.combiner, source=source, shift=shift)

    @property
    def as_trained(self) -> FittedModel:
        return self.source

    @cached_property
    def networks(self) -> tuple[FittedNetwork, ...]:
        return tuple(self._shifted(network) for network in self.source.networks)

    def _shifted(self, network: FittedNetwork) -> ShiftedNetwork:
        """A network of a member that saw only some rows may lack a class."""
        own = [self.schema.classes.index(label) for label in network.schema.classes]
        return ShiftedNetwork(network, Shift(self.shift.assumed[own], self.shift.shares[own]))

    @property
    def reads_raw_cells(self) -> bool:
        return self.source.reads_raw_cells

    def class_proportions(self, *, with_class_weights: bool = True) -> np.ndarray | None:
        return self.shift.shares if with_class_weights else self.source.class_proportions(with_class_weights=False)

    def assumed_priors(self) -> np.ndarray:
        return self.shift.shares

    def outputs(self, encoded: Encoded, members: Sequence[int] | None = None) -> np.ndarray:
        return self.shift(self.source.outputs(encoded, members))

    def proba(self, encoded: Encoded) -> np.ndarray:
        return self.shift(self.source.proba(encoded))

    def log_proba(self, encoded: Encoded) -> np.ndarray:
        return log_normalize(self.source.log_proba(encoded) + safe_log(self.shift.factors), self.shift.shares)

    def proba_without_each(self, encoded: Encoded) -> WithoutEach:
        return self.source.proba_without_each(encoded).map(self.shift)

    def scores_without_each(self, encoded: Encoded) -> WithoutEach:
        log_factors = safe_log(self.shift.factors)
        answers = self.source.scores_without_each(encoded)
        return answers.map(lambda scores: with_fallback(scores + log_factors, self.shift.shares))

    def staged_proba(self, encoded: Encoded) -> Iterator[np.ndarray]:
        return map(self.shift, self.source.staged_proba(encoded))

    def joint(self) -> JointMixture | None:
        joint = self.source.joint()
        if joint is None:
            return None
        networks = tuple(self._shifted(network) for network in joint.networks)
        return JointMixture.of(networks, joint.weights * [network.mass for network in networks])

    def log_tables(self) -> LogTables | None:
        tables = self.source.log_tables()
        return None if tables is None else tables._replace(intercept=tables.intercept + safe_log(self.shift.factors))

    @property
    def stored_draws(self) -> ProbabilityDraws | None:
        draws = self.source.stored_draws
        return None if draws is None else ShiftedDraws(draws, self.shift)

    def check_posterior(self) -> None:
        _refuse_posterior()

    def counted(self, batch: Batch) -> bool:
        return self.source.counted(batch)

    def pool(self, joints: Joints) -> np.ndarray:
        return self.shift(self.source.pool(joints))
