"""The sections of a report on why the model answers as it does: the features' effects, and some rows explained."""

from typing import Any

import numpy as np
import pandas as pd
from markupsafe import Markup

from bnens import plots
from bnens._basics.arguments import Classifier
from bnens._basics.labels import class_positions, most_probable
from bnens._estimators.access import fitted_model, has_override
from bnens._estimators.any_classifier import predict_log_odds
from bnens._estimators.base import decide
from bnens.explanation import reasons
from bnens.explanation._effects import Effect, find_effects
from bnens.explanation._evidence import factor_texts
from bnens.plots._effects import draw_effect
from bnens.report._analysis import Analysis
from bnens.report._html import Section, figure, join, parts, quoted, table
from bnens.report._model_sections import n_networks, why_no_posterior
from bnens.report._warnings import features_not_used

_MOST_MEASURED = 24
_MOST_LISTED = 10
_MOST_DRAWN = 4
_MOST_VALUES = 12
_ROWS_TO_SCREEN = 25
_INTERVAL = 0.9
# A value is named as the highest or the lowest only if it has this share of the rows.
_LEAST_NAMED_SHARE = 0.01
_UNEXPLAINED = "has no networks that give its answers"


def _can_be_explained(model: Classifier) -> bool:
    """Explaining hides features in the networks, which a subclass's own `predict_proba` would not see."""
    return n_networks(model) > 0 and not has_override(model)


def effects(analysis: Analysis) -> Section | None:
    """The strongest features, and what each of their values does."""
    name = analysis.best_with(_can_be_explained)
    if name is None:
        return None
    model = analysis.models[name]
    subject = analysis.subject(name, _UNEXPLAINED)
    unused = set(features_not_used(model))
    features = [feature for feature in analysis.schema.features if feature not in unused]
    if len(features) > _MOST_MEASURED:
        screened = _measured(analysis, model, features, max_rows=_ROWS_TO_SCREEN)
        features = [_name(effect) for effect in screened[:_MOST_MEASURED]]
    found = [effect for effect in _measured(analysis, model, features) if _strength(effect) > 0][:_MOST_LISTED]
    if not found:
        return Section("Effects", subject, parts.paragraph("No feature moves its probabilities."))

    what = "a class" if analysis.positive is None else analysis.positive_text
    about = parts.paragraph(
        f"These features move the probability of {what} most. The pictures show what each value multiplies its odds "
        "by, beyond what the other features say: above 1 raises it, and below 1 lowers it. That is what the model "
        "does. It does not show that changing the feature would change the outcome."
    )
    cells = []
    for effect in found:
        cells.append(
            (_name(effect), f"{100 * _strength(effect):.1f}", parts.bar(_strength(effect) / _strength(found[0])))
        )
    strengths = table(["Feature", "Typical move (% points)", ""], cells)
    return Section("Effects", subject, join(about, strengths, _pictures(analysis, name, found[:_MOST_DRAWN])))


def _measured(analysis: Analysis, model: Any, features: list[str], **options: Any) -> list[Effect]:
    """The strongest first."""
    if not features:
        return []
    rows = analysis.rows
    options = {"prob": None, "train": None, "max_values": _MOST_VALUES, "random_state": analysis.seed, **options}
    found = find_effects(
        model, rows.X, features, label=analysis.positive_label, sample_weight=rows.sample_weight, **options
    )
    return sorted(found, key=lambda effect: -_strength(effect))


def _name(effect: Effect) -> str:
    return effect.values.column.name


def _strength(effect: Effect) -> float:
    """For the class that it moves most."""
    return float(np.max(effect.frame["strength"].to_numpy(), initial=0.0))


def _pictures(analysis: Analysis, name: str, found: list[Effect]) -> Markup:
    model, rows = analysis.models[name], analysis.rows
    is_single = n_networks(model) == 1 or fitted_model(model).stored_draws is not None
    has_posterior = why_no_posterior(model) is None or fitted_model(model).stored_draws is not None
    note = Markup()
    if has_posterior and (is_single or analysis.has_training_rows):
        train = None if is_single else (rows.X, rows.y, rows.sample_weight)
        found = _measured(analysis, model, [_name(effect) for effect in found], prob=_INTERVAL, train=train)
    else:
        reason = "it was not given its training rows" if has_posterior else "it has no posterior"
        note = parts.note(f"{name} has no intervals here, since {reason}. Trust least the values that have few rows.")
    pictures = [figure(draw_effect(effect, _INTERVAL), _extremes(effect)) for effect in found]
    return join(parts.side_by_side(pictures, "pairs"), note)


