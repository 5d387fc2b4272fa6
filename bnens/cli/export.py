"""`bnens export`: a saved model in the format of another program."""

from argparse import Namespace

from bnens._estimators.access import exported_network
from bnens.cli._models import chosen_network, saved_model
from bnens.cli._output import say, show_json
from bnens.cli._tables import check_output
from bnens.interop._export import GRAPH_WRITERS, check_sql_options, export, export_format, map_path, warn_of_lost_rule
from bnens.interop._pgmpy import check_discrete

_GAUSSIAN_REMEDY = "Fit again with --set numeric=auto, or export the graph alone with -o OUT.graphml."


def run(arguments: Namespace) -> None:
    format = export_format(arguments.output)
    options = {"dialect": arguments.dialect, "table": arguments.table, "keep": arguments.keep}
    check_sql_options(format, **options)
    holds_a_model = format in GRAPH_WRITERS or format in ("sql", "onnx")
    names = None if holds_a_model else str(map_path(arguments.output))
    for output in (arguments.output, names):
        check_output(output, arguments.file)
    model = saved_model(arguments)
    if holds_a_model and arguments.network is None:
        export(model, arguments.output, **options)
    else:
        network = chosen_network(model, arguments.network)
        if not holds_a_model:
            check_discrete(exported_network(network), _GAUSSIAN_REMEDY)
        if format not in GRAPH_WRITERS:
            warn_of_lost_rule(model)
        export(network, arguments.output, **options)
    if arguments.json:
        show_json({"file": arguments.output, "names": names})
    elif names is None:
        say(f"Wrote {arguments.output}.")
    else:
        say(f"Wrote {arguments.output}, and the map from its identifiers to your names in {names}.")
