import re
from itertools import combinations, combinations_with_replacement

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss

import bnens
from bnens import DiverseNetworksClassifier
from bnens.exceptions import ParameterError

BASES = ["tan", "kdb", "network"]


def chain(n_features, n_rows=400, seed=0):
    """Each feature copies the one before it half of the time, and else leans to the class."""
    random = np.random.default_rng(seed)
    y = random.integers(2, size=n_rows)
    columns = {}
    for i in range(n_features):
        own = np.where(random.random(n_rows) < 0.3, y, random.integers(3, size=n_rows))
        columns[f"x{i}"] = np.where(random.random(n_rows) < 0.5, columns[f"x{i - 1}"], own) if i else own
    return pd.DataFrame(columns).astype(str), y


def fit(X, y, n_members, diversity, **options):
    options = {"combiner": "mean", "prior": 1.0, "random_state": 0} | options
    return DiverseNetworksClassifier(n_members, diversity=diversity, **options).fit(X, y)


def mean_distance(arc_lists):
    skeletons = [{frozenset(arc) for arc in arcs} for arcs in arc_lists]
    return np.mean([1 - len(a & b) / len(a | b) for a, b in combinations(skeletons, 2)])


def arcs_of(model):
    return [network.structure.arcs for network in model.networks_]


def named_amounts(*arguments, **options):
    with pytest.raises(ParameterError, match=r"the most that|the nearest are") as refusal:
        fit(*arguments, **options)
    return [float(number) for number in re.findall(r"(?:is|are|and) (\d\.\d\d)", str(refusal.value))]


@pytest.mark.parametrize("base", BASES)
@pytest.mark.parametrize(("n_features", "n_members"), [(5, 20), (8, 4), (25, 2), (60, 5)])
def test_the_diversity_is_the_one_asked_for(base, n_features, n_members):
    X, y = chain(n_features)
    for asked in (0, 0.15, 0.4) if n_features == 5 else (0.3, 0.6):
        model = fit(X, y, n_members, asked, base=base)
        assert model.diversity_ == pytest.approx(mean_distance(arcs_of(model)))
        assert model.diversity_ == pytest.approx(asked, abs=0.05)
        graphs = [nx.DiGraph(arcs) for arcs in arcs_of(model)]
        assert max(degree for graph in graphs for _, degree in graph.in_degree) <= (1 if base == "tan" else 2)
        assert base != "tan" or all(nx.is_tree(graph) and len(graph) == min(n_features, 50) for graph in graphs)
        assert base != "kdb" or nx.is_directed_acyclic_graph(nx.compose_all(graphs))


@pytest.mark.parametrize("base", BASES)
def test_every_member_meets_the_constraints_even_at_the_most(base):
    X, y = chain(7)
    constraints = {"base": base, "required": [("x6", "x0"), ("x2", "x4")], "forbidden": [("x1", "x2"), ("x2", "x1")]}
    (most,) = named_amounts(X, y, 6, 1.0, **constraints)
    for asked, seed in ((0.3, 0), (most, 1), (most, None)):
        model = fit(X, y, 6, asked, random_state=seed, **constraints)
        assert mean_distance(arcs_of(model)) == pytest.approx(asked, abs=0.05)
        for arcs in map(set, arcs_of(model)):
            assert arcs.issuperset(constraints["required"])
            assert arcs.isdisjoint(constraints["forbidden"])


@pytest.mark.parametrize(("n_features", "n_members"), [(3, 2), (3, 6), (4, 3), (4, 4)])
def test_the_most_is_that_of_enumerating_all_trees(n_features, n_members):
    X, y = chain(n_features)
    trees = [arcs for arcs in combinations(combinations(X, 2), n_features - 1) if nx.is_forest(nx.Graph(arcs))]
    truth = max(map(mean_distance, combinations_with_replacement(trees, n_members)))
    assert named_amounts(X, y, n_members, truth + 0.06) == [pytest.approx(truth, abs=0.005)]
    assert fit(X, y, n_members, truth + 0.04).diversity_ == pytest.approx(truth)


def test_amounts_that_too_few_members_or_features_cannot_give():
    X, y = chain(4)
    assert named_amounts(X, y, 2, 0.25) == [0, 0.5]
    assert fit(X, y, 2, 1.0).diversity_ == 1
    assert named_amounts(X, y, 1, 0.3) == named_amounts(X[["x0"]], y, 5, 0.3) == [0]
    assert fit(X[["x0", "x1"]], y, 5, "auto").path_["structural_diversity"].tolist() == [0]


def test_equal_graphs_are_the_true_tree():
    X, y = chain(6, 2000)
    assert mean_distance([*arcs_of(fit(X, y, 2, 0)), list(zip(X.columns, X.columns[1:], strict=False))]) == 0


