"""Judging the identifiers, copies and weights of a streamed table from a sample of its rows."""

from collections.abc import Collection, Mapping, Sized

import numpy as np
import pandas as pd

from bnens._core.data.identifiers import text_reason, without_identifiers
from bnens._core.data.targets import LabeledTable
from bnens._core.data.weights import Weighting, WeightSummary


def prepare_sample(
    sample: LabeledTable, keep: Collection[str], weight_kind: str, levels: Mapping[str, Sized]
) -> tuple[LabeledTable, dict[str, str]]:
    """As `without_identifiers`. `levels` are those of all the rows.

    A key that the whole table has many times may be new in nearly every row of a sample, and is no identifier.
    """
    emptied, reasons = without_identifiers(sample, keep, weight_kind)
    if sample.coverage is None or (sample.coverage == 1).all() or not reasons.keys() & levels.keys():
        return emptied, reasons
    observations = 1 / (sample.coverage * _merging_factors(sample.screened(weight_kind))[:-1])[sample.labels]
    n_filled = {
        name: observations[np.asarray(pd.notna(values))].sum()
        for name, values in zip(sample.table.names, sample.table.columns, strict=True)
        if name in reasons and name in levels
    }
    keys = [name for name in n_filled if not text_reason(n_filled[name], len(levels[name]))]
    return without_identifiers(sample, [*keep, *keys], weight_kind) if keys else (emptied, reasons)


def whole_weighting(sample: LabeledTable, summary: WeightSummary, weight_kind: str) -> Weighting | None:
    """What the weights of all the rows mean. `summary` is theirs, and `sample` is screened but not merged.

    Counts are sums, so dividing each copy's weight by its class's unit gives the counts of the merged rows.
    """
    if sample.copies is not None and sample.copies.are_many:
        if sample.coverage is not None and (sample.coverage < 1).any():
            return Weighting("importance", summary.merged(_merging_factors(sample)))
        return sample.merged(weight_kind).weighting(weight_kind)
    if (summary.least[:-1] == 1).all() and (summary.heaviest[:-1, 0] == 1).all():
        return None
    return Weighting("importance" if weight_kind == "auto" and sample.are_importances else weight_kind, summary)


def _merging_factors(sample: LabeledTable) -> np.ndarray:
    """(n_classes + 1,): by how much merging all the copies would multiply each class's sum of squared weights."""
    factors = np.ones(len(sample.classes) + 1)
    if sample.copies is not None and sample.coverage is not None:
        ids, weights, size = sample.copies.ids, sample.weights, len(sample.classes)
        # A sample holds the proportion `coverage` of the other copies of each of its rows.
        with_others = np.bincount(sample.labels, weights * (np.bincount(ids, weights)[ids] - weights), size)
        factors[:-1] += with_others / sample.coverage / np.bincount(sample.labels, weights**2, size)
    return factors
