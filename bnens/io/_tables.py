"""The public ways to read a table."""

from collections.abc import Callable, Iterator
from typing import Any

import pandas as pd

from bnens._core.data.schema import Schema
from bnens.io._notices import notify
from bnens.io._reader import Reader, open_reader
from bnens.io._sources.paths import Paths
from bnens.io._sources.source import Chunk


def read_table(path: Paths, *, schema: Schema | None = None, **options: Any) -> pd.DataFrame:
    """Read delimited text, an Excel workbook, JSON Lines, ARFF or Parquet into one frame.

    What the reader assumes, it says in a `ReadingWarning`; what it cannot tell, it refuses with a `DataError`.

    Parameters
    ----------
    path : str, path or list of them
        A file, a folder, a glob, or "-" for standard input.
    schema : Schema, optional
        A fitted model's `schema_`. It then decides how its columns are read, the others stay as they are written,
        and no row is left out.
    categorical, numeric : list of str, optional
        Columns to read so, whatever they look like.
    missing : list, optional
        More spellings of a missing cell, such as -999. A model fitted on the frame remembers them.
    not_missing : list of str, optional
        Spellings that are real values, such as "NA".
    case : {"merge", "keep"}, optional
        Whether levels that differ only by case or spaces are one level.
    decimal : {".", ","}, optional
        The decimal mark.
    dates : {"day-first", "month-first"}, optional
        The order in a date like 01/02/2024.
    delimiter, encoding : str, optional
        Those of a text file.
    header : int or False, optional
        The line that holds the names, counting from 1, or False if there is none.
    sheet : str or int, optional
        The name of a workbook's sheet, or its number from 1.

    Returns
    -------
    pandas.DataFrame
        The rows of all the files, in order. An ARFF file's row weights are a first column, `row_weight`.

    Examples
    --------
    >>> from bnens.io import read_table
    >>> read_table("sample:iris").shape
    (150, 5)
    """
    with open_reader(path, options, schema) as reader:
        return reader.read_all(_plan(reader, schema))


def iter_table(path: Paths, *, schema: Schema | None = None, **options: Any) -> Iterator[pd.DataFrame]:
    """The rows of `read_table` as frames of bounded size, whose index runs on from one to the next.

    A first pass decides how each column is read, so every frame is read alike.

    Parameters
    ----------
    path, schema, **options
        As for `read_table`.

    Yields
    ------
    pandas.DataFrame
        The next rows.

    Examples
    --------
    >>> from bnens.io import iter_table
    >>> sum(len(frame) for frame in iter_table("sample:iris"))
    150
    """
    with open_reader(path, options, schema) as reader:
        start = 0
        for frame in map(_plan(reader, schema), reader.chunks()):
            if len(frame):
                yield frame.set_axis(range(start, start + len(frame)))
            start += len(frame)


def _plan(reader: Reader, schema: Schema | None) -> Callable[[Chunk], pd.DataFrame]:
    if schema is not None:
        return reader.schema_plan(schema)
    plan = reader.infer_plan(reader.drop_nameless())
    notices = list(plan.notices)
    if reader.weight is not None:
        notices.append(
            f"The rows of {reader.label} have weights, now in the column {reader.weight!r}. It is no feature: "
            f"take it out with weights = frame.pop({reader.weight!r}), and fit with sample_weight=weights."
        )
    notify(notices)
    return plan
