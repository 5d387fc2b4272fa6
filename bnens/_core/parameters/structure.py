"""The graph of a network over named features."""

from collections.abc import Iterable, Mapping, Sequence
from graphlib import CycleError, TopologicalSorter
from types import MappingProxyType
from typing import Any

from bnens._core.parameters.graph_forms import graph_parents, is_graph, model_string, string_parents, without_class
from bnens.exceptions import StructureError


class Structure:
    """The arcs between features. The class is implied, as a parent of each.

    Parameters
    ----------
    parents : {child: [parents]}
        A feature that appears only as a parent is a root.
    classless : features that lack the arc from the class
    """

    def __init__(self, parents: Mapping[Any, Sequence[Any]], *, classless: Iterable[Any] = ()) -> None:
        if not isinstance(parents, Mapping):
            raise StructureError(f"A structure is a mapping {{child: [parents]}}, not {parents!r}.")
        self._parents: dict[Any, tuple[Any, ...]] = {}
        for child, given in parents.items():
            listed = tuple(given) if isinstance(given, Iterable) and not isinstance(given, str) else None
            if listed is None or not all(isinstance(name, str) or hasattr(name, "__index__") for name in listed):
                raise StructureError(f"The parents of {child!r} must be a list of features, not {given!r}.")
            if len(set(listed)) < len(listed):
                raise StructureError(f"The parents of {child!r} repeat a feature: {list(listed)}. Name each once.")
            self._parents[child] = listed
        for parent in [parent for listed in self._parents.values() for parent in listed]:
            self._parents.setdefault(parent, ())
        self._classless = frozenset(classless)
        if strangers := self._classless - self._parents.keys():
            raise StructureError(f"classless names {sorted(strangers, key=str)}, which the structure does not have.")
        try:
            self._order = tuple(TopologicalSorter(self._parents).static_order())
        except CycleError as error:
            cycle = " -> ".join(map(str, error.args[1]))
            raise StructureError(f"The structure has a cycle: {cycle}. Remove one of these arcs.") from None

    @classmethod
    def naive(cls, features: Iterable[Any]) -> "Structure":
        """No arcs between features."""
        return cls(dict.fromkeys(features, ()))

    @classmethod
    def fork(cls, hub: Any, *others: Any) -> "Structure":
        """An arc from the hub to each other feature."""
        return cls({hub: (), **dict.fromkeys(others, (hub,))})

    @classmethod
    def collider(cls, hub: Any, *others: Any) -> "Structure":
        """An arc from each other feature to the hub."""
        return cls({hub: others})

    @classmethod
    def chain(cls, middle: Any, first: Any, last: Any) -> "Structure":
        """first -> middle -> last."""
        return cls({middle: (first,), last: (middle,)})

    @classmethod
    def from_graph(cls, graph: Any, target: Any = None) -> "Structure":
        """The structure of a directed graph.

        Parameters
        ----------
        graph : a networkx or pgmpy graph, or (parent, child) pairs
        target : the class variable, if the graph has it, default=None
            A feature with no arc from it is then classless. A graph of `interop.to_networkx` knows its own.

        Returns
        -------
        Structure
        """
        parents = graph_parents(graph)
        if target is None and is_graph(graph):
            target = graph.graph.get("target")
        if target is None:
            return cls(parents)
        among_features, classless = without_class(parents, target)
        return cls(among_features, classless=classless)

    @classmethod
    def from_string(cls, text: str, target: str) -> "Structure":
        """The structure of one of bnlearn's model strings.

        Parameters
        ----------
        text : str
            Each variable in brackets with its parents, as in "[y][a|y][b|a:y]".
        target : str
            The class variable. A feature with no arc from it is classless.

        Returns
        -------
        Structure
        """
        among_features, classless = without_class(string_parents(text), target)
        return cls(among_features, classless=classless)

    def to_string(self, target: str) -> str:
        """The structure as one of bnlearn's model strings.

        Parameters
        ----------
        target : str
            The name of the class variable.

        Returns
        -------
        str
        """
        if target in self._parents:
            raise StructureError(f"{target!r} is a feature of the structure. Give the name of the class variable.")
        parents: dict[Any, tuple[Any, ...]] = {target: ()}
        for name in self._order:
            parents[name] = self._parents[name] if name in self._classless else (*self._parents[name], target)
        return model_string(parents)

    @property
    def parents(self) -> Mapping[Any, tuple[Any, ...]]:
        """Each feature's parents, the class aside."""
        return MappingProxyType(self._parents)

    @property
    def features(self) -> tuple[Any, ...]:
        """Every feature, parents before their children."""
        return self._order

    @property
    def arcs(self) -> tuple[tuple[Any, Any], ...]:
        """The (parent, child) pairs between features."""
        return tuple((parent, child) for child in self._order for parent in self._parents[child])

    @property
    def classless(self) -> frozenset[Any]:
        """The features that lack the arc from the class."""
        return self._classless

    def family(self, feature: Any) -> tuple[Any, ...]:
        """The feature's parents, then the feature."""
        return (*self._parents[feature], feature)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Structure):
            return NotImplemented
        return (self._parents, self._classless) == (other._parents, other._classless)

    def __hash__(self) -> int:
        return hash((frozenset(self._parents.items()), self._classless))

    def __repr__(self) -> str:
        parents = {child: list(listed) for child, listed in self._parents.items()}
        classless = f", classless={sorted(self._classless, key=str)}" if self._classless else ""
        return f"Structure({parents}{classless})"

    def _repr_svg_(self) -> str | None:
        """The picture that a notebook shows, or None for the text alone."""
        from bnens.plots._notebook import structure_svg

        return structure_svg(self)
