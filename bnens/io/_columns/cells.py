"""What the text of a cell can be: a number in any of the ways that people write one, a date, a boolean or missing.

`Cells` holds one column of one chunk as its distinct texts, and `classify` gives each of them a `Kind`.
"""

from collections.abc import Callable, Hashable, Sequence
from enum import IntEnum
from typing import Any, TypeVar

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from bnens._basics.labels import Label, sorted_labels
from bnens.exceptions import DataError
from bnens.io._columns import dates
from bnens.io._options import FORMULA_ERRORS, MISSING, MISSING_OR_LEVEL, Options
from bnens.io._sources.source import Chunk, Texts, is_string


class Kind(IntEnum):
    """What the text of one cell can be. Ranges of these values are used, so their order matters."""

    MISSING = 0
    MISSING_OR_LEVEL = 1
    WORD = 2
    BOOLEAN = 3
    INFINITE = 4
    WHOLE = 5
    CODE = 6  # digits that a number would not keep: 007, or too many
    POWER = 7  # 1e-4
    POINT = 8  # a number only if the decimal mark is a point
    COMMA = 9
    POINT_OR_GROUP = 10  # 1.234
    COMMA_OR_GROUP = 11  # 1,234
    DATE = 12
    DAY_FIRST = 13
    MONTH_FIRST = 14
    EITHER_FIRST = 15


NUMBERS = list(range(Kind.WHOLE, Kind.DATE))
DATES = list(range(Kind.DATE, len(Kind)))


_SPACES = " '\N{RIGHT SINGLE QUOTATION MARK}\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{THIN SPACE}"
_LEADING_GROUP = r"[1-9]\d{0,2}"
_SPACED_GROUPS = rf"{_LEADING_GROUP}([{_SPACES}]\d{{3}})+"
_EXPONENT = r"([eE][-+]?\d+)?"
# Groups of two digits are India's, as in 12,34,567.
_WITH_POINT = (
    rf"(\d+|{_LEADING_GROUP}(,\d\d\d?)*,\d{{3}}|{_SPACED_GROUPS})\.\d*{_EXPONENT}",
    rf"\.\d+{_EXPONENT}",
    rf"{_LEADING_GROUP}(,\d\d\d?)+,\d{{3}}",
)
_WITH_COMMA = (
    rf"(\d*|{_LEADING_GROUP}(\.\d{{3}})+|{_SPACED_GROUPS}),\d+{_EXPONENT}",
    rf"{_LEADING_GROUP}(\.\d{{3}}){{2,}}",
)
# The first form that fits decides.
_NUMBER_FORMS = {
    Kind.WHOLE: rf"[-+]?(0|[1-9]\d{{0,14}}|{_SPACED_GROUPS})",
    Kind.CODE: r"\+?\d+",
    Kind.POINT_OR_GROUP: rf"[-+]?{_LEADING_GROUP}\.\d{{3}}",
    Kind.POINT: rf"[-+]?({'|'.join(_WITH_POINT)})",
    Kind.POWER: rf"[-+]?\d+{_EXPONENT}",
    Kind.COMMA_OR_GROUP: rf"[-+]?{_LEADING_GROUP},\d{{3}}",
    Kind.COMMA: rf"[-+]?({'|'.join(_WITH_COMMA)})",
}
_DATE_FORMS = {
    Kind.DATE: dates.UNAMBIGUOUS,
    Kind.DAY_FIRST: dates.DAY_FIRST,
    Kind.MONTH_FIRST: dates.MONTH_FIRST,
    Kind.EITHER_FIRST: dates.EITHER_FIRST,
}
# The only forms that have no digit.
_WORD_FORMS = {
    Kind.BOOLEAN: "(?i:true|false)",
    Kind.INFINITE: "[-+]?(?i:inf|infinity|∞)",
}
CURRENCIES = "$€£¥₹"
_WITH_UNIT = (
    rf"^(?P<sign>[-+]?)(?P<before>[{CURRENCIES}]?)\s?(?P<number>[-+]?[\d.,{_SPACES}]*\d)"
    rf"(?P<after>[{_SPACES}]?[{CURRENCIES}%]| [A-Za-zµ°/]{{1,5}})?$"
)
_WITHOUT_UNIT = r"[-+.,\deE]*[.\d]|\D*"
# (5) and 5- are both -5 to an accountant.
ACCOUNTING_NEGATIVE = r"^\((.*\d)\)$|^([\d.,]*\d)-$"
# The unit of a time of day or a duration, such as 1:30 PM, 36:00:05 or "1 day, 6:00:00". It is read as seconds.
CLOCK = "h:mm"
_CLOCK_PARTS = (
    r"^(?:(?P<days>-?\d{1,6}) days?,? \+?)?(?P<minus>-?)(?P<hours>\d{1,6}):(?P<minutes>[0-5]\d)"
    r"(?::(?P<seconds>[0-5]\d(?:\.\d+)?))?(?:\s?(?P<half>[AaPp])[Mm])?$"
)

