"""What a first pass learns of each column. Profiles add, so chunks can be seen in any order and anywhere.

The pass also notes whether a source's last row may be one of totals, which a second pass then decides.
"""

import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow.types import is_date, is_timestamp

from bnens._core.data.free_text import READ_VALUES, are_open_ended, reads_as_phrases
from bnens._core.data.identifiers import is_identifier_name
from bnens.io._columns.cells import (
    ACCOUNTING_NEGATIVE,
    DATES,
    NUMBERS,
    Cells,
    Kind,
    among,
    are_numbers,
    is_number,
    is_opaque,
    matches,
    parse_numbers,
)
from bnens.io._columns.dates import short_years
from bnens.io._options import Options
from bnens.io._sources.source import Chunk, is_string

# Past these, the spellings of a column are no longer kept: in all, and of numbers and dates in one chunk.
_MAX_SPELLINGS = 200_000
_MAX_NUMBER_SPELLINGS = 2_000
# With no more distinct text than this, classifying a column is mostly the cost of the calls.
_SMALL_COLUMN_BYTES = 2**13

# How a row of totals is labeled, and how the rows of a footer below it are.
_LABEL = re.compile(
    r"(?i)(grand ?)?(total[set]?|totaal|sum|summe|somme|suma|gesamt\w*|ergebnis|razem"
    r"|итого|всего|合計|合计|总计|합계)\b.*"
)
_OTHER_SUMMARY = re.compile(
    r"(?i)(average|avg|mean|median|min(imum)?|max(imum)?|count|std|stdev|sd|percent(age)?|share|sources?|notes?"
    r"|mittelwert|durchschnitt|quelle|moyenne|promedio|fuente)\b.*"
)
_MOST_FOOTER_ROWS = 12
# The cells may have been rounded for display, and their total not.
_TOLERANCE = 1e-3


@dataclass(frozen=True)
class ColumnProfile:
    """A summary of one column's texts.

    Attributes
    ----------
    cells_by_kind : (n_kinds,) how many cells there are of each Kind
    distinct_by_kind : (n_kinds,) the most distinct values of each Kind in one chunk
    distinct_bound : the number of distinct values in each chunk, summed
    spellings : how often each value occurs, or None if there are too many
    units : how many numbers have each unit
    missing_spellings : how often each spelling of a missing cell occurs
    examples : some of its distinct values, to tell free text by
    accounting_negative : one of its numbers that is written like (5) or 5-, if there is any
    short_years : the years that its dates give with two digits
    """

    cells_by_kind: np.ndarray
    distinct_by_kind: np.ndarray
    distinct_bound: int
    spellings: Counter[str] | None
    units: Counter[str]
    missing_spellings: Counter[str]
    examples: tuple[str, ...]
    accounting_negative: str | None
    short_years: frozenset[int]

    @classmethod
    def of(cls, cells: Cells) -> "ColumnProfile":
        kinds = cells.kinds
        counts = cells.counts
        distinct_by_kind = np.bincount(kinds, minlength=len(Kind))
        is_present = kinds != Kind.MISSING
        is_numeric = are_numbers(kinds)
        keeps_spellings = (
            distinct_by_kind[Kind.CODE] or distinct_by_kind[Kind.INFINITE :].sum() <= _MAX_NUMBER_SPELLINGS
        )
        has_dates = distinct_by_kind[DATES].any()
        return cls(
            cells_by_kind=np.bincount(kinds, counts, len(Kind)).astype(np.int64),
            distinct_by_kind=distinct_by_kind,
            distinct_bound=int(is_present.sum()),
            spellings=_counted(cells.values, counts, is_present) if keeps_spellings else None,
            units=_count_units(cells, is_numeric),
            missing_spellings=_counted(cells.values, counts, kinds <= Kind.MISSING_OR_LEVEL),
            examples=_examples(cells.values, is_present) if distinct_by_kind[Kind.WORD] else (),
            accounting_negative=_first_accounting_negative(cells, is_numeric),
            short_years=short_years(cells.values.filter(kinds >= DATES[0])) if has_dates else frozenset(),
        )

    def __add__(self, other: "ColumnProfile") -> "ColumnProfile":
        spellings = None
        if self.spellings is not None and other.spellings is not None:
            spellings = self.spellings.copy()
            spellings.update(other.spellings)  # unlike +, this does not visit each spelling of the total
            if len(spellings) > _MAX_SPELLINGS:
                spellings = None
        return ColumnProfile(
            cells_by_kind=self.cells_by_kind + other.cells_by_kind,
            distinct_by_kind=np.maximum(self.distinct_by_kind, other.distinct_by_kind),
            distinct_bound=self.distinct_bound + other.distinct_bound,
            spellings=spellings,
            units=self.units + other.units,
            missing_spellings=self.missing_spellings + other.missing_spellings,
            examples=tuple(dict.fromkeys(self.examples + other.examples))[: 2 * READ_VALUES],
            accounting_negative=self.accounting_negative or other.accounting_negative,
            short_years=self.short_years | other.short_years,
        )

    def count(self, kinds: Sequence[int] | int) -> int:
        """The number of cells of these kinds."""
        return int(self.cells_by_kind[kinds].sum())

    @property
    def n_cells(self) -> int:
        return int(self.cells_by_kind.sum())

    @property
    def n_filled(self) -> int:
        """The number of cells that cannot be missing."""
        return int(self.cells_by_kind[Kind.WORD :].sum())

    @property
    def n_distinct(self) -> int:
        """Exact while the spellings are kept, and then an upper bound."""
        return self.distinct_bound if self.spellings is None else len(self.spellings)

    @property
    def mean_bytes(self) -> float:
        """About how long a value is, by the `examples`."""
        return sum(len(example.encode()) for example in self.examples) / max(len(self.examples), 1)

    def is_free_text(self, name: str) -> bool:
        """Whether the column with this name is free text. A fit finds more: text whose rows were all copied."""
        if self.spellings is None:
            return reads_as_phrases(name, self.examples)
        counts = np.fromiter(self.spellings.values(), np.int64)
        return bool(self.examples) and are_open_ended(counts, self.examples) and reads_as_phrases(name, self.examples)

    @property
    def n_distinct_numbers(self) -> int:
        """The most in one chunk."""
        return int(self.distinct_by_kind[NUMBERS].sum())


