"""The frozen description of a table, its columns' levels and cuts and its classes, and rows as it encodes them."""

import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bnens._basics.arguments import ColumnLike, TableLike, listing
from bnens._basics.docstrings import sharing
from bnens._basics.labels import Label
from bnens._basics.spellings import Spellings
from bnens._core.data.calendar_support import with_calendar
from bnens._core.data.columns import Column, as_numbers, set_aside_values
from bnens._core.data.count_matrix import (
    gather,
    holds_counts,
    is_gathered,
    matrix_column,
    named_in_matrix,
    warn_of_uncounted,
)
from bnens._core.data.dataset import Dataset, declared_classes
from bnens._core.data.encoding import Encoded, Encoder, RawCells, code_type
from bnens._core.data.identifiers import FREE_TEXT, prepare, warn_of_identifiers
from bnens._core.data.learning import SchemaOptions, learn_columns, resolve_column, set_aside_column
from bnens._core.data.table import Naming, Table
from bnens._core.data.weak_cuts import with_codes_and_weak_cuts
from bnens._core.data.words import empty_bag
from bnens.exceptions import DataError, ParameterError

# The docstring entries of whatever learns a schema from a table, outside the estimators.
shared = sharing(
    """
X : table of shape (n_rows, n_features)
    A pandas, Polars or Arrow frame, an array, a sparse matrix, a list of rows or a dict of columns.
y : array-like of shape (n_rows,)
    Each row's class.
sample_weight : array-like of shape (n_rows,), default=None
    Each row's weight. None gives every row a weight of one.
categorical_features : "auto", "all" or list of names or indices, default="auto"
    The columns of numbers to take as categories. Text, booleans and categoricals always are.
numeric : {"auto", "mdl", "quantile", "uniform", "gaussian"}, Discretizer or dict, default="auto"
    How numbers are binned, or "gaussian" to model them as they are. A dict gives some columns one of these or a
    list of cuts, as in ``{"age": [25, 50], "income": "gaussian"}``.
missing : {"marginalize", "available", "category"}, default="marginalize"
    Whether a missing cell is unknown, or with "category" a state of each column that has one in these rows.
weight_kind : {"auto", "frequency", "importance"}, default="auto"
    Whether a weight says how many times its row was seen, or how much it matters. See `NaiveBayesClassifier`.
"""
)


@dataclass(frozen=True, repr=False)
class Schema:
    """How a model reads a table: each feature's levels or cuts, and the classes.

    A fitted model has one in ``schema_``, and `Schema.learn` makes one without a model. Give it to `partial_fit`, so
    that every chunk is read alike, or to `io.read_table`. Counts made under one schema can be added.

    Parameters
    ----------
    columns : tuple of Column
        One for each feature; ``schema[name]`` gives one by name. A column has a `name`, a `kind` ("categorical",
        "binned", "gaussian" or "words"), its `levels`, `cuts` or `vocabulary`, and the labels of its `states`.
    classes : tuple
        The class labels, sorted.
    target : str
        The name of the class variable.
    naming : {"headers", "integers", "positions"}, default="headers"
        With the first two, a table's columns are matched by a frame's labels, and with the last by position.
    spellings : Spellings, optional
        How the training file wrote missing cells, decimals, dates and units. The file reader sets it.
    class_order : tuple, default=()
        The classes from low to high, if the training labels were ordered. Tables and pictures show them so.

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
    class_order: tuple[Label, ...] = field(default=(), compare=False)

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
        text_features: Any = "auto",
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
        text_features : "auto" or list of names or indices, default="auto"
            The columns of free text, which get a vocabulary. A model that reads no words sets them aside.

        Returns
        -------
        Schema
            With a column for each one of `X`.
        """
        data = Dataset.of(X, y, sample_weight, classes=declared_classes(classes), unlabeled=True)
        options = SchemaOptions.of(categorical_features, numeric, missing, weight_kind)
        options = replace(options, text_features=text_features)
        keep, text = options.named_columns(data.table), options.text_choice(data.table)
        return learn_schema(prepare(data, keep, weight_kind, text), options)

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
            position of a state, and one past the last state stands for an unknown cell. `bags` has a sparse matrix of
            counts for each column of words. `Network.predict_proba` takes it in the place of a table.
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
    def _without_calendar(self) -> "Schema | None":
        own = tuple(column for column in self.columns if column.calendar is None)
        return replace(self, columns=own) if len(own) < len(self.columns) else None

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {name: position for position, name in enumerate(self.features)}

    @cached_property
    def _slots(self) -> dict[str, int]:
        """Each feature's place among the codes, the values or the bags."""
        return {column.name: slot for own in _blocks(self) for slot, column in enumerate(own)}


