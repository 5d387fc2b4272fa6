"""The Dirichlet posterior of a table: a feature's given the class and its parents, or the class's own.

With pseudo-counts alpha, the probabilities in each context are Dirichlet(counts + alpha). `Posterior` says what each
method gives. To draw them, draw a Gamma(count + alpha) for each entry, and divide by the context's sum.
"""

from __future__ import annotations

import zlib
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np
from scipy.special import gammaln, softmax, xlogy

from bnens._core.counts.counts import Counts, Key, key_of, present, prior_factors, statistics_for
from bnens._core.data.encoding import Batch
from bnens._core.data.schema import Schema, family_cells
from bnens._core.families.categorical.expert_tables import ExpertTable, class_pseudo_counts, feature_pseudo_counts
from bnens._core.families.categorical.priors import (
    BackOff,
    Dirichlet,
    back_off_alpha,
    back_off_levels,
    back_off_strength,
    class_prior,
    concentration,
    general_prior,
    own_tables,
)
from bnens._core.families.draws import SharedDraw, draw_gamma, log_gamma, safe_log
from bnens._core.graphs.structure import Structure
from bnens.exceptions import ParameterError

if TYPE_CHECKING:
    from bnens._core.families.priors import Prior


class SharedPrior(NamedTuple):
    """The part of a shared draw that comes from the prior: a Gamma(alpha) for each entry of a table.

    `alpha` has its features in the order of `key`, the schema's, so that all tables over the same features get the same
    numbers in the same entries. `axes` put the draws back in the table's own order, as (size, n_classes, ...).
    """

    key: tuple[str, ...]
    alpha: np.ndarray
    axes: tuple[int, ...]

    def draw_logs(self, shared: SharedDraw) -> np.ndarray:
        alpha = np.broadcast_to(self.alpha, (shared.size, *self.alpha.shape))
        return log_gamma(self._random(shared), alpha).transpose(self.axes)

    def draw(self, shared: SharedDraw) -> np.ndarray:
        """The weights whose logs those are, if no pseudo-count is below `SMALL_SHAPE`."""
        return draw_gamma(self._random(shared), self.alpha, (shared.size, *self.alpha.shape)).transpose(self.axes)

    def _random(self, shared: SharedDraw) -> np.random.Generator:
        return shared.random("prior", self.key, len(self.alpha))


