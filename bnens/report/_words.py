"""Names and figures as the page writes them."""

from collections.abc import Sequence
from typing import Any

from bnens._basics.labels import format_number

_MOST_NAMED = 5


def quoted(name: Any) -> str:
    return f"“{name}”"


def with_and(names: Sequence[str]) -> str:
    """The names as a phrase. Of many, the first few and the number of the others."""
    if len(names) > _MOST_NAMED + 1:
        names = [*names[:_MOST_NAMED], f"{len(names) - _MOST_NAMED:,} others"]
    if len(names) == 1:
        return names[0]
    return f"{', '.join(names[:-1])} and {names[-1]}"


def percent(share: float) -> str:
    """With one decimal, or with more where that would round a share to none or to all."""
    if 0 < share < 0.001:
        return f"{format_number(100 * share, 2)}%"
    if 0.9995 <= share < 1 - 1e-9:
        return ">99.9%"
    return f"{share:.1%}"


def threshold_text(threshold: float) -> str:
    return f"{format_number(100 * threshold, 3)}%"


def amount(value: float) -> str:
    """A number of rows, which weights can make fractional, or a sum of gains."""
    return format_number(value, 3)


def format_p_value(p_value: float) -> str:
    """With spaces at which no line breaks."""
    if p_value < 0.001:
        return "p\xa0<\xa00.001"
    if p_value < 0.1:
        return f"p\xa0=\xa0{p_value:.3f}"
    return f"p\xa0=\xa0{p_value:.2f}"
