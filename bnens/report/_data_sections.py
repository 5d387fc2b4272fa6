"""The sections of a report about the table and the scores."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd
from markupsafe import Markup

from bnens import plots
from bnens._basics.labels import label_array, most_probable
from bnens._core.data.columns import Column, outline
from bnens._core.data.schema import Schema
from bnens.cards import list_cards
from bnens.evaluation import BASELINE
from bnens.exceptions import StructureError
from bnens.interop import interaction_graph
from bnens.interop._graphs import unused_features
from bnens.plots._interactions import draw_interactions, strongest_pairs
from bnens.report._analysis import Analysis
from bnens.report._finding import SIGNIFICANCE_LEVEL, format_p_value
from bnens.report._html import figure, join, parts, table
from bnens.report._rows import LabeledRows

_KINDS = {"categorical": "categories", "binned": "numbers", "gaussian": "numbers"}
_MOST_FEATURES = 12
_MOST_PAIRS = 24
_MOST_CURVES = 4


def columns(schema: Schema, rows: LabeledRows | None, dropped: Mapping[str, str], notices: Sequence[str]) -> Markup:
    """How each column was read."""
    unused = set(unused_features(schema))
    cells = []
    for column in schema.columns:
        kind = "dates" if column.is_date else _KINDS[column.kind]
        if column.name in unused:
            kind += ", not used"
        missing_share = 0.0 if rows is None else rows.mean(rows.X[column.name].isna())
        missing = f"{missing_share:.1%}" if missing_share else ""
        cells.append((column.name, kind, missing, _describe_values(column, rows)))
    cells += [(name, "dropped", "", reason) for name, reason in dropped.items()]
    content = [parts.bullets(notices), table(["Column", "Read as", "Missing", "Values"], cells)]
    if unused:
        content.append(parts.note("A column that is left with a single bin or level is not used."))
    return join(*content)


def _describe_values(column: Column, rows: LabeledRows | None) -> str:
    """The range of a column's numbers if there are rows, or else its cuts or levels."""
    if rows is not None and column.kind != "categorical":
        values = rows.X[column.name].dropna()
        if len(values):
            return f"{_format_value(values.min())} to {_format_value(values.max())}"
    if column.cuts:
        return f"cut at {outline(column)}"
    return outline(column)


def _format_value(value: Any) -> str:
    return f"{value:,.6g}" if pd.api.types.is_number(value) else str(value)


def comparison(analysis: Analysis) -> Markup:
    """Each model's scores, and its test against the best."""
    cells = []
    for name, row in analysis.scores.summary.iterrows():
        label = "baseline" if name == BASELINE else name
        error = f"{row['error']:.1%} ({100 * row['error_low']:.1f} to {100 * row['error_high']:.1f})"
        others = [f"{row['balanced_accuracy']:.1%}", f"{row['log_loss']:.3f}", f"{row['brier']:.3f}"]
        cells.append([label, error, *others, _against_best(analysis, name)])
    metrics = ["Error (95% interval)", "Balanced accuracy", "Log loss", "Brier score"]
    content = [parts.paragraph(analysis.scores.method), table(["Model", *metrics, f"Against {analysis.best}"], cells)]
    titles = [f"{card.name} = {card.title}." for card in list_cards() if card.name in analysis.models]
    if titles:
        content.append(parts.note(" ".join(titles)))
    meanings = (
        "Balanced accuracy counts each class alike, however rare. Log loss and the Brier score judge the "
        "probabilities, and lower is better. The baseline gives every row the classes' overall shares."
    )
    return join(*content, parts.note(meanings))


def _against_best(analysis: Analysis, name: str) -> str:
    if name == analysis.best:
        return ""
    errors = analysis.scores.summary["error"]
    p_value = analysis.scores.p_values[frozenset((analysis.best, name))]
    if p_value >= SIGNIFICANCE_LEVEL:
        verdict = "unclear"
    elif errors[name] > errors[analysis.best]:
        verdict = "worse"
    else:
        verdict = "better"
    return f"{verdict} ({format_p_value(p_value)})"


def mistakes(analysis: Analysis) -> Markup:
    """The confusion matrix of the best model, and the calibration of the best few."""
    rows, scores = analysis.rows, analysis.scores
    classes = label_array(analysis.schema.classes)
    predicted = classes[most_probable(scores.probabilities[analysis.best])]
    confusion = figure(
        plots.plot_confusion(rows.y, predicted, sample_weight=rows.sample_weight),
        f"What {analysis.best} answered for {analysis.test_rows_phrase}.",
    )
    probabilities = {name: scores.probabilities[name] for name in scores.ranking[:_MOST_CURVES]}
    calibration = figure(
        plots.plot_calibration(rows.y, probabilities, classes=classes, sample_weight=rows.sample_weight),
        "On the dashed line, a stated 70% comes true 70% of the time.",
    )
    return parts.side_by_side([confusion, calibration])


def importance(analysis: Analysis) -> Markup:
    """The features that matter most, alone and in pairs."""
    rows = analysis.rows
    content = []
    name = analysis.best_with(lambda model: hasattr(model, "feature_importances_"))
    if name is not None:
        shares = dict(zip(analysis.schema.features, analysis.models[name].feature_importances_, strict=True))
        content.append(parts.paragraph(f"Each feature's share of what {name} gains, given the others."))
        content.append(_top_features(shares, "Share", ".1%"))
    if rows.y.nunique() < 2:
        return join(*content)
    try:
        graph = interaction_graph(rows.X, rows.y, rows.sample_weight, weight_kind=analysis.weight_kind)
    except StructureError as error:
        return join(*content, parts.note(f"Interactions are left out. {error}"))
    if name is None:
        content.append(parts.paragraph("What each feature says about the class alone."))
        content.append(_top_features(dict(graph.nodes(data="information")), "Bits", ".3f"))
    return join(*content, _interactions(graph))


def _top_features(values: Mapping[str, float], unit: str, number_format: str) -> Markup:
    names = sorted(values, key=lambda name: -values[name])[:_MOST_FEATURES]
    largest = values[names[0]] or 1
    cells = [(name, format(values[name], number_format), parts.bar(max(values[name] / largest, 0))) for name in names]
    return table(["Feature", unit, ""], cells)


def _interactions(graph: Any) -> Markup:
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
    return join(parts.heading("Which features interact"), parts.bullets(claims), picture)
