"""A `Plan`, which has a rule for each column of a table, and the plan by which a fitted model reads a file.

`Conventions` settles what a rule must be told: the decimal mark, the order of day and month, and the century.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import pandas as pd

from bnens._basics.arguments import counted, listing
from bnens._basics.spellings import Spellings
from bnens._core.data.columns import Column
from bnens._core.data.schema import Schema
from bnens.exceptions import DataError
from bnens.io._columns.cells import CLOCK, CURRENCIES, Kind
from bnens.io._columns.dates import FIRST_SHORT_YEAR, find_first_year, full_year, names_the_past
from bnens.io._columns.profile import ColumnProfile, Profile
from bnens.io._columns.rules import (
    AsDates,
    AsLevels,
    AsNumbers,
    AsWeights,
    AsWords,
    Rule,
    UnlessTyped,
    as_stored,
    as_stored_categories,
    as_text,
    as_written,
)
from bnens.io._options import FORMULA_ERRORS, Options
from bnens.io._sources.source import Chunk, Source

_MARKS = {".": Kind.POINT, ",": Kind.COMMA}
_ORDERS = {"day-first": Kind.DAY_FIRST, "month-first": Kind.MONTH_FIRST}

_SECONDS_IN_A_YEAR = 365.25 * 86_400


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

    @property
    def texts(self) -> frozenset[str]:
        """The columns that are read as free text."""
        return frozenset(name for name, rule in self.rules.items() if rule is as_text)

    def words(self, strings: Collection[str]) -> frozenset[str]:
        """The columns whose levels are strings. `strings` are those that the files hold as strings."""
        inferred = {name for name, rule in self.rules.items() if isinstance(rule, AsWords | AsLevels)}
        stored = {name for name in strings if self.rules.get(name) is as_stored}
        return frozenset(inferred | stored)

    def with_categories(self, strings: Collection[str] = ()) -> "Plan":
        """The plan that gives its `words` as Categoricals, which spares a model the hashing of every value."""
        rules = dict(self.rules)
        for name in self.words(strings):
            rule = rules[name]
            if isinstance(rule, AsWords | AsLevels):
                rules[name] = replace(rule, as_categories=True)
            else:
                rules[name] = as_stored_categories
        return replace(self, rules=rules)


class Conventions:
    """How a table writes its numbers and dates, with a notice for each assumption.

    An option decides; else the column's own cells; else the other columns; else how the model was trained.
    """

    def __init__(
        self, columns: Sequence[ColumnProfile], options: Options, delimiter: str, trained: Spellings | None = None
    ) -> None:
        self._options = options
        self._delimiter = delimiter
        self._trained = trained or Spellings()
        self._shared_mark = _unanimous(_commonest(column, _MARKS) for column in columns)
        self._shared_order = _unanimous(_commonest(column, _ORDERS) for column in columns)
        # For each notice, with {} in place of the columns, the columns that it is about.
        self._assumed: dict[str, list[str]] = {}
        self._first_years: dict[str, int] = {}

    def decimal(self, name: str, column: ColumnProfile) -> str | None:
        """The column's decimal mark, or None if nothing tells it."""
        if self._options.decimal:
            return self._options.decimal
        own_mark = _commonest(column, _MARKS)
        mark = own_mark or self._mark_from_context(column)
        has_doubtful_points = column.count(Kind.POINT_OR_GROUP) > 0
        has_doubtful_commas = column.count(Kind.COMMA_OR_GROUP) > 0
        if mark == "," and (own_mark or has_doubtful_commas):
            self._assume("Read commas as decimal marks in {}. If they are not, give `decimal` or `categorical`.", name)
        elif mark == "," and has_doubtful_points:
            self._assume("Read 1.234 as 1234 in {}. If '.' marks decimals, give `decimal='.'`", name)
        elif mark == "." and not own_mark and has_doubtful_commas:
            self._assume("Read 1,234 as 1234 in {}. If ',' marks decimals, give `decimal=','`", name)
        return mark

    def order(self, name: str, column: ColumnProfile) -> str | None:
        """Whether the column's dates are "day-first" or "month-first", or None if nothing tells it."""
        known = self._options.dates or _commonest(column, _ORDERS)
        if known:
            return known
        order = self._shared_order or self._trained.dates
        if order and column.count(Kind.EITHER_FIRST):
            self._assume(f"Read the dates in {{}} as {order}, like the others. If they are not, give `dates`.", name)
        return order

    def first_year(self, name: str, column: ColumnProfile, trained: int | None = None) -> int:
        """The first of the hundred years in which the column's two-digit years lie. A model's, `trained`, decides."""
        if not column.short_years:
            return FIRST_SHORT_YEAR
        first = self._first_years[name] = trained or find_first_year(column.short_years, names_the_past(name))
        years = [full_year(year, first) for year in column.short_years]
        span = str(years[0]) if len(years) == 1 else f"{min(years)} to {max(years)}"
        rule = "from 1930 to 2029, unless the column's years run on across an end of that span"
        if trained:
            rule = f"from {first} to {first + 99}, as in training"
        elif names_the_past(name):
            rule = "in the past, as the column's name says"
        notice = f"Read the two-digit years in {{}} as {span}, by the rule that they are {rule}."
        self._assume(f"{notice} If that is wrong, write four digits.", name)
        return first

    @property
    def notices(self) -> list[str]:
        return [notice.format(listing(names, 3)) for notice, names in self._assumed.items()]

    def spellings(self, units: Iterable[tuple[str, str]], merged: Iterable[tuple[str, str, str]]) -> Spellings:
        """What a model keeps, so that it reads later files alike. `units` pairs columns with their units."""
        return Spellings(
            missing=self._options.missing,
            decimal=self._options.decimal or self._shared_mark,
            dates=self._options.dates or self._shared_order,
            units=tuple(units),
            case=self._options.case,
            first_years=tuple(self._first_years.items()),
            merged=tuple(merged),
        )

    def _mark_from_context(self, column: ColumnProfile) -> str | None:
        """The decimal mark of a column whose own cells do not show it."""
        if self._delimiter == ",":
            if self._shared_mark == "," and column.count(Kind.POINT_OR_GROUP):  # the columns and the delimiter disagree
                return None
            return self._shared_mark or "."
        if mark := self._shared_mark or self._trained.decimal:
            return mark
        if self._delimiter == ";" or column.count(Kind.COMMA_OR_GROUP):
            return None
        return "."

    def _assume(self, notice: str, name: str) -> None:
        self._assumed.setdefault(notice, []).append(name)


