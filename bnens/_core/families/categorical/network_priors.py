"""A whole network as pseudo-counts: the rows that it expects in each cell of its own tables."""

from collections.abc import Mapping, Sequence
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from bnens._basics.arguments import listing
from bnens._basics.labels import Label, plain
from bnens._core.counts.counts import lacking_states
from bnens._core.data.columns import Column
from bnens._core.families.categorical.expert_tables import ExpertTable
from bnens._core.families.draws import safe_log
from bnens._core.families.registry import family_over
from bnens._core.graphs.elimination import LogFactor, log_marginal
from bnens._core.graphs.structure import around_class, graph_parents
from bnens.exceptions import ParameterError, StructureError

# Where `to_pgmpy` keeps the columns among a graph's attributes, since the bins' labels round their cuts.
EXPORTED_COLUMNS = "bnens_columns"
# What stands for a probability of zero, which a Dirichlet prior cannot hold.
_ALMOST_NEVER = 1e-6


class _Source(NamedTuple):
    """A discrete network, ours or pgmpy's, in one form."""

    target: str
    classes: tuple[Label, ...]
    columns: dict[str, Column]
    # For each variable: the variables of its table's axes, with itself last, and the probabilities.
    tables: dict[str, tuple[tuple[str, ...], np.ndarray]]


def expected_tables(network: Any, n_rows: float, target: Any) -> tuple[ExpertTable, dict[str, ExpertTable]]:
    """The class's table and each feature's, as `n_rows` times P(class, parents, feature)."""
    source = _read_pgmpy(network, target) if hasattr(network, "get_cpds") else _read_ours(network, target)
    states = {source.target: source.classes, **{name: column.states for name, column in source.columns.items()}}
    logs = {name: LogFactor(variables, safe_log(table)) for name, (variables, table) in source.tables.items()}
    advice = "Use a network with fewer arcs, or give the prior its tables one by one."
    tables = {}
    for name, (variables, conditional) in source.tables.items():
        given = variables[:-1]
        of_parents = np.exp(log_marginal(logs, given, advice)) if given else np.ones(())
        counts = n_rows * _positive(of_parents)[..., None] * _positive(conditional)
        if source.target not in variables:  # the rows are shared among the classes, for a model that has that arc
            joint = _positive(np.exp(log_marginal(logs, (source.target, *variables), advice)))
            given, counts = (source.target, *given), counts * joint / joint.sum(axis=0)
        rows = tuple(product(*(states[variable] for variable in given))) if given else ()
        cells = tuple(map(tuple, counts.reshape(-1, counts.shape[-1]).tolist()))
        tables[name] = ExpertTable(cells, states[name], given, rows, source.columns.get(name))
    return tables.pop(source.target), tables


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
    if lacking := lacking_states(schema, structure.features):
        raise ParameterError(
            f"{listing(lacking)} are {family_over(schema, lacking).name}, and have no table of probabilities. "
            "Bin them, or leave them out."
        )
    sizes = {schema.target: len(schema.classes), **{name: column.n_states for name, column in columns.items()}}
    tables = {}
    for name in sizes:
        frame = network.table(name)
        variables = (*(level for level in frame.index.names if level is not None), name)
        values = frame.to_numpy().reshape([sizes[variable] for variable in variables])
        is_repeated = name in structure.classless and schema.target in variables  # the same rows for each class
        tables[name] = (variables[1:], values[0]) if is_repeated else (variables, values)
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
    features = around_class(parents, target).parents
    states, tables = {}, {}
    for name in parents:
        cpd = network.get_cpds(name)
        if not hasattr(cpd, "state_names"):
            raise ParameterError(f"{name!r} has no table to make pseudo-counts of. Give a DiscreteBayesianNetwork.")
        states[name] = tuple(plain(state) for state in cpd.state_names[name])
        variables = [*sorted(cpd.variables[1:], key=lambda variable: variable != target), name]
        values = np.asarray(cpd.values, dtype=np.float64).transpose([cpd.variables.index(v) for v in variables])
        tables[str(name)] = (tuple(map(str, variables)), values / values.sum(axis=-1, keepdims=True))
    exported = network.graph.get(EXPORTED_COLUMNS, {})
    columns = {str(name): imported_column(str(name), states[name], exported) for name in features}
    return _Source(str(target), states[target], columns, tables)
