"""`bnens report`: the HTML page, for a table or for a saved model."""

import warnings
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bnens._basics.arguments import check_integer, listing
from bnens._basics.labels import as_column, plain, sorted_labels
from bnens._core.data.dataset import Dataset
from bnens._core.data.schema import input_names
from bnens._core.data.splitting import Splitting
from bnens._storage.archive import is_archive
from bnens.cli._arguments import Flags, refuse_flags
from bnens.cli._models import card_files, chosen_metric, chosen_models, saved_model, seed_of, with_rule_fitted
from bnens.cli._output import say, show_json
from bnens.cli._tables import check_output, read_split, saved_model_groups, weighted_data
from bnens.evaluation._arguments import read_test_rows
from bnens.evaluation._fitted import training_share
from bnens.exceptions import DataError, ParameterError, ReadingWarning
from bnens.report._writing import DEFAULT_MODELS, Origin, write, write_model_only


def run(arguments: Namespace) -> None:
    import matplotlib

    matplotlib.use("agg")
    check_output(arguments.output, *arguments.data, *(arguments.test or ()), *card_files(arguments))
    if is_archive(arguments.data[0]):
        _from_model(arguments)
    else:
        _from_table(arguments)
    if arguments.json:
        show_json({"file": arguments.output})
    else:
        say(f"Wrote the report to {arguments.output}. Open it in a browser.")


def _from_table(arguments: Namespace) -> None:
    models = chosen_models(arguments, DEFAULT_MODELS)
    metric = chosen_metric(arguments)
    if arguments.test:
        refuse_flags(arguments, ("folds",), "With --test there is one split.")
    cv = None if arguments.folds is None else check_integer("--folds", arguments.folds, 2)
    with _recording_notices(arguments.flags) as notices:
        rows, splitting, reading = read_split(arguments, models.values(), cv=cv)
    times = None if arguments.time is None else as_column(reading.column, "--time")
    origin = Origin(reading.label, reading.dropped, notices, arguments.command, arguments.flags.reword, times)
    origin = replace(origin, to_keep="--categorical or --numeric")
    write(arguments.output, rows, models, False, splitting, origin, metric, arguments.positive)


def _from_model(arguments: Namespace) -> None:
    file, *data = arguments.data
    model = with_rule_fitted(saved_model(Namespace(file=file)), arguments)
    name = Path(file).name
    if arguments.model or arguments.set or arguments.ignore or arguments.target not in (None, model.schema_.target):
        raise ParameterError(
            "A saved model knows its settings and columns. Leave out --model, --set, --ignore and --target."
        )
    if arguments.weight_kind is not None:
        raise ParameterError("A saved model has been fitted already. Leave out --weight-kind.")
    if arguments.weight is not None and not data:
        raise ParameterError("--weight names a column of DATA. Give the rows after the model, or leave it out.")
    refuse_flags(arguments, ("time", "test", "folds"), "A saved model is scored on the rows that follow it.")
    if not data:
        refuse_flags(arguments, ("metric", "group", "ordered"), "No rows follow the model, so nothing is scored.")
        write_model_only(arguments.output, name, model, Origin(command=arguments.command))
        return
    with _recording_notices(arguments.flags) as notices:
        frame, y, weights = weighted_data(
            data, model.schema_, arguments, arguments.weight, unlabeled=True, needs_labels=False
        )
    origin = Origin(data[0], {}, notices, arguments.command, arguments.flags.reword)
    metric = chosen_metric(arguments)
    rows = _rows_for_saved_model(arguments, model, frame, y, weights)
    splitting = Splitting.of(rows, seed_of(arguments))
    write(arguments.output, rows, {name: model}, True, splitting, origin, metric, arguments.positive)


def _rows_for_saved_model(
    arguments: Namespace, model: Any, frame: pd.DataFrame, y: pd.Series, weights: np.ndarray | None
) -> Dataset:
    """The model's columns of a file, with any groups or times."""
    schema = model.schema_
    counted = y if weights is None else y[weights > 0]
    if unknown := {plain(label) for label in counted.dropna().unique()} - set(schema.classes):
        raise DataError(
            f"The rows have the class {listing(sorted_labels(unknown))}, which the model does not know. "
            "Leave those rows out, or fit the model again with them."
        )
    X = frame[list(input_names(schema))]

    def are_training_rows() -> bool:
        if not counted.count():
            return False
        return training_share(model, read_test_rows(X, y, weights, classes=schema.classes, unlabeled=True)) > 0

    groups = saved_model_groups(arguments, frame, weights, schema, are_training_rows)
    rows = Dataset.of(X, y, weights, classes=schema.classes, unlabeled=True, groups=groups).with_source(X, weights)
    return replace(rows, times=rows.given.positions) if arguments.ordered else rows


@contextmanager
def _recording_notices(flags: Flags) -> Iterator[list[str]]:
    """A list that collects the reader's notices for the page. They are shown as usual too."""
    notices: list[str] = []
    show = warnings.showwarning

    def record(message: Warning | str, category: type[Warning], *details: Any) -> None:
        notice = flags.reword(str(message))
        if category is ReadingWarning and notice not in notices:
            notices.append(notice)
        show(message, category, *details)

    with warnings.catch_warnings():
        warnings.showwarning = record  # type: ignore[assignment]
        yield notices
