"""Levels and class labels: as plain Python values in one fixed order, as codes, and as text for a reader."""

import datetime
import math
import re
from collections.abc import Iterable, Sequence
from typing import Any

import narwhals
import numpy as np
import pandas as pd
import pyarrow as pa

from bnens._basics.arguments import listing
from bnens.exceptions import DataError, ParameterError

Label = str | int | float | bool
# Probabilities that are this close count as tied.
TIE_TOLERANCE = 1e-13
_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")

# Past these sizes a number's zeros are harder to count than an exponent is to read.
_SMALLEST_PLAIN = 1e-6
_LARGEST_PLAIN = 1e15


def plain(value: Any) -> Label:
    """A value as a built-in string, number or boolean; anything else by its text."""
    if type(value) is str:
        return value
    if isinstance(value, np.datetime64 | datetime.date):  # one spelling, whatever the container or the unit
        return str(pd.Timestamp(value))
    if isinstance(value, np.timedelta64 | datetime.timedelta):
        return str(pd.Timedelta(value))
    if isinstance(value, np.number | np.bool_ | np.str_):
        value = value.item()
    if isinstance(value, str | int | float):
        return value
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)


def sorted_labels(labels: Iterable[Label]) -> list[Label]:
    """Numbers in order, then strings in order."""
    return sorted(labels, key=lambda label: (isinstance(label, str), label))


def order_of(column: Any) -> tuple[Label, ...]:
    """The labels that a column declares from low to high, or nothing if it has no order."""
    if isinstance(column.dtype, pd.ArrowDtype) and getattr(column.dtype.pyarrow_dtype, "ordered", False):
        column = pa.array(column).to_pandas().array
    is_ordered = isinstance(column, pd.Categorical) and column.ordered
    return tuple(dict.fromkeys(map(plain, column.categories))) if is_ordered else ()


def with_order(labels: np.ndarray, order: Sequence[Label]) -> Any:
    """The labels as a column from which `order_of` reads this order. It must have them all, or be empty."""
    return pd.Categorical(labels, label_array(order), ordered=True) if order else labels


def shown_classes(classes: Sequence[Label], order: Sequence[Label]) -> tuple[Label, ...]:
    """The classes themselves, in their `shown_order`."""
    return tuple(classes[position] for position in shown_order(classes, order))


def shown_order(classes: Iterable[Any], order: Sequence[Label]) -> list[int]:
    """The positions of `classes` as a table or a picture shows them: as in `order`, and then any others as they are."""
    ranks = {label: rank for rank, label in enumerate(order)}
    places = [ranks.get(plain(label), len(ranks)) for label in classes]
    return sorted(range(len(places)), key=places.__getitem__)


def factorize(values: Any) -> tuple[np.ndarray, list[Any]]:
    """Codes (n_rows,), with -1 for missing, and the distinct values in order of appearance."""
    try:
        codes, distinct = pd.factorize(values)
    except (TypeError, pa.ArrowException):  # values that are lists or dicts
        hashable = [value if pd.api.types.is_hashable(value) else str(value) for value in values]
        codes, distinct = pd.factorize(np.fromiter(hashable, dtype=object))
    return codes, list(distinct)


def label_array(labels: Sequence[Label]) -> np.ndarray:
    """Labels as an array that keeps the type of each."""
    types = {type(label) for label in labels}
    if len(types) == 1 and types != {str}:
        return np.array(labels)
    return np.array(labels, dtype=object)


def as_column(values: Any, name: str) -> Any:
    """One column of any container as a one-dimensional NumPy or pandas array."""
    if hasattr(values, "to_pandas"):
        values = _foreign_column(values)
    if isinstance(values, pd.Series | pd.Index):
        values = values.to_numpy() if isinstance(values.dtype, np.dtype) else values.array
    if isinstance(getattr(values, "dtype", None), pd.ArrowDtype) and pa.types.is_decimal(values.dtype.pyarrow_dtype):
        return values.to_numpy(dtype=object, na_value=None)
    if isinstance(values, pd.api.extensions.ExtensionArray):
        return values
    # As objects, a list that mixes numbers and text keeps its numbers.
    column = np.array(values, dtype=object) if isinstance(values, list | tuple) else np.asarray(values)
    if column.ndim != 1:
        raise DataError(f"{name} should be a 1d array, one value a row, but its shape is {column.shape}.")
    return column


