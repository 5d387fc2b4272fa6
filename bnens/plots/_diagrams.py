"""Drawing graphs as boxes and arcs. Lengths are in inches, and y grows downward."""

import math
from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any, NamedTuple

import networkx as nx
import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import FancyBboxPatch, Patch, PathPatch, Polygon
from matplotlib.path import Path

from bnens.plots._layers import Layout, Place, Size, lay_out
from bnens.plots._style import (
    BLUE,
    BLUES,
    INK,
    MUTED,
    NARROW_WIDTH,
    ORANGE,
    PURPLE,
    QUIET,
    SMALL_SIZE,
    canvas,
    is_narrow,
    legend_below,
    text_width,
    widest,
    wrapped,
)

_LINE_HEIGHT = 0.135
_PADDING = 0.08
# Letters are fitted to whole pixels, so at a low resolution a name is drawn wider than it measures.
_TEXT_STRETCH = 1.15
_EDGE = 0.05
# The room for arcs that turn from one band of layers into the next.
_TURN = 0.45
_DIAGRAM_GAP = 0.45
_LEAST_WIDTH = 4.6
_MOST_ROW_WIDTH = 12.0
_TITLE_AND_EDGES = 0.52
_LEGEND_ROW_HEIGHT = 0.18
# What a column of the legend needs beside its text.
_LEGEND_KEY_WIDTH = 0.55
# Past this many features, labels are narrower.
_MANY_FEATURES = 12
_ARC_COLOR = "#33424F"
_THINNEST, _THICKEST = 0.6, 3.6
# Each kind of arc differs from the others in its dashes or its width, and not only in its color.
_ARC_STYLES: dict[str, dict[str, Any]] = {
    "plain": {"color": _ARC_COLOR, "linewidth": 1.2},
    "class": {"color": QUIET, "linewidth": 1.0},
    "same": {"color": "#8A96A1", "linewidth": 0.9},
    "missing": {"color": BLUE, "linewidth": 1.7, "linestyle": (0, (3.5, 1.8))},
    "extra": {"color": ORANGE, "linewidth": 2.4},
    "reversed": {"color": PURPLE, "linewidth": 2.4, "linestyle": (0, (1, 0.8))},
    "unsettled": {"color": INK, "linewidth": 1.0, "linestyle": (0, (6, 1.5, 1, 1.5))},
}
_DARKEST_SHADE = 0.36
_UNUSED_BOX: dict[str, Any] = {"facecolor": "white", "linestyle": (0, (4, 3))}

# What the gap between two layers needs more, to hold labels.
_LABEL_ROOM = 0.16
_LABEL_BOX: dict[str, Any] = {"facecolor": "#FFF6DC", "edgecolor": "#C9B87F", "linewidth": 0.4}
_FAINT_LABEL_BOX = {"facecolor": "white", "edgecolor": QUIET}
_LABEL_SIZE = np.array([0.36, 0.15])
_ALONG_A_SEGMENT = np.linspace(0, 1, 21)


Arc = tuple[Hashable, Hashable]


@dataclass(frozen=True)
class Key:
    """What the legend says.

    Attributes
    ----------
    kinds : the label of each kind of arc that is to be listed
    shade, width : of the darkest box and the thickest arc, with a field such as {:.2g} for its figure
    share : what the percentages on the arcs are
    """

    kinds: dict[str, str] = field(default_factory=dict)
    shade: str = ""
    width: str = ""
    share: str = ""


@dataclass(frozen=True)
class _Diagram:
    """A graph, with the label, size and place of each node."""

    graph: nx.DiGraph
    labels: dict[Hashable, str]
    sizes: dict[Hashable, Size]
    layout: Layout


