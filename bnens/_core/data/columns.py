"""One column of a schema: its kind and its states, what its raw values hold, and how they become codes."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from typing import Any, Literal, get_args

import numpy as np
import pandas as pd
import pyarrow as pa

from bnens._basics.arguments import counted, listing
from bnens._basics.labels import Label, factorize, plain, sorted_labels
from bnens._basics.limits import MAX_LEVELS
from bnens._core.data.calendar import CalendarPart
from bnens._core.data.words import WordCounter, is_stem
from bnens.exceptions import DataError

Kind = Literal["categorical", "binned", "gaussian", "words"]
# Of some of a column's numbers: their mean, their share of the rows, and whether they are all the same.
Centroid = tuple[float, float, bool]

_NUMBERS = {"floating", "integer", "mixed-integer-float", "decimal", "complex"}
_TIMES = {"datetime64", "datetime", "date"}
_DURATIONS = {"timedelta64", "timedelta"}
_CLOCK_TIMES = "time"
# With more distinct numbers than this, a few words among them are strays and not levels.
FEW_NUMBERS = 20
# Up to this many rows, looking each cell up is quicker than factorizing.
_FEW_ROWS = 8
# With no leading zero, as "007" is a code and not the number 7.
_PLAIN_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,30})(\.[0-9]+)?([eE][-+]?[0-9]{1,3})?")
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([ T]\d\d:\d\d[\d:.]*(Z|[-+]\d\d(:?\d\d)?)?)?")
_SET_ASIDE = pd.CategoricalDtype([], ordered=True)

_INTERVAL = re.compile(r"([(\[])([^,]+), ?([^,]+)([)\]])")


@dataclass(frozen=True)
class Column:
    """How a model reads one feature.

    A discrete column's codes run from 0 to `n_states` - 1, and the code `n_states` marks an unobserved value.

    Attributes
    ----------
    name : str
    kind : "categorical", "binned", "gaussian" or "words"
    levels : the values of a categorical column
    cuts : the upper bounds of a binned column's bins, but for the last
    missing_level : whether a missing value is a state of its own, the last
    is_date : whether its numbers are times, in seconds since 1970
    span : the least and the greatest of a binned column's training numbers, if they are known. Only simulation uses it.
    is_whole : whether those numbers were all whole
    values : whole numbers that may be codes, such as those of stores. Each has a bin to itself, and so has each gap
        between them, so that a new code does not pass for its neighbor
    is_ordered : whether a categorical column's levels go from low to high, as booleans and ordered Categoricals do
    is_set_aside : whether a table need not have it. It held identifiers, and then has no levels; or it `is_latent`
    is_weak : whether it was cut only as one of many weak columns, and showed no dependence on another. TAN and kDB
        give it no arc
    is_nominal : whether the classes showed that its whole numbers have no order
    centroids : where a binned column's training numbers lie within the bins, in order. Only simulation uses them
    bin_values : for a Gaussian column that has `cuts`, the number as which it reads each bin
    vocabulary : the words that a column of free text counts. It may have pairs, "not good", and stems, "crash-"
    calendar : for the weekday, month or hour of a date, how it follows from that column. No table holds it
    is_matrix : whether a table has no such column of text, but a column of counts for each entry of the `vocabulary`
    special : codes among its numbers, such as -9 for "no record". Each has a bin to itself, between two of the cuts
    """

    name: str
    kind: Kind
    levels: tuple[Label, ...] = ()
    cuts: tuple[float, ...] = ()
    missing_level: bool = False
    is_date: bool = False
    span: tuple[float, float] | None = field(default=None, compare=False, repr=False)
    is_whole: bool = field(default=False, compare=False, repr=False)
    values: tuple[float, ...] = field(default=(), compare=False, repr=False)
    is_ordered: bool = field(default=False, compare=False, repr=False)
    is_set_aside: bool = field(default=False, repr=False)
    is_weak: bool = field(default=False, compare=False, repr=False)
    is_nominal: bool = field(default=False, compare=False, repr=False)
    centroids: tuple[Centroid, ...] = field(default=(), compare=False, repr=False)
    bin_values: tuple[float, ...] = field(default=(), repr=False)
    vocabulary: Sequence[str] = field(default=(), repr=False)
    is_matrix: bool = field(default=False, repr=False)
    calendar: CalendarPart | None = field(default=None, repr=False)
    special: tuple[float, ...] = field(default=(), repr=False)

    def __post_init__(self) -> None:
        if self.kind not in get_args(Kind):
            raise DataError(f"Column {self.name!r} has the kind {self.kind!r}. Choose from {listing(get_args(Kind))}.")

    @cached_property
    def is_discrete(self) -> bool:
        """Whether its cells are codes of states, and not values or counts of words."""
        return self.kind in ("categorical", "binned")

    @cached_property
    def block(self) -> Literal["codes", "values", "bags"]:
        """The field of `Encoded` that holds its cells."""
        return "codes" if self.is_discrete else "bags" if self.kind == "words" else "values"

    def bag_of(self, values: Any) -> Any:
        """The sparse counts (n_rows, n_words) of a column of words. The cells of a matrix are those already."""
        return values if self.is_matrix else self.count_words(values)

    @cached_property
    def count_words(self) -> WordCounter:
        """The function from a column of text to its bag of words."""
        return WordCounter(tuple(self.vocabulary))

    @property
    def is_latent(self) -> bool:
        """Whether it is a variable of the network that no training column held."""
        return self.is_set_aside and bool(self.levels)

    @property
    def unobserved_value(self) -> float:
        """The code or the value that stands for "unknown"."""
        return self.n_states if self.is_discrete else np.nan

    def is_unobserved(self, cells: Any) -> np.ndarray:
        """For encoded cells of this column, whether each is unknown."""
        if self.kind == "words":
            return np.diff(cells.indptr) == 0
        return cells == self.n_states if self.is_discrete else np.isnan(cells)

    def decode(self, cells: Any) -> np.ndarray:
        """Encoded cells as objects: a state's label, a number or a text's known words, and None if unobserved."""
        if self.kind == "words":
            rows = np.split(np.array(self.vocabulary, dtype=object)[cells.indices], cells.indptr[1:-1])
            words = ([word for word in row if " " not in word and not is_stem(word)] for row in rows)
            return np.array([" ".join(own) or None for own in words], dtype=object)
        if self.is_discrete:
            return np.array([*self.states, None], dtype=object)[cells]
        return np.where(np.isnan(cells), np.array(None), cells)

    def is_consistent(self) -> bool:
        """Whether the fields agree with the kind, as a kernel will trust them to."""
        increasing = all(low < high for low, high in pairwise([-np.inf, *self.cuts, np.inf]))
        if not all(math.isfinite(mean) and 0 < share < math.inf for mean, share, _ in self.centroids):
            return False
        if bool(self.vocabulary) != (self.kind == "words"):
            return False
        around = [-1, *self.special_states, len(self.cuts) + 1]  # a range lies on each side of a special code
        if self.special and min(np.diff(around)) < 2:
            return False
        has_states = self.n_states > 0
        return increasing and has_states == self.is_discrete and (self.kind == "categorical" or not self.levels)

    @cached_property
    def n_states(self) -> int:
        """The number of states; zero for a Gaussian column and for words."""
        n_values = len(self.cuts) + 1 if self.kind == "binned" else len(self.levels)
        return n_values + self.missing_level

    @cached_property
    def special_states(self) -> tuple[int, ...]:
        """The state of each special code."""
        return tuple(np.searchsorted(self.cuts, self.special).tolist())

    @property
    def n_values(self) -> int:
        """The number of states that can fill an empty cell: all but that for "missing", unless it is the only one."""
        return max(1, self.n_states - self.missing_level)

    @cached_property
    def states(self) -> tuple[Label, ...]:
        """A distinct label for each state: the levels or the bins' intervals, then "(missing)"."""
        states = self.levels
        if self.kind == "binned":
            lows = ["-inf", *_edges(self)]
            labels = [*(f"({low}, {high}]" for low, high in pairwise(lows)), f"({lows[-1]}, inf)"]
            for state in self.special_states:
                labels[state - 1 : state + 1] = f"({lows[state - 1]}, {lows[state]})", lows[state]
            states = tuple(labels)
        missing = "(missing)"
        while missing in states:
            missing = f"({missing})"
        return (*states, missing) if self.missing_level else states

    @cached_property
    def _intervals(self) -> "Intervals | None":
        return parse_intervals(self.levels)

    @cached_property
    def _codes(self) -> dict[Label, int]:
        return {level: code for code, level in enumerate(self.levels)}

    @cached_property
    def _codes_by_meaning(self) -> dict[tuple[str, Any], int]:
        """The levels under each of their `_meanings` that no other level has."""
        pairs = [(meaning, code) for code, level in enumerate(self.levels) for meaning in _meanings(level)]
        n_levels = Counter(meaning for meaning, _ in pairs)
        return {meaning: code for meaning, code in pairs if n_levels[meaning] == 1}


