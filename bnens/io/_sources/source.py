"""What every format gives the reader: a `Source` of named columns, which comes in `Chunk`s of bounded size.

A chunk holds a column of strings as `Texts`, its distinct values and a code for each row, so that each value is looked
at once. A `ChunkStore` keeps the chunks of a first pass, so that later passes need not parse the files again.
"""

import pickle
import re
import tempfile
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path
from threading import Lock
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bnens._basics.arguments import listing
from bnens._basics.limits import MAX_COLUMNS, MAX_FIELD_LENGTH
from bnens.exceptions import DataError

ArrowColumn: TypeAlias = pa.Array | pa.ChunkedArray

_CHUNK_ROWS = 131_072
_CHUNK_CELLS = 4_200_000
# Long text ends a chunk early: once its cells take this much more than so many bytes each.
_LONG_TEXT_BYTES, _CELL_BYTES = 2**21, 32
# Past this, the chunks move from memory to a temporary file.
_MEMORY_BYTES = 2**26
# Past this no more are kept, and the remaining sources are read again in each pass.
_MOST_BYTES = 2**30
_PADDING = " \t\r\n\xa0\ufeff"


@dataclass(frozen=True)
class Texts:
    """A column of strings.

    Attributes
    ----------
    values : the distinct strings, in order of appearance; one of them may be null
    codes : (n_rows,) each row's position among the values
    counts : (n_values,) how many rows have each value
    findings : what has been worked out from the values, which a later pass need not repeat
    """

    values: pa.Array
    codes: np.ndarray
    counts: np.ndarray
    findings: dict[Hashable, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, cells: ArrowColumn) -> "Texts":
        encoded = pc.dictionary_encode(as_one_array(cells), null_encoding="encode")
        codes = encoded.indices.to_numpy()
        narrowest = np.min_scalar_type(len(encoded.dictionary))
        return cls(encoded.dictionary, codes.astype(narrowest, copy=False), np.bincount(codes))

    def __len__(self) -> int:
        return len(self.codes)

    @property
    def type(self) -> pa.DataType:
        return self.values.type

    def take(self, rows: np.ndarray) -> "Texts":
        """These rows, without the values that only the others have."""
        used = pc.dictionary_encode(self.codes[rows])
        codes = used.indices.to_numpy()
        return Texts(self.values.take(used.dictionary), codes.astype(self.codes.dtype), np.bincount(codes))

    def respelled(self, values: pa.Array) -> "Texts":
        """The same rows with a new spelling for each value. Those that are now alike become one."""
        merged = Texts.of(values)
        counts = np.bincount(merged.codes, self.counts).astype(np.int64)
        return Texts(merged.values, merged.codes.take(self.codes), counts)


