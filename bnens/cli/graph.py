"""`bnens graph`: learn the graph of a table, and compare it with a known one."""

import zipfile
from argparse import Namespace
from pathlib import Path
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd

from bnens._basics.arguments import check_integer, counted
from bnens._basics.atomic import atomic_path
from bnens._core.data.table import declare
from bnens._estimators.discretizer import Discretizer
from bnens._storage.files import load
from bnens.cli._arguments import reading_options, refuse_flags
from bnens.cli._models import seed_of
from bnens.cli._output import say, show_json, show_table
from bnens.cli._tables import check_output
from bnens.exceptions import DataError, ParameterError, StructureError
from bnens.graphs import arc_strength, compare, cpdag, learn
from bnens.graphs._equivalence import differences, on_same_nodes
from bnens.graphs._forms import as_graph
from bnens.interop._export import FORMATS, GRAPH_WRITERS
from bnens.io._options import notify
from bnens.io._reader import find_columns, open_reader
from bnens.io._training import choose_weight

_OUTPUTS = (".png", ".svg", *(suffix for suffix, format in FORMATS.items() if format in GRAPH_WRITERS))
_DEFAULT_RESAMPLES = 100
# A pair that the graph lacks is listed if this share of the resamples join it.
_OFTEN = 0.5


def run(arguments: Namespace) -> None:
    _check_flags(arguments)
    reference = None
    if arguments.against is not None:
        reference = as_graph(load(arguments.against) if zipfile.is_zipfile(arguments.against) else arguments.against)
    table, options = _read(arguments)
    if reference is not None:  # names that differ are refused before the search
        on_same_nodes(nx.empty_graph(list(table), nx.DiGraph), reference)

    try:
        graph = learn(table, **options)
    except StructureError as error:  # here --numeric only reads a column, and --bins cuts it
        raise StructureError(str(error).replace("`numeric`", "--bins")) from error
    result: dict[str, Any] = {"variables": list(graph), "score": graph.graph["score"]}
    if arguments.strength:
        result["strength"] = arc_strength(table, n_resamples=arguments.resamples or _DEFAULT_RESAMPLES, **options)
        presence = {frozenset(row[:2]): row.presence for row in result["strength"].itertuples(index=False)}
        nx.set_edge_attributes(graph, {arc: presence.get(frozenset(arc), 0.0) for arc in graph.edges}, "presence")
    equivalents = cpdag(graph)
    result["arcs"] = [
        {"parent": parent, "child": child, "directed": equivalents.edges[parent, child]["directed"], **arc}
        for parent, child, arc in sorted(graph.edges(data=True), key=lambda edge: -edge[2]["gain"])
    ]
    if reference is not None:
        result["comparison"] = compare(graph, reference).to_dict()
        result["differences"] = differences(*on_same_nodes(graph, reference))._asdict()
    if arguments.output is not None:
        _write(graph, reference, arguments.output)
        result["file"] = arguments.output
    if arguments.json:
        show_json(result)
    else:
        _show(result, graph)


def _check_flags(arguments: Namespace) -> None:
    check_output(arguments.output, *arguments.data, arguments.against)
    if arguments.output is not None and Path(arguments.output).suffix.lower() not in _OUTPUTS:
        raise ParameterError(f"The output {arguments.output} must end in one of {', '.join(_OUTPUTS)}.")
    if not arguments.strength:
        refuse_flags(arguments, ("resamples",), "Only --strength resamples the rows.")
    if arguments.resamples is not None:
        check_integer("--resamples", arguments.resamples, 1)
    if arguments.bins is not None:
        check_integer("--bins", arguments.bins, 2)


