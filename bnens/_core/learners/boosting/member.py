"""The fitted parts of the boosted forest, and the tree of nodes that they make."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bnens._core.counts.counts import Counts, present, with_weighting
from bnens._core.data.encoding import Encoded
from bnens._core.data.schema import Schema
from bnens._core.learners.boosting.loss import to_logs
from bnens._core.learners.boosting.network import SplitNetwork
from bnens._core.learners.boosting.split_tables import SplitTables
from bnens._core.networks.network import FittedNetwork
from bnens._core.networks.scores import Scores, WithoutEach
from bnens._core.nodes.leaves import PotentialLeaf, Potentials
from bnens._core.nodes.node import Node
from bnens._core.nodes.pools import Blend, LogSum


@dataclass(frozen=True, eq=False)
class BoostedParts:
    """Three parts, whose log potentials add up.

    Attributes
    ----------
    forest : counted networks, which may be none
    pool_weights : (2,), those of the forest's `Blend`
    whole_tables : the intercept, and the tables over all the states of one feature
    split_tables : the tables that cross a few splits
    """

    forest: tuple[Node, ...]
    pool_weights: np.ndarray
    whole_tables: Potentials
    split_tables: SplitTables

    def tree(self) -> LogSum:
        """Its members are the forest's networks, and last all the tables together."""
        boosted = (SplitLeaf(self.split_tables),) if self.split_tables.tables else ()
        tables = LogSum((*boosted, self.whole_tables))
        return LogSum((Blend(self.forest, self.pool_weights), tables) if self.forest else (tables,))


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


def feature_margins(counts: Counts) -> list[np.ndarray]:
    """The probability of each state of each feature, with half a row added so that none is impossible."""
    plain = with_weighting(counts, None)
    tables = [present(plain.table(name)).sum(axis=0) + 0.5 for name in counts.schema.features]
    return [table / table.sum() for table in tables]
