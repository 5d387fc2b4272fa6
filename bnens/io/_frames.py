"""Reading a frame that another program loaded from a file, as a fitted model would have read that file."""

from dataclasses import replace
from typing import Any

import pandas as pd
import pyarrow as pa

from bnens._core.data.schema import Schema
from bnens.io._columns.fitted import numeric_features, schema_plan, with_training_options
from bnens.io._columns.levels import AsLevels
from bnens.io._columns.plans import as_series
from bnens.io._columns.profile import Profile
from bnens.io._columns.rules import mask_missing
from bnens.io._notices import notify
from bnens.io._options import Options
from bnens.io._sources.source import TextsInMemory


def profile_frame(frame: pd.DataFrame, schema: Schema) -> Profile:
    """What one part of a table shows of how its numbers and dates are written. The parts' profiles add."""
    chunk = _frame_source(frame, schema).chunk
    profile = Profile.of(chunk, with_training_options(Options(), schema), chunk.text_names)
    return replace(profile, n_empty=0)  # the chunk has only some of the columns


def read_frame(frame: pd.DataFrame, schema: Schema, profile: Profile | None = None) -> pd.DataFrame:
    """The model's features, with text turned into its numbers, dates and levels.

    `profile` is that of the whole table. It may be None if no numeric feature is held as text.
    """
    options = with_training_options(Options(), schema)
    source = _frame_source(frame, schema)
    plan = schema_plan(source, profile or profile_frame(frame, schema), options, schema)
    notify(plan.notices)
    parsed = plan(source.chunk)
    given = _by_feature(frame, schema)
    columns = {}
    for feature in schema.columns:
        name = feature.name
        if feature.is_set_aside:
            continue
        if name in parsed:
            values: Any = parsed[name].array
        else:
            values = mask_missing(given[name].array, options.missing)
        if feature.kind == "categorical":
            values = AsLevels(feature.levels).match(values, name, options)
        columns[name] = as_series(values)
    return pd.DataFrame(columns, copy=False).set_axis(frame.index)


def may_hold_numbers_as_text(frame: pd.DataFrame, schema: Schema) -> bool:
    """Whether the dtypes leave room for text in a feature that is numbers or dates. The frame may be empty."""
    given = _by_feature(frame, schema)
    return any(given[name].dtype.kind in "OU" for name in numeric_features(schema))


def _frame_source(frame: pd.DataFrame, schema: Schema) -> TextsInMemory:
    """The numeric features that a frame holds as text."""
    numeric = numeric_features(schema)
    columns = {}
    for name, cells in _by_feature(frame, schema).items():
        if name in numeric and _is_text(cells):
            columns[name] = pa.array(cells.to_numpy(object), pa.string(), from_pandas=True).fill_null("")
    place = "the row with the index {}".format
    return TextsInMemory(
        "the frame", columns, len(frame), schema.spellings.decimal, lambda row: place(frame.index[row])
    )


def _by_feature(frame: pd.DataFrame, schema: Schema) -> dict[str, pd.Series]:
    columns = {str(label): cells for label, cells in frame.items()}
    return {column.name: columns[column.name] for column in schema.columns if not column.is_set_aside}


def _is_text(cells: pd.Series) -> bool:
    return pd.api.types.infer_dtype(cells, skipna=True) == "string"
