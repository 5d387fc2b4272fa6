"""Weka's ARFF format: quoting, comments, sparse rows, dates and strings."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from bnens._basics.arguments import listing
from bnens.exceptions import DataError
from bnens.io._formats.text import TextFile
from bnens.io._source import Source, check_names

# A quoted value, a bare one, a mark, or a quote that is never closed.
_TOKEN = re.compile(r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+"|[^\s,{}%'"][^\s,{}%]*|[,{}%'"]""")
_ROW_WEIGHT = "row_weight"
_ESCAPES = {"n": "\n", "t": "\t", "r": "\r"}
_JAVA_DATE = {"yyyy": "%Y", "yy": "%y", "MMMM": "%B", "MMM": "%b", "MM": "%m", "dd": "%d", "HH": "%H"}
_JAVA_DATE |= {"hh": "%I", "mm": "%M", "ss": "%S", "SSS": "%f", "M": "%m", "d": "%d", "a": "%p", "Z": "%z"}
_TYPES = {"numeric": pa.float64(), "string": pa.string(), "date": pa.timestamp("us")}
_TYPES["nominal"] = pa.dictionary(pa.int32(), pa.string())


class _Attribute(NamedTuple):
    """`kind` is "numeric", "nominal", "string" or "date"."""

    name: str
    kind: str
    levels: tuple[str, ...] = ()
    date_format: str = "ISO8601"


class _LineError(Exception):
    def __init__(self, number: int, problem: str) -> None:
        super().__init__(f"line {number}: {problem}")


class ArffSource(Source):
    """Nominal attributes keep their declared levels."""

    def __init__(self, file: TextFile) -> None:
        super().__init__(file.path, file.label)
        self._file, self.notices = file, file.notices
        with self._lines() as lines:
            self._attributes = _read_header(lines)
        self.names = [attribute.name for attribute in self._attributes]
        check_names(self.label, self.names)
        if self._has_weights():
            self.add_weights()

    def _has_weights(self) -> bool:
        with self._lines() as lines:
            _read_header(lines)
            return any("{" in tokens[1:] for _, tokens in lines)

    def add_weights(self) -> None:
        """Show the rows' weights as the first column, so that the last is still the class."""
        name = _ROW_WEIGHT
        while name in self.names:
            name += "_"
        self.weight, self.names = name, [name, *self.names]

    @contextmanager
    def _lines(self) -> Iterator[Iterator[tuple[int, list[str]]]]:
        try:
            yield _tokenize(self._file.lines())
        except _LineError as error:
            raise DataError(f"{self.label} is not valid ARFF, {error}.") from None

    def tables(self) -> Iterator[pa.Table]:
        with self._lines() as lines:
            attributes = _read_header(lines)
            read = _read_row if self.weight is None else _read_weighted_row
            rows = ((number, read(number, tokens, attributes)) for number, tokens in lines)
            columns = attributes if self.weight is None else [_Attribute(self.weight, "numeric"), *attributes]
            while block := dict(islice(rows, min(self.chunk_rows, 16_384))):
                cells = pd.DataFrame(list(block.values()), index=list(block), dtype=object)
                yield pa.table({str(i): _convert(attribute, cells[i]) for i, attribute in enumerate(columns)})

    def locate(self, rows: Sequence[int]) -> list[str]:
        with self._lines() as lines:
            _read_header(lines)
            return [f"line {line:,}" for row, (line, _) in enumerate(islice(lines, rows[-1] + 1)) if row in rows]


def _tokenize(lines: Iterable[str]) -> Iterator[tuple[int, list[str]]]:
    for number, line in enumerate(lines, start=1):
        if line.lstrip().startswith("%"):
            continue
        tokens = _TOKEN.findall(line)
        if "%" in tokens:
            tokens = tokens[: tokens.index("%")]
        if "'" in tokens or '"' in tokens:
            raise _LineError(number, "a quote is not closed")
        if tokens:
            yield number, tokens


def _text(token: str) -> str:
    if token[0] not in "'\"":
        return token
    return (
        re.sub(r"\\(.)", lambda match: _ESCAPES.get(match[1], match[1]), token[1:-1]) if "\\" in token else token[1:-1]
    )


def _fields(tokens: list[str]) -> list[list[str]]:
    """The tokens between commas."""
    fields: list[list[str]] = [[]]
    for token in tokens:
        if token == ",":
            fields.append([])
        else:
            fields[-1].append(token)
    return fields


def _values(tokens: list[str]) -> list[str | None]:
    """Values apart by commas or, if there is none, by spaces. Only a bare ? is missing."""
    fields = _fields(tokens) if "," in tokens else [[token] for token in tokens]
    return [None if field in ([], ["?"]) else " ".join(map(_text, field)) for field in fields]


