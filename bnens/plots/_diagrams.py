"""Drawing networks as boxes and arcs, with the class on top. Lengths are in inches, and y grows downward."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import networkx as nx
import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import FancyBboxPatch, Patch, PathPatch, Polygon
from matplotlib.path import Path

from bnens.plots._layers import Layout, Place, Size, lay_out
from bnens.plots._style import BLUES, INK, MUTED, QUIET, SMALL_SIZE, canvas, legend_below, text_width, widest, wrapped

_LINE_HEIGHT = 0.135
_PADDING = 0.08
# Letters are fitted to whole pixels, so at a low resolution a name is drawn wider than it measures.
_TEXT_STRETCH = 1.15
_GAP_BELOW_CLASS = 0.55
_DIAGRAM_GAP = 0.45
_LEAST_WIDTH = 4.6
_MOST_ROW_WIDTH = 12.0
_TITLE_AND_EDGES = 0.52
_LEGEND_ROW_HEIGHT = 0.18
# What a column of the legend needs beside its text.
_LEGEND_KEY_WIDTH = 0.55
# Past this many features, labels are narrower and the arcs from the class thinner.
_MANY_FEATURES = 12
_ARC_COLOR = "#33424F"
_UNMEASURED_LINE_WIDTH = 1.4
_DARKEST_SHADE = 0.36
_UNUSED_BOX: dict[str, Any] = {"facecolor": "white", "linestyle": (0, (4, 3))}

# What the gap between two layers needs more, to hold labels.
_LABEL_ROOM = 0.16
_LABEL_BOX: dict[str, Any] = {"facecolor": "#FFF6DC", "edgecolor": "#C9B87F", "linewidth": 0.4}
_LABEL_SIZE = np.array([0.36, 0.15])
_ALONG_A_SEGMENT = np.linspace(0, 1, 21)


@dataclass(frozen=True)
class _Diagram:
    """A graph of features, with the label, size and place of each feature and of the class."""

    graph: nx.DiGraph
    target: str
    labels: dict[Hashable, str]
    sizes: dict[Hashable, Size]
    layout: Layout


def draw_diagrams(
    graphs: Sequence[nx.DiGraph], target: str, title: str, ax: Axes | None, *, resize_figure: bool = False
) -> Axes:
    """Draw acyclic graphs of features side by side, or one below another if they are too wide.

    A node has `used`, `relevance` and `has_class_arc`, and an arc has `information` and `directed`. In a graph
    that has a `frequency_meaning`, each arc is labeled with its `frequency`. In one that `is_unmeasured`, the
    relevance and the information are unknown, and all arcs are alike. `resize_figure` is as for `canvas`.
    """
    diagrams = [_lay_out_diagram(graph, target, is_alone=len(graphs) == 1) for graph in graphs]
    diagrams, width, height = _arrange(diagrams)
    strengths = [bits for graph in graphs for *_, bits in graph.edges(data="information")]
    strongest = max(strengths, default=0.0)
    most_relevant = max((bits for graph in graphs for _, bits in graph.nodes(data="relevance")), default=0.0)
    legend = _legend(graphs, most_relevant, strongest)
    legend_rows = math.ceil(len(legend) / _legend_columns(list(legend), width))
    margin = _TITLE_AND_EDGES + legend_rows * _LEGEND_ROW_HEIGHT
    ax, scale = canvas(ax, width, height, margin, resize_figure=resize_figure)
    for diagram in diagrams:
        for name, has_class_arc in diagram.graph.nodes(data="has_class_arc"):
            if has_class_arc:
                _draw_class_arc(ax, diagram, name, scale)
        paths = {}
        for parent, child, bits in diagram.graph.edges(data="information"):
            line_width = 0.6 + 3.0 * bits / (strongest or 1)
            if "is_unmeasured" in diagram.graph.graph:
                line_width = _UNMEASURED_LINE_WIDTH
            paths[parent, child] = _draw_arc(ax, diagram, parent, child, line_width, scale)
        if "frequency_meaning" in diagram.graph.graph:
            boxes = [(diagram.layout.places[name], size) for name, size in diagram.sizes.items()]
            labeled = [(path, diagram.graph.edges[arc]["frequency"]) for arc, path in paths.items()]
            _draw_arc_labels(ax, labeled, boxes, scale)
        for name in diagram.labels:
            _draw_node(ax, diagram, name, most_relevant, scale)
    ax.set_title(title)
    legend_below(ax, legend, gap=2, columns=_legend_columns(list(legend), scale * width))
    return ax


def _legend_columns(labels: list[str], width: float) -> int:
    """Three if they fit, and otherwise two. A legend wider than the picture would squeeze the boxes, not their text."""
    columns = np.array_split(labels, 3)
    needed = sum(widest(column.tolist()) + _LEGEND_KEY_WIDTH for column in columns)
    return 3 if needed <= width else 2


def _lay_out_diagram(graph: nx.DiGraph, target: str, *, is_alone: bool) -> _Diagram:
    graph = _with_sorted_arcs(graph)
    characters = 18 if len(graph) > _MANY_FEATURES or not is_alone else 24
    labels = {name: wrapped(name, characters) for name in (target, *graph)}
    sizes = {name: _box_size(label) for name, label in labels.items()}
    # The class's label is bold, and so wider.
    sizes[target] = Size(1.2 * text_width(labels[target]) + 3 * _PADDING, sizes[target].height + _PADDING)
    extra_width = 0.0
    if len(graph) <= 6:
        extra_width = 0.6 if is_alone else 0.3
    extra_height = _LABEL_ROOM if "frequency_meaning" in graph.graph and graph.edges else 0.0
    spaced = {name: Size(size.width + extra_width, size.height + extra_height) for name, size in sizes.items()}
    features = lay_out(graph, spaced) if len(graph) else Layout({}, {}, 0, 0)
    return _Diagram(graph, target, labels, sizes, _with_class(features, target, sizes[target]))


def _box_size(label: str) -> Size:
    n_lines = label.count("\n") + 1
    return Size(_TEXT_STRETCH * text_width(label) + 2 * _PADDING, n_lines * _LINE_HEIGHT + 1.5 * _PADDING)


def _with_sorted_arcs(graph: nx.DiGraph) -> nx.DiGraph:
    """The same graph, with its arcs in the order of its nodes, so that the picture never varies."""
    position = {name: i for i, name in enumerate(graph)}
    ordered = nx.create_empty_copy(graph)
    ordered.add_edges_from(sorted(graph.edges(data=True), key=lambda arc: (position[arc[0]], position[arc[1]])))
    return ordered


def _with_class(features: Layout, target: str, size: Size) -> Layout:
    """The layout of the features, moved down to make room for the class above them."""
    width = max(features.width, size.width) + 0.1
    top = size.height + _GAP_BELOW_CLASS
    layout = features.shifted((width - features.width) / 2, top)
    class_place = Place(width / 2, size.height / 2 + 0.03, size.height / 2, direction=1)
    turns_upward = any(place.direction < 0 for place in features.places.values())
    bottom_margin = 0.45 if turns_upward else 0.08
    return Layout({**layout.places, target: class_place}, layout.routes, width, top + features.height + bottom_margin)


def _arrange(diagrams: list[_Diagram]) -> tuple[list[_Diagram], float, float]:
    """The diagrams, each moved to its part of the picture, and the picture's width and height."""
    widths = np.array([diagram.layout.width for diagram in diagrams])
    heights = np.array([diagram.layout.height for diagram in diagrams])
    row_width = widths.sum() + _DIAGRAM_GAP * (len(diagrams) - 1)
    if row_width <= _MOST_ROW_WIDTH:
        width = max(row_width, _LEAST_WIDTH)
        lefts = (width - row_width) / 2 + _starts(widths)
        tops = np.zeros(len(diagrams))
    else:
        width = max(widths.max(), _LEAST_WIDTH)
        lefts = (width - widths) / 2
        tops = _starts(heights)
    moved = [
        replace(diagram, layout=diagram.layout.shifted(left, top))
        for diagram, left, top in zip(diagrams, lefts, tops, strict=True)
    ]
    return moved, float(width), float((tops + heights).max())