def outline(column: Column, most: int = 6) -> str:
    """A column's first levels or cuts, for people."""
    if column.is_set_aside:
        return f"latent, with {column.n_states} states" if column.is_latent else "set aside, so not used"
    if column.is_matrix:
        more = f", ... ({len(column.vocabulary):,} columns)" if len(column.vocabulary) > most else ""
        return ", ".join(column.vocabulary[:most]) + more
    if column.kind == "words":
        n_others = sum(" " in entry or is_stem(entry) for entry in column.vocabulary)
        others = f", and {n_others:,} pairs and stems" if n_others else ""
        return counted(len(column.vocabulary) - n_others, "word") + others
    if column.kind == "binned" and not column.cuts:
        return "one bin, (missing)" if column.missing_level else "one bin, so not used"
    if column.values:
        shown = [f"{value:.0f}" for value in column.values[:most]]
        return f"a bin for each of {', '.join(shown)}{', ...' if len(column.values) > most else ''}"
    items = list(dict.fromkeys(_edges(column))) or [str(level) for level in column.levels]
    shown = items[:most]
    if len(items) > most:
        shown.append("...")
    if column.missing_level:
        shown.append("(missing)")
    return ", ".join(shown)


def _edges(column: Column) -> list[str]:
    """The cuts in as few digits as tell them apart. The two around a special code are both written as the code."""
    cuts = list(column.cuts)
    for code, state in zip(column.special, column.special_states, strict=True):
        cuts[state - 1 : state + 1] = code, code
    if column.is_date:
        for unit in ("D", "s", "us"):
            times = (np.array(column.cuts) * 1e6).astype("datetime64[us]").astype(f"datetime64[{unit}]")
            if len(set(times)) == len(times):
                return [str(time) for time in times]
    for digits in (6, 10, 14, 17):
        edges = [f"{cut:.{digits}g}" for cut in cuts]
        if len(set(edges)) == len(set(cuts)) and all(float(f"{code:.{digits}g}") == code for code in column.special):
            break
    return edges


