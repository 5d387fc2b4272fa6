"""Finding the header among the first rows of a text file or a sheet."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from bnens.exceptions import DataError
from bnens.io._source import Source, check_names
from bnens.io._spellings import MISSING, MISSING_OR_LEVEL, folded

HEAD_ROWS = 200
_MOST_TITLES = 30
_NUMBER = re.compile(r"[-+$€£(]{0,2}[.,]?\d[\d.,:/ -]*([eE][-+]?\d+)?[%)]?")
_MADE_UP = re.compile(r"column_\d+")


class Record(NamedTuple):
    """`line` is where it starts, counting from 1, and `end` where it ends."""

    line: int
    end: int
    cells: list[str]

    @property
    def filled(self) -> int:
        return sum(bool(cell.strip()) for cell in self.cells)


@dataclass(frozen=True)
class Header:
    """`cells` has one for each column, empty if it has no name. The rows start after line `end`."""

    cells: list[str]
    end: int


def usual_width(records: Sequence[Record]) -> int:
    """Of equally common widths, the earliest."""
    return Counter(len(record.cells) for record in records).most_common(1)[0][0]


def read_header(source: Source, head: Sequence[Record], line: int | None, expected: Collection[str]) -> Header:
    """Give the source its names. `line` is 0 for no header; `expected` are a model's columns, if there is one."""
    records = [record for record in head if record.filled]
    if not records:
        raise DataError(f"{source.label} is empty.")
    start = 0 if line == 0 else _at_line(source, records, line) if line else _after_titles(records, expected)
    first, rest = records[start], records[start + 1 :]
    named = bool(line) or (line is None and _is_header(first, rest, expected))
    if line is None and not named and any(record.filled > 1 for record in records[:start]):
        start, first, rest, named = 0, records[0], records[1:], True  # no title, but a header that does not fit
    if line is None and start:
        source.notices.append(
            f"Skipped the title of {source.label}, above line {first.line}. If that is wrong, give --header LINE."
        )
    if line is None and not named:
        source.notices.append(
            f"{source.label} seems to have no header, so its columns are named column_1, column_2 and so on. "
            f"If line {first.line} is the header, give --header {first.line}."
        )
    cells = _fitted(first, rest) if named else [""] * usual_width(records[start:])
    if line is None and named and not expected and _has_odd_numbers(cells):
        source.notices.append(
            f"Took line {first.line} of {source.label} as the header, though it holds numbers. "
            "If it is a row, give --no-header."
        )
    source.names = [cell or f"column_{position}" for position, cell in enumerate(cells, start=1)]
    source.nameless = frozenset(name for name, cell in zip(source.names, cells, strict=True) if named and not cell)
    source.text, source.header = range(len(cells)), cells if sum(map(bool, cells)) > 1 else None
    if not named and _are_made_up(expected) and len(cells) == len(expected) - 1:  # the features, without the target
        source.names = list(expected)[:-1]
    check_names(
        source.label, source.names, f" If line {first.line} is not the header, give --header LINE or --no-header."
    )
    return Header(cells, first.end if named else first.line - 1)


def _at_line(source: Source, records: Sequence[Record], line: int) -> int:
    for position, record in enumerate(records):
        if record.line == line:
            return position
    raise DataError(f"--header names line {line} of {source.label}, but there is no row of names there.")


