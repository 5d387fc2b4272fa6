"""NormalGamma's `pooling`, against closed forms that are written from the rows."""

from itertools import islice

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bnens
from bnens import ANBClassifier, NormalGamma, bayes
from bnens._core.learners.expectation import EM
from bnens._estimators.access import fitted_model
from bnens._estimators.training import read_labeled
from bnens.exceptions import ParameterError

PRIOR = NormalGamma(strength=0.5, shape=3, rate=0.7, center=0, scale=1, pooling=6)
COMPLETE = {"a": [], "b": ["a"], "c": ["a", "b"]}


def correlated(sizes=(12, 7, 1), seed=0):
    random = np.random.default_rng(seed)
    y = np.repeat(np.arange(len(sizes)), sizes)
    values = random.normal(size=(len(y), 3)) @ [[1, 0.8, 0.5], [0, 0.6, -0.7], [0, 0, 0.5]]
    return pd.DataFrame(values * (1 + y[:, None] / 2) + y[:, None], columns=list("abc")), y


def fit(X, y, prior=PRIOR, **options):
    return ANBClassifier(COMPLETE, numeric="gaussian", prior=prior, **options).fit(X, y)


def network_of(model):
    return fitted_model(model).networks[0]


def scatter_within(values, y):
    gaps = values - pd.DataFrame(values).groupby(y).transform("mean").to_numpy()
    return gaps.T @ gaps


def prior_of(values, y, scatter=None):
    """The mean and precision of the last column's coefficients, and the shape and rate of its variance."""
    size, freedom = values.shape[1], len(y) - len(set(y))
    independent = size**2 / (size + freedom)
    scatter = scatter_within(values, y) if scatter is None else scatter
    gram = np.pad(PRIOR.pooling * (scatter + independent * np.eye(size)) / (freedom + independent), (1, 0))
    precision = gram[:-1, :-1] + PRIOR.strength * np.eye(size)
    mean = np.linalg.solve(precision, gram[:-1, -1])
    return mean, precision, PRIOR.shape + PRIOR.pooling / 2, PRIOR.rate + (gram[-1, -1] - mean @ gram[:-1, -1]) / 2


def log_marginal(values, mean, precision, shape, rate):
    """Under a normal-gamma prior the responses are jointly Student's t."""
    if not len(values):
        return 0.0
    design = np.column_stack([np.ones(len(values)), values[:, :-1]])
    spread = (np.eye(len(values)) + design @ np.linalg.solve(precision, design.T)) * rate / shape
    return stats.multivariate_t.logpdf(values[:, -1], design @ mean, spread, df=2 * shape)


@pytest.mark.parametrize("size", [1, 2, 3])
def test_the_evidence_is_a_multivariate_t(size):
    X, y = correlated()
    values = X.to_numpy()[:, :size]
    expected = sum(log_marginal(values[y == k], *prior_of(values, y)) for k in range(3))
    assert network_of(fit(X, y)).posterior(X.columns[size - 1]).log_evidence() == pytest.approx(expected)


def test_a_row_that_is_left_out_leaves_the_pooled_scatter_too():
    X, y = correlated()
    model, values = fit(X, y, estimate="predictive"), X.to_numpy()
    batch = model._prepare(read_labeled(X, y, None))[2].gather()
    posterior, found = network_of(model).posterior("c"), np.zeros((len(y), 3))
    posterior.add_predictive(batch.encoded, found)
    posterior.add_held_out_change("predictive", batch, found)
    for row, k in np.ndindex(found.shape):
        others = np.arange(len(y)) != row
        prior, own = prior_of(values, y, scatter_within(values[others], y[others])), values[others & (y == k)]
        expected = log_marginal(np.vstack([own, values[row]]), *prior) - log_marginal(own, *prior)
        assert found[row, k] == pytest.approx(expected)


def test_the_prior_draws_follow_the_pooled_rows():
    X, y = correlated()
    mean, precision, shape, rate = prior_of(X.to_numpy(), y)
    draws = network_of(fit(X, y)).posterior("c").without_rows().draw(40_000, np.random.default_rng(0))
    assert draws.variance.mean() == pytest.approx(rate / (shape - 1), rel=0.01)
    assert draws.slopes.mean(axis=(0, 1)) == pytest.approx(mean[1:], abs=0.01)
    assert np.cov(draws.slopes[:, 0].T) == pytest.approx(
        np.linalg.inv(precision)[1:, 1:] * rate / (shape - 1), rel=0.06
    )


