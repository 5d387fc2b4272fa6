"""Workbooks, through calamine. Cells become text, so that their types are inferred as a CSV file's are."""

import re
import zipfile
from collections.abc import Collection, Iterator, Sequence
from datetime import date, datetime, time
from pathlib import PurePosixPath
from typing import Any
from xml.etree import ElementTree

import pyarrow as pa
from python_calamine import CalamineSheet, CalamineWorkbook, MergedCellsNotSupported, SheetTypeEnum, SheetVisibleEnum

from bnens._basics.arguments import listing, suggestion
from bnens._basics.limits import MAX_SHEET_CELLS, MAX_WORKBOOK_BYTES
from bnens.exceptions import BnensError, DataError
from bnens.io._options import Options
from bnens.io._sources.files import StoredFile
from bnens.io._sources.header import HEAD_ROWS, Record, read_header
from bnens.io._sources.source import Source, text_table, unambiguous_number

# calamine gives an empty cell for both of these, so they are looked up in the XML of an .xlsx sheet.
_FORMULA = rb"<f(?: [^>]*)?(?:/>|>[^<]*</f>)"
_FAILED = re.compile(rb'<c r="([A-Z]+\d+)"[^>]* t="e"[^>]*>(?:%s)?<v>(#[^<]+)</v>' % _FORMULA)
_UNCOMPUTED = re.compile(rb'<c r="([A-Z]+\d+)"(?![^>]*t="str")[^>]*>%s(?:<v ?/>|<v></v>)?</c>' % _FORMULA)
# How calamine gives a duration of .ods that is no time of day.
_LONG_DURATION = re.compile(r"(-?)PT(\d+)H(\d\d)M(\d\d(?:\.\d+)?)S")


