import datetime
import decimal
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from bnens.cli import _writing
from bnens.cli._writing import write_rows
from bnens.exceptions import ReadingWarning
from bnens.io import read_table

pytestmark = pytest.mark.usefixtures("small_chunks")
KEYS = ["+44 20 7946", "=A1", "007", "1.50", " a,b ", "-5"]


@pytest.fixture
def model(run):
    pd.DataFrame({"x": ["u", "v"] * 300, "y": ["a", "b"] * 300}).to_csv("train.csv", index=False)
    run("fit", "train.csv", "--model", "nb", "-o", "m")
    return "m"


@pytest.mark.parametrize(
    ("cells", "fields"),
    [
        ([0.1, np.nan, 1 / 3], ["0.1", "", "0.3333333333333333"]),
        (pd.Series([None, 2**60 + 1], dtype=object), ["", "1152921504606846977"]),
        ([2**70], ["1180591620717411303424"]),
        ([True, None, False], ["True", "", "False"]),
        (pd.Categorical(["é", None]), ["é", ""]),
        (["a,b", 'say "x"'], ['"a,b"', '"say ""x"""']),
        ([None], [""]),
        (pd.to_datetime(["2024-01-31", None]), ["2024-01-31", ""]),
        (pd.to_datetime(["2024-01-31 01:30"], utc=True), ["2024-01-31 01:30:00+00:00"]),
        ([1, "a", datetime.date(2024, 1, 31), decimal.Decimal("1.50"), None], ["1", "a", "2024-01-31", "1.50", ""]),
    ],
)
def test_how_cells_are_spelled_in_csv(cells, fields, capsys):
    write_rows([pd.DataFrame({"c": cells, "n": 1})], None, as_json=False)
    assert capsys.readouterr().out == "c,n\n" + "".join(f"{field},1\n" for field in fields)


@pytest.mark.parametrize("dtype", [None, object, "category"])
def test_no_text_becomes_a_formula(dtype, tmp_path):
    cells = pd.Series(["=1,2", "@x", "+a", "-1.5", "+", "\tx", "\rx", "a=b"], dtype=dtype)
    with pytest.warns(ReadingWarning, match="apostrophe"):
        write_rows([pd.DataFrame({"=a": cells})], str(tmp_path / "t.csv"), as_json=False)
    written = pd.read_csv(tmp_path / "t.csv", dtype=str).to_dict("list")
    assert written == {"'=a": ["'=1,2", "'@x", "'+a", "-1.5", "+", "'\tx", "'\rx", "a=b"]}


@pytest.mark.parametrize("name", ["t.csv", "t.csv.gz", "t.csv.zst", "t.csv.zip", "t.json", "t.parquet"])
def test_many_blocks_make_one_table(name, tmp_path, monkeypatch):
    monkeypatch.setattr(_writing, "_BLOCK_CELLS", 8)
    frame = pd.DataFrame({"n": range(10), "word": ["a"] * 9 + ["b,\nc"]})
    write_rows([frame[:6], frame[6:]], str(tmp_path / name), as_json=name == "t.json")
    assert read_table(tmp_path / name).to_dict("list") == frame.to_dict("list")


def test_json_keeps_every_digit(capsys):
    numbers = [0.1 + 0.2, 1 - 2**-53, 5e-324, 1.2345678901234567e-15, 1e300]
    frame = pd.DataFrame({"p": [*numbers, float("inf"), float("nan")], "key": 2**63 - 1, "word": 'é"\x1b'})
    write_rows([frame], None, as_json=True)
    expected = [{"p": p, "key": 2**63 - 1, "word": 'é"\x1b'} for p in [*numbers, None, None]]
    assert json.loads(capsys.readouterr().out) == expected


@pytest.mark.parametrize("ranking", [[], ["--rank", "--positive", "a"]])
def test_parquet_and_json_keep_keys_exactly_and_csv_says_that_it_does_not(ranking, model, run):
    pd.DataFrame({"key": KEYS * 100, "x": "u"}).to_csv("new.csv", index=False)
    command = ["predict", model, "new.csv", "--keep", "key", *ranking]
    assert "apostrophe" not in run(*command, "-o", "out.parquet").err
    assert pd.read_parquet("out.parquet")["key"].tolist() == KEYS * 100
    assert [row["key"] for row in json.loads(run(*command, "--json").out)] == KEYS * 100
    captured = run(*command)
    assert "'+44 20 7946" in captured.out
    assert captured.err.count("apostrophe before the text in 'key'") == 1


@pytest.mark.parametrize("ranking", [[], ["--rank", "--positive", "a"]])
@pytest.mark.parametrize("key", [2**60 + 1, b"\xff\0", decimal.Decimal("1.50"), datetime.date(2024, 1, 31), [1, 2]])
def test_a_stored_key_keeps_its_type(key, ranking, model, run):
    keys = pa.chunked_array([[None] * 300 + [key] * 300])
    pq.write_table(pa.table({"key": keys, "x": ["u"] * 600}), "new.parquet")
    command = ["predict", model, "new.parquet", "--keep", "key", *ranking]
    run(*command, "-o", "out.parquet")
    assert pq.read_table("out.parquet")["key"].equals(keys)
    assert str(key) in run(*command).out.splitlines()[-1]


def test_keys_of_two_types_are_refused_for_parquet(model, run):
    pd.DataFrame({"key": [7], "x": "u"}).to_parquet("a.parquet")
    Path("b.csv").write_text("key,x\n007,u\n")
    error = run("predict", model, "a.parquet", "b.csv", "--keep", "key", "-o", "out.parquet", status=2).err
    assert "needs one type" in error
    assert not Path("out.parquet").exists()


def test_simulated_rows_can_be_parquet(model, run):
    run("simulate", model, "-n", 5, "-o", "out.parquet")
    assert pd.read_parquet("out.parquet").shape == (5, 2)
    assert "named as Parquet" in run("simulate", model, "-n", 5, "-o", "out.parquet", "--json", status=2).err
