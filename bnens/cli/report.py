"""Write one HTML page: the best model, why, and how far to trust it. DATA may follow a saved model."""

import warnings
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from bnens.cli._flags import Flags
from bnens.cli._options import add_model_choice, add_training_data, reading_options
from bnens.exceptions import ParameterError, ReadingWarning


def add_arguments(parser: ArgumentParser) -> None:
    add_training_data(parser)
    add_model_choice(parser, several=True, default="boosted_forest, forest, aode, tan, nb and irsade")
    parser.add_argument("-o", "--output", metavar="OUT", default="report.html", help="default: report.html")


def run(arguments: Namespace) -> None:
    import matplotlib

    from bnens._storage.archive import is_archive
    from bnens.cli._inputs import card_files, check_output
    from bnens.cli._output import say, show_json

    matplotlib.use("agg")
    check_output(arguments.output, *arguments.data, *card_files(arguments))
    if is_archive(arguments.data[0]):
        _from_model(arguments)
    else:
        _from_table(arguments)
    if arguments.json:
        show_json({"file": arguments.output})
    else:
        say(f"Wrote the report to {arguments.output}. Open it in a browser.")


def _from_table(arguments: Namespace) -> None:
    from bnens.cli._inputs import chosen_models, seed_of
    from bnens.io._reader import open_reader
    from bnens.io._training import plan_training, read_training
    from bnens.report._writing import DEFAULT_MODELS, Origin, write

    models = chosen_models(arguments, DEFAULT_MODELS)
    with (
        _recording_notices(arguments.flags) as notices,
        open_reader(arguments.data, reading_options(arguments), weight=arguments.weight) as reader,
    ):
        training = plan_training(reader, arguments.target, arguments.ignore)
        X, y, weights = read_training(reader, training)
    origin = Origin(reader.label, training.dropped, notices, arguments.command)
    write(arguments.output, X, y, models, False, seed_of(arguments), origin, sample_weight=weights)


def _from_model(arguments: Namespace) -> None:
    from bnens.cli._inputs import saved_model, seed_of, weighted_data
    from bnens.report._writing import Origin, write, write_model_only

    file, *data = arguments.data
    model = saved_model(Namespace(file=file))
    name = Path(file).name
    if arguments.model or arguments.set or arguments.ignore or arguments.target not in (None, model.schema_.target):
        raise ParameterError(
            "A saved model knows its settings and columns. Leave out --model, --set, --ignore and --target."
        )
    if arguments.weight_kind is not None:
        raise ParameterError("A saved model has been fitted already. Leave out --weight-kind.")
    if arguments.weight is not None and not data:
        raise ParameterError("--weight names a column of DATA. Give the rows after the model, or leave it out.")
    if not data:
        write_model_only(arguments.output, name, model, Origin(command=arguments.command))
        return
    with _recording_notices(arguments.flags) as notices:
        X, y, weights = weighted_data(data, model.schema_, arguments, arguments.weight)
    origin = Origin(data[0], {}, notices, arguments.command)
    write(arguments.output, X, y, {name: model}, True, seed_of(arguments), origin, sample_weight=weights)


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
