"""A network, or the arcs on which an ensemble agrees, drawn in layers."""

from collections.abc import Hashable, Mapping
from dataclasses import replace
from itertools import pairwise
from typing import Any

import networkx as nx
import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import FancyBboxPatch, Patch, PathPatch, Polygon
from matplotlib.path import Path

from bnens._basics.arguments import check_integer
from bnens._estimators.access import networks_of
from bnens.interop import to_networkx
from bnens.plots._layers import Layout, Place, lay_out
from bnens.plots._style import BLUES, INK, MUTED, QUIET, SMALL_SIZE, drawing, inches, legend_below, styled, wrapped

_LINE, _PADDING, _TOP, _LEAST_WIDTH = 0.135, 0.08, 0.55, 4.6
_CONSENSUS_PARENTS = 2
_ARC = "#33424F"
Size = tuple[float, float]


@styled()
def plot_structure(model_or_network: Any, *, max_features: int = 60, ax: Axes | None = None) -> Axes:
    """Draw a network. Arcs from the class are faint; an arc between features is as thick as it is strong.

    A model of several networks gives their consensus: the arcs with the most share times strength, at most two into
    a feature and about one for each. Past `max_features`, those that say least about the class are left out.
    """
    full, n_networks = to_networkx(model_or_network), len(networks_of(model_or_network))
    target = full.graph["target"]
    relevance = {name: full.get_edge_data(target, name, {}).get("information", 0.0) for name in full if name != target}
    shown = set(sorted(relevance, key=lambda name: -relevance[name])[: check_integer("max_features", max_features, 1)])
    graph = nx.DiGraph()
    graph.add_nodes_from(name for name in relevance if name in shown)
    graph.add_edges_from(full.subgraph(shown).edges(data=True))
    graph = _consensus(graph) if n_networks > 1 else graph
    graph = _in_order(graph)
    labels = {name: wrapped(name, 18 if len(graph) > 12 else 24) for name in (target, *graph)}
    sizes = {
        name: (inches(text) + 2 * _PADDING, (text.count("\n") + 1) * _LINE + 1.5 * _PADDING)
        for name, text in labels.items()
    }
    sizes[target] = (inches(labels[target]) * 1.2 + 3 * _PADDING, sizes[target][1] + _PADDING)
    spaced = {name: (width + 0.6 * (len(graph) <= 6), height) for name, (width, height) in sizes.items()}
    layout = _with_class(lay_out(graph, spaced) if len(graph) else Layout({}, {}, 0, 0), target, sizes[target])
    ax, scale = drawing(ax, layout.width, layout.height, 0.85)
    for name in graph:
        if full.has_edge(target, name):
            _draw_class_arc(ax, layout, target, name, sizes, scale)
    strongest = max((data["information"] for *_, data in graph.edges(data=True)), default=0.0)
    for parent, child, data in graph.edges(data=True):
        weight = 0.6 + 3.0 * data["information"] / (strongest or 1)
        _draw_arc(ax, layout, graph, (parent, child), sizes, weight, scale)
    most = max(relevance.values(), default=0.0)
    for name in labels:
        fill = INK if name == target else BLUES(0.36 * max(relevance[name], 0) / (most or 1))
        _draw_node(ax, layout.places[name], sizes[name], labels[name], fill, scale)
    title = "Network" if n_networks == 1 else f"Consensus of {n_networks:,} networks"
    ax.set_title(
        title + (f": the {len(shown)} most informative of {len(relevance):,} features" * (len(shown) < len(relevance)))
    )
    keys = {
        "from the class": Line2D([], [], color=QUIET, linewidth=1),
        f"says {most:#.2g} bits about the class": Patch(facecolor=BLUES(0.36), edgecolor=MUTED, linewidth=0.6),
        **({f"{strongest:.2g} bits given the class": Line2D([], [], color=_ARC, linewidth=3.6)} if graph.edges else {}),
    }
    legend_below(ax, list(keys.values()), list(keys), gap=2, columns=3 if scale * layout.width > 6 else 2)
    return ax


def _in_order(graph: nx.DiGraph) -> nx.DiGraph:
    """The same graph, with its arcs in the order of its nodes, so that the picture never varies."""
    ordered, rank = nx.create_empty_copy(graph), {name: i for i, name in enumerate(graph)}
    ordered.add_edges_from(sorted(graph.edges(data=True), key=lambda arc: (rank[arc[0]], rank[arc[1]])))
    return ordered


def _consensus(graph: nx.DiGraph) -> nx.DiGraph:
    def support(parent: str, child: str) -> float:
        data = graph.get_edge_data(parent, child, {"share": 0, "information": 0})
        return float(data["share"] * data["information"])

    kept = nx.create_empty_copy(graph)
    for parent, child in sorted(
        graph.edges, key=lambda arc: (-support(*arc) - support(*arc[::-1]), -support(*arc), arc)
    ):
        is_free = kept.in_degree(child) < _CONSENSUS_PARENTS and not nx.has_path(kept, child, parent)
        if is_free and kept.number_of_edges() < len(graph):
            kept.add_edge(parent, child, **graph.edges[parent, child])
    return kept


