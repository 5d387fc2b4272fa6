"""The conditional predictive: a class simulated for each row, given that row's own features."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bnens._basics.progress import track
from bnens._core.data.cells import feature_cells
from bnens._core.data.encoding import Batch, Encoded
from bnens._core.data.schema import Schema
from bnens._core.families.posteriors import Draws, Posterior
from bnens._core.networks.network import FittedNetwork
from bnens._core.networks.picking import pick_states
from bnens._core.nodes.joints import Joints, Recode
from bnens._core.nodes.members import Member
from bnens._core.nodes.model import FittedModel
from bnens.bayes._draws import draw, priors_of, split_draws, take_draws
from bnens.bayes._names import by_chain

Distributions = Callable[[FittedNetwork], Mapping[str, Posterior]]


def conditional_groups(
    fitted: FittedModel,
    name: str,
    batch: Batch,
    positions: np.ndarray,
    prior: Sequence[Draws],
    posterior: Sequence[Draws],
    chains: int,
    random: np.random.Generator,
) -> dict[str, Any]:
    """`observed_data` and the two predictive groups of the labeled rows, each with the class alone, called `name`.

    `positions` has each row's place in the user's table. `prior` and `posterior` have an entry for each network.
    """
    import xarray

    labeled = np.flatnonzero(batch.labels >= 0)
    batch, coords = batch.take(labeled), {"row": positions[labeled]}
    before = _simulate_classes(fitted, prior, priors_of, batch.encoded, random)
    after = _simulate_classes(fitted, posterior, lambda network: network.posteriors(), batch.encoded, random)
    return {
        "observed_data": xarray.Dataset({name: ("row", batch.labels.astype(np.int32))}, coords=coords),
        "prior_predictive": by_chain({name: (("row",), before)}, 1, coords),
        "posterior_predictive": by_chain({name: (("row",), after)}, chains, coords),
    }


def _simulate_classes(
    fitted: FittedModel,
    draws: Sequence[Draws],
    distributions: Distributions,
    rows: Encoded,
    random: np.random.Generator,
) -> np.ndarray:
    """(n_draws, n_rows). `distributions` gives what the `draws` came from, for a network that they leave out."""
    n_draws = len(draws[0][fitted.networks[0].target])
    width = len(fitted.schema.classes) if fitted.is_mean else fitted.output_width
    members = (_on_distinct_rows(member, fitted.schema, rows) for member in fitted.members)
    fitted = replace(fitted, members=tuple(members))
    classes = np.empty((n_draws, len(rows)), dtype=np.int32)
    runs = split_draws(n_draws, max(1, len(rows)) * width)
    for run in track(runs, "Simulating", len(runs)):
        given = {id(network): take_draws(own, run) for network, own in zip(fitted.networks, draws, strict=True)}
        probabilities = fitted.pool(_GivenJoints(rows, given, run.stop - run.start, distributions, random))
        each_row_and_draw = np.indices(probabilities.shape[:2], sparse=True)
        classes[run] = pick_states(probabilities, each_row_and_draw, random).T
    return classes


def _on_distinct_rows(member: Member, schema: Schema, rows: Encoded) -> Member:
    """A member of a few discrete features meets few distinct rows, and need score each of them only once."""
    if member.lookup is None:
        return member
    cells = np.array([feature_cells(schema, rows, name) for name in member.lookup.features])
    _, distinct, position_of = np.unique(cells, axis=1, return_index=True, return_inverse=True)
    return _DistinctRowsMember(member, distinct, position_of.ravel())


@dataclass(frozen=True, eq=False)
class _DistinctRowsMember(Member):
    """Answers for each row as `inner` does for the one of the `distinct` rows that `position_of` names."""

    inner: Member
    distinct: np.ndarray
    position_of: np.ndarray

    @property
    def networks(self) -> tuple[FittedNetwork, ...]:
        return self.inner.networks

    def proba(self, encoded: Encoded) -> np.ndarray:
        return self.inner.proba(encoded)

    def pool(self, joints: Joints) -> np.ndarray:
        return self.inner.pool(joints.recoded(lambda encoded: encoded.take(self.distinct)))[self.position_of]


@dataclass(frozen=True)
class _GivenJoints:
    """Log joints (n_rows, size, n_classes) under `draws`, which are keyed by the identity of their network."""

    encoded: Encoded
    draws: Mapping[int, Draws]
    size: int
    distributions: Distributions
    random: np.random.Generator
    removed: float = 0.0

    def of(self, network: FittedNetwork, *, sum_out: bool = True) -> np.ndarray:
        draws = self.draws.get(id(network))
        if draws is None:  # such as the naive Bayes on which AODE falls back, which is not one of its networks
            draws = draw(self.distributions(network), self.size, self.random)
        return network.log_joint_under(draws, self.encoded, sum_out=sum_out)

    def recoded(self, recode: Recode) -> "_GivenJoints":
        return replace(self, encoded=recode(self.encoded))
