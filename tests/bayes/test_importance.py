"""Leaving rows out by importance sampling, against the exact score, and in the hands of ArviZ."""

import json

import arviz as az
import numpy as np
import pandas as pd
import pytest
import xarray
from scipy import stats
from sklearn.base import clone

import bnens
from bnens import ANBClassifier, NaiveBayesClassifier, bayes
from bnens._estimators.access import fitted_network_model
from bnens.bayes._importance import highest_good_k, smoothed
from bnens.bayes._names import Names, dataset, is_arviz_0
from bnens.exceptions import DataError, ParameterError, SamplingWarning
from tests.helpers import discrete_table, numeric_table

pytestmark = pytest.mark.filterwarnings("ignore:.*learned from these same rows", "ignore:Estimated shape parameter")


def independent_draws(model, size=2000):
    fitted, random = fitted_network_model(model), np.random.default_rng(0)
    return Names(fitted).to_dataset([network.draw(size, random) for network in fitted.networks], 1)


def arviz_scores(data):
    result = az.loo(data, pointwise=True)
    return (result.loo_i if is_arviz_0() else result.elpd_i).to_numpy()


def refitted_scores(model, X, y, weights):
    """Each row's log p(y | x) from a fit without one observation of it, times its weight."""
    scores = []
    for row, label in enumerate(pd.factorize(y, sort=True)[0]):
        rest = weights - np.minimum(weights, 1) * (np.arange(len(y)) == row)
        scores.append(clone(model).fit(X, y, rest).predict_log_proba(X[row : row + 1])[0, label])
    return weights * scores


FREQUENCY = {"weight_kind": "frequency"}
NORMAL = {"numeric": "gaussian", "prior": bnens.NormalGamma(1, 2, 2, center=0, scale=1), "estimate": "predictive"}


@pytest.mark.parametrize(
    ("model", "table", "weights"),
    [
        (NaiveBayesClassifier(**FREQUENCY), discrete_table, [1]),
        (NaiveBayesClassifier(**FREQUENCY), discrete_table, [1, 3]),
        (NaiveBayesClassifier(**FREQUENCY), discrete_table, [0.3, 2.5]),
        (ANBClassifier({"b": ["a"]}, missing="available", prior=2, **FREQUENCY), discrete_table, [1]),
        (ANBClassifier({"n1": ["n0"]}, **NORMAL, **FREQUENCY), lambda *a, **k: numeric_table(*a, missing=0, **k), [1]),
        (bnens.AODEClassifier(prior=2, **FREQUENCY), discrete_table, [1, 2]),
        (bnens.ADEClassifier(["a", "b", "c"], selection="fork", prior=2, **FREQUENCY), discrete_table, [1]),
    ],
)
def test_it_agrees_with_refitting_without_each_row(model, table, weights):
    X, y = table(1, n_rows=50, n_features=3, n_classes=2)
    weights = np.resize(weights, 50).astype(float)
    exact = refitted_scores(model, X, y, weights)
    model = clone(model).fit(X, y, weights)
    drawn = bayes.from_posterior(model, independent_draws(model, 4000))
    found = bayes.compare([drawn], X, y, weights).iloc[0]
    by_arviz = arviz_scores(bayes.log_likelihood(drawn, X, y, sample_weight=weights))
    in_sample = weights @ model.predict_log_proba(X)[np.arange(50), pd.factorize(y, sort=True)[0]]
    print(f"exact {exact.sum():.2f}, sampled {found['elpd_loo']:.2f}, with the rows left in {in_sample:.2f}")
    assert abs(found["elpd_loo"] - exact.sum()) < 0.1 * (in_sample - exact.sum())
    np.testing.assert_allclose(by_arviz / weights, exact / weights, atol=0.1)
    assert by_arviz.sum() == pytest.approx(found["elpd_loo"], abs=0.02)
    assert (found["method"], found["n_high_k"]) == ("importance sampling", 0)


def test_class_weights_leave_the_class_table_too():
    X, y = discrete_table(0, n_rows=40, n_features=1, n_classes=2)
    y[:] = np.where(np.arange(40) < 5, "k0", "k1")
    weights = np.where(y == "k0", 7.5, 1.0)
    model = NaiveBayesClassifier().fit(X, y, weights)
    drawn = bayes.from_posterior(model, independent_draws(model, 8000))
    assert bayes.compare([model, drawn], X, y, weights)["elpd_diff"].max() < 0.2


def test_arviz_gives_the_score_of_compare_unless_the_joint_is_asked_for():
    """Many of these rows have a class that is all but sure."""
    X = bnens.datasets.load_sample("iris")
    y = X.pop("class")
    model = NaiveBayesClassifier(numeric="gaussian", estimate="predictive").fit(X, y)
    conditional, joint = (
        bayes.sample_posterior(model, X, y, draws=2000, chains=1, random_state=0, **options)
        for options in ({}, {"log_likelihood": "joint"})
    )
    assert [list(data["log_likelihood"].data_vars) for data in (conditional, joint)] == [
        ["class_given_features"],
        ["joint"],
    ]
    assert arviz_scores(conditional).sum() == pytest.approx(bayes.compare([model], X, y)["elpd_loo"].item(), abs=0.3)
    assert arviz_scores(joint).sum() < -300
    assert (az.loo(conditional, pointwise=True).pareto_k > 0.7).sum() <= 2


