"""Exact draws of a network's parameters, and what they say of rows."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import softmax

from bnens._core.data.encoding import Encoded
from bnens._core.data.threads import split_rows
from bnens._core.inference.scoring import Parameters, Scorer
from bnens._core.model.network import Network
from bnens._core.parameters.dirichlet import DirichletPosterior
from bnens._core.parameters.gaussian import Regression, RegressionPosterior
from bnens._core.parameters.priors import NormalGamma
from bnens._estimators.base import random_generator

Posterior = DirichletPosterior | RegressionPosterior
# For the target and each feature, its table or regression with the draw as a new first axis.
Draws = Mapping[str, Any]

# Numbers in one working array.
WORKING_CELLS = 4_000_000


def generator(random_state: Any) -> np.random.Generator:
    if isinstance(random_state, np.random.Generator):
        return random_state
    return np.random.default_rng(random_generator(random_state).randint(2**31, size=4))


def log_gamma(random: np.random.Generator, shape: np.ndarray) -> np.ndarray:
    """Logs of Gamma draws. A shape near zero gives draws that underflow, but not their logs."""
    if shape.min() >= 0.1:
        return np.log(random.standard_gamma(shape))
    return np.log(random.standard_gamma(shape + 1)) - random.standard_exponential(shape.shape) / shape


def draw(posteriors: Mapping[str, Posterior], size: int, random: np.random.Generator) -> Draws:
    return {name: _draw_one(posterior, size, random) for name, posterior in posteriors.items()}


def _draw_one(posterior: Posterior, size: int, random: np.random.Generator) -> np.ndarray | Regression:
    if isinstance(posterior, DirichletPosterior):
        shape = np.broadcast_to(posterior.counts + posterior.alpha, (size, *posterior.counts.shape))
        return softmax(log_gamma(random, shape), axis=-1)
    mean = posterior.coefficients
    variance = np.ones((size, len(mean)))
    if isinstance(posterior.prior, NormalGamma):
        shape, rate = posterior.inverse_gamma(posterior.prior)
        variance = rate / random.standard_gamma(shape, variance.shape)
    root = np.linalg.cholesky(np.linalg.inv(posterior.precision))
    noise = np.einsum("kij,dkj->dki", root, random.standard_normal((size, *mean.shape)))
    return posterior.in_units(mean + np.sqrt(variance)[..., None] * noise, variance)


def without_rows(posterior: Posterior) -> Posterior:
    """The prior, in the form of a posterior."""
    if isinstance(posterior, DirichletPosterior):
        return posterior._replace(counts=np.zeros_like(posterior.counts))
    return replace(posterior, weight=np.zeros_like(posterior.weight), gram=np.zeros_like(posterior.gram))


def count_parameters(posteriors: Mapping[str, Posterior]) -> int:
    return sum(
        part.counts.size if isinstance(part, DirichletPosterior) else part.gram[:, 0].size
        for part in posteriors.values()
    )


def split_draws(n_draws: int, cells_each: int) -> list[slice]:
    """Runs of draws whose working arrays stay small."""
    return split_rows(slice(0, n_draws), max(1, WORKING_CELLS // cells_each))


def in_runs(draws: Draws, n_draws: int, cells_each: int) -> Iterator[tuple[slice, Draws]]:
    for run in split_draws(n_draws, cells_each):
        yield (
            run,
            {
                name: Regression(*(array[run] for array in part)) if isinstance(part, Regression) else part[run]
                for name, part in draws.items()
            },
        )


def stack(network: Network, draws: Draws) -> Parameters:
    """The draws side by side, as if each had classes of its own: draw d's class k is d * n_classes + k."""
    size, n_classes = draws[network.target].shape

    def merged(array: np.ndarray) -> np.ndarray:
        return np.broadcast_to(array, (size, n_classes, *array.shape[2:])).reshape(size * n_classes, *array.shape[2:])

    parts = {name: draws[name] for name in network.structure.features}
    tables = {name: merged(part) for name, part in parts.items() if not isinstance(part, Regression)}
    regressions = {name: Regression(*map(merged, part)) for name, part in parts.items() if name not in tables}
    return Parameters(merged(draws[network.target]), tables, regressions)


def log_joint(network: Network, draws: Draws, encoded: Encoded, *, sum_out: bool = True) -> np.ndarray:
    """log p(observed cells, class) under each draw: (n_rows, n_draws, n_classes)."""
    scorer = Scorer(network.schema, network.structure, stack(network, draws))
    return scorer.log_joint(encoded, sum_out=sum_out).reshape(len(encoded), *draws[network.target].shape)
