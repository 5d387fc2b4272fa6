"""Bayesian TAN against enumerating every tree."""

from collections import Counter
from itertools import combinations, product

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy.special import gammaln, softmax

import bnens
from bnens import BayesianTANClassifier, BDeu
from bnens._core.learners.bayesian_trees import TreeDistribution
from bnens._core.learners.trees import NO_PARENT
from bnens.exceptions import ParameterError, StructureError
from bnens.members import member_probabilities
from tests.helpers import discrete_table, numeric_table, public_data

X, Y = discrete_table(4, n_rows=45, missing=0)
SKELETONS = [nx.from_prufer_sequence(code) for code in product(range(5), repeat=3)]


def directed(skeleton, root):
    """Each feature's parent, or None."""
    return {X.columns[root]: None} | {X.columns[child]: X.columns[up] for up, child in nx.bfs_edges(skeleton, root)}


def family_terms(child, parent, pseudo_count):
    """A family's log evidence, and its factor (n_rows, n_classes) for each training row, counted afresh."""
    codes = [pd.factorize(column, sort=True)[0] for column in (Y, X[parent] if parent else np.zeros(len(X)), X[child])]
    counts = np.zeros([code.max() + 1 for code in codes])
    np.add.at(counts, tuple(codes), 1)
    alpha = np.full(counts.shape, pseudo_count(counts.size))
    evidence = (gammaln(counts + alpha) - gammaln(alpha)).sum()
    evidence -= (gammaln((counts + alpha).sum(axis=2)) - gammaln(alpha.sum(axis=2))).sum()
    table = (counts + alpha) / (counts + alpha).sum(axis=2, keepdims=True)
    return evidence, table[:, codes[1], codes[2]].T


def enumerated(trees, pseudo_count):
    """The probability of each pair, and the model average. The classes are equally frequent."""
    terms = {(child, parent): family_terms(child, parent, pseudo_count) for child in X for parent in [None, *X]}
    weights = softmax([sum(terms[family][0] for family in tree.items()) for tree in trees])
    joints = np.array([np.prod([terms[family][1] for family in tree.items()], axis=0) for tree in trees])
    average = np.tensordot(weights, joints, 1)
    pairs = {(a, b): weights @ [tree[a] == b or tree[b] == a for tree in trees] for a, b in combinations(X, 2)}
    return pairs, average / average.sum(axis=1, keepdims=True)


def by_pair(model):
    return {(first, second): value for first, second, value in model.arc_probabilities_.to_numpy()}


def check(model, trees, pseudo_count):
    pairs, average = enumerated(trees, pseudo_count)
    assert sum(0.1 < value < 0.9 for value in pairs.values()) >= 3
    assert by_pair(model.fit(X, Y)) == pytest.approx(pairs, abs=1e-9)
    np.testing.assert_allclose(model.predict_proba(X), average, atol=0.02)
    return average


def test_bdeu_equals_enumerating_the_125_trees():
    model = BayesianTANClassifier(2000, prior=BDeu(20), random_state=0)
    average = check(model, [directed(skeleton, 0) for skeleton in SKELETONS], lambda size: 20 / size)
    assert np.abs(member_probabilities(model, X).mean(axis=1) - average).max() > 0.02


def test_constraints_equal_enumerating_the_directed_trees_that_meet_them():
    trees = [directed(skeleton, root) for skeleton in SKELETONS for root in range(5)]
    trees = [tree for tree in trees if tree["d"] == "e" and tree["b"] != "a"]
    model = BayesianTANClassifier(2000, required=[("e", "d")], forbidden=[("a", "b")], random_state=0)
    check(model, trees, lambda size: 1.0)
    assert all(("e", "d") in network.structure.arcs for network in model.networks_)
    assert not any(("a", "b") in network.structure.arcs for network in model.networks_)


