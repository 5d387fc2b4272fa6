"""The fitted boosted forest: one member that adds up the log potentials of all its networks."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bnens._core.counts.counts import Counts, present, with_weighting
from bnens._core.data.encoding import Encoded
from bnens._core.learners.boosting.loss import to_logs
from bnens._core.learners.boosting.network import SplitNetwork
from bnens._core.learners.boosting.split_tables import SplitTables
from bnens._core.learners.forest.member import ForestMember
from bnens._core.learners.forest.out_of_bag import Pools
from bnens._core.model.network import FittedNetwork, SavedTables
from bnens._core.model.potentials import AddingMember, PotentialSum
from bnens._core.model.state import ArrayStore, Loading, State


def feature_margins(counts: Counts) -> list[np.ndarray]:
    """The probability of each state of each feature, with half a row added so that none is impossible."""
    plain = with_weighting(counts, None)
    tables = [present(plain.table(name)).sum(axis=0) + 0.5 for name in counts.schema.features]
    return [table / table.sum() for table in tables]


@dataclass(frozen=True, eq=False)
class BoostedMember(AddingMember):
    """The sum of three parts, in log potentials.

    Attributes
    ----------
    forest : counted networks, which may be none
    pool_weights : (2,), of the log of the forest's mean probabilities, and of the mean of their logs
    whole_tables : the intercept, and the tables over all the states of one feature
    split_tables : the tables that cross a few splits
    """

    saved_as = "boosted"

    forest: Sequence[ForestMember]
    pool_weights: np.ndarray
    whole_tables: PotentialSum
    split_tables: SplitTables

    @cached_property
    def networks(self) -> tuple[FittedNetwork, ...]:
        counted = [member.network for member in self.forest]
        boosted = [SplitNetwork(self.split_tables, table) for table in self.split_tables.tables]
        return (*counted, *boosted, *self.whole_tables.networks)

    def used_features(self) -> set[str]:
        return {name for network in self.networks for name in network.structure.features}

    def logs(self, encoded: Encoded) -> np.ndarray:
        logs = self.whole_tables.logs(encoded) + to_logs(self.split_tables.scores(encoded.codes))
        if self.forest:
            pools = Pools(*logs.shape)
            for member in self.forest:
                pools.add(slice(None), member.proba(encoded))
            logs += np.tensordot(self.pool_weights, pools.logs(), axes=1)
        return logs

    def saved_tables(self, shared: Counts) -> SavedTables:
        saved = self.whole_tables.saved_tables(shared)
        return saved._replace(prior=self.forest[0].network.prior) if self.forest else saved

    def to_state(self, arrays: ArrayStore) -> State:
        return {
            "forest": [member.to_state(arrays) for member in self.forest],
            "pool_weights": arrays.put([self.pool_weights]),
            "whole_tables": self.whole_tables.to_state(arrays),
            "split_tables": self.split_tables.to_state(arrays),
        }

    @classmethod
    def from_state(cls, state: State, loading: Loading) -> "BoostedMember":
        counts, arrays = loading.saved.counts, loading.arrays
        # Class weights are in the intercept, so the forest must not apply them again.
        unweighted = replace(loading, saved=loading.saved._replace(counts=with_weighting(counts, None)))
        return cls(
            [ForestMember.from_state(member, unweighted) for member in state["forest"]],
            arrays.get(state["pool_weights"], [(2,)])[0],
            PotentialSum.from_state(state["whole_tables"], loading),
            SplitTables.from_state(state["split_tables"], loading.schema, feature_margins(counts), arrays),
        )
