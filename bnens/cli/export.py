"""Write a saved model's network as XMLBIF or BIF."""

from argparse import ArgumentParser, Namespace

from bnens.cli._options import add_model_file, add_network


def add_arguments(parser: ArgumentParser) -> None:
    add_model_file(parser)
    parser.add_argument("-o", "--output", metavar="OUT", required=True, help="ends in .xml, .xmlbif, .bifxml or .bif")
    add_network(parser)


def run(arguments: Namespace) -> None:
    from bnens.cli._inputs import check_output, chosen_network, saved_model
    from bnens.cli._output import say, show_json
    from bnens.interop._export import export, map_path

    names = str(map_path(arguments.output))
    for output in (arguments.output, names):
        check_output(output, arguments.file)
    export(chosen_network(saved_model(arguments), arguments.network), arguments.output)
    if arguments.json:
        show_json({"file": arguments.output, "names": names})
    else:
        say(f"Wrote {arguments.output}, and the map from its identifiers to your names in {names}.")
