"""Delimited text as a frame of strings."""

import csv
from pathlib import Path

import pandas as pd
import pyarrow as pa
from pyarrow import csv as arrow_csv

from bnens.exceptions import DataError


def read_delimited(path: Path) -> pd.DataFrame:
    try:
        with path.open(encoding="utf-8-sig", newline="") as text:
            header = next((line for line in text if line.strip()), None)
        if header is None:
            raise DataError(f"{path} is empty.")
        delimiter = max(",\t;|", key=lambda mark: len(next(csv.reader([header], delimiter=mark))))
        parse = arrow_csv.ParseOptions(delimiter=delimiter, newlines_in_values=True)
        names = arrow_csv.open_csv(path, parse_options=parse).schema.names
        convert = arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()))
        table = arrow_csv.read_csv(path, parse_options=parse, convert_options=convert)
    except (pa.ArrowInvalid, UnicodeDecodeError, csv.Error) as error:
        raise DataError(f"{path} cannot be read as delimited text in UTF-8: {error}") from error
    return table.rename_columns([name.strip() for name in names]).to_pandas()
