"""Schemas and counts, to and from a manifest. Reading checks every size and index that a kernel will trust."""

import dataclasses
from collections.abc import Iterable, Sequence
from itertools import islice
from typing import Any, cast, get_args

import numpy as np

from bnens._basics.labels import Label
from bnens._basics.spellings import Spellings
from bnens._core.counts.counts import (
    Counts,
    Key,
    Origin,
    SparseTable,
    Summary,
    covers,
    expected_of,
    key_of,
    lacking_states,
    origin_of,
    split_by_states,
    stored_keys,
    stored_summaries,
    stored_tables,
    weighting_of,
    with_expected,
    with_origin,
    with_weighting,
)
from bnens._core.counts.flat_tables import check_cells, padded_shape, table_cells
from bnens._core.data.calendar import LEVELS, CalendarPart, read_zone
from bnens._core.data.columns import Column
from bnens._core.data.dataset import check_classes
from bnens._core.data.schema import Schema, position_of, table_schema, with_cuts
from bnens._core.data.sparse import PositionalNames
from bnens._core.data.table import Naming
from bnens._core.data.weights import WEIGHT_KINDS, Weighting, WeightSummary
from bnens._core.families.registry import summarizing_family
from bnens._core.nodes.node import require
from bnens._core.nodes.wrappers import is_coarser
from bnens._storage.archive import Arrays
from bnens._storage.store import Form, State, Store

# Schemas


def _write_schema(schema: Schema, store: Store) -> State:
    """Each member of a forest has a schema with some of the forest's cuts, so it stores only which those are."""
    fine = next((other for other in store.schemas[schema.features] if _has_fewer_cuts(schema, other)), None)
    if fine is None:
        store.schemas[schema.features].append(schema)
        return dataclasses.asdict(schema)
    pairs = zip(fine.columns, schema.columns, strict=True)
    cuts = [None if own == column else np.searchsorted(column.cuts, own.cuts).tolist() for column, own in pairs]
    return {"like": store.write(fine), "cuts": cuts}


def _has_fewer_cuts(schema: Schema, fine: Schema) -> bool:
    is_alike = dataclasses.replace(schema, columns=fine.columns) == fine
    return is_alike and all(map(is_coarser, schema.columns, fine.columns))


def _read_schema(state: State, store: Store) -> Schema:
    return with_fewer_cuts(store.read(state["like"], Schema), state["cuts"]) if "like" in state else read_schema(state)


def with_fewer_cuts(fine: Schema, cuts: list[list[int] | None]) -> Schema:
    """`cuts` has, for each column, the positions of the cuts that stay, or None for all."""
    columns = []
    for column, kept in zip(fine.columns, cuts, strict=True):
        are_positions = kept is None or kept == sorted(set(kept) & set(range(len(column.cuts))))
        require(are_positions, f"a member's cuts of {column.name!r} are malformed")
        columns.append(column if kept is None else with_cuts(column, kept))
    return dataclasses.replace(fine, columns=tuple(columns))


def read_schema(data: State) -> Schema:
    columns = tuple(map(_read_column, data["columns"]))
    names = [data["target"], *(column.name for column in columns)]
    require(columns and all(isinstance(name, str) for name in names), "its columns have no names")
    require(len(set(names)) == len(names), "its columns share a name")
    are_matrices = [column.kind for column in columns if column.is_matrix]
    require(not are_matrices or (are_matrices, len(columns)) == (["words"], 1), "its matrix of counts is malformed")
    require(data["naming"] in get_args(Naming), "its naming is not known")
    classes = _labels(data["classes"])
    require(classes == check_classes(classes, data["target"]), "its classes are out of order")
    spellings = Spellings.of(data["spellings"])
    require(spellings.are_known(), "its spellings are not known")
    order = _labels(data.get("class_order", []))
    require(not order or set(order) == set(classes), "its order of the classes is malformed")
    schema = Schema(columns, classes, data["target"], data["naming"], spellings, order)
    own = table_schema(schema).columns
    dates = {column.name for column in own if column.is_date}
    are_parts = all(column.calendar and column.calendar.source in dates for column in columns[len(own) :])
    require(are_parts, "a part of a date has no date")
    return schema


