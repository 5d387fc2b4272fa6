"""Weka's ARFF format: quoting, comments, sparse rows, row weights, dates and strings.

To Weka, commas and white space are the same separator, and a run of them is one. Where a line makes no sense that
way, it is read as other programs write it: only commas separate, and an empty field is missing.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import date, datetime, timedelta
from itertools import chain, islice
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from bnens._basics.arguments import listing
from bnens.exceptions import DataError
from bnens.io._sources.files import TextFile, TextSource
from bnens.io._sources.source import locate_lines

_WEIGHT_NAME = "row_weight"
_BLOCK_ROWS = 16_384

# A quoted value, a bare one, a mark, or a quote that is never closed.
_TOKEN = re.compile(r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+"|[^\s,{}%'"][^\s,{}%]*|[,{}%'"]""")
_ESCAPES = {"n": "\n", "t": "\t", "r": "\r"}

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
# The patterns of dates are those of Java's SimpleDateFormat, which may name a time zone.
_ZONES_BY_HOURS = {
    -10: "HST", -8: "PST", -7: "MST PDT", -6: "CST MDT", -5: "EST CDT", -4: "EDT", 0: "Z UTC GMT WET",
    1: "WEST BST CET", 2: "CEST EET", 3: "EEST MSK", 8: "SGT HKT", 9: "JST KST", 10: "AEST", 11: "AEDT",
    12: "NZST", 13: "NZDT",
}  # fmt: skip
_ZONE_HOURS = {zone: hours for hours, zones in _ZONES_BY_HOURS.items() for zone in zones.split()}
_OFFSET = r"(?:GMT|UTC)?([-+])(\d\d?):?(\d\d)?"
_ZONE = r"(?:GMT|UTC)?[-+]\d\d?:?(?:\d\d)?|[a-z]{1,4}"
_MONTH_NAME = "jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sep(?:t|tember)?"
_MONTH_NAME += "|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?"
_NUMBER_LETTERS = "yMLdDHkKhmsSu"
_TEXT_FORMS = {"E": "(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*", "a": "am|pm", "G": "ad", **dict.fromkeys("zZX", _ZONE)}
# Quoted text, a run of one letter, or any other character.
_PIECE = re.compile(r"''|'(?:[^']|'')*'|([A-Za-z])\1*|.", re.S)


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


class ArffSource(TextSource):
    """An ARFF file's rows as typed columns. Nominal attributes keep their declared levels."""

    _HAS_BLOCKS = False

    def __init__(self, file: TextFile) -> None:
        super().__init__(file)
        with self._reading() as (attributes, lines):
            self.set_names([attribute.name for attribute in attributes])
            self._attributes = _settle_levels(attributes, lines)
        # Tokenizing is slow, so the lines that cannot hold a weight are passed on as empty.
        candidates = (line if "@" in line or "{" in line.lstrip()[1:] else "" for line in file.lines())
        with self._reading(candidates) as (_, lines):
            if any(map(has_weight, lines)):
                self.add_weights()

    def add_weights(self) -> None:
        """Show the rows' weights as the first column, so that the last is still the class."""
        name = _WEIGHT_NAME
        while name in self.names:
            name += "_"
        self.weight = name
        self.names = [name, *self.names]

    def tables(self) -> Iterator[pa.Table]:
        columns = self._attributes
        if self.weight is not None:
            columns = [Attribute(self.weight, "numeric"), *columns]
        with self._reading() as (_, lines):
            while rows := {line.number: self._row(line) for line in islice(lines, min(self.chunk_rows, _BLOCK_ROWS))}:
                cells = pd.DataFrame(list(rows.values()), index=list(rows), dtype=object)
                yield pa.table({str(i): _convert(attribute, cells[i]) for i, attribute in enumerate(columns)})

    def locate(self, rows: Sequence[int]) -> list[str]:
        with self._reading() as (_, lines):
            return locate_lines((line.number for line in lines), rows)

    def _row(self, line: Line) -> list[str | None]:
        if self.weight is None:
            return read_row(line, self._attributes)
        line, weight = split_weight(line)
        return [weight, *read_row(line, self._attributes)]

    @contextmanager
    def _reading(self, lines: Iterator[str] | None = None) -> Iterator[tuple[list[Attribute], Iterator[Line]]]:
        """The declared attributes and the rows' lines, with a fault in either turned into a DataError."""
        try:
            yield read_declarations(tokenize(lines or self.file.lines()))
        except LineError as error:
            raise DataError(f"{self.label} is not valid ARFF, {error}.") from None


