"""The ways in which people write numbers, dates and missing cells, and the values that they stand for."""

import unicodedata
from enum import IntEnum

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

MISSING = ("", "?", "NaN", "nan", "NAN", "NaT", "NULL", "null", "N/A", "n/a", "#N/A", "#NULL!", "<NA>", "\\N")
# In any case of letters. Missing among numbers, dates and booleans; among words, each may be a real level.
MISSING_OR_LEVEL = (
    *("na", "n.a.", "n.a", "n/a", "#n/a", "nan", "null", "none", "nil", "missing", "(blank)"),
    *(".", "-", "--", "\N{EN DASH}", "\N{EM DASH}"),
)


class Kind(IntEnum):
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
_GROUPS = rf"[1-9]\d{{0,2}}([{_SPACES}]\d{{3}})+"
_POWER = r"([eE][-+]?\d+)?"
_NUMBER_FORMS = {
    Kind.WHOLE: rf"[-+]?(0|[1-9]\d{{0,14}}|{_GROUPS})",
    Kind.CODE: r"\+?\d+",
    Kind.POINT_OR_GROUP: r"[-+]?[1-9]\d{0,2}\.\d{3}",
    Kind.POINT: rf"[-+]?((\d+|[1-9]\d{{0,2}}(,\d\d\d?)*,\d{{3}}|{_GROUPS})\.\d*{_POWER}|\.\d+{_POWER}"
    r"|[1-9]\d{0,2}(,\d\d\d?)+,\d{3})",
    Kind.POWER: rf"[-+]?\d+{_POWER}",
    Kind.COMMA_OR_GROUP: r"[-+]?[1-9]\d{0,2},\d{3}",
    Kind.COMMA: rf"[-+]?((\d*|[1-9]\d{{0,2}}(\.\d{{3}})+|{_GROUPS}),\d+{_POWER}|[1-9]\d{{0,2}}(\.\d{{3}}){{2,}})",
}
_CURRENCY = "[$€£¥₹]"
_UNIT = rf"^(?P<sign>[-+]?)(?P<before>{_CURRENCY}?)\s?(?P<number>[-+]?[\d.,{_SPACES}]*\d)"
_UNIT += rf"(?P<after>[{_SPACES}]?(?:{_CURRENCY}|%)| [A-Za-zµ°/]{{1,5}})?$"
_NEGATIVE = r"^\((.*\d)\)$|^([\d.,]*\d)-$"

_TIME = r"(,?[ T]\d\d?:\d\d(:\d\d([.,]\d+)?)?( ?[AaPp][Mm])?( ?(Z|UTC|[-+]\d\d:?\d\d))?)?"
_MONTH_NAME = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[A-Za-z]{0,6}\.?"
_LOW, _HIGH, _YEAR = r"(0?[1-9]|1[0-2])", r"(1[3-9]|2\d|3[01])", r"(1[6-9]|2[01])\d\d"
_DAY = f"({_LOW}|{_HIGH})"
_OTHER_FORMS = {
    Kind.BOOLEAN: "(?i:true|false)",
    Kind.INFINITE: "[-+]?(?i:inf|infinity|∞)",
    Kind.DATE: rf"({_YEAR}[-/.]\d\d?[-/.]\d\d?|{_DAY}(st|nd|rd|th)?[- ]{_MONTH_NAME},?[- ]({_YEAR}|\d\d)"
    rf"|{_MONTH_NAME} {_DAY}(st|nd|rd|th)?,? {_YEAR}|{_DAY}\.{_LOW}\.{_YEAR}){_TIME}",
    Kind.DAY_FIRST: rf"{_HIGH}(/{_LOW}/(\d\d)?\d\d|-{_LOW}-{_YEAR}){_TIME}",
    Kind.MONTH_FIRST: rf"{_LOW}(/{_HIGH}/(\d\d)?\d\d|-{_HIGH}-{_YEAR}){_TIME}",
    Kind.EITHER_FIRST: rf"{_LOW}(/{_LOW}/(\d\d)?\d\d|-{_LOW}-{_YEAR}){_TIME}",
}


def folded(text: str) -> str:
    """What spellings that differ only by case, spaces, a closing period or the encoding of a letter have in common."""
    words = " ".join(unicodedata.normalize("NFKC", text).casefold().split())
    return words.rstrip(".") or words