def draw_diagrams(
    graphs: Sequence[nx.DiGraph], title: str, key: Key, ax: Axes | None, *, resize_figure: bool = False
) -> Axes:
    """Draw graphs side by side, or one below another if they are too wide. A pair of nodes has at most one arc.

    Every attribute is optional. A graph's `target` is its class. A node has `used`, and `relevance` for its shade. An
    arc has `directed`, a `kind` of `_ARC_STYLES`, `strength` for its width and `frequency` for its label.
    `resize_figure` is as for `canvas`.
    """
    strongest = max([0.0, *(value for graph in graphs for *_, value in graph.edges(data="strength", default=0))])
    most_relevant = max([0.0, *(value for graph in graphs for _, value in graph.nodes(data="relevance", default=0))])
    legend = _legend(graphs, key, most_relevant, strongest)
    diagrams = [_lay_out_diagram(graph, is_alone=len(graphs) == 1) for graph in graphs]
    least_width = NARROW_WIDTH if is_narrow() else max(_LEAST_WIDTH, _legend_width(list(legend), 2))
    diagrams, width, height = _arrange(diagrams, least_width)
    legend_rows = math.ceil(len(legend) / _legend_columns(list(legend), width))
    margin = _TITLE_AND_EDGES + legend_rows * _LEGEND_ROW_HEIGHT
    ax, scale = canvas(ax, width, height, margin, resize_figure=resize_figure)
    for diagram in diagrams:
        paths = []
        for arc, course in _courses(diagram).items():
            attributes = diagram.graph.edges[arc]
            paths.append((_draw_arc(ax, course, attributes, strongest, scale), attributes))
        boxes = [(diagram.layout.places[name], size) for name, size in diagram.sizes.items()]
        _draw_arc_labels(ax, paths, boxes, scale)
        for name in diagram.labels:
            _draw_node(ax, diagram, name, most_relevant, scale)
    ax.set_title(wrapped(title, 36) if is_narrow() else title)
    if legend:
        legend_below(ax, legend, gap=2, columns=_legend_columns(list(legend), scale * width))
    return ax


def _legend_columns(labels: list[str], width: float) -> int:
    return 1 if is_narrow() else 3 if _legend_width(labels, 3) <= width else 2


def _legend_width(labels: list[str], n_columns: int) -> float:
    """The width of a picture that has room for it. A tight fit would squeeze the boxes, and not their text."""
    return 1.15 * sum(widest(column.tolist()) + _LEGEND_KEY_WIDTH for column in np.array_split(labels, n_columns))


def _lay_out_diagram(graph: nx.DiGraph, *, is_alone: bool) -> _Diagram:
    target = graph.graph.get("target")
    n_features = len(graph) - (target in graph)
    characters = 18 if n_features > _MANY_FEATURES or not is_alone else 24
    labels = {name: wrapped(name, 14 if is_narrow() else characters) for name in graph}
    sizes = {name: _box_size(label) for name, label in labels.items()}
    if target in graph:  # its label is bold, and so wider
        sizes[target] = Size(1.2 * text_width(labels[target]) + 3 * _PADDING, sizes[target].height + _PADDING)
    downward = _pointing_down(graph)
    hub = target if any(kind == "class" for *_, kind in graph.edges(data="kind")) else None
    for name in graph:  # a box is wide enough for its arrowheads to stand side by side
        n_ends = 0 if name == hub else max(downward.in_degree(name), downward.out_degree(name))
        sizes[name] = Size(max(sizes[name].width, 0.11 * n_ends), sizes[name].height)
    extra_width = 0.0
    if n_features <= 6 and not is_narrow():
        extra_width = 0.6 if is_alone else 0.3
    extra_height = _LABEL_ROOM if nx.get_edge_attributes(graph, "frequency") else 0.0
    spaced = {name: Size(size.width + extra_width, size.height + extra_height) for name, size in sizes.items()}
    layout = lay_out(downward, spaced, hub, 0.85 * NARROW_WIDTH if is_narrow() else None)
    margin = _TURN if any(place.direction < 0 for place in layout.places.values()) else _EDGE
    layout = replace(layout.shifted(_EDGE, margin), width=layout.width + 2 * _EDGE, height=layout.height + 2 * margin)
    return _Diagram(graph, labels, sizes, layout)


def _box_size(label: str) -> Size:
    n_lines = label.count("\n") + 1
    return Size(_TEXT_STRETCH * text_width(label) + 2 * _PADDING, n_lines * _LINE_HEIGHT + 1.5 * _PADDING)


