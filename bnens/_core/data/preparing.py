"""What every fit does to its table first, so that no learner needs to know of identifiers or copies."""

import warnings
from collections.abc import Collection, Mapping
from dataclasses import replace

from bnens._core.data.distinct import DistinctRows
from bnens._core.data.identifiers import describe_reasons, without_identifiers
from bnens._core.data.targets import LabeledTable
from bnens.exceptions import IdentifierWarning, WeightWarning

# Whole weights with a larger mean would do real harm if they were importances.
_HARMLESS_MEAN = 3.0
_FEW_ROWS = 100


def prepare(labeled: LabeledTable, keep: Collection[str] = (), weight_kind: str = "auto") -> LabeledTable:
    """The table with its identifiers emptied, but for those in `keep`, and its copies merged."""
    labeled, reasons = without_identifiers(labeled, keep, weight_kind)
    warn_of_identifiers(reasons)
    _warn_of_ambiguous_weights(labeled, weight_kind)
    return replace(labeled.merged(weight_kind), is_prepared=True)


def warn_of_identifiers(reasons: Mapping[str, str]) -> None:
    if reasons:
        warnings.warn(
            f"Set aside {', and '.join(words for _, words in describe_reasons(reasons))}. A model could only memorize "
            "such a column. To use one, name it in `categorical_features`, or for numbers in a dict for `numeric`.",
            IdentifierWarning,
            stacklevel=5,
        )


def _warn_of_ambiguous_weights(labeled: LabeledTable, weight_kind: str) -> None:
    """A few rows that list a combination twice may be a survey, or a table of counts that lost a column."""
    if weight_kind != "auto" or labeled.table.n_rows >= _FEW_ROWS or labeled.weights.mean() <= _HARMLESS_MEAN:
        return
    weighting = labeled.weighting(weight_kind)
    if weighting is None or not weighting.are_frequencies:
        return
    if 2 * len(DistinctRows.of(labeled.table, labeled.labels + 1).labels) < labeled.table.n_rows:
        warnings.warn(
            f"The weights were read as frequencies, so {labeled.table.n_rows} rows stand for "
            f"{labeled.weights.sum():,.0f} observations. But most rows equal another, as in a survey. Say which with "
            '`weight_kind="frequency"` or `weight_kind="importance"`.',
            WeightWarning,
            stacklevel=5,
        )
