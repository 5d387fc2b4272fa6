"""Measure the diversity of a saved ensemble, or of a file of members' predictions."""

from argparse import ArgumentParser, Namespace
from typing import Any

from bnens.cli._options import add_list, add_reading
from bnens.exceptions import DataError, ParameterError


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="a saved ensemble; or a table with a column for each member")
    parser.add_argument(
        "data",
        metavar="DATA",
        nargs="?",
        help="for a saved ensemble: labeled rows that it has not seen (default: compare only its graphs)",
    )
    parser.add_argument(
        "--target", metavar="COL", help="in a table of predictions, the true labels (default: the last)"
    )
    add_list(parser, "--ignore", "COL", "drop a column")
    add_reading(parser)


def run(arguments: Namespace) -> None:
    from bnens._storage.archive import is_archive
    from bnens.cli._output import show_json

    if arguments.data is None and not is_archive(arguments.file):
        result = _measure_answers(*_from_table(arguments))
    else:
        result = _measure_model(arguments)
    if arguments.json:
        show_json(result)
    else:
        _show(result)


def _measure_model(arguments: Namespace) -> dict[str, Any]:
    from bnens._estimators.access import fitted_model, kind_of
    from bnens.cli._inputs import labeled_data, saved_model
    from bnens.diversity._structural import structural_summary
    from bnens.evaluation._rows import KeptRows
    from bnens.evaluation._training_rows import warn_of_training_rows
    from bnens.members import member_predictions

    if arguments.target is not None or arguments.ignore:
        raise ParameterError("--target and --ignore are for a table of predictions. A saved model knows its columns.")
    model = saved_model(arguments)
    fitted = fitted_model(model)
    if len(fitted.members) < 2:
        raise ParameterError(f"This {kind_of(model)} is one member. Fit an ensemble, such as forest or irsade.")
    if arguments.data is None and not fitted.networks:
        raise DataError(
            f"The members of this {kind_of(model)} are not Bayesian networks, so there are no graphs to "
            "compare. Give it labeled rows too: bnens diversity FILE DATA."
        )
    result: dict[str, Any] = {"members": len(fitted.members)}
    if arguments.data is not None:
        X, y = labeled_data(arguments.data, model.schema_, arguments)
        warn_of_training_rows({arguments.file: model}, KeptRows.of(X, y, classes=model.schema_.classes))
        result = _measure_answers(y, member_predictions(model, X))
    if fitted.networks:
        result["structure"] = structural_summary(model)
    return result


def _measure_answers(y: Any, predictions: Any) -> dict[str, Any]:
    from bnens import diversity

    measures = diversity.summary(y, predictions).reset_index()
    # A member's double fault with itself is its error.
    errors = diversity.pairwise_matrix(y, predictions, "double_fault").diagonal()
    return {"rows": len(y), "members": len(errors), "member_errors": errors, "measures": measures}


def _show(result: dict[str, Any]) -> None:
    from bnens.cli._output import say, show_table

    if "measures" in result:
        errors = result["member_errors"]
        spread = f"{errors.min():.1%} to {errors.max():.1%}, and {errors.mean():.1%} on average"
        say(f"{len(errors):,} members on {result['rows']:,} rows. Their errors run from {spread}.\n")
        rows = [(name, f"{value:.4f}", *about) for name, value, *about in result["measures"].itertuples(index=False)]
        show_table("Diversity", ["measure", "value", "more diverse", "meaning"], rows)
    else:
        say(f"{result['members']:,} members. To compare their answers as well, give labeled rows too.\n")
    if "structure" in result:
        structure = result["structure"]
        cells = structure.map(lambda cell: cell if isinstance(cell, str) else f"{cell:.2f}")
        show_table("Distance between two members' graphs", list(cells), cells.itertuples(index=False))


def _from_table(arguments: Namespace) -> tuple[Any, Any]:
    from bnens._basics.labels import plain
    from bnens.cli._inputs import training_data
    from bnens.io._columns.levels import AsLevels
    from bnens.io._options import Options

    predictions, y, weights = training_data(Namespace(**vars(arguments) | {"data": arguments.file, "weight": None}))
    if weights is not None:
        raise DataError(f"The rows of {arguments.file} have weights, which these measures cannot use. Take them out.")
    as_classes = AsLevels(tuple(map(plain, y.unique())))
    options = Options(case=arguments.case)
    return y, predictions.apply(lambda column: as_classes.match(column, column.name, options))