def test_auto_wants_diversity_only_where_no_one_tree_is_right():
    """In the second table the class shows in three pairs that form a cycle, of which a tree can hold only two."""
    random = np.random.default_rng(0)
    y, X = random.integers(2, size=3000), random.integers(2, size=(3000, 3))
    copied = X.copy()
    for j in (1, 2):
        copied[:, j] = copied[:, j - 1] ^ y ^ (random.random(3000) < 0.1)
    pair = random.integers(3, size=3000)
    X[np.arange(3000), pair] = X[np.arange(3000), (pair + 1) % 3] ^ y
    assert fit(copied, y, 9, "auto", combiner="geometric").diversity_ == 0
    assert fit(X, y, 9, "auto", combiner="mean").diversity_ > 0.3


def test_the_path_adds_up_and_its_loss_is_that_of_refitting_without_each_row():
    X, y = chain(4, 40)
    model = fit(X, y, 3, "auto")
    path = model.path_
    np.testing.assert_allclose(path["bias"] + path["variance"] - path["diversity"], path["log_loss"])
    assert path["diversity"][0] == pytest.approx(0, abs=1e-12)
    chosen = path.loc[path["combined_loss"].idxmin()]
    assert chosen["structural_diversity"] == pytest.approx(model.diversity_)
    same = bnens.EnsembleClassifier([network.structure for network in model.networks_])
    left_out = [same.fit(X.drop(row), np.delete(y, row)).predict_proba(X.loc[[row]])[0] for row in X.index]
    assert chosen["combined_loss"] == pytest.approx(log_loss(y, left_out))


def test_the_rows_of_a_group_do_not_score_each_other():
    random = np.random.default_rng(0)
    groups = np.repeat(np.arange(60), 8)
    X = pd.DataFrame(random.integers(6, size=(60, 5))[groups]).assign(visit=np.arange(480) % 8).astype(str)
    X.columns, y = list("abcdef"), random.integers(2, size=60)[groups]
    model = DiverseNetworksClassifier(4, random_state=0).fit(X, y, groups=groups)
    assert model.path_["combined_loss"].min() > 0.55


def test_the_path_is_drawn_from_a_saved_model(run):
    X, y = chain(6)
    model = fit(X, y, 4, "auto")
    bnens.save(model, "auto.bnens")
    lines = bnens.plots.plot_diversity_path(bnens.load("auto.bnens")).lines[1:-1]
    drawn = np.transpose([line.get_ydata() for line in lines])
    np.testing.assert_allclose(drawn, (model.path_ - model.path_.iloc[0]).iloc[:, 1:])
    assert "Wrote" in run("inspect", "auto.bnens", "--plot", "path.svg", "--view", "diversity").out
    for other, fix in ((fit(X, y, 4, 0.3), 'diversity="auto"'), (bnens.TANClassifier().fit(X, y), "diverse_networks")):
        with pytest.raises(ParameterError, match=fix):
            bnens.plots.plot_diversity_path(other)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"diversity": "high"}, '"auto" or a number'),
        ({"diversity": 1.2}, "at most 1"),
        ({"base": "tree"}, "base"),
        ({"numeric": "gaussian"}, "no Gaussian form"),
    ],
)
def test_bad_arguments_are_refused(options, message):
    with pytest.raises(ParameterError, match=message):
        DiverseNetworksClassifier(**options).fit(np.random.default_rng(0).normal(size=(20, 3)), [0, 1] * 10)


def test_a_small_table_does_not_make_it_too_sure():
    """Smoothing that is tuned to the few rows from which the rule then learns gives over twice TAN's loss here."""
    X = bnens.datasets.load_sample("breast_cancer")
    y = X.pop("class")
    models = {"diverse": DiverseNetworksClassifier(5, random_state=0), "tan": bnens.TANClassifier()}
    losses = bnens.evaluation.compare_models(models, X, y, n_repeats=2).summary["log_loss"]
    assert losses["diverse"] < losses["tan"]


def test_useless_features_cost_little_where_the_class_is_nearly_certain():
    """TAN's cuts drop them. No one of them costs much here, but together they can give 20 times its loss."""
    random = np.random.default_rng(1)
    X = random.normal(size=(4600, 20))
    y = np.where(X[:, 0] > 1.4, 1 + (X[:, 1] > 0.3), 0)
    diverse, tan = (
        log_loss(y[1000:], model.fit(X[:1000], y[:1000]).predict_proba(X[1000:]))
        for model in (DiverseNetworksClassifier(4, diversity=0.2, random_state=0), bnens.TANClassifier())
    )
    assert diverse < 2 * tan


def test_model_averaging_needs_no_other_argument():
    X, y = chain(4)
    model = DiverseNetworksClassifier(4, combiner="evidence", random_state=0).fit(X, y)
    assert len(model.path_) > 1

    model.set_params(diversity=0.5).fit(X, y)
    refits = [bnens.ANBClassifier(own.structure, prior=bnens.BDeu(10)).fit(X, y) for own in model.networks_]
    evidences = np.array([bnens.bayes.log_evidence(own) for own in refits])
    expected = np.exp(evidences - evidences.max())
    np.testing.assert_allclose(model.member_weights_, expected / expected.sum())
