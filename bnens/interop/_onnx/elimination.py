"""Summing and integrating missing values out of networks' joints.

A *case* is a network and a row, numbered as network * n_rows + row. Many cases are worked out at once, and each looks
up the tables of its own network.
"""

import math
from collections.abc import Sequence
from functools import reduce
from operator import add
from typing import NamedTuple

import numpy as np
from scipy.sparse.csgraph import connected_components

from bnens._basics.limits import MAX_ONNX_TERMS
from bnens._core.graphs.elimination import plan_elimination
from bnens.interop._onnx.inputs import NOTHING, Block
from bnens.interop._onnx.lookups import Packed, pack_members, side_by_side
from bnens.interop._onnx.networks import LOG_TWO_PI, Network, by_part
from bnens.interop._onnx.tensors import (
    LOG_ZERO,
    Tensor,
    arange,
    checked,
    concatenate,
    log_sum,
    loop,
    maximum,
    minimum,
    missing_positions,
    take,
    take_along,
    where,
)


class _Factor(NamedTuple):
    """`logs` are (*the axes of `variables`, n_cases, width). The variables are in their order of elimination."""

    variables: tuple[int, ...]
    logs: Tensor

    def over(self, variables: Sequence[int]) -> Tensor:
        return self.logs.unsqueeze(*(axis for axis, own in enumerate(variables) if own not in self.variables))


class _Cases(NamedTuple):
    """The position of each case's `network`, and (n_variables, n_cases) for the rest.

    A discrete variable has one of `choices`: all its states if it `is_summed`, and else only its code.
    """

    network: Tensor
    codes: Tensor
    numbers: Tensor
    is_summed: Tensor
    choices: Tensor


