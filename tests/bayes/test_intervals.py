"""Intervals and draws of the class probabilities, against the truth on simulated problems."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bnens
from bnens import ANBClassifier, bayes
from bnens._core.networks.scores import Scores
from bnens._core.nodes.leaves import NetworkLeaf
from bnens._core.nodes.node import Pool
from bnens._estimators.access import fitted_network_model, install
from bnens.exceptions import DataError, ParameterError
from tests.helpers import discrete_table, numeric_table

N_TRAIN, N_ROWS = 40, 60


def discrete_world(random):
    """Rows from a network that is drawn from the prior, and the true joint (n_classes, n_rows) of each."""
    classes, a, b = random.dirichlet([1, 1]), random.dirichlet([1] * 3, 2), random.dirichlet([1, 1], (2, 3))
    joint = classes[:, None, None] * a[:, :, None] * b
    y, *cells = np.unravel_index(random.choice(12, N_ROWS, p=joint.ravel()), joint.shape)
    X = pd.DataFrame(
        {name: pd.Categorical(column, range(size)) for name, column, size in zip("ab", cells, (3, 2), strict=True)}
    )
    return X, y, joint[:, *cells]


def gaussian_world(random):
    classes, variance = random.dirichlet([1, 1]), 2 / random.gamma(3, size=(2, 2))
    mean, intercept, slope = random.normal(size=(3, 2)) * np.sqrt(variance[[0, 1, 1]])
    y = random.choice(2, N_ROWS, p=classes)
    a = random.normal(mean[y], np.sqrt(variance[0, y]))
    b = random.normal(intercept[y] + slope[y] * a, np.sqrt(variance[1, y]))
    residuals = b[:, None] - intercept - slope * a[:, None]
    squares = (a[:, None] - mean) ** 2 / variance[0] + residuals**2 / variance[1]
    return pd.DataFrame({"a": a, "b": b}), y, (classes * np.exp(-squares / 2) / np.sqrt(variance.prod(axis=0))).T


@pytest.mark.parametrize("world", [discrete_world, gaussian_world])
def test_coverage_on_data_from_the_prior(world):
    random, covered = np.random.default_rng(0), []
    prior = bnens.NormalGamma(strength=1, shape=3, rate=2, center=0, scale=1)
    for _ in range(400):
        X, y, joint = world(random)
        train, truth = (X[:N_TRAIN], y[:N_TRAIN]), (joint[0] / joint.sum(axis=0))[N_TRAIN:]
        model = ANBClassifier({"b": ["a"]}, numeric="gaussian", prior=prior).partial_fit(*train, classes=[0, 1])
        for rows in (None, train):  # independent draws, and draws through the rows' shared weights
            lower, upper = bayes.predict_interval(
                model, X[N_TRAIN:], train=rows, draws=300, random_state=random, fixed_structure=True
            )
            covered.append(np.mean((lower[:, 0] <= truth) & (truth <= upper[:, 0])))
    for of_worlds in (covered[::2], covered[1::2]):
        assert stats.sem(of_worlds) < 0.011
        assert 0.87 <= np.mean(of_worlds) <= 0.93


@pytest.mark.parametrize("table", [discrete_table, numeric_table])
def test_identical_networks_have_the_interval_of_one(table):
    X, y = table(0, n_features=1)
    ensemble = bnens.SubspaceADEClassifier(20, numeric="gaussian").fit(X, y)
    together = bayes.predict_interval(ensemble, X[:10], train=(X, y), draws=8000, random_state=0, fixed_structure=True)
    alone = bayes.predict_interval(ensemble.networks_[0], X[:10], draws=8000, random_state=1, fixed_structure=True)
    np.testing.assert_allclose(together, alone, atol=0.02)


@pytest.mark.parametrize("card", ["aode", "irsade", "bayesian_tan"])
def test_an_ensembles_interval_holds_its_prediction_and_shrinks(card):
    X, y = discrete_table(1)
    widths = []
    for weights in (np.ones(80), np.full(80, 25.0)):
        model = bnens.from_card(card, weight_kind="frequency").fit(X, y, weights)
        lower, upper = bayes.predict_interval(
            model, X, train=(X, y, weights), draws=200, random_state=0, fixed_structure=True
        )
        assert ((lower < model.predict_proba(X)) & (model.predict_proba(X) < upper)).all()
        widths.append((upper - lower).mean())
    assert 3 < widths[0] / widths[1] < 7


def test_an_ensemble_needs_its_own_rows():
    X, y = discrete_table(2)
    model = bnens.AODEClassifier().fit(X, y)
    with pytest.raises(ParameterError, match="train="):
        bayes.predict_interval(model, X, fixed_structure=True)
    with pytest.raises(DataError, match="fitted on"):
        bayes.predict_interval(model, X, train=(X, y[::-1]), fixed_structure=True)


def test_draws_of_a_row_without_values_are_the_class_tables_beta():
    X, y = discrete_table(0)
    blank = pd.DataFrame(None, index=["nobody"], columns=X.columns)
    draws = bayes.predict_draws(bnens.TANClassifier().fit(X, y), blank, draws=2000, random_state=0)
    assert draws.dims == ("chain", "draw", "row", "class")
    count = (y == "k1").sum()
    beta = stats.beta(count + 1, len(y) - count + 2)
    assert stats.kstest(draws.sel({"chain": 0, "row": "nobody", "class": "k1"}), beta.cdf).pvalue > 0.01


def test_intervals_are_the_quantiles_of_the_draws():
    X, y = discrete_table(0)
    model = bnens.AODEClassifier().fit(X, y)
    options = {"train": (X, y), "draws": 50, "random_state": 0}
    ends = bayes.predict_draws(model, X, **options).quantile([0.05, 0.95], ["chain", "draw"])
    np.testing.assert_allclose(bayes.predict_interval(model, X, **options, fixed_structure=True), ends)


def test_too_many_draws_are_refused():
    X, y = discrete_table(0)
    with pytest.raises(ParameterError, match="Give fewer rows or draws"):
        bayes.predict_draws(bnens.TANClassifier().fit(X, y), X, draws=10**8)


class Geometric(Pool):
    """A kind of pool that `bayes` has never heard of: the normalized geometric mean."""

    def combine(self, scores):
        return Scores.of_logs(np.mean([own.log_probabilities() for own in scores], axis=0))


@pytest.mark.parametrize("n_features", [3, 4])  # on three, equal rows are scored once
def test_a_new_kind_of_pool_has_intervals_and_a_posterior(n_features):
    X, y = discrete_table(0, n_features=n_features)
    model = bnens.BayesianTANClassifier(3, random_state=0).fit(X, y)
    fitted = fitted_network_model(model)
    install(model, replace(fitted, child=Geometric(tuple(map(NetworkLeaf, fitted.networks)))))
    predicted = model.predict_proba(X)
    lower, upper = bayes.predict_interval(model, X, train=(X, y), draws=300, random_state=0, fixed_structure=True)
    assert ((lower < predicted) & (predicted < upper)).all()
    data = bayes.sample_posterior(model, X, y, draws=500, random_state=0)
    assert "member_2_p_a" in data["posterior"]
    expected = bayes.predict_draws(model, X, posterior=data).mean(["chain", "draw"])[:, 0]
    simulated = (data["posterior_predictive"]["label"] == 0).mean(["chain", "draw"])
    np.testing.assert_allclose(simulated, expected, atol=0.045)
