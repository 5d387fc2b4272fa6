"""Schemas and counts, to and from a manifest. Reading checks every size and index that a kernel will trust."""

import dataclasses
import math
from itertools import pairwise
from typing import Any, get_args

import numpy as np

from bnens._basics.labels import Label
from bnens._core.counts.counting import check_cells
from bnens._core.counts.counts import Counts, Key, Origin, key_of
from bnens._core.counts.layout import padded_shape, table_cells
from bnens._core.counts.moments import Moments
from bnens._core.counts.sparse import SparseTable
from bnens._core.data.columns import Column, Kind
from bnens._core.data.schema import Schema
from bnens._core.data.table import Naming, Spellings
from bnens._core.data.targets import check_classes
from bnens._core.data.weights import WEIGHT_KINDS, Weighting, WeightSummary
from bnens._storage.archive import Arrays, require


def write_schema(schema: Schema) -> dict[str, Any]:
    return dataclasses.asdict(schema)


def read_schema(data: dict[str, Any]) -> Schema:
    columns = tuple(map(read_column, data["columns"]))
    names = [data["target"], *(column.name for column in columns)]
    require(columns and all(isinstance(name, str) for name in names), "its columns have no names")
    require(len(set(names)) == len(names), "its columns share a name")
    require(data["naming"] in get_args(Naming), "its naming is not known")
    classes = _labels(data["classes"])
    require(classes == check_classes(classes, data["target"]), "its classes are out of order")
    spellings = Spellings.of(data["spellings"])
    known = spellings.decimal in (None, ".", ",") and spellings.dates in (None, "day-first", "month-first")
    require(known, "its spellings are not known")
    return Schema(columns, classes, data["target"], data["naming"], spellings)


def read_column(data: dict[str, Any]) -> Column:
    cuts = tuple(map(float, data["cuts"]))
    flags = bool(data["missing_level"]), bool(data["is_date"])
    column = Column(data["name"], data["kind"], _labels(data["levels"]), cuts, *flags)
    ordered = all(low < high for low, high in pairwise([-math.inf, *cuts, math.inf]))
    consistent = (column.n_states == 0) == (column.kind == "gaussian") and not (
        column.levels and column.kind != "categorical"
    )
    require(column.kind in get_args(Kind) and ordered and consistent, f"its column {column.name!r} is malformed")
    return column


def _labels(labels: list[Label]) -> tuple[Label, ...]:
    valid = isinstance(labels, list) and all(isinstance(label, str | int | float) for label in labels)
    require(valid and len(set(labels)) == len(labels), "its labels are malformed")
    return tuple(labels)


def write_counts(counts: Counts, arrays: Arrays) -> dict[str, Any]:
    positions = counts.schema._positions
    moments = counts._moments.values()
    return {
        "tables": [[positions[name] for name in key] for key in counts._tables],
        "cells": arrays.put(counts._tables.values()),
        "gaussians": [[positions[name] for name in key] for key in counts._moments],
        "moments": arrays.put(array for part in moments for array in (part.weight, part.mean, part.scatter)),
        "origin": counts._origin,
        **_write_weighting(counts._weighting, arrays),
    }


def read_counts(data: dict[str, Any], schema: Schema, arrays: Arrays) -> Counts:
    n_classes = len(schema.classes)
    keys = [_read_key(positions, schema, gaussian=False) for positions in data["tables"]]
    check_cells(schema, keys)
    tables = arrays.get(data["cells"], [(n_classes, *padded_shape(schema, key)) for key in keys])
    require(tables and all((table >= 0).all() for table in tables), "its counts are absent or negative")
    gaussians = [_read_key(positions, schema, gaussian=True) for positions in data["gaussians"]]
    shapes = [(n_classes, *[len(key)] * order) for key in gaussians for order in range(3)]
    parts = arrays.get(data["moments"], shapes)
    moments = {key: Moments(*parts[3 * i : 3 * i + 3]) for i, key in enumerate(gaussians)}
    for part in moments.values():
        require(
            (part.weight >= 0).all() and (part.scatter.diagonal(axis1=1, axis2=2) >= 0).all(),
            "its moments are negative",
        )
    require(data["origin"] in get_args(Origin), "its counts are of no known origin")
    return Counts(
        schema, dict(zip(keys, tables, strict=True)), moments, data["origin"], _read_weighting(data, n_classes, arrays)
    )


