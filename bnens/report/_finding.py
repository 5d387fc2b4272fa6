"""The opening of a report: the result in plain words, and what should worry the reader."""

import numpy as np

from bnens._basics.labels import most_probable
from bnens.evaluation import BASELINE
from bnens.report._analysis import Analysis
from bnens.report._html import Html, join, paragraph, tag

LEVEL = 0.05


def p_text(p_value: float) -> str:
    return "p < 0.001" if p_value < 0.001 else f"p = {p_value:.3f}" if p_value < 0.1 else f"p = {p_value:.2f}"


def opening(analysis: Analysis) -> Html:
    warnings = [
        tag("div", paragraph(tag("strong", head), " ", text), class_="warning") for head, text in _warnings(analysis)
    ]
    remarks = (paragraph(remark, quiet=True) for remark in analysis.remarks)
    return join(tag("div", *_finding(analysis), class_="finding"), *warnings, *remarks)


def _finding(analysis: Analysis) -> list[Html]:
    scores, (best, *others) = analysis.scores, analysis.scores.ranking
    error, baseline = scores.summary.loc[[best, BASELINE], "error"]
    # The best of several is the likeliest to be lucky, so its p-value is multiplied by their number.
    p_value = min(1.0, scores.p_values[frozenset((best, BASELINE))] * len(scores.ranking))
    common = analysis.schema.classes[int(most_probable(scores.probabilities[BASELINE].mean(axis=0)))]
    lead = f"{best} is the best of the {len(others) + 1} models" if others else f"The model is {best}"
    first = paragraph(
        tag("strong", lead),
        f". It is wrong on {error:.1%} of {analysis.test_rows}, against {baseline:.1%} for always "
        f"answering “{common}”.",
    )
    if error >= baseline:
        gain = "So it predicts the class no better than that baseline."
    else:
        gain = f"That is {100 * (baseline - error):.1f} points better, or {1 - error / baseline:.0%} fewer mistakes. "
        gain += "The difference is real" if p_value < LEVEL else "With these rows, that difference could be chance"
        gain += f" ({p_text(p_value)}{', allowing for the choice of the best' * bool(others)})."
    close = [name for name in others if scores.p_values[frozenset((best, name))] >= LEVEL]
    rivals = f" These rows cannot tell it from {_and(close)}." if close else " It is clearly ahead of the other models."
    return [first, paragraph(gain, rivals if others else "")]


def _warnings(analysis: Analysis) -> list[tuple[str, str]]:
    found, sizes = [], analysis.y.value_counts().loc[lambda counts: counts > 0]
    if analysis.is_saved:
        advice = "A model looks far better on the rows that it learned from, and bnens cannot always tell."
        found.append(("This holds only if the model was fitted on other rows.", advice))
    if len(sizes) == 1:
        found.append(("These rows all have one class.", "They cannot show how well the model tells classes apart."))
    elif not analysis.is_saved and (rare := [f"“{label}”" for label in sizes.index[sizes < 4]]):
        names = _and(rare[:5] + ["others"] * (len(rare) > 5))
        found.append(
            (
                f"There are under four rows of {names}.",
                "That is too few to learn and to test, and it inflates log loss.",
            )
        )
    for name, error in list(analysis.giveaways().items())[:5]:
        advice = "If it is known only after the outcome, these results are too good: leave it out with --ignore."
        found.append((f"“{name}” gives the label away.", f"Alone it is right on {1 - error:.1%} of new rows. {advice}"))
    scores = analysis.scores
    common = int(most_probable(scores.probabilities[BASELINE].mean(axis=0)))
    rest = np.mean(analysis.y.to_numpy() != analysis.schema.classes[common])
    lazy = [name for name in scores.ranking if np.mean(most_probable(scores.probabilities[name]) != common) < rest / 20]
    if lazy:
        head = f"{_and(lazy)} {'only predicts' if len(lazy) == 1 else 'only predict'} the majority class."
        found.append(
            (
                head,
                f"The answer is “{analysis.schema.classes[common]}” for all or nearly all rows, "
                "so a low error means little.",
            )
        )
    return found


def _and(names: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
