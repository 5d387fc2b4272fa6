"""The complete Gaussian network, against discriminant analysis and on degenerate tables."""

import numpy as np
import pandas as pd
import pytest
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis
from sklearn.metrics import log_loss

import bnens
from bnens import GaussianNetworkClassifier
from bnens.exceptions import ParameterError


def measurements(sizes, n_columns=4, seed=0, unequal=0.3):
    """Correlated normal columns. Any seed draws from the same distribution."""
    truth, random = np.random.default_rng(0), np.random.default_rng(seed + 1)
    shared, parts = np.eye(n_columns) + truth.normal(size=n_columns) / 2, []
    for size in sizes:
        mixing = shared + unequal * truth.normal(size=shared.shape) / np.sqrt(n_columns)
        parts.append((random.normal(size=(size, n_columns)) + truth.normal(size=n_columns) / 2) @ mixing)
    return pd.DataFrame(np.vstack(parts)).add_prefix("x"), np.repeat(np.arange(len(sizes)), sizes)


@pytest.mark.parametrize(("pooling", "peer"), [(1e9, LinearDiscriminantAnalysis), (0, QuadraticDiscriminantAnalysis)])
def test_the_ends_of_pooling_are_linear_and_quadratic_discriminant_analysis(pooling, peer):
    X, y = measurements((3000, 2000, 1500))
    found = GaussianNetworkClassifier(pooling=pooling).fit(X, y).predict_proba(X)
    assert found == pytest.approx(peer().fit(X, y).predict_proba(X), abs=0.002 if pooling else 0.02)


def test_pooling_helps_small_classes():
    train, (X, y) = measurements([15] * 6, 10), measurements([300] * 6, 10, seed=1)
    pooled, apart = (GaussianNetworkClassifier(pooling=rows).fit(*train).predict_proba(X) for rows in (None, 0))
    assert log_loss(y, pooled) < 0.6 * log_loss(y, apart)


def test_constant_copied_and_collinear_columns_change_nothing():
    X, y = measurements((500, 50))
    more = X.assign(constant=3.0, copy=X["x0"], total=X["x1"] + 2 * X["x2"])
    model = GaussianNetworkClassifier(pooling=4).fit(more, y)
    assert set(model.network_.structure.classless) == {"copy", "total"}
    expected = GaussianNetworkClassifier(pooling=4).fit(X, y).predict_proba(X)
    assert model.predict_proba(more) == pytest.approx(expected, abs=1e-6)
    assert model.predict_proba(more.assign(x0=np.nan)) == pytest.approx(expected, abs=0.02)


def test_a_column_that_differs_from_its_parent_only_by_class_keeps_its_arc():
    X, y = measurements((100, 100))
    X["shifted"] = X["x0"] + y / 4
    assert GaussianNetworkClassifier().fit(X, y).score(X, y) == 1


@pytest.mark.parametrize("sizes", [(8, 8), (10, 10, 1), (1, 1, 1)])
def test_more_columns_than_rows_and_classes_of_one_row(sizes):
    train, (X, y) = measurements(sizes, 30), measurements([200] * len(sizes), 30, seed=1)
    model = GaussianNetworkClassifier().fit(*train)
    assert not model.network_.structure.classless
    assert np.isfinite(model.predict_log_proba(X)).all()
    assert model.score(X, y) > 1.2 / len(sizes)


def test_past_the_limit_only_the_most_relevant_numbers_are_linked():
    X, y = measurements((200, 200), 5, unequal=0)
    X = X.assign(x1=X["x1"] + 9 * y, x4=X["x4"] - 9 * y, color=np.where(X["x0"] > 0, "red", "blue"))
    assert list(GaussianNetworkClassifier(max_linked=2).fit(X, y).network_.structure.arcs) == [("x1", "x4")]
    assert len(GaussianNetworkClassifier(max_linked=5).fit(X, y).network_.structure.arcs) == 10


def test_a_gaussian_prior_of_ones_own_is_used_as_it_is():
    X, y = measurements((20, 20))
    prior = bnens.NormalGamma(rate=1)
    assert GaussianNetworkClassifier(prior=prior).fit(X, y).network_.prior.gaussians == prior
    assert GaussianNetworkClassifier(prior=2).fit(X, y).network_.prior.gaussians.pooling == 4
    with pytest.raises(ParameterError, match="cannot go with"):
        GaussianNetworkClassifier(prior=prior, pooling=1).fit(X, y)