def _blocks(schema: Schema) -> list[list[Column]]:
    """The columns of the codes, those of the values, and those of the bags."""
    return [[column for column in schema.columns if column.block == block] for block in ("codes", "values", "bags")]


def word_features(schema: Schema) -> tuple[str, ...]:
    """The columns of words, in the order of their bags."""
    return tuple(column.name for column in schema.columns if column.kind == "words")


def position_of(schema: Schema, name: str) -> int:
    """Where a feature stands among the columns."""
    return schema._positions[name]


def slot_of(schema: Schema, name: str) -> int:
    """A feature's row in the block of codes, or in the block of values, or its place among the bags."""
    return schema._slots[name]


def learn_schema(data: Dataset, options: SchemaOptions, n_jobs: int | None = None) -> Schema:
    if is_gathered(data.table) or (options.reads_counts and holds_counts(data.table)):
        return matrix_schema(data, options)
    if (weighting := data.weighting(options.weight_kind)) is not None:
        options = replace(options, weight_kind=weighting.kind)
    columns = learn_columns(data.table, data.labels, data.weights, options, n_jobs, data.groups)
    columns = with_calendar(with_codes_and_weak_cuts(columns, data, options), data, options)
    if options.reads_counts:
        warn_of_uncounted(data.table, columns)
    return Schema(columns, data.classes, data.target, data.table.naming, data.table.spellings, data.class_order)


def matrix_schema(data: Dataset, options: SchemaOptions) -> Schema:
    """That of a matrix of counts, whose one feature holds all the columns."""
    table = data.table
    if named := sorted(options.named_columns(table) | options.text_choice(table).named):
        raise named_in_matrix(named)
    columns = (matrix_column(table, data.target),)
    return Schema(columns, data.classes, data.target, table.naming, table.spellings, data.class_order)


def is_of_matrix(schema: Schema) -> bool:
    return any(column.is_matrix for column in schema.columns[:1])


def input_names(schema: Schema) -> Sequence[str]:
    """The columns of a table that the schema reads: its features, or those of its matrix of counts."""
    return schema.columns[0].vocabulary if is_of_matrix(schema) else schema.features


def input_schema(schema: Schema) -> Schema:
    """The schema as a file has it, in which each column of a matrix of counts is one of numbers."""
    if not is_of_matrix(schema):
        return schema
    return replace(schema, columns=tuple(Column(name, "gaussian") for name in input_names(schema)))


def without_unread_words(schema: Schema, options: SchemaOptions) -> Schema:
    """A schema that was given to a model, with the columns of words that the model does not read set aside."""
    if is_of_matrix(schema) or not (texts := frozenset(word_features(schema))):
        return schema
    unread = texts - options.text_choice(Table(schema.features, (), schema.naming, 0)).among(texts)
    warn_of_identifiers(dict.fromkeys(sorted(unread), FREE_TEXT))
    columns = (set_aside_column(column.name) if column.name in unread else column for column in schema.columns)
    return replace(schema, columns=tuple(columns))


def names_class(schema: Schema, reference: Any) -> bool:
    """Whether a user's name is that of the class. A number is a name only where the columns are named by numbers."""
    return (isinstance(reference, str) or schema.naming == "integers") and str(reference) == schema.target


def resolve_feature(schema: Schema, reference: Any, argument: str) -> str:
    """The feature that a user's name or index in `argument` stands for."""
    if isinstance(reference, str) and reference in schema._positions:
        return reference
    return resolve_column(reference, schema.features, schema.naming, argument)


# Matching a table to a schema


def align(X: TableLike, names: Any, naming: Naming, reader: str) -> Table:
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


def align_features(schema: Schema, X: TableLike, reader: str = "the model") -> Table:
    """X with one column for each feature. The columns of a matrix of counts are gathered into one."""
    table = Table.of(X)
    if is_of_matrix(schema) and not is_gathered(table):
        return gather(align(table, input_names(schema), schema.naming, reader), schema.features[0])
    return align(table, schema.features, schema.naming, reader)


def check_raw_units(schema: Schema, purpose: str) -> None:
    """Refuse a Gaussian member's schema, whose values would pass for the table's. `purpose` ends "so it cannot ..."."""
    if names := [column.name for column in schema.columns if column.bin_values]:
        raise ParameterError(
            f"A boosted forest's Gaussian network has {listing(names)} in standard units, not the table's, so it "
            f"cannot {purpose}. For a network in the table's units, fit the card gaussian_network."
        )