class Elimination:
    """Variable elimination for the networks at some `positions`, which have one graph. `packed` has all the tables.

    The order is fixed, but the lengths of the axes are not: an axis has length one unless some case at hand must sum
    over its variable. So a row costs what its own gaps cost, however large the network's cliques are.
    """

    def __init__(self, block: Block, networks: Sequence[Network], positions: list[int], packed: Packed) -> None:
        self._block, self._packed, self._n_networks = block, packed, len(networks)
        self._positions, self._networks = np.array(positions), [networks[position] for position in positions]
        self._graph, self._width = self._networks[0].graph, self._networks[0].width
        n_discrete, parents, class_parents = self._graph
        # The first line stands for the class, which is always observed, and has one state here.
        self._discrete = [[NOTHING, *map(own.features.__getitem__, own.parameters.tables)] for own in self._networks]
        self._sizes = np.array([[feature.column.n_states for feature in own] for own in self._discrete]).T

        arcs = np.zeros((len(parents), len(parents)), dtype=bool)
        for child, own in enumerate(parents):
            arcs[list(own), child] = True
        self._descendants = np.eye(len(parents), dtype=bool)
        for parent in reversed(range(len(parents))):  # children come after their parents
            self._descendants[parent] |= self._descendants[arcs[parent]].any(axis=0)
        # Gaussian features that arcs connect are integrated together, into one factor of their discrete parents.
        _, labels = connected_components(arcs[n_discrete:, n_discrete:], directed=False)
        self._components = [np.flatnonzero(labels == label) for label in np.unique(labels)]
        self._table_scopes = [class_parents, *((*parents[own], own) for own in range(n_discrete))]
        self._component_scopes = [
            np.flatnonzero(arcs[:n_discrete, n_discrete + own].any(axis=1)).tolist() for own in self._components
        ]
        sizes = dict(enumerate(self._sizes[1:].max(axis=1).tolist()))
        self._order = plan_elimination([*self._table_scopes, *self._component_scopes], sizes).order
        self._ranks = {variable: rank for rank, variable in enumerate(self._order)}

    def most_terms(self, positions: Tensor) -> Tensor:
        """The size of the largest tensor for each of these cases, if any of them are worked out together."""
        return self._most_terms(self._lengths(self._cases(positions)))

    def _cases(self, positions: Tensor) -> _Cases:
        block, n_discrete = self._block, self._graph.n_discrete
        network, places = _among(self._positions, positions, block)
        gaussians = [[NOTHING, *map(own.features.__getitem__, own.gaussians)] for own in self._networks]
        codes = block.codes(side_by_side(self._discrete, NOTHING)).reshape(1 + n_discrete, -1)
        numbers = block.numbers(side_by_side(gaussians, NOTHING)).reshape(len(gaussians[0]), -1)
        codes, numbers = take(codes, places, axis=1), take(numbers, places, axis=1)
        sizes = take(self._sizes, network, axis=1)
        # A missing variable sums to one, and is left out, unless the class or an observed feature descends from it.
        is_observed = concatenate([codes < sizes, ~numbers.is_nan()]).as_double()
        reach = np.insert(self._descendants[:n_discrete], [0, n_discrete], False, axis=1)
        reach[:, 0] = self._descendants[:n_discrete, list(self._graph.class_parents)].any(axis=1)
        is_needed = (np.insert(reach, 0, False, axis=0).astype(np.float64) @ is_observed) > 0.0
        is_summed = is_needed & codes.equals(sizes)
        return _Cases(network, codes, numbers, is_summed, where(is_summed, sizes, 1))

    def _lengths(self, cases: _Cases) -> Tensor:
        """Of each variable's axis."""
        return concatenate([cases.choices, np.ones((len(self._sizes), 1), dtype=np.int64)], 1).max(1)

    def _most_terms(self, lengths: Tensor) -> Tensor:
        """The size of the largest tensor, for one case."""
        scopes = [set(own) for own in (*self._component_scopes, *self._table_scopes)]
        cliques, factors = scopes.copy(), [len(own) * (len(own) + 2) for own in self._components]
        for variable in self._order:
            cliques.append(set().union(*(own for own in scopes if variable in own)))
            scopes = [*(own for own in scopes if variable not in own), cliques[-1] - {variable}]
        is_in = [[float(line - 1 in clique) for line in range(len(self._sizes))] for clique in cliques]
        logs = np.log(np.append(factors, np.ones(len(cliques) - len(factors))) * self._width)
        return ((is_in * lengths.as_double().log()).sum(1) + logs).max(0).exp()

    def logs(self, positions: Tensor) -> Tensor:
        """The log joints of some cases: (n_cases, width)."""
        cases = self._cases(positions)
        lengths = self._lengths(cases)
        message = "A row lacks so many values that summing them out takes too much memory. Give more of them"
        lengths = checked(lengths, self._most_terms(lengths) > float(MAX_ONNX_TERMS), message)
        # Where a case has fewer choices than the axis is long, the rest repeat its last, and are masked.
        slots, choices = arange(lengths.max(0)).unsqueeze(1), cases.choices.unsqueeze(1)
        states = where(cases.is_summed.unsqueeze(1), minimum(slots, choices - 1), cases.codes.unsqueeze(1))
        masks = where(slots < choices, 0.0, LOG_ZERO).unsqueeze(3)

        def of_variable(values: Tensor, variable: int) -> _Factor:
            return _Factor((variable,), take(take(values, 1 + variable), arange(take(lengths, 1 + variable))))

        axes = [of_variable(states, variable) for variable in range(self._graph.n_discrete)]
        factors = [self._table(position, axes, cases) for position in range(len(self._table_scopes))]
        factors += [self._integral(position, axes, cases) for position in range(len(self._components))]
        for variable in self._order:
            bucket = [of_variable(masks, variable), *(own for own in factors if variable in own.variables)]
            bucket.sort(key=lambda factor: len(factor.variables))
            clique = self._sorted([other for own in bucket for other in own.variables])
            message_logs = log_sum(reduce(add, (own.over(clique) for own in bucket)), 0)
            factors = [*(own for own in factors if variable not in own.variables), _Factor(clique[1:], message_logs)]
        return reduce(add, (factor.logs for factor in factors))

    def _sorted(self, variables: Sequence[int]) -> tuple[int, ...]:
        return tuple(sorted(set(variables), key=self._ranks.__getitem__))

    def _table(self, position: int, axes: list[_Factor], cases: _Cases) -> _Factor:
        scope, own = self._table_scopes[position], position * self._n_networks + self._positions
        variables = self._sorted(scope)
        lines = take(self._packed.starts[own], cases.network)
        for variable, strides in zip(scope, self._packed.strides[:, own], strict=False):
            states = axes[variable].over(variables)
            lines += states if (strides == 1).all() else states * take(strides, cases.network)
        return _Factor(variables, take(self._packed.lines, lines))

    def _integral(self, position: int, axes: list[_Factor], cases: _Cases) -> _Factor:
        """The density of a component's observed numbers, for each choice of its discrete parents.

        The residuals are a vector, plus a column times each missing number. Integrating that number out projects its
        column out of the other columns and the vector, and divides the density by its length over sqrt(2 pi).
        """
        component, n_discrete = self._components[position].tolist(), self._graph.n_discrete
        variables, size = self._sorted(self._component_scopes[position]), len(component)
        tables = []
        for network in self._networks:
            names = [network.gaussians[own] for own in component]
            slots = [[names.index(other) for other in network.numbers_of(name)] for name in names]
            tables.append([network.regression(name, own, size, 0.0) for name, own in zip(names, slots, strict=True)])
        packed = pack_members(tables, (size + 2) * self._width)
        strides = np.zeros((len(variables), size, len(self._networks)), dtype=np.int64)
        for slot, own in enumerate(component):
            parents = [
                variables.index(parent) for parent in self._graph.parents[n_discrete + own] if parent < n_discrete
            ]
            strides[parents, slot] = packed.strides.reshape(packed.depth, size, -1)[: len(parents), slot]

        def of_cases(values: np.ndarray) -> Tensor:
            """From (size, n_networks) to (size, *the axes of the variables, n_cases)."""
            return take(values, cases.network, axis=1).unsqueeze(*range(1, 1 + len(variables)))

        positions = of_cases(packed.starts.reshape(size, -1))
        for variable, steps in zip(variables, strides, strict=True):
            positions += axes[variable].over(variables) * of_cases(steps)
        lines = take(by_part(packed, self._width), positions, axis=1)  # (size + 2, size, *axes, n_cases, width)

        def along_lines(values: Tensor) -> Tensor:
            return values.unsqueeze(*range(1, 2 + len(variables)), 3 + len(variables))

        numbers = take(cases.numbers, [1 + own for own in component])
        known = lines.slice(0, size) * along_lines(where(numbers.is_nan(), 0.0, numbers))
        residuals = known.sum(0, keep=True) + lines.slice(size, size + 1)
        missing, is_real = missing_positions(numbers.is_nan(), size)
        chosen = Tensor("Expand", along_lines(missing), Tensor("Shape", residuals))
        columns = take_along(lines, chosen, 0) * along_lines(is_real)

        def integrate(_: Tensor, columns: Tensor, logs: Tensor) -> list[Tensor]:
            first, rest = take(columns, 0), columns.slice(1)
            square = (first * first).sum(0)
            square = where(square > 0.0, square, 2 * math.pi)  # a case with fewer missing numbers stays as it is
            rest -= first * ((rest * first).sum(1, keep=True) / square)
            return [rest, logs + (LOG_TWO_PI - square.log()) * 0.5]

        left, logs = loop(
            missing.length(), [concatenate([columns, residuals]), take(lines, size + 1).sum(0)], integrate
        )
        return _Factor(variables, logs - take(left * left, 0).sum(0) * 0.5)


