"""Reading some cells of one row from text, as a fitted model reads a file's."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import pyarrow as pa

from bnens._core.data.schema import Schema
from bnens.io._columns.fitted import numeric_features, schema_plan, with_training_options
from bnens.io._columns.profile import Profile
from bnens.io._notices import notify
from bnens.io._options import Options
from bnens.io._sources.source import TextsInMemory


def read_row(texts: Mapping[str, str], schema: Schema, given: Mapping[str, Any]) -> dict[str, Any]:
    """The numbers, dates and levels that the texts of some features, or of the class, stand for.

    The label of a state, such as a bin's interval, stays as it is. `given` holds keywords of `read_table`.
    """
    labels = {name: text for name, text in texts.items() if name != schema.target and text in schema[name].states}
    cells = {name: text for name, text in texts.items() if name not in labels}
    if not cells:
        return labels
    options = with_training_options(Options.of(given), schema)
    columns = {name: pa.array([text], pa.string()) for name, text in cells.items()}
    source = TextsInMemory("the row", columns, 1, schema.spellings.decimal, lambda _: "the given values")
    profile = Profile.of(source.chunk, options, numeric_features(schema))
    plan = schema_plan(source, replace(profile, n_empty=0), options, schema)  # the row has other cells too
    notify(plan.notices)
    row = plan(source.chunk)
    return {name: labels[name] if name in labels else row[name].iloc[0] for name in texts}
