"""Many draws, a few at a time."""

from collections.abc import Iterator, Mapping
from operator import itemgetter

import numpy as np

from bnens._basics.arguments import Seed
from bnens._core.data.threads import split_rows
from bnens._core.families.posteriors import Draws, Posterior, map_arrays
from bnens._core.networks.network import FittedNetwork
from bnens._estimators.training import random_generator

# Numbers in one working array.
WORKING_CELLS = 4_000_000


def generator(random_state: Seed) -> np.random.Generator:
    if isinstance(random_state, np.random.Generator):
        return random_state
    return np.random.default_rng(random_generator(random_state).randint(2**31, size=4))


def draw(posteriors: Mapping[str, Posterior], size: int, random: np.random.Generator) -> Draws:
    return {name: posterior.draw(size, random) for name, posterior in posteriors.items()}


def priors_of(network: FittedNetwork) -> dict[str, Posterior]:
    return {name: posterior.without_rows() for name, posterior in network.posteriors().items()}


def count_parameters(posteriors: Mapping[str, Posterior]) -> int:
    return sum(posterior.size for posterior in posteriors.values())


def split_draws(n_draws: int, cells_each: int) -> list[slice]:
    """Runs of draws whose working arrays stay small."""
    return split_rows(slice(0, n_draws), max(1, WORKING_CELLS // cells_each))


def in_runs(draws: Draws, n_draws: int, cells_each: int) -> Iterator[tuple[slice, Draws]]:
    for run in split_draws(n_draws, cells_each):
        yield run, take_draws(draws, run)


def take_draws(draws: Draws, run: slice) -> Draws:
    return {name: map_arrays(itemgetter(run), part) for name, part in draws.items()}
