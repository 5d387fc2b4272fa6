import gzip
import json
from importlib.resources import files

import numpy as np
import pandas as pd
import pyagrum
import pytest

import bnens
from bnens import interop
from bnens.exceptions import ModelFileError
from bnens.interop._import import read_pgmpy
from tests.helpers import discrete_table, mixed_table, shared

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
# The same network in the other formats.
NET = """% Data = (1 2)
net { node_size = (80 40); }
node y { label = "100% {sure}"; states = ("sick" "fine"); }
discrete node a
{
  states = ("" "");
  subtype = number;
  state_values = (1 0);
}
potential (y) { data = ( 0.25 0.75 ); }
potential (a | y)
{
  data = (( 0.6 0.4 )  % y=sick, 1 of 2
          ( 0.1 0.9 )); % y=fine
  experience = (5 5);
}
"""
XMLBIF = """<BIF xmlns="urn:example"><NETWORK>
<VARIABLE><NAME>y</NAME><OUTCOME>sick</OUTCOME><OUTCOME> fine </OUTCOME><PROPERTY>free text</PROPERTY></VARIABLE>
<VARIABLE TYPE="nature"><NAME>a</NAME><OUTCOME>1</OUTCOME><OUTCOME>0</OUTCOME></VARIABLE>
<DEFINITION><FOR>y</FOR><TABLE>0.25 0.75</TABLE></DEFINITION>
<DEFINITION><FOR>a</FOR><GIVEN>y</GIVEN><TABLE>0.6 0.4 0.1 0.9</TABLE></DEFINITION>
</NETWORK></BIF>
"""
XDSL = """<smile><nodes>
<cpt id="y"><state id="sick"/><state id="fine"/><parents/><probabilities>0.25 0.75</probabilities></cpt>
<cpt id="a"><state id="1"/><state id="0"/><parents>y</parents><probabilities>0.6  0.4
  0.1 0.9</probabilities></cpt>
<deterministic id="b"><state id="on"/><state id="off"/><parents>y a</parents>
  <resultingstates>off on off off</resultingstates></deterministic>
</nodes></smile>
"""
PUBLISHED = files("pgmpy") / "utils" / "example_models"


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


@pytest.mark.parametrize("suffix", [".bif", ".bifxml", ".net", ".xdsl"])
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
    with pytest.raises(
        ModelFileError, match=r"names no network format\. Use \.bif, [^;]*\.xdsl, with or without \.gz\."
    ):
        bnens.interop.read(tmp_path / "score.sql", target="class")


@pytest.mark.parametrize("is_compressed", [False, True])
@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("default.bif", BIF.replace("(fine)", "default")),
        ("whole.bif", BIF.replace("(fine) 0.1, 0.9;\n  (sick) 0.6, 0.4;", "table 0.6 0.1 0.4 0.9; // by state")),
        ("quoted.bif", BIF.replace("( a | y )", '( "a" "y" )').replace("{ 1, 0 };", '{ "1" "0" }; property "a;}";')),
        ("small.net", NET),
        ("class.net", NET.replace("net { node_size = (80 40); }", "class small { inputs = ();") + "} % class small"),
        ("unnamed.xml", XMLBIF),
        ("small.xdsl", XDSL),
    ],
    ids=lambda value: value if len(value) < 20 else "",
)
def test_each_format_gives_the_same_tables(name, text, is_compressed, tmp_path):
    path = tmp_path / (f"{name}.gz" if is_compressed else name)
    path.write_bytes(gzip.compress(text.encode()) if is_compressed else text.encode())
    network = interop.read(path, "a").network_
    np.testing.assert_allclose(network.table("a").loc[["sick", "fine"], [1, 0]], [[0.6, 0.4], [0.1, 0.9]])
    np.testing.assert_allclose(network.table("y").iloc[0][["sick", "fine"]], [0.25, 0.75])


def test_genies_last_parent_changes_fastest(tmp_path):
    (tmp_path / "small.xdsl").write_text(XDSL)
    assert interop.read(tmp_path / "small.xdsl", "b").network_.table("b")["on"].idxmax() == ("sick", 0)


def test_hugins_states_may_have_spaces_or_be_intervals(tmp_path):
    text = NET.replace('"sick"', '"very sick (1, 2)"').replace("number", "interval").replace("(1 0)", "(0 5 infinity)")
    (tmp_path / "small.net").write_text(text)
    model = interop.read(tmp_path / "small.net", "y")
    assert model.predict(pd.DataFrame({"a": [4.9, 5.0]})).tolist() == ["very sick (1, 2)", "fine"]


