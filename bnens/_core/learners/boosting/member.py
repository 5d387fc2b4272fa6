"""The fitted boosted forest: one member that adds up the log potentials of all its networks."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bnens._core.counts.counts import Counts, present, with_weighting
from bnens._core.data.encoding import Encoded
from bnens._core.data.schema import Schema
from bnens._core.learners.boosting.loss import to_logs
from bnens._core.learners.boosting.network import SplitNetwork
from bnens._core.learners.boosting.split_tables import SplitTables
from bnens._core.learners.forest.member import ForestMember
from bnens._core.learners.forest.out_of_bag import LEAST_PROBABILITY, Pools
from bnens._core.networks.hiding import WithoutEach, lines_of
from bnens._core.networks.network import FittedNetwork, SavedTables
from bnens._core.nodes.potentials import AddingMember, PotentialSum
from bnens._core.nodes.state import ArrayStore, Loading, State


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

    def logs(self, encoded: Encoded) -> np.ndarray:
        logs = self.whole_tables.logs(encoded) + to_logs(self.split_tables.scores(encoded.codes))
        if self.forest:
            pools = Pools(*logs.shape)
            for member in self.forest:
                pools.add(slice(None), member.proba(encoded))
            logs += np.tensordot(self.pool_weights, pools.logs(), axes=1)
        return logs

    def scores_without_each(self, schema: Schema, encoded: Encoded) -> WithoutEach:
        whole = self.whole_tables.scores_without_each(schema, encoded)
        known = whole.known + to_logs(self.split_tables.scores(encoded.codes))
        lines = lines_of(self.used_features)
        hidden = np.tile(known, (len(lines), 1, 1))
        whole.add_changes(hidden, lines)
        split_lines = np.array([lines.get(name, -1) for name in schema.features])
        hidden += to_logs(self.split_tables.changes(encoded.codes, split_lines))
        if self.forest:
            pooled = self._forest_without_each(schema, encoded)
            known += pooled.known
            hidden += pooled.hidden
        return WithoutEach(self.used_features, known, hidden)

    def _forest_without_each(self, schema: Schema, encoded: Encoded) -> WithoutEach:
        """The forest's part of the logs. The sums are of probabilities, and then of their logs, as in `Pools`."""
        lines = lines_of(self.used_features)
        totals = np.zeros((2, len(encoded), len(schema.classes)))
        changes = np.zeros((2, len(lines), *totals.shape[1:]))
        for member in self.forest:
            bounded = member.proba_without_each(schema, encoded).map(lambda own: np.maximum(own, LEAST_PROBABILITY))
            for answers, total, change in zip((bounded, bounded.map(np.log)), totals, changes, strict=True):
                total += answers.known
                answers.add_changes(change, lines)

        def weigh(sums: np.ndarray) -> np.ndarray:
            mean, mean_log = sums / len(self.forest)
            return self.pool_weights[0] * np.log(mean) + self.pool_weights[1] * mean_log

        return WithoutEach(self.used_features, weigh(totals), weigh(totals[:, None] + changes))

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
