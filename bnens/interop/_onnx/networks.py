"""The log joints of Bayesian networks, with missing values summed out.

Every row first gets the sum of its tables' entries and of its regressions' log densities. That is NaN if an observed
variable lacks a parent. Only those *cases*, each a network and a row, go on to variable elimination.

The order of elimination is fixed, but the lengths of the axes are not: an axis has length one unless some case at hand
must sum over its variable. So a row costs what its own gaps cost, however large the network's cliques are. Networks
with the same graph share their nodes, and each case looks up the tables of its own network.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from functools import reduce
from operator import add
from typing import NamedTuple

import numpy as np
from scipy.sparse.csgraph import connected_components

from bnens._basics.limits import MAX_ONNX_TERMS
from bnens._core.data.schema import Schema
from bnens._core.families.draws import safe_log
from bnens._core.families.parameters import Parameters
from bnens._core.families.words.posterior import log_rates
from bnens._core.graphs.elimination import plan_elimination
from bnens._core.graphs.structure import Structure
from bnens.exceptions import StructureError
from bnens.interop._onnx.inputs import NOTHING, Block, Feature, Sources, refuse_text
from bnens.interop._onnx.lookups import Packed, Table, pack_members, side_by_side, total
from bnens.interop._onnx.tensors import (
    LOG_ZERO,
    WORKING_CELLS,
    Tensor,
    arange,
    checked,
    concatenate,
    finite,
    flagged,
    log_sum,
    loop,
    maximum,
    minimum,
    missing_positions,
    patched,
    take,
    take_along,
    where,
)

_LOG_TWO_PI = math.log(2 * math.pi)


class _Graph(NamedTuple):
    """A network's arcs, with its variables as numbers: first those that have states, then the Gaussian ones."""

    n_discrete: int
    parents: tuple[tuple[int, ...], ...]
    class_parents: tuple[int, ...]


class Network:
    """A network's parameters as tables. The `width` of those is the classes, for each draw if there are several."""

    def __init__(self, schema: Schema, structure: Structure, parameters: Parameters, sources: Sources) -> None:
        self.schema, self.structure, self.parameters = schema, structure, parameters
        self.width = len(parameters.classes)
        self.words = [name for name in parameters.densities if schema[name].kind == "words"]
        self.gaussians = [name for name in parameters.densities if name not in self.words]
        if self.words and not schema[self.words[0]].is_matrix:
            refuse_text(self.words[0])
        if parameters.predictives:
            raise StructureError(
                f"ONNX cannot hold the predictive density of {next(iter(parameters.predictives))!r}. "
                'Fit with the setting estimate="mean".'
            )
        self.features = {name: Feature(sources.get(name), schema[name]) for name in structure.features}
        numbers = {name: number for number, name in enumerate([*parameters.tables, *self.gaussians])}
        parents = tuple(tuple(numbers[parent] for parent in structure.parents[name]) for name in numbers)
        self.graph = _Graph(len(parameters.tables), parents, tuple(numbers[name] for name in structure.class_parents))

    def tables(self, lacking_parent: float) -> list[Table]:
        """The logs of the class's table, and then of each discrete feature's. An unobserved feature adds nothing."""

        def table(scope: Sequence[str], probabilities: np.ndarray) -> Table:
            logs = np.moveaxis(finite(safe_log(probabilities)), 0, -1)
            padded = np.pad(logs, [(0, 1)] * len(scope) + [(0, 0)], constant_values=lacking_parent)
            return Table(tuple(self.features[name] for name in scope), padded)

        tables = [table(self.structure.family(name), own) for name, own in self.parameters.tables.items()]
        for own in tables:
            own.values[..., -1, :] = 0.0
        return [table(self.structure.class_parents, self.parameters.classes), *tables]

    def numbers_of(self, name: str) -> list[str]:
        """A Gaussian feature, and then its Gaussian parents."""
        return [name, *(parent for parent in self.structure.parents[name] if parent not in self.parameters.tables)]

    def regression(self, name: str, slots: Sequence[int], size: int, lacking_parent: float) -> Table:
        """Lines (size + 2, width), flattened: the factors of `size` numbers, an offset, and a constant.

        The residual, factors @ numbers + offset, is standard normal, and the log density is constant - residual^2 / 2.
        `slots` say where `numbers_of` the feature are among the numbers. Where a discrete parent is unobserved, the
        feature is standard normal, with `lacking_parent` added to its constant.
        """
        intercept, slopes, variance = (np.moveaxis(part, 0, -1) for part in self.parameters.densities[name])
        lines = np.zeros((*(length + 1 for length in variance.shape[:-1]), size + 2, self.width))
        lines[..., slots[0], :], lines[..., -1, :] = 1.0, lacking_parent - _LOG_TWO_PI / 2
        known, deviation = lines[tuple(map(slice, variance.shape[:-1]))], np.sqrt(variance)
        known[..., slots[0], :] = 1 / deviation
        known[..., list(slots[1:]), :] = -slopes / deviation[..., None, :]
        known[..., -2, :], known[..., -1, :] = -intercept / deviation, -(_LOG_TWO_PI + np.log(variance)) / 2
        discrete = (parent for parent in self.structure.parents[name] if parent in self.parameters.tables)
        return Table(tuple(self.features[parent] for parent in discrete), lines.reshape(*lines.shape[:-2], -1))


