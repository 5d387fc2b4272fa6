"""A row of probability zero never gets the class prior in silence."""

import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
import pytest

import bnens
from bnens.exceptions import ImpossibleRowWarning

# The light is on only if the switch is.
BIF = """network lamp {}
variable fault { type discrete [2] { no, yes }; }
variable switch { type discrete [2] { off, on }; }
variable light { type discrete [2] { dark, lit }; }
probability (fault) { table 0.9, 0.1; }
probability (switch | fault) { (no) 0.5, 0.5; (yes) 0.5, 0.5; }
probability (light | fault, switch) { (no, off) 1, 0; (yes, off) 1, 0; (no, on) 0.1, 0.9; (yes, on) 0.9, 0.1; }
"""
ROWS = pd.DataFrame({"switch": ["on", "off"], "light": ["dark", "lit"]})
pytestmark = pytest.mark.filterwarnings("error::bnens.exceptions.ImpossibleRowWarning")


@pytest.fixture
def lamp(tmp_path):
    (tmp_path / "lamp.bif").write_text(BIF.replace("; ", ";\n").replace("{ ", "{\n"))
    return bnens.interop.read(tmp_path / "lamp.bif", "fault")


@pytest.mark.parametrize(
    "answer",
    [
        lambda model, X: model.predict(X),
        lambda model, X: model.predict_log_proba(X),
        lambda model, X: model.network_.predict_proba(X),
        lambda model, X: bnens.DecisionClassifier.from_fitted(model, class_prior=[0.5, 0.5]).predict_proba(X),
        bnens.explain,
    ],
)
def test_an_imported_network_flags_only_the_impossible_row(lamp, answer):
    answer(lamp, ROWS[:1])
    with pytest.warns(ImpossibleRowWarning, match="probability zero"):
        answer(lamp, ROWS)


@pytest.mark.parametrize("kind", [bnens.NaiveBayesClassifier, bnens.AODEClassifier, bnens.ADEClassifier])
def test_maximum_likelihood_flags_it_too(kind):
    X = pd.DataFrame({name: ["x", "x", "y", "y"] for name in "abc"})
    model = kind(estimate="map").fit(X, [0, 0, 1, 1])
    with pytest.warns(ImpossibleRowWarning):
        model.predict_proba({"a": ["x"], "b": ["y"], "c": ["x"]})


def test_sql_gives_it_the_prior(lamp, tmp_path):
    """A query cannot warn, so the manual says so."""
    bnens.interop.export(lamp, tmp_path / "lamp.sql")
    with closing(sqlite3.connect(":memory:")) as connection:
        ROWS.to_sql("input", connection)
        possible, impossible = connection.execute((tmp_path / "lamp.sql").read_text()).fetchall()
    np.testing.assert_allclose(possible[1:], [0.5, 0.5])
    np.testing.assert_allclose(impossible[1:], [0.9, 0.1])
