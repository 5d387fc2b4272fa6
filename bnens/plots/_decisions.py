"""The sign decisions: why each member is made of forks or of colliders."""

import textwrap
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.offsetbox import AnnotationBbox, DrawingArea
from matplotlib.patches import Circle, FancyArrow, Patch

from bnens._basics.arguments import check_integer, counted
from bnens._core.counts.counts import split_kinds
from bnens._core.data.schema import Schema
from bnens._estimators.access import Model
from bnens.bayes._decisions import PROB, deciding_ensemble, posterior_of_members
from bnens.exceptions import BnensError
from bnens.interop._graphs import unused_features
from bnens.plots._docstrings import shared
from bnens.plots._style import (
    BLUE,
    INK,
    MUTED,
    ORANGE,
    QUIET,
    SMALL_SIZE,
    axes_or_new,
    legend_below,
    name_ticks,
    shortened,
    styled,
    widest,
)

_COLORS = {"fork": ORANGE, "collider": BLUE}
_TRIPLE_LABELS = {"fork": "{left}  ←  {hub}  →  {right}", "collider": "{left}  →  {hub}  ←  {right}"}
# The centers of the hub and of the two other nodes in an icon, in points.
_ICON_NODES = {"fork": [(13, 12), (2, 2), (24, 2)], "collider": [(13, 2), (2, 12), (24, 12)]}
_LEAST_ROW_INCHES = 0.22


@styled()
@shared
def plot_decisions(model: Model, *, max_members: int = 50, ax: Axes | None = None) -> Axes:
    """Draw each member's interaction information against zero, beside its triple as a fork or a collider.

    The dot is the estimate, the line its credible interval, and the gray band the range that chance gives. A dot is
    hollow if its sign is not clear. At the right is the probability of the collider. These are the figures of
    `bnens.bayes.decision_posterior`; for a model that it refuses, the estimates are drawn alone, with the reason.

    A member averages the networks in which each feature is the hub, and one of them is drawn. A triple with a
    feature that is not used, having a single bin or level, is listed without arrows.

    Parameters
    ----------
    model : fitted ADEClassifier or SubspaceADEClassifier
        A model whose members choose between forks and colliders, such as irsADE.
    max_members : int, default=50
        Past this many, or what `ax` has room for, members are picked evenly from the lowest value to the highest.
    $ax

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on. Save the picture with `ax.figure.savefig`.

    References
    ----------
    Zanda (2010). A Probabilistic Perspective on Ensemble Diversity. PhD thesis, University of Manchester.
    Chapter 6 has the sign rule.

    Examples
    --------
    >>> import bnens
    >>> X = bnens.datasets.load_sample("wine")
    >>> y = X.pop("class")
    >>> model = bnens.SubspaceADEClassifier(5, random_state=0).fit(X, y)
    >>> ax = bnens.plots.plot_decisions(model)
    >>> ax.get_xlabel()
    'interaction information (bits)'
    """
    ensemble = deciding_ensemble(model)
    decisions = ensemble.decisions
    highest_first = sorted(range(len(decisions)), key=lambda member: -decisions[member]["interaction_information"])
    members = _evenly_picked(highest_first, check_integer("max_members", max_members, 1), ax)
    shown = [decisions[member] for member in members]
    unused = set(unused_features(ensemble.counts.schema))
    labels = [_member_label(decision, ensemble.counts.schema, unused) for decision in shown]
    values = np.array([decision["interaction_information"] for decision in shown])
    colors = [_COLORS[decision["shape"]] for decision in shown]

    ax = axes_or_new(ax, widest(labels) + 4.9, 0.27 * len(shown) + 1.6)
    legend = _shapes_legend(decisions)
    try:
        posterior = posterior_of_members(ensemble, members)
    except BnensError as refusal:
        _draw_estimates(ax, values, colors, reason=str(refusal))
    else:
        _draw_posterior(ax, posterior, colors)
        legend.update(_posterior_legend())
    ax.axvline(0, color=INK, linewidth=0.8)
    beside_axis = {"xycoords": ("axes fraction", "data"), "xybox": (-17, 0), "boxcoords": "offset points"}
    for row, decision in enumerate(shown):
        if unused.isdisjoint(decision["features"][:3]):
            ax.add_artist(AnnotationBbox(_icon(decision["shape"]), (0, row), frameon=False, pad=0, **beside_axis))
    name_ticks(ax.yaxis, labels)
    ax.tick_params(axis="y", pad=36)
    ax.set(ylim=(len(shown) - 0.4, -0.6), xlabel="interaction information (bits)")
    ax.locator_params(axis="x", nbins=5)
    ax.grid(axis="x")
    ax.spines["left"].set_visible(False)

    title = "Sign decisions"
    if len(shown) < len(decisions):
        title += f": {len(shown)} of {len(decisions):,} members"
    ax.set_title(title)
    legend_below(ax, legend)
    return ax


