"""The words for a missing cell, and the normal form in which names and levels are compared."""

import unicodedata

# Missing in any column.
MISSING = ("", "?", "NaN", "nan", "NAN", "NaT", "NULL", "null", "N/A", "n/a", "#N/A", "#NULL!", "<NA>", "\\N")
# In any case of letters. Missing among numbers, dates and booleans; among words, each may be a real level.
MISSING_OR_LEVEL = (
    *("na", "n.a.", "n.a", "n/a", "#n/a", "nan", "null", "none", "nil", "missing", "(blank)"),
    *(".", "-", "--", "\N{EN DASH}", "\N{EM DASH}"),
)
# What a spreadsheet shows, and saves, for a formula that failed. Missing, with a notice.
FORMULA_ERRORS = (
    *("#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#SPILL!", "#CALC!", "#FIELD!", "#BLOCKED!", "#CONNECT!"),
    *("#BUSY!", "#UNKNOWN!", "#GETTING_DATA", "#ERROR!"),
)


def normalized(text: str) -> str:
    """The text without differences of case, spacing, a closing period or the Unicode form of a letter."""
    words = " ".join(unicodedata.normalize("NFKC", text).casefold().split())
    return words.rstrip(".") or words
