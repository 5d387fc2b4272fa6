"""The grammar of ARFF: tokens, attribute declarations and rows.

To Weka, commas and white space are the same separator, and a run of them is one. Where a line makes no sense that
way, it is read as other programs write it: only commas separate, and an empty field is missing.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import NamedTuple

from bnens.io._sources.formats.arff.java_dates import JavaDatePattern

# A quoted value, a bare one, a mark, or a quote that is never closed.
_TOKEN = re.compile(r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+"|[^\s,{}%'"][^\s,{}%]*|[,{}%'"]""")
_ESCAPES = {"n": "\n", "t": "\t", "r": "\r"}


class Line(NamedTuple):
    number: int
    tokens: list[str]


class Attribute(NamedTuple):
    """One declared column.

    Attributes
    ----------
    kind : "numeric", "nominal", "string" or "date"
    levels : a nominal attribute's levels, as the commas between them part them
    weka_levels : its levels as Weka reads them, parted by spaces too
    date_pattern : a date's Java pattern; None for ISO 8601
    """

    name: str
    kind: str
    levels: tuple[str, ...] = ()
    weka_levels: tuple[str, ...] = ()
    date_pattern: str | None = None


class LineError(Exception):
    def __init__(self, number: int, problem: str) -> None:
        super().__init__(f"line {number}: {problem}")


def tokenize(lines: Iterable[str]) -> Iterator[Line]:
    """Each line that holds more than a comment and separators."""
    for number, line in enumerate(lines, start=1):
        if line.lstrip().startswith("%"):
            continue
        tokens = _TOKEN.findall(line)
        if "%" in tokens:
            tokens = tokens[: tokens.index("%")]
        if "'" in tokens or '"' in tokens:
            raise LineError(number, "a quote is not closed")
        if tokens:
            yield Line(number, tokens)


def read_declarations(lines: Iterator[Line]) -> tuple[list[Attribute], Iterator[Line]]:
    """The attributes, and the lines that hold the rows."""
    attributes: list[Attribute] = []
    number = 1
    for number, tokens in lines:
        words = _without_commas(tokens)
        keyword = words[0].lower() if words else ""
        if keyword == "@attribute":
            attributes.append(_read_attribute(number, tokens))
        elif keyword == "@data" and attributes:
            first_row = [Line(number, tokens[1:])] if len(words) > 1 else []
            return attributes, chain(first_row, lines)
        elif keyword not in ("@relation", ""):
            raise LineError(number, f"expected @attribute, not {words[0][:40]!r}")
    raise LineError(number, "the file ends before @data")


def has_weight(line: Line) -> bool:
    return line.tokens.count("{") > (1 if _is_sparse(line.tokens) else 0)


def split_weight(line: Line) -> tuple[Line, str]:
    """The row without its weight, and the weight, which is 1 unless it stands in braces at the end."""
    if not has_weight(line):
        return line, "1"
    start = len(line.tokens) - 1 - line.tokens[::-1].index("{")
    braces = _without_commas(line.tokens[start:])
    if len(braces) != 3 or braces[2] != "}":
        raise LineError(line.number, "a weight must be one number in braces at the end of its row, as in {2}")
    return Line(line.number, line.tokens[:start]), _unquote(braces[1])


def read_row(line: Line, attributes: Sequence[Attribute]) -> list[str | None]:
    """A value for each attribute, with None for a missing one."""
    words = _without_commas(line.tokens)
    if _is_sparse(words):
        return _read_sparse_row(line.number, words, attributes)
    if "{" in words or "}" in words:
        raise LineError(line.number, "a brace stands among the values. Quote a value that holds one")
    if len(words) == len(attributes):
        return [_value(word) for word in words]
    fields = _comma_fields(line.tokens)
    while len(fields) > len(attributes) and not fields[-1]:
        fields.pop()
    if "," not in line.tokens or len(fields) != len(attributes):
        raise LineError(line.number, f"it has {len(words)} values for {len(attributes)} attributes")
    return [_joined_value(field) for field in fields]


def _read_attribute(number: int, tokens: list[str]) -> Attribute:
    words = _without_commas(tokens)
    if len(words) < 3:
        raise LineError(number, "an attribute needs a name and a type")
    name, kind = _unquote(words[1]), words[2].lower()
    if kind in ("numeric", "real", "integer"):
        return Attribute(name, "numeric")
    if kind == "{" and words[-1] == "}":
        inside = tokens[tokens.index("{") + 1 : tokens.index("}")]
        weka_levels = _distinct(map(_value, _without_commas(inside)))
        levels = _distinct(map(_joined_value, _comma_fields(inside))) if "," in inside else weka_levels
        return Attribute(name, "nominal", levels, weka_levels)
    if kind == "date" and len(words) > 3:
        pattern = _unquote(words[3])
        try:
            JavaDatePattern(pattern)
        except ValueError as error:
            raise LineError(number, str(error)) from None
        return Attribute(name, kind, date_pattern=pattern)
    if kind in ("string", "date"):
        return Attribute(name, kind)
    raise LineError(number, f"the type of {name!r} must be numeric, string, date or a list of levels in braces")


def _read_sparse_row(number: int, words: list[str], attributes: Sequence[Attribute]) -> list[str | None]:
    if words[-1] != "}":
        raise LineError(number, "a sparse row is not closed")
    values = [_sparse_default(attribute) for attribute in attributes]
    entries = words[1:-1]
    for start in range(0, len(entries), 2):
        index = entries[start]
        is_index = re.fullmatch("[0-9]{1,9}", index) and int(index) < len(attributes)
        if not is_index or start + 1 == len(entries):
            raise LineError(number, f"a sparse entry must be an index below {len(attributes)} and a value")
        values[int(index)] = _value(entries[start + 1])
    return values


def _sparse_default(attribute: Attribute) -> str | None:
    """What a sparse row leaves out is zero, or the first level."""
    if attribute.kind == "numeric":
        return "0"
    return attribute.levels[0] if attribute.levels else None


def _is_sparse(tokens: list[str]) -> bool:
    return next((token for token in tokens if token != ","), None) == "{"


def _without_commas(tokens: list[str]) -> list[str]:
    return [token for token in tokens if token != ","]


def _comma_fields(tokens: list[str]) -> list[list[str]]:
    """The tokens between each comma and the next."""
    fields: list[list[str]] = [[]]
    for token in tokens:
        if token == ",":
            fields.append([])
        else:
            fields[-1].append(token)
    return fields


def _value(token: str) -> str | None:
    """Only a bare ? is missing."""
    return None if token == "?" else _unquote(token)


def _joined_value(field: list[str]) -> str | None:
    if field in ([], ["?"]):
        return None
    return " ".join(map(_unquote, field))


def _unquote(token: str) -> str:
    if token[0] not in "'\"":
        return token
    if "\\" not in token:
        return token[1:-1]
    return re.sub(r"\\(.)", lambda match: _ESCAPES.get(match[1], match[1]), token[1:-1])


def _distinct(values: Iterable[str | None]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(value for value in values if value is not None))
