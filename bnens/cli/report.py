"""Write one HTML page: how far to trust the best model, what to do with it, and why. DATA may follow a saved model."""

import warnings
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from bnens.cli._flags import Flags
from bnens.cli._options import add_model_choice, add_training_data
from bnens.cli._splits import add_splits, refuse_flags, scoring_options
from bnens.exceptions import ParameterError, ReadingWarning


def add_arguments(parser: ArgumentParser) -> None:
    add_training_data(parser)
    add_model_choice(parser, several=True, default="boosted_forest, forest, aode, tan, nb and irsade")
    add_splits(parser)
    parser.add_argument("--folds", metavar="N", type=int, help="folds in a split, or periods to test (default: 2)")
    parser.add_argument("-o", "--output", metavar="OUT", default="report.html", help="default: report.html")


def run(arguments: Namespace) -> None:
    import matplotlib

    from bnens._storage.archive import is_archive
    from bnens.cli._inputs import card_files, check_output
    from bnens.cli._output import say, show_json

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
    from bnens._basics.arguments import check_integer
    from bnens.cli._inputs import chosen_models, seed_of
    from bnens.cli._split_data import split_data
    from bnens.report._writing import DEFAULT_MODELS, Origin, write

    models = chosen_models(arguments, DEFAULT_MODELS)
    options = scoring_options(arguments)
    if arguments.test:
        refuse_flags(arguments, ("folds",), "With --test there is one split.")
    if arguments.folds is not None:
        options["cv"] = check_integer("--folds", arguments.folds, 2)
    with _recording_notices(arguments.flags) as notices:
        data = split_data(arguments)
    origin = Origin(data.label, data.dropped, notices, arguments.command, arguments.flags.reword)
    options |= {"sample_weight": data.weights, **data.splits}
    write(arguments.output, data.X, data.y, models, False, seed_of(arguments), origin, **options)


def _from_model(arguments: Namespace) -> None:
    import numpy as np

    from bnens.cli._decision import with_rule_fitted
    from bnens.cli._inputs import saved_model, seed_of, weighted_data
    from bnens.cli._split_data import saved_model_groups
    from bnens.evaluation._rows import KeptRows
    from bnens.evaluation._training_rows import training_share
    from bnens.report._writing import Origin, write, write_model_only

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
        X, y, weights = weighted_data(data, model.schema_, arguments, arguments.weight)
    origin = Origin(data[0], {}, notices, arguments.command, arguments.flags.reword)
    options = scoring_options(arguments)
    schema = model.schema_

    def are_training_rows() -> bool:
        return training_share(model, KeptRows.of(X[list(schema.features)], y, weights, classes=schema.classes)) > 0

    groups = saved_model_groups(arguments, X, weights, schema, are_training_rows)
    options |= {"sample_weight": weights, "groups": groups}
    if arguments.ordered:
        options["times"] = np.arange(len(X))
    write(arguments.output, X, y, {name: model}, True, seed_of(arguments), origin, **options)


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
