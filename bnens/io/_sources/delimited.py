"""Delimited text. Arrow parses it; Python's CSV parser reads its first rows, and finds the line of a fault."""

import atexit
import importlib.util
import re
import weakref
from collections.abc import Collection, Generator, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any

import pyarrow as pa
from pyarrow import csv as arrow_csv

from bnens._basics.limits import MAX_FIELD_LENGTH, MAX_LINE_LENGTH
from bnens.exceptions import DataError
from bnens.io._options import Options
from bnens.io._sources.files import TextFile, TextSource
from bnens.io._sources.header import HEAD_ROWS, Record, read_header, usual_width
from bnens.io._sources.source import Chunk, locate_lines, long_field_error, text_table

# A tie goes to the earlier, as a comma is the likeliest to stand inside a cell.
_DELIMITERS = "\t;|,"
# Excel's way for a file to state its delimiter.
_SEP_LINE = re.compile(r'"?sep=([ -~\t])"?\s*')
_HEAD_LENGTH = 2**20
_BLOCK_BYTES = 2**21


def _own_csv_module() -> Any:
    """A second instance of Python's CSV parser. Its field size limit is per instance, so the user's is left alone."""
    spec: Any = importlib.util.find_spec("_csv")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    module.field_size_limit(MAX_FIELD_LENGTH)
    return module


_csv = _own_csv_module()
_under_way: weakref.WeakSet[Generator[pa.RecordBatch, None, None]] = weakref.WeakSet()


@atexit.register
def _stop_reading() -> None:
    """A thread of Arrow's reads ahead. If it is still calling a decompressor when Python ends, the process aborts."""
    for batches in list(_under_way):
        with suppress(ValueError):  # another thread is running it
            batches.close()


