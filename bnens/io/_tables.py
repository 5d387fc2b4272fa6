"""Choosing a file's reader, and giving its columns their types."""

from collections import Counter
from collections.abc import Collection
from pathlib import Path

import pandas as pd
import pyarrow as pa

from bnens._arguments import listing
from bnens._atomic import PathLike
from bnens._core.schema import Schema
from bnens.exceptions import DataError
from bnens.io._arff import read_arff
from bnens.io._cells import conform, infer
from bnens.io._delimited import read_delimited


def read_table(path: PathLike, *, categorical: Collection[str] = (), schema: Schema | None = None) -> pd.DataFrame:
    """Read a CSV, TSV, ARFF or Parquet file.

    Parameters
    ----------
    categorical : columns of a text file to keep as text, though they may look like numbers
    schema : a fitted model's `schema_`, which then decides how its columns are read
    """
    path = Path(path)
    if not path.is_file():
        raise DataError(f"There is no file {path}. Check the path.")
    suffix = path.suffix.lower()
    typed = suffix in (".arff", ".parquet", ".pq")
    frame = read_arff(path) if suffix == ".arff" else _read_parquet(path) if typed else read_delimited(path)
    if repeated := [name for name, count in Counter(frame.columns).items() if count > 1]:
        raise DataError(f"{path} has more than one column named {listing(repeated)}. Rename all but one.")
    if not len(frame):
        raise DataError(f"{path} has a header but no rows.")
    for name in frame.columns:
        if schema is not None and name in (*schema.features, schema.target):
            frame[name] = conform(frame[name], schema, from_text=not typed)
        elif not typed:
            frame[name] = infer(frame[name], as_text=name in categorical)
    return frame


def _read_parquet(path: Path) -> pd.DataFrame:
    try:
        return pd.read_parquet(path).rename(columns=str).reset_index(drop=True)
    except (pa.ArrowException, OSError) as error:
        raise DataError(f"{path} is not a Parquet file, or is damaged: {error}") from error
