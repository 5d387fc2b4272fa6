"""Predict the class of each row, with its probabilities, as CSV."""

from argparse import ArgumentParser, Namespace

from bnens.cli._options import add_data, add_model_file


def add_arguments(parser: ArgumentParser) -> None:
    add_model_file(parser)
    add_data(parser)
    parser.add_argument("-o", "--output", metavar="OUT", help="the file to write (default: standard output)")


def run(arguments: Namespace) -> None:
    import pandas as pd

    from bnens._estimators.base import most_probable
    from bnens.cli._inputs import check_output, read_data, saved_model
    from bnens.cli._output import open_output, to_json
    from bnens.io._spreadsheet import write_csv

    check_output(arguments.output, arguments.file, arguments.data)
    model = saved_model(arguments)
    probabilities = model.predict_proba(read_data(arguments.data, schema=model.schema_))
    result = pd.DataFrame(probabilities, columns=[f"p_{label}" for label in model.classes_])
    result.insert(0, "prediction", model.classes_[most_probable(probabilities)])
    with open_output(arguments.output) as stream:
        if arguments.json:
            print(to_json(result), file=stream)
        else:
            write_csv(result, stream)
