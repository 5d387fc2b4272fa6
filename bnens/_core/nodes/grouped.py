"""One discrete network whose tables differ between groups of rows, such as sites, under stored draws."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from bnens._core.counts.counts import Counts
from bnens._core.data.cells import feature_cells, narrow_rows
from bnens._core.data.columns import Column
from bnens._core.data.encoding import Encoded
from bnens._core.data.schema import Schema
from bnens._core.families.posteriors import Draws, Parameters
from bnens._core.networks.given import GivenNetwork
from bnens._core.networks.network import FittedNetwork
from bnens._core.networks.scoring import log_normalize, normalize
from bnens._core.networks.structure import Structure
from bnens._core.nodes.members import Member
from bnens._core.nodes.model import FittedModel
from bnens._core.nodes.sampled import mean_log_joint, refuse_posterior, take_draws


@dataclass(frozen=True, eq=False)
class GroupedMember(Member):
    """A row is scored with the tables of its group, or with those of a new group if that is hidden.

    Attributes
    ----------
    column : whose levels are the known groups
    population : the draws of the tables around which the groups' own vary
    tables : (n_draws, n_groups + 1, ...) for each variable. The last group is a new one.
    """

    network: FittedNetwork
    column: Column
    population: Draws
    tables: Mapping[str, np.ndarray]

    @cached_property
    def schema(self) -> Schema:
        return replace(self.network.schema, columns=(*self.network.schema.columns, self.column))

    @cached_property
    def networks(self) -> tuple[FittedNetwork, ...]:
        """The known groups' mean tables as one network, in which the group is a feature and a parent of every other.

        The groups are equally likely in it.
        """
        group, structure = self.column.name, self.network.structure
        means = {name: table[:, :-1].mean(axis=0) for name, table in self.tables.items()}
        joint = means.pop(self.network.target).T / self.column.n_states
        classes = joint.sum(axis=1)
        tables = {group: joint / classes[:, None], **{name: table.swapaxes(0, 1) for name, table in means.items()}}
        parents = {group: (), **{name: (group, *structure.parents[name]) for name in structure.features}}
        with_group = Structure(parents, classless=structure.classless)
        in_order = {name: tables[name] for name in with_group.features}
        return (GivenNetwork(self.schema, with_group, Parameters.of_points(classes, in_order)),)

    def proba(self, encoded: Encoded) -> np.ndarray:
        return np.exp(self.log_proba(encoded))

    def log_proba(self, encoded: Encoded) -> np.ndarray:
        joints = np.empty((len(encoded), len(self.schema.classes)))
        for group, rows, own in self._by_group(encoded):
            # The population's tables are a new group's expected ones, so they give its mean joint with less noise.
            draws = self.population if group == self.column.n_states else self._draws_of(group)
            joints[rows] = mean_log_joint(self.network, draws, own)
        return log_normalize(joints, self.network.class_probabilities)

    def drawn_log_joint(self, encoded: Encoded, run: slice) -> np.ndarray:
        """log p(cells, class | group) under each of a run of the draws: (n_rows, n_draws, n_classes)."""
        joints = np.empty((len(encoded), run.stop - run.start, len(self.schema.classes)))
        for group, rows, own in self._by_group(encoded):
            joints[rows] = self.network.log_joint_under(take_draws(self._draws_of(group), run), own)
        return joints

    def _draws_of(self, group: int) -> Draws:
        return {name: table[:, group] for name, table in self.tables.items()}

    def _by_group(self, encoded: Encoded) -> list[tuple[int, np.ndarray, Encoded]]:
        """Each group that occurs, the positions of its rows, and those rows as the network reads them."""
        groups = feature_cells(self.schema, encoded, self.column.name)
        narrowed = narrow_rows(encoded, self.schema, self.network.schema)
        positions = {group: np.flatnonzero(groups == group) for group in np.unique(groups).tolist()}
        return [(group, rows, narrowed.take(rows)) for group, rows in positions.items()]


@dataclass(frozen=True, eq=False)
class GroupedEnsemble(FittedModel):
    """The model of one `member`, whose draws are `chains` chains, one after the other."""

    member: GroupedMember = field(kw_only=True)
    chains: int = field(kw_only=True)

    @classmethod
    def of(cls, member: GroupedMember, chains: int) -> "GroupedEnsemble":
        return cls(Counts(member.schema), (member,), member=member, chains=chains)

    def check_posterior(self) -> None:
        refuse_posterior()

    @property
    def stored_draws(self) -> "GroupedEnsemble":
        return self

    @property
    def n_draws(self) -> int:
        return len(self.member.tables[self.schema.target])

    def drawn_proba(self, encoded: Encoded, run: slice) -> np.ndarray:
        return normalize(self.member.drawn_log_joint(encoded, run), self.member.network.class_probabilities)
