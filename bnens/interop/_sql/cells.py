"""From the cells of a database's table to the codes and numbers that a model reads.

A row with a cell that the model would refuse, such as a word among numbers, is left unanswered.
"""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from bnens._basics.labels import Label
from bnens._basics.spellings import Spellings
from bnens._core.data.columns import Column, as_numbers, encode_discrete, parse_intervals
from bnens._core.data.encoding import LARGEST_GAUSSIAN
from bnens.interop._sql import dates
from bnens.interop._sql.dialects import NO_NUMBER
from bnens.interop._sql.expressions import (
    Expression,
    Term,
    at_least,
    below,
    between,
    call,
    case,
    equals,
    is_null,
    search,
)
from bnens.interop._sql.query import Query

_LARGEST_EXACT_INTEGER = 2**53
_DATE = re.compile(r"\d{4}-\d\d-\d\d")
# As `plain` spells a level that was a date or a time.
_TIME = re.compile(rf"{_DATE.pattern} \d\d:\d\d:\d\d(\.\d+)?([-+]\d\d:\d\d)?")


@dataclass(frozen=True)
class Cells:
    """The table, as one node reads it.

    Attributes
    ----------
    sources : the table's column for each of the node's features
    spellings : how the training file was read
    used : the table's columns that the query reads, as an ordered set, which all nodes share
    unsummed : None to sum unknown parents out. Otherwise such rows are left unanswered, and this gathers the parents
    """

    query: Query
    sources: Mapping[str, str]
    spellings: Spellings
    used: dict[str, None] = field(default_factory=dict)
    unsummed: dict[str, None] | None = None
    _known: dict[tuple[object, ...], Expression] = field(default_factory=dict)

    def renamed(self, outer_names: Mapping[str, str]) -> "Cells":
        """For a child that has other names for these features."""
        return replace(self, sources={name: self.sources[outer] for name, outer in outer_names.items()})

    def code(self, column: Column) -> Expression:
        """A discrete feature's code, which is never NULL. `n_states` marks an unobserved value."""
        if column.is_set_aside:
            return self.query.column(column.n_states if column.is_latent else _missing(column), "code")
        name = self.sources[column.calendar.source if column.calendar else column.name]
        if (name, column) not in self._known:
            self.used[name] = None
            self._known[name, column] = self.query.column(self._code(name, column), "code")
        return self._known[name, column]

    def value(self, column: Column) -> Expression:
        """A Gaussian feature's number, or NULL."""
        name = self.sources[column.name]
        self.used[name] = None
        number = self._number(name, is_date=column.is_date)
        self.query.unanswered.append(below(LARGEST_GAUSSIAN, call("abs", number)))
        return self.query.column(case([(between(number, -LARGEST_GAUSSIAN, LARGEST_GAUSSIAN), number)]), "value")

    def _code(self, name: str, column: Column) -> Expression:
        if column.calendar:
            code = dates.part_code(self.query, column.calendar, self._number(name, is_date=True))
            return call("coalesce", code, _missing(column))
        if column.kind == "categorical":
            return self._level(name, column)
        number = self._number(name, is_date=column.is_date)
        cuts = [self.query.dialect.double(float(cut)) for cut in column.cuts]
        return case([(is_null(number), _missing(column))], search(number, cuts, range(len(cuts) + 1)))

    def _number(self, name: str, *, is_date: bool) -> Expression:
        if (name, is_date) not in self._known:
            query = self.query
            number = dates.seconds(query, name) if is_date else query.dialect.read(query.dialect.number, name)
            self._known[name, is_date] = number = query.column(
                self._unless_marked(name, number, is_date=is_date), "number"
            )
            query.unanswered.append(at_least(call("abs", number), NO_NUMBER))
        return self._known[name, is_date]

    def _unless_marked(self, name: str, number: Expression, *, is_date: bool) -> Expression:
        """NULL where a cell is one of the user's own marks of a missing value, such as -999."""
        if not self.spellings.missing:
            return number
        dialect = self.query.dialect
        text = self.query.column(self._text(name), "text") if is_date else self._text(name)
        words = [(dialect.string(word), None) for word in self.spellings.missing]
        number = self.query.column(case(words, number, of=dialect.exactly(text)), "number")
        return case([(equals(number, dialect.double(mark)), None) for mark in self._missing_numbers()], number)

    def _missing_numbers(self) -> list[float]:
        return [number for number in map(_as_number, self.spellings.missing) if number is not None]

    def _text(self, name: str) -> Expression:
        return self.query.dialect.read(self.query.dialect.text, name)

    # Levels

    def _level(self, name: str, column: Column) -> Expression:
        """As `encode_discrete`: a level's own text, or else a number or a time that stands for a level."""
        query, dialect = self.query, self.query.dialect
        ranges = [(mark, mark, _missing(column)) for mark in self._missing_numbers()] + list(_ranges(column))
        text, otherwise = self._text(name), query.column(column.n_states, "code")
        if ranges:
            otherwise = self._located(self._level_number(name, column), ranges, column, otherwise)
            if _are_all(column, _is_double):
                return otherwise
            text = query.column(text, "text")
        if folded := self._folded_levels(name, column):
            otherwise = case(self._branches(folded), otherwise, of=dialect.exactly(call("lower", call("trim", text))))
        by_text = case(self._branches(self._spellings(name, column)), otherwise, of=dialect.exactly(text))
        return case([(is_null(text), _missing(column))], by_text)

    def _level_number(self, name: str, column: Column) -> Expression:
        dialect, are_intervals = self.query.dialect, parse_intervals(column.levels) is not None
        if _are_all(column, _is_time) or (are_intervals and any(_DATE.search(str(own)) for own in column.levels)):
            return dates.seconds(self.query, name)
        number = dialect.read(dialect.level_number, name)
        if are_intervals:  # casting one's own text could be an error
            opening = call("substr", self._text(name), 1, 1)
            return case([(equals(opening, bracket), NO_NUMBER) for bracket in "(["], number)
        if _are_all(column, _is_double):
            return self._unless_marked(name, number, is_date=False)
        return case([(dialect.read(dialect.is_text, name), NO_NUMBER)], number)  # text is taken as it is written

    def _located(
        self, number: Expression, ranges: list[tuple[float, float, int]], column: Column, otherwise: Term
    ) -> Expression:
        number, double = self.query.column(number, "number"), self.query.dialect.double
        branches = [
            (equals(number, double(low)) if low == high else between(number, double(low), double(high)), code)
            for low, high, code in ranges
        ]
        return case([(is_null(number), _missing(column)), *branches], otherwise)

    def _branches(self, codes: Mapping[str, int]) -> list[tuple[Expression, int]]:
        return [(self.query.dialect.string(text), code) for text, code in codes.items()]

    def _spellings(self, name: str, column: Column) -> dict[str, int]:
        """Each text that stands for a level or for a missing cell, with its code."""
        codes = {level: code for code, level in enumerate(column.levels) if isinstance(level, str)}
        merged = {word: codes[level] for own, word, level in self.spellings.merged if own == name and level in codes}
        printed = {text: code for code, level in enumerate(column.levels) for text in _as_printed(level)}
        return printed | merged | codes | dict.fromkeys(self.spellings.missing, _missing(column))

    def _folded_levels(self, name: str, column: Column) -> dict[str, int]:
        """The levels in lower case, if the file reader took case to mean nothing in this column."""
        if self.spellings.case != "merge" and all(own != name for own, _, _ in self.spellings.merged):
            return {}
        keys = {code: level.strip().lower() for code, level in enumerate(column.levels) if isinstance(level, str)}
        n_levels = Counter(keys.values())
        return {key: code for code, key in keys.items() if n_levels[key] == 1}


