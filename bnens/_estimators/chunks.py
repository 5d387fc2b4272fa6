"""Noticing that the chunks of `partial_fit` are in an order, so that the first one's cuts and levels do not do."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bnens._basics.arguments import listing
from bnens._core.data.columns import Column, as_numbers, encode_discrete
from bnens._core.data.learning import SchemaOptions
from bnens._core.data.sampling import uniform_sample
from bnens._core.data.schema import Schema, align_to
from bnens._core.data.targets import LabeledTable
from bnens.exceptions import DataError

# Rows are judged once there are this many, and at most so many of a chunk are looked at.
_FEWEST_ROWS, _MOST_ROWS = 20, 1000
# A column of more levels than this may well have a long tail of new ones.
_FEW_LEVELS = 50


@dataclass(frozen=True)
class Strays:
    """Of `n_rows` later rows, how many lie outside what the schema was learned from: in each column, then in class."""

    n_rows: int
    counts: np.ndarray


def check_chunk(
    schema: Schema, options: SchemaOptions, class_counts: np.ndarray, labeled: LabeledTable, earlier: Strays | None
) -> Strays | None:
    """Refuse if most rows are strays. The result is for the next call, while the rows are too few to judge."""
    labeled = labeled.take(np.arange(len(labeled.labels))[uniform_sample(len(labeled.labels), _MOST_ROWS, seed=0)])
    table = align_to(schema, labeled.table)
    rules = options.number_rules(schema.features, schema.naming)
    given = {name for name, rule in rules.items() if rule.strategy == "given"} | {own.name for own in options.given}
    pairs = zip(schema.columns, table.columns, strict=True)
    in_columns = [0 if column.name in given else _count_strays(column, values) for column, values in pairs]
    # Cuts that the labels chose do not part a class that was not there.
    are_cut_by_class = bool(options.cuts_by_labels(schema.columns, schema.naming))
    counts = np.array([*in_columns, (class_counts[labeled.labels] == 0).sum() if are_cut_by_class else 0])
    strays = Strays(table.n_rows, counts)
    if earlier is not None:
        strays = Strays(earlier.n_rows + strays.n_rows, earlier.counts + counts)
    if strays.n_rows < _FEWEST_ROWS:
        return strays
    variables = zip((*schema.features, schema.target), strays.counts, strict=True)
    if names := [name for name, count in variables if 2 * count > strays.n_rows]:
        raise DataError(
            f"Most of these rows have values of {listing(names)} unlike any in the rows that gave the model its cuts "
            "and levels, as when chunks are sorted. Start again with schema=Schema.learn(X, y) of rows from the whole "
            "table, or give the cuts in `numeric`, or shuffle the rows. To go on as it is, give schema=model.schema_."
        )
    return None


def _count_strays(column: Column, values: Any) -> int:
    if column.span is not None:
        numbers = as_numbers(column.name, values[:])
        return int(((numbers < column.span[0]) | (numbers > column.span[1])).sum())
    if column.kind != "categorical" or len(column.levels) > _FEW_LEVELS:
        return 0
    codes = np.empty(len(values), dtype=np.int64)
    encode_discrete(column, values[:], codes)
    return int((column.is_unobserved(codes) & ~np.asarray(pd.isna(values[:]))).sum())