def test_shared_draws_have_the_posterior_of_independent_ones():
    X, y = correlated()
    ensemble = bnens.EnsembleClassifier([ANBClassifier(COMPLETE, numeric="gaussian", prior=PRIOR)] * 2).fit(X, y)
    rows = X[::4]
    shared = np.asarray(bayes.predict_draws(ensemble, rows, train=(X, y), draws=6000, random_state=0))
    alone = np.asarray(bayes.predict_draws(fit(X, y), rows, draws=6000, random_state=0))
    assert shared.mean(axis=(0, 1)) == pytest.approx(alone.mean(axis=(0, 1)), abs=0.02)
    assert shared.std(axis=(0, 1)) == pytest.approx(alone.std(axis=(0, 1)), abs=0.02)


def test_the_log_prior_is_normal_gamma_in_the_units_of_the_data():
    X, y = correlated()
    mean, precision, shape, rate = prior_of(X.to_numpy(), y)
    prior = NormalGamma(PRIOR.strength, PRIOR.shape, PRIOR.rate, center=5, scale=10, pooling=PRIOR.pooling)
    data = bayes.sample_posterior(fit(10 * X + 5, y, prior), 10 * X + 5, y, draws=2, random_state=0)
    names = ["intercept_c", "slope_c", "variance_c"]
    expected = 0
    for intercept, slopes, variance in zip(*(data["posterior"][name].values[0, 0] for name in names), strict=True):
        coefficients, noise = [(intercept + 5 * slopes.sum() - 5) / 10, *slopes], variance / 100
        expected += stats.multivariate_normal.logpdf(coefficients, mean, noise * np.linalg.inv(precision))
        expected += stats.invgamma.logpdf(noise, shape, scale=rate) - np.log(1000)
    assert sum(data["log_prior"][name].values[0, 0] for name in names) == pytest.approx(expected)


def test_the_density_in_pymc_is_the_prior_times_the_likelihood():
    pytest.importorskip("pymc")
    X, y = correlated()
    values, random = X.to_numpy(), np.random.default_rng(0)
    mean, precision, shape, rate = prior_of(values, y)
    coefficients, noise = random.normal(size=(3, 3)), random.uniform(0.5, 2, 3)
    expected = stats.invgamma.logpdf(noise, shape, scale=rate).sum()
    for own, variance in zip(coefficients, noise, strict=True):
        expected += stats.multivariate_normal.logpdf(own, mean, variance * np.linalg.inv(precision))
    centers = coefficients[y, 0] + (coefficients[y, 1:] * values[:, :2]).sum(axis=1)
    expected += stats.norm.logpdf(values[:, 2], centers, np.sqrt(noise[y])).sum()
    model = bayes.to_pymc(fit(X, y))
    terms = model.logp([model[name] for name in ("noise_c", "coefficients_c", "counts_c")], jacobian=False)
    logp = model.compile_fn(terms, mode="FAST_COMPILE")
    assert logp({"coefficients_c": coefficients, "noise_c_log__": np.log(noise)}) == pytest.approx(expected)


@pytest.mark.parametrize("estimate", ["mean", "map"])
def test_no_step_of_em_loses_under_its_own_prior(estimate):
    X, y = correlated((40, 15, 5))
    X = X.mask(np.random.default_rng(1).random(X.shape) < 0.4)
    model = fit(X, y, NormalGamma(pooling=50), estimate=estimate)
    rows = model._prepare(read_labeled(X, y, None))[2]
    steps = list(islice(EM(network_of(model).available, rows).steps(), 300))
    gains = np.diff([step.objective for step in steps])
    assert gains.min() < -1e-6  # so the plain objective would have stopped it early
    assert (gains - [step.drift for step in steps[1:]]).min() > -1e-9
    limit, found = (network.posterior("c").coefficients for network in (steps[-1].network, network_of(model)))
    assert found == pytest.approx(limit, abs=0.03)


def test_em_pools_the_covariance_even_if_no_row_is_complete():
    X, y = correlated((3000,))
    truth = np.linalg.lstsq(X[["a", "b"]], X["c"])[0]
    X, y = X.mask(np.arange(len(X))[:, None] % 3 == np.arange(3)), (np.arange(len(X)) < 6).astype(int)
    slopes = network_of(fit(X, y, NormalGamma(pooling=100))).posterior("c").point("mean").slopes
    assert slopes[1] == pytest.approx(truth, abs=0.15)


def test_pooling_is_checked():
    with pytest.raises(ParameterError, match="pooling must be a finite number at least 0"):
        NormalGamma(pooling=-1)
