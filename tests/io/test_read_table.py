import pandas as pd
import pytest

from bnens import NaiveBayesClassifier, Schema
from bnens.exceptions import DataError
from bnens.io import read_table
from bnens.io._tables import read_frame
from tests.helpers import mixed_table, shared


def write(tmp_path, text, name="table.csv"):
    (tmp_path / name).write_text(text, encoding="utf-8")
    return tmp_path / name


def cells(column):
    return [None if pd.isna(cell) else cell for cell in column.tolist()]


@pytest.mark.parametrize("name", ["t.csv", "t.tsv", "t.parquet"])
def test_formats(name, tmp_path):
    X, _ = mixed_table(0)
    if name.endswith("parquet"):
        X.to_parquet(tmp_path / name)
    else:
        X.to_csv(tmp_path / name, index=False, sep="\t" if name.endswith("tsv") else ",")
    read = read_table(tmp_path / name)
    assert {name: cells(read[name]) for name in read} == {name: cells(X[name]) for name in X}


def test_real_levels_and_codes_survive(tmp_path):
    frame = read_table(write(tmp_path, "country,zip,size\nNA,01234,NA\nFR,98765,2\n?,,3\n"))
    assert [cells(frame[name]) for name in frame] == [["NA", "FR", None], ["01234", "98765", None], [None, 2, 3]]


def test_the_schema_decides_at_prediction(tmp_path):
    X = pd.DataFrame({"code": ["1", "x"], "grade": [1, 2], "flag": [True, False]})
    schema = Schema.learn(X, [0, 1], categorical_features="all")
    frame = read_table(write(tmp_path, "flag,grade,code\nTRUE,2.0,1\n"), schema=schema)
    assert schema.encode(frame).codes.ravel().tolist() == [0, 1, 1]


@pytest.mark.parametrize(
    ("text", "message"),
    [("", "empty"), ("a,b\n", "no rows"), ("a,b\n1,2\n1,2,3\n", "1,2,3")],
)
def test_bad_text(text, message, tmp_path):
    with pytest.raises(DataError, match=message):
        read_table(write(tmp_path, text))


def test_every_public_file_loads():
    shapes = {path.stem: read_table(path).shape for path in shared("data").iterdir() if path.suffix != ".md"}
    assert (shapes["magic"], shapes["soybean"], shapes["splice"]) == ((19020, 11), (683, 36), (3190, 62))


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_an_identifier_is_set_aside_unless_declared_and_is_then_not_needed(tmp_path):
    path = write(tmp_path, "email,x,y\n" + "".join(f"p{i}@example.org,{'uv'[i % 2]},{i % 2}\n" for i in range(60)))
    for categorical, n_levels in (("email", 60), (None, 0)):
        X = read_table(path, categorical=categorical)
        model = NaiveBayesClassifier().fit(X.drop(columns="y"), X["y"])
        assert len(model.schema_["email"].levels) == n_levels
    new = read_table(write(tmp_path, "x\nv\nu\n", "new.csv"), schema=model.schema_)
    assert model.predict(new).tolist() == [1, 0]
    assert model.predict(read_frame(new, model.schema_)).tolist() == [1, 0]
