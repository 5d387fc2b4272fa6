"""Structures as GraphML and DOT, for programs that draw graphs."""

from typing import Any

from bnens._basics.labels import printable


def as_graphml(graph: Any) -> str:
    import networkx as nx

    safe = nx.relabel_nodes(graph, printable)  # XML has no way to write a control character
    safe.graph["target"] = printable(graph.graph["target"])
    nx.set_node_attributes(safe, {name: name for name in safe}, "label")
    return '<?xml version="1.0" encoding="UTF-8"?>\n' + "\n".join(nx.generate_graphml(safe, named_key_ids=True)) + "\n"


def as_dot(graph: Any) -> str:
    numbers, target = {name: number for number, name in enumerate(graph)}, graph.graph["target"]
    strongest = max((bits for parent, _, bits in graph.edges(data="information") if parent != target), default=0.0)
    lines = ["digraph bnens {", "  node [shape=box, style=rounded];"]
    for name, number in numbers.items():
        label = printable(name).replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n").replace("&", "&amp;")
        lines.append(f'  n{number} [label="{label}"{", penwidth=2" * (name == target)}];')
    for parent, child, data in graph.edges(data=True):
        look = (
            "color=gray80" if parent == target else f"penwidth={0.6 + 3 * data['information'] / (strongest or 1):.2f}"
        )
        figures = f'information="{data["information"]:.6g}", share="{data["share"]:.6g}"'
        lines.append(f"  n{numbers[parent]} -> n{numbers[child]} [{look}, {figures}];")
    return "\n".join([*lines, "}\n"])
