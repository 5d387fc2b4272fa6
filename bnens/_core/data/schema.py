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
from bnens._core.data.columns import Column, set_aside_values
from bnens._core.data.docstrings import shared
from bnens._core.data.encoding import Encoded, Encoder
from bnens._core.data.learning import SchemaOptions, learn_columns, resolve_column
from bnens._core.data.preparing import prepare
from bnens._core.data.table import Naming, Table
from bnens._core.data.targets import LabeledTable, declared_classes
from bnens._core.data.weak_cuts import with_codes_and_weak_cuts
from bnens.exceptions import DataError


@dataclass(frozen=True, repr=False)
class Schema:
    """How a model reads a table: each feature's levels or cuts, and the classes.

    A fitted model has one in ``schema_``, and `Schema.learn` makes one without a model. Give it to `partial_fit`, so
    that every chunk is read alike, or to `io.read_table`. Counts made under one schema can be added.

    Parameters
    ----------
    columns : tuple of Column
        One for each feature; ``schema[name]`` gives one by name. A column has a `name`, a `kind` ("categorical",
        "binned" or "gaussian"), its `levels` or `cuts`, and the labels of its `states`.
    classes : tuple
        The class labels, sorted.
    target : str
        The name of the class variable.
    naming : {"headers", "integers", "positions"}, default="headers"
        With the first two, a table's columns are matched by a frame's labels, and with the last by position.
    spellings : Spellings, optional
        How the training file wrote missing cells, decimals, dates and units. The file reader sets it.

    Examples
    --------
    >>> import bnens
    >>> X = {"age": [21, 30, 45, 62], "home": ["rents", "rents", "owns", "owns"]}
    >>> schema = bnens.Schema.learn(X, ["bad", "bad", "good", "good"], numeric={"age": [25, 50]})
    >>> schema.classes
    ('bad', 'good')
    >>> schema["age"].kind, schema["age"].cuts
    ('binned', (25.0, 50.0))
    >>> schema["home"].levels
    ('owns', 'rents')
    >>> schema.encode({"age": [70], "home": ["owns"]}).codes.tolist()
    [[2], [0]]
    """

    columns: tuple[Column, ...]
    classes: tuple[Label, ...]
    target: str
    naming: Naming = "headers"
    spellings: Spellings = field(default_factory=Spellings, compare=False)

    @classmethod
    @shared
    def learn(
        cls,
        X: TableLike,
        y: ColumnLike,
        sample_weight: ColumnLike = None,
        *,
        categorical_features: Any = "auto",
        numeric: Any = "auto",
        missing: str = "marginalize",
        classes: Any = None,
        weight_kind: str = "auto",
    ) -> "Schema":
        """Learn the levels, cuts and classes of a table, as a classifier's `fit` does.

        Parameters
        ----------
        $X
        y : array-like of shape (n_rows,)
            Each row's class, or None or NaN for a row that has no label.
        $sample_weight
        $categorical_features
        $numeric
        $missing
        classes : list, default=None
            Every class, for when these rows lack some. None takes those of `y`.
        $weight_kind

        Returns
        -------
        Schema
            With a column for each one of `X`.
        """
        labeled = LabeledTable.of(X, y, sample_weight, classes=declared_classes(classes), unlabeled=True)
        options = SchemaOptions.of(categorical_features, numeric, missing, weight_kind)
        return learn_schema(prepare(labeled, options.named_columns(labeled.table), weight_kind), options)

    @cached_property
    def features(self) -> tuple[str, ...]:
        """The features' names, in order."""
        return tuple(column.name for column in self.columns)

    def __getitem__(self, name: str) -> Column:
        return self.columns[self._positions[name]]

    def __repr__(self) -> str:
        return f"Schema(features=[{listing(self.features)}], target={self.target!r}, classes=[{listing(self.classes)}])"

    def encode(self, X: TableLike) -> Encoded:
        """Turn a table's cells into the codes that networks score.

        Parameters
        ----------
        X : table of shape (n_rows, n_features)
            With the schema's columns.

        Returns
        -------
        Encoded
            It has `codes` of shape (n_discrete, n_rows) and `values` of shape (n_gaussian, n_rows). A code is the
            position of a state, and one past the last state stands for an unknown cell. `Network.predict_proba` takes
            it in the place of a table.
        """
        with make_encoder(self, X) as encoder:
            return replace(encoder.encode(), columns=self.columns)

    def to_frame(self) -> pd.DataFrame:
        """Summarize how each feature is read.

        Returns
        -------
        DataFrame
            A row for each feature, with its "kind", its "n_states" and its "states", which are its levels or bins.
        """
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
    if (weighting := labeled.weighting(options.weight_kind)) is not None:
        options = replace(options, weight_kind=weighting.kind)
    columns = learn_columns(labeled.table, labeled.labels, labeled.weights, options, n_jobs, labeled.groups)
    columns = with_codes_and_weak_cuts(columns, labeled, options)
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
    present = set(table.names) - table.partly_absent
    if absent := [name for name in names if name not in present]:
        raise DataError(
            f"The table has no column {listing(absent)}, which the model was fitted on. "
            "Add it, with empty cells if its values are missing. If it was never asked, use bnens.queries.query."
        )
    return replace(table.select(names), naming=naming)


def align_to(schema: Schema, X: TableLike, reader: str = "the model") -> Table:
    """The schema's columns of X."""
    table = Table.of(X)
    if "positions" not in (schema.naming, table.naming):
        # The model does not use a column that it set aside, so a table with names need not have it.
        unused = tuple(column.name for column in schema.columns if column.is_set_aside)
        if unused:
            table = table.select([name for name in table.names if name not in unused])
            columns = table.columns + (set_aside_values(table.n_rows),) * len(unused)
            partly_absent = table.partly_absent.difference(unused)
            table = replace(table, names=table.names + unused, columns=columns, partly_absent=partly_absent)
    return align(table, schema.features, schema.naming, reader)


def make_encoder(schema: Schema, X: TableLike, reader: str = "the model", *, raw: bool = False) -> Encoder:
    return Encoder(schema.columns, align_to(schema, X, reader), raw=raw, n_classes=len(schema.classes))