Found = TypeVar("Found")

_CELLS_SHOWN = 5


class Cells:
    """`codes` (n_rows,) index `values`, the distinct texts, which occur `counts` times.

    A text format's values are stripped of spaces. What is found out about them stays with the chunk, for later passes.
    """

    def __init__(self, chunk: Chunk, name: str, options: Options) -> None:
        self._chunk = chunk
        self._name = name
        self._options = options
        self._kinds_key = "kinds", options.missing, options.not_missing
        texts: Any = chunk.stored[name]
        if is_opaque(texts.type):
            texts = Texts.of(pa.array([None if own is None else str(own) for own in texts.to_pylist()], pa.string()))
        elif not is_string(texts.type):
            texts = Texts.of(texts.cast(pa.string()))
        self._findings = texts.findings
        texts = self._once("tidied", lambda: _tidied(texts, strips=name in chunk.text_names)) or texts
        self.values: pa.Array = texts.values
        self.codes: np.ndarray = texts.codes
        self.counts: np.ndarray = texts.counts

    def _once(self, key: Hashable, find: Callable[[], Found]) -> Found:
        """What `find` gives, remembered with the chunk under this key."""
        if key not in self._findings:
            self._findings[key] = find()
        return self._findings[key]

    @property
    def bare(self) -> pa.Array:
        """Each value without its unit."""
        return self._once("units", lambda: split_units(self.values))[0]

    @property
    def units(self) -> pa.Array:
        """Each value's currency, percent sign or unit; empty if it has none."""
        return self._once("units", lambda: split_units(self.values))[1]

    @property
    def has_units(self) -> bool:
        """Whether any value may have a unit, or a sign that is written in another way."""
        return self.bare is not self.values

    @property
    def kinds(self) -> np.ndarray:
        """Each value's Kind."""
        if self._kinds_key not in self._findings:
            self.classify_together([self])
        return self._findings[self._kinds_key]

    @staticmethod
    def classify_together(columns: Sequence["Cells"]) -> None:
        """Find the kinds of columns that share their options. Arrow then compiles each pattern once for all."""
        if not columns:
            return
        options = columns[0]._options
        values = pa.concat_arrays([cells.values for cells in columns])
        bare = pa.concat_arrays([cells.bare for cells in columns])
        kinds = classify(values, bare, options.missing, options.not_missing)
        ends = np.cumsum([len(cells.values) for cells in columns])
        for cells, own in zip(columns, np.split(kinds, ends[:-1]), strict=True):
            cells._findings[cells._kinds_key] = own

    def refuse(self, is_bad: np.ndarray, problem: str, fix: str) -> None:
        """Raise a DataError that names the first cells whose values are flagged, if there are any."""
        if not is_bad.any():
            return
        positions = np.flatnonzero(is_bad[self.codes])
        shown = positions[:_CELLS_SHOWN]
        source = self._chunk.source
        places = source.locate(self._chunk.rows[shown].tolist())
        texts = self.values.take(self.codes[shown]).to_pylist()
        found = ", ".join(f"{text[:40]!r} in {place}" for text, place in zip(texts, places, strict=False))
        if len(positions) > len(shown):
            found += " and more"
        raise DataError(f"Column {self._name!r} of {source.label} {problem}: {found}. {fix}")


