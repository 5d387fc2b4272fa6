"""Networks as pgmpy models, networkx graphs and files that other programs read."""

from bnens.interop._export import export
from bnens.interop._graphs import interaction_graph, to_networkx
from bnens.interop._import import read
from bnens.interop._pgmpy import from_pgmpy, to_evidence, to_pgmpy, to_pgmpy_gaussian

__all__ = [
    "export",
    "from_pgmpy",
    "interaction_graph",
    "read",
    "to_evidence",
    "to_networkx",
    "to_pgmpy",
    "to_pgmpy_gaussian",
]
