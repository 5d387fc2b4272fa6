"""The conditional predictive: a class simulated for each row, given that row's own features."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from bnens._basics.hooks import track
from bnens._core.data.encoding import Batch, Encoded
from bnens._core.data.schema import feature_cells
from bnens._core.families.posteriors import Draws, Posterior
from bnens._core.networks.network import FittedNetwork
from bnens._core.networks.picking import pick_states
from bnens._core.networks.scores import Scores
from bnens._core.nodes.combining import Combination
from bnens._core.nodes.model import FittedModel
from bnens._core.nodes.node import Node, Wrapper
from bnens._core.nodes.pools import Mean
from bnens._core.nodes.scoring import GivenDrawsScoring, Scoring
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

    def draw_absent(network: FittedNetwork, size: int) -> Draws:
        return draw(distributions(network), size, random)

    n_draws = len(draws[0][fitted.networks[0].target])
    tree = _on_distinct_rows(fitted.child, rows)
    classes = np.empty((n_draws, len(rows)), dtype=np.int32)
    runs = split_draws(n_draws, max(1, len(rows)) * fitted.width)
    for run in track(runs, "Simulating", len(runs)):
        given = {network: take_draws(own, run) for network, own in zip(fitted.networks, draws, strict=True)}
        scoring = GivenDrawsScoring(rows, given, partial(draw_absent, size=run.stop - run.start))
        probabilities = tree.scores(scoring).probabilities
        each_row_and_draw = np.indices(probabilities.shape[:2], sparse=True)
        classes[run] = pick_states(probabilities, each_row_and_draw, random).T
    return classes


def _on_distinct_rows(node: Node, rows: Encoded) -> Node:
    """A member of a few discrete features meets few distinct rows, and need score each of them only once."""
    if not isinstance(node, Mean | Combination):
        return node
    if not isinstance(node, Mean) or node.lookup is None:
        return replace(node, children=tuple(_on_distinct_rows(child, rows) for child in node.children))
    states = np.array([feature_cells(node.schema, rows, name) for name in node.lookup.features])
    _, distinct, position_of = np.unique(states, axis=1, return_index=True, return_inverse=True)
    return _OnDistinctRows(node, distinct, position_of.ravel())


@dataclass(frozen=True, eq=False)
class _OnDistinctRows(Wrapper):
    """Answers for each row as its child does for the one of the `distinct` rows that `position_of` names."""

    distinct: np.ndarray
    position_of: np.ndarray

    def scores(self, scoring: Scoring) -> Scores:
        return self.child.scores(scoring.recoded(lambda encoded: encoded.take(self.distinct))).take(self.position_of)
