"""The ways to read a table: from files, and, as a fitted model would read a file, from a frame or one row of text.

A frame that another program loaded may still hold "1,234" or "2024-01-31" as text, and so does a row that is typed at
the command line. Each becomes a source in memory, and goes through the same rules as a file.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from bnens._core.data.schema import Schema, input_schema
from bnens._core.data.table import declare
from bnens.io._columns.plans import as_series, numeric_features, schema_plan, with_training_options
from bnens.io._columns.profile import Profile
from bnens.io._columns.rules import AsLevels, mask_missing
from bnens.io._options import Options, notify
from bnens.io._reader import Reader, open_reader
from bnens.io._sources.paths import Paths
from bnens.io._sources.source import Chunk, Source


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
        - `text` (list of str): columns of free text, beside those that the reader recognizes. They stay as written.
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
    """What turns each chunk into a frame: the model's rules if there is a schema, and else inferred ones."""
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
    return lambda chunk: declare(plan(chunk), reader.options.declared, plan.texts)


def profile_frame(frame: pd.DataFrame, schema: Schema) -> Profile:
    """What one part of a table shows of how its numbers and dates are written. The parts' profiles add."""
    chunk = _frame_source(frame, input_schema(schema)).chunk
    profile = Profile.of(chunk, with_training_options(Options(), schema), chunk.text_names)
    return replace(profile, n_empty=0)  # the chunk has only some of the columns


def read_frame(frame: pd.DataFrame, schema: Schema, profile: Profile | None = None) -> pd.DataFrame:
    """The model's features, with text turned into its numbers, dates and levels.

    `profile` is that of the whole table. It may be None if no numeric feature is held as text.
    """
    options, schema = with_training_options(Options(), schema), input_schema(schema)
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
    schema = input_schema(schema)
    given = _by_feature(frame, schema)
    return any(given[name].dtype.kind in "OU" for name in numeric_features(schema))


def _frame_source(frame: pd.DataFrame, schema: Schema) -> "_TextsInMemory":
    """The numeric features that a frame holds as text."""
    numeric = numeric_features(schema)
    columns = {
        name: pa.array(cells.to_numpy(object), pa.string(), from_pandas=True).fill_null("")
        for name, cells in _by_feature(frame, schema).items()
        if name in numeric and pd.api.types.infer_dtype(cells, skipna=True) == "string"
    }
    return _TextsInMemory(
        "the frame", columns, len(frame), schema, lambda row: f"the row with the index {frame.index[row]}"
    )


def _by_feature(frame: pd.DataFrame, schema: Schema) -> dict[str, pd.Series]:
    columns = {str(label): cells for label, cells in frame.items()}
    return {column.name: columns[column.name] for column in schema.columns if not column.is_set_aside}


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
    source = _TextsInMemory("the row", columns, 1, schema, lambda _: "the given values")
    profile = Profile.of(source.chunk, options, numeric_features(schema))
    plan = schema_plan(source, replace(profile, n_empty=0), options, schema)  # the row has other cells too
    notify(plan.notices)
    row = plan(source.chunk)
    return {name: labels[name] if name in labels else row[name].iloc[0] for name in texts}


class _TextsInMemory(Source):
    """Columns of text that come from no file. `chunk` has all their rows, and `place` says where one is."""

    def __init__(
        self, label: str, columns: Mapping[str, pa.Array], n_rows: int, schema: Schema, place: Callable[[int], str]
    ) -> None:
        super().__init__(Path(), label)
        self.names = list(columns)
        self.text_positions = range(len(columns))
        # There is no delimiter, but it hints at the decimal mark: a comma would speak for points.
        self.delimiter = ";" if schema.spellings.decimal == "," else ","
        self.chunk = Chunk.of(self, columns, np.arange(n_rows))
        self._place = place

    def tables(self) -> Iterator[pa.Table]:
        yield pa.table({name: self.chunk.column(name) for name in self.names})

    def locate(self, rows: Sequence[int]) -> list[str]:
        return [self._place(row) for row in rows]
