"""Laying a directed acyclic graph out in layers, after Sugiyama. Lengths are in inches, and y grows downward.

A layer is no wider than a page, so some nodes go lower than they must. An arc that passes a layer has a dummy node
there, so it crosses no real one. A very deep graph is folded into bands: it turns at the bottom and goes on upward.
"""

from collections import defaultdict
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from itertools import combinations, pairwise
from typing import NamedTuple

import networkx as nx
import numpy as np
from scipy.optimize import isotonic_regression

_PAGE_WIDTH = 8.0
_PAGE_HEIGHT = 11.0
_NODE_GAP = 0.14
_LAYER_GAP = 0.36
_BAND_GAP = 0.3
_MOST_BANDS = 8
_ORDERING_SWEEPS = 12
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


def lay_out(graph: nx.DiGraph, sizes: Mapping[Hashable, tuple[float, float]]) -> Layout:
    """Place the nodes of a graph, given the width and height of each."""
    widths = defaultdict(float, {node: width for node, (width, _) in sizes.items()})
    heights = defaultdict(float, {node: height for node, (_, height) in sizes.items()})
    depths = _assign_layers(graph, widths)

    layers: _Layers = [[] for _ in range(max(depths.values()) + 1)]
    segments = nx.empty_graph(graph, nx.DiGraph)
    dummies = {}
    for node, depth in depths.items():
        for parent in graph.predecessors(node):
            passed = range(depths[parent] + 1, depth)
            dummies[parent, node] = [(parent, node, level) for level in passed]
            for level, dummy in zip(passed, dummies[parent, node], strict=True):
                layers[level].append(dummy)
            nx.add_path(segments, [parent, *dummies[parent, node], node])
        layers[depth].append(node)

    layers = _reduce_crossings(layers, segments)
    x = _align(layers, segments, widths)
    layer_heights = np.array([max(heights[node] for node in layer) for layer in layers])
    places, size = _fold_into_bands(layers, x, widths, layer_heights)
    routes = {arc: [places[dummy] for dummy in route] for arc, route in dummies.items()}
    return Layout(places, routes, size.width, size.height)


def _assign_layers(graph: nx.DiGraph, widths: Mapping[Hashable, float]) -> dict[Hashable, int]:
    """Each node's layer, found depth first so that relatives stay near. Nodes with no arcs fill the last layers."""
    visited = list(nx.dfs_postorder_nodes(graph))
    priority = {node: rank for rank, node in enumerate(reversed(visited))}
    connected = [node for node in nx.lexicographical_topological_sort(graph, key=priority.get) if graph.degree(node)]
    depths: dict[Hashable, int] = {}
    filled: dict[int, float] = defaultdict(float)

    def fits(node: Hashable, level: int) -> bool:
        return filled[level] + widths[node] <= _PAGE_WIDTH

    def put_at_or_below(node: Hashable, level: int) -> None:
        while filled[level] and not fits(node, level):
            level += 1
        depths[node] = level
        filled[level] += widths[node] + _NODE_GAP

    for node in connected:
        below_parents = max((depths[parent] + 1 for parent in graph.predecessors(node)), default=0)
        put_at_or_below(node, below_parents)
        for parent in graph.predecessors(node):
            for level in range(depths[parent] + 1, depths[node]):
                filled[level] += _NODE_GAP

    roots = [node for node in connected if not graph.in_degree(node)]
    for root in roots:
        above_children = min(depths[child] for child in graph.successors(root)) - 1
        if above_children > depths[root] and fits(root, above_children):
            put_at_or_below(root, above_children)

    last = max(depths.values(), default=-1) + 1
    for node in nx.isolates(graph):
        put_at_or_below(node, last)
        last = depths[node]

    # Moving the roots down may have emptied a layer.
    renumbered = {level: rank for rank, level in enumerate(sorted(set(depths.values())))}
    return {node: renumbered[level] for node, level in depths.items()}