@dataclass(frozen=True, eq=False)
class DirichletPosterior:
    """Dirichlet(counts + alpha) along the last axis.

    Attributes
    ----------
    family : the parents, and then the feature
    counts, alpha : (n_classes, *parents' states, states), or (1, ...) for a feature with no arc from the class
    """

    schema: Schema
    family: tuple[str, ...]
    counts: np.ndarray
    alpha: np.ndarray

    @property
    def size(self) -> int:
        return self.counts.size

    @property
    def depends_on_class(self) -> bool:
        return len(self.counts) > 1

    @property
    def weight(self) -> np.ndarray:
        return self.counts.sum(axis=-1)

    def pseudo_counts(self, estimate: str) -> np.ndarray:
        """What the posterior mean or mode adds to the counts."""
        if estimate != "map":
            return self.alpha
        least = self.alpha.min() / self._merged_cells()
        if least < 1:
            raise ParameterError(
                f'estimate="map" needs a pseudo-count of at least 1 in every cell, but the prior gives {least:.3g}, '
                'and the posterior may have no mode. Raise the prior, or use estimate="mean".'
            )
        return self.alpha - self._merged_cells()

    def _merged_cells(self) -> int:
        """How many cells of a jointly smoothed table each cell sums. The mode takes one from each."""
        return 1

    def point(self, estimate: str) -> np.ndarray:
        """Where the posterior is flat, the mode is taken to be uniform."""
        weights = self.counts + self.pseudo_counts(estimate)
        weights += weights.sum(axis=-1, keepdims=True) == 0
        return weights / weights.sum(axis=-1, keepdims=True)

    def log_penalty(self, estimate: str) -> float:
        """A mean is the mode under one more pseudo-count."""
        return float(xlogy(self.pseudo_counts(estimate), self.point(estimate)).sum())

    def penalty_drift(self, later: Self, estimate: str) -> float:
        """EM leaves a table's prior as it is."""
        return 0.0

    def log_evidence(self) -> float:
        return float((_log_beta(self.counts + self.alpha) - _log_beta(self.alpha)).sum())

    def log_likelihood(self, conditional: np.ndarray) -> float:
        return float(xlogy(self.counts, conditional).sum())

    def without_rows(self) -> Self:
        return replace(self, counts=np.zeros_like(self.counts))

    def scaled(self, shares: np.ndarray) -> Self:
        """The pseudo-counts stay, so the counts give up their share too. That keeps the mean, where it can."""
        return replace(self, counts=np.maximum((self.counts + self.alpha) * shares[..., None] - self.alpha, 0))

    def share_of(self, completed: Self) -> np.ndarray:
        """That of the entry which was observed least. One more row keeps an entry of almost none from deciding."""
        return ((self.counts + 1) / (completed.counts + 1)).min(axis=-1)

    def moved(self, draws: np.ndarray, completed: Self) -> np.ndarray:
        """Draws of the Dirichlet that has this one's total and the `completed` mean, which move with `draws`.

        Times a Gamma(total), the entries are independent Gamma(a). A Beta(b, a - b) share of one is Gamma(b), and so is
        its sum with a Gamma(b - a). Scaling the entries and normalizing would instead miss the mean of a few rows.
        """
        # Seeded by the draws, so that equal networks still move as one.
        random = np.random.default_rng(zlib.crc32(draws.astype(np.float32).tobytes()))
        old = np.broadcast_to(self.counts + self.alpha, draws.shape)
        total = old.sum(axis=-1, keepdims=True)
        new = total * completed.point("mean")
        kept = log_gamma(random, np.minimum(old, new))
        change = log_gamma(random, np.maximum(np.abs(new - old), 1e-12 * old))
        logs = safe_log(draws) + log_gamma(random, total)
        return softmax(
            np.where(new < old, logs + kept - np.logaddexp(kept, change), np.logaddexp(logs, change)), axis=-1
        )

    def draw(self, size: int, random: np.random.Generator) -> np.ndarray:
        shape = np.broadcast_to(self.counts + self.alpha, (size, *self.counts.shape))
        return softmax(log_gamma(random, shape), axis=-1)

    def draw_shared(self, shared: SharedDraw) -> np.ndarray:
        seen, prior = self._drawn_counts(shared), self.shared_prior().draw_logs(shared)
        return softmax(np.logaddexp(safe_log(seen), prior), axis=-1)

    def shared_prior(self) -> SharedPrior:
        key = key_of(self.schema, self.family)
        axes = (0, *(1 + self.family.index(name) for name in key))
        alpha = np.ascontiguousarray(np.broadcast_to(self.alpha, self.counts.shape).transpose(axes))
        return SharedPrior(key, alpha, (0, 1, *(2 + key.index(name) for name in self.family)))

    def _drawn_counts(self, shared: SharedDraw) -> np.ndarray:
        """The sum of the training rows' drawn weights in each entry: (size, *counts.shape)."""
        rows, codes = family_cells(self.schema, shared.train.encoded, self.family)
        labels = shared.train.labels[rows] % len(self.counts)
        cells = np.ravel_multi_index((labels, *codes), self.counts.shape)
        return shared.totals(rows, cells, self.size).T.reshape(shared.size, *self.counts.shape)

    def add_held_out_change(self, estimate: str, held: Batch, scores: np.ndarray) -> None:
        """In the row's own class, its factor own / total becomes (own - its weight) / (total - its weight)."""
        if not self.depends_on_class:  # a factor that all classes share cancels
            return
        rows, codes = family_cells(self.schema, held.encoded, self.family)
        labels, removed = held.labels[rows], held.weights[rows]
        weights = self.counts + self.pseudo_counts(estimate)
        own, total = weights[labels, *codes], weights.sum(axis=-1)[labels, *codes[:-1]]
        uniform = np.full(len(own), 1 / weights.shape[-1])
        without = np.divide(np.maximum(own - removed, 0), total - removed, out=uniform, where=total - removed > 1e-12)
        scores[rows, labels] += safe_log(without * total / own)


@dataclass(frozen=True, eq=False)
class BackOffPosterior(DirichletPosterior):
    """Its prior comes from the coarser `levels` of the same counts, so a row that is left out leaves those too.

    With `skips_new_values`, a value that only that row had adds no factor, as in the forest.
    """

    levels: list[np.ndarray]
    strength: float
    per_state: float
    skips_new_values: bool = False

    def add_held_out_change(self, estimate: str, held: Batch, scores: np.ndarray) -> None:
        if not self.depends_on_class:
            return
        rows, codes = family_cells(self.schema, held.encoded, self.family)
        removed = held.weights[rows]
        taken = removed[:, None] * (held.labels[rows, None] == np.arange(len(self.counts)))
        without = self._factors(codes, taken)
        if self.skips_new_values:
            without[self.levels[0][codes[-1]] <= removed] = 1.0
        scores[rows] += np.log(without / self._factors(codes, np.zeros_like(taken)))

    def _factors(self, codes: np.ndarray, taken: np.ndarray) -> np.ndarray:
        """Each row's factor (n_rows, n_classes), with the weights `taken` out of its cells."""
        *parents, child = codes
        overall, removed, n_states = self.levels[0], taken.sum(axis=1), len(self.levels[0])
        factor = (overall[child] - removed + 1) / (overall.sum() - removed + n_states)
        for depth, level in enumerate(self.levels[1:]):
            count = level[:, *parents[:depth], child] - taken.T
            total = (level.sum(axis=-1)[:, *parents[:depth]].T - taken).T
            alpha = back_off_alpha(total, factor, self.strength, self.per_state, n_states)
            all_alpha = back_off_alpha(total, 1 / n_states, self.strength, self.per_state, n_states) * n_states
            factor = (count + alpha) / (total + all_alpha)
        return factor.T


