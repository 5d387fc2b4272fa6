"""The fitted parts of the boosted forest, the tree of nodes that they make, and each boosted table as a network.

The model's class probabilities are the softmax of a sum of log potentials::

    LogSum(
        Blend(the counted networks),
        Blend(Gaussian members of one kind), ...,
        LogSum(SplitLeaf: the boosted tables, Potentials: the main effects),
    )

If there is text, a `Worded` stands around that.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce

import numpy as np
from scipy.special import softmax

from bnens._basics.arguments import listing
from bnens._basics.limits import MAX_DENSE_CELLS
from bnens._core.counts.counts import Counts, present, with_weighting
from bnens._core.counts.flat_tables import table_cells
from bnens._core.data.columns import Column
from bnens._core.data.encoding import Encoded
from bnens._core.data.schema import Schema, coarse_codes, with_cuts
from bnens._core.families.draws import safe_log
from bnens._core.families.parameters import Parameters
from bnens._core.families.priors import Prior
from bnens._core.graphs.structure import Structure
from bnens._core.learners.boosting.loss import to_logs
from bnens._core.learners.boosting.split_tables import SplitTables, Table, split_bits
from bnens._core.learners.boosting.worded import Worded, WordTable
from bnens._core.networks.kinds import ClassFittedNetwork, fully_connected
from bnens._core.networks.network import FittedNetwork
from bnens._core.networks.scores import Scores, WithoutEach
from bnens._core.nodes.leaves import PotentialLeaf, Potentials
from bnens._core.nodes.node import Node
from bnens._core.nodes.pools import Blend, LogSum
from bnens.exceptions import StructureError


@dataclass(frozen=True, eq=False)
class BoostedParts:
    """The parts.

    Attributes
    ----------
    forest : the counted networks, which may be none
    blend_weights : (2,), those of the forest's `Blend`
    main_effects : the intercept, and for each feature a table over all its states
    split_tables : the boosted tables, each of which crosses a few two-way splits
    gaussians : a blend for each kind of Gaussian member that helps
    text_schema, words : if there is text, the model's own schema and the tables of words. The rest have stand-ins
    """

    forest: tuple[Node, ...]
    blend_weights: np.ndarray
    main_effects: Potentials
    split_tables: SplitTables
    gaussians: tuple[Blend, ...] = ()
    text_schema: Schema | None = None
    words: tuple[WordTable, ...] = ()

    def tree(self) -> LogSum | Worded:
        """Its members are the forest's networks, the Gaussian ones, and last all the tables together."""
        boosted = (SplitLeaf(self.split_tables),) if self.split_tables.tables else ()
        tables = LogSum((*boosted, self.main_effects))
        forest = (Blend(self.forest, self.blend_weights),) if self.forest else ()
        whole = LogSum((*forest, *self.gaussians, tables))
        return whole if self.text_schema is None else Worded(whole, self.text_schema, self.words)


@dataclass(frozen=True, eq=False)
class SplitLeaf(PotentialLeaf):
    """The sum of the boosted tables. Fused kernel: `SplitTables` stands in for the log sum of their networks."""

    split_tables: SplitTables

    @cached_property
    def schema(self) -> Schema:  # type: ignore[override]
        return self.split_tables.schema

    def logs(self, encoded: Encoded) -> np.ndarray:
        return to_logs(self.split_tables.scores(encoded.codes))

    def without_each(self, encoded: Encoded) -> WithoutEach:
        position_of = {name: position for position, name in enumerate(self.used_features)}
        positions = np.array([position_of.get(name, -1) for name in self.schema.features])
        logs = np.tile(self.logs(encoded), (len(position_of) + 1, 1, 1))
        logs[:-1] += to_logs(self.split_tables.changes(encoded.codes, positions))
        return WithoutEach(self.used_features, Scores.of_logs(logs))

    @cached_property
    def networks(self) -> tuple[FittedNetwork, ...]:
        return tuple(SplitNetwork(self.split_tables, table) for table in self.split_tables.tables)

    @cached_property
    def used_features(self) -> tuple[str, ...]:
        positions = np.unique(np.concatenate([table.features for table in self.split_tables.tables]))
        return tuple(self.schema.features[position] for position in positions)


