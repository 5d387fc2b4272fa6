"""A whole network as pseudo-counts: the rows that it expects in each cell of its own tables."""

import math
from collections.abc import Mapping, Sequence
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from bnens._basics.arguments import listing
from bnens._basics.labels import Label, plain
from bnens._basics.limits import MAX_CELLS
from bnens._core.data.columns import Column
from bnens._core.families.expert_tables import ExpertTable
from bnens._core.networks.graph_forms import graph_parents, without_class
from bnens.exceptions import ParameterError, StructureError

# Where `to_pgmpy` keeps the columns among a graph's attributes, since the bins' labels round their cuts.
EXPORTED_COLUMNS = "bnens_columns"
# What stands for a probability of zero, which a Dirichlet prior cannot hold.
_ALMOST_NEVER = 1e-6


class _Factor(NamedTuple):
    """`values` has an axis for each of `variables`. In a conditional table the child is the last."""

    variables: tuple[str, ...]
    values: np.ndarray


class _Source(NamedTuple):
    target: str
    classes: tuple[Label, ...]
    columns: dict[str, Column]
    tables: dict[str, _Factor]


def expected_tables(network: Any, n_rows: float, target: Any) -> tuple[ExpertTable, dict[str, ExpertTable]]:
    """The class's table and each feature's, as `n_rows` times P(class, parents, feature)."""
    source = _read_pgmpy(network, target) if hasattr(network, "get_cpds") else _read_ours(network, target)
    states = {source.target: source.classes, **{name: column.states for name, column in source.columns.items()}}
    tables = {}
    for name, column in source.columns.items():
        variables, conditional = source.tables[name]
        given = variables[:-1]
        if source.target not in given:
            given = (source.target, *given)
        counts = n_rows * _positive(_marginal(source.tables, given))[..., None] * _positive(conditional)
        rows = tuple(product(*(states[variable] for variable in given)))
        cells = tuple(map(tuple, counts.reshape(len(rows), -1).tolist()))
        tables[name] = ExpertTable(cells, states[name], given, rows, column)
    classes = n_rows * _positive(source.tables[source.target].values)
    return ExpertTable((tuple(classes.tolist()),), source.classes), tables


def imported_column(name: str, states: Sequence[Label], exported: Mapping[str, Column]) -> Column:
    """The column of another program's variable, or the one that it was exported from."""
    if name in exported and list(exported[name].states) == list(states):
        return exported[name]
    if len(states) > 1 and states[-1] == "(missing)":
        return Column(name, "categorical", tuple(states[:-1]), missing_level=True)
    return Column(name, "categorical", tuple(states))


def _positive(probabilities: np.ndarray) -> np.ndarray:
    return np.where(probabilities > 0, probabilities, _ALMOST_NEVER)


def _read_ours(model: Any, target: Any) -> _Source:
    network = getattr(model, "network_", model)
    if not hasattr(network, "table") or not hasattr(network, "schema"):
        raise ParameterError(
            "Prior.from_network takes a Network, a fitted model of one network, or a pgmpy DiscreteBayesianNetwork, "
            f"and this {type(model).__name__} is none. From an ensemble, pass one of its networks_."
        )
    schema, structure = network.schema, network.structure
    if target not in (None, schema.target):
        raise ParameterError(f"The network's class is {schema.target!r}, not {target!r}. Leave `target` out.")
    columns = {name: schema[name] for name in structure.features}
    if gaussian := [name for name, column in columns.items() if not column.is_discrete]:
        raise ParameterError(
            f"{listing(gaussian)} are Gaussian, and have no table of probabilities. Bin them, or leave them out."
        )
    tables = {schema.target: _Factor((schema.target,), network.table(schema.target).to_numpy()[0])}
    for name in structure.features:
        family = structure.family(name)
        shape = [len(schema.classes), *(schema[variable].n_states for variable in family)]
        tables[name] = _Factor((schema.target, *family), network.table(name).to_numpy().reshape(shape))
    return _Source(schema.target, schema.classes, columns, tables)


def _read_pgmpy(network: Any, target: Any) -> _Source:
    try:
        network.check_model()
    except ValueError as error:
        raise StructureError(f"The pgmpy network is incomplete: {error}") from error
    parents = graph_parents(network)
    if target is None:
        roots = [name for name in parents if not parents[name]]
        if len(roots) != 1:
            raise ParameterError(f"Any of {listing(roots)} could be the network's class. Name it in `target`.")
        (target,) = roots
    features, _ = without_class(parents, target)
    states, tables = {}, {}
    for name in parents:
        cpd = network.get_cpds(name)
        if not hasattr(cpd, "state_names"):
            raise ParameterError(f"{name!r} has no table to make pseudo-counts of. Give a DiscreteBayesianNetwork.")
        states[name] = tuple(plain(state) for state in cpd.state_names[name])
        variables = [*sorted(cpd.variables[1:], key=lambda variable: variable != target), name]
        values = np.asarray(cpd.values, dtype=np.float64).transpose([cpd.variables.index(v) for v in variables])
        tables[str(name)] = _Factor(tuple(map(str, variables)), values / values.sum(axis=-1, keepdims=True))
    exported = network.graph.get(EXPORTED_COLUMNS, {})
    columns = {str(name): imported_column(str(name), states[name], exported) for name in features}
    return _Source(str(target), states[target], columns, tables)


def _marginal(tables: Mapping[str, _Factor], kept: Sequence[str]) -> np.ndarray:
    """P(kept), by eliminating their other ancestors, the one with the fewest neighbors first."""
    ancestors = list(kept)
    for name in ancestors:  # the list grows as it is read
        ancestors.extend(parent for parent in tables[name].variables if parent not in ancestors)
    factors = [tables[name] for name in ancestors]
    hidden = ancestors[len(kept) :]
    while hidden:
        neighbors: dict[str, set[str]] = {name: set() for name in ancestors}
        for factor in factors:
            for variable in factor.variables:
                neighbors[variable].update(factor.variables)
        _, name = min((len(neighbors[name]), name) for name in hidden)
        hidden.remove(name)
        summed = _product([factor for factor in factors if name in factor.variables], sorted(neighbors[name] - {name}))
        factors = [*(factor for factor in factors if name not in factor.variables), summed]
    return _product(factors, kept).values


def _product(factors: Sequence[_Factor], kept: Sequence[str]) -> _Factor:
    """The factors multiplied, and summed over every variable but `kept`."""
    sizes = {name: size for names, values in factors for name, size in zip(names, values.shape, strict=True)}
    if math.prod(sizes.values()) > MAX_CELLS:
        raise StructureError(
            f"Summing over {listing(sizes)} takes a table past the limit of {MAX_CELLS:,} cells. "
            "Use a network with fewer arcs, or give the prior its tables one by one."
        )
    axis = {name: number for number, name in enumerate(sizes)}
    operands: list[Any] = []
    for variables, values in factors:
        operands += [values, [axis[name] for name in variables]]
    return _Factor(tuple(kept), np.einsum(*operands, [axis[name] for name in kept], optimize=True))
