"""What to do with the probabilities: the threshold to act at, which answers to trust, and any prediction sets."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from markupsafe import Markup

from bnens import plots
from bnens._basics.arguments import Classifier
from bnens._basics.labels import Label, format_number, label_array, most_probable, shown_order
from bnens._core.decisions import DecisionRule, abstain_sentence, coverage_sentence
from bnens._core.nodes.wrappers import Shift
from bnens._estimators.access import decision_rule, fitted_model
from bnens.evaluation import BASELINE, threshold_table
from bnens.evaluation._metrics import coverage_by_class
from bnens.evaluation._result import can_rank
from bnens.report._analysis import Analysis
from bnens.report._html import Section, amount, join, parts, percent, quoted, table, threshold_text
from bnens.report._pictures import figure
from bnens.report._score_sections import calibration_of, is_better_than_chance

_THRESHOLDS = (0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.25, 0.5, 0.8)
_CONFIDENCES = (0.0, 0.5, 0.7, 0.8, 0.9, 0.95, 0.99)
_EXAMPLE_CONFIDENCE = 0.8
_LEAST_SURE_ROWS = 30
_MOST_CONFUSIONS = 6
_NOTABLE_SHORTFALL = 0.1
_HEADER = ("Rows taken", "Hit rate", "Caught")


@dataclass(frozen=True, eq=False)
class _Outcomes:
    """The best model's held-out probabilities (n_rows, n_classes) beside the true classes' positions."""

    classes: tuple[Label, ...]
    probabilities: np.ndarray
    labels: np.ndarray
    weights: np.ndarray
    is_rescaled: bool = False

    def mean(self, values: np.ndarray) -> float:
        return float(np.average(values, weights=self.weights))

    def source(self, positive: int) -> dict:
        """The keywords with which the tables and plots of a ranking take these rows."""
        return {
            "source": label_array(self.classes)[self.labels],
            "X": self.probabilities,
            "positive": self.classes[positive],
            "classes": self.classes,
            "sample_weight": self.weights,
        }


def what_to_do(analysis: Analysis) -> Section:
    outcomes, remark = _outcomes(analysis)
    rule = analysis.rule
    content = []
    if not is_better_than_chance(analysis):
        text = " The model has not shown that it beats chance, so the figures below may be luck."
        content.append(parts.paragraph(text, lead="Get more rows, or better columns, before you act."))
    if rule is not None and rule.abstain is not None:
        content.append(_abstaining(rule, outcomes))
    elif can_rank(analysis.scores.result) and analysis.positive is not None:
        content.append(_thresholds(analysis, outcomes, analysis.positive))
    elif rule is not None and rule.threshold is not None:
        content.append(_instruction(analysis.positive_text, rule.threshold))
    if rule is not None and rule.coverage is not None:
        content.append(_sets(analysis, rule))
    if len(outcomes.classes) > 2:
        if not analysis.abstains:
            content += [_costs_of_many(analysis, outcomes), _confidence(analysis, outcomes)]
        content.append(_confusions(analysis, outcomes))
        if analysis.positive is None:
            content.append(parts.note(analysis.reword("To rank the rows by one class, name it with `positive`.")))
    if rule is not None and rule.costs is not None and rule.named_costs:
        shown = shown_order(rule.classes, analysis.schema.class_order)
        content.append(parts.folded("The costs that were given", _costs_table(rule, rule.costs, shown)))
    return Section("What to do", f"with {analysis.best}", join(*content, remark))


def _outcomes(analysis: Analysis) -> tuple[_Outcomes, Markup]:
    """The held-out rows under the class priors where the model is used, and a note on which rows they are."""
    scores, rule, classes = analysis.scores, analysis.rule, analysis.schema.classes
    weights = scores.rows.weights
    as_scored = _Outcomes(classes, scores.probabilities, scores.labels, weights)
    if rule is None or rule.priors is None:
        if scores.result.folds["repeat"].nunique() == 1:
            return as_scored, Markup()
        text = "These figures are from the first of several splits, so they differ a little from the means."
        return as_scored, parts.note(text)
    shares = _priors_text(classes, rule.priors, shown_order(classes, analysis.schema.class_order))
    if analysis.is_scored_as_fitted:
        return as_scored, parts.note(f"The probabilities assume these shares of the classes: {shares}.")
    found = np.bincount(scores.labels, weights, len(classes)) / weights.sum()
    assumed = fitted_model(analysis.model).as_trained.assumed_priors()
    probabilities = Shift(found if assumed is None else assumed, rule.priors)(scores.probabilities)
    weights = weights * Shift(found, rule.priors).factors[scores.labels]
    note = parts.note(
        f"In this section the probabilities and the rows are rescaled to the shares that you gave: {shares}. "
        "The verdict and the scores are for the shares in the table."
    )
    return _Outcomes(classes, probabilities, scores.labels, weights, is_rescaled=True), note


# One class of interest


def _thresholds(analysis: Analysis, outcomes: _Outcomes, positive: int) -> Markup:
    rule, label = analysis.rule, analysis.positive_text
    source = outcomes.source(positive)
    base_rate = outcomes.mean(outcomes.labels == positive)
    if base_rate in (0, 1):  # the shares that the user gave leave a class out
        return Markup()
    is_binary = len(outcomes.classes) == 2
    costs = rule.costs if rule is not None and is_binary else None
    choices = threshold_table(**source, thresholds=[cut for cut in _THRESHOLDS if cut >= base_rate / 10], costs=costs)
    meanings = parts.note(
        f"The hit rate is the share of {label} among the rows taken; over all rows it is {percent(base_rate)}. "
        f"Caught is the share of all {label} rows that are taken."
    )
    gains = _gains(analysis, outcomes, positive)
    if rule is None or rule.threshold is None:
        return join(_how_to_choose(analysis, is_binary), _choices_table(choices), meanings, gains)

    policies = threshold_table(**source, thresholds=[rule.threshold, 0.5, 0.0], costs=costs)
    total = outcomes.weights.sum()
    chosen = policies.iloc[0]
    result = (
        f" Of the {amount(total)} rows that were tested, that takes {amount(chosen['rows'])} "
        f"({percent(chosen['share'])}), and catches {percent(chosen['recall'])} of the {label} rows."
    )
    content = [_instruction(analysis.positive_text, rule.threshold, result)]
    if costs is not None:
        content.append(_earnings(analysis, policies, choices, total))
    others = parts.folded("Other thresholds", _choices_table(choices))
    return join(*content, _policies_table(policies, total), meanings, others, gains)


def _gains(analysis: Analysis, outcomes: _Outcomes, positive: int) -> Markup:
    caption = "Work down the list from the top: the steeper the start, the better."
    if outcomes.is_rescaled:
        return figure(plots.plot_gains(**outcomes.source(positive)), caption)
    result = analysis.scores.result
    if result.splitting == "times":
        caption += " Each period has a list of its own."
    only_best = replace(result, summary=result.summary.loc[[analysis.best, BASELINE]])
    return figure(plots.plot_gains(only_best), caption)


def _how_to_choose(analysis: Analysis, is_binary: bool) -> Markup:
    label = analysis.positive_text
    argument = "`costs='gain=100,cost=10'`" if is_binary else "`threshold=0.1`"
    text = (
        f" If acting costs 10 a row and gains 100 when the row is {label}, the gain is 10 times the cost, and it pays "
        "to act from a probability of 10%. Find your own ratio below. To have a model decide so, give your own figures "
        "like this:"
    )
    lead = "Choose the threshold by what is at stake."
    content = [parts.paragraph(text, lead), parts.code(analysis.reword(argument))]
    if calibration_of(analysis).holds is False:
        advice = (
            "These probabilities are off, so go by the hit rate: acting pays while that stays well above cost ÷ gain."
        )
        content.append(parts.paragraph(advice))
    return join(*content)


def _earnings(analysis: Analysis, policies: pd.DataFrame, choices: pd.DataFrame, total: float) -> Markup:
    own, at_half, everyone = policies["gain"] * total
    text = f"Against acting on no one, it {'earns' if own >= 0 else 'loses'} {amount(abs(own))} on these rows. "
    if policies["threshold"][0] != 0.5:
        text += f"The usual cut of 50% would bring {amount(at_half)}. "
    text += f"Acting on everyone would bring {amount(everyone)}."
    content = [parts.paragraph(text)]
    hindsight = choices.loc[choices["gain"].idxmax()]
    if own < max(everyone, 0):
        simpler = "everyone" if everyone > 0 else "no one"
        text = "Do not rely on this threshold until the model does better on rows like these."
        content.append(parts.warning(f"On these rows, acting on {simpler} would have paid more.", text))
    elif calibration_of(analysis).holds is False and hindsight["gain"] * total > 1.1 * own:
        text = (
            f"The probabilities are off, and in hindsight {threshold_text(hindsight['threshold'])} would have brought "
            f"{amount(hindsight['gain'] * total)}."
        )
        content.append(parts.paragraph(text))
    return join(*content)


def _taken(row: pd.Series) -> list[str]:
    hit_rate = percent(row["precision"]) if row["rows"] else ""
    return [percent(row["share"]), hit_rate, percent(row["recall"])]


def _policies_table(policies: pd.DataFrame, total: float) -> Markup:
    has_gain = "gain" in policies
    cells = []
    for _, row in policies.drop_duplicates("threshold").iterrows():
        name = f"From {threshold_text(row['threshold'])}" if row["threshold"] else "Everyone"
        cells.append([name, *_taken(row)])
        if has_gain:
            cells[-1].append(amount(row["gain"] * total))
    if not has_gain:
        return table(["Act on", *_HEADER], cells, is_compact=True)
    return table(["Act on", *_HEADER, "Earns"], [*cells, ["No one", "0.0%", "", "0.0%", "0"]], is_compact=True)


def _choices_table(choices: pd.DataFrame) -> Markup:
    cells = []
    for _, row in choices.iterrows():
        cells.append([threshold_text(row["threshold"]), format_number(1 / row["threshold"], 3), *_taken(row)])
    return table(["Threshold", "Suits gain ÷ cost of", *_HEADER], cells, is_compact=True)


# Many classes


def _costs_of_many(analysis: Analysis, outcomes: _Outcomes) -> Markup:
    rule = analysis.rule
    if rule is None or rule.costs is None:
        return Markup()
    own = outcomes.mean(rule.costs[outcomes.labels, rule.decide(outcomes.probabilities)])
    likeliest = outcomes.mean(rule.costs[outcomes.labels, most_probable(outcomes.probabilities)])
    constant = np.average(rule.costs[outcomes.labels], axis=0, weights=outcomes.weights)
    text = (
        f" That costs {amount(own)} a row, against {amount(likeliest)} for the most probable class, and "
        f"{amount(constant.min())} for always answering {quoted(outcomes.classes[constant.argmin()])}."
    )
    return parts.paragraph(text, lead="Give each row the answer of the least expected cost.")


def _confidence(analysis: Analysis, outcomes: _Outcomes) -> Markup:
    """How often the most probable class is right, among the rows for which the model is at least so sure."""
    rule = analysis.rule
    # Beside costs, the cost of abstaining is in their unit and says nothing of how sure an answer is.
    is_plain = rule is None or (rule.costs is None and rule.threshold is None)
    confidence = outcomes.probabilities.max(axis=1)
    is_right = most_probable(outcomes.probabilities) == outcomes.labels
    overall = outcomes.mean(is_right)
    cells, advice = [], None
    for least in _CONFIDENCES:
        is_sure = confidence >= least
        share = outcomes.mean(is_sure)
        if not share:
            break
        accuracy = outcomes.mean(is_sure & is_right) / share
        cells.append([f"At least {least:.0%}" if least else "Any", percent(share), percent(accuracy)])
        halves_error = 1 - accuracy < (1 - overall) / 2
        if advice is None and halves_error and is_sure.sum() >= _LEAST_SURE_ROWS:
            lead = f"To halve the rate of mistakes, accept an answer only if it is at least {least:.0%} sure."
            text = f" That settles {percent(share)} of the rows, and {percent(accuracy)} of those rightly."
            advice = _with_option(analysis, f"{text} Check the others another way.", lead, least if is_plain else None)
    if advice is None:
        text = " The table shows what is gained by accepting only the surer answers."
        lead = f"The most probable class is right for {percent(overall)} of the rows."
        advice = _with_option(analysis, text, lead, _EXAMPLE_CONFIDENCE if is_plain else None)
    return join(advice, table(["How sure", "Rows settled", "Right among them"], cells, is_compact=True))


def _with_option(analysis: Analysis, text: str, lead: str, least: float | None) -> Markup:
    """Advice, and the argument with which a model answers only from the probability `least`."""
    if least is None:
        return parts.paragraph(text, lead)
    text += f" To have a model answer only if it is at least {least:.0%} sure, give:"
    return join(parts.paragraph(text, lead), parts.code(analysis.reword(f"`abstain={1 - least:.2g}`")))


def _confusions(analysis: Analysis, outcomes: _Outcomes) -> Markup:
    rule = analysis.rule
    answers = most_probable(outcomes.probabilities) if rule is None else rule.decide(outcomes.probabilities)
    if rule is not None:  # a row with no answer is no mix-up
        answers = np.where(rule.abstains(outcomes.probabilities), outcomes.labels, answers)
    rows = pd.DataFrame({"true": outcomes.labels, "answer": answers, "weight": outcomes.weights})
    totals = rows.groupby("true")["weight"].sum()
    mistakes = rows.query("true != answer and weight > 0").groupby(["true", "answer"])["weight"].sum()
    if mistakes.empty:
        return Markup()
    items = []
    for (true, answer), weight in mistakes.nlargest(_MOST_CONFUSIONS).items():
        mix_up = f"{quoted(outcomes.classes[true])} is taken for {quoted(outcomes.classes[answer])}"
        items.append(f"{mix_up} in {amount(weight)} of its {amount(totals[true])} rows.")
    return join(parts.heading("The commonest mix-ups"), parts.bullets(items))


# Rows of which the model is unsure


def _abstaining(rule: DecisionRule, outcomes: _Outcomes) -> Markup:
    """The rule beside answering every row, and beside answering none."""
    assert rule.costs is not None and rule.abstain is not None
    answers = rule.decide(outcomes.probabilities)
    is_right, costs = answers == outcomes.labels, rule.costs[outcomes.labels, answers]
    policies = {
        "By this rule": ~rule.abstains(outcomes.probabilities),
        "Every row": np.ones(len(answers), dtype=bool),
        "No row": np.zeros(len(answers), dtype=bool),
    }
    cells, mean_costs = [], []
    for name, is_answered in policies.items():
        share = outcomes.mean(is_answered)
        accuracy = percent(outcomes.mean(is_answered & is_right) / share) if share else ""
        mean_costs.append(outcomes.mean(np.where(is_answered, costs, rule.abstain)))
        cells.append([name, percent(share), accuracy, amount(mean_costs[-1])])
    _, settled, accuracy, _ = cells[0]
    rightly = f", and {accuracy} of those rightly" if accuracy else ""
    text = f" That settles {settled} of the rows{rightly}. Check the others another way."
    content = [parts.paragraph(text, lead=abstain_sentence(rule))]
    if min(mean_costs[1:]) < mean_costs[0]:
        simpler = "every row" if mean_costs[1] < mean_costs[2] else "no row"
        text = "Do not rely on this rule until the model's probabilities hold on rows like these."
        content.append(parts.warning(f"On these rows, answering {simpler} would have cost less.", text))
    return join(*content, table(["Answer", "Rows settled", "Right among them", "Cost a row"], cells, is_compact=True))


def _sets(analysis: Analysis, rule: DecisionRule) -> Markup:
    held_out, scores = analysis.scores.result.held_out(), analysis.scores.summary.loc[analysis.best]
    assert held_out.sets is not None and rule.coverage is not None
    sizes = held_out.sets.sum(axis=1)
    one, several, none = (np.average(rows, weights=held_out.weights) for rows in (sizes == 1, sizes > 1, sizes == 0))
    text = (
        f" On {analysis.splitting.tested_phrase}, they held it for {percent(scores['coverage'])}. A set has one class "
        f"in {percent(one)} of the rows, several in {percent(several)}, and none in {percent(none)}. A row with "
        "several or none is one of which the model is unsure."
    )
    content = [parts.paragraph(text, lead=coverage_sentence(rule))]
    if rule.priors is not None:
        content.append(parts.note("These figures of the sets are for the shares of the classes in the table."))
    elif scores["coverage_high"] < rule.coverage:
        text = "The promise is for rows like the training rows. Fit the model again on rows like these."
        content.append(parts.warning("On these rows the sets hold the true class too seldom.", text))
    by_class = coverage_by_class(held_out)
    cells = [
        [quoted(label), amount(n), percent(share), f"{size:.2f}"] for label, n, share, size in by_class.itertuples()
    ]
    content.append(table(["True class", "Rows", "In its set", "Classes in a set"], cells, is_compact=True))
    if not rule.by_class and by_class["coverage"].min() < rule.coverage - _NOTABLE_SHORTFALL:
        content.append(parts.note(analysis.reword("To reach the coverage in every class, add `by_class=True`.")))
    return join(*content)


# A model's rule in words


def describe_rule(model: Classifier) -> Markup:
    """The rule alone, for a page that has no rows to try it on."""
    rule = decision_rule(model)
    if rule is None:
        return Markup()
    content, shown = [], shown_order(rule.classes, model.schema_.class_order)
    if rule.threshold is not None and rule.positive is not None:
        content.append(_instruction(quoted(rule.classes[rule.positive]), rule.threshold))
    if rule.abstain is not None:
        content.append(parts.paragraph(abstain_sentence(rule)))
    elif rule.costs is not None:
        content.append(parts.paragraph("It gives each row the answer of the least expected cost."))
    if rule.costs is not None and rule.named_costs:
        content.append(_costs_table(rule, rule.costs, shown))
    if rule.coverage is not None:
        content.append(parts.paragraph(coverage_sentence(rule)))
    if rule.priors is not None:
        shares = _priors_text(rule.classes, rule.priors, shown)
        content.append(parts.paragraph(f"The probabilities assume these shares of the classes: {shares}."))
    return join(*content)


def _instruction(positive: str, threshold: float, result: str = "") -> Markup:
    lead = f"Act on a row if its probability of {positive} is at least {threshold_text(threshold)}."
    return parts.paragraph(result, lead=lead)


def _costs_table(rule: DecisionRule, costs: np.ndarray, shown: Sequence[int]) -> Markup:
    """The answers that cost or gain anything, with the classes at the positions `shown` in turn."""
    cells = [
        (quoted(rule.classes[true]), quoted(rule.classes[answer]), format_number(costs[true, answer]))
        for true in shown
        for answer in shown
        if costs[true, answer]
    ]
    if rule.abstain is not None:
        cells.append(("Any", "No answer", format_number(rule.abstain)))
    return table(["True class", "Answer", "Cost (a gain is negative)"], cells)


def _priors_text(classes: Sequence[Label], shares: np.ndarray, shown: Sequence[int]) -> str:
    return ", ".join(f"{quoted(classes[position])} {percent(shares[position])}" for position in shown)
