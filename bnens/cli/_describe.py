"""How a model reads its columns, for the verbs that say so."""

from collections.abc import Mapping
from typing import Any

from bnens._core.data.columns import outline
from bnens._core.data.schema import Schema
from bnens.cli._output import show_table


def column_records(schema: Schema) -> list[dict[str, Any]]:
    return [{"name": c.name, "kind": c.kind, "states": c.states, "cuts": c.cuts} for c in schema.columns]


def show_columns(schema: Schema, dropped: Mapping[str, str] | None = None) -> None:
    rows: list[tuple[Any, ...]] = [
        (column.name, column.kind, column.n_states or "", outline(column)) for column in schema.columns
    ]
    rows += [(name, "dropped", "", why) for name, why in (dropped or {}).items()]
    show_table("Columns", ["column", "read as", "states", "levels or cuts"], rows)
