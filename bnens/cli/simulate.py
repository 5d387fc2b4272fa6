"""`bnens simulate`: new rows drawn from a model."""

from argparse import Namespace

from bnens.cli._models import saved_model, seed_of
from bnens.cli._tables import check_output, evidence_of
from bnens.cli._writing import write_rows
from bnens.queries import simulate
from bnens.queries._evidence import queried_schema


def run(arguments: Namespace) -> None:
    check_output(arguments.output, arguments.file)
    model = saved_model(arguments)
    evidence = evidence_of(arguments, queried_schema(model))
    table = simulate(model, arguments.n_rows, **evidence, random_state=seed_of(arguments))
    write_rows([table], arguments.output, as_json=arguments.json)
