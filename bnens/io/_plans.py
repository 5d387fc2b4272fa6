"""Deciding how each column is read: from what it holds, or from a fitted model's schema."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import pandas as pd

from bnens._basics.arguments import counted, listing
from bnens._basics.spellings import Spellings
from bnens._core.data.columns import FEW_NUMBERS, Column
from bnens._core.data.schema import Schema
from bnens.exceptions import DataError
from bnens.io import _rules as rules
from bnens.io._conventions import Conventions
from bnens.io._options import Options
from bnens.io._profile import ColumnProfile, Profile, empty_rows
from bnens.io._source import Chunk, Source
from bnens.io._spellings import DATES, NUMBERS, Kind
from bnens.io._words import word_spellings

# As FEW_NUMBERS, for numbers with decimals, which are less often levels.
_FEW_DECIMALS = 5
_DECIMALS = [Kind.POINT, Kind.COMMA, Kind.POINT_OR_GROUP, Kind.COMMA_OR_GROUP]


@dataclass(frozen=True)
class Plan:
    """A rule for each column that is wanted. Called on a chunk, it gives its frame."""

    rules: dict[str, rules.Rule]
    options: Options
    spellings: Spellings
    skips_empty_rows: bool
    notices: Sequence[str]

    def __call__(self, chunk: Chunk) -> pd.DataFrame:
        chunk = chunk.without(empty_rows(chunk)) if self.skips_empty_rows else chunk
        columns = {name: rule(chunk, name, self.options) for name, rule in self.rules.items()} if len(chunk) else {}
        series = {name: pd.Series(cells, dtype=_dtype(cells), copy=False) for name, cells in columns.items()}
        return self.spellings.attach(pd.DataFrame(series, index=range(len(chunk)), copy=False))


def _dtype(cells: object) -> type | None:
    """pandas would turn objects into strings in just those chunks that hold nothing else."""
    return object if getattr(cells, "dtype", None) == "object" else None


def infer_plan(source: Source, profile: Profile, options: Options, wanted: Sequence[str], weight: str | None) -> Plan:
    texts = {source.names[position] for position in source.text}
    columns = {name: profile.columns[name] for name in wanted if name in texts}
    kinds = {name: _kind(name, column, options) for name, column in columns.items()}
    typed = [columns[name] for name, kind in kinds.items() if kind not in ("words", "codes")]
    weighing = [profile.columns[weight]] if weight in profile.columns else []
    conventions = Conventions(typed + weighing, options, source.delimiter)
    gaps = {word for column in typed for word in column.gaps}
    chosen: dict[str, rules.Rule] = {}
    notices: list[str] = []
    absent: dict[str, list[str]] = {}
    for name in wanted:
        column, kind = columns.get(name), kinds.get(name)
        rule: rules.Rule = rules.as_stored
        if column is not None and kind in ("words", "codes"):
            spellings, found = word_spellings(name, column, options, gaps)
            rule = rules.AsWords(spellings)
            notices += found + _word_notices(name, column, kind, options)
        elif column is not None and kind == "numbers":
            _check_units(name, column)
            whole = column.count([Kind.WHOLE, Kind.CODE]) == column.cells.sum() and "%" not in column.units
            rule = rules.AsNumbers(conventions.decimal(name, column), whole)
            notices += [f"Read {name!r} as numbers, with 100% as 1."] * ("%" in column.units)
        elif column is not None:
            rule = rules.AsDates(conventions.order(name, column)) if kind == "dates" else rules.as_booleans
        for word in set() if column is None else _doubtful_gaps(column, rule) - set(options.missing):
            absent.setdefault(word, []).append(name)
        chosen[name] = rules.AsCategories(rule) if name in options.categorical and kind != "words" else rule
    if weight is not None:
        chosen[weight] = _weight_rule(weight, profile, conventions)
    for word, names in sorted(absent.items()):
        notices.append(f"Read {word!r} as missing in {listing(names, 3)}. If it is a level, give --not-missing={word}")
    notices += [f"Skipped {counted(profile.n_empty, 'empty row')}."] * bool(profile.n_empty)
    units = tuple((name, max(columns[name].units, default="")) for name, kind in kinds.items() if kind == "numbers")
    spelled = replace(conventions.spellings, units=tuple(pair for pair in units if pair[1]))
    return Plan(chosen, options, spelled, True, conventions.notices + notices)


def _weight_rule(name: str, profile: Profile, conventions: Conventions) -> rules.Rule:
    if name not in profile.columns:
        return rules.AsWeights(None)
    _check_units(name, profile.columns[name])
    return rules.AsWeights(conventions.decimal(name, profile.columns[name]))


def _doubtful_gaps(column: ColumnProfile, rule: rules.Rule) -> set[str]:
    """The spellings that this rule reads as missing, though they might be levels."""
    if not isinstance(rule, rules.AsWords):
        return {word for word in column.gaps if word.lower() in ("none", "nil", "-")}
    words = {word for word in column.gaps if word.lower() in ("n/a", "null") and word not in (column.spellings or ())}
    return words | ({"NA"} & rule.spellings.keys())


def _kind(name: str, column: ColumnProfile, options: Options) -> str:
    """One of numbers, codes, dates, booleans and words."""
    filled, numbers, dates = column.filled, column.count(NUMBERS), column.count(DATES)
    if name in options.categorical:
        plain = filled and column.count(Kind.WHOLE) == filled and set(column.units) == {""}
        return "numbers" if plain else "words"
    if name in options.numeric or not column.cells[Kind.MISSING_OR_LEVEL :].any():
        return "dates" if dates > numbers else "numbers"
    if filled and column.count(Kind.BOOLEAN) == filled:
        return "booleans"
    if filled and dates >= 0.8 * filled:
        return "dates"
    decimals = column.count(_DECIMALS)
    if column.count(Kind.CODE) > 10 * decimals:
        return "codes" if numbers == filled else "words"
    variety, strays = column.variety[NUMBERS].sum(), filled - numbers - column.count(Kind.INFINITE)
    if not strays and numbers:
        return "numbers" if variety > FEW_NUMBERS or not _mixes_units(column) else "words"
    many = variety > FEW_NUMBERS or (decimals and variety > _FEW_DECIMALS and strays <= filled / 4)
    few_words = variety > 5 * (column.variety[Kind.WORD :].sum() - variety) or strays <= filled / 10
    return "numbers" if many and few_words else "words"


def _mixes_units(column: ColumnProfile) -> bool:
    return len(column.units.keys() - {""}) > 1 or column.units.keys() >= {"", "%"}


def _check_units(name: str, column: ColumnProfile) -> None:
    if _mixes_units(column):
        units = listing(unit or "no unit" for unit in column.units)
        raise DataError(f"Column {name!r} mixes {units}. Write its numbers in one unit, or give --categorical COL.")


def _word_notices(name: str, column: ColumnProfile, kind: str, options: Options) -> list[str]:
    if name in options.categorical:
        return []
    if kind == "codes":
        return [f"Kept {name!r} as codes, for its leading zeros or many digits. For numbers, give --numeric COL."]
    if column.count(NUMBERS) >= 0.9 * column.filled > 0 or column.variety[NUMBERS].sum() > FEW_NUMBERS:
        words = listing((word for word in column.spellings or () if isinstance(rules.meaning(word), str)), 3)
        return [
            f"Read {name!r} as categories, as it holds {words} among its numbers. For numbers, give --missing WORD."
        ]
    return []


def schema_plan(source: Source, profile: Profile, options: Options, schema: Schema, weight: str | None) -> Plan:
    """The model's columns as it read them in training, and any others as they are written."""
    known = {column.name: column for column in schema.columns}
    conventions = Conventions(profile.columns.values(), options, source.delimiter, schema.spellings)
    units = dict(schema.spellings.units)
    notices = [f"Kept {counted(profile.n_empty, 'empty row')}, so that rows match one for one."]
    notices *= bool(profile.n_empty)

    def rule(name: str, column: Column | None) -> rules.Rule:
        if name == weight:
            return _weight_rule(name, profile, conventions)
        if column is None:
            return rules.AsLevels(schema.classes) if name == schema.target else rules.as_written
        if column.kind == "categorical":
            return rules.AsLevels(column.levels)
        if name not in profile.columns:
            return rules.as_stored
        if column.is_date:
            return rules.AsDates(conventions.order(name, profile.columns[name]))
        _check_units(name, profile.columns[name])
        notices.extend(_unit_notices(name, max(profile.columns[name].units, default=None), units.get(name, "")))
        return rules.AsNumbers(conventions.decimal(name, profile.columns[name]), advice=".")

    chosen = {name: rule(name, known.get(name)) for name in source.names}
    return Plan(chosen, options, schema.spellings, False, conventions.notices + notices)


def _unit_notices(name: str, unit: str | None, trained: str) -> list[str]:
    if unit is None or unit == trained:
        return []
    if unit and trained:
        raise DataError(f"Column {name!r} is in {unit!r}, but the model was fitted on {trained!r}. Convert it.")
    if "%" in (unit, trained):
        return [
            f"{name!r} had {'a' if trained else 'no'} percent sign in training. 100% is read as 1, so check its scale."
        ]
    return [f"Took {name!r}, which is in {unit!r}, to be in the unit that it had in training."] * bool(unit)
