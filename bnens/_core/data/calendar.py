"""The weekday, the month and the hour of a date, as columns that no table holds.

Such a column is a function of two things: its source's seconds since 1970 in UTC, and the time zone whose wall clock is
read. `calendar_support.py` decides which of them a model gets.
"""

import datetime
import re
from dataclasses import dataclass
from typing import Any, Literal
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pyarrow as pa

from bnens._basics.labels import Label

Part = Literal["weekday", "month", "hour"]

HOUR, DAY = 3600, 86_400
# In English whatever the locale, as they are saved with a model.
LEVELS: dict[Part, tuple[Label, ...]] = {
    "weekday": ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"),
    "month": (
        *("January", "February", "March", "April", "May", "June"),
        *("July", "August", "September", "October", "November", "December"),
    ),
    "hour": tuple(range(24)),
}

_OFFSET = re.compile(r"([-+])(\d\d):?(\d\d)?")
_OFFSET_OF_TEXT = r":\d\d[\d.]*([-+]\d\d:?(?:\d\d)?)$"
# A time outside about 1716 to 2223 has the offset of the nearer of those ends, as pandas 2 converts no others.
_FARTHEST = 8e9
# 1970 began on a Thursday.
FIRST_WEEKDAY = 3


@dataclass(frozen=True)
class CalendarPart:
    """One `part` of the date in the column `source`. `zone` is a name such as "Europe/Paris", or such as "+02:00"."""

    source: str
    part: Part
    zone: str = "UTC"

    def values(self, seconds: np.ndarray) -> pd.Categorical:
        """The level of each of the source's `seconds` (n_rows,), in which NaN is a missing date."""
        is_known, levels = ~np.isnan(seconds), LEVELS[self.part]
        codes = np.full(len(seconds), -1, dtype=np.int8)
        codes[is_known] = count_units(wall_clock(seconds[is_known], self.zone), self.part) % len(levels)
        return pd.Categorical.from_codes(codes, list(levels), ordered=True, validate=False)

    def level(self, seconds: float) -> Label:
        """The level of one date that is not missing."""
        levels = LEVELS[self.part]
        return levels[count_units(wall_clock(np.array([seconds]), self.zone), self.part)[0] % len(levels)]


def wall_clock(seconds: np.ndarray, zone: str) -> np.ndarray:
    """For times in UTC, the whole seconds since 1970 that a clock in the zone shows."""
    whole = np.floor(seconds).astype(np.int64)
    if zone == "UTC":
        return whole
    near = whole.clip(-int(_FARTHEST), int(_FARTHEST))
    if len(near) == 1:  # an index takes ten times as long to make
        moment = pd.Timestamp(near.item(), unit="s", tz=read_zone(zone)).tz_localize(None)
        return whole + (moment.asm8.astype("datetime64[s]").astype(np.int64) - near)
    local = pd.DatetimeIndex(near.astype("datetime64[s]"), tz="UTC").tz_convert(read_zone(zone)).tz_localize(None)
    return whole + (local.to_numpy("datetime64[s]").astype(np.int64) - near)


def zone_changes(zone: str) -> tuple[np.ndarray, np.ndarray]:
    """The seconds at which a zone's clock changes, and its offsets from UTC before the first and after each."""

    def offsets(seconds: np.ndarray) -> np.ndarray:
        return wall_clock(seconds, zone) - seconds

    days = np.arange(-int(_FARTHEST), int(_FARTHEST) + DAY, DAY)
    of_days = offsets(days)
    changed = np.flatnonzero(np.diff(of_days))
    before, after = days[changed], days[changed + 1]
    for _ in range(DAY.bit_length()):
        middle = (before + after) // 2
        is_before = offsets(middle) == of_days[changed]
        before, after = np.where(is_before, middle, before), np.where(is_before, after, middle)
    return after.astype(np.float64), of_days[[0, *(changed + 1)]].astype(np.float64)


def count_units(clock: np.ndarray, part: Part) -> np.ndarray:
    """The days since a Monday, the months since a January or the hours since a midnight."""
    if part == "month":
        return clock.astype("datetime64[s]").astype("datetime64[M]").astype(np.int64)
    return clock // HOUR if part == "hour" else clock // DAY + FIRST_WEEKDAY


def read_zone(zone: str) -> datetime.tzinfo:
    if (offset := _OFFSET.fullmatch(zone)) is None:
        return ZoneInfo(zone)
    sign, hours, minutes = offset.groups()
    return datetime.timezone(int(f"{sign}1") * datetime.timedelta(hours=int(hours), minutes=int(minutes or 0)))


def zone_of(values: Any) -> str:
    """The zone of a column of dates. If each value has its own it is the commonest, and if they have none it is UTC."""
    dates = pd.Series(values).dropna()
    if isinstance(dates.dtype, pd.ArrowDtype) and dates.dtype.kind == "M":
        return getattr(dates.dtype.pyarrow_dtype, "tz", None) or "UTC"
    if dates.dtype.kind == "M":
        return _zone_name(dates.dt.tz)
    if pd.api.types.infer_dtype(dates) == "string":
        zones = dates.astype(object).str.extract(_OFFSET_OF_TEXT, expand=False).fillna("UTC")
    else:
        found = [getattr(date, "tzinfo", None) for date in dates]
        # By identity, as not every library's zones can be hashed.
        names = {key: _zone_name(zone) for key, zone in {id(zone): zone for zone in found}.items()}
        zones = pd.Series([names[id(zone)] for zone in found])
    return str(zones.mode()[0])


def _zone_name(zone: datetime.tzinfo | None) -> str:
    if zone is None:
        return "UTC"
    name = str(pa.timestamp("s", zone).tz)
    # dateutil names a zone by the path of its file.
    return name.rpartition("zoneinfo/")[2]
