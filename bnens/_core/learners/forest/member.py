"""A member of the forest: one network with cuts of its own and sparse tables."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import cast

import numpy as np

from bnens._basics.limits import MAX_DENSE_CELLS
from bnens._core.counts.counts import weighting_of, with_weighting
from bnens._core.counts.layout import padded_shape, table_cells
from bnens._core.data.cells import Coarsener, feature_cells, unknown_rows
from bnens._core.data.encoding import Batch, Encoded
from bnens._core.data.schema import Schema, slot_of
from bnens._core.families.dirichlet import BackOffPosterior
from bnens._core.families.draws import SharedDraw
from bnens._core.families.posteriors import Parameters, Posterior
from bnens._core.families.priors import BackOff
from bnens._core.learners.forest.draws import shared_log_joint, sparse_log_joint
from bnens._core.learners.forest.hiding import probabilities_without_each
from bnens._core.learners.forest.state import read_sparse_counts, write_sparse_counts
from bnens._core.learners.forest.trie import BackOffScorer
from bnens._core.networks.counted import CountedNetwork
from bnens._core.networks.hiding import WithoutEach
from bnens._core.networks.log_tables import LogTables
from bnens._core.networks.network import FittedNetwork
from bnens._core.networks.scoring import normalize
from bnens._core.networks.structure import Structure
from bnens._core.nodes.joints import Joints
from bnens._core.nodes.members import Member
from bnens._core.nodes.state import ArrayStore, Loading, State, read_structure, require, write_structure
from bnens.exceptions import StructureError


class SparseNetwork(CountedNetwork):
    """It scores from sparse counts, and backs off where another network would sum out.

    Its tables are written out in full one at a time, or all together only on request.
    """

    @cached_property
    def scorer(self) -> BackOffScorer:
        return BackOffScorer(self.structure, self.counts, cast(BackOff, self.prior.tables), self.class_probabilities)

    @property
    def parameters(self) -> Parameters:
        self._check_dense()
        return self.estimate_parameters()  # not kept, or a forest's exports would stay in memory

    def proba_without_each(self, encoded: Encoded) -> WithoutEach:
        features, tables = self.structure.features, self.scorer.dense_tables()
        if tables is None:
            return super().proba_without_each(encoded)
        slots = [slot_of(self.schema, name) for name in features]
        answers, unsafe = probabilities_without_each(encoded.codes, tables, slots, self.class_probabilities)
        if len(unsafe):
            _, answers[-1, unsafe], answers[:-1, unsafe] = super().proba_without_each(encoded.take(unsafe))
        return WithoutEach(features, answers[-1], answers[:-1])

    def log_tables(self) -> LogTables:
        linked = [name for name in self.structure.features if name not in self.structure.classless]
        scopes = [self.structure.family(name) for name in linked]
        intercept = np.log(self.class_probabilities)
        return LogTables(self.schema, intercept, scopes, lambda position: self._backed_off_logs(linked[position]))

    def _backed_off_logs(self, name: str) -> np.ndarray:
        """What one feature adds to the score in each cell of its family: (n_classes, n_states + 1, ...)."""
        family = self.structure.family(name)
        shape = padded_shape(self.schema, family)
        cells = np.indices(shape).reshape(len(family), -1)
        rows = unknown_rows(self.schema, cells.shape[1])
        for feature, states in zip(family, cells, strict=True):
            feature_cells(self.schema, rows, feature)[:] = states
        parents = self.structure.parents[name]
        alone = Structure({name: parents}, classless=parents)
        scorer = BackOffScorer(alone, self.counts, cast(BackOff, self.prior.tables), np.ones(len(self.schema.classes)))
        return scorer.log_joint(rows).T.reshape(-1, *shape)

    def posteriors(self) -> dict[str, Posterior]:
        self._check_dense()
        return super().posteriors()

    def held_out_log_joint(self, held: Batch, *, sum_out: bool = True) -> np.ndarray:
        scores = self.log_joint(held.encoded)
        self.class_posterior().add_held_out_change(self.estimate, held, scores)
        for name in self.structure.features:
            posterior = replace(cast(BackOffPosterior, self.posterior(name)), skips_new_values=True)
            posterior.add_held_out_change(self.estimate, held, scores)
        return scores

    def drawn_log_joint(
        self,
        encoded: Encoded,
        size: int,
        random: np.random.Generator,
        shared: SharedDraw | None,
        *,
        sum_out: bool = True,
    ) -> np.ndarray:
        if shared is None:
            return sparse_log_joint(self, encoded, size, random)
        return shared_log_joint(self, encoded, shared)

    def cells_of_a_draw(self) -> int:
        return 0  # only the cells that the rows read are drawn

    def _check_dense(self) -> None:
        cells = {name: table_cells(self.schema, self.structure.family(name)) for name in self.structure.features}
        if sum(cells.values()) > MAX_DENSE_CELLS:
            largest = max(cells, key=cells.__getitem__)
            raise StructureError(
                f"Written out in full, this network has {sum(cells.values()):,} cells, past the limit of "
                f"{MAX_DENSE_CELLS:,}. Its largest table is that of {largest!r}, with "
                f"{len(self.structure.parents[largest])} parents. Lower max_parents, and fit again."
            )


@dataclass(frozen=True, eq=False)
class ForestMember(Member):
    saved_as = "sparse"

    network: SparseNetwork
    forest_schema: Schema

    @property
    def networks(self) -> tuple[FittedNetwork, ...]:
        return (self.network,)

    def proba(self, encoded: Encoded) -> np.ndarray:
        return self.network.proba(self._recode(encoded))

    def log_proba(self, encoded: Encoded) -> np.ndarray:
        return self.network.log_proba(self._recode(encoded))

    def proba_without_each(self, schema: Schema, encoded: Encoded) -> WithoutEach:
        return self.network.proba_without_each(self._recode(encoded))

    def scores_without_each(self, schema: Schema, encoded: Encoded) -> WithoutEach:
        return self.network.scores_without_each(self._recode(encoded))

    def pool(self, joints: Joints) -> np.ndarray:
        return normalize(joints.recoded(self._recode).of(self.network), self.network.class_probabilities)

    def log_tables(self) -> LogTables:
        return self.network.log_tables()

    def to_state(self, arrays: ArrayStore) -> State:
        structure = write_structure(self.network.structure, self.forest_schema)
        return {"structure": structure, **write_sparse_counts(self.network.counts, self.forest_schema, arrays)}

    @classmethod
    def from_state(cls, state: State, loading: Loading) -> "ForestMember":
        saved, schema = loading.saved, loading.schema
        require(
            isinstance(saved.prior.tables, BackOff) and saved.estimate == "mean", "its forest has no back-off prior"
        )
        counts = with_weighting(read_sparse_counts(state, schema, loading.arrays), weighting_of(saved.counts))
        return cls(SparseNetwork(read_structure(state["structure"], schema), counts, saved.prior).checked(), schema)

    @cached_property
    def _recode(self) -> Coarsener:
        return Coarsener(self.forest_schema, self.network.schema, self.network.structure.features)