def _starts(lengths: np.ndarray) -> np.ndarray:
    """Where each length starts, if they are laid end to end with gaps between."""
    spaced = lengths + _DIAGRAM_GAP
    return np.cumsum(spaced) - spaced


def _legend(graphs: Sequence[nx.DiGraph], most_relevant: float, strongest: float) -> dict[str, Any]:
    nodes = [node for graph in graphs for _, node in graph.nodes(data=True)]
    arcs = [arc for graph in graphs for *_, arc in graph.edges(data=True)]
    legend: dict[str, Any] = {}
    has_class_arcs = any(node["has_class_arc"] for node in nodes)
    if has_class_arcs:
        legend["from the class"] = Line2D([], [], color=QUIET, linewidth=1)
    if "is_unmeasured" in graphs[0].graph:
        if arcs:
            legend["between features"] = Line2D([], [], color=_ARC_COLOR, linewidth=_UNMEASURED_LINE_WIDTH)
        return legend
    if has_class_arcs:
        darkest_box = Patch(facecolor=BLUES(_DARKEST_SHADE), edgecolor=MUTED, linewidth=0.6)
        legend[f"says {most_relevant:#.2g} bits about the class"] = darkest_box
    if arcs:
        legend[f"{strongest:.2g} bits given the class"] = Line2D([], [], color=_ARC_COLOR, linewidth=3.6)
    if arcs and "frequency_meaning" in graphs[0].graph:
        legend[f"%: {graphs[0].graph['frequency_meaning']}"] = Patch(**_LABEL_BOX)
    if not all(arc["directed"] for arc in arcs):
        legend["no arrow: either direction"] = Line2D([], [], color=_ARC_COLOR, linewidth=1)
    if not all(node["used"] for node in nodes):
        legend["not used: one bin or level"] = Patch(edgecolor=MUTED, linewidth=0.6, **_UNUSED_BOX)
    return legend