# What raw values hold


def is_numeric(name: str, values: Any) -> bool:
    """Whether a column holds numbers, times or durations, as opposed to labels."""
    if isinstance(values, pd.Categorical):
        return False
    held = pd.api.types.infer_dtype(values, skipna=True)
    if held in ("mixed", "mixed-integer"):
        distinct = [plain(value) if np.isscalar(value) else value for value in factorize(values)[1]]
        words = [value for value in distinct if isinstance(value, str)]
        if words and len(distinct) - len(words) > max(FEW_NUMBERS, 5 * len(words)):
            raise DataError(
                f"Column {name!r} holds numbers but also the text {words[0]!r}. Replace the text with a number "
                "or NaN, or name the column in categorical_features."
            )
    return held in _NUMBERS | _TIMES | _DURATIONS | {_CLOCK_TIMES} or (held == "string" and _are_iso_dates(values))


def holds_numbers(values: Any) -> bool:
    """Whether a column holds real numbers and nothing else."""
    is_categorical = isinstance(values, pd.Categorical)
    return not is_categorical and pd.api.types.infer_dtype(values, skipna=True) in _NUMBERS - {"complex"}


def has_order(values: Any) -> bool:
    """Whether the levels of a categorical column go from low to high."""
    if isinstance(values, pd.Categorical):
        return bool(values.ordered)
    return pd.api.types.infer_dtype(values, skipna=True) == "boolean" or holds_numbers(values)


def set_aside_values(n_rows: int) -> pd.Categorical:
    """What takes the place of identifiers. The mark is its type, which survives a trip through a frame."""
    return pd.Categorical.from_codes(np.full(n_rows, -1, dtype=np.int8), dtype=_SET_ASIDE)


def are_set_aside(values: Any) -> bool:
    return isinstance(values, pd.Categorical) and values.ordered and not len(values.categories)


def holds_dates(values: Any) -> bool:
    held = pd.api.types.infer_dtype(values, skipna=True)
    return held in _TIMES or (held == "string" and _are_iso_dates(values))


def _are_iso_dates(texts: Any) -> bool:
    """Whether every text is like 2024-01-31, with or without a time. As levels, no later date would be known."""
    first = next((text for text in texts if isinstance(text, str)), "")
    if not _ISO_DATE.fullmatch(first):
        return False
    distinct = pd.Series(texts).dropna().unique().tolist()
    if not all(map(_ISO_DATE.fullmatch, distinct)):
        return False
    return not pd.to_datetime(distinct, format="ISO8601", utc=True, errors="coerce").hasnans


