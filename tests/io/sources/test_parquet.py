import json
import uuid
from datetime import date, datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import bnens
from bnens.exceptions import DataError
from bnens.io import read_table


def write_files(folder, *columns):
    for number, column in enumerate(columns):
        pq.write_table(pa.table({"x": column, "y": np.arange(len(column)) % 2}), folder / f"{number}.parquet")
    return folder


@pytest.mark.parametrize(
    ("first", "second", "values", "kind"),
    [
        ([Decimal("1.10"), Decimal("0.07")], [2.5], [1.1, 0.07, 2.5], "f"),
        ([Decimal("1.10")], [2], [1.1, 2], "f"),
        ([True], [2], [1, 2], "i"),
        ([date(9999, 12, 31)], [datetime(2020, 1, 1, 5)], [datetime(9999, 12, 31), datetime(2020, 1, 1, 5)], "M"),
        (pa.array(["a"]).dictionary_encode(), ["b"], ["a", "b"], "O"),
        ([np.nan], ["b"], ["b"], "O"),
        (pa.nulls(1), [1.5], [1.5], "f"),
    ],
)
def test_files_may_store_a_column_differently(first, second, values, kind, tmp_path):
    column = read_table(write_files(tmp_path, first, second))["x"]
    assert (column.dropna().tolist(), column.dtype.kind) == (values, kind)


def test_numbers_in_one_file_and_text_in_another_are_refused(tmp_path):
    with pytest.raises(DataError, match=r"double in .*0\.parquet, string in .*1\.parquet"):
        read_table(write_files(tmp_path, [1.5], ["2.5"]))


@pytest.mark.parametrize("ordered", [False, True])
def test_row_groups_may_have_different_dictionaries(ordered, tmp_path):
    groups = [[f"{letter}{i}" for i in range(100)] for letter in "abc"]
    tables = [pa.table({"x": pd.Categorical(words, ordered=ordered)}) for words in groups]
    with pq.ParquetWriter(tmp_path / "t.parquet", tables[0].schema) as writer:
        for table in tables:
            writer.write_table(table)
    assert read_table(tmp_path / "t.parquet")["x"].tolist() == [word for words in groups for word in words]


def test_int96_holds_distant_dates(tmp_path):
    times = [datetime(9999, 12, 2), datetime(2020, 1, 1)]
    table = pa.table({"x": times, "y": [0, 1]})
    pq.write_table(table, tmp_path / "t.parquet", use_deprecated_int96_timestamps=True, store_schema=False)
    frame = read_table(tmp_path / "t.parquet")
    assert frame["x"].tolist() == times
    assert bnens.NaiveBayesClassifier(numeric="gaussian").fit(frame[["x"]], frame["y"]).schema_["x"].is_date


@pytest.mark.parametrize("stored", ["uuid", "bytes", "decimal"])
def test_identifiers_of_any_type_are_dropped(stored, run):
    keys = [uuid.UUID(int=i * 7919**9).bytes for i in range(40)]
    if stored == "uuid" and not hasattr(pa, "uuid"):
        pytest.skip("this pyarrow has no UUID type")
    column = [Decimal(i) for i in range(40)] if stored == "decimal" else pa.array(keys, pa.binary(16))
    column = column.cast(pa.uuid()) if stored == "uuid" else column
    name = "customer_id" if stored == "decimal" else "customer"
    pq.write_table(pa.table({name: column, "a": ["u", "v"] * 20, "y": [0, 1] * 20}), "t.parquet")
    result = json.loads(run("fit", "t.parquet", "--model", "nb", "-o", "m", "--json").out)
    assert result["dropped"] == {name: "an identifier"}


@pytest.mark.usefixtures("small_chunks")
def test_decimals_beside_doubles_are_numbers_when_streamed_and_at_prediction(tmp_path):
    numbers = np.arange(1000) % 2 + np.arange(1000) % 59 / 100
    folder = write_files(tmp_path, [Decimal(f"{number:.2f}") for number in numbers], numbers)
    model = bnens.scale.fit_files(bnens.from_card("nb"), folder, target="y")
    frame = read_table(folder, schema=model.schema_)
    assert (model.schema_["x"].kind, model.score(frame, frame["y"])) == ("binned", 1)
