"""Frames, arrays and lists as one kind of table: named columns, each with its own type."""

import json
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self

import narwhals
import numpy as np
import pandas as pd
from scipy import sparse

from bnens._basics.arguments import TableLike, listing
from bnens._basics.labels import as_column
from bnens._basics.spellings import Spellings
from bnens._core.data.sparse import CountRows, PositionalNames, SparseColumns, row_hashes
from bnens.exceptions import DataError

# Where the names come from: a frame's headers, a frame's integer labels, or an array's positions.
Naming = Literal["headers", "integers", "positions"]

_DECLARED, _TEXTS = "bnens_declared", "bnens_texts"
# Past so many columns, making each one dense to compare rows takes far longer than a fit.
_WIDE, _N_HASHES = 1000, 16


@dataclass(frozen=True)
class Table:
    """A user's table, column by column. Nothing is copied.

    Attributes
    ----------
    columns : one-dimensional NumPy or pandas arrays. A sparse matrix has `SparseColumns`, and `PositionalNames`
    matrix : the row-major array, if there is one, whose columns they all are
    declared : the columns whose kind the user gave to the file reader, which are therefore meant as features
    partly_absent : in a list of dicts, the keys that some rows lack
    texts : the columns that are known to hold free text
    """

    names: tuple[str, ...]
    columns: tuple[Any, ...]
    naming: Naming
    n_rows: int
    matrix: np.ndarray | None = None
    spellings: Spellings = field(default_factory=Spellings)
    declared: frozenset[str] = frozenset()
    partly_absent: frozenset[str] = frozenset()
    texts: frozenset[str] = frozenset()

    @classmethod
    def of(cls, X: TableLike) -> "Table":
        if isinstance(X, Table):
            return X
        if sparse.issparse(X) and X.ndim == 2:
            table = _from_sparse(X)
        else:
            frame = as_frame(X)
            table = _from_frame(frame) if isinstance(frame, pd.DataFrame) else _from_array(frame)
        if _are_dicts(X):
            in_all = set(X[0]).intersection(*X)
            table = replace(table, partly_absent=frozenset(table.names) - set(map(str, in_all)))
        shape = (table.n_rows, len(table.names))
        if not table.n_rows:
            raise DataError(f"X has no rows (shape={shape}). At least one is needed.")
        if not table.names:
            raise DataError(f"X has 0 feature(s) (shape={shape}) while a minimum of 1 is required.")
        return table

    def select(self, names: Sequence[str]) -> Self:
        """The columns of these names."""
        by_name = dict(zip(self.names, self.columns, strict=True))
        return replace(self, names=tuple(names), columns=tuple(by_name[name] for name in names), matrix=None)

    def take(self, rows: np.ndarray | slice) -> Self:
        """The rows at these positions."""
        if isinstance(rows, slice):
            rows = np.arange(*rows.indices(self.n_rows))
        if isinstance(self.columns, SparseColumns):
            of_rows: Any = SparseColumns(self.columns.matrix[rows])
            return replace(self, columns=of_rows, n_rows=len(rows))
        # NumPy's `take` would first copy the whole of a column that lies across a row-major matrix.
        columns = tuple(own[rows] if isinstance(own, np.ndarray) else own.take(rows) for own in self.columns)
        return replace(self, columns=columns, n_rows=len(rows), matrix=None)

    def narrow_if_sparse(self) -> "Table":
        """A table in which the same rows are equal. A wide sparse matrix becomes a few columns, each a hash of many."""
        if isinstance(self.columns, SparseColumns) and len(self.columns) > _WIDE:
            matrix = self.columns.matrix
        elif isinstance(self.columns[0], CountRows):
            matrix = self.columns[0].matrix
        else:
            return self
        parts = (matrix[:, start::_N_HASHES] for start in range(_N_HASHES))
        columns = tuple(pd.Categorical(pd.factorize(row_hashes(part))[0]) for part in parts)
        return Table(tuple(PositionalNames(_N_HASHES)), columns, "positions", self.n_rows)

    def to_pandas(self, *, keep_names: bool = False) -> pd.DataFrame:
        """For code that is not ours. An array's columns are numbered, or with `keep_names` called x0, x1 and so on."""
        labels: Sequence[str | int] = self.names
        if self.naming == "integers":
            labels = [int(name) for name in self.names]
        elif self.naming == "positions" and not keep_names:
            labels = range(len(self.names))
        columns = {label: cells[:] for label, cells in zip(labels, self.columns, strict=True)}
        return declare(self.spellings.attach(pd.DataFrame(columns).infer_objects()), self.declared, self.texts)


