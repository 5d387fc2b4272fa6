"""A table of pseudo-counts that the user gives for one variable, and how it is matched to a model's table."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bnens._basics.arguments import listing, suggestion
from bnens._basics.labels import Label, plain
from bnens._core.data.columns import Column
from bnens._core.data.schema import Schema
from bnens.exceptions import ParameterError

_KEYS = ("counts", "states", "given", "rows", "column")


@dataclass(frozen=True, repr=False)
class ExpertTable:
    """Pseudo-counts in the layout of `Network.table`.

    Attributes
    ----------
    counts : a row for each class and state of the parents, or one row that stands for every row
    states : the label of each column; None if they are in the schema's order
    given : the variables that the rows are conditioned on; None for one that is not named
    rows : each row's labels, one for each of `given`; empty if the rows are in the schema's order
    column : how the network that the table came from reads this feature
    """

    counts: tuple[tuple[float, ...], ...]
    states: tuple[Label, ...] | None = None
    given: tuple[str | None, ...] = ()
    rows: tuple[tuple[Label, ...], ...] = ()
    column: Column | None = None

    @cached_property
    def values(self) -> np.ndarray:
        return np.array(self.counts, dtype=np.float64)

    def to_data(self) -> dict[str, Any]:
        """As plain data, which `expert_table` reads."""
        data = {key: value for key, value in asdict(self).items() if value}
        if "column" in data:  # a prior says nothing of the range of the numbers
            for key in ("span", "is_whole", "centroids"):
                data["column"].pop(key, None)
        return data

    def __repr__(self) -> str:
        return f"<{len(self.counts)} by {len(self.counts[0])} pseudo-counts, {self.values.sum():g} in all>"


def expert_table(name: str, given: Any) -> ExpertTable:
    """From a frame, a series, nested numbers, or the plain data of a card."""
    if isinstance(given, ExpertTable):
        return given
    if isinstance(given, pd.Series):
        given = {"counts": given.to_numpy(), "states": given.index}
    elif isinstance(given, pd.DataFrame):
        given = _frame_data(given)
    elif not isinstance(given, Mapping):
        given = {"counts": given}
    for key in given:
        if key not in _KEYS:
            raise ParameterError(
                f"The prior's table for {name!r} has the unknown key {key!r}. {suggestion(key, _KEYS)}"
            )
    table = ExpertTable(
        _checked_counts(name, given.get("counts")),
        _labels(given["states"]) if "states" in given else None,
        tuple(None if variable is None else str(variable) for variable in _listed(given.get("given", ()))),
        tuple(_labels(row) for row in _listed(given.get("rows", ()))),
        _read_column(given["column"]) if "column" in given else None,
    )
    _check_labels(name, table)
    return table


def _frame_data(frame: pd.DataFrame) -> dict[str, Any]:
    data = {"counts": frame.to_numpy(), "states": frame.columns}
    if len(frame) == 1 and frame.index.names == [None]:
        return data
    return {**data, "given": frame.index.names, "rows": frame.index}


def _listed(values: Any) -> list[Any]:
    return list(values) if pd.api.types.is_list_like(values) else [values]


def _labels(values: Any) -> tuple[Label, ...]:
    return tuple(plain(value) for value in _listed(values))


def _read_column(data: Mapping[str, Any]) -> Column:
    # JSON gives lists, which would not equal the tuples of the same column.
    sequences: dict[str, Any] = {key: tuple(value) for key, value in data.items() if isinstance(value, list)}
    column = Column(**{**data, **sequences, "span": None})
    if not column.is_consistent() or not column.n_states:
        raise ParameterError(f"The prior's column {column.name!r} needs levels, or cuts that increase.")
    return column


def _checked_counts(name: str, counts: Any) -> tuple[tuple[float, ...], ...]:
    try:
        values = np.atleast_1d(np.asarray(counts, dtype=np.float64))
    except (TypeError, ValueError):
        raise ParameterError(f"The prior's table for {name!r} must be numbers in rows of one length.") from None
    if not values.size or not (np.isfinite(values) & (values > 0)).all():
        raise ParameterError(
            f"The prior's table for {name!r} needs a finite pseudo-count above 0 in every cell. "
            "For what should not happen, give a small one, such as 0.001."
        )
    return tuple(map(tuple, values.reshape(-1, values.shape[-1]).tolist()))


def _check_labels(name: str, table: ExpertTable) -> None:
    n_rows, n_states = table.values.shape
    if table.states is not None and not len(set(table.states)) == len(table.states) == n_states:
        raise ParameterError(f"The prior's table for {name!r} needs {n_states} different states, one for each column.")
    if not table.rows and not table.given:
        return
    is_each_labeled = all(len(row) == len(table.given) for row in table.rows)
    if not is_each_labeled or not len(set(table.rows)) == len(table.rows) == n_rows:
        raise ParameterError(
            f"The prior's table for {name!r} needs different labels for each of its {n_rows} rows, "
            "with one label for each variable that it is given."
        )


def without_parents(table: ExpertTable, dropped: set[str]) -> ExpertTable:
    """The table with its rows added up over the states of these parents."""
    kept = [axis for axis, variable in enumerate(table.given) if variable not in dropped]
    if len(kept) == len(table.given):
        return table
    sums: dict[tuple[Label, ...], Any] = {}
    for row, values in zip(table.rows, table.values, strict=True):
        key = tuple(row[axis] for axis in kept)
        sums[key] = sums.get(key, 0) + values
    counts = tuple(tuple(values.tolist()) for values in sums.values())
    rows = tuple(sums) if kept else ()
    return replace(table, counts=counts, given=tuple(table.given[axis] for axis in kept), rows=rows)


def class_pseudo_counts(table: ExpertTable, schema: Schema, parents: Sequence[str] = ()) -> np.ndarray:
    """(*parents' states, n_classes), in the schema's order. Labeled rows may be for other parents."""
    values, shape = _ordered_columns(table, schema, schema.target), [schema[name].n_states for name in parents]
    if any(variable in schema.features for variable in table.given):
        given = _row_variables(table, schema, [schema.target])
        return _moved(_ordered_rows(table, values, schema, schema.target, given), given, parents, shape)
    if len(values) == 1:
        return np.broadcast_to(values[0], (*shape, values.shape[-1]))
    if table.rows or len(values) != math.prod(shape):
        by_parents = f", or one for each of the {math.prod(shape)} states of {listing(parents)}" if parents else ""
        raise ParameterError(
            f"The prior's table for the class {schema.target!r} must be one row, a number a class{by_parents}."
        )
    return values.reshape(*shape, -1)


def feature_pseudo_counts(table: ExpertTable, schema: Schema, family: Sequence[str], *, by_class: bool) -> np.ndarray:
    """(n_classes, *parents' states, states) for a family; without `by_class` the first axis has length 1.

    The table may have other parents than the family. It is added up over those that the family lacks, and shared evenly
    among the states of those that it lacks itself, so it is worth the same number of rows in every family.
    """
    *parents, feature = family
    values = _ordered_columns(table, schema, feature)
    wanted = [schema.target, *parents] if by_class else parents
    shape = [len(_states(schema, variable)) for variable in wanted]
    if table.rows:
        given = _row_variables(table, schema, family)
        values = _ordered_rows(table, values, schema, feature, given)
        values = _moved(values, given, wanted, shape)
    elif len(values) == 1:
        values = np.broadcast_to(values[0], (*shape, values.shape[-1]))
    else:
        given = [schema.target] if len(values) == len(schema.classes) else [schema.target, *parents]
        check_row_count(table, schema, [*given[1:], feature])
        values = values.reshape(*(len(_states(schema, variable)) for variable in given), -1)
        values = _moved(values, given, wanted, shape)
    return values if by_class else values[None]


def check_row_count(table: ExpertTable, schema: Schema, family: Sequence[str]) -> None:
    """Rows with no labels must be exactly those of the family's table."""
    given = [schema.target, *family[:-1]]
    n_rows = math.prod(len(_states(schema, variable)) for variable in given)
    if not table.rows and len(table.counts) not in (1, n_rows):
        raise ParameterError(
            f"The prior's table for {family[-1]!r} has {len(table.counts)} rows, but the states of {listing(given)} "
            f"make {n_rows}. Give that many, or for other parents a frame whose index names them."
        )


def _states(schema: Schema, variable: str) -> tuple[Label, ...]:
    return schema.classes if variable == schema.target else schema[variable].states


def _ordered_columns(table: ExpertTable, schema: Schema, variable: str) -> np.ndarray:
    states = _states(schema, variable)
    if table.states is not None:
        return table.values[:, np.argsort(_positions(table.states, schema, variable, variable))]
    if table.values.shape[1] != len(states):
        raise ParameterError(
            f"The prior's table for {variable!r} has {table.values.shape[1]} numbers in a row, but needs "
            f"{len(states)}: one for each of {listing(states)}."
        )
    return table.values


def _row_variables(table: ExpertTable, schema: Schema, family: Sequence[str]) -> list[str]:
    """The variable of each label in a row. The first is the class, whatever its name, unless it names a feature."""
    feature, given = family[-1], list(table.given)
    if schema.target not in given and given[0] not in schema.features:
        given[0] = schema.target
    variables = []
    for variable in given:
        if variable is None:
            raise ParameterError(
                f"The prior's table for {feature!r} has an unnamed index level. Name it by its parent."
            )
        if variable != schema.target and variable not in schema.features:
            raise ParameterError(
                f"The prior's table for {feature!r} has the parent {variable!r}, which is not a feature. "
                f"{suggestion(variable, schema.features)}"
            )
        if variable == feature or variable in variables:
            raise ParameterError(f"The prior's table for {feature!r} has {variable!r} twice. Name each variable once.")
        variables.append(variable)
    return variables


def _ordered_rows(
    table: ExpertTable, values: np.ndarray, schema: Schema, feature: str, given: Sequence[str]
) -> np.ndarray:
    """The rows of `values` on an axis for each of `given`, in the schema's order of states."""
    labels = zip(*table.rows, strict=True)
    cells = [_positions(own, schema, variable, feature) for variable, own in zip(given, labels, strict=True)]
    shape = [len(_states(schema, variable)) for variable in given]
    if len(values) != math.prod(shape):
        raise ParameterError(
            f"The prior's table for {feature!r} has {len(values)} rows, but the states of {listing(given)} make "
            f"{math.prod(shape)}. Give a row for each combination."
        )
    ordered = np.empty((*shape, values.shape[-1]))
    ordered[*cells] = values
    return ordered


def _positions(labels: Sequence[Label], schema: Schema, variable: str, owner: str) -> list[int]:
    """Where each label stands among the variable's states, all of which must occur."""
    states = _states(schema, variable)
    position = {state: number for number, state in enumerate(states)}
    distinct = dict.fromkeys(labels)
    if unknown := [label for label in distinct if label not in position]:
        raise ParameterError(
            f"The prior's table for {owner!r} has {listing(unknown)} for {variable!r}, whose states are "
            f"{listing(states)}. Correct the labels. To keep states that the rows lack, or other bins, "
            "give partial_fit a schema that has them, or list a feature's levels in a pandas Categorical."
        )
    if absent := [state for state in states if state not in distinct]:
        raise ParameterError(
            f"The prior's table for {owner!r} lacks {listing(absent)} of {variable!r}. Give every state pseudo-counts."
        )
    return [position[label] for label in labels]


def _moved(values: np.ndarray, given: Sequence[str], wanted: Sequence[str], shape: Sequence[int]) -> np.ndarray:
    """From an axis for each of `given` to one for each of `wanted`, with the same total. The last axis stays."""
    shared = [variable for variable in wanted if variable in given]
    last = len(given)
    summed = np.einsum(values, list(range(last + 1)), [*map(given.index, shared), last])
    new_axes = [axis for axis, variable in enumerate(wanted) if variable not in given]
    spread = np.expand_dims(summed, new_axes) / math.prod(shape[axis] for axis in new_axes)
    return np.broadcast_to(spread, (*shape, values.shape[-1]))
