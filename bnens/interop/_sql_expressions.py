"""Expressions that SQLite and DuckDB read alike, and those that turn a database's cell into a column's code.

That takes two steps: the cell's value, and the value's code. The code is NULL for a cell that the model would refuse,
such as a word among numbers.
"""

import math
import re
from collections.abc import Iterable, Sequence
from decimal import Decimal
from typing import NamedTuple

import numpy as np

from bnens._basics.labels import Label
from bnens._core.data.columns import Column, Intervals, parse_intervals
from bnens.exceptions import DataError

_UNWRITABLE = re.compile(r"[\x00\ud800-\udfff]")
# The terms of one sum. Longer sums nest, since SQLite allows an expression only 1,000 levels.
_SUM_TERMS = 32
# The largest power of two that an integer literal can hold.
_LARGEST_SHIFT = 62
# The value of a cell that is no number. It lies beyond every cut and level.
_NO_NUMBER = "1.7e308"
_LARGEST_EXACT_INTEGER = 2**53
_TIMESTAMP = re.compile(r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d")


# Names, values and expressions


def identifier(name: str) -> str:
    if not name:
        raise DataError("SQL cannot refer to a table or a column whose name is empty. Give it a name.")
    return _quoted(name, '"')


def text(value: str) -> str:
    return _quoted(value, "'")


def _quoted(value: str, mark: str) -> str:
    if _UNWRITABLE.search(value):
        raise DataError(f"{value!r} has a character that SQL cannot hold. Remove it, and fit again.")
    return mark + value.replace(mark, mark * 2) + mark


def number(value: float) -> str:
    """A double, to within its last digit. Without an exponent DuckDB would read a DECIMAL."""
    digits = repr(float(value))
    return digits if "e" in digits else f"{digits}e0"


def exact_number(value: float) -> str:
    """This very double. SQLite may misread a decimal's last bit, so most are an integer and powers of two."""
    value = float(value)
    if math.isinf(value):
        return "9e999" if value > 0 else "-9e999"
    if abs(value) < 1e9 and Decimal(value) == Decimal(f"{value:.4f}"):
        return number(value)
    fraction, exponent = math.frexp(value)
    expression = f"CAST({int(fraction * 2**53)} AS DOUBLE)"
    exponent -= 53
    operator = "*" if exponent > 0 else "/"
    for remaining in range(abs(exponent), 0, -_LARGEST_SHIFT):
        expression += f" {operator} {2 ** min(remaining, _LARGEST_SHIFT)}"
    return f"({expression} /* {value!r} */)"


def literal(label: Label) -> str:
    if isinstance(label, str):
        return text(label)
    if isinstance(label, bool):
        return "TRUE" if label else "FALSE"
    if isinstance(label, int):
        return str(label)
    return exact_number(label)


def case(branches: Iterable[tuple[object, object]], otherwise: object = None, *, of: str = "") -> str:
    """A CASE of pairs of a condition and a result, or with `of`, of a value and a result. By default it is NULL."""
    whens = [f"WHEN {condition} THEN {result}" for condition, result in branches]
    if not whens:
        return "NULL" if otherwise is None else str(otherwise)
    opening = f"CASE {of}" if of else "CASE"
    closing = "END" if otherwise is None else f"ELSE {otherwise} END"
    return " ".join([opening, *whens, closing])


def total(terms: Sequence[str], separator: str = " + ") -> str:
    if len(terms) <= _SUM_TERMS:
        return separator.join(terms)
    groups = [terms[start : start + _SUM_TERMS] for start in range(0, len(terms), _SUM_TERMS)]
    return total([f"({separator.join(group)})" for group in groups], separator)


def largest(names: Sequence[str]) -> str:
    """The largest of a few columns. SQLite calls this max, and DuckDB greatest."""
    branches = []
    for position, name in enumerate(names[:-1]):
        beats_the_rest = " AND ".join(f"{name} >= {other}" for other in names[position + 1 :])
        branches.append((beats_the_rest, name))
    return case(branches, names[-1])


# From a database's cell to a column's code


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
