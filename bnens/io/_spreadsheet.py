"""Writing CSV that a spreadsheet opens without running any of it."""

import re
from typing import Any, TextIO

import pandas as pd

# A signed number or a lone sign is harmless, and labels such as -1 and + are common.
_FORMULA = re.compile(r"(?![+-]?[\d.]*$)[=+\-@\t\r]")


def write_csv(frame: pd.DataFrame, stream: TextIO, *, header: bool = True) -> None:
    """Text that starts like a formula gets an apostrophe before it."""
    safe = frame.copy(deep=False)
    for name in frame.columns:
        if not pd.api.types.is_numeric_dtype(frame[name]):
            safe[name] = frame[name].map(_as_text)
    safe.rename(columns=_as_text).to_csv(stream, index=False, header=header, lineterminator="\n")


def _as_text(value: Any) -> Any:
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value