def latent_names(schema: Schema) -> tuple[str, ...]:
    return tuple(column.name for column in schema.columns if column.is_latent)


def with_latent_columns(schema: Schema, X: TableLike) -> Table:
    """X, with an empty column for each latent variable that it lacks. Those are last in the schema."""
    table, absent = Table.of(X), latent_names(schema)
    if "positions" not in (schema.naming, table.naming):
        absent = tuple(name for name in absent if name not in table.names)
    elif absent and len(table.names) != len(schema.columns) - len(absent):
        # By position a table has just the training columns. One that has been through here has the rest by name.
        if table.names[-len(absent) :] == absent:
            return table
        align(table, schema.features[: -len(absent)], schema.naming, "the model")  # which refuses it
    if not absent:
        return table
    columns = table.columns + (set_aside_values(table.n_rows),) * len(absent)
    return replace(table, names=table.names + absent, columns=columns, matrix=None)


def table_schema(schema: Schema) -> Schema:
    """With only the columns of the user's table. The parts of its dates come after those."""
    return schema._without_calendar or schema


def with_calendar_parts(schema: Schema, names: Iterable[str]) -> tuple[str, ...]:
    """These features, and then the weekday, month and hour of any date among them."""
    names = tuple(names)
    parts = (column.name for column in schema.columns if column.calendar and column.calendar.source in names)
    return tuple(dict.fromkeys((*names, *parts)))


def _with_calendar_columns(schema: Schema, table: Table) -> Table:
    """A table of the user's columns, with the parts of its dates after them."""
    parts = [column.calendar for column in schema.columns if column.calendar]
    sources = {part.source for part in parts}
    seconds = {name: as_numbers(name, table.columns[position_of(schema, name)][:]) for name in sources}
    columns = table.columns + tuple(part.values(seconds[part.source]) for part in parts)
    return replace(table, names=schema.features, columns=columns, matrix=None)


def align_to(schema: Schema, X: TableLike, reader: str = "the model") -> Table:
    """The schema's columns of X."""
    if (own := table_schema(schema)) is not schema:
        has_been_here = isinstance(X, Table) and X.names == schema.features
        return X if has_been_here else _with_calendar_columns(schema, align_to(own, X, reader))
    table = with_latent_columns(schema, X)
    if "positions" not in (schema.naming, table.naming):
        # The model does not use a column that it set aside, so a table with names need not have it.
        unused = tuple(column.name for column in schema.columns if column.is_set_aside and not column.is_latent)
        if unused:
            table = table.select([name for name in table.names if name not in unused])
            columns = table.columns + (set_aside_values(table.n_rows),) * len(unused)
            partly_absent = table.partly_absent.difference(unused)
            table = replace(table, names=table.names + unused, columns=columns, partly_absent=partly_absent)
    return align_features(schema, table, reader)


def make_encoder(schema: Schema, X: TableLike, reader: str = "the model", *, raw: bool = False) -> Encoder:
    return Encoder(schema.columns, align_to(schema, X, reader), raw=raw, n_classes=len(schema.classes))


# Features in encoded rows: codes for a discrete one, numbers for a Gaussian one, and a bag for words


def feature_cells(schema: Schema, encoded: Encoded, name: str) -> Any:
    """One feature's codes or numbers (n_rows,), as a view, or its sparse counts of words (n_rows, n_words)."""
    return getattr(encoded, schema[name].block)[slot_of(schema, name)]


