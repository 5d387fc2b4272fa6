import numpy as np
import pandas as pd
import pytest

import bnens
from bnens import ANBClassifier, bayes
from bnens.exceptions import DataError, ParameterError
from tests.helpers import discrete_table, numeric_table


def discrete_world(random):
    classes, a, b = random.dirichlet([1, 1]), random.dirichlet([1] * 3, 2), random.dirichlet([1, 1], (2, 3))
    joint = classes[:, None, None] * a[:, :, None] * b
    y, *cells = np.unravel_index(random.choice(12, 41, p=joint.ravel()), joint.shape)
    X = pd.DataFrame(
        {name: pd.Categorical(column, range(size)) for name, column, size in zip("ab", cells, (3, 2), strict=True)}
    )
    return X, y, joint[:, cells[0][0], cells[1][0]]


def gaussian_world(random):
    classes, variance = random.dirichlet([1, 1]), 2 / random.gamma(3, size=(2, 2))
    mean, intercept, slope = random.normal(size=(3, 2)) * np.sqrt(variance[[0, 1, 1]])
    y = random.choice(2, 41, p=classes)
    a = random.normal(mean[y], np.sqrt(variance[0, y]))
    b = random.normal(intercept[y] + slope[y] * a, np.sqrt(variance[1, y]))
    squares = (a[0] - mean) ** 2 / variance[0] + (b[0] - intercept - slope * a[0]) ** 2 / variance[1]
    return pd.DataFrame({"a": a, "b": b}), y, classes * np.exp(-squares / 2) / np.sqrt(variance.prod(axis=0))


@pytest.mark.parametrize("shared", [False, True])
@pytest.mark.parametrize("world", [discrete_world, gaussian_world])
def test_coverage_on_data_from_the_prior(world, shared):
    random, covered = np.random.default_rng(0), []
    prior = bnens.NormalGamma(strength=1, shape=3, rate=2, center=0, scale=1)
    for _ in range(800):
        X, y, joint = world(random)
        model = ANBClassifier({"b": ["a"]}, numeric="gaussian", prior=prior).partial_fit(X[1:], y[1:], classes=[0, 1])
        train = (X[1:], y[1:]) if shared else None
        lower, upper = bayes.predict_interval(model, X[:1], train=train, draws=300, random_state=random)
        covered.append(lower[0, 0] <= joint[0] / joint.sum() <= upper[0, 0])
    assert 0.87 <= np.mean(covered) <= 0.93


@pytest.mark.parametrize("table", [discrete_table, numeric_table])
def test_identical_networks_have_the_interval_of_one(table):
    X, y = table(0, n_features=1)
    ensemble = bnens.SubspaceADEClassifier(20, numeric="gaussian").fit(X, y)
    together = bayes.predict_interval(ensemble, X[:10], train=(X, y), draws=8000, random_state=0)
    alone = bayes.predict_interval(ensemble.networks_[0], X[:10], draws=8000, random_state=1)
    np.testing.assert_allclose(together, alone, atol=0.02)


@pytest.mark.parametrize("card", ["aode", "irsade", "bayesian_tan"])
def test_an_ensembles_interval_holds_its_prediction_and_shrinks(card):
    X, y = discrete_table(1)
    widths = []
    for weights in (np.ones(80), np.full(80, 25.0)):
        model = bnens.from_card(card, weight_kind="frequency").fit(X, y, weights)
        lower, upper = bayes.predict_interval(model, X, train=(X, y, weights), draws=200, random_state=0)
        assert ((lower < model.predict_proba(X)) & (model.predict_proba(X) < upper)).all()
        widths.append((upper - lower).mean())
    assert 3 < widths[0] / widths[1] < 7


def test_an_ensemble_needs_its_own_rows():
    X, y = discrete_table(2)
    model = bnens.AODEClassifier().fit(X, y)
    with pytest.raises(ParameterError, match="train="):
        bayes.predict_interval(model, X)
    with pytest.raises(DataError, match="fitted on"):
        bayes.predict_interval(model, X, train=(X, y[::-1]))
