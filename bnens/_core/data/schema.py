"""The frozen description of a table: its columns' levels and cuts, and its classes."""

import numbers
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bnens._basics.arguments import check_choice, check_integer, listing, suggestion
from bnens._basics.labels import Label, as_column
from bnens._core.data.columns import Column, as_numbers, find_levels, holds_dates, is_numeric
from bnens._core.data.copies import warn_of_copied_class
from bnens._core.data.cuts import STRATEGIES, learn_cuts
from bnens._core.data.encoding import Encoded, Encoder
from bnens._core.data.number_codes import LONG, whole_levels
from bnens._core.data.sampling import sample_keeping_rare_classes
from bnens._core.data.table import Naming, Spellings, Table
from bnens._core.data.targets import LabeledTable, check_classes
from bnens._core.data.threads import map_threads
from bnens._core.data.weights import WEIGHT_KINDS, Weighting, evidence, selection_weights
from bnens.exceptions import DataError, ParameterError, StructureError

DEFAULT_BINS = 5


@dataclass(frozen=True, repr=False)
class Schema:
    """How a model reads a table. Counts made under one schema can be added.

    Attributes
    ----------
    columns : one Column a feature; `schema[name]` gives one by name
    classes : the class labels, sorted
    target : the name of the class variable
    naming : "headers" or "integers" if columns are matched by a frame's labels, "positions" if by position
    spellings : how the training file wrote missing cells, decimals, dates and units
    """

    columns: tuple[Column, ...]
    classes: tuple[Label, ...]
    target: str
    naming: Naming = "headers"
    spellings: Spellings = field(default_factory=Spellings, compare=False)

    @classmethod
    def learn(
        cls,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        categorical_features: Any = "auto",
        numeric: Any = "mdl",
        missing: str = "marginalize",
        classes: Any = None,
        weight_kind: str = "auto",
    ) -> "Schema":
        """Learn levels and cuts from a table. The keywords are the estimators'; `classes` declares them all."""
        labeled = LabeledTable.of(X, y, sample_weight, classes=declared_classes(classes), unlabeled=True)
        schema = learn_schema(labeled, Reading.of(categorical_features, numeric, missing, weight_kind))
        checked_weighting(labeled, schema.columns, weight_kind)
        return schema

    @cached_property
    def features(self) -> tuple[str, ...]:
        """The features' names, in order."""
        return tuple(column.name for column in self.columns)

    def __getitem__(self, name: str) -> Column:
        return self.columns[self._positions[name]]

    def __repr__(self) -> str:
        return f"Schema(features=[{listing(self.features)}], target={self.target!r}, classes=[{listing(self.classes)}])"

    def encode(self, X: Any) -> Encoded:
        """The table as `codes` (n_discrete, n_rows) and `values` (n_gaussian, n_rows)."""
        with make_encoder(self, X) as encoder:
            return replace(encoder.encode(), columns=self.columns)

    def to_frame(self) -> pd.DataFrame:
        """One row a feature: its kind and its states."""
        rows = [(column.kind, column.n_states, list(column.states)) for column in self.columns]
        index = pd.Index(self.features, name="feature")
        return pd.DataFrame(rows, index=index, columns=["kind", "n_states", "states"])

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {name: position for position, name in enumerate(self.features)}

    @cached_property
    def _slots(self) -> dict[str, int]:
        """Each feature's row in the block of codes or the block of values."""
        discrete = [column.name for column in self.columns if column.kind != "gaussian"]
        gaussian = [column.name for column in self.columns if column.kind == "gaussian"]
        return {name: slot for names in (discrete, gaussian) for slot, name in enumerate(names)}


def declared_classes(classes: Any) -> tuple[Label, ...] | None:
    return None if classes is None else check_classes(list(as_column(classes, "classes")), "classes")


@dataclass(frozen=True)
class Reading:
    """How a schema is to be learned. `strategy` names a way to cut, or is "gaussian"."""

    categorical_features: Any
    strategy: str
    n_bins: int
    missing_level: bool
    # Cuts come from a uniform sample of a table with more rows than this.
    cut_rows: int | None = None
    weight_kind: str = "auto"

    @classmethod
    def of(cls, categorical_features: Any, numeric: Any, missing: str, weight_kind: str = "auto") -> "Reading":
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
            strategy, n_bins = check_choice("numeric", numeric, (*STRATEGIES, "gaussian")), DEFAULT_BINS
        return cls(categorical_features, strategy, n_bins, missing_level, weight_kind=weight_kind)


class CutRule:
    """What `numeric` takes beside a strategy's name: the base of `Discretizer`."""

    strategy: str
    n_bins: int


def learn_schema(labeled: LabeledTable, reading: Reading, n_jobs: int | None = None) -> Schema:
    columns = learn_columns(labeled.table, labeled.labels, labeled.weights, reading, n_jobs)
    check_copies(labeled, columns, reading)
    return Schema(columns, labeled.classes, labeled.target, labeled.table.naming, labeled.table.spellings)


def check_copies(labeled: LabeledTable, columns: Sequence[Column], reading: Reading) -> None:
    """Copied rows mislead the forest, and any cuts that the labels choose."""
    has_supervised_cuts = reading.strategy == "mdl" and any(column.cuts for column in columns)
    if has_supervised_cuts or reading.strategy == "fine":
        warn_of_copied_class(labeled, columns)


def checked_weighting(labeled: LabeledTable, columns: Sequence[Column], kind: str) -> Weighting | None:
    """What the weights mean, with a warning if that cannot be told."""
    weighting = labeled.weighting(kind)
    if weighting is not None:
        weighting.warn_if_ambiguous(columns)
    return weighting


