"""Reading what --group, --time, --ordered and --test name. It is apart from the flags, which must load quickly."""

from argparse import Namespace
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bnens._basics.arguments import counted, suggestion
from bnens._core.data.dataset import Dataset
from bnens._core.data.learning import KEEPING_NUMBERS
from bnens._core.data.schema import Schema, learn_schema
from bnens._estimators.training import read_labeled
from bnens.cli._inputs import share_a_file, weighted_data
from bnens.cli._options import reading_options
from bnens.exceptions import DataError, ParameterError
from bnens.io._notices import notify
from bnens.io._reader import open_reader
from bnens.io._training import plan_training, plan_with_column, read_training
from bnens.io._vocabulary import MISSING

_MONTH_FORMATS = ("%Y-%m", "%Y/%m", "%m/%Y", "%m-%Y", "%b %Y", "%B %Y", "%b-%Y", "%B-%Y")
_QUARTER_OR_WEEK = r"(?P<year>\d{4})[- ]?[QW](?P<part>\d\d?)"
_QUARTER_FIRST = r"Q(?P<part>\d)[- /](?P<year>\d{4})"


@dataclass(frozen=True, eq=False)
class SplitData:
    """Training rows, and how to split them.

    Attributes
    ----------
    splits : the keyword `groups`, `times` or `test` of `compare_models`; empty for a split at random
    column : the column of --group or --time as it was read, or None
    label : the name of the files
    dropped : why each column that was left out is no feature
    """

    X: pd.DataFrame
    y: pd.Series
    weights: np.ndarray | None
    splits: dict[str, Any]
    column: pd.Series | None
    label: str
    dropped: dict[str, str]


def split_data(arguments: Namespace, *, unlabeled: bool = False) -> SplitData:
    """The table of `arguments.data`. A column of groups or times is taken out of its features.

    Rows with no label stay only with `unlabeled`.
    """
    flag = "group" if arguments.group is not None else "time"
    name = getattr(arguments, flag)
    with open_reader(arguments.data, reading_options(arguments), weight=arguments.weight) as reader:
        if name is None:
            training = plan_training(reader, arguments.target, arguments.ignore, unlabeled)
        else:
            training = plan_with_column(reader, arguments.target, arguments.ignore, flag, name, unlabeled)
            name = training.column
        X, y, weights = read_training(reader, training)
    column = None if name is None else X.pop(name)
    splits: dict[str, Any] = {}
    if column is not None:
        splits = {"groups": column} if flag == "group" else {"times": _sortable_times(column, weights)}
    elif arguments.ordered:
        splits = {"times": np.arange(len(X))}
    elif arguments.test:
        splits = {"test": _test_table(arguments, read_labeled(X, y, weights, unlabeled=unlabeled))}
    return SplitData(X, y, weights, splits, column, reader.label, training.dropped)


def saved_model_groups(
    arguments: Namespace,
    frame: pd.DataFrame,
    weights: np.ndarray | None,
    schema: Schema,
    are_training_rows: Callable[[], bool],
) -> pd.Series | None:
    """The column of --group among the rows that `weighted_data` read for a saved model.

    Its training rows are split by the groups that it was fitted with, as random folds would make it look too good.
    """
    name = arguments.group
    if name is None:
        name = schema.spellings.group
        if name in (None, schema.target) or getattr(arguments, "ordered", False) or not are_training_rows():
            return None
        if name not in frame:
            raise DataError(
                f"These are training rows of the model, which was fitted with the groups in {name!r}. To split them "
                "by group, add that column, or name another with --group."
            )
        notify([f"Keeping together the rows of each value of {name!r}, as when the model was fitted."])
    if name in (schema.target, arguments.weight):
        raise ParameterError(f"--group names {name!r}, which is the target or the weights. Choose another column.")
    if name not in frame:
        raise DataError(f"--group names {name!r}, which is not a column. {suggestion(name, frame.columns)}")
    groups = frame[name].astype("string").str.strip()
    groups = groups.mask(groups.isin([*MISSING, *arguments.missing]))
    n_empty = int((groups.isna() & _is_counted(len(frame), weights)).sum())
    if n_empty:
        raise DataError(f"Column {name!r} is empty in {counted(n_empty, 'row')}. Give each a group, or drop them.")
    return groups if arguments.case == "keep" else groups.str.casefold()


def _is_counted(n_rows: int, weights: np.ndarray | None) -> np.ndarray:
    return np.ones(n_rows, dtype=bool) if weights is None else weights > 0


def _sortable_times(column: pd.Series, weights: np.ndarray | None) -> pd.Series:
    """The reader has read days and numbers. Months, quarters, weeks and padded numbers are still text."""
    is_ordered = isinstance(column.dtype, pd.CategoricalDtype) and column.cat.ordered
    values = pd.Series(column[_is_counted(len(column), weights)].unique().tolist())
    if is_ordered or pd.api.types.infer_dtype(values) != "string":
        return column
    readings = [pd.to_numeric(values, errors="coerce")]
    readings += [pd.to_datetime(values, format=form, errors="coerce") for form in _MONTH_FORMATS]
    for pattern in (_QUARTER_OR_WEEK, _QUARTER_FIRST):
        parts = values.str.upper().str.extract(f"^{pattern}$").astype(float)
        readings.append(100 * parts["year"] + parts["part"])
    times = max(readings, key=lambda reading: reading.count())
    if times.hasnans:
        raise DataError(
            f"Column {column.name!r} holds {values[times.isna()].iloc[0]!r}, whose place in time is not known. --time "
            "takes numbers, or dates such as 2024-01-31, 2024-01 or 2024-Q1. If the rows are in order, give --ordered."
        )
    return column.astype(object).map(dict(zip(values, times, strict=True)))


def _test_table(arguments: Namespace, training: Dataset) -> tuple[Any, ...]:
    """Read as a model fitted on the training rows would read it: with their levels, units and spellings."""
    if share_a_file(arguments.test, arguments.data):
        raise ParameterError("--test names the training rows, on which any model looks good. Give other rows.")
    schema = learn_schema(training, KEEPING_NUMBERS)
    # The schema has the columns' types, and the test file may lack a column that was ignored.
    reading = Namespace(**vars(arguments) | {"categorical": [], "numeric": []})
    try:
        frame, labels, test_weights = weighted_data(arguments.test, schema, reading, arguments.weight)
    except DataError as error:
        raise DataError(f"In --test: {error}") from error
    return frame[list(training.table.names)], labels, test_weights
