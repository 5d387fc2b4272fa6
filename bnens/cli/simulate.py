"""Draw new rows from a model, as CSV or Parquet."""

from argparse import ArgumentParser, Namespace

from bnens.cli._given import add_given, given_values
from bnens.cli._options import add_model_file, add_seed


def add_arguments(parser: ArgumentParser) -> None:
    add_model_file(parser)
    parser.add_argument("-n", "--rows", dest="n_rows", metavar="ROWS", type=int, required=True, help="how many rows")
    add_given(parser)
    parser.add_argument("-o", "--output", metavar="OUT", help="the CSV or .parquet file to write (default: print CSV)")
    add_seed(parser)


def run(arguments: Namespace) -> None:
    from bnens.cli._inputs import check_output, saved_model, seed_of
    from bnens.cli._writing import write_rows
    from bnens.queries import simulate

    check_output(arguments.output, arguments.file)
    model = saved_model(arguments)
    given = given_values(arguments, model.schema_)
    table = simulate(model, arguments.n_rows, given=given, random_state=seed_of(arguments))
    write_rows([table], arguments.output, as_json=arguments.json)
