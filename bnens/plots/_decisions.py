"""The sign decisions: why each member is made of forks or of colliders."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.offsetbox import AnnotationBbox, DrawingArea
from matplotlib.patches import Circle, FancyArrow

from bnens._basics.arguments import check_integer, counted
from bnens._core.counts.counts import split_kinds
from bnens._core.data.schema import Schema
from bnens._estimators.access import Model, ensemble_of
from bnens.exceptions import ParameterError
from bnens.interop._graphs import unused_features
from bnens.plots._style import BLUE, INK, ORANGE, axes_or_new, legend_below, name_ticks, shortened, styled, widest

_COLORS = {"fork": ORANGE, "collider": BLUE}
_TRIPLE_LABELS = {"fork": "{left}  ←  {hub}  →  {right}", "collider": "{left}  →  {hub}  ←  {right}"}
# The centers of the hub and of the two other nodes in an icon, in points.
_ICON_NODES = {"fork": [(13, 12), (2, 2), (24, 2)], "collider": [(13, 2), (2, 12), (24, 12)]}
_LEAST_ROW_INCHES = 0.22


@styled()
def plot_decisions(model: Model, *, max_members: int = 50, ax: Axes | None = None) -> Axes:
    """Draw each member's interaction information against zero, beside its triple as a fork or a collider.

    A member averages the networks in which each feature is the hub, and one of them is drawn. A triple with a
    feature that is not used, having a single bin or level, is listed without arrows.

    Parameters
    ----------
    model : a fitted ADE model, such as irsADE
    max_members : int, default=50
        Past this many, or what `ax` has room for, members are picked evenly from the lowest value to the highest.
    ax : matplotlib Axes, default=None

    Returns
    -------
    matplotlib Axes
    """
    ensemble = ensemble_of(model)
    decisions = sorted(ensemble.decisions, key=lambda decision: -decision["interaction_information"])
    if not decisions:
        raise ParameterError(f"This {type(model).__name__} makes no sign decisions. Fit an ADE model, such as irsade.")
    shown = _evenly_picked(decisions, check_integer("max_members", max_members, 1), ax)
    unused = set(unused_features(ensemble.counts.schema))
    labels = [_member_label(decision, ensemble.counts.schema, unused) for decision in shown]
    values = np.array([decision["interaction_information"] for decision in shown])
    colors = [_COLORS[decision["shape"]] for decision in shown]

    ax = axes_or_new(ax, widest(labels) + 3.9, 0.27 * len(shown) + 1.35)
    ax.hlines(range(len(shown)), 0, values, colors, linewidth=2)
    ax.scatter(values, range(len(shown)), s=28, color=colors, zorder=3)
    ax.axvline(0, color=INK, linewidth=0.8)
    beside_axis = {"xycoords": ("axes fraction", "data"), "xybox": (-17, 0), "boxcoords": "offset points"}
    for row, decision in enumerate(shown):
        if unused.isdisjoint(decision["features"][:3]):
            ax.add_artist(AnnotationBbox(_icon(decision["shape"]), (0, row), frameon=False, pad=0, **beside_axis))
    name_ticks(ax.yaxis, labels)
    ax.tick_params(axis="y", pad=36)
    ax.set(xlim=_limits(values), ylim=(len(shown) - 0.4, -0.6), xlabel="interaction information (bits)")
    ax.locator_params(axis="x", nbins=5)
    ax.grid(axis="x")
    ax.spines["left"].set_visible(False)

    title = "Sign decisions"
    if len(shown) < len(decisions):
        title += f": {len(shown)} of {len(decisions):,} members"
    ax.set_title(title)
    legend = {}
    for shape, color in _COLORS.items():
        count = sum(decision["shape"] == shape for decision in decisions)
        legend[counted(count, shape)] = Line2D([], [], color=color, linewidth=2, marker="o", markersize=5)
    legend_below(ax, legend)
    return ax


def _evenly_picked(decisions: Sequence[Any], max_members: int, ax: Axes | None) -> list[Any]:
    count = min(len(decisions), max_members)
    if ax is not None:
        rows_that_fit = int(ax.bbox.height / ax.figure.dpi / _LEAST_ROW_INCHES)
        count = max(1, min(count, rows_that_fit))
    positions = np.linspace(0, len(decisions) - 1, count).round().astype(int)
    return [decisions[position] for position in positions]


def _limits(values: np.ndarray) -> tuple[float, float]:
    """The range of an axis that shows the values and zero."""
    low = float(np.nanmin(values, initial=0))
    high = float(np.nanmax(values, initial=0))
    margin = 0.12 * max(-low, high, 1e-3)
    return low - margin, high + margin


def _member_label(decision: Any, schema: Schema, unused: Collection[str]) -> str:
    # No arc goes from a Gaussian feature to a discrete one, so in a mixed triple the shape decides the hub's kind.
    discrete, gaussian = split_kinds(schema, decision["features"][:3])
    triple = (*gaussian, *discrete) if decision["shape"] == "collider" else (*discrete, *gaussian)
    used_names = [shortened(name, 36) for name in triple if name not in unused]
    unused_names = [shortened(name, 36) for name in triple if name in unused]
    if len(used_names) == 3:
        hub, left, right = used_names
        label = _TRIPLE_LABELS[decision["shape"]].format(hub=hub, left=left, right=right)
    elif unused_names:
        label = f"{', '.join(used_names)}  (not used: {', '.join(unused_names)})".strip()
    else:
        label = "  →  ".join(used_names)
    n_others = len(decision["features"]) - len(triple)
    if n_others:
        label += f"  (+{n_others})"
    return label


def _icon(shape: str) -> DrawingArea:
    """A fork or a collider, 26 by 14 points, with the parents on top."""
    area = DrawingArea(26, 14)
    color = _COLORS[shape]
    hub, *others = np.array(_ICON_NODES[shape], dtype=float)
    arrow = {"width": 0.7, "head_width": 3.6, "head_length": 3.8, "length_includes_head": True}
    for other in others:
        start, end = (hub, other) if shape == "fork" else (other, hub)
        step = 0.85 * (end - start)
        area.add_artist(FancyArrow(*start, *step, color=color, linewidth=0, **arrow))
    for center in (hub, *others):
        area.add_artist(Circle(center, 2, facecolor="white", edgecolor=color, linewidth=0.8))
    return area
