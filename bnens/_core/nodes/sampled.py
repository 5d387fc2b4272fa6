"""A model that predicts with stored draws of its networks' parameters, wherever those came from.

A new row's features are evidence about the parameters too. So the posterior predictive of the class is in proportion
to the mean of the joint p(features, class) over the draws. It is not the mean of the draws' class probabilities.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from operator import itemgetter
from typing import NoReturn

import numpy as np
from scipy.special import logsumexp

from bnens._core.counts.counts import Counts
from bnens._core.data.encoding import Encoded
from bnens._core.data.threads import split_rows
from bnens._core.families.posteriors import Draws, Parameters, map_arrays
from bnens._core.networks.given import GivenNetwork
from bnens._core.networks.hiding import WithoutEach, hide_in_turn
from bnens._core.networks.network import FittedNetwork
from bnens._core.nodes.joints import Recode
from bnens._core.nodes.members import Member
from bnens._core.nodes.model import FittedModel
from bnens.exceptions import ParameterError

# Numbers in one working array.
_WORKING_CELLS = 4_000_000

DrawsByNetwork = Mapping[FittedNetwork, Draws]


def refuse_posterior() -> NoReturn:
    raise ParameterError(
        "This model predicts with stored draws, so it has no posterior in closed form. "
        "Use the model that was given to from_posterior, which is its estimator_."
    )


def take_draws(draws: Draws, run: slice) -> Draws:
    return {name: map_arrays(itemgetter(run), part) for name, part in draws.items()}


def mean_log_joint(network: FittedNetwork, draws: Draws, encoded: Encoded, *, sum_out: bool = True) -> np.ndarray:
    """The log of the joint's mean over the draws: (n_rows, n_classes)."""
    n_draws, n_classes = np.shape(draws[network.target])
    cells = max(len(encoded) * n_classes, network.cells_of_a_draw())
    total = np.full((len(encoded), n_classes), -np.inf)
    for run in split_rows(slice(0, n_draws), max(1, _WORKING_CELLS // cells)):
        joints = network.log_joint_under(take_draws(draws, run), encoded, sum_out=sum_out)
        np.logaddexp(total, logsumexp(joints, axis=1), out=total)
    return total - np.log(n_draws)


@dataclass(frozen=True)
class MeanJoints:
    """Averaged over stored draws. A network without any, such as AODE's fallback, scores with its own tables."""

    encoded: Encoded
    draws: DrawsByNetwork
    removed: float = 0.0

    def of(self, network: FittedNetwork, *, sum_out: bool = True) -> np.ndarray:
        if network not in self.draws:
            return network.log_joint(self.encoded, sum_out=sum_out)
        return mean_log_joint(network, self.draws[network], self.encoded, sum_out=sum_out)

    def recoded(self, recode: Recode) -> "MeanJoints":
        return replace(self, encoded=recode(self.encoded))


@dataclass(frozen=True)
class StoredJoints:
    """Under a `run` of stored draws: (n_rows, n_draws, n_classes). A network without any is drawn exactly."""

    encoded: Encoded
    draws: DrawsByNetwork
    run: slice
    removed: float = 0.0

    def of(self, network: FittedNetwork, *, sum_out: bool = True) -> np.ndarray:
        if network not in self.draws:
            size, random = self.run.stop - self.run.start, np.random.default_rng(self.run.start)
            return network.drawn_log_joint(self.encoded, size, random, None, sum_out=sum_out)
        return network.log_joint_under(take_draws(self.draws[network], self.run), self.encoded, sum_out=sum_out)

    def recoded(self, recode: Recode) -> "StoredJoints":
        return replace(self, encoded=recode(self.encoded))


class MeanNetwork(GivenNetwork):
    """The mean of the draws of a `source` network, to show and to export. Its arcs keep their strength in training."""

    def __init__(self, source: FittedNetwork, draws: Draws) -> None:
        means = {name: map_arrays(lambda array: array.mean(axis=0), part) for name, part in draws.items()}
        classes = np.asarray(means.pop(source.target))
        super().__init__(source.schema, source.structure, Parameters.of_points(classes, means))
        self._source = source

    def relevance(self, feature: str) -> float:
        return self._source.relevance(feature)

    def arc_information(self, parent: str, child: str) -> float:
        return self._source.arc_information(parent, child)

    def check_posterior(self) -> None:
        refuse_posterior()


@dataclass(frozen=True, eq=False)
class SampledMember(Member):
    """The member `source`, with its networks' joints averaged over their draws."""

    source: Member
    draws: DrawsByNetwork

    @cached_property
    def networks(self) -> tuple[FittedNetwork, ...]:
        return tuple(MeanNetwork(network, self.draws[network]) for network in self.source.networks)

    def proba(self, encoded: Encoded) -> np.ndarray:
        return self.source.pool(MeanJoints(encoded, self.draws))

    def log_proba(self, encoded: Encoded) -> np.ndarray:
        return self.source.log_pool(MeanJoints(encoded, self.draws))


@dataclass(frozen=True, eq=False)
class SampledEnsemble(FittedModel):
    """The model `source` under stored `draws`, whose first axis holds `chains` chains, one after the other."""

    source: FittedModel = field(kw_only=True)
    draws: DrawsByNetwork = field(kw_only=True)
    chains: int = field(kw_only=True)

    @classmethod
    def of(cls, source: FittedModel, draws: Sequence[Draws], chains: int) -> "SampledEnsemble":
        """`draws` has an entry for each of the source's networks."""
        by_network = dict(zip(source.networks, draws, strict=True))
        members = tuple(SampledMember(member, by_network) for member in source.members)
        counts = Counts(source.schema)
        return cls(counts, members, source.decisions, source.combiner, source=source, draws=by_network, chains=chains)

    @property
    def reads_raw_cells(self) -> bool:
        return self.source.reads_raw_cells

    def proba(self, encoded: Encoded) -> np.ndarray:
        return self.source.pool(MeanJoints(encoded, self.draws))

    def proba_without_each(self, encoded: Encoded) -> WithoutEach:
        return hide_in_turn(self.proba, self.schema, encoded, self.used_features)

    def check_posterior(self) -> None:
        refuse_posterior()

    @property
    def stored_draws(self) -> "SampledEnsemble":
        return self

    @property
    def n_draws(self) -> int:
        network = self.source.networks[0]
        return len(self.draws[network][network.target])

    def drawn_proba(self, encoded: Encoded, run: slice) -> np.ndarray:
        """The probabilities under each of a run of the draws: (n_rows, n_draws, n_classes)."""
        return self.source.pool(StoredJoints(encoded, self.draws, run))


def arrays_of(draws: Draws) -> Iterator[np.ndarray]:
    """Every array of some draws, in order."""
    for conditional in draws.values():
        if isinstance(conditional, np.ndarray):
            yield conditional
        else:
            yield from conditional


def fault_of(draws: Draws) -> str | None:
    """What keeps these draws from being parameters, if anything does."""
    for name, conditional in draws.items():
        if not all(np.isfinite(array).all() for array in arrays_of({name: conditional})):
            return f"the draws for {name!r} are not all finite"
        if not isinstance(conditional, np.ndarray):
            if (conditional.variance <= 0).any():
                return f"the variance of {name!r} is not always positive"
        elif (conditional < 0).any() or not np.allclose(conditional.sum(axis=-1), 1, atol=1e-4):
            return f"the table of {name!r} does not hold probabilities that sum to 1 over its states"
    return None
