"""Pictures for the page. A phone shrinks an image to its own width, so text stays legible only in a narrow one.

A plot is drawn narrow for every screen. A graph, a table of cells or a list of long names needs the room where there
is any, so the page holds it twice.
"""

import base64
import re
from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np
from markupsafe import Markup
from matplotlib.collections import QuadMesh
from matplotlib.ticker import FixedLocator

from bnens.plots._style import (
    FONT_SIZE,
    NARROW_WIDTH,
    SLANTED_LABELS,
    SMALL_SIZE,
    narrow_page,
    render,
    styled,
    text_width,
    widest,
    wrapped,
)
from bnens.report._html import parts

# In inches.
_LINE, _LETTER, _LEGEND_KEY, _TICK_GAP = 0.14, 0.065, 0.55, 0.08
# In characters.
_ROW_LABEL, _SHORT_AXIS_LABEL, _AXIS_LABEL, _TITLE, _LEGEND_ENTRY = 20, 30, 40, 36, 44
# CSS pixels to a point, at which the smallest text is about as large as a caption.
_ZOOM = 1.6


def figure(ax: Any, caption: str) -> Markup:
    """The figure of these axes as an embedded SVG image."""
    title = ax.get_title("left")
    has_cells = any(isinstance(artist, QuadMesh) for artist in ax.collections)
    has_long_names = _has_named_rows(ax) and any(len(own.get_text()) > 2 * _ROW_LABEL for own in ax.get_yticklabels())
    needs_room = (has_cells or has_long_names) and ax.figure.get_figwidth() > 1.2 * NARROW_WIDTH
    wide = _image(ax) if needs_room else None
    if ax.figure.get_figwidth() > NARROW_WIDTH:
        _make_narrow(ax, has_cells=has_cells)
    return parts.figure(_image(ax), title, caption, wide)


def diagram(draw: Callable[[], Any], caption: str) -> Markup:
    """As `figure`, for a picture that is laid out in inches, and so has to be drawn again for a phone."""
    ax = draw()
    wide = _image(ax)
    with narrow_page():
        return parts.figure(_image(draw()), ax.get_title("left"), caption, wide)


def _image(ax: Any) -> dict[str, Any]:
    svg = render(ax.figure, "svg")
    points = float(re.findall(rb'width="([\d.]+)pt"', svg)[0])
    return {"svg": base64.b64encode(svg).decode(), "width": round(_ZOOM * points)}


@styled()
def _make_narrow(ax: Any, *, has_cells: bool) -> None:
    """The text keeps its size. It is wrapped, and the title and the legend get the figure's whole width."""
    height = ax.figure.get_figheight()
    if _has_named_rows(ax):
        names = [_within(label.get_text(), _ROW_LABEL) for label in ax.get_yticklabels()]
        ax.set_yticks(ax.get_yticks(), names)
        height = max(height, len(names) * (_LINE * max(name.count("\n") + 1 for name in names) + 0.06) + 1.3)
    else:
        height *= 0.88
    title = "\n".join(_within(line, _TITLE) for line in ax.get_title("left").split("\n"))
    ax.set_title("")
    ax.figure.suptitle(title, x=0.01, ha="left", size=FONT_SIZE + 1, weight="bold")
    ax.set_xlabel(_within(ax.get_xlabel(), _SHORT_AXIS_LABEL if _has_named_rows(ax) else _AXIS_LABEL))
    ax.set_ylabel(_within(ax.get_ylabel(), _AXIS_LABEL))
    if (legend := ax.get_legend()) is not None:
        labels = [_within(text.get_text(), _LEGEND_ENTRY) for text in legend.get_texts()]
        n_columns = max(1, int(NARROW_WIDTH / (widest(labels) + _LEGEND_KEY)))
        ax.figure.legend(legend.legend_handles, labels, loc="outside lower center", ncols=n_columns)
        legend.remove()
    ax.figure.set_size_inches(NARROW_WIDTH, height)
    if isinstance(ax.xaxis.get_major_locator(), FixedLocator):
        ax.figure.get_layout_engine().execute(ax.figure)
        _part_labels(ax, has_cells=has_cells)
    elif _has_named_rows(ax):  # which leave the axis little room
        ax.locator_params(axis="x", nbins=2)


def _within(text: str, n_letters: int) -> str:
    """Wrapped to the width of so many ordinary letters. Capitals and ideographs are wider."""
    room = n_letters * _LETTER
    while n_letters > 4 and text_width(lines := wrapped(text, n_letters, 5)) > room:
        n_letters -= 2
    return lines


def _has_named_rows(ax: Any) -> bool:
    return ax.yaxis_inverted() and isinstance(ax.yaxis.get_major_locator(), FixedLocator)


def _part_labels(ax: Any, *, has_cells: bool) -> None:
    """Names that would touch are turned, numbers are thinned out, and figures too wide for their cells go."""
    inches = ax.get_position().width * NARROW_WIDTH / np.ptp(ax.get_xlim())
    ticks = sorted(zip(ax.get_xticks(), (label.get_text() for label in ax.get_xticklabels()), strict=True))

    def touch(left: tuple[float, str], right: tuple[float, str]) -> bool:
        return (right[0] - left[0]) * inches < (text_width(left[1]) + text_width(right[1])) / 2 + _TICK_GAP

    if has_cells:
        needed = widest(sorted({text.get_text() for text in ax.texts}))
        for text in ax.texts:
            text.set(size=SMALL_SIZE, visible=needed <= inches)
    if not any(touch(*pair) for pair in pairwise(ticks)):
        return
    if has_cells or any(re.search("[a-df-z]", text) for _, text in ticks[:-1]):
        turn = SLANTED_LABELS if inches > 1.5 * _LINE else SLANTED_LABELS | {"rotation": 90, "va": "center"}
        ax.set_xticks(*zip(*ticks, strict=True), **turn)
        return
    kept = ticks[-1:]
    for tick in reversed(ticks[:-1]):
        kept += [] if touch(tick, kept[-1]) else [tick]
    ax.set_xticks(*zip(*reversed(kept), strict=True))