def _with_class(layout: Layout, target: str, size: Size) -> Layout:
    width, top = max(layout.width + 0.1, size[0] + 0.1, _LEAST_WIDTH), size[1] + _TOP
    turns = any(place.flow < 0 for place in layout.places.values())

    def moved(place: Place) -> Place:
        return replace(place, x=place.x + (width - layout.width) / 2, y=place.y + top)

    places = {name: moved(place) for name, place in layout.places.items()}
    places[target] = Place(width / 2, size[1] / 2 + 0.03, size[1] / 2, 1)
    routes = {arc: list(map(moved, route)) for arc, route in layout.routes.items()}
    return Layout(places, routes, width, layout.height + top + (0.45 if turns else 0.08))


def _draw_node(ax: Axes, place: Place, size: Size, label: str, fill: Any, scale: float) -> None:
    corner, is_class = (place.x - size[0] / 2, place.y - size[1] / 2), isinstance(fill, str)
    style = {"facecolor": fill, "edgecolor": MUTED, "linewidth": 0.6 * scale, "zorder": 3}
    ax.add_patch(FancyBboxPatch(corner, *size, boxstyle="round,pad=0,rounding_size=0.06", **style))
    font = {"color": "white", "weight": "bold"} if is_class else {}
    ax.text(place.x, place.y, label, ha="center", va="center", size=SMALL_SIZE * scale, zorder=4, **font)


def _draw_class_arc(ax: Axes, layout: Layout, target: str, name: str, sizes: Mapping[Any, Size], scale: float) -> None:
    """It comes down clear of the nodes above if it can, and away from the middle, where other arcs end."""
    start, end, (width, height) = layout.places[target], layout.places[name], sizes[name]
    choices, y = end.x + width * np.linspace(-0.44, 0.44, 45), end.y - height / 2
    above = [
        (place.x, sizes[other][0]) for other, place in layout.places.items() if other in sizes and start.y < place.y < y
    ]
    crossed = sum(np.abs(choices - center) < span / 2 + 0.04 for center, span in above)
    x = choices[np.argmin(100 * crossed + 10 * (np.abs(choices - end.x) < 0.25 * width) + np.abs(choices - start.x))]
    top, turn = start.y + start.reach, start.y + start.reach + _TOP * 0.8
    points = [(start.x, top), (start.x, top + _TOP / 2), (x, top + _TOP / 8), (x, turn), (x, y - 0.03)]
    path = Path(points, [Path.MOVETO, *[Path.CURVE4] * 3, Path.LINETO])
    ax.add_patch(
        PathPatch(path, fill=False, edgecolor=QUIET, linewidth=(0.6 if len(sizes) > 12 else 1.1) * scale, zorder=1)
    )
    ax.add_patch(Polygon([(x, y), (x - 0.025, y - 0.06), (x + 0.025, y - 0.06)], color=QUIET, linewidth=0, zorder=1))


def _draw_arc(
    ax: Axes,
    layout: Layout,
    graph: nx.DiGraph,
    arc: tuple[Hashable, Hashable],
    sizes: Mapping[Any, Size],
    weight: float,
    scale: float,
) -> None:
    (parent, child), head = arc, 0.065 + 0.012 * weight
    start, end = layout.places[parent], layout.places[child]
    # Arcs into one node arrive side by side, in the order in which they come.
    rivals = sorted(
        graph.predecessors(child), key=lambda other: [layout.places[other], *layout.routes[other, child]][-1].x
    )
    step = min(0.2, 0.7 * sizes[child][0] / len(rivals))
    end = replace(
        end, x=end.x + step * (rivals.index(parent) - (len(rivals) - 1) / 2), reach=sizes[child][1] / 2 + head
    )
    points, codes = [(start.x, start.y)], [Path.MOVETO]
    for here, there in pairwise([start, *layout.routes[arc], end]):
        low, high = here.y + here.flow * here.reach, there.y - there.flow * there.reach
        pull = abs(high - low) * 0.55 if here.flow == there.flow else min(0.5, 0.12 + 0.12 * abs(there.x - here.x))
        points += [
            (here.x, low),
            (here.x, low + here.flow * pull),
            (there.x, high - there.flow * pull),
            (there.x, high),
        ]
        codes += [Path.LINETO, *[Path.CURVE4] * 3]
    line = {"fill": False, "edgecolor": _ARC, "linewidth": weight * scale, "capstyle": "projecting", "zorder": 2}
    ax.add_patch(PathPatch(Path(points, codes), **line))
    (x, y), half = points[-1], 0.03 + 0.009 * weight
    ax.add_patch(Polygon([(x, y + end.flow * head), (x - half, y), (x + half, y)], color=_ARC, linewidth=0, zorder=2))
