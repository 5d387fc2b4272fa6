"""The pictures that a notebook shows for a `Network` and a `Structure`. Where there is none, it shows their text."""

import networkx as nx
from matplotlib.figure import Figure

from bnens._core.networks.public import Network
from bnens._core.networks.structure import Structure
from bnens.plots._diagrams import draw_diagrams
from bnens.plots._files import render
from bnens.plots._structure import choose_graphs
from bnens.plots._style import styled

# Nobody asked for these pictures, so they must be quick. More than this is slow to lay out, and hard to read.
_MOST_FEATURES_DRAWN = 60
_MOST_ARCS_DRAWN = 120
# To choose which features to draw, each feature and each arc of a network is measured.
_MOST_MEASURED = 10_000


def svg_of(subject: Network | Structure) -> str | None:
    """What fills the hook `notebook_picture`."""
    return structure_svg(subject) if isinstance(subject, Structure) else network_svg(subject)


def network_svg(network: Network) -> str | None:
    """What `plot_structure` draws."""
    structure = network.structure
    if len(structure.features) + len(structure.arcs) > _MOST_MEASURED:
        return None
    (graph,), title = choose_graphs(network, _MOST_FEATURES_DRAWN)
    return _svg(graph, network.target, title)


def structure_svg(structure: Structure) -> str | None:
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
