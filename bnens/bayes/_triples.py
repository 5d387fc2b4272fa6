"""Draws of three features' interaction information, in nats: from its posterior, and as chance alone gives it.

Both kinds of triple pool the classes, and keep the rows that have all three features. The measures are those of
`triple_interaction`, for many draws at once.
"""

from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple, Protocol

import numpy as np
from scipy.special import entr
from scipy.stats import random_table

from bnens._core.counts.counts import Counts, Scope, context_shape, has_moments, present, split_kinds

# A shuffle's memory grows with its rows, so a larger table is shuffled at this size.
_MOST_SHUFFLED_ROWS = 1_000_000
# The least share of a variance that counts as unexplained.
_FLOOR = 1e-9


class Triple(Protocol):
    """What the training rows say about three features."""

    @property
    def n_cells(self) -> int:
        """The numbers in one draw."""

    @property
    def varies(self) -> bool:
        """Whether each feature takes several values. If not, the interaction information is exactly zero."""

    def draw_posterior(self, size: int, random: np.random.Generator) -> np.ndarray:
        """Draws from the posterior, under a prior that is worth about one row."""

    def draw_chance(self, unrelated: int, size: int, random: np.random.Generator) -> np.ndarray:
        """Estimates from as many rows, in which the feature at position `unrelated` is independent of the others."""


def triple_of(counts: Counts, features: Scope) -> Triple:
    if not has_moments(counts.schema, features):
        table = present(counts.table(*features)).sum(axis=0)
        seen = [np.flatnonzero(table.sum(axis=others)) for others in ((1, 2), (0, 2), (0, 1))]
        return DiscreteTriple(table[np.ix_(*seen)])
    discrete, gaussian = split_kinds(counts.schema, features)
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
    return GaussianTriple(Groups(weight, mean.reshape(*one_draw, size), scatter.reshape(*one_draw, size, size)))


# Three discrete features


@dataclass(frozen=True)
class DiscreteTriple:
    """`table` counts the levels that occur."""

    table: np.ndarray

    @property
    def n_cells(self) -> int:
        return self.table.size

    @property
    def varies(self) -> bool:
        return min(self.table.shape) > 1

    def draw_posterior(self, size: int, random: np.random.Generator) -> np.ndarray:
        concentration = self.table + 1 / self.table.size
        return interaction_of_tables(random.standard_gamma(concentration, (size, *self.table.shape)))

    def draw_chance(self, unrelated: int, size: int, random: np.random.Generator) -> np.ndarray:
        table = np.moveaxis(self.table, unrelated, -1)
        n_rows = table.sum()
        share = min(1.0, _MOST_SHUFFLED_ROWS / n_rows)
        shuffled = _shuffled(share * table.reshape(-1, table.shape[-1]), size, random)
        # What chance gives falls in proportion to the number of rows.
        return share * interaction_of_tables(shuffled.reshape(size, *table.shape))


def interaction_of_tables(tables: np.ndarray) -> np.ndarray:
    """Of each table in (n_draws, a's states, b's states, c's states)."""
    shares = _ratio(tables, tables.sum(axis=(1, 2, 3), keepdims=True))
    pairs = [np.einsum(f"dabc->d{kept}", shares) for kept in ("ab", "ac", "bc")]
    singles = [pairs[0].sum(axis=2), pairs[0].sum(axis=1), pairs[1].sum(axis=1)]
    return sum(map(_entropies, pairs)) - sum(map(_entropies, singles)) - _entropies(shares)


def _entropies(shares: np.ndarray) -> np.ndarray:
    return entr(shares).reshape(len(shares), -1).sum(axis=1)


def _shuffled(table: np.ndarray, size: int, random: np.random.Generator) -> np.ndarray:
    """Tables (size, *table.shape) with the same two margins, in whole rows that are paired at random."""
    running_totals = np.round(np.cumsum(table))
    whole = np.diff(running_totals, prepend=0).astype(np.int64).reshape(table.shape)
    row_totals, column_totals = whole.sum(axis=1), whole.sum(axis=0)
    rows, columns = np.flatnonzero(row_totals), np.flatnonzero(column_totals)
    tables = np.tile(whole.astype(float), (size, 1, 1))
    if len(rows) > 1 and len(columns) > 1:
        distribution = random_table(row_totals[rows], column_totals[columns])
        tables[:, rows[:, None], columns] = distribution.rvs(size=size, random_state=random)
    return tables


# Triples with Gaussian features