def _tidied(texts: Texts, *, strips: bool) -> Texts | None:
    """The texts with "" for a null and, if `strips`, without spaces around them. None if that changes nothing."""
    values = texts.values
    if values.null_count or values.type != pa.string():
        values = values.cast(pa.string()).fill_null("")
    if strips and not pc.utf8_trim_whitespace(values).equals(values):
        # After a delimiter and a space, Arrow takes quotes as part of the text.
        unquoted = pc.replace_substring_regex(values, r'^\s+"([^"]*)"\s*$', r"\1")
        values = pc.utf8_trim_whitespace(unquoted)
    return None if values is texts.values else texts.respelled(values)


def are_numbers(kinds: np.ndarray) -> np.ndarray:
    """Whether each Kind is one of NUMBERS."""
    return (kinds >= NUMBERS[0]) & (kinds <= NUMBERS[-1])


def among(values: pa.Array, words: tuple[str, ...]) -> np.ndarray:
    """Whether each value is one of the words."""
    return _as_mask(pc.is_in(values, pa.array(words, pa.string())))


def matches(values: pa.Array, pattern: str) -> np.ndarray:
    """Whether each value matches the pattern as a whole."""
    return _as_mask(pc.match_substring_regex(values, f"^(?:{pattern})$"))


def split_units(values: pa.Array) -> tuple[pa.Array, pa.Array]:
    """Each value without its currency, percent sign or unit, and what that was. A negative gets a plain minus."""
    no_units = pa.repeat("", len(values))
    # Most columns have no unit. The same array comes back for them, which `Cells.has_units` relies on.
    if _are_made_of(values, "0123456789-.") and not pc.ends_with(values, "-").true_count:
        return values, no_units
    if matches(values, _WITHOUT_UNIT).all():
        return values, no_units
    signed = pc.replace_substring(values, "\N{MINUS SIGN}", "-")
    signed = pc.replace_substring_regex(signed, ACCOUNTING_NEGATIVE, r"-\1\2")
    sign, before, number, after = pc.extract_regex(signed, _WITH_UNIT).flatten()
    bare = pc.binary_join_element_wise(sign, number, "")
    units = pc.utf8_trim_whitespace(pc.binary_join_element_wise(before, after, ""))
    clocks = pc.extract_regex(values, _CLOCK_PARTS)
    if clocks.null_count < len(clocks):
        bare = pc.replace_with_mask(bare, clocks.is_valid(), _as_seconds(clocks.drop_null()))
        units = pc.if_else(clocks.is_valid(), CLOCK, units)
    return pc.coalesce(bare, signed), pc.coalesce(units, no_units)


def _as_seconds(clocks: pa.StructArray) -> pa.Array:
    """The seconds of each match of _CLOCK_PARTS, as text with an exponent, which holds under either decimal mark."""
    days, hours, minutes, seconds = (
        pc.utf8_lpad(clocks.field(part), 1, "0").cast(pa.float64()).to_numpy()
        for part in ("days", "hours", "minutes", "seconds")
    )
    is_after_noon = among(clocks.field("half"), ("P", "p"))
    hours = np.where(among(clocks.field("half"), ("",)), hours, hours % 12 + 12 * is_after_noon)
    signs = np.where(among(clocks.field("minus"), ("-",)), -1, 1)
    total = 86_400 * days + signs * (3_600 * hours + 60 * minutes + seconds)
    microseconds = pa.array(np.rint(1e6 * total).astype(np.int64)).cast(pa.string())
    return pc.binary_join_element_wise(microseconds, "e-6", "")


