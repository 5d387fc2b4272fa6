"""Draw new rows from a model, as CSV."""

from argparse import ArgumentParser, Namespace

from bnens.cli._given import add_given, given_values
from bnens.cli._options import add_model_file, add_seed


def add_arguments(parser: ArgumentParser) -> None:
    add_model_file(parser)
    parser.add_argument("-n", "--rows", dest="n_rows", metavar="ROWS", type=int, required=True, help="how many rows")
    add_given(parser)
    parser.add_argument("-o", "--output", metavar="OUT", help="the file to write (default: standard output)")
    add_seed(parser)


def run(arguments: Namespace) -> None:
    from bnens.cli._inputs import check_output, saved_model, seed_of
    from bnens.cli._output import open_output, to_json
    from bnens.io._spreadsheet import write_csv
    from bnens.queries import simulate

    check_output(arguments.output, arguments.file)
    model = saved_model(arguments)
    given = given_values(arguments, model.schema_)
    table = simulate(model, arguments.n_rows, given=given, random_state=seed_of(arguments))
    with open_output(arguments.output) as stream:
        if arguments.json:
            stream.write(to_json(table.astype(object).where(table.notna(), None)) + "\n")
        else:
            write_csv(table, stream)
