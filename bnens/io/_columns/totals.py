"""Telling a closing row of totals from a row of data.

It is one if it has a label such as "Total" that no other row has, with a column's sum or with nothing but numbers and
gaps beside it; or, without such a label, if each of its numbers is its column's sum.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from bnens.io._columns.cells import Cells
from bnens.io._columns.spellings import Kind, are_numbers, parse_numbers
from bnens.io._options import Options
from bnens.io._sources.source import Chunk

_LABEL = re.compile(
    r"(?i)(grand ?)?(total[set]?|totaal|sum|summe|somme|suma|gesamt\w*|ergebnis|razem"
    r"|итого|всего|合計|合计|总计|합계)\b.*"
)
# The cells may have been rounded for display, and their total not.
_TOLERANCE = 1e-3


@dataclass(frozen=True)
class ClosingRow:
    """The last row of a source that holds anything: its number, and its cells by column."""

    row: int
    cells: dict[str, str]

    @classmethod
    def suspect(cls, chunk: Chunk, last: int, options: Options) -> "ClosingRow | None":
        """The row at the position `last`, unless its chunk alone shows that it is data. That spares most a pass."""
        if len(chunk.text_names) < len(chunk.stored):
            return None
        cells = {name: texts.values[int(texts.codes[last])].as_py().strip() for name, texts in chunk.stored.items()}
        is_alone = {name: texts.counts[texts.codes[last]] == 1 for name, texts in chunk.stored.items()}
        has_lone_mark = any(is_alone[name] and (not text or _LABEL.fullmatch(text)) for name, text in cells.items())
        columns = (Cells(chunk, name, options) for name, text in cells.items() if text)
        if has_lone_mark or all(_stands_out(column, last, _usual_mark(chunk, options)) for column in columns):
            return cls(int(chunk.rows[last]), cells)
        return None


@dataclass(frozen=True)
class Comparison:
    """A closing row beside the rows above it. Each array has an item for each column, and comparisons add.

    Attributes
    ----------
    own : the closing row's number, and 0 for any other cell
    is_word : whether its cell is neither a number nor missing
    sums, largest, n_addends : of the numbers above it: their sum, their largest size, and how many are not zero
    n_alike : how many cells above it have the same text
    """

    own: np.ndarray
    is_word: np.ndarray
    sums: np.ndarray
    largest: np.ndarray
    n_addends: np.ndarray
    n_alike: np.ndarray
    n_rows: int

    @classmethod
    def of(cls, chunk: Chunk, closing: ClosingRow, options: Options) -> "Comparison":
        is_closing = chunk.rows == closing.row
        found = []
        for name, text in closing.cells.items():
            cells = Cells(chunk, name, options)
            numbers = _numbers(cells, _usual_mark(chunk, options))
            own = np.bincount(cells.codes[is_closing], minlength=len(numbers))
            above = cells.counts - own
            is_word = ~are_numbers(cells.kinds) & (cells.kinds > Kind.MISSING_OR_LEVEL)
            is_alike = cells.values.to_numpy(zero_copy_only=False) == text
            sizes = np.abs(numbers[above > 0])
            column = numbers @ own, own[is_word].sum(), numbers @ above, sizes.max(initial=0), above[numbers != 0].sum()
            found.append((*column, above[is_alike].sum()))
        own, is_word, sums, largest, n_addends, n_alike = np.array(found).T
        return cls(own, is_word > 0, sums, largest, n_addends, n_alike, int((~is_closing).sum()))

    def __add__(self, other: "Comparison") -> "Comparison":
        return Comparison(
            self.own + other.own,
            self.is_word | other.is_word,
            self.sums + other.sums,
            np.maximum(self.largest, other.largest),
            self.n_addends + other.n_addends,
            self.n_alike + other.n_alike,
            self.n_rows + other.n_rows,
        )

    def shows_totals(self, closing: ClosingRow) -> bool:
        if self.n_rows < 2:
            return False
        is_new = self.n_alike == 0
        is_label = is_new & np.array([bool(_LABEL.fullmatch(text)) for text in closing.cells.values()])
        has_new_gap = (is_new & np.array([not text for text in closing.cells.values()])).any()
        is_sum = (self.own != 0) & np.isclose(self.own, self.sums, rtol=_TOLERANCE, atol=0)
        if is_label.any():
            return bool((is_sum & (self.n_addends > 1)).any() or (has_new_gap and is_label[self.is_word].all()))
        if not is_sum[self.own != 0].all() or self.is_word.sum() > 1 or not is_new[self.is_word].all():
            return False
        # One small number can be a sum by chance, so two signs are needed.
        n_sums = (is_sum & (self.n_addends > 2) & (np.abs(self.own) > self.largest)).sum()
        return bool(n_sums + has_new_gap > 1)


class Comparisons(dict[int, Comparison]):
    """A Comparison for the position of each source that has a suspect closing row."""

    @classmethod
    def of(cls, chunk: Chunk, suspects: Mapping[int, ClosingRow], options: Options) -> "Comparisons":
        position = chunk.source.position
        chunk = chunk.without(chunk.empty_rows())
        if position not in suspects or not len(chunk):
            return cls()
        return cls({position: Comparison.of(chunk, suspects[position], options)})

    def __add__(self, other: "Comparisons") -> "Comparisons":
        return Comparisons(self | other | {key: self[key] + other[key] for key in self.keys() & other.keys()})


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
