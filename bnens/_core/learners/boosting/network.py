"""One boosted table as a Bayesian network."""

from dataclasses import replace
from functools import cached_property, reduce

import numpy as np
from scipy.special import softmax

from bnens._core.counts.counts import Counts
from bnens._core.data.columns import Column
from bnens._core.learners.boosting.loss import to_logs
from bnens._core.learners.boosting.split_tables import SplitTables, Table
from bnens._core.learners.forest.binning import coarse_codes
from bnens._core.model.given import ClassFittedNetwork, GivenNetwork, fully_connected
from bnens._core.parameters.posteriors import Parameters
from bnens._core.parameters.priors import Prior


class SplitNetwork(ClassFittedNetwork):
    """Its schema keeps only the cuts that the table uses. A model has many, so each is written out on request."""

    def __init__(self, whole: SplitTables, table: Table) -> None:
        self._whole, self._table = whole, table
        self._positions = sorted(set(table.features.tolist()))
        self.structure = fully_connected([whole.schema.features[position] for position in self._positions])
        self.prior, self.estimate = Prior(), "map"

    @cached_property
    def counts(self) -> Counts:  # type: ignore[override]
        columns = list(self._whole.schema.columns)
        for position in self._positions:
            columns[position] = self._coarse_column(position)
        return Counts(replace(self._whole.schema, columns=tuple(columns)))

    @property
    def parameters(self) -> Parameters:
        return self._written_out().parameters

    def _written_out(self) -> GivenNetwork:
        all_bits, margins = zip(*map(self._states, self._positions), strict=True)
        logs = np.moveaxis(to_logs(self._table.steps)[reduce(np.add.outer, all_bits)], -1, 0)
        names = [self.schema.features[position] for position in self._positions]
        return ClassFittedNetwork(self.schema, names, logs, reduce(np.multiply.outer, margins))

    def _marginal(self, features: list[str]) -> np.ndarray:  # type: ignore[override]
        """Over the groups of states that the table tells apart, which hold all the information of the states."""
        names = [self.schema.features[position] for position in self._positions]
        kept = [1 + names.index(name) for name in features]
        return np.einsum(self._joint_of_groups, range(1 + len(names)), [0, *kept])

    @cached_property
    def _joint_of_groups(self) -> np.ndarray:
        all_bits, shares = [], []
        for position in self._positions:
            bits, groups = np.unique(self._bits(position), return_inverse=True)
            all_bits.append(bits)
            shares.append(np.bincount(groups, self._whole.margins[position]))
        posteriors = softmax(to_logs(self._table.steps), axis=1)[reduce(np.add.outer, all_bits)]
        return np.moveaxis(posteriors, -1, 0) * reduce(np.multiply.outer, shares)

    def _bits(self, position: int) -> np.ndarray:
        """What each state of a feature, under the model's own schema, adds to the number of the cell."""
        levels = np.flatnonzero(self._table.features == position)
        sides = self._table.sides[levels, : self._whole.schema.columns[position].n_states]
        return (sides.astype(np.int64) << levels[:, None]).sum(axis=0)

    def _coarse_column(self, position: int) -> Column:
        fine = self._whole.schema.columns[position]
        changes = np.flatnonzero(np.diff(self._bits(position)[: len(fine.cuts) + 1]))
        return replace(fine, cuts=tuple(fine.cuts[change] for change in changes)) if fine.cuts else fine

    def _states(self, position: int) -> tuple[np.ndarray, np.ndarray]:
        """The bits and the probability of each state, under this network's schema."""
        fine, bits, margin = self._whole.schema.columns[position], self._bits(position), self._whole.margins[position]
        if not fine.cuts:
            return bits, margin
        states = coarse_codes(fine, self.schema.columns[position])[:-1]
        _, first_of_state = np.unique(states, return_index=True)
        return bits[first_of_state], np.bincount(states, margin)
