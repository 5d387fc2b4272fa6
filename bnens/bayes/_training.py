"""The check that the rows which a user gives are the ones that a model counted."""

from dataclasses import replace

from bnens._basics.types import ColumnLike, TableLike
from bnens._core.counts.counting import recount
from bnens._core.counts.counts import Counts, are_close, weighting_of
from bnens._core.data.encoding import Batch
from bnens._core.data.weights import evidence
from bnens._estimators.access import encode_rows
from bnens.exceptions import DataError


def training_batch(counts: Counts, X: TableLike, y: ColumnLike, sample_weight: ColumnLike = None) -> Batch:
    """The rows, encoded and with their weights as evidence, if they give these counts."""
    batch = encode_rows(counts.schema, X, y, sample_weight)
    batch = replace(batch, weights=evidence(weighting_of(counts), batch.labels, batch.weights))
    if not are_close(counts, recount(counts, batch)):
        raise DataError(
            f"These rows (weight {batch.weights.sum():g}) do not give the counts of the model's training rows "
            f"(weight {counts.table().sum():g}). Give the table, labels and sample weights that it was fitted on."
        )
    return batch
