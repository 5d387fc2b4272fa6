"""What every plot shares: one style, the means to measure and place text, and saving as PNG or SVG.

The style has Okabe and Ito's colors, quiet axes, and text that is never read as mathematics.
"""

import io
import re
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from pathlib import Path
from typing import Any, ParamSpec

import matplotlib as mpl
from matplotlib import pyplot
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.font_manager import FontProperties, fontManager
from matplotlib.text import Text
from matplotlib.textpath import text_to_path

from bnens._basics.atomic import PathLike, atomic_path
from bnens._basics.docstrings import sharing
from bnens._basics.labels import printable
from bnens.evaluation._arguments import RANKING_ENTRIES
from bnens.exceptions import ParameterError

BLUE = "#0072B2"
ORANGE = "#D55E00"
GREEN = "#009E73"
PURPLE = "#CC79A7"
SKY = "#56B4E9"
YELLOW = "#E69F00"
INK = "#1F2933"
MUTED = "#5F6B76"
QUIET = "#C9D0D8"
# The color and the marker of each series in turn.
SERIES = ((BLUE, "o"), (ORANGE, "s"), (GREEN, "^"), (PURPLE, "D"), (YELLOW, "v"), (SKY, "<"), (INK, "P"))
BLUES = LinearSegmentedColormap.from_list("blues", ["#FFFFFF", "#8CC3E6", BLUE, "#003A5C"])
FONT_SIZE = 9
SMALL_SIZE = 8
# In inches. On a phone, small text in a picture of this width is ten pixels high.
NARROW_WIDTH = 3.6
_IS_NARROW = ContextVar("is_narrow", default=False)
_POINTS_PER_INCH = 72
_Arguments = ParamSpec("_Arguments")

# For the letters that matplotlib's own font lacks.
_FALLBACK_FONTS = (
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
    "xtick.color": MUTED,
    "ytick.color": MUTED,
    "xtick.labelcolor": INK,
    "ytick.labelcolor": INK,
    "xtick.labelsize": SMALL_SIZE,
    "ytick.labelsize": SMALL_SIZE,
}
SLANTED_LABELS: dict[str, Any] = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}

# The decorator `public_plot` puts these into a docstring, at a line such as `$ax`.
_ENTRIES = """
ax : matplotlib.axes.Axes, default=None
    The axes to draw on. By default a new figure is made, of a size that fits.
"""
_RETURNED_AXES = """
matplotlib.axes.Axes
    The axes that were drawn on. Save the picture with `ax.figure.savefig`.
"""
_shared = sharing(_ENTRIES + RANKING_ENTRIES, returned_axes=_RETURNED_AXES)

# Left out of a file, so that one figure always gives the same bytes.
_OMITTED_METADATA = {"svg": ("Date", "Creator", "Type", "Format"), "png": ("Software",)}


@cache
def _fonts() -> list[str]:
    installed = set(fontManager.get_font_names())
    fallbacks = [name for name in _FALLBACK_FONTS if name in installed]
    return ["DejaVu Sans", *fallbacks, "sans-serif"]


@contextmanager
def styled() -> Iterator[None]:
    """Apply the style within a block or a decorated function. The user's own settings are left as they were."""
    with mpl.rc_context({**_SETTINGS, "font.family": _fonts()}):
        yield


@contextmanager
def narrow_page() -> Iterator[None]:
    """Within the block, graphs are laid out for a phone."""
    token = _IS_NARROW.set(True)
    try:
        yield
    finally:
        _IS_NARROW.reset(token)


def is_narrow() -> bool:
    return _IS_NARROW.get()


def public_plot(function: Callable[_Arguments, Axes]) -> Callable[_Arguments, Axes]:
    """A decorator: the function draws in the style, and its docstring gets the shared entries."""
    return styled()(_shared(function))


def axes_or_new(ax: Axes | None, width: float, height: float) -> Axes:
    """The given axes, or those of a new figure of this size in inches."""
    if ax is None:
        _, ax = pyplot.subplots(figsize=(width, height), layout="constrained")
    for text in ax.findobj(Text):  # those of given axes were made under the user's settings
        text.set(parse_math=False, usetex=False)
    return ax


