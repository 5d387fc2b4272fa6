"""The public ways to read a table."""

from collections.abc import Callable, Iterator
from typing import Any

import pandas as pd

from bnens._core.data.schema import Schema
from bnens.io._paths import Paths
from bnens.io._reader import Reader, notify, open_reader
from bnens.io._source import Chunk


def read_table(path: Paths, *, schema: Schema | None = None, **options: Any) -> pd.DataFrame:
    """Read delimited text, an Excel workbook, JSON Lines, ARFF or Parquet into one frame.

    What the reader assumes, it says in a `ReadingWarning`; what it cannot tell, it refuses with a `DataError`.
    Messages name an option as the command line does: `--not-missing` is the keyword `not_missing`.

    Parameters
    ----------
    path : a file, a folder, a glob, "-" for standard input, or a list of these
    schema : a fitted model's `schema_`. It then decides how its columns are read, the others stay as they are
        written, and no row is left out
    categorical, numeric : columns to read so, whatever they look like
    missing : more spellings of a missing cell, such as -999. A model fitted on the frame remembers them
    not_missing : spellings that are real values, such as "NA"
    case : "merge" or "keep", for levels that differ only by case or spaces
    decimal : "." or ","
    dates : "day-first" or "month-first"
    delimiter, encoding : of a text file
    header : the line that holds the names, counting from 1, or False if there is none
    sheet : the name of a workbook's sheet, or its number from 1
    """
    with open_reader(path, options, schema) as reader:
        return reader.whole(_plan(reader, schema))


def iter_table(path: Paths, *, schema: Schema | None = None, **options: Any) -> Iterator[pd.DataFrame]:
    """The rows of `read_table` as frames of bounded size, whose index runs on from one to the next.

    A first pass decides how each column is read, so every frame is read alike.
    """
    with open_reader(path, options, schema) as reader:
        start = 0
        for frame in map(_plan(reader, schema), reader.chunks()):
            if len(frame):
                yield frame.set_axis(range(start, start := start + len(frame)))


def _plan(reader: Reader, schema: Schema | None) -> Callable[[Chunk], pd.DataFrame]:
    if schema is not None:
        return reader.plans_for(schema)
    spare = reader.spare_columns()
    plan = reader.infer([name for name in reader.names if name not in spare])
    notify([*spare.values(), *plan.notices])
    if reader.weight is not None:
        notify(
            [
                f"The rows of {reader.label} have weights, now in the column {reader.weight!r}. It is no feature: "
                f"take it out with weights = frame.pop({reader.weight!r}), and fit with sample_weight=weights."
            ]
        )
    return plan
