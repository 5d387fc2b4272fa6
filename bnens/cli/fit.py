"""Fit a model to a table and save it."""

from argparse import ArgumentParser, Namespace

from bnens.cli._options import add_model_choice, add_training_data
from bnens.exceptions import ParameterError


def add_arguments(parser: ArgumentParser) -> None:
    add_training_data(parser)
    add_model_choice(parser)
    parser.add_argument("-o", "--output", metavar="FILE", required=True, help="where to save the model")


def run(arguments: Namespace) -> None:
    from bnens._storage.files import save
    from bnens.cli._describe import column_records, show_columns
    from bnens.cli._inputs import check_output, chosen_models, training_data
    from bnens.cli._output import say, show_json

    if len(arguments.model or ()) > 1:
        raise ParameterError("fit takes one --model. To compare several, use `bnens evaluate`.")
    check_output(arguments.output, arguments.data, *arguments.model or ())
    ((name, model),) = chosen_models(arguments).items()
    X, y = training_data(arguments)
    save(model.fit(X, y), arguments.output)
    schema = model.schema_
    if arguments.json:
        about = {"model": name, "rows": len(X), "target": schema.target, "classes": schema.classes}
        show_json({**about, "columns": column_records(schema), "file": arguments.output})
        return
    show_columns(schema)
    say(f"Fitted {name} on {len(X):,} rows to predict {schema.target!r} ({len(schema.classes)} classes).")
    say(f"Saved it to {arguments.output}.")
