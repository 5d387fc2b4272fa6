"""The networks of AODE and A2DE, in which one feature or a pair is a parent of all the others."""

from dataclasses import dataclass
from functools import cached_property
from typing import cast

import numpy as np
from scipy import sparse

from bnens._core.data.encoding import Encoded
from bnens._core.data.schema import family_cells, feature_cells, slot_of
from bnens._core.data.threads import split_rows
from bnens._core.families.categorical.posterior import (
    ClassPosterior,
    DirichletPosterior,
    SharedPrior,
    class_margin,
    table_posterior,
)
from bnens._core.families.draws import SMALL_SHAPE, SharedDraw, safe_log
from bnens._core.families.family import Posterior
from bnens._core.families.priors import Prior
from bnens._core.networks.kinds import CountedNetwork

# Up to this many states for a child on average, a dense matrix of the rows' states multiplies faster than a sparse one.
_FEW_STATES = 8
# The size of one dense product. It sums in the precision of the rows' weights, so it takes few rows.
_DENSE_CELLS, _DENSE_ROWS = 1_000_000, 2000


@dataclass(frozen=True)
class _Priors:
    """The priors of a fork's children, which are kept from one run of draws to the next."""

    of_children: list[SharedPrior]

    @property
    def nbytes(self) -> int:
        return sum(prior.alpha.nbytes for prior in self.of_children)

    @cached_property
    def can_underflow(self) -> bool:
        return any(prior.alpha.min() < SMALL_SHAPE for prior in self.of_children)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ForkNetwork(CountedNetwork):
    """A discrete network whose `hub` is the only parent of every other feature.

    The class and the hub share one smoothed table. For drawing, the states of all the children stand side by side:
    child j has the *positions* from `_starts[j]`. One product of matrices then counts every child's table.
    """

    hub: str

    def class_posterior(self) -> ClassPosterior:
        return class_margin(self._table_posterior(self.hub), self.counts, self.prior)

    def drawn_log_joint(
        self,
        encoded: Encoded,
        size: int,
        random: np.random.Generator,
        shared: SharedDraw | None,
        *,
        sum_out: bool = True,
    ) -> np.ndarray:
        """The same draws as any network's, but normalized and counted only for the hub's states in these rows."""
        if shared is None or sum_out or not self._children:
            return super().drawn_log_joint(encoded, size, random, shared, sum_out=sum_out)
        priors = shared.preparations.get(self, self._priors)
        if priors.can_underflow:
            return super().drawn_log_joint(encoded, size, random, shared, sum_out=sum_out)

        hub = self.hub
        hub_codes = feature_cells(self.schema, encoded, hub)
        states = np.unique(hub_codes[hub_codes < self.schema[hub].n_states])
        log_hub = safe_log(self._table_posterior(hub).draw_shared(shared))
        logs = self._drawn_log_tables(shared, priors, states)
        scores = np.tile(safe_log(self.class_posterior().draw_shared(shared)), (len(encoded), 1, 1))
        for state, of_state in zip(states, logs, strict=True):
            rows = np.flatnonzero(hub_codes == state)
            membership = self._sparse_membership(encoded, rows)
            for label, of_class in enumerate(of_state):
                scores[rows, :, label] += membership @ of_class + log_hub[:, label, state]
        return scores

    def cells_of_a_draw(self) -> int:
        return len(self.schema.classes) * self.schema[self.hub].n_states * int(self._starts[-1] + 1)

    def _drawn_log_tables(self, shared: SharedDraw, priors: _Priors, states: np.ndarray) -> np.ndarray:
        """log P(child | class, hub) at these states of the hub: (n_states, n_classes, n_positions, size)."""
        train, n_classes = shared.train, len(self.schema.classes)
        hub_codes = feature_cells(self.schema, train.encoded, self.hub)
        weights = np.zeros((len(states), n_classes, self._starts[-1], shared.size))
        for state, of_state in zip(states, weights, strict=True):
            rows = np.flatnonzero(hub_codes == state)
            labels = train.labels[rows]
            for label in np.unique(labels):
                self._add_counts(shared, rows[labels == label], of_state[label])
        for prior, start, stop in zip(priors.of_children, self._starts[:-1], self._starts[1:], strict=True):
            table = weights[:, :, start:stop]
            drawn = prior.draw(shared).transpose(2, 1, 3, 0)
            table += drawn if len(states) == len(drawn) else drawn[states]
            table /= table.sum(axis=2, keepdims=True)
        return np.log(weights, out=weights)

    def _add_counts(self, shared: SharedDraw, rows: np.ndarray, counts: np.ndarray) -> None:
        """Add the drawn weight of these training rows at each position to `counts` (n_positions, size)."""
        encoded, n_positions = shared.train.encoded, len(counts)
        if n_positions > _FEW_STATES * len(self._children):
            counts += self._sparse_membership(encoded, rows).T @ shared.row_weights[rows]
            return
        sizes = np.diff(self._starts)
        child_of = np.arange(len(sizes)).repeat(sizes)
        state_of = (np.arange(n_positions) - self._starts[child_of]).astype(encoded.codes.dtype)
        for run in split_rows(slice(0, len(rows)), max(1, min(_DENSE_ROWS, _DENSE_CELLS // n_positions))):
            codes = encoded.codes.take(rows[run], axis=1)[self._slots[child_of]]
            weights = shared.row_weights[rows[run]]
            counts += (codes == state_of[:, None]).astype(weights.dtype) @ weights

    def _sparse_membership(self, encoded: Encoded, rows: np.ndarray) -> sparse.csr_array:
        """(n_rows, n_positions), with a one at the state of each child that a row has."""
        codes = encoded.codes.take(rows, axis=1)[self._slots].T
        is_known = codes < np.diff(self._starts)
        positions = (codes + self._starts[:-1])[is_known]
        row_starts = np.append(0, np.cumsum(is_known.sum(axis=1)))
        return sparse.csr_array((np.ones(len(positions)), positions, row_starts), shape=(len(rows), self._starts[-1]))

    def _priors(self) -> _Priors:
        return _Priors([self._table_posterior(name).shared_prior() for name in self._children])

    def _table_posterior(self, name: str) -> DirichletPosterior:
        return cast(DirichletPosterior, self.posterior(name))

    @cached_property
    def _children(self) -> list[str]:
        return [name for name in self.structure.features if name != self.hub]

    @cached_property
    def _slots(self) -> np.ndarray:
        return np.array([slot_of(self.schema, name) for name in self._children])

    @cached_property
    def _starts(self) -> np.ndarray:
        return np.cumsum([0, *(self.schema[name].n_states for name in self._children)])


@dataclass(frozen=True, eq=False)
class _MarginPosterior(DirichletPosterior):
    """Of the first parent's table: the smoothed table of both, summed over the `second`."""

    second: str

    def _merged_cells(self) -> int:
        return self.schema[self.second].n_states

    def _drawn_counts(self, shared: SharedDraw) -> np.ndarray:
        rows, codes = family_cells(self.schema, shared.train.encoded, (*self.family, self.second))
        cells = np.ravel_multi_index((shared.train.labels[rows], codes[0]), self.counts.shape)
        return shared.totals(rows, cells, self.size).T.reshape(shared.size, *self.counts.shape)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class PairNetwork(CountedNetwork):
    """The class and two `hubs` share one smoothed table, and are the parents of every other feature."""

    hubs: tuple[str, str]

    @cached_property
    def _joint(self) -> DirichletPosterior:
        return table_posterior(self.counts, self.prior, self.structure, self.hubs[1])

    def class_posterior(self) -> ClassPosterior:
        # Only the prior's `classes` is read, and no entry for the class in its `tables`. Saved models rely on that.
        return class_margin(self._joint, self.counts, Prior(classes=self.prior.classes))

    def posterior(self, feature: str) -> Posterior:
        first, second = self.hubs
        if feature != first:
            return super().posterior(feature)
        return _MarginPosterior(
            self.schema, (first,), self._joint.counts.sum(axis=2), self._joint.alpha.sum(axis=2), second
        )
