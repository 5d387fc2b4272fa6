"""Pieces of a page. Anything that is not `Html` is escaped, so users' text stays text."""

import base64
import html
import re
from collections.abc import Iterable, Sequence
from importlib import resources
from typing import Any

from bnens._basics.labels import printable

_FIGURE = re.compile(r"[-+<>]?[\d.,]+%?( \(.*\))?|inf|")
_SHOWN_ROWS = 25
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"


class Html(str):
    """Text that is already markup."""


def join(*parts: Any) -> Html:
    return Html("".join(part if isinstance(part, Html) else html.escape(printable(part)) for part in parts))


def tag(name: str, *content: Any, **attributes: Any) -> Html:
    """In an attribute's name, a closing underscore is dropped and any other is a hyphen."""
    stated = (
        f' {key.rstrip("_").replace("_", "-")}="{join(str(value))}"' for key, value in attributes.items() if value
    )
    return Html(f"<{name}{''.join(stated)}>" + ("" if name == "img" else f"{join(*content)}</{name}>"))


def paragraph(*content: Any, quiet: bool = False) -> Html:
    return tag("p", *content, class_="quiet" * quiet)


def bullets(items: Iterable[Any]) -> Html:
    listed = [tag("li", item) for item in items]
    return tag("ul", *listed) if listed else Html()


def bar(share: float) -> Html:
    return tag("span", class_="bar", style=f"width: {100 * max(share, 0):.1f}%")


def table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> Html:
    """A long one shows its first rows, and folds the others away."""
    cells = list(rows)
    kinds = ["number" * (j > 0 and all(_FIGURE.fullmatch(str(row[j])) for row in cells)) for j in range(len(header))]

    def part(rows: Sequence[Sequence[Any]]) -> Html:
        head = tag("tr", *(tag("th", name, class_=kind) for name, kind in zip(header, kinds, strict=True)))
        body = (
            tag(
                "tr",
                *(
                    tag("td", cell, class_=kind, data_name=name)
                    for cell, kind, name in zip(row, kinds, header, strict=True)
                ),
            )
            for row in rows
        )
        return tag("table", tag("thead", head), tag("tbody", *body), class_="wide" * (len(header) > 3))

    if len(cells) <= _SHOWN_ROWS + 5:
        return part(cells)
    rest = tag("details", tag("summary", f"The other {len(cells) - _SHOWN_ROWS:,}"), part(cells[_SHOWN_ROWS:]))
    return join(part(cells[:_SHOWN_ROWS]), rest)


def figure(ax: Any, caption: str) -> Html:
    from bnens.plots._files import render

    source = "data:image/svg+xml;base64," + base64.b64encode(render(ax.figure, "svg")).decode()
    return tag("figure", tag("img", src=source, alt=ax.get_title("left")), tag("figcaption", caption))


def side_by_side(*figures: Html) -> Html:
    return tag("div", *figures, class_="figures")


def page(title: str, opening: Html, sections: dict[str, Html]) -> str:
    links = (tag("a", name, href=f"#part-{number}") for number, name in enumerate(sections))
    parts = (
        tag("section", tag("h2", name, id=f"part-{number}"), sections[name]) for number, name in enumerate(sections)
    )
    style = resources.files("bnens.report").joinpath("style.css").read_text("utf-8")
    return (
        '<!doctype html>\n<html lang="en">\n<head>\n<meta charset="utf-8">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">\n<link rel="icon" href="data:,">\n'
        f"{tag('title', title)}\n<style>\n{style}</style>\n</head>\n<body>\n"
        + "\n".join([tag("h1", title), opening, tag("nav", *links), *parts])
        + "\n</body>\n</html>\n"
    )
