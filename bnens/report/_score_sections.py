"""The sections of a report on the scores: the models compared, and the best one's mistakes."""

import numpy as np
import pandas as pd
from markupsafe import Markup

from bnens import plots
from bnens._basics.labels import label_array
from bnens.cards import list_cards
from bnens.evaluation import BASELINE
from bnens.evaluation._metrics import DESCRIPTIONS
from bnens.report._analysis import Analysis
from bnens.report._html import Section, amount, figure, format_p_value, join, parts, percent, quoted, table
from bnens.report._scores import SIGNIFICANCE_LEVEL, Scores

_SHOWN_METRICS = ("log_loss", "roc_auc", "average_precision", "error")
_PERCENTAGES = ("error", "balanced_accuracy")
_MEANINGS = {
    "log_loss": "Log loss judges the probabilities, and lower is better.",
    "roc_auc": "ROC AUC and average precision judge the ranking, and higher is better.",
    "error": "Error is the share of wrong answers.",
    "balanced_accuracy": "Balanced accuracy counts each class alike, however rare.",
    "brier": "The Brier score judges the probabilities, and lower is better.",
    "cost": "A negative cost is a gain.",
}


def comparison(analysis: Analysis) -> Section:
    """Each model's scores, and its test against the best."""
    scores, chosen = analysis.scores, analysis.scores.result.metric
    metrics = list(dict.fromkeys([chosen, *_SHOWN_METRICS, *([] if scores.result.costs is None else ["cost"])]))
    content = [parts.paragraph(scores.method), _scores_table(scores, metrics)]
    if scores.for_new_keys is not None:
        key = scores.result.key
        heading = "For new groups of rows" if key is None else f"For new values of {quoted(key)}"
        content += [parts.heading(heading), _scores_table(scores.for_new_keys, metrics)]

    meanings = [_MEANINGS[metric] for metric in metrics if metric in _MEANINGS]
    meanings.append("The baseline gives every row the classes' shares in training.")
    if scores.result.costs is not None:
        meanings.append("It gives them all the one answer that costs least.")
    if len(scores.ranking) > 1:
        meanings.append("The p-value in the verdict allows for the choice of the best.")
    content.append(parts.note(" ".join(meanings)))
    titles = [f"{card.name} = {card.title}." for card in list_cards() if card.name in analysis.models]
    if titles:
        content.append(parts.note(" ".join(titles)))
    if scores.result.splitting == "times":
        content.append(_by_period(analysis))
    if analysis.can_rank:
        caption = "The higher the line, the better."
        curves = [plots.plot_roc(scores.result), plots.plot_precision_recall(scores.result)]
        content.append(
            parts.folded("The ranking as curves", parts.side_by_side([figure(ax, caption) for ax in curves]))
        )
    return Section("Models compared", f"by {DESCRIPTIONS[chosen].words}", join(*content))


def _scores_table(scores: Scores, metrics: list[str]) -> Markup:
    with_interval = (scores.result.metric, "error")
    header = []
    for metric in metrics:
        words = DESCRIPTIONS[metric].words
        header.append(words[0].upper() + words[1:] + (" (95% interval)" if metric in with_interval else ""))
    cells = []
    for name, row in scores.summary.iterrows():
        values = [_score(row, metric, metric in with_interval) for metric in metrics]
        cells.append(["baseline" if name == BASELINE else name, *values, _against_best(scores, name)])
    return table(["Model", *header, "Against the first"], cells)


def _by_period(analysis: Analysis) -> Markup:
    """A mean over periods hides whether the model is getting better or worse."""
    scores = analysis.scores
    folds = scores.result.folds
    fold_of_row = scores.result.held_out().folds
    cells = []
    for fold in folds[folds["model"] == analysis.best].itertuples():
        positions = np.flatnonzero(fold_of_row == fold.fold)
        area = "" if np.isnan(fold.roc_auc) else f"{fold.roc_auc:.3f}"
        cells.append([fold.fold + 2, f"{fold.test_rows:,}", f"{fold.log_loss:.3f}", area])
        if analysis.positive is not None:
            cells[-1].append(percent(scores.rows.take(positions).mean(scores.labels[positions] == analysis.positive)))
    header = ["Period", "Rows", "Log loss", "ROC AUC"]
    if analysis.positive is not None:
        header.append("Base rate")
    return join(parts.heading(f"{analysis.best}, period by period"), table(header, cells, is_compact=True))


def _score(row: pd.Series, metric: str, with_interval: bool) -> str:
    value, low, high = row[[metric, f"{metric}_low", f"{metric}_high"]]
    if np.isnan(value):
        return ""
    if metric in _PERCENTAGES:
        text, interval = percent(value), f"{100 * low:.1f} to {100 * high:.1f}"
    elif metric == "cost":
        text, interval = amount(value), f"{amount(low)} to {amount(high)}"
    else:
        text, interval = f"{value:.3f}", f"{low:.3f} to {high:.3f}"
    unbroken = interval.replace(" ", "\xa0")  # a narrow cell wraps before the interval, and not inside it
    return f"{text} ({unbroken})" if with_interval and not np.isnan(low) else text


def _against_best(scores: Scores, name: str) -> str:
    first, metric = scores.ranking[0], scores.result.metric
    if name == first:
        return ""
    own, best = scores.summary.loc[[name, first], metric]
    p_value = scores.p_value(metric, first, name)
    if p_value >= SIGNIFICANCE_LEVEL:
        verdict = "unclear"
    elif (own > best) == DESCRIPTIONS[metric].higher_is_better:
        verdict = "better"
    else:
        verdict = "worse"
    return f"{verdict} ({format_p_value(p_value)})"


def mistakes(analysis: Analysis) -> Section:
    """The confusion matrix and the calibration of the best model."""
    scores, rule = analysis.scores, analysis.rule
    rows, classes = scores.rows, label_array(analysis.schema.classes)
    error, baseline_error = scores.summary.loc[[analysis.best, BASELINE], "error"]
    has_rule = rule is not None and (rule.costs is not None or rule.threshold is not None)
    about = (
        f"Here {analysis.best} answers {'by your rule' if has_rule else 'the most probable class'}. "
        f"It is wrong on {percent(error)} of {analysis.splitting.tested_phrase}, against "
        f"{percent(baseline_error)} for always answering {quoted(classes[scores.baseline_answer])}."
    )
    if has_rule:
        about += " Such a rule accepts many cheap mistakes to avoid the dear ones, so do not judge it by its error."
    confusion = figure(
        plots.plot_confusion(rows.y, classes[scores.answers], sample_weight=rows.sample_weight),
        "The right answers lie on the diagonal.",
    )
    truth, probabilities = rows.y, scores.probabilities
    if analysis.positive is not None:  # the plot is of the second of two classes
        stated, label = probabilities[:, analysis.positive], str(analysis.positive_label)
        classes = np.array([f"not {label}", label], dtype=object)
        truth = classes[(scores.labels == analysis.positive).astype(int)]
        probabilities = np.column_stack([np.maximum(1 - stated, 0), stated])
    calibration = figure(
        plots.plot_calibration(truth, probabilities, classes=classes, sample_weight=rows.sample_weight),
        "On the dashed line, a stated 70% comes true 70% of the time.",
    )
    content = join(parts.paragraph(about), parts.side_by_side([confusion, calibration]))
    return Section("Mistakes and calibration", f"of {analysis.best}", content)
