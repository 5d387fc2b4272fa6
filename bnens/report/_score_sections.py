"""What a report says of the scores: the verdict in plain words, the models compared, and the best one's mistakes."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd
from markupsafe import Markup
from scipy import stats

from bnens import plots
from bnens._basics.labels import format_number, label_array, plain, with_order
from bnens._core.data.dataset import Dataset
from bnens.cards import list_cards
from bnens.evaluation import BASELINE, gains_table
from bnens.evaluation._calibration import stated_events
from bnens.evaluation._metrics import DESCRIPTIONS, PERCENTAGE_METRICS
from bnens.evaluation._result import can_rank
from bnens.report._analysis import SIGNIFICANCE_LEVEL, Analysis, Scores
from bnens.report._html import Section, amount, format_p_value, join, parts, percent, quoted, table, with_and
from bnens.report._pictures import figure

# The least AUC that earns each word.
_GRADES = ((0.9, "very good"), (0.8, "good"), (0.7, "fair"), (0.6, "weak"), (0.0, "poor"))
_LEAST_FAIR_AUC = 0.7
_LEAST_NOTABLE_AUC = 0.02
_LEAST_ROWS_FOR_TOP = 100

_MOST_BINS = 10
_LEAST_ROWS_IN_BIN = 20
_CALIBRATION_LEVEL = 0.01
# The mean gap that is tolerated: five points, or less where the event is rare.
_TOLERATED_GAP = 0.05
_TOLERATED_SHARE_OF_RATE = 0.25
_LEAST_TOLERATED_GAP = 0.01
_LEAST_EVENTS = 30

_SHOWN_METRICS = ("log_loss", "calibration_error", "roc_auc", "average_precision", "error")
_MEANINGS = {
    "log_loss": "Log loss judges the probabilities, and lower is better.",
    "roc_auc": "ROC AUC and average precision judge the ranking, and higher is better.",
    "error": "Error is the share of wrong answers.",
    "balanced_accuracy": "Balanced accuracy counts each class alike, however rare.",
    "brier": "The Brier score judges the probabilities, and lower is better.",
    "calibration_error": "Calibration error is how far the probabilities are from what happened, beyond chance.",
    "cost": "A negative cost is a gain.",
}


def verdict(analysis: Analysis) -> Markup:
    calibration = calibration_of(analysis)
    new_keys = analysis.scores.for_new_keys
    if new_keys is None:
        paragraphs = [parts.paragraph("", lead=_headline(analysis, calibration))]
    else:
        paragraphs = _keys(analysis, new_keys)
    paragraphs.append(parts.paragraph(f" {_probabilities(analysis, calibration)}", lead="Probabilities."))
    if _has_ranking(analysis):
        paragraphs.append(parts.paragraph(f" {_ranking(analysis)}", lead="Ranking."))
    if analysis.scores.result.costs is not None:
        paragraphs.append(parts.paragraph(f" {_costs(analysis)}", lead="Costs."))
    choice = f"{_choice(analysis)} {_better_ranking(analysis)}"
    return parts.finding([*paragraphs, parts.note(choice.strip())])


@dataclass(frozen=True)
class Calibration:
    """`holds` is None if the rows are too few to tell."""

    holds: bool | None
    sentence: str


def calibration_of(analysis: Analysis) -> Calibration:
    """Of the positive class's probability, or with none, of the most probable class's."""
    scores = analysis.scores
    stated, came_true = stated_events(scores.probabilities, scores.labels, analysis.positive)
    event = "classified rightly" if analysis.positive is None else analysis.positive_text
    return judge_calibration(stated, came_true, scores.rows.weights, scores.n_observations, event)


def judge_calibration(
    stated: np.ndarray, came_true: np.ndarray, weights: np.ndarray, n_observations: int, event: str
) -> Calibration:
    """Compare each row's stated probability with its outcome, in bins of like size.

    Probabilities are off if the mean gap is both large and, by Hosmer and Lemeshow's test, beyond chance. `event`
    completes "20% of the rows were ...".
    """
    n_bins = int(np.clip(n_observations // _LEAST_ROWS_IN_BIN, 2, _MOST_BINS))
    edges = np.quantile(stated, np.linspace(0, 1, n_bins + 1)[1:-1])
    _, bins = np.unique(np.searchsorted(edges, stated), return_inverse=True)
    weights = weights / weights.sum()
    fractions = np.bincount(bins, weights)
    expected = np.bincount(bins, weights * stated) / fractions
    found = np.bincount(bins, weights * came_true) / fractions
    gap = fractions @ np.abs(found - expected)
    rate, mean_stated = float(fractions @ found), float(fractions @ expected)

    sizes = fractions * n_observations
    # One is added, so that a single surprise among near certainties is not taken for proof.
    variances = sizes * expected * (1 - expected) + 1
    p_value = stats.chi2.sf(np.sum((sizes * (found - expected)) ** 2 / variances), len(sizes))
    rarer_rate = min(rate, 1 - rate)
    tolerated = np.clip(_TOLERATED_SHARE_OF_RATE * rarer_rate, _LEAST_TOLERATED_GAP, _TOLERATED_GAP)

    if gap > tolerated and p_value < _CALIBRATION_LEVEL:
        if abs(rate - mean_stated) > 0.75 * gap:
            direction = "low" if mean_stated < rate else "high"
            fault = f"They run too {direction}: it expected {percent(mean_stated)} of the rows to be {event}"
            return Calibration(False, f"{fault}, and {percent(rate)} were.")
        worst = np.argmax(np.abs(found - expected))
        example = f"where it said {expected[worst]:.0%}, {found[worst]:.0%} of the rows were {event}"
        return Calibration(False, f"Do not take them at face value: {example}.")
    if gap > tolerated or n_observations * max(rarer_rate, _TOLERATED_GAP) < _LEAST_EVENTS:
        return Calibration(None, "The rows are too few to tell whether they can be taken at face value.")
    distance = f"on average they are {100 * gap:.1f} percentage points from what happened"
    return Calibration(True, f"They can be taken at face value: {distance}.")


def _has_ranking(analysis: Analysis) -> bool:
    return not np.isnan(analysis.scores.summary.loc[analysis.best, "roc_auc"])


def is_better_than_chance(analysis: Analysis) -> bool:
    return analysis.scores.beats_baseline("roc_auc")


def _grade(area: float) -> str:
    return next(words for least, words in _GRADES if area >= least)


def _keys(analysis: Analysis, new: Scores) -> list[Markup]:
    """The verdict for known keys and for new ones, each by the model that is best for it."""
    key = analysis.scores.result.key
    keys = "groups of nearly equal rows" if key is None else f"values of {quoted(key)}"
    outcomes = []
    for scores in (analysis.scores, new):
        name = scores.ranking[0]
        area = scores.summary.loc[name, "roc_auc"]
        grade = _grade(area) if scores.beats_baseline("roc_auc") else "not clearly better than chance"
        outcomes.append(f"{name} is {grade} (AUC {area:.2f})")
    lead = f"There are two answers. For new {keys}, {outcomes[1]}. For known ones, {outcomes[0]}."
    which = "a column that names the groups" if key is None else quoted(key)
    text = (
        "Some rows belong together and tend to share their class, which a model can memorize. The rest of this page "
        f"is for known {keys}. For new ones, give {which} as {analysis.reword('`groups`')}."
    )
    return [parts.paragraph("", lead=lead), parts.paragraph(text)]


def _costs(analysis: Analysis) -> str:
    scores = analysis.scores
    own, baseline = scores.summary.loc[[analysis.best, BASELINE], "cost"]
    figures = f"Its answers cost {amount(own)} a row, against {amount(baseline)} for {_baseline_policy(analysis)}"
    if scores.beats_baseline("cost"):
        return f"{figures} ({format_p_value(scores.p_value_of_best('cost'))})."
    return f"{figures}. That is {'not clearly' if own < baseline else 'no'} better."


def _baseline_policy(analysis: Analysis) -> str:
    policies = [*(f"always answering {quoted(label)}" for label in analysis.schema.classes), "never answering"]
    return policies[analysis.scores.baseline_answer]


def _headline(analysis: Analysis, calibration: Calibration) -> str:
    name = f"the model {analysis.best}"
    has_good_probabilities = analysis.scores.beats_baseline("log_loss")
    if not _has_ranking(analysis):
        return f"These rows cannot show whether {name} tells the classes apart."
    if not is_better_than_chance(analysis):
        return f"These rows do not show that {name} tells the classes apart."
    area = analysis.scores.summary.loc[analysis.best, "roc_auc"]
    task = "telling the classes apart" if analysis.positive is None else f"picking out {analysis.positive_text}"
    ranks = f"The model {analysis.best} is {_grade(area)} at {task}"
    is_trusted = bool(calibration.holds) and has_good_probabilities
    link = "and" if is_trusted == (area >= _LEAST_FAIR_AUC) else "but"
    if is_trusted:
        return f"{ranks}, {link} its probabilities can be trusted."
    if calibration.holds is False:
        return f"{ranks}, {link} its probabilities are off."
    return f"{ranks}, {link} these rows cannot vouch for its probabilities."


def _probabilities(analysis: Analysis, calibration: Calibration) -> str:
    own, baseline = analysis.scores.summary.loc[[analysis.best, BASELINE], "log_loss"]
    figures = f"log loss {own:.3f} against {baseline:.3f}"
    rival = "giving every row the base rate"
    if own >= baseline:
        return f"They are no better than {rival} ({figures}; lower is better). {calibration.sentence}"
    evidence = f"{figures}, {format_p_value(analysis.scores.p_value_of_best('log_loss'))}"
    doubt = "" if analysis.scores.beats_baseline("log_loss") else ", which could be chance"
    return f"They score {1 - own / baseline:.0%} better than {rival}{doubt} ({evidence}). {calibration.sentence}"


def _ranking(analysis: Analysis) -> str:
    scores, summary = analysis.scores, analysis.scores.summary
    area = summary.loc[analysis.best, "roc_auc"]
    precision, base_precision = summary.loc[[analysis.best, BASELINE], "average_precision"]
    figures = f"AUC {area:.3f}; average precision {precision:.3f} against {base_precision:.3f}"
    first = "a row of a given class" if analysis.positive is None else f"a {analysis.positive_text} row"
    often = percent(area) if area > 0.99 else f"{area:.0%}"
    pairs = f"It puts {first} above another row {often} of the time, where a coin would manage 50% ({figures})."
    if not is_better_than_chance(analysis):
        return f"{pairs} That is not clearly better than chance."
    if analysis.positive is None and analysis.abstains:
        return pairs
    if analysis.positive is None:
        return f"{pairs} Its answer is right for {percent(1 - summary.loc[analysis.best, 'error'])} of the rows."
    if max(len(scores.rows), scores.n_observations) < _LEAST_ROWS_FOR_TOP or not can_rank(scores.result):
        return pairs
    top = gains_table(scores.result, shares=[0.1]).iloc[0]
    return (
        f"The top tenth of its list holds {top['recall']:.0%} of all {analysis.positive_text} rows, "
        f"{format_number(top['lift'], 2)} times as many as a random tenth (the lift). {pairs}"
    )


def _choice(analysis: Analysis) -> str:
    """On which rows the scores were measured, and how clear the choice of the best model is."""
    scores = analysis.scores
    measured = f"Measured on {analysis.splitting.tested_phrase}."
    if analysis.training_share:
        measured = f"Measured with new fits of its settings, each on {analysis.splitting.tested_phrase}."
    best, *rivals = scores.ranking
    if not rivals:
        return measured
    metric = scores.result.metric
    chosen = f"{best} is the best of the {len(scores.ranking)} models by {DESCRIPTIONS[metric].words}"
    close = [name for name in rivals if scores.p_value(metric, best, name) >= SIGNIFICANCE_LEVEL]
    if close:
        return f"{measured} {chosen}, though these rows cannot tell it from {with_and(close)}."
    return f"{measured} {chosen}, and is clearly ahead."


def _better_ranking(analysis: Analysis) -> str:
    """Good probabilities and a good ranking need not come from one model, least of all when the rows drift."""
    scores = analysis.scores
    if not _has_ranking(analysis):
        return ""
    areas = scores.summary.loc[scores.ranking, "roc_auc"]
    name = str(areas.idxmax())
    is_notable = areas[name] - areas[analysis.best] >= _LEAST_NOTABLE_AUC
    if not is_notable or scores.p_value("roc_auc", name, analysis.best) >= SIGNIFICANCE_LEVEL:
        return ""
    argument = analysis.reword("`metric='roc_auc'`")
    return f"If only the order of the list matters, {name} is better (AUC {areas[name]:.3f}): choose with {argument}."


# The sections behind the verdict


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
    if "abstained" in scores.summary:
        meanings.append("A row with no answer counts as an error.")
    if len(scores.ranking) > 1:
        meanings.append("The p-value in the verdict allows for the choice of the best.")
    content.append(parts.note(" ".join(meanings)))
    titles = [f"{card.name} = {card.title}." for card in list_cards() if card.name in analysis.models]
    if titles:
        content.append(parts.note(" ".join(titles)))
    if scores.result.splitting == "times":
        content.append(_by_period(analysis))
    if can_rank(scores.result):
        caption = "The higher the line, the better."
        curves = [plots.plot_roc(scores.result), plots.plot_precision_recall(scores.result)]
        pictures = parts.side_by_side([figure(ax, caption) for ax in curves])
        content.append(parts.folded("The ranking as curves", pictures))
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
        cells.append(
            [_span(analysis, scores.rows.take(positions)), f"{fold.test_rows:,}", f"{fold.log_loss:.3f}", area]
        )
        if analysis.positive is not None:
            cells[-1].append(percent(scores.rows.take(positions).mean(scores.labels[positions] == analysis.positive)))
    header = ["Period", "Rows", "Log loss", "ROC AUC"]
    if analysis.positive is not None:
        header.append("Base rate")
    return join(parts.heading(f"{analysis.best}, period by period"), table(header, cells, is_compact=True))


def _span(analysis: Analysis, period: Dataset) -> str:
    """Its first and last times as the user wrote them, or if only the order was given, its rows."""
    assert period.times is not None
    ends = period.given.positions[[period.times.argmin(), period.times.argmax()]]
    if analysis.times is None:
        return f"rows {ends[0] + 1:,} to {ends[1] + 1:,}"
    first, last = (str(plain(time)).removesuffix(".0") for time in analysis.times[ends])
    dates = [re.sub(r" \d\d:\d\d:\d\d.*", "", time) for time in (first, last)]
    if dates[0] != dates[1] or first == f"{dates[0]} 00:00:00" == last:
        first, last = dates
    return first if first == last else parts.span(first, last)


def _score(row: pd.Series, metric: str, with_interval: bool) -> str:
    value, low, high = row[[metric, f"{metric}_low", f"{metric}_high"]]
    if np.isnan(value):
        return ""
    if metric in PERCENTAGE_METRICS:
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
        f"{percent(baseline_error)} for {_baseline_policy(analysis)}."
    )
    if analysis.abstains:
        about = f"Here {analysis.best} answers by your rule. The rows that get no answer have a column of their own."
    elif has_rule:
        about += " Such a rule accepts many cheap mistakes to avoid the dear ones, so do not judge it by its error."
    answers = np.array([*analysis.schema.classes, None], dtype=object)[scores.answers]
    confusion = figure(
        plots.plot_confusion(
            rows.y, with_order(answers, analysis.schema.class_order), sample_weight=rows.sample_weight
        ),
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
