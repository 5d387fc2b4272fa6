"""Graphs as other programs give them: networkx and pgmpy graphs, lists of arcs, and bnlearn's model strings."""

import numbers
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from bnens._basics.arguments import listing, suggestion
from bnens.exceptions import StructureError

# For each variable of a graph, its parents. The class may be one of the variables.
Parents = dict[Any, list[Any]]

_NAME = r"[^\[\]|:]+"
_FAMILY = re.compile(rf"\[({_NAME})(?:\|({_NAME}(?::{_NAME})*))?\]\s*")


def is_graph(value: Any) -> bool:
    """Whether it is a networkx graph, as pgmpy's are too."""
    return hasattr(value, "is_directed") and hasattr(value, "nodes")


def is_model_string(value: Any) -> bool:
    return isinstance(value, str) and value.lstrip().startswith("[")


def is_arc(value: Any) -> bool:
    """Whether it is a pair of names or indices."""
    if not isinstance(value, list | tuple) or len(value) != 2:
        return False
    return all(isinstance(end, str | numbers.Integral) for end in value)


def is_arc_list(value: Any) -> bool:
    """Whether it is a collection of pairs, such as a list or a graph's `edges`."""
    if isinstance(value, str | dict) or not isinstance(value, Iterable) or not hasattr(value, "__len__"):
        return False
    return all(is_arc(item) for item in value)


def graph_parents(graph: Any) -> Parents:
    """Of a directed graph, or of (parent, child) pairs."""
    if is_graph(graph):
        if not graph.is_directed():
            raise StructureError("The graph is undirected. Give each arc a direction, as in a networkx.DiGraph.")
        return {node: list(graph.predecessors(node)) for node in graph.nodes}
    if isinstance(graph, str) or not isinstance(graph, Iterable):
        raise StructureError(f"Expected a directed graph or a list of (parent, child) pairs, not {graph!r}.")
    parents: Parents = {}
    for arc in graph:
        if not is_arc(arc):
            raise StructureError(f"An arc must be a (parent, child) pair of names, not {arc!r}.")
        parent, child = arc
        parents.setdefault(parent, [])
        if parent not in parents.setdefault(child, []):
            parents[child].append(parent)
    return parents


def string_parents(text: str) -> Parents:
    """Of a model string such as "[y][a|y][b|a:y]"."""
    if not isinstance(text, str) or not text.strip():
        raise StructureError(f'A model string is text such as "[y][a|y][b|a:y]", not {text!r}.')
    parents: Parents = {}
    text, position = text.strip(), 0
    while position < len(text):
        family = _FAMILY.match(text, position)
        if family is None:
            raise StructureError(
                f"The model string cannot be read from {text[position : position + 30]!r} on. "
                "Write each variable as [child] or [child|parent:parent]."
            )
        child, listed = family.groups()
        if child in parents:
            raise StructureError(f"The model string has {child!r} twice. Give all its parents in one bracket.")
        parents[child] = listed.split(":") if listed else []
        position = family.end()
    for child, listed in parents.items():
        for parent in listed:
            if parent not in parents:
                raise StructureError(
                    f"The model string gives {child!r} the parent {parent!r}, which has no bracket of its own. "
                    f"Add [{parent}], or correct the name."
                )
    return parents


def model_string(parents: Mapping[Any, Sequence[Any]]) -> str:
    """The inverse of `string_parents`."""
    if unwritable := [name for name in parents if not re.fullmatch(_NAME, str(name))]:
        raise StructureError(
            f"A model string cannot hold {listing(unwritable)}, as it keeps [, ], | and : for itself. Rename them."
        )
    families = []
    for child, listed in parents.items():
        given = "|" + ":".join(map(str, listed)) if listed else ""
        families.append(f"[{child}{given}]")
    return "".join(families)


def without_class(parents: Parents, target: Any) -> tuple[Parents, list[Any]]:
    """The parents among the features, and the features that lack the arc from the class."""
    if target not in parents:
        raise StructureError(f"The graph has no variable {target!r}. {suggestion(target, map(str, parents))}")
    if parents[target]:
        raise StructureError(
            f"The target {target!r} has the parents {listing(parents[target])}, but the class must be a root. "
            "Reverse those arcs, or choose another target."
        )
    features = [name for name in parents if name != target]
    among_features = {name: [parent for parent in parents[name] if parent != target] for name in features}
    return among_features, [name for name in features if target not in parents[name]]
