"""Variable elimination: the sum of a product of tables over some of their variables.

To eliminate a variable, multiply the tables that have it, and sum the product over its states::

    sum over a, b of P(a) P(b | a) P(c | b)  =  sum over b of P(c | b) * [sum over a of P(a) P(b | a)]

The variables of such a product are a *clique*. The cost is the joint states of the cliques, which depend on the order.
So `plan_elimination` finds an order from the scopes alone, the caller checks its cost, and `Elimination` does the sums.

With maxima in the place of sums, the same steps give the probability of the most probable states. Going back over the
steps gives those states, or random ones, or the derivative with respect to every table.
"""

import math
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from functools import reduce
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from bnens._basics.arguments import listing
from bnens._basics.limits import MAX_CELLS
from bnens.exceptions import DataError, StructureError

# An order whose cliques have no more joint states than this is not worth improving.
_CHEAP_STATES = 4096
# A sum of more terms than this is faster as a product of matrices of probabilities than in logs.
_FEW_TERMS = 1024
# The product of two numbers with logs above this does not underflow.
_LEAST_LOG = -350.0

# A name, or `ROW`.
Variable = Any
# Several rows are worked out at once as the states of one more variable. No column can have this name.
ROW: Hashable = ("row",)
# For each variable not yet eliminated: itself, and every variable that shares a table with it.
Neighbors = Mapping[Variable, set[Variable]]
# The cost of eliminating a variable next, from the variable, the neighbors and each variable's number of states.
Heuristic = Callable[[Variable, Neighbors, Mapping[Variable, int]], float]


class LogFactor(NamedTuple):
    """A table of logs, with an axis for each of `variables`."""

    variables: tuple[Variable, ...]
    logs: np.ndarray

    def over(self, variables: Sequence[Variable]) -> np.ndarray:
        """The logs with an axis for each of `variables`. One that the factor lacks has length one, to broadcast."""
        own = self.variables
        if own == variables:
            return self.logs
        axes = [own.index(name) for name in variables if name in own]
        return self.logs.transpose(axes)[tuple([slice(None) if name in own else None for name in variables])]

    def at(self, states: Mapping[Variable, Any]) -> "LogFactor":
        """With some variables fixed, each to one state or to an array (n_rows,) of them, which gives the axis `ROW`."""
        fixed = [name for name in self.variables if name in states]
        if not fixed:
            return self
        free = tuple(name for name in self.variables if name not in states)
        logs = self.over((*fixed, *free))[tuple([states[name] for name in fixed])]
        return LogFactor((ROW, *free) if logs.ndim > len(free) else free, logs)


class Plan(NamedTuple):
    """An `order` of elimination, its `largest` clique, and the number of that clique's joint states."""

    order: list[Variable]
    largest: set[Variable]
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
    return Elimination(factors, plan.order, kept).logs


def with_ancestors(parents: Mapping[str, Sequence[str]], variables: Iterable[str]) -> list[str]:
    """These variables, their parents, the parents of those, and so on."""
    found = list(dict.fromkeys(variables))
    seen = set(found)
    for name in found:  # the list grows as it is read
        found += [parent for parent in parents[name] if parent not in seen]
        seen.update(parents[name])
    return found


def too_many_terms(unknown: Sequence[str], limit: int) -> DataError:
    """The error for `unknown` values that make a clique of more than `limit` joint states."""
    return DataError(
        f"The values of {listing(unknown)} are unknown, and the network ties them together: the exact answer would "
        f'take a table of more than {limit:,} terms. Give more values, or fit with fewer parents or missing="category".'
    )


# The sums


class _Step(NamedTuple):
    """A `factor` and where it came from: the given one at a `position`, or two `parts` and what was `eliminated`."""

    factor: LogFactor
    position: int | None = None
    parts: tuple["_Step", ...] = ()
    eliminated: tuple[Variable, ...] = ()


_ONE = _Step(LogFactor((), np.zeros(())))


