"""Rules: the ways to turn one column of a chunk into values. Each refuses a cell that does not fit, with its place."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from bnens._basics.labels import Label, factorize, plain
from bnens.exceptions import DataError
from bnens.io._columns.cells import DATES, Cells, Kind, among, are_numbers, categories_of, is_number, parse_numbers
from bnens.io._columns.dates import FIRST_SHORT_YEAR, parse_dates
from bnens.io._options import MISSING, MISSING_OR_LEVEL, Options, group_by, normalized, notify
from bnens.io._sources.source import Chunk, is_string, unambiguous_number

# Above this, floats no longer tell all whole numbers apart.
LARGEST_EXACT_INTEGER = 2**53
_CORRECT_OR_NAME = "Correct those cells, or name them with `missing=[...]`"


# From a chunk and a column's name, that column as a NumPy or pandas array.
Rule = Callable[[Chunk, str, Options], Any]


def meaning(value: Label) -> Label:
    """What 1, 1.0, "1" and "1,0" have in common, or True and "TRUE": a number, or else normalized text."""
    text = normalized(str(value))
    if "_" in text or len(text) > 100:  # Python would read 1_000, and is slow on very many digits
        return text
    try:
        number = int(text) if text.lstrip("+-").isdecimal() else float(text.replace(",", "."))
    except ValueError:
        return text
    return number if math.isfinite(number) else text


def as_written(chunk: Chunk, name: str, options: Options) -> Any:
    """The cells as they are."""
    cells = chunk.column(name)
    if pa.types.is_integer(cells.type) and cells.null_count:
        extremes = [abs(value or 0) for value in pc.min_max(cells).as_py().values()]
        if max(extremes) > LARGEST_EXACT_INTEGER:
            return pd.arrays.ArrowExtensionArray(cells)
    if pa.types.is_integer(cells.type) or pa.types.is_floating(cells.type):
        return cells.to_numpy(zero_copy_only=False)
    try:
        return cells.to_pandas().array
    except (pa.ArrowException, ValueError, OverflowError) as error:
        raise DataError(f"Column {name!r} of {chunk.source.label} cannot be read: {error}.") from None


def as_stored(chunk: Chunk, name: str, options: Options) -> Any:
    """A column whose format gives its type, with the user's codes for a missing cell taken out.

    A time of day becomes the seconds since midnight.
    """
    if pa.types.is_time(chunk.stored[name].type):
        nanoseconds = chunk.column(name).cast(pa.time64("ns")).cast(pa.int64())
        return nanoseconds.to_numpy(zero_copy_only=False) / 1e9
    return mask_missing(as_written(chunk, name, options), options.missing)


def as_stored_categories(chunk: Chunk, name: str, options: Options) -> Any:
    """As `as_stored`, for a column of strings, which comes as a Categorical."""
    texts = chunk.stored[name]
    words = pd.Series(mask_missing(texts.values.to_pandas().array, options.missing))
    return categories_of(words.to_numpy(object, na_value=None).tolist(), texts.codes)


def as_text(chunk: Chunk, name: str, options: Options) -> Any:
    """Free text, in which "None", "N/A" and "?" are words. Only a blank is missing, or what the user names."""
    cells = Cells(chunk, name, options)
    texts = pc.if_else(among(cells.values, ("", *options.missing)), None, cells.values)
    return texts.cast(pa.large_string()).take(cells.codes).to_pandas().array


def mask_missing(values: Any, missing: tuple[str, ...]) -> Any:
    """The values, with a missing cell for each that is one of these words or the number that it spells."""
    if not missing:
        return values
    series = pd.Series(values)
    is_missing = series.isin([*missing, *map(meaning, missing)])
    values = series.mask(is_missing).array
    if isinstance(values, pd.Categorical) and is_missing.any():
        return values.remove_categories([level for level in values.categories if str(level) in missing])
    return values


def as_booleans(chunk: Chunk, name: str, options: Options) -> Any:
    """Booleans; as objects, with NaN, if a cell is missing."""
    cells = Cells(chunk, name, options)
    values = among(pc.utf8_lower(cells.values), ("true",))
    is_boolean = cells.kinds == Kind.BOOLEAN
    if not is_boolean.all():
        values = np.where(is_boolean, values.astype(object), np.nan)
    return values.take(cells.codes)


@dataclass(frozen=True)
class AsCategories:
    """The values of another rule, declared categorical. Whole numbers stay numbers."""

    rule: Rule

    def __call__(self, chunk: Chunk, name: str, options: Options) -> Any:
        values = pd.Series(self.rule(chunk, name, options))
        if values.dtype.kind == "f" and _are_exact_integers(values.dropna().to_numpy()):
            values = values.astype("Int64")
        return values.astype("category").array


@dataclass(frozen=True)
class AsNumbers:
    """Numbers from text.

    Attributes
    ----------
    decimal : the decimal mark, or None if nothing tells it
    whole : whether a chunk with no missing cell comes as integers
    may_be_categorical : whether the user could still declare the column categorical
    """

    decimal: str | None
    whole: bool = False
    may_be_categorical: bool = True

    def __call__(self, chunk: Chunk, name: str, options: Options) -> Any:
        cells = Cells(chunk, name, options)
        is_numeric = are_numbers(cells.kinds)
        self._check(cells, is_numeric)
        numbers = np.full(len(cells.values), np.nan)
        numbers[is_numeric] = parse_numbers(pc.filter(cells.bare, is_numeric), self.decimal or ".")
        cells.refuse(np.isinf(numbers), "holds a number too large to store", f"{_CORRECT_OR_NAME}.")
        missing_codes = [value for value in map(meaning, options.missing) if not isinstance(value, str)]
        if missing_codes:
            numbers[np.isin(numbers, missing_codes)] = np.nan
        if cells.has_units:
            numbers[among(cells.units, ("%",))] /= 100
        if self.whole and _are_exact_integers(numbers):
            return numbers.astype(np.int64).take(cells.codes)
        return numbers.take(cells.codes)

    def _check(self, cells: Cells, is_numeric: np.ndarray) -> None:
        kinds = cells.kinds
        cells.refuse(kinds == Kind.INFINITE, "holds an infinity", f"{_CORRECT_OR_NAME}.")
        alternative = ", or give `categorical=[...]`" if self.may_be_categorical else ""
        is_stray = ~is_numeric & (kinds > Kind.MISSING_OR_LEVEL)
        cells.refuse(is_stray, "is numeric but holds", f"{_CORRECT_OR_NAME}{alternative}.")
        if self.decimal is None:
            is_ambiguous = np.isin(kinds, [Kind.POINT_OR_GROUP, Kind.COMMA_OR_GROUP])
            fix = "Name the decimal mark: `decimal='.'` or `decimal=','`"
            cells.refuse(is_ambiguous, "may hold decimals or thousands", fix)
        mark = self.decimal or "."
        has_other_mark = kinds == (Kind.COMMA if mark == "." else Kind.POINT)
        fix = "Write every number with one mark, and name it with `decimal`."
        cells.refuse(has_other_mark, f"has {mark!r} as its decimal mark but holds", fix)


@dataclass(frozen=True)
class AsWeights:
    """Row weights: a finite number, zero or more, in every row. `decimal` is as for `AsNumbers`."""

    decimal: str | None

    def __call__(self, chunk: Chunk, name: str, options: Options) -> Any:
        options = replace(options, missing=())  # a code for a missing feature, such as 99, is a fine weight
        refusal = "gives the row weights, but holds", "Give every row a number of zero or more; 0 leaves the row out."
        if is_number(chunk.stored[name].type):
            weights = chunk.column(name).cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
        else:
            cells = Cells(chunk, name, options)
            cells.refuse(~are_numbers(cells.kinds), *refusal)
            weights = AsNumbers(self.decimal)(chunk, name, options)
        is_bad = ~np.isfinite(weights) | (weights < 0)
        if is_bad.any():
            cells = Cells(chunk, name, options)
            cells.refuse(np.isin(np.arange(len(cells.values)), cells.codes[is_bad]), *refusal)
        return weights


@dataclass(frozen=True)
class AsDates:
    """Times from text. `order` is None if nothing tells whether the day or the month comes first.

    A year of two digits is among the hundred that start with `first_year`.
    """

    order: str | None
    first_year: int = FIRST_SHORT_YEAR

    def __call__(self, chunk: Chunk, name: str, options: Options) -> Any:
        cells = Cells(chunk, name, options)
        if self.order is None:
            fix = "Give `dates='day-first'` or `dates='month-first'`."
            cells.refuse(cells.kinds == Kind.EITHER_FIRST, "may have the day or the month first", fix)
        is_date = np.isin(cells.kinds, DATES)
        times = np.full(len(cells.values), np.datetime64("NaT", "us"))
        times[is_date] = parse_dates(pc.filter(cells.values, is_date), self.order, self.first_year)
        expected = f"{self.order} dates" if self.order else "dates"
        is_stray = np.isnat(times) & (cells.kinds > Kind.MISSING_OR_LEVEL)
        fix = "Write those cells like 2024-01-31, or name them with `missing=[...]`."
        cells.refuse(is_stray, f"should hold {expected} but holds", fix)
        return times.take(cells.codes)


@dataclass(frozen=True)
class AsWords:
    """Text. `replacements` turns some words into others, or into None where they mean a missing cell.

    With `as_categories`, the column comes as a Categorical, and not as strings.
    """

    replacements: Mapping[str, str | None] = field(default_factory=dict)
    as_categories: bool = False

    def __call__(self, chunk: Chunk, name: str, options: Options) -> Any:
        cells = Cells(chunk, name, options)
        words = cells.values
        if self.replacements:
            positions = pc.index_in(words, pa.array(self.replacements.keys(), pa.string()))
            replaced = pa.array(self.replacements.values(), pa.string()).take(positions)
            words = pc.if_else(positions.is_valid(), replaced, words)
        is_missing = cells.kinds == Kind.MISSING
        if is_missing.any():
            words = pc.if_else(is_missing, None, words)
        if self.as_categories:
            return categories_of(words.to_pylist(), cells.codes)
        return words.cast(pa.large_string()).take(cells.codes).to_pandas().array  # pandas holds large strings


@dataclass(frozen=True)
class UnlessTyped:
    """A rule for text, in a column that other files of the table may store as numbers or times."""

    rule: Rule

    def __call__(self, chunk: Chunk, name: str, options: Options) -> Any:
        if is_string(chunk.stored[name].type):
            return self.rule(chunk, name, options)
        return as_stored(chunk, name, options)


def _are_exact_integers(numbers: np.ndarray) -> bool:
    return bool((numbers == np.floor(numbers)).all() and (np.abs(numbers) <= LARGEST_EXACT_INTEGER).all())


@dataclass(frozen=True)
class AsLevels:
    """The rule that gives a model's levels, however they are spelled. A value that is none of them stays as it is.

    With `as_categories`, a column of text comes as a Categorical, and not as objects.
    """

    levels: tuple[Label, ...]
    as_categories: bool = False

    def __call__(self, chunk: Chunk, name: str, options: Options) -> Any:
        if is_string(chunk.stored[name].type):
            cells = Cells(chunk, name, options)
            levels = self._look_up(cells.values.to_pylist(), name, options)
            if self.as_categories:
                return categories_of(levels.tolist(), cells.codes)
            return levels.take(cells.codes)
        if self._has_words:  # a time of day that is a level is not seconds
            return self.match(mask_missing(as_written(chunk, name, options), options.missing), name, options)
        return self.match(as_stored(chunk, name, options), name, options)

    def match(self, values: Any, name: str, options: Options) -> Any:
        """The same for a column that is already a NumPy or pandas array."""
        if values.dtype.kind in "iuf" and not self._has_words:
            return values
        codes, distinct = factorize(values)
        if values.dtype == np.float32:  # as a double, its 0.1 would be 0.10000000149
            distinct = [float(str(np.float32(value))) for value in distinct]
        return self._look_up([plain(value) for value in distinct], name, options)[codes]

    def _look_up(self, distinct: Sequence[Label], name: str, options: Options) -> np.ndarray:
        """The level of each value, and then None, which the code -1 of a missing cell picks."""
        levels = [self._level(value, options) for value in distinct]
        pairs = zip(distinct, levels, strict=True)
        merged = {str(value): str(level) for value, level in pairs if _differ_as_words(value, level)}
        if merged and options.case is None:
            notify([merging_notice(name, merged)])
        return np.array([*levels, None], object)

    def _level(self, value: Label, options: Options) -> Label | None:
        """The level that a value is, or else the only one with its `meaning`; None if missing; or else the value."""
        if value in options.missing:
            return None
        if (type(value), value) in self._exact:
            return value
        if value in MISSING:
            return None
        candidates = self._by_meaning.get(meaning(value), [])
        if isinstance(value, str) and self._are_text:
            candidates = [level for level in candidates if _spelling(level) == _spelling(value)]
        if options.case == "keep":
            candidates = [level for level in candidates if not _differ_as_words(value, level)]
        if len(candidates) == 1:
            return candidates[0]
        if value == "NA" or (not self._has_words and meaning(value) in MISSING_OR_LEVEL):
            return None
        return value

    @cached_property
    def _has_words(self) -> bool:
        return any(isinstance(level, str) for level in self.levels)

    @cached_property
    def _are_text(self) -> bool:
        """Beside a level like 3.0rc, the level 2.5 is no number that 2.50 could be another way to write."""
        return any(isinstance(meaning(level), str) for level in self.levels)

    @cached_property
    def _exact(self) -> set[tuple[type, Label]]:
        return {(type(level), level) for level in self.levels}

    @cached_property
    def _by_meaning(self) -> dict[Label, list[Label]]:
        return group_by(meaning, self.levels)


def _spelling(value: Label) -> str:
    """A level as text, without the zero that pandas adds to a whole number, or our reader to a workbook's 1.234."""
    text = normalized(str(value))
    return text.removesuffix(".0") if re.fullmatch(r"-?\d+\.0", text) else unambiguous_number(text)


def _differ_as_words(value: Label, level: Label | None) -> bool:
    """Whether a value and its level are differently spelled words, as MW and mW, and not 1 and 1.0 or True and TRUE."""
    if not isinstance(value, str) or not isinstance(level, str) or value.strip() == level.strip():
        return False
    shared = meaning(value)
    return isinstance(shared, str) and shared not in ("true", "false")


def merging_notice(name: str, merged: dict[str, str]) -> str:
    """Say which words of a column were read as which levels."""
    pairs = ", ".join(f"{word!r} as {level!r}" for word, level in list(merged.items())[:3])
    if len(merged) > 3:
        pairs += f" and {len(merged) - 3:,} more"
    return f"In {name!r}, read {pairs}. To keep them apart, give `case='keep'`."
