"""Which graphs to draw for a model: its network, each of its few networks, or the arcs on which many agree.

The pictures that a notebook shows for a `Network` and a `Structure` are chosen here too.
"""

from collections import defaultdict
from typing import Any, Literal

import networkx as nx
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bnens._basics.arguments import check_integer
from bnens._core.graphs.structure import Structure
from bnens._core.networks.public import Network
from bnens._core.nodes.model import FittedModel
from bnens._estimators.access import Model, fitted_network_model
from bnens.interop._graphs import WeightedNetwork, networks_weigh_alike, union_graph, used_arcs, weighted_networks
from bnens.plots._diagrams import draw_diagrams
from bnens.plots._style import public_plot, render, styled

_CONSENSUS_PARENTS = 2
# Up to this many different networks, with up to this many arcs between features, are each drawn in full.
_MOST_DIAGRAMS = 3
_MOST_ARCS = 12

# Nobody asked for a notebook's pictures, so they must be quick. More than this is slow to lay out, and hard to read.
_MOST_FEATURES_DRAWN = 60
_MOST_ARCS_DRAWN = 120
# To choose which features to draw, each feature and each arc of a network is measured.
_MOST_MEASURED = 10_000


@public_plot
def plot_structure(model_or_network: Model, *, max_features: int = 60, ax: Axes | None = None) -> Axes:
    """Draw the graph of a network, or the arcs on which an ensemble's networks agree.

    Arcs from the class are faint; an arc between features is as thick as it is strong. A feature with a single bin or
    level has no arcs, and is marked as not used.

    A model of two or three small networks, such as an ADE, gives each of them. Any other model of several networks
    gives their consensus: the arcs with the most share times strength, at most two into a feature and about one for
    each. An arc that the networks have in both directions has no arrowhead.

    Where the networks differ, each arc is labeled with the share of them that join its two features, in either
    direction. A network counts by its share of the vote, so a member of many networks counts no more than a member
    of one. For `BayesianTANClassifier` the label is the posterior probability of the arc, and chooses the arcs.

    Of a boosted forest, the counted networks are drawn. Its boosted tables only correct those, and are left out.

    Parameters
    ----------
    model_or_network : fitted network model, or Network
        To draw one network of an ensemble, give one of its ``networks_``.
    max_features : int, default=60
        Past this many, the features that say least about the class are left out.
    $ax

    Returns
    -------
    $returned_axes

    See Also
    --------
    plot_table : The probabilities of one node.
    bnens.interop.to_networkx : The graph itself, to analyze or to draw another way.

    Examples
    --------
    >>> import bnens
    >>> X = bnens.datasets.load_sample("iris")
    >>> y = X.pop("class")
    >>> ax = bnens.plots.plot_structure(bnens.TANClassifier().fit(X, y))
    >>> ax.figure.savefig("network.png")
    """
    graphs, title = _choose_graphs(model_or_network, max_features)
    return draw_diagrams(graphs, fitted_network_model(model_or_network).counts.schema.target, title, ax)


def _choose_graphs(model_or_network: Model, max_features: int) -> tuple[list[nx.DiGraph], str]:
    """The graphs for `draw_diagrams`, and a title that says what they are and what they leave out."""
    fitted = fitted_network_model(model_or_network)
    counted = _counted_networks(fitted)
    networks = counted or weighted_networks(fitted)
    schema = fitted.counts.schema
    max_features = check_integer("max_features", max_features, 1)
    union = union_graph(networks, schema)
    relevance = _relevance(union)
    ranked = sorted(relevance, key=lambda name: (not union.nodes[name]["used"], -relevance[name]))
    shown = set(ranked[:max_features])

    groups = _group_by_arcs(networks)
    meaning = "share of the networks" if counted or networks_weigh_alike(fitted) else "share of the vote"
    # Only a posterior over structures has this table.
    posterior = getattr(model_or_network, "arc_probabilities_", None)
    if posterior is not None:
        title = "Most probable arcs"
        probabilities = {frozenset((first, second)): value for first, second, value in posterior.to_numpy()}
        graph = _labeled(_feature_graph(union, shown), probabilities, "posterior probability")
        graphs = [_consensus(graph, ranked_by="frequency")]
    elif len(networks) == 1:
        title = "Network"
        graphs = [_feature_graph(union, shown)]
    elif _can_draw_each(groups):
        title = f"Its {len(groups)} networks"
        if len(groups) < len(networks):
            title = f"The {len(groups)} structures of its {len(networks):,} networks"
        graphs = [_feature_graph(union_graph(group, schema), shown) for group in groups]
        if _members_differ(fitted):
            graphs = [_labeled(graph, _pair_shares(union), meaning) for graph in graphs]
    else:
        title = f"Consensus of {len(networks):,} networks"
        if fitted.adds_potentials and not counted:
            title = f"The strongest arcs of the {len(networks):,} networks that it adds up"
        graphs = [_consensus(_labeled(_feature_graph(union, shown), _pair_shares(union), meaning), ranked_by="support")]
    if counted:
        title += ", before boosting"
    if len(shown) < len(relevance):
        title += f": the {len(shown)} most informative of {len(relevance):,} features"
    return graphs, title


def _counted_networks(fitted: FittedModel) -> list[WeightedNetwork]:
    """The networks of a boosted forest without its boosted tables. Any other model gives none.

    The tables are hundreds of small corrections, whose arcs would outvote those that say most about the class.
    """
    if not fitted.adds_potentials:
        return []
    members = [member for member in fitted.members if not member.adds_potentials]
    return [WeightedNetwork(network, 1.0) for member in members for network in member.networks]


