"""Draws of the interaction information of three features, some of them Gaussian: from its posterior, and by chance.

The rows fall into *groups* by the states of the discrete features, and the Gaussian ones are normal in each group. A
draw is a new set of the groups' moments. It is measured as `Gaussian.interaction` measures the real ones, in nats.
"""

from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple

import numpy as np

from bnens._core.counts.counts import Counts, Scope, context_shape, split_by_states
from bnens._core.families.categorical.triples import MOST_SHUFFLED_ROWS, ratio, shuffle

# The least share of a variance that counts as unexplained.
_FLOOR = 1e-9


class Groups(NamedTuple):
    """Moments of the Gaussian features, with an axis for the draw and then one for each discrete feature.

    Attributes
    ----------
    weight : (n_draws, *states), the rows in each group
    mean : (n_draws, *states, n_gaussians)
    scatter : (n_draws, *states, n_gaussians, n_gaussians), the sum of the outer products of deviations from the mean
    """

    weight: np.ndarray
    mean: np.ndarray
    scatter: np.ndarray

    @property
    def axes(self) -> tuple[int, ...]:
        """Those of the discrete features."""
        return tuple(range(1, self.weight.ndim))

    @property
    def covariance(self) -> np.ndarray:
        return ratio(self.scatter, self.weight[..., None, None])

    def pooled(self, axes: tuple[int, ...]) -> "Groups":
        """With the groups along these axes as one. The axes stay, with length one."""
        weight = self.weight.sum(axis=axes, keepdims=True)
        mean = ratio((self.weight[..., None] * self.mean).sum(axis=axes, keepdims=True), weight[..., None])
        gap = self.mean - mean
        between = self.weight[..., None, None] * gap[..., :, None] * gap[..., None, :]
        return Groups(weight, mean, (self.scatter + between).sum(axis=axes, keepdims=True))


@dataclass(frozen=True)
class GaussianTriple:
    """A `Triple` whose discrete features come first. `groups` has the real moments, as a single draw."""

    groups: Groups

    @classmethod
    def of(cls, counts: Counts, features: Scope) -> "GaussianTriple":
        discrete, gaussian = split_by_states(counts.schema, features)
        shape = context_shape(counts.schema, discrete)
        moments = counts.moments(*discrete, *gaussian).regrouped(shape, range(1, len(shape)))
        overall = moments.pooled()
        # Standard units, as the measures do not depend on units and the arithmetic does.
        spread = np.sqrt(np.diag(overall.scatter[0]) / max(overall.weight[0], _FLOOR))
        spread = np.where(spread > 0, spread, 1.0)
        mean = (moments.mean - overall.mean) / spread
        scatter = moments.scatter / np.outer(spread, spread)
        one_draw, size = (1, *shape[1:]), len(gaussian)
        weight = moments.weight.reshape(one_draw)
        return cls(Groups(weight, mean.reshape(*one_draw, size), scatter.reshape(*one_draw, size, size)))

    @property
    def size_of_a_draw(self) -> int:
        return self.groups.scatter.size

    @property
    def varies(self) -> bool:
        overall = self.groups.pooled(self.groups.axes)
        return bool(np.diagonal(overall.scatter, axis1=-2, axis2=-1).all())

    def draw_posterior(self, size: int, random: np.random.Generator) -> np.ndarray:
        """The shares of the groups are Dirichlet, and each one's mean and covariance are normal-inverse-Wishart."""
        groups = self.groups
        n_gaussians = groups.mean.shape[-1]
        counts = np.repeat(groups.weight, size, axis=0)
        scale = groups.scatter + groups.pooled(groups.axes).covariance
        inverse = np.linalg.inv(_wishart_factors(counts + n_gaussians, n_gaussians, random))
        factor = _square_root(scale) @ _transposed(inverse)
        weight = random.standard_gamma(counts)
        mean = groups.mean + _error_of_mean(factor, counts, random)
        return interaction_of_groups(Groups(weight, mean, weight[..., None, None] * (factor @ _transposed(factor))))

    def draw_chance(self, unrelated: int, size: int, random: np.random.Generator) -> np.ndarray:
        """Each group's sample mean and scatter, drawn from a population in which that feature changes nothing."""
        groups = self.groups
        weight = np.repeat(groups.weight, size, axis=0)
        n_discrete = len(groups.axes)
        if unrelated >= n_discrete:
            mean, covariance = self._with_unrelated_gaussian(unrelated - n_discrete)
        else:
            pooled = groups.pooled((1 + unrelated,))
            mean, covariance = pooled.mean, pooled.covariance
            if n_discrete == 2:
                share = min(1.0, MOST_SHUFFLED_ROWS / groups.weight.sum())
                weight = shuffle(share * groups.weight[0], size, random) / share
        root = _square_root(covariance)
        factor = root @ _wishart_factors(weight - 1, mean.shape[-1], random)
        sample = Groups(weight, mean + _error_of_mean(root, weight, random), factor @ _transposed(factor))
        return interaction_of_groups(sample)

    def _with_unrelated_gaussian(self, position: int) -> tuple[np.ndarray, np.ndarray]:
        """The groups' means and covariances, but with one feature standard normal whatever the others are."""
        mean, covariance = self.groups.mean.copy(), self.groups.covariance
        mean[..., position] = 0
        covariance[..., position, :] = 0
        covariance[..., :, position] = 0
        covariance[..., position, position] = 1
        return mean, covariance


