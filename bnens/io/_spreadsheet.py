"""Writing CSV that a spreadsheet opens without running any of it."""

import re
from typing import Any, TextIO

import pandas as pd

# A signed number or a lone sign is harmless, and labels such as -1 and + are common.
_FORMULA = re.compile(r"(?![+-]?[\d.]*$)[=+\-@\t\r]")


def write_csv(frame: pd.DataFrame, stream: TextIO, *, header: bool = True) -> None:
    """Write the frame, with an apostrophe before any text that starts like a formula."""
    safe = frame.copy(deep=False)
    for name in frame.columns:
        if not pd.api.types.is_numeric_dtype(frame[name]):
            safe[name] = frame[name].map(_escape_formula)
    safe.rename(columns=_escape_formula).to_csv(stream, index=False, header=header, lineterminator="\n")


def _escape_formula(value: Any) -> Any:
    if isinstance(value, str) and _FORMULA.match(value):
        return f"'{value}"
    return value
