"""A feature's values for a reader: the levels, ranges or points at which its effect is measured, and each in words."""

import datetime
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import pandas as pd

from bnens._basics.labels import format_number, plain
from bnens._core.data.columns import Column, as_numbers, encode_discrete

_BARE_ANSWERS = ("yes", "no", "true", "false", "y", "n")

# A grid leaves out this share of the rows at each end, so that one outlier does not set its range.
_TAIL = 0.01
# When bins are joined, the rarest go first among those with equal effects.
_LEAST_DISTANCE = 1e-12
# And none is left with less than this share of the rows.
_RARE_BIN = 0.003

# From the bin of each row to the mean weight of evidence in each bin, (n_bins, n_classes).
Probe = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Values:
    """Some values of one feature, each of which some row has. The missing value, if there is one, comes last.

    Attributes
    ----------
    form : whether they are the "levels" of a category, "ranges" of a number, points on a "grid", or "words" of a text
    labels : each one in words
    rows : for each, the weight of the rows that have it
    numbers : of ranges, the upper bound of each but the last; of a grid, its points
    n_left_out : the number of rarer levels that are not among them
    """

    column: Column
    form: Literal["levels", "ranges", "grid", "words"]
    labels: list[str]
    rows: np.ndarray
    numbers: tuple[float, ...] = ()
    n_left_out: int = 0
    has_missing: bool = False


def find_values(
    column: Column, data: Any, weights: np.ndarray, most: int, probe: Probe, *, has_own_cuts: bool
) -> tuple[Values, np.ndarray]:
    """At most `most` values and the missing one, and which of them each row has: its position, or -1 for none.

    Without `has_own_cuts`, the column's cuts are not the ones that the model uses, and a number gets a grid.
    """
    is_missing = np.asarray(pd.isna(data))
    known, known_weights = data[~is_missing], weights[~is_missing]
    positions = np.full(len(weights), -1)

    def probe_known(bins: np.ndarray) -> np.ndarray:
        positions[~is_missing] = bins
        return probe(positions)

    if is_missing.all():
        values = Values(column, "levels", [], np.empty(0))
    elif column.kind == "categorical":
        values, positions[~is_missing] = _levels(column, known, known_weights, most)
    elif column.special:
        numbers = as_numbers(column.name, known)
        values, positions[~is_missing] = _ranges_and_codes(column, numbers, known_weights, most, probe_known)
    elif column.kind == "binned" and has_own_cuts:
        numbers = as_numbers(column.name, known)
        values, positions[~is_missing] = _ranges(column, numbers, known_weights, most, probe_known)
    else:
        values, positions[~is_missing] = _grid(column, as_numbers(column.name, known), known_weights, most)
    if is_missing.any():
        positions[is_missing] = len(values.labels)
        label = "(missing)"
        while label in values.labels:
            label = f"({label})"
        rows = np.append(values.rows, weights[is_missing].sum())
        values = replace(values, labels=[*values.labels, label], rows=rows, has_missing=True)
    return values, positions


def _levels(column: Column, data: Any, weights: np.ndarray, most: int) -> tuple[Values, np.ndarray]:
    codes = np.empty(len(data), dtype=np.int64)
    encode_discrete(column, data, codes)
    n_levels = len(column.levels)
    rows = np.bincount(codes, weights, minlength=n_levels)[:n_levels]
    n_present = int(np.count_nonzero(rows))
    n_kept = n_present if column.calendar else min(most, n_present)  # a day is shown with all its hours
    kept = np.sort(np.argsort(-rows, kind="stable")[:n_kept])
    position_of_code = np.full(column.n_states + 1, -1)
    position_of_code[kept] = np.arange(len(kept))
    labels = [cell_text(column, column.levels[code]) for code in kept]
    values = Values(column, "levels", labels, rows[kept], n_left_out=n_present - len(kept))
    return values, position_of_code[codes]


def _ranges(
    column: Column, numbers: np.ndarray, weights: np.ndarray, most: int, probe: Probe
) -> tuple[Values, np.ndarray]:
    """The model's own bins. An empty one is joined to a neighbor, and so are others where there are too many."""
    cuts = np.array(column.cuts)
    cuts = cuts[np.unique(np.searchsorted(cuts, numbers))[:-1]]
    positions = np.searchsorted(cuts, numbers)
    if len(cuts) >= most:
        cuts = _join_alike(cuts, np.bincount(positions, weights), np.nan_to_num(probe(positions)), most)
        positions = np.searchsorted(cuts, numbers)
    labels = _held_labels(column, numbers, positions) if column.values else _range_labels(column, cuts)
    return Values(column, "ranges", labels, np.bincount(positions, weights), tuple(cuts)), positions


