"""What a posterior is conditioned on: a model's counts, and the rows that the user gives with it.

One network is treated as an ensemble of one. It differs in having a joint distribution p(x, y), so it can score any
rows, labeled or not. Several networks have only p(y | x), and take only the labeled rows that they counted.
"""

from dataclasses import dataclass, replace

import numpy as np

from bnens._basics.arguments import ColumnLike, TableLike
from bnens._core.counts.counts import origin_of, weighting_of
from bnens._core.data.encoding import Batch
from bnens._core.data.table import Table
from bnens._core.data.weights import evidence
from bnens._core.families.registry import recount
from bnens._core.networks.network import FittedNetwork
from bnens._core.nodes.model import FittedModel
from bnens._estimators.access import Model, fitted_network_model, without_rule
from bnens._estimators.training import read_labeled
from bnens.exceptions import DataError, ParameterError


@dataclass(frozen=True)
class GivenRows:
    """A user's `table`, and the `batch` that a model makes of it, with weights as evidence and -1 for no label.

    Both lack the rows of weight zero. `positions` (n_rows,) has the place of each row among all that the user gave.
    """

    table: Table
    batch: Batch
    positions: np.ndarray

    def labeled(self) -> "GivenRows":
        rows = np.flatnonzero(self.batch.labels >= 0)
        return GivenRows(self.table.take(rows), self.batch.take(rows), self.positions[rows])

    def for_each_network(self, fitted: FittedModel) -> list[Batch]:
        """The batch in the codes of each of `fitted.networks`, some of which have bins or levels of their own."""
        batches = {} if fitted.reads_raw_cells else {id(fitted.schema): self.batch}
        for schema in (network.schema for network in fitted.networks):
            if id(schema) not in batches:
                batches[id(schema)] = replace(self.batch, encoded=schema.encode(self.table))
        return [batches[id(network.schema)] for network in fitted.networks]


@dataclass(frozen=True)
class Observations:
    """A model whose posterior is wanted, with the rows that were given.

    Attributes
    ----------
    fitted : the model, with the counts of labeled rows only
    start : the model as it was fitted, which EM may have moved. Chains begin at its estimates
    rows : None if none were given
    unlabeled : those of the rows that have no label, weighted as they are to count; None if there are none
    """

    fitted: FittedModel
    start: FittedModel
    rows: GivenRows | None
    unlabeled: Batch | None

    @property
    def network(self) -> FittedNetwork | None:
        """The only network, which is the model's joint distribution. None if there are several."""
        return self.fitted.networks[0] if len(self.fitted.networks) == 1 else None


def as_ensemble(model: Model) -> FittedModel:
    """The model's tree. If that has one network, it is the network alone, whatever wrappers stood around it."""
    fitted = fitted_network_model(model)
    return FittedModel.single(fitted.networks[0]) if len(fitted.networks) == 1 else fitted


def observe(
    model: Model, X: TableLike, y: ColumnLike, sample_weight: ColumnLike, hierarchical: bool, *, checks: bool = True
) -> Observations:
    """Read the arguments that `sample_posterior` and `to_pymc` share. With `checks`, refuse what has no posterior."""
    fitted = start = as_ensemble(model)
    rows = _read_rows(fitted, X, y, sample_weight)
    unlabeled = None
    if rows is not None and (rows.batch.labels < 0).any():
        unlabeled = rows.batch.take(np.flatnonzero(rows.batch.labels < 0))
        weight = getattr(without_rule(model), "unlabeled_weight", 1.0)
        unlabeled = replace(unlabeled, weights=unlabeled.weights * weight)
        if len(fitted.networks) == 1 and origin_of(fitted.counts) == "expected":
            # EM's counts include the unlabeled rows, which would now enter twice.
            labeled = rows.batch.take(np.flatnonzero(rows.batch.labels >= 0))
            fitted = fitted.recounted(recount(fitted.counts, labeled))
    if checks:
        fitted.check_posterior()
    if len(fitted.networks) > 1:
        _refuse_for_ensemble(hierarchical, unlabeled is not None)
    return Observations(fitted, start, rows, unlabeled)


def _read_rows(fitted: FittedModel, X: TableLike, y: ColumnLike, sample_weight: ColumnLike) -> GivenRows | None:
    if (X is None) != (y is None):
        raise ParameterError("Give both X and y, or neither. A row's label may be missing.")
    if X is None:
        if sample_weight is not None:
            raise ParameterError("`sample_weight` weighs the rows of X and y. Give those too, or leave it out.")
        return None
    # One network may be given other rows than it counted. Without weights, each of those counts once.
    return _given_rows(fitted, X, y, sample_weight, as_evidence=sample_weight is not None or len(fitted.networks) > 1)


def training_rows(fitted: FittedModel, X: TableLike, y: ColumnLike, sample_weight: ColumnLike) -> GivenRows:
    """Those that have a label."""
    return _given_rows(fitted, X, y, sample_weight, as_evidence=True).labeled()


def _given_rows(
    fitted: FittedModel, X: TableLike, y: ColumnLike, sample_weight: ColumnLike, *, as_evidence: bool
) -> GivenRows:
    data = read_labeled(X, y, sample_weight, classes=fitted.schema.classes, unlabeled=True)
    weights, positions = data.weights, np.arange(len(data))
    if as_evidence:
        weights = evidence(weighting_of(fitted.counts), data.labels, weights)
    if sample_weight is not None and np.size(sample_weight) > len(data):
        positions = np.flatnonzero(np.asarray(sample_weight, dtype=float))
    return GivenRows(data.table, Batch(fitted.encode(data.table), data.labels, weights), positions)


def _refuse_for_ensemble(hierarchical: bool, has_unlabeled: bool) -> None:
    if hierarchical:
        raise ParameterError(
            "`hierarchical=True` is for one network: an ensemble would count each row once for every network, and be "
            "far too sure of the concentration. Give one `network` of its networks_."
        )
    if has_unlabeled:
        raise DataError(
            "Some rows have no label. Only one network can learn from those, as an ensemble has no p(x). Leave them "
            "out, or give one `network` of its networks_."
        )


def training_batch(fitted: FittedModel, X: TableLike, y: ColumnLike, sample_weight: ColumnLike = None) -> Batch:
    """The rows, encoded and with their weights as evidence, if they give the model's counts."""
    labeled = read_labeled(X, y, sample_weight, classes=fitted.schema.classes)
    weights = evidence(weighting_of(fitted.counts), labeled.labels, labeled.weights)
    batch = Batch(fitted.encode(labeled.table), labeled.labels, weights)
    check_counted(fitted, batch)
    return batch


def check_counted(fitted: FittedModel, batch: Batch) -> None:
    if not fitted.counted(batch):
        raise DataError(
            f"These rows (weight {batch.weights.sum():g}) do not give the counts of the model's training rows (weight "
            f"{fitted.networks[0].counts.table().sum():g}). Give the table, labels and sample weights that it was "
            "fitted on."
        )
