import json

import numpy as np
import pandas as pd
import pytest
from pgmpy.factors.discrete import TabularCPD
from pgmpy.inference import VariableElimination
from pgmpy.models import DiscreteBayesianNetwork
from pgmpy.readwrite import BIFReader, XMLBIFReader

import bnens
from bnens import interop
from bnens.exceptions import StructureError
from tests.helpers import mixed_table


def infer(network, target, rows):
    engine = VariableElimination(network)
    return np.array([engine.query([target], row, show_progress=False).values for row in rows])


@pytest.mark.parametrize("missing", ["marginalize", "category"])
@pytest.mark.parametrize("card", ["nb", "tan", "kdb", "fork_anb", "collider_anb", "aode", "irsade", "bayesian_tan"])
def test_every_network_equals_variable_elimination(card, missing):
    X, y = mixed_table(0, missing=0.25)
    for network in bnens.from_card(card, missing=missing).fit(X, y).networks_[:4]:
        expected = infer(interop.to_pgmpy(network), "label", interop.to_evidence(network, X[:20]))
        np.testing.assert_allclose(network.predict_proba(X[:20]), expected, rtol=0, atol=1e-9)


def test_an_ensemble_asks_for_one_network():
    with pytest.raises(StructureError, match=r"networks_\[0\]"):
        interop.to_pgmpy(bnens.AODEClassifier().fit(*mixed_table(0)))


def test_from_pgmpy(tmp_path):
    states = {"y": ["sick", "fine"], "a": [2, 1], "b": ["p", "q", "r"]}
    network = DiscreteBayesianNetwork([("a", "b"), ("y", "b")])
    table = np.random.default_rng(0).dirichlet(np.ones(3), size=4).T
    network.add_cpds(
        TabularCPD("y", 2, [[0.3], [0.7]], state_names={"y": states["y"]}),
        TabularCPD("a", 2, [[0.9], [0.1]], state_names={"a": states["a"]}),
        TabularCPD("b", 3, table, ["a", "y"], [2, 2], state_names=states),
    )
    rows = [{"a": 1, "b": "r"}, {"b": "q"}, {"a": 2}]
    expected = infer(network, "y", rows)[:, ::-1]
    model = interop.from_pgmpy(network, "y")
    bnens.save(model, tmp_path / "model")
    np.testing.assert_allclose(bnens.load(tmp_path / "model").predict_proba(pd.DataFrame(rows)), expected)
    np.testing.assert_allclose(infer(interop.to_pgmpy(model), "y", rows), expected)
    rows = [{"a": 1, "y": states["y"][0]}, {"a": 2}, {}]
    of_child = interop.from_pgmpy(network, "b")
    assert isinstance(of_child, bnens.NetworkClassifier)
    expected = infer(network, "b", rows)[:, np.argsort(states["b"])]
    np.testing.assert_allclose(of_child.predict_proba(pd.DataFrame(rows)), expected)


@pytest.mark.parametrize(("suffix", "reader"), [(".bif", BIFReader), (".xml", XMLBIFReader)])
def test_files_read_back_whatever_the_labels(suffix, reader, tmp_path):
    labels = ["<5", ">5", "é", "è", "e", "E", "猫", "犬", "a b", "a,b", "table", "default", "+", "-", "", "{;}", "1"]
    random = np.random.default_rng(0)
    X = pd.DataFrame({name: random.choice(labels, 300) for name in ("a variable", "a_variable", "probability")})
    y = pd.Series(random.choice(["<=50K", ">50K"], 300), name="größe")
    X["<x & y>"] = random.normal(size=300) + 3 * (y == ">50K")
    model = bnens.TANClassifier(prior=1e-4).fit(X, y)
    path = tmp_path / f"model{suffix}"
    names = interop.export(model, path)
    assert names == json.loads((tmp_path / f"model{suffix}.names.json").read_text(encoding="utf-8"))
    variable = {entry["name"]: key for key, entry in names.items()}
    state = {(entry["name"], label): key for entry in names.values() for key, label in entry["states"].items()}
    rows = [
        {variable[name]: state[name, cell] for name, cell in row.items()} for row in interop.to_evidence(model, X[:20])
    ]
    read_back = infer(reader(str(path)).get_model(), variable["größe"], rows)
    np.testing.assert_allclose(read_back, model.predict_proba(X[:20]), rtol=0, atol=1e-9)


def test_a_single_gaussian_feature_is_refused_by_name():
    X = pd.DataFrame({"age": [31.0, 45.0, 28.0, 52.0], "job": ["a", "b", "b", "a"]})
    model = bnens.NaiveBayesClassifier(numeric="gaussian").fit(X, [0, 1, 0, 1])
    with pytest.raises(StructureError, match="'age' is Gaussian"):
        interop.to_pgmpy(model)
