"""Pictures of interaction information, which is positive where features say more together than apart.

`plot_interactions` draws it for the pairs of a table. `plot_decisions` draws it for the triples of an ensemble, where
its sign decided whether each member is made of forks or of colliders.
"""

import textwrap
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.offsetbox import AnnotationBbox, DrawingArea
from matplotlib.patches import Circle, FancyArrow, Patch, PathPatch
from matplotlib.path import Path

from bnens._basics.arguments import ColumnLike, TableLike, check_integer, counted
from bnens._estimators.access import Model
from bnens.bayes._decisions import PROB, deciding_ensemble, posterior_of_members
from bnens.exceptions import BnensError
from bnens.interop import interaction_graph
from bnens.interop._graphs import unused_features
from bnens.plots._style import (
    BLUE,
    INK,
    MUTED,
    NARROW_WIDTH,
    ORANGE,
    QUIET,
    SMALL_SIZE,
    axes_or_new,
    canvas,
    is_narrow,
    legend_below,
    name_ticks,
    public_plot,
    shortened,
    styled,
    widest,
    wrapped,
)

# An interaction below this share of the largest is not drawn.
_LEAST_SHARE = 0.03
# This many of the most informative features are drawn even if they interact with none.
_ALWAYS_SHOWN = 8
_LINE_STYLES: dict[str, dict[str, Any]] = {
    "synergy": {"color": BLUE, "linestyle": "-"},
    "redundancy": {"color": ORANGE, "linestyle": (0, (2.5, 1))},
}
_Pair = tuple[str, str]

_COLORS = {"fork": ORANGE, "collider": BLUE}
# The centers of the hub and of the two other nodes in an icon, in points.
_ICON_NODES = {"fork": [(13, 12), (2, 2), (24, 2)], "collider": [(13, 2), (2, 12), (24, 12)]}
_LEAST_ROW_INCHES = 0.22


@public_plot
def plot_interactions(
    X: TableLike, y: ColumnLike, *, max_pairs: int = 24, ax: Axes | None = None, **options: Any
) -> Axes:
    """Draw a table's strongest synergies and redundancies about the class. It needs no model.

    A dot's area is what its feature says alone. A line is the interaction information of two features and the class:
    solid where they say more together than apart, and dashed where they repeat each other. A synergy that could be
    `chance` is not drawn.

    Parameters
    ----------
    X : table of shape (n_rows, n_features)
        The features. Numbers are binned.
    y : array-like of shape (n_rows,)
        The labels.
    max_pairs : int, default=24
        The most lines to draw.
    $ax
    **options : dict
        Passed on to `bnens.interop.interaction_graph`: `sample_weight`, `categorical_features`, `numeric` and
        `weight_kind`.

    Returns
    -------
    $returned_axes

    See Also
    --------
    bnens.interop.interaction_graph : The same figures for every pair, as a graph.

    References
    ----------
    Jakulin and Bratko (2003). Analyzing attribute dependencies. Principles and Practice of Knowledge Discovery in
    Databases.

    Examples
    --------
    >>> import bnens
    >>> X = bnens.datasets.load_sample("iris")
    >>> y = X.pop("class")
    >>> ax = bnens.plots.plot_interactions(X, y)
    >>> ax.figure.savefig("interactions.png")
    """
    graph = interaction_graph(X, y, **options)
    return draw_interactions(graph, check_integer("max_pairs", max_pairs, 1), ax)


