"""Writing a model to a file that another program reads."""

import json
from pathlib import Path
from typing import Any

from bnens._basics.arguments import check_choice
from bnens._basics.atomic import PathLike, atomic_path
from bnens._estimators.access import Model, only_network
from bnens.exceptions import ParameterError
from bnens.interop._graph_files import as_dot, as_graphml
from bnens.interop._graphs import drawn_graph
from bnens.interop._network_files import as_bif, as_xmlbif, portable_network

FORMATS = {
    ".xml": "xmlbif",
    ".xmlbif": "xmlbif",
    ".bifxml": "xmlbif",
    ".bif": "bif",
    ".graphml": "graphml",
    ".dot": "dot",
    ".gv": "dot",
}
GRAPH_WRITERS = {"graphml": as_graphml, "dot": as_dot}
_NETWORK_WRITERS = {"xmlbif": as_xmlbif, "bif": as_bif}


def export(model_or_network: Model, path: PathLike, *, format: str | None = None) -> dict[str, Any]:
    """Write a model as "xmlbif", "bif", "graphml" or "dot"; by default the path's extension says which.

    XMLBIF and BIF hold one discrete network with its tables, and names become unique ASCII identifiers. A feature with
    a single bin or level is written with no arcs, and with a second state of probability zero, which readers demand.
    GraphML and DOT hold the graph of `to_networkx`, for any network model, and names stay.

    Parameters
    ----------
    model_or_network : a fitted network model, or a Network
    path : the file to write
    format : "xmlbif", "bif", "graphml" or "dot", default=None

    Returns
    -------
    dict
        The map back from identifiers, {identifier: {"name": variable, "states": {identifier: state}}}, where an added
        state is None. For `read`, a binned feature also has "cuts" and "is_date", and the class has the table's
        "features" and their "naming". It is written beside the file too, with ".names.json" added. For a graph it is
        empty.
    """
    format = export_format(path, format)
    if format in GRAPH_WRITERS:
        text = GRAPH_WRITERS[format](drawn_graph(model_or_network))
        with atomic_path(path) as graph_file:
            graph_file.write_text(text, encoding="utf-8")
        return {}
    network, name_map = portable_network(only_network(model_or_network))
    text = _NETWORK_WRITERS[format](network)
    with atomic_path(path) as model_file, atomic_path(map_path(path)) as map_file:
        model_file.write_text(text, encoding="ascii")
        map_file.write_text(json.dumps(name_map, indent=1, ensure_ascii=False) + "\n", encoding="utf-8")
    return name_map


def export_format(path: PathLike, format: str | None = None) -> str:
    """The format that was asked for, or else the one that the path's extension names."""
    if format is not None:
        return check_choice("format", format, sorted(set(FORMATS.values())))
    extension = Path(path).suffix.lower()
    if extension not in FORMATS:
        raise ParameterError(f"The extension of {path} names no format. Use one of {', '.join(FORMATS)}.")
    return FORMATS[extension]


def map_path(path: PathLike) -> Path:
    """Where the map from an exported file's identifiers to the user's names goes."""
    return Path(f"{path}.names.json")
