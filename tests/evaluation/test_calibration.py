"""The calibration error, against simulations in which it is known."""

import numpy as np
import pytest
from scipy.special import expit
from sklearn.base import BaseEstimator, ClassifierMixin

from bnens.evaluation import compare_models, score_fitted


class Stating(ClassifierMixin, BaseEstimator):
    """Its probabilities are its columns."""

    def fit(self, X, y):
        self.classes_ = np.arange(X.shape[1])
        return self

    def predict_proba(self, X):
        return np.asarray(X)


def simulated(seed, n_rows, slope=1.0, intercept=0.0):
    """The stated log odds are `slope` times the true ones. The last result is the true calibration error."""
    random = np.random.default_rng(seed)
    log_odds = random.normal(intercept, 1.5, n_rows)
    stated, true = expit(slope * log_odds), expit(log_odds)
    return np.column_stack([1 - stated, stated]), (random.random(n_rows) < true) * 1, np.abs(stated - true).mean()


def estimate(X, y, **options):
    summary = score_fitted(Stating().fit(X, y), X, y, **options).summary
    return summary.filter(like="calibration_error").iloc[0].to_numpy()


@pytest.mark.parametrize("slope", [0.5, 1.0, 3.0])
def test_on_many_rows_it_is_the_true_gap(slope):
    X, y, truth = simulated(0, 40_000, slope)
    assert estimate(X, y)[0] == pytest.approx(truth, abs=0.006)


def test_of_many_classes_it_is_that_of_the_most_probable():
    y = np.random.default_rng(0).choice(3, 20_000, p=[0.6, 0.1, 0.3])
    X = np.tile([0.8, 0.15, 0.05], (len(y), 1))
    assert estimate(X, y)[0] == pytest.approx(0.2, abs=0.01)
    assert estimate(X, y, positive=1)[0] == pytest.approx(0.05, abs=0.01)


def test_noise_in_small_folds_is_not_taken_for_a_gap():
    """The plain estimate from ten bins is about 0.14 on such folds."""
    result = compare_models([Stating()], *simulated(0, 3000)[:2], cv=50, metric="calibration_error")
    assert abs(result.folds.query("model == 'Stating'")["calibration_error"].mean()) < 0.025


@pytest.mark.parametrize(("slope", "is_worse"), [(1.0, False), (3.0, True)])
def test_only_a_true_gap_is_found_worse_than_the_base_rates(slope, is_worse):
    result = compare_models([Stating()], *simulated(0, 2000, slope)[:2], metric="calibration_error")
    test = result.comparisons.query("metric == 'calibration_error'").iloc[0]
    errors = result.summary["calibration_error"]
    assert test["difference"] == pytest.approx(errors["Stating"] - errors["majority"])
    assert (test["p_value"] < 0.05) == is_worse


@pytest.mark.parametrize(
    ("n_rows", "slope", "intercept"), [(200, 1, 0), (200, 2, 0), (1000, 1, 0), (1000, 1.3, 0), (1000, 1, -5)]
)
def test_calibration_intervals_cover(n_rows, slope, intercept):
    samples = [simulated(seed, n_rows, slope, intercept) for seed in range(60)]
    truth = np.mean([sample[2] for sample in samples])
    means, lows, highs = np.transpose([estimate(X, y) for X, y, _ in samples])
    assert np.mean((lows <= truth) & (truth <= highs)) >= 0.9
    assert means.mean() == pytest.approx(truth, abs=0.02)
