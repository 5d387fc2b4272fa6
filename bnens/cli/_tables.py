"""The tables that a command's arguments name: reading them, splitting them, and not writing over them."""

import warnings
from argparse import Namespace
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bnens._basics.arguments import counted, suggestion
from bnens._core.data.dataset import Dataset
from bnens._core.data.learning import KEEPING_NUMBERS
from bnens._core.data.schema import Schema, latent_names, learn_schema
from bnens._core.data.splitting import Splitting
from bnens._core.data.table import Table
from bnens._estimators.base import text_choice
from bnens._estimators.forest import BoostedForestClassifier, fine_bin_options
from bnens._estimators.inner_models import nested_models
from bnens._estimators.scorecard import ScorecardClassifier
from bnens.cli._arguments import reading_options
from bnens.cli._models import seed_of
from bnens.evaluation._arguments import read_dataset, read_test_rows
from bnens.exceptions import DataError, ParameterError, ReadingWarning
from bnens.io._options import MISSING, notify
from bnens.io._reader import Reader, open_reader
from bnens.io._sources.paths import Paths, list_files
from bnens.io._tables import read_row
from bnens.io._training import notify_unlabeled, plan_training, plan_with_column, read_training

_MONTH_FORMATS = ("%Y-%m", "%Y/%m", "%m/%Y", "%m-%Y", "%b %Y", "%B %Y", "%b-%Y", "%B-%Y")
_QUARTER_OR_WEEK = r"(?P<year>\d{4})[- ]?[QW](?P<part>\d\d?)"
_QUARTER_FIRST = r"Q(?P<part>\d)[- /](?P<year>\d{4})"


def weighted_data(
    paths: Paths,
    schema: Schema,
    arguments: Namespace,
    weight: str | None,
    *,
    unlabeled: bool = False,
    takes_weights: bool = True,
    needs_labels: bool = True,
) -> tuple[pd.DataFrame, pd.Series, np.ndarray | None]:
    """A table as a fitted model reads it, its labels, and its weights or None.

    The weights are the column `weight`, the file's own, or the column that weighed the model's training rows.
    Rows with no label stay only with `unlabeled`.
    """
    usual = schema.spellings.weight
    if not takes_weights or usual in (*schema.features, schema.target):
        usual = None
    with open_reader(paths, reading_options(arguments), schema, weight=weight, usual_weight=usual) as reader:
        frame, weight = read_for_model(reader, schema), reader.weight
    if not needs_labels and schema.target not in frame:
        frame[schema.target] = None
    if needs_labels and (schema.target not in frame or not frame[schema.target].count()):
        raise DataError(
            f"{reader.label} has no column {schema.target!r}, the model's target. This needs the labels too."
        )
    if not unlabeled:
        is_labeled = frame[schema.target].notna()
        notify_unlabeled(int((~is_labeled).sum()), schema.target)
        frame = frame[is_labeled].reset_index(drop=True)
    weights = None if weight is None else frame.pop(weight).to_numpy()
    return frame, frame[schema.target], weights


def training_rows(arguments: Namespace, schema: Schema) -> tuple[Any, ...] | None:
    """The table of --train, if it is given, with its labels, its weights, and the model's column of groups."""
    if arguments.train is None:
        return None
    frame, y, weights = weighted_data(arguments.train, schema, arguments, arguments.weight)
    return frame, y, weights, saved_model_groups(arguments, frame, weights, schema, lambda: True)


def read_for_model(reader: Reader, schema: Schema) -> pd.DataFrame:
    """All the rows as a fitted model reads them, with the reader's column of weights if it has one."""
    if reader.weight in (*schema.features, schema.target):
        raise DataError(f"The model uses {reader.weight!r}, so that column cannot be the row weights too.")
    return reader.read_all(reader.schema_plan(schema, reader.weight))


