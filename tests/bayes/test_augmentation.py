"""The posterior after EM, against importance sampling and simulated truths."""

import numpy as np
import pandas as pd
import pytest

import bnens
from bnens import bayes
from bnens._estimators.access import fitted_network_model
from bnens.bayes._names import Names
from bnens.exceptions import DataError
from tests.core.learners.test_expectation import blank_by_child, mixed_classifier, mixed_rows

# P(y = 1 | a = 1) in `blank_by_child`.
ROW, TRUTH = pd.DataFrame({"a": [1.0], "b": [np.nan]}), 0.7 / 0.9


def fitted(X, y):
    return bnens.NetworkClassifier("[y][a|y][b|a]", categorical_features="all").fit(X, y)


def exact_draws(X, y, size=400_000):
    """P(a = 1 | y = 0), drawn from the flat prior, and each draw's weight in the posterior."""
    a_given_y, b_given_a = np.random.default_rng(0).random((2, 2, size))
    log_weights = np.zeros(size)
    for (a, b, label), n_rows in X.assign(y=y).value_counts(dropna=False).items():
        of_a = np.array([1 - a_given_y[label], a_given_y[label]]) * (b_given_a if b else 1 - b_given_a)
        log_weights += n_rows * np.log(of_a.sum(axis=0) if np.isnan(a) else of_a[int(a)])
    weights = np.exp(log_weights - log_weights.max())
    return a_given_y[0], weights / weights.sum()


def test_augmentation_gives_the_exact_posterior():
    X, y = blank_by_child(40, seed=1)
    exact, weights = exact_draws(X, y)
    mean = weights @ exact
    result = bayes.sample_posterior(fitted(X, y), X, y, draws=600, chains=2, predictive=None, random_state=0)
    draws = result.posterior["p_a"].to_numpy()[..., 0, 1]
    assert draws.mean() == pytest.approx(mean, abs=0.015)
    assert draws.std() == pytest.approx(np.sqrt(weights @ (exact - mean) ** 2), rel=0.1)


def test_the_interval_holds_the_truth_with_the_rows_and_without(tmp_path):
    X, y = blank_by_child(50_000)
    bnens.save(fitted(X, y), tmp_path / "model.bnens")
    model, widths = bnens.load(tmp_path / "model.bnens"), []
    for rows in (X, y), ():
        result = bayes.sample_posterior(model, *rows, draws=200, chains=2, predictive=None, random_state=0)
        lower, upper = np.quantile(result.posterior["p_a"].to_numpy()[..., 0, 1], [0.025, 0.975])
        assert lower < 0.2 < upper
        widths.append(upper - lower)
    assert widths[0] < widths[1] < 0.03


@pytest.mark.slow
def test_intervals_cover_the_truth_as_often_as_they_say():
    covered = []
    for seed in range(100):
        X, y = blank_by_child(600, seed)
        model = fitted(X, y)
        ends = [
            bayes.predict_interval(model, ROW, train=train, draws=150, random_state=0, fixed_structure=True)
            for train in ((X, y), None)
        ]
        covered.append([lower[0, 1] < TRUTH < upper[0, 1] for lower, upper in ends])
    with_rows, without = np.mean(covered, axis=0)
    assert 0.82 <= with_rows <= 0.97
    assert without >= 0.9


def test_without_the_rows_a_mixed_network_is_no_surer():
    X, y = mixed_rows(1000)
    model = mixed_classifier().fit(X, y)
    exact, wide = (
        bayes.predict_draws(model, X[:100], train=train, draws=150, random_state=0)[0, ..., 0]
        for train in ((X, y), None)
    )
    assert np.abs(exact.mean("draw") - model.predict_proba(X[:100])[:, 0]).mean() < 0.01
    assert np.quantile(wide.std("draw") / exact.std("draw"), 0.05) > 0.9


@pytest.mark.parametrize("is_gaussian", [False, True])
def test_without_the_rows_it_is_no_surer_where_one_side_is_nearly_always_missing(is_gaussian):
    random = np.random.default_rng(0)
    y = pd.Series(random.integers(2, size=3000), name="y")
    a = y + random.normal(size=3000)
    b = a + random.normal(size=3000)
    X = pd.DataFrame({"a": a, "b": b}) if is_gaussian else pd.DataFrame({"a": a > 0.5, "b": b > 0.5}) * 1.0
    X["a"] = X["a"].mask((b < 0.5) & (random.random(3000) < 0.97))
    kinds = {"numeric": "gaussian"} if is_gaussian else {"categorical_features": "all"}
    model = bnens.ANBClassifier({"b": ["a"]}, **kinds).fit(X, y)
    rows = pd.DataFrame({"a": [0, 1, 0, 1, 0, 1], "b": [0, 0, 1, 1, np.nan, np.nan]})
    exact, wide = (
        bayes.predict_draws(model, rows, train=train, draws=400, random_state=0)[0, ..., 0].std("draw")
        for train in ((X, y), None)
    )
    assert (wide > 0.9 * exact).all()


def test_other_rows_are_refused():
    X, y = blank_by_child(200)
    with pytest.raises(DataError, match="do not give the counts"):
        bayes.predict_interval(fitted(X, y), ROW, train=(X[1:], y[1:]), fixed_structure=True)


def test_an_ensemble_draws_around_what_em_found():
    X, y = blank_by_child(20_000)
    members = [bnens.ANBClassifier({"b": ["a"]}, categorical_features="all", prior=prior) for prior in (1, 2)]
    model = bnens.EnsembleClassifier(members).fit(X, y)
    lower, upper = bayes.predict_interval(
        model, ROW, prob=0.99, train=(X, y), draws=300, random_state=0, fixed_structure=True
    )
    assert lower[0, 1] < TRUTH < upper[0, 1] < lower[0, 1] + 0.06


@pytest.mark.parametrize("n_rows", [40, 500])
def test_the_tables_of_an_ensemble_are_drawn_with_em_s_mean(n_rows):
    X, y = blank_by_child(n_rows)
    members = [bnens.ANBClassifier({"b": ["a"]}, categorical_features="all", prior=prior) for prior in (1, 2)]
    model = bnens.EnsembleClassifier(members).fit(X, y)
    data = bayes.sample_posterior(model, X, y, draws=2500, chains=1, random_state=0)
    fitted = fitted_network_model(model)
    for network, draws in zip(fitted.networks, Names(fitted).from_dataset(data["posterior"]), strict=True):
        for name, table in network.parameters.tables.items():
            assert (np.abs(draws[name].mean(axis=0) - table) < 4 * draws[name].std(axis=0) / 50).all()


def test_compare_refits_a_model_of_em():
    X, y = blank_by_child(300)
    assert bayes.compare([fitted(X, y)], X, y)["method"].item() == "10-fold"
