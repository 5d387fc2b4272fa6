"""The check that the rows which a user gives are the ones that a model counted."""

from bnens._basics.types import ColumnLike, TableLike
from bnens._core.counts.counts import weighting_of
from bnens._core.data.encoding import Batch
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