def _pointing_down(graph: nx.DiGraph) -> nx.DiGraph:
    """The graph to lay out, in which an arc that would close a cycle is turned around.

    Its arcs are in the order of its nodes, so that the picture never varies.
    """
    position = {name: i for i, name in enumerate(graph)}

    def firmest_first(arc: Arc) -> tuple[bool, int, int]:
        attributes = graph.edges[arc]
        is_loose = attributes.get("kind") == "missing" or not attributes.get("directed", True)
        return is_loose, position[arc[0]], position[arc[1]]

    result = nx.empty_graph(graph, nx.DiGraph)
    for parent, child in sorted(graph.edges, key=firmest_first):
        result.add_edge(*((child, parent) if nx.has_path(result, child, parent) else (parent, child)))
    return result


def _arrange(diagrams: list[_Diagram], least_width: float) -> tuple[list[_Diagram], float, float]:
    """The diagrams, each moved to its part of the picture, and the picture's width and height."""
    widths = np.array([diagram.layout.width for diagram in diagrams])
    heights = np.array([diagram.layout.height for diagram in diagrams])
    row_width = widths.sum() + _DIAGRAM_GAP * (len(diagrams) - 1)
    if row_width <= (NARROW_WIDTH if is_narrow() else _MOST_ROW_WIDTH):
        width = max(row_width, least_width)
        lefts = (width - row_width) / 2 + _starts(widths)
        tops = np.zeros(len(diagrams))
    else:
        width = max(widths.max(), least_width)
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


def _legend(graphs: Sequence[nx.DiGraph], key: Key, most_relevant: float, strongest: float) -> dict[str, Any]:
    arcs = [arc for graph in graphs for *_, arc in graph.edges(data=True)]
    legend: dict[str, Any] = {label: Line2D([], [], **_ARC_STYLES[kind]) for kind, label in key.kinds.items()}
    if key.shade and most_relevant:
        legend[key.shade.format(most_relevant)] = Patch(facecolor=BLUES(_DARKEST_SHADE), edgecolor=MUTED, linewidth=0.6)
    if key.width and strongest:
        legend[key.width.format(strongest)] = Line2D([], [], color=_ARC_COLOR, linewidth=_THICKEST)
    if any("frequency" in arc for arc in arcs):
        legend[f"%: {key.share}"] = Patch(**_LABEL_BOX)
    if not all(arc.get("directed", True) for arc in arcs):
        legend["no arrow: either direction"] = Line2D([], [], color=_ARC_COLOR, linewidth=1)
    if not all(is_used for graph in graphs for _, is_used in graph.nodes(data="used", default=True)):
        legend["not used: one bin or level"] = Patch(edgecolor=MUTED, linewidth=0.6, **_UNUSED_BOX)
    return legend


def _draw_node(ax: Axes, diagram: _Diagram, name: Hashable, most_relevant: float, scale: float) -> None:
    box: dict[str, Any]
    font: dict[str, Any]
    node = diagram.graph.nodes[name]
    if name == diagram.graph.graph.get("target"):
        box = {"facecolor": INK}
        font = {"color": "white", "weight": "bold"}
    elif node.get("used", True):
        box = {"facecolor": BLUES(_DARKEST_SHADE * max(node.get("relevance", 0.0), 0.0) / (most_relevant or 1))}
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


class _Course(NamedTuple):
    """The places that an arc passes, from its parent to its child, and the heights of those two boxes."""

    places: list[Place]
    parent_height: float
    child_height: float


def _courses(diagram: _Diagram) -> dict[Arc, _Course]:
    """Each arc's course. The arcs at one side of a box meet it side by side, without crossing."""
    graph, layout = diagram.graph, diagram.layout
    routes = {arc: [layout.places[arc[0]], *route, layout.places[arc[1]]] for arc, route in layout.routes.items()}
    sides = defaultdict(list)
    for arc, route in routes.items():
        sides[arc[1], -1].append(route)
        if not graph.has_edge(*arc) or graph.edges[arc].get("kind") != "class":  # those leave the class as one
            sides[arc[0], 0].append(route)
    for (name, end), own in sides.items():
        beside = 1 if end == 0 else -2
        # Arcs that turn into another band are nested, so their order is the other way round.
        own.sort(key=lambda route: route[beside].x * route[beside].direction * route[end].direction)
        step = min(0.2, 0.8 * diagram.sizes[name].width / len(own))
        for position, route in enumerate(own):
            route[end] = replace(route[end], x=route[end].x + step * (position - (len(own) - 1) / 2))
    courses = {}
    for (parent, child), route in routes.items():
        if not graph.has_edge(parent, child):  # it was laid out the other way round
            parent, child = child, parent
            route = [replace(place, direction=-place.direction) for place in reversed(route)]
        courses[parent, child] = _Course(route, diagram.sizes[parent].height, diagram.sizes[child].height)
    return courses