def learn_columns(
    table: Table, labels: np.ndarray, weights: np.ndarray, reading: Reading, n_jobs: int | None = None
) -> tuple[Column, ...]:
    """`weights` are the user's own."""
    declared = declared_categorical(reading.categorical_features, table)
    wholes = whole_levels(table, [i for i, name in enumerate(table.names) if name in declared], n_jobs)
    weighting = Weighting.of(reading.weight_kind, labels, weights, int(labels.max(initial=0)) + 1)
    rows = sample_keeping_rare_classes(labels, reading.cut_rows or table.n_rows, seed=0)
    labels, weights = labels[rows], selection_weights(weighting, evidence(weighting, labels[rows], weights[rows]))

    def learn(position: int) -> Column:
        name, values = table.names[position], table.columns[position][:]  # a sparse column becomes dense
        missing_level = reading.missing_level and values.dtype not in (int, bool) and bool(pd.isna(values).any())
        if name in declared or not is_numeric(name, values):
            levels = find_levels(name, wholes.get(position, values))
            # A variable needs one state at least, even if it is always missing.
            return Column(name, "categorical", levels, missing_level=missing_level or not levels)
        if reading.strategy == "gaussian":
            return Column(name, "gaussian", is_date=holds_dates(values))
        cuts = learn_cuts(reading.strategy, reading.n_bins, as_numbers(name, values[rows]), labels, weights)
        return Column(name, "binned", cuts=cuts, missing_level=missing_level, is_date=holds_dates(values))

    return tuple(map_threads(learn, range(len(table.names)), n_jobs if table.n_rows >= LONG else None))


def declared_categorical(declared: Any, table: Table) -> set[str]:
    if isinstance(declared, str) and declared in ("auto", "all"):
        return set(table.names if declared == "all" else ())
    if isinstance(declared, str) or not isinstance(declared, Iterable):
        raise ParameterError(f'categorical_features must be "auto", "all" or a list of columns, not {declared!r}.')
    declared = list(declared)
    if len(declared) == len(table.names) and all(isinstance(flag, bool | np.bool_) for flag in declared):
        return {name for name, flag in zip(table.names, declared, strict=True) if flag}
    return {_resolve(item, table.names, table.naming, "categorical_features") for item in declared}


def resolve_feature(schema: Schema, reference: Any, argument: str) -> str:
    """The feature that a user's name or index in `argument` stands for."""
    return _resolve(reference, schema.features, schema.naming, argument)


def _resolve(reference: Any, names: tuple[str, ...], naming: Naming, argument: str) -> str:
    if isinstance(reference, numbers.Integral) and not isinstance(reference, bool) and naming != "integers":
        if not -len(names) <= int(reference) < len(names):
            raise StructureError(f"{argument} names column {reference}, but they run from 0 to {len(names) - 1}.")
        return names[int(reference)]
    if str(reference) not in names:
        raise StructureError(f"{argument} names {reference!r}, which is not a feature. {suggestion(reference, names)}")
    return str(reference)


def align(X: Any, names: tuple[str, ...], naming: Naming, reader: str) -> Table:
    """The columns `names` of X: by name if both sides have names, else by position."""
    table = Table.of(X)
    if "positions" in (naming, table.naming):
        if len(table.names) != len(names):
            raise DataError(
                f"X has {len(table.names)} features, but {reader} is expecting {len(names)} features as input."
            )
        if table.naming == "headers" and table.names != names:
            warnings.warn(
                f"X has column names, but {reader} was fitted without. They are matched by position.", stacklevel=2
            )
        if naming == "headers":  # in scikit-learn's words, which users' filters know
            warnings.warn(
                f"X does not have valid feature names, but {reader} was fitted with feature names", stacklevel=2
            )
        return replace(table, names=names, naming=naming)
    present = set(table.names)
    if absent := [name for name in names if name not in present]:
        raise DataError(
            f"The table has no column {listing(absent)}, which the model was fitted on. "
            "Add it, with empty cells if its values are unknown."
        )
    return replace(table.select(names), naming=naming)


def check_encoded(schema: Schema, encoded: Encoded) -> Encoded:
    """Kernels check no bounds, so codes from outside must fit the schema."""
    sizes = [column.n_states for column in schema.columns if column.kind != "gaussian"]
    shapes = (len(sizes), len(encoded)), (len(schema.columns) - len(sizes), len(encoded))
    fits = (encoded.codes.shape, encoded.values.shape) == shapes and encoded.codes.dtype.kind == "u"
    if (
        not fits
        or encoded.columns not in (None, schema.columns)
        or (encoded.codes.max(axis=1, initial=0) > sizes).any()
    ):
        raise DataError("These rows were encoded by another schema. Use this network's own schema.encode.")
    return encoded


def make_encoder(schema: Schema, X: Any, reader: str = "the model") -> Encoder:
    return Encoder(schema.columns, align(X, schema.features, schema.naming, reader))


def family_cells(schema: Schema, encoded: Encoded, family: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    """The rows that have every feature of a family, and their codes or values: (len(family), n_such_rows)."""
    slots = [schema._slots[name] for name in family]
    if family and schema[family[0]].kind == "gaussian":
        cells = encoded.values[slots]
        rows = np.flatnonzero(~np.isnan(cells).any(axis=0))
    else:
        cells = encoded.codes[slots]
        rows = np.flatnonzero(([schema[name].n_states for name in family] > cells.T).all(axis=1))
    return rows, cells[:, rows]
