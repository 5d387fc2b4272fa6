"""A matrix of counts, as `numeric="counts"` reads it: all its columns are the vocabulary of one bag of words."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from bnens._basics.arguments import listing
from bnens._core.data.columns import Column, as_numbers, holds_numbers
from bnens._core.data.sparse import CountRows, PositionalNames, SparseColumns
from bnens._core.data.table import Table
from bnens.exceptions import DataError, FittingWarning, ParameterError


def holds_counts(table: Table) -> bool:
    """Whether a table is a matrix, and has no column of text, categories or dates."""
    return isinstance(table.columns, SparseColumns) or all(map(_are_counts, table.columns))


def _are_counts(cells: Any) -> bool:
    return isinstance(cells, CountRows) or cells.dtype.kind in "fiub" or holds_numbers(cells)


def warn_of_uncounted(table: Table, columns: Sequence[Column]) -> None:
    """For the `columns` of a table that is no matrix. Beside a text, whose words are the counts, numbers are not."""
    kinds = {column.kind for column in columns}
    if "binned" in kinds and "words" not in kinds:
        name = next(name for name, cells in zip(table.names, table.columns, strict=True) if not _are_counts(cells))
        warnings.warn(
            f"Column {name!r} holds no counts, so the table is no matrix of counts, and its numbers were binned. "
            "To read them as counts, give only those columns.",
            FittingWarning,
            stacklevel=6,
        )


def matrix_column(table: Table, target: str) -> Column:
    """The one feature that a table of counts is. It keeps every column, however few rows have it."""
    names = table.columns[0].names if is_gathered(table) else table.names
    vocabulary = PositionalNames(len(names)) if table.naming == "positions" else names
    return Column(matrix_name(target), "words", vocabulary=vocabulary, is_matrix=True)


def matrix_name(target: str) -> str:
    return "counts_" if target == "counts" else "counts"


def named_in_matrix(names: Sequence[str]) -> ParameterError:
    return ParameterError(
        f"`numeric='counts'` reads every column as counts, but another argument names {listing(names)}. "
        "Leave one of the two out."
    )


def is_gathered(table: Table) -> bool:
    return isinstance(table.columns, tuple) and isinstance(table.columns[0], CountRows)


def gather(table: Table, name: str) -> Table:
    """A table of counts as one of a single column. A missing count is zero, which says nothing of the class."""
    if is_gathered(table):
        return table
    if isinstance(table.columns, SparseColumns):
        matrix = table.columns.matrix
    else:
        numbers = (as_numbers(own, cells[:]) for own, cells in zip(table.names, table.columns, strict=True))
        present = [(np.flatnonzero(column), column[column != 0]) for column in numbers]
        rows, values = map(np.concatenate, zip(*present, strict=True))
        starts = np.cumsum([0, *(len(own) for own, _ in present)])
        matrix = sparse.csc_array((values, rows, starts), shape=(table.n_rows, len(table.names))).tocsr()
    return replace(table, names=(name,), columns=(CountRows(_checked(matrix, table.names), table.names),), matrix=None)


def _checked(matrix: sparse.csr_array, names: Sequence[str]) -> sparse.csr_array:
    """With only positive entries stored, so that a row has a count if it has an entry."""
    if matrix.dtype.kind == "c":
        raise DataError("Complex data not supported: counts are real numbers.")
    values = matrix.data
    if values.min(initial=1) > 0 and (values.dtype.kind != "f" or values.max(initial=1) < np.inf):
        return matrix
    if (wrong := np.flatnonzero((values < 0) | np.isinf(values))).size:
        entry = wrong[0]
        row = np.searchsorted(matrix.indptr, entry, side="right") - 1
        raise DataError(
            f"{'Negative' if values[entry] < 0 else 'Infinite'} values in data are no counts: column "
            f"{names[matrix.indices[entry]]!r} is {values[entry]:g} in row {row}. `numeric='counts'` takes finite "
            "numbers from zero up. Leave it out for measurements, and give a HashingVectorizer alternate_sign=False."
        )
    matrix = matrix.copy()
    np.nan_to_num(matrix.data, copy=False)
    matrix.eliminate_zeros()
    return matrix
