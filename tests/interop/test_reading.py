import json

import numpy as np
import pandas as pd
import pyagrum
import pytest

import bnens
from bnens import interop
from bnens.exceptions import ModelFileError
from tests.helpers import discrete_table, mixed_table

BIF = """network small {
}
variable y {
  type discrete [ 2 ] { sick, fine };
}
variable a {
  type discrete [ 2 ] { 1, 0 };
}
probability ( y ) {
  table 0.25, 0.75;
}
probability ( a | y ) {
  (fine) 0.1, 0.9;
  (sick) 0.6, 0.4;
}
"""


@pytest.mark.parametrize("missing", ["marginalize", "category"])
@pytest.mark.parametrize("suffix", [".bif", ".xml"])
def test_our_exports_read_raw_rows(suffix, missing, tmp_path):
    X, y = mixed_table(0)
    random = np.random.default_rng(0)
    dates = pd.Timestamp("2020-01-01") + pd.to_timedelta(X["n0"] * 40, unit="D")
    X = X.assign(constant="never", noise=random.normal(size=len(X)), n1=X["n1"] + 1e5, **{"é <when>": dates})
    model = bnens.TANClassifier(missing=missing).fit(X, y.rename("größe"))
    interop.export(model, tmp_path / f"model{suffix}")
    again = interop.read(tmp_path / f"model{suffix}", "größe")
    assert again.schema_ == model.schema_
    np.testing.assert_allclose(again.predict_proba(X), model.predict_proba(X), rtol=0, atol=1e-12)


@pytest.mark.parametrize("suffix", [".bif", ".bifxml"])
def test_pyagrums_files_open(suffix, tmp_path):
    pyagrum.initRandom(1)
    network = pyagrum.fastBN("y{no|yes}->a[3]->b{p|q|r|s}<-y;c{u|v}->b")
    pyagrum.saveBN(network, str(tmp_path / f"model{suffix}"))
    rows = [{"a": 2, "b": "q", "c": "v"}, {"a": 0, "b": "s", "c": "u"}, {"b": "p"}]
    expected = [pyagrum.getPosterior(network, target="y", evs=row).tolist() for row in rows]
    found = interop.read(tmp_path / f"model{suffix}", "y").predict_proba(pd.DataFrame(rows))
    np.testing.assert_allclose(found, expected, atol=1e-5)


@pytest.mark.parametrize("format", ["bif", "xmlbif"])
def test_pgmpys_files_open(format, tmp_path):
    X, y = discrete_table(0)
    model = bnens.KDBClassifier().fit(X, y)
    interop.to_pgmpy(model).save(str(tmp_path / f"model.{format}"), filetype=format)
    found = interop.read(tmp_path / f"model.{format}", "label").predict_proba(X)
    np.testing.assert_allclose(found, model.predict_proba(X), atol=1e-9)


@pytest.mark.parametrize(
    "content",
    [BIF.encode(), BIF.replace("\n", " \r\n").strip().encode("utf-16"), BIF.replace("\n ", "").encode("utf-8-sig")],
    ids=["plain", "windows", "packed"],
)
def test_a_typed_file_opens(content, tmp_path):
    (tmp_path / "small.bif").write_bytes(content)
    found = interop.read(tmp_path / "small.bif", "y").predict_proba(pd.DataFrame({"a": [1]}))
    np.testing.assert_allclose(found, [[1 / 3, 2 / 3]])


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("empty.bif", ""),
        ("cut.bif", BIF[:-20]),
        ("row.bif", BIF.replace("  (fine) 0.1, 0.9;\n", "")),
        ("state.bif", BIF.replace("(fine)", "(well)")),
        ("twice.bif", BIF + BIF[BIF.index("probability ( a") :]),
        ("other.xml", "<html></html>"),
        ("bif.xml", BIF),
        ("small.net", BIF),
    ],
)
def test_a_bad_file_is_refused(name, text, tmp_path):
    (tmp_path / name).write_text(text)
    with pytest.raises(ModelFileError, match=name):
        interop.read(tmp_path / name, "y")


def test_another_networks_names_are_refused(tmp_path):
    interop.export(bnens.TANClassifier().fit(*discrete_table(0)), tmp_path / "model.bif")
    (tmp_path / "model.bif").write_text(BIF)
    with pytest.raises(ModelFileError, match="does not hold the names"):
        interop.read(tmp_path / "model.bif", "y")


def test_the_command_line_takes_a_network(run, tmp_path):
    (tmp_path / "small.bif").write_text(BIF)
    (tmp_path / "rows.csv").write_text("a\n1\n0\n")
    assert "--target" in run("inspect", "small.bif", status=2).err
    assert json.loads(run("inspect", "small.bif", "--target", "y", "--json").out)["classes"] == ["fine", "sick"]
    run("predict", "small.bif", "rows.csv", "--target", "y", "-o", "out.csv")
    assert pd.read_csv(tmp_path / "out.csv").iloc[:, 0].tolist() == ["sick", "fine"]


def test_sql_is_no_network_format(tmp_path):
    (tmp_path / "score.sql").write_text("SELECT 1")
    with pytest.raises(ModelFileError, match=r"names no network format\. Use \.xml, \.xmlbif, \.bifxml, \.bif\."):
        bnens.interop.read(tmp_path / "score.sql", target="class")
