"""Checks that a model's counts are what a closed-form posterior needs, and that given rows are their source."""

from dataclasses import replace
from typing import Any

import numpy as np

from bnens._core.counts.counting import Tally
from bnens._core.counts.counts import Counts, stored_keys
from bnens._core.data.encoding import Batch
from bnens._core.data.weights import evidence
from bnens._core.model.nested import NO_POSTERIOR
from bnens._estimators.access import encode_rows
from bnens.exceptions import DataError, ParameterError


def check_conjugate(counts: Counts) -> None:
    if counts._origin == "members":
        raise ParameterError(NO_POSTERIOR)
    if counts._origin == "given":
        raise ParameterError("This network's tables were given, not learned, so it has no posterior. Fit it first.")
    if counts._origin == "expected":
        raise ParameterError(
            "This model learned from unlabeled rows, so its posterior has no closed form. "
            'Use bayes.sample_posterior(model, X, y, method="nuts") with its training rows.'
        )


def recount(counts: Counts, batch: Batch) -> Counts:
    """The same tables, counted on other rows."""
    return replace(Tally(counts.schema, stored_keys(counts))([batch]), _weighting=counts._weighting)


def training_batch(counts: Counts, X: Any, y: Any, sample_weight: Any = None) -> Batch:
    """The rows, encoded, if they are the ones that were counted."""
    batch = encode_rows(counts.schema, X, y, sample_weight)
    batch = replace(batch, weights=evidence(counts._weighting, batch.labels, batch.weights))
    again = recount(counts, batch)
    pairs = [(np.asarray(table), again._tables[key]) for key, table in counts._tables.items()]
    for key, moments in counts._moments.items():
        pairs += [(moments.mean, again._moments[key].mean), (moments.scatter, again._moments[key].scatter)]
    if not all(np.allclose(kept, found, rtol=0, atol=1e-7 * np.abs(kept).max()) for kept, found in pairs):
        raise DataError(
            f"These rows (weight {batch.weights.sum():g}) do not give the counts of the model's training rows "
            f"(weight {counts.table().sum():g}). Give the table, labels and sample weights that it was fitted on."
        )
    return batch
