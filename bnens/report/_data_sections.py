"""The sections of a report about the table itself: its columns, and how they interact."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd
from markupsafe import Markup

from bnens._basics.arguments import Classifier
from bnens._basics.labels import format_number
from bnens._core.data.columns import Column, outline
from bnens._core.data.dataset import Dataset
from bnens.exceptions import StructureError
from bnens.interop import interaction_graph
from bnens.plots._interactions import draw_interactions, strongest_pairs
from bnens.report._analysis import Analysis
from bnens.report._html import Section, figure, join, parts, percent, table
from bnens.report._warnings import features_not_used

_KINDS = {"categorical": "categories", "binned": "numbers", "gaussian": "numbers"}
_MOST_PAIRS = 24
_MOST_CUTS = 6


def columns(model: Classifier, rows: Dataset | None, dropped: Mapping[str, str], notices: Sequence[str]) -> Markup:
    """How each column was read."""
    schema = model.schema_
    unused = set(features_not_used(model))
    cells = []
    for column in schema.columns:
        kind = "dates" if column.is_date else _KINDS[column.kind]
        if column.name in unused:
            kind += ", not used"
        missing_share = 0.0 if rows is None else rows.mean(rows.X[column.name].isna())
        missing = percent(missing_share) if missing_share else ""
        cells.append((column.name, kind, missing, _describe_values(column, rows)))
    cells += [(name, "dropped", "", reason) for name, reason in dropped.items()]
    content = [parts.bullets(notices), table(["Column", "Read as", "Missing", "Values"], cells)]
    if unused:
        content.append(parts.note("A column is not used if it is left with one bin or level, or says too little."))
    return join(*content)


def _describe_values(column: Column, rows: Dataset | None) -> str:
    """The range of a column's numbers if there are rows, or else its cuts or levels."""
    if rows is not None and column.kind != "categorical":
        values = rows.X[column.name].dropna()
        if len(values):
            return f"{_format_value(values.min())} to {_format_value(values.max())}"
    if column.values:
        return outline(column)
    if column.cuts and not column.is_date:
        cuts = [format_number(cut) for cut in column.cuts[:_MOST_CUTS]]
        return f"cut at {'; '.join(cuts)}{'; ...' if len(column.cuts) > _MOST_CUTS else ''}"
    if column.cuts:
        return f"cut at {outline(column)}"
    return outline(column)


def _format_value(value: Any) -> str:
    return format_number(value) if pd.api.types.is_number(value) else str(value).removesuffix(" 00:00:00")


def interactions(analysis: Analysis) -> Section | None:
    """The pairs of features that say most together, and those that repeat each other."""
    rows = analysis.rows
    if rows.y.nunique() < 2:
        return None
    try:
        graph = interaction_graph(rows.X, rows.y, rows.sample_weight, weight_kind=analysis.weight_kind)
    except StructureError as error:
        content = parts.note(f"Interactions are left out. {error}")
    else:
        content = _strongest_interactions(graph)
    return Section("Interactions", "in the table itself, whatever the model", content, is_folded=True)


def _strongest_interactions(graph: Any) -> Markup:
    pairs = strongest_pairs(graph, _MOST_PAIRS)
    synergies = {pair: bits for pair, bits in pairs.items() if bits > 0}
    redundancies = {pair: -bits for pair, bits in pairs.items() if bits < 0}
    claims = []
    for strengths, claim in ((synergies, "say more together than apart"), (redundancies, "repeat each other most")):
        if strengths:
            first, second = max(strengths, key=strengths.__getitem__)
            claims.append(f"“{first}” and “{second}” {claim} ({strengths[first, second]:.3f} bits).")
    caption = "A solid line joins features that say more together; a dashed one, features that say the same thing."
    picture = figure(draw_interactions(graph, _MOST_PAIRS, None), caption)
    return join(parts.bullets(claims), picture)