def _settle_levels(attributes: list[Attribute], lines: Iterator[Line]) -> list[Attribute]:
    """{a b, c} declares three levels to Weka, and two to other programs. The rows show which is meant."""
    settled = list(attributes)
    only_in_weka = {i: set(attribute.weka_levels) - set(attribute.levels) for i, attribute in enumerate(attributes)}
    doubtful = {position: levels for position, levels in only_in_weka.items() if levels}
    for line in lines:
        if not doubtful:
            break
        values = read_row(split_weight(line)[0], attributes)
        for position in [position for position, levels in doubtful.items() if values[position] in levels]:
            settled[position] = attributes[position]._replace(levels=attributes[position].weka_levels)
            del doubtful[position]
    return settled


def _convert(attribute: Attribute, cells: pd.Series) -> pa.Array:
    """A column of texts, indexed by line number, as the attribute's type."""
    if attribute.kind == "nominal":
        codes = pd.Index(attribute.levels, dtype=object).get_indexer(cells)
        values = pa.DictionaryArray.from_arrays(
            pa.array(codes, pa.int32(), mask=codes < 0), pa.array(attribute.levels, pa.string())
        )
        expected = f"one of {listing(attribute.levels)}"
    elif attribute.kind == "numeric":
        cells = cells.mask(cells == "NaN")  # Weka's own value for a missing number
        # pandas only finds the numbers here: its own parser can be off in the last digit.
        is_finite = np.isfinite(pd.to_numeric(cells, errors="coerce").astype(np.float64))
        values = pa.array(cells.where(is_finite).astype(np.float64), from_pandas=True)
        expected = "a finite number"
    elif attribute.kind == "date":
        values = _parse_dates(cells, attribute.date_pattern)
        expected = f"a date like {attribute.date_pattern or '2024-01-31T23:59:59'}"
    else:
        return pa.array(cells, pa.string(), from_pandas=True)
    unread = cells[values.is_null().to_numpy(zero_copy_only=False) & cells.notna()]
    if len(unread):
        raise LineError(unread.index[0], f"{attribute.name!r} is {unread.iloc[0][:40]!r}, which is not {expected}")
    return values


def _parse_dates(cells: pd.Series, pattern: str | None) -> pa.Array:
    """Times in UTC, with a null for each text that is none."""
    if pattern is None:
        times = pd.to_datetime(cells, format="ISO8601", errors="coerce", utc=True).dt.tz_localize(None)
        return pa.array(times, pa.timestamp("us"), from_pandas=True, safe=False)
    parser = JavaDatePattern(pattern)
    parsed = {text: parser.parse(text) for text in cells.dropna().unique()}
    return pa.array([parsed.get(text) for text in cells], pa.timestamp("us"))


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
    """A row such as {1 X, 3 Y}, which gives only some attributes, each by its index."""
    if words[-1] != "}":
        raise LineError(number, "a sparse row is not closed")
    # What the row leaves out is zero, or the first level.
    values = ["0" if own.kind == "numeric" else next(iter(own.levels), None) for own in attributes]
    entries = words[1:-1]
    for start in range(0, len(entries), 2):
        index = entries[start]
        is_index = re.fullmatch("[0-9]{1,9}", index) and int(index) < len(attributes)
        if not is_index or start + 1 == len(entries):
            raise LineError(number, f"a sparse entry must be an index below {len(attributes)} and a value")
        values[int(index)] = _value(entries[start + 1])
    return values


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


