"""Which features say more together than apart, and which repeat each other."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import PathPatch
from matplotlib.path import Path

from bnens._basics.arguments import check_integer
from bnens._basics.types import ColumnLike, TableLike
from bnens.interop import interaction_graph
from bnens.plots._docstrings import shared
from bnens.plots._style import BLUE, INK, ORANGE, SMALL_SIZE, canvas, legend_below, styled, widest, wrapped

# An interaction below this share of the largest is not drawn.
_LEAST_SHARE = 0.03
# This many of the most informative features are drawn even if they interact with none.
_ALWAYS_SHOWN = 8
_LINE_STYLES: dict[str, dict[str, Any]] = {
    "synergy": {"color": BLUE, "linestyle": "-"},
    "redundancy": {"color": ORANGE, "linestyle": (0, (2.5, 1))},
}
_Pair = tuple[str, str]


@styled()
@shared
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
    matplotlib.axes.Axes
        The axes that were drawn on. Save the picture with `ax.figure.savefig`.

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
    labels = [wrapped(name, 30, 2) for name in names]

    n_right = (len(names) + 1) // 2
    left_margin = widest(labels[n_right:]) + 0.25
    right_margin = widest(labels[:n_right]) + 0.25
    radius = max(1.45, 0.16 * n_right)
    width = max(left_margin + right_margin + 2 * radius, 4.8)
    center = np.array([(width + left_margin - right_margin) / 2, radius + 0.1])
    points = center + radius * _circle_points(n_right, len(names) - n_right)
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
    legend_below(ax, _legend(pairs, largest, most_relevant), gap=2, columns=3 if scale * width > 6 else 2)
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
