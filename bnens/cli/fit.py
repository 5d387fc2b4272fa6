"""`bnens fit`: fitting a model to a table, and saving it."""

from argparse import Namespace

from bnens._basics.arguments import listing
from bnens._basics.labels import shown_classes
from bnens._estimators.access import fitted_model
from bnens._storage.files import save
from bnens.cli._arguments import reading_options
from bnens.cli._describe import (
    column_records,
    families_record,
    held_out_record,
    rule_record,
    show_columns,
    show_families,
    show_held_out,
    show_rule,
)
from bnens.cli._models import card_files, chosen_models
from bnens.cli._output import say, show_json
from bnens.cli._tables import check_output
from bnens.exceptions import ParameterError
from bnens.scale._cluster import connect
from bnens.scale._files import fit_sources


def run(arguments: Namespace) -> None:
    if len(arguments.model or ()) > 1:
        raise ParameterError("fit takes one --model. To compare several, use `bnens evaluate`.")
    check_output(arguments.output, *arguments.data, *card_files(arguments))
    ((name, model),) = chosen_models(arguments, keep_positive=True).items()
    with connect(arguments.scheduler) as client:
        options = reading_options(arguments)
        training, n_rows = fit_sources(
            model,
            arguments.data,
            arguments.target,
            client,
            arguments.ignore,
            options,
            arguments.weight,
            arguments.group,
        )
    save(model, arguments.output)
    schema = model.schema_
    if arguments.json:
        about = {"model": name, "rows": n_rows, "target": schema.target, "classes": schema.classes}
        about |= held_out_record(model) | families_record(model) | rule_record(model)
        show_json({**about, "columns": column_records(schema), "dropped": training.dropped, "file": arguments.output})
        return
    show_columns(fitted_model(model).schema, training.dropped)
    classes = shown_classes(schema.classes, schema.class_order)
    say(f"Fitted {name} on {n_rows:,} rows to predict {schema.target!r}: {listing(classes)}.")
    show_held_out(model)
    show_families(model)
    show_rule(model)
    say(f"Saved it to {arguments.output}.")