def _relevance(union: nx.DiGraph) -> dict[str, float]:
    """Each feature's information about the class; zero if it has no arc from the class."""
    target = union.graph["target"]
    relevance = {name: 0.0 for name in union if name != target}
    for _, name, bits in union.out_edges(target, data="information"):
        relevance[name] = bits
    return relevance


def _group_by_arcs(networks: list[WeightedNetwork]) -> list[list[WeightedNetwork]]:
    groups = defaultdict(list)
    for weighted in networks:
        groups[frozenset(used_arcs(weighted.network))].append(weighted)
    return list(groups.values())


def _can_draw_each(groups: list[list[WeightedNetwork]]) -> bool:
    """Whether the different structures are few and small enough to stand side by side."""
    if not 1 < len(groups) <= _MOST_DIAGRAMS:
        return False
    return all(len(group[0].network.structure.arcs) <= _MOST_ARCS for group in groups)


def _members_differ(fitted: FittedModel) -> bool:
    """Whether some member's networks have other arcs than another member's."""
    arc_sets = {frozenset(frozenset(used_arcs(network)) for network in member.networks) for member in fitted.members}
    return len(arc_sets) > 1


def _pair_shares(union: nx.DiGraph) -> dict[frozenset[str], float]:
    """The share of the vote of the networks that join each pair, in either direction."""
    shares: dict[frozenset[str], float] = defaultdict(float)
    for parent, child, share in union.edges(data="share"):
        shares[frozenset((parent, child))] += share
    return shares


def _labeled(graph: nx.DiGraph, frequencies: dict[frozenset[str], float], meaning: str) -> nx.DiGraph:
    """The graph, with the `frequency` of each arc's pair, and what those numbers mean."""
    graph.graph["frequency_meaning"] = meaning
    for parent, child, arc in graph.edges(data=True):
        arc["frequency"] = frequencies[frozenset((parent, child))]
    return graph


def _feature_graph(union: nx.DiGraph, shown: set[str]) -> nx.DiGraph:
    """The shown features and the arcs between them, with the attributes that `draw_diagrams` reads."""
    target = union.graph["target"]
    relevance = _relevance(union)
    names = [name for name in relevance if name in shown]
    names.sort(key=lambda name: not union.nodes[name]["used"])
    graph = nx.DiGraph()
    for name in names:
        has_class_arc = union.has_edge(target, name)
        graph.add_node(name, used=union.nodes[name]["used"], relevance=relevance[name], has_class_arc=has_class_arc)
    for parent, child, arc in union.edges(data=True):
        if parent in shown and child in shown:
            support = arc["share"] * arc["information"]
            graph.add_edge(parent, child, directed=not union.has_edge(child, parent), support=support, **arc)
    return graph


def _consensus(graph: nx.DiGraph, ranked_by: Literal["support", "frequency"]) -> nx.DiGraph:
    """An acyclic graph of the best ranked arcs. An undirected one is kept once, in a direction that fits."""

    def support(parent: str, child: str) -> float:
        if not graph.has_edge(parent, child):
            return 0.0
        return float(graph.edges[parent, child]["support"])

    def strongest_first(arc: tuple[str, str]) -> tuple[Any, ...]:
        parent, child = arc
        both_ways = support(parent, child) + support(child, parent)
        rank = both_ways if ranked_by == "support" else graph.edges[arc]["frequency"]
        return -rank, -support(parent, child), arc

    kept = nx.create_empty_copy(graph)
    most_arcs = sum(is_used for _, is_used in graph.nodes(data="used"))
    for parent, child in sorted(graph.edges, key=strongest_first):
        if kept.number_of_edges() == most_arcs:
            break
        makes_cycle = nx.has_path(kept, child, parent)
        if kept.in_degree(child) < _CONSENSUS_PARENTS and not makes_cycle:
            kept.add_edge(parent, child, **graph.edges[parent, child])
    return kept


def svg_of(subject: Network | Structure) -> str | None:
    """The picture for a notebook, or None for the text alone. It fills the hook `notebook_picture`."""
    return _structure_svg(subject) if isinstance(subject, Structure) else _network_svg(subject)


def _network_svg(network: Network) -> str | None:
    """What `plot_structure` draws."""
    structure = network.structure
    if len(structure.features) + len(structure.arcs) > _MOST_MEASURED:
        return None
    (graph,), title = _choose_graphs(network, _MOST_FEATURES_DRAWN)
    return _svg(graph, network.target, title)


def _structure_svg(structure: Structure) -> str | None:
    """The whole graph or nothing: with no rows, there is no telling which features matter least."""
    if len(structure.features) > _MOST_FEATURES_DRAWN:
        return None
    graph = nx.DiGraph(is_unmeasured=True)
    for name in structure.features:
        graph.add_node(name, used=True, relevance=0.0, has_class_arc=name not in structure.classless)
    graph.add_edges_from(structure.arcs, information=0.0, directed=True)
    target = "class"  # a structure does not know the name of its class variable
    while target in graph:
        target = f"({target})"
    return _svg(graph, target, "Structure")


@styled()
def _svg(graph: nx.DiGraph, target: str, title: str) -> str | None:
    if not len(graph) or graph.number_of_edges() > _MOST_ARCS_DRAWN:
        return None
    # A figure of pyplot's would select a backend, and the notebook would show it a second time.
    figure = Figure(layout="constrained")
    draw_diagrams([graph], target, title, figure.add_subplot(), resize_figure=True)
    return render(figure, "svg").decode()
