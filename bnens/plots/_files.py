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

# Left out of a file, so that one figure always gives the same bytes.
_OMITTED_METADATA = {"svg": ("Date", "Creator", "Type", "Format"), "png": ("Software",)}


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
