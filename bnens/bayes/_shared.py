"""Exact draws of all the networks of an ensemble, which move together as they learned from the same rows."""

from collections.abc import Sequence

import numpy as np

from bnens._basics.progress import track
from bnens._core.model.network import FittedNetwork
from bnens._core.parameters.draws import SharedDraw
from bnens._core.parameters.gaussian import Regression
from bnens._core.parameters.posteriors import Conditional, Draws, map_arrays
from bnens.bayes._draws import count_parameters, split_draws
from bnens.bayes._training import NetworkRows


def draw_together(
    networks: Sequence[FittedNetwork], train: NetworkRows, size: int, random: np.random.Generator
) -> list[Draws]:
    """`size` draws of each network, made a run at a time so that the rows' drawn weights stay small."""
    posteriors = [network.posteriors() for network in networks]
    seed = int(random.integers(2**63))
    # A Gaussian feature draws two more numbers for each row.
    cells_of_rows = len(train.batch) * (1 + len(train.batch.encoded.values) // 4)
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