def _draw_posterior(ax: Axes, posterior: pd.DataFrame, colors: Sequence[str]) -> None:
    rows = range(len(posterior))
    values = posterior["interaction_information"]
    lowest, highest = np.transpose(posterior["chance"].tolist())
    faces = [color if is_clear else "white" for color, is_clear in zip(colors, posterior["clear"], strict=True)]
    ax.barh(rows, highest - lowest, left=lowest, height=0.7, color=QUIET, zorder=1)
    ax.hlines(rows, posterior["lower"], posterior["upper"], colors, linewidth=1.6)
    ax.scatter(values, rows, s=28, facecolors=faces, edgecolors=colors, linewidths=1.2, zorder=3)
    ax.set_xlim(_limits(np.concatenate([values, lowest, highest, posterior["lower"], posterior["upper"]])))

    right = ax.secondary_yaxis("right")
    right.set_ticks(rows, [f"{probability:.2f}" for probability in posterior["p_collider"]])
    right.set_ylabel("P(collider)")
    right.tick_params(length=0)
    right.spines["right"].set_visible(False)


def _draw_estimates(ax: Axes, values: np.ndarray, colors: Sequence[str], reason: str) -> None:
    ax.hlines(range(len(values)), 0, values, colors, linewidth=2)
    ax.scatter(values, range(len(values)), s=28, color=colors, zorder=3)
    ax.set_xlim(_limits(values))
    note = textwrap.fill(f"No intervals. {reason}", 70)
    below_legend = {"xycoords": "axes fraction", "xytext": (0, -58), "textcoords": "offset points"}
    ax.annotate(note, (0.5, 0), ha="center", va="top", color=MUTED, fontsize=SMALL_SIZE, **below_legend)


def _posterior_legend() -> dict[str, Any]:
    return {
        f"{PROB:.0%} interval": Line2D([], [], color=MUTED, linewidth=1.6),
        "range of chance": Patch(color=QUIET),
        "clear sign": Line2D([], [], color=MUTED, linestyle="", marker="o", markersize=5),
        "not clear": Line2D([], [], color=MUTED, linestyle="", marker="o", markersize=5, markerfacecolor="white"),
    }


def _shapes_legend(decisions: Sequence[Any]) -> dict[str, Any]:
    legend = {}
    for shape, color in _COLORS.items():
        count = sum(decision["shape"] == shape for decision in decisions)
        legend[counted(count, shape)] = Line2D([], [], color=color, linewidth=2, marker="o", markersize=5)
    return legend


def _evenly_picked(members: Sequence[int], max_members: int, ax: Axes | None) -> list[int]:
    count = min(len(members), max_members)
    if ax is not None:
        rows_that_fit = int(ax.bbox.height / ax.figure.dpi / _LEAST_ROW_INCHES)
        count = max(1, min(count, rows_that_fit))
    positions = np.linspace(0, len(members) - 1, count).round().astype(int)
    return [members[position] for position in positions]


def _limits(values: np.ndarray) -> tuple[float, float]:
    """The range of an axis that shows the values and zero."""
    low = float(np.nanmin(values, initial=0))
    high = float(np.nanmax(values, initial=0))
    margin = 0.06 * max(-low, high, 1e-3)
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