def _read_calendar(data: State) -> CalendarPart | None:
    if data.get("calendar") is None:
        return None
    part = CalendarPart(**data["calendar"])
    require(tuple(data["levels"]) == LEVELS.get(part.part), f"its column {data['name']!r} is no part of a date")
    read_zone(part.zone)  # which refuses a zone that is not known
    return part


def _read_column(data: State) -> Column:
    cuts = tuple(map(float, data["cuts"]))
    flags = bool(data["missing_level"]), bool(data["is_date"])
    span = None
    if data.get("span") is not None:  # the first release did not write it
        least, greatest = map(float, data["span"])
        require(-np.inf < least <= greatest < np.inf, f"the span of its column {data['name']!r} is malformed")
        span = least, greatest
    later = bool(data.get("is_whole")), tuple(map(float, data.get("values", ())))
    marks: State = {mark: bool(data.get(mark)) for mark in ("is_ordered", "is_set_aside", "is_weak", "is_nominal")}
    marks["calendar"] = _read_calendar(data)
    marks["centroids"] = tuple((float(mean), float(share), bool(one)) for mean, share, one in data.get("centroids", ()))
    marks["special"] = tuple(map(float, data.get("special", ())))
    marks["is_matrix"] = bool(data.get("is_matrix"))
    marks["vocabulary"] = _read_vocabulary(data.get("vocabulary", []), marks["is_matrix"])
    column = Column(data["name"], data["kind"], _labels(data["levels"]), cuts, *flags, span, *later, **marks)
    require(column.is_consistent(), f"its column {column.name!r} is malformed")
    return column


def _read_vocabulary(words: Any, is_matrix: bool) -> Sequence[Any]:
    """The columns of a matrix without names are stored as their number."""
    if is_matrix and isinstance(words, dict):
        require(type(words["size"]) is int and 0 < words["size"] < 2**32, "its vocabulary is malformed")
        return PositionalNames(words["size"])
    require(all(isinstance(word, str) for word in words), "its vocabulary is malformed")
    return _labels(words)


def _labels(labels: list[Label]) -> tuple[Label, ...]:
    valid = isinstance(labels, list) and all(isinstance(label, str | int | float) for label in labels)
    require(valid and len(set(labels)) == len(labels), "its labels are malformed")
    return tuple(labels)


# Features, which are stored as their positions in the schema


def write_features(names: Iterable[str], schema: Schema) -> list[int]:
    return [position_of(schema, name) for name in names]


def read_features(positions: list[int], schema: Schema) -> Key:
    require(all(type(i) is int and 0 <= i < len(schema.columns) for i in positions), "it names an absent feature")
    return tuple(schema.features[i] for i in positions)


def read_key(positions: list[int], schema: Schema, *, of_summary: bool = False) -> Key:
    """The features of a table of counts, or of a summary."""
    key = read_features(positions, schema)
    is_of_kind = bool(lacking_states(schema, key)) == of_summary
    require(is_of_kind and key == key_of(schema, set(key)), "a table's features are malformed")
    return key


# Counts


def _write_counts(counts: Counts, store: Store) -> State:
    tables, summaries, weighting = stored_tables(counts), stored_summaries(counts), weighting_of(counts)
    state: State = {
        "schema": store.write(counts.schema),
        "origin": origin_of(counts),
        "weighting": None if weighting is None else store.write(weighting),
        "tables": [write_features(key, counts.schema) for key in tables],
    }
    if expected := expected_of(counts):
        state["expected"] = {name: store.write(own) for name, own in expected.items()}
    if tables and not summaries and all(isinstance(table, SparseTable) for table in tables.values()):
        sparse = cast(list[SparseTable], list(tables.values()))
        return state | {
            "sizes": [len(table.cells) for table in sparse],
            "cells": store.put((table.cells for table in sparse), "<u4"),
            "weights": store.put(table.weights for table in sparse),
        }
    return state | {
        "cells": store.put(map(np.asarray, tables.values())),
        "gaussians": [write_features(key, counts.schema) for key in summaries],
        "moments": store.put(array for part in summaries.values() for array in part.arrays()),
    }


