"""The opening of a report: whether the probabilities and the ranking are of use, in plain words."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from markupsafe import Markup
from scipy import stats

from bnens._basics.labels import format_number, most_probable
from bnens.evaluation import BASELINE, gains_table
from bnens.evaluation._metrics import DESCRIPTIONS
from bnens.report._analysis import Analysis
from bnens.report._html import amount, format_p_value, parts, percent, quoted, with_and
from bnens.report._scores import SIGNIFICANCE_LEVEL, Scores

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


def verdict(analysis: Analysis, reword: Callable[[str], str]) -> Markup:
    """`reword` turns an argument in backticks into what the reader would type."""
    calibration = calibration_of(analysis)
    new_keys = analysis.scores.for_new_keys
    if new_keys is None:
        paragraphs = [parts.paragraph("", lead=_headline(analysis, calibration))]
    else:
        paragraphs = _keys(analysis, new_keys, reword)
    paragraphs.append(parts.paragraph(f" {_probabilities(analysis, calibration)}", lead="Probabilities."))
    if _has_ranking(analysis):
        paragraphs.append(parts.paragraph(f" {_ranking(analysis)}", lead="Ranking."))
    if analysis.scores.result.costs is not None:
        paragraphs.append(parts.paragraph(f" {_costs(analysis)}", lead="Costs."))
    choice = f"{_choice(analysis)} {_better_ranking(analysis, reword)}"
    return parts.finding([*paragraphs, parts.note(choice.strip())])


@dataclass(frozen=True)
class Calibration:
    """`holds` is None if the rows are too few to tell."""

    holds: bool | None
    sentence: str


def calibration_of(analysis: Analysis) -> Calibration:
    """Of the positive class's probability, or with none, of the most probable class's."""
    scores = analysis.scores
    weights, n_observations = scores.rows.weights, scores.n_observations
    if analysis.positive is None:
        is_right = most_probable(scores.probabilities) == scores.labels
        return judge_calibration(
            scores.probabilities.max(axis=1), is_right, weights, n_observations, "classified rightly"
        )
    stated = scores.probabilities[:, analysis.positive]
    return judge_calibration(
        stated, scores.labels == analysis.positive, weights, n_observations, analysis.positive_text
    )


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


def _keys(analysis: Analysis, new: Scores, reword: Callable[[str], str]) -> list[Markup]:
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
        f"is for known {keys}. For new ones, give {which} as {reword('`groups`')}."
    )
    return [parts.paragraph("", lead=lead), parts.paragraph(text)]


def _costs(analysis: Analysis) -> str:
    scores = analysis.scores
    own, baseline = scores.summary.loc[[analysis.best, BASELINE], "cost"]
    answer = quoted(analysis.schema.classes[scores.baseline_answer])
    figures = f"Its answers cost {amount(own)} a row, against {amount(baseline)} for always answering {answer}"
    if scores.beats_baseline("cost"):
        return f"{figures} ({format_p_value(scores.p_value_of_best('cost'))})."
    return f"{figures}. That is {'not clearly' if own < baseline else 'no'} better."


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
    summary = analysis.scores.summary
    area = summary.loc[analysis.best, "roc_auc"]
    precision, base_precision = summary.loc[[analysis.best, BASELINE], "average_precision"]
    figures = f"AUC {area:.3f}; average precision {precision:.3f} against {base_precision:.3f}"
    first = "a row of a given class" if analysis.positive is None else f"a {analysis.positive_text} row"
    often = percent(area) if area > 0.99 else f"{area:.0%}"
    pairs = f"It puts {first} above another row {often} of the time, where a coin would manage 50% ({figures})."
    if not is_better_than_chance(analysis):
        return f"{pairs} That is not clearly better than chance."
    if analysis.positive is None:
        return f"{pairs} Its answer is right for {percent(1 - summary.loc[analysis.best, 'error'])} of the rows."
    if max(len(analysis.scores.rows), analysis.scores.n_observations) < _LEAST_ROWS_FOR_TOP or not analysis.can_rank:
        return pairs
    top = gains_table(analysis.scores.result, shares=[0.1]).iloc[0]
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


def _better_ranking(analysis: Analysis, reword: Callable[[str], str]) -> str:
    """Good probabilities and a good ranking need not come from one model, least of all when the rows drift."""
    scores = analysis.scores
    if not _has_ranking(analysis):
        return ""
    areas = scores.summary.loc[scores.ranking, "roc_auc"]
    name = str(areas.idxmax())
    is_notable = areas[name] - areas[analysis.best] >= _LEAST_NOTABLE_AUC
    if not is_notable or scores.p_value("roc_auc", name, analysis.best) >= SIGNIFICANCE_LEVEL:
        return ""
    argument = reword("`metric='roc_auc'`")
    return f"If only the order of the list matters, {name} is better (AUC {areas[name]:.3f}): choose with {argument}."