def _draw_arc(ax: Axes, course: _Course, attributes: dict[str, Any], strongest: float, scale: float) -> Path:
    """Draw an arc, and give its path, along which a label can be placed."""
    kind = attributes.get("kind", "plain")
    style = dict(_ARC_STYLES[kind])
    color, line_width = style.pop("color"), style.pop("linewidth")
    if "strength" in attributes:
        line_width = _THINNEST + (_THICKEST - _THINNEST) * max(attributes["strength"], 0) / (strongest or 1)
    head_length = 0.065 + 0.012 * line_width if attributes.get("directed", True) else 0.0
    first, *middle, last = course.places
    tip = last.y - last.direction * course.child_height / 2
    base = tip - last.direction * head_length
    # The arc stays straight beside the boxes of a layer, of which some may be taller than its own.
    last = replace(last, half_height=max(last.half_height, course.child_height / 2 + head_length))
    path = _curve_through([first, *middle, last], first.y + first.direction * course.parent_height / 2, base)
    zorder = 1 if kind in ("class", "same") else 2
    ax.add_patch(PathPatch(path, fill=False, zorder=zorder, edgecolor=color, linewidth=line_width * scale, **style))
    if head_length:
        half_width = 0.026 + 0.009 * line_width
        base -= last.direction * 0.005  # so that no seam shows
        corners = [(last.x, tip), (last.x - half_width, base), (last.x + half_width, base)]
        ax.add_patch(Polygon(corners, color=color, linewidth=0, zorder=zorder))
    return path


def _curve_through(places: Sequence[Place], first_y: float, last_y: float) -> Path:
    """A path that is straight within each layer, and a cubic curve between layers."""
    points = [(places[0].x, first_y)]
    codes = [Path.MOVETO]
    for here, there in pairwise(places):
        exit_y = here.y + here.direction * here.half_height
        entry_y = there.y - there.direction * there.half_height
        if here.direction == there.direction:
            handle = 0.45 * abs(entry_y - exit_y)
        else:
            handle = min(0.5, 0.12 + 0.12 * abs(there.x - here.x))
        points += [
            (here.x, exit_y),
            (here.x, exit_y + here.direction * handle),
            (there.x, entry_y - there.direction * handle),
            (there.x, entry_y),
        ]
        codes += [Path.LINETO, Path.CURVE4, Path.CURVE4, Path.CURVE4]
    return Path([*points, (places[-1].x, last_y)], [*codes, Path.LINETO])


def _draw_arc_labels(
    ax: Axes, arcs: Sequence[tuple[Path, dict[str, Any]]], boxes: Sequence[tuple[Place, Size]], scale: float
) -> None:
    """Label each path that has a share, clear of the boxes and the other labels, and if possible of the other paths."""
    if not any("frequency" in attributes for _, attributes in arcs):
        return
    points = [_points_along(path) for path, _ in arcs]
    centers = [np.array([place.x, place.y]) for place, _ in boxes]
    sizes = [np.array(size) for _, size in boxes]
    for position, (_, attributes) in enumerate(arcs):
        if "frequency" not in attributes:
            continue
        candidates = points[position][-4 * len(_ALONG_A_SEGMENT) :]  # near the child, where no two arcs run as one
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
        is_faint = attributes.get("kind") == "class"
        box = {"boxstyle": "round,pad=0.15", **_LABEL_BOX, **(_FAINT_LABEL_BOX if is_faint else {})}
        font = {"size": (0.95 if is_narrow() else 0.85) * SMALL_SIZE * scale, "color": MUTED if is_faint else INK}
        ax.text(x, y, _percentage(attributes["frequency"]), ha="center", va="center", bbox=box, zorder=5, **font)


def _points_along(path: Path) -> np.ndarray:
    return np.concatenate([segment(_ALONG_A_SEGMENT) for segment, _ in path.iter_bezier()])


def _percentage(share: float) -> str:
    """An arc that is drawn is not impossible, however rare."""
    return "<1%" if share < 0.005 else f"{share:.0%}"
