"""Encoded rows as one matrix of numbers, for the models that are not networks."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bnens._basics.limits import MAX_CELLS
from bnens._core.counts.moments import measure
from bnens._core.data.encoding import Batch, Encoded
from bnens._core.data.schema import Schema, slot_of
from bnens.exceptions import DataError


@dataclass(frozen=True, eq=False)
class NumericView:
    """A number is one column, and a category an indicator for each level. `center` and `scale` are the numbers'."""

    schema: Schema
    center: np.ndarray
    scale: np.ndarray

    @classmethod
    def learn(cls, schema: Schema, batch: Batch) -> "NumericView":
        pooled = np.zeros_like(batch.labels)
        moments = [measure(values[None], pooled, batch.weights, 1) for values in batch.encoded.values]
        center = np.array([part.mean[0, 0] for part in moments])
        variance = np.array([part.scatter[0, 0, 0] / (part.weight[0] or 1) for part in moments])
        return cls(schema, center, np.sqrt(np.where(variance > 0, variance, 1.0)))

    def positions(self, features: Sequence[int]) -> np.ndarray:
        """The matrix's columns that come from these features."""
        owners = np.repeat(np.arange(len(self.schema.columns)), self.widths)
        return np.flatnonzero(np.isin(owners, features))

    @property
    def widths(self) -> list[int]:
        return [column.n_states or 1 for column in self.schema.columns]

    def matrix(self, encoded: Encoded, *, standardize: bool = False, keep_missing: bool = False) -> np.ndarray:
        """(n_rows, total width). A missing number becomes its column's mean, unless `keep_missing`."""
        if len(encoded) * sum(self.widths) > 5 * MAX_CELLS:
            widest = self.schema.columns[int(np.argmax(self.widths))]
            raise DataError(
                f"As numbers, {len(encoded):,} rows would take {sum(self.widths):,} columns, most of all "
                f"for {widest.name!r}. Drop identifier columns, or use a network model."
            )
        parts = []
        for column in self.schema.columns:
            slot = slot_of(self.schema, column.name)
            if column.is_discrete:
                parts.append(encoded.codes[slot, :, None] == np.arange(column.n_states))
                continue
            values = encoded.values[slot]
            values = values if keep_missing else np.where(np.isnan(values), self.center[slot], values)
            parts.append((values - self.center[slot]) / self.scale[slot] if standardize else values)
        return np.column_stack(parts).astype(np.float64, copy=False)