def log_joints(block: Block, networks: Sequence[Network], *, sum_out: bool = True) -> Tensor:
    """(n_networks, n_rows, width). Without `sum_out`, the factors of a missing parent drop."""
    width = networks[0].width
    packed = pack_members([network.tables(np.nan if sum_out else 0.0) for network in networks], width)
    logs = total(block, packed, len(networks))
    if any(network.gaussians for network in networks):
        logs += _log_densities(block, networks)
    alike = defaultdict(list)
    for position, network in enumerate(networks):
        if sum_out and any((*network.graph.parents, network.graph.class_parents)):
            alike[network.graph].append(position)

    def mend(_: Tensor, lines: Tensor) -> list[Tensor]:
        is_open = take(lines, 0, axis=1).is_nan().reshape(len(networks), -1)
        for positions in alike.values():
            lines = _Elimination(block, networks, positions, packed).mended(lines, is_open)
        return [lines]

    if alike:
        is_needed = logs.reshape(-1).sum(0).is_nan().as_index()
        logs = loop(is_needed, [logs.reshape(-1, width)], mend)[0].reshape(len(networks), -1, width)
    if networks[0].words:
        rates = np.array([log_rates(own.parameters.densities[own.words[0]].rates).T for own in networks])
        logs += block.counts(rates.shape[1]) @ rates
    return logs


def _log_densities(block: Block, networks: Sequence[Network]) -> Tensor:
    """The sum over the observed Gaussian features, which is NaN if one of those lacks a parent."""
    width = networks[0].width
    size = max(len(network.numbers_of(name)) for network in networks for name in network.gaussians)
    tables, features = [], []
    for network in networks:
        names = [network.numbers_of(name) for name in network.gaussians]
        tables.append([network.regression(own[0], range(len(own)), size, np.nan) for own in names])
        features.append([[network.features[name] for name in own] for own in names])
    packed = pack_members(tables, (size + 2) * width)
    numbers = block.numbers(side_by_side(side_by_side(features, []), NOTHING, size))
    numbers = numbers.reshape(size, len(packed.tables), -1, 1)
    lines = take(_by_part(packed, width), packed.positions(block), axis=1)
    residuals = (lines.slice(0, size) * numbers).sum(0) + take(lines, size)
    logs = where(take(numbers, 0).is_nan(), 0.0, take(lines, size + 1) - residuals * residuals * 0.5)
    return logs.reshape(len(packed.tables) // len(networks), len(networks), -1, width).sum(0)


def _by_part(regressions: Packed, width: int) -> np.ndarray:
    """Their lines as (size + 2, n_lines, width)."""
    return regressions.lines.reshape(len(regressions.lines), -1, width).swapaxes(0, 1)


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


class _Elimination:
    """Variable elimination for the networks at some `positions`, which have one graph. `packed` has all the tables."""

    def __init__(self, block: Block, networks: Sequence[Network], positions: list[int], packed: Packed) -> None:
        self._block, self._packed, self._n_networks = block, packed, len(networks)
        self._positions, self._networks = np.array(positions), [networks[position] for position in positions]
        self._graph, self._width = self._networks[0].graph, self._networks[0].width
        n_discrete, parents, class_parents = self._graph
        # The first line is for a variable of one state, which keeps every array from being empty.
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

    def mended(self, lines: Tensor, is_open: Tensor) -> Tensor:
        """`lines` (n_networks * n_rows, width), with answers for the cases of these networks that `is_open` flags."""
        is_own = np.isin(np.arange(self._n_networks), self._positions)[:, None]
        positions = flagged(is_open & is_own)
        terms = self._most_terms(self._lengths(self._cases(positions)))
        return patched(lines, positions, maximum(Tensor("Div", float(WORKING_CELLS), terms).as_index(), 1), self._logs)

    def _cases(self, positions: Tensor) -> _Cases:
        block, n_discrete = self._block, self._graph.n_discrete
        network = take(np.searchsorted(self._positions, np.arange(self._n_networks)), positions / block.n_rows)
        places = network * block.n_rows + positions % block.n_rows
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

    def _logs(self, positions: Tensor) -> Tensor:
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
        for variable, own in zip(variables, strides, strict=True):
            positions += axes[variable].over(variables) * of_cases(own)
        lines = take(_by_part(packed, self._width), positions, axis=1)  # (size + 2, size, *axes, n_cases, width)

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
            return [rest, logs + (_LOG_TWO_PI - square.log()) * 0.5]

        left, logs = loop(
            missing.length(), [concatenate([columns, residuals]), take(lines, size + 1).sum(0)], integrate
        )
        return _Factor(variables, logs - take(left * left, 0).sum(0) * 0.5)