def _reduce_crossings(layers: _Layers, segments: nx.DiGraph) -> _Layers:
    """Sort each layer by where its neighbors are, down and up in turn, and keep the order with fewest crossings."""
    positions: dict[Hashable, float] = {}

    def record_positions(layer: list[Hashable]) -> None:
        for i, node in enumerate(layer):
            positions[node] = (i + 0.5) / len(layer)

    def count_crossings() -> int:
        count = 0
        for layer in layers:
            for (start, end), (other_start, other_end) in combinations(segments.out_edges(layer), 2):
                if (positions[start] - positions[other_start]) * (positions[end] - positions[other_end]) < 0:
                    count += 1
        return count

    for layer in layers:
        record_positions(layer)
    best = [list(layer) for layer in layers]
    fewest = count_crossings()
    for sweep in range(_ORDERING_SWEEPS):
        is_upward = sweep % 2 == 1
        neighbors = segments.succ if is_upward else segments.pred
        for layer in reversed(layers) if is_upward else layers:
            barycenters = {node: _barycenter(node, list(neighbors[node]), positions) for node in layer}
            layer.sort(key=barycenters.__getitem__)
            record_positions(layer)
        crossings = count_crossings()
        if crossings < fewest:
            best = [list(layer) for layer in layers]
            fewest = crossings
    return best


def _barycenter(node: Hashable, neighbors: list[Hashable], positions: Mapping[Hashable, float]) -> float:
    """The mean position of a node's neighbors, or its own if it has none."""
    if not neighbors:
        return positions[node]
    return float(np.mean([positions[neighbor] for neighbor in neighbors]))


def _align(layers: _Layers, segments: nx.DiGraph, widths: Mapping[Hashable, float]) -> dict[Hashable, float]:
    """Each node's x, pulled toward its neighbors. The nearest ones that keep a layer's order are an isotonic fit."""
    x: dict[Hashable, float] = {}
    packed_layers = []
    half_width = _PAGE_WIDTH / 2
    for layer in layers:
        distances = [(widths[left] + widths[right]) / 2 + _NODE_GAP for left, right in pairwise(layer)]
        offsets = np.cumsum([0, *distances])
        packed_layers.append((layer, offsets))
        x.update(zip(layer, offsets - offsets[-1] / 2, strict=True))
        layer_width = offsets[-1] + widths[layer[0]] / 2 + widths[layer[-1]] / 2
        half_width = max(half_width, layer_width / 2)

    for _ in range(_ALIGNING_SWEEPS):
        for layer, offsets in packed_layers:
            wanted = np.array([_barycenter(node, list(nx.all_neighbors(segments, node)), x) for node in layer])
            least_shift = widths[layer[0]] / 2 - half_width
            most_shift = half_width - offsets[-1] - widths[layer[-1]] / 2
            shifts = np.clip(isotonic_regression(wanted - offsets).x, least_shift, most_shift)
            x.update(zip(layer, offsets + shifts, strict=True))
        packed_layers.reverse()
    return x


def _fold_into_bands(
    layers: _Layers, x: Mapping[Hashable, float], widths: Mapping[Hashable, float], layer_heights: np.ndarray
) -> tuple[dict[Hashable, Place], Size]:
    """Split the layers into the side-by-side bands that fit a page best. Returns the places and the whole size."""

    def edges(band: np.ndarray) -> tuple[float, float]:
        nodes = [node for level in band for node in layers[level]]
        left = min(x[node] - widths[node] / 2 for node in nodes)
        right = max(x[node] + widths[node] / 2 for node in nodes)
        return left, right

    def size_of(bands: list[np.ndarray]) -> Size:
        width = sum(right - left + _BAND_GAP for left, right in map(edges, bands)) - _BAND_GAP
        height = max(sum(layer_heights[band] + _LAYER_GAP) for band in bands) - _LAYER_GAP
        return Size(width, height)

    def overflow(bands: list[np.ndarray]) -> float:
        size = size_of(bands)
        return max(1.0, size.width / _PAGE_WIDTH, size.height / _PAGE_HEIGHT)

    levels = np.arange(len(layers))
    candidates = [np.array_split(levels, count) for count in range(1, min(len(layers), _MOST_BANDS) + 1)]
    bands = min(candidates, key=overflow)
    size = size_of(bands)

    places = {}
    band_start = 0.0
    for number, band in enumerate(bands):
        left, right = edges(band)
        heights = layer_heights[band]
        gap = (size.height - heights.sum()) / max(1, len(band) - 1)
        centers = np.cumsum(heights + gap) - gap - heights / 2
        for level, y in zip(band, centers, strict=True):
            half_height = layer_heights[level] / 2
            for node in layers[level]:
                if number % 2 == 0:
                    places[node] = Place(band_start + x[node] - left, y, half_height, direction=1)
                else:
                    places[node] = Place(band_start + right - x[node], size.height - y, half_height, direction=-1)
        band_start += right - left + _BAND_GAP
    return places, size
