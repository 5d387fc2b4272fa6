"""Show a saved model: its columns, its structure and its sign decisions."""

from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING, Any

from bnens._estimators.access import count_members
from bnens.cli._options import add_model_file, add_network
from bnens.exceptions import ParameterError

if TYPE_CHECKING:
    from bnens._core.model.public import Network

_STRONGEST = 15


def add_arguments(parser: ArgumentParser) -> None:
    add_model_file(parser)
    add_network(parser)
    parser.add_argument("--table", metavar="COL", help="print the probability table of a feature or of the target")
    parser.add_argument("--plot", metavar="OUT", help="draw it instead, to a .png or .svg file")
    parser.add_argument(
        "--view", choices=("structure", "decisions"), help="what to draw (default: the sign decisions if it has any)"
    )


def run(arguments: Namespace) -> None:
    from bnens.cards._specs import describe
    from bnens.cli._describe import column_records, show_columns
    from bnens.cli._inputs import chosen_network, saved_model
    from bnens.cli._output import say, show_json, show_table

    if arguments.view is not None and (arguments.plot is None or (arguments.table, arguments.network) != (None, None)):
        raise ParameterError("--view needs --plot FILE, and does not go with --table or --network.")
    model = saved_model(arguments)
    if arguments.plot is not None:
        _plot(model, arguments)
        return
    if arguments.table is not None:
        _show_probabilities(chosen_network(model, arguments.network), arguments.table, arguments.json)
        return
    networks = getattr(model, "networks_", ())
    whole = arguments.network is None
    arcs = _arcs(model if whole else chosen_network(model, arguments.network)) if networks or not whole else []
    schema, decisions = model.schema_, getattr(model, "decisions_", None) if whole else None
    importances = dict(zip(schema.features, getattr(model, "feature_importances_", ()), strict=False)) if whole else {}
    if arguments.json:
        about = {"model": describe(model), "target": schema.target, "classes": schema.classes}
        show_json(
            {
                **about,
                "networks": len(networks),
                "columns": column_records(schema),
                "arcs": arcs,
                "decisions": decisions,
                "importances": importances or None,
            }
        )
        return
    size = {0: f"{count_members(model)} members", 1: "one network"}.get(len(networks), f"{len(networks):,} networks")
    say(f"{type(model).__name__} with {size}, predicting {schema.target!r}: {', '.join(map(str, schema.classes))}\n")
    if whole:
        show_columns(schema)
    if importances:
        ranked = sorted(importances.items(), key=lambda item: -item[1])
        show_table("Importance", ["feature", "share"], [(name, f"{share:.1%}") for name, share in ranked])
    _show_arcs(arcs, schema.target, several=whole and len(networks) > 1)
    if decisions is not None:
        _show_decisions(decisions)
    if networks:
        say("See a table with --table COL" + ", of the network that --network N picks" * (len(networks) > 1) + ".")


def _plot(model: Any, arguments: Namespace) -> None:
    import matplotlib

    from bnens import plots
    from bnens.cli._inputs import check_output, chosen_network
    from bnens.cli._output import say, show_json
    from bnens.plots._files import image_format, save_figure

    matplotlib.use("agg")
    image_format(arguments.plot)
    check_output(arguments.plot, arguments.file)
    whole = arguments.network is None
    if arguments.table is not None:
        ax = plots.plot_table(chosen_network(model, arguments.network), arguments.table)
    elif arguments.view == "decisions" or (arguments.view is None and whole and hasattr(model, "decisions_")):
        ax = plots.plot_decisions(model)
    else:
        ax = plots.plot_structure(model if whole else chosen_network(model, arguments.network))
    save_figure(ax.figure, arguments.plot)
    if arguments.json:
        show_json({"file": arguments.plot})
    else:
        say(f"Wrote {arguments.plot}.")


def _arcs(model: Any) -> list[dict[str, Any]]:
    from bnens.interop import to_networkx

    arcs = [{"parent": parent, "child": child, **data} for parent, child, data in to_networkx(model).edges(data=True)]
    return sorted(arcs, key=lambda arc: -arc["information"] * arc["share"])


def _show_arcs(arcs: list[dict[str, Any]], target: str, *, several: bool) -> None:
    from bnens.cli._output import show_table

    for title, from_class in (("Arcs from the class", True), ("Arcs between features", False)):
        group = [arc for arc in arcs if (arc["parent"] == target) == from_class]
        shown = group[:_STRONGEST] if several else group
        rows = [
            [f"{arc['parent']} -> {arc['child']}", f"{arc['information']:.3f}", *[f"{arc['share']:.0%}"] * several]
            for arc in shown
        ]
        if rows:
            part = f" (the strongest {len(shown)} of {len(group):,})" if len(shown) < len(group) else ""
            show_table(title + part, ["arc", "bits", *["of networks"] * several], rows)


def _show_decisions(decisions: Any) -> None:
    from bnens.cli._output import show_table

    figures = decisions.columns.drop(["features", "shape"])
    rows = [
        [member, ", ".join(row["features"]), *(f"{round(value, 4) + 0.0:.4f}" for value in row[figures]), row["shape"]]
        for member, row in decisions.iterrows()
    ]
    colliders = int((decisions["shape"] == "collider").sum())
    title = f"Sign decisions: {len(decisions) - colliders} forks and {colliders} colliders (information in bits)"
    show_table(title, ["member", "features", *figures.str.replace("_", " "), "shape"], rows)


def _show_probabilities(network: "Network", name: str, as_json: bool) -> None:
    from bnens.cli._output import show_json, show_table

    table = network.table(name)
    given = [] if name == network.target else list(table.index.names)
    conditions = table.index.to_frame().to_numpy()[:, : len(given)]
    if as_json:
        show_json(
            {"variable": name, "given": given, "rows": conditions, "columns": table.columns, "values": table.to_numpy()}
        )
        return
    rows = [
        [*condition, *(f"{value:.4g}" for value in values)]
        for condition, values in zip(conditions, table.to_numpy(), strict=True)
    ]
    show_table(f"P({name}{' | ' * bool(given)}{', '.join(given)})", [*given, *table.columns], rows)
