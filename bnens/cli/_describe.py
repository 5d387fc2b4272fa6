"""A fitted model in text and for JSON: its columns, held-out scores, weights and rule."""

from collections.abc import Mapping
from itertools import groupby
from typing import Any

from bnens._basics.labels import format_number, shown_order
from bnens._core.data.columns import Column, outline
from bnens._core.data.schema import Schema
from bnens._core.decisions import abstain_sentence, coverage_sentence
from bnens._estimators.access import decision_rule, fitted_model, without_rule
from bnens._estimators.forest import FAMILIES_NOTE, family_rows, family_weights
from bnens.cli._output import say, show_table

_MOST_WEIGHTS = 15


def column_records(schema: Schema) -> list[dict[str, Any]]:
    """The columns, for JSON."""
    return [
        {"name": column.name, "kind": column.kind, "states": column.states, "cuts": column.cuts}
        for column in schema.columns
    ]


def show_columns(schema: Schema, dropped: Mapping[str, str] | None = None) -> None:
    """Print a table of the columns. `dropped` gives the reason for each that is no feature."""
    rows: list[tuple[Any, ...]] = [
        (column.name, column.kind, _n_states(column) or "", outline(column)) for column in schema.columns
    ]
    rows += [(name, "dropped", "", why) for name, why in (dropped or {}).items()]
    show_table("Columns", ["column", "read as", "states", "levels or cuts"], rows)


def _n_states(column: Column) -> int:
    """Without the empty bins between whole numbers, which the list beside it does not show."""
    return len(column.values) + column.missing_level if column.values else column.n_states


def held_out_record(model: Any) -> dict[str, Any]:
    """The key `held_out` for a model that measured itself while it was fitted, and nothing for any other."""
    estimator = without_rule(model)
    if not hasattr(estimator, "held_out_error_"):
        return {}
    return {"held_out": {"error": estimator.held_out_error_, "log_loss": estimator.held_out_log_loss_}}


def show_held_out(model: Any) -> None:
    if figures := held_out_record(model).get("held_out"):
        error, log_loss = figures["error"], figures["log_loss"]
        proviso = "" if decision_rule(model) is None else " and without the rule"
        say(f"On held-out training rows{proviso}, its error is {error:.1%} and its log loss {log_loss:.3f}.")


def families_record(model: Any) -> dict[str, Any]:
    """The key `family_weights` for a boosted forest, and nothing for any other model."""
    weights = family_weights(without_rule(model))
    return {"family_weights": weights} if weights else {}


def show_families(model: Any) -> None:
    if rows := family_rows(without_rule(model)):
        say()
        show_table("Families", ["family", "weight", "what it is"], rows)
        say(f"{FAMILIES_NOTE}\n")


def member_weights_record(model: Any) -> dict[str, Any]:
    """The keys `member_weights` and `member_weights_meaning` for an ensemble, and nothing for any other model."""
    weights = fitted_model(model).member_weights
    if weights is None:
        return {}
    rows = None if weights.values is None else model.member_weights_.reset_index().to_dict("records")
    return {"member_weights": rows, "member_weights_meaning": weights.meaning}


def show_member_weights(record: dict[str, Any]) -> None:
    """Print what `member_weights_record` gave. Members of the same weight in a row share a line."""
    rows = record.get("member_weights") or []
    if "member_weights" not in record or len(rows) == 1:
        return
    lines: list[tuple[Any, float]] = []
    for weight, run in groupby(rows, key=lambda row: row["weight"]):
        names = [row["member"] for row in run]
        is_range = len(names) > 2 and isinstance(names[0], int)
        lines += [(f"{names[0]} to {names[-1]}, each", weight)] if is_range else [(name, weight) for name in names]
    title = "Members' weights"
    if len(lines) > _MOST_WEIGHTS:
        lines = sorted(lines, key=lambda line: -abs(line[1]))[:_MOST_WEIGHTS]
        title += " (the largest in size; --json has all)"
    if lines:
        show_table(title, ["member", "weight"], [(name, f"{weight:.4g}") for name, weight in lines])
    say(f"{record['member_weights_meaning']}\n")


def rule_record(model: Any) -> dict[str, Any]:
    """The key `decision_rule` for a model that has one, and nothing for any other."""
    rule = decision_rule(model)
    if rule is None:
        return {}
    positive = None if rule.positive is None else rule.classes[rule.positive]
    record = {"positive": positive, "threshold": rule.threshold, "costs": rule.costs, "class_prior": rule.priors}
    record |= {"abstain": rule.abstain, "coverage": rule.coverage, "by_class": rule.by_class}
    return {"decision_rule": {**record, "set_thresholds": model.set_thresholds_}}


def show_rule(model: Any) -> None:
    rule = decision_rule(model)
    if rule is None:
        return
    shown = shown_order(rule.classes, model.schema_.class_order)
    classes = [rule.classes[position] for position in shown]
    if rule.costs is not None and rule.named_costs:
        answers, costs = classes, rule.costs[shown][:, shown].tolist()
        if rule.abstain is not None:
            answers, costs = [*answers, "(no answer)"], [[*row, rule.abstain] for row in costs]
        rows = [[label, *map(format_number, row)] for label, row in zip(classes, costs, strict=True)]
        show_table("Cost of each answer (a gain is negative)", ["true \\ predicted", *answers], rows)
    if rule.coverage is not None:
        say(coverage_sentence(rule))
        rows = [[label, format_number(threshold, 3)] for label, threshold in model.set_thresholds_.iloc[shown].items()]
        show_table("A class is in the set from this probability", ["class", "probability"], rows)
    if rule.priors is not None:
        percentages = zip(classes, 100 * rule.priors[shown], strict=True)
        shares = [f"{label!r} {format_number(percentage)}%" for label, percentage in percentages]
        say(f"Its probabilities are for these shares of the classes: {', '.join(shares)}.")
    positive = None if rule.positive is None else rule.classes[rule.positive]
    if rule.threshold is not None:
        say(f"It answers {positive!r} when the probability of that is at least {format_number(rule.threshold)}.\n")
        return
    if positive is not None:
        say(f"The positive class is {positive!r}.")
    answer = "the most probable class" if rule.costs is None else "the class of the least expected cost"
    say(f"It answers {answer}.\n" if rule.abstain is None else f"{abstain_sentence(rule)}\n")
