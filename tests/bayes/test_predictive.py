"""The groups that rows add to a posterior: simulated rows, the log likelihood and the log prior."""

import arviz as az
import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bnens
from bnens import bayes
from bnens._estimators.access import only_network
from bnens.bayes._names import Names
from bnens.bayes._observations import observe
from bnens.bayes._predictive import draw_prior, log_prior
from bnens.exceptions import ParameterError
from tests.helpers import discrete_table, mixed_table, numeric_table

matplotlib.use("agg")
IS_ARVIZ_0 = az.__version__.startswith("0.")
PARTS = ("intercept", "slope", "variance")


def test_the_conditional_predictive_follows_the_predictions():
    X, y = discrete_table(0, n_rows=200, n_classes=2)
    model = bnens.TANClassifier().fit(X, y)
    data = bayes.sample_posterior(model, X, y, predictive="conditional", draws=500, random_state=0)
    assert list(data["observed_data"].data_vars) == [y.name]
    shares = data["posterior_predictive"][y.name].mean(["chain", "draw"])
    np.testing.assert_allclose(shares, model.predict_proba(X)[:, 1], atol=0.1)
    if IS_ARVIZ_0:
        az.plot_separation(data, y=y.name)
    else:
        az.plot_ppc_pava(data)
    plt.close("all")
    with pytest.raises(ParameterError, match="Pass `X`"):
        bayes.sample_posterior(model, predictive="conditional")


def test_the_log_prior_of_a_table_is_the_dirichlet_density():
    X, y = discrete_table(0, n_features=1)
    data = bayes.sample_posterior(bnens.NaiveBayesClassifier(prior=2.5).fit(X, y), X, y, draws=3)
    table = data["posterior"]["p_a"].values[1, 2]
    expected = sum(stats.dirichlet.logpdf(row, [2.5] * len(row)) for row in table)
    assert data["log_prior"]["p_a"].values[1, 2] == pytest.approx(expected)


def test_the_log_prior_of_a_regression_is_the_standardized_one_in_other_units():
    X, y = numeric_table(0, n_rows=30, n_features=2, n_classes=2, missing=0)
    X = X * [100, 0.1] + [500, -3]
    parent, child = X.columns
    model = bnens.ANBClassifier({child: [parent]}, numeric="gaussian").fit(X, y)
    data = bayes.sample_posterior(model, X, y, random_state=0)
    posterior = only_network(model).posteriors()[child]
    intercept, slope, variance = (data["posterior"][f"{part}_{child}"].values[0, 0] for part in PARTS)
    center, scale, prior = posterior.center, posterior.scale, posterior.prior
    coefficients = np.array([intercept + slope[:, 0] * center[0] - center[1], slope[:, 0] * scale[0]]) / scale[1]
    noise = variance / scale[1] ** 2
    standard = stats.norm.logpdf(coefficients, 0, np.sqrt(noise / prior.strength)).sum()
    standard += stats.invgamma.logpdf(noise, prior.shape, scale=prior.rate).sum()
    jacobian = 2 * np.log(scale[0] / scale[1] ** 4)
    found = sum(data["log_prior"][f"{part}_{child}"].values[0, 0] for part in PARTS)
    assert found == pytest.approx(standard + jacobian)


def test_arviz_tells_a_strong_prior_from_a_weak_one():
    X, y = discrete_table(0, n_rows=300, n_features=1, missing=0)
    sensitivities = []
    for prior in (1.1, 50):
        data = bayes.sample_posterior(bnens.NaiveBayesClassifier(prior=prior).fit(X, y), X, y, random_state=0)
        found = az.psens(data, component="prior") if IS_ARVIZ_0 else az.psense(data, group="prior")
        sensitivities.append(float(found["p_a"].max()))
    assert sensitivities[0] < 0.05 < sensitivities[1]


def test_a_learned_concentration_is_in_the_prior_and_its_density():
    X, y = discrete_table(0, n_features=1)
    given = observe(bnens.NaiveBayesClassifier().fit(X, y), X, y, None, hierarchical=True)
    names = Names(given.fitted)
    (drawn,), prior = draw_prior(given.fitted, names, given.rows, 500, True, np.random.default_rng(0))
    factors = prior["concentration"].values[0]
    assert stats.kstest(factors, stats.lognorm(1.5).cdf).pvalue > 0.01
    densities, largest = log_prior(names.forms[0], y.name, prior, drawn), factors.argmax()
    expected = sum(stats.dirichlet.logpdf(row, [factors[largest]] * len(row)) for row in drawn["a"][largest])
    assert densities["p_a"].values[0, largest] == pytest.approx(expected)
    np.testing.assert_allclose(densities["concentration"][0], stats.lognorm(1.5).logpdf(factors))