class ExcelSource(Source):
    """The sheet is read once and held, as a workbook is slow to parse and has a million rows at most."""

    def __init__(self, file: StoredFile, options: Options, expected: Collection[str]) -> None:
        super().__init__(file.path, file.label)
        try:
            records, merged_ranges = self._read(file, options.sheet)
        except (BnensError, PermissionError):
            raise
        except Exception as error:  # calamine, zipfile and the XML parser each have their own ways to fail
            if "Cell limit" in str(error):
                raise self._size_error() from None
            raise DataError(
                f"{self.label} is not an Excel workbook, or is damaged or has a password: {error}. "
                "If it is a zip archive, end its name in .zip."
            ) from error
        head = [record for record in records if any(record.cells)][: HEAD_ROWS + (options.header or 0)]
        self._header_end = read_header(self, head, options.header, expected)
        rows = [record.cells for record in records]
        self._fill_merged(rows, merged_ranges)
        self._tables = [text_table(rows[self._header_end :])] if len(rows) > self._header_end else []

    def tables(self) -> Iterator[pa.Table]:
        return iter(self._tables)

    def locate(self, rows: Sequence[int]) -> list[str]:
        return [f"row {self._header_end + row + 1:,}" for row in rows]

    def _read(self, file: StoredFile, wanted: str | None) -> tuple[list[Record], list[Any]]:
        """The chosen sheet's rows, and its ranges of merged cells."""
        with file.open_seekable() as stream:
            is_zip = zipfile.is_zipfile(stream)
            if is_zip and sum(entry.file_size for entry in zipfile.ZipFile(stream).infolist()) > MAX_WORKBOOK_BYTES:
                raise DataError(f"{self.label} unpacks past the limit of {MAX_WORKBOOK_BYTES:,} bytes. Save it as CSV.")
            stream.seek(0)
            book = CalamineWorkbook.from_filelike(stream)
            sheet = self._find_sheet(book) if wanted is None else self._named_sheet(book, wanted)
            records = self._records(sheet)
            if is_zip and "xl/workbook.xml" in (archive := zipfile.ZipFile(stream)).namelist():
                xml = _sheet_xml(archive, sheet.name)
                self._note_lost_formulas(xml)
                _pad_codes(records, xml, _padded_styles(archive))
        try:
            return records, sheet.merged_cell_ranges
        except MergedCellsNotSupported:
            return records, []

    def _named_sheet(self, book: CalamineWorkbook, wanted: str) -> CalamineSheet:
        names = [sheet.name for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
        if wanted in names:
            return _load_sheet(book, wanted)
        if wanted.isdecimal() and 1 <= int(wanted) <= len(names):
            return _load_sheet(book, names[int(wanted) - 1])
        raise DataError(f"{self.label} has no sheet {wanted!r}. {suggestion(wanted, names)}")

    def _find_sheet(self, book: CalamineWorkbook) -> CalamineSheet:
        """The one visible sheet that holds a table: two rows of two cells, at least."""
        about = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
        visible = [sheet for sheet in about if sheet.visible == SheetVisibleEnum.Visible] or about
        sheets = [_load_sheet(book, sheet.name) for sheet in visible]
        used = [sheet for sheet in sheets if sheet.height]
        candidates = [sheet for sheet in used if _holds_table(sheet)] or used or sheets[:1]
        if len(candidates) > 1:
            names = listing(sheet.name for sheet in candidates)
            raise DataError(f"{self.label} has tables on the sheets {names}. Choose one with `sheet=...`.")
        (sheet,) = candidates
        if len(used) > 1:
            self.notices.append(f"Read the sheet {sheet.name!r} of {self.label}. Choose another with `sheet=...`.")
        return sheet

    def _records(self, sheet: CalamineSheet) -> list[Record]:
        """Every row from the sheet's first to the last that holds anything, all equally wide."""
        last_row, last_column = sheet.end or (0, 0)
        if (last_row + 1) * (last_column + 1) > MAX_SHEET_CELLS:
            raise self._size_error()
        rows = [[_as_text(value) for value in row] for row in sheet.to_python(skip_empty_area=False)]
        while rows and not any(rows[-1]):
            rows.pop()
        return [Record(line, line, cells) for line, cells in enumerate(rows, start=1)]

    def _note_lost_formulas(self, xml: bytes) -> None:
        failed = {cell.decode(): error.decode() for cell, error in _FAILED.findall(xml)} if b't="e"' in xml else {}
        if failed:
            self.notices.append(
                f"Read {listing(dict.fromkeys(failed.values()), 3)}, the mark of a formula that failed, as missing in "
                f"the cells {listing(failed, 3)} of {self.label}."
            )
        if b"<f" in xml and (uncomputed := [cell.decode() for cell in _UNCOMPUTED.findall(xml)]):
            self.notices.append(
                f"The formulas in {listing(uncomputed, 3)} of {self.label} have no saved value, so they are read "
                "as empty. Open the workbook in a spreadsheet program, and save it again."
            )

    def _fill_merged(self, rows: list[list[str]], ranges: Sequence[tuple[tuple[int, int], tuple[int, int]]]) -> None:
        """A workbook stores a merged value in the first cell only. Give it to each row that the range spans."""
        filled, unfilled = [], []
        for (top, left), (bottom, right) in ranges:
            if bottom + 1 < self._header_end or top >= len(rows) or left >= len(self.names):  # outside the table
                continue
            name = f"{_column_letters(left)}{top + 1}:{_column_letters(right)}{bottom + 1}"
            if top < self._header_end or right > left:
                unfilled.append(name)
                continue
            filled.append(name)
            for row in rows[top + 1 : bottom + 1]:
                if any(row):
                    row[left] = rows[top][left]
        if filled:
            self.notices.append(
                f"Gave every row of the merged cells {listing(filled, 3)} of {self.label} the value that they show."
            )
        if unfilled:
            self.notices.append(
                f"Of the merged cells {listing(unfilled, 3)} of {self.label}, only the first holds the value, and the "
                "rest are read as empty. If that is wrong, unmerge them and fill each in."
            )

    def _size_error(self) -> DataError:
        return DataError(
            f"The sheet of {self.label} spans more than the limit of {MAX_SHEET_CELLS:,} cells. "
            "Delete stray cells far from the table, or save it as CSV."
        )


def _load_sheet(book: CalamineWorkbook, name: str) -> CalamineSheet:
    try:
        return book.get_sheet_by_name(name, load_merged_cells=True)
    except MergedCellsNotSupported:  # in .ods
        return book.get_sheet_by_name(name, load_merged_cells=False)


def _holds_table(sheet: CalamineSheet) -> bool:
    return sum(len(row) - row.count("") > 1 for row in sheet.to_python(nrows=HEAD_ROWS)) > 1


def _sheet_xml(archive: zipfile.ZipFile, name: str) -> bytes:
    sheets = ElementTree.fromstring(archive.read("xl/workbook.xml")).iterfind("{*}sheets/*")
    (link,) = (value for one in sheets if one.get("name") == name for key, value in one.items() if key.endswith("}id"))
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    (target,) = (one.attrib["Target"] for one in links if one.get("Id") == link)
    return archive.read(str(PurePosixPath("/xl", target))[1:])


def _padded_styles(archive: zipfile.ZipFile) -> dict[int, int]:
    """The number of digits of each style that shows leading zeros, as 00000 does for postal codes."""
    if "xl/styles.xml" not in archive.namelist():
        return {}
    styles = ElementTree.fromstring(archive.read("xl/styles.xml"))
    formats = {one.get("numFmtId"): one.get("formatCode", "") for one in styles.iterfind("{*}numFmts/*")}
    shown = (formats.get(one.get("numFmtId"), "") for one in styles.iterfind("{*}cellXfs/*"))
    return {style: len(code) for style, code in enumerate(shown) if re.fullmatch("00+", code)}


def _pad_codes(records: Sequence[Record], xml: bytes, widths: dict[int, int]) -> None:
    """Give whole numbers the leading zeros that the sheet shows, and calamine does not."""
    columns = {_column_letters(j).encode(): j for j in range(len(records[0].cells))} if records else {}
    for style, width in widths.items():
        for letters, line in re.findall(rb'<c r="([A-Z]+)(\d+)" s="%d"(?: t="n")?>' % style, xml):
            if letters in columns and int(line) <= len(records):
                cells, j = records[int(line) - 1].cells, columns[letters]
                cells[j] = cells[j].zfill(width) if cells[j].isdecimal() else cells[j]


def _column_letters(position: int) -> str:
    """A for 0, and AA for 26."""
    before, letter = divmod(position, 26)
    return (_column_letters(before - 1) if before else "") + chr(ord("A") + letter)


def _as_text(value: Any) -> str:
    if isinstance(value, float):
        return str(int(value)) if value.is_integer() and abs(value) <= 2**53 else unambiguous_number(str(value))
    if type(value) is date:  # calamine gives midnight as a date, and a column must spell all its times alike
        return str(datetime.combine(value, time()))
    if isinstance(value, str) and value.endswith("S") and (long := _LONG_DURATION.fullmatch(value)):
        return long.expand(r"\1\2:\3:\4")
    return str(value)
