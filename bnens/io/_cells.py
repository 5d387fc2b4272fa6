"""What the text in a column's cells means."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from bnens._core.schema import Schema
from bnens._labels import Label, plain
from bnens.exceptions import DataError

_MISSING = ("", "?")
# Missing among numbers, but among words each may be a real level, such as the country NA.
_MISSING_NUMBERS = ("na", "n/a", "nan", "null", "none")
_NUMBER = r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?|[+-]?(?i:inf|infinity)"
_FEW_NUMBERS = 20


def infer(cells: pd.Series, *, as_text: bool = False) -> pd.Series:
    """A column of strings as numbers, booleans or text."""
    text = _clean(cells)
    folded = text.str.lower()
    filled = text[text.notna() & ~folded.isin(_MISSING_NUMBERS)]
    if as_text or (filled.empty and text.notna().any()):
        return text
    if len(filled) and folded[filled.index].isin(("true", "false")).all():
        return folded.map({"true": True, "false": False})
    is_number = filled.str.fullmatch(_NUMBER).astype(bool)
    if is_number.all() and not filled.str.fullmatch(r"0\d+").any():  # a leading zero marks a code
        whole = len(filled) == len(text) and filled.str.fullmatch(r"[+-]?\d{1,18}").all()
        return filled.astype(np.int64 if whole else np.float64).reindex(text.index)
    strays = filled[~is_number]
    if len(strays) and filled[is_number].nunique() > max(_FEW_NUMBERS, 5 * strays.nunique()):
        raise DataError(
            f"Column {cells.name!r} holds numbers but also {strays.iloc[0]!r}, in row {strays.index[0] + 1}. "
            "Correct or empty that cell, or declare the column categorical."
        )
    return text


def conform(cells: pd.Series, schema: Schema, *, from_text: bool) -> pd.Series:
    """A column as the schema's model read it in training, however its values are spelled here."""
    if from_text:
        cells = _clean(cells)
    if cells.name == schema.target:
        return as_levels(cells, schema.classes)
    column = schema[str(cells.name)]
    if column.kind == "categorical":
        return as_levels(cells, column.levels)
    if not from_text:
        return cells
    cells = cells.mask(cells.str.lower().isin(_MISSING_NUMBERS))
    if len(strays := cells[cells.notna() & ~cells.str.fullmatch(_NUMBER, na=False)]):
        raise DataError(
            f"Column {cells.name!r} is numeric but holds {strays.iloc[0]!r}, in row {strays.index[0] + 1}. "
            "Correct or empty that cell."
        )
    return cells.astype(np.float64)


def _clean(cells: pd.Series) -> pd.Series:
    text = cells.str.strip()
    return text.mask(text.isin(_MISSING))


def as_levels(cells: pd.Series, levels: Sequence[Label]) -> pd.Series:
    exact = {(type(level), level): level for level in levels}
    by_meaning: dict[Label, list[Label]] = {}
    for level in levels:
        by_meaning.setdefault(_meaning(level), []).append(level)
    has_words = any(isinstance(level, str) for level in levels)

    def level_of(value: Label) -> Label | None:
        if (type(value), value) in exact:
            return exact[type(value), value]
        if len(matches := by_meaning.get(_meaning(value), [])) == 1:
            return matches[0]
        return None if not has_words and _meaning(value) in _MISSING_NUMBERS else value

    codes, distinct = pd.factorize(cells)
    lookup = np.array([*(level_of(plain(value)) for value in distinct), None], dtype=object)
    return pd.Series(lookup[codes], index=cells.index, dtype=object)


def _meaning(value: Label) -> Label:
    """What 1, 1.0 and "1" have in common, or True and "TRUE"."""
    text = str(value).strip().lower()
    try:
        return int(text) if text.lstrip("+-").isdigit() else float(text) if text not in _MISSING_NUMBERS else text
    except ValueError:
        return text
