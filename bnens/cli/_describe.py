"""How a model reads its columns, for the verbs that say so."""

from collections.abc import Mapping
from typing import Any

from bnens._core.data.columns import Column, outline
from bnens._core.data.schema import Schema
from bnens._estimators.access import decision_rule, without_rule
from bnens.cli._output import say, show_table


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