def test_an_extension_is_scored_with_what_it_added():
    """A survey that counts only classes is conjugate, so it is the same as a prior."""
    X, y = discrete_table(0, n_rows=60, n_features=2, n_classes=2)
    model = NaiveBayesClassifier().fit(X, y)
    surveyed = NaiveBayesClassifier(prior=bnens.Prior(1.0, pd.Series([181.0, 21.0], ["k0", "k1"]))).fit(X, y)
    plain, extended = independent_draws(model), independent_draws(surveyed).assign(other=1.0)
    table = bayes.compare({"plain": model, "truth": surveyed, "draws": bayes.from_posterior(model, extended)}, X, y)
    assert table["elpd_loo"]["draws"] == pytest.approx(table["elpd_loo"]["truth"], abs=0.4)
    assert table["elpd_diff"]["draws"] > 2
    assert table["pareto_k"].notna().to_dict() == {"plain": False, "truth": False, "draws": True}
    named = {"extended": extended, "plain": plain}
    ranked = az.compare({name: bayes.log_likelihood(model, X, y, posterior=own) for name, own in named.items()})
    assert list(ranked.index) == ["plain", "extended"]
    assert abs(ranked["elpd_diff"]["extended"]) == pytest.approx(table["elpd_diff"]["draws"], rel=0.15)


@pytest.mark.parametrize("missing", [0, 0.1])
def test_draws_gain_nothing_from_a_structure_that_saw_the_rows(missing):
    random = np.random.default_rng(0)
    X, y = pd.DataFrame(random.choice(["u", "v"], size=(100, 8))), np.arange(100) % 2
    X = X.mask(random.random(X.shape) < missing)
    model = bnens.TANClassifier().fit(X, y)
    drawn = bayes.from_posterior(model, bayes.sample_posterior(model, X, y, predictive=None, random_state=0))
    table = bayes.compare({"model": model, "draws": drawn}, X, y)
    assert table["method"]["draws"] == "importance sampling, 10-fold"
    assert table["elpd_diff"].max() < 1.5
    assert arviz_scores(bayes.log_likelihood(drawn, X, y)).sum() > table["elpd_loo"]["model"] + 5


def test_a_high_pareto_k_is_told():
    X, y = numeric_table(0, n_rows=40, n_features=1, n_classes=2, missing=0)
    X.iloc[7, 0] = 60
    model = NaiveBayesClassifier(numeric="gaussian").fit(X, y)
    drawn = bayes.from_posterior(model, independent_draws(model, 4000))
    with pytest.warns(SamplingWarning, match="1 of the 40 rows is above 0.70"):
        assert bayes.compare([drawn], X, y)["pareto_k"].item() > 1
    assert az.loo(bayes.log_likelihood(drawn, X, y), pointwise=True).pareto_k.to_numpy().argmax() == 7
    assert (highest_good_k(100), highest_good_k(4000)) == (0.5, 0.7)


@pytest.mark.parametrize(("n_draws", "is_fitted"), [(1, False), (29, False), (30, True)])
def test_too_few_draws_have_no_pareto_k(n_draws, is_fitted):
    X, y = discrete_table(0)
    model = NaiveBayesClassifier().fit(X, y)
    with pytest.warns(SamplingWarning, match="Take more draws"):
        found = bayes.compare([bayes.from_posterior(model, independent_draws(model, n_draws))], X, y).iloc[0]
    assert np.isfinite(found["elpd_loo"])
    _, pareto_k = smoothed(np.random.default_rng(0).normal(size=(20, n_draws)))
    assert np.isfinite(pareto_k).any() == is_fitted


def test_rows_that_were_never_in_the_posterior_are_refused():
    X, y = discrete_table(0)
    model = NaiveBayesClassifier().fit(X[:60], y[:60])
    with pytest.raises(DataError, match="do not give the counts"):
        bayes.compare([bayes.from_posterior(model, independent_draws(model, 30))], X, y)
    with pytest.raises(ParameterError, match="holds no draws"):
        bayes.log_likelihood(model, X, y)


def test_bare_draws_are_sent_to_from_posterior():
    X, y = discrete_table(0)
    model = NaiveBayesClassifier().fit(X, y)
    draws = bayes.sample_posterior(model, draws=5, chains=1, random_state=0)
    for models in ({"model": model, "draws": draws}, [model, dataset(draws, "posterior")]):
        with pytest.raises(ParameterError, match="from_posterior"):
            bayes.compare(models, X, y)


