"""`bnens graph` on a table whose graph is known."""

import json
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import bnens

ARCS = {("rain", "wet"), ("hose: on", "wet"), ("wet", "slip")}


@pytest.fixture
def table(run):
    rain, hose, dew, clumsy = np.random.default_rng(0).random((4, 1500)) < [[0.3], [0.3], [0.1], [0.2]]
    wet = rain | hose | dew
    table = pd.DataFrame({"slip": wet ^ clumsy, "wet": wet, "rain": rain, "hose: on": hose}).map(
        ["no", "yes"].__getitem__
    )
    table.to_csv("t.csv", index=False)
    return table


def arcs_of(result):
    return {(arc["parent"], arc["child"]) for arc in json.loads(result.out)["arcs"]}


def test_it_finds_the_graph_and_writes_it(run, table):
    assert (
        arcs_of(run("graph", "t.csv", "--json", "-o", "g.graphml")) == ARCS == set(nx.read_graphml("g.graphml").edges)
    )
    assert "rain -> wet" in run("graph", "t.csv", "-o", "g.dot").out
    assert Path("g.dot").read_text().count("gain=") == 3
    assert "reference: 0" in run("graph", "t.csv", "--against", "g.graphml").out


def test_it_compares_with_a_model_and_labels_the_arcs(run, table):
    model = bnens.NetworkClassifier([*ARCS, ("rain", "slip")]).fit(table.drop(columns="wet"), table["wet"])
    bnens.save(model, "m.bnens")
    bnens.interop.export(model, "m.bif")
    assert "1 missing: rain -> slip" in run("graph", "t.csv", "--against", "m.bnens").out
    flags = ("--against", "m.bif", "--strength", "--resamples", "5", "-o", "g.svg", "--json")
    result = json.loads(run("graph", "t.csv", *flags).out)
    assert result["comparison"] == {"shd": 1, "missing": 1, "extra": 0, "reversed": 0}
    assert [arc["presence"] for arc in result["arcs"]] == [1, 1, 1]
    assert all(text in Path("g.svg").read_text() for text in ("1 missing", "100%"))


def test_constraints_and_weights(run, table):
    arcs = arcs_of(run("graph", "t.csv", "--require", "hose: on:rain", "--forbid", "wet:slip", "--json"))
    assert ("hose: on", "rain") in arcs
    assert ("wet", "slip") not in arcs
    arcs = arcs_of(run("graph", "t.csv", "--tier", "slip", "--tier", "wet,rain", "--ignore", "hose: on", "--json"))
    assert ("slip", "wet") in arcs
    table.value_counts().reset_index().to_csv("counts.csv", index=False)
    assert arcs_of(run("graph", "counts.csv", "--weight", "count", "--json")) == ARCS


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (("-o", "g.bif"), ".graphml"),
        (("--against", "[wet][Rain]"), "only the reference has 'Rain'"),
        (("--against", "none.bif"), "none.bif"),
        (("--require", "rain"), "PARENT:CHILD"),
        (("--forbid", "rain:wett"), "Did you mean 'wet'"),
        (("--resamples", "5"), "--strength"),
        (("--bins", "1"), "--bins"),
    ],
)
def test_bad_flags_are_refused(run, table, flags, message):
    assert message in run("graph", "t.csv", *flags, status=2).err


def test_a_number_that_must_be_a_parent_is_sent_to_the_flag_that_bins_it(run, table):
    table.assign(hours=np.random.default_rng(0).normal(size=len(table))).to_csv("t.csv", index=False)
    assert "bin that with --bins" in run("graph", "t.csv", "--require", "hours:wet", status=2).err
    assert ("hours", "wet") in arcs_of(run("graph", "t.csv", "--require", "hours:wet", "--bins", "3", "--json"))
