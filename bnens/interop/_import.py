"""Reading a network from a BIF or XMLBIF file."""

import json
import re
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from bnens._basics.arguments import listing
from bnens._basics.atomic import PathLike
from bnens._core.data.columns import Column
from bnens._core.families.categorical.network_priors import EXPORTED_COLUMNS
from bnens._estimators.augmented import ANBClassifier
from bnens._estimators.network import NetworkClassifier
from bnens.exceptions import ModelFileError
from bnens.interop._export import FORMATS, NETWORK_WRITERS, map_path
from bnens.interop._pgmpy import EXPORTED_ORDER, from_pgmpy

NETWORK_FORMATS = {extension: format for extension, format in FORMATS.items() if format in NETWORK_WRITERS}
_WHOLE_NUMBER = re.compile(r"0|-?[1-9][0-9]*")


def read(path: PathLike, target: Any) -> ANBClassifier | NetworkClassifier:
    """Make a classifier with the structure and the tables of a BIF or XMLBIF file, as `from_pgmpy` does.

    If the names file that `export` wrote lies beside it, variables, states and cuts are the exported model's again.
    Otherwise they are the file's, and a variable whose states are all whole numbers takes numbers.

    Parameters
    ----------
    path : str or Path
        It ends in ".bif", or in ".xml", ".xmlbif" or ".bifxml".
    target : str
        The class variable, which may be any of them.

    Returns
    -------
    ANBClassifier or NetworkClassifier
        Fitted. It is a `NetworkClassifier` if the target has parents.

    Raises
    ------
    ModelFileError
        If the file is no whole network, or the names file beside it is another network's.
    StructureError
        If the target is not in the network.

    Examples
    --------
    >>> import bnens
    >>> X = bnens.datasets.load_sample("iris")
    >>> y = X.pop("class")
    >>> names = bnens.interop.export(bnens.TANClassifier().fit(X, y), "iris.bif")
    >>> bnens.interop.read("iris.bif", target="class").predict(X[::50]).tolist()
    ['setosa', 'versicolor', 'virginica']
    """
    path = Path(path)
    network = _parse(path)
    if not map_path(path).exists():
        return from_pgmpy(_renamed(network, _own_names(network)), target)
    try:
        names = json.loads(map_path(path).read_bytes())
        _check_names(network, names)
        renamed = _renamed(network, names)
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise ModelFileError(
            f"{map_path(path)} does not hold the names of {path}: {_reason(error)}. "
            "Export the model again, or move that file away to use the identifiers."
        ) from error
    return from_pgmpy(renamed, target)


def _parse(path: Path) -> Any:
    """The file as a pgmpy network with a table for every variable."""
    format = NETWORK_FORMATS.get(path.suffix.lower())
    if format is None:
        raise ModelFileError(f"The extension of {path} names no network format. Use {', '.join(NETWORK_FORMATS)}.")
    content = path.read_bytes()
    try:
        network, declared = _parse_bif(content) if format == "bif" else _parse_xmlbif(content)
        if not declared:
            raise ValueError("it declares no variable")
        if repeated := [name for name, count in Counter(declared).items() if count > 1]:
            raise ValueError(f"it declares {listing(repeated)} twice")
        network.check_model()
    except Exception as error:  # pgmpy's readers fail wherever a bad file happens to trip them
        raise ModelFileError(
            f"{path} cannot be read as {format.upper()}: {_reason(error)}. It needs the states and a whole table for "
            "each variable. Save it again from the program that made it."
        ) from error
    return network


def _parse_bif(content: bytes) -> tuple[Any, list[str]]:
    import chardet
    from pgmpy.readwrite import BIFReader

    found = chardet.detect(content, include_encodings=["utf-8", "utf-8-sig", "utf-16", "cp1252"])
    text = content.decode(found["encoding"] or "utf-8")
    # pgmpy finds a block's end only where the line ends with its brace.
    text = re.sub(r"\}(?!\s*;)", "}\n", "\n".join(text.splitlines()))
    reader = BIFReader(string=text + "\n")
    n_tables = len(re.findall(r"^\s*probability\s*\(", reader.network, flags=re.MULTILINE))
    if n_tables > len(reader.variable_cpds):
        raise ValueError("a table is cut short, or is there twice")
    return reader.get_model(), reader.variable_names


