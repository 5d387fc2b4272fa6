"""Structures as GraphML and DOT, for programs that draw graphs."""

from typing import Any

from bnens._basics.labels import printable

_DOT_ESCAPES = str.maketrans({"\\": "\\\\", '"': '\\"', "\n": "\\n", "&": "&amp;"})


def as_graphml(graph: Any) -> str:
    """A graph of `to_networkx` as the text of a GraphML file."""
    import networkx as nx

    relabeled = nx.relabel_nodes(graph, printable)  # XML has no way to write a control character
    relabeled.graph["target"] = printable(graph.graph["target"])
    nx.set_node_attributes(relabeled, {name: name for name in relabeled}, "label")
    lines = ['<?xml version="1.0" encoding="UTF-8"?>', *nx.generate_graphml(relabeled, named_key_ids=True)]
    return "\n".join(lines) + "\n"


def as_dot(graph: Any) -> str:
    """A graph of `to_networkx` as the text of a DOT file."""
    target = graph.graph["target"]
    identifiers = {name: f"n{number}" for number, name in enumerate(graph)}
    lines = ["digraph bnens {", "  node [shape=box, style=rounded];"]
    for name, is_used in graph.nodes(data="used"):
        label = printable(name).translate(_DOT_ESCAPES)
        attributes = f'label="{label}"'
        if name == target:
            attributes += ", penwidth=2"
        elif not is_used:
            attributes += ', style="rounded,dashed", fontcolor=gray40, xlabel="not used"'
        lines.append(f"  {identifiers[name]} [{attributes}];")

    strengths = [bits for parent, _, bits in graph.edges(data="information") if parent != target]
    strongest = max(strengths, default=0.0) or 1.0
    for parent, child, arc in graph.edges(data=True):
        width = 0.6 + 3 * arc["information"] / strongest
        style = "color=gray80" if parent == target else f"penwidth={width:.2f}"
        figures = f'information="{arc["information"]:.6g}", share="{arc["share"]:.6g}"'
        lines.append(f"  {identifiers[parent]} -> {identifiers[child]} [{style}, {figures}];")
    lines.append("}")
    return "\n".join(lines) + "\n"
