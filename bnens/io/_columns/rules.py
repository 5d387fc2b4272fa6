"""Ways to turn one column of a chunk into values. Each refuses a cell that does not fit it, with its place."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from bnens._basics.labels import Label
from bnens.exceptions import DataError
from bnens.io._columns.cells import Cells, categories_of, is_number
from bnens.io._columns.dates import FIRST_SHORT_YEAR, parse_dates
from bnens.io._columns.spellings import DATES, Kind, among, are_numbers, parse_numbers
from bnens.io._options import Options
from bnens.io._sources.source import Chunk, is_string
from bnens.io._sources.texts import Texts, look_up
from bnens.io._vocabulary import normalized

# Above this, floats no longer tell all whole numbers apart.
LARGEST_EXACT_INTEGER = 2**53
_CORRECT_OR_NAME = "Correct those cells, or name them with `missing=[...]`"


class Rule(Protocol):
    def __call__(self, chunk: Chunk, name: str, options: Options) -> Any:
        """The column as a NumPy or pandas array."""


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
    cells = chunk.columns[name]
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
        nanoseconds = chunk.columns[name].cast(pa.time64("ns")).cast(pa.int64())
        return nanoseconds.to_numpy(zero_copy_only=False) / 1e9
    return mask_missing(as_written(chunk, name, options), options.missing)


def as_stored_categories(chunk: Chunk, name: str, options: Options) -> Any:
    """As `as_stored`, for a column of strings, which comes as a Categorical."""
    texts = chunk.stored[name]
    words = pd.Series(mask_missing(texts.values.to_pandas().array, options.missing))
    return categories_of(words.to_numpy(object, na_value=None).tolist(), texts.codes)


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
            return look_up(numbers.astype(np.int64), cells.codes)
        return look_up(numbers, cells.codes)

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
        if is_number(chunk.stored[name].type):
            weights = chunk.columns[name].cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
        else:
            cells = Cells(chunk, name, options)
            self._refuse(cells, ~are_numbers(cells.kinds))
            weights = AsNumbers(self.decimal)(chunk, name, options)
        is_bad = ~np.isfinite(weights) | (weights < 0)
        if is_bad.any():
            cells = Cells(chunk, name, options)
            self._refuse(cells, np.isin(np.arange(len(cells.values)), cells.codes[is_bad]))
        return weights

    @staticmethod
    def _refuse(cells: Cells, is_bad: np.ndarray) -> None:
        fix = "Give every row a number of zero or more; 0 leaves the row out."
        cells.refuse(is_bad, "gives the row weights, but holds", fix)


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
        texts = Texts(words.cast(pa.large_string()), cells.codes, cells.counts)  # pandas holds large strings
        return texts.to_arrow().to_pandas().array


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