@dataclass(frozen=True, eq=False)
class ClassPosterior(DirichletPosterior):
    """Of the class's own table, (*states of its parents, n_classes). Its `family` is those parents.

    Attributes
    ----------
    anchors : the features beside those parents that a row needed to be counted, such as AODE's hub
    factors : (n_classes,), the class weights that `counts` already includes
    merged_cells : how many entries of the table with the anchors each of its own entries sums
    """

    anchors: tuple[str, ...]
    factors: np.ndarray
    merged_cells: int = 1

    def _merged_cells(self) -> int:
        return self.merged_cells

    def shared_prior(self) -> SharedPrior:
        if not self.family:
            return super().shared_prior()
        # The class is last, where a feature's table has it first, so the key must be that of no feature's table.
        return SharedPrior((*self.family, self.schema.target), self.alpha, tuple(range(1 + self.alpha.ndim)))

    def _drawn_counts(self, shared: SharedDraw) -> np.ndarray:
        rows, context = self._counted_rows(shared.train)
        entries = np.ravel_multi_index((*context, shared.train.labels[rows]), self.counts.shape)
        return shared.totals(rows, entries, self.size).T.reshape(shared.size, *self.counts.shape) * self.factors

    def add_held_out_change(self, estimate: str, held: Batch, scores: np.ndarray) -> None:
        """The row leaves its own class's count, and the total of its context, which divides every class's."""
        rows, context = self._counted_rows(held)
        labels = held.labels[rows]
        removed = held.weights[rows] * self.factors[labels]
        weights = self.counts + self.pseudo_counts(estimate)
        own, total = weights[*context, labels], weights.sum(axis=-1)[*context]
        scores[rows, labels] += safe_log(np.maximum(own - removed, 0) / own)
        scores[rows] -= np.log(np.maximum(1 - removed / total, 1e-300))[:, None]

    def _counted_rows(self, batch: Batch) -> tuple[np.ndarray, np.ndarray]:
        """The positions of the rows that the table counts, and their states of the class's parents."""
        rows, codes = family_cells(self.schema, batch.encoded, (*self.family, *self.anchors))
        return rows, codes[: len(self.family)]


def _log_beta(alpha: np.ndarray) -> np.ndarray:
    return gammaln(alpha).sum(axis=-1) - gammaln(alpha.sum(axis=-1))


def table_posterior(counts: Counts, prior: Prior, structure: Structure, feature: str) -> DirichletPosterior:
    family = structure.family(feature)
    # A prior that looks at the rows sees their plain counts, so that it stays fixed while EM runs.
    table, statistics = counts.table(*family), statistics_for(counts, feature, family)
    observed = present(table if statistics is counts else statistics.table(*family))
    if feature in structure.classless:
        table, observed = table.sum(axis=0, keepdims=True), observed.sum(axis=0, keepdims=True)
    own = own_tables(prior).get(feature, general_prior(prior))
    if isinstance(own, ExpertTable):
        alpha = feature_pseudo_counts(own, counts.schema, family, by_class=feature not in structure.classless)
    else:
        alpha = concentration(own, table, observed.shape, feature)
    if isinstance(own, BackOff):
        strength = back_off_strength(own, feature)
        return BackOffPosterior(counts.schema, family, observed, alpha, back_off_levels(table), strength, own.per_state)
    return DirichletPosterior(counts.schema, family, observed, alpha)


def class_posterior(counts: Counts, prior: Prior, parents: Key = ()) -> ClassPosterior:
    """Of the class's table, from the rows that have its `parents`."""
    schema, factors = counts.schema, prior_factors(counts)
    table = np.moveaxis(present(statistics_for(counts, schema.target, parents).table(*parents)), 0, -1) * factors
    own = class_prior(prior, schema.target) or general_prior(prior)
    if isinstance(own, ExpertTable):
        alpha = np.broadcast_to(class_pseudo_counts(own, schema, parents), table.shape).copy()
    else:  # the class has no coarser table to back off to, so that prior gives it Laplace smoothing
        alpha = concentration(Dirichlet() if isinstance(own, BackOff) else own, table, table.shape)
    return ClassPosterior(schema, parents, table, alpha, (), factors)


def class_margin(joint: DirichletPosterior, counts: Counts, prior: Prior) -> ClassPosterior:
    """The class's table as the margin of the smoothed `joint` table of the class and some hubs, as in AODE."""
    hubs, factors = tuple(range(1, joint.counts.ndim)), prior_factors(counts)
    table = joint.counts.sum(axis=hubs) * factors
    if class_prior(prior, counts.schema.target) is not None:
        return replace(class_posterior(counts, prior), counts=table, anchors=joint.family)
    return ClassPosterior(
        counts.schema, (), table, joint.alpha.sum(axis=hubs), joint.family, factors, joint.counts[0].size
    )