def feature_margins(counts: Counts, features: Sequence[str]) -> list[np.ndarray]:
    """The probability of each state of each feature, with half a row added so that none is impossible."""
    plain = with_weighting(counts, None)
    tables = [present(plain.table(name)).sum(axis=0) + 0.5 for name in features]
    return [table / table.sum() for table in tables]


class SplitNetwork(ClassFittedNetwork):
    """One boosted table as a fully connected network, with the joint P(x1) P(x2) ... softmax(steps[cell of x])[y].

    A *group* is a set of a feature's states that are on the same side of all the table's splits. The network's schema
    keeps only the cuts between groups. A model has many tables, so each is written out only on request.
    """

    def __init__(self, whole: SplitTables, table: Table) -> None:
        self._whole, self._table = whole, table
        self._positions = sorted(set(table.features.tolist()))
        self._names = [whole.schema.features[position] for position in self._positions]
        self.prior, self.estimate = Prior(), "map"

    @cached_property
    def structure(self) -> Structure:  # type: ignore[override]
        return fully_connected(self._names)

    @cached_property
    def counts(self) -> Counts:  # type: ignore[override]
        columns = list(self._whole.schema.columns)
        for position in self._positions:
            columns[position] = self._coarse_column(position)
        return Counts(replace(self._whole.schema, columns=tuple(columns)))

    @property
    def parameters(self) -> Parameters:
        n_cells = table_cells(self.schema, self._names)
        if n_cells > MAX_DENSE_CELLS:
            raise StructureError(
                f"Written out in full, the table of {listing(self._names)} has {n_cells:,} cells, "
                f"past the limit of {MAX_DENSE_CELLS:,}. Merge rare levels, and fit again."
            )
        groups, margins = zip(*map(self._states, self._positions), strict=True)
        logs = safe_log(self._posteriors)[np.ix_(np.arange(len(self.schema.classes)), *groups)]
        return ClassFittedNetwork(self.schema, self._names, logs, reduce(np.multiply.outer, margins)).parameters

    def _marginal(self, features: list[str]) -> np.ndarray:  # type: ignore[override]
        """The joint of the class and `features`. It is over groups, which hold all that the states say of the class."""
        of_groups = [np.bincount(self._groups(position), self._whole.margins[position]) for position in self._positions]
        joint = self._posteriors * reduce(np.multiply.outer, of_groups)
        return np.einsum(joint, range(joint.ndim), [0, *(1 + self._names.index(name) for name in features)])

    @cached_property
    def _posteriors(self) -> np.ndarray:
        """(n_classes, n_groups, ...): the class probabilities for each group of each feature's states."""
        # Score one made-up row for each combination of groups.
        examples = [np.unique(self._groups(position), return_index=True)[1] for position in self._positions]
        shape = [len(states) for states in examples]
        codes = np.zeros((len(self._whole.schema.columns), math.prod(shape)), np.uint32)
        codes[self._positions] = [states.ravel() for states in np.meshgrid(*examples, indexing="ij")]
        scores = replace(self._whole, tables=[self._table]).scores(codes)
        return softmax(to_logs(scores), axis=1).T.reshape(-1, *shape)

    def _groups(self, position: int) -> np.ndarray:
        """The group of each state of a feature, under the whole model's schema."""
        splits = np.flatnonzero(self._table.features == position).tolist()
        bits = np.sum([split_bits(self._table.sides[split], split)[:-1] for split in splits], axis=0)
        return np.unique(bits, return_inverse=True)[1]

    def _coarse_column(self, position: int) -> Column:
        fine = self._whole.schema.columns[position]
        return with_cuts(fine, np.flatnonzero(np.diff(self._groups(position)[: len(fine.cuts) + 1])))

    def _states(self, position: int) -> tuple[np.ndarray, np.ndarray]:
        """The group and the probability of each state, under this network's schema."""
        fine, margin = self._whole.schema.columns[position], self._whole.margins[position]
        groups = self._groups(position)
        if not fine.cuts:
            return groups, margin
        states = coarse_codes(fine, self.schema.columns[position])[:-1]
        _, first_of_state = np.unique(states, return_index=True)
        return groups[first_of_state], np.bincount(states, margin)