def interaction_of_groups(groups: Groups) -> np.ndarray:
    """I(b; c | a) - I(b; c) in each draw, where a is the first discrete feature, if there is one."""
    if not groups.axes:
        return _gaussian_interaction(groups.scatter)
    without_first = groups.pooled((1,))
    if len(groups.axes) == 1:
        return _information_of_gaussians(groups) - _information_of_gaussians(without_first)
    return _information_of_switch(groups) - _information_of_switch(without_first)


def _gaussian_interaction(scatter: np.ndarray) -> np.ndarray:
    """Of three Gaussians with correlations R: (the sum over pairs of log(1 - r^2), less log det R) / 2."""
    spread = np.sqrt(np.diagonal(scatter, axis1=1, axis2=2))
    correlation = ratio(scatter, spread[:, :, None] * spread[:, None, :])
    is_singular = np.linalg.eigvalsh(correlation)[:, 0] < _FLOOR
    correlation[is_singular] = (correlation[is_singular] + _FLOOR * np.eye(3)) / (1 + _FLOOR)
    pairs = sum(np.log1p(-(correlation[:, i, j] ** 2)) for i, j in combinations(range(3), 2))
    interaction = (pairs - np.linalg.slogdet(correlation)[1]) / 2
    return np.where(spread.all(axis=1), interaction, 0.0)


def _information_of_gaussians(groups: Groups) -> np.ndarray:
    """Between two Gaussian features, given a discrete one: the mean over the groups of -log(1 - r^2) / 2."""
    scatter = groups.scatter
    explained = ratio(scatter[..., 0, 1] ** 2, scatter[..., 0, 0] * scatter[..., 1, 1])
    information = -np.log(np.maximum(1 - explained, _FLOOR)) / 2
    return ratio((groups.weight * information).sum(axis=1), groups.weight.sum(axis=1))


def _information_of_switch(groups: Groups) -> np.ndarray:
    """Between the second discrete feature and the Gaussian one, given the first.

    It is the mean over the groups of log(the variance given the first / the variance given both) / 2. The latter gets
    one more row's worth of the former, so that a group of one row does not have a variance of zero.
    """
    coarse = groups.pooled((2,))
    coarse_variance = ratio(coarse.scatter[..., 0, 0], coarse.weight - 1)
    freedom = np.maximum(groups.weight - 1, 0)
    ratios = (ratio(groups.scatter[..., 0, 0], coarse_variance) + 1) / (freedom + 1)
    log_ratios = np.where(coarse_variance > 0, np.log(ratios), 0.0)
    information = ratio(-(groups.weight * log_ratios).sum(axis=(1, 2)), 2 * groups.weight.sum(axis=(1, 2)))
    return np.maximum(information, 0)


def _wishart_factors(freedom: np.ndarray, size: int, random: np.random.Generator) -> np.ndarray:
    """Bartlett's triangular A, for which A A' is standard Wishart. With too few degrees of freedom it is singular."""
    left = np.maximum(freedom[..., None] - np.arange(size), 0)
    diagonal = np.sqrt(2 * random.standard_gamma(left / 2))
    below = np.tril(random.standard_normal((*freedom.shape, size, size)), -1) * (left > 0)[..., None, :]
    return below + diagonal[..., None] * np.eye(size)


def _error_of_mean(root: np.ndarray, n_rows: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """A draw of the sampling error of a mean over `n_rows` rows, each of which has the covariance root root'."""
    noise = random.standard_normal((*n_rows.shape, root.shape[-1], 1))
    return ratio((root @ noise)[..., 0], np.sqrt(n_rows)[..., None])


def _square_root(covariance: np.ndarray) -> np.ndarray:
    """A matrix A with A A' = covariance. Unlike Cholesky's factor, it exists for copies of a column too."""
    values, vectors = np.linalg.eigh(covariance)
    return vectors * np.sqrt(np.maximum(values, 0))[..., None, :]


def _transposed(matrices: np.ndarray) -> np.ndarray:
    return np.swapaxes(matrices, -1, -2)
