"""Write a saved model's network as XMLBIF or BIF, or its graph as GraphML or DOT."""

from argparse import ArgumentParser, Namespace

from bnens.cli._options import add_model_file, add_network

_GAUSSIAN_REMEDY = "Fit again with --set numeric=mdl, or export the graph alone with -o OUT.graphml."


def add_arguments(parser: ArgumentParser) -> None:
    add_model_file(parser)
    parser.add_argument("-o", "--output", metavar="OUT", required=True, help="ends in .xml, .bif, .graphml or .dot")
    add_network(parser)


def run(arguments: Namespace) -> None:
    from bnens._estimators.access import only_network
    from bnens.cli._inputs import check_output, chosen_network, saved_model
    from bnens.cli._output import say, show_json
    from bnens.interop._export import GRAPH_WRITERS, export, export_format, map_path
    from bnens.interop._pgmpy import check_discrete

    is_graph = export_format(arguments.output) in GRAPH_WRITERS
    names = None if is_graph else str(map_path(arguments.output))
    for output in (arguments.output, names):
        check_output(output, arguments.file)
    model = saved_model(arguments)
    if is_graph and arguments.network is None:
        export(model, arguments.output)
    else:
        network = chosen_network(model, arguments.network)
        if not is_graph:
            check_discrete(only_network(network), _GAUSSIAN_REMEDY)
        export(network, arguments.output)
    if arguments.json:
        show_json({"file": arguments.output, "names": names})
    elif names is None:
        say(f"Wrote {arguments.output}.")
    else:
        say(f"Wrote {arguments.output}, and the map from its identifiers to your names in {names}.")
