"""Writing a model to a file that another program reads."""

import json
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from bnens._basics.arguments import check_choice
from bnens._basics.atomic import PathLike, atomic_path
from bnens._estimators.access import Model, decision_rule, exported_network
from bnens.exceptions import ExportWarning, ParameterError
from bnens.interop._graph_files import as_dot, as_graphml
from bnens.interop._graphs import drawn_graph
from bnens.interop._network_files import as_bif, as_xmlbif, portable_network
from bnens.interop._sql import as_sql

FORMATS = {
    ".xml": "xmlbif",
    ".xmlbif": "xmlbif",
    ".bifxml": "xmlbif",
    ".bif": "bif",
    ".graphml": "graphml",
    ".dot": "dot",
    ".gv": "dot",
    ".sql": "sql",
}
GRAPH_WRITERS = {"graphml": as_graphml, "dot": as_dot}
_NETWORK_WRITERS = {"xmlbif": as_xmlbif, "bif": as_bif}


def export(
    model_or_network: Model,
    path: PathLike,
    *,
    format: str | None = None,
    table: str | None = None,
    keep: Sequence[str] = (),
) -> dict[str, Any]:
    """Write a model to a file that another program reads: a network, its graph, or SQL that scores rows.

    XMLBIF and BIF hold one discrete network with its tables, and names become unique ASCII identifiers. A feature with
    a single bin or level is written with no arcs, and with a second state of probability zero, which readers demand.
    GraphML and DOT hold the graph of `to_networkx`, for any network model, and names stay.

    SQL holds one discrete network or a scorecard, as a SELECT for SQLite and DuckDB that gives `prediction` and then
    `p_CLASS` for each class. A row in which a parent would have to be summed out gets NULL, and an `ExportWarning`
    names the columns that can cause it.

    Parameters
    ----------
    model_or_network : fitted network model or Network
        What to write. Where the format holds one network, give one of an ensemble's ``networks_``.
    path : str or Path
        The file to write or replace.
    format : {"xmlbif", "bif", "graphml", "dot", "sql"}, default=None
        None follows the path's extension, in which ".xml" and ".bifxml" are XMLBIF too, and ".gv" is DOT.
    table : str, default=None
        The table that the SQL reads, if it is not named "input".
    keep : list of str, default=()
        Columns of that table, such as its key, that the SQL copies ahead of its results.

    Returns
    -------
    dict
        The map back from identifiers, ``{identifier: {"name": variable, "states": {identifier: state}}}``, where an
        added state is None. For `read`, a binned feature also has "cuts" and "is_date", and the class has the table's
        "features" and their "naming". It is written beside the file too, with ".names.json" added. For a graph or SQL
        it is empty.

    See Also
    --------
    read : Read a BIF or XMLBIF file.
    bnens.save : Keep any model whole, for bnens itself.

    Examples
    --------
    >>> import bnens
    >>> model = bnens.NaiveBayesClassifier().fit({"sky today": ["sun", "sun", "rain"]}, ["go", "go", "stay"])
    >>> names = bnens.interop.export(model, "weather.bif")
    >>> {identifier: entry["name"] for identifier, entry in names.items()}
    {'class': 'class', 'sky_today': 'sky today'}
    >>> bnens.interop.export(model, "score.sql", table="days", keep=["date"])
    {}
    """
    format = export_format(path, format)
    kept = [keep] if isinstance(keep, str) else list(keep)
    check_sql_options(format, table, kept)
    if format == "sql":
        query = as_sql(model_or_network, "input" if table is None else table, kept)
        with atomic_path(path) as query_file:
            query_file.write_text(query, encoding="utf-8", newline="")  # a level's own line breaks must stay
        return {}
    if format in GRAPH_WRITERS:
        text = GRAPH_WRITERS[format](drawn_graph(model_or_network))
        with atomic_path(path) as graph_file:
            graph_file.write_text(text, encoding="utf-8")
        return {}
    network, name_map = portable_network(exported_network(model_or_network))
    warn_of_lost_rule(model_or_network)
    text = _NETWORK_WRITERS[format](network)
    with atomic_path(path) as model_file, atomic_path(map_path(path)) as map_file:
        model_file.write_text(text, encoding="ascii")
        map_file.write_text(json.dumps(name_map, indent=1, ensure_ascii=False) + "\n", encoding="utf-8")
    return name_map


def warn_of_lost_rule(model: Model) -> None:
    """For an export of a network alone, which has the model's probabilities but not its way to answer."""
    rule = decision_rule(model)
    if rule is not None and (rule.costs is not None or rule.threshold is not None):
        warnings.warn(
            "A network holds no costs and no threshold, so what reads this one will answer the most probable class. "
            "Apply the rule to its probabilities. The SQL of a whole model keeps the rule.",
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


def check_sql_options(format: str, table: str | None, keep: Sequence[str]) -> None:
    if format != "sql" and (table is not None or keep):
        raise ParameterError("`table` and `keep` serve only SQL. Write a .sql file, or leave them out.")


def map_path(path: PathLike) -> Path:
    """Where the map from an exported file's identifiers to the user's names goes."""
    return Path(f"{path}.names.json")
