"""An ARFF file's rows as typed columns."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import islice

import numpy as np
import pandas as pd
import pyarrow as pa

from bnens._basics.arguments import listing
from bnens.exceptions import DataError
from bnens.io._sources.formats.arff import syntax
from bnens.io._sources.formats.arff.java_dates import JavaDatePattern
from bnens.io._sources.formats.arff.syntax import Attribute, Line, LineError
from bnens.io._sources.source import Source, locate_lines
from bnens.io._sources.text import TextFile

_WEIGHT_NAME = "row_weight"
_BLOCK_ROWS = 16_384


class ArffSource(Source):
    """Nominal attributes keep their declared levels."""

    def __init__(self, file: TextFile) -> None:
        super().__init__(file.path, file.label)
        self._file = file
        self.notices += file.notices
        with self._reading() as (attributes, lines):
            self.set_names([attribute.name for attribute in attributes])
            self._attributes = _settle_levels(attributes, lines)
        if self._has_weights():
            self.add_weights()

    def add_weights(self) -> None:
        """Show the rows' weights as the first column, so that the last is still the class."""
        name = _WEIGHT_NAME
        while name in self.names:
            name += "_"
        self.weight = name
        self.names = [name, *self.names]

    def tables(self) -> Iterator[pa.Table]:
        columns = self._attributes
        if self.weight is not None:
            columns = [Attribute(self.weight, "numeric"), *columns]
        with self._reading() as (_, lines):
            while rows := {line.number: self._row(line) for line in islice(lines, min(self.chunk_rows, _BLOCK_ROWS))}:
                cells = pd.DataFrame(list(rows.values()), index=list(rows), dtype=object)
                yield pa.table({str(i): _convert(attribute, cells[i]) for i, attribute in enumerate(columns)})

    def locate(self, rows: Sequence[int]) -> list[str]:
        with self._reading() as (_, lines):
            return locate_lines((line.number for line in lines), rows)

    def _row(self, line: Line) -> list[str | None]:
        if self.weight is None:
            return syntax.read_row(line, self._attributes)
        line, weight = syntax.split_weight(line)
        return [weight, *syntax.read_row(line, self._attributes)]

    def _has_weights(self) -> bool:
        # Tokenizing is slow, so the lines that cannot hold a weight are passed on as empty.
        def candidates() -> Iterator[str]:
            for line in self._file.lines():
                yield line if "@" in line or "{" in line.lstrip()[1:] else ""

        with self._reading(candidates()) as (_, lines):
            return any(map(syntax.has_weight, lines))

    @contextmanager
    def _reading(self, lines: Iterator[str] | None = None) -> Iterator[tuple[list[Attribute], Iterator[Line]]]:
        """The declared attributes and the rows' lines, with a fault in either turned into a DataError."""
        try:
            yield syntax.read_declarations(syntax.tokenize(lines or self._file.lines()))
        except LineError as error:
            raise DataError(f"{self.label} is not valid ARFF, {error}.") from None


def _settle_levels(attributes: list[Attribute], lines: Iterator[Line]) -> list[Attribute]:
    """{a b, c} declares three levels to Weka, and two to other programs. The rows show which is meant."""
    settled = list(attributes)
    only_in_weka = {i: set(attribute.weka_levels) - set(attribute.levels) for i, attribute in enumerate(attributes)}
    doubtful = {position: levels for position, levels in only_in_weka.items() if levels}
    for line in lines:
        if not doubtful:
            break
        values = syntax.read_row(syntax.split_weight(line)[0], attributes)
        for position in [position for position, levels in doubtful.items() if values[position] in levels]:
            settled[position] = attributes[position]._replace(levels=attributes[position].weka_levels)
            del doubtful[position]
    return settled


def _convert(attribute: Attribute, cells: pd.Series) -> pa.Array:
    """A column of texts, indexed by line number, as the attribute's type."""
    if attribute.kind == "nominal":
        codes = pd.Index(attribute.levels, dtype=object).get_indexer(cells)
        values = pa.DictionaryArray.from_arrays(
            pa.array(codes, pa.int32(), mask=codes < 0), pa.array(attribute.levels, pa.string())
        )
        expected = f"one of {listing(attribute.levels)}"
    elif attribute.kind == "numeric":
        cells = cells.mask(cells == "NaN")  # Weka's own value for a missing number
        # pandas only finds the numbers here: its own parser can be off in the last digit.
        is_finite = np.isfinite(pd.to_numeric(cells, errors="coerce").astype(np.float64))
        values = pa.array(cells.where(is_finite).astype(np.float64), from_pandas=True)
        expected = "a finite number"
    elif attribute.kind == "date":
        values = _parse_dates(cells, attribute.date_pattern)
        expected = f"a date like {attribute.date_pattern or '2024-01-31T23:59:59'}"
    else:
        return pa.array(cells, pa.string(), from_pandas=True)
    unread = cells[values.is_null().to_numpy(zero_copy_only=False) & cells.notna()]
    if len(unread):
        raise LineError(unread.index[0], f"{attribute.name!r} is {unread.iloc[0][:40]!r}, which is not {expected}")
    return values


def _parse_dates(cells: pd.Series, pattern: str | None) -> pa.Array:
    """Times in UTC, with a null for each text that is none."""
    if pattern is None:
        times = pd.to_datetime(cells, format="ISO8601", errors="coerce", utc=True).dt.tz_localize(None)
        return pa.array(times, pa.timestamp("us"), from_pandas=True, safe=False)
    parser = JavaDatePattern(pattern)
    parsed = {text: parser.parse(text) for text in cells.dropna().unique()}
    return pa.array([parsed.get(text) for text in cells], pa.timestamp("us"))
