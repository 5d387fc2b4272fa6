"""The frozen description of a table: its columns' levels and cuts, and its classes."""

import warnings
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import pandas as pd

from bnens._basics.arguments import listing
from bnens._basics.labels import Label
from bnens._basics.spellings import Spellings
from bnens._basics.types import ColumnLike, TableLike
from bnens._core.data.columns import Column
from bnens._core.data.encoding import Encoded, Encoder
from bnens._core.data.learning import SchemaOptions, check_copies, checked_weighting, learn_columns, resolve_column
from bnens._core.data.table import Naming, Table
from bnens._core.data.targets import LabeledTable, declared_classes
from bnens.exceptions import DataError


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
        X: TableLike,
        y: ColumnLike,
        sample_weight: ColumnLike = None,
        *,
        categorical_features: Any = "auto",
        numeric: Any = "mdl",
        missing: str = "marginalize",
        classes: Any = None,
        weight_kind: str = "auto",
    ) -> "Schema":
        """Learn levels and cuts from a table. The keywords are the estimators'; `classes` declares them all."""
        labeled = LabeledTable.of(X, y, sample_weight, classes=declared_classes(classes), unlabeled=True)
        schema = learn_schema(labeled, SchemaOptions.of(categorical_features, numeric, missing, weight_kind))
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

    def encode(self, X: TableLike) -> Encoded:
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
        discrete = [column.name for column in self.columns if column.is_discrete]
        continuous = [column.name for column in self.columns if not column.is_discrete]
        return {name: slot for names in (discrete, continuous) for slot, name in enumerate(names)}


def position_of(schema: Schema, name: str) -> int:
    """Where a feature stands among the columns."""
    return schema._positions[name]


def slot_of(schema: Schema, name: str) -> int:
    """A feature's row in the block of codes, or in the block of values."""
    return schema._slots[name]


def learn_schema(labeled: LabeledTable, options: SchemaOptions, n_jobs: int | None = None) -> Schema:
    columns = learn_columns(labeled.table, labeled.labels, labeled.weights, options, n_jobs)
    check_copies(labeled, columns, options)
    return Schema(columns, labeled.classes, labeled.target, labeled.table.naming, labeled.table.spellings)


def resolve_feature(schema: Schema, reference: Any, argument: str) -> str:
    """The feature that a user's name or index in `argument` stands for."""
    if isinstance(reference, str) and reference in schema._positions:
        return reference
    return resolve_column(reference, schema.features, schema.naming, argument)


def align(X: TableLike, names: tuple[str, ...], naming: Naming, reader: str) -> Table:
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
            "Add it, with empty cells if its values are missing. If it was never asked, use bnens.queries.query."
        )
    return replace(table.select(names), naming=naming)


def make_encoder(schema: Schema, X: TableLike, reader: str = "the model", *, raw: bool = False) -> Encoder:
    return Encoder(schema.columns, align(X, schema.features, schema.naming, reader), raw=raw)
