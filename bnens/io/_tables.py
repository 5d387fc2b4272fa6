"""The public ways to read a table."""

from collections.abc import Callable, Iterator
from typing import Any

import pandas as pd

from bnens._core.data.schema import Schema
from bnens._core.data.table import declare
from bnens.io._notices import notify
from bnens.io._reader import Reader, open_reader
from bnens.io._sources.paths import Paths
from bnens.io._sources.source import Chunk


def read_table(path: Paths, *, schema: Schema | None = None, **options: Any) -> pd.DataFrame:
    r"""Read delimited text, a workbook, JSON, ARFF, Parquet or Feather into one frame.

    The reader finds the delimiter, the header, the missing cells and each column's type, as the command line does.

    Parameters
    ----------
    path : str, Path or list of them
        A file, a folder, a glob, "-" for standard input, or a sample of `bnens.datasets` such as "sample:iris".
    schema : Schema, default=None
        A fitted model's ``schema_``. It then decides how its columns are read, the others stay as they are written,
        and no row is left out but a closing row of totals.
    **options : dict
        What the reader cannot tell from the file, or tells wrongly:

        - `categorical`, `numeric` (list of str): columns to read so, whatever they look like, even identifiers.
        - `missing` (list): more spellings of a missing cell, such as -999. A model fitted on the frame remembers them.
        - `not_missing` (list of str): spellings that are real values, such as "NA".
        - `case` ("merge" or "keep"): whether levels that differ only by case or spaces are one level.
        - `decimal` ("." or ","): the decimal mark.
        - `dates` ("day-first" or "month-first"): the order in a date like 01/02/2024.
        - `delimiter`, `encoding` (str): those of a text file.
        - `header` (int or False): the line that holds the names, counting from 1, or False if there is none.
        - `sheet` (str or int): the name of a workbook's sheet, or its number from 1.

    Returns
    -------
    DataFrame
        The rows of all the files, in order. An ARFF file's row weights are a first column, `row_weight`.

    Raises
    ------
    DataError
        If the reader cannot tell how to read something. The message names the option that settles it.

    Warns
    -----
    ReadingWarning
        For what the reader assumed.

    See Also
    --------
    iter_table : Read the rows a part at a time.

    Examples
    --------
    >>> from pathlib import Path
    >>> from bnens.io import read_table
    >>> _ = Path("shops.csv").write_text("zip;sales\n01234;1.250,50\n98765;-999\n")
    >>> read_table("shops.csv", missing=[-999], decimal=",", categorical=["zip"]).to_dict("list")
    {'zip': ['01234', '98765'], 'sales': [1250.5, nan]}
    """
    with open_reader(path, options, schema) as reader:
        return reader.read_all(_plan(reader, schema))


def iter_table(path: Paths, *, schema: Schema | None = None, **options: Any) -> Iterator[pd.DataFrame]:
    """Read the rows of `read_table` as frames of bounded size, for files that are larger than memory.

    A first pass decides how each column is read, so every frame is read alike.

    Parameters
    ----------
    path : str, Path or list of them
        A file, a folder or a glob, as for `read_table`.
    schema : Schema, default=None
        A fitted model's ``schema_``, to read its columns as it was trained on them. Give it to predict.
    **options : dict
        Those of `read_table`, such as `missing` or `delimiter`.

    Yields
    ------
    DataFrame
        The next rows. The index runs on from one frame to the next.

    Examples
    --------
    >>> import bnens
    >>> bnens.datasets.load_sample("iris").to_csv("iris.csv", index=False)
    >>> model = bnens.scale.fit_files(bnens.TANClassifier(), "iris.csv", target="class")
    >>> for frame in bnens.io.iter_table("iris.csv", schema=model.schema_):
    ...     print(len(frame), model.predict(frame)[0])
    150 setosa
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
    return lambda chunk: declare(plan(chunk), reader.options.declared)
