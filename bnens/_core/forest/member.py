"""A member of the forest: one network with cuts of its own and sparse tables."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, cast

import numpy as np

from bnens._core.encoding import Encoded
from bnens._core.forest.binning import coarse_codes
from bnens._core.forest.trie import BackOffScorer
from bnens._core.layout import table_cells
from bnens._core.members import LogJoint
from bnens._core.network import Network
from bnens._core.priors import BackOff
from bnens._core.schema import Schema
from bnens._core.scoring import Parameters, log_normalize, normalize
from bnens._limits import MAX_DENSE_CELLS
from bnens.exceptions import StructureError


class SparseNetwork(Network):
    """It scores from sparse counts, and backs off where another network would sum out."""

    @cached_property
    def _scorer(self) -> Any:
        return BackOffScorer(self.structure, self.counts, cast(BackOff, self.prior.tables), self._classes)

    def _check_dense(self) -> None:
        cells = {name: table_cells(self.schema, self.structure.family(name)) for name in self.structure.features}
        if sum(cells.values()) > MAX_DENSE_CELLS:
            largest = max(cells, key=cells.__getitem__)
            raise StructureError(
                f"Written out in full, this network has {sum(cells.values()):,} cells, past the limit of "
                f"{MAX_DENSE_CELLS:,}. Its largest table is that of {largest!r}, with "
                f"{len(self.structure.parents[largest])} parents. Lower max_parents, and fit again."
            )

    @property
    def _parameters(self) -> Parameters:
        self._check_dense()
        return self._estimate_parameters()  # not kept, or a forest's exports would stay in memory

    def _posteriors(self) -> Any:
        self._check_dense()
        return super()._posteriors()


class Recoder:
    """Turns the codes of the forest's schema into those of a member's."""

    def __init__(self, fine: Schema, coarse: Schema, features: tuple[str, ...]) -> None:
        binned = [name for name in features if fine[name].cuts]
        self._lookups = [
            (fine._slots[name], coarse_codes(fine[name], coarse[name]).astype(np.uint8)) for name in binned
        ]

    def __call__(self, encoded: Encoded) -> Encoded:
        """Only the member's own features are recoded."""
        codes = encoded.codes.copy() if self._lookups else encoded.codes
        for slot, lookup in self._lookups:
            codes[slot] = lookup.take(codes[slot])
        return Encoded(codes, encoded.values)


@dataclass(frozen=True, eq=False)
class ForestMember:
    network: SparseNetwork
    forest_schema: Schema

    @property
    def networks(self) -> tuple[Network, ...]:
        return (self.network,)

    def proba(self, encoded: Encoded) -> np.ndarray:
        return self.network._proba(self._recode(encoded))

    def log_proba(self, encoded: Encoded) -> np.ndarray:
        return log_normalize(self.network._scorer.log_joint(self._recode(encoded)), self.network._classes)

    def pool(self, log_joint: LogJoint, encoded: Encoded, held_out: np.ndarray | float = 0.0) -> np.ndarray:
        return normalize(log_joint(self.network, recode=self._recode), self.network._classes)

    @cached_property
    def _recode(self) -> Recoder:
        return Recoder(self.forest_schema, self.network.schema, self.network.structure.features)
