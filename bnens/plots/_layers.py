"""Laying a directed acyclic graph out in layers, after Sugiyama. Lengths are in inches, and y grows downward.

A layer is no wider than a page, so some nodes go lower than they must. An arc that passes a layer has a slot of its
own there, so it crosses no node. A very deep graph turns at the bottom and goes on upward.
"""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from itertools import combinations, pairwise

import networkx as nx
import numpy as np
from scipy.optimize import isotonic_regression

_PAGE_WIDTH, _PAGE_HEIGHT = 8.0, 11.0
_GAP, _LAYER_GAP, _BAND_GAP = 0.14, 0.36, 0.3
_SWEEPS = 12


@dataclass(frozen=True)
class Place:
    """The center, the half height of the layer, and whether the flow here is down (1) or up (-1)."""

    x: float
    y: float
    reach: float
    flow: int


@dataclass(frozen=True)
class Layout:
    """`routes` has, for each arc, the places that it passes between its ends."""

    places: dict[Hashable, Place]
    routes: dict[tuple[Hashable, Hashable], list[Place]]
    width: float
    height: float


def lay_out(graph: nx.DiGraph, sizes: Mapping[Hashable, tuple[float, float]]) -> Layout:
    depth = _assign_layers(graph, sizes)
    layers: list[list[Hashable]] = [[] for _ in range(max(depth.values()) + 1)]
    steps, slots = nx.DiGraph(), {}
    steps.add_nodes_from(graph)
    for node in depth:
        for parent in graph.predecessors(node):
            slots[parent, node] = [(parent, node, level) for level in range(depth[parent] + 1, depth[node])]
            nx.add_path(steps, [parent, *slots[parent, node], node])
            for slot in slots[parent, node]:
                layers[slot[2]].append(slot)
        layers[depth[node]].append(node)
    layers = _untangle(layers, steps)
    widths = {node: sizes.get(node, (0.0, 0.0))[0] for node in steps}
    heights = [max(sizes.get(node, (0.0, 0.0))[1] for node in layer) for layer in layers]
    places, width, height = _fold(layers, _align(layers, steps, widths), widths, heights)
    return Layout(places, {arc: [places[slot] for slot in own] for arc, own in slots.items()}, width, height)


def _assign_layers(graph: nx.DiGraph, sizes: Mapping[Hashable, tuple[float, float]]) -> dict[Hashable, int]:
    """Depth first, so that relatives stay near. Nodes with no arcs fill rows of their own at the end."""
    visits = {node: rank for rank, node in enumerate(reversed(list(nx.dfs_postorder_nodes(graph))))}
    order = [node for node in nx.lexicographical_topological_sort(graph, key=visits.get) if graph.degree(node)]
    depth: dict[Hashable, int] = {}
    used: dict[int, float] = {}

    def put(node: Hashable, level: int) -> None:
        while used.get(level) and used[level] + sizes[node][0] > _PAGE_WIDTH:
            level += 1
        depth[node], used[level] = level, used.get(level, 0.0) + sizes[node][0] + _GAP

    for node in order:
        put(node, max((depth[parent] + 1 for parent in graph.predecessors(node)), default=0))
        for parent in graph.predecessors(node):
            for level in range(depth[parent] + 1, depth[node]):
                used[level] += _GAP
    for node in order:  # a root moves down to its children
        level = min((depth[child] for child in graph.successors(node)), default=0) - 1
        if not graph.in_degree(node) and level > depth[node] and used[level] + sizes[node][0] <= _PAGE_WIDTH:
            depth[node], used[level] = level, used[level] + sizes[node][0] + _GAP
    last = max(depth.values(), default=-1) + 1
    for node in graph:
        if node not in depth:
            put(node, last)
            last = depth[node]
    ranks = {level: rank for rank, level in enumerate(sorted(set(depth.values())))}
    return {node: ranks[level] for node, level in depth.items()}


