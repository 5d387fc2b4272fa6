"""The shortcuts to the answers with each feature hidden, against scoring all the rows again."""

import numpy as np
import pandas as pd
import pytest

import bnens
from bnens._core.networks.scores import hide_in_turn
from bnens._estimators.access import fitted_network_model
from bnens.explanation import _evidence
from tests.helpers import discrete_table, mixed_table

CARDS = [
    "nb",
    "tan",
    "kdb",
    "aode",
    "a2de",
    "weighted_aode",
    "irsade",
    "gaussian_irsade",
    "stacked_ade",
    "bayesian_tan",
]
CARDS += ["forest", "scorecard", "boosted_forest", "bagged_nb", "subspace_nb", "gaussian_nb", "gaussian_tan"]


def assert_as_plain(model, X):
    fitted = fitted_network_model(model)
    encoded, features = fitted.encode(X), fitted.schema.features
    plain = hide_in_turn(fitted.log_proba, fitted.schema, encoded, features)
    scores = fitted.without_each(encoded).over(features)
    np.testing.assert_allclose(scores.log_probabilities(), plain, rtol=1e-8, atol=1e-9)
    np.testing.assert_allclose(scores.probabilities, np.exp(plain), rtol=1e-8, atol=1e-250)


def with_gaps(X):
    return X.mask(np.random.default_rng(0).random(X.shape) < 0.2)


@pytest.mark.parametrize("card", CARDS)
def test_every_shortcut_with_missing_values_and_other_class_priors(card):
    X, y = mixed_table(3, missing=0)
    X = X.drop(columns="flag")
    model = bnens.DecisionClassifier(bnens.from_card(card), class_prior={"k0": 0.7, "k1": 0.2, "k2": 0.1}).fit(X, y)
    rows = pd.concat([X[:30], with_gaps(X)])
    assert_as_plain(model.estimator_, rows)
    assert_as_plain(model, rows)


@pytest.mark.parametrize("estimator", [bnens.NaiveBayesClassifier, bnens.TANClassifier, bnens.AODEClassifier])
def test_factors_of_zero(estimator):
    X, y = discrete_table(0, n_rows=200, missing=0)
    assert_as_plain(estimator(estimate="map").fit(X[:12], y[:12]), X)


@pytest.mark.parametrize("card", ["forest", "irsade", "aode", "tan"])
def test_probabilities_near_zero(card):
    X, y = discrete_table(1, missing=0)
    X = X.assign(a=y, b=y)
    model = bnens.from_card(card).set_params(weight_kind="frequency").fit(X, y, np.full(len(y), 1e13))
    assert_as_plain(model, X.apply(np.random.default_rng(0).permutation))


@pytest.mark.parametrize("estimate", ["mean", "predictive"])
def test_a_gaussian_value_far_in_the_tails(estimate):
    X, y = mixed_table(0)
    model = bnens.NaiveBayesClassifier(numeric="gaussian", estimate=estimate).fit(X, y)
    assert_as_plain(model, pd.concat([X, X.assign(n0=1e9)]))


def test_a_forest_with_sparse_counts():
    y = np.arange(800) % 40
    X = pd.DataFrame({"a": y % 8, "b": y // 8}).astype("category")
    assert_as_plain(bnens.BayesForestClassifier(3, random_state=0).fit(X, y), with_gaps(X[:80]))


def test_rows_that_take_several_runs(monkeypatch):
    X, y = discrete_table(2)
    model = bnens.TANClassifier().fit(X, y)
    whole = bnens.explain(model, X)
    monkeypatch.setattr(_evidence, "_WORKING_CELLS", 200)
    pd.testing.assert_frame_equal(bnens.explain(model, X), whole)
