"""Constructor calls as plain data, from a closed registry of classes. Cards and saved models share this form."""

import datetime
import inspect
import os
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

import bnens
from bnens._basics.arguments import suggestion
from bnens._basics.limits import MAX_NESTING
from bnens._core.parameters.expert_tables import ExpertTable
from bnens._core.parameters.graph_forms import graph_parents, is_arc_list, is_graph, is_model_string
from bnens.cards._functions import AbsentFunction
from bnens.exceptions import CardError

# The classes that a card or a saved model may name, each with the first saved format that has it.
MODELS = {
    "ADEClassifier": 1,
    "ANBClassifier": 1,
    "AODEClassifier": 1,
    "BayesForestClassifier": 1,
    "BayesianTANClassifier": 2,
    "BoostedForestClassifier": 2,
    "BootstrapEnsembleClassifier": 1,
    "DecisionClassifier": 2,
    "EnsembleClassifier": 2,
    "HillClimbingClassifier": 2,
    "KDBClassifier": 1,
    "NaiveBayesClassifier": 1,
    "NegativeCorrelationClassifier": 1,
    "PosteriorClassifier": 2,
    "PrunedEnsembleClassifier": 1,
    "ScorecardClassifier": 2,
    "SemiSupervisedClassifier": 1,
    "SubspaceADEClassifier": 1,
    "SubspaceEnsembleClassifier": 1,
    "TANClassifier": 1,
}
PARTS = {
    "BackOff": 1,
    "BDeu": 1,
    "Dirichlet": 1,
    "Discretizer": 1,
    "KnownVariance": 1,
    "NormalGamma": 1,
    "Prior": 1,
    "Structure": 1,
}
_CLASSES = MODELS | PARTS
# Arguments that format 1 does not have. At their defaults they are left out, so that its readers can open the file.
_LATER_ARGUMENTS = ("weight_kind", "required", "forbidden", "n_parents", "weighting", "per_state")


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
        for key in _LATER_ARGUMENTS:
            if key in arguments and spec[key] == describe(arguments[key].default):
                del spec[key]
        if name == "Prior" and not isinstance(value.tables, Mapping):
            del spec["default"]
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


def oldest_format(spec: Any) -> int:
    """The first saved format whose readers can build what `describe` gave."""
    if isinstance(spec, list):
        return max(map(oldest_format, spec), default=1)
    if not isinstance(spec, dict):
        return 1
    own, name = 1, spec.get("type")
    if isinstance(name, str) and name != "Pairs":
        own = 2 if _has_later_arguments(spec) else _CLASSES.get(name, 2)
    return max(own, oldest_format(list(spec.values())))


def _has_later_arguments(spec: Mapping[str, Any]) -> bool:
    """Arguments, or forms of their values, that format 1 does not have."""
    if any(key in spec for key in _LATER_ARGUMENTS) or spec.get("estimate") == "predictive":
        return True
    if isinstance(spec.get("numeric"), dict) and spec["numeric"].get("type") != "Discretizer":
        return True
    if spec["type"] == "Prior":
        return "default" in spec or "counts" in (spec["classes"] or {})
    if spec["type"] == "ANBClassifier":
        return isinstance(spec["structure"], list) or is_model_string(spec["structure"])
    return spec["type"] == "BackOff" and isinstance(spec["strength"], dict)
