"""Deciding how each column is read from a fitted model's schema."""

from dataclasses import replace

from bnens._basics.arguments import counted
from bnens._core.data.columns import Column
from bnens._core.data.schema import Schema
from bnens.exceptions import DataError
from bnens.io._columns import rules
from bnens.io._columns.conventions import Conventions
from bnens.io._columns.levels import AsLevels
from bnens.io._columns.plans import Plan, check_units, doubtful_negative, formula_error_notices, weight_rule
from bnens.io._columns.profile import ColumnProfile, Profile
from bnens.io._options import Options
from bnens.io._sources.source import Source

_SECONDS_IN_A_YEAR = 365.25 * 86_400


def with_training_options(options: Options, schema: Schema) -> Options:
    """The options, with what the model remembers of those that it was trained under."""
    case = options.case or schema.spellings.case
    return replace(options, missing=options.missing + schema.spellings.missing, case=case)


def numeric_features(schema: Schema) -> set[str]:
    """The features that hold numbers or dates, whose text must be profiled before it is read."""
    return {column.name for column in schema.columns if column.kind != "categorical"}


def schema_plan(source: Source, profile: Profile, options: Options, schema: Schema, weight: str | None = None) -> Plan:
    """A plan that reads the model's columns as in training, and any others as they are written."""
    features = {column.name: column for column in schema.columns if not column.is_set_aside}
    conventions = Conventions(list(profile.columns.values()), options, source.delimiter, schema.spellings)
    trained_units = dict(schema.spellings.units)
    notices = formula_error_notices(profile.columns, options)
    if profile.n_empty:
        notices.append(f"Kept {counted(profile.n_empty, 'empty row')}, so that rows match one for one.")
    text_names = source.text_names
    chosen: dict[str, rules.Rule] = {}
    for name in source.names:
        feature = features.get(name)
        column = profile.columns.get(name)
        if name == weight:
            chosen[name] = weight_rule(name, profile, conventions)
        elif feature is None:
            chosen[name] = AsLevels(schema.classes) if name == schema.target else rules.as_written
        elif feature.kind == "categorical":
            chosen[name] = AsLevels(feature.levels)
        elif column is None:
            chosen[name] = rules.as_stored
        elif feature.is_date:
            first_year = conventions.first_year(name, column, _trained_first_year(schema, feature))
            chosen[name] = rules.AsDates(conventions.order(name, column), first_year)
        else:
            notices += _check_numbers(name, column, trained_units.get(name, ""))
            chosen[name] = rules.AsNumbers(conventions.decimal(name, column), may_be_categorical=False)
        if name not in text_names and isinstance(chosen[name], rules.AsNumbers | rules.AsDates):
            chosen[name] = rules.UnlessTyped(chosen[name])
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
