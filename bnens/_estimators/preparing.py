"""Preparing a training table as a model's arguments ask, and those of every model inside it."""

import warnings
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from bnens._basics.types import Classifier
from bnens._core.data.hidden_groups import find_hidden_groups
from bnens._core.data.learning import declared_categorical, resolve_column
from bnens._core.data.table import Table
from bnens._core.data.targets import LabeledTable
from bnens._core.families.prior_checks import prior_columns
from bnens.exceptions import BnensError, GroupWarning


def nested_models(model: Any) -> Iterator[Any]:
    """The model, and every estimator among its arguments at any depth."""
    if isinstance(model, list | tuple):
        for item in model:
            yield from nested_models(item)
    elif hasattr(model, "fit") and not isinstance(model, type):
        yield model
        if hasattr(model, "get_params"):
            yield from nested_models(list(model.get_params(deep=False).values()))


def named_columns(model: Classifier, table: Table) -> set[str]:
    """The columns that an argument names, which are therefore meant as features however many values they have."""
    names: set[str] = set()
    for own in nested_models(model):
        names.update(column.name for column in prior_columns(getattr(own, "prior", None)))
        by_column = [getattr(own, argument, None) for argument in ("numeric", "monotone")]
        references = [key for argument in by_column if isinstance(argument, Mapping) for key in argument]
        # A wrong name is refused by the model that has it, in its own words.
        with suppress(BnensError):
            names.update(declared_categorical(getattr(own, "categorical_features", "auto"), table))
            names.update(resolve_column(reference, table.names, table.naming, "") for reference in references)
    return names


def warn_of_hidden_groups(labeled: LabeledTable) -> None:
    if labeled.groups is None and (groups := find_hidden_groups(labeled)) is not None:
        warnings.warn(
            f"The rows seem to form about {groups.max() + 1:,} groups, such as people with several visits: the rows of "
            "each agree in some columns and in the class. The model holds rows out to tune itself, so it will learn to "
            "recognize the groups. If it is meant for new ones, give each row's group as `groups`.",
            GroupWarning,
            stacklevel=4,
        )
