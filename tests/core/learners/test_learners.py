import itertools

import networkx as nx
import numpy as np
import pandas as pd
import pytest

from bnens import ADEClassifier, ANBClassifier, KDBClassifier, Structure, SubspaceADEClassifier, TANClassifier
from bnens import information as info
from bnens.evaluation import cross_validate
from bnens.exceptions import StructureError
from tests.helpers import discrete_table, public_data


@pytest.mark.parametrize("criterion", ["loglik", "bic", "aic"])
@pytest.mark.parametrize("seed", range(3))
def test_tan_equals_networkx(criterion, seed):
    X, y = discrete_table(seed, n_rows=300, n_features=8, missing=0)
    graph = nx.Graph()
    for a, b in itertools.combinations(X, 2):
        price = (
            {"loglik": 0, "bic": np.log(300) / 2, "aic": 1}[criterion] * 3 * (X[a].nunique() - 1) * (X[b].nunique() - 1)
        )
        gain = 300 * info.conditional_mutual_information(X[a], X[b], y, base=np.e) - price
        if gain > 0:
            graph.add_edge(a, b, weight=gain)
    arcs = TANClassifier(criterion=criterion).fit(X, y).network_.structure.arcs
    assert set(map(frozenset, arcs)) == set(map(frozenset, nx.maximum_spanning_tree(graph).edges))


def test_kdb_takes_the_strongest_earlier_features():
    X, y = discrete_table(0, n_rows=200, n_features=6, missing=0)
    order = sorted(X, key=lambda name: -info.mutual_information(X[name], y))
    parents = KDBClassifier(2).fit(X, y).network_.structure.parents
    for i, name in enumerate(order):
        strongest = sorted(order[:i], key=lambda other: -info.conditional_mutual_information(X[name], X[other], y))
        assert list(parents[name]) == strongest[:2]
    assert ANBClassifier("collider").fit(X, y).network_.structure == Structure.collider(*order[:3])


@pytest.mark.parametrize("selection", ["interaction", "conditional"])
def test_the_sign_decides(selection):
    X, y = discrete_table(5, n_rows=150, n_features=7)
    X["h"] = np.where((X["a"] == "u") ^ (X["b"] == "u"), "u", "v")
    model = SubspaceADEClassifier(56, selection=selection, random_state=0).fit(X, y)
    assert model.decisions_["features"].nunique() == 56
    assert set(model.decisions_["shape"]) == {"fork", "collider"}
    for member, decision in model.decisions_.iterrows():
        columns = [X[name] for name in decision["features"]]
        assert decision["interaction_information"] == pytest.approx(info.interaction_information(*columns))
        value = info.interaction_information(*columns, given=y if selection == "conditional" else None)
        assert decision["shape"] == ("collider" if value > 1e-12 else "fork")
        most_parents = max(map(len, model.networks_[3 * member].structure.parents.values()))
        assert most_parents == (2 if decision["shape"] == "collider" else 1)


def test_rounding_makes_no_colliders():
    X, y = discrete_table(0, n_features=2)
    shapes = {ADEClassifier().fit(X[:n].assign(constant="c"), y[:n]).decisions_["shape"][0] for n in range(20, 80)}
    assert shapes == {"fork"}


def test_rsade_uses_training_accuracy():
    X, y = discrete_table(6, missing=0.2)
    for _, decision in SubspaceADEClassifier(10, selection="accuracy", random_state=0).fit(X, y).decisions_.iterrows():
        fork, collider = (
            ADEClassifier(decision["features"], selection=s).fit(X, y).score(X, y) for s in ("fork", "collider")
        )
        assert (decision["fork_accuracy"], decision["collider_accuracy"]) == pytest.approx((fork, collider))
        assert decision["shape"] == ("collider" if collider > fork else "fork")


def test_evidence_is_the_product_of_sequential_predictions():
    X, y = discrete_table(7, n_rows=30, n_features=3, missing=0)
    evidence = []
    for hub, *others in ("abc", "bac", "cab"):
        total = 1.0
        for i in range(30):
            same = y[:i] == y[i]
            for name in others:
                share, strength = (X[name][y == y[i]] == X[name][i]).mean(), X[name].nunique()
                given = same & (X[hub][:i] == X[hub][i])
                total *= ((given & (X[name][:i] == X[name][i])).sum() / share + strength) / (given.sum() + strength)
        evidence.append(total)
    decision = ADEClassifier(selection="evidence").fit(X, y).decisions_.iloc[0]
    assert decision["fork_evidence"] == pytest.approx(np.log(np.mean(evidence)))


def test_evidence_chooses_colliders_for_an_exclusive_or_and_not_for_unrelated_columns():
    random = np.random.default_rng(0)
    y, model = random.integers(2, size=300), ADEClassifier(selection="evidence", categorical_features="all")
    for _ in range(5):
        assert model.fit(random.integers(8, size=(300, 3)), y).decisions_["shape"][0] == "fork"
    a, b = random.integers(2, size=(2, 300))
    assert model.fit(np.column_stack([a, b, a ^ b]), y).decisions_["shape"][0] == "collider"


def test_stages_are_the_smaller_ensembles():
    X, y = discrete_table(8)
    stages = list(SubspaceADEClassifier(12, random_state=1).fit(X, y).staged_predict_proba(X))
    for size in (1, 5, 12):
        np.testing.assert_allclose(
            stages[size - 1], SubspaceADEClassifier(size, random_state=1).fit(X, y).predict_proba(X)
        )


@pytest.mark.parametrize("width", [1, 2])
def test_fewer_than_three_features_give_the_full_joint(width):
    X, y = discrete_table(9, n_features=width, missing=0)
    models = (SubspaceADEClassifier(2, estimate="map"), ANBClassifier("chain", estimate="map"))
    cells = X.sum(axis=1)
    expected = pd.crosstab(cells, y, normalize="index").loc[cells]
    for model in models:
        np.testing.assert_allclose(model.fit(X, y).predict_proba(X), expected)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"structure": {"a": ["b"], "b": ["a"]}}, "cycle"),
        ({"structure": {"a": ["bb"]}}, "Did you mean 'b'"),
        ({"structure": {"a": "b"}}, "must be a list"),
        ({"features": ["a", "a", "b"]}, "three different"),
    ],
)
def test_bad_structures(arguments, message):
    with pytest.raises(StructureError, match=message):
        ANBClassifier(**arguments).fit(*discrete_table(0))


@pytest.mark.parametrize(("file", "most"), [("mushroom.arff", 0.06), ("segment.arff", 0.12)])
def test_irsade_error(file, most):
    assert cross_validate("irsade", *public_data(file)).summary.loc["irsade", "error"] <= most