class Groups(NamedTuple):
    """Moments of the Gaussian features, with an axis for the draw and then one for each discrete feature."""

    weight: np.ndarray
    mean: np.ndarray
    scatter: np.ndarray

    @property
    def axes(self) -> tuple[int, ...]:
        """Those of the discrete features."""
        return tuple(range(1, self.weight.ndim))

    @property
    def covariance(self) -> np.ndarray:
        return _ratio(self.scatter, self.weight[..., None, None])

    def pooled(self, axes: tuple[int, ...]) -> "Groups":
        """With the groups along these axes as one. The axes stay, with length one."""
        weight = self.weight.sum(axis=axes, keepdims=True)
        mean = _ratio((self.weight[..., None] * self.mean).sum(axis=axes, keepdims=True), weight[..., None])
        gap = self.mean - mean
        between = self.weight[..., None, None] * gap[..., :, None] * gap[..., None, :]
        return Groups(weight, mean, (self.scatter + between).sum(axis=axes, keepdims=True))


@dataclass(frozen=True)
class GaussianTriple:
    """Features that are normal in each state of the discrete ones, which come first. `groups` is a single draw."""

    groups: Groups

    @property
    def n_cells(self) -> int:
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
        groups = self.groups
        weight = np.repeat(groups.weight, size, axis=0)
        n_discrete = len(groups.axes)
        if unrelated >= n_discrete:
            mean, covariance = self._with_unrelated_gaussian(unrelated - n_discrete)
        else:
            pooled = groups.pooled((1 + unrelated,))
            mean, covariance = pooled.mean, pooled.covariance
            if n_discrete == 2:
                share = min(1.0, _MOST_SHUFFLED_ROWS / groups.weight.sum())
                weight = _shuffled(share * groups.weight[0], size, random) / share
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
    """Of each draw, for a triple with no, one or two discrete features."""
    if not groups.axes:
        return _gaussian_interaction(groups.scatter)
    without_first = groups.pooled((1,))
    if len(groups.axes) == 1:
        return _information_of_gaussians(groups) - _information_of_gaussians(without_first)
    return _information_of_switch(groups) - _information_of_switch(without_first)


def _gaussian_interaction(scatter: np.ndarray) -> np.ndarray:
    spread = np.sqrt(np.diagonal(scatter, axis1=1, axis2=2))
    correlation = _ratio(scatter, spread[:, :, None] * spread[:, None, :])
    is_singular = np.linalg.eigvalsh(correlation)[:, 0] < _FLOOR
    correlation[is_singular] = (correlation[is_singular] + _FLOOR * np.eye(3)) / (1 + _FLOOR)
    pairs = sum(np.log1p(-(correlation[:, i, j] ** 2)) for i, j in combinations(range(3), 2))
    interaction = (pairs - np.linalg.slogdet(correlation)[1]) / 2
    return np.where(spread.all(axis=1), interaction, 0.0)


def _information_of_gaussians(groups: Groups) -> np.ndarray:
    """Between two Gaussian features, given a discrete one."""
    scatter = groups.scatter
    explained = _ratio(scatter[..., 0, 1] ** 2, scatter[..., 0, 0] * scatter[..., 1, 1])
    information = -np.log(np.maximum(1 - explained, _FLOOR)) / 2
    return _ratio((groups.weight * information).sum(axis=1), groups.weight.sum(axis=1))


def _information_of_switch(groups: Groups) -> np.ndarray:
    """Between the second discrete feature and the Gaussian one, given the first."""
    coarse = groups.pooled((2,))
    coarse_variance = _ratio(coarse.scatter[..., 0, 0], coarse.weight - 1)
    freedom = np.maximum(groups.weight - 1, 0)
    ratios = (_ratio(groups.scatter[..., 0, 0], coarse_variance) + 1) / (freedom + 1)
    log_ratios = np.where(coarse_variance > 0, np.log(ratios), 0.0)
    information = _ratio(-(groups.weight * log_ratios).sum(axis=(1, 2)), 2 * groups.weight.sum(axis=(1, 2)))
    return np.maximum(information, 0)


def _wishart_factors(freedom: np.ndarray, size: int, random: np.random.Generator) -> np.ndarray:
    """Bartlett's triangular A, for which A A' is standard Wishart. With too few degrees of freedom it is singular."""
    left = np.maximum(freedom[..., None] - np.arange(size), 0)
    diagonal = np.sqrt(2 * random.standard_gamma(left / 2))
    below = np.tril(random.standard_normal((*freedom.shape, size, size)), -1) * (left > 0)[..., None, :]
    return below + diagonal[..., None] * np.eye(size)


def _error_of_mean(root: np.ndarray, n_rows: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Of a mean over `n_rows`, whose covariance is root root'."""
    noise = random.standard_normal((*n_rows.shape, root.shape[-1], 1))
    return _ratio((root @ noise)[..., 0], np.sqrt(n_rows)[..., None])


def _square_root(covariance: np.ndarray) -> np.ndarray:
    """Unlike Cholesky's factor, this one exists for copies of a column too."""
    values, vectors = np.linalg.eigh(covariance)
    return vectors * np.sqrt(np.maximum(values, 0))[..., None, :]


def _transposed(matrices: np.ndarray) -> np.ndarray:
    return np.swapaxes(matrices, -1, -2)


def _ratio(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    """Zero where the denominator is not positive."""
    return numerator / np.where(denominator > 0, denominator, np.inf)
