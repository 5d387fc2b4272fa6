"""Schemas and counts, to and from a manifest. Reading checks every size and index that a kernel will trust."""

import dataclasses
import math
from typing import Any, get_args

import numpy as np

from bnens._basics.labels import Label
from bnens._basics.spellings import Spellings
from bnens._core.counts.counting import check_cells
from bnens._core.counts.counts import (
    Counts,
    context_shape,
    split_kinds,
    stored_moments,
    stored_tables,
    weighting_of,
    with_weighting,
)
from bnens._core.counts.layout import padded_shape
from bnens._core.counts.moments import Moments
from bnens._core.data.columns import Column
from bnens._core.data.schema import Schema
from bnens._core.data.table import Naming
from bnens._core.data.targets import check_classes
from bnens._core.data.weights import WEIGHT_KINDS, Weighting, WeightSummary
from bnens._core.nodes.state import read_key, require, write_features
from bnens._storage.archive import Arrays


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
    require(spellings.are_known(), "its spellings are not known")
    return Schema(columns, classes, data["target"], data["naming"], spellings)


def read_column(data: dict[str, Any]) -> Column:
    cuts = tuple(map(float, data["cuts"]))
    flags = bool(data["missing_level"]), bool(data["is_date"])
    span = None
    if data.get("span") is not None:  # the first release did not write it
        least, greatest = map(float, data["span"])
        require(-np.inf < least <= greatest < np.inf, f"the span of its column {data['name']!r} is malformed")
        span = least, greatest
    later = bool(data.get("is_whole")), tuple(map(float, data.get("values", ())))
    marks = (bool(data.get(mark)) for mark in ("is_ordered", "is_set_aside", "is_weak", "is_nominal"))
    column = Column(data["name"], data["kind"], _labels(data["levels"]), cuts, *flags, span, *later, *marks)
    require(column.is_consistent(), f"its column {column.name!r} is malformed")
    return column


def _labels(labels: list[Label]) -> tuple[Label, ...]:
    valid = isinstance(labels, list) and all(isinstance(label, str | int | float) for label in labels)
    require(valid and len(set(labels)) == len(labels), "its labels are malformed")
    return tuple(labels)


def write_counts(counts: Counts, arrays: Arrays) -> dict[str, Any]:
    tables, moments = stored_tables(counts), stored_moments(counts)
    return {
        "tables": [write_features(key, counts.schema) for key in tables],
        "cells": arrays.put(map(np.asarray, tables.values())),
        "gaussians": [write_features(key, counts.schema) for key in moments],
        "moments": arrays.put(array for part in moments.values() for array in (part.weight, part.mean, part.scatter)),
        **_write_weighting(weighting_of(counts), arrays),
    }


def read_counts(data: dict[str, Any], schema: Schema, arrays: Arrays) -> Counts:
    n_classes = len(schema.classes)
    keys = [read_key(positions, schema) for positions in data["tables"]]
    check_cells(schema, keys)
    tables = arrays.get(data["cells"], [(n_classes, *padded_shape(schema, key)) for key in keys])
    require(tables and all((table >= 0).all() for table in tables), "its counts are absent or negative")
    gaussians = [read_key(positions, schema, of_moments=True) for positions in data["gaussians"]]
    check_cells(schema, [split_kinds(schema, key)[0] for key in gaussians])
    shapes: list[tuple[int, ...]] = []
    for key in gaussians:
        n_contexts, size = math.prod(context_shape(schema, key)), len(split_kinds(schema, key)[1])
        shapes += [(n_contexts,), (n_contexts, size), (n_contexts, size, size)]
    parts = arrays.get(data["moments"], shapes)
    moments = {key: Moments(*parts[3 * i : 3 * i + 3]) for i, key in enumerate(gaussians)}
    for part in moments.values():
        require(
            (part.weight >= 0).all() and (part.scatter.diagonal(axis1=1, axis2=2) >= 0).all(),
            "its moments are negative",
        )
    counts = Counts(schema, dict(zip(keys, tables, strict=True)), moments)
    return with_weighting(counts, _read_weighting(data, n_classes, arrays))


def _write_weighting(weighting: Weighting | None, arrays: Arrays) -> dict[str, Any]:
    if weighting is None:
        return {}
    summary = weighting.summary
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
