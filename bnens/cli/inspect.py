"""`bnens inspect`: a saved model's columns, structure, tables and sign decisions."""

from argparse import Namespace
from typing import Any

import pandas as pd

from bnens._basics.arguments import listing
from bnens._basics.labels import shown_classes, with_class_order
from bnens._core.data.schema import word_features
from bnens._core.networks.public import Network
from bnens._estimators.access import count_members, fitted_model, fitted_network_model, kind_of, without_rule
from bnens.cards._specs import describe
from bnens.cli._describe import (
    column_records,
    families_record,
    held_out_record,
    member_weights_record,
    rule_record,
    show_columns,
    show_families,
    show_held_out,
    show_member_weights,
    show_rule,
)
from bnens.cli._models import chosen_network, saved_model
from bnens.cli._output import say, show_json, show_table
from bnens.cli._scorecard import scorecard_record, show_scorecard
from bnens.cli._tables import check_output
from bnens.exceptions import BnensError, ParameterError
from bnens.interop._graphs import drawn_graph, networks_weigh_alike, unused_features

_MOST_ARCS = 15
_LEAST_PROBABILITY = 0.05


def run(arguments: Namespace) -> None:
    picks_a_part = arguments.table is not None or arguments.network is not None
    if arguments.view is not None and (arguments.plot is None or picks_a_part):
        raise ParameterError("--view needs --plot FILE, and does not go with --table or --network.")
    model = saved_model(arguments)
    if arguments.plot is not None:
        _plot(model, arguments)
    elif arguments.table is not None:
        _show_probabilities(chosen_network(model, arguments.network), arguments.table, as_json=arguments.json)
    else:
        network = None if arguments.network is None else chosen_network(model, arguments.network)
        _show_model(model, network, as_json=arguments.json)


def _plot(model: Any, arguments: Namespace) -> None:
    import matplotlib

    from bnens import plots
    from bnens.plots._style import image_format, save_figure

    matplotlib.use("agg")
    image_format(arguments.plot)
    check_output(arguments.plot, arguments.file)
    default_view = "decisions" if hasattr(model, "decisions_") else "structure"
    if arguments.table is not None:
        ax = plots.plot_table(chosen_network(model, arguments.network), arguments.table)
    elif arguments.network is not None:
        ax = plots.plot_structure(chosen_network(model, arguments.network))
    elif arguments.view == "diversity":
        ax = plots.plot_diversity_path(model)
    elif (arguments.view or default_view) == "decisions":
        ax = plots.plot_decisions(model)
    else:
        ax = plots.plot_structure(model)
    save_figure(ax.figure, arguments.plot)
    if arguments.json:
        show_json({"file": arguments.plot})
    else:
        say(f"Wrote {arguments.plot}.")


def _summarize(model: Any, network: Network | None) -> dict[str, Any]:
    """What is shown of the whole model, or of one of its networks."""
    schema = model.schema_
    summary = {
        "model": describe(model),
        "target": schema.target,
        "classes": schema.classes,
        "class_order": schema.class_order or None,
        "networks": len(getattr(model, "networks_", ())),
        "columns": column_records(schema),
        "arcs": [],
        "arc_probabilities": None,
        "decisions": None,
        "decision_posterior": None,
        "decision_posterior_refusal": None,
        "importances": None,
        "steps": None,
        "scorecard": None,
        "unused": unused_features(schema if network is None else network.schema),
    }
    if network is not None:
        summary["arcs"] = _arcs(network)
        return summary
    if summary["networks"]:
        summary["arcs"] = _arcs(model)
    if hasattr(model, "arc_probabilities_"):
        summary["arc_probabilities"] = model.arc_probabilities_.to_dict("records")
    if decisions := fitted_model(model).decisions:
        from bnens.bayes import decision_posterior

        summary["decisions"] = pd.DataFrame(list(decisions))
        try:
            summary["decision_posterior"] = decision_posterior(model)
        except BnensError as refusal:
            summary["decision_posterior_refusal"] = str(refusal)
    summary |= held_out_record(model) | families_record(model) | rule_record(model) | member_weights_record(model)
    estimator = without_rule(model)
    summary["steps"] = getattr(estimator, "steps_", None)
    if hasattr(estimator, "points_"):
        summary["scorecard"] = scorecard_record(model)
    if hasattr(model, "feature_importances_"):
        summary["importances"] = dict(zip(schema.features, model.feature_importances_, strict=True))
    return summary


