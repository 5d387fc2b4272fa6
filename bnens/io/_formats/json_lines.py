"""JSON Lines: one object a line. Its values become text, so that they are understood as a CSV file's are."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

import pyarrow as pa

from bnens.exceptions import DataError
from bnens.io._formats.text import TextFile
from bnens.io._source import Source, check_width, number_text, text_table


class JsonLinesSource(Source):
    def __init__(self, file: TextFile) -> None:
        super().__init__(file.path, file.label)
        self._file = file
        self.notices += self._file.notices
        keys: dict[str, None] = {}
        for _, row in self._rows():
            keys.update(dict.fromkeys(row))
            check_width(self.label, len(keys))
        if not keys:
            raise DataError(f"{self.label} is empty.")
        self._keys = self.names = list(keys)
        self.text = range(len(keys))

    def _rows(self) -> Iterator[tuple[int, dict[str, Any]]]:
        decoder = json.JSONDecoder(
            object_pairs_hook=_object, parse_float=number_text, parse_int=str, parse_constant=str
        )
        for number, line in enumerate(self._file.lines(), start=1):
            if not line.strip():
                continue
            try:
                if not isinstance(row := decoder.decode(line), dict):
                    raise ValueError("it is not an object")
            except (ValueError, RecursionError) as error:
                reason = (
                    "it is nested too deeply" if isinstance(error, RecursionError) else getattr(error, "msg", error)
                )
                raise DataError(
                    f"{self.label}, line {number:,}: {reason}. JSON Lines has one whole object on each line, "
                    'such as {"size": 3, "class": "a"}.'
                ) from None
            yield number, row

    def tables(self) -> Iterator[pa.Table]:
        rows = ([_text(row.get(key)) for key in self._keys] for _, row in self._rows())
        while block := list(islice(rows, min(self.chunk_rows, 8192))):
            yield text_table(block)

    def locate(self, rows: Sequence[int]) -> list[str]:
        return [f"line {line:,}" for row, (line, _) in enumerate(islice(self._rows(), rows[-1] + 1)) if row in rows]


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    row = {_whole(key).strip(): value for key, value in pairs}
    if len(row) < len(pairs):
        raise ValueError(f"the key {Counter(key.strip() for key, _ in pairs).most_common(1)[0][0]!r} is there twice")
    return row


def _text(value: Any) -> str:
    return "" if value is None else _whole(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False))


def _whole(text: str) -> str:
    """JSON can spell half a character, which UTF-8 cannot."""
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()