def _write_weighting(weighting: Weighting | None, arrays: Arrays) -> dict[str, Any]:
    if weighting is None:
        return {}
    summary = weighting.summary
    if not weighting.are_frequencies:
        arrays.format = 2  # format 1 has no class weights
    figures = arrays.put(summary.figures)
    shape = summary.heaviest.shape[1]
    return {"weights": {"kind": weighting.kind, "whole": summary.whole, "heaviest": shape, "summary": figures}}


def _read_weighting(data: dict[str, Any], n_classes: int, arrays: Arrays) -> Weighting | None:
    if "weights" not in data:
        return None
    stored, size = data["weights"], n_classes + 1
    n_rows, total, squares, least, heaviest = arrays.get(
        stored["summary"], [*[(size,)] * 4, (size, stored["heaviest"])]
    )
    weighting = Weighting(stored["kind"], WeightSummary(n_rows, total, squares, least, heaviest, bool(stored["whole"])))
    require(stored["kind"] in WEIGHT_KINDS and (weighting.units > 0).all(), "its weights are malformed")
    return weighting


def write_sparse(counts: Counts, forest_schema: Schema, arrays: Arrays) -> dict[str, Any]:
    """A forest member's counts, and which of the forest's cuts it keeps in each column."""
    pairs = zip(forest_schema.columns, counts.schema.columns, strict=True)
    tables = counts._tables.values()
    return {
        "cuts": [np.searchsorted(fine.cuts, own.cuts).tolist() for fine, own in pairs],
        "tables": [[forest_schema._positions[name] for name in key] for key in counts._tables],
        "sizes": [len(table.cells) for table in tables],
        "cells": arrays.put((table.cells for table in tables), "<u4"),
        "weights": arrays.put(table.weights for table in tables),
    }


def read_sparse(data: dict[str, Any], forest_schema: Schema, arrays: Arrays) -> Counts:
    columns = []
    for fine, kept in zip(forest_schema.columns, data["cuts"], strict=True):
        valid = (
            fine.kind != "gaussian" and len(fine.cuts) < 254 and kept == sorted(set(kept) & set(range(len(fine.cuts))))
        )
        require(valid, f"a member's cuts of {fine.name!r} are malformed")
        columns.append(dataclasses.replace(fine, cuts=tuple(fine.cuts[i] for i in kept)) if fine.cuts else fine)
    schema = dataclasses.replace(forest_schema, columns=tuple(columns))
    keys, sizes = (
        [_read_key(positions, schema, gaussian=False) for positions in data["tables"]],
        [(size,) for size in data["sizes"]],
    )
    tables = {}
    for key, cells, weights in zip(
        keys, arrays.get(data["cells"], sizes, "<u4"), arrays.get(data["weights"], sizes), strict=True
    ):
        check_cells(schema, [key])
        in_order = len(cells) and (cells[1:] > cells[:-1]).all() and cells[-1] < table_cells(schema, key)
        require(in_order and (weights > 0).all(), "a sparse table is malformed")
        tables[key] = SparseTable((len(schema.classes), *padded_shape(schema, key)), cells, weights)
    require(() in tables, "a member's class counts are absent")
    return Counts(schema, tables)


def read_features(positions: list[int], schema: Schema) -> Key:
    require(all(type(i) is int and 0 <= i < len(schema.columns) for i in positions), "it names an absent feature")
    return tuple(schema.features[i] for i in positions)


def _read_key(positions: list[int], schema: Schema, *, gaussian: bool) -> Key:
    key = read_features(positions, schema)
    one_kind = all((schema[name].kind == "gaussian") == gaussian for name in key)
    require(one_kind and key == key_of(schema, set(key)), "a table's features are malformed")
    return key
