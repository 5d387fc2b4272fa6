"""What users bring in, put together: constraints, priors, graphs, mixed columns and wrappers."""

import networkx as nx
import numpy as np
import pytest

import bnens
from bnens import bayes, scale
from tests.helpers import discrete_table, mixed_table


@pytest.mark.parametrize("card", ["tan", "kdb", "hill_climbing", "bayesian_tan"])
def test_a_subspace_member_keeps_the_constraints_among_its_features(card):
    member = bnens.from_card(card, required=[("a", "b")], forbidden=[(2, 3)])
    model = bnens.SubspaceEnsembleClassifier(member, 8, max_features=4, random_state=0).fit(*discrete_table(0))
    for network in model.networks_:
        assert (("a", "b") in network.structure.arcs) == ({"a", "b"} <= set(network.schema.features))
        assert ("c", "d") not in network.structure.arcs


@pytest.mark.parametrize("card", ["tan", "aode", "hill_climbing", "bagged_nb"])
def test_every_model_takes_the_cuts_of_the_prior_s_network(card, tmp_path, small_chunks):
    X, y = mixed_table(0, n_rows=3000)
    expert = bnens.NaiveBayesClassifier(numeric={"n0": [0.25, 1.75]}).fit(X[:100], y[:100])
    prior = bnens.Prior.from_network(expert.network_, 10)
    wrapped = {"estimator": bnens.NaiveBayesClassifier(prior=prior)}
    model = bnens.from_card(card, **(wrapped if card == "bagged_nb" else {"prior": prior}))
    assert model.fit(X, y).schema_["n0"].cuts == (0.25, 1.75)
    X.assign(label=y).to_parquet(tmp_path / "rows.parquet")
    assert scale.fit_files(model, tmp_path / "rows.parquet", target="label").schema_.columns == expert.schema_.columns


def test_members_in_every_form_of_structure(tmp_path):
    X, y = discrete_table(0)
    graph = nx.DiGraph([("label", "a"), ("label", "b"), ("a", "b")])
    pgmpy = bnens.interop.to_pgmpy(bnens.ANBClassifier({"b": ["a"]}).fit(X, y))
    forms = [graph, graph.edges, [("a", "b")], "[label][a|label][b|a:label]", pgmpy]
    # Structures share their counts, and so take the available rows. Beside a model, each is one and runs its own EM.
    for members, missing in ((forms, "available"), ([*forms, bnens.ANBClassifier(graph)], "marginalize")):
        expected = bnens.ANBClassifier({"b": ["a"]}, missing=missing).fit(X, y).predict_proba(X)
        bnens.save(bnens.EnsembleClassifier(members).fit(X, y), tmp_path / "model")
        np.testing.assert_allclose(bnens.load(tmp_path / "model").predict_proba(X), expected)


def test_a_search_keeps_a_required_discrete_parent_of_a_gaussian():
    model = bnens.HillClimbingClassifier(criterion="bdeu", numeric="gaussian", required=[("word", "n0")])
    assert ("word", "n0") in model.fit(*mixed_table(0)).network_.structure.arcs


@pytest.mark.filterwarnings("ignore:.*learned from these same rows")
def test_compare_takes_every_new_kind():
    own = bnens.EnsembleClassifier(["nb", "gaussian_nb"])
    result = bayes.compare(["hill_climbing", "weighted_aode", "gaussian_tan", own], *mixed_table(0))
    assert (result["method"] == "10-fold").all()
    assert (result["elpd_loo"] > 120 * np.log(1 / 3)).all()


def test_a_search_scores_an_expert_s_flat_table_as_that_pseudo_count():
    X, y = discrete_table(0, n_rows=200)
    flat = {name: np.full((3, X[name].nunique()), 2.0) for name in X}
    expert, plain = (
        bnens.HillClimbingClassifier(max_parents=0, prior=prior, missing="marginalize").fit(X, y).steps_
        for prior in (bnens.Prior(flat, default=2.0), 2.0)
    )
    assert len(plain) > 1
    np.testing.assert_allclose(expert["gain"], plain["gain"])


def test_an_ade_over_one_discrete_and_two_gaussian_features_predicts_and_saves(tmp_path):
    X, y = mixed_table(0)
    X = X[["n0", "n1", "word"]]
    model = bnens.ADEClassifier(numeric="gaussian").fit(X, y)
    bnens.save(model, tmp_path / "model.bnens")
    np.testing.assert_allclose(bnens.load(tmp_path / "model.bnens").predict_proba(X), model.predict_proba(X))