def check_output(output: str | None, *inputs: str | None) -> None:
    """Refuse, before any work, an output that cannot be written or would replace an input."""
    if output is None:
        return
    path = Path(output)
    if path.is_dir() or not path.resolve().parent.is_dir():
        raise ParameterError(f"The output {output} must be a file in a folder that exists.")
    if path.is_file() and any(map(path.samefile, _existing_files(filter(None, inputs)))):
        raise ParameterError(f"The output {output} is also an input. Choose another name.")


def _share_a_file(inputs: Sequence[str], others: Sequence[str]) -> bool:
    """Whether two lists of inputs name one file, be it by another path, its folder or a pattern."""
    if set(inputs) & set(others):  # a sample and standard input are no files
        return True
    files = {file.resolve() for file in _existing_files(inputs)}
    return any(file.resolve() in files for file in _existing_files(others))


def _existing_files(inputs: Iterable[str]) -> list[Path]:
    """The files that the inputs name. What is wrong with an input is said when it is read."""
    files: list[Path] = []
    with warnings.catch_warnings(action="ignore", category=ReadingWarning):
        for given in inputs:
            with suppress(DataError):
                files += list_files(given)
    return [file for file in files if file.exists()]


# Rows to be split: --group, --time, --ordered and --test


class Reading(NamedTuple):
    """What reading a table found beside its rows.

    Attributes
    ----------
    label : the name of the files
    dropped : why each column that was left out is no feature
    column : that of --group or --time as it was written, or None
    """

    label: str
    dropped: dict[str, str]
    column: pd.Series | None


def read_split(
    arguments: Namespace, models: Iterable[Any], *, unlabeled: bool = False, **folds: Any
) -> tuple[Dataset, Splitting, Reading]:
    """The table of `arguments.data`, and how the flags split it. `folds` are keywords of `Splitting.of`.

    A column of groups or times is taken out of the features, but for dates whose calendar the models need. Rows with no
    label stay only with `unlabeled`.
    """
    models = list(models)
    flag = "group" if arguments.group is not None else "time"
    name = getattr(arguments, flag)
    with open_reader(arguments.data, reading_options(arguments), weight=arguments.weight) as reader:
        text = text_choice(models, Table(tuple(reader.names), (), "integers", 0), checks_names=True)
        if name is None:
            training = plan_training(reader, arguments.target, arguments.ignore, unlabeled, text=text)
        else:
            training = plan_with_column(reader, arguments.target, arguments.ignore, flag, name, unlabeled, text=text)
            name = training.column
        X, y, weights = read_training(reader, training)
    column = None if name is None else X.pop(name)
    times: Any = np.arange(len(X)) if arguments.ordered else None
    if column is not None and flag == "time":
        times = _sortable_times(column, weights)
        if parts := _calendar_parts(models, column, y, weights):
            X[name] = column
            del training.dropped[name]
            notify(
                [f"{name!r} gives each row's time. It is a feature too, since its {' and '.join(parts)} can matter."]
            )
        else:
            notify([f"{name!r} gives each row's time, and is not used as a feature."])
    data = read_dataset(X, y, weights, groups=column if flag == "group" else None, times=times, unlabeled=unlabeled)
    test = _test_table(arguments, data, unlabeled) if arguments.test else None
    splitting = Splitting.of(data, seed_of(arguments), test=test, **folds)
    return data, splitting, Reading(reader.label, training.dropped, column)


