"""Networks as files. Readers of XMLBIF and BIF allow only plain identifiers, so a map goes beside those."""

import json
import re
import unicodedata
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from bnens._basics.arguments import check_choice
from bnens._basics.atomic import PathLike, atomic_path
from bnens._basics.labels import Label
from bnens._estimators.access import only_network
from bnens.exceptions import ParameterError
from bnens.interop._graph_files import as_dot, as_graphml
from bnens.interop._graphs import to_networkx
from bnens.interop._pgmpy import check_discrete, discrete_network, variable_states

FORMATS = {".xml": "xmlbif", ".xmlbif": "xmlbif", ".bifxml": "xmlbif", ".bif": "bif"}
FORMATS |= {".graphml": "graphml", ".dot": "dot", ".gv": "dot"}
GRAPH_WRITERS = {"graphml": as_graphml, "dot": as_dot}

_SIGNS = {"<=": "le", ">=": "ge", "<": "lt", ">": "gt", "+": "plus"}
# Readers find these words by pattern, even inside a name. In capitals they pass.
_KEYWORDS = re.compile("network|variable|probability|property|table|default|type|discrete")


def export(model_or_network: Any, path: PathLike, *, format: str | None = None) -> dict[str, Any]:
    """Write a model as "xmlbif", "bif", "graphml" or "dot"; by default the path's extension says which.

    XMLBIF and BIF hold one discrete network with its tables. Names become unique ASCII identifiers. The map back is
    returned, and written beside the file with ".names.json" added:
    {identifier: {"name": variable, "states": {identifier: state}}}.

    GraphML and DOT hold the graph of `to_networkx`, for any network model. Names stay, so the map is empty.
    """
    format = export_format(path, format)
    if format in GRAPH_WRITERS:
        text = GRAPH_WRITERS[format](to_networkx(model_or_network))
        with atomic_path(path) as graph_file:
            graph_file.write_text(text, encoding="utf-8")
        return {}
    from pgmpy.readwrite import BIFWriter, XMLBIFWriter

    network = only_network(model_or_network)
    check_discrete(network)
    states = variable_states(network)
    names = dict(zip(states, _identifiers(states, "v"), strict=True))
    renamed = {name: _identifiers(labels, "s") for name, labels in states.items()}
    plain_network = discrete_network(network, names, renamed)
    plain_network.name = "bnens"
    name_map = {
        names[name]: {"name": name, "states": dict(zip(renamed[name], labels, strict=True))}
        for name, labels in states.items()
    }
    with atomic_path(path) as model_file, atomic_path(map_path(path)) as map_file:
        model_file.write_text(str((BIFWriter if format == "bif" else XMLBIFWriter)(plain_network)), encoding="ascii")
        map_file.write_text(json.dumps(name_map, indent=1, ensure_ascii=False) + "\n", encoding="utf-8")
    return name_map


def export_format(path: PathLike, format: str | None = None) -> str:
    if format is None and Path(path).suffix.lower() not in FORMATS:
        raise ParameterError(f"The extension of {path} names no format. Use one of {', '.join(FORMATS)}.")
    return check_choice("format", format or FORMATS[Path(path).suffix.lower()], sorted(set(FORMATS.values())))


def map_path(path: PathLike) -> Path:
    return Path(f"{path}.names.json")


def _identifiers(labels: Iterable[Label], prefix: str) -> list[str]:
    """Readable identifiers that start with a letter and differ by more than case."""
    chosen: dict[str, str] = {}
    for label in labels:
        text = unicodedata.normalize("NFKD", str(label)).encode("ascii", "ignore").decode()
        text = re.sub(r"(?<![^(\[ ])-(?=\d|inf|$)", " minus ", text)
        for sign, word in _SIGNS.items():
            text = text.replace(sign, f" {word} ")
        text = _KEYWORDS.sub(lambda match: match[0].capitalize(), "_".join(re.findall("[A-Za-z0-9]+", text)))
        identifier = stem = text if text[:1].isalpha() else prefix + text
        number = len(chosen)
        while identifier.lower() in chosen:
            identifier, number = f"{stem}_{number}", number + 1
        chosen[identifier.lower()] = identifier
    return list(chosen.values())
