"""The one style: Okabe and Ito's colors, quiet axes, and text that is never read as mathematics."""

import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any

import matplotlib as mpl
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.font_manager import FontProperties, fontManager
from matplotlib.text import Text
from matplotlib.textpath import text_to_path

from bnens._basics.labels import printable

BLUE, ORANGE, GREEN, PURPLE, SKY, YELLOW = "#0072B2", "#D55E00", "#009E73", "#CC79A7", "#56B4E9", "#E69F00"
INK, MUTED, QUIET = "#1F2933", "#5F6B76", "#C9D0D8"
SERIES = tuple(zip((BLUE, ORANGE, GREEN, PURPLE, YELLOW, SKY, INK), "os^Dv<P", strict=True))
BLUES = LinearSegmentedColormap.from_list("blues", ["#FFFFFF", "#8CC3E6", BLUE, "#003A5C"])
FONT_SIZE, SMALL_SIZE = 9, 8

# For the letters that matplotlib's own font lacks.
_FALLBACKS = (
    "Noto Sans CJK JP",
    "PingFang SC",
    "Hiragino Sans",
    "Microsoft YaHei",
    "Malgun Gothic",
    "Arial Unicode MS",
)
_SETTINGS = {
    "text.parse_math": False,
    "text.usetex": False,
    "text.color": INK,
    "font.size": FONT_SIZE,
    "figure.facecolor": "white",
    "axes.edgecolor": MUTED,
    "axes.labelcolor": INK,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 10,
    "axes.titleweight": "bold",
    "axes.titlelocation": "left",
    "axes.axisbelow": True,
    "grid.color": "#E8ECEF",
    "legend.frameon": False,
    "legend.fontsize": SMALL_SIZE,
    **{f"{axis}tick.color": MUTED for axis in "xy"},
    **{f"{axis}tick.labelcolor": INK for axis in "xy"},
    **{f"{axis}tick.labelsize": SMALL_SIZE for axis in "xy"},
}


@cache
def _fonts() -> list[str]:
    installed = set(fontManager.get_font_names())
    return ["DejaVu Sans", *(name for name in _FALLBACKS if name in installed), "sans-serif"]


@contextmanager
def styled() -> Iterator[None]:
    """Also a decorator. The user's own settings are left as they were."""
    with mpl.rc_context({**_SETTINGS, "font.family": _fonts()}):
        yield


def axes_or_new(ax: Axes | None, width: float, height: float) -> Axes:
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(figsize=(width, height), layout="constrained")[1]
    for text in ax.findobj(Text):  # those of given axes were made under the user's settings
        text.set(parse_math=False, usetex=False)
    return ax


def wrapped(value: Any, width: int = 18, most_lines: int = 4) -> str:
    """Text broken after spaces and punctuation, and cut short with an ellipsis only if it is very long."""
    lines = [""]
    for piece in re.findall(rf"[^\s_\-./]{{1,{width}}}[\s_\-./]?|.", printable(value).replace("\n", " ")):
        if len(lines[-1] + piece.rstrip()) > width and lines[-1]:
            lines.append("")
        lines[-1] += piece
    return "\n".join(line.rstrip() for line in lines[:most_lines]) + "…" * (len(lines) > most_lines)


def shortened(value: Any, width: int = 40) -> str:
    """One line. Long names often differ at their ends, so the middle goes."""
    text = printable(value).replace("\n", " ")
    return text if len(text) <= width else f"{text[: width // 2]}…{text[-(width // 2 - 1) :]}"


def inches(text: str, size: float = SMALL_SIZE) -> float:
    """The width of the longest line."""
    font = FontProperties(family=_fonts(), size=size)
    with warnings.catch_warnings(action="ignore"):  # drawing warns of an absent glyph
        return max(text_to_path.get_text_width_height_descent(line, font, False)[0] for line in text.split("\n")) / 72


def widest(texts: Sequence[str], size: float = SMALL_SIZE) -> float:
    return max((inches(text, size) for text in texts), default=0.0)


def name_ticks(axis: Any, labels: Sequence[str], **style: Any) -> None:
    axis.set_ticks(range(len(labels)), labels, parse_math=False, usetex=False, **style)
    axis.set_tick_params(length=0)


def percent_ticks(*axes: Any) -> None:
    for axis in axes:
        axis.set_major_formatter(lambda value, _: f"{round(100 * value, 6):g}%")


def legend_below(ax: Axes, handles: Sequence[Any], labels: Sequence[str], gap: float = 32, columns: int = 3) -> None:
    """`gap` is in points below the axes, so a legend hides nothing whatever the figure's size."""
    place = mpl.transforms.offset_copy(ax.transAxes, ax.get_figure(), y=-gap, units="points")
    ax.legend(handles, labels, loc="upper center", bbox_to_anchor=(0.5, 0), bbox_transform=place, ncols=columns)


def drawing(ax: Axes | None, width: float, height: float, margin: float) -> tuple[Axes, float]:
    """Bare axes whose units are inches, from the top left. On smaller axes, text must shrink by the factor given."""
    is_new = ax is None
    ax = axes_or_new(ax, width + 0.1, height + margin)
    ax.set(xlim=(0, width), ylim=(height, 0), aspect="equal")
    ax.set_axis_off()
    room = ax.get_position(original=True).size * ax.figure.bbox.size / ax.figure.dpi
    return ax, 1.0 if is_new else float(min(room[0] / width, room[1] / height, 1.3))