def _read(arguments: Namespace) -> tuple[pd.DataFrame, dict[str, Any]]:
    """The table, and the keywords of `learn` and `arc_strength`."""
    with open_reader(arguments.data, reading_options(arguments), weight=arguments.weight) as reader:
        source = reader.sources[0]
        ignored = find_columns("ignore", arguments.ignore, source)
        weight = choose_weight(reader, ignored)
        names = [name for name in reader.drop_nameless() if name not in (*ignored, weight, source.weight)]
        if len(names) < 2:
            raise DataError(
                f"{reader.label} leaves {counted(len(names), 'column')}, and a graph needs two. "
                "If columns ran together, give `delimiter`."
            )
        plan = reader.infer_plan(names, weight)
        notify(plan.notices)
        table = declare(reader.read_all(plan), reader.options.declared)
        numeric = {name: "auto" for name in reader.options.numeric if name in names}
    weights: np.ndarray | None = None if weight is None else table.pop(weight).to_numpy()
    return table, {
        "search": arguments.search,
        "criterion": arguments.criterion,
        "max_parents": arguments.most_parents,
        "required": [_arc("--require", text, names) for text in arguments.require],
        "forbidden": [_arc("--forbid", text, names) for text in arguments.forbid],
        "tiers": [[text] if text in names else text.split(",") for text in arguments.tier] or None,
        "numeric": numeric if arguments.bins is None else Discretizer("quantile", n_bins=arguments.bins),
        "sample_weight": weights,
        "n_jobs": -1,
        "random_state": seed_of(arguments),
    }


def _arc(flag: str, text: str, names: list[str]) -> tuple[str, str]:
    """A name may hold a colon, so the text is split where that gives two names."""
    splits = [(text[:position], text[position + 1 :]) for position, letter in enumerate(text) if letter == ":"]
    if not splits:
        raise ParameterError(f"{flag} takes PARENT:CHILD, as in {flag} age:income, not {text!r}.")
    return max(splits, key=lambda pair: sum(name in names for name in pair))


def _write(graph: nx.DiGraph, reference: nx.DiGraph | None, output: str) -> None:
    format = FORMATS.get(Path(output).suffix.lower())
    if format is None:
        from bnens.plots import plot_structure
        from bnens.plots._style import save_figure

        save_figure(plot_structure(graph, reference=reference).figure, output)
    else:
        with atomic_path(output) as file:
            file.write_text(GRAPH_WRITERS[format](graph), encoding="utf-8")


def _show(result: dict[str, Any], graph: nx.DiGraph) -> None:
    header = ["arc", "gain, nats", *(["resamples"] if "strength" in result else [])]
    rows = []
    for arc in result["arcs"]:
        name = f"{arc['parent']} {'->' if arc['directed'] else '--'} {arc['child']}"
        rows.append([name, f"{arc['gain']:,.1f}", f"{arc.get('presence', 0):.0%}"][: len(header)])
    title = f"{counted(len(rows), 'arc')} among {len(graph):,} variables, with the score {result['score']:,.1f}"
    if rows:
        show_table(title, header, rows)
    else:
        say(title)
    if not all(arc["directed"] for arc in result["arcs"]):
        say("a -- b: the rows cannot tell the direction.")
    if rows and (alone := list(nx.isolates(graph))):
        say(f"With no arc: {', '.join(alone)}.")
    if "strength" in result:
        links = graph.to_undirected(as_view=True)
        often = [row for row in result["strength"].itertuples(index=False) if row.presence >= _OFTEN]
        if others := [f"{a} -- {b} ({share:.0%})" for a, b, share, _ in often if not links.has_edge(a, b)]:
            say(f"Not in the graph, but in most resamples: {', '.join(others)}.")
    if "comparison" in result:
        say(f"Structural Hamming distance from the reference: {result['comparison']['shd']}", "bold")
        for kind, arcs in result["differences"].items():
            if arcs:
                what = "with a direction open in just one" if kind == "unsettled" else kind
                say(f"{len(arcs):,} {what}: {', '.join(f'{parent} -> {child}' for parent, child in arcs)}")
    if "file" in result:
        say(f"Wrote {result['file']}.")
