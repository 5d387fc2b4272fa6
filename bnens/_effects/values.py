"""The values of a feature at which its effect is measured, and how common each one is."""

from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import pandas as pd

from bnens._core.data.columns import Column, as_numbers, encode_discrete
from bnens.explanation._words import cell_text, number_text

# A grid leaves out this share of the rows at each end, so that one outlier does not set its range.
_TAIL = 0.01


@dataclass(frozen=True)
class Values:
    """Some values of one feature. A missing cell, if there is one, comes last.

    Attributes
    ----------
    form : whether they are the "levels" of a category, "ranges" of a number, or points on a "grid"
    labels : each one in words
    given : for each, the cell that the rows are given
    rows : for each, the weight of the rows that have it
    cuts : of ranges, the upper bound of each but the last
    n_left_out : the number of rarer levels that are not among them
    """

    column: Column
    form: Literal["levels", "ranges", "grid"]
    labels: list[str]
    given: list[Any]
    rows: np.ndarray
    cuts: tuple[float, ...] = ()
    n_left_out: int = 0
    has_missing: bool = False


def find_values(column: Column, cells: Any, weights: np.ndarray, most: int, *, trust_cuts: bool) -> Values:
    """At most `most` values, and the missing one. Without `trust_cuts` the model may tell apart numbers of one bin."""
    is_missing = np.asarray(pd.isna(cells))
    known, known_weights = cells[~is_missing], weights[~is_missing]
    if column.kind == "categorical":
        values = _levels(column, known, known_weights, most)
    elif column.is_discrete and trust_cuts:
        values = _ranges(column, as_numbers(column.name, known), known_weights, most)
    else:
        values = _grid(column, as_numbers(column.name, known), known_weights, most)
    if not is_missing.any():
        return values
    label = "(missing)"
    while label in values.labels:
        label = f"({label})"
    rows = np.append(values.rows, weights[is_missing].sum())
    return replace(values, labels=[*values.labels, label], given=[*values.given, None], rows=rows, has_missing=True)


def _levels(column: Column, cells: Any, weights: np.ndarray, most: int) -> Values:
    codes = np.empty(len(cells), dtype=np.int64)
    encode_discrete(column, cells, codes)
    n_levels = len(column.levels)
    rows = np.bincount(codes, weights, minlength=n_levels)[:n_levels]
    kept = np.sort(np.argsort(-rows, kind="stable")[:most])
    levels = [column.levels[code] for code in kept]
    labels = [cell_text(column, level) for level in levels]
    return Values(column, "levels", labels, levels, rows[kept], n_left_out=n_levels - len(kept))


def _ranges(column: Column, numbers: np.ndarray, weights: np.ndarray, most: int) -> Values:
    """The model's own bins, joined where there are too many. Each stands for the median of its rows."""
    cuts = np.array(column.cuts)
    rows = np.bincount(np.searchsorted(cuts, numbers), weights, minlength=len(cuts) + 1)
    cuts, rows = _join_rarest(cuts, rows, most)

    positions = np.searchsorted(cuts, numbers)
    given = []
    for position in range(len(rows)):
        is_inside = positions == position
        if is_inside.any():
            given.append(float(_quantiles(numbers[is_inside], weights[is_inside], np.array([0.5]))[0]))
        elif position < len(cuts):
            given.append(float(cuts[position]))
        elif len(cuts):
            given.append(float(np.nextafter(cuts[-1], np.inf)))
        else:
            given.append(0.0)
    return Values(column, "ranges", _range_labels(column, cuts), given, rows, tuple(cuts))


def _join_rarest(cuts: np.ndarray, rows: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray]:
    """Join the two neighboring bins with the fewest rows, until no more than `most` are left."""
    while len(rows) > most:
        first = int(np.argmin(rows[:-1] + rows[1:]))
        joined = rows[first] + rows[first + 1]
        cuts, rows = np.delete(cuts, first), np.delete(rows, first)
        rows[first] = joined
    return cuts, rows


def _range_labels(column: Column, cuts: np.ndarray) -> list[str]:
    if not len(cuts):
        return ["any value"]
    if column.is_whole and not column.is_date and len(set(np.floor(cuts))) == len(cuts):
        return _whole_range_labels(column, np.floor(cuts))
    ends = distinct_texts(column, cuts)
    inner = [f"over {ends[position]} to {ends[position + 1]}" for position in range(len(ends) - 1)]
    return [f"up to {ends[0]}", *inner, f"over {ends[-1]}"]


def _whole_range_labels(column: Column, ends: np.ndarray) -> list[str]:
    """Such as "up to 29", "30 to 34", "35" and "36 or more"."""
    labels = [f"up to {number_text(column, ends[0])}"]
    for start, end in zip(ends[:-1] + 1, ends[1:], strict=True):
        if start == end:
            labels.append(number_text(column, end))
        else:
            labels.append(f"{number_text(column, start)} to {number_text(column, end)}")
    return [*labels, f"{number_text(column, ends[-1] + 1)} or more"]


def _grid(column: Column, numbers: np.ndarray, weights: np.ndarray, most: int) -> Values:
    """Evenly spaced quantiles, or every number if there are few. A row counts for the point that is nearest."""
    points = np.unique(numbers)
    if len(points) > most:
        points = np.unique(_quantiles(numbers, weights, np.linspace(_TAIL, 1 - _TAIL, most)))
    nearest = np.searchsorted((points[:-1] + points[1:]) / 2, numbers)
    rows = np.bincount(nearest, weights, minlength=len(points))
    return Values(column, "grid", distinct_texts(column, points), points.tolist(), rows)


def _quantiles(numbers: np.ndarray, weights: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Weighted quantiles that are among the numbers themselves."""
    order = np.argsort(numbers)
    cumulative = np.cumsum(weights[order])
    return numbers[order[np.searchsorted(cumulative, shares * cumulative[-1])]]


def distinct_texts(column: Column, numbers: np.ndarray, least_digits: int = 6) -> list[str]:
    """The numbers in as few digits as tell them apart."""
    for digits in range(least_digits, 18):
        texts = [number_text(column, number, digits) for number in numbers]
        if len(set(texts)) == len(texts):
            break
    return texts