@pytest.mark.parametrize("scale", [0, 1e7])
def test_whole_trees_are_drawn_in_proportion_at_any_scale(scale):
    random = np.random.default_rng(0)
    levels = np.array([[0, 2, 0, 0], [2, 0, 0, 0], [0, 0, 0, 1], [0, 0, 1, 0]])
    log_weights = random.normal(size=(4, 4)) + scale * levels
    np.fill_diagonal(log_weights, -np.inf)
    scores = {}
    for parents in product(range(-1, 4), repeat=4):
        arcs = [(parent, child) for child, parent in enumerate(parents) if parent != NO_PARENT]
        if len(arcs) == 3 and nx.is_directed_acyclic_graph(nx.DiGraph(arcs)):
            scores[parents] = sum(log_weights[arc] for arc in arcs)
    expected = dict(zip(scores, softmax(list(scores.values())), strict=True))
    distribution = TreeDistribution(log_weights, np.ones(4, dtype=bool))
    drawn = Counter(tuple(distribution.draw(random)) for _ in range(3000))
    assert drawn.keys() <= expected.keys()
    for tree, probability in expected.items():
        assert abs(drawn[tree] - 3000 * probability) < 4 * np.sqrt(3000 * probability) + 2
    arcs = [[sum(p for tree, p in expected.items() if tree[j] == i) for j in range(4)] for i in range(4)]
    np.testing.assert_allclose(distribution.arc_probabilities(), arcs, atol=1e-6)


@pytest.mark.parametrize("file", ["mushroom.arff", "splice.arff"])
def test_probabilities_are_finite_where_the_evidence_is_overwhelming(file):
    X, y = public_data(file)
    model = BayesianTANClassifier(5, random_state=0).fit(X, y)
    n_used = sum(column.n_states > 1 for column in model.schema_.columns)
    assert model.arc_probabilities_["probability"].between(0, 1).all()
    assert model.arc_probabilities_["probability"].sum() == pytest.approx(n_used - 1)
    assert np.isfinite(model.predict_log_proba(X[:200])).all()


def test_a_feature_that_can_have_no_arc_leaves_the_others_as_they_were():
    expected = by_pair(BayesianTANClassifier(1).fit(X, Y))
    expected |= {(name, "f"): 0 for name in X}
    assert by_pair(BayesianTANClassifier(1).fit(X.assign(f="u"), Y)) == pytest.approx(expected)
    cut_off = [arc for name in X for arc in [(name, "f"), ("f", name)]]
    assert by_pair(BayesianTANClassifier(1, forbidden=cut_off).fit(X.assign(f=X["a"]), Y)) == pytest.approx(expected)


def test_a_parent_gains_nothing_by_being_missing():
    X, y = discrete_table(0, 600, n_features=3, missing=0)
    rare = np.where(np.arange(600) < 30, np.random.default_rng(0).choice(["u", "v"], 600), None)
    probabilities = by_pair(BayesianTANClassifier(1).fit(X.assign(rare=rare), y))
    assert probabilities["a", "b"] > 0.99
    assert probabilities["b", "c"] > 0.99


def test_arc_probabilities_survive_chunks_and_saving(tmp_path):
    whole = BayesianTANClassifier(5).fit(X, Y)
    chunked = BayesianTANClassifier(5).partial_fit(X[:20], Y[:20], schema=whole.schema_).partial_fit(X[20:], Y[20:])
    bnens.save(chunked, tmp_path / "m")
    pd.testing.assert_frame_equal(bnens.load(tmp_path / "m").arc_probabilities_, whole.arc_probabilities_)
    *_, last = whole.staged_predict_proba(X)
    np.testing.assert_allclose(last, whole.predict_proba(X))


def test_pruning_combines_the_kept_trees_by_its_own_rule():
    pruned = bnens.PrunedEnsembleClassifier(BayesianTANClassifier(8), 3, combiner="mean", random_state=0).fit(X, Y)
    np.testing.assert_allclose(pruned.predict_proba(X), member_probabilities(pruned, X).mean(axis=1))


def test_refusals():
    with pytest.raises(ParameterError, match="BayesianTANClassifier has no Gaussian form"):
        BayesianTANClassifier(numeric="gaussian").fit(*numeric_table(0))
    with pytest.raises(StructureError, match="'a' -> 'c', 'b' -> 'c'"):
        BayesianTANClassifier(required=[("a", "c"), ("b", "c")]).fit(X, Y)
