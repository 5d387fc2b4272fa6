"""The graph of a network over named features, and its forms in other programs."""

import numbers
import re
from collections.abc import Iterable, Mapping, Sequence
from graphlib import CycleError, TopologicalSorter
from types import MappingProxyType
from typing import Any

from bnens._basics.arguments import listing, suggestion
from bnens._basics.hooks import notebook_picture
from bnens._core.graphs.elimination import with_ancestors
from bnens.exceptions import StructureError

# For each variable of a graph, its parents. The class may be one of the variables.
Parents = dict[Any, list[Any]]
_NAME = r"[^\[\]|:]+"
_FAMILY = re.compile(rf"\[({_NAME})(?:\|({_NAME}(?::{_NAME})*))?\]\s*")


class Structure:
    """The graph of a network: the arcs between its features, and those from and to the class.

    The class is not named. It is a parent of every feature, but for those in `classless` and its own ancestors. A
    structure holds no probabilities: give it to `NetworkClassifier` to fit them. It cannot be changed, and can be
    compared and hashed. A notebook shows it as a picture, if it has at most 60 features and 120 arcs between them.

    Parameters
    ----------
    parents : dict of {feature: list of features}
        Each feature's parents, the class aside. A feature that appears only as a parent has none of its own. The
        order of the parents is that of the table's axes, and matters to `BackOff`.
    classless : iterable of features, default=()
        The features that lack the arc from the class.
    class_parents : list of features, default=()
        The features that have an arc into the class, in the order of the axes of its table. They and their ancestors
        are classless, whether `classless` names them or not.

    Raises
    ------
    StructureError
        If the arcs make a cycle, a parent is repeated, or `classless` names an unknown feature.

    See Also
    --------
    NetworkClassifier : Fit the tables of a given structure.
    Network : A structure with its tables.

    Examples
    --------
    >>> from bnens import Structure
    >>> structure = Structure({"income": ["age"], "debt": ["income", "age"]})
    >>> structure.arcs
    (('age', 'income'), ('income', 'debt'), ('age', 'debt'))
    >>> structure.to_string("default")
    '[default][age|default][income|age:default][debt|income:age:default]'
    >>> Structure.fork("age", "income", "debt")
    Structure({'age': [], 'income': ['age'], 'debt': ['age']})
    >>> Structure({"xray": []}, class_parents=["smoker"]).to_string("cancer")
    '[smoker][cancer|smoker][xray|cancer]'
    """

    def __init__(
        self, parents: Mapping[Any, Sequence[Any]], *, classless: Iterable[Any] = (), class_parents: Sequence[Any] = ()
    ) -> None:
        if not isinstance(parents, Mapping):
            raise StructureError(f"A structure is a mapping {{child: [parents]}}, not {parents!r}.")
        self._parents = {child: _checked_parents(repr(child), given) for child, given in parents.items()}
        self._class_parents = _checked_parents("the class", class_parents)
        for parent in [parent for listed in (*self._parents.values(), self._class_parents) for parent in listed]:
            self._parents.setdefault(parent, ())
        self._order = _parents_first(self._parents)
        # An arc from the class to one of its ancestors would close a cycle.
        self._classless = frozenset([*classless, *with_ancestors(self._parents, self._class_parents)])
        if strangers := self._classless - self._parents.keys():
            raise StructureError(f"classless names {sorted(strangers, key=str)}, which the structure does not have.")

    @classmethod
    def naive(cls, features: Iterable[Any]) -> "Structure":
        """Build the structure of naive Bayes, which has no arcs between features.

        Parameters
        ----------
        features : iterable of str or int
            The features' names.

        Returns
        -------
        Structure
            Each feature has the class as its only parent.
        """
        return cls(dict.fromkeys(features, ()))

    @classmethod
    def fork(cls, hub: Any, *others: Any) -> "Structure":
        """Build a fork, in which one feature is the parent of all the others.

        Parameters
        ----------
        hub : str or int
            The common parent, also called the superparent.
        *others : str or int
            Its children, which are independent given the hub and the class.

        Returns
        -------
        Structure
            With an arc from the hub to each other feature.
        """
        return cls({hub: (), **dict.fromkeys(others, (hub,))})

    @classmethod
    def collider(cls, hub: Any, *others: Any) -> "Structure":
        """Build a collider, in which one feature is the child of all the others.

        Parameters
        ----------
        hub : str or int
            The common child. Its table has a row for each combination of its parents' states.
        *others : str or int
            Its parents.

        Returns
        -------
        Structure
            With an arc from each other feature to the hub.
        """
        return cls({hub: others})

    @classmethod
    def chain(cls, middle: Any, first: Any, last: Any) -> "Structure":
        """Build a chain of three features: first -> middle -> last.

        Parameters
        ----------
        middle : str or int
            The feature between the other two. It is named first, as the hub of a `fork` is.
        first : str or int
            Its parent.
        last : str or int
            Its child.

        Returns
        -------
        Structure
            With those two arcs.
        """
        return cls({middle: (first,), last: (middle,)})

    @classmethod
    def from_graph(cls, graph: Any, target: Any = None) -> "Structure":
        """Read the structure of a directed graph.

        Parameters
        ----------
        graph : networkx or pgmpy graph, or list of (parent, child) pairs
            The arcs, with or without those from the class.
        target : str, default=None
            The class variable, if the graph has it. It may have parents, and a feature with no arc from it is
            classless. A graph of `interop.to_networkx` knows its own.

        Returns
        -------
        Structure
            Over every node but the class.

        Examples
        --------
        >>> from bnens import Structure
        >>> Structure.from_graph([("y", "a"), ("a", "b")], target="y")
        Structure({'a': [], 'b': ['a']}, classless=['b'])
        """
        parents = graph_parents(graph)
        if target is None and is_graph(graph):
            target = graph.graph.get("target")
        return cls(parents) if target is None else around_class(parents, target)

    @classmethod
    def from_string(cls, text: str, target: str) -> "Structure":
        """Read one of bnlearn's model strings.

        Parameters
        ----------
        text : str
            Each variable in brackets with its parents, as in ``"[y][a|y][b|a:y]"``.
        target : str
            The class variable. It may have parents, and a feature with no arc from it is classless.

        Returns
        -------
        Structure
            Over every variable but the class.

        Examples
        --------
        >>> from bnens import Structure
        >>> Structure.from_string("[y][a|y][b|a:y]", target="y")
        Structure({'a': [], 'b': ['a']})
        """
        return around_class(string_parents(text), target)

    def to_string(self, target: str) -> str:
        """Write the structure as one of bnlearn's model strings.

        Parameters
        ----------
        target : str
            The name to give the class variable. No feature may have it.

        Returns
        -------
        str
            Each variable in brackets with its parents, as in ``"[y][a|y][b|a:y]"``.
        """
        if target in self._parents:
            raise StructureError(f"{target!r} is a feature of the structure. Give the name of the class variable.")
        return model_string(with_class(self, target))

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

    @property
    def class_parents(self) -> tuple[Any, ...]:
        """The features that have an arc into the class, in the order of the axes of its table."""
        return self._class_parents

    def family(self, feature: Any) -> tuple[Any, ...]:
        """List a feature's parents and then the feature, the class aside.

        Parameters
        ----------
        feature : str or int
            One of `features`.

        Returns
        -------
        tuple
            The features that its conditional probability table is over, in the order of the table's axes.
        """
        return (*self._parents[feature], feature)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Structure):
            return NotImplemented
        return all(getattr(self, part) == getattr(other, part) for part in ("_parents", "_classless", "_class_parents"))

    def __hash__(self) -> int:
        return hash((frozenset(self._parents.items()), self._classless, self._class_parents))

    def __repr__(self) -> str:
        parents = {child: list(listed) for child, listed in self._parents.items()}
        classless = f", classless={sorted(self._classless, key=str)}" if self._classless else ""
        of_class = f", class_parents={list(self._class_parents)}" if self._class_parents else ""
        return f"Structure({parents}{classless}{of_class})"

    def _repr_svg_(self) -> str | None:
        """The picture that a notebook shows, or None for the text alone."""
        return notebook_picture(self)


