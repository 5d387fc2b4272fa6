"""Excel workbooks. Cells become text, so that they are understood as a CSV file's are."""

import re
import warnings
import zipfile
from collections.abc import Collection, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa

from bnens._basics.arguments import listing, suggestion
from bnens._basics.limits import MAX_SHEET_CELLS, MAX_WORKBOOK_BYTES
from bnens.exceptions import BnensError, DataError
from bnens.io._formats.header import HEAD_ROWS, Record, read_header
from bnens.io._options import Options
from bnens.io._source import Source, number_text, text_table


class ExcelSource(Source):
    """The sheet is read once and held, as a workbook is slow to parse and has a million rows at most."""

    def __init__(self, path: Path, label: str, options: Options, expected: Collection[str]) -> None:
        super().__init__(path, label)
        try:
            with warnings.catch_warnings(action="ignore"):  # of styles and extensions that openpyxl does not keep
                records = self._read(options.sheet)
        except (BnensError, PermissionError):
            raise
        except Exception as error:  # zipfile, the XML parser and openpyxl each have their own ways to fail
            raise DataError(f"{label} is not an Excel workbook, or is damaged: {error}. Unpack a zip first.") from error
        width = max((len(record.cells) for record in records), default=0)
        self._check_size(width * (records[-1].line if records else 0))
        records = [record._replace(cells=record.cells + [""] * (width - len(record.cells))) for record in records]
        self._end = read_header(self, records[: HEAD_ROWS + (options.header or 0)], options.header, expected).end
        by_line = {record.line: record.cells for record in records}
        rows = [by_line.get(line, [""] * width) for line in range(self._end + 1, records[-1].line + 1)]
        self._tables = [text_table(rows)] if rows else []

    def _read(self, wanted: str | None) -> list[Record]:
        import openpyxl

        with zipfile.ZipFile(self.path) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > MAX_WORKBOOK_BYTES:
                raise DataError(f"{self.label} unpacks past the limit of {MAX_WORKBOOK_BYTES:,} bytes. Save it as CSV.")
        with self.path.open("rb") as stream:
            sheets = {sheet.title: sheet for sheet in openpyxl.load_workbook(stream, True, data_only=True).worksheets}
            return list(self._records(sheets[self._choose(sheets, wanted)]))

    def _choose(self, sheets: dict[str, Any], wanted: str | None) -> str:
        if wanted is not None:
            if wanted not in sheets and wanted.isdecimal() and 1 <= int(wanted) <= len(sheets):
                return list(sheets)[int(wanted) - 1]
            if wanted not in sheets:
                raise DataError(f"{self.label} has no sheet {wanted!r}. {suggestion(wanted, sheets)}")
            return wanted
        shown = {name: sheet for name, sheet in sheets.items() if sheet.sheet_state == "visible"} or sheets
        heads = {name: list(islice(self._records(sheet), HEAD_ROWS)) for name, sheet in shown.items()}
        used = [name for name, head in heads.items() if head]
        tables = [name for name in used if sum(record.filled > 1 for record in heads[name]) > 1] or used or [*shown][:1]
        if len(tables) > 1:
            raise DataError(f"{self.label} has tables on the sheets {listing(tables)}. Choose one with --sheet NAME.")
        if len(used) > 1:
            self.notices.append(f"Read the sheet {tables[0]!r} of {self.label}. Choose another with --sheet NAME.")
        return tables[0]

    def _records(self, sheet: Any) -> Iterator[Record]:
        sheet.reset_dimensions()  # the size that a file states may be wrong
        n_cells = 0
        for line, row in enumerate(sheet.iter_rows(), start=1):
            self._check_size(n_cells := n_cells + max(1, len(row)))
            cells = [_text(cell) for cell in row]
            while cells and not cells[-1]:
                cells.pop()
            if cells:
                yield Record(line, line, cells)

    def _check_size(self, n_cells: int) -> None:
        if n_cells > MAX_SHEET_CELLS:
            raise DataError(
                f"The sheet of {self.label} spans more than the limit of {MAX_SHEET_CELLS:,} cells. "
                "Delete stray cells far from the table, or save it as CSV."
            )

    def tables(self) -> Iterator[pa.Table]:
        return iter(self._tables)

    def locate(self, rows: Sequence[int]) -> list[str]:
        return [f"row {self._end + row + 1:,}" for row in rows]


def _text(cell: Any) -> str:
    value = cell.value
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e15:
        value = int(value)
    if type(value) is int and re.fullmatch("00+", cell.number_format or ""):  # a code shown with leading zeros
        return str(value).zfill(len(cell.number_format))
    return "" if value is None else number_text(str(value)) if isinstance(value, float) else str(value)