def _draw_node(ax: Axes, diagram: _Diagram, name: Hashable, most_relevant: float, scale: float) -> None:
    box: dict[str, Any]
    font: dict[str, Any]
    if name == diagram.target:
        box = {"facecolor": INK}
        font = {"color": "white", "weight": "bold"}
    elif diagram.graph.nodes[name]["used"]:
        share = max(diagram.graph.nodes[name]["relevance"], 0) / (most_relevant or 1)
        box = {"facecolor": BLUES(_DARKEST_SHADE * share)}
        font = {}
    else:
        box = _UNUSED_BOX
        font = {"color": MUTED}
    place = diagram.layout.places[name]
    size = diagram.sizes[name]
    corner = (place.x - size.width / 2, place.y - size.height / 2)
    outline = {"boxstyle": "round,pad=0,rounding_size=0.06", "edgecolor": MUTED, "linewidth": 0.6 * scale}
    ax.add_patch(FancyBboxPatch(corner, size.width, size.height, zorder=3, **outline, **box))
    ax.text(place.x, place.y, diagram.labels[name], ha="center", va="center", size=SMALL_SIZE * scale, zorder=4, **font)


def _draw_class_arc(ax: Axes, diagram: _Diagram, name: Hashable, scale: float) -> None:
    start = diagram.layout.places[diagram.target]
    x, y = _class_arc_end(diagram, name)
    top = start.y + start.half_height
    points = [
        (start.x, top),
        (start.x, top + _GAP_BELOW_CLASS / 2),
        (x, top + _GAP_BELOW_CLASS / 8),
        (x, top + _GAP_BELOW_CLASS * 0.8),
        (x, y - 0.03),
    ]
    path = Path(points, [Path.MOVETO, Path.CURVE4, Path.CURVE4, Path.CURVE4, Path.LINETO])
    line_width = 0.6 if len(diagram.graph) >= _MANY_FEATURES else 1.1
    ax.add_patch(PathPatch(path, fill=False, edgecolor=QUIET, linewidth=line_width * scale, zorder=1))
    ax.add_patch(Polygon([(x, y), (x - 0.025, y - 0.06), (x + 0.025, y - 0.06)], color=QUIET, linewidth=0, zorder=1))


def _class_arc_end(diagram: _Diagram, name: Hashable) -> tuple[float, float]:
    """A point on top of a feature's box: clear of the boxes above if it can be, and away from where other arcs end."""
    start = diagram.layout.places[diagram.target]
    end = diagram.layout.places[name]
    size = diagram.sizes[name]
    y = end.y - size.height / 2
    candidates = end.x + size.width * np.linspace(-0.44, 0.44, 45)
    boxes_crossed = np.zeros(len(candidates))
    for other in diagram.graph:
        place = diagram.layout.places[other]
        if place.y < y:
            boxes_crossed += np.abs(candidates - place.x) < diagram.sizes[other].width / 2 + 0.04
    is_near_middle = np.abs(candidates - end.x) < 0.25 * size.width
    cost = 100 * boxes_crossed + 10 * is_near_middle + np.abs(candidates - start.x)
    return candidates[cost.argmin()], y


