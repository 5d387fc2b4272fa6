"""Writing a model to a file that another program reads."""

import json
import re
import unicodedata
import warnings
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from bnens._basics.arguments import check_choice
from bnens._basics.atomic import PathLike, atomic_path
from bnens._basics.labels import Label, printable
from bnens._core.families.categorical.family import discrete_network, variable_states
from bnens._core.networks.network import FittedNetwork
from bnens._estimators.access import Model, decision_rule, exported_network
from bnens.exceptions import ExportWarning, ParameterError
from bnens.interop._graphs import drawn_graph
from bnens.interop._onnx import as_onnx
from bnens.interop._pgmpy import check_discrete

FORMATS = {
    ".xml": "xmlbif",
    ".xmlbif": "xmlbif",
    ".bifxml": "xmlbif",
    ".bif": "bif",
    ".graphml": "graphml",
    ".dot": "dot",
    ".gv": "dot",
    ".sql": "sql",
    ".onnx": "onnx",
}
_SIGNS = {"<=": "le", ">=": "ge", "<": "lt", ">": "gt", "+": "plus"}
# A hyphen that opens a word and stands before a number, "inf" or nothing.
_MINUS = re.compile(r"(?<![^(\[ ])-(?=\d|inf|$)")
# Readers find these words by pattern, even inside a name. In capitals they pass.
_KEYWORDS = re.compile("network|variable|probability|property|table|default|type|discrete")
_DOT_ESCAPES = str.maketrans({"\\": "\\\\", '"': '\\"', "\n": "\\n", "&": "&amp;"})


def export(
    model_or_network: Model,
    path: PathLike,
    *,
    format: str | None = None,
    dialect: str | None = None,
    table: str | None = None,
    keep: Sequence[str] = (),
) -> dict[str, Any]:
    """Write a model to a file that another program reads: a network, its graph, or ONNX or SQL that scores rows.

    XMLBIF and BIF hold one discrete network with its tables, and names become unique ASCII identifiers. A feature with
    a single bin or level is written with no arcs, and with a second state of probability zero, which readers demand.
    GraphML and DOT hold the graph of `to_networkx`, for any network model, and names stay.

    ONNX holds any model that is made of networks, with an input for each column and the outputs `label` and
    `probabilities`. It needs the extra ``bnens[onnx]``.

    SQL is one SELECT that gives the model's `prediction`, and then `p_CLASS` for each class. It holds a network, a
    scorecard or an ensemble that fits within the database's limits. Any other model is refused.

    Parameters
    ----------
    model_or_network : fitted network model or Network
        What to write. Where the format holds one network, give one of an ensemble's ``networks_``.
    path : str or Path
        The file to write or replace.
    format : {"xmlbif", "bif", "graphml", "dot", "sql", "onnx"}, default=None
        None follows the path's extension, in which ".xml" and ".bifxml" are XMLBIF too, and ".gv" is DOT.
    dialect : {"sqlite", "duckdb", "postgres", "mysql"}, default=None
        The database that runs the SQL; "mysql" is for MariaDB too. None writes SQL that both SQLite and DuckDB read.
    table : str, default=None
        The table that the SQL reads, if it is not named "input".
    keep : list of str, default=()
        Columns of that table, such as its key, that the SQL copies ahead of its results.

    Returns
    -------
    dict
        The map back from identifiers, ``{identifier: {"name": variable, "states": {identifier: state}}}``, where an
        added state is None. For `read`, a binned feature also has "cuts" and "is_date", and the class has the table's
        "features" and their "naming". It is written beside the file too, with ".names.json" added. For any other
        format it is empty.

    See Also
    --------
    read : Read a network file.
    bnens.save : Keep any model whole, for bnens itself.

    Examples
    --------
    >>> import bnens
    >>> model = bnens.NaiveBayesClassifier().fit({"sky today": ["sun", "sun", "rain"]}, ["go", "go", "stay"])
    >>> names = bnens.interop.export(model, "weather.bif")
    >>> {identifier: entry["name"] for identifier, entry in names.items()}
    {'class': 'class', 'sky_today': 'sky today'}
    >>> bnens.interop.export(model, "score.sql", dialect="postgres", table="days", keep=["date"])
    {}
    """
    format = export_format(path, format)
    kept = [keep] if isinstance(keep, str) else list(keep)
    check_sql_options(format, dialect, table, kept)
    if format == "sql":
        from bnens.interop._sql.statement import as_sql

        query = as_sql(model_or_network, dialect, "input" if table is None else table, kept)
        with atomic_path(path) as query_file:
            query_file.write_text(query, encoding="utf-8", newline="")  # a level's own line breaks must stay
        return {}
    if format == "onnx":
        content = as_onnx(model_or_network)
        with atomic_path(path) as onnx_file:
            onnx_file.write_bytes(content)
        return {}
    if format in GRAPH_WRITERS:
        text = GRAPH_WRITERS[format](drawn_graph(model_or_network))
        with atomic_path(path) as graph_file:
            graph_file.write_text(text, encoding="utf-8")
        return {}
    network, name_map = portable_network(exported_network(model_or_network))
    warn_of_lost_rule(model_or_network)
    text = NETWORK_WRITERS[format](network)
    with atomic_path(path) as model_file, atomic_path(map_path(path)) as map_file:
        model_file.write_text(text, encoding="ascii")
        map_file.write_text(json.dumps(name_map, indent=1, ensure_ascii=False) + "\n", encoding="utf-8")
    return name_map


