"""Which graphs to draw: a model's network, its few networks or their consensus; any other graph; or a comparison.

The pictures that a notebook shows for a `Network` and a `Structure` are chosen here too.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import networkx as nx
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bnens._basics.arguments import check_integer, check_number, listing
from bnens._core.counts.counts import lacking_states
from bnens._core.graphs.structure import Structure
from bnens._core.networks.public import Network
from bnens._core.nodes.model import FittedModel
from bnens._estimators.access import Model, fitted_network_model, without_rule
from bnens.exceptions import ParameterError
from bnens.graphs._equivalence import differences, on_same_nodes, one_way
from bnens.graphs._forms import GraphLike, as_graph, is_model, is_undirected
from bnens.graphs._separation import markov_blanket
from bnens.interop._graphs import WeightedNetwork, networks_weigh_alike, union_graph, used_arcs, weighted_networks
from bnens.plots._diagrams import Key, draw_diagrams
from bnens.plots._style import public_plot, render, styled

# Up to this many different networks, with up to this many arcs between features, are each drawn in full.
_MOST_DIAGRAMS = 3
_MOST_ARCS = 12
# An arc has an arrowhead if this share of the networks that have it agree on its direction.
_CLEAR_DIRECTION = 0.8
_MAJORITY = 0.5
# An arc that is this much rarer than the most frequent one is mostly noise, and is not drawn unless it is asked for.
_RARE = 0.25
# Past this many arcs a picture takes minutes, and cannot be read.
_ARC_LIMIT = 1_000

# Nobody asked for a notebook's pictures, so they must be quick. More than this is slow to lay out, and hard to read.
_MOST_FEATURES_DRAWN = 60
_MOST_ARCS_DRAWN = 120
# To choose which features to draw, each feature and each arc of a network is measured.
_MOST_MEASURED = 10_000


class _Picture(NamedTuple):
    """The arguments of `draw_diagrams`."""

    graphs: list[nx.DiGraph]
    title: str
    key: Key


@public_plot
def plot_structure(
    model_or_network: Model | GraphLike,
    *,
    reference: GraphLike = None,
    max_features: int | None = None,
    min_share: float | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw a graph, how it differs from a reference, or the arcs on which many networks agree.

    An arc is as thick as it is strong. Where the class is a parent of most features, as in TAN, its arcs are faint and
    run together. A feature with a single bin or level has no arcs, and is marked as not used.

    A model of two or three small networks, such as an ADE, gives each of them. Any other model of several networks
    gives their consensus. Each arc is labeled with the share of the networks that join its two ends, and has no
    arrowhead unless four in five of those agree on its direction. A network counts by its share of the vote, so a
    member of many networks counts no more than a member of one. For `BayesianTANClassifier` the label is the posterior
    probability of the arc. Of a boosted forest, the counted networks are drawn, without the tables that correct them.

    Parameters
    ----------
    model_or_network : fitted network model, Network, graph or DataFrame
        A graph is anything that `bnens.graphs.compare` takes, and a frame is the result of `bnens.graphs.arc_strength`.
        To draw one network of an ensemble, give one of its ``networks_``.
    reference : networkx.DiGraph, or anything that holds a graph, default=None
        Mark the missing, extra and reversed arcs that `bnens.graphs.compare` counts against this graph.
    max_features : int, default=None
        Past this many, the features that say least about the class are left out, or in a graph those with fewest arcs.
        By default a model has 60, and a graph or a comparison is drawn whole.
    min_share : float, default=None
        The least share that an arc of a consensus needs. By default it is a half. An ensemble's next most frequent arcs
        are added until there is about one for each feature, down to a quarter of the greatest share.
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
    >>> bnens.plots.plot_structure("[a][b|a][c]", reference="[a][b|a][c|b]").get_title("left")
    'Distance from the reference (SHD): 1'
    """
    if max_features is not None:
        check_integer("max_features", max_features, 1)
    if min_share is not None:
        check_number("min_share", min_share, 0, 1, closed=True)
    if isinstance(model_or_network, pd.DataFrame):
        if reference is not None:
            raise ParameterError("A table of arcs is no single graph to compare. Give the result of graphs.learn.")
        picture = _of_strengths(model_or_network, _MAJORITY if min_share is None else min_share)
    elif reference is not None:
        picture = _of_comparison(*on_same_nodes(model_or_network, reference))
    elif is_model(model_or_network):
        picture = _of_model(model_or_network, max_features or _MOST_FEATURES_DRAWN, min_share)
    else:
        picture = _of_graph(as_graph(model_or_network), "Graph")
    if max_features is not None:
        picture = _best_connected(picture, max_features)
    if not len(picture.graphs[0]):
        raise ParameterError("The graph has no variables, so there is nothing to draw.")
    if (n_arcs := len(picture.graphs[0].edges)) > _ARC_LIMIT:
        raise ParameterError(
            f"The picture would have {n_arcs:,} arcs, past the limit of {_ARC_LIMIT:,}. Give a smaller `max_features`, "
            "or export the graph for a graph editor."
        )
    return draw_diagrams(*picture, ax)