def find_levels(name: str, values: Any) -> tuple[Label, ...]:
    """A Categorical's categories in their order, or else the values that occur, sorted."""
    levels = all_levels(values)
    check_levels(name, len(levels))
    return levels


def all_levels(values: Any) -> tuple[Label, ...]:
    """As `find_levels`, however many there are."""
    if isinstance(values, pd.Categorical):
        return tuple(dict.fromkeys(plain(level) for level in values.categories))
    return tuple(sorted_labels({plain(value) for value in factorize(values)[1]}))


def check_levels(name: str, n_levels: int) -> None:
    if n_levels > MAX_LEVELS:
        raise DataError(
            f"Column {name!r} has {n_levels:,} levels, past the limit of {MAX_LEVELS:,}. "
            "Drop it if it is an identifier, or merge its rare levels."
        )


# From raw values to numbers and codes


def as_numbers(name: str, values: Any) -> np.ndarray:
    """Floats (n_rows,) with NaN for missing. Times and durations count in seconds, since 1970 or midnight."""
    if values.dtype.kind == "c":
        raise DataError(f"Complex data not supported: column {name!r}. Split it into two real columns.")
    if isinstance(values, np.ndarray) and values.dtype.kind in "fiub":
        numbers = np.ascontiguousarray(values, dtype=np.float64)
    else:
        numbers = _convert(name, pd.Series(values))
    if np.isinf(numbers).any():
        raise DataError(f"Column {name!r} holds an infinity. Replace it with a finite number, or NaN for missing.")
    return numbers


def _convert(name: str, values: pd.Series) -> np.ndarray:
    """`as_numbers` for anything but a NumPy array of numbers."""
    if isinstance(values.dtype, pd.CategoricalDtype):
        values = values.astype(object)
    if isinstance(values.dtype, pd.ArrowDtype) and values.dtype.kind in "mM":
        values = pa.array(values).to_pandas().set_axis(values.index)
    held = pd.api.types.infer_dtype(values, skipna=True)
    if holds_dates(values):
        times = pd.to_datetime(values, utc=True, format="ISO8601" if held == "string" else None)
        values = (times - pd.Timestamp(0, unit="s", tz="UTC")).dt.total_seconds()
    elif held in _DURATIONS:
        values = pd.to_timedelta(values).dt.total_seconds()
    elif held == _CLOCK_TIMES:
        values = values.astype(object).map(
            lambda time: 3600 * time.hour + 60 * time.minute + time.second + time.microsecond / 1e6, na_action="ignore"
        )
    numbers = pd.to_numeric(values, errors="coerce").to_numpy(dtype=np.float64, na_value=np.nan)
    if (stray := np.isnan(numbers) & values.notna().to_numpy()).any():
        raise DataError(
            f"Column {name!r} is numeric but holds {plain(values[stray].iloc[0])!r}. Replace that with a number "
            "or NaN, or name the column in categorical_features when fitting."
        )
    return numbers


def encode_discrete(column: Column, values: Any, out: np.ndarray) -> list[Label]:
    """Write the codes of `values` into `out` (n_rows,), and return the values outside the column's levels."""
    unobserved = column.n_states
    missing = unobserved - column.missing_level
    if column.is_set_aside and not column.is_latent:
        out[:] = missing
        return []
    if column.kind == "binned":
        numbers = as_numbers(column.name, values)
        out[:] = np.where(np.isnan(numbers), missing, np.searchsorted(column.cuts, numbers))
        return []
    # Two short cuts for values that are all levels. Anything else takes the general way below them.
    if len(values) <= _FEW_ROWS:
        codes = [column._codes.get(value, unobserved) if type(value) is str else unobserved for value in values]
        if unobserved not in codes:
            out[:] = codes
            return []
    if isinstance(values, pd.Categorical) and len(values.categories) <= len(values):
        lookup = [column._codes.get(plain(value), unobserved) for value in values.categories]
        if unobserved not in lookup:
            np.take(np.array([*lookup, missing], dtype=out.dtype), values.codes, out=out, mode="wrap")
            return []
    positions, distinct = factorize(values)
    labels = [plain(value) for value in distinct]
    lookup = [code_of(column, label) for label in labels]
    if unobserved in lookup and column._intervals is not None:
        lookup = np.where(np.equal(lookup, unobserved), column._intervals.locate(labels, unobserved), lookup).tolist()
    out[:] = np.array([*lookup, missing], dtype=out.dtype)[positions]
    return [label for label, code in zip(labels, lookup, strict=True) if code == unobserved]