def _show_model(model: Any, network: Network | None, *, as_json: bool) -> None:
    summary = _summarize(model, network)
    if as_json:
        show_json(summary)
        return
    schema = model.schema_
    n_networks = summary["networks"]
    classes = ", ".join(str(label) for label in shown_classes(schema.classes, schema.class_order))
    size = "one network" if n_networks == 1 else f"{n_networks:,} networks"
    if n_networks == 0:
        size = f"{count_members(model)} members"
    say(f"{kind_of(model)} with {size}, predicting {schema.target!r}: {classes}\n")
    if network is None:
        show_held_out(model)
        show_families(model)
        show_member_weights(summary)
        show_rule(model)
        show_columns(fitted_model(model).schema)
    if summary["unused"]:
        say(f"With one bin or level, so not used: {', '.join(summary['unused'])}\n")
    if summary["importances"] is not None:
        ranked = sorted(summary["importances"].items(), key=lambda item: -item[1])
        show_table("Importance", ["feature", "share"], [(name, f"{share:.1%}") for name, share in ranked])
    if summary["scorecard"] is not None:
        show_scorecard(model, summary["scorecard"])
        return

    share_header = None
    if network is None and n_networks > 1:
        share_header = "of networks" if networks_weigh_alike(fitted_network_model(model)) else "of the vote"
    from_class = [arc for arc in summary["arcs"] if arc["parent"] == schema.target]
    into_class = [arc for arc in summary["arcs"] if arc["child"] == schema.target]
    between_features = [arc for arc in summary["arcs"] if schema.target not in (arc["parent"], arc["child"])]
    _show_arcs("Arcs into the class", into_class, share_header)
    _show_arcs("Arcs from the class", from_class, share_header)
    if summary["arc_probabilities"] is None:
        _show_arcs("Arcs between features", between_features, share_header)
    else:
        _show_arc_probabilities(summary["arc_probabilities"])
    if unlisted := sorted({arc["child"] for arc in from_class} - set(fitted_model(model).schema.features)):
        say(f"{listing(unlisted)} is no column, but a latent variable: it stands for groups of a class's rows.\n")
    if summary["decisions"] is not None:
        _show_decisions(summary["decisions"], summary["unused"])
    if summary["decision_posterior"] is not None:
        _show_decision_posterior(summary["decision_posterior"])
    if summary["decision_posterior_refusal"] is not None:
        say(f"The signs have no intervals. {summary['decision_posterior_refusal']}\n")
    if summary["steps"] is not None:
        say(f"The search took {len(summary['steps']):,} steps, which --json lists.")
    if n_networks == 1:
        say("See a table with --table COL.")
    elif n_networks > 1:
        say("See a table with --table COL, of the network that --network N picks.")


def _arcs(model: Any) -> list[dict[str, Any]]:
    """The arcs of a model or a network, the best supported first."""
    arcs = [{"parent": parent, "child": child, **data} for parent, child, data in drawn_graph(model).edges(data=True)]
    return sorted(arcs, key=_by_support)


def _by_support(arc: dict[str, Any]) -> float:
    """The sort key of an arc: its information in bits, times the proportion of the networks that have it."""
    return -arc["information"] * arc["share"]


