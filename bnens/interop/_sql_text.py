"""Names, values and expressions, written so that SQLite and DuckDB read them alike."""

import math
import re
from collections.abc import Iterable, Sequence
from decimal import Decimal

from bnens._basics.labels import Label
from bnens.exceptions import DataError

_UNWRITABLE = re.compile(r"[\x00\ud800-\udfff]")
# The terms of one sum. Longer sums nest, since SQLite allows an expression only 1,000 levels.
_SUM_TERMS = 32
# The largest power of two that an integer literal can hold.
_LARGEST_SHIFT = 62


def identifier(name: str) -> str:
    if not name:
        raise DataError("SQL cannot refer to a table or a column whose name is empty. Give it a name.")
    return _quoted(name, '"')


def text(value: str) -> str:
    return _quoted(value, "'")


def _quoted(value: str, mark: str) -> str:
    if _UNWRITABLE.search(value):
        raise DataError(f"{value!r} has a character that SQL cannot hold. Remove it, and fit again.")
    return mark + value.replace(mark, mark * 2) + mark


def number(value: float) -> str:
    """A double, to within its last digit. Without an exponent DuckDB would read a DECIMAL."""
    digits = repr(float(value))
    return digits if "e" in digits else f"{digits}e0"


def exact_number(value: float) -> str:
    """This very double. SQLite may misread a decimal's last bit, so most are an integer and powers of two."""
    value = float(value)
    if math.isinf(value):
        return "9e999" if value > 0 else "-9e999"
    if abs(value) < 1e9 and Decimal(value) == Decimal(f"{value:.4f}"):
        return number(value)
    fraction, exponent = math.frexp(value)
    expression = f"CAST({int(fraction * 2**53)} AS DOUBLE)"
    exponent -= 53
    operator = "*" if exponent > 0 else "/"
    for remaining in range(abs(exponent), 0, -_LARGEST_SHIFT):
        expression += f" {operator} {2 ** min(remaining, _LARGEST_SHIFT)}"
    return f"({expression} /* {value!r} */)"


def literal(label: Label) -> str:
    if isinstance(label, str):
        return text(label)
    if isinstance(label, bool):
        return "TRUE" if label else "FALSE"
    if isinstance(label, int):
        return str(label)
    return exact_number(label)


def case(branches: Iterable[tuple[object, object]], otherwise: object = None, *, of: str = "") -> str:
    """A CASE of pairs of a condition and a result, or with `of`, of a value and a result. By default it is NULL."""
    whens = [f"WHEN {condition} THEN {result}" for condition, result in branches]
    if not whens:
        return "NULL" if otherwise is None else str(otherwise)
    opening = f"CASE {of}" if of else "CASE"
    closing = "END" if otherwise is None else f"ELSE {otherwise} END"
    return " ".join([opening, *whens, closing])


def total(terms: Sequence[str], separator: str = " + ") -> str:
    if len(terms) <= _SUM_TERMS:
        return separator.join(terms)
    groups = [terms[start : start + _SUM_TERMS] for start in range(0, len(terms), _SUM_TERMS)]
    return total([f"({separator.join(group)})" for group in groups], separator)


def largest(names: Sequence[str]) -> str:
    """The largest of a few columns. SQLite calls this max, and DuckDB greatest."""
    branches = []
    for position, name in enumerate(names[:-1]):
        beats_the_rest = " AND ".join(f"{name} >= {other}" for other in names[position + 1 :])
        branches.append((beats_the_rest, name))
    return case(branches, names[-1])
