"""The independences that a graph implies."""

from collections.abc import Hashable
from typing import Any

import networkx as nx

from bnens._basics.arguments import listing
from bnens.exceptions import ParameterError
from bnens.graphs._forms import GraphLike, acyclic, as_graph, documents_graph, named_nodes


@documents_graph
def markov_blanket(graph: GraphLike, node: Any) -> set[Hashable]:
    """Find the variables that make a node independent of all the others.

    They are its parents, its children and its children's other parents. Once they are known, nothing else helps to
    predict it.

    Parameters
    ----------
    $graph
    node : str
        One of the graph's variables. Of a list of them, the blanket is that of the whole group.

    Returns
    -------
    set
        The names in the blanket, without the node itself.

    See Also
    --------
    d_separated : Ask about any other independence.

    Examples
    --------
    >>> import bnens
    >>> graph = "[rain][sprinkler][wet|rain:sprinkler][slip|wet]"
    >>> sorted(bnens.graphs.markov_blanket(graph, "rain"))
    ['sprinkler', 'wet']
    """
    dag = acyclic(as_graph(graph))
    nodes = named_nodes(dag, node)
    with_children = nodes.union(*(dag.succ[own] for own in nodes))
    return with_children.union(*(dag.pred[own] for own in with_children)) - nodes


@documents_graph
def d_separated(graph: GraphLike, a: Any, b: Any, given: Any = ()) -> bool:
    """Tell whether a graph implies that two variables are independent, given some others.

    Parameters
    ----------
    $graph
    a, b : str or list of str
        Two variables, or two groups of them.
    given : str or list of str, default=()
        The variables whose values are known.

    Returns
    -------
    bool
        True if `given` blocks every path between `a` and `b`, so that they are independent whatever the tables hold.

    See Also
    --------
    markov_blanket : What separates a variable from all the rest.

    Examples
    --------
    Two causes are independent until their common effect is known:

    >>> import bnens
    >>> graph = "[rain][sprinkler][wet|rain:sprinkler]"
    >>> bnens.graphs.d_separated(graph, "rain", "sprinkler")
    True
    >>> bnens.graphs.d_separated(graph, "rain", "sprinkler", given="wet")
    False
    """
    dag = acyclic(as_graph(graph))
    first, second, known = (named_nodes(dag, names) for names in (a, b, () if given is None else given))
    if repeated := (first & second) | (known & (first | second)):
        raise ParameterError(
            f"{listing(sorted(repeated, key=str))} is in more than one of a, b and given. Name it once."
        )
    return bool(nx.is_d_separator(dag, first, second, known))
