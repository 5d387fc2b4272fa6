"""Encoded cells as values of the user's own types."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from bnens._basics.labels import Label
from bnens._core.data.columns import Column

_SECONDS_IN_A_YEAR = 365 * 86_400.0


def as_levels(levels: Sequence[Label], codes: np.ndarray) -> pd.Series:
    """A code past the levels is an empty cell, beside which booleans and whole numbers take a nullable type."""
    values = pd.Series(list(levels), dtype=None if levels else object)
    is_empty = codes >= len(levels)
    if is_empty.any() and values.dtype.kind in "biu":
        values = values.convert_dtypes()
    return values.reindex(codes.astype(np.int64)).reset_index(drop=True)


def as_numbers_or_dates(column: Column, numbers: np.ndarray) -> pd.Series:
    """Dates are in UTC and have no time zone. They are whole seconds wherever that keeps them in their bins."""
    if not column.is_date:
        return pd.Series(numbers)
    whole = np.ceil(numbers)
    keeps_bin = np.searchsorted(column.cuts, whole) == np.searchsorted(column.cuts, numbers)
    microseconds = np.round(np.where(keeps_bin, whole, numbers) * 1e6)
    return pd.Series(microseconds.astype("datetime64[us]"))


def numbers_in_bins(column: Column, codes: np.ndarray, shares: np.ndarray | float) -> np.ndarray:
    """The number that lies a share of the way through each bin; NaN for a code that is no bin."""
    edges = np.append(_finite_edges(column), [np.nan, np.nan])
    low, high = edges[codes], edges[1:][codes]
    return np.clip(low + shares * (high - low), np.nextafter(low, np.inf), high)


def _finite_edges(column: Column) -> np.ndarray:
    """The cuts, between an end for each open bin. A model keeps nothing else of a column's range."""
    cuts = np.array(column.cuts)
    if not len(cuts):
        return np.zeros(2)
    if len(cuts) > 1:
        width = float(np.median(np.diff(cuts)))
    elif column.is_date:
        width = _SECONDS_IN_A_YEAR
    else:
        width = abs(cuts[0]) / 2 or 1.0
    lowest = cuts[0] - width
    if cuts[0] >= 0 and not column.is_date:  # most such columns are amounts, which cannot be negative
        lowest = max(lowest, 0.0)
    return np.array([lowest, *cuts, cuts[-1] + width])