class Elimination:
    """The product of `factors`, summed over the variables of `order`, or with `maximize` at its greatest over them.

    `trace` and `slopes` need `keep_steps`, which holds on to every table on the way.

    Attributes
    ----------
    logs : the result, with an axis for each of `kept`. One that no factor has is of length one
    """

    def __init__(
        self,
        factors: Sequence[LogFactor],
        order: Sequence[Variable],
        kept: Sequence[Variable] = (),
        *,
        maximize: bool = False,
        keep_steps: bool = False,
    ) -> None:
        self.factors, self._kept, self._maximize, self._keep_steps = factors, tuple(kept), maximize, keep_steps
        # A table waits in the bucket of its variable that goes first. The last bucket is for those with none left.
        ranks = dict.fromkeys(kept, len(order)) | {name: rank for rank, name in enumerate(order)}
        buckets: list[list[_Step]] = [[] for _ in range(len(order) + 1)]

        def put(step: _Step) -> None:
            buckets[min(map(ranks.__getitem__, step.factor.variables), default=len(order))].append(step)

        for position, factor in enumerate(factors):
            put(_Step(factor, position))
        for name, bucket in zip(order, buckets, strict=False):
            put(self._empty(bucket, (name,)))
        self._last = self._empty(buckets[-1] or [_ONE], ())
        self.logs = self._last.factor.over(self._kept)

    def _empty(self, bucket: list[_Step], eliminated: tuple[Variable, ...]) -> _Step:
        """The largest table is multiplied in last, along with the sum, so the whole clique is seldom written out."""
        bucket.sort(key=lambda step: step.factor.logs.size)
        largest = bucket.pop()
        rest = reduce(self._join, bucket) if bucket else _ONE
        bucket.clear()
        return self._join(largest, rest, eliminated)

    def _join(self, first: _Step, second: _Step, eliminated: tuple[Variable, ...] = ()) -> _Step:
        factor = _contract(first.factor, second.factor, eliminated, maximize=self._maximize)
        return _Step(factor, None, (first, second) if self._keep_steps else (), eliminated)

    def trace(
        self, kept: Mapping[Variable, np.ndarray], random: np.random.Generator | None = None
    ) -> dict[Variable, np.ndarray]:
        """States (n,) of the eliminated variables to go with those of the `kept` ones: the best, or `random` draws.

        Each variable is chosen from the product that eliminated it, whose other variables are all chosen by then.
        """
        states, pending = dict(kept), [self._last]
        size = len(next(iter(kept.values())))
        while pending:
            step = pending.pop()
            pending += step.parts
            for name in step.eliminated:
                first, second = (part.factor.at(states).over((ROW, name)) for part in step.parts)
                logs = first + second
                if random is not None:  # the greatest of the logs plus Gumbel noise is a draw
                    logs = logs + random.gumbel(size=(size, logs.shape[1]))
                states[name] = np.broadcast_to(logs.argmax(axis=1), size)
        return states

    def slopes(self, positions: Collection[int]) -> dict[int, LogFactor]:
        """For the factors at these positions, the log derivative of the sum with respect to each entry.

        It is over the factor's variables and the kept ones, less any on which it does not depend. Times the entry
        itself, it is the part of the sum in which the factor's variables have that entry's states.
        """
        found, pending = {}, [(self._last, _ONE.factor)]
        while pending:
            step, slope = pending.pop()
            if step.position is not None:
                found[step.position] = slope
            for part, other in zip(step.parts, step.parts[::-1], strict=True):
                if part.parts or part.position in positions:  # the chain rule
                    staying = {*part.factor.variables, *self._kept}
                    summed = tuple(name for name in step.factor.variables if name not in staying)
                    pending.append((part, _contract(slope, other.factor, summed)))
        return found


