"""Numeric columns that may be identifiers, such as a patient's number.

An income or a price also has a different value in nearly every row, so that alone is no sign. A measurement thins out
toward its ends, is often rounded, and repeats a value only by chance. An identifier does none of these.
"""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import stats

from bnens._core.data.columns import as_numbers
from bnens._core.data.schema import Schema
from bnens.io._columns.profile import is_identifier_name

_LEAST_ROWS = 20
_LEAST_DISTINCT_SHARE = 0.9
_MOST_ROUND_SHARE = 0.4
_LEAST_FILLED_SHARE = 0.9
_LEAST_ROWS_FOR_SHAPE = 100
_MOST_DISTANCE_FROM_FLAT = 0.09
_LEAST_REPEATS = 3
_NEAR = 10
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Za-z][a-z]*")
_LAST_WORDS_OF_CODES = {"code", "no", "nr", "num", "number", "mrn", "ref", "reference", "serial"}
_LAST_WORDS_OF_QUANTITIES = {
    *("amount", "area", "balance", "cost", "count", "distance", "duration", "income", "population", "price"),
    *("revenue", "salary", "sales", "size", "total", "value", "volume", "wage", "weight"),
}


@dataclass(frozen=True)
class Suspect:
    """A column that may be an identifier. `sign` says why, for the reader."""

    name: str
    n_distinct: int
    n_rows: int
    sign: str


def suspected_identifiers(schema: Schema, X: pd.DataFrame) -> list[Suspect]:
    """The numeric features that hold whole numbers, nearly all different, and show a sign of being no measurement."""
    suspects = []
    for column in schema.columns:
        if column.kind == "categorical" or column.is_date:
            continue
        numbers = as_numbers(column.name, X[column.name].to_numpy())
        is_filled = ~np.isnan(numbers)
        numbers = numbers[is_filled]
        n_distinct = len(np.unique(numbers))
        if len(numbers) < _LEAST_ROWS or n_distinct < _LEAST_DISTINCT_SHARE * len(numbers):
            continue
        if (numbers < 0).any() or (numbers % 1).any():
            continue
        # A row that was copied whole repeats its measurements too.
        is_copy = X[is_filled].astype(str).duplicated().to_numpy()
        sign = _sign(column.name, numbers[~is_copy])
        if sign:
            suspects.append(Suspect(column.name, n_distinct, len(numbers), sign))
    return suspects


def _sign(name: str, numbers: np.ndarray) -> str | None:
    words = _WORD.findall(name)
    last_word = words[-1].lower() if words else ""
    if is_identifier_name(name) or last_word in _LAST_WORDS_OF_CODES:
        return "its name suggests one"
    if last_word in _LAST_WORDS_OF_QUANTITIES or np.mean(numbers % 10 == 0) > _MOST_ROUND_SHARE:
        return None
    span = np.ptp(numbers)
    if len(np.unique(numbers)) >= _LEAST_FILLED_SHARE * (span + 1):
        return "they count up one by one"
    if _repeats_beyond_chance(numbers):
        return "some recur exactly, as when one case is entered twice"
    distance_from_flat = stats.kstest(numbers, "uniform", args=(numbers.min(), span)).statistic
    if len(numbers) >= _LEAST_ROWS_FOR_SHAPE and distance_from_flat < _MOST_DISTANCE_FROM_FLAT:
        return "they are spread evenly, with no typical value"
    return None


def _repeats_beyond_chance(numbers: np.ndarray) -> bool:
    """Whether far more values recur than lie close together. Those that end as prices do are not counted."""
    values, counts = np.unique(numbers, return_counts=True)
    is_price_like = np.isin(values % 10, (0, 5, 9))
    n_repeated = np.sum((counts > 1) & ~is_price_like)
    # Two measurements are equal half as often as they are any one small distance apart.
    n_near_pairs = np.sum(np.searchsorted(values, values + _NEAR, side="right") - np.arange(len(values)) - 1)
    expected = n_near_pairs / (2 * _NEAR)
    return bool(n_repeated >= max(_LEAST_REPEATS, 0.01 * len(numbers)) + 4 * expected)
