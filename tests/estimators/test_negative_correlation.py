import itertools

import numpy as np
import pytest
from scipy.special import expit

from bnens import NegativeCorrelationClassifier, diversity
from bnens._estimators.perceptrons import train_epoch
from bnens.members import member_probabilities
from tests.helpers import numeric_table


@pytest.mark.parametrize("pairwise", [True, False])
def test_the_gradient_equals_finite_differences(pairwise):
    random = np.random.default_rng(0)
    weights, x, target = (
        [random.normal(size=(4, 2, 6)), random.normal(size=(4, 3, 3))],
        random.normal(size=5),
        np.eye(3)[1],
    )

    def loss():
        activity = expit(weights[0] @ np.append(x, 1))
        f = expit(np.einsum("mkh,mh->mk", weights[1], np.c_[activity, np.ones(4)]))
        error, ambiguity = f - target, f - f.mean(axis=0)
        if not pairwise:
            return (error**2 - 0.7 * ambiguity**2).sum() / 2
        pairs = itertools.combinations(range(3), 2)
        return sum(
            ((error[:, i] - error[:, j]) ** 2 - 0.7 * (ambiguity[:, i] - ambiguity[:, j]) ** 2).mean() for i, j in pairs
        )

    stepped = [layer.copy() for layer in weights]
    train_epoch(
        *stepped, x[None], np.array([1], dtype=np.int32), np.ones(1), np.zeros(1, dtype=np.int64), 0.7, pairwise
    )
    for layer, after in zip(weights, stepped, strict=True):
        for index in np.ndindex(layer.shape):
            start, losses = layer[index], []
            for step in (1e-6, -1e-6):
                layer[index] = start + step
                losses.append(loss())
            layer[index] = start
            assert start - after[index] == pytest.approx((losses[0] - losses[1]) / 2e-6, abs=1e-8)


def test_gamma_makes_members_differ():
    X, y = numeric_table(0)
    independent, coupled = (
        diversity.ambiguity_decomposition(
            y, member_probabilities(NegativeCorrelationClassifier(gamma=gamma, random_state=0).fit(X, y), X)
        )
        for gamma in (0, 1)
    )
    assert coupled.ambiguity > 5 * independent.ambiguity


def test_warm_start_goes_on():
    X, y = numeric_table(1)
    halves = NegativeCorrelationClassifier(max_iter=10, warm_start=True, random_state=0).fit(X, y).fit(X, y)
    whole = NegativeCorrelationClassifier(max_iter=20, random_state=0).fit(X, y)
    np.testing.assert_array_equal(halves.predict_proba(X), whole.predict_proba(X))