def family_cells(schema: Schema, encoded: Encoded, family: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    """The rows in which all these features are observed, and their values there: (len(family), n_such_rows)."""
    cells = [feature_cells(schema, encoded, name) for name in family]
    complete = np.ones(len(encoded), dtype=bool)
    for name, own in zip(family, cells, strict=True):
        complete &= ~schema[name].is_unobserved(own)
    rows = np.flatnonzero(complete)
    if not family:
        return rows, np.empty((0, len(rows)), dtype=encoded.codes.dtype)
    return rows, np.array([own[rows] for own in cells])


def hide(schema: Schema, encoded: Encoded, names: Iterable[str]) -> Encoded:
    """A copy of the rows in which these features are unobserved."""
    if encoded.raw is not None:
        return replace(encoded, raw=replace(encoded.raw, hidden=encoded.raw.hidden | set(names)))
    hidden, bags = Encoded(encoded.codes.copy(), encoded.values.copy()), list(encoded.bags)
    for name in names:
        if schema[name].kind == "words":
            bags[slot_of(schema, name)] = empty_bag(len(encoded), len(schema[name].vocabulary))
        else:
            feature_cells(schema, hidden, name)[:] = schema[name].unobserved_value
    return replace(hidden, bags=tuple(bags))


def unknown_rows(schema: Schema, n_rows: int) -> Encoded:
    """Rows in which every feature is unobserved."""
    discrete, continuous, texts = _blocks(schema)
    unobserved_codes = [column.n_states for column in discrete]
    codes = np.array(unobserved_codes, dtype=code_type(schema.columns)).repeat(n_rows).reshape(-1, n_rows)
    bags = tuple(empty_bag(n_rows, len(column.vocabulary)) for column in texts)
    return Encoded(codes, np.full((len(continuous), n_rows), np.nan), bags)


def narrow_schema(schema: Schema, positions: Iterable[int]) -> Schema:
    """The schema with only the columns at these positions."""
    return replace(schema, columns=tuple(schema.columns[position] for position in positions))


def narrow_rows(encoded: Encoded, schema: Schema, inner: Schema) -> Encoded:
    """Rows of `schema` as `inner`, which is some of the same columns, reads them."""
    if len(inner.columns) == len(schema.columns):
        return encoded
    discrete, continuous, texts = ([slot_of(schema, column.name) for column in own] for own in _blocks(inner))
    return Encoded(encoded.codes[discrete], encoded.values[continuous], tuple(encoded.bags[slot] for slot in texts))


def with_cuts(fine: Column, kept: Sequence[int] | np.ndarray) -> Column:
    """The column with only the cuts at these positions."""
    return fine if len(kept) == len(fine.cuts) else replace(fine, cuts=tuple(fine.cuts[i] for i in kept), values=())


def coarse_codes(fine: Column, coarse: Column) -> np.ndarray:
    """For each code of a binned column, its code under a subset of its cuts."""
    bins = np.searchsorted(coarse.cuts, [*fine.cuts, np.inf])
    missing_and_unobserved = np.arange(len(coarse.cuts) + 1, coarse.n_states + 1)
    return np.append(bins, missing_and_unobserved)


class Coarsener:
    """Turns the codes of a `fine` schema into those of a `coarse` one, which has some of the same cuts."""

    def __init__(self, fine: Schema, coarse: Schema, features: tuple[str, ...]) -> None:
        joined = [name for name in features if len(coarse[name].cuts) < len(fine[name].cuts)]
        self._lookups = {
            slot_of(fine, name): coarse_codes(fine[name], coarse[name]).astype(np.min_scalar_type(fine[name].n_states))
            for name in joined
        }

    def __call__(self, encoded: Encoded) -> Encoded:
        """Only the `features` are recoded, so the others must not be read."""
        codes = encoded.codes.copy() if self._lookups else encoded.codes
        for slot, lookup in self._lookups.items():
            codes[slot] = lookup.take(codes[slot])
        return Encoded(codes, encoded.values, encoded.bags)


def read_raw_cells(raw: RawCells, features: tuple[str, ...], inner: Schema, *, keep_raw: bool) -> Encoded:
    """The cells of `features` as `inner` reads them, which has a column for each of those, in that order.

    The parts of its dates may follow. Each is hidden with its date.
    """
    names = inner.features[: len(features)]

    def encode(table: Table) -> Encoded:
        own = replace(table.select(features), names=names, naming=inner.naming)
        if len(names) < len(inner.columns):
            own = _with_calendar_columns(inner, own)
        with Encoder(inner.columns, own, raw=keep_raw) as encoder:
            return encoder.encode()

    encoded = raw.converted((features, inner, keep_raw), encode)
    hidden = [own for outer, own in zip(features, names, strict=True) if outer in raw.hidden]
    if len(names) < len(inner.columns):
        hidden = list(with_calendar_parts(inner, hidden))
    return hide(inner, encoded, hidden) if hidden else encoded


def check_encoded(schema: Schema, encoded: Encoded) -> Encoded:
    """Kernels check no bounds, so codes from outside must fit the schema."""
    discrete, continuous, texts = _blocks(schema)
    sizes, n_rows = [column.n_states for column in discrete], len(encoded)
    shapes = [(len(sizes), n_rows), (len(continuous), n_rows), *((n_rows, len(own.vocabulary)) for own in texts)]
    fits = [
        part.shape for part in (encoded.codes, encoded.values, *encoded.bags)
    ] == shapes and encoded.codes.dtype.kind == "u"
    is_own = fits and encoded.columns in (None, schema.columns)
    if not is_own or (encoded.codes.max(axis=1, initial=0) > sizes).any():
        raise DataError("These rows were encoded by another schema. Use this network's own schema.encode.")
    return encoded
