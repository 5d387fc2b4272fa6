import arviz as az
import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bnens
from bnens import bayes, plots
from bnens._estimators.access import only_network
from bnens.bayes._names import Names
from bnens.bayes._observations import observe
from bnens.bayes._predictive import draw_prior, log_prior
from bnens.exceptions import ParameterError
from tests.helpers import discrete_table, numeric_table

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


def test_frequencies_are_checked_as_repeated_rows():
    X, y = numeric_table(0, n_features=3)
    weights = np.arange(len(y)) % 4
    model = bnens.NaiveBayesClassifier(numeric="gaussian").fit(X, y, weights)
    repeated = X.index.repeat(weights)
    pd.testing.assert_frame_equal(
        bayes.check(model, X, y, sample_weight=weights, draws=100, random_state=0),
        bayes.check(model, X.loc[repeated], y.loc[repeated], draws=100, random_state=0),
    )


def test_importances_weigh_the_statistic_and_raise_no_alarm():
    random = np.random.default_rng(0)
    X, y = pd.DataFrame(random.integers(2, size=(300, 2)) > 0, columns=["a", "b"]), random.integers(2, size=300)
    weights = random.lognormal(5, 1, 300)
    model = bnens.NaiveBayesClassifier().fit(X, y, weights)
    (found,) = bayes.check(model, X, y, sample_weight=weights, random_state=0).itertuples()

    def entropy(*columns):
        return stats.entropy(pd.Series(weights).groupby([y, *columns]).sum(), base=2)

    assert found.observed == pytest.approx(entropy(X["a"]) + entropy(X["b"]) - entropy(X["a"], X["b"]) - entropy())
    assert not found.flagged


def test_a_comparison_is_plotted():
    X, y = discrete_table(0)
    result = bayes.compare({"$a$": bnens.NaiveBayesClassifier(), "aode": bnens.AODEClassifier()}, X, y)
    ax = plots.plot_comparison(result)
    assert [label.get_text() for label in ax.get_yticklabels()] == list(result.index)
    np.testing.assert_allclose(ax.containers[0].lines[0].get_xdata().astype(float), result["elpd_loo"])
    result.loc[result.index[1], ["elpd_loo", "se", "dse"]] = [-np.inf, np.nan, np.nan]
    assert "impossible" in plots.plot_comparison(result).texts[0].get_text()
    with pytest.raises(ParameterError, match=r"bayes\.compare"):
        plots.plot_comparison(X)
    plt.close("all")
