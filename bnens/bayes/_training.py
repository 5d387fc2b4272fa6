"""The rows that a user gives: how each network reads them, and whether they are the ones that a model counted."""

import copy
from dataclasses import replace

import numpy as np

from bnens._basics.arguments import ColumnLike, TableLike
from bnens._core.counts.counts import weighting_of
from bnens._core.data.encoding import Batch
from bnens._core.data.schema import Schema
from bnens._core.data.table import Table
from bnens._core.data.weights import evidence
from bnens._core.nodes.model import FittedModel
from bnens._estimators.training import read_labeled
from bnens.exceptions import DataError, ParameterError


def training_batch(fitted: FittedModel, X: TableLike, y: ColumnLike, sample_weight: ColumnLike = None) -> Batch:
    """The rows, encoded and with their weights as evidence, if they give the model's counts."""
    labeled = read_labeled(X, y, sample_weight, classes=fitted.schema.classes)
    weights = evidence(weighting_of(fitted.counts), labeled.labels, labeled.weights)
    batch = Batch(fitted.encode(labeled.table), labeled.labels, weights)
    if not fitted.counted(batch):
        raise DataError(
            f"These rows (weight {batch.weights.sum():g}) do not give the counts of the model's training rows (weight "
            f"{fitted.networks[0].counts.table().sum():g}). Give the table, labels and sample weights that it was "
            "fitted on."
        )
    return batch


class NetworkRows:
    """The same rows as each network of a model reads them, since some networks have bins or levels of their own."""

    def __init__(self, fitted: FittedModel, batch: Batch, table: Table) -> None:
        """`batch` is `table` as the ensemble reads it."""
        self.batch = batch
        self._encoded = {id(fitted.schema): batch.encoded}
        for network in fitted.networks:
            if id(network.schema) not in self._encoded:
                self._encoded[id(network.schema)] = network.schema.encode(table)

    def under(self, schema: Schema) -> Batch:
        """The rows in the codes of one of the networks' schemas."""
        return replace(self.batch, encoded=self._encoded[id(schema)])

    def take(self, rows: np.ndarray) -> "NetworkRows":
        taken = copy.copy(self)
        taken.batch = self.batch.take(rows)
        taken._encoded = {key: encoded.take(rows) for key, encoded in self._encoded.items()}
        return taken


def training_rows(fitted: FittedModel, X: TableLike, y: ColumnLike, sample_weight: ColumnLike) -> NetworkRows:
    """As `training_batch`, for each of the model's networks."""
    batch = training_batch(fitted, X, y, sample_weight)
    table = read_labeled(X, y, sample_weight, classes=fitted.schema.classes).table
    return NetworkRows(fitted, batch, table)


def check_rows_given(X: TableLike, y: ColumnLike, sample_weight: ColumnLike) -> None:
    if (X is None) != (y is None):
        raise ParameterError("Give both X and y, or neither. A row's label may be missing.")
    if X is None and sample_weight is not None:
        raise ParameterError("`sample_weight` weighs the rows of X and y. Give those too, or leave it out.")


def has_unlabeled_rows(schema: Schema, X: TableLike, y: ColumnLike, sample_weight: ColumnLike) -> bool:
    check_rows_given(X, y, sample_weight)
    if X is None:
        return False
    labels = read_labeled(X, y, sample_weight, classes=schema.classes, unlabeled=True).labels
    return bool((labels < 0).any())


def row_positions(batch: Batch, sample_weight: ColumnLike) -> np.ndarray:
    """Each row's place in the user's table, from which those of weight zero were dropped."""
    if sample_weight is None or np.size(sample_weight) <= len(batch):
        return np.arange(len(batch))
    return np.flatnonzero(np.asarray(sample_weight, dtype=float))
