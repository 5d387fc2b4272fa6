"""The values of a feature at which its effect is measured, and how common each one is."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import pandas as pd

from bnens._core.data.columns import Column, as_numbers, encode_discrete
from bnens.explanation._words import cell_text, number_text

# A grid leaves out this share of the rows at each end, so that one outlier does not set its range.
_TAIL = 0.01
# When bins are joined, an empty one counts for this share of the rows. Among equal ones the rarest are joined first.
_EMPTY_BIN = 1e-6
_LEAST_DISTANCE = 1e-12
# And none is left with less than this share of the rows.
_RARE_BIN = 0.003

# From some numbers to the model's mean probabilities (n_numbers, n_classes) when the rows are given each.
Probe = Callable[[list[float]], np.ndarray]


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


def find_values(
    column: Column, cells: Any, weights: np.ndarray, most: int, probe: Probe | None
) -> tuple[Values, np.ndarray]:
    """At most `most` values and the missing one, and which of them each row has: its position, or -1 for none.

    With no `probe`, the column's cuts are not the ones that the model uses, and a number gets a grid.
    """
    is_missing = np.asarray(pd.isna(cells))
    known, known_weights = cells[~is_missing], weights[~is_missing]
    positions = np.empty(len(weights), dtype=np.int64)
    if column.kind == "categorical":
        values, positions[~is_missing] = _levels(column, known, known_weights, most)
    elif column.is_discrete and probe is not None:
        values, positions[~is_missing] = _ranges(column, as_numbers(column.name, known), known_weights, most, probe)
    else:
        values, positions[~is_missing] = _grid(column, as_numbers(column.name, known), known_weights, most)
    if is_missing.any():
        positions[is_missing] = len(values.labels)
        values = _with_missing(values, weights[is_missing].sum())
    return values, positions


def _with_missing(values: Values, weight: float) -> Values:
    label = "(missing)"
    while label in values.labels:
        label = f"({label})"
    rows = np.append(values.rows, weight)
    return replace(values, labels=[*values.labels, label], given=[*values.given, None], rows=rows, has_missing=True)


def _levels(column: Column, cells: Any, weights: np.ndarray, most: int) -> tuple[Values, np.ndarray]:
    codes = np.empty(len(cells), dtype=np.int64)
    encode_discrete(column, cells, codes)
    n_levels = len(column.levels)
    rows = np.bincount(codes, weights, minlength=n_levels)[:n_levels]
    kept = np.sort(np.argsort(-rows, kind="stable")[:most])
    position_of_code = np.full(column.n_states + 1, -1)
    position_of_code[kept] = np.arange(len(kept))
    levels = [column.levels[code] for code in kept]
    labels = [cell_text(column, level) for level in levels]
    values = Values(column, "levels", labels, levels, rows[kept], n_left_out=n_levels - len(kept))
    return values, position_of_code[codes]


def _ranges(
    column: Column, numbers: np.ndarray, weights: np.ndarray, most: int, probe: Probe
) -> tuple[Values, np.ndarray]:
    """The model's own bins, joined where there are too many. Each stands for the median of its rows."""
    cuts = np.array(column.cuts)
    if len(cuts) >= most:
        rows = np.bincount(np.searchsorted(cuts, numbers), weights, minlength=len(cuts) + 1)
        cuts = _join_alike(cuts, rows, probe(_one_in_each_bin(cuts)), most)

    positions = np.searchsorted(cuts, numbers)
    rows = np.bincount(positions, weights, minlength=len(cuts) + 1)
    given = _one_in_each_bin(cuts)
    for position in np.flatnonzero(rows):
        is_inside = positions == position
        given[position] = float(_quantiles(numbers[is_inside], weights[is_inside], np.array([0.5]))[0])
    return Values(column, "ranges", _range_labels(column, cuts), given, rows, tuple(cuts)), positions


def _one_in_each_bin(cuts: np.ndarray) -> list[float]:
    if not len(cuts):
        return [0.0]
    return [*cuts.tolist(), float(np.nextafter(cuts[-1], np.inf))]


def _join_alike(cuts: np.ndarray, rows: np.ndarray, probabilities: np.ndarray, most: int) -> np.ndarray:
    """The cuts of at most `most` bins.

    Bins with hardly any rows go first. Then, as in Ward's clustering, go the neighbors whose joining costs least.
    """
    sizes = rows + _EMPTY_BIN * (rows.sum() or 1.0)
    least_size = _RARE_BIN * rows.sum()
    if np.count_nonzero(sizes >= least_size) < 2:  # as for a single row: one range would show no effect at all
        least_size = 0.0
    while len(sizes) > most or sizes.min() < least_size:
        distances = np.square(np.diff(probabilities, axis=0)).sum(axis=1) + _LEAST_DISTANCE
        costs = distances / (1 / sizes[:-1] + 1 / sizes[1:])
        has_rare_bin = np.minimum(sizes[:-1], sizes[1:]) < least_size
        if has_rare_bin.any():
            costs[~has_rare_bin] = np.inf
        first = int(np.argmin(costs))
        pair = slice(first, first + 2)
        size, mean = sizes[pair].sum(), np.average(probabilities[pair], axis=0, weights=sizes[pair])
        cuts, sizes, probabilities = (np.delete(array, first, axis=0) for array in (cuts, sizes, probabilities))
        sizes[first], probabilities[first] = size, mean
    return cuts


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
    least, greatest = column.span or (-np.inf, np.inf)
    first, last = number_text(column, ends[0]), number_text(column, ends[-1] + 1)
    labels = [first if least == ends[0] else f"up to {first}"]
    for start, end in zip(ends[:-1] + 1, ends[1:], strict=True):
        if start == end:
            labels.append(number_text(column, end))
        else:
            labels.append(f"{number_text(column, start)} to {number_text(column, end)}")
    return [*labels, last if greatest == ends[-1] + 1 else f"{last} or more"]


def _grid(column: Column, numbers: np.ndarray, weights: np.ndarray, most: int) -> tuple[Values, np.ndarray]:
    """Evenly spaced quantiles, or every number if there are few. A row counts for the point that is nearest."""
    points = np.unique(numbers)
    if len(points) > most:
        points = np.unique(_quantiles(numbers, weights, np.linspace(_TAIL, 1 - _TAIL, most)))
    nearest = np.searchsorted((points[:-1] + points[1:]) / 2, numbers)
    rows = np.bincount(nearest, weights, minlength=len(points))
    return Values(column, "grid", distinct_texts(column, points), points.tolist(), rows), nearest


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