# Graphs that come without a model


def _nodes_of(source: nx.DiGraph) -> nx.DiGraph:
    """A graph to draw, with the source's nodes and class, and none of its other attributes."""
    graph = nx.empty_graph(source, nx.DiGraph)
    graph.graph["target"] = source.graph.get("target")
    return graph


def _with_arcs(source: nx.DiGraph) -> nx.DiGraph:
    """As `_nodes_of`, with its arcs too. An arc's `presence` is its label."""
    graph = _nodes_of(source)
    for arc in one_way(source):
        graph.add_edge(*arc, directed=not is_undirected(source, *arc))
        if "presence" in source.edges[arc]:
            graph.edges[arc]["frequency"] = source.edges[arc]["presence"]
    return graph


def _of_graph(source: nx.DiGraph, title: str) -> _Picture:
    graph = _with_arcs(source)
    for arc, gain in nx.get_edge_attributes(source, "gain").items():
        if graph.has_edge(*arc):
            graph.edges[arc]["strength"] = gain
    kinds = {}
    if _fade_class_arcs(graph):
        kinds["class"] = "from the class"
        if len(graph.edges) > graph.degree(graph.graph["target"]):
            kinds["plain"] = "between features"
    return _Picture([graph], title, Key(kinds, width="adds {:,.0f} nats to the score", share="share of the resamples"))


def _of_comparison(own: nx.DiGraph, reference: nx.DiGraph) -> _Picture:
    found = differences(own, reference)
    graph = _with_arcs(own)
    nx.set_edge_attributes(graph, "same", "kind")
    for arc in found.missing:
        graph.add_edge(*arc, directed=not is_undirected(reference, *arc))
    for kind, arcs in found._asdict().items():
        nx.set_edge_attributes(graph, dict.fromkeys(arcs, kind), "kind")
    counts = Counter(kind for *_, kind in graph.edges(data="kind"))
    kinds = {"same": f"{counts['same']} same or equivalent"}
    kinds |= {kind: f"{counts[kind]} {kind}" for kind in ("missing", "extra", "reversed")}
    if found.unsettled:
        kinds["unsettled"] = f"{counts['unsettled']} with a direction open in just one"
    title = f"Distance from the reference (SHD): {found.shd}"
    return _Picture([graph], title, Key(kinds, share="share of the resamples"))


def _of_strengths(table: pd.DataFrame, min_share: float) -> _Picture:
    columns = ["parent", "child", "presence", "direction"]
    if lacking := [name for name in columns if name not in table]:
        raise ParameterError(
            f"This table lacks {listing(lacking)}, so it is no result of graphs.arc_strength. To draw the graph of a "
            "table's columns, call graphs.learn first."
        )
    graph = nx.empty_graph(table[["parent", "child"]].to_numpy().ravel().tolist(), nx.DiGraph)
    for parent, child, presence, direction in table[columns].itertuples(index=False):
        if presence >= min_share and not graph.has_edge(child, parent):
            graph.add_edge(parent, child, frequency=presence, directed=direction >= _CLEAR_DIRECTION)
    title = f"The arcs of at least {min_share:.0%} of the resamples"
    return _Picture([graph], title, Key(share="share of the resamples"))


