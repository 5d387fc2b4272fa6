from itertools import combinations, permutations

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.ensemble import RandomForestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier

import bnens
from bnens.diversity import structural_matrix
from bnens.diversity._structural import _earth_movers_distance
from bnens.exceptions import ParameterError
from bnens.interop import to_networkx
from tests.helpers import discrete_table

X, Y = discrete_table(0, 60, n_features=6)
MEASURES = ["shd", "skeleton", "features"]


def graph_distance(first, second, measure):
    """Counted one pair of nodes at a time."""
    first, second = to_networkx(first), to_networkx(second)
    if measure == "features":
        return len(set(nx.descendants(first, "label")) ^ set(nx.descendants(second, "label")))
    if measure == "skeleton":
        first, second = first.to_undirected(), second.to_undirected()
    return sum(
        (first.has_edge(a, b), first.has_edge(b, a)) != (second.has_edge(a, b), second.has_edge(b, a))
        for a, b in combinations(["label", *X], 2)
    )


@pytest.mark.parametrize("measure", MEASURES)
@pytest.mark.parametrize("ensemble", [bnens.BootstrapEnsembleClassifier, bnens.SubspaceEnsembleClassifier])
def test_single_networks_equal_a_count_on_their_graphs(ensemble, measure):
    model = ensemble(bnens.KDBClassifier(), 6, random_state=0).fit(X, Y)
    expected = [[graph_distance(a, b, measure) for b in model.networks_] for a in model.networks_]
    np.testing.assert_array_equal(structural_matrix(model, measure), expected)
    np.testing.assert_array_equal(structural_matrix(make_pipeline(model), measure), expected)


@pytest.mark.parametrize("measure", MEASURES)
def test_members_of_three_networks_equal_the_best_pairing(measure):
    model = bnens.SubspaceADEClassifier(n_estimators=5, random_state=0).fit(X, Y)
    members = [model.networks_[start : start + 3] for start in range(0, 15, 3)]
    matrix = structural_matrix(model, measure)
    for i, j in combinations(range(5), 2):
        totals = [
            sum(graph_distance(a, b, measure) for a, b in zip(members[i], order, strict=True))
            for order in permutations(members[j])
        ]
        assert matrix[i, j] == matrix[j, i] == pytest.approx(min(totals) / 3)


def test_a_fork_ade_is_two_arcs_from_the_collider_ade_of_its_triple():
    shapes = iter(["fork", "collider", "fork"])
    model = bnens.SubspaceADEClassifier(n_estimators=3, selection=lambda statistics, features: next(shapes))
    model.fit(X[["a", "b", "c"]], Y)
    assert structural_matrix(model)[0].tolist() == [0, 2, 0]
    # Their skeletons are the same three paths.
    assert not structural_matrix(model, "skeleton").any()


@pytest.mark.parametrize("sizes", [(1, 4), (3, 3), (3, 5), (6, 4)])
def test_unequal_members_equal_the_earth_movers_distance_on_a_line(sizes):
    first, second = (np.random.default_rng(seed).integers(20, size=size) for seed, size in enumerate(sizes))
    distances = np.abs(first[:, None] - second)
    assert _earth_movers_distance(distances) == pytest.approx(stats.wasserstein_distance(first, second))


def test_a_constant_feature_is_in_no_graph():
    constant = pd.DataFrame("same", X.index, list("pqrs"))
    model = bnens.SubspaceEnsembleClassifier(n_estimators=8, max_features=1, random_state=0)
    model.fit(constant.assign(a=X["a"], b=X["b"]), Y)
    used = [set(features) & {4, 5} for features in model.estimators_features_]
    assert structural_matrix(model, "features").tolist() == [[len(a ^ b) for b in used] for a in used]


def test_what_has_no_graphs_is_refused_by_name():
    with pytest.raises(ParameterError, match="RandomForestClassifier"):
        structural_matrix(RandomForestClassifier(2).fit([[0], [1]], [0, 1]))
    trees = bnens.BootstrapEnsembleClassifier(DecisionTreeClassifier(), 2).fit(X, Y)
    with pytest.raises(ParameterError, match="Bayesian networks, and this BootstrapEnsembleClassifier"):
        structural_matrix(trees)
    with pytest.raises(ParameterError, match="skeleton"):
        structural_matrix(trees, "skeletons")