def _after_titles(records: Sequence[Record], expected: Collection[str]) -> int:
    known = {folded(name) for name in expected}
    found = [sum(folded(cell) in known for cell in record.cells) for record in records[:_MOST_TITLES]]
    if max(found):
        return found.index(max(found))
    breaks = [i for i in range(1, len(records)) if records[i].line > records[i - 1].end + 1]
    for position in reversed([i for i in breaks[:3] if i < _MOST_TITLES]):  # an empty line often ends a preamble
        record, rest = records[position], records[position + 1 :]
        is_new = all(record.cells != earlier.cells for earlier in records[:position])  # else two tables were joined
        if record.filled > 1 and is_new and _is_header(record, rest, (), by_default=False):
            return position
    body = records[len(records) // 2 :]
    width, used = usual_width(body), max(record.filled for record in body)
    for position, record in enumerate(records[: min(_MOST_TITLES, len(records) - 1)]):
        below, lower = records[position + 1], records[position + 2 :]
        sparse = record.filled < below.filled or record.filled <= max(1, used // 3)
        if not sparse or record.filled >= used:
            return position
        # A row that leaves a few cells out may be a header with an index, so it must have a better one below.
        nearly_full = record.filled > max(1, used // 2) or (len(record.cells) == width and not record.cells[0].strip())
        if nearly_full and below.filled > record.filled and not _is_header(below, lower, (), by_default=False):
            return position
    return min(_MOST_TITLES, len(records) - 1) if len(records) <= _MOST_TITLES else 0


def _is_header(first: Record, rest: Sequence[Record], expected: Collection[str], *, by_default: bool = True) -> bool:
    cells = [cell.strip() for cell in first.cells]
    if {folded(name) for name in expected} & set(map(folded, cells)):
        return True
    by_default = by_default and not _are_made_up(expected)
    rows = [record.cells for record in rest if len(record.cells) == len(cells) and record.cells != first.cells]
    if not rows or _are_numbered(cells):
        return by_default
    votes: Counter[str] = Counter()
    for cell, column in zip(cells, zip(*rows, strict=True), strict=True):
        below = [value.strip() for value in column if not _is_blank(value)]
        if _is_blank(cell) or not below:
            continue
        if sum(bool(_NUMBER.fullmatch(value)) for value in below) > 0.8 * len(below):
            votes["number" if _NUMBER.fullmatch(cell) else "name"] += 1
        elif cell in below:
            votes["level"] += 1
        elif len(set(below)) <= len(below) / 2:
            votes["new word"] += 1
    if votes["name"]:
        return by_default or not votes["number"]
    if votes["number"]:
        return by_default and not votes["level"] and _are_years(cells)
    return votes["level"] < max(1, votes["new word"]) if by_default else votes["new word"] > votes["level"] == 0


def _is_blank(cell: str) -> bool:
    return cell.strip() in MISSING or cell.strip().lower() in MISSING_OR_LEVEL


def _are_made_up(names: Collection[str]) -> bool:
    return bool(names) and all(_MADE_UP.fullmatch(name) for name in names)


def _are_numbered(cells: Sequence[str]) -> bool:
    """As pandas names the columns of an array."""
    numbers = [cell for cell in cells if _NUMBER.fullmatch(cell)]
    return len(numbers) > 2 - (not cells[0]) and numbers == [str(position) for position in range(len(numbers))]


def _has_odd_numbers(cells: Sequence[str]) -> bool:
    return any(map(_NUMBER.fullmatch, cells)) and not (_are_numbered(cells) or _are_years(cells))


def _are_years(cells: Sequence[str]) -> bool:
    numbers = [cell for cell in cells if _NUMBER.fullmatch(cell)]
    return 1 < len(set(numbers)) == len(numbers) and all(re.match(r"(19|20)\d\d(-|$)", cell) for cell in numbers)


def _fitted(header: Record, rows: Sequence[Record]) -> list[str]:
    """One name for each cell of a row: a row may end in a delimiter, and R gives its row names no header."""
    cells = [" ".join(cell.splitlines()).strip() for cell in header.cells]
    width = usual_width(rows) if rows else len(cells)
    if width < len(cells) and not any(cells[width:]):
        return cells[:width]
    if width > len(cells) and not any(cell.strip() for row in rows for cell in row.cells[len(cells) :]):
        return cells + [""] * (width - len(cells))
    labels = [row.cells[0] for row in rows]
    if width == len(cells) + 1 and len(set(labels)) == len(labels) > 2 and len(cells) > 1:
        return ["", *cells]
    return cells
