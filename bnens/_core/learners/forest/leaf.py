"""One network of the forest, as a leaf of a model's tree. It has cuts of its own, and sparse tables.

Its log joint is log P(y) + the sum over features of log P(x | y, parents). Where another network would sum an
unobserved parent out, it *backs off*: it uses the table of the parents that are listed before that one.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import cast

import numpy as np

from bnens._basics.limits import MAX_DENSE_CELLS
from bnens._core.counts.flat_tables import padded_shape, table_cells
from bnens._core.data.encoding import Batch, Encoded
from bnens._core.data.schema import Schema, feature_cells, slot_of, unknown_rows
from bnens._core.families.categorical.posterior import BackOffPosterior
from bnens._core.families.categorical.priors import BackOff
from bnens._core.families.draws import SharedDraw
from bnens._core.families.family import Posterior
from bnens._core.families.parameters import Parameters
from bnens._core.graphs.structure import Structure
from bnens._core.learners.forest.draws import independent_log_joint, shared_log_joint
from bnens._core.learners.forest.trie import (
    BackOffNetwork,
    BackOffScorer,
    TrieStack,
    has_few_classes,
    probabilities_without_each,
)
from bnens._core.networks.kinds import CountedNetwork
from bnens._core.networks.network import LogTables
from bnens._core.networks.scores import Scores, WithoutEach
from bnens._core.nodes.leaves import NetworkLeaf
from bnens._core.nodes.node import Node, Stack
from bnens.exceptions import StructureError


class SparseNetwork(CountedNetwork):
    """A counted network whose tables are written out in full only on request, as they can be huge."""

    @property
    def back_off(self) -> BackOffNetwork:
        return BackOffNetwork(self.structure, self.counts, cast(BackOff, self.prior.tables), self.class_probabilities)

    @cached_property
    def scorer(self) -> BackOffScorer:
        return BackOffScorer(*self.back_off)

    @property
    def parameters(self) -> Parameters:
        self._check_dense()
        return self.estimate_parameters()  # not kept, or a forest's exports would stay in memory

    def log_tables(self) -> LogTables:
        linked = [name for name in self.structure.features if name not in self.structure.classless]
        scopes = [self.structure.family(name) for name in linked]
        intercept = np.log(self.class_probabilities)
        return LogTables(self.schema, intercept, scopes, lambda position: self._backed_off_logs(linked[position]))

    def _backed_off_logs(self, name: str) -> np.ndarray:
        """What one feature adds to the log joint: (n_classes, n_states + 1, ...), with unobserved values last."""
        family = self.structure.family(name)
        shape = padded_shape(self.schema, family)
        # Score one made-up row for each joint state of the family, under a network that has only this factor.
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
        """The log joint of each training row under the tables counted without it."""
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
            return independent_log_joint(self, encoded, size, random)
        return shared_log_joint(self, encoded, shared)

    def cells_of_a_draw(self) -> int:
        return 0  # only the entries that the rows look up are drawn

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
class SparseLeaf(NetworkLeaf):
    """A network of the forest. A `Recoded` around it turns the forest's fine bins into its own."""

    network: SparseNetwork

    def stack(self, nodes: Sequence[Node], schema: Schema) -> Stack | None:
        networks = [node.network for node in nodes if type(node) is SparseLeaf]
        if len(networks) < len(nodes) or not has_few_classes(schema):
            return None
        return TrieStack([network.back_off for network in networks], schema)

    def without_each(self, encoded: Encoded) -> WithoutEach:
        """Fused kernel: one walk down each trie gives the probabilities with every feature hidden."""
        plain, tables = super().without_each, self.network.scorer.dense_tables()
        if tables is None:
            return plain(encoded)
        slots = [slot_of(self.schema, name) for name in self.used_features]
        answers, unsafe = probabilities_without_each(encoded.codes, tables, slots, self.network.class_probabilities)
        if len(unsafe):  # their products may have underflowed, so they are done again in logs
            answers[:, unsafe] = plain(encoded.take(unsafe)).scores.probabilities
        return WithoutEach(self.used_features, Scores.of_probabilities(answers, lambda: plain(encoded).scores.logs))

    def joint(self) -> None:
        """It backs off where a joint distribution would sum out."""