def _contract(
    first: LogFactor, second: LogFactor, eliminated: tuple[Variable, ...], *, maximize: bool = False
) -> LogFactor:
    """The product of two factors, summed or maximized over some of their variables."""
    if not eliminated and first.variables == second.variables:
        return LogFactor(first.variables, first.logs + second.logs)
    sizes = dict(zip(first.variables + second.variables, first.logs.shape + second.logs.shape, strict=True))
    rest = tuple([name for name in sizes if name not in eliminated])
    is_large = math.prod(sizes.values()) > _FEW_TERMS
    if eliminated and is_large and not maximize and (product := _by_matrices(first, second, eliminated, sizes)):
        return product
    terms = np.add(first.over(eliminated + rest), second.over(eliminated + rest), order="C")
    if not eliminated:
        return LogFactor(rest, terms)
    terms = terms.reshape(-1, *terms.shape[len(eliminated) :])
    return LogFactor(rest, (np.maximum if maximize else np.logaddexp).reduce(terms))


def _by_matrices(
    first: LogFactor, second: LogFactor, summed: tuple[Variable, ...], sizes: Mapping[Variable, int]
) -> LogFactor | None:
    """`_contract` as a stack of matrix products of probabilities. None if those could underflow."""
    shared = [name for name in first.variables if name in second.variables and name not in summed]
    matrices, scales, variables = [], [], list(shared)
    for factor in (first, second):
        own = [name for name in factor.variables if name not in shared and name not in summed]
        axes = (*shared, *summed, *own)
        logs = np.broadcast_to(factor.over(axes), [sizes[name] for name in axes])
        logs = np.array(logs, order="C").reshape(_n_states(shared, sizes), _n_states(summed, sizes), -1)
        # Each sum is scaled by its own greatest term if need be, which is slower than one scale for them all.
        for axis in (None, 1):
            greatest = np.nan_to_num(logs.max(axis=axis, keepdims=True), neginf=0.0)
            if not ((logs < greatest + _LEAST_LOG) & (logs > -np.inf)).any():
                break
        else:
            return None
        logs -= greatest
        matrices.append(np.exp(logs, out=logs))
        scales.append(greatest)
        variables += own
    product = matrices[0].swapaxes(1, 2) @ matrices[1]
    with np.errstate(divide="ignore"):
        np.log(product, out=product)
    product += scales[0].swapaxes(1, 2) + scales[1]
    return LogFactor(tuple(variables), product.reshape([sizes[name] for name in variables]))


# The order


def plan_elimination(
    scopes: Sequence[Sequence[Variable]], sizes: Mapping[Variable, int], kept: Collection[Variable] = ()
) -> Plan:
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
    scopes: Sequence[Sequence[Variable]],
    sizes: Mapping[Variable, int],
    heuristic: Heuristic,
    kept: Collection[Variable] = (),
) -> Iterator[tuple[Variable, set[Variable]]]:
    """Each variable to eliminate, with its clique. The cheapest goes first, and in a tie the earliest in `sizes`."""
    neighbors: dict[Variable, set[Variable]] = {name: {name} for name in sizes}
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


def fewest_states(name: Variable, neighbors: Neighbors, sizes: Mapping[Variable, int]) -> float:
    """The joint states of the variable's clique."""
    return _n_states(neighbors[name], sizes)


def fewest_neighbors(name: Variable, neighbors: Neighbors, sizes: Mapping[Variable, int]) -> float:
    """The variables in its clique. In a tree this takes the leaves first, which is the best order."""
    return len(neighbors[name])


def least_fill(name: Variable, neighbors: Neighbors, sizes: Mapping[Variable, int]) -> float:
    """The joint states of each two of its neighbors that it would make neighbors of each other, summed."""
    if _n_states(neighbors[name], sizes) > MAX_CELLS:  # too large to sum, and its pairs are slow to count
        return math.inf
    pairs = combinations(neighbors[name], 2)
    return sum(sizes[first] * sizes[second] for first, second in pairs if second not in neighbors[first])


def _n_states(variables: Iterable[Variable], sizes: Mapping[Variable, int]) -> int:
    return math.prod(sizes[name] for name in variables)
