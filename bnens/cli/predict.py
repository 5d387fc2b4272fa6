"""Predict the class of each row, with its probabilities, as CSV."""

from argparse import ArgumentParser, Namespace
from typing import Any

from bnens.cli._options import add_data, add_model_file, add_seed
from bnens.exceptions import ParameterError


def add_arguments(parser: ArgumentParser) -> None:
    add_model_file(parser)
    add_data(parser)
    parser.add_argument("-o", "--output", metavar="OUT", help="the file to write (default: standard output)")
    parser.add_argument("--interval", metavar="P", type=float, help="add credible intervals, such as 0.9")
    parser.add_argument("--train", metavar="DATA", help="the training rows, which an ensemble's intervals need")
    parser.add_argument("--explain", action="store_true", help="add each feature's weight of evidence")
    add_seed(parser)


def run(arguments: Namespace) -> None:
    from bnens.cli._inputs import check_output, read_data, saved_model
    from bnens.cli._output import open_output, to_json
    from bnens.io._spreadsheet import write_csv

    if arguments.train is not None and arguments.interval is None:
        raise ParameterError("--train serves only --interval. Add --interval 0.9, or leave --train out.")
    check_output(arguments.output, arguments.file, arguments.data, arguments.train)
    model = saved_model(arguments)
    result = _predictions(model, read_data(arguments.data, schema=model.schema_), arguments)
    with open_output(arguments.output) as stream:
        if arguments.json:
            print(to_json(result), file=stream)
        else:
            write_csv(result, stream)


def _predictions(model: Any, X: Any, arguments: Namespace) -> Any:
    import pandas as pd

    from bnens._labels import most_probable
    from bnens.cli._inputs import labeled_data, seed_of

    blocks = {"p": model.predict_proba(X)}
    if arguments.interval is not None:
        from bnens.bayes import predict_interval

        train = None if arguments.train is None else labeled_data(arguments.train, model.schema_)
        interval = predict_interval(model, X, prob=arguments.interval, train=train, random_state=seed_of(arguments))
        blocks |= interval._asdict()
    parts = [pd.DataFrame({"prediction": model.classes_[most_probable(blocks["p"])]})]
    parts += [
        pd.DataFrame(block, columns=[f"{kind}_{label}" for label in model.classes_]) for kind, block in blocks.items()
    ]
    if arguments.explain:
        from bnens.explanation import explain

        parts.append(explain(model, X).add_prefix("evidence_").reset_index(drop=True))
    return pd.concat(parts, axis=1)