def code_of(column: Column, label: Label) -> int:
    """The code of the level that a value is or stands for, and otherwise that of an unobserved value."""
    return column._codes[label] if label in column._codes else _code_by_meaning(column, label)


def has_intervals(column: Column) -> bool:
    """Whether its levels are intervals, so that a number or a date stands for the level that holds it."""
    return column._intervals is not None


def _meanings(level: Label) -> list[tuple[str, Any]]:
    """What a level is when a table holds it in another type, such as True for "TRUE" or a float32 for 0.1."""
    if isinstance(level, str):
        if level.lower() in ("true", "false"):
            return [("boolean", level.lower() == "true")]
        if not _PLAIN_NUMBER.fullmatch(level):
            return []
        level = int(level) if level.lstrip("-").isdigit() else float(level)
    if isinstance(level, float) and not level.is_integer():
        return [("number", level), ("single", _single(level))]
    return [("number", level)]


def _single(number: float) -> float:
    with np.errstate(over="ignore"):
        return float(np.float32(number))


def _code_by_meaning(column: Column, value: Label) -> int:
    """The code of a number or a boolean that equals no level, such as 1.0 for "1". Text is taken as it is written."""
    if isinstance(value, str):
        return column.n_states
    codes = column._codes_by_meaning
    if isinstance(value, bool) and ("boolean", value) in codes:
        return codes["boolean", value]
    if ("number", value) in codes or not isinstance(value, float):
        return codes.get(("number", value), column.n_states)
    # Two doubles that differ stay different. One of the two must have been through single precision.
    code = codes.get(("single", _single(value)), column.n_states)
    is_rounded = code < column.n_states and _single(value) in (value, column.levels[code])
    return code if is_rounded else column.n_states


def as_categories(values: Any) -> Any:
    """A column of strings as a Categorical with the same levels, so that each cell is hashed once."""
    if not isinstance(values.dtype, pd.StringDtype) or holds_dates(values):
        return values
    positions, distinct = pd.factorize(values, sort=True)
    return pd.Categorical.from_codes(positions, distinct, validate=False)


# Levels that are intervals, such as those of `pandas.cut` or of an imported network


@dataclass(frozen=True, eq=False)
class Intervals:
    """Disjoint closed intervals from `lows` to `highs`, in increasing order, and the code of each."""

    lows: np.ndarray
    highs: np.ndarray
    codes: np.ndarray

    def locate(self, labels: Sequence[Label], outside: int) -> np.ndarray:
        """The code of the interval that holds each number or date; `outside` if there is none."""
        numbers = _numbers_and_dates(labels)
        nearest = np.minimum(np.searchsorted(self.highs, numbers), len(self.highs) - 1)
        inside = (self.lows[nearest] <= numbers) & (numbers <= self.highs[nearest])
        return np.where(inside, self.codes[nearest], outside)


def parse_intervals(levels: Sequence[Label]) -> Intervals | None:
    """None unless every level is an interval such as "(0.5, 2]", and no two overlap."""
    matches = [_INTERVAL.fullmatch(str(level)) for level in levels]
    parts = [match.groups() for match in matches if match]
    if not parts or len(parts) < len(levels):
        return None
    openings, lows, highs, closings = zip(*parts, strict=True)
    low, high = _numbers_and_dates(lows), _numbers_and_dates(highs)
    low = np.where(np.equal(openings, "("), np.nextafter(low, np.inf), low)
    high = np.where(np.equal(closings, ")"), np.nextafter(high, -np.inf), high)
    order = np.argsort(low)
    if not (low <= high).all() or (high[order][:-1] >= low[order][1:]).any():
        return None
    return Intervals(low[order], high[order], order)


def _numbers_and_dates(labels: Sequence[Label]) -> np.ndarray:
    """Numbers as they are, ISO dates in seconds since 1970, and NaN for anything else."""
    cells = pd.Series(labels, dtype=object)
    numbers = np.array(pd.to_numeric(cells, errors="coerce"), dtype=np.float64)
    others = np.isnan(numbers)
    dates = pd.to_datetime(cells[others], errors="coerce", format="ISO8601", utc=True)
    numbers[others] = (dates - pd.Timestamp(0, unit="s", tz="UTC")).dt.total_seconds()
    return numbers
