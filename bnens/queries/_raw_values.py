"""Encoded cells as values of the user's own types."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from bnens._basics.labels import Label
from bnens._core.data.columns import Column

_SECONDS_IN_A_YEAR = 365 * 86_400.0
_LARGEST_INTEGER = 2.0**63


def as_raw_values(column: Column, encoded: np.ndarray) -> pd.Series:
    """For a column that is not binned, in which an encoded value stands for just one of the user's."""
    return as_levels(column.levels, encoded) if column.n_states else as_numbers_or_dates(column, encoded)


def as_levels(levels: Sequence[Label], codes: np.ndarray) -> pd.Series:
    """A code past the levels is an empty cell, beside which booleans and whole numbers take a nullable type."""
    values = pd.Series(list(levels), dtype=None if levels else object)
    is_empty = codes >= len(levels)
    if is_empty.any() and values.dtype.kind in "biu":
        values = values.convert_dtypes()
    return values.reindex(codes.astype(np.int64)).reset_index(drop=True)


def as_numbers_or_dates(column: Column, numbers: np.ndarray) -> pd.Series:
    """A column of whole numbers has an integer type. Dates are in UTC, and whole seconds if they stay in their bins."""
    if not column.is_date:
        is_empty = np.isnan(numbers)
        are_integers = (numbers == np.floor(numbers)) & (np.abs(numbers) < _LARGEST_INTEGER)
        if column.is_whole and (is_empty | are_integers).all():
            return pd.Series(numbers).astype("Int64" if is_empty.any() else "int64")
        return pd.Series(numbers)
    whole = np.ceil(numbers)
    keeps_bin = np.searchsorted(column.cuts, whole) == np.searchsorted(column.cuts, numbers)
    microseconds = np.round(np.where(keeps_bin, whole, numbers) * 1e6)
    return pd.Series(microseconds.astype("datetime64[us]"))


def numbers_in_bins(column: Column, codes: np.ndarray, fractions: np.ndarray | float) -> np.ndarray:
    """The number below which lies a fraction of each bin's rows; NaN for a code that is no bin.

    Where the column has no centroids, a bin is taken to be uniform.
    """
    edges = _finite_edges(column)
    low, high = (np.append(ends, [np.nan, np.nan])[codes] for ends in (edges[:-1], edges[1:]))
    low = np.where(codes == 0, low, np.nextafter(low, np.inf))  # a cut belongs to the bin below it
    numbers = low + fractions * (high - low)
    first, last = np.ceil(low), np.floor(high)
    whole = np.floor(first + fractions * (last - first + 1))
    if column.centroids:
        learned = _by_centroids(column, edges, codes, fractions)
        numbers, whole = np.where(np.isnan(learned), [numbers, whole], [learned, np.round(learned)])
    numbers = np.clip(numbers, low, high)
    return np.where(first <= last, np.clip(whole, first, last), numbers) if column.is_whole else numbers


def _by_centroids(column: Column, edges: np.ndarray, codes: np.ndarray, fractions: np.ndarray | float) -> np.ndarray:
    """As `numbers_in_bins`, but NaN in a bin that has no centroid.

    A group reaches halfway to its neighbors, or else up to a point mass or the end of its bin. It is uniform on each
    side of its mean, with as many rows on each as keeps that mean.
    """
    means, shares, is_point = np.array(sorted(column.centroids)).T
    bins = np.asarray(np.searchsorted(np.array(column.cuts), means))
    between = np.where(is_point[:-1], means[:-1], np.where(is_point[1:], means[1:], means[:-1] / 2 + means[1:] / 2))
    is_same_bin = bins[:-1] == bins[1:]
    lows, highs = edges[bins], edges[bins + 1]
    lows[1:][is_same_bin] = highs[:-1][is_same_bin] = between[is_same_bin]
    lows, highs = (
        np.where(is_point, means, np.minimum(lows, means)),
        np.where(is_point, means, np.maximum(highs, means)),
    )
    share_below = np.divide(highs - means, highs - lows, out=np.zeros(len(means)), where=highs > lows)

    cumulative = np.append(0, shares.cumsum())
    knots = np.column_stack([cumulative[:-1], cumulative[:-1] + share_below * np.diff(cumulative), cumulative[1:]])
    start, stop = (cumulative[np.searchsorted(bins, codes, side)] for side in ("left", "right"))
    numbers = np.interp(
        start + fractions * (stop - start), knots.ravel(), np.column_stack([lows, means, highs]).ravel()
    )
    return np.where(stop > start, numbers, np.nan)


def _finite_edges(column: Column) -> np.ndarray:
    """The cuts, between an end for each open bin: that of the training numbers if it had any, and else a guess."""
    least, greatest = column.span or (np.nan, np.nan)
    if not column.cuts:
        return np.array([least, greatest])
    lowest, highest = _guessed_ends(column)
    if least <= column.cuts[0]:
        lowest = least
    if greatest > column.cuts[-1]:
        highest = greatest
    return np.array([lowest, *column.cuts, highest])


def _guessed_ends(column: Column) -> tuple[float, float]:
    cuts = np.array(column.cuts)
    if len(cuts) > 1:
        width = float(np.median(np.diff(cuts)))
    elif column.is_date:
        width = _SECONDS_IN_A_YEAR
    else:
        width = abs(cuts[0]) / 2 or 1.0
    lowest = cuts[0] - width
    if cuts[0] >= 0 and not column.is_date:  # most such columns are amounts, which cannot be negative
        lowest = max(lowest, 0.0)
    return lowest, cuts[-1] + width
