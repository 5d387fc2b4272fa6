"""A whole network model as one member of another, reading some of its columns."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from bnens._core.data.encoding import Encoded
from bnens._core.data.schema import Schema
from bnens._core.model.ensemble import Ensemble
from bnens._core.model.members import LogJoint
from bnens._core.model.network import Network
from bnens.exceptions import ParameterError

NO_POSTERIOR = "Each member saw its own rows or columns, so they have no joint posterior. Use one of estimators_."


def narrow_schema(schema: Schema, features: Sequence[int]) -> Schema:
    return replace(schema, columns=tuple(schema.columns[i] for i in features))


def narrow_rows(encoded: Encoded, schema: Schema, narrow: Schema) -> Encoded:
    if len(narrow.columns) == len(schema.columns):
        return encoded
    discrete = [schema._slots[column.name] for column in narrow.columns if column.kind != "gaussian"]
    gaussian = [schema._slots[column.name] for column in narrow.columns if column.kind == "gaussian"]
    return Encoded(encoded.codes[discrete], encoded.values[gaussian])


@dataclass(frozen=True, eq=False)
class NestedMember:
    """`schema` is the outer model's, of which the inner one's is a part."""

    inner: Ensemble
    schema: Schema

    @property
    def networks(self) -> tuple[Network, ...]:
        return self.inner.networks

    def proba(self, encoded: Encoded) -> np.ndarray:
        return self.inner.proba(narrow_rows(encoded, self.schema, self.inner.counts.schema))

    def log_proba(self, encoded: Encoded) -> np.ndarray:
        return self.inner.log_proba(narrow_rows(encoded, self.schema, self.inner.counts.schema))

    def pool(self, log_joint: LogJoint, encoded: Encoded, held_out: np.ndarray | float = 0.0) -> np.ndarray:
        raise ParameterError(NO_POSTERIOR)