class Source(ABC):
    """One file, which can be read any number of times and sent to another process.

    Attributes
    ----------
    label : what messages call it
    names : its columns' names
    text_positions : the columns that hold text whose type is still to be inferred; the others have a stored type
    header : the cells of a header, if rows may repeat it
    nameless : the names that the reader made up
    delimiter : the field separator, which hints at the decimal mark; a comma for a format with none
    weight : the column that holds the row weights of a format that has them, as ARFF does
    notices : what was assumed in opening it
    position : its place among the files that are read together
    first_row : the number of its first row, which is 0 unless it is a piece of a file
    """

    def __init__(self, path: Path, label: str) -> None:
        self.path = path
        self.label = label
        self.names: Sequence[str] = ()
        self.text_positions: Sequence[int] = ()
        self.header: Sequence[str] | None = None
        self.nameless: frozenset[str] = frozenset()
        self.delimiter = ","
        self.weight: str | None = None
        self.notices: list[str] = []
        self.position = 0
        self.first_row = 0

    @abstractmethod
    def tables(self) -> Iterator[pa.Table]:
        """Every row once, in order, with a column for each name."""

    def pieces(self) -> Sequence["Source"]:
        """Parts that can be read independently."""
        return [self]

    def locate(self, rows: Sequence[int]) -> list[str]:
        """Where a person finds these increasing rows, which count from 0."""
        return [f"row {row + 1:,}" for row in rows]

    def set_names(self, names: Sequence[str], advice: str = "") -> None:
        """Name the columns. Of two with one name, the second becomes name_2, with a notice that ends in `advice`."""
        check_width(self.label, len(names))
        taken = set(names)
        uses: Counter[str] = Counter()
        self.names = []
        for name in names:
            uses[name] += 1
            unique = name if uses[name] == 1 else f"{name}_{uses[name]}"
            while uses[name] > 1 and unique in taken:
                unique += "_"
            taken.add(unique)
            self.names.append(unique)
        if renamed := {new: old for new, old in zip(self.names, names, strict=True) if new != old}:
            self.notices.append(
                f"{self.label} has more than one column named {listing(dict.fromkeys(renamed.values()), 3)}. "
                f"Renamed all but the first, as {listing(renamed, 3)}.{advice}"
            )

    @property
    def text_names(self) -> frozenset[str]:
        return frozenset(self.names[position] for position in self.text_positions)

    @property
    def chunk_rows(self) -> int:
        return max(256, min(_CHUNK_ROWS, _CHUNK_CELLS // len(self.names)))

    def chunks(self) -> Iterator["Chunk"]:
        """The rows, at most `chunk_rows` at a time, without repeats of the header."""
        start = self.first_row
        for table in _resized(self.tables(), self.chunk_rows):
            columns = dict(zip(self.names, table.columns, strict=True))
            chunk = Chunk.of(self, columns, np.arange(start, start + len(table)))
            chunk.check_lengths()
            if self.header is not None:
                chunk = chunk.without(chunk.matching(self.header))
            yield chunk
            start += len(table)


@dataclass(frozen=True)
class Chunk:
    """Consecutive rows of a source.

    Attributes
    ----------
    stored : the columns by name: `Texts` for strings, and Arrow arrays for the other types
    rows : (n_rows,) their numbers within the source
    """

    source: Source
    stored: dict[str, Texts | pa.Array]
    text_names: frozenset[str]
    rows: np.ndarray

    @classmethod
    def of(cls, source: Source, columns: Mapping[str, ArrowColumn], rows: np.ndarray) -> "Chunk":
        stored = {name: Texts.of(own) if is_string(own.type) else as_one_array(own) for name, own in columns.items()}
        return cls(source, stored, source.text_names, rows)

    def __len__(self) -> int:
        return len(self.rows)

    def column(self, name: str) -> pa.Array:
        """One column as an Arrow array, with a value for each row."""
        cells = self.stored[name]
        return cells.values.take(cells.codes) if isinstance(cells, Texts) else cells

    def matching(self, texts: Sequence[str]) -> np.ndarray:
        """The positions of the rows whose cells are these texts, spaces aside. Only rows of text can match."""
        if len(self.text_names) < len(self.stored):
            return np.arange(0)
        positions = np.arange(len(self))
        for cells, text in zip(self.stored.values(), texts, strict=True):
            is_equal = pc.equal(pc.utf8_trim(cells.values, _PADDING), text)
            if not is_equal.true_count:
                return np.arange(0)
            positions = positions[is_equal.to_numpy(zero_copy_only=False)[cells.codes[positions]]]
            if not len(positions):
                break
        return positions

    def empty_rows(self) -> np.ndarray:
        return self.matching([""] * len(self.stored))

    def without(self, positions: np.ndarray) -> "Chunk":
        if not len(positions):
            return self
        kept = np.delete(np.arange(len(self)), positions)
        stored = {name: cells.take(kept) for name, cells in self.stored.items()}
        return replace(self, stored=stored, rows=self.rows[kept])

    def check_lengths(self) -> None:
        """Refuse a field that is past the limit, which mostly comes of a quote that is never closed."""
        for name in self.text_names:
            cells = self.stored[name]
            if cells.values.nbytes <= MAX_FIELD_LENGTH:
                continue
            lengths = pc.binary_length(cells.values).to_numpy()
            if lengths.max() > MAX_FIELD_LENGTH:
                (place,) = self.source.locate([self.rows[lengths[cells.codes].argmax()]])
                raise long_field_error(self.source.label, place)


def as_one_array(cells: ArrowColumn) -> pa.Array:
    return cells.combine_chunks() if isinstance(cells, pa.ChunkedArray) else cells


def is_string(arrow_type: pa.DataType) -> bool:
    return bool(pa.types.is_string(arrow_type) or pa.types.is_large_string(arrow_type))


def _resized(tables: Iterable[pa.Table], size: int) -> Iterator[pa.Table]:
    """The same rows, in tables of `size` rows, or of fewer at the end and where their text is long."""
    held: pa.Table = None
    for table in tables:
        held = table if held is None else pa.concat_tables([held, table])
        while len(held) >= (most := _most_rows(held, size)):
            yield held.slice(0, most)
            held = held.slice(most)
    if held is not None and len(held):
        yield held


def _most_rows(table: pa.Table, size: int) -> int:
    """The rows of a chunk, `size` at most, if they are as long as these."""
    excess = table.nbytes - _CELL_BYTES * len(table) * table.num_columns
    return size if excess <= _LONG_TEXT_BYTES else min(size, max(1, len(table) * _LONG_TEXT_BYTES // excess))


def text_table(rows: Sequence[Sequence[str]]) -> pa.Table:
    """Equally long rows of text as a table."""
    columns = zip(*rows, strict=True)
    return pa.table({str(position): pa.array(cells, pa.string()) for position, cells in enumerate(columns)})


def locate_lines(line_numbers: Iterable[int], rows: Sequence[int]) -> list[str]:
    """`Source.locate` for a text file, given the line on which each row starts."""
    numbered = enumerate(islice(line_numbers, rows[-1] + 1))
    return [f"line {line:,}" for row, line in numbered if row in rows]


def unambiguous_number(text: str) -> str:
    """A stored number's text, with a zero added where its point could pass for a thousands separator."""
    if re.fullmatch(r"-?[1-9]\d{0,2}\.\d{3}", text):
        return f"{text}0"
    return text


def check_width(label: str, width: int) -> None:
    if width > MAX_COLUMNS:
        raise DataError(
            f"{label} has {width:,} columns, past the limit of {MAX_COLUMNS:,}. "
            "Keep the columns that matter, or transpose the table if its rows are the features."
        )


def long_field_error(label: str, place: str) -> DataError:
    return DataError(
        f"{label}, {place}: a field is longer than the limit of {MAX_FIELD_LENGTH:,} bytes. "
        "Look for a quote that is not closed, or shorten the field."
    )


class ChunkStore:
    """The pickled chunks of the first sources, as many as fit whole. It is for one process, and one list of sources."""

    def __init__(self, memory_bytes: int | None = None, most_bytes: int | None = None) -> None:
        self._file = tempfile.SpooledTemporaryFile(memory_bytes or _MEMORY_BYTES)  # noqa: SIM115, as `close` closes it
        self._most_bytes = most_bytes or _MOST_BYTES
        self._lock = Lock()
        # For each source's position, where each of its chunks starts in the file.
        self._starts: dict[int, list[int]] = {}
        self._is_full = False

    def keep(self, chunk: Chunk) -> None:
        """Add the next chunk of the first pass. If there is no room for it, forget the rest of its source too."""
        if self._is_full:
            return
        rows: np.ndarray | range = chunk.rows
        if len(rows) and rows[-1] - rows[0] + 1 == len(rows):  # as an array they can outweigh the columns
            rows = range(rows[0], rows[-1] + 1)
        start = self._file.tell()
        pickled = pickle.dumps((chunk.stored, rows), pickle.HIGHEST_PROTOCOL)
        if start + len(pickled) > self._most_bytes:
            self._is_full = True
            self._starts.pop(chunk.source.position, None)
            if not self._starts:
                self.close()
            return
        try:
            self._file.write(pickled)
            self._file.flush()
            self._starts.setdefault(chunk.source.position, []).append(start)
        except OSError:  # the temporary folder is full or cannot be written
            self.close()

    def chunks(self, sources: Sequence[Source]) -> Iterator[Chunk]:
        """Every chunk in order: from here if its source was kept, and otherwise from its file."""
        for source in sources:
            if source.position in self._starts:
                for start in self._starts[source.position]:
                    yield self._load(source, start)
            else:
                for piece in source.pieces():
                    yield from piece.chunks()

    def close(self) -> None:
        """Forget every chunk, and keep no more."""
        self._is_full = True
        self._starts.clear()
        with suppress(OSError):  # closing tries again a write that failed
            self._file.close()

    def _load(self, source: Source, start: int) -> Chunk:
        with self._lock:
            self._file.seek(start)
            stored, rows = pickle.load(self._file)
        if isinstance(rows, range):
            rows = np.arange(rows.start, rows.stop)
        return Chunk(source, stored, source.text_names, rows)
