"""A rule for each column of a table; and the checks that apply whether or not a model chose the rules."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

import pandas as pd

from bnens._basics.arguments import listing
from bnens._basics.spellings import Spellings
from bnens.exceptions import DataError
from bnens.io._columns.conventions import Conventions
from bnens.io._columns.levels import AsLevels
from bnens.io._columns.profile import ColumnProfile, Profile
from bnens.io._columns.rules import AsWeights, AsWords, Rule, as_stored, as_stored_categories
from bnens.io._columns.spellings import CLOCK, CURRENCIES
from bnens.io._options import Options
from bnens.io._sources.source import Chunk
from bnens.io._vocabulary import FORMULA_ERRORS


@dataclass(frozen=True)
class Plan:
    """How to read a table. Called on a chunk, it gives a frame with a column for each rule."""

    rules: dict[str, Rule]
    options: Options
    spellings: Spellings
    skips_empty_rows: bool
    notices: Sequence[str]

    def __call__(self, chunk: Chunk) -> pd.DataFrame:
        if self.skips_empty_rows:
            chunk = chunk.without(chunk.empty_rows())
        columns = {}
        if len(chunk):
            for name, rule in self.rules.items():
                values = rule(chunk, name, self.options)
                columns[name] = as_series(values) if pd.api.types.is_object_dtype(values.dtype) else values
        return self.spellings.attach(pd.DataFrame(columns, index=range(len(chunk)), copy=False))

    def words(self, strings: Collection[str]) -> frozenset[str]:
        """The columns that are read as text. `strings` are those that the files hold as strings."""
        inferred = {name for name, rule in self.rules.items() if isinstance(rule, AsWords | AsLevels)}
        stored = {name for name in strings if self.rules.get(name) is as_stored}
        return frozenset(inferred | stored)

    def with_categories(self, strings: Collection[str] = ()) -> "Plan":
        """The plan that gives its `words` as Categoricals, which spares a model the hashing of every cell."""
        rules = dict(self.rules)
        for name in self.words(strings):
            rule = rules[name]
            if isinstance(rule, AsWords | AsLevels):
                rules[name] = replace(rule, as_categories=True)
            else:
                rules[name] = as_stored_categories
        return replace(self, rules=rules)


def as_series(values: object) -> pd.Series:
    """Objects stay objects: pandas would turn them into strings in just those chunks that hold nothing else."""
    is_object = getattr(values, "dtype", None) == "object"
    return pd.Series(values, dtype=object if is_object else None, copy=False)


def weight_rule(name: str, profile: Profile, conventions: Conventions) -> Rule:
    if name not in profile.columns:
        return AsWeights(None)
    check_units(name, profile.columns[name])
    return AsWeights(conventions.decimal(name, profile.columns[name]))


def mixes_units(column: ColumnProfile) -> bool:
    """A unit may be left out of some cells, but a percent sign or the colon of a time may not."""
    return len(column.units.keys() - {""}) > 1 or any(column.units.keys() >= {"", unit} for unit in ("%", CLOCK))


def check_units(name: str, column: ColumnProfile) -> None:
    if mixes_units(column):
        units = listing(unit or "no unit" for unit in column.units)
        raise DataError(f"Column {name!r} mixes {units}. Write its numbers in one unit, or give `categorical=[...]`.")


def doubtful_negative(column: ColumnProfile) -> str | None:
    """A number like 1- or (1), which may be a grade or a code, unless a currency shows that the column holds money."""
    if column.units.keys() & set(CURRENCIES):
        return None
    return column.accounting_negative


def formula_error_notices(columns: Mapping[str, ColumnProfile], options: Options) -> list[str]:
    notices = []
    for error in FORMULA_ERRORS:
        if error in options.missing:
            continue
        if names := [name for name, column in columns.items() if error in column.missing_spellings]:
            notices.append(f"Read {error!r}, the mark of a formula that failed, as missing in {listing(names, 3)}.")
    return notices