def _missing(column: Column) -> int:
    return column.n_states - column.missing_level


def _are_all(column: Column, test: Callable[[Label], bool]) -> bool:
    return bool(column.levels) and all(map(test, column.levels))


def _is_time(level: Label) -> bool:
    return isinstance(level, str) and _TIME.fullmatch(level) is not None


def _is_double(level: Label) -> bool:
    return abs(level) < _LARGEST_EXACT_INTEGER if isinstance(level, int) else isinstance(level, float)


def _as_number(level: Label) -> float | None:
    """The double that a level is or spells, if there is one."""
    if not isinstance(level, str):
        return float(level) if _is_double(level) and math.isfinite(level) else None
    try:
        number = float({"true": "1", "false": "0"}.get(level.lower(), level))
    except ValueError:
        return None
    return number if abs(number) < _LARGEST_EXACT_INTEGER else None


def _ranges(column: Column) -> Iterator[tuple[float, float, int]]:
    """From which number to which a cell has which code. The first range that holds it counts."""
    if (intervals := parse_intervals(column.levels)) is not None:
        lows, highs = (np.clip(ends, -1e308, 1e308).tolist() for ends in (intervals.lows, intervals.highs))
        yield from zip(lows, highs, intervals.codes.tolist(), strict=True)
        return
    if _are_all(column, _is_time):
        times = as_numbers(column.name, np.array(column.levels, dtype=object)).tolist()
        yield from zip(times, times, range(len(times)), strict=True)
        return
    numbers = [number for number in map(_as_number, column.levels) if number is not None]
    # A fraction also matches across precisions: its float32, or if it is a float32, each double that rounds to that.
    rounded = []
    for number in numbers:
        if not number.is_integer() and (single := float(np.float32(number))) != number:
            rounded.append((single, single))
        elif not number.is_integer():
            lower, higher = np.nextafter(np.float32(number), np.array([-np.inf, np.inf], np.float32)).tolist()
            rounded.append(
                (math.nextafter((lower + number) / 2, number), math.nextafter((higher + number) / 2, number))
            )
    for low, high in [*zip(numbers, numbers, strict=True), *rounded]:
        code = _code_of(column, low)
        if code == column.n_states and low in (0, 1):  # SQLite and MySQL hold booleans as these
            code = _code_of(column, bool(low))
        if code < column.n_states:
            yield low, high, code


def _code_of(column: Column, value: Label) -> int:
    code = np.empty(1, dtype=np.int64)
    encode_discrete(column, np.array([value], dtype=object), code)
    return int(code[0])


def _as_printed(level: Label) -> list[str]:
    """How a database may print a level that was a boolean or a number."""
    if isinstance(level, str):
        return []
    if isinstance(level, bool):
        return [str(level), str(level).lower(), str(int(level))]
    if isinstance(level, int) or level.is_integer():
        return [str(int(level)), f"{int(level)}.0"]
    return [repr(level)]
