"""The Dirichlet posterior of each discrete table."""

from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple, Self

import numpy as np
from scipy.special import gammaln, softmax, xlogy

from bnens._core.counts.counts import Counts, key_of, present, prior_factors
from bnens._core.data.encoding import Batch
from bnens._core.data.schema import Schema, family_cells
from bnens._core.families.draws import SharedDraw, draw_gamma, log_gamma, safe_log
from bnens._core.families.expert_tables import ExpertTable, class_pseudo_counts, feature_pseudo_counts
from bnens._core.families.priors import (
    BackOff,
    Prior,
    TablePrior,
    back_off_alpha,
    back_off_levels,
    back_off_strength,
    class_prior,
    concentration,
    general_prior,
    own_tables,
)
from bnens._core.networks.structure import Structure
from bnens.exceptions import ParameterError


class SharedPrior(NamedTuple):
    """A table's pseudo-counts in the schema's order, so that tables over the same features draw alike in each cell.

    `axes` put the draws back in the table's own order, as (size, n_classes, ...).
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

    kind: ClassVar[str] = "table"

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

    def log_evidence(self) -> float:
        return float((_log_beta(self.counts + self.alpha) - _log_beta(self.alpha)).sum())

    def without_rows(self) -> Self:
        return replace(self, counts=np.zeros_like(self.counts))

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
        rows, codes = family_cells(self.schema, shared.train.encoded, self.family)
        labels = shared.train.labels[rows] % len(self.counts)
        cells = np.ravel_multi_index((labels, *codes), self.counts.shape)
        return shared.totals(rows, cells, self.size).T.reshape(shared.size, *self.counts.shape)

    def add_held_out_change(self, estimate: str, held: Batch, scores: np.ndarray) -> None:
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
    """Of the class's own table, (n_classes,).

    Attributes
    ----------
    anchors : the features that a row needed to be counted in it, as AODE's parent
    factors : (n_classes,), the class weights that `counts` already includes
    """

    anchors: tuple[str, ...]
    factors: np.ndarray
    merged_cells: int = 1

    def _merged_cells(self) -> int:
        return self.merged_cells

    def _drawn_counts(self, shared: SharedDraw) -> np.ndarray:
        rows, _ = family_cells(self.schema, shared.train.encoded, self.anchors)
        return shared.totals(rows, shared.train.labels[rows], self.size).T * self.factors

    def add_held_out_change(self, estimate: str, held: Batch, scores: np.ndarray) -> None:
        rows, _ = family_cells(self.schema, held.encoded, self.anchors)
        labels = held.labels[rows]
        removed = held.weights[rows] * self.factors[labels]
        weights = self.counts + self.pseudo_counts(estimate)
        scores[rows, labels] += safe_log(np.maximum(weights[labels] - removed, 0) / weights[labels])
        scores[rows] -= np.log(np.maximum(1 - removed / weights.sum(), 1e-300))[:, None]


def _log_beta(alpha: np.ndarray) -> np.ndarray:
    return gammaln(alpha).sum(axis=-1) - gammaln(alpha.sum(axis=-1))


def table_posterior(counts: Counts, prior: Prior, structure: Structure, feature: str) -> DirichletPosterior:
    family = structure.family(feature)
    table = counts.table(*family)
    if feature in structure.classless:
        table = table.sum(axis=0, keepdims=True)
    observed = present(table)
    own = own_tables(prior).get(feature, general_prior(prior))
    if isinstance(own, ExpertTable):
        alpha = feature_pseudo_counts(own, counts.schema, family, by_class=feature not in structure.classless)
    else:
        alpha = concentration(own, table, observed.shape, feature)
    if isinstance(own, BackOff):
        strength = back_off_strength(own, feature)
        return BackOffPosterior(counts.schema, family, observed, alpha, back_off_levels(table), strength, own.per_state)
    return DirichletPosterior(counts.schema, family, observed, alpha)


def class_posterior(counts: Counts, prior: Prior, anchor: str | None = None) -> ClassPosterior:
    """With an `anchor` it is the margin of the smoothed (class, anchor) table, as in AODE."""
    factors = prior_factors(counts)
    own = class_prior(prior, counts.schema.target)
    if anchor is None:
        table = counts.table() * factors
        alpha = _class_alpha(own or general_prior(prior), counts.schema, table)
        return ClassPosterior(counts.schema, (), table, alpha, (), factors)
    joint = table_posterior(counts, prior, Structure.naive([anchor]), anchor)
    table = joint.counts.sum(axis=1) * factors
    if own is not None:
        alpha, merged_cells = _class_alpha(own, counts.schema, table), 1
    else:
        alpha, merged_cells = joint.alpha.sum(axis=1), joint.counts.shape[1]
    return ClassPosterior(counts.schema, (), table, alpha, (anchor,), factors, merged_cells)


def _class_alpha(prior: TablePrior | ExpertTable, schema: Schema, table: np.ndarray) -> np.ndarray:
    if isinstance(prior, ExpertTable):
        return class_pseudo_counts(prior, schema)
    return concentration(prior, table, table.shape)
