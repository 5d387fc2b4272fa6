"""Telling a closing row of totals from a row of data.

It is one if it has a label such as "Total" that no other row has, with a column's sum or with nothing but numbers and
gaps beside it; or, without such a label, if each of its numbers is its column's sum. Only a footer may follow it:
notes such as "Source: ...", and other summaries such as "Average".
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from bnens.io._columns.cells import Cells
from bnens.io._columns.spellings import Kind, among, are_numbers, parse_numbers
from bnens.io._options import Options
from bnens.io._sources.source import Chunk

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
class ClosingRow:
    """The last row of a source but for its footer: its number, and its cells by column."""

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


def compare(chunk: Chunk, suspects: Mapping[int, ClosingRow], options: Options) -> list[pd.DataFrame]:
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


def totals_rows(suspects: Mapping[int, ClosingRow], evidence: list[pd.DataFrame]) -> dict[int, int]:
    """The suspects that are totals, given the sum of `compare` over all chunks: a row for a source's position."""
    columns = pd.concat(evidence).groupby(level=[0, 1], sort=False)
    found = columns.sum().assign(largest=columns["largest"].max())
    return {key: closing.row for key, closing in suspects.items() if _shows_totals(closing, found.loc[key])}


def _shows_totals(closing: ClosingRow, found: pd.DataFrame) -> bool:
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
