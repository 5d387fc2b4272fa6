"""`bnens simulate`: new rows drawn from a model."""

from argparse import Namespace

from bnens.cli._models import saved_model, seed_of
from bnens.cli._tables import check_output, given_values
from bnens.cli._writing import write_rows
from bnens.queries import simulate


def run(arguments: Namespace) -> None:
    check_output(arguments.output, arguments.file)
    model = saved_model(arguments)
    given = given_values(arguments, model.schema_)
    table = simulate(model, arguments.n_rows, given=given, random_state=seed_of(arguments))
    write_rows([table], arguments.output, as_json=arguments.json)
