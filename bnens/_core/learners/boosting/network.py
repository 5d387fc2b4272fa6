"""One boosted table as a Bayesian network."""

import math
from dataclasses import replace
from functools import cached_property, reduce

import numpy as np
from scipy.special import softmax

from bnens._basics.arguments import listing
from bnens._basics.limits import MAX_DENSE_CELLS
from bnens._core.counts.counts import Counts
from bnens._core.counts.layout import table_cells
from bnens._core.data.columns import Column
from bnens._core.data.schema import coarse_codes, with_cuts
from bnens._core.families.draws import safe_log
from bnens._core.families.posteriors import Parameters
from bnens._core.families.priors import Prior
from bnens._core.learners.boosting.loss import to_logs
from bnens._core.learners.boosting.split_tables import SplitTables, Table, split_bits
from bnens._core.networks.given import ClassFittedNetwork, GivenNetwork, fully_connected
from bnens.exceptions import StructureError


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
        names = [self.schema.features[position] for position in self._positions]
        if table_cells(self.schema, names) > MAX_DENSE_CELLS:
            raise StructureError(
                f"Written out in full, the table of {listing(names)} has {table_cells(self.schema, names):,} cells, "
                f"past the limit of {MAX_DENSE_CELLS:,}. Merge rare levels, and fit again."
            )
        groups, margins = zip(*map(self._states, self._positions), strict=True)
        logs = safe_log(self._posteriors)[np.ix_(np.arange(len(self.schema.classes)), *groups)]
        return ClassFittedNetwork(self.schema, names, logs, reduce(np.multiply.outer, margins))

    def _marginal(self, features: list[str]) -> np.ndarray:  # type: ignore[override]
        """Over the groups of states that the table tells apart, which hold all the information of the states."""
        names = [self.schema.features[position] for position in self._positions]
        shares = [np.bincount(self._groups(position), self._whole.margins[position]) for position in self._positions]
        joint = self._posteriors * reduce(np.multiply.outer, shares)
        return np.einsum(joint, range(1 + len(names)), [0, *(1 + names.index(name) for name in features)])

    @cached_property
    def _posteriors(self) -> np.ndarray:
        """(n_classes, n_groups, ...): the class probabilities for each group of each feature's states."""
        examples = [np.unique(self._groups(position), return_index=True)[1] for position in self._positions]
        shape = [len(states) for states in examples]
        codes = np.zeros((len(self._whole.schema.columns), math.prod(shape)), np.uint32)
        codes[self._positions] = [states.ravel() for states in np.meshgrid(*examples, indexing="ij")]
        scores = replace(self._whole, tables=[self._table]).scores(codes)
        return softmax(to_logs(scores), axis=1).T.reshape(-1, *shape)

    def _groups(self, position: int) -> np.ndarray:
        """For each state of a feature, under the model's own schema, its group among those that the table has."""
        splits = np.flatnonzero(self._table.features == position).tolist()
        bits = np.sum([split_bits(self._table.sides[split], split)[:-1] for split in splits], axis=0)
        return np.unique(bits, return_inverse=True)[1]

    def _coarse_column(self, position: int) -> Column:
        fine = self._whole.schema.columns[position]
        return with_cuts(fine, np.flatnonzero(np.diff(self._groups(position)[: len(fine.cuts) + 1])))

    def _states(self, position: int) -> tuple[np.ndarray, np.ndarray]:
        """The group and the probability of each state, under this network's schema."""
        fine, groups, margin = (
            self._whole.schema.columns[position],
            self._groups(position),
            self._whole.margins[position],
        )
        if not fine.cuts:
            return groups, margin
        states = coarse_codes(fine, self.schema.columns[position])[:-1]
        _, first_of_state = np.unique(states, return_index=True)
        return groups[first_of_state], np.bincount(states, margin)
