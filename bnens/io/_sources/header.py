"""Finding the header among the first rows of a text file or a sheet."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from typing import NamedTuple

from bnens.exceptions import DataError
from bnens.io._options import FORMULA_ERRORS, MISSING, MISSING_OR_LEVEL, NO_HEADER, normalized
from bnens.io._sources.source import Source

HEAD_ROWS = 200
_MAX_TITLE_ROWS = 30
_NUMBER = re.compile(r"[-+$€£(]{0,2}[.,]?\d[\d.,:/ -]*([eE][-+]?\d+)?[%)]?")
_GENERATED_NAME = re.compile(r"column_\d+")


class Record(NamedTuple):
    """One row of a file. It starts on `line`, counting from 1, and ends on the line `end`."""

    line: int
    end: int
    cells: list[str]

    @property
    def n_filled(self) -> int:
        return sum(bool(cell.strip()) for cell in self.cells)


def usual_width(records: Sequence[Record]) -> int:
    """The commonest number of cells; of equally common ones, the earliest."""
    return Counter(len(record.cells) for record in records).most_common(1)[0][0]


def read_header(source: Source, head: Sequence[Record], line: int | None, expected: Collection[str]) -> int:
    """Find the header in the first rows, give the source its names, and return the number of lines above the rows.

    `line` is the user's choice, if any. `expected` are a model's features and then its target, if there is a model.
    """
    records = [record for record in head if record.n_filled]
    if not records:
        raise DataError(f"{source.label} is empty.")
    lines = [record.line for record in records]
    if line is None:
        start, has_header = _guess_start(records, expected)
    elif line == NO_HEADER:
        start, has_header = 0, False
    elif line in lines:
        start, has_header = lines.index(line), True
    else:
        raise DataError(f"`header` names line {line} of {source.label}, but there is no row of names there.")

    first = records[start]
    cells = _names_for_rows(first, records[start + 1 :]) if has_header else [""] * usual_width(records[start:])
    if line is None and start > 0:
        source.notices.append(
            f"Skipped the title of {source.label}, above line {first.line}. If that is wrong, give `header=...`."
        )
    if line is None and not has_header:
        source.notices.append(
            f"{source.label} seems to have no header, so its columns are named column_1, column_2 and so on. "
            f"If line {first.line} is the header, give `header={first.line}`."
        )
    elif line is None and not expected and _has_odd_numbers(cells):
        source.notices.append(
            f"Took line {first.line} of {source.label} as the header, though it holds numbers. "
            "If it is a row, give `header=False`."
        )

    names = [cell or f"column_{position}" for position, cell in enumerate(cells, start=1)]
    if has_header:
        source.nameless = frozenset(name for name, cell in zip(names, cells, strict=True) if not cell)
    elif _are_generated(expected) and len(cells) == len(expected) - 1:  # the features, without the target
        names = list(expected)[:-1]
    source.set_names(names, f" If line {first.line} is not the header, give `header=...` or `header=False`.")
    source.text_positions = range(len(cells))
    if sum(map(bool, cells)) > 1:
        source.header = cells
    return first.end if has_header else first.line - 1


def _guess_start(records: Sequence[Record], expected: Collection[str]) -> tuple[int, bool]:
    """The position of the table's first record, and whether that record is a header."""
    start = _count_title_rows(records, expected)
    if _is_header(records[start], records[start + 1 :], expected, when_unsure=True):
        return start, True
    if any(record.n_filled > 1 for record in records[:start]):  # no title, but a header that does not fit its rows
        return 0, True
    return start, False


def _count_title_rows(records: Sequence[Record], expected: Collection[str]) -> int:
    """How many records stand above the table. The one with most of a model's columns is sure to be the header."""
    known = {normalized(name) for name in expected}
    n_known = [sum(normalized(cell) in known for cell in record.cells) for record in records[:_MAX_TITLE_ROWS]]
    if max(n_known):
        return n_known.index(max(n_known))
    position = _header_after_empty_line(records)
    return _first_full_row(records) if position is None else position


def _header_after_empty_line(records: Sequence[Record]) -> int | None:
    """An empty line often ends a preamble. The first three are tried, the last of them first."""
    after_gap = [i for i in range(1, len(records)) if records[i].line > records[i - 1].end + 1]
    for position in reversed(after_gap[:3]):
        record = records[position]
        if position >= _MAX_TITLE_ROWS or record.n_filled <= 1:
            continue
        if any(record.cells == earlier.cells for earlier in records[:position]):  # two tables were joined
            continue
        if _is_header(record, records[position + 1 :], (), when_unsure=False):
            return position
    return None