class JavaDatePattern:
    """A pattern of Java's SimpleDateFormat, such as "M/d/yyyy H:mm". A letter that cannot be read raises ValueError.

    It does not map onto strptime's: S counts milliseconds, yy takes four digits too, and k, K and z have no equal.
    """

    def __init__(self, pattern: str) -> None:
        pieces = [match[0] for match in _PIECE.finditer(pattern)]
        self._fields = [piece for piece in pieces if _is_field(piece)]
        forms = map(_regex, pieces, [*pieces[1:], ""])
        self._regex = re.compile("".join(forms), re.IGNORECASE | re.ASCII)

    def parse(self, text: str) -> datetime | None:
        """The time in UTC, or None if the text does not fit the pattern or names no real time."""
        match = self._regex.fullmatch(text.strip())
        if match is None:
            return None
        try:
            return _assemble(dict(zip(self._fields, match.groups(), strict=True)))
        except (ValueError, KeyError, OverflowError):
            return None


def _is_field(piece: str) -> bool:
    return piece.isascii() and piece.isalpha()


def _is_month_name(piece: str) -> bool:
    return piece.startswith(("MMM", "LLL"))


def _is_number(piece: str) -> bool:
    return _is_field(piece) and piece[0] in _NUMBER_LETTERS and not _is_month_name(piece)


def _regex(piece: str, following: str) -> str:
    """The regular expression for one piece of a pattern, with a group if it is a field such as yyyy."""
    if piece == "''":
        return "'"
    if not _is_field(piece):
        literal = piece[1:-1].replace("''", "'") if piece[0] == "'" else piece
        return re.escape(literal)
    if _is_month_name(piece):
        return rf"\s*({_MONTH_NAME})"
    if _is_number(piece):
        # The number of letters matters only where it must part two numbers.
        digits = len(piece) if _is_number(following) else "1,9"
        return rf"\s*(\d{{{digits}}})"
    if piece[0] in _TEXT_FORMS:
        return rf"\s*({_TEXT_FORMS[piece[0]]})"
    raise ValueError(f"{piece!r} cannot be read in a date pattern. A year is yyyy, a month MM and a day dd")


def _assemble(fields: dict[str, str]) -> datetime:
    """The time that the fields' texts give. As in Java, what the pattern lacks comes from 1970-01-01 00:00."""
    texts = {piece[0]: text for piece, text in fields.items()}
    year = int(texts.get("y", 1970))
    if ("y" in fields or "yy" in fields) and len(texts["y"]) == 2:
        earliest = date.today().year - 80  # Java's rule: within 80 years before this one, or 20 after
        year = earliest + (year - earliest) % 100
    month = texts.get("M") or texts.get("L") or "1"
    month_number = int(month) if month.isdigit() else _MONTHS.index(month[:3].lower()) + 1
    clock = _hour(texts), int(texts.get("m", 0)), int(texts.get("s", 0)), _microseconds(texts.get("S", "0"))
    time = datetime(year, month_number, int(texts.get("d", 1)), *clock)
    if "D" in texts:
        time = time.replace(month=1, day=1) + timedelta(days=int(texts["D"]) - 1)
        if time.year != year:
            raise ValueError("The year has no such day.")
    return time - _zone_offset(texts.get("z") or texts.get("Z") or texts.get("X") or "Z")


def _hour(texts: dict[str, str]) -> int:
    """The hour from 0 to 23. Java's H runs from 0 to 23, k from 1 to 24, K from 0 to 11, and h from 1 to 12."""
    if "H" in texts:
        return int(texts["H"])
    if "k" in texts:
        return 0 if int(texts["k"]) == 24 else int(texts["k"])
    hour = int(texts.get("h") or texts.get("K") or 0)
    if hour > 12:
        raise ValueError("The clock has twelve hours.")
    is_afternoon = texts.get("a", "").lower() == "pm"
    return hour % 12 + (12 if is_afternoon else 0)


def _microseconds(digits: str) -> int:
    """To Java the digits count milliseconds. It refuses more than 999, which can only be meant as a fraction."""
    if len(digits) <= 3:
        return 1000 * int(digits)
    return int(digits[:6].ljust(6, "0"))


def _zone_offset(zone: str) -> timedelta:
    match = re.fullmatch(_OFFSET, zone.upper())
    if match is None:
        return timedelta(hours=_ZONE_HOURS[zone.upper()])
    sign, hours, minutes = match.groups("0")
    offset = timedelta(hours=int(hours), minutes=int(minutes))
    return -offset if sign == "-" else offset
