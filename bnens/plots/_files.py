"""Figures as PNG and SVG."""

import io
import warnings
from pathlib import Path
from typing import Any

import matplotlib as mpl
from matplotlib import pyplot

from bnens._basics.atomic import PathLike, atomic_path
from bnens.exceptions import ParameterError
from bnens.plots._style import styled


def image_format(path: PathLike) -> str:
    if (suffix := Path(path).suffix.lower()) not in (".png", ".svg"):
        raise ParameterError(f"The name of a picture must end in .png or .svg, and {path} does not.")
    return suffix[1:]


def render(figure: Any, format: str) -> bytes:
    """Closes the figure. In SVG text stays text, so the reader's fonts supply any letter."""
    stream = io.BytesIO()
    with styled(), mpl.rc_context({"svg.fonttype": "none", "svg.hashsalt": "bnens"}), warnings.catch_warnings():
        if format == "svg":
            warnings.filterwarnings("ignore", "Glyph .* missing")
        metadata = dict.fromkeys(("Date", "Creator", "Type", "Format") if format == "svg" else ("Software",))
        figure.savefig(stream, format=format, dpi=150, bbox_inches="tight", pad_inches=0.08, metadata=metadata)
    pyplot.close(figure)
    return stream.getvalue()


def save_figure(figure: Any, path: PathLike) -> None:
    content = render(figure, image_format(path))
    with atomic_path(path) as temporary:
        temporary.write_bytes(content)
