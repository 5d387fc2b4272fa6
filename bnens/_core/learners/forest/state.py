"""A forest member's cuts and sparse counts, to and from a saved model."""

from dataclasses import replace
from typing import cast

import numpy as np

from bnens._core.counts.counting import check_cells
from bnens._core.counts.counts import Counts, stored_tables
from bnens._core.counts.layout import padded_shape, table_cells
from bnens._core.counts.sparse import SparseTable
from bnens._core.data.cells import with_cuts
from bnens._core.data.columns import Column
from bnens._core.data.schema import Schema
from bnens._core.nodes.state import ArrayStore, State, read_key, require, write_features


def write_sparse_counts(counts: Counts, forest_schema: Schema, arrays: ArrayStore) -> State:
    """The member's cuts are stored as positions among the forest's."""
    pairs = zip(forest_schema.columns, counts.schema.columns, strict=True)
    tables = [cast(SparseTable, table) for table in stored_tables(counts).values()]
    return {
        "cuts": [np.searchsorted(fine.cuts, own.cuts).tolist() for fine, own in pairs],
        "tables": [write_features(key, forest_schema) for key in stored_tables(counts)],
        "sizes": [len(table.cells) for table in tables],
        "cells": arrays.put((table.cells for table in tables), "<u4"),
        "weights": arrays.put(table.weights for table in tables),
    }


def read_sparse_counts(state: State, forest_schema: Schema, arrays: ArrayStore) -> Counts:
    columns = [_coarse_column(fine, kept) for fine, kept in zip(forest_schema.columns, state["cuts"], strict=True)]
    schema = replace(forest_schema, columns=tuple(columns))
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


def _coarse_column(fine: Column, kept: list[int]) -> Column:
    are_positions = kept == sorted(set(kept) & set(range(len(fine.cuts))))
    require(fine.is_discrete and are_positions, f"a member's cuts of {fine.name!r} are malformed")
    return with_cuts(fine, kept)
