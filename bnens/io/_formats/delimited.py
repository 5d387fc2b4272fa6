"""Delimited text. Arrow parses it; the csv module reads its first rows, and finds the line of a fault."""

import csv
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import islice
from typing import Any

import pyarrow as pa
from pyarrow import csv as arrow_csv

from bnens._basics.limits import MAX_FIELD_LENGTH, MAX_LINE_LENGTH
from bnens.exceptions import DataError
from bnens.io._formats.header import HEAD_ROWS, Record, read_header, usual_width
from bnens.io._formats.text import TextFile
from bnens.io._options import Options
from bnens.io._source import Chunk, Source, long_field, text_table

# A tie goes to the earlier, as a comma is the likeliest to stand inside a cell.
_DELIMITERS = "\t;|,"
_HEAD_LENGTH = 2**20
_BLOCK_BYTES = 2**21


class DelimitedSource(Source):
    def __init__(self, file: TextFile, options: Options, expected: Collection[str]) -> None:
        super().__init__(file.path, file.label)
        self._file = file
        self.notices += self._file.notices
        lines = _first_lines(self._file, HEAD_ROWS + (options.header or 0))
        stated = re.fullmatch(r'"?sep=([ -~\t])"?\s*', lines[0]) if lines else None
        if stated:
            lines[0] = "\n"
        self.delimiter = options.delimiter or (stated[1] if stated else self._find_delimiter(lines, expected))
        head = list(self._records(lines, self.delimiter))
        self._header = read_header(self, head, options.header, expected)
        self._has_rows = any(record.line > self._header.end for record in head)
        self._block = max(_BLOCK_BYTES, 4 * max(map(len, lines)) + sum(map(len, lines[: self._header.end])))

    def _find_delimiter(self, lines: Sequence[str], expected: Collection[str]) -> str:
        def agreement(mark: str) -> float:
            records = [record for record in self._records(lines, mark) if record.filled]
            if not records or (width := usual_width(records[len(records) // 2 :])) == 1:
                return 0.0
            # A header may be one cell short of its rows, but a row without the mark counts against it.
            return sum(len(record.cells) == width or (len(record.cells) > 1) / 2 for record in records) / len(records)

        scores = {mark: agreement(mark) for mark in _DELIMITERS if any(mark in line for line in lines)}
        if len(expected) <= 2 and lines and lines[0].strip() in expected:  # one column, perhaps with decimal commas
            return next((mark for mark in _DELIMITERS if mark not in scores), ",")
        may_be_spaced = len(lines) > 2 and self.path.suffix.lower() != ".csv" and max(scores.values(), default=0) < 0.7
        if may_be_spaced and agreement(" ") > 0.9:
            return " "
        return max(scores, key=scores.__getitem__) if any(scores.values()) else next(reversed(scores), ",")

    def _records(self, lines: Iterable[str], mark: str, first: int = 1, *, strict: bool = False) -> Iterator[Record]:
        """Each row that is not an empty line."""
        csv.field_size_limit(max(csv.field_size_limit(), MAX_FIELD_LENGTH))
        lines = (line.strip() + "\n" for line in lines) if mark == " " else lines
        reader, start = csv.reader(lines, delimiter=mark, strict=strict, skipinitialspace=mark == " "), first
        try:
            for cells in reader:
                if cells:
                    yield Record(start, first + reader.line_num - 1, cells)
                start = first + reader.line_num
        except csv.Error as error:
            if "limit" in str(error):
                raise long_field(self.label, f"line {start:,}") from None
            raise DataError(
                f"{self.label}, line {start:,}: a quote is not closed where its field ends. Close it, and write a "
                'quote inside a field twice, as in "5"" pipe".'
            ) from None

    def _rows(self, *, strict: bool = False) -> Iterator[Record]:
        lines = islice(self._file.lines(), self._header.end, None)
        return self._records(lines, self.delimiter, self._header.end + 1, strict=strict)

    def chunks(self) -> Iterator[Chunk]:
        checked = False
        for chunk in super().chunks():
            # Arrow lets an open quote swallow the lines after it.
            if not checked and any(map(_has_newline, chunk.columns.values())):
                checked = self._check_rows(strict=True)
            yield chunk

    def tables(self) -> Iterator[pa.Table]:
        if not self._has_rows:
            return
        if self.delimiter == " ":  # Arrow cannot take a run of spaces as one delimiter
            self._check_rows(strict=True)
            rows = (record.cells for record in self._rows() if not self._is_skipped(record))
            yield from map(text_table, iter(lambda: list(islice(rows, 8192)), []))
            return
        done = 0
        for block in (self._block, 4 * MAX_LINE_LENGTH):
            try:
                seen = 0
                for batch in self._batches(block):
                    yield pa.Table.from_batches([batch.slice(max(0, min(len(batch), done - seen)))])
                    seen += len(batch)
                    done = max(done, seen)
                return
            except (pa.ArrowException, UnicodeError, OSError) as error:
                self._check_rows(strict=False)
                if "straddl" not in str(error) or block > self._block:  # else a row is longer than a block
                    raise DataError(f"{self.label} cannot be read as delimited text: {error}") from None

    def _batches(self, block: int) -> Iterator[pa.RecordBatch]:
        names = [str(position) for position in range(len(self.names))]
        encoding = "utf8" if self._file.encoding == "utf-8" else self._file.encoding
        read = arrow_csv.ReadOptions(
            column_names=names, skip_rows=self._header.end, block_size=block, encoding=encoding
        )
        parse = arrow_csv.ParseOptions(
            delimiter=self.delimiter,
            newlines_in_values=True,
            ignore_empty_lines=len(names) > 1,
            invalid_row_handler=self._on_invalid,
        )
        convert = arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()))
        stream = pa.input_stream(str(self.path), compression=self._file.compression)
        yield from arrow_csv.open_csv(stream, read, parse, convert)

    def _on_invalid(self, row: Any) -> str:
        return "error" if row.text.replace(self.delimiter, "").strip(" \t\r\n\x1a") else "skip"

    def _is_skipped(self, record: Record) -> bool:
        return len(record.cells) != len(self.names) and not "".join(record.cells).strip(" \t\x1a")

    def _check_rows(self, *, strict: bool) -> bool:
        for record in self._rows(strict=strict):
            if len(record.cells) != len(self.names) and not self._is_skipped(record):
                if record.end > record.line and not strict:
                    self._check_rows(strict=True)
                raise DataError(
                    f"{self.label}, line {record.line:,}: it has {len(record.cells):,} fields where the header has "
                    f"{len(self.names):,}: {self.delimiter.join(record.cells)[:60]!r}. Mend or delete the line, and "
                    f"quote any field that holds {self.delimiter!r}; or give --delimiter or --header LINE."
                )
        return True

    def locate(self, rows: Sequence[int]) -> list[str]:
        if len(self.names) == 1:
            return [f"line {self._header.end + row + 1:,}" for row in rows]
        records = islice((record for record in self._rows() if not self._is_skipped(record)), rows[-1] + 1)
        return [f"line {record.line:,}" for row, record in enumerate(records) if row in rows]


def _first_lines(file: TextFile, count: int) -> list[str]:
    lines, length = [], 0
    for line in file.lines():
        lines.append(line)
        length += len(line)
        count -= bool(line.strip())
        if not count or (length > _HEAD_LENGTH and len(lines) >= 4):
            break
    return lines


def _has_newline(cells: pa.Array) -> bool:
    data = cells.buffers()[2]
    return data is not None and (b"\n" in (text := data.to_pybytes()) or b"\r" in text)