def _best_connected(picture: _Picture, max_features: int) -> _Picture:
    graph = picture.graphs[0]
    features = [name for name in graph if name != graph.graph.get("target")]
    if len(features) <= max_features:
        return picture
    graph.remove_nodes_from(sorted(features, key=lambda name: -graph.degree(name))[max_features:])
    return picture._replace(title=f"{picture.title}: the {max_features} of {len(features):,} variables with most arcs")


def _fade_class_arcs(graph: nx.DiGraph) -> bool:
    """Make the class's arcs faint if it is a root and a parent of most features, as they then say little."""
    target = graph.graph["target"]
    if target not in graph or graph.pred[target]:
        return False
    arcs = list(graph.succ[target].values())
    n_joined = sum(graph.degree(name) > 0 for name in graph) - 1
    if not arcs or 2 * len(arcs) < n_joined or not all(arc["directed"] for arc in arcs):
        return False
    is_shared_by_all = all(arc.get("frequency", 1) > 1 - 1e-9 for arc in arcs)
    for arc in arcs:
        arc["kind"] = "class"
        arc.pop("strength", None)
        if is_shared_by_all:
            arc.pop("frequency", None)
    return True


# Models


def _of_model(model_or_network: Model, max_features: int, min_share: float | None = None) -> _Picture:
    """Its graphs, and a title that says what they are and what they leave out."""
    fitted = fitted_network_model(model_or_network)
    counted = _counted_networks(fitted)
    networks = counted or weighted_networks(fitted)
    schema = fitted.counts.schema
    union = union_graph(networks, schema)
    relevance = _relevance(union)
    if len(networks) == 1:  # a feature can say much about the class with no arc to it
        unjoined = [name for name, bits in relevance.items() if not bits]
        relevance |= {name: networks[0].network.relevance(name) / math.log(2) for name in unjoined}
    ranked = sorted(relevance, key=lambda name: (not union.nodes[name]["used"], -relevance[name]))
    shown = {schema.target, *ranked[:max_features]}

    groups = _group_by_arcs(networks)
    shares = _pair_shares(union)
    meaning = "share of the networks" if counted or networks_weigh_alike(fitted) else "share of the vote"
    # Only a posterior over structures has this table.
    posterior = getattr(model_or_network, "arc_probabilities_", None)
    if posterior is not None:
        title, meaning = "Most probable arcs", "posterior probability"
        shares |= {frozenset((first, second)): value for first, second, value in posterior.to_numpy()}
        graphs = [_consensus(_measured(union, shown, shares), min_share, rare=0.0)]
    elif len(networks) == 1:
        title = "Network"
        graphs = [_measured(union, shown)]
        nx.set_node_attributes(graphs[0], relevance, "relevance")
    elif _can_draw_each(groups) and min_share is None:
        title = f"Its {len(groups)} networks"
        if len(groups) < len(networks):
            title = f"The {len(groups)} structures of its {len(networks):,} networks"
        labels = shares if _members_differ(fitted) else None
        graphs = [_measured(union_graph(group, schema), shown, labels) for group in groups]
    else:
        title = f"Consensus of {len(networks):,} networks"
        if fitted.adds_potentials and not counted:
            title = f"The strongest arcs of the {len(networks):,} networks that it adds up"
        graphs = [_consensus(_measured(union, shown, shares), min_share, _RARE)]
    if 0 < len(counted) < sum(not member.adds_potentials for member in fitted.members):
        title = title.replace("networks", "discrete networks")
    if counted and getattr(without_rule(model_or_network), "max_rounds", None) != 0:
        title += ", before boosting"
    if max_features < len(relevance):
        title += f": the {max_features} most informative of {len(relevance):,} features"

    if sum(map(_fade_class_arcs, graphs)):
        key = Key({"class": "from the class"}, "says {:#.2g} bits about the class", "{:.2g} bits given the class")
    elif len(networks) == 1:
        blanket = markov_blanket(union, schema.target)
        nx.set_node_attributes(graphs[0], {name: float(name in blanket) for name in union}, "relevance")
        key = Key(shade="the class's Markov blanket", width="{:.2g} bits")
    else:
        key = Key(shade="says {:#.2g} bits about the class", width="{:.2g} bits")
    return _Picture(graphs, title, replace(key, share=meaning))


