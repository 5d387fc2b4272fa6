"""Networks as pgmpy models, networkx graphs and files that other programs read.

- Files: `export` writes BIF, XMLBIF, GraphML, DOT, ONNX or SQL, and `read` makes a classifier of a BIF, XMLBIF,
  Hugin or GeNIe file.
- pgmpy: `to_pgmpy`, `to_pgmpy_gaussian` and `from_pgmpy` convert networks, and `to_evidence` converts rows.
- networkx: `to_networkx` gives a model's arcs, and `interaction_graph` what a table's features say together.

To keep a model for bnens itself, use `bnens.save`.
"""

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
