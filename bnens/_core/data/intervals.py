"""Levels that are intervals, such as those of `pandas.cut` or of an imported network, and the numbers in them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from bnens._basics.labels import Label

_INTERVAL = re.compile(r"([(\[])([^,]+), ?([^,]+)([)\]])")


@dataclass(frozen=True, eq=False)
class Intervals:
    """Disjoint closed intervals from `lows` to `highs`, in increasing order, and the code of each."""

    lows: np.ndarray
    highs: np.ndarray
    codes: np.ndarray

    def locate(self, labels: Sequence[Label], outside: int) -> np.ndarray:
        """The code of the interval that holds each number or date; `outside` if there is none."""
        numbers = _as_numbers(labels)
        nearest = np.minimum(np.searchsorted(self.highs, numbers), len(self.highs) - 1)
        inside = (self.lows[nearest] <= numbers) & (numbers <= self.highs[nearest])
        return np.where(inside, self.codes[nearest], outside)


def parse_intervals(levels: Sequence[Label]) -> Intervals | None:
    """None unless every level is an interval such as "(0.5, 2]", and no two overlap."""
    matches = [_INTERVAL.fullmatch(str(level)) for level in levels]
    parts = [match.groups() for match in matches if match]
    if not parts or len(parts) < len(levels):
        return None
    openings, lows, highs, closings = zip(*parts, strict=True)
    low, high = _as_numbers(lows), _as_numbers(highs)
    low = np.where(np.equal(openings, "("), np.nextafter(low, np.inf), low)
    high = np.where(np.equal(closings, ")"), np.nextafter(high, -np.inf), high)
    order = np.argsort(low)
    if not (low <= high).all() or (high[order][:-1] >= low[order][1:]).any():
        return None
    return Intervals(low[order], high[order], order)


def _as_numbers(labels: Sequence[Label]) -> np.ndarray:
    """Numbers as they are, ISO dates in seconds since 1970, and NaN for anything else."""
    cells = pd.Series(labels, dtype=object)
    numbers = np.array(pd.to_numeric(cells, errors="coerce"), dtype=np.float64)
    others = np.isnan(numbers)
    dates = pd.to_datetime(cells[others], errors="coerce", format="ISO8601", utc=True)
    numbers[others] = (dates - pd.Timestamp(0, unit="s", tz="UTC")).dt.total_seconds()
    return numbers
