"""The sign decisions: why each member is made of forks or of colliders."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.offsetbox import AnnotationBbox, DrawingArea
from matplotlib.patches import Circle, FancyArrow

from bnens._basics.arguments import check_integer, counted
from bnens._estimators.access import ensemble_of
from bnens.exceptions import ParameterError
from bnens.plots._style import BLUE, INK, ORANGE, axes_or_new, legend_below, name_ticks, shortened, styled, widest

_COLORS = {"fork": ORANGE, "collider": BLUE}
_ARROWS = {"fork": "{1}  ←  {0}  →  {2}", "collider": "{1}  →  {0}  ←  {2}"}


@styled()
def plot_decisions(model: Any, *, max_members: int = 50, ax: Axes | None = None) -> Axes:
    """Draw each member's interaction information against zero, beside its triple as a fork or a collider.

    A member averages the three networks in which each feature is the hub, and one of them is drawn. Past
    `max_members`, or what `ax` has room for, they are picked evenly from the lowest value to the highest.
    """
    decisions = sorted(ensemble_of(model).decisions, key=lambda decision: -decision["interaction_information"])
    if not decisions:
        raise ParameterError(f"This {type(model).__name__} makes no sign decisions. Fit an ADE model, such as irsade.")
    count = min(len(decisions), check_integer("max_members", max_members, 1))
    count = count if ax is None else max(1, min(count, int(ax.bbox.height / ax.figure.dpi / 0.22)))
    shown = [decisions[i] for i in np.linspace(0, len(decisions) - 1, count).round().astype(int)]
    labels = [_triple(decision) for decision in shown]
    values = np.array([decision["interaction_information"] for decision in shown])
    ax = axes_or_new(ax, widest(labels) + 3.9, 0.27 * count + 1.35)
    colors = [_COLORS[decision["shape"]] for decision in shown]
    ax.hlines(range(count), 0, values, colors, linewidth=2)
    ax.scatter(values, range(count), s=28, color=colors, zorder=3)
    ax.axvline(0, color=INK, linewidth=0.8)
    for row, decision in enumerate(shown):
        place = {"xycoords": ("axes fraction", "data"), "xybox": (-17, 0), "boxcoords": "offset points"}
        ax.add_artist(AnnotationBbox(_glyph(decision["shape"]), (0, row), frameon=False, pad=0, **place))
    name_ticks(ax.yaxis, labels)
    ax.tick_params(axis="y", pad=36)
    reach = max(float(np.nanmax(np.abs(values), initial=0)), 1e-3)
    limits = min(np.nanmin(values, initial=0), 0) - 0.12 * reach, max(np.nanmax(values, initial=0), 0) + 0.12 * reach
    ax.set(xlim=limits, ylim=(count - 0.4, -0.6), xlabel="interaction information (bits)")
    ax.locator_params(axis="x", nbins=5)
    ax.grid(axis="x")
    ax.spines["left"].set_visible(False)
    ax.set_title("Sign decisions" + f": {count} of {len(decisions):,} members" * (count < len(decisions)))
    totals = {shape: sum(decision["shape"] == shape for decision in decisions) for shape in _COLORS}
    keys = [Line2D([], [], color=color, linewidth=2, marker="o", markersize=5) for color in _COLORS.values()]
    legend_below(ax, keys, [counted(total, shape) for shape, total in totals.items()])
    return ax


def _triple(decision: Any) -> str:
    names = [shortened(name, 36) for name in decision["features"]]
    if len(names) < 3:
        return "  →  ".join(names)
    return _ARROWS[decision["shape"]].format(*names) + f"  (+{len(names) - 3})" * (len(names) > 3)


def _glyph(shape: str) -> DrawingArea:
    """Three nodes, 26 by 14 points, with the parents on top."""
    area, color = DrawingArea(26, 14), _COLORS[shape]
    hub, *others = np.array([(13, 12), (2, 2), (24, 2)] if shape == "fork" else [(13, 2), (2, 12), (24, 12)], float)
    for other in others:
        start, end = (hub, other) if shape == "fork" else (other, hub)
        head = {"width": 0.7, "head_width": 3.6, "head_length": 3.8, "length_includes_head": True}
        area.add_artist(FancyArrow(*start, *(end - start) * 0.85, color=color, linewidth=0, **head))
    for center in (hub, *others):
        area.add_artist(Circle(center, 2, facecolor="white", edgecolor=color, linewidth=0.8))
    return area
