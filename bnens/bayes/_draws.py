"""Exact draws of the networks' parameters, and the runs of a few draws in which they are worked on."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np

from bnens._basics.arguments import Seed
from bnens._basics.docstrings import sharing
from bnens._basics.hooks import track
from bnens._core.data.encoding import Batch
from bnens._core.data.threads import split_rows
from bnens._core.families.draws import SharedDraw
from bnens._core.families.family import Posterior
from bnens._core.families.parameters import Conditional, Draws, arrays_of, map_arrays, take_draws
from bnens._core.families.registry import family_of
from bnens._core.networks.network import FittedNetwork
from bnens._estimators.training import random_generator

# Numbers in one working array.
WORKING_CELLS = 4_000_000

# The distribution from which each variable's parameters are drawn: a network's posteriors, or its priors.
Distributions = Mapping[str, Posterior]

# Fills `$train` and `$random_state` in the docstrings of the functions that draw.
shared = sharing("""
train : tuple (X, y) or (X, y, sample_weight), default=None
    The training rows. Exact draws of several networks need them, to keep the dependence between networks that saw
    the same rows. A model of one network does not. If EM fitted it, they give its draws by data augmentation.
    Without them its draws are wider than need be, and a model with a latent variable has none.
random_state : int, Generator, RandomState or None, default=None
    Seeds the draws. An int gives the same result on every call.
""")


def generator(random_state: Seed) -> np.random.Generator:
    if isinstance(random_state, np.random.Generator):
        return random_state
    return np.random.default_rng(random_generator(random_state).randint(2**31, size=4))


def priors_of(network: FittedNetwork) -> dict[str, Posterior]:
    return {name: posterior.without_rows() for name, posterior in network.posteriors().items()}


def draw(distributions: Distributions, size: int, random: np.random.Generator) -> Draws:
    """`size` independent draws of one network's parameters."""
    return {name: distribution.draw(size, random) for name, distribution in distributions.items()}


def draw_networks(
    distributions: Sequence[Distributions], train: Sequence[Batch], size: int, random: np.random.Generator
) -> list[Draws]:
    """`size` draws of each network of a model. `train` has the rows that each counted, in its own codes.

    Networks that counted the same rows must move together, or their average would vary too little. So in each draw a
    row has one random weight, which all the networks use. One network needs no such weights, and no `train`.
    """
    if len(distributions) == 1:
        return [draw(distributions[0], size, random)]

    def draw_one(position: int, common: SharedDraw) -> Draws:
        return {name: own.draw_shared(common) for name, own in distributions[position].items()}

    return _draw_together(draw_one, max(map(size_of, distributions)), train, size, random)


def draw_posteriors(
    networks: Sequence[FittedNetwork], train: Sequence[Batch], size: int, random: np.random.Generator
) -> list[Draws]:
    """As `draw_networks`, but each network draws itself, since after EM the rows do not sum to its counts."""
    if len(networks) == 1:
        return [networks[0].draw(size, random)]

    def draw_one(position: int, common: SharedDraw) -> Draws:
        return networks[position].draw(common.size, random, common)

    return _draw_together(draw_one, max(size_of(network.posteriors()) for network in networks), train, size, random)


def _draw_together(
    draw_one: Callable[[int, SharedDraw], Draws],
    most_parameters: int,
    train: Sequence[Batch],
    size: int,
    random: np.random.Generator,
) -> list[Draws]:
    """`draw_one(position, common)` gives one network's part of a run of shared draws."""
    seed = int(random.integers(2**63))
    runs = split_draws(size, max(*map(cells_of_rows, train), most_parameters))
    results: list[dict[str, Conditional]] = [{} for _ in train]
    for run in track(runs, "Drawing", len(runs)):
        common = SharedDraw(train[0], run.stop - run.start, (seed, run.start))
        for position, (batch, result) in enumerate(zip(train, results, strict=True)):
            parts = draw_one(position, common.with_codes(batch.encoded))
            if run.start == 0:
                for name, part in parts.items():
                    result[name] = map_arrays(lambda array: np.empty((size, *array.shape[1:])), part)
            for whole, array in zip(arrays_of(result), arrays_of(parts), strict=True):
                whole[run] = array
    return list(results)


def split_draws(n_draws: int, cells_each: int) -> list[slice]:
    """Runs of draws whose working arrays stay small, if one draw needs `cells_each` numbers."""
    return split_rows(slice(0, n_draws), max(1, WORKING_CELLS // cells_each))


def in_runs(draws: Draws, n_draws: int, cells_each: int) -> Iterator[tuple[slice, Draws]]:
    """Each of the runs of `split_draws`, with its part of the `draws`."""
    for run in split_draws(n_draws, cells_each):
        yield run, take_draws(draws, run)


def cells_of_rows(train: Batch) -> int:
    """The numbers that one shared draw needs for the training rows: a weight, and noise for continuous features."""
    return len(train) * (1 + len(train.encoded.values) // 4)


def size_of(distributions: Distributions) -> int:
    """The number of parameters in one draw."""
    return sum(distribution.size for distribution in distributions.values())


def count_parameters(networks: Sequence[FittedNetwork]) -> int:
    """As `size_of`, but told from the structures, so that tables too large to build can be refused at once."""
    total = 0
    for network in networks:
        schema, structure = network.schema, network.structure
        total += len(schema.classes) * math.prod(schema[name].n_states for name in structure.class_parents)
        for name in structure.features:
            n_classes = 1 if name in structure.classless else len(schema.classes)
            total += n_classes * family_of(schema, name).n_parameters(schema, structure.family(name))
    return total
