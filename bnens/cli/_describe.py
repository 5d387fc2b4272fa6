"""How a model reads its columns, for the verbs that say so."""

from typing import Any

from bnens._core.columns import Column
from bnens._core.schema import Schema
from bnens.cli._output import show_table

_SHOWN = 6


def column_records(schema: Schema) -> list[dict[str, Any]]:
    return [{"name": c.name, "kind": c.kind, "states": c.states, "cuts": c.cuts} for c in schema.columns]


def show_columns(schema: Schema) -> None:
    rows = [(column.name, column.kind, column.n_states or "", _details(column)) for column in schema.columns]
    show_table("Columns", ["column", "read as", "states", "levels or cuts"], rows)


def _details(column: Column) -> str:
    if column.kind == "binned" and not column.cuts:
        return "one bin, so not used"
    items = [f"{cut:.6g}" for cut in column.cuts] or [str(level) for level in column.levels]
    return ", ".join(items[:_SHOWN] + ["..."] * (len(items) > _SHOWN) + ["(missing)"] * column.missing_level)
