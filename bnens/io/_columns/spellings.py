"""The ways in which people write numbers, booleans and missing cells, and the kind of each cell."""

from enum import IntEnum

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bnens.io._columns import dates
from bnens.io._vocabulary import FORMULA_ERRORS, MISSING, MISSING_OR_LEVEL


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
_OTHER_FORMS = {
    Kind.BOOLEAN: "(?i:true|false)",
    Kind.INFINITE: "[-+]?(?i:inf|infinity|∞)",
    Kind.DATE: dates.UNAMBIGUOUS,
    Kind.DAY_FIRST: dates.DAY_FIRST,
    Kind.MONTH_FIRST: dates.MONTH_FIRST,
    Kind.EITHER_FIRST: dates.EITHER_FIRST,
}
# What any of those forms needs: a digit, or to be as short as "-infinity".
_MAY_HAVE_A_FORM = r"(?s).*\d.*|.{0,9}"
CURRENCIES = "$€£¥₹"
_WITH_UNIT = (
    rf"^(?P<sign>[-+]?)(?P<before>[{CURRENCIES}]?)\s?(?P<number>[-+]?[\d.,{_SPACES}]*\d)"
    rf"(?P<after>[{_SPACES}]?[{CURRENCIES}%]| [A-Za-zµ°/]{{1,5}})?$"
)
_WITHOUT_UNIT = r"[-+.,\deE]*[.\d]|\D*"
# (5) and 5- are both -5 to an accountant.
ACCOUNTING_NEGATIVE = r"^\((.*\d)\)$|^([\d.,]*\d)-$"


def among(values: pa.Array, words: tuple[str, ...]) -> np.ndarray:
    """Whether each value is one of the words."""
    return _as_mask(pc.is_in(values, pa.array(words, pa.string())))


def matches(values: pa.Array, pattern: str) -> np.ndarray:
    """Whether each value matches the pattern as a whole."""
    return _as_mask(pc.match_substring_regex(values, f"^(?:{pattern})$"))


def split_units(values: pa.Array) -> tuple[pa.Array, pa.Array]:
    """Each value without its currency, percent sign or unit, and what that was. A negative gets a plain minus."""
    no_units = pa.repeat("", len(values))
    if matches(values, _WITHOUT_UNIT).all():
        return values, no_units
    signed = pc.replace_substring(values, "\N{MINUS SIGN}", "-")
    signed = pc.replace_substring_regex(signed, ACCOUNTING_NEGATIVE, r"-\1\2")
    sign, before, number, after = pc.extract_regex(signed, _WITH_UNIT).flatten()
    bare = pc.binary_join_element_wise(sign, number, "")
    units = pc.utf8_trim_whitespace(pc.binary_join_element_wise(before, after, ""))
    return pc.coalesce(bare, signed), pc.coalesce(units, no_units)


def classify(values: pa.Array, bare: pa.Array, missing: tuple[str, ...], not_missing: tuple[str, ...]) -> np.ndarray:
    """The Kind of each value. `bare` is each without its unit."""
    kinds = np.full(len(values), Kind.WORD, dtype=np.int8)
    may_be_missing = ~among(values, not_missing)
    kinds[may_be_missing & among(pc.utf8_lower(values), MISSING_OR_LEVEL)] = Kind.MISSING_OR_LEVEL
    kinds[may_be_missing & among(values, MISSING + FORMULA_ERRORS)] = Kind.MISSING
    kinds[among(values, ("", *missing))] = Kind.MISSING
    undecided = np.flatnonzero((kinds == Kind.WORD) & matches(values, _MAY_HAVE_A_FORM))
    for texts, forms in ((bare, _NUMBER_FORMS), (values, _OTHER_FORMS)):
        for kind, form in forms.items():
            if not len(undecided):
                return kinds
            candidates = texts if len(undecided) == len(texts) else texts.take(undecided)
            fits = matches(candidates, form)
            kinds[undecided[fits]] = kind
            undecided = undecided[~fits]
    return kinds


def parse_numbers(bare: pa.Array, decimal: str) -> np.ndarray:
    """Floats from numbers without units, whose decimal mark is `decimal`."""
    if decimal == "," or not matches(bare, r"[-.\deE]*").all():
        thousands = "." if decimal == "," else ","
        bare = pc.replace_substring_regex(bare, rf"^\+|[{thousands}{_SPACES}]", "")
        bare = pc.replace_substring(bare, ",", ".")
    return bare.cast(pa.float64()).to_numpy()


def _as_mask(flags: pa.Array) -> np.ndarray:
    return np.array(flags.to_numpy(zero_copy_only=False), dtype=bool)