def warn_of_lost_rule(model: Model) -> None:
    """For an export of a network alone, which has the model's probabilities but not its way to answer."""
    rule = decision_rule(model)
    if rule is not None and any(own is not None for own in (rule.costs, rule.threshold, rule.coverage)):
        warnings.warn(
            "A network holds no costs and no threshold, and neither abstains nor gives prediction sets. What reads "
            "this one will answer the most probable class. Apply the rule to its probabilities. The SQL of a whole "
            "model gives the rule's answers.",
            ExportWarning,
            stacklevel=3,
        )


def export_format(path: PathLike, format: str | None = None) -> str:
    """The format that was asked for, or else the one that the path's extension names."""
    if format is not None:
        return check_choice("format", format, sorted(set(FORMATS.values())))
    extension = Path(path).suffix.lower()
    if extension not in FORMATS:
        raise ParameterError(f"The extension of {path} names no format. Use one of {', '.join(FORMATS)}.")
    return FORMATS[extension]


def check_sql_options(format: str, dialect: str | None, table: str | None, keep: Sequence[str]) -> None:
    if format != "sql" and (dialect is not None or table is not None or keep):
        raise ParameterError("`dialect`, `table` and `keep` serve only SQL. Write a .sql file, or leave them out.")


def map_path(path: PathLike) -> Path:
    """Where the map from an exported file's identifiers to the user's names goes."""
    return Path(f"{path}.names.json")


# XMLBIF and BIF, within what Weka, pyAgrum and pgmpy all read


def portable_network(network: FittedNetwork) -> tuple[Any, dict[str, Any]]:
    """A pgmpy network with plain identifiers and two states or more to a variable, and the map back to the names."""
    check_discrete(network)
    states = variable_states(network)
    identifiers = dict(zip(states, _identifiers(states, prefix="v"), strict=True))
    state_identifiers = {name: _identifiers(labels, prefix="s") for name, labels in states.items()}
    portable = discrete_network(network, identifiers, state_identifiers)
    portable.name = "bnens"

    name_map: dict[str, Any] = {}
    for name, labels in states.items():
        state_map: dict[str, Label | None] = dict(zip(state_identifiers[name], labels, strict=True))
        if len(labels) == 1:
            padded_states = _identifiers([*labels, "never"], prefix="s")
            _detach(portable, identifiers[name], padded_states)
            state_map[padded_states[1]] = None
        name_map[identifiers[name]] = {"name": name, "states": state_map}
        if name == network.target:
            name_map[identifiers[name]].update(features=list(network.schema.features), naming=network.schema.naming)
        elif network.schema[name].kind == "binned":  # the bins' labels round their cuts
            column = network.schema[name]
            name_map[identifiers[name]].update(cuts=list(column.cuts), is_date=column.is_date)
    return portable, name_map