def as_frame(X: TableLike) -> Any:
    """Another library's frame, a dict of columns or a list of dicts as a pandas frame; anything else as it is."""
    if isinstance(X, pd.DataFrame):
        return X
    if isinstance(X, Mapping):
        return _frame_of_columns(X)
    if _are_dicts(X):
        names = dict.fromkeys(name for row in X for name in row)
        return _frame_of_columns({name: [row.get(name) for row in X] for name in names})
    foreign = narwhals.from_native(X, eager_only=True, pass_through=True)
    if isinstance(foreign, narwhals.DataFrame):
        return pd.DataFrame({name: as_column(foreign[name].to_native(), name) for name in foreign.columns}, copy=False)
    return X.to_pandas() if hasattr(X, "to_pandas") else X


def declare(frame: pd.DataFrame, names: Collection[str], texts: Collection[str] = ()) -> pd.DataFrame:
    """Mark columns of a frame as `Table.declared`, and as `Table.texts`."""
    for mark, own in ((_DECLARED, names), (_TEXTS, texts)):
        if own:
            frame.attrs[mark] = json.dumps(sorted(own))  # one string, as pandas copies `attrs` for every column
    return frame


def _are_dicts(X: TableLike) -> bool:
    return isinstance(X, list | tuple) and len(X) > 0 and all(isinstance(row, Mapping) for row in X)


def _frame_of_columns(columns: Mapping[Any, Any]) -> pd.DataFrame:
    """A dict of single values is one row."""
    if all(np.ndim(values) == 0 and not isinstance(values, Mapping) for values in columns.values()):
        columns = {name: [value] for name, value in columns.items()}
    arrays = {name: as_column(values, f"Column {name!r}") for name, values in columns.items()}
    if len(lengths := {len(values) for values in arrays.values()}) > 1:
        raise DataError(f"The columns of X must be equally long, but they have {listing(sorted(lengths))} rows.")
    return pd.DataFrame(arrays, copy=False)


def _from_sparse(X: TableLike) -> Table:
    lazy: tuple[Any, Any] = PositionalNames(X.shape[1]), SparseColumns(sparse.csr_array(X))
    return Table(*lazy, "positions", X.shape[0])


def _from_frame(frame: pd.DataFrame) -> Table:
    names = tuple(str(name) for name in frame.columns)
    if len(set(names)) < len(names):
        repeated = [name for name, count in Counter(names).items() if count > 1]
        raise DataError(f"More than one column is named {listing(repeated)}. Give each a name of its own.")
    naming: Naming = "integers" if pd.api.types.is_integer_dtype(frame.columns) else "headers"
    columns = tuple(as_column(column, "X") for _, column in frame.items())
    declared, texts = (frozenset(json.loads(frame.attrs.get(mark, "[]"))) for mark in (_DECLARED, _TEXTS))
    spellings = Spellings.attached_to(frame)
    return Table(names, columns, naming, len(frame), spellings=spellings, declared=declared, texts=texts)


def _from_array(X: TableLike) -> Table:
    # As objects, a list's numbers stay numbers beside its strings.
    array = np.array(X, dtype=object) if isinstance(X, list | tuple) else np.asarray(X)
    if np.ma.is_masked(X):
        array = np.where(X.mask, np.array(None), array)
    if array.ndim == 0:
        raise DataError(
            f"X must be a 2D table, not a {type(X).__name__}. Give a DataFrame, an array or a list of rows."
        )
    if array.ndim != 2:
        raise DataError(
            f"X must be a 2D table with equally long rows, but its shape is {array.shape}. "
            "Reshape your data: X.reshape(-1, 1) for one feature, X.reshape(1, -1) for one row."
        )
    names = tuple(PositionalNames(array.shape[1]))
    return Table(names, tuple(array.T), "positions", len(array), array if array.flags.c_contiguous else None)