def _commonest(column: ColumnProfile, choices: dict[str, Kind]) -> str | None:
    """The choice whose kind has the most cells; None if none has any."""
    best = max(choices, key=lambda choice: column.count(choices[choice]))
    return best if column.count(choices[best]) else None


def _unanimous(choices: Iterable[str | None]) -> str | None:
    """The choice that all make, leaving out those that make none; None if they differ."""
    distinct = set(choices) - {None}
    return distinct.pop() if len(distinct) == 1 else None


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


def with_training_options(options: Options, schema: Schema) -> Options:
    """The options, with what the model remembers of those that it was trained under."""
    case = options.case or schema.spellings.case
    return replace(options, missing=options.missing + schema.spellings.missing, case=case)


def numeric_features(schema: Schema) -> set[str]:
    """The features that hold numbers or dates, whose text must be profiled before it is read."""
    return {column.name for column in schema.columns if column.kind not in ("categorical", "words")}


def schema_plan(source: Source, profile: Profile, options: Options, schema: Schema, weight: str | None = None) -> Plan:
    """A plan that reads the model's columns as in training, and any others as they are written."""
    features = {column.name: column for column in schema.columns if not column.is_set_aside}
    conventions = Conventions(list(profile.columns.values()), options, source.delimiter, schema.spellings)
    trained_units = dict(schema.spellings.units)
    notices = formula_error_notices(profile.columns, options)
    if profile.n_empty:
        notices.append(f"Kept {counted(profile.n_empty, 'empty row')}, so that rows match one for one.")
    text_names = source.text_names
    chosen: dict[str, Rule] = {}
    for name in source.names:
        feature = features.get(name)
        column = profile.columns.get(name)
        if name == weight:
            chosen[name] = weight_rule(name, profile, conventions)
        elif feature is None:
            chosen[name] = AsLevels(schema.classes) if name == schema.target else as_written
        elif feature.kind == "categorical":
            chosen[name] = AsLevels(feature.levels)
        elif feature.kind == "words":
            chosen[name] = as_text
        elif column is None:
            chosen[name] = as_stored
        elif feature.is_date:
            first_year = conventions.first_year(name, column, _trained_first_year(schema, feature))
            chosen[name] = AsDates(conventions.order(name, column), first_year)
        else:
            notices += _check_numbers(name, column, trained_units.get(name, ""))
            chosen[name] = AsNumbers(conventions.decimal(name, column), may_be_categorical=False)
        if name not in text_names and isinstance(chosen[name], AsNumbers | AsDates):
            chosen[name] = UnlessTyped(chosen[name])
    return Plan(chosen, options, schema.spellings, skips_empty_rows=False, notices=conventions.notices + notices)


def _trained_first_year(schema: Schema, feature: Column) -> int | None:
    """The first of the hundred years around those that a model was fitted on, if it shows them."""
    if remembered := schema.spellings.first_year(feature.name):
        return remembered
    if not len(feature.cuts):
        return None
    return 1970 + round((feature.cuts[0] + feature.cuts[-1]) / 2 / _SECONDS_IN_A_YEAR) - 50


def _check_numbers(name: str, column: ColumnProfile, trained_unit: str) -> list[str]:
    """Refuse numbers in another unit than the model's, and give notices of what is doubtful."""
    check_units(name, column)
    notices = []
    if negative := doubtful_negative(column):
        notices.append(f"Read {negative!r} in {name!r} as a negative number, as accountants write it.")
    unit = max(column.units, default=trained_unit)
    if unit == trained_unit:
        return notices
    if unit and trained_unit:
        raise DataError(f"Column {name!r} is in {unit!r}, but the model was fitted on {trained_unit!r}. Convert it.")
    if "%" in (unit, trained_unit):
        had = "a" if trained_unit else "no"
        notices.append(f"{name!r} had {had} percent sign in training. 100% is read as 1, so check its scale.")
    elif unit:
        notices.append(f"Took {name!r}, which is in {unit!r}, to be in the unit that it had in training.")
    return notices


def as_series(values: object) -> pd.Series:
    """Objects stay objects: pandas would turn them into strings in just those chunks that hold nothing else."""
    is_object = getattr(values, "dtype", None) == "object"
    return pd.Series(values, dtype=object if is_object else None, copy=False)
