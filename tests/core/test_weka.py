"""Cuts and probabilities against Weka 3.6.14."""

import numpy as np
import pandas as pd
import pytest

from bnens import ANBClassifier, AODEClassifier, Discretizer, NaiveBayesClassifier, TANClassifier
from bnens.information import conditional_mutual_information
from tests.helpers import public_data, reference

NUMERIC = ["credit.g", "diabetes", "glass", "hypothyroid", "ionosphere", "iris", "segment", "sick", "vehicle", "wine"]


@pytest.mark.parametrize("name", NUMERIC)
def test_cuts(name):
    cuts = Discretizer().fit(*public_data(f"{name}.arff")).cuts_
    assert {column: values.tolist() for column, values in cuts.items()} == reference(f"mdl/{name}.json")


def test_cuts_in_edge_cases():
    for case in reference("mdl_edge_cases.json"):
        X = pd.DataFrame({"x": np.array(case["x"], dtype=float)})
        assert Discretizer().fit(X, case["y"]).cuts_["x"].tolist() == case["cuts"], case["pins"]


def assert_equals_weka(model, name, answers):
    X, y = public_data(f"{name}.arff")
    model.fit(X[::2], y[::2])
    order = [list(model.classes_).index(label) for label in answers["classes"]]
    spread = [2 * (k * (len(X) // 2) // 100) + 1 for k in range(100)]
    for key, rows in (("proba", range(1, 200, 2)), ("proba_spread", spread)):
        np.testing.assert_allclose(model.predict_proba(X.iloc[rows])[:, order], answers[key], rtol=0, atol=1e-9)


@pytest.mark.parametrize("name", ["car", "kr.vs.kp", "soybean", "tic-tac-toe", "vote"])
@pytest.mark.parametrize(("model", "key"), [(NaiveBayesClassifier, "nb"), (AODEClassifier, "aode")])
def test_probabilities(name, model, key):
    assert_equals_weka(model(), name, reference(f"proba/{name}.weka_{key}.json"))


@pytest.mark.parametrize("name", ["car", "tic-tac-toe"])
def test_tan(name):
    answers = reference(f"proba/{name}.weka_tan_entropy.json")
    (root,) = set(public_data(f"{name}.arff")[0]) - {child for _, child in answers["arcs"]}
    assert_equals_weka(TANClassifier(root=root), name, answers)


def test_tan_where_the_best_tree_is_not_unique():
    answers = reference("proba/kr.vs.kp.weka_tan_entropy.json")
    assert_equals_weka(ANBClassifier({child: [parent] for parent, child in answers["arcs"]}), "kr.vs.kp", answers)
    X, y = (part[::2] for part in public_data("kr.vs.kp.arff"))
    ours, wekas = (
        sum(conditional_mutual_information(X[a], X[b], y) for a, b in arcs)
        for arcs in (TANClassifier().fit(X, y).network_.structure.arcs, answers["arcs"])
    )
    assert ours == pytest.approx(wekas, abs=1e-9)
