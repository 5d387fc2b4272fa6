"""Constructor calls as plain data, from a closed registry of classes. Cards and saved models share this form."""

import datetime
import inspect
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

import bnens
from bnens._basics.arguments import suggestion
from bnens._basics.limits import MAX_NESTING
from bnens._core.families.categorical.expert_tables import ExpertTable
from bnens._core.graphs.structure import graph_parents, is_arc_list, is_graph
from bnens.exceptions import CardError, ParameterError

# The classes that a card or a saved model may name.
MODELS = {
    "ADEClassifier",
    "ANBClassifier",
    "AODEClassifier",
    "BayesForestClassifier",
    "BayesianTANClassifier",
    "BoostedForestClassifier",
    "BootstrapEnsembleClassifier",
    "DecisionClassifier",
    "DiverseNetworksClassifier",
    "EnsembleClassifier",
    "GaussianNetworkClassifier",
    "HillClimbingClassifier",
    "KDBClassifier",
    "NaiveBayesClassifier",
    "NegativeCorrelationClassifier",
    "NetworkClassifier",
    "PosteriorClassifier",
    "PrunedEnsembleClassifier",
    "ScorecardClassifier",
    "SemiSupervisedClassifier",
    "SubspaceADEClassifier",
    "SubspaceEnsembleClassifier",
    "TANClassifier",
}
PARTS = {
    "BackOff",
    "BDeu",
    "Dirichlet",
    "Discretizer",
    "KnownVariance",
    "NormalGamma",
    "Prior",
    "Structure",
}
_CLASSES = MODELS | PARTS


def build(value: Any, depth: int = 0) -> Any:
    """The object that plain data describes. A table with a `type` is a call of that class."""
    if depth > MAX_NESTING:
        raise CardError(f"It is nested more than {MAX_NESTING} deep. Flatten it.")
    if isinstance(value, list):
        return [build(item, depth + 1) for item in value]
    if not isinstance(value, Mapping):
        return value
    entries = {key: build(item, depth + 1) for key, item in value.items()}
    if not isinstance(entries.get("type"), str):  # a structure may well have a feature named "type"
        return entries
    name = entries.pop("type")
    if name == "Pairs":
        return dict(entries["pairs"])
    if name == "Graph":
        import networkx as nx

        graph = nx.DiGraph(**entries["attributes"])
        graph.add_nodes_from(entries["nodes"])
        graph.add_edges_from(entries["arcs"])
        return graph
    if name == "AbsentFunction":
        return AbsentFunction(str(entries["name"]))
    if name not in _CLASSES:
        raise CardError(f"type = {name!r} is not known. {suggestion(name, _CLASSES)}")
    constructor = getattr(bnens, name)
    check_arguments(name, entries, inspect.signature(constructor).parameters)
    try:
        return constructor(**entries)
    except TypeError as error:
        raise CardError(f"{name} cannot be built: {error}.") from error


def check_arguments(owner: str, given: Iterable[str], known: Iterable[str]) -> None:
    known = list(known)
    for key in given:
        if key not in known:
            raise CardError(f"{owner} has no argument {key!r}. {suggestion(key, known)}")


def describe(value: Any) -> Any:
    """The inverse of `build`, as data that JSON can hold."""
    if isinstance(value, datetime.date | np.datetime64):
        return str(value)
    if isinstance(value, datetime.timedelta | np.timedelta64):
        return float(value / np.timedelta64(1, "s"))
    if isinstance(value, np.generic):
        return value.item()
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, np.random.RandomState):
        return None  # what it drew is stored, so it is not needed again
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, ExpertTable):
        return describe(value.to_data())
    if is_graph(value):
        return _describe_graph(value)
    name = type(value).__name__
    if name in _CLASSES and type(value) is getattr(bnens, name):
        arguments = inspect.signature(type(value)).parameters
        spec = {"type": name, **{key: describe(getattr(value, key)) for key in arguments}}
        for key in arguments:  # JSON has no tuples, so such a default would come back as a list
            if isinstance(default := arguments[key].default, tuple) and spec[key] == list(default):
                del spec[key]
        if name == "Prior" and not isinstance(value.tables, Mapping):
            del spec["default"]
        if name == "NormalGamma" and not value.pooling:  # so that releases without it still read the file
            del spec["pooling"]
        return spec
    if isinstance(value, Mapping) and not (value and is_arc_list(value)):  # a graph's edges are a mapping too
        if all(isinstance(key, str) for key in value) and not isinstance(value.get("type"), str):
            return {key: describe(item) for key, item in value.items()}
        return {"type": "Pairs", "pairs": [[describe(key), describe(item)] for key, item in value.items()]}
    if isinstance(value, Iterable) and not hasattr(value, "fit"):
        items = sorted(value, key=str) if isinstance(value, set | frozenset) else value
        return [describe(item) for item in items]
    if callable(value):
        return {"type": "AbsentFunction", "name": getattr(value, "__name__", getattr(value, "name", name))}
    raise CardError(f"{name} is not one of bnens's own classes")


def _describe_graph(graph: Any) -> dict[str, Any]:
    parents = graph_parents(graph)
    arcs = [(parent, child) for child, listed in parents.items() for parent in listed]
    attributes = {"target": graph.graph["target"]} if "target" in graph.graph else {}
    return {"type": "Graph", **describe({"nodes": list(parents), "arcs": arcs, "attributes": attributes})}


@dataclass(frozen=True)
class AbsentFunction:
    """What stands in a saved model for the user's function. A file holds no code."""

    name: str

    def __call__(self, *arguments: Any) -> NoReturn:
        raise ParameterError(
            f"This model was saved with the structures that the function {self.name} chose, but not with the "
            "function. To fit it again, give the function with set_params."
        )
