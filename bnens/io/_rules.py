"""Ways to turn one column of a chunk into values. Each refuses a cell that does not fit it, with its place."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Protocol

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from bnens._basics.labels import Label, factorize, plain
from bnens.exceptions import DataError
from bnens.io._cells import Cells
from bnens.io._options import Options
from bnens.io._profile import is_string
from bnens.io._source import Chunk
from bnens.io._spellings import (
    DATES,
    MISSING,
    MISSING_OR_LEVEL,
    NUMBERS,
    Kind,
    among,
    folded,
    parse_dates,
    parse_numbers,
)

_MEND = "Correct those cells, or name them with --missing WORD"


class Rule(Protocol):
    def __call__(self, chunk: Chunk, name: str, options: Options) -> Any:
        """The column as a NumPy or pandas array."""


def as_written(chunk: Chunk, name: str, options: Options) -> Any:
    cells = chunk.columns[name]
    if pa.types.is_integer(cells.type) and cells.null_count:
        extremes = [abs(value or 0) for value in pc.min_max(cells).as_py().values()]
        if max(extremes) > 2**53:  # floats would merge large codes
            return pd.arrays.ArrowExtensionArray(cells)
    if pa.types.is_integer(cells.type) or pa.types.is_floating(cells.type):
        return cells.to_numpy(zero_copy_only=False)
    try:
        return cells.to_pandas().array
    except (pa.ArrowException, ValueError, OverflowError) as error:
        raise DataError(f"Column {name!r} of {chunk.source.label} cannot be read: {error}.") from None


def as_stored(chunk: Chunk, name: str, options: Options) -> Any:
    """A column whose format gives its type."""
    values = as_written(chunk, name, options)
    if options.missing:
        values = pd.Series(values)
        values = values.mask(gone := values.isin([*options.missing, *map(meaning, options.missing)])).array
        if isinstance(values, pd.Categorical) and gone.any():
            values = values.remove_categories([level for level in values.categories if str(level) in options.missing])
    return values


@dataclass(frozen=True)
class AsCategories:
    """Values that were declared categorical. Whole numbers stay numbers."""

    rule: Rule

    def __call__(self, chunk: Chunk, name: str, options: Options) -> Any:
        values = pd.Series(self.rule(chunk, name, options))
        if values.dtype.kind == "f":
            whole = values.dropna().mod(1).eq(0).all() and not (values.abs() > 2**53).any()
            values = values.astype("Int64") if whole else values
        return values.astype("category").array


@dataclass(frozen=True)
class AsNumbers:
    """`decimal` is None if nothing tells it. With `whole`, a complete column comes as integers."""

    decimal: str | None
    whole: bool = False
    advice: str = ", or give --categorical COL."

    def __call__(self, chunk: Chunk, name: str, options: Options) -> Any:
        cells = Cells(chunk, name, options)
        kinds, (bare, units) = cells.kinds, cells.split
        cells.refuse(kinds == Kind.INFINITE, "holds an infinity", f"{_MEND}.")
        is_number = np.isin(kinds, NUMBERS)
        cells.refuse(~is_number & (kinds > Kind.MISSING_OR_LEVEL), "is numeric but holds", _MEND + self.advice)
        if self.decimal is None:
            unsure = np.isin(kinds, [Kind.POINT_OR_GROUP, Kind.COMMA_OR_GROUP])
            cells.refuse(unsure, "may hold decimals or thousands", "Name the decimal mark: --decimal . or --decimal ,")
        mark = self.decimal or "."
        cells.refuse(
            kinds == (Kind.COMMA if mark == "." else Kind.POINT),
            f"has {mark!r} as its decimal mark but holds",
            "Write every number with one mark, and name it with --decimal.",
        )
        numbers = np.full(len(kinds), np.nan)
        numbers[is_number] = parse_numbers(pc.filter(bare, is_number), mark)
        cells.refuse(np.isinf(numbers), "holds a number too large to store", f"{_MEND}.")
        marked = [value for value in map(meaning, options.missing) if not isinstance(value, str)]
        numbers[np.isin(numbers, marked)] = np.nan
        numbers[among(units, ("%",))] /= 100
        exact = self.whole and not np.isnan(numbers).any() and not (np.abs(numbers) > 2**53).any()
        return (numbers.astype(np.int64) if exact else numbers)[cells.codes]


@dataclass(frozen=True)
class AsWeights:
    """Row weights: a finite number, zero or more, in every row. `decimal` is as for `AsNumbers`."""

    decimal: str | None

    def __call__(self, chunk: Chunk, name: str, options: Options) -> Any:
        options = replace(options, missing=())  # a code for a missing feature, such as 99, is a fine weight
        stored = chunk.columns[name]
        if pa.types.is_integer(stored.type) or pa.types.is_floating(stored.type) or pa.types.is_decimal(stored.type):
            weights = stored.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
        else:
            cells = Cells(chunk, name, options)
            self._refuse(cells, ~np.isin(cells.kinds, NUMBERS))
            weights = AsNumbers(self.decimal)(chunk, name, options)
        is_bad = ~np.isfinite(weights) | (weights < 0)
        if is_bad.any():
            cells = Cells(chunk, name, options)
            self._refuse(cells, np.isin(np.arange(len(cells.values)), cells.codes[is_bad]))
        return weights

    @staticmethod
    def _refuse(cells: Cells, bad: np.ndarray) -> None:
        fix = "Give every row a number of zero or more; 0 leaves the row out."
        cells.refuse(bad, "gives the row weights, but holds", fix)


@dataclass(frozen=True)
class AsDates:
    """`order` is None if nothing tells whether the day or the month comes first."""

    order: str | None

    def __call__(self, chunk: Chunk, name: str, options: Options) -> Any:
        cells = Cells(chunk, name, options)
        kinds, is_date = cells.kinds, np.isin(cells.kinds, DATES)
        if self.order is None:
            unsure = kinds == Kind.EITHER_FIRST
            cells.refuse(
                unsure, "may have the day or the month first", "Give --dates day-first or --dates month-first."
            )
        times = np.full(len(kinds), np.datetime64("NaT", "us"))
        times[is_date] = parse_dates(pc.filter(cells.values, is_date), self.order)
        problem = f"should hold {f'{self.order} ' if self.order else ''}dates but holds"
        fix = "Write those cells like 2024-01-31, or name them with --missing WORD."
        cells.refuse(np.isnat(times) & (kinds > Kind.MISSING_OR_LEVEL), problem, fix)
        return times[cells.codes]


def as_booleans(chunk: Chunk, name: str, options: Options) -> Any:
    cells = Cells(chunk, name, options)
    flags, known = among(pc.utf8_lower(cells.values), ("true",)), cells.kinds == Kind.BOOLEAN
    return (flags if known.all() else np.where(known, flags.astype(object), np.nan))[cells.codes]


@dataclass(frozen=True)
class AsWords:
    """`spellings` replaces some words by others, or by None where they mean a missing cell."""

    spellings: Mapping[str, str | None] = field(default_factory=dict)

    def __call__(self, chunk: Chunk, name: str, options: Options) -> Any:
        cells = Cells(chunk, name, options)
        words = cells.values
        if self.spellings:
            places = pc.index_in(words, pa.array(self.spellings, pa.string()))
            words = pc.if_else(places.is_valid(), pa.array(self.spellings.values(), pa.string()).take(places), words)
        return pc.if_else(cells.kinds == Kind.MISSING, None, words).take(cells.codes).to_pandas().array


@dataclass(frozen=True)
class AsLevels:
    """A model's levels, however they are spelled here. A value that is none of them stays as it is."""

    levels: tuple[Label, ...]

    def __call__(self, chunk: Chunk, name: str, options: Options) -> Any:
        if name in chunk.text or is_string(chunk.columns[name].type):
            cells = Cells(chunk, name, options)
            return self._match(cells.codes, cells.values.to_pylist(), options.missing)
        values = as_stored(chunk, name, options)
        if values.dtype.kind in "iuf" and not self._has_words:
            return values
        return self.match(values)

    def match(self, values: Any) -> np.ndarray:
        codes, distinct = factorize(values)
        return self._match(codes, [plain(value) for value in distinct], ())

    def _match(self, codes: np.ndarray, distinct: list[Label], missing: tuple[str, ...]) -> np.ndarray:
        return np.array([*(None if value in missing else self._level(value) for value in distinct), None], object)[
            codes
        ]

    def _level(self, value: Label) -> Label | None:
        if (type(value), value) in self._exact:
            return value
        if value in MISSING:
            return None
        if len(found := self._by_meaning.get(meaning(value), [])) == 1:
            return found[0]
        return None if value == "NA" or (not self._has_words and meaning(value) in MISSING_OR_LEVEL) else value

    @cached_property
    def _has_words(self) -> bool:
        return any(isinstance(level, str) for level in self.levels)

    @cached_property
    def _exact(self) -> set[tuple[type, Label]]:
        return {(type(level), level) for level in self.levels}

    @cached_property
    def _by_meaning(self) -> dict[Label, list[Label]]:
        found: dict[Label, list[Label]] = {}
        for level in self.levels:
            found.setdefault(meaning(level), []).append(level)
        return found


def meaning(value: Label) -> Label:
    """What 1, 1.0, "1" and "1,0" have in common, or True and "TRUE"."""
    text = folded(str(value))
    if "_" in text or len(text) > 100:
        return text
    try:
        number = int(text) if text.lstrip("+-").isdecimal() else float(text.replace(",", "."))
    except ValueError:
        return text
    return number if math.isfinite(number) else text
