"""A prior that names features, beside the schema of the rows that update it."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from bnens._basics.arguments import listing, suggestion
from bnens._core.data.columns import encode_discrete
from bnens._core.data.schema import Schema
from bnens._core.data.table import Table
from bnens._core.parameters.expert_tables import (
    ExpertTable,
    check_row_count,
    class_pseudo_counts,
    feature_pseudo_counts,
    without_parents,
)
from bnens._core.parameters.priors import BackOff, Prior, as_prior, class_prior, general_prior, own_tables
from bnens._core.parameters.structure import Structure
from bnens.exceptions import DataError, ParameterError


def checked_prior(given: Any, schema: Schema, structure: Structure | None = None) -> Prior:
    """An estimator's `prior`, if all that it names is in the schema. `structure` is the model's, if that is fixed."""
    prior = as_prior(given)
    general = general_prior(prior)
    if isinstance(general, BackOff) and isinstance(general.strength, Mapping):
        for name in general.strength:
            _check_feature(schema, str(name), "BackOff's strength")
    if isinstance(prior.gaussians.center, Mapping):
        for name in prior.gaussians.center:
            _check_feature(schema, name, "The prior's center")
    if schema.target in own_tables(prior) and prior.classes is not None:
        raise ParameterError(f"The prior has the class {schema.target!r} in both `tables` and `classes`. Keep one.")
    classes = class_prior(prior, schema.target)
    if isinstance(classes, ExpertTable):
        class_pseudo_counts(classes, schema)
    for name, table in own_tables(prior).items():
        if name == schema.target:
            continue
        _check_feature(schema, name, "The prior's `tables`")
        if not schema[name].is_discrete:
            raise ParameterError(f"The prior has a table for {name!r}, which is Gaussian. Bin it, or drop the table.")
        if isinstance(table, ExpertTable):
            family = structure.family(name) if structure is not None and name in structure.parents else (name,)
            check_row_count(table, schema, family)
            feature_pseudo_counts(table, schema, family, by_class=True)
    return prior


def _check_feature(schema: Schema, name: Any, argument: str) -> None:
    if name not in schema.features:
        raise ParameterError(f"{argument} names {name!r}, which is not a feature. {suggestion(name, schema.features)}")


def with_prior_columns(schema: Schema, prior: Prior, table: Table) -> Schema:
    """The schema, with the levels and cuts of the network that the prior came from. `table` is the training rows."""
    columns = []
    for learned, values in zip(schema.columns, table.columns, strict=True):
        own = own_tables(prior).get(learned.name)
        if not isinstance(own, ExpertTable) or own.column is None:
            columns.append(learned)
            continue
        column = replace(own.column, name=learned.name)
        if strays := encode_discrete(column, values[:], np.empty(table.n_rows, dtype=np.int64)):
            raise DataError(
                f"Column {column.name!r} has {listing(strays)}, but the prior's network has only the states "
                f"{listing(column.states)}. Correct those cells, or add the states to the network."
            )
        columns.append(column)
    return replace(schema, columns=tuple(columns))


def without_features(prior: Any, dropped: set[str]) -> Any:
    """An estimator's `prior`, for a member that does not see these features."""
    if isinstance(prior, Prior):
        if isinstance(prior.tables, Mapping):
            tables: Any = _without_keys(prior.tables, dropped)
            for name, table in tables.items():
                if isinstance(table, ExpertTable):
                    tables[name] = without_parents(table, dropped)
        else:
            tables = without_features(prior.tables, dropped)
        default, gaussians = without_features(prior.default, dropped), without_features(prior.gaussians, dropped)
        return replace(prior, tables=tables, default=default, gaussians=gaussians)
    for field in ("strength", "center"):
        if isinstance(getattr(prior, field, None), Mapping):
            return replace(prior, **{field: _without_keys(getattr(prior, field), dropped)})
    return prior


def _without_keys(by_feature: Mapping[Any, Any], dropped: set[str]) -> dict[Any, Any]:
    return {name: value for name, value in by_feature.items() if str(name) not in dropped}
