"""JSON objects, one a line or in an array. Values become text, so that their types are inferred as a CSV file's are."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

import pyarrow as pa

from bnens.exceptions import DataError
from bnens.io._sources.files import TextFile, TextSource
from bnens.io._sources.source import check_width, locate_lines, text_table, unambiguous_number

# An array is parsed whole, into objects of about ten times its size.
_MAX_ARRAY_LENGTH = 200_000_000


class JsonLinesSource(TextSource):
    def __init__(self, file: TextFile) -> None:
        super().__init__(file)
        keys: dict[str, None] = {}
        n_rows = 0
        for _, row in self._rows():
            keys.update(dict.fromkeys(row))
            check_width(self.label, len(keys))
            n_rows += 1
        if not keys:
            raise DataError(f"{self.label} is empty.")
        if n_rows == 1 and (file.stored.suffix == ".json" or len(keys) == 1) and _holds_table(row):
            raise DataError(
                f"{self.label} is one object with a table nested in it. Save the rows as an array of objects, "
                "as pandas does with to_json(orient='records')."
            )
        self._keys = list(keys)
        self.names = list(keys)
        self.text_positions = range(len(keys))

    def tables(self) -> Iterator[pa.Table]:
        rows = ([_as_text(row.get(key)) for key in self._keys] for _, row in self._rows())
        while block := list(islice(rows, min(self.chunk_rows, 8192))):
            yield text_table(block)

    def locate(self, rows: Sequence[int]) -> list[str]:
        return locate_lines((number for number, _ in self._rows()), rows)

    def _rows(self) -> Iterator[tuple[int, dict[str, Any]]]:
        """Each object, with the number of its line."""
        decoder = _decoder()
        for number, line in enumerate(self.file.lines(), start=1):
            if not line.strip():
                continue
            try:
                row = decoder.decode(line)
            except RecursionError:
                raise self._line_error(number, "it is nested too deeply") from None
            except ValueError as error:
                raise self._line_error(number, getattr(error, "msg", str(error))) from None
            if not isinstance(row, dict):
                raise self._line_error(number, "it is not an object")
            yield number, row

    def _line_error(self, number: int, reason: str) -> DataError:
        return DataError(
            f"{self.label}, line {number:,}: {reason}. JSON Lines has one whole object on each line, "
            'such as {"size": 3, "class": "a"}.'
        )


class JsonArraySource(JsonLinesSource):
    _HAS_BLOCKS = False

    def locate(self, rows: Sequence[int]) -> list[str]:
        return [f"object {row + 1:,}" for row in rows]

    def _rows(self) -> Iterator[tuple[int, dict[str, Any]]]:
        """Each object, with its number."""
        with self.file.open_text() as text:
            content = text.read(_MAX_ARRAY_LENGTH + 1)
        if len(content) > _MAX_ARRAY_LENGTH:
            raise self._array_error(f"it is past the limit of {_MAX_ARRAY_LENGTH:,} characters")
        try:
            rows = _decoder().decode(content)
        except RecursionError:
            raise self._array_error("it is nested too deeply") from None
        except ValueError as error:
            raise self._array_error(str(error)) from None
        for number, row in enumerate(rows, start=1):
            if not isinstance(row, dict):
                raise self._array_error(f"item {number:,} is not an object")
            yield number, row

    def _array_error(self, reason: str) -> DataError:
        return DataError(
            f"{self.label} cannot be read as a JSON array: {reason}. Give one object for each row, in an array or, "
            'for any number of rows, on lines of their own, such as {"size": 3, "class": "a"}.'
        )


def _decoder() -> json.JSONDecoder:
    """Numbers stay as they are written."""
    return json.JSONDecoder(
        object_pairs_hook=_as_object, parse_float=unambiguous_number, parse_int=str, parse_constant=str
    )


def _holds_table(row: dict[str, Any]) -> bool:
    """Whether an object has a list of rows in it, or is made of columns."""
    has_rows = any(isinstance(value, list) and value and isinstance(value[0], dict) for value in row.values())
    return has_rows or all(isinstance(value, list | dict) for value in row.values())


def _as_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    row = {_escape_surrogates(key).strip(): value for key, value in pairs}
    if len(row) < len(pairs):
        repeated, _ = Counter(key.strip() for key, _ in pairs).most_common(1)[0]
        raise ValueError(f"the key {repeated!r} is there twice")
    return row


def _as_text(value: Any) -> str:
    if value is None:
        return ""
    if not isinstance(value, str):
        value = json.dumps(value, ensure_ascii=False)
    return _escape_surrogates(value)


def _escape_surrogates(text: str) -> str:
    """JSON can spell half a character, which UTF-8 cannot."""
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()
