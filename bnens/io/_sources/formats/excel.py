"""Excel workbooks. Cells become text, so that their types are inferred as a CSV file's are."""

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
from bnens.io._options import Options
from bnens.io._sources.header import HEAD_ROWS, Record, read_header
from bnens.io._sources.source import Source, text_table, unambiguous_number

# When it streams a sheet, openpyxl tells of neither of these, so they are looked up in the sheet's XML.
_MERGED_RANGE = re.compile(rb'<(?:\w+:)?mergeCell\s+ref="([A-Z]+\d+:[A-Z]+\d+)"')
_UNCOMPUTED_FORMULA = re.compile(
    rb'<c r="([A-Z]+\d+)"(?![^>]*t="str")[^>]*><f(?: [^>]*)?(?:/>|>[^<]*</f>)(?:<v ?/>|<v></v>)?</c>'
)
_BLOCK_BYTES = 2**22
_OVERLAP_BYTES = 2**14


class ExcelSource(Source):
    """The sheet is read once and held, as a workbook is slow to parse and has a million rows at most."""

    def __init__(self, path: Path, label: str, options: Options, expected: Collection[str]) -> None:
        super().__init__(path, label)
        try:
            with warnings.catch_warnings(action="ignore"):  # of styles and extensions that openpyxl does not keep
                records, merged_ranges = self._read(options.sheet)
        except (BnensError, PermissionError):
            raise
        except Exception as error:  # zipfile, the XML parser and openpyxl each have their own ways to fail
            raise DataError(f"{label} is not an Excel workbook, or is damaged: {error}. Unpack a zip first.") from error
        width = max((len(record.cells) for record in records), default=0)
        last_line = records[-1].line if records else 0
        self._check_size(width * last_line)
        for record in records:
            record.cells.extend([""] * (width - len(record.cells)))
        head = records[: HEAD_ROWS + (options.header or 0)]
        self._header_end = read_header(self, head, options.header, expected).end
        by_line = {record.line: record.cells for record in records}
        self._fill_merged(by_line, [cells for cells in merged_ranges if cells.max_row >= self._header_end])
        rows = [by_line.get(line, [""] * width) for line in range(self._header_end + 1, last_line + 1)]
        self._tables = [text_table(rows)] if rows else []

    def tables(self) -> Iterator[pa.Table]:
        return iter(self._tables)

    def locate(self, rows: Sequence[int]) -> list[str]:
        return [f"row {self._header_end + row + 1:,}" for row in rows]

    def _read(self, wanted: str | None) -> tuple[list[Record], list[Any]]:
        """The chosen sheet's rows that are not empty, and its ranges of merged cells."""
        import openpyxl
        from openpyxl.worksheet.cell_range import CellRange

        with zipfile.ZipFile(self.path) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > MAX_WORKBOOK_BYTES:
                raise DataError(f"{self.label} unpacks past the limit of {MAX_WORKBOOK_BYTES:,} bytes. Save it as CSV.")
        with self.path.open("rb") as stream:
            workbook = openpyxl.load_workbook(stream, read_only=True, data_only=True)
            sheets = {sheet.title: sheet for sheet in workbook.worksheets}
            sheet = sheets[self._find_sheet(sheets) if wanted is None else self._named_sheet(sheets, wanted)]
            records = list(self._records(sheet))
            if uncomputed := _search_xml(sheet, _UNCOMPUTED_FORMULA):
                self.notices.append(
                    f"The formulas in {listing(uncomputed, 3)} of {self.label} have no saved value, so they are read "
                    "as empty. Open the workbook in a spreadsheet program, and save it again."
                )
            return records, [CellRange(reference) for reference in _search_xml(sheet, _MERGED_RANGE)]

    def _named_sheet(self, sheets: dict[str, Any], wanted: str) -> str:
        if wanted in sheets:
            return wanted
        if wanted.isdecimal() and 1 <= int(wanted) <= len(sheets):
            return list(sheets)[int(wanted) - 1]
        raise DataError(f"{self.label} has no sheet {wanted!r}. {suggestion(wanted, sheets)}")

    def _find_sheet(self, sheets: dict[str, Any]) -> str:
        """The one visible sheet that holds a table: two rows of two cells, at least."""
        visible = [name for name, sheet in sheets.items() if sheet.sheet_state == "visible"] or list(sheets)
        heads = {name: list(islice(self._records(sheets[name]), HEAD_ROWS)) for name in visible}
        used = [name for name in visible if heads[name]]
        tables = [name for name in used if sum(record.n_filled > 1 for record in heads[name]) > 1]
        candidates = tables or used or visible[:1]
        if len(candidates) > 1:
            raise DataError(
                f"{self.label} has tables on the sheets {listing(candidates)}. Choose one with `sheet=...`."
            )
        if len(used) > 1:
            self.notices.append(f"Read the sheet {candidates[0]!r} of {self.label}. Choose another with `sheet=...`.")
        return candidates[0]

    def _records(self, sheet: Any) -> Iterator[Record]:
        sheet.reset_dimensions()  # the size that a file states may be wrong
        n_cells = 0
        for line, row in enumerate(sheet.iter_rows(), start=1):
            n_cells += max(1, len(row))
            self._check_size(n_cells)
            cells = [_as_text(cell) for cell in row]
            while cells and not cells[-1]:
                cells.pop()
            if cells:
                yield Record(line, line, cells)

    def _fill_merged(self, rows: dict[int, list[str]], ranges: Sequence[Any]) -> None:
        """A workbook stores a merged value in the first cell only. Give it to each row that the range spans."""
        last_line = max(rows)
        filled, unfilled = [], []
        for cells in ranges:
            is_in_table = cells.min_row in rows and cells.min_col <= len(self.names)
            if not is_in_table:
                continue
            if cells.min_row <= self._header_end or cells.max_col > cells.min_col:
                unfilled.append(cells.coord)
                continue
            filled.append(cells.coord)
            column = cells.min_col - 1
            for line in range(cells.min_row + 1, min(cells.max_row, last_line) + 1):
                if line in rows:
                    rows[line][column] = rows[cells.min_row][column]
        if filled:
            self.notices.append(
                f"Gave every row of the merged cells {listing(filled, 3)} of {self.label} the value that they show."
            )
        if unfilled:
            self.notices.append(
                f"Of the merged cells {listing(unfilled, 3)} of {self.label}, only the first holds the value, and the "
                "rest are read as empty. If that is wrong, unmerge them and fill each in."
            )

    def _check_size(self, n_cells: int) -> None:
        if n_cells > MAX_SHEET_CELLS:
            raise DataError(
                f"The sheet of {self.label} spans more than the limit of {MAX_SHEET_CELLS:,} cells. "
                "Delete stray cells far from the table, or save it as CSV."
            )


def _search_xml(sheet: Any, pattern: re.Pattern[bytes]) -> list[str]:
    """The distinct matches in a sheet's XML, which is read in overlapping blocks."""
    found: dict[bytes, None] = {}
    window = b""
    with sheet._get_source() as stream:
        while block := stream.read(_BLOCK_BYTES):
            window = window[-_OVERLAP_BYTES:] + block
            found.update(dict.fromkeys(pattern.findall(window)))
    return [match.decode() for match in found]


def _as_text(cell: Any) -> str:
    value = cell.value
    if value is None:
        return ""
    if isinstance(value, float):
        if not value.is_integer() or abs(value) >= 1e15:
            return unambiguous_number(str(value))
        value = int(value)
    if type(value) is int and re.fullmatch("00+", cell.number_format or ""):  # a code shown with leading zeros
        return str(value).zfill(len(cell.number_format))
    return str(value)
