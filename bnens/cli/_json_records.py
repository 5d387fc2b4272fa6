"""Many rows as JSON: the text of `to_json`, made a column at a time."""

import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from bnens.cli._output import to_json
from bnens.io._cell_texts import TEXT, float_texts, join_rows, join_texts, plain_cells

# Printable ASCII, but for the quote and the backslash, stands for itself.
_NEEDS_ESCAPE = r"[^ !#-\[\]-~]"


def json_records(frame: pd.DataFrame) -> str:
    """One or more rows as they stand between the brackets of a JSON list, with no line end after the last."""
    parts: list[pa.Array | str] = []
    for name, column in frame.items():
        cells = plain_cells(column)
        if cells is None:  # such as dates or lists
            return to_json(frame).removeprefix("[").removesuffix("\n]")
        opening = "," if parts else "\n {"
        parts += [f"{opening}\n  {json.dumps(str(name))}: ", _values(cells).fill_null("null")]
    return join_rows(join_texts([*parts, "\n }"]), ",")


def _values(cells: pa.Array) -> pa.Array:
    if pa.types.is_floating(cells.type):
        numbers = cells.to_numpy(zero_copy_only=False)
        return float_texts(np.where(np.isfinite(numbers), numbers, np.nan))
    if cells.type != TEXT:
        return cells.cast(TEXT)
    encoded = cells.dictionary_encode()
    distinct = encoded.dictionary
    needs_escape = pc.match_substring_regex(distinct, _NEEDS_ESCAPE)
    escaped = pa.array([json.dumps(text) for text in distinct.filter(needs_escape).to_pylist()], TEXT)
    return pc.replace_with_mask(join_texts(['"', distinct, '"']), needs_escape, escaped).take(encoded.indices)
