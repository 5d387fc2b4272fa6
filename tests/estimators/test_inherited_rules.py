"""Combining rules count the class prior once, and pruning keeps an ensemble's rule."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import VotingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB

import bnens
from bnens.combiners import COMBINERS, Combiner, fit_combiner
from tests.helpers import mixed_table


def skewed(n_rows, shift, seed=0):
    random = np.random.default_rng(seed)
    y = (random.random(n_rows) < 0.2).astype(int)
    return pd.DataFrame(random.normal(size=(n_rows, 6)) + shift * y[:, None], columns=list("abcdef")), y


@pytest.mark.filterwarnings("ignore:The model uses no feature")
@pytest.mark.parametrize(
    "model",
    [
        bnens.SubspaceADEClassifier(combiner="product", random_state=0),
        bnens.BootstrapEnsembleClassifier(n_estimators=30, combiner="product", random_state=0),
        bnens.SubspaceEnsembleClassifier(LogisticRegression(), 6, max_features=1, combiner="product", random_state=0),
        bnens.EnsembleClassifier(["nb", "tan", "aode", "kdb"], combiner="product", weights=[1, 2, 3, 4]),
        bnens.EnsembleClassifier(
            ["nb", "scorecard", LogisticRegression(class_weight="balanced")], combiner="product", weights=[1, 1, 0.01]
        ),
        bnens.PrunedEnsembleClassifier(combiner="product", random_state=0),
    ],
)
def test_the_product_of_members_that_know_nothing_is_the_prior(model):
    X, y = skewed(1000, 0)
    assert model.fit(X, y).predict_proba(X)[:, 1].mean() == pytest.approx(y.mean(), abs=0.02)


def test_the_product_over_disjoint_features_is_naive_bayes(tmp_path):
    X, y = skewed(600, 1)
    schema, whole = bnens.Schema.learn(X, y), bnens.NaiveBayesClassifier().fit(X, y).predict_proba(X)
    parts = [bnens.Structure.naive(names) for names in (["a", "b"], ["c"], ["d", "e", "f"])]
    model = bnens.EnsembleClassifier(parts, combiner="product").fit(X, y)
    bnens.save(model, tmp_path / "model.bnens")
    chunked = bnens.EnsembleClassifier(parts, combiner="product")
    for rows in np.array_split(np.argsort(y), 3):
        chunked.partial_fit(X.iloc[rows], y[rows], schema=schema)
    for same in (model, bnens.load(tmp_path / "model.bnens"), chunked):
        np.testing.assert_allclose(same.predict_proba(X), whole, atol=1e-12)


def test_a_product_that_was_saved_without_priors_stays_the_plain_one(tmp_path):
    X, y = skewed(300, 1)
    model = bnens.EnsembleClassifier(["nb", "tan"], combiner="product").fit(X, y)
    model._install(replace(model._fitted, child=replace(model._fitted.child, combiner=Combiner("product"))))
    bnens.save(model, tmp_path / "model.bnens")
    plain = bnens.members.member_probabilities(model, X).prod(axis=1)
    loaded = bnens.load(tmp_path / "model.bnens")
    np.testing.assert_allclose(loaded.predict_proba(X), plain / plain.sum(axis=1, keepdims=True))


@pytest.mark.parametrize("rule", ["product", "weighted_vote", "naive_bayes", "bks", "wernecke", "stacked"])
def test_members_that_know_only_the_prior_do_not_outvote_one_that_is_right(rule):
    y = (np.arange(1000) % 5 == 0).astype(int)
    outputs = np.tile([0.8, 0.2], (1000, 10, 1))
    outputs[:, 0] = np.array([[0.95, 0.05], [0.1, 0.9]])[y]
    assert (fit_combiner(rule, outputs, y)(outputs).argmax(axis=1) == y).all()


def first_and_last(outputs):
    return outputs[:, 0] + 3 * outputs[:, -1]


@pytest.mark.parametrize("rule", [*COMBINERS, first_and_last])
def test_pruning_to_every_member_changes_nothing(rule):
    X, y = skewed(400, 1)
    whole = bnens.SubspaceADEClassifier(8, combiner=rule, random_state=0)
    pruned = bnens.PrunedEnsembleClassifier(whole, n_keep=8).fit(X, y)
    np.testing.assert_allclose(pruned.predict_proba(X), whole.fit(X, y).predict_proba(X), atol=1e-5)


@pytest.mark.parametrize(
    "whole",
    [
        bnens.EnsembleClassifier(["nb", "gaussian_nb", "tan"], weights=[1, 5, 2]),
        bnens.EnsembleClassifier(["nb", "gaussian_nb", "tan"], combiner="stacked", random_state=0),
        bnens.SubspaceEnsembleClassifier(n_estimators=3, combiner="stacked", random_state=0),
        VotingClassifier([("line", LogisticRegression()), ("bell", GaussianNB())], voting="soft", weights=[1, 4]),
    ],
)
def test_pruning_keeps_the_weights_of_any_ensemble(whole):
    X, y = skewed(400, 1)
    X = X.to_numpy()
    pruned = bnens.PrunedEnsembleClassifier(whole, n_keep=3, random_state=0).fit(X, y)
    np.testing.assert_allclose(pruned.predict_proba(X), pruned.ensemble_.predict_proba(X), atol=1e-5)


def test_a_named_rule_replaces_that_of_the_ensemble():
    whole = bnens.SubspaceADEClassifier(8, combiner="stacked", random_state=0)
    assert bnens.PrunedEnsembleClassifier(whole, 3).fit(*skewed(200, 1)).combiner_.name == "stacked"
    assert bnens.PrunedEnsembleClassifier(whole, 3, combiner="mean").fit(*skewed(200, 1)).combiner_.name == "mean"


def test_a_bagged_ensemble_keeps_its_trained_rule():
    inner = bnens.EnsembleClassifier(["nb", "gaussian_nb"], combiner="stacked")
    model = bnens.BootstrapEnsembleClassifier(inner, 2, random_state=0).fit(*skewed(200, 1))
    assert [member.combiner_.name for member in model.estimators_] == ["stacked"] * 2


@pytest.mark.parametrize(
    "model",
    [bnens.EnsembleClassifier(["scorecard"]), bnens.BootstrapEnsembleClassifier(bnens.ScorecardClassifier(), 2)],
)
def test_a_member_that_chooses_its_own_cuts_answers_as_it_does_alone(model, tmp_path):
    X, y = skewed(300, 1)
    alone = np.mean([member.predict_proba(X) for member in model.fit(X, y).estimators_], axis=0)
    bnens.save(model, tmp_path / "model.bnens")
    for same in (model, bnens.load(tmp_path / "model.bnens")):
        np.testing.assert_allclose(same.predict_proba(X), alone)


@pytest.mark.parametrize("change", [{"weights": [9, 1]}, {"combiner": "vote"}])
def test_arguments_that_change_after_the_fit_do_not_reach_a_saved_model(change, tmp_path):
    X, y = skewed(300, 1)
    model = bnens.EnsembleClassifier(["nb", "tan"]).fit(X, y).set_params(**change)
    bnens.save(model, tmp_path / "model.bnens")
    np.testing.assert_array_equal(bnens.load(tmp_path / "model.bnens").predict_proba(X), model.predict_proba(X))


def test_pruning_never_keeps_a_member_of_weight_zero():
    X, y = skewed(300, 1)
    whole = bnens.EnsembleClassifier(["nb", "tan", bnens.Structure.naive([0])], weights=[0, 0, 1])
    assert bnens.PrunedEnsembleClassifier(whole, 2, random_state=0).fit(X, y).kept_.tolist() == [2]


def test_pruning_bayesian_tan_still_pools_joints():
    X, y = mixed_table(0)
    model = bnens.PrunedEnsembleClassifier(bnens.BayesianTANClassifier(6), 6, random_state=0).fit(X, y)
    np.testing.assert_allclose(model.predict_proba(X), model.ensemble_.predict_proba(X), atol=1e-12)
