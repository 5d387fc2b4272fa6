"""What every format gives the reader: named columns, in chunks of bounded size."""

import re
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bnens._basics.arguments import listing
from bnens._basics.limits import MAX_COLUMNS, MAX_FIELD_LENGTH
from bnens.exceptions import DataError

_CHUNK_ROWS = 131_072
_CHUNK_CELLS = 4_200_000


class Source(ABC):
    """One file, which can be read any number of times and sent to another process.

    Attributes
    ----------
    label : what messages call it
    names : its columns' names
    text : the positions of the columns whose cells are text still to be understood
    header : the cells of a header, if rows may repeat it
    nameless : the names that the reader made up
    delimiter : what parts its fields, which hints at its decimal mark; a comma for a format with none
    notices : what was assumed in opening it
    weight : the column that holds the row weights of a format that has them, as ARFF does
    position : its place among the files that are read together
    """

    def __init__(self, path: Path, label: str) -> None:
        self.path, self.label = path, label
        self.names: Sequence[str] = ()
        self.text: Sequence[int] = ()
        self.header: Sequence[str] | None = None
        self.nameless: frozenset[str] = frozenset()
        self.delimiter = ","
        self.weight: str | None = None
        self.notices: list[str] = []
        self.position = self.first_row = 0

    @abstractmethod
    def tables(self) -> Iterator[pa.Table]:
        """Every row once, in order, with a column for each name."""

    def pieces(self) -> Sequence["Source"]:
        """Parts that can be read apart from each other."""
        return [self]

    def locate(self, rows: Sequence[int]) -> list[str]:
        """Where a person finds these increasing rows, which count from 0."""
        return [f"row {row + 1:,}" for row in rows]

    @property
    def chunk_rows(self) -> int:
        return max(256, min(_CHUNK_ROWS, _CHUNK_CELLS // len(self.names)))

    def chunks(self) -> Iterator["Chunk"]:
        start, text = self.first_row, frozenset(self.names[position] for position in self.text)
        for table in _resized(self.tables(), self.chunk_rows):
            columns = {name: column.combine_chunks() for name, column in zip(self.names, table.columns, strict=True)}
            chunk = Chunk(self, columns, text, np.arange(start, start + len(table)))
            chunk.check_lengths()
            yield chunk if self.header is None else chunk.without(chunk.matching(self.header))
            start += len(table)


def _resized(tables: Iterable[pa.Table], size: int) -> Iterator[pa.Table]:
    held: pa.Table = None
    for table in tables:
        held = table if held is None else pa.concat_tables([held, table])
        while len(held) >= size:
            yield held.slice(0, size)
            held = held.slice(size)
    if held is not None and len(held):
        yield held


def text_table(rows: Sequence[Sequence[str]]) -> pa.Table:
    """Equally long rows of text as a table."""
    return pa.table({str(j): pa.array(cells, pa.string()) for j, cells in enumerate(zip(*rows, strict=True))})


def number_text(text: str) -> str:
    """A number that its format stores as one, spelled so that its point cannot be taken to part thousands."""
    return f"{text}0" if re.fullmatch(r"-?[1-9]\d{0,2}\.\d{3}", text) else text


def check_names(label: str, names: Sequence[str], advice: str = "") -> None:
    check_width(label, len(names))
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise DataError(f"{label} has more than one column named {listing(repeated)}. Rename all but one.{advice}")


def check_width(label: str, width: int) -> None:
    if width > MAX_COLUMNS:
        raise DataError(
            f"{label} has {width:,} columns, past the limit of {MAX_COLUMNS:,}. "
            "Keep the columns that matter, or transpose the table if its rows are the features."
        )


@dataclass(frozen=True)
class Chunk:
    """Arrow arrays by name. `rows` (n_rows,) numbers them within their source."""

    source: Source
    columns: dict[str, Any]
    text: frozenset[str]
    rows: np.ndarray

    def __len__(self) -> int:
        return len(self.rows)

    def matching(self, texts: Sequence[str]) -> np.ndarray:
        """The positions of the rows whose cells are these texts, spaces aside."""
        rows = np.arange(len(self) if len(self.text) == len(self.columns) else 0)
        for cells, text in zip(self.columns.values(), texts, strict=True):
            if len(rows):
                left = pc.utf8_trim(cells if len(rows) == len(self) else cells.take(rows), " \t\r\n\xa0\ufeff")
                rows = rows[pc.equal(left, text).to_numpy(zero_copy_only=False)]
        return rows

    def without(self, positions: np.ndarray) -> "Chunk":
        if not len(positions):
            return self
        kept = np.delete(np.arange(len(self)), positions)
        columns = {name: cells.take(kept) for name, cells in self.columns.items()}
        return replace(self, columns=columns, rows=self.rows[kept])

    def check_lengths(self) -> None:
        for name in self.text:
            lengths = pc.binary_length(self.columns[name]).to_numpy()
            if lengths.max() > MAX_FIELD_LENGTH:
                raise long_field(self.source.label, self.source.locate([self.rows[lengths.argmax()]])[0])


def long_field(label: str, place: str) -> DataError:
    return DataError(
        f"{label}, {place}: a field is longer than the limit of {MAX_FIELD_LENGTH:,} bytes. "
        "Look for a quote that is not closed, or shorten the field."
    )