def test_the_log_likelihood_is_the_joint_of_each_row():
    X, y = discrete_table(1, n_rows=20, n_features=2, missing=0)
    data = bayes.sample_posterior(
        bnens.ANBClassifier({"b": ["a"]}).fit(X, y), X, y, draws=5, chains=2, log_likelihood="joint"
    )
    assert list(data["log_likelihood"].data_vars) == ["joint"]
    posterior = data["posterior"]
    for row, (a, b) in X.iterrows():
        joint = posterior["p_label"] * posterior["p_a"] * posterior["p_b"]
        np.testing.assert_allclose(
            data["log_likelihood"]["joint"].sel(row=row), np.log(joint.sel(label_=y[row], a=a, b=b))
        )


def test_predictive_draws_resemble_the_rows_and_leave_out_their_gaps():
    X, y = mixed_table(2, n_rows=300)
    data = bayes.sample_posterior(bnens.from_card("gaussian_nb").fit(X, y), X, y, draws=100, random_state=0)
    simulated = data["posterior_predictive"]
    assert simulated["row_with_n0"].to_numpy().tolist() == np.flatnonzero(X["n0"].notna()).tolist()
    assert (simulated["n0"].mean(), simulated["n0"].std()) == pytest.approx((X["n0"].mean(), X["n0"].std()), rel=0.05)
    assert simulated["flag"].mean() == pytest.approx(X["flag"].mean(), abs=0.02)


@pytest.mark.parametrize("blanks", ["one", "mostly in one class"])
def test_blanks_leave_a_true_model_unsuspected(blanks):
    random = np.random.default_rng(0)
    y = random.integers(2, size=400)
    X = pd.DataFrame({"x": random.normal(3 * y), "flag": np.where(random.random(400) < 0.2 + 0.6 * y, "yes", "no")})
    X[np.arange(400) == 0 if blanks == "one" else random.random(400) < 0.7 * y] = None
    model = bnens.NaiveBayesClassifier(numeric="gaussian").fit(X, y)
    data = bayes.sample_posterior(model, X, y, draws=250, chains=2, random_state=0)
    for name, observed in data["observed_data"].data_vars.items():
        means = data["posterior_predictive"][name].to_numpy().mean(axis=2)
        assert 0.35 < (means <= observed.to_numpy().mean()).mean() < 0.65
    for group in ("observed_data", "prior_predictive", "posterior_predictive"):
        assert np.unique(data[group]["flag"]).tolist() == [0, 1]
        assert np.isfinite(data[group]["x"]).all()
    if IS_ARVIZ_0:
        ax = az.plot_bpv(data, kind="t_stat", t_stat="mean", var_names=["x"])
        assert 0.35 < float(ax.get_legend().get_texts()[0].get_text().removeprefix("bpv=")) < 0.65
        az.plot_ppc(data, num_pp_samples=5)
    else:
        az.plot_ppc_tstat(data, t_stat="mean")
        az.plot_ppc_dist(data, num_samples=5)
        az.plot_ppc_pava(data, var_names=["flag"])
    plt.close("all")


def test_blanks_as_a_category_are_a_state_that_is_simulated():
    X, y = discrete_table(0, n_features=1, missing=0.2)
    model = bnens.NaiveBayesClassifier(missing="category").fit(X, y)
    data = bayes.sample_posterior(model, X, y, draws=100, random_state=0)
    state = data["posterior"]["a"].to_numpy().tolist().index("(missing)")
    shares = (data["posterior_predictive"]["a"] == state).mean("row")
    assert shares.std() > 0.02
    assert shares.mean() == pytest.approx(X["a"].isna().mean(), abs=0.03)


def test_simulated_classes_follow_the_predictions():
    X, y = discrete_table(0, n_rows=200)
    model = bnens.SubspaceADEClassifier(3, random_state=0).fit(X, y)
    data = bayes.sample_posterior(model, X, y, draws=500, random_state=0)
    (simulated,) = data["posterior_predictive"].data_vars.values()
    np.testing.assert_allclose((simulated == 0).mean(["chain", "draw"]), model.predict_proba(X)[:, 0], atol=0.07)
    (before,) = data["prior_predictive"].data_vars.values()
    np.testing.assert_allclose((before == 0).mean(["chain", "draw"]), 1 / 3, atol=0.1)