def _counted_networks(fitted: FittedModel) -> list[WeightedNetwork]:
    """The networks of a boosted forest without its boosted tables. Any other model gives none.

    The tables are hundreds of small corrections, whose arcs would outvote those that say most about the class. So would
    those of its Gaussian members, which join every pair, unless it has no others.
    """
    if not fitted.adds_potentials:
        return []
    members = [member for member in fitted.members if not member.adds_potentials]
    networks = [network for member in members for network in member.networks]
    discrete = [network for network in networks if not lacking_states(network.schema, network.structure.features)]
    return [WeightedNetwork(network, 1.0) for network in discrete or networks]


def _relevance(union: nx.DiGraph) -> dict[str, float]:
    """Each feature's information about the class; zero if no arc joins the two."""
    target = union.graph["target"]
    relevance = {name: 0.0 for name in union if name != target}
    for parent, child, bits in union.edges(data="information"):
        if target in (parent, child):
            relevance[child if parent == target else parent] = bits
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


def _measured(union: nx.DiGraph, shown: set[str], shares: Mapping[frozenset[str], float] | None = None) -> nx.DiGraph:
    """The shown nodes and their arcs, each in its commoner direction, as `draw_diagrams` reads them."""
    relevance = _relevance(union)
    graph = nx.DiGraph(target=union.graph["target"])
    for name in sorted(filter(shown.__contains__, union), key=lambda name: not union.nodes[name]["used"]):
        graph.add_node(name, used=union.nodes[name]["used"], relevance=relevance.get(name, 0.0))
    for parent, child, arc in union.edges(data=True):
        against = union.edges[child, parent]["share"] if union.has_edge(child, parent) else 0.0
        if parent in shown and child in shown and arc["share"] >= against and not graph.has_edge(child, parent):
            is_directed = arc["share"] / (arc["share"] + against) >= _CLEAR_DIRECTION - 1e-9
            graph.add_edge(parent, child, directed=is_directed, strength=arc["information"])
            if shares is not None:
                graph.edges[parent, child]["frequency"] = round(shares[frozenset((parent, child))], 9)
    return graph


def _consensus(graph: nx.DiGraph, min_share: float | None, rare: float) -> nx.DiGraph:
    """The graph with only its most frequent arcs. None is left out for a rarer one, and ties go to the stronger."""
    frequency = nx.get_edge_attributes(graph, "frequency")
    if min_share is None:
        between = [arc for arc in graph.edges if graph.graph["target"] not in arc]
        between.sort(key=lambda arc: (-frequency[arc], -graph.edges[arc]["strength"]))
        n_features = sum(is_used for _, is_used in graph.nodes(data="used")) - 1
        n_kept = max(n_features, sum(frequency[arc] > _MAJORITY for arc in between))
        graph.remove_edges_from(between[n_kept:])
        next_share = frequency[between[n_kept]] if n_kept < len(between) else 0.0
        min_share = max(next_share, rare * frequency[between[0]]) if between else 0.0
    graph.remove_edges_from([arc for arc, share in frequency.items() if share < min_share])
    return graph


def svg_of(subject: Network | Structure) -> str | None:
    """The picture for a notebook, or None for the text alone. It fills the hook `notebook_picture`."""
    if isinstance(subject, Structure):
        # The whole graph or nothing: with no rows, there is no telling which features matter least.
        if not 0 < len(subject.features) <= _MOST_FEATURES_DRAWN:
            return None
        return _svg(_of_graph(as_graph(subject), "Structure"))
    if len(subject.structure.features) + len(subject.structure.arcs) > _MOST_MEASURED:
        return None
    return _svg(_of_model(subject, _MOST_FEATURES_DRAWN))


@styled()
def _svg(picture: _Picture) -> str | None:
    if sum(kind != "class" for *_, kind in picture.graphs[0].edges(data="kind")) > _MOST_ARCS_DRAWN:
        return None
    # A figure of pyplot's would select a backend, and the notebook would show it a second time.
    figure = Figure(layout="constrained")
    draw_diagrams(*picture, figure.add_subplot(), resize_figure=True)
    return render(figure, "svg").decode()
