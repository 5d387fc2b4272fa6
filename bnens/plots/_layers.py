"""Laying a directed acyclic graph out in layers, after Sugiyama. Lengths are in inches, and y grows downward.

A layer is no wider than a page, so some nodes go lower than they must. An arc that passes a layer has a dummy node
there, so it crosses no real one. A very deep graph is folded into bands: it turns at the bottom and goes on upward.
"""

import math
from collections import defaultdict
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

import networkx as nx
import numpy as np
from scipy.optimize import isotonic_regression, linprog

_PAGE_WIDTH = 8.0
# Past this many arcs the page grows, so that the boxes keep their room.
_ARCS_ON_A_PAGE = 30
_PAGE_SHAPE = 11 / 8
_NODE_GAP = 0.16
_DUMMY_GAP = 0.1
_LAYER_GAP = 0.36
# Arcs that run nearly level cannot be told apart, so a gap is at least this share of its arcs' summed sideways runs,
# within a limit.
_GAP_PER_RUN = 0.045
_MOST_LAYER_GAP = 1.1
_BAND_GAP = 0.3
_MOST_BANDS = 8
_ORDERING_SWEEPS = 8
# The orders are searched from several starts: as many as hold this many segments in all, up to a limit.
_SEGMENTS_SEARCHED = 1500
_MOST_STARTS = 12
_ALIGNING_SWEEPS = 48

_Layers = list[list[Hashable]]


class Size(NamedTuple):
    width: float
    height: float


@dataclass(frozen=True)
class Place:
    """A node's center, half the height of its layer, and whether arcs run down (1) or up (-1) there."""

    x: float
    y: float
    half_height: float
    direction: int


@dataclass(frozen=True)
class Layout:
    """`places` has each node's place, and `routes` the places that each arc passes between its ends."""

    places: dict[Hashable, Place]
    routes: dict[tuple[Hashable, Hashable], list[Place]]
    width: float
    height: float

    def shifted(self, right: float, down: float) -> "Layout":
        def moved(place: Place) -> Place:
            return replace(place, x=place.x + right, y=place.y + down)

        places = {node: moved(place) for node, place in self.places.items()}
        routes = {arc: [moved(place) for place in route] for arc, route in self.routes.items()}
        return replace(self, places=places, routes=routes)


@dataclass(frozen=True)
class _Dummy:
    """Where an arc passes a layer. Bundled arcs share theirs, whose `child` is None."""

    parent: Hashable
    child: Hashable
    level: int


