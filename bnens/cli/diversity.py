"""Measure the diversity of a saved ensemble, or of a file of members' predictions."""

from argparse import ArgumentParser, Namespace
from typing import Any

from bnens.cli._options import add_list, add_reading
from bnens.exceptions import DataError, ParameterError


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="a saved ensemble; or a table with a column for each member")
    parser.add_argument(
        "data", metavar="DATA", nargs="?", help="for a saved ensemble: labeled rows that it has not seen"
    )
    parser.add_argument(
        "--target", metavar="COL", help="in a table of predictions, the true labels (default: the last)"
    )
    add_list(parser, "--ignore", "COL", "drop a column")
    add_reading(parser)


def run(arguments: Namespace) -> None:
    from bnens import diversity
    from bnens.cli._output import say, show_json, show_table

    if arguments.data is None:
        y, predictions = _from_table(arguments)
    else:
        y, predictions = _from_model(arguments)
    table = diversity.summary(y, predictions)
    # A member's double fault with itself is its error.
    errors = diversity.pairwise_matrix(y, predictions, "double_fault").diagonal()
    if arguments.json:
        show_json({"rows": len(y), "members": len(errors), "member_errors": errors, "measures": table.reset_index()})
        return
    spread = f"{errors.min():.1%} to {errors.max():.1%}, and {errors.mean():.1%} on average"
    say(f"{len(errors):,} members on {len(y):,} rows. Their errors run from {spread}.\n")
    rows = [(name, f"{value:.4f}", *about) for name, value, *about in table.itertuples()]
    show_table("Diversity", ["measure", "value", "more diverse", "meaning"], rows)


def _from_model(arguments: Namespace) -> tuple[Any, Any]:
    from bnens._estimators.access import count_members
    from bnens.cli._inputs import labeled_data, saved_model
    from bnens.members import member_predictions

    if arguments.target is not None or arguments.ignore:
        raise ParameterError("--target and --ignore are for a table of predictions. A saved model knows its columns.")
    model = saved_model(arguments)
    if count_members(model) < 2:
        raise ParameterError(f"This {type(model).__name__} is one member. Fit an ensemble, such as forest or irsade.")
    X, y = labeled_data(arguments.data, model.schema_, arguments)
    return y, member_predictions(model, X)


def _from_table(arguments: Namespace) -> tuple[Any, Any]:
    from bnens._basics.labels import plain
    from bnens._storage.archive import is_archive
    from bnens.cli._inputs import training_data
    from bnens.io._columns.levels import AsLevels
    from bnens.io._options import Options

    if is_archive(arguments.file):
        raise DataError(f"{arguments.file} is a saved model, so give it labeled rows too: bnens diversity FILE DATA.")
    predictions, y, weights = training_data(Namespace(**vars(arguments) | {"data": arguments.file, "weight": None}))
    if weights is not None:
        raise DataError(f"The rows of {arguments.file} have weights, which these measures cannot use. Take them out.")
    as_classes = AsLevels(tuple(map(plain, y.unique())))
    options = Options(case=arguments.case)
    return y, predictions.apply(lambda column: as_classes.match(column, column.name, options))
