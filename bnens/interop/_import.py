"""Reading a network from another program's file."""

import gzip
import json
import re
import zlib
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
from bnens.interop._export import map_path
from bnens.interop._network_file import MalformedError, NetworkFile
from bnens.interop._pgmpy import EXPORTED_ORDER, from_pgmpy
from bnens.interop._text_formats import read_bif, read_net
from bnens.interop._xml_formats import read_xdsl, read_xmlbif

# For each extension, the format's name and its reader.
NETWORK_FORMATS = {
    ".bif": ("BIF", read_bif),
    **dict.fromkeys((".xml", ".xmlbif", ".bifxml"), ("XMLBIF", read_xmlbif)),
    ".net": ("Hugin's NET", read_net),
    ".xdsl": ("GeNIe's XDSL", read_xdsl),
}
_WHOLE_NUMBER = re.compile(r"0|-?[1-9][0-9]*")
# After decompression. The largest published networks take 6 MB.
_MAX_BYTES = 200_000_000


def read(path: PathLike, target: Any) -> ANBClassifier | NetworkClassifier:
    """Make a classifier with the structure and the tables of a network file, as `from_pgmpy` does.

    If the names file that `export` wrote lies beside it, variables, states and cuts are the exported model's again.
    Otherwise they are the file's, and a variable whose states are all whole numbers takes numbers.

    Parameters
    ----------
    path : str or Path
        A file of discrete chance nodes: BIF (".bif"), XMLBIF (".xml", ".xmlbif" or ".bifxml"), Hugin's ".net" or
        GeNIe's ".xdsl". Any of them may be compressed, as in ".bif.gz".
    target : str
        The class variable, which may be any of them.

    Returns
    -------
    ANBClassifier or NetworkClassifier
        Fitted. It is a `NetworkClassifier` if the target has parents.

    Raises
    ------
    ModelFileError
        If the file is no whole network, with the line or the variable at fault. Also if the names file beside it is
        another network's.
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
    return from_pgmpy(read_pgmpy(path), target)


def read_pgmpy(path: PathLike) -> Any:
    """The file as a pgmpy network, under the names of the model that it was exported from, if any."""
    path = Path(path)
    network = _parse(path)
    if not map_path(path).exists():
        return _renamed(network, _own_names(network))
    try:
        names = json.loads(map_path(path).read_bytes())
        _check_names(network, names)
        return _renamed(network, names)
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise ModelFileError(
            f"{map_path(path)} does not hold the names of {path}: {_reason(error)}. "
            "Export the model again, or move that file away to use the identifiers."
        ) from error


def is_network_file(path: PathLike) -> bool:
    """Whether its name says so."""
    return _extension(path) in NETWORK_FORMATS


def _extension(path: PathLike) -> str:
    return Path(Path(path).name.lower().removesuffix(".gz")).suffix


def _parse(path: Path) -> NetworkFile:
    if not is_network_file(path):
        raise ModelFileError(
            f"The extension of {path} names no network format. Use {', '.join(NETWORK_FORMATS)}, with or without .gz."
        )
    format, reader = NETWORK_FORMATS[_extension(path)]
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            content = file.read(_MAX_BYTES + 1)
        if len(content) > _MAX_BYTES:
            raise MalformedError(f"it is past the limit of {_MAX_BYTES:,} bytes")
        network = reader(content)
        network.check_whole()
    except (ValueError, EOFError, gzip.BadGzipFile, zlib.error) as error:
        reason = str(error).rstrip(". ")
        raise ModelFileError(
            f"{path} cannot be read as {format}: {reason}{'' if reason.endswith(('?', ';')) else '.'} Correct that, or "
            "save it again from the program that made it."
        ) from error
    return network


def _reason(error: Exception) -> str:
    if isinstance(error, KeyError):
        return f"{error} is not declared"
    if isinstance(error, AttributeError | IndexError | TypeError):
        return "a part is missing or malformed"
    return str(error).rstrip(".")


def _own_names(network: NetworkFile) -> dict[str, Any]:
    """A map of names like that of `export`, for a file that has none."""
    names = {}
    for variable, states in network.states.items():
        are_numbers = all(_WHOLE_NUMBER.fullmatch(state) for state in states)
        names[variable] = {
            "name": variable,
            "states": {state: int(state) if are_numbers else state for state in states},
        }
    return names


def _check_names(network: NetworkFile, names: Mapping[str, Any]) -> None:
    if strangers := set(network.states) ^ set(names):
        raise ValueError(f"only one of them has {listing(sorted(strangers))}")
    for variable, states in network.states.items():
        if set(states) != set(names[variable]["states"]):
            raise ValueError(f"they give {variable!r} different states")


def _renamed(network: NetworkFile, names: Mapping[str, Any]) -> Any:
    """The pgmpy network under these names, without the states that `export` added."""
    from pgmpy.factors.discrete import TabularCPD
    from pgmpy.models import DiscreteBayesianNetwork

    name = {variable: names[variable]["name"] for variable in network.states}
    labels, positions = {}, {}
    for variable, own in network.states.items():
        real = {state: label for state, label in names[variable]["states"].items() if label is not None}
        labels[name[variable]] = list(real.values())
        positions[variable] = [own.index(state) for state in real]

    renamed = DiscreteBayesianNetwork()
    renamed.add_nodes_from(name.values())
    for variable, (given, table) in network.tables.items():
        child, *parents = (name[own] for own in (variable, *given))
        values = np.moveaxis(table, -1, 0)[np.ix_(*(positions[own] for own in (variable, *given)))]
        states = {own: labels[own] for own in (child, *parents)}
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
