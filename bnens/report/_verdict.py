"""The opening of a report: the result in plain words, and what should worry the reader."""

from collections.abc import Iterator

from markupsafe import Markup

from bnens._basics.labels import most_probable
from bnens.evaluation import BASELINE
from bnens.report._analysis import Analysis
from bnens.report._html import join, parts

SIGNIFICANCE_LEVEL = 0.05
_MOST_NAMED = 5


def format_p_value(p_value: float) -> str:
    if p_value < 0.001:
        return "p < 0.001"
    if p_value < 0.1:
        return f"p = {p_value:.3f}"
    return f"p = {p_value:.2f}"


def opening(analysis: Analysis) -> Markup:
    verdict = _against_baseline(analysis)
    if len(analysis.scores.ranking) > 1:
        verdict += " " + _against_rivals(analysis)
    finding = parts.finding([_best_model(analysis), parts.paragraph(verdict)])
    warnings = [parts.warning(headline, text) for headline, text in _warnings(analysis)]
    remarks = [parts.note(remark) for remark in analysis.remarks]
    return join(finding, *warnings, *remarks)


def _best_model(analysis: Analysis) -> Markup:
    scores = analysis.scores
    error, baseline_error = scores.summary.loc[[analysis.best, BASELINE], "error"]
    lead = f"The model is {analysis.best}"
    if len(scores.ranking) > 1:
        lead = f"{analysis.best} is the best of the {len(scores.ranking)} models"
    text = (
        f". It is wrong on {error:.1%} of {analysis.test_rows_phrase}, against {baseline_error:.1%} for always "
        f"answering “{analysis.schema.classes[scores.majority_class]}”."
    )
    return parts.paragraph(text, lead=lead)


def _against_baseline(analysis: Analysis) -> str:
    scores = analysis.scores
    error, baseline_error = scores.summary.loc[[analysis.best, BASELINE], "error"]
    if error >= baseline_error:
        return "So it predicts the class no better than that baseline."
    # The best of several is the likeliest to be lucky, so its p-value is multiplied by their number.
    n_models = len(scores.ranking)
    p_value = min(1.0, n_models * scores.p_values[frozenset((analysis.best, BASELINE))])
    evidence = format_p_value(p_value)
    if n_models > 1:
        evidence += ", allowing for the choice of the best"
    points = 100 * (baseline_error - error)
    gain = f"That is {points:.1f} points better, or {1 - error / baseline_error:.0%} fewer mistakes."
    if p_value < SIGNIFICANCE_LEVEL:
        return f"{gain} The difference is real ({evidence})."
    return f"{gain} With these rows, that difference could be chance ({evidence})."


def _against_rivals(analysis: Analysis) -> str:
    best, *rivals = analysis.scores.ranking
    close = [name for name in rivals if analysis.scores.p_values[frozenset((best, name))] >= SIGNIFICANCE_LEVEL]
    if close:
        return f"These rows cannot tell it from {_with_and(close)}."
    return "It is clearly ahead of the other models."


def _warnings(analysis: Analysis) -> Iterator[tuple[str, str]]:
    """The headline and the text of each warning."""
    if analysis.is_saved:
        text = "A model looks far better on the rows that it learned from, and bnens cannot always tell."
        yield "This holds only if the model was fitted on other rows.", text

    class_sizes = analysis.rows.y.value_counts()
    class_sizes = class_sizes[class_sizes > 0]
    rare = [f"“{label}”" for label in class_sizes.index[class_sizes < 4]]
    if len(rare) > _MOST_NAMED:
        rare = [*rare[:_MOST_NAMED], "others"]
    if len(class_sizes) == 1:
        yield "These rows all have one class.", "They cannot show how well the model tells classes apart."
    elif rare and not analysis.is_saved:
        text = "That is too few to learn and to test, and it inflates log loss."
        yield f"There are under four rows of {_with_and(rare)}.", text

    for name, error in list(analysis.leaking_features().items())[:_MOST_NAMED]:
        text = (
            f"Alone it is right on {1 - error:.1%} of new rows. If it is known only after the outcome, these results "
            "are too good: leave that column out."
        )
        yield f"“{name}” gives the label away.", text

    majority_only = _majority_predictors(analysis)
    if majority_only:
        verb = "predicts" if len(majority_only) == 1 else "predict"
        majority = analysis.schema.classes[analysis.scores.majority_class]
        text = f"The answer is “{majority}” for all or nearly all rows, so a low error means little."
        yield f"{_with_and(majority_only)} only {verb} the majority class.", text


def _majority_predictors(analysis: Analysis) -> list[str]:
    """The models that answer the other classes under a twentieth as often as those occur."""
    rows, scores = analysis.rows, analysis.scores
    minority_share = rows.mean(rows.y.to_numpy() != analysis.schema.classes[scores.majority_class])
    names = []
    for name in scores.ranking:
        answered_share = rows.mean(most_probable(scores.probabilities[name]) != scores.majority_class)
        if answered_share < minority_share / 20:
            names.append(name)
    return names


def _with_and(names: list[str]) -> str:
    if len(names) == 1:
        return names[0]
    return f"{', '.join(names[:-1])} and {names[-1]}"