def lay_out(
    graph: nx.DiGraph,
    sizes: Mapping[Hashable, tuple[float, float]],
    hub: Hashable = None,
    most_width: float | None = None,
) -> Layout:
    """Place the nodes of a graph, given the width and height of each.

    The `hub` is a root with very many arcs. It goes on top, and its arcs run down together until each branches off.
    With `most_width` the page is that narrow, and grows only downward.
    """
    widths = defaultdict(float, {node: width for node, (width, _) in sizes.items()})
    heights = defaultdict(float, {node: height for node, (_, height) in sizes.items()})
    n_arcs = sum(parent != hub for parent, _ in graph.edges)
    page_width = most_width or _PAGE_WIDTH * math.sqrt(max(1.0, n_arcs / _ARCS_ON_A_PAGE))
    depths = _assign_layers(graph, widths, hub, page_width)

    segments = nx.empty_graph(depths, nx.DiGraph)
    dummies = {}
    for parent, child in graph.edges:
        passed = range(depths[parent] + 1, depths[child])
        dummies[parent, child] = [_Dummy(parent, None if parent == hub else child, level) for level in passed]
        nx.add_path(segments, [parent, *dummies[parent, child], child])
    layers: _Layers = [[] for _ in range(max(depths.values()) + 1)]
    for node in nx.dfs_preorder_nodes(segments.to_undirected()):
        layers[node.level if isinstance(node, _Dummy) else depths[node]].append(node)

    # The hub's faint arcs start out in the middle. They may cross the others, and hardly pull on their ends.
    trunk = {hub, *(dummy for (parent, _), route in dummies.items() if parent == hub for dummy in route)}
    for start, end, segment in segments.edges(data=True):
        is_branch = start in trunk and end not in trunk
        segment["weight"] = 0.02 if is_branch else 1 + isinstance(start, _Dummy) + isinstance(end, _Dummy)
        segment["is_faint"] = start in trunk
    for layer in layers:
        for node in trunk.intersection(layer):
            layer.remove(node)
            layer.insert(len(layer) // 2, node)
    layers = _reduce_crossings(layers, segments)
    x = _align(layers, segments, widths, page_width)
    runs = [sum(abs(x[start] - x[end]) for start, end in segments.out_edges(layer)) for layer in layers]
    gaps = np.clip(_LAYER_GAP / 2 + _GAP_PER_RUN * np.array(runs), _LAYER_GAP, _MOST_LAYER_GAP)
    layer_heights = np.array([max(heights[node] for node in layer) for layer in layers])
    # Only a thin graph can turn without a tangle.
    can_fold = not most_width and n_arcs <= 2 * len(graph) and (hub is not None or n_arcs < len(graph))
    places, size = _fold_into_bands(layers, x, widths, layer_heights, gaps, page_width, _MOST_BANDS if can_fold else 1)
    routes = {arc: [places[dummy] for dummy in route] for arc, route in dummies.items()}
    return Layout({node: places[node] for node in graph}, routes, size.width, size.height)


def _assign_layers(
    graph: nx.DiGraph, widths: Mapping[Hashable, float], hub: Hashable, page_width: float
) -> dict[Hashable, int]:
    """Each node's layer: where its arcs are shortest, or lower if that is full. Nodes with no arcs come last."""
    rest = graph.copy()
    rest.remove_nodes_from([hub, *nx.isolates(graph)])
    wanted = _shortest_layers(rest)
    # Depth first, so that relatives stay near.
    rank = {node: -position for position, node in enumerate(nx.dfs_postorder_nodes(rest))}
    rank.update((node, position) for position, node in enumerate(nx.isolates(rest), start=1))
    depths: dict[Hashable, int] = {} if hub is None else {hub: -1}
    filled: dict[int, float] = defaultdict(float)

    def put_at_or_below(node: Hashable, level: int) -> None:
        while filled[level] and filled[level] + widths[node] > page_width:
            level += 1
        depths[node] = level
        filled[level] += widths[node] + _NODE_GAP

    for node in nx.lexicographical_topological_sort(rest, key=rank.get):
        put_at_or_below(node, max([wanted[node], *(depths[parent] + 1 for parent in rest.pred[node])]))
        for parent in rest.pred[node]:
            for level in range(depths[parent] + 1, depths[node]):
                filled[level] += _DUMMY_GAP

    last = max(depths.values(), default=-1) + 1
    for node in graph:
        if node not in depths:
            put_at_or_below(node, last)
            last = depths[node]
    renumbered = {level: position for position, level in enumerate(sorted(set(depths.values())))}
    return {node: renumbered[level] for node, level in depths.items()}


def _shortest_layers(graph: nx.DiGraph) -> dict[Hashable, int]:
    """The layers that make the arcs' total length least, and then the highest. The solution is always whole."""
    if not graph.edges:
        return dict.fromkeys(graph, 0)
    lengths = nx.incidence_matrix(graph, oriented=True).T  # (n_arcs, n_nodes): the child's layer less the parent's
    costs = lengths.sum(axis=0) + 0.5 / len(graph)
    layers = linprog(costs, A_ub=-lengths, b_ub=-np.ones(lengths.shape[0])).x
    return dict(zip(graph, layers.round().astype(int).tolist(), strict=True))


def _reduce_crossings(layers: _Layers, segments: nx.DiGraph) -> _Layers:
    """Order the layers for few crossings: sweep down and up, from the given order and from some shuffled ones."""
    links = []  # between each layer and the next: (its nodes, the next one's), what crossing each segment costs
    for upper, lower in pairwise(layers):
        index = {node: position for position, node in enumerate(lower)}
        links.append(np.zeros((len(upper), len(lower))))
        for position, node in enumerate(upper):
            for end, segment in segments.succ[node].items():
                links[-1][position, index[end]] = 0.1 if segment["is_faint"] else 1.0

    def count_crossings(orders: list[np.ndarray]) -> float:
        pairs = zip(links, pairwise(orders), strict=True)
        return sum(np.triu(_crossings(link[np.ix_(upper, lower)]), 1).sum() for link, (upper, lower) in pairs)

    random = np.random.default_rng(0)
    best = orders = [np.arange(len(layer)) for layer in layers]
    fewest = count_crossings(best)
    for _ in range(np.clip(_SEGMENTS_SEARCHED // max(len(segments.edges), 1), 1, _MOST_STARTS)):
        for sweep in range(_ORDERING_SWEEPS):
            if not fewest:
                break
            orders = list(orders)
            for level in range(len(layers))[:: -1 if sweep % 2 else 1]:
                above = [links[level - 1][orders[level - 1]].T] if level else []
                below = [links[level][:, orders[level + 1]]] if level < len(links) else []
                # The first sweeps look only at where they come from, which carries an order through all the layers.
                sides = above + below if sweep >= _ORDERING_SWEEPS // 2 else below if sweep % 2 else above
                if sides:
                    orders[level] = _sifted(orders[level], np.sum([_crossings(side) for side in sides], axis=0))
            if (crossings := count_crossings(orders)) < fewest:
                best, fewest = orders, crossings
        orders = [random.permutation(len(layer)) for layer in layers]
    return [[layer[position] for position in order] for layer, order in zip(layers, best, strict=True)]


def _crossings(links: np.ndarray) -> np.ndarray:
    """[i, j]: how often the segments of nodes i and j cross if i is on the left. `links` is (nodes, neighbors)."""
    return links @ (np.cumsum(links, axis=1) - links).T


def _sifted(order: np.ndarray, crossings: np.ndarray) -> np.ndarray:
    """The order after each node in turn has moved to where it has fewest crossings."""
    passing = crossings.T - crossings  # [i, j]: what it costs i to pass j, to the right
    result = order.tolist()
    for node in order:
        position = result.index(node)
        del result[position]
        costs = np.append(0, passing[node, result].cumsum())
        result.insert(position if costs[position] <= costs.min() + 1e-9 else costs.argmin(), node)
    return np.array(result)


def _align(
    layers: _Layers, segments: nx.DiGraph, widths: Mapping[Hashable, float], page_width: float
) -> dict[Hashable, float]:
    """Each node's x, pulled toward its neighbors. The nearest ones that keep a layer's order are an isotonic fit."""
    nodes = [node for layer in layers for node in layer]
    pulls = nx.to_scipy_sparse_array(segments.to_undirected(), nodes, dtype=float)
    x = np.zeros(len(nodes))
    packed_layers = []
    half_width = page_width / 2
    for layer, stop in zip(layers, np.cumsum([len(layer) for layer in layers]), strict=True):
        distances = [
            (widths[left] + widths[right]) / 2 + (_NODE_GAP if widths[left] or widths[right] else _DUMMY_GAP)
            for left, right in pairwise(layer)
        ]
        offsets, span = np.cumsum([0, *distances]), slice(stop - len(layer), stop)
        packed_layers.append((layer, span, offsets, pulls[span]))
        x[span] = offsets - offsets[-1] / 2
        half_width = max(half_width, (offsets[-1] + widths[layer[0]] / 2 + widths[layer[-1]] / 2) / 2)

    stiffness = pulls.sum(axis=1) + 1e-3  # a node with no arcs is drawn weakly to the middle
    for _ in range(_ALIGNING_SWEEPS):
        for layer, span, offsets, pull in packed_layers:
            wanted = pull @ x / stiffness[span]
            least_shift = widths[layer[0]] / 2 - half_width
            most_shift = half_width - offsets[-1] - widths[layer[-1]] / 2
            shifts = isotonic_regression(wanted - offsets, weights=stiffness[span]).x
            x[span] = offsets + np.clip(shifts, least_shift, most_shift)
        packed_layers.reverse()
    return dict(zip(nodes, x, strict=True))


def _fold_into_bands(
    layers: _Layers,
    x: Mapping[Hashable, float],
    widths: Mapping[Hashable, float],
    layer_heights: np.ndarray,
    gaps: np.ndarray,
    page_width: float,
    most_bands: int,
) -> tuple[dict[Hashable, Place], Size]:
    """Split the layers into the side-by-side bands that fit a page best. Returns the places and the whole size."""

    def edges(band: np.ndarray) -> tuple[float, float]:
        nodes = [node for level in band for node in layers[level]]
        left = min(x[node] - widths[node] / 2 for node in nodes)
        right = max(x[node] + widths[node] / 2 for node in nodes)
        return left, right

    def size_of(bands: list[np.ndarray]) -> Size:
        width = sum(right - left + _BAND_GAP for left, right in map(edges, bands)) - _BAND_GAP
        height = max(layer_heights[band].sum() + gaps[band[:-1]].sum() for band in bands)
        return Size(width, height)

    def overflow(bands: list[np.ndarray]) -> float:
        size = size_of(bands)
        return max(1.0, size.width / page_width, size.height / (_PAGE_SHAPE * page_width))

    levels = np.arange(len(layers))
    candidates = [np.array_split(levels, count) for count in range(1, min(len(layers), most_bands) + 1)]
    bands = min(candidates, key=overflow)
    size = size_of(bands)

    places = {}
    band_start = 0.0
    for number, band in enumerate(bands):
        left, right = edges(band)
        heights = layer_heights[band]
        stretched = gaps[band] * (size.height - heights.sum()) / (gaps[band[:-1]].sum() or 1)
        centers = np.cumsum(heights + stretched) - stretched - heights / 2
        for level, y in zip(band, centers, strict=True):
            half_height = layer_heights[level] / 2
            for node in layers[level]:
                if number % 2 == 0:
                    places[node] = Place(band_start + x[node] - left, y, half_height, direction=1)
                else:
                    places[node] = Place(band_start + right - x[node], size.height - y, half_height, direction=-1)
        band_start += right - left + _BAND_GAP
    return places, size
