"""Fitting the three kinds of Gaussian member.

- `one_normal`: in each class, a complete Gaussian network over the most relevant numbers.
- `mixtures`: the same with a latent parent, on random subspaces. Its states are clusters of the class's rows.
- `fine_mixture`: a latent parent with a state for every three neighboring rows. All share one covariance.

A cluster's covariance is the mean of its posterior under an inverse Wishart prior. That prior is centered on the pooled
covariance of all the clusters, so that a small one borrows its shape from the others.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from bnens._core.data.encoding import Batch
from bnens._core.data.rows import Rows
from bnens._core.data.sampling import rows_by_group, sample_keeping_rare_classes
from bnens._core.data.schema import Schema
from bnens._core.families.gaussian.moments import Moments, measure
from bnens._core.learners.mixtures import clusters
from bnens._core.learners.mixtures.components import Components
from bnens._core.learners.mixtures.leaf import MixtureLeaf
from bnens._core.learners.mixtures.numbers import Numbers, filled, relevances, sums_by

# The most numbers that each kind joins. A random subspace has this share of a few.
_MOST_IN_ONE_NORMAL, _MOST_IN_A_MIXTURE, _MOST_IN_THE_FINE_MIXTURE, _SUBSPACE_SHARE = 64, 24, 32, 0.85
# The prior of a covariance is worth so many rows for each number, and adds this to each variance.
_PRIOR_ROWS, _LEAST_VARIANCE = 0.5, 0.003
# From the finest mixture to the coarsest: the rows of a cluster, and the most clusters.
_CLUSTER_ROWS, _MOST_CLUSTERS = (8, 64), (512, 64)
# The most clusters times the square of the numbers, which bounds the time to predict and the size of the file.
_MOST_ENTRIES = 150_000
# Clusters are found on at most so many rows, and the fine mixture has the means of at most so many.
SAMPLE_ROWS, _FINE_ROWS = 12_000, 7_500


class Sample(NamedTuple):
    """Training rows as the standard `values` (n_rows, d) of the most relevant `numbers`, with no value missing.

    `prior` (n_classes,) has the proportions of the classes in the whole table.
    """

    schema: Schema
    prior: np.ndarray
    numbers: Numbers
    relevances: np.ndarray
    values: np.ndarray
    labels: np.ndarray
    weights: np.ndarray

    @classmethod
    def of(
        cls, schema: Schema, prior: np.ndarray, numbers: Numbers, batch: Batch, random: np.random.Generator
    ) -> "Sample":
        batch = batch.take(sample_keeping_rare_classes(batch.labels, SAMPLE_ROWS, seed=0))
        values = numbers.read(batch.encoded)
        relevance = relevances(values, batch.labels, batch.weights)
        kept = _largest(relevance, _MOST_IN_ONE_NORMAL)
        values = filled(values[:, kept], batch.labels, random)
        # Every number keeps some chance, as it may matter only together with others.
        relevance = relevance[kept] + relevance[kept].mean() / 20 + 1e-9
        return cls(schema, prior, numbers.take(kept), relevance, values, batch.labels, batch.weights)


@dataclass(frozen=True)
class Member:
    """A `leaf`, and what it takes to sum other rows into it: None if it has the sample's own groups of rows."""

    leaf: MixtureLeaf
    clustering: "_Clustering | None" = None


# Each kind takes the member's `coarseness`, from 0 to 1.


def one_normal(sample: Sample, coarseness: float, random: np.random.Generator) -> Member:
    size = sample.values.shape[1]
    return _Clustering(np.arange(size), (np.zeros((1, size)),) * len(sample.prior)).member(sample)


def mixture(sample: Sample, coarseness: float, random: np.random.Generator) -> Member:
    n_numbers, n_classes = sample.values.shape[1], len(sample.prior)
    size = min(_MOST_IN_A_MIXTURE, round(_SUBSPACE_SHARE * n_numbers))
    chosen = np.sort(random.choice(n_numbers, size, replace=False, p=sample.relevances / sample.relevances.sum()))
    cluster_rows, most = (
        finest ** (1 - coarseness) * coarsest**coarseness for finest, coarsest in (_CLUSTER_ROWS, _MOST_CLUSTERS)
    )
    most = min(most, _MOST_ENTRIES / size**2) / n_classes
    values = sample.values[:, chosen]
    centers = tuple(
        clusters.k_means(values[rows], round(min(len(rows) / cluster_rows, most)), random)
        for rows in rows_by_group(sample.labels, n_classes)
    )
    return _Clustering(chosen, centers).member(sample)