def _read_header(lines: Iterator[tuple[int, list[str]]]) -> list[_Attribute]:
    attributes, number = [], 1
    for number, tokens in lines:
        keyword = tokens[0].lower()
        if keyword == "@attribute":
            attributes.append(_read_attribute(number, tokens))
        elif keyword == "@data" and attributes:
            return attributes
        elif keyword != "@relation":
            raise _LineError(number, f"expected @attribute, not {tokens[0][:40]!r}")
    raise _LineError(number, "the file ends before @data")


def _read_attribute(number: int, tokens: list[str]) -> _Attribute:
    if len(tokens) < 3:
        raise _LineError(number, "an attribute needs a name and a type")
    name, kind = _text(tokens[1]), tokens[2].lower()
    if kind in ("numeric", "real", "integer"):
        return _Attribute(name, "numeric")
    if kind == "{" and tokens[-1] == "}":
        levels = (level for level in _values(tokens[3:-1]) if level is not None)
        return _Attribute(name, "nominal", tuple(dict.fromkeys(levels)))
    if kind == "date" and len(tokens) > 3:
        pieces = "|".join(sorted(_JAVA_DATE, key=len, reverse=True))
        pattern = re.sub(f"'([^']*)'|{pieces}", lambda match: _JAVA_DATE.get(match[0], match[1]), _text(tokens[3]))
        return _Attribute(name, kind, date_format=pattern)
    if kind in ("string", "date"):
        return _Attribute(name, kind)
    raise _LineError(number, f"the type of {name!r} must be numeric, string, date or a list of levels in braces")


def _read_weighted_row(number: int, tokens: list[str], attributes: list[_Attribute]) -> list[str | None]:
    """The row's weight, which is 1 unless it stands in braces at the end, and then its values."""
    if "{" not in tokens[1:]:
        return ["1", *_read_row(number, tokens, attributes)]
    start = tokens.index("{", 1)
    braces = [token for token in tokens[start:] if token != ","]
    if len(braces) != 3 or braces[2] != "}":
        raise _LineError(number, "a weight must be one number in braces at the end of its row, as in {2}")
    end = start - 1 if start > 1 and tokens[start - 1] == "," else start
    return [braces[1], *_read_row(number, tokens[:end], attributes)]


def _read_row(number: int, tokens: list[str], attributes: list[_Attribute]) -> list[str | None]:
    if tokens[0] != "{":
        if len(values := _values(tokens)) != len(attributes):
            raise _LineError(number, f"it has {len(values)} values for {len(attributes)} attributes")
        return values
    if tokens[-1] != "}":
        raise _LineError(number, "a sparse row is not closed")
    # What a sparse row leaves out is zero, or the first level.
    values = ["0" if attribute.kind == "numeric" else next(iter(attribute.levels), None) for attribute in attributes]
    for field in filter(None, _fields(tokens[1:-1])):
        if len(field) != 2 or not re.fullmatch("[0-9]{1,9}", field[0]) or int(field[0]) >= len(attributes):
            raise _LineError(number, f"a sparse entry must be an index below {len(attributes)} and a value")
        values[int(field[0])] = _values(field[1:])[0]
    return values


def _convert(attribute: _Attribute, cells: pd.Series) -> pa.Array:
    """`cells` is indexed by line number."""
    values: Any = cells
    expected = "text"
    if attribute.kind == "nominal":
        codes = pd.Index(attribute.levels, dtype=object).get_indexer(cells)
        values = pd.Series(pd.Categorical.from_codes(codes, attribute.levels), index=cells.index)
        expected = f"one of {listing(attribute.levels)}"
    elif attribute.kind == "numeric":
        # pandas only finds the numbers here: its own parser can be off in the last digit.
        finite = np.isfinite(pd.to_numeric(cells, errors="coerce").astype(np.float64))
        values, expected = cells.where(finite).astype(np.float64), "a finite number"
    elif attribute.kind == "date":
        expected = f"a date like {attribute.date_format}"
        try:
            values = pd.to_datetime(cells, format=attribute.date_format, errors="coerce", utc=True).dt.tz_localize(None)
        except (ValueError, re.error):
            values = cells.where(cells.isna())
    if len(bad := cells[values.isna() & cells.notna()]):
        raise _LineError(bad.index[0], f"{attribute.name!r} is {bad.iloc[0][:40]!r}, which is not {expected}")
    return pa.array(values, _TYPES[attribute.kind], from_pandas=True, safe=False)
