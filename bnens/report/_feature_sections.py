"""The sections of a report on the features: their effects, their parts in some rows, their interactions and columns."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from markupsafe import Markup

from bnens import plots
from bnens._basics.arguments import Classifier
from bnens._basics.labels import class_positions, format_number, most_probable
from bnens._core.data.columns import Column, outline
from bnens._core.data.dataset import UNLABELED, Dataset
from bnens._core.data.schema import word_features
from bnens._estimators.access import fitted_model, has_override
from bnens._estimators.any_classifier import predict_log_odds
from bnens._estimators.base import answer_or_abstain
from bnens.exceptions import StructureError
from bnens.explanation._effects import Effect, find_effects
from bnens.explanation._evidence import Weigher, factor_texts, named_class, reasons_frame
from bnens.interop import interaction_graph
from bnens.plots._explanation import draw_effect
from bnens.plots._interactions import draw_interactions, strongest_pairs
from bnens.report._analysis import Analysis
from bnens.report._html import Section, join, parts, percent, quoted, table, with_and
from bnens.report._model_sections import n_networks, rows_for_intervals
from bnens.report._pictures import diagram, figure
from bnens.report._warnings import features_not_used

_MOST_LISTED = 10
_MOST_DRAWN = 4
_MOST_VALUES = 12
_ROWS_OF_A_VALUE = 200
_INTERVAL = 0.9
# A value is named as the highest or the lowest only if it has this share of the rows.
_LEAST_NAMED_SHARE = 0.01
_UNEXPLAINED = "has no networks that give its answers"

_KINDS = {"categorical": "categories", "binned": "numbers", "gaussian": "numbers", "words": "text"}
_MOST_PAIRS = 24
_MOST_CUTS = 6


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
    features = [feature for feature in fitted_model(model).schema.features if feature not in unused]
    found = [effect for effect in _measured(analysis, model, features) if effect.strength > 0][:_MOST_LISTED]
    if not found:
        return Section("Effects", subject, parts.paragraph("No feature moves its probabilities."))

    what = "a class" if analysis.positive is None else analysis.positive_text
    about = parts.paragraph(
        f"These features move the odds of {what} most, up or down. Features that say the same thing share the credit. "
        "The pictures show what each value multiplies the odds by: above 1 raises them, and below 1 lowers them. That "
        "is what the model does. It does not show that changing the feature would change the outcome."
    )
    sizes = np.array([one.strength for one in found])
    rows = zip(found, factor_texts(sizes), sizes / sizes[0], strict=True)
    cells = [(one.feature, factor, parts.bar(share)) for one, factor, share in rows]
    strengths = table(["Feature", "Typically multiplies or divides the odds by", ""], cells)
    return Section("Effects", subject, join(about, strengths, _pictures(analysis, name, found[:_MOST_DRAWN])))


def _measured(
    analysis: Analysis, model: Any, features: list[str], prob: float | None = None, train: Any = None
) -> list[Effect]:
    """The effects of these features, the strongest first."""
    if not features:
        return []
    X, weights, label = analysis.rows.X, analysis.rows.sample_weight, analysis.positive_label
    found = find_effects(model, X, features, label, weights, prob, train, _MOST_VALUES, analysis.seed, _ROWS_OF_A_VALUE)
    return sorted(found, key=lambda effect: -effect.strength)


def _pictures(analysis: Analysis, name: str, found: list[Effect]) -> Markup:
    model, features = analysis.models[name], [effect.feature for effect in found]
    found = _measured(analysis, model, features, prob=_INTERVAL, train=rows_for_intervals(analysis, model))
    pictures = [figure(draw_effect(effect, _INTERVAL), _extremes(effect)) for effect in found]
    return parts.side_by_side(pictures, "pairs")


def _extremes(effect: Effect) -> str:
    """The values that raise and lower the odds most, of those that are not rare."""
    frame = effect.of_most_moved_class()
    label = frame["class"][0]
    if effect.values.form == "words":
        return _telling_words(effect.feature, frame)
    common = frame[frame["rows"] >= _LEAST_NAMED_SHARE * frame["rows"].sum()]
    common = common.dropna(subset="evidence").sort_values("evidence")
    if len(common) < 2:
        return f"What {effect.feature} does to the odds of {quoted(label)}."
    aside = "" if len(common) == len(frame) else " Rare values are left aside."
    ends = common.iloc[[-1, 0]]
    factors = factor_texts(ends["evidence"].to_numpy())
    high, low = (f"{value} (odds x {factor})" for value, factor in zip(ends["value"], factors, strict=True))
    return f"{quoted(label)} is favored most where {effect.feature} is {high}, and least where it is {low}.{aside}"


def _telling_words(feature: str, frame: pd.DataFrame) -> str:
    """Ranked as `effects` ranks them, so that rare words do not lead. One whose interval holds 1 may be chance."""
    frame = frame.iloc[np.argsort(-frame["evidence"].abs() * np.sqrt(frame["rows"]), kind="stable")]
    clear = frame[~((frame["lower"] <= 1) & (frame["upper"] >= 1))]
    sides = {"for": clear["value"][clear["evidence"] > 0], "against": clear["value"][clear["evidence"] < 0]}
    lists = [f"{side} it, " + ", ".join(f"“{word}”" for word in own[:3]) for side, own in sides.items() if len(own)]
    label = quoted(frame["class"][0])
    if not lists:
        return f"No one word of {feature} clearly moves {label}."
    aside = "" if len(clear) == len(frame) else " Words whose interval holds 1 are left aside."
    return f"The words of {feature} that move {label} most: {'; '.join(lists)}.{aside}"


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
    labels = rows.labels if not analysis.is_scored else class_positions(rows.y, model.classes_)
    if label is None:
        examples = _examples_of_answers(probabilities, answer_or_abstain(model, probabilities), labels)
    else:
        position = model.schema_.classes.index(label)
        log_odds = predict_log_odds(model, rows.X, probabilities)[:, position]
        is_positive = labels == position if analysis.is_scored else None
        examples = _examples_of_ranking(log_odds, is_positive, analysis.positive_text)
    blank = " and no text" if fitted_model(model).used_texts else ""
    about = (
        f"How each feature moved the probability that {name} gave, for {analysis.splitting.tested_phrase}. "
        f"Each picture starts from the base rate, which is its probability with no feature known{blank}, and ends at "
        "the prediction. The main reasons are the largest steps toward it. Rows count from 1"
        f"{'' if analysis.given is not None else ', among those that have a label'}."
    )
    if not analysis.is_scored_as_fitted:
        about += " This copy of the model learned from a part of the table, so its factors differ from the effects."
    content, weigher = [parts.paragraph(about)], Weigher(model, named_class(model, label))
    for position, title in examples.items():
        words = reasons_frame(weigher, rows.X.iloc[[position]], 3, of_decisions=False).iloc[0, 1:].dropna()
        caption = f"Main reasons: {'; '.join(words)}." if len(words) else "No feature moves this row."
        heading = f"{title}: row {rows.given.positions[position] + 1:,}"
        heading += f", which is truly {quoted(rows.y.iloc[position])}" if analysis.is_scored else ""
        picture = plots.plot_explanation(model, rows.X, position, max_features=_MOST_LISTED, label=label)
        content += [parts.heading(heading), figure(picture, caption)]
    return Section("Rows explained", analysis.subject(name, _UNEXPLAINED), join(*content))


def _examples_of_ranking(log_odds: np.ndarray, is_positive: np.ndarray | None, label: str) -> dict[int, str]:
    """The positions of the rows worth explaining, each with a title."""
    examples = {int(log_odds.argmax()): "The top of the list"}
    if is_positive is None:
        examples.setdefault(_median_position(log_odds, np.ones(len(log_odds), dtype=bool)), "The middle of the list")
        examples.setdefault(int(log_odds.argmin()), "The bottom of the list")
        return examples
    for is_chosen, title in ((is_positive, f"A typical {label} row"), (~is_positive, "A typical row of the rest")):
        if is_chosen.any():
            examples.setdefault(_median_position(log_odds, is_chosen), title)
    return examples


def _examples_of_answers(probabilities: np.ndarray, answers: np.ndarray, labels: np.ndarray) -> dict[int, str]:
    confidence = pd.Series(probabilities.max(axis=1))
    if (labels == UNLABELED).all():
        typical = _median_position(confidence.to_numpy(), labels == UNLABELED)
        return {typical: "A typical answer", int(confidence.idxmin()): "The closest call"}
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


# The table itself


def columns(model: Classifier, rows: Dataset | None, dropped: Mapping[str, str], notices: Sequence[str]) -> Markup:
    """How each column was read."""
    schema = model.schema_
    unused = set(features_not_used(model))
    used = [column for column in fitted_model(model).schema.columns if column.name not in unused]
    cells = []
    for column in schema.columns:
        kind = "dates" if column.is_date else _KINDS[column.kind]
        read = [own.calendar.part for own in used if own.calendar and own.calendar.source == column.name]
        if read:
            kind += f", with their {with_and(read)}"
        elif column.name in unused:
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
    """The range of a column's numbers if there are rows, or else its cuts, its levels or how many words it has."""
    if rows is not None and column.kind in ("binned", "gaussian"):
        values = rows.X[column.name].dropna()
        if len(values):
            return f"{_format_value(values.min())} to {_format_value(values.max())}"
    if column.values or column.special or not column.cuts:
        return outline(column)
    if column.is_date:
        return f"cut at {outline(column)}"
    cuts = [format_number(cut) for cut in column.cuts[:_MOST_CUTS]]
    return f"cut at {'; '.join(cuts)}{'; ...' if len(column.cuts) > _MOST_CUTS else ''}"


def _format_value(value: Any) -> str:
    return format_number(value) if pd.api.types.is_number(value) else str(value).removesuffix(" 00:00:00")


def interactions(analysis: Analysis) -> Section | None:
    """The pairs of features that say most together, and those that repeat each other."""
    rows = analysis.rows
    texts = list(dict.fromkeys(name for model in analysis.models.values() for name in word_features(model.schema_)))
    X = rows.X.drop(columns=texts)
    if rows.y.nunique() < 2 or not X.shape[1]:
        return None
    try:
        graph = interaction_graph(X, rows.y, rows.sample_weight, weight_kind=analysis.weight_kind)
    except StructureError as error:
        content = parts.note(f"Interactions are left out. {error}")
    else:
        content = _strongest_interactions(graph)
    if texts:
        content = join(content, parts.note(f"The text in {with_and([quoted(name) for name in texts])} is left out."))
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
    picture = diagram(lambda: draw_interactions(graph, _MOST_PAIRS, None), caption)
    return join(parts.bullets(claims), picture)