def fine_mixture(sample: Sample, coarseness: float, random: np.random.Generator) -> Member:
    chosen = _largest(sample.relevances, _MOST_IN_THE_FINE_MIXTURE)
    taken = sample_keeping_rare_classes(sample.labels, _FINE_ROWS, seed=0)
    values, labels, weights = sample.values[taken][:, chosen], sample.labels[taken], sample.weights[taken]
    metric = clusters.learn_metric(values, labels, np.sqrt(sample.relevances[chosen] / sample.relevances.max()), random)
    all_means: list[np.ndarray] = []
    totals: list[np.ndarray] = []
    for rows in rows_by_group(labels, len(sample.prior)):
        if len(rows) < clusters.FEWEST_FOR_A_MEAN:  # its one state lies at the mean of the whole table
            all_means.append(np.zeros((1, len(chosen))))
            totals.append(np.ones(1))
            continue
        groups = clusters.small_groups(values[rows] @ metric)
        counts = np.bincount(groups)
        # These means are not weighted, or a heavy row would be saved almost as it is.
        all_means.append(sums_by(groups, 1 / counts[groups], values[rows], len(counts)))
        totals.append(np.bincount(groups, weights[rows]))
    of_state = np.repeat(np.arange(len(totals)), [len(own) for own in totals])
    covariance = np.linalg.inv(metric @ metric.T + _LEAST_VARIANCE * np.eye(len(chosen)))
    components = Components.of(
        of_state, np.concatenate(totals), np.concatenate(all_means), covariance[None], sample.prior
    )
    return Member(MixtureLeaf(sample.schema, sample.numbers.take(chosen), components))


def on_all_rows(members: Sequence[Member], sample: Sample, rows: Rows) -> tuple[MixtureLeaf, ...]:
    """The leaves of members that were fitted on `sample`, with the moments of their clusters summed over `rows`."""
    clusterings = [member.clustering for member in members if member.clustering is not None]
    sums = iter(rows.total(_Tally(sample.numbers, clusterings)).parts if clusterings else ())
    return tuple(
        member.leaf
        if member.clustering is None
        else replace(member.leaf, components=member.clustering.components(next(sums), sample.prior))
        for member in members
    )


@dataclass(frozen=True)
class _Sums:
    """The `moments` of each cluster, and its number of rows whatever their weights."""

    moments: Moments
    n_rows: np.ndarray

    def __add__(self, other: "_Sums") -> "_Sums":
        return _Sums(self.moments + other.moments, self.n_rows + other.n_rows)


@dataclass(frozen=True)
class _Clustering:
    """The numbers `chosen` from a sample's, and for each class the `centers` (n_clusters, d) of its clusters."""

    chosen: np.ndarray
    centers: tuple[np.ndarray, ...]

    def member(self, sample: Sample) -> Member:
        components = self.components(self.sums(sample.values, sample.labels, sample.weights), sample.prior)
        return Member(MixtureLeaf(sample.schema, sample.numbers.take(self.chosen), components), self)

    def sums(self, values: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> _Sums:
        values, of_row, n_clusters = values[:, self.chosen], np.empty(len(labels), np.int32), 0
        for rows, centers in zip(rows_by_group(labels, len(self.centers)), self.centers, strict=True):
            of_row[rows] = n_clusters + (clusters.nearest(values[rows], centers) if len(centers) > 1 else 0)
            n_clusters += len(centers)
        return _Sums(measure(values.T, of_row, weights, n_clusters), np.bincount(of_row, weights > 0, n_clusters))

    def components(self, sums: _Sums, prior: np.ndarray) -> Components:
        size, (weight, mean, scatter) = len(self.chosen), sums.moments.arrays()
        labels = np.repeat(np.arange(len(prior)), [len(own) for own in self.centers])
        is_kept = sums.n_rows >= clusters.FEWEST_FOR_A_COVARIANCE
        labels, weight, mean, scatter = labels[is_kept], weight[is_kept], mean[is_kept], scatter[is_kept]
        pooled = scatter.sum(axis=0) / max(weight.sum() - len(weight), 1) + _LEAST_VARIANCE * np.eye(size)
        covariances = (scatter + _PRIOR_ROWS * size * pooled) / (weight + _PRIOR_ROWS * size)[:, None, None]
        # A class with too few rows for any cluster gets the standard normal, as every number has over the whole table.
        lacking = np.setdiff1d(np.arange(len(prior)), labels)
        at = np.searchsorted(labels, lacking)
        mean, covariances = np.insert(mean, at, 0.0, axis=0), np.insert(covariances, at, np.eye(size), axis=0)
        return Components.of(np.insert(labels, at, lacking), np.insert(weight, at, 1.0), mean, covariances, prior)


@dataclass(frozen=True)
class _AllSums:
    parts: tuple[_Sums, ...]

    def __add__(self, other: "_AllSums") -> "_AllSums":
        return _AllSums(tuple(own + more for own, more in zip(self.parts, other.parts, strict=True)))


@dataclass(frozen=True)
class _Tally:
    """Computes the sums of some batches under each clustering."""

    numbers: Numbers
    clusterings: Sequence[_Clustering]

    def __call__(self, batches: Iterable[Batch]) -> _AllSums:
        total = self._sums(np.empty((0, len(self.numbers.positions))), np.empty(0, np.int32), np.empty(0))
        for batch in batches:
            values = filled(self.numbers.read(batch.encoded), batch.labels, np.random.default_rng(0))
            total += self._sums(values, batch.labels, batch.weights)
        return total

    def _sums(self, values: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> _AllSums:
        return _AllSums(tuple(clustering.sums(values, labels, weights) for clustering in self.clusterings))


def _largest(relevances: np.ndarray, most: int) -> np.ndarray:
    """The positions of the most relevant, in increasing order."""
    return np.sort(np.argsort(-relevances, kind="stable")[:most])