def _read_counts(state: State, store: Store) -> Counts:
    schema = store.read(state["schema"], Schema)
    counts = (read_sparse_counts if "sizes" in state else read_counts)(state, schema, store)
    require(state["origin"] in get_args(Origin), "its counts are of no known origin")
    weighting = None if state["weighting"] is None else store.read(state["weighting"], Weighting)
    require(weighting is None or len(weighting.units) == len(schema.classes) + 1, "its weights are of other classes")
    expected = {name: store.read(position, Counts) for name, position in state.get("expected", {}).items()}
    for own in expected.values():
        is_alone = own.schema == schema and len(stored_keys(own)) == 1 and not expected_of(own)
        require(is_alone and covers(counts, stored_keys(own)[0]), "its expected counts are malformed")
    return with_expected(with_weighting(with_origin(counts, state["origin"]), weighting), expected)


def read_counts(data: State, schema: Schema, arrays: Arrays) -> Counts:
    keys = [read_key(positions, schema) for positions in data["tables"]]
    check_cells(schema, keys)
    tables = arrays.get(data["cells"], [(len(schema.classes), *padded_shape(schema, key)) for key in keys])
    require(all((table >= 0).all() for table in tables), "its counts are negative")
    return Counts(schema, dict(zip(keys, tables, strict=True)), _read_summaries(data, schema, arrays))


def _read_summaries(data: State, schema: Schema, arrays: Arrays) -> dict[Key, Summary]:
    """Those of any family are under the keys "gaussians" and "moments", with their arrays end to end."""
    keys = [read_key(positions, schema, of_summary=True) for positions in data["gaussians"]]
    check_cells(schema, [split_by_states(schema, key)[0] for key in keys])
    shapes = [summarizing_family(schema, key).summary_shapes(schema, key) for key in keys]
    parts = iter(arrays.get(data["moments"], [shape for own in shapes for shape in own]))
    summaries = {
        key: summarizing_family(schema, key).summary_of(islice(parts, len(own)))
        for key, own in zip(keys, shapes, strict=True)
    }
    require(all(summary.is_sound() for summary in summaries.values()), "its moments are negative")
    return summaries


def read_sparse_counts(state: State, schema: Schema, arrays: Arrays) -> Counts:
    keys = [read_key(positions, schema) for positions in state["tables"]]
    shapes = [(size,) for size in state["sizes"]]
    all_cells, all_weights = arrays.get(state["cells"], shapes, "<u4"), arrays.get(state["weights"], shapes)
    tables = {}
    for key, cells, weights in zip(keys, all_cells, all_weights, strict=True):
        check_cells(schema, [key])
        in_order = len(cells) and (cells[1:] > cells[:-1]).all() and cells[-1] < table_cells(schema, key)
        require(in_order and (weights > 0).all(), "a sparse table is malformed")
        tables[key] = SparseTable((len(schema.classes), *padded_shape(schema, key)), cells, weights)
    require(() in tables, "a member's class counts are absent")
    return Counts(schema, tables)


def _write_weighting(weighting: Weighting, store: Store) -> State:
    summary = weighting.summary
    size, n_heaviest = summary.heaviest.shape
    state = {"kind": weighting.kind, "whole": summary.whole, "n_classes": size - 1, "heaviest": n_heaviest}
    return state | {"summary": store.put(summary.figures)}


def read_weighting(state: State, n_classes: int, arrays: Arrays) -> Weighting:
    size = n_classes + 1  # the last entry is for unlabeled rows
    n_rows, total, squares, least, heaviest = arrays.get(state["summary"], [*[(size,)] * 4, (size, state["heaviest"])])
    weighting = Weighting(state["kind"], WeightSummary(n_rows, total, squares, least, heaviest, bool(state["whole"])))
    require(state["kind"] in WEIGHT_KINDS and (weighting.units > 0).all(), "its weights are malformed")
    return weighting


FORMS: dict[type, Form] = {
    Schema: Form(_write_schema, _read_schema),
    Counts: Form(_write_counts, _read_counts),
    Weighting: Form(_write_weighting, lambda state, store: read_weighting(state, state["n_classes"], store)),
}
