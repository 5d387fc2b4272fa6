"""What a user can say about a file that cannot be told from the file itself."""

import codecs
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields, replace
from typing import Any

from bnens._basics.arguments import check_choice, check_integer, suggestion
from bnens.exceptions import ParameterError

_LISTS = ("categorical", "numeric", "missing", "not_missing")


@dataclass(frozen=True)
class Options:
    """The keywords of `read_table`, checked. None leaves a choice to the reader."""

    categorical: tuple[str, ...] = ()
    numeric: tuple[str, ...] = ()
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
        options = cls(**{**given, **{name: _words(given.get(name)) for name in _LISTS}})
        for name, choices in (("case", ("merge", "keep")), ("decimal", ".,"), ("dates", ("day-first", "month-first"))):
            if getattr(options, name) is not None:
                check_choice(name, getattr(options, name), tuple(choices))
        if both := set(options.categorical) & set(options.numeric):
            raise ParameterError(f"Column {both.pop()!r} is declared both categorical and numeric. Choose one.")
        return replace(
            options,
            delimiter=_delimiter(options.delimiter),
            encoding=_encoding(options.encoding),
            header=_header(options.header),
            sheet=None if options.sheet is None else str(options.sheet),
        )


def _words(given: Any) -> tuple[str, ...]:
    if given is None:
        return ()
    listed = given if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    return tuple(str(word).strip() for word in listed)


def _delimiter(given: Any) -> str | None:
    mark = {"tab": "\t", "\\t": "\t", "space": " "}.get(str(given), given)
    if mark is not None and not (isinstance(mark, str) and len(mark) == 1 and mark.isascii() and mark not in '"\r\n\0'):
        raise ParameterError(f"delimiter must be one character, such as ';', or the word tab or space, not {given!r}.")
    return mark


def _encoding(given: Any) -> str | None:
    if given is None:
        return None
    try:
        "".encode(given)
    except (LookupError, TypeError):
        raise ParameterError(f"encoding={given!r} is not known. Try utf-8, utf-16, cp1252 or latin-1.") from None
    return codecs.lookup(given).name


def _header(given: Any) -> int | None:
    if given is None or given is False:
        return None if given is None else 0
    if given == 0:  # to pandas it is the first line, so either meaning would surprise someone
        raise ParameterError("header counts lines from 1. For a file with no header, give --no-header (header=False).")
    return check_integer("header", 1 if given is True else given, 1)