def _calendar_parts(models: list[Any], times: pd.Series, y: pd.Series, weights: np.ndarray | None) -> list[str]:
    """Those that the rows support, if a model reads any. Unlike a trend, a weekend carries over to a later period."""
    readers = BoostedForestClassifier | ScorecardClassifier
    if times.dtype.kind != "M" or not any(isinstance(own, readers) for own in nested_models(models)):
        return []
    dates = Dataset.of(times.to_frame(), y, weights, unlabeled=True)
    dates = dates.take(np.flatnonzero(dates.is_labeled))
    schema = learn_schema(dates, replace(fine_bin_options("auto", "auto"), reads_calendar=True))
    return [column.calendar.part for column in schema.columns if column.calendar]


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
    name = getattr(arguments, "group", None)
    if name is None:
        name = schema.spellings.group
        if name in (None, schema.target) or getattr(arguments, "ordered", False) or not are_training_rows():
            return None
        if name not in frame:
            raise DataError(
                f"These are training rows of the model, which was fitted with the groups in {name!r}. To split them "
                "by group, add that column" + (", or name another with --group." if "group" in arguments else ".")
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


def _test_table(arguments: Namespace, training: Dataset, unlabeled: bool) -> Dataset:
    """Read as a model fitted on the training rows would read it: with their levels, units and spellings."""
    if _share_a_file(arguments.test, arguments.data):
        raise ParameterError("--test names the training rows, on which any model looks good. Give other rows.")
    schema = learn_schema(training, KEEPING_NUMBERS)
    # The schema has the columns' types, and the test file may lack a column that was ignored.
    reading = Namespace(**vars(arguments) | {"categorical": [], "numeric": [], "text": []})
    try:
        frame, labels, test_weights = weighted_data(arguments.test, schema, reading, arguments.weight)
    except DataError as error:
        raise DataError(f"In --test: {error}") from error
    X = frame[list(training.table.names)]
    return read_test_rows(X, labels, test_weights, classes=training.classes, unlabeled=unlabeled)


# One row's evidence, read as the cells of a file are


def evidence_of(arguments: Namespace, schema: Schema) -> dict[str, Any]:
    """--given, --one-of and --likelihood as the arguments `given` and `likelihood` of the queries."""

    def read(texts: dict[str, str]) -> dict[str, Any]:
        """No file holds a latent variable, whose states are numbered."""
        latent = {name: texts[name] for name in latent_names(schema) if name in texts}
        cells = read_row(
            {name: texts[name] for name in texts if name not in latent}, schema, reading_options(arguments)
        )
        return cells | {name: int(text) if text.isdecimal() else text for name, text in latent.items()}

    texts: dict[str, str] = {}
    for pair in arguments.given:
        name, text = _split_given(pair, schema, "--given")
        if name in texts:
            raise ParameterError(f"--given names {name!r} twice. Give it one value, or list several with --one-of.")
        texts[name] = text
    given = read(texts)
    for pair in arguments.one_of:
        name, text = _split_given(pair, schema, "--one-of")
        if name in texts:
            raise ParameterError(f"{name!r} is both in --given and in --one-of. Leave it out of one of them.")
        given.setdefault(name, []).append(read({name: text})[name])
    likelihood: dict[str, dict[Any, float]] = {}
    for item in arguments.likelihood:
        pair, _, written = item.rpartition(":")
        if "=" not in pair or pd.isna(weight := pd.to_numeric(written, errors="coerce")):
            raise ParameterError(
                f"--likelihood takes COL=VALUE:WEIGHT, as in --likelihood fever=yes:0.8, not {item!r}."
            )
        name, text = _split_given(pair, schema, "--likelihood")
        value = read({name: text})[name]
        if value in likelihood.setdefault(name, {}):
            raise ParameterError(f"--likelihood names {pair!r} twice. Give it one weight.")
        likelihood[name][value] = float(weight)
    return {"given": given, "likelihood": likelihood}


def _split_given(pair: str, schema: Schema, flag: str) -> tuple[str, str]:
    """A name may hold an equals sign, and so may a value."""
    from bnens.queries._evidence import variable_name

    if "=" not in pair:
        raise ParameterError(f"{flag} takes COL=VALUE, as in {flag} age=42, not {pair!r}.")
    names = [name for name in (schema.target, *schema.features) if pair.startswith(f"{name}=")]
    written = max(names, key=len, default=pair.partition("=")[0])
    name = written if names else variable_name(schema, written.strip(), flag)
    return name, pair.removeprefix(f"{written}=")