def _ranges_and_codes(
    column: Column, numbers: np.ndarray, weights: np.ndarray, most: int, probe: Probe
) -> tuple[Values, np.ndarray]:
    """The ranges of the ordinary numbers, and then each special code. They have no one order, so they are levels."""
    states = np.searchsorted(column.cuts, numbers)
    is_code = np.isin(states, column.special_states)
    held, of_code = np.unique(np.searchsorted(column.special_states, states[is_code]), return_inverse=True)
    cuts = np.delete(column.cuts, np.subtract(column.special_states, 1))
    cuts = cuts[np.unique(np.searchsorted(cuts, numbers[~is_code]))[:-1]]

    def positions_under(cuts: np.ndarray) -> np.ndarray:
        positions = np.searchsorted(cuts, numbers)
        positions[is_code] = of_code + (0 if is_code.all() else len(cuts) + 1)
        return positions

    if len(cuts):
        positions, ranges = positions_under(cuts), slice(len(cuts) + 1)
        cuts = _join_alike(cuts, np.bincount(positions, weights)[ranges], np.nan_to_num(probe(positions))[ranges], most)
    labels = [] if is_code.all() else _range_labels(column, cuts) if len(cuts) else ["any other value"]
    labels += [f"{number_text(column, column.special[own], 16)} (special)" for own in held]
    positions = positions_under(cuts)
    return Values(column, "levels", labels, np.bincount(positions, weights)), positions


def _held_labels(column: Column, numbers: np.ndarray, positions: np.ndarray) -> list[str]:
    """The numbers that each range holds. Of the codes 10, 20 and 30, the second is "20", and not "11 to 20"."""
    ends = pd.Series(numbers).groupby(positions).agg(["min", "max"]).to_numpy()
    texts = [(number_text(column, least, 16), number_text(column, greatest, 16)) for least, greatest in ends]
    return [first if first == last else f"{first} to {last}" for first, last in texts]


def _join_alike(cuts: np.ndarray, sizes: np.ndarray, evidence: np.ndarray, most: int) -> np.ndarray:
    """The cuts of at most `most` bins.

    Bins with hardly any rows go first. Then, as in Ward's clustering, go the neighbors whose joining costs least.
    """
    least_size = _RARE_BIN * sizes.sum()
    if np.count_nonzero(sizes >= least_size) < 2:  # one range would show no effect at all
        least_size = 0.0
    while len(sizes) > most or sizes.min() < least_size:
        distances = np.square(np.diff(evidence, axis=0)).sum(axis=1) + _LEAST_DISTANCE
        costs = distances / (1 / sizes[:-1] + 1 / sizes[1:])
        has_rare_bin = np.minimum(sizes[:-1], sizes[1:]) < least_size
        if has_rare_bin.any():
            costs[~has_rare_bin] = np.inf
        first = int(np.argmin(costs))
        size = sizes[first] + sizes[first + 1]
        mean = (sizes[first] * evidence[first] + sizes[first + 1] * evidence[first + 1]) / size
        cuts, sizes, evidence = (np.concatenate([own[:first], own[first + 1 :]]) for own in (cuts, sizes, evidence))
        sizes[first], evidence[first] = size, mean
    return cuts


def _range_labels(column: Column, cuts: np.ndarray) -> list[str]:
    if not len(cuts):
        return ["every value here"]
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
        opening = "" if start == end else f"{number_text(column, start)} to "
        labels.append(opening + number_text(column, end))
    return [*labels, last if greatest == ends[-1] + 1 else f"{last} or more"]


def _grid(column: Column, numbers: np.ndarray, weights: np.ndarray, most: int) -> tuple[Values, np.ndarray]:
    """Evenly spaced weighted quantiles, or every number if there are few. A row counts for the nearest point."""
    points = np.unique(numbers)
    if len(points) > most:
        order = np.argsort(numbers)
        cumulative = np.cumsum(weights[order])
        levels = np.linspace(_TAIL, 1 - _TAIL, most)
        points = np.unique(numbers[order[np.searchsorted(cumulative, levels * cumulative[-1])]])
    nearest = np.searchsorted((points[:-1] + points[1:]) / 2, numbers)
    rows = np.bincount(nearest, weights, minlength=len(points))
    return Values(column, "grid", distinct_texts(column, points), rows, tuple(points)), nearest


def distinct_texts(column: Column, numbers: np.ndarray, least_digits: int = 6) -> list[str]:
    """The numbers in as few digits as tell them apart."""
    for digits in range(least_digits, 18):
        texts = [number_text(column, number, digits) for number in numbers]
        if len(set(texts)) == len(texts):
            break
    return texts


def cell_text(column: Column, value: Any) -> str:
    """A value that is not missing. A number that names a category, such as a postal code, gets no commas."""
    if isinstance(value, np.datetime64 | datetime.date):
        return str(plain(value)).removesuffix(" 00:00:00")
    value = plain(value)
    if isinstance(value, str | bool):
        return str(value)
    if column.kind == "categorical":
        return str(value).removesuffix(".0")
    return number_text(column, value)


def class_text(target: str, label: Any) -> str:
    """A class by its label, and with the target's name where the label says little alone, as 1 and "yes" do."""
    label = plain(label)
    if isinstance(label, str) and label.casefold() not in _BARE_ANSWERS and not label.isdigit():
        return label
    return f"{target} = {label}"


def number_text(column: Column, number: float, digits: int = 7) -> str:
    """A number on the column's own scale, which for dates is seconds since 1970."""
    if column.is_date:
        return str(pd.Timestamp(round(number), unit="s")).removesuffix(" 00:00:00")
    return format_number(number, digits)
