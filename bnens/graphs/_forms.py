"""Reading a graph from whatever holds one. An arc that a graph has in both directions is undirected."""

import os
from collections.abc import Hashable, Iterable
from itertools import combinations
from numbers import Integral
from pathlib import Path
from typing import Any, TypeAlias
from xml.etree.ElementTree import ParseError

import networkx as nx

from bnens._basics.arguments import listing, suggestion
from bnens._basics.docstrings import sharing
from bnens._core.graphs.structure import (
    Structure,
    graph_parents,
    is_arc_list,
    is_graph,
    is_model_string,
    string_parents,
)
from bnens._core.networks.public import Network
from bnens._estimators.access import only_network
from bnens.exceptions import ModelFileError, ParameterError, StructureError
from bnens.interop._graphs import all_arcs
from bnens.interop._import import read_pgmpy

# Anything that `as_graph` reads.
GraphLike: TypeAlias = Any

_ENTRIES = """
graph : networkx.DiGraph, or anything that holds a graph
    Also a fitted model of one network, a `Network`, a `Structure`, a pgmpy network, a list of (parent, child) pairs,
    a model string such as ``"[a][b|a]"``, or the path of a network file or a GraphML file. A `Structure` does not name
    its class, which is called "class" here. An arc in both directions is undirected, as in the result of `cpdag`.
"""

documents_graph = sharing(_ENTRIES)


def as_graph(source: GraphLike, beside: Iterable[Hashable] = ()) -> nx.DiGraph:
    """A new graph with the source's arcs. If it has a class, the graph's attribute `target` names it.

    A `Structure`'s class takes the name of the one node of `beside` that is not among its features, if there is one.
    """
    if is_model_string(source) and not os.path.isfile(source):  # noqa: PTH113  # Path raises on a very long name
        return _of_parents(string_parents(source))
    if isinstance(source, str | os.PathLike):
        return as_graph(_read(Path(source)))
    if isinstance(source, Structure):
        others = [node for node in beside if node not in source.parents]
        return _of_structure(source, others[0] if len(others) == 1 else _unnamed_class(source))
    if is_model(source):
        network = only_network(source)
        return _of_structure(network.structure, network.target)
    if is_graph(source):
        graph = _of_parents(graph_parents(source))
        graph.graph.update(source.graph)
        graph.add_edges_from(source.edges(data=True))
        return graph
    if is_arc_list(source) and not hasattr(source, "columns"):
        return _of_parents(graph_parents(source))
    raise ParameterError(
        f"A {type(source).__name__} is not a graph. Give a networkx.DiGraph, a list of (parent, child) pairs, "
        "a model string, a network file or a fitted model. To learn a graph from a table, call graphs.learn."
    )


def is_model(source: GraphLike) -> bool:
    return isinstance(source, Network) or (hasattr(source, "get_params") and not is_graph(source))


def _of_parents(parents: dict[Any, list[Any]]) -> nx.DiGraph:
    graph = nx.empty_graph(parents, nx.DiGraph)
    graph.add_edges_from((parent, child) for child, listed in parents.items() for parent in listed)
    if looped := list(nx.nodes_with_selfloops(graph)):
        raise StructureError(f"The graph has an arc from {listing(looped)} to itself. Remove it.")
    return graph


def _of_structure(structure: Structure, target: Hashable) -> nx.DiGraph:
    graph = nx.DiGraph(target=target)
    graph.add_nodes_from([target, *structure.features])
    graph.add_edges_from(all_arcs(structure, target))
    return graph


def _unnamed_class(structure: Structure) -> str:
    name = "class"
    while name in structure.parents:
        name = f"({name})"
    return name


def _read(path: Path) -> Any:
    if path.suffix.lower() != ".graphml":
        return read_pgmpy(path)
    try:
        return nx.read_graphml(path)
    except (ParseError, nx.NetworkXError, KeyError, ValueError) as error:
        raise ModelFileError(f"{path} cannot be read as GraphML: {error}. Save it again.") from error


def is_undirected(graph: nx.DiGraph, a: Hashable, b: Hashable) -> bool:
    return bool(graph.has_edge(a, b) and graph.has_edge(b, a))


def acyclic(graph: nx.DiGraph) -> nx.DiGraph:
    """The graph, with each undirected arc given a direction that makes no cycle and no new collider.

    This is Dor and Tarsi's method: take away, again and again, a node that all its arcs can point into.
    """
    undirected = [arc for arc in graph.edges if is_undirected(graph, *arc)]
    result = graph.copy()
    result.remove_edges_from(undirected)
    if not nx.is_directed_acyclic_graph(result):
        cycle = [parent for parent, _ in nx.find_cycle(result)]
        raise StructureError(
            f"The graph has a cycle: {' -> '.join(map(str, [*cycle, cycle[0]]))}. Remove one of these arcs."
        )
    rest = graph.copy()

    def can_be_last(node: Hashable) -> bool:
        if any(not rest.has_edge(child, node) for child in rest.succ[node]):
            return False
        unlinked = (pair for pair in combinations(rest.pred[node], 2) if not _are_adjacent(rest, *pair))
        return all(rest.succ[node].keys().isdisjoint(pair) for pair in unlinked)

    while undirected and rest:
        last = next(filter(can_be_last, rest), None)
        if last is None:
            raise StructureError(
                f"The undirected arcs among {listing(rest)} cannot be directed without a cycle or a new collider, "
                "so the graph is no equivalence class. Give each arc one direction."
            )
        result.add_edges_from((parent, last) for parent in rest.pred[last])
        rest.remove_node(last)
    return result


def _are_adjacent(graph: nx.DiGraph, a: Hashable, b: Hashable) -> bool:
    return bool(graph.has_edge(a, b) or graph.has_edge(b, a))


def node_named(graph: nx.DiGraph, name: Any) -> Any:
    """The graph's own name for a variable. A column that a table names 7 is "7" in whatever is learned from it."""
    return str(name) if isinstance(name, Integral) and name not in graph and str(name) in graph else name


def named_nodes(graph: nx.DiGraph, names: Any) -> set[Hashable]:
    """The nodes that an argument names: one, or a collection."""
    is_one = names in graph or isinstance(names, str) or not isinstance(names, Iterable)
    listed = [node_named(graph, name) for name in ([names] if is_one else names)]
    for name in listed:
        if name not in graph:
            of_class = f" Its class is {graph.graph['target']!r}." if "target" in graph.graph else ""
            raise StructureError(f"The graph has no variable {name!r}. {suggestion(name, map(str, graph))}{of_class}")
    return set(listed)