def _foreign_column(values: Any) -> Any:
    """A Polars or Arrow column as a pandas one."""
    series = narwhals.from_native(values, series_only=True, pass_through=True)
    if isinstance(series, narwhals.Series):
        # Polars' Categorical, unlike its Enum, declares nothing: its dictionary is shared between columns.
        if series.implementation.is_polars() and series.dtype == narwhals.Categorical:
            series = series.cast(narwhals.String)
        values = series.to_arrow()
    if isinstance(values, pa.Array | pa.ChunkedArray) and pa.types.is_integer(values.type) and values.null_count:
        return pd.arrays.ArrowExtensionArray(values)  # as floats, large codes would merge
    return values.to_pandas()


def class_positions(labels: Any, classes: Iterable[Any]) -> np.ndarray:
    """Where each of the labels stands among the classes."""
    positions = {plain(label): position for position, label in enumerate(classes)}
    codes, distinct = factorize(np.asarray(labels))
    if (codes < 0).any() or not all(plain(label) in positions for label in distinct):
        raise DataError(f"Every label must be one of the classes {listing(positions)}, and none may be missing.")
    return np.array([positions[plain(label)] for label in distinct], dtype=np.int64)[codes]


def find_class(argument: str, label: Any, classes: Iterable[Any]) -> int:
    """Where the label that an argument names stands among the classes. The text "1" names the class 1."""
    known = [plain(own) for own in classes]
    wanted = plain(label)
    if wanted in known:
        return known.index(wanted)
    texts = [str(own) for own in known]
    if str(wanted) in texts:
        return texts.index(str(wanted))
    raise ParameterError(f"`{argument}` names {wanted!r}, which is not a class. The classes are {listing(known)}.")


def rarer_class(totals: np.ndarray) -> int:
    """The position of the class that has the least weight. Of equals it is the last, as 1 is of 0 and 1."""
    is_rarest = np.isclose(totals, totals.min(), rtol=1e-9, atol=0)
    return int(np.flatnonzero(is_rarest)[-1])


def most_probable(probabilities: np.ndarray) -> np.ndarray:
    """The first class along the last axis that is the most probable, rounding aside."""
    if probabilities.shape[-1] == 2:  # NumPy is slow along so short an axis
        return (probabilities[..., 0] < probabilities[..., 1] - TIE_TOLERANCE).astype(np.intp)
    return (probabilities >= probabilities.max(axis=-1, keepdims=True) - TIE_TOLERANCE).argmax(axis=-1)


def printable(value: Any) -> str:
    """A value's text, with each control character but the newline spelled out."""
    return _CONTROL.sub(lambda match: repr(match[0])[1:-1], str(value))


def format_number(value: float, digits: int = 6) -> str:
    """A number with all its whole digits, and otherwise at most `digits` significant ones: "1,234.57", "0.25"."""
    size = abs(float(value))
    if size == 0:
        return "0"
    if not _SMALLEST_PLAIN <= size < _LARGEST_PLAIN:
        return f"{value:.{digits}g}"
    decimals = max(0, digits - 1 - math.floor(np.log10(size)))
    text = f"{value:,.{decimals}f}"
    return text.rstrip("0").rstrip(".") if decimals else text


def with_class_order(table: pd.DataFrame, target: str, order: Sequence[Label]) -> pd.DataFrame:
    """A variable's table, with the classes as they are shown, whether they are its states or its conditions."""
    if table.columns.name == target:
        return table.iloc[:, shown_order(table.columns, order)]
    if target in table.index.names:
        return table.iloc[shown_order(table.index.get_level_values(target), order)]
    return table
