"""Learning the columns of a schema from a table: their kinds, levels and cuts."""

import numbers
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bnens._basics.arguments import check_choice, check_integer, suggestion
from bnens._core.data.columns import Column, as_numbers, find_levels, holds_dates, is_numeric
from bnens._core.data.copies import warn_of_copied_class
from bnens._core.data.cuts import STRATEGIES, learn_cuts
from bnens._core.data.number_codes import LONG, whole_levels
from bnens._core.data.sampling import sample_keeping_rare_classes
from bnens._core.data.table import Naming, Table
from bnens._core.data.targets import LabeledTable
from bnens._core.data.threads import map_threads
from bnens._core.data.weights import WEIGHT_KINDS, Weighting, evidence, selection_weights
from bnens.exceptions import ParameterError, StructureError

DEFAULT_BINS = 5


class CutRule:
    """What `numeric` takes beside a strategy's name: the base of `Discretizer`."""

    strategy: str
    n_bins: int


@dataclass(frozen=True)
class SchemaOptions:
    """How a schema is to be learned.

    Attributes
    ----------
    categorical_features : the estimators' argument of that name
    strategy : a way to cut numbers, or "gaussian" to keep them
    n_bins : for the strategies that take a number of bins
    missing_level : whether a missing cell is a category
    cut_rows : cuts come from a sample of a table with more rows than this
    weight_kind : the estimators' argument of that name
    """

    categorical_features: Any
    strategy: str
    n_bins: int
    missing_level: bool
    cut_rows: int | None = None
    weight_kind: str = "auto"

    @classmethod
    def of(cls, categorical_features: Any, numeric: Any, missing: str, weight_kind: str = "auto") -> "SchemaOptions":
        """From the estimators' arguments."""
        missing_level = check_choice("missing", missing, ("marginalize", "category")) == "category"
        check_choice("weight_kind", weight_kind, WEIGHT_KINDS)
        if isinstance(numeric, CutRule):
            strategy = check_choice("strategy", numeric.strategy, STRATEGIES)
            n_bins = check_integer("n_bins", numeric.n_bins, 2)
        elif hasattr(numeric, "fit"):
            raise ParameterError(
                f"numeric takes bnens.Discretizer, and would not run this {type(numeric).__name__}. Put it before the "
                'model in a pipeline, with categorical_features="all".'
            )
        else:
            strategy = check_choice("numeric", numeric, (*STRATEGIES, "gaussian"))
            n_bins = DEFAULT_BINS
        return cls(categorical_features, strategy, n_bins, missing_level, weight_kind=weight_kind)


# For the models that are no networks: numbers stay numbers, and a missing level is one more category.
KEEPING_NUMBERS = SchemaOptions("auto", "gaussian", 0, missing_level=True)


def learn_columns(
    table: Table, labels: np.ndarray, weights: np.ndarray, options: SchemaOptions, n_jobs: int | None = None
) -> tuple[Column, ...]:
    """A column for each of the table's. `weights` (n_rows,) are the user's own."""
    declared = declared_categorical(options.categorical_features, table)
    wholes = whole_levels(table, [i for i, name in enumerate(table.names) if name in declared], n_jobs)
    weighting = Weighting.of(options.weight_kind, labels, weights, int(labels.max(initial=0)) + 1)
    rows = sample_keeping_rare_classes(labels, options.cut_rows or table.n_rows, seed=0)
    cut_labels = labels[rows]
    cut_weights = selection_weights(weighting, cut_labels, evidence(weighting, cut_labels, weights[rows]))

    def learn(position: int) -> Column:
        name = table.names[position]
        values = table.columns[position][:]  # a sparse column becomes dense
        missing_level = options.missing_level and values.dtype not in (int, bool) and bool(pd.isna(values).any())
        if name in declared or not is_numeric(name, values):
            levels = find_levels(name, wholes.get(position, values))
            # A variable needs one state at least, even if it is always missing.
            return Column(name, "categorical", levels, missing_level=missing_level or not levels)
        if options.strategy == "gaussian":
            return Column(name, "gaussian", is_date=holds_dates(values))
        cuts = learn_cuts(options.strategy, options.n_bins, as_numbers(name, values[rows]), cut_labels, cut_weights)
        return Column(name, "binned", cuts=cuts, missing_level=missing_level, is_date=holds_dates(values))

    return tuple(map_threads(learn, range(len(table.names)), n_jobs if table.n_rows >= LONG else None))


def check_copies(labeled: LabeledTable, columns: Sequence[Column], options: SchemaOptions) -> None:
    """Copied rows mislead the forest, and any cuts that the labels choose."""
    has_supervised_cuts = options.strategy == "mdl" and any(column.cuts for column in columns)
    if has_supervised_cuts or options.strategy == "fine":
        warn_of_copied_class(labeled, columns)


def checked_weighting(labeled: LabeledTable, columns: Sequence[Column], kind: str) -> Weighting | None:
    """What the weights mean, with a warning if that cannot be told."""
    weighting = labeled.weighting(kind)
    if weighting is not None:
        weighting.warn_if_ambiguous(columns)
    return weighting


def declared_categorical(declared: Any, table: Table) -> set[str]:
    """The columns that the argument `categorical_features` names."""
    if isinstance(declared, str) and declared in ("auto", "all"):
        return set(table.names) if declared == "all" else set()
    if isinstance(declared, str) or not isinstance(declared, Iterable):
        raise ParameterError(f'categorical_features must be "auto", "all" or a list of columns, not {declared!r}.')
    declared = list(declared)
    if len(declared) == len(table.names) and all(isinstance(flag, bool | np.bool_) for flag in declared):
        return {name for name, flag in zip(table.names, declared, strict=True) if flag}
    return {resolve_column(item, table.names, table.naming, "categorical_features") for item in declared}


def resolve_column(reference: Any, names: tuple[str, ...], naming: Naming, argument: str) -> str:
    """The column that a user's name or index in `argument` stands for."""
    if isinstance(reference, numbers.Integral) and not isinstance(reference, bool) and naming != "integers":
        if not -len(names) <= int(reference) < len(names):
            raise StructureError(f"{argument} names column {reference}, but they run from 0 to {len(names) - 1}.")
        return names[int(reference)]
    if str(reference) not in names:
        raise StructureError(f"{argument} names {reference!r}, which is not a feature. {suggestion(reference, names)}")
    return str(reference)
