import pytest

import bnens
from bnens import information as info
from bnens.interop import interaction_graph, to_networkx
from tests.helpers import discrete_table


def test_a_network_as_a_graph():
    X, y = discrete_table(0, missing=0)
    graph = to_networkx(bnens.ANBClassifier("collider", features=["a", "b", "c"]).fit(X, y))
    assert set(graph.edges) == {("label", "a"), ("label", "b"), ("label", "c"), ("b", "a"), ("c", "a")}
    assert graph.edges["label", "b"]["information"] == pytest.approx(info.mutual_information(X["b"], y))
    assert graph.edges["b", "a"]["information"] == pytest.approx(info.conditional_mutual_information(X["a"], X["b"], y))


def test_an_ensemble_gives_each_arc_its_share():
    assert to_networkx(bnens.AODEClassifier().fit(*discrete_table(0))).edges["a", "b"]["share"] == pytest.approx(1 / 5)


def test_interaction_graph():
    X, y = discrete_table(1)
    graph = interaction_graph(X, y)
    assert graph.number_of_edges() == 10
    for a, b, value in graph.edges(data="interaction_information"):
        assert value == pytest.approx(info.interaction_information(X[a], X[b], y))


@pytest.mark.parametrize(("weights", "share"), [(None, 0.5 + 0.5 / 5), ([3, 1], 0.75 + 0.25 / 5), ([1, 0], 1)])
def test_a_network_counts_by_its_share_of_the_vote(weights, share):
    model = bnens.EnsembleClassifier([{"b": ["a"]}, "aode"], weights=weights).fit(*discrete_table(0))
    graph = to_networkx(model)
    assert graph.edges["a", "b"]["share"] == pytest.approx(share)
    assert graph.edges["label", "a"]["share"] == 1
    assert graph.has_edge("b", "a") == (share < 1)