def _mask(flags: pa.Array) -> np.ndarray:
    return np.array(flags.to_numpy(zero_copy_only=False), dtype=bool)


def among(values: pa.Array, words: tuple[str, ...]) -> np.ndarray:
    return _mask(pc.is_in(values, pa.array(words, pa.string())))


def matches(values: pa.Array, pattern: str) -> np.ndarray:
    return _mask(pc.match_substring_regex(values, f"^(?:{pattern})$"))


def split_units(values: pa.Array) -> tuple[pa.Array, pa.Array]:
    """Each value without its currency, percent sign or unit, and what that was. An accountant's (5) and 5- are -5."""
    dressed = ~matches(values, r"[-+.,\deE]*[.\d]|\D*")
    units = pa.repeat("", len(values))
    if not dressed.any():
        return values, units
    signed = pc.replace_substring_regex(pc.replace_substring(values, "\N{MINUS SIGN}", "-"), _NEGATIVE, r"-\1\2")
    sign, before, number, after = pc.extract_regex(signed, _UNIT).flatten()
    unit = pc.utf8_trim_whitespace(pc.binary_join_element_wise(before, after, ""))
    return pc.coalesce(pc.binary_join_element_wise(sign, number, ""), signed), pc.coalesce(unit, units)


def classify(values: pa.Array, bare: pa.Array, missing: tuple[str, ...], not_missing: tuple[str, ...]) -> np.ndarray:
    """The Kind of each value. `bare` is each without its unit."""
    kinds = np.full(len(values), Kind.WORD, dtype=np.int8)
    allowed = ~among(values, not_missing)
    kinds[among(pc.utf8_lower(values), MISSING_OR_LEVEL) & allowed] = Kind.MISSING_OR_LEVEL
    kinds[(among(values, MISSING) & allowed) | among(values, ("", *missing))] = Kind.MISSING
    left = np.flatnonzero((kinds == Kind.WORD) & matches(values, r"(?s).*\d.*|.{0,9}"))
    for texts, forms in ((bare, _NUMBER_FORMS), (values, _OTHER_FORMS)):
        for kind, form in forms.items():
            if len(left):
                found = matches(texts if len(left) == len(texts) else texts.take(left), form)
                kinds[left[found]], left = kind, left[~found]
    return kinds


def parse_numbers(bare: pa.Array, decimal: str) -> np.ndarray:
    if decimal == "," or not matches(bare, r"[-.\deE]*").all():
        bare = pc.replace_substring_regex(bare, f"^\\+|[{'.' if decimal == ',' else ','}{_SPACES}]", "")
        bare = pc.replace_substring(bare, ",", ".")
    return bare.cast(pa.float64()).to_numpy()


def parse_dates(values: pa.Array, order: str | None) -> np.ndarray:
    """Times in UTC, with NaT for a day that does not exist. Two digits for a year mean 1969 to 2068."""
    month_day = r"\2-\1" if order == "day-first" else r"\1-\2"
    for pattern, replacement in (
        (r"^(\d\d?)\.(\d\d?)\.(\d{4})", r"\3-\2-\1"),
        (r"^(\d\d?[-/ ]\w+\.?,?[-/ ])(69|[7-9]\d)\b", r"\119\2"),
        (r"^(\d\d?[-/ ]\w+\.?,?[-/ ])(\d\d)\b", r"\120\2"),
        (r"^(\d\d?)[-/](\d\d?)[-/](\d{4})", r"\3-" + month_day),
    ):
        values = pc.replace_substring_regex(values, pattern, replacement)
    texts, times = values.to_pandas(), np.full(len(values), np.datetime64("NaT", "us"))
    zoned = matches(values, r".*:.*(Z|UTC|[-+]\d\d:?\d\d)")  # apart, or pandas 2 lends one's offset to the next
    # The lenient parser reads names and clocks, but would swap a day and an impossible month.
    for form, allowed in (("ISO8601", True), ("mixed", ~matches(values, r"\d{4}\D(1[3-9]|[2-9]\d).*"))):
        for group in (zoned, ~zoned):
            if (left := np.isnat(times) & group & allowed).any():
                parsed = pd.to_datetime(texts[left], format=form, errors="coerce", utc=True)
                times[left] = parsed.dt.tz_localize(None).to_numpy()
    return times
