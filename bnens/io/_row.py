"""Reading some cells of one row from text, as a fitted model reads a file's."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from bnens._core.data.schema import Schema
from bnens.io._columns.fitted import numeric_features, schema_plan, with_training_options
from bnens.io._columns.profile import Profile
from bnens.io._notices import notify
from bnens.io._options import Options
from bnens.io._sources.source import Chunk, Source


def read_row(texts: Mapping[str, str], schema: Schema, given: Mapping[str, Any]) -> dict[str, Any]:
    """The numbers, dates and levels that the texts of some features, or of the class, stand for.

    The label of a state, such as a bin's interval, stays as it is. `given` holds keywords of `read_table`.
    """
    labels = {name: text for name, text in texts.items() if name != schema.target and text in schema[name].states}
    cells = {name: text for name, text in texts.items() if name not in labels}
    if not cells:
        return labels
    options = with_training_options(Options.of(given), schema)
    source = _RowSource(cells, schema)
    profile = Profile.of(source.chunk, options, numeric_features(schema))
    plan = schema_plan(source, replace(profile, n_empty=0), options, schema)  # the row has other cells too
    notify(plan.notices)
    row = plan(source.chunk)
    return {name: labels[name] if name in labels else row[name].iloc[0] for name in texts}


class _RowSource(Source):
    def __init__(self, texts: Mapping[str, str], schema: Schema) -> None:
        super().__init__(Path(), "the row")
        self.names = list(texts)
        self.text_positions = range(len(texts))
        if schema.spellings.decimal == ",":  # a comma as the delimiter would speak for points
            self.delimiter = ";"
        columns = {name: pa.array([text], pa.string()) for name, text in texts.items()}
        self.chunk = Chunk.of(self, columns, np.arange(1))

    def tables(self) -> Iterator[pa.Table]:
        yield pa.table(dict(self.chunk.columns))

    def locate(self, rows: Sequence[int]) -> list[str]:
        return ["the given values" for _ in rows]
