"""Encoding one row from its plain Python values, which takes a hundredth of the time that making a table of it does.

It is a short cut to what `Encoder` gives. It refuses nothing itself: a row with anything unusual in it is left to the
`Encoder`, which reads it or says what is wrong.
"""

import datetime
import math
import re
from bisect import bisect_left
from collections.abc import Mapping
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd

from bnens._basics.arguments import TableLike
from bnens._basics.labels import Label, plain
from bnens._core.data.columns import Column, code_of, has_intervals
from bnens._core.data.encoding import Encoded, code_type
from bnens._core.data.schema import Schema, is_of_matrix, latent_names, table_schema

_NUMBERS = frozenset(
    {int, float, bool, np.bool_, np.float32, np.float64}
    | {np.dtype(f"{kind}{size}").type for kind in "iu" for size in (1, 2, 4, 8)}
)
_TEXTS = frozenset({str, np.str_})
_MISSING = frozenset({type(None), type(pd.NA), type(pd.NaT)})
_TIMES = frozenset({datetime.date, datetime.datetime, pd.Timestamp})
_DURATIONS = frozenset({datetime.timedelta, pd.Timedelta})
_LABELS = _NUMBERS | _TEXTS
_SINGLE_VALUES = _LABELS | _MISSING | _TIMES | _DURATIONS | {Decimal}

# Past this a whole number may not fit in 64 bits.
_LARGEST = 1e18
# With at most 15 digits, every parser gives the same double.
_SHORT_NUMBER = re.compile(r"-?(?=.{1,15}\Z)[0-9]+(\.[0-9]+)?")
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([ T]\d\d:\d\d(:\d\d(\.\d{1,6})?)?(Z|[-+]\d\d:[0-5]\d)?)?", re.ASCII)
# Every version of pandas holds the times of these years, and durations of so many days.
_YEARS, _MOST_DAYS = range(1700, 2250), 100_000
_EPOCH = np.datetime64(0, "s")


class _UnusualError(Exception):
    """The row is one for the `Encoder`."""


class RowEncoder:
    """Encodes single rows under one schema. It never changes, so threads can share it."""

    def __init__(self, schema: Schema) -> None:
        own = table_schema(schema)
        self._schema, self._names, self._type = schema, own.features, code_type(schema.columns)
        self._read = frozenset(column.name for column in own.columns if not column.is_set_aside)
        self._latent, self._is_of_matrix = frozenset(latent_names(schema)), is_of_matrix(schema)
        self._discrete, self._continuous, self._texts = (
            [column for column in schema.columns if column.block == block] for block in ("codes", "values", "bags")
        )

    def encode(self, X: TableLike) -> tuple[Encoded, dict[str, list[Label]]] | None:
        """The row, and by column its values that are no levels. None unless X is one row with nothing unusual."""
        row = None if self._is_of_matrix else self._by_name(X)
        if row is None:
            return None
        unseen: dict[str, list[Label]] = {}
        try:
            codes = [_code(column, row, unseen) for column in self._discrete]
            values = [_value(column, row[column.name]) for column in self._continuous]
            bags = tuple(column.count_words.of_text(_text(row[column.name])) for column in self._texts)
        except _UnusualError:
            return None
        return Encoded(np.array(codes, self._type).reshape(-1, 1), np.array(values).reshape(-1, 1), bags), unseen

    def _by_name(self, X: TableLike) -> dict[str, Any] | None:
        """The values of X, if it is one row that has the columns as the training table did: by name, or by position."""
        row = _only_row(X)
        if self._schema.naming == "headers" and isinstance(row, Mapping):
            row = dict(row)
        elif self._schema.naming == "positions" and type(row) in (list, tuple) and len(row) == len(self._names):
            row = dict(zip(self._names, row, strict=True))
        else:
            return None
        is_plain = _SINGLE_VALUES.issuperset(map(type, row.values())) and _TEXTS.issuperset(map(type, row))
        return row if row and is_plain and row.keys() >= self._read and self._latent.isdisjoint(row) else None


def _only_row(X: TableLike) -> Any:
    """The one row of X as a dict or a list, or None if it has others."""
    if isinstance(X, Mapping):
        return X
    if type(X) in (list, tuple) and len(X) == 1:
        return X[0]
    if type(X) is np.ndarray and X.ndim == 2 and len(X) == 1 and X.dtype.kind in "fiubO":
        return X[0].tolist()
    if type(X) is pd.DataFrame and len(X) == 1 and X.columns.is_unique:
        return dict(zip(X.columns.tolist(), X.to_numpy(dtype=object)[0].tolist(), strict=True))
    return None


def _code(column: Column, row: dict[str, Any], unseen: dict[str, list[Label]]) -> int:
    missing = column.n_states - column.missing_level
    if column.is_set_aside:
        return missing
    if column.calendar is not None:
        seconds = _number(row.get(column.calendar.source))
        return missing if math.isnan(seconds) else _level_code(column, column.calendar.level(seconds), unseen)
    value = row[column.name]
    if column.kind == "binned":
        number = _number(value)
        return missing if math.isnan(number) else bisect_left(column.cuts, number)
    if type(value) in _LABELS:
        return _level_code(column, plain(value), unseen) if value == value else missing  # NaN is unequal to itself
    if type(value) in _MISSING:
        return missing
    raise _UnusualError


def _level_code(column: Column, label: Label, unseen: dict[str, list[Label]]) -> int:
    code = code_of(column, label)
    if code == column.n_states:
        if has_intervals(column):
            raise _UnusualError
        unseen[column.name] = [label]
    return code


def _value(column: Column, value: Any) -> float:
    number = _number(value)
    return (
        column.bin_values[bisect_left(column.cuts, number)] if column.bin_values and not math.isnan(number) else number
    )


def _number(value: Any) -> float:
    """As `as_numbers` reads it: NaN if it is missing, and a time or a duration in seconds."""
    kind = type(value)
    if kind in _NUMBERS or (kind is Decimal and value.is_finite()):
        if value > _LARGEST or value < -_LARGEST:
            raise _UnusualError
        return float(value)
    if kind in _MISSING:
        return math.nan
    if kind in _TEXTS:
        return float(value) if _SHORT_NUMBER.fullmatch(value) else _number(_date_of(value))
    # Versions of pandas round nanoseconds in different ways.
    if kind in _TIMES and value.year in _YEARS and not getattr(value, "nanosecond", 0):
        return pd.Timedelta(pd.Timestamp(value).asm8 - _EPOCH).total_seconds()
    if kind in _DURATIONS and abs(value.days) < _MOST_DAYS and not getattr(value, "nanoseconds", 0):
        return pd.Timedelta(value).total_seconds()
    raise _UnusualError


def _date_of(text: str) -> datetime.datetime:
    if not _ISO_DATE.fullmatch(text):
        raise _UnusualError
    try:
        return datetime.datetime.fromisoformat(text)
    except ValueError:  # such as the 30th of February
        raise _UnusualError from None


def _text(value: Any) -> str:
    if type(value) in _TEXTS:
        return str(value)
    if type(value) in _MISSING or (type(value) is float and math.isnan(value)):
        return ""
    raise _UnusualError
