"""Frames, arrays and lists as one kind of table: named columns, each with its own type."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from scipy import sparse

from bnens._arguments import listing
from bnens._labels import as_column
from bnens.exceptions import DataError

# Where the names come from: a frame's headers, a frame's integer labels, or an array's positions.
Naming = Literal["headers", "integers", "positions"]


@dataclass(frozen=True)
class Spellings:
    """How the file that a table came from wrote its cells, so that a model can read later files alike.

    It travels from the reader to the schema in a frame's `attrs`.
    """

    missing: tuple[str, ...] = ()
    decimal: str | None = None
    dates: str | None = None
    # Pairs of a column and the unit that its numbers were written with.
    units: tuple[tuple[str, str], ...] = ()

    @classmethod
    def of(cls, stated: Mapping[str, Any]) -> "Spellings":
        units = tuple((str(name), str(unit)) for name, unit in stated.get("units", ()))
        return cls(tuple(map(str, stated.get("missing", ()))), stated.get("decimal"), stated.get("dates"), units)

    def attach(self, frame: pd.DataFrame) -> pd.DataFrame:
        if self != Spellings():
            frame.attrs["bnens"] = asdict(self)
        return frame


@dataclass(frozen=True)
class Table:
    """Columns are one-dimensional NumPy or pandas arrays; nothing is copied. `matrix` is the row-major array, if
    there is one, whose columns they all are.
    """

    names: tuple[str, ...]
    columns: tuple[Any, ...]
    naming: Naming
    n_rows: int
    matrix: np.ndarray | None = None
    spellings: Spellings = field(default_factory=Spellings)

    @classmethod
    def of(cls, X: Any) -> "Table":
        if isinstance(X, Table):
            return X
        if sparse.issparse(X):
            raise DataError("Sparse input is not supported. Pass X.toarray().")
        if hasattr(X, "to_pandas"):
            X = _foreign_frame(X)
        table = _from_frame(X) if isinstance(X, pd.DataFrame) else _from_array(X)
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

    def take(self, rows: np.ndarray) -> Self:
        """The rows at these positions."""
        columns = tuple(column[rows] for column in self.columns)
        return replace(self, columns=columns, n_rows=len(rows), matrix=None)


def sample_rows(n_rows: int, size: int, seed: int) -> np.ndarray | slice:
    """A uniform sample of rows, in their order; all of them if there are no more than `size`."""
    return slice(None) if n_rows <= size else np.sort(np.random.default_rng(seed).choice(n_rows, size, replace=False))


def _foreign_frame(X: Any) -> Any:
    frame = X.to_pandas()
    # Polars' Categorical, unlike its Enum, declares nothing: its dictionary is shared between columns.
    for name, dtype in zip(getattr(X, "columns", ()), getattr(X, "dtypes", ()), strict=False):
        if type(dtype).__name__ == "Categorical":
            frame[name] = frame[name].astype(object)
        elif str(dtype) in ("Int64", "UInt64") and frame[name].dtype.kind == "f":  # floats would merge large codes
            frame[name] = X[name].to_pandas(use_pyarrow_extension_array=True)
    return frame


def _from_frame(frame: pd.DataFrame) -> Table:
    names = tuple(str(name) for name in frame.columns)
    if len(set(names)) < len(names):
        repeated = [name for name, count in Counter(names).items() if count > 1]
        raise DataError(f"More than one column is named {listing(repeated)}. Give each a name of its own.")
    naming: Naming = "integers" if pd.api.types.is_integer_dtype(frame.columns) else "headers"
    columns = tuple(as_column(column, "X") for _, column in frame.items())
    return Table(names, columns, naming, len(frame), spellings=Spellings.of(frame.attrs.get("bnens", {})))


def _from_array(X: Any) -> Table:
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
    names = tuple(f"x{position}" for position in range(array.shape[1]))
    return Table(names, tuple(array.T), "positions", len(array), array if array.flags.c_contiguous else None)
