"""The SQL that turns a database's cell into a column's code, in two steps: the cell's value, and the value's code.

The code is NULL for a cell that the model would refuse, such as a word among numbers.
"""

import math
import re
from typing import NamedTuple

import numpy as np

from bnens._basics.labels import Label
from bnens._core.data.columns import Column, Intervals, parse_intervals
from bnens.interop._sql_text import case, exact_number, text

# The value of a cell that is no number. It lies beyond every cut and level.
_NO_NUMBER = "1.7e308"
_LARGEST_EXACT_INTEGER = 2**53
_TIMESTAMP = re.compile(r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d")


class Coding(NamedTuple):
    """Two expressions: `value` reads the cell, and `code` reads the value."""

    value: str
    code: str


def coding(column: Column, cell: str, value: str) -> Coding:
    """`cell` refers to the input's column, and `value` is the name that the first expression will have."""
    if column.is_set_aside:
        return Coding("NULL", "0")
    if column.kind == "binned" and column.is_date:
        return Coding(_as_time(cell), _time_bin(column, value))
    if column.kind == "binned":
        return Coding(_as_number(cell), _number_bin(column, value))
    intervals = parse_intervals(column.levels)
    if intervals is not None:
        return Coding(cell, _interval_level(column, intervals, value))
    if column.levels and all(map(_is_double, column.levels)):
        levels = [(exact_number(float(level)), code) for code, level in enumerate(column.levels)]
        return Coding(_as_number(cell), _or_missing(column, value, case(levels, column.n_states, of=value)))
    return Coding(_as_text(cell), _or_missing(column, value, case(_spellings(column), column.n_states, of=value)))


def _or_missing(column: Column, value: str, code: str) -> str:
    missing = column.n_states - 1 if column.missing_level else column.n_states
    return case([(f"{value} IS NULL", missing)], code)


# Numbers


def _is_double(level: Label) -> bool:
    if isinstance(level, int):
        return abs(level) < _LARGEST_EXACT_INTEGER
    return isinstance(level, float)


def _as_number(cell: str) -> str:
    """SQLite casts any word to zero, so a cast counts only if it equals the cell, or rounds a huge integer."""
    double = f"CAST({cell} AS DOUBLE)"
    words = [("'nan'", "NULL"), ("'-nan'", "NULL"), ("'true'", "1e0"), ("'false'", "0e0")]
    is_number = f"{double} = {cell} OR abs({double}) >= {_LARGEST_EXACT_INTEGER}"
    plain = case([(is_number, double), (f"{cell} IS NOT NULL", _NO_NUMBER)])
    return case(words, plain, of=f"lower(CAST({cell} AS VARCHAR))")


def _number_bin(column: Column, value: str) -> str:
    branches: list[tuple[str, object]] = [(f"abs({value}) >= {_NO_NUMBER}", "NULL")]
    branches += [(f"{value} <= {exact_number(cut)}", code) for code, cut in enumerate(column.cuts)]
    return _or_missing(column, value, case(branches, len(column.cuts)))


def _interval_level(column: Column, intervals: Intervals, value: str) -> str:
    """The cell is an interval's own text, or a number in it."""
    number = f"({_as_number(value)})"
    branches: list[tuple[str, object]] = [(f"abs({number}) >= {_NO_NUMBER}", "NULL")]
    for low, high, code in zip(intervals.lows, intervals.highs, intervals.codes, strict=True):
        branches.append((f"{number} BETWEEN {exact_number(low)} AND {exact_number(high)}", code))
    located = _or_missing(column, number, case(branches, column.n_states))
    return case(_spellings(column), located, of=_as_text(value))


# Text


def _as_text(cell: str) -> str:
    """Joining it to nothing drops a collation of SQLite's, under which other text could equal a level."""
    return f"CAST({cell} AS VARCHAR) || ''"


def _spellings(column: Column) -> list[tuple[str, int]]:
    """Each text that stands for a level, with its code."""
    codes = {level: code for code, level in enumerate(column.levels) if isinstance(level, str)}
    for code, level in enumerate(column.levels):
        for spelling in _other_spellings(level):
            codes.setdefault(spelling, code)
    return [(text(spelling), code) for spelling, code in codes.items()]


def _other_spellings(level: Label) -> list[str]:
    """How a database may print a level that was a time, a boolean or a number."""
    if isinstance(level, str):
        if _TIMESTAMP.fullmatch(level):
            return [level.replace(" ", "T"), level.removesuffix(" 00:00:00")]
        return []
    if isinstance(level, bool):
        return [str(level), str(level).lower(), str(int(level))]
    if isinstance(level, int) or level.is_integer():
        return [str(int(level)), f"{int(level)}.0"]
    return [repr(level)]


# Times. The two databases share no function of dates, so times are compared as ISO text.


def _as_time(cell: str) -> str:
    """The time in UTC, filled out to microseconds."""
    time = f"replace(CAST({cell} AS VARCHAR), 'T', ' ')"
    for utc in ("+00:00", "+00", "Z"):
        time = f"replace({time}, '{utc}', '')"
    return f"{time} || substr('0000-00-00 00:00:00.000000', length({time}) + 1)"


def _time_bin(column: Column, value: str) -> str:
    is_no_time = f"{value} NOT LIKE '____-__-__ __:__:__.%' OR ltrim(substr({value}, 21), '0123456789') <> ''"
    branches: list[tuple[str, object]] = [(is_no_time, "NULL")]
    branches += [(f"substr({value}, 1, 26) <= '{_last_time(cut)}'", code) for code, cut in enumerate(column.cuts)]
    return _or_missing(column, value, case(branches, len(column.cuts)))


def _last_time(cut: float) -> str:
    """The last microsecond that is not past a cut, which is in seconds since 1970."""
    microseconds = math.floor(cut * 1e6) + 2
    while microseconds / 10**6 > cut:
        microseconds -= 1
    return str(np.datetime64(microseconds, "us")).replace("T", " ")