def _detach(network: Any, variable: str, padded_states: list[str]) -> None:
    """Remove the arcs of a variable that has one state, and give it a second, as pyAgrum refuses it otherwise."""
    from pgmpy.factors.discrete import TabularCPD

    for child in network.get_children(variable):
        network.get_cpds(child).reduce([(variable, padded_states[0])])
    network.remove_edges_from([*network.in_edges(variable), *network.out_edges(variable)])
    network.remove_cpds(variable)
    network.add_cpds(TabularCPD(variable, 2, [[1.0], [0.0]], state_names={variable: padded_states}))


def as_bif(network: Any) -> str:
    """A network of `portable_network` as the text of a BIF file."""
    from pgmpy.readwrite import BIFWriter

    return str(BIFWriter(network))


def as_xmlbif(network: Any) -> str:
    """A network of `portable_network` as the text of an XMLBIF file."""
    from pgmpy.readwrite import XMLBIFWriter

    writer = XMLBIFWriter(network)
    # pgmpy gives each variable an empty property, on which Weka's reader fails.
    for variable in writer.xml.iter("VARIABLE"):
        for element in variable.findall("PROPERTY"):
            variable.remove(element)
    return str(writer)


def _identifiers(labels: Iterable[Label], prefix: str) -> list[str]:
    """Readable identifiers that start with a letter and differ by more than case."""
    chosen: dict[str, str] = {}
    for label in labels:
        stem = _ascii_words(label)
        if not stem[:1].isalpha():
            stem = prefix + stem
        identifier = stem
        number = len(chosen)
        while identifier.lower() in chosen:
            identifier = f"{stem}_{number}"
            number += 1
        chosen[identifier.lower()] = identifier
    return list(chosen.values())


def _ascii_words(label: Label) -> str:
    """A label's letters and digits, joined by underscores, with its signs spelled out."""
    text = unicodedata.normalize("NFKD", str(label)).encode("ascii", "ignore").decode()
    text = _MINUS.sub(" minus ", text)
    for sign, word in _SIGNS.items():
        text = text.replace(sign, f" {word} ")
    text = "_".join(re.findall("[A-Za-z0-9]+", text))
    return _KEYWORDS.sub(lambda match: match[0].capitalize(), text)


# GraphML and DOT, for programs that draw graphs


def as_graphml(graph: Any) -> str:
    """A graph of `to_networkx` or of `graphs.learn` as the text of a GraphML file."""
    import networkx as nx

    relabeled = nx.relabel_nodes(graph, printable)  # XML has no way to write a control character
    if "target" in graph.graph:
        relabeled.graph["target"] = printable(graph.graph["target"])
    nx.set_node_attributes(relabeled, {name: name for name in relabeled}, "label")
    lines = ['<?xml version="1.0" encoding="UTF-8"?>', *nx.generate_graphml(relabeled, named_key_ids=True)]
    return "\n".join(lines) + "\n"


def as_dot(graph: Any) -> str:
    """A graph of `to_networkx` or of `graphs.learn` as the text of a DOT file."""
    target = graph.graph.get("target")
    identifiers = {name: f"n{number}" for number, name in enumerate(graph)}
    lines = ["digraph bnens {", "  node [shape=box, style=rounded];"]
    for name, is_used in graph.nodes(data="used", default=True):
        label = printable(name).translate(_DOT_ESCAPES)
        attributes = f'label="{label}"'
        if name == target:
            attributes += ", penwidth=2"
        elif not is_used:
            attributes += ', style="rounded,dashed", fontcolor=gray40, xlabel="not used"'
        lines.append(f"  {identifiers[name]} [{attributes}];")

    strengths = {(a, b): max(arc.get("information", arc.get("gain", 0)), 0) for a, b, arc in graph.edges(data=True)}
    strongest = max((value for (parent, _), value in strengths.items() if parent != target), default=0.0) or 1.0
    for parent, child, arc in graph.edges(data=True):
        width = 0.6 + 3 * strengths[parent, child] / strongest
        style = "color=gray80" if parent == target else f"penwidth={width:.2f}"
        figures = ", ".join(f'{name}="{arc[name]:.6g}"' for name in sorted(arc))
        lines.append(f"  {identifiers[parent]} -> {identifiers[child]} [{style}, {figures}];")
    lines.append("}")
    return "\n".join(lines) + "\n"


GRAPH_WRITERS = {"graphml": as_graphml, "dot": as_dot}
NETWORK_WRITERS = {"xmlbif": as_xmlbif, "bif": as_bif}