def _among(networks: np.ndarray, cases: Tensor, block: Block) -> tuple[Tensor, Tensor]:
    """Each case's network, and the case itself, numbered as if there were only the `networks` at these positions."""
    network = take(np.searchsorted(networks, np.arange(networks[-1] + 1)), cases / block.n_rows)
    return network, network * block.n_rows + cases % block.n_rows


class _Edges(NamedTuple):
    """All are (n_variables, n_cases). A variable's `choices` are its states if it is missing, and else its code.

    Its line for state s, at choice c of its parent, is starts + c * strides + s.
    """

    codes: Tensor
    is_missing: Tensor
    choices: Tensor
    parents: Tensor
    parent_choices: Tensor
    starts: Tensor
    strides: Tensor


class TreeSums:
    """As `Elimination`, for trees of any shapes and sizes. Their arcs are data, so all of them share a few nodes.

    Each missing variable has a *belief*: the log probability of what is observed below it, for each of its states. The
    observed variables add their entries to their parents' beliefs. Then each missing one, from the last to the first,
    is summed out into its parent's. What has no missing parent goes to belief zero, which ends as the log joint.
    """

    def __init__(self, block: Block, networks: Sequence[Network], positions: list[int], packed: Packed) -> None:
        self._block, self._positions, self._lines = block, np.array(positions), packed.lines
        trees = [networks[position] for position in positions]
        # Variable zero stands for the class. It is the parent of every root, and of what fills up the smaller trees.
        features = [[NOTHING, *map(tree.features.__getitem__, tree.parameters.tables)] for tree in trees]
        parents = [[0, *(1 + own[0] if own else 0 for own in tree.graph.parents)] for tree in trees]
        self._features, self._size = side_by_side(features, NOTHING), max(map(len, features))
        self._sizes = np.reshape([feature.column.n_states for feature in self._features], (self._size, -1))
        self._parents = np.reshape(side_by_side(parents, 0), (self._size, -1))
        self._has_child = np.zeros(self._parents.shape, dtype=bool)
        np.put_along_axis(self._has_child, self._parents, True, axis=0)
        tables = np.arange(self._size)[:, None] * len(networks) + self._positions
        self._starts, self._strides = packed.starts[tables], packed.strides[0, tables] * (self._parents > 0)

    def most_terms(self, cases: Tensor) -> Tensor:
        edges = self._edges(cases)
        of_parents = _longest(where(edges.is_missing, edges.parent_choices, 1))
        return (_longest(edges.choices) * maximum(of_parents, self._size) * self._lines.shape[1]).as_double()

    def logs(self, cases: Tensor) -> Tensor:
        edges, width = self._edges(cases), self._lines.shape[1]
        missing, is_real = missing_positions(edges.is_missing, self._size)
        n_missing, states = missing.length(), arange(_longest(edges.choices))
        own_belief = where(edges.is_missing, Tensor("CumSum", edges.is_missing.as_index(), 0), 0)
        goes_to = take_along(own_belief, edges.parents, 0)

        def to_beliefs(targets: Tensor) -> Tensor:
            return targets.unsqueeze(-1).equals(arange(n_missing + 1)).as_double()

        # A missing variable's own entry is zero here, as its code is that of "unobserved".
        steps = minimum(states, edges.parent_choices.unsqueeze(2) - 1) * edges.strides.unsqueeze(2)
        observed = take(self._lines, ((edges.starts + edges.codes).unsqueeze(2) + steps).transpose(1, 0, 2))
        beliefs = to_beliefs(goes_to).transpose(1, 2, 0) @ observed.reshape(0, 0, -1)

        def sum_out(turn: Tensor, beliefs: Tensor) -> list[Tensor]:
            rank = n_missing - 1 - turn
            parts = edges.choices, edges.parent_choices, edges.starts, edges.strides, goes_to
            chosen = (take_along(part, take(missing, rank.reshape(1)), 0).reshape(-1, 1) for part in parts)
            choices, parent_choices, starts, strides, targets = chosen
            own, of_parent = arange(_longest(choices)), arange(_longest(parent_choices))
            lines = (starts + minimum(of_parent, parent_choices - 1) * strides).unsqueeze(2)
            terms = take(self._lines, lines + minimum(own, choices - 1).unsqueeze(1))
            below = take(take(beliefs, rank + 1, axis=1), own, axis=1) + where(own < choices, 0.0, LOG_ZERO).unsqueeze(
                2
            )
            message = take(log_sum(terms + below.unsqueeze(1), 2), minimum(states, of_parent.length() - 1), axis=1)
            shares = to_beliefs(targets.reshape(-1)) * take(is_real, rank).unsqueeze(1)
            return [beliefs + shares.unsqueeze(2, 3) * message.unsqueeze(1)]

        (beliefs,) = loop(n_missing, [beliefs.reshape(0, 0, -1, width)], sum_out)
        return take(take(beliefs, 0, axis=1), 0, axis=1)

    def _edges(self, cases: Tensor) -> _Edges:
        network, places = _among(self._positions, cases, self._block)
        codes = take(self._block.codes(self._features).reshape(self._size, -1), places, axis=1)
        parts = self._sizes, self._parents, self._starts, self._strides, self._has_child
        sizes, parents, starts, strides, has_child = (take(part, network, axis=1) for part in parts)
        is_missing = codes.equals(sizes) & has_child  # a missing leaf sums to one, which its entry says already
        choices, first_choice = where(is_missing, sizes, 1), where(is_missing, 0, codes)
        starts += take_along(first_choice, parents, 0) * strides
        return _Edges(codes, is_missing, choices, parents, take_along(choices, parents, 0), starts, strides)


def _longest(choices: Tensor) -> Tensor:
    """Their largest, or one if there are none."""
    return concatenate([choices.reshape(-1), [1]]).max(0)
