"""Writing CSV that a spreadsheet opens without running any of it.

The text is that of pandas' `to_csv`. Arrow's own writer would quote every word, and spell numbers in another way.
"""

import re
from typing import Any, TextIO

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from bnens.io._cell_texts import TEXT, float_texts, join_rows, join_texts, plain_cells

# A signed number or a lone sign is harmless, and labels such as -1 and + are common.
_FORMULA = re.compile(r"(?![+-]?[\d.]*$)[=+\-@\t\r]")
_MAY_NEED_CARE = r'^[=+\-@\t]|[,"\r\n]'
_NEEDS_QUOTES = re.compile(r'[,"\r\n]')
_BLOCK_CELLS = 1_000_000


def write_csv(frame: pd.DataFrame, stream: TextIO) -> None:
    """Write the frame, with an apostrophe before any text that starts like a formula."""
    block_rows = max(1, _BLOCK_CELLS // frame.shape[1])
    for start in range(0, max(1, len(frame)), block_rows):
        stream.write(csv_text(frame.iloc[start : start + block_rows], header=start == 0))


def csv_text(frame: pd.DataFrame, *, header: bool) -> str:
    """The lines that `write_csv` writes for a frame that is small enough to hold as text."""
    rows = join_texts([_fields(column) for _, column in frame.items()], ",")
    if header:
        names = ",".join(_quoted(str(_escape_formula(name))) for name in frame.columns)
        rows = pa.concat_arrays([pa.array([names], TEXT), rows])
    if not len(rows):
        return ""
    if frame.shape[1] == 1:  # an empty line would be no row
        rows = pc.if_else(pc.equal(rows, ""), pa.scalar('""', TEXT), rows)
    return join_rows(rows, "\n") + "\n"


def _fields(column: pd.Series) -> pa.Array:
    """Each cell as it stands in the file, and null if it is missing."""
    cells = plain_cells(column)
    if cells is None:
        return _other_fields(column)
    if pa.types.is_floating(cells.type):
        return float_texts(cells.to_numpy(zero_copy_only=False))
    if pa.types.is_boolean(cells.type):
        return pc.ascii_capitalize(cells.cast(TEXT))
    if pa.types.is_integer(cells.type):
        return cells.cast(TEXT)
    return _text_fields(cells)


def _text_fields(cells: pa.Array) -> pa.Array:
    """Arrow finds the few distinct texts that may need an apostrophe or quotes, and Python gives them those."""
    encoded = cells.dictionary_encode()
    distinct = encoded.dictionary
    is_doubtful = pc.match_substring_regex(distinct, _MAY_NEED_CARE)
    if not is_doubtful.true_count:
        return cells
    safe = [_quoted(_escape_formula(text)) for text in distinct.filter(is_doubtful).to_pylist()]
    return pc.replace_with_mask(distinct, is_doubtful, pa.array(safe, TEXT)).take(encoded.indices)


def _other_fields(column: pd.Series) -> pa.Array:
    """Dates, short floats and mixed cells. pandas words a typed column whole: dates get no time if none has one."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        column = column.astype(object)
    if pd.api.types.infer_dtype(column, skipna=True) in ("datetime", "timedelta"):
        column = column.infer_objects()
    if pd.api.types.is_object_dtype(column):
        values = [_escape_formula(value) for value in column]
    else:
        values = column.astype(str).tolist()
    return pa.array([_quoted(str(value)) for value in values], TEXT, mask=column.isna().to_numpy())


def _escape_formula(value: Any) -> Any:
    if isinstance(value, str) and _FORMULA.match(value):
        return f"'{value}"
    return value


def _quoted(text: str) -> str:
    if _NEEDS_QUOTES.search(text):
        return '"' + text.replace('"', '""') + '"'
    return text
