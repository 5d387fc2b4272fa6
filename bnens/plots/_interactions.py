"""Which features say more together than apart, and which repeat each other."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import PathPatch
from matplotlib.path import Path

from bnens._arguments import check_integer
from bnens.interop import interaction_graph
from bnens.plots._style import BLUE, INK, ORANGE, SMALL_SIZE, canvas, legend_below, styled, widest, wrapped

# An interaction below this share of the largest is not drawn.
_FAINT = 0.03
_LINES: dict[bool, dict[str, Any]] = {
    True: {"color": BLUE, "linestyle": "-"},
    False: {"color": ORANGE, "linestyle": (0, (2.5, 1))},
}


@styled()
def plot_interactions(X: Any, y: Any, *, max_pairs: int = 24, ax: Axes | None = None, **options: Any) -> Axes:
    """Draw a table's strongest synergies and redundancies about the class. Options go to `interaction_graph`.

    A dot's area is what its feature says alone. A synergy that could be `chance` is not drawn.
    """
    return draw_interactions(interaction_graph(X, y, **options), check_integer("max_pairs", max_pairs, 1), ax)


def strongest_pairs(graph: Any, count: int) -> dict[tuple[str, str], float]:
    """Up to half are synergies, which are usually the weaker kind."""
    values = {}
    for first, second, data in graph.edges(data=True):
        value = data["interaction_information"]
        values[first, second] = 0.0 if 0 < value <= data["chance"] else value
    least = max(_FAINT * max(map(abs, values.values()), default=0.0), 1e-9)
    ranked = [pair for pair in sorted(values, key=lambda pair: -abs(values[pair])) if abs(values[pair]) > least]
    reserved = [pair for pair in ranked if values[pair] > 0][: count // 2]
    return {pair: values[pair] for pair in list(dict.fromkeys(reserved + ranked))[:count]}


@styled()
def draw_interactions(graph: Any, max_pairs: int, ax: Axes | None) -> Axes:
    pairs, alone = strongest_pairs(graph, max_pairs), dict(graph.nodes(data="information"))
    chosen = {name for pair in pairs for name in pair} | set(sorted(alone, key=lambda name: -alone[name])[:8])
    names = [name for name in graph if name in chosen]
    labels, half = [wrapped(name, 30, 2) for name in names], (len(names) + 1) // 2
    sides, radius = (widest(labels[half:]) + 0.25, widest(labels[:half]) + 0.25), max(1.45, 0.16 * half)
    width = max(sum(sides) + 2 * radius, 4.8)
    center = np.array([(width + sides[0] - sides[1]) / 2, radius + 0.1])
    ax, scale = canvas(ax, width, 2 * radius + 0.2, 0.85)
    # Even steps in height, and not in angle, keep the labels apart at the top and the bottom.
    heights = (
        np.r_[(np.arange(half) + 0.5) / half, 1 - (np.arange(len(names) - half) + 0.5) / max(1, len(names) - half)] * 2
        - 1
    )
    signs = np.where(np.arange(len(names)) < half, 1, -1)
    points = dict(
        zip(names, center + radius * np.column_stack([signs * np.sqrt(1 - heights**2), heights]), strict=True)
    )
    largest = max(map(abs, pairs.values()), default=1.0)
    for (first, second), value in sorted(pairs.items(), key=lambda item: item[1]):
        bend = center + 0.35 * ((points[first] + points[second]) / 2 - center)
        path = Path([points[first], bend, points[second]], [Path.MOVETO, Path.CURVE3, Path.CURVE3])
        weight = (0.6 + 3.4 * abs(value) / largest) * scale
        ax.add_patch(PathPatch(path, fill=False, linewidth=weight, alpha=0.85, **_LINES[value > 0]))
    most = max(alone.values())
    areas = [(12 + 130 * max(alone[name], 0) / (most or 1)) * scale**2 for name in names]
    ax.scatter(*np.transpose(list(points.values())), s=areas, color=INK, edgecolor="white", zorder=3)
    for (x, y), label, sign in zip(points.values(), labels, signs, strict=True):
        ax.text(x + 0.14 * sign, y, label, ha="left" if sign > 0 else "right", va="center", size=SMALL_SIZE * scale)
    ax.set_title("Interactions" if pairs else "No interaction stands out")
    keys = {f"says {most:#.2g} bits alone": Line2D([], [], color=INK, marker="o", markersize=10, linewidth=0)}
    for positive, word in ((True, "synergy"), (False, "redundancy")):
        if own := [abs(value) for value in pairs.values() if (value > 0) == positive]:
            line = Line2D([], [], linewidth=0.6 + 3.4 * max(own) / largest, **_LINES[positive])
            keys[f"{word} of {max(own):.2g} bits"] = line
    legend_below(ax, keys, gap=2, columns=3 if scale * width > 6 else 2)
    return ax
