"""What can be said of a saved model's new rows without their labels: a verdict, its predictions, and its reasons."""

import numpy as np
from markupsafe import Markup

from bnens._basics.arguments import counted
from bnens._basics.labels import shown_order
from bnens._estimators.access import class_proportions
from bnens._estimators.base import answer_or_abstain
from bnens._estimators.decision import gives_sets, prediction_sets
from bnens.report._analysis import Analysis
from bnens.report._drift_section import Drift
from bnens.report._html import Section, amount, join, parts, percent, quoted, table

_EDGES = (0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.5, 0.7, 0.8, 0.9, 0.95, 0.99)


def unscored_verdict(analysis: Analysis, found: Drift) -> Markup:
    """In the place of the verdict, for rows with no labels."""
    verdicts = set(found.columns.get("verdict", ["unknown"]))
    if found.drifted or found.has_score_drifted:
        headline = f"These rows differ from those that {analysis.best} learned from."
    elif "unclear" in verdicts:
        headline = f"These rows are too few to tell whether they are like those that {analysis.best} learned from."
    elif "unknown" in verdicts:
        headline = f"No drift shows, but {analysis.best} keeps too little of its training rows to be sure."
    else:
        headline = f"These rows are like those that {analysis.best} learned from."
    paragraphs = [parts.paragraph("", lead=headline)]
    if found.score is not None:
        paragraphs.append(parts.paragraph(f" Its PSI is {found.score['psi']:.3f}: {found.score['verdict']}.", "Score."))
    paragraphs.append(parts.paragraph(f" {_expectation(analysis)}", lead="Predictions."))
    unknown = (
        f" No row has a value of {quoted(analysis.schema.target)}, so this page cannot say how often the model is "
        "right, whether its probabilities come true, or whether the columns still mean for the class what they did. "
        "Write it again when the labels come."
    )
    return parts.finding([*paragraphs, parts.paragraph(unknown, lead="Not known.")])


def _expectation(analysis: Analysis) -> str:
    """Of the class of interest, or else of the one that is furthest from its base rate."""
    expected = np.average(analysis.probabilities, axis=0, weights=analysis.all_rows.weights)
    base, position = class_proportions(analysis.model), analysis.positive
    if position is None:
        position = int(np.argmax(expected if base is None else np.abs(expected - base)))
    label = quoted(analysis.schema.classes[position]) if analysis.positive is None else analysis.positive_text
    text = f"It expects {percent(expected[position])} of these rows to be {label}"
    return f"{text}." if base is None else f"{text}, where its base rate is {percent(base[position])}."


def predictions(analysis: Analysis) -> Section | None:
    """How the answers and the probabilities are distributed, if some rows have no label."""
    rows, model, classes = analysis.all_rows, analysis.model, analysis.schema.classes
    if not analysis.is_saved or rows.is_labeled.all():
        return None
    probabilities, base = analysis.probabilities, class_proportions(model)
    answers = answer_or_abstain(model, probabilities)
    cells = [
        [
            quoted(classes[position]),
            percent(rows.mean(answers == position)),
            percent(rows.mean(probabilities[:, position])),
            "" if base is None else percent(base[position]),
        ]
        for position in shown_order(classes, analysis.schema.class_order)
    ]
    if analysis.abstains:
        cells.append(["No answer", percent(rows.mean(answers == len(classes))), "", ""])
    about = (
        f"For all {counted(len(rows), 'row')}: how often each class is the answer, and its mean probability, which is "
        "the share of the rows that the model expects to have it."
    )
    content = [parts.paragraph(about), table(["Class", "Answered", "Expected", "Base rate"], cells, is_compact=True)]
    if gives_sets(model):
        is_single = prediction_sets(model, rows.X, probabilities).sum(axis=1) == 1
        content.append(parts.paragraph(f"A prediction set has one class in {percent(rows.mean(is_single))} of them."))
    return Section("Predictions", f"of {analysis.best}", join(*content, _distribution(analysis)))


def _distribution(analysis: Analysis) -> Markup:
    probabilities, position = analysis.probabilities, analysis.positive
    stated = probabilities.max(axis=1) if position is None else probabilities[:, position]
    totals = np.bincount(np.searchsorted(_EDGES, stated, side="right"), analysis.all_rows.weights)
    ends = (0.0, *_EDGES, 1.0)
    cells = [
        (f"{ends[i]:.0%} to {ends[i + 1]:.0%}", amount(own), percent(own / totals.sum()), parts.bar(own / totals.max()))
        for i, own in enumerate(totals)
        if i >= np.flatnonzero(totals)[0]
    ]
    of_what = "the most probable class" if position is None else analysis.positive_text
    heading = parts.heading(f"The probability of {of_what}")
    return join(heading, table(["Probability", "Rows", "Share", ""], cells, is_compact=True))
