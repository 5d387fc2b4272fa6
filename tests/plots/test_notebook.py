"""What a notebook shows for a Network and a Structure, asked for through IPython's own formatter."""

import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from IPython.core.formatters import DisplayFormatter
from matplotlib import pyplot

import bnens
from bnens import Structure, interop
from bnens.datasets import load_sample
from bnens.plots import plot_structure
from bnens.plots._style import render
from tests.helpers import ROOT

SVG = "image/svg+xml"


@pytest.fixture
def displayed(capsys):
    def display(value):
        bundle, _ = DisplayFormatter().format(value)
        assert capsys.readouterr() == ("", "")  # IPython prints a failed method's traceback, and goes on
        assert bundle["text/plain"] == repr(value)
        return bundle

    return display


def texts(bundle):
    return [element.text for element in ElementTree.fromstring(bundle[SVG]).iterfind(".//{*}text")]


def fitted(model):
    X = load_sample("iris")
    return model.fit(X.drop(columns="class"), X["class"])


def test_a_network_shows_what_plot_structure_draws(displayed):
    network = fitted(bnens.TANClassifier()).network_
    open_figures = pyplot.get_fignums()
    bundle = displayed(network)
    assert pyplot.get_fignums() == open_figures
    assert bundle[SVG] == render(plot_structure(network).figure, "svg").decode()


def test_gaussian_and_imported_networks_have_pictures(displayed):
    gaussian = fitted(bnens.TANClassifier(numeric="gaussian"))
    imported = interop.from_pgmpy(interop.to_pgmpy(fitted(bnens.TANClassifier())), "class")
    for model in (gaussian, imported):
        assert set(model.schema_.features) <= set(texts(displayed(model.network_)))


@pytest.mark.parametrize(
    ("structure", "expected"),
    [
        (Structure.fork("a", "b"), ["class", "a", "b", "from the class", "between features"]),
        (Structure.naive([0, 1]), ["class", "0", "1", "from the class"]),
        (Structure({"a": []}, classless=["a"]), ["class", "a"]),
        (Structure.naive(["class"]), ["(class)", "class", "from the class"]),
    ],
)
def test_a_structure_shows_its_names_and_claims_no_strengths(displayed, structure, expected):
    assert sorted(texts(displayed(structure))) == sorted(["Structure", *expected])


def test_names_stay_text(displayed):
    names = ["<script>x</script>", "$a_1$ & $\\b", "年齢"]
    assert set(names) <= set(texts(displayed(Structure.fork(*names))))


@pytest.mark.parametrize(
    "structure",
    [Structure({}), Structure.naive(range(5_000)), Structure({child: range(child) for child in range(40)})],
    ids=["empty", "wide", "dense"],
)
def test_a_structure_with_nothing_or_too_much_to_draw_shows_as_text(displayed, structure):
    assert list(displayed(structure)) == ["text/plain"]


def test_a_wide_network_says_what_it_leaves_out(displayed):
    X = pd.DataFrame(np.random.default_rng(0).integers(2, size=(40, 1_000))).add_prefix("x")
    network = bnens.NaiveBayesClassifier(categorical_features="all").fit(X, np.arange(40) % 2).network_
    assert "Network: the 60 most informative of 1,000 features" in texts(displayed(network))


def test_matplotlib_is_imported_only_for_a_picture_and_no_backend_is_selected():
    program = """
import sys
import bnens
from IPython.core.formatters import DisplayFormatter

structure = bnens.Structure.fork("a", "b")
DisplayFormatter().format(structure, include=["text/plain"])
assert "matplotlib" not in sys.modules

import matplotlib
backend = dict.get(matplotlib.rcParams, "backend")  # the usual ways to read it would select one
assert "image/svg+xml" in DisplayFormatter().format(structure)[0]
assert dict.get(matplotlib.rcParams, "backend") is backend
"""
    subprocess.run([sys.executable, "-c", program], cwd=ROOT, check=True)