def _parse_xmlbif(content: bytes) -> tuple[Any, list[str]]:
    from xml.etree import ElementTree

    from pgmpy.readwrite import XMLBIFReader

    root = ElementTree.fromstring(content)
    if root.find("NETWORK") is None:
        raise ValueError("it has no NETWORK element")
    for element in root.iter():
        element.text = (element.text or "").strip()
    for variable in root.iter("VARIABLE"):
        if variable.get("TYPE", "nature") != "nature":
            raise ValueError(f"{variable.findtext('NAME')!r} is a decision or a utility")
    if len({element.text for element in root.iter("FOR")}) < len(list(root.iter("FOR"))):
        raise ValueError("a table is there twice")
    reader = XMLBIFReader(string=ElementTree.tostring(root, encoding="unicode"))
    reader.variable_property = {}  # free text, which pgmpy expects to be "key = value"
    return reader.get_model(), reader.variables


def _reason(error: Exception) -> str:
    if isinstance(error, KeyError):
        return f"{error} is not declared"
    if isinstance(error, AttributeError | IndexError | TypeError):
        return "a part is missing or malformed"
    return str(error).rstrip(".")


def _file_states(network: Any, variable: str) -> list[str]:
    return network.get_cpds(variable).state_names[variable]


def _own_names(network: Any) -> dict[str, Any]:
    """A map of names like that of `export`, for a file that has none."""
    names = {}
    for variable in network:
        states = _file_states(network, variable)
        are_numbers = all(_WHOLE_NUMBER.fullmatch(state) for state in states)
        names[variable] = {
            "name": variable,
            "states": {state: int(state) if are_numbers else state for state in states},
        }
    return names


def _check_names(network: Any, names: Mapping[str, Any]) -> None:
    if strangers := set(network) ^ set(names):
        raise ValueError(f"only one of them has {listing(sorted(strangers))}")
    for variable in network:
        if set(_file_states(network, variable)) != set(names[variable]["states"]):
            raise ValueError(f"they give {variable!r} different states")


def _renamed(network: Any, names: Mapping[str, Any]) -> Any:
    """The network under these names, without the states that `export` added."""
    from pgmpy.factors.discrete import TabularCPD
    from pgmpy.models import DiscreteBayesianNetwork

    name = {variable: names[variable]["name"] for variable in network}
    labels, positions = {}, {}
    for variable in network:
        real = {state: label for state, label in names[variable]["states"].items() if label is not None}
        labels[name[variable]] = list(real.values())
        positions[variable] = [_file_states(network, variable).index(state) for state in real]

    renamed = DiscreteBayesianNetwork()
    renamed.add_nodes_from(name.values())
    for cpd in network.get_cpds():
        child, *parents = (name[variable] for variable in cpd.variables)
        values = cpd.values[np.ix_(*(positions[variable] for variable in cpd.variables))]
        states = {variable: labels[variable] for variable in (child, *parents)}
        renamed.add_edges_from([(parent, child) for parent in parents])
        renamed.add_cpds(
            TabularCPD(child, len(values), values.reshape(len(values), -1), parents, values.shape[1:], states)
        )
    renamed.graph[EXPORTED_COLUMNS] = {
        entry["name"]: _binned_column(entry) for entry in names.values() if "cuts" in entry
    }
    for entry in names.values():
        if "features" in entry:
            renamed.graph[EXPORTED_ORDER] = (tuple(entry["features"]), entry["naming"])
    return renamed


def _binned_column(entry: Mapping[str, Any]) -> Column:
    cuts = tuple(map(float, entry["cuts"]))
    has_missing_state = "(missing)" in entry["states"].values()
    column = Column(entry["name"], "binned", cuts=cuts, missing_level=has_missing_state, is_date=bool(entry["is_date"]))
    if not column.is_consistent():
        raise ValueError(f"the cuts of {column.name!r} do not increase")
    return column
