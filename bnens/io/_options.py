"""What the reader assumes, the options by which a user overrules it, and the notices that say what it assumed.

A message names an argument in backticks, as Python writes it: `target`, `header=False`, `missing=['NA']`, or
`categorical=[...]` for a value that the user must fill in. The command line rewords these as its own flags.
"""

import codecs
import unicodedata
import warnings
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, fields, replace
from itertools import combinations
from typing import Any

from bnens._basics.arguments import check_choice, check_integer, suggestion
from bnens.exceptions import ParameterError, ReadingWarning

# Missing in any column.
MISSING = ("", "?", "NaN", "nan", "NAN", "NaT", "NULL", "null", "N/A", "n/a", "#N/A", "#NULL!", "<NA>", "\\N")
# In any case of letters. Missing among numbers, dates and booleans; among words, each may be a real level.
MISSING_OR_LEVEL = (
    *("na", "n.a.", "n.a", "n/a", "#n/a", "nan", "null", "none", "nil", "missing", "(blank)"),
    *(".", "-", "--", "\N{EN DASH}", "\N{EM DASH}"),
)
# What a spreadsheet shows, and saves, for a formula that failed. Missing, with a notice.
FORMULA_ERRORS = (
    *("#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#SPILL!", "#CALC!", "#FIELD!", "#BLOCKED!", "#CONNECT!"),
    *("#BUSY!", "#UNKNOWN!", "#GETTING_DATA", "#ERROR!"),
)

# The value of `Options.header` for a file that has none. Lines count from 1.
NO_HEADER = 0
_LISTS = ("categorical", "numeric", "text", "missing", "not_missing")
_CHOICES = {"case": ("merge", "keep"), "decimal": (".", ","), "dates": ("day-first", "month-first")}
_DELIMITER_NAMES = {"tab": "\t", "\\t": "\t", "space": " "}

_MAX_NOTICES = 30


@dataclass(frozen=True)
class Options:
    """The keywords of `read_table`, checked. None leaves a choice to the reader."""

    categorical: tuple[str, ...] = ()
    numeric: tuple[str, ...] = ()
    text: tuple[str, ...] = ()
    missing: tuple[str, ...] = ()
    not_missing: tuple[str, ...] = ()
    case: str | None = None
    decimal: str | None = None
    dates: str | None = None
    delimiter: str | None = None
    encoding: str | None = None
    header: int | None = None
    sheet: str | None = None

    @classmethod
    def of(cls, given: Mapping[str, Any]) -> "Options":
        known = [field.name for field in fields(cls)]
        for name in given:
            if name not in known:
                raise ParameterError(f"{name!r} is not an option of the reader. {suggestion(name, known)}")
        values = {**given, **{name: _words(given.get(name)) for name in _LISTS}}
        for name, choices in _CHOICES.items():
            if given.get(name) is not None:
                check_choice(name, given[name], choices)
        options = cls(**values)
        for first, second in combinations(("categorical", "numeric", "text"), 2):
            if both := set(values[first]) & set(values[second]):
                raise ParameterError(f"Column {both.pop()!r} is declared both {first} and {second}. Choose one.")
        return replace(
            options,
            delimiter=_delimiter(options.delimiter),
            encoding=_encoding(options.encoding),
            header=_header(options.header),
            sheet=None if options.sheet is None else str(options.sheet),
        )

    @property
    def declared(self) -> tuple[str, ...]:
        """The columns whose type the user gave."""
        return self.categorical + self.numeric + self.text


def _words(given: Any) -> tuple[str, ...]:
    """One word or a list of them, as a tuple of stripped strings."""
    if given is None:
        return ()
    if isinstance(given, str) or not isinstance(given, Iterable):
        given = [given]
    return tuple(str(word).strip() for word in given)


def _delimiter(given: Any) -> str | None:
    if given is None:
        return None
    mark = _DELIMITER_NAMES.get(str(given), given)
    is_character = isinstance(mark, str) and len(mark) == 1 and mark.isascii()
    if not is_character or mark in '"\r\n\0':
        raise ParameterError(
            f"`delimiter` must be one character, such as ';', or the word tab or space, not {given!r}."
        )
    return mark


def _encoding(given: Any) -> str | None:
    if given is None:
        return None
    try:
        "".encode(given)
    except (LookupError, TypeError):
        raise ParameterError(f"`encoding={given!r}` is not known. Try utf-8, utf-16, cp1252 or latin-1.") from None
    return codecs.lookup(given).name


def _header(given: Any) -> int | None:
    if given is None:
        return None
    if isinstance(given, bool):
        return 1 if given else NO_HEADER
    if given == 0:  # to pandas it is the first line, so either meaning would surprise someone
        raise ParameterError("`header` counts lines from 1. For a file with no header, give `header=False`.")
    return check_integer("header", given, 1)


def notify(notices: Iterable[str]) -> None:
    """Raise a ReadingWarning for each distinct notice."""
    distinct = list(dict.fromkeys(notices))
    if len(distinct) > _MAX_NOTICES:
        distinct[_MAX_NOTICES:] = [f"There are {len(distinct) - _MAX_NOTICES:,} more notices like these."]
    for notice in distinct:
        warnings.warn(notice, ReadingWarning, stacklevel=4)


def normalized(text: str) -> str:
    """The text without differences of case, spacing, a closing period or the Unicode form of a letter."""
    words = " ".join(unicodedata.normalize("NFKC", text).casefold().split())
    return words.rstrip(".") or words


def group_by(key: Callable[[Any], Any], items: Iterable[Any]) -> dict[Any, list[Any]]:
    """The items under their keys, in order: by `normalized`, ["A", "b", "a"] gives {"a": ["A", "a"], "b": ["b"]}."""
    groups: dict[Any, list[Any]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups
