"""A network's log joint in SQL: a sum of lookups and densities, with unknown parents summed out.

That is variable elimination, in which the table that remains of each sum is a set of columns. One query serves every
row, whichever values it lacks, so a parent has a *slot* for each state. If the parent is unknown, slot i stands for
state i. If it is known, slot 0 stands for its state and the others are skipped, so a complete row sums nothing.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from bnens._core.counts.flat_tables import padded_shape
from bnens._core.data.schema import Schema, check_raw_units, feature_cells, unknown_rows
from bnens._core.graphs.elimination import plan_elimination
from bnens._core.networks.network import FittedNetwork, LogTables
from bnens.interop._sql.cells import Cells
from bnens.interop._sql.expressions import (
    Expression,
    Term,
    all_of,
    below,
    call,
    case,
    equals,
    is_null,
    minus,
    times,
    total,
)
from bnens.interop._sql.query import Query, Unwritable
from bnens.interop._sql.scores import LEAST_LOG, log_sum

# For a network of so few features and joint states, a table of all its answers is shorter and faster than the sums.
_FEW_FEATURES, _FEW_STATES = 3, 20_000

# The slot of each parent. `_FIRST` is slot 0 of one that is surely unknown, whose state is then a constant too.
Slots = Mapping[str, int]
_FIRST = -1


class Factor(NamedTuple):
    """`log` gives a term for a class and the slots of the `parents`. No term is further from zero than `bound`."""

    parents: tuple[str, ...]
    log: Callable[[int, Slots], Term]
    bound: float


def log_joint(cells: Cells, network: FittedNetwork, *, sum_out: bool = True) -> list[Term]:
    """log p(observed values, class). Without `sum_out`, a missing parent's factors drop."""
    schema, features = network.schema, network.structure.features
    check_raw_units(schema, "be exported")
    if texts := [name for name in features if schema[name].kind == "words"]:
        raise no_words(texts[0])
    gaussians = [name for name in features if not schema[name].is_discrete]
    has_arcs = network.structure.class_parents or any(network.structure.parents.values())
    is_small = (
        not gaussians and len(features) <= _FEW_FEATURES and math.prod(padded_shape(schema, features)) <= _FEW_STATES
    )
    if sum_out and has_arcs and is_small:
        return _tabulated(cells, network)
    tables = network.log_tables()
    assert tables is not None
    return sum_of_tables(cells, tables, [_density(cells, network, name) for name in gaussians], sum_out=sum_out)


def no_words(name: str) -> Unwritable:
    return Unwritable(f"SQL cannot split the text {name!r} into words")


def lookup(cells: Cells, schema: Schema, scope: Sequence[str], table: np.ndarray) -> Term:
    """A row's entry of a table (n_states + 1, ...) over the features in `scope`."""
    return _entry(cells, schema, scope, table, {})


def _tabulated(cells: Cells, network: FittedNetwork) -> list[Term]:
    schema, features = network.schema, network.structure.features
    shape = padded_shape(schema, features)
    cells.query.reserve(len(schema.classes) * math.prod(shape))
    rows = unknown_rows(schema, math.prod(shape))
    for name, states in zip(features, np.indices(shape), strict=True):
        feature_cells(schema, rows, name)[:] = states.ravel()
    return [lookup(cells, schema, features, own.reshape(shape)) for own in network.log_joint(rows).T]


def sum_of_tables(
    cells: Cells, source: LogTables, densities: Sequence[Factor] = (), *, sum_out: bool = True
) -> list[Term]:
    """The sum of the tables over discrete features, and of the `densities`."""
    schema, query = source.schema, cells.query
    discrete = [index for index, scope in enumerate(source.scopes) if all(schema[name].is_discrete for name in scope)]
    query.reserve(len(schema.classes) * sum(math.prod(padded_shape(schema, source.scopes[own])) for own in discrete))
    tables = [(source.scopes[index], source.table(index)) for index in discrete]
    parents = {name for own in densities for name in own.parents}
    if sum_out:
        parents.update(name for scope, logs in tables for name in _needing_a_sum(scope, logs))
    if parents and not densities and cells.unsummed is not None:
        _leave_unanswered(cells, schema, tables)
        parents = set()

    factors = [*densities, *(_table(cells, schema, scope, logs, parents) for scope, logs in tables if logs.any())]
    sizes = {name: schema[name].n_states for name in parents}
    scopes = [own.parents for own in factors]
    order = plan_elimination(scopes, sizes).order
    _check_sums(query, scopes, order, sizes, len(schema.classes))
    for name in order:
        own = [factor for factor in factors if name in factor.parents]
        factors = [*(factor for factor in factors if name not in factor.parents), _summed(cells, schema, name, own)]
    intercepts = [query.lookup(own, ()) for own in source.intercept]
    return [total([start, *(own.log(label, {}) for own in factors)]) for label, start in enumerate(intercepts)]


def _check_sums(
    query: Query, scopes: Iterable[Iterable[str]], order: Sequence[str], sizes: Mapping[str, int], n_classes: int
) -> None:
    """Refuse sums that are sure to pass a limit, before any time is spent on writing them."""
    remaining, n_terms = [set(scope) for scope in scopes], 0
    for name in order:
        own = [scope for scope in remaining if name in scope]
        others = set().union(*own) - {name}
        remaining = [*(scope for scope in remaining if name not in scope), others]
        n_columns = n_classes * math.prod(sizes[other] for other in others)
        query.check_width(n_columns)
        n_terms += n_columns * sizes[name] * (2 + 2 * len(own))  # exp(a + b + ...) + ...
    query.check_terms(n_terms)


def _needing_a_sum(scope: Sequence[str], logs: np.ndarray) -> Iterator[str]:
    """The features for which a table has no entry if they alone are unknown."""
    for name in scope:
        if np.isnan(logs[(slice(None), *(-1 if other == name else slice(-1) for other in scope))]).any():
            yield name


def _leave_unanswered(cells: Cells, schema: Schema, tables: Sequence[tuple[Sequence[str], np.ndarray]]) -> None:
    assert cells.unsummed is not None
    for scope, logs in tables:
        if names := [cells.sources[name] for name in _needing_a_sum(scope, logs) if name in cells.sources]:
            cells.unsummed.update(dict.fromkeys(names))
        if np.isnan(logs).any():
            cells.query.unanswered.append(equals(lookup(cells, schema, scope, np.isnan(logs[0])), 1))


def _table(cells: Cells, schema: Schema, scope: Sequence[str], logs: np.ndarray, parents: set[str]) -> Factor:
    logs = np.where(np.isnan(logs), 0.0, logs)

    def log(label: int, slots: Slots) -> Term:
        return _entry(cells, schema, scope, logs[label], slots)

    return Factor(tuple(name for name in scope if name in parents), log, float(np.abs(logs).max()))


def _entry(cells: Cells, schema: Schema, scope: Sequence[str], table: np.ndarray, slots: Slots) -> Term:
    """A table's entry, with the parents in their slots, and any other feature at its code."""
    index: list[int | slice] = []
    codes = []
    for name in scope:
        slot, column = slots.get(name), schema[name]
        if slot:
            index.append(max(slot, 0))
            continue
        index.append(slice(None if slot is None else column.n_states))
        code = cells.code(column)
        if slot is not None:
            code = cells.query.column(case([(below(code, column.n_states), code)], 0), "state")
        codes.append(code)
    return cells.query.lookup(table[(*index, ...)], codes)


def _summed(cells: Cells, schema: Schema, name: str, factors: Sequence[Factor]) -> Factor:
    """The product of the factors, at the state of `name` if that is known, and else summed over its states."""
    query, size = cells.query, schema[name].n_states
    others = tuple(dict.fromkeys(other for own in factors for other in own.parents if other != name))
    bound = sum(own.bound for own in factors) + math.log(size)

    def is_unknown(parent: str) -> Expression:
        return equals(cells.code(schema[parent]), schema[parent].n_states)

    def message(label: int, slots: Slots) -> Expression:
        known, *logs = (
            total(own.log(label, {**slots, name: slot}) for own in factors) for slot in (0, _FIRST, *range(1, size))
        )
        in_use = [is_unknown(other) for other, slot in slots.items() if slot]
        if bound < -LEAST_LOG:  # nothing can underflow
            summed = call("ln", total(call("exp", log) for log in logs))
        else:
            is_needed = all_of([*in_use, is_unknown(name)])
            summed = log_sum(query, [case([(is_needed, log)], 0.0) for log in logs])
        value = case([(is_unknown(name), summed)], known)
        return query.column(case([(all_of(in_use), value)]) if in_use else value, "sum")

    messages = {
        (label, *slots): message(label, dict(zip(others, slots, strict=True)))
        for label in range(len(schema.classes))
        for slots in product(*(range(schema[other].n_states) for other in others))
    }
    return Factor(others, lambda label, slots: messages[label, *(max(slots[other], 0) for other in others)], bound)


def _density(cells: Cells, network: FittedNetwork, name: str) -> Factor:
    """A normal density whose mean and variance depend on the class and on discrete parents."""
    schema, parents = network.schema, network.structure.parents[name]
    if linked := [parent for parent in parents if not schema[parent].is_discrete]:
        raise Unwritable(
            f"SQL cannot integrate out {linked[0]!r}, the Gaussian parent of {name!r}, where it is missing"
        )
    if name in network.parameters.predictives:
        raise Unwritable(f'SQL has no density of {name!r} for estimate="predictive"')
    means, _, variances = network.parameters.densities[name]
    value = cells.value(schema[name])

    def log(label: int, slots: Slots) -> Term:
        tables = means[label], variances[label] ** -0.5, -np.log(2 * math.pi * variances[label]) / 2
        mean, scale, constant = (_entry(cells, schema, parents, np.asarray(own), slots) for own in tables)
        residual = times(minus(value, mean), scale)
        return case([(is_null(value), 0.0)], minus(constant, times(times(residual, residual), 0.5)))

    return Factor(tuple(parents), log, math.inf)
