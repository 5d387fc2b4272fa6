"""Cells, odds and probabilities as a reader sees them."""

import datetime
from typing import Any

import numpy as np
import pandas as pd

from bnens._basics.labels import plain
from bnens._basics.numbers import format_number
from bnens._core.data.columns import Column

# A smaller weight of evidence multiplies the odds by what would be written as 1.
LEAST_WEIGHT = 0.0051
_LARGEST_FACTOR = 1e6
_BARE_ANSWERS = ("yes", "no", "true", "false", "y", "n")


def cell_text(column: Column, value: Any) -> str:
    """A cell that is not missing. A number that names a category, such as a postal code, gets no commas."""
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


def factor_texts(weights: np.ndarray) -> np.ndarray:
    """What each weight of evidence multiplies the odds by, such as "6.2", "1.04" or "0.31"."""
    limit = np.log(10 * _LARGEST_FACTOR)
    factors = np.exp(np.clip(weights, -limit, limit))
    decimals = 1 - np.floor(np.log10(factors))
    decimals[(factors > 1) & (factors < 1.1)] = 2
    rounded = np.round(factors * 10**decimals) / 10**decimals
    positions, distinct = pd.factorize(rounded)
    return np.array([_factor_text(factor) for factor in distinct], dtype=object)[positions]


def _factor_text(factor: float) -> str:
    if factor > _LARGEST_FACTOR:
        return f"over {format_number(_LARGEST_FACTOR)}"
    if factor < 1 / _LARGEST_FACTOR:
        return f"under {format_number(1 / _LARGEST_FACTOR)}"
    return format_number(factor, 3)


def percent_text(probability: float) -> str:
    """Such as "82%", "3.4%" or "99.7%". It never rounds to certainty."""
    if probability < 0.0001:
        return "under 0.01%"
    if probability > 0.9999:
        return "over 99.99%"
    if probability > 0.99:
        return f"{format_number(100 - float(format_number(100 * (1 - probability), 1)))}%"
    return f"{format_number(100 * probability, 2)}%"