def _checked_parents(owner: str, given: Any) -> tuple[Any, ...]:
    listed = tuple(given) if isinstance(given, Iterable) and not isinstance(given, str) else None
    if listed is None or not all(isinstance(name, str) or hasattr(name, "__index__") for name in listed):
        raise StructureError(f"The parents of {owner} must be a list of features, not {given!r}.")
    if len(set(listed)) < len(listed):
        raise StructureError(f"The parents of {owner} repeat a feature: {list(listed)}. Name each once.")
    return listed


def _parents_first(parents: Mapping[Any, Sequence[Any]]) -> tuple[Any, ...]:
    try:
        return tuple(TopologicalSorter(parents).static_order())
    except CycleError as error:
        cycle = " -> ".join(map(str, error.args[1]))
        raise StructureError(f"The structure has a cycle: {cycle}. Remove one of these arcs.") from None


def scopes_of(structure: Structure) -> list[tuple[Any, ...]]:
    """The features of each of its tables: every feature with its parents, and then the class's parents, if any."""
    scopes = [structure.family(name) for name in structure.features]
    return [*scopes, structure.class_parents] if structure.class_parents else scopes


# Graphs as other programs give them: networkx and pgmpy graphs, lists of arcs, and bnlearn's model strings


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


def around_class(parents: Mapping[Any, Sequence[Any]], target: Any) -> Structure:
    """The structure of a graph that has the class among its variables."""
    graph = Structure(parents).parents  # which refuses a cycle through the class too
    if target not in graph:
        raise StructureError(f"The graph has no variable {target!r}. {suggestion(target, map(str, graph))}")
    features = {name: [parent for parent in own if parent != target] for name, own in graph.items() if name != target}
    classless = [name for name in features if target not in graph[name]]
    return Structure(features, classless=classless, class_parents=graph[target])


def with_class(structure: Structure, target: Any) -> Parents:
    """The inverse of `around_class`: every variable's parents, with parents before their children."""
    above = set(with_ancestors(structure.parents, structure.class_parents))
    parents = {name: list(structure.parents[name]) for name in structure.features if name in above}
    parents[target] = list(structure.class_parents)
    for name in structure.features:
        parents[name] = [*structure.parents[name], *([] if name in structure.classless else [target])]
    return parents
