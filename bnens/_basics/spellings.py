"""The reader's settings that a model remembers. The core carries them from a table to its schema, unread."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

import pandas as pd

_STRPTIME_FIRST_YEAR = 1969


@dataclass(frozen=True)
class Spellings:
    """How the file that a table came from wrote its cells, so that a model can read later files alike.

    It travels from the reader to the schema in a frame's `attrs`.
    """

    # The user's own markers of a missing value, such as "-999".
    missing: tuple[str, ...] = ()
    decimal: str | None = None  # "." or ","
    dates: str | None = None  # "day-first" or "month-first"
    # Pairs of a column and the unit that its numbers were written with.
    units: tuple[tuple[str, str], ...] = ()
    case: str | None = None  # "merge" or "keep" the levels that differ only in case
    # Pairs of a column and the first of the hundred years that its two-digit years stand for. None in a saved model
    # that does not state them, whose file was read by strptime's rule.
    first_years: tuple[tuple[str, int], ...] | None = ()
    # The columns that gave the rows' groups and weights.
    group: str | None = None
    weight: str | None = None
    # Each spelling that was read as another, such as Gold as gold: the column, the spelling and the level.
    merged: tuple[tuple[str, str, str], ...] = ()

    @classmethod
    def of(cls, stated: Mapping[str, Any]) -> "Spellings":
        """The settings from their form as a dict, in a frame's `attrs` or a saved model."""
        units = tuple((str(name), str(unit)) for name, unit in stated.get("units", ()))
        missing = tuple(map(str, stated.get("missing", ())))
        years = stated.get("first_years")
        first_years = None if years is None else tuple((str(name), int(year)) for name, year in years)
        group, weight = (None if stated.get(role) is None else str(stated[role]) for role in ("group", "weight"))
        merged = tuple((str(name), str(word), str(level)) for name, word, level in stated.get("merged", ()))
        decimal, dates, case = stated.get("decimal"), stated.get("dates"), stated.get("case")
        return cls(missing, decimal, dates, units, case, first_years, group, weight, merged)

    @classmethod
    def attached_to(cls, frame: pd.DataFrame) -> "Spellings":
        return cls.of(frame.attrs["bnens"]) if "bnens" in frame.attrs else cls()

    def attach(self, frame: pd.DataFrame) -> pd.DataFrame:
        if self != Spellings():
            frame.attrs["bnens"] = asdict(self)
        return frame

    def first_year(self, column: str) -> int | None:
        return _STRPTIME_FIRST_YEAR if self.first_years is None else dict(self.first_years).get(column)

    def are_known(self) -> bool:
        """Whether each setting is one of its choices, which a damaged file's may not be."""
        known_formats = self.decimal in (None, ".", ",") and self.dates in (None, "day-first", "month-first")
        return known_formats and self.case in (None, "merge", "keep")
