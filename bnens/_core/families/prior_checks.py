"""A prior that names features, beside the schema of the rows that update it."""

import warnings
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from bnens._basics.arguments import listing, suggestion
from bnens._core.data.columns import Column
from bnens._core.data.schema import Schema
from bnens._core.families.expert_tables import (
    ExpertTable,
    check_row_count,
    class_pseudo_counts,
    feature_pseudo_counts,
    without_parents,
)
from bnens._core.families.priors import BackOff, Prior, as_prior, class_prior, general_prior, own_tables
from bnens._core.networks.structure import Structure
from bnens.exceptions import FittingWarning, ParameterError


def checked_prior(given: Any, schema: Schema, structure: Structure | None = None) -> Prior:
    """An estimator's `prior`, if all that it names is in the schema. `structure` is the model's, if that is fixed."""
    prior = as_prior(given)
    general = general_prior(prior)
    if isinstance(general, BackOff) and isinstance(general.strength, Mapping):
        for name in general.strength:
            _check_feature(schema, str(name), "BackOff's strength")
    centered = prior.gaussians.center if isinstance(prior.gaussians.center, Mapping) else {}
    if strangers := [name for name in centered if name not in schema.features]:
        message = f"The prior's center names {listing(strangers)}, which the table lacks, so that is not used."
        warnings.warn(f"{message} {suggestion(strangers[0], schema.features)}", FittingWarning, stacklevel=2)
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


def prior_columns(prior: Any) -> tuple[Column, ...]:
    """For an estimator's `prior`, the levels and cuts of the network that it came from, if any."""
    tables = own_tables(prior) if isinstance(prior, Prior) else {}
    elicited = {name: table.column for name, table in tables.items() if isinstance(table, ExpertTable)}
    return tuple(replace(column, name=name) for name, column in elicited.items() if column is not None)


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
