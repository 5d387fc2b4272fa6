"""The ways in which people write dates, and the times that they stand for."""

import re
from collections.abc import Collection
from contextlib import suppress
from datetime import datetime
from itertools import pairwise

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

_CLOCK = r"\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?(?: ?[AaPp][Mm])?"
_OFFSET = r"[-+]\d\d(?::?\d\d)?"
_UTC = "Z|UTC|GMT"
_TIME = rf"(,?[ T]{_CLOCK}( ?({_UTC}|{_OFFSET}))?)?"
_MONTH_NAME = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[A-Za-z]{0,6}\.?"
_UP_TO_12 = r"(0?[1-9]|1[0-2])"
_ABOVE_12 = r"(1[3-9]|2\d|3[01])"
_DAY = f"({_UP_TO_12}|{_ABOVE_12})"
_ORDINAL = f"{_DAY}(st|nd|rd|th)?"
_USUAL_YEAR = r"(1[6-9]|2[01])\d\d"
# A year such as 9999 or 0001 needs a padded month and day, or a part number like 4711-2-3 would pass for a date.
_PADDED_UP_TO_12 = r"(0[1-9]|1[0-2])"
_PADDED_DAY = f"({_PADDED_UP_TO_12}|{_ABOVE_12})"


def _any_of(*days: str) -> str:
    return f"({'|'.join(days)}){_TIME}"


def _year_last(first: str, second: str) -> str:
    padded = f"{first}-{second}".replace(_UP_TO_12, _PADDED_UP_TO_12)
    return _any_of(rf"{first}/{second}/(\d\d)?\d\d", f"{first}-{second}-{_USUAL_YEAR}", rf"{padded}-\d{{4}}")


UNAMBIGUOUS = _any_of(
    rf"{_USUAL_YEAR}[-/.]\d\d?[-/.]\d\d?",
    rf"\d{{4}}[-/.]{_PADDED_UP_TO_12}[-/.]{_PADDED_DAY}",
    rf"{_ORDINAL}[- ]{_MONTH_NAME},?[- ](\d\d)?\d\d",
    rf"{_MONTH_NAME} {_ORDINAL},? \d{{4}}",
    rf"{_DAY}\.{_UP_TO_12}\.{_USUAL_YEAR}",
    rf"{_PADDED_DAY}\.{_PADDED_UP_TO_12}\.(\d\d)?\d\d",
)
DAY_FIRST = _year_last(_ABOVE_12, _UP_TO_12)
MONTH_FIRST = _year_last(_UP_TO_12, _ABOVE_12)
EITHER_FIRST = _year_last(_UP_TO_12, _UP_TO_12)

_PARTS = rf"^(?P<day>.*?)(?:,?[ T](?P<clock>{_CLOCK}) ?(?:{_UTC}|(?P<offset>{_OFFSET}))?)?$"
# The formats are of a day's numbers and words, with one space between them.
_YEAR_FIRST_FORMATS = ("%Y %m %d",)
_NAMED_MONTH_FORMATS = ("%d %b %Y", "%d %B %Y", "%d %b %y", "%d %B %y", "%b %d %Y", "%B %d %Y")
_DAY_FIRST_FORMATS = ("%d %m %Y", "%d %m %y")
_MONTH_FIRST_FORMATS = ("%m %d %Y", "%m %d %y")
_SHORT_YEAR = r"^\d\d?[a-z]{0,2}[-/. ](?:\d\d?|[A-Za-z]+\.?),?[-/. ](?P<year>\d\d)(?:\D|$)"
# Excel's rule: 30 is 1930, and 29 is 2029.
FIRST_SHORT_YEAR = 1930
_LAST_SHORT_YEAR = 2068
# Years that are no further apart than this belong to one run.
_NEAR_YEARS = 10
_PAST_EVENT = re.compile(
    r"(?i)birth|geburt|geboren|naissance|nacimiento|nascita|death"
    r"|(?<![a-z])(born|d\.?o\.?b|bday|died|hired?|joined|married|founded|built|opened|registered)(?![a-z])"
)


