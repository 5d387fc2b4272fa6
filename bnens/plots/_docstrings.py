"""The parameters that the plots share, described once."""

from bnens._basics.docstrings import sharing
from bnens.evaluation._docstrings import RANKING_ENTRIES

_ENTRIES = """
ax : matplotlib.axes.Axes, default=None
    The axes to draw on. By default a new figure is made, of a size that fits.
"""

shared = sharing(_ENTRIES + RANKING_ENTRIES)
