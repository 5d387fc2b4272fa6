"""Variable elimination: the sum of a product of tables over some of their variables.

To eliminate a variable, multiply the tables that have it, and sum the product over its states::

    sum over a, b of P(a) P(b | a) P(c | b)  =  sum over b of P(c | b) * [sum over a of P(a) P(b | a)]

The variables of such a product are a *clique*. The cost is the joint states of the cliques, which depend on the order.
So `plan_elimination` finds an order from the scopes alone, the caller checks its cost, and `eliminate` does the sums.
"""

import math
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import reduce
from itertools import combinations
from typing import NamedTuple

import numpy as np

from bnens._basics.arguments import listing
from bnens._basics.limits import MAX_CELLS, MAX_HIDDEN_STATES
from bnens.exceptions import DataError, StructureError

# An order whose cliques have no more joint states than this is not worth improving.
_CHEAP_STATES = 4096

# For each variable not yet eliminated: itself, and every variable that shares a table with it.
Neighbors = Mapping[str, set[str]]
# The cost of eliminating a variable next, from the variable, the neighbors and each variable's number of states.
Heuristic = Callable[[str, Neighbors, Mapping[str, int]], float]


class LogFactor(NamedTuple):
    """A table of logs whose last axes are those of `variables`. Axes before them, such as rows, broadcast."""

    variables: tuple[str, ...]
    logs: np.ndarray


class Plan(NamedTuple):
    """An `order` of elimination, its `largest` clique, and the number of that clique's joint states."""

    order: list[str]
    largest: set[str]
    most_states: int


def log_marginal(tables: Mapping[str, LogFactor], kept: Sequence[str], advice: str) -> np.ndarray:
    """log P(kept), with an axis for each, in a network that has a table log P(variable | parents) for each variable.

    Only the ancestors of `kept` take part: from the leaves upward, the table of every other variable sums to one.
    `advice` ends the message that refuses too large a sum.
    """
    scopes = {name: table.variables for name, table in tables.items()}
    factors = [tables[name] for name in with_ancestors(scopes, kept)]
    sizes = {name: size for names, logs in factors for name, size in zip(names, logs.shape, strict=True)}
    plan = plan_elimination([factor.variables for factor in factors], sizes, kept)
    if plan.most_states > MAX_CELLS:
        summed = [name for name in sizes if name in plan.largest]
        raise StructureError(
            f"Summing over {listing(summed)} takes a table past the limit of {MAX_CELLS:,} cells. {advice}"
        )
    return eliminate(factors, plan.order, kept)


def with_ancestors(parents: Mapping[str, Sequence[str]], variables: Iterable[str]) -> list[str]:
    """These variables, their parents, the parents of those, and so on."""
    found = list(dict.fromkeys(variables))
    seen = set(found)
    for name in found:  # the list grows as it is read
        found += [parent for parent in parents[name] if parent not in seen]
        seen.update(parents[name])
    return found


def too_many_terms(missing: Sequence[str]) -> DataError:
    """The error for a row whose `missing` values make a clique of more than `MAX_HIDDEN_STATES` joint states."""
    return DataError(
        f"A row lacks {listing(missing)}, which the network ties together: summing them out would take more "
        f'than {MAX_HIDDEN_STATES:,} terms. Fit with missing="category", or use fewer parents.'
    )


# The sums


def eliminate(factors: Sequence[LogFactor], order: Iterable[str], kept: Sequence[str] = ()) -> np.ndarray:
    """The log of the factors' product, summed over the variables of `order`. Those `kept` are its last axes."""
    for name in order:
        bucket = [factor for factor in factors if name in factor.variables]
        others = tuple(dict.fromkeys(other for factor in bucket for other in factor.variables if other != name))
        summed = np.logaddexp.reduce(_log_product(bucket, (name, *others)), axis=-1 - len(others))
        factors = [*(factor for factor in factors if name not in factor.variables), LogFactor(others, summed)]
    return _log_product(factors, kept)


def _log_product(factors: Sequence[LogFactor], variables: Sequence[str]) -> np.ndarray:
    """The sum of the factors' logs, over `variables`, which must include all of theirs."""
    terms = []
    for own, logs in factors:
        n_leading = logs.ndim - len(own)
        axes = [n_leading + own.index(name) for name in variables if name in own]
        # A variable that the factor lacks gets an axis of length one, along which it broadcasts.
        index = [slice(None) if name in own else None for name in variables]
        terms.append(logs.transpose(*range(n_leading), *axes)[..., *index] if variables else logs)
    return reduce(np.add, terms)


# The order


def plan_elimination(scopes: Sequence[Sequence[str]], sizes: Mapping[str, int], kept: Collection[str] = ()) -> Plan:
    """An order for all the variables of these tables but `kept`. `sizes` has each variable's number of states.

    Finding the best order is NP-hard, and each greedy heuristic does badly on some graphs. So they are tried from the
    quickest on, until one gives a cheap order.
    """
    plans = []
    for heuristic in (fewest_states, fewest_neighbors, least_fill):
        steps = list(greedy_steps(scopes, sizes, heuristic, kept))
        largest = max([set(kept), *(clique for _, clique in steps)], key=lambda clique: _n_states(clique, sizes))
        plans.append(Plan([name for name, _ in steps], largest, _n_states(largest, sizes)))
        if plans[-1].most_states <= _CHEAP_STATES:
            break
    return min(plans, key=lambda plan: plan.most_states)


def greedy_steps(
    scopes: Sequence[Sequence[str]], sizes: Mapping[str, int], heuristic: Heuristic, kept: Collection[str] = ()
) -> Iterator[tuple[str, set[str]]]:
    """Each variable to eliminate, with its clique. The cheapest goes first, and in a tie the earliest in `sizes`."""
    neighbors: dict[str, set[str]] = {name: {name} for name in sizes}
    for scope in scopes:
        for name in scope:
            neighbors[name].update(scope)
    costs = {name: heuristic(name, neighbors, sizes) for name in sizes if name not in kept}
    while costs:
        chosen = min(costs, key=costs.__getitem__)
        del costs[chosen]
        clique = neighbors.pop(chosen)
        yield chosen, clique
        # The sum leaves one table over the rest of the clique, which makes them all neighbors.
        rest = clique - {chosen}
        for name in rest:
            neighbors[name] |= rest
            neighbors[name].remove(chosen)
        changed = rest.union(*(neighbors[name] for name in rest)) if heuristic is least_fill else rest
        for name in changed & costs.keys():
            costs[name] = heuristic(name, neighbors, sizes)


def fewest_states(name: str, neighbors: Neighbors, sizes: Mapping[str, int]) -> float:
    """The joint states of the variable's clique."""
    return _n_states(neighbors[name], sizes)


def fewest_neighbors(name: str, neighbors: Neighbors, sizes: Mapping[str, int]) -> float:
    """The variables in its clique. In a tree this takes the leaves first, which is the best order."""
    return len(neighbors[name])


def least_fill(name: str, neighbors: Neighbors, sizes: Mapping[str, int]) -> float:
    """The joint states of each two of its neighbors that it would make neighbors of each other, summed."""
    if _n_states(neighbors[name], sizes) > MAX_CELLS:  # too large to sum, and its pairs are slow to count
        return math.inf
    pairs = combinations(neighbors[name], 2)
    return sum(sizes[first] * sizes[second] for first, second in pairs if second not in neighbors[first])


def _n_states(variables: Iterable[str], sizes: Mapping[str, int]) -> int:
    return math.prod(sizes[name] for name in variables)