def _first_full_row(records: Sequence[Record]) -> int:
    """The position of the first record that fills about as many cells as the table's rows do."""
    body = records[len(records) // 2 :]
    width = usual_width(body)
    n_used = max(record.n_filled for record in body)
    for position in range(min(_MAX_TITLE_ROWS, len(records) - 1)):
        record, below = records[position], records[position + 1]
        is_shorter = record.n_filled < below.n_filled
        is_sparse = is_shorter or record.n_filled <= max(1, n_used // 3)
        if not is_sparse or record.n_filled >= n_used:
            return position
        # A row that leaves a few cells out may be a header with an index, so it must have a better one below.
        lacks_first_name = len(record.cells) == width and not record.cells[0].strip()
        is_nearly_full = record.n_filled > max(1, n_used // 2) or lacks_first_name
        if is_nearly_full and is_shorter and not _is_header(below, records[position + 2 :], (), when_unsure=False):
            return position
    return len(records) - 1 if len(records) <= _MAX_TITLE_ROWS else 0


def _is_header(first: Record, rest: Sequence[Record], expected: Collection[str], *, when_unsure: bool) -> bool:
    """Whether a record differs from the rows below it as names differ from values."""
    cells = [cell.strip() for cell in first.cells]
    if set(map(normalized, expected)) & set(map(normalized, cells)):
        return True
    if _are_generated(expected):  # the model's own file had no header
        when_unsure = False
    rows = [record.cells for record in rest if len(record.cells) == len(cells) and record.cells != first.cells]
    if not rows or _are_positions(cells):
        return when_unsure
    votes = Counter(map(_vote, cells, zip(*rows, strict=True)))
    if votes["name"]:
        return when_unsure or not votes["number"]
    if votes["number"]:
        return when_unsure and not votes["level"] and _are_years(cells)
    if when_unsure:
        return votes["level"] < max(1, votes["new word"])
    return votes["new word"] > 0 and not votes["level"]


def _vote(cell: str, column: Sequence[str]) -> str | None:
    """What a cell is to the column below it: a "name" or a "number" over numbers, else a "level" or a "new word"."""
    below = [value.strip() for value in column if not _is_blank(value)]
    if _is_blank(cell) or not below:
        return None
    n_numbers = sum(bool(_NUMBER.fullmatch(value)) for value in below)
    if n_numbers > 0.8 * len(below):
        return "number" if _NUMBER.fullmatch(cell) else "name"
    if cell in below:
        return "level"
    if len(set(below)) <= len(below) / 2:
        return "new word"
    return None


def _is_blank(cell: str) -> bool:
    cell = cell.strip()
    return cell in MISSING or cell in FORMULA_ERRORS or cell.lower() in MISSING_OR_LEVEL


def _are_generated(names: Collection[str]) -> bool:
    return bool(names) and all(_GENERATED_NAME.fullmatch(name) for name in names)


def _are_positions(cells: Sequence[str]) -> bool:
    """Whether the numbers among the cells are 0, 1, 2 and so on, as pandas names the columns of an array."""
    numbers = [cell for cell in cells if _NUMBER.fullmatch(cell)]
    least = 3 if cells[0] else 2  # an empty first cell is a sign of pandas too
    return len(numbers) >= least and numbers == [str(position) for position in range(len(numbers))]


def _are_years(cells: Sequence[str]) -> bool:
    """Whether the numbers among the cells are different years, as in a table with a column for each year."""
    numbers = [cell for cell in cells if _NUMBER.fullmatch(cell)]
    if len(numbers) < 2 or len(set(numbers)) < len(numbers):
        return False
    return all(re.match(r"(19|20)\d\d(-|$)", cell) for cell in numbers)


def _has_odd_numbers(cells: Sequence[str]) -> bool:
    return any(map(_NUMBER.fullmatch, cells)) and not _are_positions(cells) and not _are_years(cells)


def _names_for_rows(header: Record, rows: Sequence[Record]) -> list[str]:
    """One name for each cell of a row: a row may end in a delimiter, and R gives its row names no header."""
    names = [" ".join(cell.splitlines()).strip() for cell in header.cells]
    width = usual_width(rows) if rows else len(names)
    if width < len(names) and not any(names[width:]):
        return names[:width]
    if width > len(names) and not any(cell.strip() for row in rows for cell in row.cells[len(names) :]):
        return names + [""] * (width - len(names))
    has_row_names = len(rows) > 2 and len({row.cells[0] for row in rows}) == len(rows)
    if width == len(names) + 1 and len(names) > 1 and has_row_names:
        return ["", *names]
    return names
