"""Exported files, opened by the real Weka and pyAgrum."""

import json
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pyagrum
import pytest

import bnens
from bnens import interop
from bnens.datasets import load_sample
from tests.helpers import discrete_table, mixed_table

WEKA = Path("/usr/share/java/weka.jar")
LABELS = ["<5", ">5", "é", "e", "E", "猫", "a b", "a,b", "table", "default", "+", "-", "", "{;}", "1", "1e5", "never"]


def awkward_table():
    random = np.random.default_rng(0)
    X = pd.DataFrame({name: random.choice(LABELS, 300) for name in ("a variable", "a_variable", "probability")})
    y = pd.Series(random.choice(["<=50K", ">50K"], 300), name="größe")
    return X.assign(constant="never", noise=random.normal(size=300)), y


@pytest.fixture(scope="module")
def networks():
    """By name, a network and some complete rows."""
    cancer = load_sample("breast_cancer")
    diagnosis = cancer.pop("class")
    words, labels = discrete_table(0, missing=0)
    through_constant = bnens.Structure({"one": ["a"], "b": ["c", "one", "a"], "d": ["b"]}, classless=["a", "d"])
    cases = {
        "one_bin": (bnens.TANClassifier(), cancer, diagnosis),
        "awkward_names": (bnens.TANClassifier(prior=1e-4), *awkward_table()),
        "missing_states": (bnens.KDBClassifier(missing="category"), *mixed_table(0)),
        "constant_parent": (bnens.ANBClassifier(through_constant), words.assign(one="u"), labels),
        "aode": (bnens.AODEClassifier(), words, labels),
        "forest": (bnens.BayesForestClassifier(2, random_state=0), *mixed_table(0, missing=0)),
    }
    return {name: (model.fit(X, y).networks_[0], X[:40]) for name, (model, X, y) in cases.items()}


def export_with_rows(network, X, path):
    """Returns the class variable and the rows, in the file's identifiers."""
    names = interop.export(network, path)
    variables = {entry["name"]: key for key, entry in names.items()}
    states = {(entry["name"], label): key for entry in names.values() for key, label in entry["states"].items()}
    rows = interop.to_evidence(network, X)
    return variables[network.target], [{variables[name]: states[name, row[name]] for name in row} for row in rows]


def test_weka_gives_the_same_probabilities(networks, tmp_path):
    if not WEKA.exists() or shutil.which("javac") is None:
        pytest.skip("Weka and a JDK are not installed")
    for name, (network, X) in networks.items():
        target, rows = export_with_rows(network, X, tmp_path / f"{name}.xml")
        lines = [" ".join(f"{variable}={state}" for variable, state in row.items()) for row in rows]
        (tmp_path / f"{name}.xml.rows").write_text("\n".join([target, *lines]))
    program = Path(__file__).with_name("WekaPosteriors.java")
    subprocess.run(["java", "-cp", WEKA, program, *tmp_path.glob("*.xml")], check=True)
    for name, (network, X) in networks.items():
        found = [json.loads(line) for line in (tmp_path / f"{name}.xml.weka").read_text().splitlines()]
        np.testing.assert_allclose(found, network.predict_proba(X), rtol=0, atol=1e-9, err_msg=name)


@pytest.mark.parametrize("extension", ["bif", "bifxml"])
def test_pyagrum_gives_the_same_probabilities(extension, networks, tmp_path):
    for name, (network, X) in networks.items():
        path = tmp_path / f"{name}.{extension}"
        target, rows = export_with_rows(network, X, path)
        loaded = pyagrum.loadBN(str(path))
        found = [pyagrum.getPosterior(loaded, target=target, evs=row).tolist() for row in rows]
        # pyAgrum reads BIF in single precision.
        np.testing.assert_allclose(found, network.predict_proba(X), rtol=0, atol=1e-6, err_msg=name)


def test_a_variable_of_one_state_is_written_apart(networks, tmp_path):
    names = interop.export(networks["constant_parent"][0], tmp_path / "model.bif")
    assert names["one"]["states"] == {"u": "u", "never": None}
    loaded = pyagrum.loadBN(str(tmp_path / "model.bif"))
    assert not loaded.parents("one")
    assert not loaded.children("one")