class DelimitedSource(TextSource):
    _QUOTE = b'"'

    def __init__(self, file: TextFile, options: Options, expected: Collection[str]) -> None:
        super().__init__(file)
        lines = _first_lines(file, HEAD_ROWS + (options.header or 0))
        stated = None
        if lines and (match := _SEP_LINE.fullmatch(lines[0])):
            stated = match[1]
            lines[0] = "\n"
        self.delimiter = options.delimiter or stated or self._find_delimiter(lines, expected)
        head = list(self._records(lines, self.delimiter))
        self.n_head_lines = read_header(self, head, options.header, expected)
        self._has_rows = any(record.line > self.n_head_lines for record in head)
        # Arrow's first block must hold all that it skips, and a whole row.
        skipped_length = sum(map(len, lines[: self.n_head_lines]))
        self._block_size = max(_BLOCK_BYTES, skipped_length + 4 * max(map(len, lines)))

    def chunks(self) -> Iterator[Chunk]:
        """The chunks, checked for what Arrow lets pass: NUL bytes, and a quote that is never closed."""
        are_quotes_checked = False
        for chunk in super().chunks():
            for cells in chunk.stored.values():
                content = _bytes_of(cells.values)
                if self.file.refuses_nul and b"\0" in content:
                    raise self.file.unreadable_error("holds NUL bytes")
                # Arrow lets an open quote swallow the lines after it.
                if not are_quotes_checked and (b"\n" in content or b"\r" in content):
                    self._check_rows(strict=True)
                    are_quotes_checked = True
            yield chunk

    def tables(self) -> Iterator[pa.Table]:
        if not self._has_rows:
            return
        if self.delimiter != " ":
            yield from self._arrow_tables()
            return
        # Arrow cannot take a run of spaces as one delimiter.
        self._check_rows(strict=True)
        rows = (record.cells for record in self._rows())
        while block := list(islice(rows, 8192)):
            yield text_table(block)

    def locate(self, rows: Sequence[int]) -> list[str]:
        if len(self.names) == 1:  # an empty line is a row too
            return [f"line {self.n_head_lines + row + 1:,}" for row in rows]
        return locate_lines((record.line for record in self._rows()), rows)

    def _find_delimiter(self, lines: Sequence[str], expected: Collection[str]) -> str:
        """The mark under which the first rows agree best on their width. A space is the last resort."""
        present = [mark for mark in _DELIMITERS if any(mark in line for line in lines)]
        scores = {mark: self._agreement(lines, mark) for mark in present}
        if len(expected) <= 2 and lines and lines[0].strip() in expected:  # one column, perhaps with decimal commas
            return next((mark for mark in _DELIMITERS if mark not in present), ",")
        best_score = max(scores.values(), default=0)
        may_be_spaced = len(lines) > 2 and self.file.stored.suffix != ".csv" and best_score < 0.7
        if may_be_spaced and self._agreement(lines, " ") > 0.9:
            return " "
        if best_score > 0:
            return max(present, key=scores.__getitem__)
        return present[-1] if present else ","

    def _agreement(self, lines: Sequence[str], mark: str) -> float:
        """How well the rows agree on a width above one under this delimiter, from 0 to 1."""
        records = [record for record in self._records(lines, mark) if record.n_filled]
        if not records:
            return 0.0
        width = usual_width(records[len(records) // 2 :])
        if width == 1:
            return 0.0
        # A header may be one cell short of its rows, so another width earns half. A row without the mark earns nothing.
        n_usual = sum(len(record.cells) == width for record in records)
        n_split = sum(len(record.cells) > 1 for record in records)
        return (n_usual + (n_split - n_usual) / 2) / len(records)

    def _records(self, lines: Iterable[str], mark: str, first: int = 1, *, strict: bool = False) -> Iterator[Record]:
        """Each row that is not an empty line. `first` is the number of the first line."""
        if mark == " ":
            lines = (line.strip() + "\n" for line in lines)
        reader = _csv.reader(lines, delimiter=mark, strict=strict, skipinitialspace=mark == " ")
        start = first
        try:
            for cells in reader:
                if cells:
                    yield Record(start, first + reader.line_num - 1, cells)
                start = first + reader.line_num
        except _csv.Error as error:
            if "limit" in str(error):
                raise long_field_error(self.label, f"line {start:,}") from None
            raise DataError(
                f"{self.label}, line {start:,}: a quote is not closed where its field ends. Close it, and write a "
                'quote inside a field twice, as in "5"" pipe".'
            ) from None

    def _rows(self, *, strict: bool = False) -> Iterator[Record]:
        """The records below the header, without the blank ones of another width, which Arrow skips too."""
        lines = islice(self.file.lines(), self.n_head_lines, None)
        for record in self._records(lines, self.delimiter, self.n_head_lines + 1, strict=strict):
            if len(record.cells) == len(self.names) or "".join(record.cells).strip(" \t\x1a"):
                yield record

    def _check_rows(self, *, strict: bool) -> None:
        """Refuse the first row of the wrong width and, if `strict`, the first misplaced quote."""
        for record in self._rows(strict=strict):
            if len(record.cells) == len(self.names):
                continue
            if record.end > record.line and not strict:  # an open quote is the likelier cause
                self._check_rows(strict=True)
            raise DataError(
                f"{self.label}, line {record.line:,}: it has {len(record.cells):,} fields where the header has "
                f"{len(self.names):,}: {self.delimiter.join(record.cells)[:60]!r}. Mend or delete the line, and "
                f"quote any field that holds {self.delimiter!r}; or give `delimiter` or `header=...`."
            )

    def _arrow_tables(self) -> Iterator[pa.Table]:
        """Arrow needs each row to fit in a block. If one does not, start again with the largest, and skip ahead."""
        n_yielded = 0
        for block_size in (self._block_size, 4 * MAX_LINE_LENGTH):
            n_read = 0
            try:
                _under_way.add(batches := self._batches(block_size))
                for batch in batches:
                    n_repeated = min(len(batch), n_yielded - n_read)
                    yield pa.Table.from_batches([batch.slice(n_repeated)])
                    n_read += len(batch)
                    n_yielded = max(n_yielded, n_read)
                return
            except (pa.ArrowException, UnicodeError, OSError) as error:
                self._check_rows(strict=False)
                is_row_too_long = "straddl" in str(error)
                if not is_row_too_long or block_size > self._block_size:
                    raise DataError(f"{self.label} cannot be read as delimited text: {error}") from None

    def _batches(self, block_size: int) -> Generator[pa.RecordBatch, None, None]:
        names = [str(position) for position in range(len(self.names))]
        encoding = "utf8" if self.file.encoding == "utf-8" else self.file.encoding
        read = arrow_csv.ReadOptions(
            column_names=names, skip_rows=self.n_head_lines, block_size=block_size, encoding=encoding
        )
        parse = arrow_csv.ParseOptions(
            delimiter=self.delimiter,
            newlines_in_values=True,
            ignore_empty_lines=len(names) > 1,
            invalid_row_handler=self._on_wrong_width,
        )
        convert = arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()))
        with self.file.open_bytes() as stream:
            yield from arrow_csv.open_csv(stream, read, parse, convert)

    def _on_wrong_width(self, row: Any) -> str:
        is_blank = not row.text.replace(self.delimiter, "").strip(" \t\r\n\x1a")
        return "skip" if is_blank else "error"


def _first_lines(file: TextFile, count: int) -> list[str]:
    """The lines up to the `count`th that is not blank; fewer if they are very long."""
    lines = []
    length = 0
    for line in file.lines():
        lines.append(line)
        length += len(line)
        if line.strip():
            count -= 1
        if not count or (length > _HEAD_LENGTH and len(lines) >= 4):
            break
    return lines


def _bytes_of(cells: pa.Array) -> bytes:
    """The text of all the cells, run together."""
    content = cells.buffers()[2]
    return b"" if content is None else content.to_pybytes()