@pytest.mark.parametrize(
    ("suffix", "old", "new", "message"),
    [
        (".bif", "(sick)", "(fine)", "line 14, the row of 'a' for y=fine is given twice"),
        (".bif", "(fine) 0.1, 0.9;", "", "line 12, the row of 'a' for y=fine is not given"),
        (".bif", "(fine)", "(well)", "line 13, .*'well', which is no state of 'y'"),
        (".bif", "0.9;", "0.9", "line 13, a row of 'a' has '.sick.', which is no number"),
        (".bif", "0.9;", "0.8, 0.1;", "line 13, a row of 'a' has 3 numbers, but needs 2"),
        (".bif", "0.1, 0.9", "-0.1, 1.1", "y=fine has a negative number"),
        (".bif", "0.1, 0.9", "nan, 0.9", "line 13, .*no probability"),
        (".bif", "0.75", "0.74", "line 9, the table of 'y' sums to 0.99"),
        (".bif", "1, 0 }", "1, 0, 2 }", "line 6, 'a' is said to have 2 states"),
        (".bif", "1, 0 }", "1, 1 }", "line 6, 'a' needs states with different names"),
        (".bif", "variable a", "variable y", "line 6, 'y' is declared twice"),
        (".bif", "variable a", "varible a", "line 6, 'varible a' is not"),
        (".bif", "0.4;\n}", "0.4;", "line 12, .*no whole block"),
        (".bif", "| y", "| z", "line 12, .*'z', which is not declared"),
        (".bif", "( y ) {\n  table", "( y | a ) {\n  default", "cycle y -> a -> y"),
        (".net", "0.1 0.9", "0.1", "line 11, the table of 'a' has 3 numbers"),
        (".net", "discrete node", "continuous node", "line 4, 'continuous node a' is not"),
        (".net", "data = ( 0.25 0.75 );", "", "line 10, the potential of 'y' has no data"),
        (".net", "potential (y) { data = ( 0.25 0.75 ); }", "", "no table for 'y'"),
        (".xml", "0.1 0.9", "0.1", "the table of 'a' has 3 numbers"),
        (".xml", "0.1 0.9", "0.1 0.8", "the row of 'a' for y=fine sums to 0.9"),
        (".xml", "<FOR>a", "<FOR>y", "'y' has two tables"),
        (".xml", "nature", "utility", "'a' is a decision or a utility"),
        (".xml", "</GIVEN>", "", "line 5"),
        (".xdsl", "deterministic", "noisymax", "'b' is a noisymax node"),
        (".xdsl", "off on", "off up", "the table of 'b' has 'up'"),
        (".xdsl", "0.75", "0,75", "the table of 'y' has '0,75'"),
        (".bif.gz", "", "", "Not a gzipped file"),
    ],
)
def test_the_place_of_a_fault_is_named(suffix, old, new, message, tmp_path):
    text = {".net": NET, ".xml": XMLBIF, ".xdsl": XDSL}.get(suffix, BIF)
    (tmp_path / f"bad{suffix}").write_text(text.replace(old, new))
    with pytest.raises(ModelFileError, match=message):
        interop.read(tmp_path / f"bad{suffix}", "y")


def test_a_sum_that_rounding_explains_is_normalized(tmp_path):
    text = "variable y { type discrete [3] { p, q, r }; } probability (y) { table 0.33, 0.33, 0.33; }"
    (tmp_path / "thirds.bif").write_text(text)
    np.testing.assert_allclose(read_pgmpy(tmp_path / "thirds.bif").get_cpds("y").values, 1 / 3)


def assert_same_tables(path, peers_path, tolerance):
    ours, theirs = read_pgmpy(path), pyagrum.loadBN(str(peers_path))
    assert set(ours) == set(theirs.names())
    for cpd in ours.get_cpds():
        table = theirs.cpt(cpd.variable)
        assert list(map(str, cpd.state_names[cpd.variable])) == list(theirs.variable(cpd.variable).labels())
        expected = table.toarray().transpose([table.names[::-1].index(name) for name in cpd.variables])
        np.testing.assert_allclose(cpd.values, expected / expected.sum(axis=0), rtol=0, atol=tolerance)


@pytest.mark.parametrize(
    "name", ["Munin1.bif", "alarm.bif", "alarm.bifxml", "alarm.net", "asia_bool.bif", "insurance.bifxml"]
)
def test_other_programs_files_have_pyagrums_tables(name):
    assert_same_tables(shared(f"networks/{name}"), shared(f"networks/{name}"), 1e-7)


@pytest.mark.slow
@pytest.mark.parametrize("name", sorted(path.name for path in PUBLISHED.iterdir() if path.name.endswith(".bif.gz")))
def test_the_published_networks_have_pyagrums_tables(name, tmp_path):
    if name == "child.bif.gz":  # pyAgrum refuses its states, such as "<5"
        from pgmpy.readwrite import BIFReader

        theirs = BIFReader(string=gzip.decompress((PUBLISHED / name).read_bytes()).decode()).get_model()
        assert all(cpd == theirs.get_cpds(cpd.variable) for cpd in read_pgmpy(PUBLISHED / name).get_cpds())
        return
    (tmp_path / "plain.bif").write_bytes(gzip.decompress((PUBLISHED / name).read_bytes()))
    assert_same_tables(PUBLISHED / name, tmp_path / "plain.bif", 1e-7)