def strongest_pairs(graph: Any, count: int) -> dict[_Pair, float]:
    """The pairs worth drawing, with their bits. Synergies, usually the weaker kind, are sure of half the places."""
    bits = {}
    for first, second, edge in graph.edges(data=True):
        could_be_chance = 0 < edge["interaction_information"] <= edge["chance"]
        if not could_be_chance:
            bits[first, second] = edge["interaction_information"]
    largest = max((abs(value) for value in bits.values()), default=0.0)
    threshold = max(_LEAST_SHARE * largest, 1e-9)
    ranked = [pair for pair in bits if abs(bits[pair]) > threshold]
    ranked.sort(key=lambda pair: -abs(bits[pair]))
    synergies = [pair for pair in ranked if bits[pair] > 0][: count // 2]
    others = [pair for pair in ranked if pair not in synergies]
    return {pair: bits[pair] for pair in (synergies + others)[:count]}


@styled()
def draw_interactions(graph: Any, max_pairs: int, ax: Axes | None) -> Axes:
    """Draw a graph of `interaction_graph`, with its features on a circle."""
    pairs = strongest_pairs(graph, max_pairs)
    relevance = dict(graph.nodes(data="information"))
    most_informative = sorted(relevance, key=lambda name: -relevance[name])[:_ALWAYS_SHOWN]
    shown = set(most_informative).union(*pairs)
    names = [name for name in graph if name in shown]
    labels = [wrapped(name, *((13, 3) if is_narrow() else (30, 2))) for name in names]

    n_right = (len(names) + 1) // 2
    left_margin = widest(labels[n_right:]) + 0.25
    right_margin = widest(labels[:n_right]) + 0.25
    radius = max(1.45, (0.22 if is_narrow() else 0.16) * n_right)
    width = NARROW_WIDTH if is_narrow() else max(left_margin + right_margin + 2 * radius, 4.8)
    radii = np.array([min(radius, (width - left_margin - right_margin) / 2), radius])
    center = np.array([(width + left_margin - right_margin) / 2, radius + 0.1])
    points = center + radii * _circle_points(n_right, len(names) - n_right)
    ax, scale = canvas(ax, width, 2 * radius + 0.2, margin=0.85)

    largest = max((abs(bits) for bits in pairs.values()), default=1.0)
    for pair, bits in sorted(pairs.items(), key=lambda item: item[1]):
        start, end = (points[names.index(name)] for name in pair)
        bend = center + 0.35 * ((start + end) / 2 - center)
        path = Path([start, bend, end], [Path.MOVETO, Path.CURVE3, Path.CURVE3])
        line_width = _line_width(bits, largest) * scale
        ax.add_patch(PathPatch(path, fill=False, linewidth=line_width, alpha=0.85, **_LINE_STYLES[_kind(bits)]))

    most_relevant = max(relevance.values())
    shares = np.maximum([relevance[name] for name in names], 0) / (most_relevant or 1)
    ax.scatter(*points.T, s=(12 + 130 * shares) * scale**2, color=INK, edgecolor="white", zorder=3)
    for position, ((x, y), label) in enumerate(zip(points, labels, strict=True)):
        offset, alignment = (0.14, "left") if position < n_right else (-0.14, "right")
        ax.text(x + offset, y, label, ha=alignment, va="center", size=SMALL_SIZE * scale)
    ax.set_title("Interactions" if pairs else "No interaction stands out")
    legend_below(
        ax, _legend(pairs, largest, most_relevant), gap=2, columns=1 if is_narrow() else 3 if scale * width > 6 else 2
    )
    return ax


def _circle_points(n_right: int, n_left: int) -> np.ndarray:
    """Points (n, 2) on the unit circle, down its right side and up its left.

    Even steps in height, and not in angle, keep the labels apart at the top and the bottom.
    """
    down = (np.arange(n_right) + 0.5) / n_right
    up = 1 - (np.arange(n_left) + 0.5) / max(1, n_left)
    y = 2 * np.concatenate([down, up]) - 1
    sides = np.repeat([1, -1], [n_right, n_left])
    return np.column_stack([sides * np.sqrt(1 - y**2), y])


def _kind(bits: float) -> str:
    return "synergy" if bits > 0 else "redundancy"


def _line_width(bits: float, largest: float) -> float:
    return 0.6 + 3.4 * abs(bits) / largest


def _legend(pairs: Mapping[_Pair, float], largest: float, most_relevant: float) -> dict[str, Line2D]:
    largest_dot = Line2D([], [], color=INK, marker="o", markersize=10, linewidth=0)
    legend = {f"says {most_relevant:#.2g} bits alone": largest_dot}
    for kind, style in _LINE_STYLES.items():
        strengths = [abs(bits) for bits in pairs.values() if _kind(bits) == kind]
        if strengths:
            line = Line2D([], [], linewidth=_line_width(max(strengths), largest), **style)
            legend[f"{kind} of {max(strengths):.2g} bits"] = line
    return legend


@public_plot
def plot_decisions(model: Model, *, max_members: int = 50, ax: Axes | None = None) -> Axes:
    """Draw each member's interaction information against zero, beside its triple as a fork or a collider.

    The dot is the estimate, the line its credible interval, and the gray band the range that chance gives. A dot is
    hollow if its sign is not clear. At the right is the probability of the collider. These are the figures of
    `bnens.bayes.decision_posterior`; for a model that it refuses, the estimates are drawn alone, with the reason.

    A member averages the networks in which each feature is the hub, so its label names the shape and no
    hub. A triple with a feature that is not used, having a single bin or level, has no shape.

    Parameters
    ----------
    model : fitted ADEClassifier or SubspaceADEClassifier
        A model whose members choose between forks and colliders, such as irsADE.
    max_members : int, default=50
        Past this many, or what `ax` has room for, members are picked evenly from the lowest value to the highest.
    $ax

    Returns
    -------
    $returned_axes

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
    labels = [_member_label(decision, unused) for decision in shown]
    values = np.array([decision["interaction_information"] for decision in shown])
    colors = [_COLORS[decision["shape"]] for decision in shown]

    ax = axes_or_new(ax, widest(labels) + 4.9, 0.27 * len(shown) + 1.6)
    legend = _shapes_legend(decisions)
    try:
        posterior = posterior_of_members(ensemble, members)
    except BnensError as refusal:
        _draw_estimates(ax, values, colors, reason=str(refusal))
    else:
        legend |= _draw_posterior(ax, posterior, colors)
    ax.axvline(0, color=INK, linewidth=0.8)
    beside_axis = {"xycoords": ("axes fraction", "data"), "xybox": (-17, 0), "boxcoords": "offset points"}
    for row, decision in enumerate(shown):
        if len(decision["features"]) >= 3 and unused.isdisjoint(decision["features"][:3]):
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


def _draw_posterior(ax: Axes, posterior: pd.DataFrame, colors: Sequence[str]) -> dict[str, Any]:
    """Draw each member's estimate, interval and range of chance, and give their entries in the legend."""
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
    return {
        f"{PROB:.0%} interval": Line2D([], [], color=MUTED, linewidth=1.6),
        "range of chance": Patch(color=QUIET),
        "clear sign": Line2D([], [], color=MUTED, linestyle="", marker="o", markersize=5),
        "not clear": Line2D([], [], color=MUTED, linestyle="", marker="o", markersize=5, markerfacecolor="white"),
    }


def _draw_estimates(ax: Axes, values: np.ndarray, colors: Sequence[str], reason: str) -> None:
    ax.hlines(range(len(values)), 0, values, colors, linewidth=2)
    ax.scatter(values, range(len(values)), s=28, color=colors, zorder=3)
    ax.set_xlim(_limits(values))
    note = textwrap.fill(f"No intervals. {reason}", 70)
    below_legend = {"xycoords": "axes fraction", "xytext": (0, -58), "textcoords": "offset points"}
    ax.annotate(note, (0.5, 0), ha="center", va="top", color=MUTED, fontsize=SMALL_SIZE, **below_legend)


def _shapes_legend(decisions: Sequence[Any]) -> dict[str, Any]:
    legend = {}
    for shape, color in _COLORS.items():
        count = sum(decision["shape"] == shape for decision in decisions)
        legend[counted(count, shape)] = Line2D([], [], color=color, linewidth=2, marker="o", markersize=5)
    return legend


def _evenly_picked(members: Sequence[int], max_members: int, ax: Axes | None) -> list[int]:
    """As many members as are allowed and fit the axes, at even steps from the first to the last."""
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


def _member_label(decision: Any, unused: Collection[str]) -> str:
    """Such as "fork of a, b, c  (+2)": the member's shape and triple, and how many more features it has."""
    triple = decision["features"][:3]
    label = ", ".join(shortened(name, 36) for name in triple if name not in unused)
    if unused_names := [shortened(name, 36) for name in triple if name in unused]:
        label = f"{label}  (not used: {', '.join(unused_names)})".strip()
    elif len(triple) == 3:
        label = f"{decision['shape']} of {label}"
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
