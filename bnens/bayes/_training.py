"""The check that the rows which a user gives are the ones that a model counted."""

from dataclasses import replace

from bnens._basics.types import ColumnLike, TableLike
from bnens._core.counts.counts import weighting_of
from bnens._core.data.encoding import Batch, Encoded
from bnens._core.data.schema import Schema
from bnens._core.data.table import Table
from bnens._core.data.weights import evidence
from bnens._core.model.ensemble import Ensemble
from bnens._estimators.training import read_labeled
from bnens.exceptions import DataError


def training_batch(ensemble: Ensemble, X: TableLike, y: ColumnLike, sample_weight: ColumnLike = None) -> Batch:
    """The rows, encoded and with their weights as evidence, if they give the model's counts."""
    labeled = read_labeled(X, y, sample_weight, classes=ensemble.schema.classes)
    weights = evidence(weighting_of(ensemble.counts), labeled.labels, labeled.weights)
    batch = Batch(ensemble.encode(labeled.table), labeled.labels, weights)
    if not ensemble.counted(batch):
        raise DataError(
            f"These rows (weight {batch.weights.sum():g}) do not give the counts of the model's training rows (weight "
            f"{ensemble.networks[0].counts.table().sum():g}). Give the table, labels and sample weights that it was "
            "fitted on."
        )
    return batch


class NetworkRows:
    """The same rows as each network of a model reads them, since some networks have bins or levels of their own."""

    def __init__(self, schema: Schema, batch: Batch, table: Table) -> None:
        """`batch` is `table` as `schema` reads it."""
        self.batch, self._table = batch, table
        self._encoded: dict[int, tuple[Schema, Encoded]] = {id(schema): (schema, batch.encoded)}

    def under(self, schema: Schema) -> Batch:
        if id(schema) not in self._encoded:
            self._encoded[id(schema)] = (schema, schema.encode(self._table))
        return replace(self.batch, encoded=self._encoded[id(schema)][1])


def training_rows(ensemble: Ensemble, X: TableLike, y: ColumnLike, sample_weight: ColumnLike) -> NetworkRows:
    """As `training_batch`, for each of the model's networks."""
    batch = training_batch(ensemble, X, y, sample_weight)
    table = read_labeled(X, y, sample_weight, classes=ensemble.schema.classes).table
    return NetworkRows(ensemble.schema, batch, table)
