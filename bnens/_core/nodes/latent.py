"""A network with latent variables, as a classifier of tables that lack them.

In the network's own schema a latent variable is a categorical feature, after the others. The model's schema leaves
those out, so every tool that reads a user's table sees only its columns.
"""

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from bnens._core.counts.counts import Counts, merge, only, weighting_of, with_weighting
from bnens._core.data.encoding import Batch, Encoded, code_type
from bnens._core.data.schema import Schema, latent_names
from bnens._core.networks.scores import Scores, WithoutEach
from bnens._core.nodes.leaves import NetworkLeaf
from bnens._core.nodes.model import FittedModel
from bnens._core.nodes.node import require
from bnens._core.nodes.scoring import Scoring


@dataclass(frozen=True, eq=False)
class LatentLeaf(NetworkLeaf):
    """One network, with its latent variables summed out."""

    @cached_property
    def schema(self) -> Schema:  # type: ignore[override]
        inner = self.network.schema
        return replace(inner, columns=tuple(column for column in inner.columns if not column.is_latent))

    def as_model(self) -> FittedModel:
        """The model's own counts are those of the class and of each feature alone."""
        inner, counts = self.network.counts, Counts(self.schema)
        for scope in (), *((name,) for name in self.used_features):
            counts = merge(counts, only(inner, scope))
        return FittedModel(self, with_weighting(counts, weighting_of(inner)))

    def scores(self, scoring: Scoring) -> Scores:
        return super().scores(scoring.recoded(partial(with_latent_codes, self.network.schema)))

    def without_each(self, encoded: Encoded) -> WithoutEach:
        network = self.network
        logs = network.log_joint_without_each(with_latent_codes(network.schema, encoded))
        kept = [*map(network.structure.features.index, self.used_features), -1]
        return WithoutEach(self.used_features, Scores.of_logs(logs[kept], network.class_probabilities))

    @cached_property
    def used_features(self) -> tuple[str, ...]:
        return tuple(name for name in self.network.structure.features if not self.network.schema[name].is_latent)

    def log_tables(self) -> None:
        """Every row needs a sum, which no lookup gives."""

    def counted(self, batch: Batch) -> bool:
        rows = replace(batch, encoded=with_latent_codes(self.network.schema, batch.encoded))
        return FittedModel.single(self.network).counted(rows)

    def check_fields(self) -> None:
        n_columns = len(self.schema.columns)
        require(
            n_columns > 0 and self.network.schema.columns[:n_columns] == self.schema.columns,
            "a latent variable is misplaced",
        )


def with_latent_codes(schema: Schema, encoded: Encoded) -> Encoded:
    """Rows that were encoded without the latent variables of `schema`, as rows that lack them."""
    if sum(column.is_discrete for column in schema.columns) == len(encoded.codes):
        return encoded
    unobserved = np.array([schema[name].n_states for name in latent_names(schema)], code_type(schema.columns))
    return Encoded(
        np.vstack([encoded.codes, unobserved[:, None].repeat(len(encoded), axis=1)]), encoded.values, encoded.bags
    )