def _draw_arc(ax: Axes, diagram: _Diagram, parent: Hashable, child: Hashable, line_width: float, scale: float) -> Path:
    """Draw an arc between features, and give its path, along which a label can be placed."""
    is_directed = diagram.graph.edges[parent, child]["directed"]
    head_length = 0.065 + 0.012 * line_width if is_directed else 0.0
    end = replace(
        diagram.layout.places[child],
        x=_arrival_x(diagram, parent, child),
        half_height=diagram.sizes[child].height / 2 + head_length,
    )
    path = _curve_through([diagram.layout.places[parent], *diagram.layout.routes[parent, child], end])
    line = {"edgecolor": _ARC_COLOR, "linewidth": line_width * scale, "capstyle": "projecting"}
    ax.add_patch(PathPatch(path, fill=False, zorder=2, **line))
    if is_directed:
        x, y = path.vertices[-1]
        half_width = 0.03 + 0.009 * line_width
        corners = [(x, y + end.direction * head_length), (x - half_width, y), (x + half_width, y)]
        ax.add_patch(Polygon(corners, color=_ARC_COLOR, linewidth=0, zorder=2))
    return path


def _arrival_x(diagram: _Diagram, parent: Hashable, child: Hashable) -> float:
    """Where an arc meets its child's box. The arcs into one box arrive side by side, without crossing."""

    def approach_x(other: Hashable) -> float:
        places = [diagram.layout.places[other], *diagram.layout.routes[other, child]]
        return places[-1].x

    parents = sorted(diagram.graph.predecessors(child), key=approach_x)
    step = min(0.2, 0.7 * diagram.sizes[child].width / len(parents))
    steps_from_middle = parents.index(parent) - (len(parents) - 1) / 2
    return diagram.layout.places[child].x + step * steps_from_middle


def _curve_through(places: Sequence[Place]) -> Path:
    """A path that is straight within each layer, and a cubic curve between layers."""
    points = [(places[0].x, places[0].y)]
    codes = [Path.MOVETO]
    for here, there in pairwise(places):
        exit_y = here.y + here.direction * here.half_height
        entry_y = there.y - there.direction * there.half_height
        if here.direction == there.direction:
            handle = 0.55 * abs(entry_y - exit_y)
        else:
            handle = min(0.5, 0.12 + 0.12 * abs(there.x - here.x))
        points += [
            (here.x, exit_y),
            (here.x, exit_y + here.direction * handle),
            (there.x, entry_y - there.direction * handle),
            (there.x, entry_y),
        ]
        codes += [Path.LINETO, Path.CURVE4, Path.CURVE4, Path.CURVE4]
    return Path(points, codes)


def _draw_arc_labels(
    ax: Axes, arcs: Sequence[tuple[Path, float]], boxes: Sequence[tuple[Place, Size]], scale: float
) -> None:
    """Label each path with its share, clear of the boxes and the other labels, and if possible of the other paths."""
    points = [_points_along(path) for path, _ in arcs]
    centers = [np.array([place.x, place.y]) for place, _ in boxes]
    sizes = [np.array(size) for _, size in boxes]
    for position, (_, share) in enumerate(arcs):
        candidates = points[position]
        overlaps = np.maximum((np.array(sizes) + _LABEL_SIZE) / 2 - np.abs(candidates[:, None] - centers), 0)
        covered = overlaps.prod(axis=2).sum(axis=1) / _LABEL_SIZE.prod()
        n_crossed = np.zeros(len(candidates))
        for other in points[:position] + points[position + 1 :]:
            n_crossed += (np.abs(candidates[:, None] - other) < _LABEL_SIZE / 2).all(axis=2).any(axis=1)
        # Arcs fan out from a parent, so they are furthest apart shortly before the child.
        from_ideal = np.abs(np.linalg.norm(candidates - candidates[-1], axis=1) - 0.2)
        # Covering a box is far worse than crossing an arc, which is worse than any distance.
        x, y = candidates[(100 * covered + n_crossed + from_ideal).argmin()]
        centers.append(np.array([x, y]))
        sizes.append(_LABEL_SIZE)
        box = {"boxstyle": "round,pad=0.15", **_LABEL_BOX}
        ax.text(x, y, _percentage(share), ha="center", va="center", size=0.85 * SMALL_SIZE * scale, bbox=box, zorder=5)


def _points_along(path: Path) -> np.ndarray:
    return np.concatenate([segment(_ALONG_A_SEGMENT) for segment, _ in path.iter_bezier()])


def _percentage(share: float) -> str:
    """An arc that is drawn is not impossible, however rare."""
    return "<1%" if share < 0.005 else f"{share:.0%}"