def canvas(
    ax: Axes | None, width: float, height: float, margin: float, *, resize_figure: bool = False
) -> tuple[Axes, float]:
    """Bare axes whose units are inches from the top left, and the factor by which text must be scaled to fit them.

    With `resize_figure`, the figure of the given axes takes the size that a new one would have.
    """
    is_new = ax is None
    figure_size = (width + 0.1, height + margin)
    ax = axes_or_new(ax, *figure_size)
    if resize_figure:
        ax.figure.set_size_inches(figure_size)
    ax.set(xlim=(0, width), ylim=(height, 0), aspect="equal")
    ax.set_axis_off()
    if is_new or resize_figure:
        return ax, 1.0
    figure_inches = ax.figure.bbox.size / ax.figure.dpi
    available_width, available_height = ax.get_position(original=True).size * figure_inches
    return ax, float(min(available_width / width, available_height / height, 1.3))


def wrapped(value: Any, width: int = 18, most_lines: int = 4) -> str:
    """Text broken after spaces and punctuation, and cut short with an ellipsis only if it is very long."""
    text = printable(value).replace("\n", " ")
    # A number keeps its sign and its point, or it would be read as another.
    word_with_separator = rf"(?:[^\s_\-./]|[\-.](?=\d)){{1,{width}}}[\s_\-./]?|."
    lines = [""]
    for word in re.findall(word_with_separator, text):
        if lines[-1] and len(lines[-1] + word.rstrip()) > width:
            lines.append("")
        lines[-1] += word
    shown = "\n".join(line.rstrip() for line in lines[:most_lines])
    return shown + "…" if len(lines) > most_lines else shown


def shortened(value: Any, width: int = 40) -> str:
    """Text on one line of at most `width` characters. Long names often differ at their ends, so the middle goes."""
    text = printable(value).replace("\n", " ")
    if len(text) <= width:
        return text
    half = width // 2
    return f"{text[:half]}…{text[1 - half :]}"


def text_width(text: str, size: float = SMALL_SIZE) -> float:
    """The width of the longest line, in inches."""
    font = FontProperties(family=_fonts(), size=size)
    with warnings.catch_warnings(action="ignore"):  # drawing warns of an absent glyph
        extents = [text_to_path.get_text_width_height_descent(line, font, ismath=False) for line in text.split("\n")]
    return max(width for width, _, _ in extents) / _POINTS_PER_INCH


def widest(texts: Sequence[str], size: float = SMALL_SIZE) -> float:
    """The width of the widest text, in inches."""
    return max((text_width(text, size) for text in texts), default=0.0)


def name_ticks(axis: Any, labels: Sequence[str], **style: Any) -> None:
    """Label the positions 0, 1, ... of an axis, with no tick marks."""
    axis.set_ticks(range(len(labels)), labels, parse_math=False, usetex=False, **style)
    axis.set_tick_params(length=0)


def percent_ticks(*axes: Any) -> None:
    """Label shares as percentages."""
    for axis in axes:
        axis.set_major_formatter(lambda value, _: f"{round(100 * value, 6):g}%")


def legend_below(
    ax: Axes, entries: Mapping[str, Any] | Sequence[tuple[str, Any]], gap: float = 32, columns: int = 3
) -> None:
    """A legend of labels and their artists, `gap` points below the axes, where it hides nothing at any size."""
    pairs = list(entries.items()) if isinstance(entries, Mapping) else entries
    labels = [label for label, _ in pairs]
    handles = [handle for _, handle in pairs]
    below = mpl.transforms.offset_copy(ax.transAxes, ax.get_figure(), y=-gap, units="points")
    ax.legend(handles, labels, loc="upper center", bbox_to_anchor=(0.5, 0), bbox_transform=below, ncols=columns)


def image_format(path: PathLike) -> str:
    """The format that a path's extension names: "png" or "svg"."""
    suffix = Path(path).suffix.lower()
    if suffix not in (".png", ".svg"):
        raise ParameterError(f"The name of a picture must end in .png or .svg, and {path} does not.")
    return suffix[1:]


def render(figure: Any, format: str) -> bytes:
    """The bytes of a figure, which is then closed. In SVG text stays text, so the reader's fonts supply any letter."""
    stream = io.BytesIO()
    with styled(), mpl.rc_context({"svg.fonttype": "none", "svg.hashsalt": "bnens"}), warnings.catch_warnings():
        if format == "svg":
            warnings.filterwarnings("ignore", "Glyph .* missing")
        metadata = dict.fromkeys(_OMITTED_METADATA[format])
        figure.savefig(stream, format=format, dpi=150, bbox_inches="tight", pad_inches=0.08, metadata=metadata)
    pyplot.close(figure)
    return stream.getvalue()


def save_figure(figure: Any, path: PathLike) -> None:
    content = render(figure, image_format(path))
    with atomic_path(path) as temporary:
        temporary.write_bytes(content)
