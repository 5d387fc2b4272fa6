"""Exact draws of all the networks of an ensemble, which move together as they learned from the same rows."""

from collections.abc import Sequence

import numpy as np

from bnens._basics.hooks import track
from bnens._core.families.draws import SharedDraw
from bnens._core.families.gaussian import Regression
from bnens._core.families.posteriors import Conditional, Draws, Posterior, map_arrays
from bnens._core.networks.network import FittedNetwork
from bnens.bayes._draws import count_parameters, priors_of, split_draws
from bnens.bayes._training import NetworkRows


def draw_together(
    networks: Sequence[FittedNetwork], train: NetworkRows, size: int, random: np.random.Generator
) -> list[Draws]:
    """`size` draws from the posterior of each network."""
    return _draw_in_runs(networks, [network.posteriors() for network in networks], train, size, random)


def draw_priors_together(
    networks: Sequence[FittedNetwork], train: NetworkRows, size: int, random: np.random.Generator
) -> list[Draws]:
    """`size` draws from the prior of each network. Tables over the same features move together."""
    no_rows = train.take(np.arange(0))
    return _draw_in_runs(networks, [priors_of(network) for network in networks], no_rows, size, random)


def _draw_in_runs(
    networks: Sequence[FittedNetwork],
    posteriors: Sequence[dict[str, Posterior]],
    train: NetworkRows,
    size: int,
    random: np.random.Generator,
) -> list[Draws]:
    """A run of draws at a time, so that the rows' drawn weights stay small."""
    seed = int(random.integers(2**63))
    # Each Gaussian feature draws numbers of its own for every row.
    n_gaussian = max(len(train.under(network.schema).encoded.values) for network in networks)
    cells_of_rows = len(train.batch) * (1 + n_gaussian // 4)
    runs = split_draws(size, max(cells_of_rows, *map(count_parameters, posteriors)))
    results: list[dict[str, Conditional]] = [{} for _ in networks]
    for run in track(runs, "Drawing", len(runs)):
        shared = SharedDraw(train.batch, run.stop - run.start, (seed, run.start))
        for network, own_posteriors, result in zip(networks, posteriors, results, strict=True):
            own_shared = shared.with_codes(train.under(network.schema).encoded)
            for name, posterior in own_posteriors.items():
                part = posterior.draw_shared(own_shared)
                if name not in result:
                    result[name] = map_arrays(lambda array: np.empty((size, *array.shape[1:])), part)
                for whole, array in zip(_arrays(result[name]), _arrays(part), strict=True):
                    whole[run] = array
    return list(results)


def _arrays(conditional: Conditional) -> tuple[np.ndarray, ...]:
    return tuple(conditional) if isinstance(conditional, Regression) else (conditional,)
