"""The parts of a page, rendered by Jinja2, and names and figures as it writes them.

Whatever is not `Markup` is escaped, so users' text stays text.
"""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from bnens._basics.labels import format_number, printable

# A number, perhaps followed by its interval; or an empty cell.
_NUMBER = re.compile(r"[-+<>]?[\d.,]+%?( \(.*\))?|inf|")
_MOST_NARROW_COLUMNS = 3
_SHOWN_ROWS = 25
_LEAST_FOLDED_ROWS = 6

_MOST_NAMED = 5


@dataclass(frozen=True)
class Section:
    """A part of the page. Its heading is the topic and then the subject, which names the model that it is about."""

    topic: str
    subject: str
    content: Markup
    is_folded: bool = False


def _spell_out_controls(value: Any) -> str:
    return value if isinstance(value, Markup) else printable(value)


_ENVIRONMENT = Environment(
    loader=PackageLoader("bnens.report"),
    autoescape=True,
    finalize=_spell_out_controls,
    undefined=StrictUndefined,
    trim_blocks=True,
)
# The macros of templates/parts.html. Each returns Markup.
parts: Any = _ENVIRONMENT.get_template("parts.html").module


def join(*content: Markup) -> Markup:
    return parts.join(content)


def table(header: Sequence[str], rows: Iterable[Sequence[Any]], *, is_compact: bool = False) -> Markup:
    """A table whose columns of numbers are aligned. A long one shows its first rows, and folds the others away.

    On a phone a table of many columns becomes a card for each row, unless its cells are short and it `is_compact`.
    """
    rows = list(rows)
    style = "wide" if len(header) > _MOST_NARROW_COLUMNS else "plain"
    if is_compact:
        style = "compact"
    is_number = [False]
    for column in range(1, len(header)):
        is_number.append(all(_NUMBER.fullmatch(str(row[column])) for row in rows))
    first, others = rows[:_SHOWN_ROWS], rows[_SHOWN_ROWS:]
    if len(others) < _LEAST_FOLDED_ROWS:
        return parts.table(style, header, is_number, rows)
    folded = parts.folded(f"The other {len(others):,}", parts.table(style, header, is_number, others))
    return join(parts.table(style, header, is_number, first), folded)


def page(title: str, opening: Markup, sections: Iterable[Section | None]) -> str:
    """The whole document. Empty sections are left out."""
    filled = [section for section in sections if section is not None and section.content]
    return _ENVIRONMENT.get_template("page.html").render(title=title, opening=opening, sections=filled) + "\n"


# Names and figures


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