def _untangle(layers: list[list[Hashable]], steps: nx.DiGraph) -> list[list[Hashable]]:
    """Sort each layer by where its neighbors are, down and up in turn, and keep the order with fewest crossings."""
    rank = {node: (i + 0.5) / len(layer) for layer in layers for i, node in enumerate(layer)}

    def crossings() -> int:
        arcs = ([(rank[start], rank[end]) for start, end in steps.out_edges(layer)] for layer in layers)
        return sum((a - c) * (b - d) < 0 for own in arcs for (a, b), (c, d) in combinations(own, 2))

    best, fewest = [list(layer) for layer in layers], crossings()
    for sweep in range(_SWEEPS):
        neighbors = steps.succ if sweep % 2 else steps.pred
        for layer in reversed(layers) if sweep % 2 else layers:
            layer.sort(key=lambda node: np.mean([rank[other] for other in neighbors[node] or [node]]))
            rank.update((node, (i + 0.5) / len(layer)) for i, node in enumerate(layer))
        if (found := crossings()) < fewest:
            best, fewest = [list(layer) for layer in layers], found
    return best


def _align(layers: list[list[Hashable]], steps: nx.DiGraph, widths: Mapping[Hashable, float]) -> dict[Hashable, float]:
    """Pull each node toward its neighbors. The nearest positions that keep a layer's order are an isotonic fit."""
    packed = [np.cumsum([0, *((widths[a] + widths[b]) / 2 + _GAP for a, b in pairwise(layer))]) for layer in layers]
    x = {
        node: at - own[-1] / 2
        for layer, own in zip(layers, packed, strict=True)
        for node, at in zip(layer, own, strict=True)
    }
    half = (
        max(
            _PAGE_WIDTH,
            *(
                own[-1] + widths[layer[0]] / 2 + widths[layer[-1]] / 2
                for layer, own in zip(layers, packed, strict=True)
            ),
        )
        / 2
    )
    for sweep in range(4 * _SWEEPS):
        for layer, own in list(zip(layers, packed, strict=True))[:: -1 if sweep % 2 else 1]:
            wanted = [np.mean([x[other] for other in list(nx.all_neighbors(steps, node)) or [node]]) for node in layer]
            shifts = isotonic_regression(np.array(wanted) - own).x
            shifts = np.clip(shifts, widths[layer[0]] / 2 - half, half - own[-1] - widths[layer[-1]] / 2)
            x.update(zip(layer, own + shifts, strict=True))
    return x


def _fold(
    layers: list[list[Hashable]], x: Mapping[Hashable, float], widths: Mapping[Hashable, float], heights: list[float]
) -> tuple[dict[Hashable, Place], float, float]:
    def span(band: np.ndarray) -> tuple[float, float]:
        nodes = [node for level in band for node in layers[level]]
        return min(x[node] - widths[node] / 2 for node in nodes), max(x[node] + widths[node] / 2 for node in nodes)

    def size(bands: list[np.ndarray]) -> tuple[float, float]:
        width = sum(right - left + _BAND_GAP for left, right in map(span, bands)) - _BAND_GAP
        return width, max(sum(heights[level] + _LAYER_GAP for level in band) for band in bands) - _LAYER_GAP

    choices = [np.array_split(np.arange(len(layers)), count) for count in range(1, min(len(layers), 8) + 1)]
    bands = min(choices, key=lambda bands: max(1.0, *np.divide(size(bands), (_PAGE_WIDTH, _PAGE_HEIGHT))))
    (width, height), places, start = size(bands), {}, 0.0
    for number, band in enumerate(bands):
        (left, right), flow = span(band), -1 if number % 2 else 1
        own = np.array([heights[level] for level in band])
        gap = (height - own.sum()) / max(1, len(band) - 1)
        for level, y in zip(band, np.cumsum(own + gap) - gap - own / 2, strict=True):
            for node in layers[level]:
                across = x[node] - left if flow > 0 else right - x[node]
                places[node] = Place(start + across, y if flow > 0 else height - y, heights[level] / 2, flow)
        start += right - left + _BAND_GAP
    return places, width, height