def short_years(dates: pa.Array) -> frozenset[int]:
    """The years that these dates give with two digits."""
    (years,) = pc.extract_regex(dates, _SHORT_YEAR).flatten()
    return frozenset(map(int, years.drop_null().unique().to_pylist()))


def full_year(short_year: int, first_year: int) -> int:
    """The year with these last two digits among the hundred that start with `first_year`."""
    return first_year + (short_year - first_year) % 100


def names_the_past(column: str) -> bool:
    """Whether a column's name, such as "born" or "DateOfBirth", says that its dates cannot lie ahead."""
    return bool(_PAST_EVENT.search(column))


def find_first_year(short_years: Collection[int], are_past: bool = False) -> int:
    """The first of the hundred years that are centered on a column's two-digit years.

    These are from 1930 to 2029, unless they run across an end of that span. Then they are parted at their widest gap
    instead: 26 to 56 is 2026 to 2056, and 25 to 05 is 1925 to 2005, as 2105 is too far ahead. Years that
    `are_past` end with this one.
    """
    latest = datetime.now().year if are_past else _LAST_SHORT_YEAR
    years = sorted(full_year(year, latest - 99 if are_past else FIRST_SHORT_YEAR) for year in short_years)
    first, last = years[0], years[-1]
    gap_at_end = first + 100 - last
    if gap_at_end <= _NEAR_YEARS:
        before, after = max(pairwise(years), key=lambda pair: pair[1] - pair[0])
        if after - before > max(_NEAR_YEARS, 2 * gap_at_end):
            first, last = (after, before + 100) if before + 100 <= latest else (after - 100, before)
    return (first + last + 1) // 2 - 50


def parse_dates(values: pa.Array, order: str | None, first_year: int) -> np.ndarray:
    """Times in UTC, with NaT for one that does not exist. `first_year` is as for `full_year`.

    The day is parsed apart from the clock: days repeat, and pandas 2 holds none past the year 2262.
    """
    days, clocks, offsets = pc.extract_regex(values, _PARTS).flatten()
    days = pc.dictionary_encode(days)
    midnights = np.array(
        [_parse_day(text, order, first_year) for text in days.dictionary.to_pylist()], "datetime64[us]"
    )
    return midnights[days.indices.to_numpy()] + _since_midnight(clocks, offsets)


def _parse_day(text: str, order: str | None, first_year: int) -> datetime | None:
    if re.search("[A-Za-z]", text):
        formats: tuple[str, ...] = _NAMED_MONTH_FORMATS
    elif text[:4].isdigit():
        formats = _YEAR_FIRST_FORMATS
    elif "." in text or order == "day-first":
        formats = _DAY_FIRST_FORMATS
    else:
        formats = _MONTH_FIRST_FORMATS
    words = re.findall(r"\d+|(?i:sep(?=t\b))|\b[A-Za-z]+", text)  # "Sept" loses its t, and "1st" its st
    for day_format in formats:
        with suppress(ValueError):
            day = datetime.strptime(" ".join(words), day_format)
            return day.replace(year=full_year(day.year, first_year)) if "%y" in day_format else day
    return None


def _since_midnight(clocks: pa.Array, offsets: pa.Array) -> np.ndarray:
    """How long after midnight in UTC each clock is. An empty clock is midnight, and an empty offset is UTC."""
    clocks = pc.if_else(pc.equal(clocks, ""), "00:00", clocks)
    offsets = pc.if_else(pc.equal(offsets, ""), "+00:00", offsets)
    encoded = pc.dictionary_encode(pc.binary_join_element_wise("1970-01-01", clocks, offsets, " "))
    texts = encoded.dictionary.to_pandas()
    times = np.full(len(texts), np.datetime64("NaT", "us"))
    for time_format in ("ISO8601", "mixed"):  # the second is slow, and reads AM and PM
        unread = np.isnat(times)
        if unread.any():
            parsed = pd.to_datetime(texts[unread], format=time_format, errors="coerce", utc=True)
            times[unread] = parsed.dt.tz_localize(None).to_numpy()
    return (times - np.datetime64(0, "us"))[encoded.indices.to_numpy()]