@dataclass(frozen=True)
class Profile:
    """A summary of a table.

    Attributes
    ----------
    columns : the profiles of the text columns, and of the typed ones that could be identifiers
    n_rows : the number of rows that are read
    n_empty : the number of rows whose cells are all empty
    stored_dates : the columns whose stored type is a date or a time stamp
    strings : the columns that hold strings in every chunk
    n_chunks : the number of chunks that were seen
    closing_rows : for the position of each source, its last row if that may hold totals, and otherwise None
    """

    columns: dict[str, ColumnProfile]
    n_rows: int
    n_empty: int
    stored_dates: frozenset[str]
    strings: frozenset[str]
    n_chunks: int = 1
    closing_rows: dict[int, "ClosingRow | None"] = field(default_factory=dict)

    @classmethod
    def of(cls, chunk: Chunk, options: Options, only: Collection[str] | None = None) -> "Profile":
        """For prediction, `only` names the columns to look at, and empty rows are kept."""
        empty = chunk.empty_rows()
        filled = np.delete(np.arange(len(chunk)), empty)
        closing = closing_rows(chunk, filled, options)
        if only is None:
            chunk = chunk.without(empty)
            names = [name for name, cells in chunk.stored.items() if _needs_profile(name, cells)]
        else:
            names = [name for name, cells in chunk.stored.items() if name in only and is_string(cells.type)]
        texts = {name: Cells(chunk, name, options) for name in names if len(chunk)}
        Cells.classify_together([cells for cells in texts.values() if cells.values.nbytes <= _SMALL_COLUMN_BYTES])
        columns = {name: ColumnProfile.of(cells) for name, cells in texts.items()}
        types = {name: cells.type for name, cells in chunk.stored.items()}
        stored_dates = frozenset(name for name, own in types.items() if is_timestamp(own) or is_date(own))
        strings = frozenset(name for name, own in types.items() if is_string(own))
        return cls(columns, len(chunk), len(empty), stored_dates, strings, closing_rows=closing)

    def __add__(self, other: "Profile") -> "Profile":
        columns = self.columns | other.columns
        for name in self.columns.keys() & other.columns.keys():
            columns[name] = self.columns[name] + other.columns[name]
        return Profile(
            columns=columns,
            n_rows=self.n_rows + other.n_rows,
            n_empty=self.n_empty + other.n_empty,
            stored_dates=self.stored_dates | other.stored_dates,
            strings=self.strings & other.strings,
            n_chunks=self.n_chunks + other.n_chunks,
            closing_rows=self.closing_rows | other.closing_rows,
        )