def _extremes(effect: Effect) -> str:
    """The values that raise and lower the odds most, of those that are not rare."""
    frame = effect.frame
    label = frame["class"][frame["strength"].idxmax()]
    frame = frame[frame["class"] == label]
    common = frame[frame["rows"] >= _LEAST_NAMED_SHARE * frame["rows"].sum()]
    common = common.dropna(subset="evidence").sort_values("evidence")
    if len(common) < 2:
        return f"What {_name(effect)} does to the odds of {quoted(label)}."
    aside = "" if len(common) == len(frame) else " Rare values are left aside."
    ends = common.iloc[[-1, 0]]
    factors = factor_texts(ends["evidence"].to_numpy())
    high, low = (f"{value} (odds x {factor})" for value, factor in zip(ends["value"], factors, strict=True))
    return f"{quoted(label)} is favored most where {_name(effect)} is {high}, and least where it is {low}.{aside}"


def explained_rows(analysis: Analysis) -> Section | None:
    """From the base rate to the prediction, for up to three held-out rows."""
    name = analysis.best_with(_can_be_explained)
    if name is None:
        return None
    model, rows = analysis.held_out(name)
    if not len(rows):
        return None
    label = analysis.positive_label if analysis.positive_label in model.schema_.classes else None
    probabilities = model.predict_proba(rows.X)
    labels = class_positions(rows.y, model.classes_)
    if label is None:
        examples = _examples_of_answers(probabilities, decide(model, probabilities), labels)
    else:
        position = model.schema_.classes.index(label)
        log_odds = predict_log_odds(model, rows.X, probabilities)[:, position]
        examples = _examples_of_ranking(log_odds, labels == position, analysis.positive_text)
    about = (
        f"How each feature moved the probability that {name} gave, for {analysis.splitting.tested_phrase}. "
        "Each picture starts from the base rate and ends at the prediction. Rows count from 1, among those that have "
        "a label."
    )
    content = [parts.paragraph(about)]
    for position, title in examples.items():
        words = reasons(model, rows.X.iloc[[position]], label=label).iloc[0, 1:].dropna()
        caption = f"Main reasons: {'; '.join(words)}." if len(words) else "No feature moves this row."
        heading = f"{title}: row {rows.given.positions[position] + 1:,}, which is truly {quoted(rows.y.iloc[position])}"
        picture = plots.plot_explanation(model, rows.X, position, max_features=6, label=label)
        content += [parts.heading(heading), figure(picture, caption)]
    return Section("Rows explained", analysis.subject(name, _UNEXPLAINED), join(*content))


def _examples_of_ranking(log_odds: np.ndarray, is_positive: np.ndarray, label: str) -> dict[int, str]:
    """The positions of the rows worth explaining, each with a title."""
    examples = {int(log_odds.argmax()): "The top of the list"}
    for is_chosen, title in ((is_positive, f"A typical {label} row"), (~is_positive, "A typical row of the rest")):
        if is_chosen.any():
            examples.setdefault(_median_position(log_odds, is_chosen), title)
    return examples


def _examples_of_answers(probabilities: np.ndarray, answers: np.ndarray, labels: np.ndarray) -> dict[int, str]:
    confidence = pd.Series(probabilities.max(axis=1))
    is_right = answers == labels
    examples = {}
    if is_right.any():
        examples[_median_position(confidence.to_numpy(), is_right)] = "A typical right answer"
    examples[int(confidence.idxmin())] = "The closest call"
    is_sure_mistake = ~is_right & (answers == most_probable(probabilities))
    if is_sure_mistake.any():
        examples[int(confidence[is_sure_mistake].idxmax())] = "The surest mistake"
    return examples


def _median_position(values: np.ndarray, is_chosen: np.ndarray) -> int:
    positions = np.flatnonzero(is_chosen)
    return int(positions[np.argsort(values[positions], kind="stable")[len(positions) // 2]])