def _merge_reverses(arcs: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """One arc for each pair of variables, with the `sign` that joins their names: "--" if it runs both ways."""
    merged: dict[frozenset[str], dict[str, Any]] = {}
    for arc in arcs:
        pair = frozenset((arc["parent"], arc["child"]))
        if pair not in merged:
            merged[pair] = {**arc, "sign": "->"}
            continue
        reverse = merged[pair]
        share = arc["share"] + reverse["share"]
        information = (arc["share"] * arc["information"] + reverse["share"] * reverse["information"]) / share
        reverse.update(sign="--", share=share, information=information)
    return sorted(merged.values(), key=_by_support)


def _show_arcs(title: str, arcs: list[dict[str, Any]], share_header: str | None) -> None:
    """The arcs of one network have no `share_header`, and are all shown."""
    if not arcs:
        return
    arcs = _merge_reverses(arcs)
    header = ["arc", "bits", share_header] if share_header else ["arc", "bits"]
    if share_header and len(arcs) > _MOST_ARCS:
        title += f" (the strongest {_MOST_ARCS} of {len(arcs):,})"
        arcs = arcs[:_MOST_ARCS]
    rows = []
    for arc in arcs:
        row = [f"{arc['parent']} {arc['sign']} {arc['child']}", f"{arc['information']:.3f}", f"{arc['share']:.0%}"]
        rows.append(row[: len(header)])
    show_table(title, header, rows)


def _show_arc_probabilities(pairs: list[dict[str, Any]]) -> None:
    probable = [pair for pair in pairs if pair["probability"] >= _LEAST_PROBABILITY]
    title = "Arcs between features, in either direction"
    if len(probable) < len(pairs):
        title += f" ({len(probable):,} of {len(pairs):,} pairs reach {_LEAST_PROBABILITY:.0%}; --json has all)"
    rows = [[f"{pair['first']} -- {pair['second']}", f"{pair['probability']:.1%}"] for pair in probable]
    if pairs:
        show_table(title, ["arc", "probability"], rows)


def _show_decisions(decisions: Any, unused: list[str]) -> None:
    figures = decisions.columns.drop(["features", "shape"])
    rows = []
    for member, decision in decisions.iterrows():
        names = [f"{name} (not used)" if name in unused else name for name in decision["features"]]
        values = [f"{value:z.4f}" for value in decision[figures]]
        rows.append([member, ", ".join(names), *values, decision["shape"]])
    n_colliders = int((decisions["shape"] == "collider").sum())
    title = f"Sign decisions: {len(decisions) - n_colliders} forks and {n_colliders} colliders (information in bits)"
    show_table(title, ["member", "features", *figures.str.replace("_", " "), "shape"], rows)


def _show_decision_posterior(posterior: Any) -> None:
    from bnens.bayes._decisions import PROB

    rows = []
    for row in posterior.itertuples():
        estimate = f"{row.interaction_information:z.4f}"
        interval = f"{row.lower:z.4f} to {row.upper:z.4f}"
        chance = f"{row.chance[0]:z.4f} to {row.chance[1]:z.4f}"
        rows.append([row.Index, estimate, interval, chance, "yes" if row.clear else "no", f"{row.p_collider:.2f}"])
    share = f"{posterior['clear'].sum():,} of {len(posterior):,}"
    title = f"Clear signs, beyond chance and with zero outside the interval: {share}"
    show_table(title, ["member", "bits", f"{PROB:.0%} interval", "range of chance", "clear", "P(collider)"], rows)


def _show_probabilities(network: Network, name: str, *, as_json: bool) -> None:
    table = with_class_order(network.table(name), network.schema.target, network.schema.class_order)
    values = table.to_numpy()
    index = table.index.to_frame()
    given = [parent for parent in table.index.names if parent is not None]
    if as_json:
        conditions = index[given].to_numpy()
        show_json({"variable": name, "given": given, "rows": conditions, "columns": table.columns, "values": values})
        return
    unused = unused_features(network.schema)
    given = [parent for parent in given if parent not in unused]
    rows = []
    for condition, probabilities in zip(index[given].to_numpy(), values, strict=True):
        rows.append([*condition, *(f"{probability:.4g}" for probability in probabilities)])
    title = f"P({name} | {', '.join(given)})" if given else f"P({name})"
    header = [*given, *table.columns]
    if name in word_features(network.schema):  # a line for each word, as they are too many to stand side by side
        header = [name, *(table.index if given else ["probability"])]
        rows = [[word, *(f"{rate:.4g}" for rate in rates)] for word, rates in zip(table.columns, values.T, strict=True)]
    show_table(title, header, rows)
    if name in unused:
        say(f"{name} has one bin or level, so it is not used.")