def _counted(values: pa.Array, counts: np.ndarray, is_chosen: np.ndarray) -> Counter[str]:
    """The chosen ones among distinct values, with their counts."""
    if not is_chosen.any():
        return Counter()
    chosen = values if is_chosen.all() else pc.filter(values, is_chosen)
    return Counter(dict(zip(chosen.to_numpy(zero_copy_only=False).tolist(), counts[is_chosen].tolist(), strict=True)))


def _examples(values: pa.Array, is_present: np.ndarray) -> tuple[str, ...]:
    positions = np.flatnonzero(is_present)
    return tuple(values.take(positions[:: max(1, len(positions) // READ_VALUES)]).to_pylist())


def _count_units(cells: Cells, is_numeric: np.ndarray) -> Counter[str]:
    """How many numbers have each unit."""
    if not is_numeric.any():
        return Counter()
    counts = cells.counts[is_numeric]
    if not cells.has_units:
        return Counter({"": int(counts.sum())})
    encoded = pc.dictionary_encode(pc.filter(cells.units, is_numeric))
    sums = np.bincount(encoded.indices.to_numpy(), counts).astype(int)
    return Counter(dict(zip(encoded.dictionary.to_pylist(), sums.tolist(), strict=True)))


def _first_accounting_negative(cells: Cells, is_numeric: np.ndarray) -> str | None:
    if not cells.has_units:
        return None
    found = pc.filter(cells.values, is_numeric & matches(cells.values, ACCOUNTING_NEGATIVE))
    return found[0].as_py() if len(found) else None


def _needs_profile(name: str, cells: pa.Array) -> bool:
    """Whether a column is text, or could be an identifier."""
    if pa.types.is_dictionary(cells.type):
        return is_string(cells.type.value_type) and len(cells.dictionary) > len(cells) / 2
    if is_number(cells.type):
        return is_identifier_name(name)
    return is_string(cells.type) or is_opaque(cells.type)


@dataclass(frozen=True)
class ClosingRow:
    """The last row of a source but for its footer: its number, and its cells by column.

    A footer is notes such as "Source: ...", and other summaries such as "Average".
    """

    row: int
    cells: dict[str, str]

    @classmethod
    def suspect(cls, chunk: Chunk, last: int, options: Options) -> "ClosingRow | None":
        """The row at the position `last`, unless its chunk alone shows that it is data. That spares most a pass."""
        chunk = chunk.without(np.arange(last + 1, len(chunk)))
        cells = _cells(chunk, last)
        is_alone = {name: texts.counts[texts.codes[last]] == 1 for name, texts in chunk.stored.items()}
        has_lone_mark = any(is_alone[name] and (not text or _LABEL.fullmatch(text)) for name, text in cells.items())
        columns = (Cells(chunk, name, options) for name, text in cells.items() if text)
        if has_lone_mark or all(_stands_out(column, last, _usual_mark(chunk, options)) for column in columns):
            return cls(int(chunk.rows[last]), cells)
        return None


def closing_rows(chunk: Chunk, filled: np.ndarray, options: Options) -> dict[int, ClosingRow | None]:
    """The suspect among the rows at the positions `filled`, under its source's position.

    Empty if they are all footer, so that the suspect of an earlier chunk stands.
    """
    if len(chunk.text_names) < len(chunk.stored):
        return {chunk.source.position: None}
    for position in filled[::-1][:_MOST_FOOTER_ROWS]:
        texts = [text for text in _cells(chunk, position).values() if text]
        is_note = len(texts) == 1 < len(chunk.stored) and any(map(str.isalpha, texts[0]))
        is_footer = is_note or any(map(_OTHER_SUMMARY.fullmatch, texts[:1]))
        if not is_footer or any(map(_LABEL.fullmatch, texts)):
            return {chunk.source.position: ClosingRow.suspect(chunk, position, options)}
    return {} if len(filled) <= _MOST_FOOTER_ROWS else {chunk.source.position: None}


def _cells(chunk: Chunk, position: int) -> dict[str, str]:
    return {name: texts.values[int(texts.codes[position])].as_py().strip() for name, texts in chunk.stored.items()}


def totals_evidence(chunk: Chunk, suspects: Mapping[int, ClosingRow], options: Options) -> list[pd.DataFrame]:
    """What a chunk adds to the evidence on its source's closing row: at most one frame, with a row for each column."""
    closing = suspects.get(chunk.source.position)
    if closing is None:
        return []
    chunk = chunk.without(np.union1d(chunk.empty_rows(), np.flatnonzero(chunk.rows > closing.row)))
    if not len(chunk):
        return []
    evidence = {}
    for name, text in closing.cells.items():
        cells = Cells(chunk, name, options)
        numbers = _numbers(cells, _usual_mark(chunk, options))
        # How often each value occurs in the closing row, and above it.
        own = np.bincount(cells.codes[chunk.rows == closing.row], minlength=len(numbers))
        above = cells.counts - own
        evidence[chunk.source.position, name] = {
            "number": numbers @ own,
            "is_word": own[~are_numbers(cells.kinds) & (cells.kinds > Kind.MISSING_OR_LEVEL)].sum(),
            "n_above": above.sum(),
            "n_alike": above[among(cells.values, (text,))].sum(),
            "n_addends": above[numbers != 0].sum(),
            "total": numbers @ above,
            "largest": np.abs(numbers[above > 0]).max(initial=0),
        }
    return [pd.DataFrame.from_dict(evidence, orient="index")]


def find_totals_rows(suspects: Mapping[int, ClosingRow], evidence: list[pd.DataFrame]) -> dict[int, int]:
    """The suspects that are totals, given the sum of `totals_evidence`: a row for a source's position."""
    columns = pd.concat(evidence).groupby(level=[0, 1], sort=False)
    found = columns.sum().assign(largest=columns["largest"].max())
    return {key: closing.row for key, closing in suspects.items() if _shows_totals(closing, found.loc[key])}


def _shows_totals(closing: ClosingRow, found: pd.DataFrame) -> bool:
    """Whether a closing row is one of totals. `found` has its evidence, summed over the chunks.

    It is if it has a label such as "Total" that no other row has, with a column's sum or with nothing but numbers and
    gaps beside it; or, without such a label, if each of its numbers is its column's sum.
    """
    if found["n_above"].max() < 2:
        return False
    texts, number = pd.Series(closing.cells), found["number"]
    is_word, is_new = found["is_word"] > 0, found["n_alike"] == 0
    is_label = is_new & texts.map(_LABEL.fullmatch).notna()
    has_new_gap = (is_new & (texts == "")).any()
    is_sum = (number != 0) & np.isclose(number, found["total"], rtol=_TOLERANCE, atol=0)
    if is_label.any():
        return bool((is_sum & (found["n_addends"] > 1)).any() or (has_new_gap and is_label[is_word].all()))
    if not is_sum[number != 0].all() or is_word.sum() > 1 or not is_new[is_word].all():
        return False
    # One small number can be a sum by chance, so two signs are needed.
    n_sums = (is_sum & (found["n_addends"] > 2) & (number.abs() > found["largest"])).sum()
    return bool(n_sums + has_new_gap > 1)


def _stands_out(cells: Cells, row: int, usual_mark: str) -> bool:
    """Whether a cell is missing, the largest number of its column, or a word that no other row has."""
    code = cells.codes[row]
    if not are_numbers(cells.kinds[code]):
        return bool(cells.kinds[code] <= Kind.MISSING_OR_LEVEL or cells.counts[code] == 1)
    sizes = np.abs(_numbers(cells, usual_mark))
    return bool(sizes[code] == sizes.max())


def _usual_mark(chunk: Chunk, options: Options) -> str:
    return options.decimal or ("," if chunk.source.delimiter == ";" else ".")


def _numbers(cells: Cells, usual_mark: str) -> np.ndarray:
    """Each value as a number, and 0 if it is none. `usual_mark` is the decimal mark of 1.234 and 1,234."""
    doubtful = [Kind.POINT_OR_GROUP, Kind.COMMA_OR_GROUP] if usual_mark == "," else []
    has_comma = np.isin(cells.kinds, [Kind.COMMA, *doubtful])
    numbers = np.zeros(len(cells.values))
    for mark, is_chosen in ((",", has_comma), (".", are_numbers(cells.kinds) & ~has_comma)):
        numbers[is_chosen] = parse_numbers(cells.bare.filter(is_chosen), mark)
    return np.where(np.abs(numbers) < 1e290, numbers, 0.0)  # their sum must stay finite