def classify(values: pa.Array, bare: pa.Array, missing: tuple[str, ...], not_missing: tuple[str, ...]) -> np.ndarray:
    """The Kind of each value. `bare` is each without its unit."""
    kinds = np.full(len(values), Kind.WORD, dtype=np.int8)
    kinds[among(pc.utf8_lower(values), MISSING_OR_LEVEL)] = Kind.MISSING_OR_LEVEL
    kinds[among(values, MISSING + FORMULA_ERRORS)] = Kind.MISSING
    if not_missing:
        kinds[among(values, not_missing)] = Kind.WORD
    kinds[among(values, ("", *missing))] = Kind.MISSING
    has_digit = _as_mask(pc.match_substring_regex(values, r"\d"))
    _find_forms(kinds, ~has_digit, values, _WORD_FORMS)
    _find_forms(kinds, has_digit, bare, _NUMBER_FORMS)
    _find_forms(kinds, has_digit, values, _DATE_FORMS)
    return kinds


def _find_forms(kinds: np.ndarray, may_fit: np.ndarray, texts: pa.Array, forms: dict[Kind, str]) -> None:
    """Give each text that `may_fit`, and is still a WORD in `kinds`, the kind of the first form that it has."""
    undecided = np.flatnonzero(may_fit & (kinds == Kind.WORD.value))
    for kind, form in forms.items():
        if not len(undecided):
            return
        candidates = texts if len(undecided) == len(texts) else texts.take(undecided)
        fits = matches(candidates, form)
        kinds[undecided[fits]] = kind
        undecided = undecided[~fits]


def parse_numbers(bare: pa.Array, decimal: str) -> np.ndarray:
    """Floats from numbers without units, whose decimal mark is `decimal`."""
    if decimal == "," or not _are_made_of(bare, "0123456789-.eE"):
        thousands = "." if decimal == "," else ","
        bare = pc.replace_substring_regex(bare, rf"^\+|[{thousands}{_SPACES}]", "")
        bare = pc.replace_substring(bare, ",", ".")
    return bare.cast(pa.float64()).to_numpy()


def _are_made_of(values: pa.Array, characters: str) -> bool:
    """Whether the values have no other characters than these, which are ASCII. It is quicker than a pattern."""
    return not pc.max(pc.binary_length(pc.ascii_ltrim(values, characters))).as_py()


def _as_mask(flags: pa.Array) -> np.ndarray:
    return np.array(flags.to_numpy(zero_copy_only=False), dtype=bool)


def categories_of(labels: Sequence[Label | None], codes: np.ndarray) -> pd.Categorical:
    """The column whose rows are `labels[codes]`, with sorted categories. Labels may repeat, and None is missing."""
    levels = sorted_labels({label for label in labels if label is not None})
    positions: dict[Label | None, int] = {level: position for position, level in enumerate(levels)}
    positions[None] = -1
    lookup = np.array([positions[label] for label in labels], dtype=np.min_scalar_type(-len(levels) - 1))
    dtype = pd.CategoricalDtype(pd.Index(levels, dtype=object))
    return pd.Categorical.from_codes(lookup.take(codes), dtype=dtype, validate=False)


def is_number(arrow_type: pa.DataType) -> bool:
    return bool(pa.types.is_integer(arrow_type) or pa.types.is_floating(arrow_type) or pa.types.is_decimal(arrow_type))


def is_opaque(arrow_type: pa.DataType) -> bool:
    """Whether its values are neither numbers nor text, like UUIDs, bytes and lists. A model takes each as a level."""
    checks = (pa.types.is_binary, pa.types.is_large_binary, pa.types.is_fixed_size_binary, pa.types.is_nested)
    return getattr(arrow_type, "extension_name", None) == "arrow.uuid" or any(check(arrow_type) for check in checks)
