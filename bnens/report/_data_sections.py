"""The parts of a report about the table and the scores."""

from collections.abc import Mapping, Sequence

import pandas as pd

from bnens import plots
from bnens._basics.labels import label_array, most_probable
from bnens._core.data.columns import outline
from bnens._core.data.schema import Schema
from bnens.cards import list_cards
from bnens.evaluation import BASELINE
from bnens.exceptions import StructureError
from bnens.interop import interaction_graph
from bnens.plots._interactions import draw_interactions, strongest_pairs
from bnens.report._analysis import Analysis
from bnens.report._finding import LEVEL, p_text
from bnens.report._html import Html, bar, bullets, figure, join, paragraph, side_by_side, table, tag

_KINDS = {"categorical": "categories", "binned": "numbers", "gaussian": "numbers"}
_TOP = 12


def columns(schema: Schema, X: pd.DataFrame | None, dropped: Mapping[str, str], notices: Sequence[str]) -> Html:
    rows = []
    for column in schema.columns:
        gaps = "" if X is None or not (share := X[column.name].isna().mean()) else f"{share:.1%}"
        values = None if X is None or column.kind == "categorical" else X[column.name].dropna()
        if values is not None and len(values):
            ends = (f"{end:,.6g}" if pd.api.types.is_number(end) else str(end) for end in (values.min(), values.max()))
            details = " to ".join(ends)
        else:
            details = "cut at " * bool(column.cuts) + outline(column)
        rows.append((column.name, "dates" if column.is_date else _KINDS[column.kind], gaps, details))
    rows += [(name, "dropped", "", why) for name, why in dropped.items()]
    return join(bullets(notices), table(["Column", "Read as", "Missing", "Values"], rows))


def comparison(analysis: Analysis) -> Html:
    scores, rows = analysis.scores, []
    for name, row in scores.summary.iterrows():
        p_value = scores.p_values.get(frozenset((analysis.best, name)))
        worse = row["error"] > scores.summary.loc[analysis.best, "error"]
        verdict = (
            ""
            if p_value is None
            else f"{'unclear' if p_value >= LEVEL else 'worse' if worse else 'better'} ({p_text(p_value)})"
        )
        error = f"{row['error']:.1%} ({100 * row['error_low']:.1f} to {100 * row['error_high']:.1f})"
        figures = f"{row['balanced_accuracy']:.1%}", f"{row['log_loss']:.3f}", f"{row['brier']:.3f}"
        rows.append(("baseline" if name == BASELINE else name, error, *figures, verdict))
    header = [
        "Model",
        "Error (95% interval)",
        "Balanced accuracy",
        "Log loss",
        "Brier score",
        f"Against {analysis.best}",
    ]
    meanings = (
        "Balanced accuracy counts each class alike, however rare. Log loss and the Brier score judge the "
        "probabilities, and lower is better. The baseline gives every row the classes' overall shares."
    )
    titles = (f"{card.name} = {card.title}." for card in list_cards() if card.name in analysis.models)
    notes = (paragraph(text, quiet=True) for text in (" ".join(titles), meanings) if text)
    return join(paragraph(scores.method), table(header, rows), *notes)


def mistakes(analysis: Analysis) -> Html:
    scores, classes = analysis.scores, label_array(analysis.schema.classes)
    predicted = classes[most_probable(scores.probabilities[analysis.best])]
    shown = {name: scores.probabilities[name] for name in scores.ranking[:4]}
    return side_by_side(
        figure(plots.plot_confusion(analysis.y, predicted), f"What {analysis.best} answered for {analysis.test_rows}."),
        figure(
            plots.plot_calibration(analysis.y, shown, classes=classes),
            "On the dashed line, a stated 70% comes true 70% of the time.",
        ),
    )


def influence(analysis: Analysis) -> Html:
    parts, name = [], analysis.best_with(lambda model: hasattr(model, "feature_importances_"))
    if name is not None:
        shares = dict(zip(analysis.schema.features, analysis.models[name].feature_importances_, strict=True))
        parts += [
            paragraph(f"Each feature's share of what {name} gains, given the others."),
            _ranked(shares, "Share", ".1%"),
        ]
    if analysis.y.nunique() < 2:
        return join(*parts)
    try:
        graph = interaction_graph(analysis.X, analysis.y)
    except StructureError as error:
        return join(*parts, paragraph(f"Interactions are left out. {error}", quiet=True))
    if name is None:
        parts += [
            paragraph("What each feature says about the class alone."),
            _ranked(dict(graph.nodes(data="information")), "Bits", ".3f"),
        ]
    pairs, lines = strongest_pairs(graph, 24), []
    for pick, sign, claim in ((max, 1, "say more together than apart"), (min, -1, "repeat each other most")):
        if pairs and sign * pairs[pair := pick(pairs, key=pairs.__getitem__)] > 0:
            lines.append(f"“{pair[0]}” and “{pair[1]}” {claim} ({abs(pairs[pair]):.3f} bits).")
    caption = "A solid line joins features that say more together; a dashed one, features that say the same thing."
    return join(
        *parts,
        tag("h3", "Which features interact"),
        bullets(lines),
        figure(draw_interactions(graph, 24, None), caption),
    )


def _ranked(values: Mapping[str, float], unit: str, form: str) -> Html:
    names = sorted(values, key=lambda name: -values[name])[:_TOP]
    return table(
        ["Feature", unit, ""],
        [(name, format(values[name], form), bar(values[name] / (values[names[0]] or 1))) for name in names],
    )
