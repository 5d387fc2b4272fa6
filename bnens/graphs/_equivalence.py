"""Equivalence classes, and the distance between two of them."""

from collections.abc import Hashable
from typing import NamedTuple

import networkx as nx
import pandas as pd

from bnens._basics.arguments import listing
from bnens.exceptions import StructureError
from bnens.graphs._forms import GraphLike, acyclic, as_graph, documents_graph, is_undirected, node_named

Arc = tuple[Hashable, Hashable]


@documents_graph
def cpdag(graph: GraphLike) -> nx.DiGraph:
    """Find a graph's equivalence class, as a completed partially directed acyclic graph.

    Graphs with the same links and the same colliders imply the same independences, so no table can tell them apart.
    An arc keeps its direction only if all of them agree on it.

    Parameters
    ----------
    $graph

    Returns
    -------
    networkx.DiGraph
        An arc whose direction is open is there in both directions, as in bnlearn. Each has the attribute `directed`.

    See Also
    --------
    compare : The distance between two equivalence classes.

    Examples
    --------
    >>> import bnens
    >>> sorted(bnens.graphs.cpdag("[a][b|a]").edges)
    [('a', 'b'), ('b', 'a')]
    >>> sorted(bnens.graphs.cpdag("[a][b][c|a:b]").edges)
    [('a', 'c'), ('b', 'c')]
    """
    dag = acyclic(as_graph(graph))
    result = nx.empty_graph(dag, nx.DiGraph)
    if "target" in dag.graph:
        result.graph["target"] = dag.graph["target"]
    # Chickering's labeling. `compelled` has, for each node, the parents whose arcs cannot be turned.
    rank = {node: position for position, node in enumerate(nx.topological_sort(dag))}
    compelled: dict[Hashable, set[Hashable]] = {}
    for child in rank:
        parents = compelled[child] = set(dag.pred[child])
        if parents:
            last = max(parents, key=rank.__getitem__)
            has_collider = not parents <= {last, *dag.pred[last]}
            # Turning last -> child would make a collider at `last`, with a parent that the child lacks.
            continues_chain = not compelled[last] <= parents
            if not (has_collider or continues_chain):
                compelled[child] = compelled[last]
        for parent in dag.pred[child]:
            result.add_edge(parent, child, directed=parent in compelled[child])
            if parent not in compelled[child]:
                result.add_edge(child, parent, directed=False)
    return result


@documents_graph
def compare(graph: GraphLike, reference: GraphLike) -> pd.Series:
    """Count how a graph differs from a reference, such as the network that its rows were drawn from.

    Parameters
    ----------
    $graph
    reference : networkx.DiGraph, or anything that holds a graph
        Over the same variables. If one graph has only some of the other's, it has no arcs at the rest.

    Returns
    -------
    pandas.Series
        Four counts, which are all zero if the graphs are equivalent.

        - `shd`: the structural Hamming distance between the equivalence classes, as bnlearn's ``shd`` gives it. It is
          the sum of the next three, and of the other shared arcs whose direction only one of the classes settles.
        - `missing`: the pairs that only the reference joins.
        - `extra`: the pairs that only the graph joins.
        - `reversed`: the arcs that point against the reference's, unless both classes leave their direction open.

    See Also
    --------
    cpdag : The equivalence class of one graph.
    bnens.plots.plot_structure : Draw the differences.

    Examples
    --------
    A chain is equivalent to its mirror image, and not to a collider:

    >>> import bnens
    >>> bnens.graphs.compare("[a][b|a][c|b]", "[c][b|c][a|b]").to_dict()
    {'shd': 0, 'missing': 0, 'extra': 0, 'reversed': 0}
    >>> bnens.graphs.compare("[a][b|a][c|b]", "[a][c][b|a:c]").to_dict()
    {'shd': 2, 'missing': 0, 'extra': 0, 'reversed': 1}
    """
    found = differences(*on_same_nodes(graph, reference))
    counts = {"missing": len(found.missing), "extra": len(found.extra), "reversed": len(found.reversed)}
    return pd.Series({"shd": found.shd, **counts})


def on_same_nodes(graph: GraphLike, reference: GraphLike) -> tuple[nx.DiGraph, nx.DiGraph]:
    """Both as networkx graphs, each with the nodes of the other."""
    other = as_graph(reference)
    own = as_graph(graph, beside=other)
    if other.graph.get("target") not in (None, *own):  # it may be a structure, whose class has the graph's name
        other = as_graph(reference, beside=own)
    own = nx.relabel_nodes(own, lambda node: node_named(other, node))
    other = nx.relabel_nodes(other, lambda node: node_named(own, node))
    only_own, only_other = [node for node in own if node not in other], [node for node in other if node not in own]
    if only_own and only_other:
        raise StructureError(
            f"Only the graph has {listing(only_own)}, and only the reference has {listing(only_other)}. "
            "Give the variables the same names in both, as with networkx.relabel_nodes."
        )
    own.add_nodes_from(only_other)
    other.add_nodes_from(only_own)
    return own, other


class Differences(NamedTuple):
    """The pairs on which two equivalence classes differ. A missing arc points as in the reference.

    An arc is `unsettled` if it is not reversed, but its direction is open in just one of the classes.
    """

    missing: list[Arc]
    extra: list[Arc]
    reversed: list[Arc]
    unsettled: list[Arc]

    @property
    def shd(self) -> int:
        return sum(map(len, self))


def differences(graph: nx.DiGraph, reference: nx.DiGraph) -> Differences:
    own_class, other_class = cpdag(graph), cpdag(reference)
    own_links, other_links = graph.to_undirected(as_view=True), reference.to_undirected(as_view=True)
    found = Differences([arc for arc in one_way(reference) if not own_links.has_edge(*arc)], [], [], [])
    for a, b in one_way(graph):
        if not other_links.has_edge(a, b):
            found.extra.append((a, b))
        elif any(own_class.has_edge(*arc) != other_class.has_edge(*arc) for arc in ((a, b), (b, a))):
            is_reversed = not graph.has_edge(b, a) and not reference.has_edge(a, b)
            (found.reversed if is_reversed else found.unsettled).append((a, b))
    return found


def one_way(graph: nx.DiGraph) -> list[Arc]:
    """The arcs, with each undirected one once."""
    position = {node: i for i, node in enumerate(graph)}
    return [(a, b) for a, b in graph.edges if position[a] < position[b] or not is_undirected(graph, a, b)]