def test_only_labeled_rows_are_scored():
    X, y = discrete_table(0, missing=0)
    partial = y.where(y.index % 2 == 0)
    draws = independent_draws(NaiveBayesClassifier().fit(X[::2], y[::2]), 500)
    drawn = bayes.from_posterior(bnens.SemiSupervisedClassifier(NaiveBayesClassifier()).fit(X, partial), draws)
    data = bayes.log_likelihood(drawn, X, partial)
    assert data["log_likelihood"]["row"].to_numpy().tolist() == list(range(0, len(X), 2))
    assert bayes.compare([drawn], X[::2], y[::2])["elpd_loo"].item() == pytest.approx(arviz_scores(data).sum(), abs=0.1)
    assert len(bayes.check(drawn, X[::2], y[::2], draws=100, random_state=0))


@pytest.fixture(scope="module")
def sites():
    """Two features that are alike only through their site, and its posterior if the pooling is known to be 2."""
    random = np.random.default_rng(0)
    site, y = random.integers(2, size=(2, 300))
    a, b = (random.random((2, 300)) < 0.1 + 0.6 * site + 0.2 * y).astype(int)
    X, y = pd.DataFrame({"a": a, "b": b, "site": site}).astype(str), pd.Series(y, name="y")
    model = NaiveBayesClassifier().fit(X[["a", "b"]], y)
    variables = {"pooling": (("grouped_by", "pooled_table"), np.full((1, 1000, 1, 3), 2.0))}
    for name, dims in {"y": ("y",), "a": ("y", "a"), "b": ("y", "b")}.items():
        counts = X.assign(y=y).groupby(["site", *dims]).size().to_numpy().reshape(2, *[2] * len(dims))
        gammas = stats.gamma(counts + 1).rvs((1, 1000, *counts.shape), random_state=random)
        variables[f"group_p_{name}"] = (("site", *dims), gammas / gammas.sum(axis=-1, keepdims=True))
        variables[f"p_{name}"] = (dims, np.full((1, 1000, *counts.shape[1:]), 0.5))
    coords = {"y": [0, 1], "grouped_by": ["site"], "pooled_table": ["y", "a", "b"], **dict.fromkeys(X, ["0", "1"])}  # noqa: RUF024
    arrays = {name: (("chain", "draw", *dims), array) for name, (dims, array) in variables.items()}
    return model, xarray.Dataset(arrays, coords), X, y


def test_groups_are_scored_and_checked_with_their_own_tables(sites):
    model, posterior, X, y = sites
    drawn = bayes.from_posterior(model, posterior)
    alone = [bayes.compare([NaiveBayesClassifier()], own[["a", "b"]], y[own.index]) for _, own in X.groupby("site")]
    found = bayes.compare({"sites": drawn, "one": model}, X, y)["elpd_loo"]
    assert found["sites"] == pytest.approx(pd.concat(alone)["elpd_loo"].sum(), abs=0.5)
    assert arviz_scores(bayes.log_likelihood(drawn, X, y)).sum() == pytest.approx(found["sites"], abs=0.02)
    assert bayes.check(model, X, y, random_state=0)["flagged"].item()
    assert not bayes.check(model, X, y, posterior=posterior, random_state=0)["flagged"].item()
    with pytest.raises(ParameterError, match="whole group"):
        bayes.compare([drawn], X, y, groups=X["site"])
    with pytest.raises(DataError, match="none of the posterior's groups"):
        bayes.check(drawn, X.assign(site=None), y)


def test_the_command_scores_and_checks_stored_draws(sites, run):
    model, posterior, X, y = sites
    drawn = bayes.from_posterior(model, posterior)
    bnens.save(drawn, "model")
    X.assign(y=y).to_csv("t.csv", index=False)
    expected = bayes.compare([drawn], X, y)["elpd_loo"].item()
    assert f"{expected:.1f}" in run("posterior", "model", "t.csv", "-o", "draws.nc").out
    assert arviz_scores(az.from_netcdf("draws.nc")).sum() == pytest.approx(expected, abs=0.02)
    result = json.loads(run("posterior", "model", "t.csv", "--json").out)
    assert (result["score"]["elpd_loo"], result["checks"][0]["flagged"]) == (pytest.approx(expected), False)
    assert "leave --draws out" in run("posterior", "model", "t.csv", "--draws", 5, status=2).err


@pytest.mark.parametrize(
    "model", [bnens.AODEClassifier(), bnens.BayesForestClassifier(3, max_parents=2, random_state=0)]
)
def test_the_shared_draws_of_an_ensemble(model, tmp_path):
    X, y = discrete_table(0, n_rows=200, n_features=3)
    model = clone(model).fit(X, y)
    data = bayes.sample_posterior(model, X, y, predictive=None, draws=500, random_state=0)
    bnens.save(bayes.from_posterior(model, dataset(data, "posterior")), tmp_path / "model")
    drawn = bnens.load(tmp_path / "model")
    table = bayes.compare([model, drawn], X, y)
    print(table.to_string())
    assert table["elpd_diff"].max() < 0.15 * table["se"].min()
    own, stored = (bayes.check(one, X, y, draws=200, random_state=0) for one in (model, drawn))
    both = own.merge(stored, on=["network", "check", "features"])
    np.testing.assert_allclose(both["expected_x"], both["expected_y"], atol=0.02)
